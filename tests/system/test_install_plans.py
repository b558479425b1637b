"""What --dry-run prints for each lifecycle command, and that the real run reports the same steps."""

import re

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, SYSOP, UNIT, VERSION_LISTED, packages
from lab.packages import by_hash

OURS = f"rdma-agent_{VERSION_LISTED}_amd64.deb"
TRIAL = "watch the service for 15m, and go back if it keeps crashing or hangs"
RUNNING = "leave the service enabled and running"
DISPLACING = f"keeping the present one as {STATE}/backups/displaced-config.toml"


def assert_plan(host, command, headline, *steps):
    """Compares the dry run's text, then runs the command."""
    printed = re.sub(r"\d{8}T[\d.]+Z", "TIME", host.agent(f"{command} --dry-run").out)
    numbered = [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
    assert printed.split("\n\n")[0].splitlines() == [headline, *numbered]
    planned = host.agent(f"{command} --dry-run --json").json
    done = host.agent(f"{command} --json").json
    assert (planned["changed"], done["changed"]) == (False, True)
    for key in ("action", "from", "version", "source", "steps"):
        assert planned[key] == done[key]


def test_each_plan_of_our_own_package(debian):
    assert_plan(
        debian,
        "install --recipe lossy",
        f"Would install rdma-agent {VERSION_LISTED}:",
        f"install {OURS} from this binary",
        f"write {CONFIG} from recipe lossy",
        RUNNING,
    )
    assert_plan(
        debian,
        "install --recipe lossless",
        f"Would reconfigure rdma-agent {VERSION_LISTED}:",
        f"write {CONFIG} from recipe lossless, {DISPLACING}",
    )
    debian.sh(f"systemctl stop {UNIT}")
    assert_plan(debian, "install", f"Would start rdma-agent {VERSION_LISTED}:", f"start {UNIT}")
    debian.sh("rm /usr/bin/rdma-agent")
    assert_plan(
        debian,
        "install",
        f"Would repair rdma-agent {VERSION_LISTED}:",
        f"install {OURS} from this binary again: /usr/bin/rdma-agent is missing",
        RUNNING,
    )
    newer = packages.ours("deb", NEWER)
    assert_plan(
        debian,
        f"upgrade --settle 0 --recipe lossy {by_hash(debian, newer)}",
        f"Would upgrade rdma-agent from {VERSION_LISTED} to {NEWER_LISTED}:",
        f"keep {VERSION_LISTED} and its configuration in {STATE}",
        f"install {newer.name} from /in/{newer.name}",
        RUNNING,
        f"write {CONFIG} from recipe lossy, {DISPLACING}",
        f"go back to {VERSION_LISTED} if the service or the check fails",
        TRIAL,
    )
    assert_plan(
        debian,
        "rollback",
        f"Would roll back from {NEWER_LISTED} to {VERSION_LISTED}:",
        f"install {OURS} from the cache",
        f"restore the configuration and state from {STATE}/backups/TIME-{VERSION_LISTED}.agent.tar.gz",
    )
    debian.write(f"{SYSOP}/site.conf", "mine")
    assert_plan(
        debian,
        "uninstall",
        f"Would remove rdma-agent {VERSION_LISTED}:",
        f"back up 1 file that no package owns to {STATE}/rescued",
        f"stop and disable {UNIT}",
        "remove the package rdma-agent",
        *(f"delete {path}" for path in (SYSOP, "/run/rdma-agent", f"{STATE}/journal.json", f"{STATE}/cache")),
    )


def test_the_plan_of_a_migration(debian):
    debian.install_plainly(packages.vendor("deb", "1.1.11"))
    debian.sh(f"systemctl disable --now {UNIT}")
    assert_plan(
        debian,
        "install --settle 0",
        f"Would migrate from the vendor's 1.1.11-0 to rdma-agent {VERSION_LISTED}:",
        f"keep 1.1.11-0 and its configuration in {STATE}",
        f"install {OURS} from this binary",
        "leave the service disabled and stopped",
        "go back to 1.1.11-0 if the service or the check fails",
    )
