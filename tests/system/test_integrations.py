"""The files in packaging/, run by real cloud-init, Ansible and systemd."""

import json
import os
import re

import pytest

from lab import BINARY, CHECKOUT, CONFIG, NEWER, NEWER_LISTED, NEWEST, NEWEST_LISTED, VERSION_LISTED, packages
from lab.host import eventually, local
from lab.ssh import Ssh

PACKAGING = CHECKOUT / "packaging"
# Where Volcengine's service answers. The test host has no route out, and this address on its loopback.
METADATA = "100.96.0.96"
NO_CLOUD = "datasource_list: [NoCloud]\nnetwork: {config: disabled}\nlocale: false\n"


@pytest.mark.parametrize("obstacles", [False, True])
def test_cloud_init_boots_to_a_healthy_agent(prepare, serve, tmp_path, obstacles):
    host, repository = prepare("cloud-init"), packages.Repository(tmp_path, packages.ours("deb"))
    (tmp_path / "gpu.large.toml").write_text("recipe = 'lossless'\n")
    repository.do("add", tmp_path / "gpu.large.toml")
    binary = next(
        file
        for file in (repository.dir / "targets").rglob("*")
        if file.is_file() and packages.sha256(file) == packages.sha256(BINARY)
    )
    repository.copy("cn-beijing")
    user_data = (PACKAGING / "cloud-init/user-data.yaml").read_text()
    for name, value in {
        "AGENT_VERSION": repository.added["binaries"][0]["installs"],
        "BINARY_URL": f"http://127.0.0.1:8000/cn-beijing/{binary.relative_to(repository.dir)}",
        "BINARY_SHA256": packages.sha256(BINARY),
        "REPOSITORY_URL": "http://127.0.0.1:8000/{region}",
        "ROOT_SHA256": packages.sha256(repository.root),
    }.items():
        user_data = user_data.replace(name, value)
    host.seed("/etc/cloud/cloud.cfg.d/90-lab.cfg", NO_CLOUD)
    host.seed("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: one\ninstance-type: gpu.large\n")
    host.seed("/var/lib/cloud/seed/nocloud/user-data", user_data)
    host.start(wait=False).sh(f"ip link set lo up; ip addr add {METADATA}/32 dev lo")
    serve(host, tmp_path, port=80, address=METADATA).special["region_id"] = lambda request: request.send(
        200, b"cn-beijing"
    )

    def wait_for(words):
        eventually(lambda: host.succeeds(f"grep -q '{words}' /var/log/cloud-init-output.log"), 90)

    if obstacles:
        holder = host.hold_lock("/var/lib/dpkg/lock-frontend")
        wait_for("curl: (7)")
    serve(host, tmp_path, port=8000)
    if obstacles:
        wait_for("waiting.*python3")
        holder.communicate("\n")
    wait_for("finished at")
    assert "status: done" in host.sh("cloud-init status --wait")
    host.assert_runs(VERSION_LISTED)
    assert "lossless" in host.sh(f"cat {CONFIG}") and host.sh("ls -A /root | grep rdma") == "install-rdma-agent"


class Fleet:
    def __init__(self, folder, prepare, repository):
        self.ssh = Ssh(folder)
        self.hosts = [self.ssh.add(f"gpu{number}", prepare().start()) for number in (1, 2, 3)]
        self.variables = {
            "rdma_agent_repositories": ["/in/repo"],
            "rdma_agent_trust_sha256": packages.sha256(repository.root),
        }
        for host in self.hosts:
            host.put(repository.dir)

    def play(self, version, *flags, code=0, **variables):
        """The number of changes on each host that the play reached."""
        variables |= self.variables | {"rdma_agent_version": version, "rdma_agent_installer": str(BINARY)}
        environment = os.environ | {"ANSIBLE_SSH_ARGS": f"-F {self.ssh.config}", "ANSIBLE_PIPELINING": "1"}
        command = [
            "ansible-playbook",
            "-i",
            "gpu1,gpu2,gpu3",
            PACKAGING / "ansible/upgrade.yml",
            "-e",
            json.dumps(variables),
        ]
        played = local(*command, *flags, env=environment, code=code, input="")
        return [int(count) for count in re.findall(r"^gpu\d .* changed=(\d+)", played.out, re.MULTILINE)]

    def versions(self):
        return [host.version() for host in self.hosts]


def test_ansible_upgrades_three_hosts_and_stops_at_the_canary_on_a_bad_release(prepare, tmp_path):
    releases = (packages.ours("deb", NEWER), packages.ours("deb", NEWEST), packages.broken("deb", "crash"))
    fleet = Fleet(tmp_path, prepare, packages.Repository(tmp_path, *releases))
    for host, old in zip(
        fleet.hosts,
        (packages.ours("deb"), packages.vendor("deb", "1.1.11"), packages.vendor("deb", "1.0.2")),
        strict=True,
    ):
        host.install_plainly(old)
    assert fleet.play(NEWER, "--check") == [1, 1, 1] and fleet.versions() == [VERSION_LISTED, "1.1.11-0", "1.0.2-0"]
    assert fleet.play(NEWER) == [1, 1, 1]
    assert fleet.play(NEWER) == [0, 0, 0]

    assert len(fleet.play("2.9.0", code=2)) == 1
    for host in fleet.hosts:
        host.assert_runs(NEWER_LISTED)
    assert ["2.9.0" in host.sh("rdma-agent history") for host in fleet.hosts] == [True, False, False]

    fleet.hosts[1].sh("echo rdma-agent hold | dpkg --set-selections")
    fleet.play(NEWEST, code=2, rdma_agent_batch=1, rdma_agent_max_failures=1)
    assert fleet.versions() == [NEWEST_LISTED, NEWER_LISTED, NEWER_LISTED]


def test_slurmd_waits_for_readiness_and_the_health_check_drains_and_resumes(debian):
    """sinfo and scontrol are stand-ins that keep one drain reason."""
    debian.write(CONFIG, "[nics]\ninclude = ['eth1']\nexpect = 1\n")
    debian.agent("install")
    debian.write("/usr/bin/sinfo", "#!/bin/sh\ncat /reason\n", "755")
    debian.write("/usr/bin/scontrol", '#!/bin/sh\nreason=${4:-none}\necho "${reason#Reason=}" >/reason\n', "755")
    check = f"sh {debian.put(PACKAGING / 'slurm/health-check')}; cat /reason"
    assert debian.sh(f"echo bad disk >/reason; {check}") == "bad disk"
    assert debian.sh(f"echo none >/reason; {check}").startswith("rdma-agent: ")

    debian.write("/etc/systemd/system/slurmd.service", "[Service]\nExecStart=/bin/sleep infinity\n")
    debian.write("/etc/systemd/system/slurmd.service.d/rdma.conf", (PACKAGING / "slurm/wait-for-rdma.conf").read_text())
    debian.sh("systemctl daemon-reload; systemctl start --no-block slurmd; sleep 1")
    assert debian.unit("slurmd").startswith("activating (start-pre)")
    debian.add_nics(1)
    eventually(lambda: debian.unit("slurmd").startswith("active (running)"))
    assert debian.sh(check) == "none"
