"""Hosts whose network must still work after the agent arrives, judged by real pings and the kernel."""

import json
import shutil
from pathlib import Path

import pytest

from lab import CHECKOUT, CONFIG, STATE, mlx5
from lab.host import eventually, local

SHAPES = CHECKOUT / "tests/data/networks"
# A container shares this machine's kernel, which may lack these kinds of interface.
NEED_THE_VM = ["07-management-vrf.sh", "21-vlan-on-bond.sh", "22-management-over-gre.sh"]
NEED_A_SERVICE_IN_THE_VM = ["40-bond-as-rail.sh", "41-vlans-as-rails.sh", "42-ipvlan-pods.sh"]
IN_A_CONTAINER = sorted({file.name for file in SHAPES.glob("[0-9]*.sh")} - {*NEED_THE_VM, *NEED_A_SERVICE_IN_THE_VM})
# systemd cannot reach into a network namespace of the test's own, so `apply` stands for `install` there.
WITHOUT_SERVICE = """#!/bin/sh
[ "$1" != install ] || set -- apply
/usr/local/bin/rdma-agent "$1" --config /run/shape.toml
code=$?
[ "$1" = apply ] && [ $code = 3 ] || exit $code
"""
FRESH_NETWORK = "unshare --net --mount sh -ec 'mount -t sysfs sys /sys; mount -t tmpfs run /run; ip link set lo up; {}'"


def add_shapes(host):
    host.put(SHAPES)
    host.sh(f"install {host.put(Path(shutil.which('busybox')))} /usr/local/bin/")


@pytest.mark.parametrize("shape", IN_A_CONTAINER)
def test_the_network_still_works(prepare, shape):
    debian = prepare("fabric" if "nft " in (SHAPES / shape).read_text() else "debian12").start()
    add_shapes(debian)
    result = debian.run(f"bash /in/networks/{shape} /in/rdma-agent", None)
    if result.code == 77:
        pytest.skip(result.out)
    assert result.code == 0, result.text + debian.agent("check -v", None).text


@pytest.mark.usefixtures("full")
@pytest.mark.parametrize("shape", NEED_A_SERVICE_IN_THE_VM)
def test_bonds_vlans_and_ipvlans_still_work(vm, shape):
    add_shapes(vm)
    vm.sh("""
        systemctl mask --now systemd-networkd.service systemd-networkd.socket
        modprobe -a veth bridge bonding 8021q ipvlan; rmmod virtio_net
    """)
    vm.run(f"bash /in/networks/{shape} /in/rdma-agent")


def test_our_routes_do_not_grow_with_the_hosts_routes(debian):
    def ours():
        debian.agent("apply")
        return len(debian.sh("ip -4 route show table all | grep 'table 7'; ip rule | grep ^7").splitlines())

    debian.add_nics(128)
    debian.write(CONFIG, "nics.include = ['eth*']\nrouting.gateway = 'first-host'\n")
    without_pods = ours()
    pod = "link add pod{0} up type veth peer name inside{0}\nroute add 172.20.0.{0} dev pod{0}\n"
    debian.write("/tmp/pods", "".join(map(pod.format, range(1, 231))))
    debian.sh("ip -batch /tmp/pods")
    assert ours() == without_pods <= 128 * 6
    assert "dev pod230" in debian.sh("ip route get 172.20.0.230 from 10.128.0.2")


def unit_test_binary():
    built = local("cargo", "test", "--locked", "--no-run", "--lib", "--message-format=json", cwd=CHECKOUT, timeout=1800)
    messages = [json.loads(line) for line in built.out.splitlines()]
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def test_shapes_that_need_the_vm_hold_and_the_simulator_agrees_with_its_kernel(vm, request):
    add_shapes(vm)
    vm.write("/usr/local/bin/without-service", WITHOUT_SERVICE, "755")
    vm.sh("install /in/rdma-agent /usr/local/bin/; modprobe -a ip_gre dummy bonding 8021q vxlan")
    for shape in NEED_THE_VM:
        vm.sh(f"rm -rf {STATE}; " + FRESH_NETWORK.format(f"bash /in/networks/{shape} without-service"))

    vm.sh(f"install {vm.put(unit_test_binary(), 'unit-tests')} /usr/local/bin/")
    first = request.config.getoption("--seed") * 100
    for seed in range(first, first + (60 if request.config.getoption("--full") else 6)):
        command = f"SEED={seed} unit-tests --ignored the_simulator_does_what_the_kernel_does"
        assert "1 passed" in vm.sh(FRESH_NETWORK.format(command))


