"""`verify` and `fleet verify`, with real packets through Linux routers and bridges, and real lldpd."""

import json
from contextlib import contextmanager

import pytest

from lab import CONFIG, HERE
from lab.host import agent
from lab.ssh import Ssh

RAILS = "[nics]\ninclude = ['eth[1-9]']\n[qos]\ndscp = 26\n"
PEERS = "10.2.0.2 fd2::2"
LLDPD = """
configure system hostname 'leaf1\x1b[2J'
configure lldp portidsubtype ifname
configure lldp tx-interval 1
configure lldp custom-tlv add oui 00,80,c2 subtype 11 oui-info 08,08
configure lldp custom-tlv add oui 00,80,c2 subtype 12 oui-info 00,65,00,1a
"""


@pytest.fixture
def fabric(prepare):
    host = prepare("fabric").start()
    host.sh("systemctl stop lldpd")
    host.add_nics(0)
    host.write(CONFIG, RAILS)
    return host


@pytest.fixture
def routed(fabric):
    fabric.sh(fabric.put(HERE / "guest/routed-fabric"))
    return fabric


@contextmanager
def fault(host, cause, cure):
    host.sh(cause)
    yield
    host.sh(cure)


def filtering(host, *rules):
    nft = "ip netns exec spine nft"
    return fault(
        host, "\n".join(f"{nft} add rule inet lab hop {rule}" for rule in rules), f"{nft} flush chain inet lab hop"
    )


def to_peers(host, key, code=1):
    paths = host.agent(f"verify --json {PEERS}", code).json["paths"]
    assert [path["outcome"] for path in paths if path["role"] == "gateway"] == ["ok", "ok"]
    return [(path["outcome"], path[key]) for path in paths if path["role"] == "peer"]


def test_each_fault_of_a_path_is_told_apart(routed):
    assert to_peers(routed, "largest", 0) == [("ok", 9000)] * 2
    assert to_peers(routed, "dscp_returned", 0) == [("ok", 26)] * 2
    with fault(routed, "ip -n spine link set down2 mtu 1500", "ip -n spine link set down2 mtu 9000"):
        for _ in range(2):
            assert to_peers(routed, "largest") == [("small-mtu", 1500)] * 2
    with filtering(routed, "ip dscp set 0", "ip6 dscp set 0"):
        assert to_peers(routed, "dscp_returned") == [("dscp-changed", 0)] * 2
        assert "eth1 to 10.2.0.2: DSCP 26 came back as 0" in routed.agent("verify 10.2.0.2", 1).out
    with filtering(routed, "numgen random mod 10 == 0 drop"):
        assert all(outcome == "loss" and 10 < lost < 70 for outcome, lost in to_peers(routed, "lost"))
    with filtering(routed, "drop"):
        assert to_peers(routed, "largest") == [("no-answer", None)] * 2
    with fault(routed, "ip -n leaf1 addr del 10.1.0.1/24 dev swp1", "ip -n leaf1 link set swp1 down"):
        assert "no neighbour: 10.1.0.1" in routed.agent("verify", 1).out
    (finding,) = routed.agent("verify --json", 1).json["findings"]
    assert (finding["nic"], finding["status"]) == ("eth1", "fail") and "no link" in finding["evidence"][0]


def test_it_sends_a_bounded_number_of_pings_and_only_where_it_may(routed):
    def pings_received():
        lines = routed.sh("ip netns exec leaf1 grep ^Icmp: /proc/net/snmp").splitlines()
        return int(dict(zip(*map(str.split, lines), strict=True))["InEchos"])

    assert "10.1.0.1 (gateway)" in routed.agent("verify --dry-run").out and pings_received() == 0
    routed.write("/etc/hosts", "10.2.0.2 other\n")
    assert "10.2.0.2" in routed.agent("verify other").out and 60 < pings_received() < 70
    assert "eth1 has no route to it" in routed.agent("verify 192.168.0.9", 1).out
    assert "cannot find the address of nowhere" in routed.agent("verify nowhere", 2).err

    as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups /tmp/rdma-agent verify 10.2.0.2"
    routed.sh("cp /in/rdma-agent /tmp; echo 1 0 >/proc/sys/net/ipv4/ping_group_range")
    assert "takes root" in routed.run(as_nobody, 3).out
    routed.sh(f"echo 0 65534 >/proc/sys/net/ipv4/ping_group_range; {as_nobody}")


def test_an_mtu_that_the_path_does_not_carry_is_reverted_by_the_gate(routed):
    routed.sh("ip link set eth1 mtu 1500; ip -n spine link set down2 mtu 4200")
    for mtu in (4200, 9000):
        (routed.shared / f"{mtu}.toml").write_text(f"{RAILS}[link]\nmtu = {mtu}\n")
    assert "the path's MTU is 4200" in routed.agent("config apply /in/9000.toml --verify=10.2.0.2", 4).err
    assert routed.sh("cat /sys/class/net/eth1/mtu") == "1500"
    routed.agent("config apply /in/4200.toml --verify=10.2.0.2")
    routed.agent("config apply /in/9000.toml --verify")


