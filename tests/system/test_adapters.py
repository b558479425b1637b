"""What sysfs shows of unusual adapters, and the vendors' tools, which are stand-ins."""

import pytest

from lab import CONFIG, HERE, mlx5
from lab.host import eventually

ALGORITHM = "unmanaged = ['congestion.priorities']\ncongestion.algorithm = '{}'\n"
FUNCTION = f"/sys/bus/pci/devices/{mlx5.address(1)}"


@pytest.fixture
def rails(debian):
    mlx5.add_adapters(debian, 2)
    return debian


def items(host, command, code=0):
    return {(item["nic"], item["setting"]): item for item in host.agent(f"{command} --json", code).json["items"]}


def test_stock_firmware_is_left_as_it_is(rails):
    mlx5.set_firmware(rails, 1, slot0=1, slot15=1, old_firmware=1)
    rails.write(CONFIG, ALGORITHM.format("dcqcn"))
    assert items(rails, "apply")["eth1", "congestion.algorithm"]["found"] == "dcqcn"
    assert not rails.exists("/run/mlx/writes") and "slot" not in rails.agent("config capture").out
    assert rails.sh(f"grep {mlx5.address(2)} /run/mlx/calls | grep -c cmd_type=0, || true") == "0"
    rails.write(CONFIG, ALGORITHM.format("programmable"))
    assert "USER_PROGRAMMABLE_CC is off" in items(rails, "check", 1)["eth1", "congestion.algorithm"]["note"]


def test_a_tool_that_is_too_old_is_named_and_not_run(rails):
    rails.sh("echo 4.18.0 >/run/mlx/version")
    rails.write(CONFIG, ALGORITHM.format("auto"))
    assert "4.18 is too old" in items(rails, "apply")["eth1", "congestion.algorithm"]["note"]
    assert not rails.exists("/run/mlx/calls")


def test_a_slow_tool_is_let_finish_and_never_shares_its_card(rails):
    second_port = mlx5.address(1)[:-1] + "1"
    rails.sh(f"""
        cd $(realpath {FUNCTION}/..); mv {mlx5.address(2)} {second_port}; rm /sys/bus/pci/devices/{mlx5.address(2)}
        ln -s $PWD/{second_port} /sys/bus/pci/devices/
        ln -sfn $PWD/{second_port} {second_port}/infiniband/mlx5_2/device
        ln -sfn $PWD/{second_port}/infiniband/mlx5_2 /sys/class/infiniband/
        cd /run/mlx; mv {mlx5.address(2)} {second_port}
        echo 1500 | tee {second_port}/finishes_in >{mlx5.address(1)}/finishes_in
    """)
    rails.write(CONFIG, ALGORITHM.format("dcqcn") + "service.tool_timeout = '1s'")
    found = items(rails, "check", None)
    assert all("no answer" in found[nic, "congestion.algorithm"]["note"] for nic in ("eth1", "eth2"))
    assert not rails.sh("find /run/mlx -name '*semaphore*'")


def test_hccn_tool_runs_alone_after_the_restore_and_can_save_its_settings(rails):
    for number in range(4):
        mlx5.add_device(rails, f"0000:8{number}:00.0", "0x19e5", "0xd802", "0x120000")
    rails.sh(f"""
        install {rails.put(HERE / "guest/hccn_tool")} /usr/bin/; touch /dev/davinci{{0..3}}
        mkdir /run/npu; echo RECOVERING >/run/npu/status
    """)
    rails.write(CONFIG, "npu.mtu = 4096\nservice.interval = '1s'")
    assert "saved settings" in items(rails, "apply", 3)["npu0", "npu.ports"]["note"]
    assert not rails.exists("/etc/hccn.conf")
    rails.sh("rm /run/npu/status")
    rails.agent("install")
    eventually(lambda: rails.succeeds("rdma-agent check"))
    assert rails.sh("grep -c 4096 /etc/hccn.conf") == "4" and not rails.exists("/run/npu/concurrent")


def test_a_switchdev_uplink_is_one_rail_and_its_representors_are_none(rails):
    rails.sh(f"""
        ip link add rep0 type veth peer name far0; cd {FUNCTION}
        mkdir net/rep0 infiniband/mlx5_1/ports/{{2,3}}
        echo p0 >net/eth1/phys_port_name; echo c1pf0vf0 >net/rep0/phys_port_name
        echo 0 | tee net/eth1/dev_port >net/rep0/dev_port
        rm /sys/class/net; mkdir /sys/class/net; ln -s $PWD/net/* /sys/class/net/
        for name in eth1 rep0; do ln -s $PWD net/$name/device; done
    """)
    rails.write(CONFIG, f"nics = {{ include = ['{mlx5.address(1)}'], expect = 2 }}\nqos.dscp = 26")
    found = items(rails, "plan")
    assert found[None, "nics.count"]["found"] == "1" and {nic for nic, _ in found} == {None, "eth1"}
    assert "switchdev" in found["eth1", "qos.tos"]["note"]


def test_efa_is_named_and_a_guests_virtual_functions_are_known(rails):
    mlx5.add_device(rails, "0000:50:00.0", "0x1d0f", "0xefa1", "0x020000")
    assert "|adapters=3|" in rails.sh("/in/rdma-agent fleet probe | sh")
    rails.sh(f"""
        cd /sys/bus/pci/devices/0000:50:00.0; mkdir -p infiniband/rdmap80s0/ports/1
        ln -s $PWD infiniband/rdmap80s0/device
        echo '7: unspecified' >infiniband/rdmap80s0/node_type; echo Unknown >infiniband/rdmap80s0/ports/1/link_layer
        ln -s $PWD/infiniband/rdmap80s0 /sys/class/infiniband/
        echo 0x14e4 >{FUNCTION}/vendor; echo 0x1806 >{FUNCTION}/device
    """)
    rails.write(CONFIG, "qos.pfc = [3]")
    found = items(rails, "plan")
    assert "EFA" in found["rdmap80s0", "nics.selection"]["note"]
    assert "virtual function" in found["eth1", "qos.pfc"]["note"]
    assert "rdmap80s0:1" not in rails.agent("env").out
