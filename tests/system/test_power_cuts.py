"""Power cuts in the VM, during and right after each lifecycle command."""

import itertools
import random
import time
from dataclasses import dataclass

import pytest

from lab import CONFIG, HERE, IMAGES, NEWER, NEWER_LISTED, STATE, VERSION_LISTED, packages
from lab.host import eventually, local
from lab.packages import by_hash
from lab.vm import RpmVm, Vm

CUTS_IN_EACH_VM = 10


@dataclass
class Change:
    command: str
    version: str | None
    recipe: str | None


def changes(vm):
    """Each starts from where the one before it ends, and the last leads back to a bare host."""
    ours, newer = (by_hash(vm, package) for package in (packages.ours(vm.format), packages.ours(vm.format, NEWER)))
    return [
        Change(f"install {ours} --recipe lossy", VERSION_LISTED, "lossy"),
        Change(f"upgrade {newer} --recipe lossless --settle 2s", NEWER_LISTED, "lossless"),
        Change("rollback", VERSION_LISTED, "lossy"),
        Change("uninstall --purge", None, None),
    ]


def assert_done(vm, change):
    assert vm.version() == change.version
    if change.version is None:
        assert vm.sh("find /etc /var/lib /usr/bin -name 'rdma[-_]agent*' -o -name sysop") == ""
        return
    assert vm.unit() == "active (running) enabled"
    for path in (CONFIG, f"{STATE}/last-good.toml"):
        assert change.recipe in vm.sh(f"cat {path}")
    eventually(lambda: vm.agent("status --json", None).json["healthy"], 60)


def start(vm, change):
    """Runs the command in the background. Returns the files that get its messages and its exit status."""
    said, ended = vm.shared / "said", vm.shared / "ended"
    said.write_text("")
    ended.write_text("")
    vm.sh(f"(set +e; /in/rdma-agent {change.command} >/in/said 2>&1; echo $? >/in/ended) >/dev/null 2>&1 &")
    return said, ended


def cut_and_recover(vm, change, ended):
    """A command that has reported success needs no rerun. Any other needs one at most."""
    exit_status = ended.read_text().strip()
    vm.cut_power()
    if exit_status:
        assert exit_status == "0", (vm.shared / "said").read_text()
    else:
        # Whichever configuration is there, it is whole.
        assert vm.sh(f"find {CONFIG} {STATE}/last-good.toml {STATE}/journal.json -empty 2>/dev/null || true") == ""
        vm.agent(change.command)
    assert_done(vm, change)


def test_a_cut_during_an_upgrade_and_right_after_a_rollback_and_a_removal(vm):
    install, upgrade, rollback, uninstall = changes(vm)
    vm.agent(install.command)
    said, ended = start(vm, upgrade)
    eventually(lambda: "installing" in said.read_text(), 200)
    cut_and_recover(vm, upgrade, ended)
    for change in (rollback, uninstall):
        _, ended = start(vm, change)
        eventually(ended.read_text, 200)
        cut_and_recover(vm, change, ended)


@pytest.mark.parametrize("kind", [Vm, RpmVm], ids=["dpkg", "rpm"])
@pytest.mark.parametrize("machine", range(5))
def test_fifty_cuts_at_random_points(request, tmp_path, cleanup, kind, machine):
    if not request.config.getoption("--full"):
        pytest.skip("it runs under --full")
    local("flock", IMAGES, HERE / "build-images", "rpm-vm", timeout=3600)
    vm = kind(tmp_path / "vm")
    cleanup.callback(vm.stop)
    vm.start()
    chance = random.Random(f"{request.config.getoption('seed')} {machine}")
    timed = []
    for change in changes(vm):
        began = time.monotonic()
        vm.agent(change.command)
        timed.append((change, time.monotonic() - began))
    for change, duration in itertools.islice(itertools.cycle(timed), CUTS_IN_EACH_VM):
        # Each machine takes its own fifth of the command's time, and the last goes past the end.
        delay = duration * 1.1 * (machine + chance.random()) / 5
        _, ended = start(vm, change)
        time.sleep(delay)
        print(f"cutting {change.command.split()[0]} after {delay:.1f} of {duration:.1f} s", flush=True)
        cut_and_recover(vm, change, ended)
        print("recovered", flush=True)
