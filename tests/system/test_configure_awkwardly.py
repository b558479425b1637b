"""Changes of configuration at awkward moments, and on awkward hosts."""

import pytest

from lab import CONFIG, STATE, UNIT, mlx5
from lab.changes import GOOD, NETWORK, OLD, add_rails, current, is_settled, mtu, state
from lab.host import eventually

DISPLACED = f"{STATE}/backups/displaced-config.toml"
FILTER = "sysctl -n net.ipv4.conf.eth1.arp_filter"


@pytest.fixture
def node(debian):
    add_rails(debian).agent("install --config /in/old.toml")
    return debian


def apply(host, text, flags="", code=0):
    (host.shared / "next.toml").write_text(text)
    return host.agent(f"config apply /in/next.toml {flags}", code)


def problems(host):
    return " ".join(host.agent("status --json", None).json["problems"])


def boot_with(host, name):
    """Starts the service as a boot does: with an edited file, bare rails and no carrier yet."""
    host.sh(f"""
        systemctl stop {UNIT}; cp /in/{name}.toml {CONFIG}
        sed -i 's/"boot_id": "[^"]*"/"boot_id": "the boot before"/' {STATE}/engine.json
        for n in 1 2; do ip -n switch link set peer$n down; ip link set eth$n down mtu 1500; ip link set eth$n up; done
        systemctl start {UNIT}
    """)


def plug_in(host):
    host.sh("for n in 1 2; do ip -n switch link set peer$n up; done")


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
    assert "10.1.0.1 -> auto" in debian.agent("config revert").out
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


def test_the_file_comes_back_as_it_was_and_no_edit_is_lost(node):
    (node.shared / "windows.toml").write_bytes(OLD.replace("\n", "\r\n").encode("utf-16"))
    for command in (f"cp /in/windows.toml {CONFIG}", f"ln -sf /in/old.toml {CONFIG}"):
        look = f"stat -c %N {CONFIG}; md5sum {CONFIG} /in/old.toml"
        before = node.sh(f"{command}; {look}")
        node.agent("config apply /in/good.toml --confirm-within 1h")
        node.agent("config revert")
        assert node.sh(look) == before

    node.agent("config apply /in/good.toml --confirm-within 1h")
    node.sh(f"printf '[arp]\\nfilter = true\\n' >>{CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: "has not been read" in problems(node))
    assert DISPLACED in node.agent("config revert").err
    assert "filter" in node.sh(f"cat {DISPLACED}") and problems(node) == ""

    node.sh(f"rm {CONFIG}; echo 'half an edit' >{CONFIG}; systemctl reload {UNIT}")
    apply(node, "[nics]\ninclude = ['eth1']\n[routing]\ngateway = '192.0.2.1'\n", code=4)
    assert "line 1" in problems(node) and "line 1" in node.agent("apply --config /in/bad.toml", 1).err
    node.agent("config apply /in/good.toml")
    assert node.sh(f"cat {DISPLACED}") == "half an edit"


def test_a_file_that_cannot_be_replaced_changes_nothing(node):
    before = state(node)
    for options in ("bind", "bind,ro"):
        node.sh(f"mount -o {options} /in/old.toml {CONFIG}")
        assert CONFIG in node.agent("config apply /in/good.toml", 1).err
        assert is_settled(node) and state(node) == before
        node.sh(f"umount {CONFIG}")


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
    node.sh("systemctl stop 'run-*.service'; sleep 2")
    assert node.agent("config revert --json").json["generation"] == 2 and mtu(node) == 4200

    before = state(node)
    node.sh(f"cp /in/bad.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: "10.2.0.99" in node.sh(NETWORK))
    node.sh(f"systemctl kill --signal KILL {UNIT}; systemctl stop {UNIT}")
    node.agent("config revert")
    assert state(node) == before


def test_a_service_that_is_still_starting_gets_the_change(node):
    holder = node.hold_lock("/run/rdma-agent/pass.lock")
    node.sh(f"systemctl restart --no-block {UNIT}")
    eventually(lambda: "waiting for" in node.sh(f"journalctl -u {UNIT}"))
    command = node.spawn("/in/rdma-agent config apply /in/good.toml")
    eventually(lambda: "4200" in node.sh(f"cat {CONFIG}"))
    holder.communicate("\n")
    assert command.wait() == 0
    assert node.agent("check --json").json["status"] == "pass"


def test_an_edit_that_is_first_read_at_boot_is_judged_once_the_rails_are_up(node):
    before = node.sh(NETWORK)
    boot_with(node, "bad")
    assert mtu(node) == 4200
    plug_in(node)
    eventually(lambda: "10.2.0.99 has never answered" in problems(node))
    assert node.sh(NETWORK) == before and current(node) == 1

    boot_with(node, "good")
    plug_in(node)
    eventually(lambda: '"unproven": null' in node.sh(f"cat {STATE}/generations.json"))
    assert mtu(node) == 4200 and problems(node) == ""
    node.agent("config revert")
    assert node.sh(NETWORK) == before


def test_a_host_that_has_moved_keeps_the_gateway_that_it_booted_with(node, full):
    """The old gateway never comes back, so the service waits for the whole three minutes."""
    node.agent("check")
    node.sh("ip -n switch addr flush peer2; ip -n switch addr add 10.2.0.99/24 dev peer2")
    boot_with(node, "bad")
    plug_in(node)
    eventually(lambda: '"unproven": null' in node.sh(f"cat {STATE}/generations.json; sleep 1"), 240)
    assert "10.2.0.99" in node.sh(NETWORK) and problems(node) == ""
