"""Going back to an earlier configuration."""

from lab import CONFIG, STATE, UNIT, mlx5
from lab.changes import GOOD, NETWORK, OLD, add_rails, apply, current, is_settled, mtu, state
from lab.host import eventually

FILTER = "sysctl -n net.ipv4.conf.eth1.arp_filter"


def test_a_revert_waits_for_jobs_and_so_does_the_same_change_again(node):
    # The jobs of a virtual function that a guest holds cannot be seen, so its port counts as busy.
    guest = f"/sys/bus/pci/devices/{mlx5.address(1)}/virtfn0"
    node.agent("config apply /in/good.toml")
    node.sh(f"mkdir {guest} /run/vfio-pci; ln -s /run/vfio-pci {guest}/driver")
    before = state(node)
    assert "jobs are in the way of eth1 link.mtu" in node.agent("config revert", 75).err
    assert state(node) == before
    node.agent("config revert --disrupt")
    for command in ("config apply /in/good.toml", "config revert 2"):
        node.agent(command, 75)
    node.agent("config apply /in/good.toml --disrupt --confirm-within 1h")
    node.agent("config revert")
    assert (mtu(node), current(node)) == (1500, 1)


def test_a_revert_is_whole_across_branches_and_for_a_gateway_that_was_automatic(debian):
    add_rails(debian).agent("install")
    bare = debian.sh(NETWORK)
    apply(debian, GOOD)
    assert "default via 10.1.0.1" in debian.agent("config revert").out
    assert debian.sh(NETWORK) == bare
    apply(debian, "[arp]\nfilter = true\n")
    debian.agent("config revert 2")
    assert (mtu(debian), debian.sh(FILTER)) == (4200, "0")
    debian.agent("config revert 3")
    assert (debian.sh(NETWORK), debian.sh(FILTER)) == (bare, "1")


def test_a_revert_copes_with_rails_that_came_went_or_lost_their_link(debian):
    add_rails(debian, 3).sh("ip link set eth3 netns switch")
    debian.agent("install --config /in/old.toml")
    apply(debian, "[link]\nmtu = 4200\n[routing]\ngateway = 'none'\n", "--confirm-within 1h")
    debian.sh(f"""
        ip link del eth1; rm /sys/bus/pci/devices/{mlx5.address(1)} /sys/class/infiniband/mlx5_1
        ip link set eth2 down; ip -n switch link set eth3 netns 1
    """)
    eventually(lambda: mtu(debian, "eth3") == 4200)
    debian.agent("config revert")
    assert (mtu(debian, "eth2"), mtu(debian, "eth3")) == (1500, 1500)


def test_a_slip_that_could_not_be_taken_back_is_refused(node):
    for time in ("0", "2M"):
        node.agent(f"config apply /in/good.toml --confirm-within {time}", 2)
    node.sh("ip addr add fd00:1::2/64 dev eth1 nodad")
    assert "IPv6" in apply(node, OLD + "[link]\nmtu = 1200\n", code=4).err
    assert "fd00:1::2" in node.sh("ip addr show eth1")


def test_an_unconfirmed_change_reverts_on_a_full_disk_and_after_its_guard_was_killed(debian):
    add_rails(debian).sh(f"mkdir -p {STATE}; mount -t tmpfs -o size=100m small {STATE}")
    debian.agent("install --config /in/old.toml")
    before = state(debian)
    debian.agent("config apply /in/good.toml --confirm-within 2s")
    debian.sh(f"cat /dev/zero >{STATE}/filler || true; systemctl kill --signal KILL 'run-*.service'")
    eventually(lambda: is_settled(debian), 20)
    assert state(debian) == before
    assert "No space" in debian.agent("config apply /in/good.toml", 1).err
    debian.sh(f"rm {STATE}/filler")
    debian.agent("config apply /in/good.toml")
    assert (mtu(debian), current(debian)) == (4200, 2)


def test_a_revert_that_finds_a_change_expired_goes_back_only_once(node):
    node.agent("config apply /in/good.toml")
    apply(node, OLD + "[link]\nmtu = 9000\n", "--confirm-within 1s")
    node.sh(f"systemctl stop {UNIT} 'run-*.service'; sleep 2")
    assert node.agent("config revert --json").json["generation"] == 2 and mtu(node) == 4200

    before = state(node)
    node.sh(f"systemctl start {UNIT}; cp /in/bad.toml {CONFIG}; systemctl reload --no-block {UNIT}")
    eventually(lambda: "10.2.0.99" in node.sh(NETWORK))
    node.sh(f"systemctl kill --signal KILL {UNIT}; systemctl stop {UNIT}")
    node.agent("config revert")
    assert state(node) == before


def test_a_revert_to_a_recipe_that_keeps_a_larger_mtu_takes_ours_back(node):
    recipe = "recipe = 'lossless'\nunmanaged = ['qos', 'congestion']\nrouting.gateway = 'first-host'\n"
    apply(node, recipe)
    apply(node, recipe + "link.mtu = 8000\n")
    node.agent("config revert")
    assert mtu(node) == 4200


def test_a_revert_reaches_past_a_reinstall(node):
    before = state(node)
    node.agent("config apply /in/good.toml")
    node.agent("uninstall")
    node.agent("install")
    node.agent("config revert 1")
    assert state(node) == before


def test_a_rejected_first_configuration_can_be_corrected_and_confirmed(debian):
    add_rails(debian).sh("for n in 1 2; do ip route add default via 10.$n.0.1 metric 90$n; done")
    debian.agent("install --config /in/bad.toml", 4)
    debian.agent("config apply /in/good.toml --confirm-within 1m")
    debian.agent("config confirm")
    assert debian.agent("history --json").json["entries"][-1]["outcome"] == "done"


def test_an_undo_log_that_cannot_be_read_is_neither_replaced_nor_taken_for_empty(node):
    node.sh(f"truncate -s 20M {STATE}/originals.jsonl")
    assert "originals.jsonl" in node.agent("config apply /in/good.toml", 1).err
    assert "originals.jsonl" in node.agent("uninstall --restore --purge", 5).err
    assert node.sh(f"stat -c %s {STATE}/originals.jsonl") == str(20 << 20)
