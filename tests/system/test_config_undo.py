"""A revert gives the host exactly the values that it had, however it got from there to here."""

import random

import pytest

from lab import CONFIG, STATE, UNIT, mlx5
from lab.changes import GOOD, NETWORK, OLD, add_rails, apply, current, is_settled, mtu, problems
from lab.host import eventually

FILTER = OLD + "[arp]\nfilter = true\n"
UNROUTED = "unmanaged = ['routing']\n"
TABLES = OLD + "tables = [8000, 8100]\n"
PRIORITIES = OLD + "priorities = [9000, 9100]\n"
OWN_TABLE = OLD + "[nic.eth2.routing]\ntable = 200\npriority = 200\n"
NEW_GATEWAY = OLD + "[nic.eth2.routing]\ngateway = '10.2.0.99'\n"
ARP = "sysctl -a -r 'ipv4.conf.(all|eth[12]).(arp_|rp_filter)'"

# A text is applied, a number is reverted to, and a list's text is applied and not confirmed.
JOURNEYS = {
    "the same write on two branches": [FILTER, 1, FILTER + "[link]\nmtu = 4200\n", 2, 1],
    "forward to an inherited value": [GOOD, FILTER, 1, 3, 1],
    "forward to tables that are no longer managed": [TABLES, UNROUTED, 1, 3, 1],
    "back to tables that are no longer managed": [UNROUTED, OWN_TABLE, UNROUTED + "#\n", 2, PRIORITIES, 2, 1],
    "after an unconfirmed range": [UNROUTED, [TABLES], 1],
    "past an excluded rail": [TABLES, UNROUTED, OLD + "[nics]\nexclude = ['eth1']\n", 3, 2, 1],
}


def values(host):
    return sorted(host.sh(f"{NETWORK}; {ARP}; grep -rl 1 /run/mlx/0* || true").splitlines())


def travel(host, steps):
    bare, had = values(add_rails(host)), {}
    host.agent("install --config /in/old.toml")
    for step in steps:
        before = had[current(host)] = values(host)
        if isinstance(step, str):
            apply(host, step)
        elif isinstance(step, int):
            host.agent(f"config revert {step}")
            assert values(host) == had[step], step
        else:
            apply(host, step[0], "--confirm-within 1h")
            host.agent("config revert")
            assert values(host) == before, step
    host.agent("uninstall --restore")
    assert values(host) == bare


@pytest.mark.parametrize("journey", JOURNEYS)
def test_each_generation_comes_back_as_it_was_left(debian, journey):
    travel(debian, JOURNEYS[journey])


def any_file(choose, number):
    lines = [f"service.interval = '{60 + number}s'"]
    routing = [
        ["routing.gateway = 'none'", "routing.gateway = 'first-host'"],
        ["", "", "routing.tables = [7001, 8100]", "routing.tables = [8000, 8100]"],
        ["", "", "routing.priorities = [9000, 9100]"],
        ["", "", "", "nic.eth2.routing = { table = 200, priority = 200 }"],
    ]
    others = [
        ["", "", "", "nics.exclude = ['eth1']"],
        ["", "", "link.mtu = 2000", "link.mtu = 4200"],
        ["", "", "arp.filter = true"],
        ["", "", "roce_accl.roce_tx_window_en = true", "roce_accl.roce_tx_window_en = false"],
    ]
    return "\n".join(lines + [choose(row) for row in choose([routing, routing, routing, [[UNROUTED]]]) + others])


def test_so_does_it_on_a_random_journey(debian, request):
    choose, steps, count = random.Random(request.config.getoption("--seed")).choice, [], 1
    for number in range(50):
        file, kept = any_file(choose, number), range(max(1, count - 15), count + 1)
        steps.append(choose([file, file, [file], choose(kept), choose(kept)]))
        count += isinstance(steps[-1], str)
    print(*map(repr, steps), sep="\n")
    travel(debian, steps)


def test_a_revert_past_a_restore_loses_no_original(debian):
    bare = values(add_rails(debian))
    for command in ("install --config /in/old.toml", "uninstall --restore", "install --config /in/good.toml"):
        debian.agent(command)
    debian.agent("config revert 1")
    debian.agent("uninstall --restore")
    assert values(debian) == bare


@pytest.mark.parametrize("by_the_release", [False, True])
def test_a_revert_that_fails_leaves_the_unmanaged_values_as_they_are(debian, released, by_the_release):
    add_rails(debian).sh("ip -n switch addr add 10.2.0.99/24 dev peer2")
    program = released.on(debian) if by_the_release else "/in/rdma-agent"
    debian.write("/tmp/next.toml", NEW_GATEWAY)
    for command in ("install --config /in/old.toml", "config apply /in/good.toml", "config apply /tmp/next.toml"):
        debian.run(f"{program} {command}")
    debian.agent("upgrade --settle 0")
    debian.sh("ip -n switch addr flush peer2; ip -n switch addr add 10.2.0.99/24 dev peer2; ip link set eth1 mtu 3000")
    debian.agent("config revert 1", 4)
    assert (mtu(debian), mtu(debian, "eth2")) == (3000, 4200)


