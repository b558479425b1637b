"""QoS on Debian's own mlx5 DCB code, on stand-ins with ice's and bnxt's rules, and on real iWARP."""

import pytest

from lab import CONFIG, UNIT
from lab.host import eventually
from lab.vm import PINGPONG

MODULE = "/sys/module/labdcb/parameters"
USUAL = "".join(str(dscp >> 3) for dscp in range(64))
ONE_CLASS_HAS_ALL = """
[qos.ets]
bandwidth = [0, 0, 0, 100, 0, 0, 0, 0]
tsa = ["ets", "ets", "ets", "ets", "ets", "ets", "strict", "ets"]
"""


def registers(vm):
    lines = [line.split() for line in vm.sh(f"cat {MODULE}/registers").splitlines()]
    return {nic: dict(field.split("=") for field in fields) for nic, *fields in lines}


def count(vm, name):
    return int(vm.sh(f"cat {MODULE}/{name}"))


def apply(vm, config, code=0):
    vm.write(CONFIG, config)
    return {(item["nic"], item["setting"]): item for item in vm.agent("apply --json", code).json["items"]}


def writes_nothing_more(vm, code=0):
    before = count(vm, "writes")
    vm.agent("apply", code)
    return count(vm, "writes") == before


def test_on_mlx5s_own_code_lossless_converges_and_is_restored(vm):
    """eth3 has the same code under a name that the agent does not know."""
    vm.sh(f"echo eth3 driver other >{MODULE}/command; echo 1000 >{MODULE}/retrain_ms")
    start = registers(vm)
    vm.write(CONFIG, f"recipe = 'lossless'\n{ONE_CLASS_HAS_ALL}")
    # The links lose their carrier for a second, and networkd takes their addresses away meanwhile.
    vm.agent("apply")
    assert count(vm, "bounces") == 3 and "table 70" in vm.sh("ip route get 10.1.0.9 from 10.1.0.2")
    for nic in ("eth1", "eth3"):
        assert {"pfc": "08", "pause": "00", "trust": "2", "dscps": USUAL}.items() <= registers(vm)[nic].items()
    assert writes_nothing_more(vm)

    vm.sh(f"echo 0 >{MODULE}/retrain_ms")
    apply(vm, "recipe = 'lossy'")
    assert [registers(vm)[nic]["pause"] for nic in ("eth1", "eth3")] == ["11", "11"]
    vm.agent("install --recipe lossless --require-healthy")
    vm.agent("uninstall --restore --purge")
    # The driver zeroes the priority of each DSCP that is deleted. Under PCP trust none is used.
    for nic in ("eth1", "eth2", "eth3"):
        start[nic]["dscps"] = "0" * 64
    assert registers(vm) == start


@pytest.mark.usefixtures("full")
def test_the_pause_that_the_first_release_lost_comes_back(vm, first_release):
    old = first_release.on(vm)
    vm.write(CONFIG, "qos.pfc = [3]")
    vm.sh(f"{old} apply")
    assert registers(vm)["eth1"]["pause"] == "00"
    vm.agent("uninstall --restore")
    assert {"pfc": "00", "pause": "11"}.items() <= registers(vm)["eth1"].items()


@pytest.mark.usefixtures("full")
def test_intel_broadcom_and_pensando_each_get_their_own_treatment(vm):
    vm.sh(f"""
        echo eth1 driver ice >{MODULE}/command; echo eth2 driver bnxt_en >{MODULE}/command
        echo eth3 driver ionic >{MODULE}/command
        for n in 1 2; do
            ip route add 172.2$n.0.0/16 via 10.$n.0.1; ip addr add fd0$n::2/64 dev eth$n nodad
        done
        systemctl stop systemd-networkd.socket systemd-networkd
    """)
    network = (
        "ip route; ip -br addr show scope global; for n in 1 2; do dcb ets show dev eth$n; dcb pfc show dev eth$n; done"
    )
    start = vm.sh(network)

    items = apply(vm, "recipe = 'lossless'", 3)
    assert "nicctl" in items["eth3", "qos.pfc"]["note"]
    assert vm.sh("for n in 1 2; do dcb pfc show dev eth$n prio-pfc; done").count("3:on") == 2
    assert count(vm, "bounces") == 3, "ice resets for one DSCP and for PFC, and bnxt for its classes"
    assert vm.sh("ip route; ip -br addr show scope global") in start and writes_nothing_more(vm, 3)

    only_two = "nics.exclude = ['eth3']\n"
    apply(vm, only_two + "qos = { dscp = 26, priority = 5, pfc = [5] }")
    assert [registers(vm)[nic]["dscps"] for nic in ("eth1", "eth2")] == [USUAL[:26] + "5" + USUAL[27:]] * 2
    assert vm.sh("for n in 1 2; do dcb pfc show dev eth$n prio-pfc; done").count("5:on") == 2
    for _ in range(2):
        items = apply(vm, "nics.include = ['eth2']\nqos.dscp_map.63 = 0", 1)
        assert "does not support it" in items["eth2", "qos.trust"]["note"]

    vm.agent("uninstall --restore")
    assert vm.sh(network) == start and not vm.sh("dcb app show dev eth1; dcb app show dev eth2")

    vm.sh(f"echo eth1 dcbx - 10 >{MODULE}/command; echo eth2 dcbx - 8 >{MODULE}/command")
    before = count(vm, "writes")
    items = apply(vm, only_two + "qos.pfc = [3]", 1)
    assert "fw-lldp-agent" in items["eth1", "qos.pfc"]["note"] and "NVRAM" in items["eth2", "qos.dcbx"]["note"]
    assert count(vm, "writes") == before


