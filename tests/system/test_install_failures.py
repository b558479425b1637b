"""A change that is refused or fails leaves the host as it was, and other people's files stay."""

import re

import pytest

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, SYSOP, UNIT, VERSION_LISTED, mlx5, packages
from lab.host import eventually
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


@pytest.mark.parametrize("old", ["ours", "the vendor's"])
def test_a_rollback_to_a_release_that_does_not_start_keeps_the_one_that_works(host, old):
    first = packages.ours(host.format) if old == "ours" else packages.vendor(host.format, "1.1.11")
    host.agent(f"install {by_hash(host, first)}")
    upgrade(host, "--recipe lossy")
    listed = "dpkg-query -W" if host.format == "deb" else "/usr/bin/rpm -q"
    only_newer = (
        f"[Service]\nEnvironment=HOME=/root\nExecStartPre=+/bin/sh -c '{listed} rdma-agent | grep -qF {NEWER}'\n"
    )
    host.write(f"/etc/systemd/system/{UNIT}.d/picky.conf", only_newer)
    assert "cannot go back" in host.agent("rollback", 4).err
    host.assert_runs(NEWER_LISTED)
    assert "lossy" in host.sh(f"cat {CONFIG}")
    host.sh(f"rm -r /etc/systemd/system/{UNIT}.d; systemctl daemon-reload")
    host.agent("rollback")
    assert host.version() != NEWER_LISTED and host.unit().startswith("active")


def test_a_rollback_that_the_package_manager_refuses_keeps_the_present_configuration(node):
    node.agent(f"upgrade {by_hash(node, packages.ours('deb', NEWER))} --settle 0 --config /in/good.toml")
    node.write("/etc/dpkg/dpkg.cfg.d/refuse", "pre-invoke=false\n")
    assert "cannot go back" in node.agent("rollback", 4).err
    node.assert_runs(NEWER_LISTED)
    assert node.sh("cat /sys/class/net/eth1/mtu") == "4200" and "4200" in node.sh(f"cat {CONFIG}")


def test_a_first_install_enables_no_service_before_its_configuration_is_there(debian):
    debian.write("/etc/dpkg/dpkg.cfg.d/cut", 'post-invoke="pkill -KILL -f /in/rdma-agen[t]"\n')
    assert debian.agent("install --recipe lossy", None).code != 0
    assert debian.version() == VERSION_LISTED and debian.unit() == "inactive (dead) disabled"
    debian.sh("rm /etc/dpkg/dpkg.cfg.d/cut")
    debian.agent("install --recipe lossy")
    debian.assert_runs(VERSION_LISTED)


def test_a_running_service_is_never_stopped_for_good(debian):
    debian.agent("install")
    debian.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", "755")
    debian.agent(f"upgrade --settle 1s {by_hash(debian, packages.broken('deb', 'crash'))}", 4)
    upgrade(debian)
    debian.agent("rollback")
    debian.assert_runs(VERSION_LISTED)

    pid = debian.main_pid()
    debian.write(f"/etc/systemd/system/{UNIT}.d/no.conf", "[Unit]\nRefuseManualStart=yes\n")
    debian.sh("systemctl daemon-reload")
    assert "RefuseManualStart" in upgrade(debian, code=1).err
    debian.sh(f"rm -r /etc/systemd/system/{UNIT}.d; systemctl mask {UNIT}")
    assert "masked" in upgrade(debian, code=1).err and debian.main_pid() == pid


def test_an_interrupted_bad_upgrade_leaves_a_program_that_can_go_back(debian):
    debian.agent("install")
    command = f"upgrade --settle 5s {by_hash(debian, packages.broken('deb', 'crash'))}"
    is_whole = "[ $(stat -c %s /usr/bin/rdma-agent) -gt 1000 ]"
    debian.run(f"rdma-agent {command} & while {is_whole}; do sleep .02; done; kill -KILL $!; wait", None)
    debian.sh(f"{STATE}/rdma-agent rollback")
    debian.assert_runs(VERSION_LISTED)
    assert not debian.exists(f"{STATE}/rdma-agent")


