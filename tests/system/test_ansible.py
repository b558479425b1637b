"""`fleet plan` and the playbooks in packaging/, run by real Ansible over real sshd."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from lab import BINARY, CHECKOUT, NEWER, NEWER_LISTED, NEWEST, VERSION_LISTED, packages, replies
from lab.changes import GOOD, add_rails, current, is_settled, mtu
from lab.host import agent, local
from lab.packages import bad, ours
from lab.ssh import Ssh

PLAYBOOKS = CHECKOUT / "packaging/ansible"


class Fleet:
    """Only the inventory's own SSH arguments lead to its hosts. `down` is one of them."""

    def __init__(self, folder, hosts, repository=None):
        self.folder, self.ssh, self.variables = folder, Ssh(folder), {"rdma_agent_installer": str(BINARY)}
        self.hosts = [self.ssh.add(f"gpu{number}", host) for number, host in enumerate(hosts, 1)]
        self.names = ["down", *(f"gpu{number}" for number in range(1, len(hosts) + 1))]
        # Should the playbook drop the inventory's arguments, ssh gets no further than this.
        (folder / "nowhere").write_text("ProxyCommand false\n")
        inventory = "\n".join(self.names) + f"\n[all:vars]\nansible_ssh_extra_args=-F {self.ssh.config}\n"
        (folder / "inventory").write_text(
            inventory + "ansible_user=root\nansible_python_interpreter=/usr/bin/python3\n"
        )
        if repository:
            self.variables["rdma_agent_repositories"] = [host.put(repository.dir) for host in hosts][:1]
            self.variables["rdma_agent_trust_sha256"] = packages.sha256(repository.root)

    def play(self, playbook, *flags, code=0, **variables):
        """The hosts that it changed."""
        variables = {f"rdma_agent_{name}": value for name, value in variables.items()} | self.variables
        environment = os.environ | {"ANSIBLE_SSH_ARGS": f"-F {self.folder}/nowhere", "ANSIBLE_PIPELINING": "1"}
        command = "ansible-playbook", "-i", self.folder / "inventory", PLAYBOOKS / playbook, "-e", json.dumps(variables)
        self.output = local(*command, *flags, env=environment, code=code, input="").out
        return re.findall(r"^(gpu\d) .* changed=[1-9]", self.output, re.MULTILINE)

    def plan(self, *flags):
        audit = agent("fleet", "audit", "-F", self.ssh.config, "-w", ",".join(self.names), "--json", code=None)
        plan = agent("fleet", "plan", "-", "--json", "--inventory", self.folder / "plan", *flags, input=audit.out)
        return plan.json, ("-i", self.folder / "plan")

    def versions(self):
        return [host.version() for host in self.hosts]

    def tried(self, words):
        return [words in host.agent("history").out for host in self.hosts]


def test_without_a_plan_the_canary_really_changes_and_old_faults_stop_nothing(prepare, tmp_path):
    repository = packages.Repository(tmp_path, ours("deb"), ours("deb", NEWER), bad("deb", "no-start"))
    fleet = Fleet(tmp_path, [prepare().start() for _ in range(5)], repository)
    there, unplugged, crashing, held, bare = fleet.hosts
    there.install_plainly(ours("deb", NEWER))
    add_rails(unplugged).agent("install --config /in/old.toml")
    unplugged.sh("ip -n switch link set peer1 down")
    crashing.agent("install")
    crashing.sh(
        "printf '#!/bin/sh\\nkill -SEGV $$\\n' >/usr/bin/x; chmod +x /usr/bin/x; mv /usr/bin/x /usr/bin/rdma-agent"
    )
    held.install_plainly(packages.vendor("deb", "1.1.11"))
    held.sh("echo rdma-agent hold | dpkg --set-selections")
    quick = {"trial": "1s", "options": ["--settle", "0"], "batch": 1, "max_failures": 1}

    assert fleet.play("upgrade.yml", "--check", version=NEWER) == ["gpu2", "gpu3"]
    assert fleet.versions() == [NEWER_LISTED, VERSION_LISTED, VERSION_LISTED, "1.1.11-0", None]
    assert fleet.play("upgrade.yml", version=NEWER, **quick) == ["gpu2", "gpu3"]
    assert fleet.versions() == [NEWER_LISTED] * 3 + ["1.1.11-0", None]
    for remark in ("cannot be reached", "is held", "no RDMA device", "not healthy before"):
        assert remark in fleet.output

    fleet.play("upgrade.yml", version="2.9.0", code=2, **quick)
    assert fleet.tried("2.9.0") == [True, False, False, False, False]
    assert not any(host.exists("/root/.rdma-agent-installer") for host in fleet.hosts)
    assert fleet.play("rollback.yml", "--limit", "gpu2,gpu4,gpu5", **{"from": NEWER}) == ["gpu2"]
    assert fleet.play("uninstall.yml", "--limit", "down,gpu1,gpu5", code=2) == ["gpu1"]
    assert fleet.versions() == [None, VERSION_LISTED, NEWER_LISTED, "1.1.11-0", None] and bare.version() is None


