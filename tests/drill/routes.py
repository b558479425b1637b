"""Four ways to ship a release. `ship` returns once nothing more will happen without a person."""

import json
import os

from cluster import FUSE, MIRROR, SETTINGS, Cluster, on_each

from lab import BINARY, CHECKOUT, STATE, VERSION, packages
from lab.host import agent, eventually, local

SETTLE = 3
FOLLOWER = "[Service]\nExecStart=\nExecStart=/usr/bin/rdma-agent upgrade --unattended --settle {}\n"


def install_from_our_repository(cluster: Cluster, flags):
    trust = packages.sha256(cluster.publisher.repository.root)
    on_each(cluster.hosts, lambda host: host.agent(f"install {flags} --repo {MIRROR}/site --trust-sha256 {trust}"))


def install_with_apt(cluster: Cluster):
    def install(host):
        host.write("/etc/apt/keyrings/rdma-agent.asc", cluster.publisher.apt_key())
        host.write("/etc/apt/sources.list", f"deb [signed-by=/etc/apt/keyrings/rdma-agent.asc] {MIRROR}/public ./\n")
        host.sh("systemctl mask --now apt-daily.timer apt-daily-upgrade.timer; rm -f /etc/apt/sources.list.d/*")
        host.sh("apt-get update; apt-get install -y rdma-agent")

    on_each(cluster.hosts, install)


def play(cluster: Cluster, hosts, playbook, variables, *flags):
    inventory = "".join(f"{host.folder.name}\n" for host in hosts)
    inventory += "[all:vars]\nansible_user=root\nansible_python_interpreter=/usr/bin/python3\n"
    (cluster.folder / "inventory").write_text(inventory)
    environment = os.environ | {
        "ANSIBLE_SSH_ARGS": f"-F {cluster.ssh.config} -o ControlMaster=auto -o ControlPersist=5s",
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_FORKS": "20",
    }
    arguments = "-i", cluster.folder / "inventory", *flags, playbook, "-e", json.dumps(variables)
    result = local("ansible-playbook", *arguments, env=environment, code=None, input="", timeout=900)
    assert result.code in (0, 2) and "MODULE FAILURE" not in result.out and "UNREACHABLE" not in result.out, result.text
    return result.out


class Channel:
    """Each host looks once, as its timer would have it do. Waves would change only when."""

    formats = "deb", "rpm"

    def __init__(self, cluster: Cluster):
        install_from_our_repository(cluster, "--channel stable --follow")
        on_each(cluster.hosts, lambda host: host.sh("systemctl stop rdma-agent-update.timer"))

    def ship(self, hosts, version, soak):
        def look(host):
            host.write("/etc/systemd/system/rdma-agent-update.service.d/drill.conf", FOLLOWER.format(SETTLE * soak))
            host.run("systemctl daemon-reload; systemctl start rdma-agent-update", None)
            eventually(lambda: not (soak and os.path.exists(f"/proc/{host.pid}/root{STATE}/trial.json")), 600)
            return host.sh("journalctl -u rdma-agent-update -o cat -n 5")

        return "".join(on_each(hosts, look))


class Playbook:
    """The audit and the plan count as part of the rollout."""

    formats = "deb", "rpm"

    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        install_from_our_repository(cluster, VERSION)

    def ship(self, hosts, version, soak):
        names, plan = ",".join(host.folder.name for host in hosts), self.cluster.folder / "plan"
        audit = agent("fleet", "audit", "-F", self.cluster.ssh.config, "-w", names, "--json", code=None).out
        planned = agent("fleet", "plan", "-", "--target", version, "--inventory", plan, "--json", input=audit).json
        self.first_wave = len(planned["waves"][0]["hosts"])
        variables = {"rdma_agent_installer": str(BINARY), "rdma_agent_trial": f"{2 * FUSE}s"}
        if not soak:
            variables |= {"rdma_agent_trial": "0", "rdma_agent_options": ["--settle", "0"]}
        return play(self.cluster, hosts, CHECKOUT / "packaging/ansible/upgrade.yml", variables, "-i", plan)


class UnattendedUpgrades:
    formats = ("deb",)

    def __init__(self, cluster: Cluster):
        install_with_apt(cluster)
        for host in cluster.hosts:
            host.write("/etc/apt/apt.conf.d/60drill", (SETTINGS / "unattended-upgrades.conf").read_text())
            drop_in = "/etc/systemd/system/apt-daily-upgrade.service.d/check.conf"
            host.write(drop_in, (SETTINGS / "apt-daily-upgrade.conf").read_text())
            host.sh("systemctl daemon-reload")

    def ship(self, hosts, version, soak):
        daily = f"systemctl set-environment SETTLE={SETTLE * soak}; systemctl start apt-daily"
        on_each(hosts, lambda host: host.run(f"{daily}; systemctl start apt-daily-upgrade", None))


class AnsibleApt:
    formats = ("deb",)

    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        install_with_apt(cluster)

    def ship(self, hosts, version, soak):
        play(self.cluster, hosts, SETTINGS / "apt.yml", {"version": version, "settle": SETTLE * soak})


ROUTES = {
    "channel": Channel,
    "playbook": Playbook,
    "unattended-upgrades": UnattendedUpgrades,
    "ansible-apt": AnsibleApt,
}
