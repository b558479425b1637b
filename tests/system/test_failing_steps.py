"""Each step of each lifecycle command fails in turn, by real means, and the agent that ran still runs."""

import re

import pytest

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, UNIT, VERSION_LISTED, packages
from lab.host import pin_command
from lab.packages import by_hash

# It brings the cause on right before or right after the package manager's first change.
WRAPPER = """#!/bin/sh
strike() {{ [ ! -e /run/$1 ] || {{ mv /run/$1 /run/struck; sh /run/struck; }} >/dev/null 2>&1; }}
case "$*" in *--install*|*--upgrade*|*--remove*|*--purge*|*--erase*) ;; *) exec /usr/bin/{tool} "$@" ;; esac
strike unpacking
/usr/bin/{tool} "$@"
code=$?
strike starting
exit $code
"""
MOMENTS = ["preparing", "unpacking", "starting"]


def pinned(path):
    return pin_command(path), pin_command(path, False)


def mounted(option, folder):
    return (
        f"mkdir -p {folder}; mount --rbind {folder} {folder}; mount -o remount,bind,{option} {folder}",
        f"umount -l {folder}",
    )


def full(folder):
    """The folder's files move to a file system that has no room left, and back again."""
    move_in = f"mkdir -p {folder} /run/small; mount -t tmpfs -o size=150m small /run/small; cp -a {folder}/. /run/small"
    fill = f"mount --bind /run/small {folder}; cat /dev/zero >/run/small/.filler"
    move_out = (
        f"rm /run/small/.filler; umount -l {folder}; rm -rf {folder}; cp -a /run/small {folder}; umount -l /run/small"
    )
    return f"{move_in}; {fill}", move_out


def refusal(host):
    if host.format == "deb":
        return "echo root retired 2755 /usr/bin/retired >/var/lib/dpkg/statoverride", "rm /var/lib/dpkg/statoverride"
    return mounted("ro", "/var/lib/rpm")


def causes(host):
    return {
        "immutable program": pinned("/usr/bin/rdma-agent"),
        "immutable unit": pinned(packages.unit_path(host.format, UNIT)),
        "immutable configuration": pinned(CONFIG),
        "read-only /usr": mounted("ro", "/usr"),
        "read-only /etc": mounted("ro", "/etc"),
        "read-only state": mounted("ro", STATE),
        "noexec state": mounted("noexec", STATE),
        "full state": full(STATE),
        "full configuration": full("/etc/rdma-agent"),
        "refusal": refusal(host),
    }


def scenario(host, operation):
    """The commands that lead up to it, its own, and the version that it must end at."""
    first = f"install --recipe lossy {by_hash(host, packages.ours(host.format))}"
    upgrade = f"upgrade --settle 0 --recipe lossless {by_hash(host, packages.ours(host.format, NEWER))}"
    vendors = f"install {by_hash(host, packages.vendor(host.format, '1.1.11'))}"
    crashing = f"upgrade --settle 1s {by_hash(host, packages.broken(host.format, 'crash'))}"
    return {
        "install": ([], first, VERSION_LISTED),
        "upgrade": ([first], upgrade, NEWER_LISTED),
        "bad upgrade": ([first], crashing, VERSION_LISTED),
        "migration": ([vendors], f"{first} --settle 0", VERSION_LISTED),
        "rollback": ([first, upgrade], "rollback", VERSION_LISTED),
        "rollback to the vendor": ([vendors, f"{first} --settle 0"], "rollback", "1.1.11-0"),
        "uninstall": ([first], "uninstall", None),
    }[operation]


def assert_names_only_what_is_there(host, said):
    for program in re.findall(r"`(/\S+|rdma-agent) |a copy is kept at (\S+)\.", said):
        assert host.succeeds(f"{''.join(program)} --version"), program
    for path in re.findall(r"files are in (\S+)", said):
        assert host.exists(path), path


@pytest.mark.parametrize(
    "operation", ["install", "upgrade", "bad upgrade", "migration", "rollback", "rollback to the vendor", "uninstall"]
)
def test_a_failing_step_never_costs_the_agent_and_a_rerun_finishes(host, operation, request):
    tool = "dpkg" if host.format == "deb" else "rpm"
    host.write(f"/usr/local/bin/{tool}", WRAPPER.format(tool=tool), "755")
    before, command, version = scenario(host, operation)
    cases = [(name, moment) for name in causes(host) for moment in MOMENTS]
    if not request.config.getoption("--full"):
        # Every eighth comes to each moment, and the tests between them to each cause.
        cases = cases[(request.config.getoption("seed") + len(request.node.name)) % 8 :: 8]
        cases.append(("read-only /usr", "unpacking"))
    failures = 0
    for name, moment in cases:
        cause, cure = causes(host)[name]
        host.agent("uninstall --purge")
        for earlier in before:
            host.agent(earlier)
        host.run(cause, None) if moment == "preparing" else host.write(f"/run/{moment}", cause)

        result = host.agent(command, None)
        print(f"--- {name} while {moment}: exit {result.code}\n{result.text}")
        failures += result.code != 0
        assert result.code in (0, 1, 4, 5) and "panicked" not in result.err
        has_unit = host.exists(packages.unit_path(host.format, UNIT))
        is_removed = operation == "uninstall" and not (has_unit and host.version())
        if before and not is_removed:
            assert host.unit().startswith("active (running)")
            assert host.format == "rpm" or host.sh("dpkg-query -Wf '${db:Status-Want}' rdma-agent") == "install"
        assert_names_only_what_is_there(host, result.text)

        host.run(f"rm -f /run/{moment}; {cure}", None)
        host.agent(command, 4 if operation == "bad upgrade" else 0)
        if version:
            host.assert_runs(version)
        else:
            assert host.version() is None and not host.exists("/usr/bin/rdma-agent")
    assert failures > 0