def test_the_switch_is_named_and_its_settings_are_compared(routed):
    def switch(code, wait="30s"):
        result = routed.agent(f"verify --json --lldp={wait}", code).json
        return next(found for found in result["findings"] if found["id"] == "switch"), result["switches"][0]

    assert switch(0, "200ms")[0]["status"] == "not-applicable"
    routed.write("/run/leaf1.conf", LLDPD)
    routed.sh("systemd-run -q -p NetworkNamespacePath=/run/netns/leaf1 lldpd -d -u /run/l -O /run/leaf1.conf -I swp1")
    routed.write(CONFIG, RAILS + "pfc = [3]\n")
    finding, heard = switch(0)
    assert finding["status"] == "pass" and (heard["port"], heard["pfc"]) == ("swp1", [3])
    assert heard["switch"] == "leaf1\ufffd[2J"
    routed.write(CONFIG, RAILS + "priority = 4\npfc = [4]\n")
    evidence = " ".join(switch(1)[0]["evidence"])
    assert "has PFC on 3, and we have 4" in evidence and "puts DSCP 26 on priority 3" in evidence


def test_a_flapping_link_is_seen_by_doctor(routed):
    flaps = "(while sleep 0.1; do ip -n leaf1 link set swp1 down; ip -n leaf1 link set swp1 up; done) &"
    findings = routed.run(f"{flaps} /in/rdma-agent doctor --counters 1s --json; kill $!").json["findings"]
    counters = next(found for found in findings if found["id"] == "counters")
    assert counters["status"] == "warn" and "eth1 carrier_down_count grows" in counters["evidence"][0]


def test_each_fault_among_six_hosts_is_named_exactly(fabric, tmp_path):
    fabric.sh(f"{fabric.put(HERE / 'guest/switched-fabric')} 6 3; cp /in/rdma-agent /usr/bin/")
    ssh = Ssh(tmp_path)
    ssh.add("gpu*", fabric)
    ssh.route("gpu?", f"{' '.join(fabric.entry())} ip netns exec %h /usr/sbin/sshd -i")

    def verify(code, *more, hosts="gpu[1-6]"):
        return agent("fleet", "verify", "-F", ssh.config, "-w", hosts, *more, code=code)

    def suspects():
        result = verify(1, "--json").json
        assert not result["fabric_faults"], json.dumps(result["fabric_faults"])
        return [(found["host"], found["nic"], found["kind"]) for found in result["suspects"]]

    def ports(change, back):
        def script(settings):
            return "\n".join(f"ip -n switch link set {setting}" for setting in settings)

        return fault(fabric, script(change), script(back))

    def filtering_port(rule):
        nft = "ip netns exec switch nft"
        chain = "chain hop { type filter hook ingress device gpu5-3 priority 0; " + rule + "; }"
        return fault(fabric, f"{nft} 'table netdev lab {{ {chain}; }}'", f"{nft} delete table netdev lab")

    clean = verify(0, "--json").json
    assert (clean["suspects"], clean["paths_tried"]) == ([], 6 * 3 * 3)
    with ports(["gpu3-2 nomaster"], ["gpu3-2 master rail2"]):
        assert suspects() == [("gpu3", "eth2", "dead-port")]
    with ports(["gpu1-1 down"], ["gpu1-1 up"]):
        assert suspects() == [("gpu1", "eth1", "no-link")]
    with ports(["gpu4-1 mtu 1500"], ["gpu4-1 mtu 4200"]):
        assert suspects() == [("gpu4", "eth1", "small-mtu")]
    with ports(["gpu2-1 master rail2", "gpu2-2 master rail1"], ["gpu2-1 master rail1", "gpu2-2 master rail2"]):
        assert suspects() == [("gpu2", "eth1", "swapped-cables"), ("gpu2", "eth2", "swapped-cables")]
        said = verify(1, "--html", tmp_path / "rails.html").out
        assert "gpu2  eth1  its cable is swapped with that of eth2" in said
        strip = "<span>gpu2</span><i class=suspect>×</i><i class=suspect>×</i><i class=works></i>"
        assert strip in (tmp_path / "rails.html").read_text()
    with filtering_port("ip dscp set 0"):
        assert suspects() == [("gpu5", "eth3", "dscp-changed")]
    with filtering_port("numgen random mod 5 == 0 drop"):
        assert suspects() == [("gpu5", "eth3", "loss")]
    with ports(["rail2 down"], ["rail2 up"]):
        result = verify(1, "--json").json
        assert (result["suspects"], [found["rail"] for found in result["fabric_faults"]]) == ([], ["eth2"])

    assert "gpu77: " in verify(3, hosts="gpu[1-6],gpu77").out
    fabric.sh("rm /usr/bin/rdma-agent")
    assert "gpu[1-6]: rdma-agent is not installed" in verify(3).out
