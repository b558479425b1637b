"""Pauses on RoCE in the VM, and on InfiniBand with the real tools against ibsim."""

import re

import pytest

from lab import CONFIG
from lab.fabric import Fabric, describe
from lab.host import eventually

LEAF, SPINE, ADMIN, MANAGER, VICTIM, TWIN, OTHER_TWIN, PARTNER = range(0x2C9_0000_0100, 0x2C9_0000_0900, 0x100)
SMALL = describe(
    {LEAF: "leaf one", SPINE: "spine"},
    {ADMIN: "admin mlx5_0", MANAGER: "sm mlx5_0", VICTIM: "cn41 mlx5_0", TWIN: "ConnectX", OTHER_TWIN: "ConnectX"},
    [
        ((LEAF, 1), (ADMIN, 1)),
        ((LEAF, 2), (MANAGER, 1)),
        ((LEAF, 8), (SPINE, 8)),
        ((SPINE, 3), (VICTIM, 1)),
        ((SPINE, 4), (TWIN, 1)),
        ((SPINE, 5), (OTHER_TWIN, 1)),
    ],
)


@pytest.fixture
def simulate(prepare):
    return lambda topology, manager: Fabric(prepare("fabric").start(), topology, manager)


def port(fabric, arguments, code=0, sender=ADMIN):
    return fabric.run(sender, f"/in/rdma-agent port {arguments}", code)


def test_a_host_is_paused_by_name_guid_or_lid_and_resumed_from_the_record(simulate):
    fabric = simulate(SMALL, MANAGER)
    (planned,) = port(fabric, "pause cn41 --dry-run --json").json["pauses"]
    assert (planned["switch"], planned["switch_port"], fabric.physical_state(ADMIN, planned)) == ("spine", 3, "LinkUp")
    lid = re.search(r'"cn41 mlx5_0" lid (\d+)', fabric.run(ADMIN, "ibnetdiscover").out)[1]
    for name in ("cn41", hex(VICTIM), lid):
        assert "outlast" in port(fabric, f"pause {name}").err
        assert fabric.physical_state(ADMIN, planned) == "Disabled" and "cn41" not in fabric.run(ADMIN, "ibhosts").out
        assert "port 3 of spine" in port(fabric, "list").out and "paused since" in port(fabric, "pause cn41", 1).err
        assert "cn14" in port(fabric, f"resume {name} cn14", 1).err
        port(fabric, f"resume {name}")
        assert fabric.physical_state(ADMIN, planned) == "Polling" and not port(fabric, "list --json").json["pauses"]
        fabric.retrain(planned)
        eventually(lambda: f'"cn41 mlx5_0" lid {lid} ' in fabric.run(ADMIN, "ibnetdiscover").out)


def test_a_timed_pause_ends_although_the_command_is_killed(simulate):
    fabric = simulate(SMALL, MANAGER)
    (planned,) = port(fabric, "pause cn41 --dry-run --json").json["pauses"]
    fabric.host.write(
        "/usr/local/sbin/ibportstate", '#!/bin/sh\n/usr/sbin/ibportstate "$@"\n[ $3 = on ] || kill -9 $PPID\n', "755"
    )
    assert port(fabric, "pause cn41 --for 4s; exit $?", None).code == 137
    assert fabric.physical_state(ADMIN, planned) == "Disabled"
    eventually(
        lambda: fabric.physical_state(ADMIN, planned) == "Polling" and not port(fabric, "list --json").json["pauses"]
    )


def test_a_timed_pause_ends_although_its_timers_are_lost_as_in_a_reboot(simulate):
    fabric = simulate(SMALL, MANAGER)
    host = fabric.host
    host.agent("install")
    (paused,) = port(fabric, "pause cn41 --for 5s --json").json["pauses"]
    host.sh("pkill -f -- '--when-du[e]'; systemctl restart rdma_agent; sleep 5")
    # Until now the service's timer could not reach the fabric, as while a link comes up.
    assert fabric.physical_state(ADMIN, paused) == "Disabled"
    for tool in ("ibportstate", "smpquery"):
        host.write(f"/usr/local/sbin/{tool}", f'#!/bin/sh\ncd /tmp; {fabric.on(ADMIN)} /usr/sbin/{tool} "$@"\n', "755")
    eventually(lambda: fabric.physical_state(ADMIN, paused) == "Polling", 60)


def test_links_that_must_stay_up_are_refused(simulate):
    fabric = simulate(SMALL, MANAGER)
    for target, words in {
        "admin": "own link",
        "sm": "subnet manager",
        "spine": "links between switches",
        "spine --switch-port 8": "between switches",
        "'leaf one' --switch-port 1": "own link",
        "ConnectX": "cannot be told apart",
        "cn14": "nearest name is cn41",
    }.items():
        assert words in port(fabric, f"pause {target}", 1).err
    assert "Disabled" not in fabric.run(ADMIN, "iblinkinfo").out and not port(fabric, "list --json").json["pauses"]

    pair = simulate(describe({}, {ADMIN: "admin mlx5_0", PARTNER: "cn2 mlx5_0"}, [((ADMIN, 1), (PARTNER, 1))]), ADMIN)
    assert "back to back" in port(pair, "pause cn2", 1).err


def test_all_links_of_a_host_are_paused_in_a_real_622_node_fabric(simulate, data):
    topology = (data / "ibnetdiscover/topograph-example.topo").read_text()
    adapters = {
        name: int(node, 16) for node, name in re.findall(r'^Ca\s.*"H-(\w+)"\s+# "(.*)"', topology, re.MULTILINE)
    }
    admin, victim = adapters["a08-p1-dgx-04-c01 mlx5_5"], "a08-p1-dgx-04-c03"
    fabric = simulate(topology, adapters["a08-p1-dgx-04-c02 mlx5_5"])
    for refused, words in (("a08-p1-dgx-04-c01", "own link"), ("a08-p1-dgx-04-c02", "subnet manager")):
        assert words in port(fabric, f"pause {refused}", 1, admin).err
    pauses = port(fabric, f"pause {victim} --json", sender=admin).json["pauses"]
    assert {pause["target"] for pause in pauses} == {name for name in adapters if name.startswith(victim)}
    assert victim not in fabric.run(admin, "ibhosts").out
    port(fabric, f"resume {victim}", sender=admin)
    assert {fabric.physical_state(admin, pause) for pause in pauses} == {"Polling"}


@pytest.mark.usefixtures("full")
def test_a_roce_pause_stops_traffic_and_the_service_leaves_it_paused(vm):
    vm.write(CONFIG, "recipe = 'lossless'")
    vm.agent("install")
    assert "management path" in vm.agent("port pause eth0", 1).err
    vm.sh("ip route add 172.20.0.0/16 via 10.1.0.1")
    assert vm.pingpong()
    vm.agent("port pause mlx5_1")
    vm.sh("systemctl reload rdma_agent; sleep 2")
    assert not vm.pingpong() and "state DOWN" in vm.sh("ip link show eth1")
    assert "paused" in vm.agent("check", None).out and "paused" in vm.agent("uninstall --purge", 1).err
    vm.agent("port resume")
    eventually(vm.pingpong, 60)
    assert "via 10.1.0.1" in vm.sh("ip route show 172.20.0.0/16")

    vm.sh("systemd-run -q --unit login --remain-after-exit --service-type oneshot rdma-agent port pause eth1 --for 8s")
    assert "state DOWN" in vm.sh("systemctl stop login; ip link show eth1")
    eventually(lambda: "state UP" in vm.sh("ip link show eth1") and vm.succeeds("rdma-agent check"), 60)
