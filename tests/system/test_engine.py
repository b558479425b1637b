"""The engine and its service on veths, with stand-ins for mlx5's sysfs and firmware tools."""

import shlex
import time

import pytest

from lab import CONFIG, UNIT, mlx5
from lab.host import eventually, local

CC_LOG = "/var/log/rdma/rdma_cc_tool.log"
NO_DCB = "unmanaged = ['qos', 'congestion.dcqcn', 'congestion.priorities']\n"


@pytest.fixture
def rails(debian):
    mlx5.add_adapters(debian, 2)
    return debian


def item(report, nic, setting):
    return next(item for item in report.json["items"] if (item["nic"], item["setting"]) == (nic, setting))


def mtu(host, name):
    return host.sh(f"ip -o link show {name} | cut -d' ' -f5")


def test_with_no_file_only_arp_and_routes_are_kept(rails):
    plan = rails.agent("plan --json")
    assert {found["setting"].split(".")[0] for found in plan.json["items"] if found["action"]} == {"arp", "routing"}
    assert "recipe" in plan.json["notes"][0] and "7000" not in rails.sh("ip rule")
    rails.agent("check", 1)
    rails.agent("apply")
    assert rails.sh("sysctl -n net.ipv4.conf.all.arp_ignore net.ipv4.conf.all.arp_announce").split() == ["1", "2"]
    assert "via" not in rails.sh("ip route show table 7000") and mtu(rails, "eth1") == "1500"
    assert len(rails.agent("check --brief").out.splitlines()) == 1


def test_routes_follow_addresses_in_one_subnet_and_for_ipv6(debian):
    debian.add_nics(2)
    debian.write(CONFIG, "[nics]\ninclude = ['eth[12]']\n")
    debian.sh("ip route add default via 10.1.0.254 metric 500; ip rule add from 172.16.0.1 table 50 priority 7100")
    debian.agent("install")
    assert "via 10.1.0.254" in debian.sh("ip route get 8.8.8.8 from 10.1.0.2")
    debian.sh("ip addr flush eth2; ip addr add 10.1.0.3/24 dev eth2; ip addr add fd00::3/64 dev eth2 nodad")
    eventually(lambda: "dev eth2" in debian.sh("ip route get 10.1.0.9 from 10.1.0.3"))
    eventually(lambda: "table 70" in debian.sh("ip -6 route get fd00::9 from fd00::3"))
    assert "10.2.0.2" not in debian.sh("ip rule") and "172.16.0.1" in debian.sh("ip rule")
    debian.sh("ip rule add from 10.1.0.2 table 60 priority 60")
    assert item(debian.agent("check --json", None), "eth1", "routing.rules")["status"] == "warn"


def test_the_management_path_is_never_managed_unless_allowed(debian):
    debian.add_nics(1)
    debian.write(CONFIG, "[nics]\ninclude = ['eth*']\n[link]\nmtu = 4200\n")
    debian.agent("apply")
    assert (mtu(debian, "eth0"), mtu(debian, "eth1")) == ("1500", "4200")
    # As at boot: no default route yet, and then one from a rail's DHCP.
    for change in ("ip route del default", "ip route add default via 10.1.0.1"):
        debian.sh(f"{change}; ip link set eth1 mtu 1500")
        debian.agent("apply")
        assert (mtu(debian, "eth0"), mtu(debian, "eth1")) == ("1500", "4200")
    debian.write(CONFIG, "[nics]\ninclude = ['eth*']\nallow_management = true\n[link]\nmtu = 4200\n")
    debian.agent("apply")
    assert mtu(debian, "eth0") == "4200"


