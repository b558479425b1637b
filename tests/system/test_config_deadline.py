"""An unconfirmed change reverts on time, whatever happens to the command, its watchdog, the disk or the package."""

import pytest

from lab import CONFIG, STATE, UNIT
from lab.changes import NETWORK, OLD, add_rails, is_settled, mtu, problems, state
from lab.host import eventually

STOP_WATCHDOG = "systemctl stop 'run-*.service'"
MISHAPS = {
    "isolate": "systemctl isolate multi-user.target",
    "no watchdog": STOP_WATCHDOG,
    "no service": f"systemctl stop {UNIT}",
    "cut record": f"truncate -s 100 {STATE}/generations.json; systemctl restart {UNIT}",
    "no record": f"rm {STATE}/generations.json",
    "purge": "dpkg --purge rdma-agent",
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_it_reverts(node, mishap):
    before = node.sh(NETWORK)
    node.sh(f"rdma-agent config apply /in/good.toml --confirm-within 4s; {MISHAPS[mishap]}")
    eventually(lambda: mishap == "purge" or is_settled(node), 20)
    assert node.sh(NETWORK) == before
    assert mishap == "purge" or node.sh(f"cat {CONFIG}") == OLD.strip()
    if mishap == "cut record":
        assert node.sh(f"stat -c %s {STATE}/generations.json.1.damaged") == "100" and "damaged" in problems(node)


def test_it_reverts_when_the_command_ran_from_a_mount_that_systemd_cannot_see(debian):
    before = add_rails(debian).sh(NETWORK)
    apply = "cp /in/rdma-agent /mnt; /mnt/rdma-agent config apply /in/good.toml --confirm-within 1s"
    debian.sh(f"unshare --mount sh -c 'mount -t tmpfs private /mnt; {apply}'")
    eventually(lambda: is_settled(debian))
    assert debian.sh(NETWORK) == before


def test_a_revert_that_is_overdue_fails_the_check(node):
    node.sh(f"rdma-agent config apply /in/good.toml --confirm-within 1s; systemctl stop {UNIT} 'run-*.service'")
    eventually(lambda: "overdue" in node.agent("check", None).out)
    node.agent("check", 1)
    node.sh(f"systemctl start {UNIT}")
    eventually(lambda: mtu(node) == 1500)


def test_a_damaged_record_after_a_boot_keeps_the_unconfirmed_file_out_of_force(node):
    node.agent("config apply /in/good.toml --confirm-within 1h")
    node.sh(f"""
        systemctl stop {UNIT} 'run-*.service'; rm -r /run/rdma-agent; truncate -s 100 {STATE}/generations.json
        ip link set eth1 mtu 1500; systemctl start {UNIT}
    """)
    assert mtu(node) == 1500 and "not confirmed" in problems(node) and "damaged" in problems(node)


def test_a_confirmation_on_a_full_disk_matches_its_exit_code(debian):
    add_rails(debian).sh(f"mkdir -p {STATE}; mount -t tmpfs -o size=100m small {STATE}")
    debian.agent("install --config /in/old.toml")
    before = state(debian)
    debian.sh(f"rdma-agent config apply /in/good.toml --confirm-within 1h; cat /dev/zero >{STATE}/filler || true")
    assert "No space" in debian.agent("config confirm", 4).err
    assert state(debian) == before and is_settled(debian)


@pytest.mark.parametrize("signal", ["TSTP", "STOP"])
def test_a_bad_change_does_not_stay_while_its_command_is_stopped(node, signal):
    before = node.sh(NETWORK)
    command = node.spawn("set -m; rdma-agent config apply /in/bad.toml & echo $!; read")
    pid = command.stdout.readline()
    eventually(lambda: mtu(node) == 4200)
    node.sh(f"kill -{signal} {pid}")
    eventually(lambda: is_settled(node))
    assert node.sh(NETWORK) == before and "10.2.0.99" in command.communicate("\n")[0]