@pytest.mark.usefixtures("full")
def test_iwarp_takes_no_roce_settings_and_a_virtual_functions_job_defers_pfc(vm):
    vm.sh("rdma link del mlx5_3; modprobe siw; rdma link add siw3 type siw netdev eth3")
    # QEMU's NIC has no virtual functions. eth2 gets one in sysfs, with eth1's RDMA device.
    vm.sh(f"""
        function=$(realpath /sys/class/net/eth2/device/..); link=/sys/bus/pci/devices/${{function##*/}}
        mkdir -p /run/devices /run/copy/${{link##*/}} /run/vf/0000:99:00.1/infiniband/mlx5_1
        for device in /sys/bus/pci/devices/*; do ln -s $(realpath $device) /run/devices/; done
        ln -s $function/* /run/vf/0000:99:00.1 /run/copy/${{link##*/}}/; (cd /run/copy/*; mv 0000:99:00.1 virtfn0)
        ln -sfn /run/copy/${{link##*/}} /run/devices/${{link##*/}}; mount --bind /run/devices /sys/bus/pci/devices
        systemd-run -q --unit job {PINGPONG}; until rdma resource show qp | grep -q RC; do sleep 0.2; done
    """)
    # sysfs does not say which interface soft iWARP is on, so the two are named apart.
    config = "recipe = 'lossless'\nnics.include = ['eth2', 'eth3', 'siw3']"
    items = apply(vm, config, 75)
    assert "queue pair" in items["eth2", "qos.pfc"]["note"]
    assert items["eth3", "qos.pfc"]["action"] == "changed" and "iWARP" in items["siw3", "nics.selection"]["note"]
    said = vm.agent("env").text
    assert "Left out siw3" in said and "siw3:1" not in said

    vm.sh("systemctl stop job; ln -s /sys/bus/pci/drivers/vfio-pci /run/vf/0000:99:00.1/driver")
    assert "given to a guest" in apply(vm, config, 75)["eth2", "qos.pfc"]["note"]
    vm.sh("rm /run/vf/0000:99:00.1/driver")
    vm.agent("install --require-healthy")
    vm.sh(f"echo nonsense >{CONFIG}; systemctl reload {UNIT}")
    warnings = eventually(lambda: vm.sh(f"journalctl -q -o cat -p warning..warning -u {UNIT}"))
    assert all(line.startswith("warning: ") for line in warnings.splitlines())


@pytest.mark.usefixtures("full")
def test_doctor_and_the_metrics_see_each_drivers_counters_grow(vm):
    vm.sh(f"echo eth2 driver ice >{MODULE}/command; echo eth3 driver bnxt_en >{MODULE}/command")
    vm.write(CONFIG, "recipe = 'lossless'\nservice.prometheus_textfile = '/run/rdma.prom'")
    faults = {
        "eth1": ["rx_prio3_pause_duration", "rx_prio3_buf_discard", "rx_crc_errors_phy", "fec"],
        "eth2": ["rx_priority_3_xoff.nic", "rx_dropped.nic", "rx_crc_errors.nic", "fec"],
        "eth3": ["continuous_roce_pause_events", "rx_discard_packets_cos4", "rx_fcs_err_frames"],
    }
    # Drops on a lossy priority, a little pausing, and old errors are all normal.
    normal = ["eth1 count rx_prio0_buf_discard 9", "eth1 count tx_prio3_pause_duration 9"]
    growth = [f"{nic} count {name} 9000000" for nic, names in faults.items() for name in names]

    def counters(commands):
        once = "; ".join(f"echo {command} >{MODULE}/command" for command in commands)
        script = f"(while sleep 0.3; do {once}; done) & /in/rdma-agent doctor --counters 2s --json; kill $!"
        return next(found for found in vm.run(script).json["findings"] if found["id"] == "counters")

    vm.agent("apply")
    grown = [line.split()[:2] for line in counters(growth + normal)["evidence"] if "grows" in line]
    expected = [[nic, name.replace("fec", "fec_uncorrectable_blocks")] for nic in faults for name in faults[nic]]
    assert sorted(grown) == sorted(expected)
    assert counters(normal)["status"] == "pass"

    vm.sh("systemd-run -q /in/rdma-agent run")
    metrics = eventually(lambda: vm.run("cat /run/rdma.prom", None).out)
    assert 'rdma_agent_link_errors_total{nic="eth2",counter="rx_crc_errors.nic",kind="crc"}' in metrics
    assert 'rdma_agent_link_paused_microseconds_total{nic="eth1",counter="rx_prio3_pause_duration"}' in metrics
