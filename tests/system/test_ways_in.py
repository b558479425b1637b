"""The same bad changes go through every way in, and come to the same end."""

import os

import pytest

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, UNIT, VERSION_LISTED, mlx5, packages
from lab.changes import BAD, GOOD, NETWORK, OLD, add_rails, apply, boot_with, current, mtu, plug_in, problems
from lab.host import eventually
from lab.packages import by_hash

FIRMWARE = "[roce_accl]\nroce_tx_window_en = true\n"
# Each also has a value that is written without trouble, and must be taken back with the rest.
BAD_CHANGES = {
    "gateway": (BAD + FIRMWARE, "10.2.0.99"),
    "mtu": (OLD + FIRMWARE + "[link]\nmtu = 9000\n", "the path's MTU is 42"),
    "firmware": (GOOD + FIRMWARE + "[congestion]\nalgorithm = 'programmable'\nslot = 0\n", "congestion.algorithm"),
    "arp": (GOOD + FIRMWARE + "[nic.eth2.arp]\nignore = 8\n", "arp.ignore = 8"),
    "qos": (GOOD + FIRMWARE + "[qos]\npfc = [3]\n", "qos."),
}
SETTINGS = (
    f"{NETWORK}; sysctl net.ipv4.conf.all.arp_ignore net.ipv4.conf.eth1.arp_ignore; grep -rl 1 /run/mlx/0* || true"
)


def add_narrow_switch(host):
    add_rails(host).sh("for n in 1 2; do ip -n switch link set peer$n mtu 4200; done")
    host.sh("for n in 1 2; do ip route add default via 10.$n.0.1 metric 90$n; done")
    for number in (1, 2):
        mlx5.set_firmware(host, number, slot0=0, programmable=1, ignores_writes=1)


def send(host, way):
    """Returns what the operator is told."""
    if way == "boot":
        boot_with(host, "next")
        plug_in(host)
        host.sh("for n in 1 2; do ip route add default via 10.$n.0.1 metric 90$n; done")
        eventually(lambda: "taken back" in problems(host), 40)
    elif way in ("reload", "restart"):
        host.sh(f"cp /in/next.toml {CONFIG}; systemctl {way} {UNIT}")
    else:
        package = by_hash(host, packages.ours("deb", NEWER)) if way.startswith("upgrade") else ""
        return host.agent(f"{way} /in/next.toml {package}", 4).err
    return problems(host)


@pytest.mark.parametrize(
    "way", ["config apply", "install --config", "upgrade --settle 0 --config", "reload", "restart", "boot"]
)
def test_a_bad_change_is_taken_back_every_time(debian, way):
    add_narrow_switch(debian)
    debian.agent("install --config /in/old.toml")
    before = debian.sh(SETTINGS)
    for text, cause in [*BAD_CHANGES.values(), (BAD_CHANGES["mtu"][0] + "[arp]\nfilter = true\n", "MTU")]:
        (debian.shared / "next.toml").write_text(text)
        assert cause in send(debian, way)
        assert sorted(debian.sh(SETTINGS).splitlines()) == sorted(before.splitlines()) and current(debian) == 1
        debian.assert_runs(VERSION_LISTED)


@pytest.mark.parametrize("way", ["config apply", "install --config"])
def test_a_bad_first_configuration_leaves_the_host_as_it_was(debian, way):
    add_narrow_switch(debian)
    before = debian.sh(SETTINGS)
    for text, cause in BAD_CHANGES.values():
        (debian.shared / "next.toml").write_text(text)
        assert cause in send(debian, way)
        assert debian.sh(SETTINGS) == before
        if way == "config apply":
            assert not debian.exists(CONFIG)
            continue
        debian.sh(f"systemctl restart {UNIT}")
        assert debian.version() == VERSION_LISTED and debian.sh(SETTINGS) == before
        assert cause in debian.agent("check", 1).out and cause in debian.agent("install", 4).err
        debian.agent("uninstall")
    debian.agent(f"{way} /in/good.toml")
    assert mtu(debian) == 4200 and debian.agent("check --json").json["status"] == "pass"


def test_the_defaults_of_a_plain_install_pass_the_gate_too(debian):
    add_narrow_switch(debian)
    before = debian.sh(SETTINGS)
    # No default is known to cut a rail. So the gateway goes as the watchdog starts, between the gate's two looks.
    shim = "/usr/local/bin/systemd-run"
    debian.write(shim, '#!/bin/sh\nip -n switch addr flush peer2\nexec /usr/bin/systemd-run "$@"\n')
    debian.sh(f"chmod +x {shim}")
    assert "10.2.0.1" in debian.agent("install", 4).err
    assert debian.sh(SETTINGS) == before and not debian.exists(CONFIG)
    assert "the default configuration was tried" in debian.agent("check", 1).out

    debian.sh(f"rm {shim}; ip -n switch addr add 10.2.0.1/24 dev peer2")
    debian.agent("install")
    assert debian.sh(SETTINGS) != before and debian.agent("check --json").json["status"] == "pass"


