"""Changes of configuration, against real gateways in another namespace."""

import json
import random
import time

import pytest

from lab import CONFIG, NEWER, UNIT, VERSION_LISTED, packages
from lab.changes import GOOD, NETWORK, OLD, add_rails, current, is_settled, mtu, state
from lab.host import eventually
from lab.packages import by_hash


def test_a_good_change_commits_and_a_revert_brings_back_what_was_unmanaged(node):
    before = state(node)
    assert "eth1,eth2  link.mtu  1500 -> 4200" in node.agent("config apply /in/good.toml --dry-run").out
    assert state(node) == before

    applied = node.agent("config apply /in/good.toml --json").json
    assert (applied["changed"], applied["generation"], applied["health"]["healthy"]) == (True, 2, True)
    assert [(item["was"], item["found"]) for item in applied["items"]] == [("1500", "4200")] * 2
    assert mtu(node) == 4200 and node.agent("status --json").json["generation"] == 2
    assert not node.agent("config apply /in/good.toml --json").json["changed"]

    assert "4200 -> 1500" in node.agent("config revert").out
    assert state(node) == before and current(node) == 1
    assert "no earlier generation" in node.agent("config revert", 1).err
    node.agent("config revert 2")
    assert mtu(node) == 4200 and "generation 1 -> generation 2" in node.agent("history").out


def test_the_first_install_shows_its_changes_to_the_network(debian):
    shown = add_rails(debian).agent("install --config /in/good.toml --dry-run").out
    assert "eth1,eth2" in shown and "1500 -> 4200" in shown and mtu(debian) == 1500


def test_a_plan_promises_neither_qos_that_a_nic_lacks_nor_a_link_that_is_down(debian):
    add_rails(debian).sh("ip link set eth1 down; ip link add plain type veth peer other; ip link set plain up")
    debian.write("/tmp/new.toml", "recipe = 'lossless'\n[nics]\ninclude = ['eth1', 'eth2', 'plain']\n")
    left_out = "QoS is left out on plain: the driver has no DCB."
    warned = debian.agent("install --config /tmp/new.toml --dry-run").err
    assert left_out in warned and "what cannot be read: eth1 qos.dcbx: the driver has no DCB" in warned
    plan = debian.agent("plan --config /tmp/new.toml").out
    assert left_out in plan and "1500 -> 4200" in plan
    assert "down, not up" in plan and "-> up" not in plan


@pytest.mark.parametrize("way", ["config apply", "install --config", "upgrade --config"])
def test_a_bad_gateway_is_reverted(node, way):
    before = state(node)
    package = by_hash(node, packages.ours("deb", NEWER)) if way.startswith("upgrade") else ""
    assert "10.2.0.99 has never answered" in node.agent(f"{way} /in/bad.toml {package}", 4).err
    assert state(node) == before and current(node) == 1
    node.assert_runs(VERSION_LISTED)
    assert node.agent("status --json").json["problems"] == []


def test_a_linked_file_is_a_link_again_after_a_failed_install(node):
    node.sh(f"ln -sf /in/old.toml {CONFIG}")
    assert "in place of the link" in node.agent("install --config /in/bad.toml --dry-run").out
    node.agent("install --config /in/bad.toml", 4)
    assert node.sh(f"readlink {CONFIG}") == "/in/old.toml"


