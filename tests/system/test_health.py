"""Each way in which a host can be unhealthy, on and off again, as `check` and the Slurm script see it.

sinfo and scontrol are stand-ins that keep one drain reason.
"""

import pytest

from lab import CHECKOUT, CONFIG, UNIT, mlx5
from lab.host import eventually

ROUTED = "[routing]\ngateway = 'first-host'\n"
FIRMWARE = "unmanaged = ['qos']\n[congestion]\nalgorithm = 'auto'\n"
NOBODY = "setpriv --reuid=65534 rdma-agent check"


@pytest.fixture
def node(debian):
    """Two rails whose gateways answer from another namespace."""
    mlx5.add_adapters(debian, 2)
    debian.sh("ip netns add switch")
    for n in (1, 2):
        debian.sh(f"ip link set peer{n} netns switch; ip -n switch link set peer{n} up")
        debian.sh(f"ip -n switch addr add 10.{n}.0.1/24 dev peer{n}")
    debian.write("/usr/bin/sinfo", "#!/bin/sh\ncat /reason\n", "755")
    debian.write("/usr/bin/scontrol", '#!/bin/sh\nreason=${4:-none}\necho "${reason#Reason=}" >/reason\n', "755")
    debian.write("/reason", "none\n")
    debian.put(CHECKOUT / "packaging/slurm/health-check")
    return debian


def drain_reason(node):
    return node.sh("sh /in/health-check; cat /reason")


def assert_drains_and_resumes(node, fault, cure, words):
    node.sh(fault)
    assert words in drain_reason(node), fault
    node.sh(cure)
    eventually(lambda: drain_reason(node) == "none")


def restart_with(config):
    return f"printf '%s' \"{config}\" >{CONFIG}; systemctl restart {UNIT}"


def test_a_rail_that_stops_working_drains_the_node(node):
    node.write(CONFIG, ROUTED)
    node.agent("install --require-healthy")
    eventually(lambda: node.agent("check --json").json["status"] == "pass")
    switch = "ip -n switch"
    device = f"/sys/bus/pci/devices/{mlx5.address(2)}"
    for fault, cure, words in [
        ("ip link set eth1 down", "ip link set eth1 up", "eth1 link.state is down"),
        ("rdma-agent port pause eth1", "rdma-agent port resume", "eth1 link.state is down"),
        (f"{switch} link set peer1 down", f"{switch} link set peer1 up", "eth1 link.state is no carrier"),
        ("ip addr flush eth1", "ip addr add 10.1.0.2/24 dev eth1", "eth1 link.address is missing"),
        ("ip rule add from 10.1.0.0/24 blackhole priority 9", "ip rule del priority 9", "routing.routes is blocked"),
        (f"{switch} addr flush peer2", f"{switch} addr add 10.2.0.1/24 dev peer2", "eth2 routing.gateway is silent"),
        (
            "ip netns add away; ip link set eth2 netns away;"
            f"mv {device}/net {device}/infiniband /sys/class/infiniband/mlx5_2 /tmp",
            f"mv /tmp/net /tmp/infiniband {device}; mv /tmp/mlx5_2 /sys/class/infiniband;"
            "ip -n away link set eth2 netns 1; ip link set eth2 up; ip addr add 10.2.0.2/24 dev eth2",
            "eth2 nics.presence is gone",
        ),
    ]:
        assert_drains_and_resumes(node, fault, cure, words)


def test_the_service_finds_a_dead_gateway_by_itself(node):
    node.write(CONFIG, ROUTED)
    node.agent("install --require-healthy")
    eventually(lambda: node.succeeds("grep -q answering /var/lib/rdma-agent/engine.json"))
    node.sh("ip -n switch addr flush peer1")
    eventually(lambda: "eth1 routing.gateway is silent" in node.sh(f"systemctl show -p StatusText {UNIT}"), 60)
    assert "stopped answering" in node.run(NOBODY, 1).out