def test_removing_and_reinstalling_keeps_what_doctor_and_other_people_wrote(host):
    host.agent("install")
    upgrade(host)
    limits = "/etc/security/limits.d/99-rdma-agent.conf"
    host.write(limits, "# Written by rdma-agent\n")
    host.write(f"{SYSOP}/site.conf", "mine")
    # This stands in for a package manager whose first installation fails.
    tool = "dpkg" if host.format == "deb" else "rpm"
    fails_once = 'case "$*" in *--install*|*--upgrade*) mkdir /run/failed && exit 1 ;; esac'
    host.write(f"/usr/local/bin/{tool}", f'#!/bin/sh\n{fails_once}\nexec /usr/bin/{tool} "$@"\n', "755")
    assert "afresh" in host.agent("rollback").err
    host.assert_runs(VERSION_LISTED)
    assert host.sh(f"cat {limits} {SYSOP}/site.conf") == "# Written by rdma-agent\nmine"


def test_repairing_a_vendors_package_keeps_other_peoples_files(debian):
    vendor = packages.vendor("deb", "1.1.11")
    debian.install_plainly(vendor)
    debian.write(f"{SYSOP}/site.conf", "mine")
    debian.sh(f"rm {SYSOP}/configure.sh")
    assert debian.agent(f"install {by_hash(debian, vendor)} --json").json["action"] == "repair"
    assert debian.sh(f"cat {SYSOP}/site.conf") == "mine"


def test_a_failed_restore_leaves_the_agent_installed_and_running(debian):
    debian.add_nics(1)
    debian.write("/tmp/c.toml", "[nics]\ninclude = ['eth1']\n[link]\nmtu = 4200\n")
    debian.agent("install --config /tmp/c.toml")
    upgrade(debian)
    debian.write(f"{SYSOP}/site.conf", "mine")
    # The original ARP settings cannot be written back.
    refusing = "mount --bind -o ro /proc/sys/net /proc/sys/net; /in/rdma-agent uninstall --restore"
    assert "arp" in debian.run(f"unshare -m sh -c '{refusing}'", 5).err
    debian.assert_runs(NEWER_LISTED)
    assert debian.agent("status --json").json["rollback_to"] == VERSION_LISTED
    assert debian.sh(f"cat {SYSOP}/site.conf") == "mine"
    debian.agent("uninstall --restore")
    assert debian.sh("cat /sys/class/net/eth1/mtu") == "1500"


def test_firmware_that_cannot_be_read_stops_a_migration_unless_accepted(debian):
    mlx5.add_adapters(debian, 1)
    debian.install_plainly(packages.vendor("deb", "1.1.11"))
    debian.sh("rm /usr/bin/mlxreg")
    said = debian.agent("install", 1).err
    assert "eth1" in said and "--accept-programmable-cc" in said
    debian.assert_runs("1.1.11-0")
    debian.agent("install --accept-programmable-cc --settle 0")


def test_an_old_fault_neither_blocks_an_upgrade_nor_hides_a_new_one(debian):
    mlx5.add_adapters(debian, 1)
    one_is_missing = "[nics]\ninclude = ['eth1']\nexpect = 2\n"
    debian.write(CONFIG, one_is_missing)
    debian.agent("install")
    debian.write("/tmp/c.toml", f"{one_is_missing}[qos]\npfc = [3]\n")
    assert "qos." in upgrade(debian, "--config /tmp/c.toml", 4).err
    debian.write("/tmp/c.toml", f"{one_is_missing}[link]\nmtu = 9000\n")
    assert "nics.count" in upgrade(debian, "--config /tmp/c.toml").out
    assert debian.version() == NEWER_LISTED


def test_a_stopped_service_stays_so_and_removal_leaves_the_network_and_the_records(debian):
    debian.add_nics(1)
    debian.write(CONFIG, "[nics]\ninclude = ['eth1']\n[link]\nmtu = 4200\n")
    debian.agent("install")
    show = "ip -o link | cut -d' ' -f2,5; ip rule; ip -4 route show table all; sysctl net.ipv4.conf.all"
    network = debian.sh(show)
    assert "4200" in network
    debian.sh(f"systemctl stop {UNIT}")
    upgrade(debian)
    assert debian.unit() == "inactive (dead) enabled"
    debian.write(f"{STATE}/trust.json", "the root")
    debian.agent("uninstall")
    assert debian.sh(show) == network
    assert "4200" in debian.sh(f"cat {CONFIG}") and debian.sh(f"cat {STATE}/trust.json") == "the root"
    assert debian.agent("history --json").json["entries"][-1]["what"] == "uninstall"


