"""Kills, hangups and full disks."""

import random
import time

import pytest

from lab import HERE, LEGACY_UNIT, NEWER, NEWER_LISTED, STATE, SYSOP, VERSION_LISTED, packages
from lab.packages import by_hash


def scenario(host, operation):
    """What to start from, the command, and the version that it must end at."""
    return {
        "install": (None, f"install {by_hash(host, packages.ours(host.format))}", VERSION_LISTED),
        "upgrade": (
            packages.ours(host.format),
            f"upgrade --settle 0 {by_hash(host, packages.ours(host.format, NEWER))}",
            NEWER_LISTED,
        ),
        "migrate-1.0.2": (packages.vendor(host.format, "1.0.2"), "install --settle 0", VERSION_LISTED),
        "migrate-1.1.11": (packages.vendor(host.format, "1.1.11"), "install --settle 0", VERSION_LISTED),
        "uninstall": (packages.ours(host.format), "uninstall --purge", None),
    }[operation]


@pytest.mark.parametrize("victims", ["alone", "family"])
@pytest.mark.parametrize("operation", ["install", "upgrade", "migrate-1.0.2", "migrate-1.1.11", "uninstall"])
def test_one_rerun_repairs_a_kill_at_any_point(host, operation, victims, request):
    start, command, version = scenario(host, operation)
    chance = random.Random(f"{request.config.getoption('seed')} {request.node.name}")
    killer, fresh = host.put(HERE / "guest/kill-after"), host.files()
    points = 10 if request.config.getoption("--full") else 2
    has_bystander = start and version

    def reset():
        host.agent("uninstall --purge")
        host.sh(f"rm -rf {STATE}")
        if start:
            host.install_plainly(start)
        if has_bystander:
            host.write(f"{SYSOP}/site.conf", "mine")

    reset()
    began = time.monotonic()
    host.agent(command)
    duration, killed = time.monotonic() - began, 0
    while killed < points:
        reset()
        delay = duration * (killed + chance.random()) / points
        if host.sh(f"{killer} {delay} {victims} /in/rdma-agent {command}") != "killed":
            duration *= 0.95
            continue
        killed += 1
        print(f"killed after {delay:.3f} s")
        status = host.agent("status --json", None).json
        if victims == "family" and status["healthy"]:
            assert host.version() == status["version"]
        host.agent(command)
        if version:
            host.assert_runs(version)
            assert host.unit(LEGACY_UNIT) == "inactive (dead)" and host.agent("status --json").json["pending"] is None
        else:
            assert host.files() ^ fresh == set() and host.unit() == "inactive (dead)"
        if has_bystander:
            assert host.sh(f"cat {SYSOP}/site.conf") == "mine"
            assert host.agent("status --json").json["rollback_to"] in start.name


def test_a_dropped_connection_does_not_stop_the_work(host):
    installer = host.spawn("exec /in/rdma-agent install")
    assert "installing" in installer.stdout.readline()
    installer.stdout.close()
    host.sh("pkill -HUP -xf '/in/rdma-agent install'")
    assert installer.wait() == 0
    host.assert_runs(VERSION_LISTED)


def test_a_half_configured_package_of_ours_is_repaired(debian):
    debian.sh(f"dpkg --unpack {debian.put(packages.ours('deb'))}")
    assert "unpacked" in debian.agent("status", 1).out
    debian.agent("install")
    debian.assert_runs(VERSION_LISTED)


@pytest.mark.parametrize("limit", ["size=1m", "size=9m", "nr_inodes=20"])
def test_a_full_disk_is_refused_with_the_old_agent_running(host, limit):
    host.install_plainly(packages.ours(host.format))
    pid, command = host.main_pid(), f"upgrade --settle 0 {by_hash(host, packages.ours(host.format, NEWER))}"
    host.sh(f"mkdir -p {STATE}; mount -t tmpfs -o {limit} small {STATE}")
    assert "not enough space" in host.agent(command, 1).err
    host.assert_runs(VERSION_LISTED)
    assert host.main_pid() == pid
    host.sh(f"mount -o remount,size=200m,nr_inodes=1000 {STATE}")
    host.agent(command)
    host.assert_runs(NEWER_LISTED)


def test_a_disk_that_fills_up_midway_loses_nothing(host):
    host.sh(f"mkdir -p {STATE}; mount -t tmpfs -o size=60m small {STATE}")
    host.agent("install --recipe lossy")
    script = f"cat /dev/zero >{STATE}/filler"
    filling = packages.build(
        host.format, "2.9.0", {"/etc/new": "x"} | packages.REHEARSES, {"postinst": script}, "rdma-agent-rs"
    )
    assert host.agent(f"upgrade --settle 0 {by_hash(host, filling)}", None).code in (4, 5)
    host.sh(f"rm {STATE}/filler")
    host.agent("rollback")
    host.assert_runs(VERSION_LISTED)
    assert "lossy" in host.sh("cat /etc/rdma-agent/config.toml")
