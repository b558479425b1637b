"""The engine on a real kernel, with iproute2 and rdma-core as witnesses."""

import os
import re

import pytest

from lab import CONFIG, LEGACY_UNIT, SYSOP, UNIT, packages
from lab.host import eventually
from lab.vm import PINGPONG

WRITES = "/sys/module/labdcb/parameters/writes"
QOS = """
dcb dcbx set dev eth$n host ieee
dcb app add dev eth$n dscp-prio 40:5
dcb pfc set dev eth$n prio-pfc 5:on
mkdir -p /sys/kernel/config/rdma_cm/mlx5_$n
echo 160 >/sys/kernel/config/rdma_cm/mlx5_$n/ports/1/default_roce_tos
"""


def witness(vm, number):
    return vm.sh(f"""
        cat /sys/class/net/eth{number}/mtu
        dcb dcbx show dev eth{number}
        dcb pfc show dev eth{number} prio-pfc
        dcb -N app show dev eth{number} dscp-prio
        mkdir -p /sys/kernel/config/rdma_cm/mlx5_{number}
        echo tos $(cat /sys/kernel/config/rdma_cm/mlx5_{number}/ports/1/default_roce_tos)
        ibv_devinfo -d mlx5_{number} | grep active_mtu
        ip rule show from 10.{number}.0.2
        ip route get 10.{number}.0.9 from 10.{number}.0.2 | head -n 1
    """)


def is_lossless(vm, number):
    said = witness(vm, number)
    return all(
        words in said for words in ("4200\n", "host", "2:off 3:on 4:off", " 26:3 ", "tos 106", "4096", "table 70")
    )


def writes_of_apply(vm):
    """Netlink requests that change something, and kernel files opened for writing, as strace saw them."""
    trace = vm.sh("strace -f -X raw -e trace=sendto,sendmsg,openat rdma-agent apply 2>&1 >/dev/null")
    requests = [int(kind, 0) for kind in re.findall(r"nlmsg_type=(\w+)", trace)]
    opened = re.findall(r'"(/(?:sys|proc)/[^"]*)", (\w+)', trace)
    assert requests and opened, trace
    # rtnetlink numbers its requests in fours: new, delete, get, set. RDMA's begin at 1024.
    changes = [kind for kind in requests if kind < 1024 and kind % 4 != 2]
    return changes, [path for path, flags in opened if int(flags, 0) & os.O_ACCMODE]


def test_the_lossless_recipe_is_applied_kept_and_restored(vm):
    before = [witness(vm, number) for number in range(4)]
    vm.agent("install --recipe lossless --require-healthy")
    assert all(is_lossless(vm, number) for number in (1, 2, 3)), witness(vm, 1)
    assert witness(vm, 0) == before[0]
    assert vm.pingpong()

    counted_by_driver = vm.sh(f"cat {WRITES}")
    assert writes_of_apply(vm) == ([], []) and vm.sh(f"cat {WRITES}") == counted_by_driver
    vm.sh(f"systemctl stop {UNIT}; ip link set eth1 mtu 1500; sysctl net.ipv4.conf.all.arp_ignore=0")
    assert all(writes_of_apply(vm))
    vm.sh(f"systemctl start {UNIT}")

    vm.sh("ip rule add from 172.16.0.1 table 99 priority 99 protocol kernel")
    for damage in (
        "ip rule del from 10.1.0.2",
        "ip route flush table $(ip rule show from 10.1.0.2 | awk '{ print $5 }')",
        "ip link set eth1 mtu 1500",
        "dcb pfc set dev eth1 prio-pfc 3:off 6:on",
        "systemctl restart systemd-networkd; sleep 2",
    ):
        vm.sh(damage)
        eventually(lambda: is_lossless(vm, 1))
    assert "172.16.0.1" in vm.sh("ip rule")
    assert "1500 -> 4200" in vm.sh("rdma-agent history")

    vm.unplug(3)
    vm.plug(3)
    eventually(lambda: vm.succeeds("ip addr show eth3 | grep -q 10.3.0.2") and is_lossless(vm, 3))
    vm.reboot()
    eventually(lambda: all(is_lossless(vm, number) for number in (1, 2, 3)))
    assert witness(vm, 0) == before[0] and "1500 -> 4200" in vm.sh("rdma-agent history")
    vm.sh("rdma-agent check; setpriv --reuid=65534 rdma-agent check")

    assert "link.mtu is back to 1500" in vm.agent("uninstall --restore --purge").err
    assert [witness(vm, number) for number in range(4)] == before