def test_a_hook_that_does_more_than_restart_the_old_unit_is_left(debian):
    hook = "/etc/networkd-dispatcher/routable.d/50-ifup-hooks"
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.write(hook, "#!/bin/sh\nsystemctl restart rdma-agent.service\nip route flush cache\n", "755")
    assert "edit it by hand" in debian.agent("install --settle 0").out
    debian.agent("uninstall --purge")
    assert debian.exists(hook)


def test_a_rejected_configuration_leaves_no_setting_behind(debian):
    debian.add_nics(1)
    debian.write(CONFIG, "[nics]\ninclude = ['eth1']\n")
    debian.agent("install")
    debian.write("/tmp/c.toml", "[nics]\ninclude = ['eth1']\nexpect = 2\n[link]\nmtu = 9000\n")
    assert "nics.count" in upgrade(debian, "--config /tmp/c.toml", 4).err
    changes = [(entry["what"], entry["to"]) for entry in debian.agent("history --json").json["entries"]]
    assert ("link.mtu", "9000") in changes
    assert debian.sh("cat /sys/class/net/eth1/mtu") == "1500"
    debian.assert_runs(VERSION_LISTED)


def test_a_dpkg_that_refuses_every_package_leaves_the_agent_untouched(debian):
    debian.agent("install")
    pid = debian.main_pid()
    debian.sh("echo root retired 2755 /usr/bin/retired >>/var/lib/dpkg/statoverride")
    said = upgrade(debian, code=4).err
    assert said.count("unknown system group") == 1
    assert re.search(r"^error: .*dpkg failed.*\n( +\S.*\n)+state: .*active \(running\)\n hint: ", said, re.MULTILINE)
    debian.assert_runs(VERSION_LISTED)
    assert debian.main_pid() == pid
    assert debian.sh("dpkg --get-selections rdma-agent").split() == ["rdma-agent", "install"]


def test_an_immutable_program_is_named_and_nothing_changes(host):
    host.agent("install")
    pid = host.main_pid()
    host.pin("/usr/bin/rdma-agent")
    assert "/usr/bin/rdma-agent" in upgrade(host, code=1).err
    assert "/usr/bin/rdma-agent" in host.agent("uninstall", 1).err
    host.assert_runs(VERSION_LISTED)
    assert host.main_pid() == pid


def test_a_rollback_does_not_rewrite_an_equal_file(host):
    host.agent("install --recipe lossy")
    host.pin(CONFIG)
    upgrade(host)
    host.agent("rollback")
    host.assert_runs(VERSION_LISTED)


def test_an_upgrade_with_no_room_for_its_configuration_keeps_the_service(host):
    host.sh("mkdir /etc/rdma-agent; mount -t tmpfs -o size=16k small /etc/rdma-agent")
    host.agent("install --recipe lossy")
    host.run("cat /dev/zero >/etc/rdma-agent/filler", 1)
    assert "No space" in upgrade(host, "--recipe lossless", 4).err
    host.assert_runs(VERSION_LISTED)


def test_the_copy_that_outlives_a_rollback_to_the_vendor_runs(host):
    host.sh(f"mkdir {STATE}; mount -t tmpfs -o noexec state {STATE}")
    host.install_plainly(packages.vendor(host.format, "1.1.11"))
    host.agent("install --settle 0")
    copy = re.search(r"a copy is kept at (\S+)\.", host.sh("rdma-agent rollback"))[1]
    host.sh(f"{copy} uninstall --purge")
    assert not host.exists("/usr/libexec/rdma-agent")


def test_status_says_that_an_upgrade_was_interrupted(debian):
    debian.agent("install")
    newer = by_hash(debian, packages.ours("deb", NEWER))
    installer = debian.spawn(f"echo $$; exec /in/rdma-agent upgrade {newer} --settle 1h")
    pid = installer.stdout.readline()
    eventually(lambda: debian.version() == NEWER_LISTED)
    debian.sh(f"kill -9 {pid}")
    installer.wait()
    said = debian.agent("status", 1).out
    assert "interrupted" in said and "another tool" not in said
    assert debian.agent("status --json", 1).json["rollback_to"] == VERSION_LISTED