def test_a_release_that_is_bad_only_on_rpm_reaches_one_such_host(prepare, tmp_path):
    releases = ours("deb", NEWEST), bad("rpm", "crash", NEWEST, 2), ours("deb", NEWER), ours("rpm", NEWER)
    hosts = [prepare(image).start() for image in ("debian12", "debian12", "rpm", "rpm")]
    fleet = Fleet(tmp_path, hosts, packages.Repository(tmp_path, *releases))
    for host in hosts:
        host.agent("install")
    quick = {"trial": "6s", "options": ["--settle", "0"]}

    plan, flags = fleet.plan("--target", NEWER)
    assert plan["waves"][0]["hosts"] == ["gpu1", "gpu3"] and [left["host"] for left in plan["left_out"]] == ["down"]
    assert fleet.play("upgrade.yml", *flags, "--limit", "gpu1", **quick) == ["gpu1"]
    assert fleet.play("upgrade.yml", *flags, **quick) == ["gpu2", "gpu3", "gpu4"]

    fleet.play("upgrade.yml", *fleet.plan("--target", NEWEST)[1], code=2, **quick)
    assert fleet.tried(NEWEST) == [True, False, True, False]
    hosts[2].assert_runs(NEWER_LISTED)


def test_a_configuration_stops_at_the_canary_and_a_host_that_was_down_reverts_nothing(prepare, tmp_path):
    fleet = Fleet(tmp_path, [add_rails(prepare().start()) for _ in range(3)])
    for host in fleet.hosts:
        host.agent("install --config /in/old.toml")
        host.sh("for n in 1 2; do ip -n switch link set peer$n mtu 4200; done")
    files = {name: str(fleet.hosts[0].shared / f"{name}.toml") for name in ("old", "good", "jumbo")}
    Path(files["jumbo"]).write_text(GOOD.replace("4200", "9000"))
    fleet.hosts[0].agent("config apply /in/good.toml")

    assert fleet.play("configure.yml", "--check", config=files["good"]) == ["gpu2", "gpu3"]
    assert fleet.play("configure.yml", config=files["good"], revert_all=True) == ["gpu2", "gpu3"]
    assert [(mtu(host), is_settled(host)) for host in fleet.hosts] == [(4200, True)] * 3
    fleet.play("configure.yml", *fleet.plan("--config", files["jumbo"])[1], config=files["jumbo"], code=2)
    assert fleet.tried("9000") == [True, False, False] and mtu(fleet.hosts[0]) == 4200

    fleet.hosts[0].sh("for n in 1 2; do ip -n switch link set peer$n mtu 9000; done")
    before = [current(host) for host in fleet.hosts]
    fleet.play("configure.yml", config=files["jumbo"], batch=1, revert_all=True, code=2)
    assert fleet.tried("9000") == [True, True, False] and [current(host) for host in fleet.hosts] == before


def test_ansible_lint_finds_nothing(tmp_path):
    tools = Path(sys.executable).parent
    shutil.copytree(PLAYBOOKS, tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
    local(
        tools / "ansible-lint",
        "--offline",
        "--strict",
        *tmp_path.glob("*.yml"),
        cwd=tmp_path,
        env=environment,
        input="",
    )


def test_ansible_and_clustershell_read_the_plan(tmp_path):
    audit = agent("fleet", "report", "--json", "--target", "2.1.0", input=replies.fleet(600), code=None).out
    (tmp_path / "wave-9").write_text("from an earlier plan\n")
    files = "--inventory", tmp_path / "plan", "--lists", tmp_path
    agent("fleet", "plan", "-", "--target", NEWER, "--max-wave", "50", *files, input=audit)
    waves = agent("fleet", "plan", "-", "--target", NEWER, "--json", *files, input=audit).json["waves"]
    assert "no earlier plan" in agent("fleet", "plan", "-", "--inventory", tmp_path / "wave-1", input=audit, code=1).err
    groups = json.loads(local("ansible-inventory", "-i", tmp_path / "plan", "--list", input="").out)
    assert len(list(tmp_path.glob("wave-*"))) == len(waves) > 3
    for number, wave in enumerate(waves, 1):
        assert sorted(groups[f"rdma_agent_wave_{number}"]["hosts"]) == wave["hosts"]
        listed = (tmp_path / f"wave-{number}").read_text()
        assert local("nodeset", "-e", input=listed).out == local("nodeset", "-e", wave["folded"]).out


@pytest.mark.parametrize("saved", sorted((CHECKOUT / "tests/data/formats").rglob("*audit*.json")))
def test_an_audit_of_the_last_release_can_be_planned(saved):
    plan = agent("fleet", "plan", saved, "--target", NEWER, "--json").json
    planned = [host for wave in plan["waves"] for host in wave["hosts"]]
    assert planned and len(planned) + len(plan["left_out"]) == len(json.loads(saved.read_text())["hosts"])
