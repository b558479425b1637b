"""The upgrade playbook in packaging/, run by real Ansible."""

import json
import os
import re

from lab import BINARY, CHECKOUT, NEWER, NEWER_LISTED, NEWEST, NEWEST_LISTED, VERSION_LISTED, packages
from lab.host import local
from lab.ssh import Ssh

PACKAGING = CHECKOUT / "packaging"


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
