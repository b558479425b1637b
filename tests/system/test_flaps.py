"""Links that flap are remembered. The kernel counts for Ethernet, and a file stands in for InfiniBand's counter."""

from lab import STATE, UNIT, VERSION
from lab.changes import OLD, add_rails, apply
from lab.host import agent, eventually

METRICS = "/var/lib/metrics/rdma.prom"


def flap(host, times=1):
    host.sh(f"for n in $(seq {times}); do ip -n switch link set peer1 down; ip -n switch link set peer1 up; done")


def counts(host):
    return {link["nic"]: len(link["times"]) for link in host.agent("status --json", None).json["flaps"]}


def verdict(host):
    items = host.agent("check --json", None).json["items"]
    return [(item["nic"], item["status"]) for item in items if item["setting"] == "link.flaps"]


def test_flaps_count_across_a_restart_and_a_reboot_and_show_everywhere(prepare):
    host = add_rails(prepare().start(on_disk=True))
    host.agent("install --config /in/old.toml")
    flap(host)
    host.sh(f"systemctl stop {UNIT}")
    flap(host)
    host.sh(f"systemctl start {UNIT}")
    assert (counts(host), verdict(host)) == ({"eth1": 2}, [])

    # The service sees the stand-in adapters only if it starts after them.
    add_rails(host.reboot()).sh(f"systemctl restart {UNIT}; rdma-agent check --wait 20s")
    apply(host, OLD + f"[service]\nprometheus_textfile = '{METRICS}'\n")
    assert counts(host) == {"eth1": 2}
    flap(host)
    eventually(lambda: host.succeeds(f"grep -q 'link_flaps{{nic=\"eth1\"}} 3' {METRICS}"))
    last = host.agent("status --json").json["flaps"][0]["times"][-1]
    reply = host.sh("rdma-agent check --wait 20s >/dev/null; rdma-agent fleet probe | sh")
    for shown in (host.agent("check").out, agent("fleet", "report", "--target", VERSION, input=reply).out):
        assert "eth1" in shown and last in shown
    assert "flapped" in host.agent("history").out and verdict(host) == [("eth1", "warn")]

    apply(host, OLD + "[health]\nmax_flaps = 4\n")
    flap(host)
    assert verdict(host) == [("eth1", "fail")]
    host.agent("port clear-flaps eht1", 2)
    host.agent("port clear-flaps eth1")
    assert counts(host) == {} and "cleared" in host.agent("history").out
    host.agent("check --wait 20s")


def test_our_pauses_do_not_count_and_a_wild_link_stores_little(node):
    for _ in range(3):
        node.sh("rdma-agent port pause eth1; sleep 0.2; rdma-agent port resume; rdma-agent check --wait 20s")
    assert counts(node) == {}
    node.sh(
        "for n in $(seq 300); do ip -n switch link set peer1 down; sleep 0.01; ip -n switch link set peer1 up; done"
    )
    assert counts(node) == {"eth1": 100} and int(node.sh(f"stat -c %s {STATE}/flaps.json")) < 5000
    assert len([entry for entry in node.agent("history --json").json["entries"] if entry["nic"] == "eth1"]) < 60


def test_infiniband_counts_and_a_reload_of_the_driver_does_not(node):
    port = "/sys/class/infiniband/mlx5_9/ports/1"
    load = f"""
        mkdir -p {port}.new/counters; cd {port}.new
        echo InfiniBand >link_layer; echo '4: ACTIVE' >state; echo $COUNT >counters/link_downed
        rm -rf {port}; mv {port}.new {port}; systemctl restart {UNIT}
    """
    node.sh("COUNT=5" + load)
    node.sh(f"echo 8 >{port}/counters/link_downed; systemctl restart {UNIT}")
    assert verdict(node) == [("mlx5_9", "warn")]
    node.sh("COUNT=9" + load)
    node.sh(
        "ip -n switch link set peer1 down; sleep 0.3; ip link del eth1; ip link add eth1 up type veth peer name peer1"
    )
    node.sh(f"ip link set peer1 up; systemctl restart {UNIT}")
    assert counts(node) == {"mlx5_9": 3}
