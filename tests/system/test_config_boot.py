"""A change of configuration that meets a service as it starts, or a boot."""

from lab import STATE, UNIT
from lab.changes import NETWORK, boot_with, current, mtu, plug_in, problems
from lab.host import eventually


def test_a_service_that_is_still_starting_gets_the_change(node):
    holder = node.hold_lock("/run/rdma-agent/pass.lock")
    node.sh(f"systemctl restart --no-block {UNIT}")
    eventually(lambda: "waiting for" in node.sh(f"journalctl -u {UNIT}"))
    command = node.spawn("/in/rdma-agent config apply /in/good.toml")
    eventually(lambda: node.succeeds("systemctl is-active 'run-*.service'"))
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