def test_a_default_that_cannot_be_written_does_not_cost_the_others(debian):
    add_rails(debian).sh("f=/proc/sys/net/ipv4/conf/eth2/rp_filter; echo 1 >$f; mount -o bind,ro $f $f")
    debian.agent("install")
    assert "from 10.2.0.2" in debian.sh("ip rule") and "eth2 arp.rp_filter" in debian.agent("check --brief", 1).out


def test_a_fault_that_was_there_neither_blocks_a_change_nor_hides_a_new_one(node):
    node.sh("ip -n switch link set peer1 down; ip -n switch link set peer2 mtu 4200")
    node.agent("config apply /in/good.toml")
    assert "eth2" in apply(node, OLD + "[link]\nmtu = 9000\n", code=4).err and mtu(node, "eth2") == 4200


def test_pings_can_be_left_out_and_what_was_not_tested_is_said(node):
    node.sh("ip -n switch link set peer2 mtu 4200")
    apply(node, OLD + "[link]\nmtu = 9000\n[verify]\ngateways = false\n")
    node.sh("nsenter --net=/run/netns/switch sysctl net.ipv4.icmp_echo_ignore_all=1")
    node.agent("verify", 3)
    said = node.agent("config apply /in/good.toml --verify").out
    assert "not tested on eth1, eth2" in said and "no path worse" not in said


def test_a_rollback_puts_back_what_the_old_file_left_unmanaged_unless_that_is_worse(node):
    before, newer = node.sh(NETWORK), by_hash(node, packages.ours("deb", NEWER))
    written = node.agent(f"upgrade {newer} --settle 0 --config /in/good.toml --json").json["items"]
    assert [(item["was"], item["found"]) for item in written] == [("1500", "4200")] * 2
    node.agent("rollback")
    assert node.sh(NETWORK) == before and current(node) == 1

    node.sh("ip -n switch addr add 10.2.0.99/24 dev peer2")
    node.agent(f"upgrade {newer} --settle 0 --config /in/bad.toml")
    node.sh("ip -n switch addr flush peer2; ip -n switch addr add 10.2.0.99/24 dev peer2")
    working = node.sh(NETWORK)
    for command in ("config revert", "rollback"):
        assert "10.2.0.1" in node.agent(command, 4).err and node.sh(NETWORK) == working
        node.assert_runs(NEWER_LISTED)


def test_a_revert_after_a_failed_upgrade_goes_to_the_generation_before_the_current_one(node):
    node.agent("config apply /in/good.toml")
    (node.shared / "next.toml").write_text(OLD + FIRMWARE + "[link]\nmtu = 9000\n")
    node.agent(f"upgrade {by_hash(node, packages.broken('deb', 'check'))} --settle 1s --config /in/next.toml", 4)
    assert (mtu(node), current(node), mlx5.firmware(node, 1, "roce_tx_window_en")) == (4200, 2, "0")
    node.agent("config revert")
    assert (mtu(node), current(node)) == (1500, 1)


def test_firmware_that_a_later_edit_set_is_put_back_and_drift_is_not(node):
    node.sh("ip link set eth1 mtu 4200")
    for text in (GOOD + FIRMWARE, OLD, GOOD + FIRMWARE.replace("true", "false")):
        node.write(CONFIG, text)
        node.sh(f"systemctl reload {UNIT}")
    node.sh("ip link set eth1 mtu 1400")
    eventually(lambda: mtu(node) == 4200)
    node.agent("config revert")
    assert (mtu(node), mlx5.firmware(node, 1, "roce_tx_window_en")) == (4200, "1")
    node.agent("uninstall --restore")
    assert (mtu(node), mtu(node, "eth2"), mlx5.firmware(node, 1, "roce_tx_window_en")) == (4200, 1500, "0")


def test_a_change_that_waited_for_jobs_is_judged_once_it_is_made(node):
    guest = f"/sys/bus/pci/devices/{mlx5.address(1)}/virtfn0"
    node.sh(f"ip -n switch link set peer1 mtu 4200; mkdir {guest} /run/vfio-pci; ln -s /run/vfio-pci {guest}/driver")
    node.write(CONFIG, OLD + "[link]\nmtu = 9000\n[service]\ninterval = '1s'\n")
    node.sh(f"systemctl reload {UNIT}")
    assert (mtu(node), mtu(node, "eth2")) == (1500, 9000)
    node.sh(f"rm -r {guest}")
    eventually(lambda: "taken back" in problems(node), 30)
    assert (mtu(node), mtu(node, "eth2")) == (1500, 1500)