def test_a_bad_reload_keeps_the_last_good_configuration(rails):
    rails.write(CONFIG, "[link]\nmtu = 4200\n")
    rails.agent("install")
    rails.write("/tmp/other.toml", "[link]\nmtu = 9000\n")
    assert "different configuration" in rails.agent("apply --config /tmp/other.toml", 1).err
    rails.write(CONFIG, "[link]\nmtu = 'large'\n")
    for command in ("reload", "restart"):
        rails.sh(f"systemctl {command} {UNIT}; ip link set eth1 mtu 1500")
        eventually(lambda: mtu(rails, "eth1") == "4200")
    assert "line 2" in rails.agent("check").out
    rails.sh(f"cp /tmp/other.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: mtu(rails, "eth1") == "9000")


def test_a_fight_is_backed_off_from_and_reported(rails):
    rails.write(CONFIG, "[link]\nmtu = 4200\n[service]\nmax_repairs = 3\nrepair_window = '10m'\n")
    rails.agent("install")
    rails.sh("for round in 1 2 3 4 5; do ip link set eth1 mtu 1500; sleep 0.3; done; ip link set eth2 mtu 1500")
    eventually(lambda: mtu(rails, "eth2") == "4200")
    assert mtu(rails, "eth1") == "1500"
    eventually(lambda: item(rails.agent("check --json", 1), "eth1", "link.mtu")["action"] == "backed-off")


def test_the_prometheus_textfile_is_valid(rails):
    rails.write(CONFIG, "[service]\nprometheus_textfile = '/var/lib/metrics/rdma.prom'\n")
    rails.agent("install")
    metrics = eventually(lambda: rails.run("cat /var/lib/metrics/rdma.prom", None).out)
    local("promtool", "check", "metrics", input=metrics)
    assert "packet_seq_err" in metrics


def test_a_captured_configuration_changes_nothing(rails):
    rails.sh("ip link set eth1 mtu 4200; ip link set eth2 mtu 9000")
    rails.agent("config capture --out /tmp/captured.toml")
    assert not [
        found for found in rails.agent("plan --json --config /tmp/captured.toml").json["items"] if found["action"]
    ]
    assert "9000" in rails.sh("cat /tmp/captured.toml")


def test_programmable_cc_with_no_algorithm_is_repaired_and_a_working_one_kept(rails):
    mlx5.set_firmware(rails, 1, programmable=1, slot0=0, slot15=0)
    mlx5.set_firmware(rails, 2, programmable=1, slot0=1, slot15=0, old_firmware=1)
    rails.write(CONFIG, NO_DCB + "[congestion]\nalgorithm = 'auto'\n[roce_accl]\nroce_tx_window_en = true\n")
    assert "no algorithm" in rails.agent("check", 1).out
    rails.agent("install --require-healthy")
    assert [mlx5.firmware(rails, number, "slot15") for number in (1, 2)] == ["1", "0"]
    assert mlx5.firmware(rails, 2, "roce_tx_window_en") == "1" and "dcqcn" in rails.sh(f"cat {CC_LOG}")
    rails.agent("apply")
    assert len(rails.sh("cat /run/mlx/writes").splitlines()) == 3
    assert "status file" in rails.run("setpriv --reuid=65534 rdma-agent check").out

    # Debian's real tools get as far as opening the device with each command line that was used.
    for call in set(rails.sh("cat /run/mlx/calls").splitlines()):
        tool, *arguments = shlex.split(call)
        said = local(tool.replace("mlx", "mst"), *arguments, code=None, input="").text
        assert "open" in said.lower() and "device" in said.lower(), f"{call}\n{said}"
    assert "open" not in local("mstreg", "-d", mlx5.address(1), "--no-such-flag", code=None).text.split("\n")[0]


def test_a_write_that_the_firmware_ignores_is_a_failure(rails):
    mlx5.set_firmware(rails, 1, programmable=1, slot0=0, slot15=1, ignores_writes=1)
    mlx5.set_firmware(rails, 2, programmable=1, slot0=0, slot15=1)
    rails.write(CONFIG, NO_DCB + "[congestion]\nalgorithm = 'programmable'\nparameters = { 1 = 500, 2 = 5000 }\n")
    report = rails.agent("apply --json", 1)
    assert [mlx5.firmware(rails, number, "slot15") for number in (1, 2)] == ["1", "0"]
    assert [item(report, "eth2", f"congestion.parameters.{index}")["action"] for index in (1, 2)] == [
        "changed",
        "failed",
    ]


@pytest.mark.parametrize("fault", ["hangs", "fails"])
def test_a_bad_tool_stops_neither_the_service_nor_other_nics(rails, fault):
    rails.write(
        CONFIG, NO_DCB + "[link]\nmtu = 4200\n[congestion]\nalgorithm = 'auto'\n[service]\ntool_timeout = '2s'\n"
    )
    rails.agent("install")
    mlx5.set_firmware(rails, 1, **{fault: 600})
    mlx5.set_firmware(rails, 2, programmable=1, slot15=0)
    rails.sh(f"systemctl restart {UNIT}")
    eventually(lambda: mlx5.firmware(rails, 2, "slot15") == "1")
    rails.sh(f"systemctl reload {UNIT}; ip link set eth1 mtu 1500")
    eventually(lambda: mtu(rails, "eth1") == "4200")
    assert item(rails.agent("check --json", 3), "eth1", "congestion.algorithm")["status"] == "unknown"
    rails.sh("rm /usr/bin/mlxreg")
    assert "mstflint" in rails.agent("check").out
    time.sleep(0.2)
    assert rails.unit() == "active (running) enabled"


def test_the_service_stops_cleanly_while_a_tool_hangs(rails):
    rails.write(CONFIG, NO_DCB + "[congestion]\nalgorithm = 'auto'\n[service]\ntool_timeout = '5m'\n")
    rails.agent("install")
    mlx5.set_firmware(rails, 1, hangs=600)
    rails.sh(f": >/run/mlx/calls; systemctl reload {UNIT}")
    eventually(lambda: mlx5.address(1) in rails.sh("cat /run/mlx/calls"))
    rails.sh(f"systemctl stop {UNIT}")
    assert rails.unit() == "inactive (dead) enabled"


def test_dcqcn_goes_through_ofeds_files_and_a_virtual_function_is_left_alone(rails):
    ecn = "/sys/class/net/eth1/ecn"
    rails.sh(f"""
        rm /sys/class/net; mkdir -p {ecn}/roce_rp/enable {ecn}/roce_np/enable; cd {ecn}
        for n in 0 1 2 3 4 5 6 7; do echo 0 | tee roce_rp/enable/$n >roce_np/enable/$n; done
        echo 0 | tee roce_np/cnp_dscp roce_np/cnp_802p_prio >roce_rp/rpg_ai_rate
        echo 0x101e >/sys/bus/pci/devices/{mlx5.address(2)}/device
    """)
    settings = "algorithm = 'dcqcn'\npriorities = [3]\ncnp_dscp = 48\ndcqcn = { rpg_ai_rate = 7 }\n"
    rails.write(CONFIG, f"[congestion]\n{settings}")
    report = rails.agent("apply --json")
    assert rails.sh(
        f"cd {ecn}; cat roce_rp/enable/3 roce_np/enable/3 roce_np/cnp_dscp roce_rp/rpg_ai_rate"
    ).split() == ["1", "1", "48", "7"]
    assert item(report, "eth2", "congestion.algorithm")["status"] == "not-applicable"


def test_a_nic_that_moves_into_a_pod_is_no_fault(rails):
    rails.agent("install")
    rails.sh(f"ip netns add pod; ip link set eth2 netns pod; rmdir /sys/bus/pci/devices/{mlx5.address(2)}/net/eth2")
    eventually(lambda: "10.2.0.2" not in rails.sh("ip rule"))
    assert "pod" in item(rails.agent("check --json"), "mlx5_2", "nics.selection")["note"]


def test_a_plan_reads_as_it_did_in_the_first_release(rails, first_release):
    mlx5.set_firmware(rails, 1, programmable=1, slot0=0, slot15=0)
    # That release cannot read firmware with no filled slot, since it misreads the tool's refusal.
    mlx5.set_firmware(rails, 2, programmable=1, slot0=0, slot15=1)
    congestion = "[congestion]\nalgorithm = 'auto'\n[roce_accl]\nroce_tx_window_en = true\n"
    rails.write(CONFIG, f"[nics]\nexpect = 2\n[link]\nmtu = 4200\n[arp]\nfilter = true\n{congestion}")
    old = first_release.on(rails)
    for step in ("plan", "apply"):
        rails.agent(step, None)
        ours, first = rails.agent("plan --json").json, rails.run(f"{old} plan --json").json
        # The summary leads with another fault, and counts the same.
        assert ours.pop("summary").split("(")[1:] == first.pop("summary").split("(")[1:]
        assert ours == first
