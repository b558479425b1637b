"""A change that is refused or fails leaves the host as it was, and other people's files stay."""

import pytest

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, SYSOP, UNIT, VERSION_LISTED, mlx5, packages
from lab.packages import by_hash


def upgrade(host, options="", code=0):
    return host.agent(f"upgrade {by_hash(host, packages.ours(host.format, NEWER))} --settle 0 {options}", code)


def test_a_read_only_folder_refuses_every_change_with_the_agent_running(host):
    host.agent("install")
    upgrade(host)
    pid = host.main_pid()
    for folder in ("/usr", "/etc", STATE):
        host.sh(f"mount --bind {folder} {folder}; mount -o remount,bind,ro {folder}")
        for command in ("install --allow-downgrade", "rollback", "uninstall"):
            assert "read-only" in host.agent(command, 1).err, (folder, command)
        assert "Nothing to do" in upgrade(host).out
        host.sh(f"umount -l {folder}")
        assert host.main_pid() == pid
    host.assert_runs(NEWER_LISTED)


def test_without_find_a_plain_removal_still_rescues_other_peoples_files(host):
    host.install_plainly(packages.ours(host.format))
    host.write(f"{SYSOP}/deep/.site.conf", "mine")
    host.sh("rm /usr/bin/find")
    host.sh("dpkg -P rdma-agent" if host.format == "deb" else "RDMA_AGENT_PURGE=1 rpm -e rdma-agent")
    assert host.sh(f"cat {STATE}/rescued/*/rdma_service/deep/.site.conf") == "mine"
    assert host.sh(f"ls -A {STATE}") == "rescued" and not host.exists(SYSOP)


@pytest.mark.parametrize("before", [None, "# mine"])
def test_a_failed_first_install_takes_its_configuration_back(debian, before):
    if before:
        debian.write(CONFIG, before)
    debian.agent(f"install {by_hash(debian, packages.broken('deb', 'script'))} --recipe lossy", 4)
    if before:
        assert debian.sh(f"cat {CONFIG}") == before
    else:
        assert not debian.exists("/etc/rdma-agent")


def test_a_configuration_that_the_service_does_not_start_on_is_taken_back(debian):
    debian.agent("install --recipe lossy")
    debian.write(f"/etc/systemd/system/{UNIT}.d/picky.conf", f"[Service]\nExecStartPre=/bin/grep -q lossy {CONFIG}\n")
    debian.sh("systemctl daemon-reload")
    assert "configuration" in debian.agent("install --recipe lossless", 4).err
    assert "lossy" in debian.sh(f"cat {CONFIG}")
    debian.assert_runs(VERSION_LISTED)