def test_a_configuration_that_the_host_does_not_meet_drains_the_node(node):
    node.agent("install")
    for config, words in [
        ("[nics]\nexpect = 3", "nics.count is 2"),
        ("[nics]\ninclude = ['ens*']", "nics.include is unmatched: no usable NIC is named ens*"),
        ("[nics]\nmanagement = ['eno1']", "nics.management is unmatched"),
    ]:
        node.sh(f"systemctl stop {UNIT}; mkdir -p /etc/rdma-agent")
        assert_drains_and_resumes(node, f"printf '%s' \"{config}\" >{CONFIG}", restart_with(""), words)


def test_what_cannot_be_told_yet_keeps_a_drained_node_drained(node):
    node.sh("ip route del default; echo 'rdma-agent: earlier' >/reason")
    node.agent("install")

    def assert_waits_until(cure, words):
        node.sh("echo 'rdma-agent: earlier' >/reason")
        assert words in node.agent("check", 3).out and drain_reason(node) == "rdma-agent: earlier"
        node.sh(f"(sleep 1; {cure}) & rdma-agent check --wait 30s")
        assert drain_reason(node) == "none"

    assert_waits_until("ip route add default via 192.168.0.1", "management path")
    mlx5.add_device(node, mlx5.address(3), "0x15b3", "0x1021", "0x020000")
    assert_waits_until(f"mkdir /sys/bus/pci/devices/{mlx5.address(3)}/net", "no driver")
    # A veth has no DCB, and this one stands on a physical RoCE port.
    node.sh(f"systemctl stop {UNIT}; echo 0x1dd8 | tee /sys/bus/pci/devices/0000:0[12]:00.0/vendor")
    node.write(CONFIG, "[qos]\npfc = [3]\n")
    assert_waits_until(f"rm {CONFIG}", "no DCB")


def test_what_never_worked_is_a_warning_that_names_it(node):
    node.sh("ip addr flush eth2; ip link set eth2 down; ip -n switch addr flush peer1; mv /usr/bin/mlxreg /tmp")
    node.write(CONFIG, f"{FIRMWARE}{ROUTED}[nic.eth9.link]\nmtu = 9000\n")
    node.agent("install --require-healthy")
    node.sh("echo 'rdma-agent: earlier' >/reason")
    said = node.agent("check").out
    assert all(words in said for words in ("spare", "10.1.0.1 has never answered", "[nic.eth9]", "mstflint")), said
    assert drain_reason(node) == "none"

    node.sh("mv /tmp/mlxreg /usr/bin; ip link set eth2 up; ip addr add 10.2.0.2/24 dev eth2")
    node.sh("ip -n switch addr add 10.1.0.1/24 dev peer1")
    node.sh(restart_with(FIRMWARE + ROUTED))
    eventually(lambda: node.agent("check --json", None).json["status"] == "pass")

    mlx5.set_firmware(node, 1, fails=1)
    node.agent("check", 3)
    node.sh("mount -t tmpfs kernel /sys/kernel; mkdir /sys/kernel/security")
    node.sh("echo 'none [integrity] confidentiality' >/sys/kernel/security/lockdown")
    assert "lockdown" in node.agent("check").out


def test_a_host_without_rdma_hardware_passes(debian):
    debian.add_nics(1)
    assert debian.agent("check --json").json["status"] == "pass"


def test_a_borrowed_firmware_reading_carries_its_own_age(node):
    node.write(CONFIG, FIRMWARE)
    node.agent("install --require-healthy")
    node.sh("sleep 4; ip link set eth1 alias stir; sleep 0.5")
    age = node.sh(NOBODY).split("up to ")[1].split("s old")[0]
    assert int(age) >= 2
    node.sh(f"systemctl kill -s STOP {UNIT}")
    node.sh("""sed -i 's/"read_at": "20../"read_at": "2001/' /run/rdma-agent/status.json""")
    node.run(NOBODY, 3)