def test_disruptive_changes_wait_for_jobs_and_a_broken_nic_stops_no_other(vm):
    vm.write(CONFIG, "recipe = 'lossless'")
    vm.sh(f"systemd-run -q --unit job {PINGPONG}; until rdma resource show qp | grep -q RC; do sleep 0.2; done")
    items = vm.agent("apply --json", 75).json["items"]
    deferred = {(item["nic"], item["setting"]) for item in items if item["action"] == "deferred"}
    assert deferred == {("eth1", setting) for setting in ("link.mtu", "qos.dcbx", "qos.trust", "qos.pfc", "qos.tos")}
    assert is_lossless(vm, 2) and "3:off" in witness(vm, 1)
    vm.agent("apply --disrupt")
    assert is_lossless(vm, 1)

    vm.sh("systemctl stop job; for n in 1 2; do dcb pfc set dev eth$n prio-pfc 3:off; done")
    vm.sh("cat /sys/class/net/eth1/ifindex >/sys/module/labdcb/parameters/refuse_ifindex")
    assert "eth1 qos.pfc" in vm.agent("apply", 1).out
    assert is_lossless(vm, 2)


def test_a_bond_gets_qos_on_its_members_and_routes_on_itself(vm):
    vm.sh("""
        systemctl stop systemd-networkd.socket systemd-networkd
        ip link add bond0 type bond mode active-backup miimon 100
        for n in 2 3; do rdma link del mlx5_$n; ip addr flush eth$n; ip link set eth$n down master bond0; done
        ip addr add 10.2.0.2/24 dev bond0; ip link set bond0 up
        rdma link add mlx5_bond_0 type rxe netdev bond0
    """)
    vm.write(CONFIG, "recipe = 'lossless'")
    vm.agent("apply")
    assert vm.sh("for n in 2 3; do dcb pfc show dev eth$n prio-pfc; done").count("3:on") == 2
    assert "dev bond0 table 70" in vm.sh("ip route get 10.2.0.9 from 10.2.0.2")
    assert vm.sh("cat /sys/class/net/bond0/mtu") == "4200"
    vm.sh("ip link set eth3 down")
    assert "degraded" in vm.agent("check").out
    for command in ("plan", "check"):
        assert "mkdir" not in vm.sh(f"strace -f -e trace=mkdir,mkdirat /in/rdma-agent {command} 2>&1 >/dev/null")
    assert "106 (as a pass read it" in vm.agent("check -v").out

    vm.sh("ip link add link bond0 name bond0.7 type vlan id 7; ip addr add 10.7.0.2/24 dev bond0.7")
    for name in ("bond0", "eth2", "bond0.7"):
        vm.write(CONFIG, f"recipe = 'lossless'\n[nics]\ninclude = ['{name}']\n[nic.'{name}'.qos]\ndscp = 24")
        environment = vm.agent("env").out
        assert "mlx5_bond_0:1" in environment and "NCCL_IB_TC=98" in environment
        ports = next(one for one in vm.agent("doctor --json", None).json["findings"] if one["id"] == "port-state")
        assert "selects no port" not in str(ports)


@pytest.mark.usefixtures("full")
def test_each_vendor_version_migrates_with_its_settings_intact_across_a_reboot(vm):
    for version in ("1.0.2", "1.1.10", "1.1.11"):
        vm.write(f"{SYSOP}/qos.sh", QOS)
        vm.install_plainly(packages.vendor("deb", version))
        before, writes = [witness(vm, number) for number in range(4)], vm.sh(f"cat {WRITES}")
        assert all(words in before[1] for words in ("5:on", "40:5", "tos 160", "table 101"))
        vm.agent("install --settle 0 --require-healthy")
        assert [witness(vm, number) for number in range(4)] == before and vm.sh(f"cat {WRITES}") == writes
        vm.reboot()
        eventually(lambda: vm.succeeds("rdma-agent check"))
        # The agent sets who owns DCBX. It leaves the driver's list of DCBX versions, which a boot resets.
        after = [witness(vm, number).replace("host cee ieee", "host ieee") for number in range(4)]
        assert after == before, vm.sh(f"cat {CONFIG}")
        assert "via 10.1.0.1" in vm.sh("ip route show table 101") and vm.unit(LEGACY_UNIT) == "inactive (dead)"
        vm.agent("uninstall --purge")
        vm.sh("for n in 1 2 3; do ip rule del from 10.$n.0.2; ip route flush table 10$n; done")
