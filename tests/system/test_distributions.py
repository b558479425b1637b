"""The whole lifecycle on Debian 13 and on arm64. They run under --full."""

import pytest

from lab import NEWER, NEWER_LISTED, VERSION_LISTED, packages
from lab.arm64 import Arm64Vm
from lab.packages import by_hash

RAIL = "[nics]\ninclude = ['eth1']\n[link]\nmtu = 4200\n"


def go_through_the_lifecycle(host, newer):
    host.write("/tmp/rail.toml", RAIL)
    host.agent("install --config /tmp/rail.toml --require-healthy")
    host.assert_runs(VERSION_LISTED)
    assert "mtu 4200" in host.sh("ip link show eth1") and "from 10.1.0.2" in host.sh("ip rule")
    host.agent(f"upgrade {by_hash(host, newer)} --settle 1s")
    host.assert_runs(NEWER_LISTED)
    host.agent("rollback")
    host.assert_runs(VERSION_LISTED)
    host.agent("uninstall --restore --purge")
    assert host.version() is None and "mtu 1500" in host.sh("ip link show eth1")


@pytest.mark.usefixtures("full")
def test_debian_13(prepare):
    host = prepare("debian13").start()
    host.add_nics(1)
    assert host.agent("detect --json").json["distro"]["warning"] is None
    go_through_the_lifecycle(host, packages.ours("deb", NEWER))


@pytest.mark.usefixtures("full")
def test_arm64(tmp_path, cleanup):
    vm = Arm64Vm(tmp_path / "vm")
    cleanup.callback(vm.stop)
    vm.start().sh("""
        for n in 0 1; do ip link set eth$n up; ip addr add 10.$n.0.2/24 dev eth$n; done
        ip route add default via 10.0.0.1
    """)
    assert vm.sh("uname -m") == "aarch64"
    go_through_the_lifecycle(vm, vm.package(NEWER))