@pytest.mark.parametrize(
    "obstacle",
    ["f=/proc/sys/net/ipv4/conf/eth2/arp_filter; mount -o bind,ro $f $f", "ip netns add p; ip link set eth2 netns p"],
    ids=["read-only", "pod"],
)
def test_a_revert_that_cannot_write_a_value_leaves_nothing_for_a_person(node, obstacle):
    apply(node, FILTER + "[link]\nmtu = 4200\n")
    node.sh(obstacle)
    node.agent("config revert", 4)
    assert (mtu(node), current(node)) == (4200, 2) and "goes back" not in problems(node)


@pytest.mark.parametrize("reinstall", [False, True])
def test_what_the_release_wrote_is_put_back_once(debian, released, reinstall):
    old = released.on(add_rails(debian))
    debian.sh(f"{old} install --config /in/old.toml; {old} config apply /in/good.toml")
    for command in ["uninstall", "install"] if reinstall else ["upgrade --settle 0"]:
        debian.agent(command)
    debian.agent("config revert 1")
    assert mtu(debian) == 1500
    debian.sh("ip link set eth1 mtu 3000")
    for command in ("config revert 2", "config revert 1", "uninstall --restore"):
        debian.agent(command)
    assert (mtu(debian), mtu(debian, "eth2")) == (3000, 1500)


@pytest.mark.parametrize("between", ["refused", "unconfirmed"])
def test_a_write_that_waits_for_a_job_is_judged_although_another_change_was_taken_back(node, between):
    guest = f"/sys/bus/pci/devices/{mlx5.address(1)}/virtfn0"
    node.sh(f"ip -n switch link set peer1 mtu 1500; mkdir {guest} /run/vfio-pci; ln -s /run/vfio-pci {guest}/driver")
    node.write(CONFIG, "service.interval = '1s'\n" + OLD + "[nic.eth1.link]\nmtu = 9000\n")
    node.sh(f"systemctl reload {UNIT}")
    if between == "refused":
        node.agent(f"config apply {CONFIG} --disrupt", 4)
    else:
        apply(node, FILTER, "--confirm-within 2s")
    node.sh(f"rm -r {guest}")
    eventually(lambda: is_settled(node) and current(node) == 1, 30)
    assert mtu(node) == 1500


def test_a_nic_that_comes_during_an_unconfirmed_change_keeps_its_original(debian):
    add_rails(debian, 3).sh("ip link set eth3 netns switch")
    debian.agent("install --config /in/good.toml")
    apply(debian, OLD + "[link]\nmtu = 9000\n", "--confirm-within 1h")
    debian.sh("ip -n switch link set eth3 netns 1")
    eventually(lambda: mtu(debian, "eth3") == 9000)
    debian.agent("config revert")
    assert mtu(debian, "eth3") == 4200
    debian.agent("uninstall --restore")
    assert mtu(debian, "eth3") == 1500


@pytest.mark.parametrize("flags", ["", "--confirm-within 1h"], ids=["kept", "unconfirmed"])
def test_the_rules_of_a_later_address_go_with_their_generation(debian, flags):
    add_rails(debian).write("/tmp/first.toml", UNROUTED)
    debian.agent("install --config /tmp/first.toml")
    before = debian.sh("ip rule")
    apply(debian, OLD, flags)
    debian.sh("ip addr add 10.2.0.7/24 dev eth2")
    eventually(lambda: "10.2.0.7" in debian.sh("ip rule"))
    debian.agent("config revert")
    assert debian.sh("ip rule") == before


def test_a_deadline_on_a_full_disk_leaves_neither_rules_nor_lines_behind(debian):
    add_rails(debian).sh(f"mkdir -p {STATE}; mount -t tmpfs -o size=100m small {STATE}")
    debian.agent("install --config /in/old.toml")
    apply(debian, FILTER)
    before = values(debian)
    apply(debian, TABLES + "[link]\nmtu = 4200\n", "--confirm-within 2s")
    debian.sh(f"cat /dev/zero >{STATE}/filler || true")
    eventually(lambda: is_settled(debian))
    debian.agent("apply", None)
    assert values(debian) == before
    debian.sh(f"rm {STATE}/filler; ip link set eth1 mtu 3000")
    debian.agent("config revert 1")
    assert mtu(debian) == 3000


@pytest.mark.parametrize("removal", ["uninstall", "uninstall --purge"])
def test_a_first_configuration_does_not_cut_a_rail_that_works_by_an_earlier_install(node, removal):
    node.agent(removal)
    before = values(node)
    assert "10.2.0.99" in node.agent("install --config /in/bad.toml", 4).err
    assert values(node) == before