def test_no_write_is_made_while_the_kernel_refuses_a_question_of_the_safety_net(debian):
    add_rails(debian)
    trace = "strace -f -o /tmp/trace -e trace=sendto,sendmsg"
    debian.sh(f"{trace} /in/rdma-agent apply --config /in/good.toml; /in/rdma-agent uninstall --restore --purge")
    before, calls = debian.sh(NETWORK), debian.sh("cat /tmp/trace").splitlines()
    first_write = next(n for n, call in enumerate(calls) if "RTM_SETLINK" in call or "RTM_NEWLINK" in call)
    assert "RTM_GETROUTE" in calls[first_write - 1]
    refusal = f"-e inject=sendto,sendmsg:error=ENOBUFS:when={first_write}"
    assert (
        "cannot ask the kernel" in debian.run(f"{trace} {refusal} /in/rdma-agent apply --config /in/good.toml", 1).err
    )
    assert debian.sh(NETWORK) == before and not debian.exists(f"{STATE}/originals.jsonl")


@pytest.mark.parametrize("second", ["reload", "comment", "boot"])
def test_a_change_on_top_of_an_unjudged_one_does_not_make_it_stay(node, second):
    boot_with(node, "bad")
    (node.shared / "next.toml").write_text(
        BAD + ("# again\n" if second == "comment" else "[service]\ninterval = '2s'\n")
    )
    if second == "boot":
        boot_with(node, "next")
    elif second == "reload":
        node.sh(f"cp /in/next.toml {CONFIG}; systemctl reload {UNIT}")
    else:
        node.agent("config apply /in/next.toml")
    plug_in(node)
    eventually(lambda: current(node) == 1 and "10.2.0.99" not in node.sh(NETWORK), 40)


@pytest.mark.parametrize("blind", ["[routing]\ngateway = 'none'\n", "unmanaged = ['routing']\n"])
def test_dropping_the_gateway_does_not_hide_an_mtu_that_the_switch_drops(node, blind):
    node.sh("for n in 1 2; do ip -n switch link set peer$n mtu 4200; done")
    assert "MTU" in apply(node, f"{blind}[link]\nmtu = 9000\n", code=4).err and mtu(node) == 1500


def test_an_edit_that_apply_wrote_with_no_service_is_judged_at_its_start(node):
    node.sh(f"for n in 1 2; do ip -n switch link set peer$n mtu 4200; done; systemctl stop {UNIT}")
    node.write(CONFIG, OLD + "[link]\nmtu = 9000\n")
    node.agent("apply")
    assert mtu(node) == 9000
    node.sh(f"systemctl start {UNIT}")
    eventually(lambda: mtu(node) == 1500 and "taken back" in problems(node), 40)


def test_a_rollback_gives_a_refused_file_no_second_try(node):
    node.sh(f"cp /in/good.toml {CONFIG}; rdma-agent config apply {CONFIG} --confirm-within 1s")
    eventually(lambda: "taken back" in problems(node))
    node.agent(f"upgrade --settle 0 {by_hash(node, packages.ours('deb', NEWER))}")
    node.sh(f"cp /in/bad.toml {CONFIG}; systemctl reload {UNIT}")
    node.agent("rollback")
    node.sh(f"systemctl reload {UNIT}")
    assert node.sh(f"cat {CONFIG}") == OLD.strip() and mtu(node) == 1500


def test_a_nic_that_a_pod_held_at_the_deadline_goes_back_when_it_returns(node):
    node.agent("config apply /in/good.toml --confirm-within 2s")
    node.sh("ip netns add pod; ip link set eth2 netns pod")
    eventually(lambda: "lets go of the NIC" in problems(node))
    node.sh("ip -n pod link set eth2 netns 1")
    eventually(lambda: mtu(node, "eth2") == 1500 and "lets go" not in problems(node))


def test_a_revert_puts_back_a_value_that_the_default_would_accept(node):
    node.sh("sysctl net.ipv4.conf.eth1.rp_filter=0")
    apply(node, OLD + "[arp]\nrp_filter = 2\n")
    node.agent("config revert")
    assert node.sh("sysctl -n net.ipv4.conf.eth1.rp_filter") == "0"


def test_the_file_keeps_its_acl_and_comes_back_private(node):
    # Version 2, then the owner, user 1000, the group, the mask and others.
    acl = bytes.fromhex("0200000001000600ffffffff02000600e803000004000000ffffffff10000600ffffffff20000000ffffffff")
    outside = f"/proc/{node.pid}/root{CONFIG}"
    os.setxattr(outside, "system.posix_acl_access", acl)
    node.agent("config apply /in/bad.toml", 4)
    assert os.getxattr(outside, "system.posix_acl_access") == acl
    node.sh(f"rm {CONFIG}; rdma-agent config revert")
    assert node.sh(f"stat -c %a {CONFIG} {STATE}/generations.json").split() == ["600", "600"]


def test_a_host_that_would_answer_no_arp_goes_back(node):
    assert "cut the host off" in apply(node, OLD + "[arp]\nignore = 8\n", code=4).err
    assert node.sh("sysctl -n net.ipv4.conf.all.arp_ignore") == "1"
