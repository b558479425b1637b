"""The RDMA round trip between two guests with soft RoCE. perftest's ib_write_bw is the witness."""

import pytest

CONFIG = "nics.include = ['eth1']\nunmanaged = ['qos', 'congestion']\nqos.dscp = 26\n"
WRITE = "ib_write_bw -d mlx5_1 -F -R --tos 106 -s 1024"
FILTER = "nft flush ruleset; nft add table inet t; nft add chain inet t c '{ type filter hook input priority 0; }'"
VERIFY = "verify 10.1.0.2 --config /in/rail.toml --json"


def drop(guest, match):
    guest.sh(f"{FILTER}; nft add rule inet t c {match} drop")


def carries_rdma(guests):
    guests[1].sh(f"timeout 12 {WRITE} -n 20 >/run/server 2>&1 & sleep 2")
    works = guests[0].succeeds(f"timeout 8 {WRITE} -n 20 10.1.0.2")
    guests[1].sh("while pgrep -x ib_write_bw; do sleep 0.5; done")
    return works


def verdict(guests):
    found = guests[0].agent(VERIFY, None).json
    (path,) = found["paths"]
    assert path["outcome"] == "ok"
    return found["status"], path["rdma"], path["rdma_passes_with_class_0"], carries_rdma(guests)


@pytest.fixture
def pair(full, guests):
    for number, guest in enumerate(guests, 1):
        guest.sh(f"ip addr add 10.1.0.{number}/24 dev eth1; ip addr add fd00:1::{number}/64 dev eth1 nodad")
        # All NICs are on one segment.
        guest.sh("sysctl -qw net.ipv4.conf.all.arp_ignore=1")
        (guest.shared / "rail.toml").write_text(CONFIG)
    return guests


def test_each_verdict_agrees_with_ib_write_bw(pair):
    own, peer = pair
    assert verdict(pair) == ("pass", "ok", False, True)
    assert own.agent(VERIFY.replace("10.1.0.2", "fd00:1::2")).json["paths"][0]["rdma"] == "ok"
    drop(peer, "udp dport 4791")
    assert verdict(pair) == ("warn", "silent", False, False)
    drop(peer, "udp dport 4791 ip dscp 26")
    assert verdict(pair) == ("fail", "silent", True, False)

    # Once the agent has state, it remembers who has answered.
    peer.sh("nft flush ruleset")
    own.agent("install --config /in/rail.toml")
    own.agent(VERIFY)
    drop(own, "udp dport 4791")
    assert own.agent(VERIFY, 1).json["paths"][0]["rdma_last_answer"]

    own.sh("nft flush ruleset; rm /var/lib/rdma-agent/rdma-peers.json")
    peer.sh("rdma link delete mlx5_1")
    assert verdict(pair) == ("warn", "silent", False, False)
    own.sh("rmmod rdma_ucm")
    assert "rdma_ucm" in own.agent(VERIFY).json["paths"][0]["rdma_reason"] and not own.exists("/sys/module/rdma_ucm")


def test_a_running_job_survives_a_thousand_probes(pair):
    own, peer = pair
    own.sh("for n in $(seq 10 59); do echo -n 10.1.0.$n,; done >/run/peers")
    peer.sh("for n in $(seq 10 59); do echo addr add 10.1.0.$n/24 dev eth1; done | ip -batch -")
    job = f"{WRITE} -t 1 --run_infinitely -D 2"
    peer.sh(f"{job} >/run/job 2>&1 & sleep 2")
    own.sh(f"stdbuf -oL {job} 10.1.0.2 >/run/job 2>&1 & sleep 4")
    probes = 0
    while probes < 1000:
        paths = own.agent("verify $(cat /run/peers)10.1.0.2 --config /in/rail.toml --json", None).json["paths"]
        answered = [path for path in paths if path["rdma"] == "ok"]
        assert len(answered) > 25
        probes += len(answered)
        assert own.succeeds("pgrep -x ib_write_bw"), (
            probes,
            own.sh("tail /run/job; dmesg | tail"),
            peer.sh("cat /run/job"),
        )
    before = len(own.sh("cat /run/job").splitlines())
    lines = own.sh("sleep 6; pgrep -x ib_write_bw >/dev/null; cat /run/job").splitlines()
    assert len(lines) > before and int(lines[-1].split()[1]) > 0


def test_a_change_that_cuts_only_rdma_is_taken_back(pair):
    own, peer = pair
    own.agent("install --config /in/rail.toml")
    drop(peer, "udp dport 4791 ip dscp 10")
    (own.shared / "next.toml").write_text(CONFIG.replace("26", "10"))
    assert "DSCP 10 is dropped" in own.agent("config apply /in/next.toml --verify=10.1.0.2", 4).err