def test_a_bad_edit_is_taken_back_and_stays_out_of_force(node):
    before = node.sh(NETWORK)
    node.sh(f"cp /in/bad.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: "taken back" in str(node.agent("status --json", None).json["problems"]))
    for _ in range(2):
        assert node.sh(NETWORK) == before and current(node) == 1
        assert "generation 1 stays in force" in node.agent("check").out
        node.sh(f"systemctl restart {UNIT}")
    node.agent("config revert")
    assert node.sh(f"cat {CONFIG}") == OLD.strip() and node.agent("check --json").json["status"] == "pass"

    node.sh(f"cp /in/good.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: is_settled(node) and current(node) == 2)
    node.agent("config revert")
    assert node.sh(NETWORK) == before


def test_an_unconfirmed_change_reverts_and_a_confirmed_one_stays(node):
    before = state(node)
    node.agent("config apply /in/good.toml --confirm-within 1s")
    eventually(lambda: is_settled(node))
    assert state(node) == before and "not confirmed in time" in node.agent("history").out
    assert "no configuration waits to be confirmed: generation 2 was reverted" in node.agent("config confirm", 1).err

    said = node.agent("config apply /in/good.toml --confirm-within 10m").out
    assert "It reverts in 10m" in said or "It reverts in 9m" in said
    node.sh(f"systemctl restart {UNIT}")
    assert mtu(node) == 4200 and "unconfirmed" in node.agent("status").out
    for command in ("config apply /in/old.toml", "uninstall"):
        assert "unconfirmed" in node.agent(command, 75).err
    reply = node.sh("rdma-agent fleet probe | sh | tee /tmp/reply | rdma-agent fleet report --json")
    assert [group["pending"] for group in json.loads(reply)["configs"]] == ["unconfirmed"]
    node.agent("config confirm")
    assert current(node) == 2 and is_settled(node)
    assert node.agent("fleet report /tmp/reply --differs-from /in/good.toml").out == ""
    assert node.sh("cat /in/good.toml | rdma-agent fleet report /tmp/reply --differs-from /dev/stdin") == ""
    assert node.agent("fleet report /tmp/reply --differs-from /in/old.toml", 1).out.strip() == node.sh("uname -n")


def test_a_new_install_warns_of_a_typo_and_never_falls_back_on_the_removed_configuration(node):
    node.agent("config apply /in/good.toml")
    assert "are kept" in node.agent("uninstall --restore").out and mtu(node) == 1500
    node.write("/tmp/typo.toml", "[nics]\ninclude = ['eht*']\n")
    assert "would still fail afterwards: nics.include" in node.agent("install --config /tmp/typo.toml --dry-run").err
    assert node.agent("install --config /in/good.toml --dry-run").err.count("warning") == 0
    assert "nics.include" in node.agent("install --config /tmp/typo.toml --require-healthy", 5).text
    assert mtu(node) == 1500


def test_a_reboot_before_the_confirmation_reverts(vm):
    vm.agent("install --recipe lossy")
    before = vm.sh(f"cat {CONFIG}")
    vm.write("/tmp/new.toml", "recipe = 'lossy'\n[link]\nmtu = 2200\n")
    vm.agent("config apply /tmp/new.toml --confirm-within 1h")
    assert mtu(vm) == 2200
    vm.cut_power()
    eventually(lambda: is_settled(vm), 120)
    assert vm.sh(f"cat {CONFIG}") == before and mtu(vm) == 4200
    assert "the host restarted first" in vm.agent("history").out


def test_a_change_that_cuts_the_operators_ssh_connection_is_undone(debian):
    """A host that answers ARP only within its subnet passes every gate, and is lost once the office asks again."""
    add_rails(debian).sh("""
        ip netns add office; ip link set peer0 netns office; ip -n office link set peer0 up
        ip -n office addr add 192.168.9.1/16 dev peer0; ip route add 192.168.9.1 dev eth0
        ip neigh replace 192.168.9.1 dev eth0 lladdr $(ip -n office -br link show peer0 | awk '{ print $3 }')
        ssh-keygen -qN '' -t ed25519 -f /tmp/key; install -Dm600 /tmp/key.pub /root/.ssh/authorized_keys
        systemctl start ssh
    """)
    debian.agent("install")
    debian.write("/tmp/cut.toml", "[arp]\nignore = 2\n")
    ssh = "nsenter --net=/run/netns/office ssh -i /tmp/key -o StrictHostKeyChecking=no -o ConnectTimeout=3 192.168.0.2"
    debian.sh(f"{ssh} rdma-agent config apply /tmp/cut.toml --confirm-within 15s; ip -n office neigh flush all")
    debian.run(f"{ssh} rdma-agent config confirm", 255)
    eventually(lambda: debian.succeeds(f"{ssh} true"), 60)
    eventually(lambda: is_settled(debian))
    assert not debian.exists(CONFIG) and "not confirmed in time" in debian.agent("history").out


def test_after_a_kill_the_host_is_wholly_old_or_wholly_new(node, request):
    chance = random.Random(request.config.getoption("seed"))
    (node.shared / "good.toml").write_text(GOOD + "[nic.eth2.routing]\ndestinations = ['10.0.0.0/8']\n")
    old = state(node)
    began = time.monotonic()
    node.agent("config apply /in/good.toml")
    duration, new = time.monotonic() - began, state(node)
    node.agent("config revert")
    ends = []
    for _ in range(200 if request.config.getoption("--full") else 20):
        command = "config revert" if current(node) != 1 else "config apply /in/good.toml"
        node.run(f"timeout -s KILL {0.001 + chance.random() * duration:.3f} rdma-agent {command}", None)
        eventually(lambda: is_settled(node))
        found = state(node)
        assert found == (old if current(node) == 1 else new)
        ends.append(found == new)
        if found == new and chance.random() < 0.5:
            node.agent("config revert 1")
    print(f"{sum(ends)} new, {len(ends) - sum(ends)} old;", node.agent("history").out.count("interrupted"), "reverted")


def test_a_signed_configuration_is_applied(node, tmp_path):
    repository = packages.Repository(tmp_path, packages.ours("deb"))
    repository.do("add", node.shared / "good.toml")
    shared = node.put(repository.dir, "repository")
    applied = node.agent(f"config apply repo:good --repo {shared} --trust {shared}/metadata/1.root.json --json").json
    assert applied["source"] == "repo:good" and mtu(node) == 4200