def test_a_pass_that_would_cut_an_ssh_session_is_undone(debian):
    mlx5.add_adapters(debian, 1)
    debian.sh("""
        ip netns add office; ip link set peer0 netns office; ip -n office link set peer0 up
        ip -n office addr add 192.168.0.1/24 dev peer0; ip -n office addr add 192.0.2.10/32 dev peer0
        ip -n office route add default via 192.168.0.2; systemctl start ssh
    """)
    connect = "socket.create_connection(('10.1.0.2', 22), 9, ('192.0.2.10', 0))"
    client = f"import socket; session = {connect}; print(flush=True); input()"
    session = debian.spawn(f'exec nsenter --net=/run/netns/office python3 -c "{client}"')
    assert session.stdout.readline() == "\n"
    debian.write(CONFIG, "[link]\nmtu = 4200\n[routing]\ngateway = 'first-host'\nrdma_only = false\n")
    network = "ip rule; ip -4 route show table all; ip -o link show eth1; sysctl net.ipv4.conf.all.arp_ignore"
    before = debian.sh(network)
    assert "the pass was undone" in debian.agent("apply", 1).out
    assert debian.sh(network) == before

    debian.agent("install", 4)
    assert "192.0.2.10" in debian.agent("check", 1).out and "dev eth0" in debian.sh(
        "ip route get 192.0.2.10 from 10.1.0.2"
    )
    session.communicate("\n")
    eventually(lambda: debian.succeeds(f"rdma-agent config apply {CONFIG}"))
    eventually(lambda: "dev eth1" in debian.sh("ip route get 192.0.2.10 from 10.1.0.2"))


def test_a_nic_that_is_given_its_own_table_does_not_flap(debian):
    mlx5.add_adapters(debian, 2)
    debian.agent("apply")
    for table in (7000, 7001, 100):
        debian.write(CONFIG, f"[nic.eth1.routing]\ntable = {table}\n")
        debian.agent("apply", None)
        debian.agent("apply")
        assert debian.agent("apply").out.splitlines()[-1].startswith("0 changes")
        assert f"dev eth1 table {table}" in debian.sh("ip route get 10.1.0.9 from 10.1.0.2")
        assert "dev eth2 table 70" in debian.sh("ip route get 10.2.0.9 from 10.2.0.2")


def test_nothing_is_written_whose_present_value_cannot_be_kept(debian):
    mlx5.add_adapters(debian, 1)
    debian.write(CONFIG, "[link]\nmtu = 4200\n")
    debian.sh(f"mkdir -p {STATE}/originals.jsonl")
    assert "could not be kept" in debian.agent("apply", 1).out and "mtu 1500" in debian.sh("ip link show eth1")
    outcomes = {entry["what"]: entry["outcome"] for entry in debian.agent("history --json").json["entries"]}
    assert (outcomes["link.mtu"], outcomes["routing.rules"]) == ("failed", "changed")


def test_a_restore_waits_for_a_nic_that_is_in_a_pod(debian):
    mlx5.add_adapters(debian, 1)
    debian.write(CONFIG, "[link]\nmtu = 4200\n")
    debian.agent("install")
    net = f"/sys/bus/pci/devices/{mlx5.address(1)}/net/eth1"
    debian.sh(f"ip netns add pod; ip link set eth1 netns pod; rmdir {net}")
    assert "pod" in debian.agent("uninstall --restore --purge", 5).err
    debian.sh(f"nsenter --net=/run/netns/pod ip link set eth1 netns 1; mkdir {net}")
    debian.agent("uninstall --restore --purge")
    assert "mtu 1500" in debian.sh("ip link show eth1") and "7000" not in debian.sh("ip rule")
