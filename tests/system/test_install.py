"""Install and uninstall on hosts with real systemd, dpkg and rpm."""

import pytest

from lab import CHECKER, CONFIG, LEGACY_UNIT, NEWER, NEWER_LISTED, STATE, SYSOP, UNIT, VERSION, VERSION_LISTED, packages
from lab.host import eventually

LOCKS = {"deb": "/var/lib/dpkg/lock-frontend", "rpm": "/var/lib/rpm/.rpm.lock"}
REMOVE = {"deb": "dpkg -r rdma-agent", "rpm": "rpm -e rdma-agent"}
LIST = {"deb": "dpkg -l | grep rdma-agent", "rpm": "rpm -qa | grep rdma-agent"}


def test_the_binary_installs_itself_and_a_purge_leaves_nothing(every_host):
    host, before = every_host, every_host.files()
    assert (
        f"Installed rdma-agent {VERSION_LISTED}"
        in host.run("umask 077; env -i /usr/bin/setsid -w /in/rdma-agent install").out
    )
    host.assert_runs(VERSION_LISTED)
    assert "active (running)" in host.sh(f"systemctl status {UNIT}")
    assert host.sh(CHECKER).endswith("ok: no NIC to manage")
    assert host.sh(f"stat -c %a {STATE} {STATE}/journal.json /run/rdma-agent/status.json").split() == [
        "755",
        "644",
        "644",
    ]
    assert host.sh("cat /proc/sys/net/ipv4/conf/all/arp_ignore") == "0"
    assert "unmanaged" in host.sh("cat /var/log/rdma/rdma_cc_tool.log")
    assert host.run(f"systemd-analyze verify {UNIT} --man=no").text == ""
    status = host.agent("status --json").json
    assert (status["version"], status["source"], status["healthy"]) == (VERSION_LISTED, "this binary", True)

    host.sh("rdma-agent uninstall --purge")
    assert host.files() ^ before == set()
    assert not host.succeeds(LIST[host.format])
    assert host.unit() == "inactive (dead)"
    assert "Nothing to do" in host.agent("uninstall --purge").out
    assert host.agent("status --json", 1).json["installed"] is False


def test_a_second_run_changes_nothing_and_repairs_what_is_missing(host):
    host.agent("install")
    before, pid = host.files(), host.main_pid()
    assert host.agent(f"install {VERSION} --json").json["changed"] is False
    assert (host.files(), host.main_pid()) == (before, pid)

    host.sh(f"rm -r {SYSOP} /usr/bin/rdma-agent")
    assert "missing" in host.agent("status", 1).out
    assert host.agent("install --json").json["action"] == "repair"
    host.assert_runs(VERSION_LISTED)
    host.sh(f"systemctl stop {UNIT}")
    assert host.agent("install --json").json["action"] == "start"
    host.assert_runs(VERSION_LISTED)


def test_plain_package_managers_install_upgrade_and_remove(every_host):
    host = every_host
    host.install_plainly(packages.ours(host.format))
    host.assert_runs(VERSION_LISTED)
    host.write(f"{SYSOP}/site.conf", "mine")
    pid = host.main_pid()
    host.install_plainly(packages.ours(host.format, NEWER))
    host.assert_runs(NEWER_LISTED)
    assert host.main_pid() != pid and host.exists(f"{SYSOP}/site.conf")

    assert f"{STATE}/rescued" in host.sh(REMOVE[host.format])
    assert host.unit() == "inactive (dead)"
    assert not host.exists("/etc/sysop") and not host.sh("find /etc/systemd -name 'rdma*'")
    assert host.sh(f"cat {STATE}/rescued/*/rdma_service/site.conf") == "mine"


def test_uninstall_keeps_the_configuration_and_rescues_other_files(host):
    host.agent("install --recipe lossy")
    host.write(f"{SYSOP}/site.conf", "mine")
    backup = host.agent("uninstall --json").json["backup"]
    assert host.exists(CONFIG) and not host.exists(SYSOP) and not host.succeeds(LIST[host.format])
    host.agent("uninstall --purge")
    assert not host.exists(CONFIG)
    assert host.sh(f"tar -xOf {backup} etc/sysop/rdma_service/site.conf") == "mine"


@pytest.mark.parametrize("version", ["1.0.2", "1.1.10", "1.1.11"])
def test_uninstall_cleans_up_after_a_vendor_package(host, version):
    before = host.files()
    host.install_plainly(packages.vendor(host.format, version))
    host.agent("uninstall --purge")
    assert host.files() ^ before == set()
    assert host.unit() == host.unit(LEGACY_UNIT) == "inactive (dead)"


def test_plans_change_nothing_and_without_root_say_to_use_sudo(debian):
    before = debian.files()
    assert f"Would install rdma-agent {VERSION_LISTED}" in debian.agent("install --recipe lossless --dry-run").out
    debian.shared.chmod(0o755)
    refused = debian.run("setpriv --reuid=65534 /in/rdma-agent install", 1)
    assert "Would install" in refused.out and "sudo" in refused.err
    assert debian.files() == before


def test_bad_requests_leave_the_host_untouched(debian):
    before = debian.files()
    (debian.shared / "bad.toml").write_text("[link]\nmtuu = 9000\n")
    assert "line 2" in debian.agent("install --config /in/bad.toml", 2).err
    assert "lossless" in debian.agent("install --recipe losless", 2).err
    assert "--repo" in debian.agent("install 1.1.11", 2).err
    assert "not installed" in debian.agent("upgrade", 1).err
    assert "deb format" in debian.agent(f"install {packages.by_hash(debian, packages.vendor('rpm', '1.1.10'))}", 2).err
    assert debian.agent("install --if-needed --json").json["action"] == "skip"
    assert debian.files() == before


def test_a_failing_check_is_reported_and_fails_only_on_request(debian):
    (debian.shared / "c.toml").write_text("[nics]\ninclude = ['eth1']\nexpect = 1\n[link]\nmtu = 4200\n")
    assert "nics.count" in debian.agent("install --config /in/c.toml").out
    assert "not healthy" in debian.agent("install --require-healthy", 5).err
    waiting = debian.spawn("rdma-agent check --wait 60s --brief")
    assert "waiting" in waiting.stdout.readline()
    debian.add_nics(1)
    assert waiting.wait() == 0
    debian.agent("install --require-healthy")


def test_a_service_that_will_not_start_needs_a_person(debian):
    debian.write(f"/etc/systemd/system/{UNIT}.d/break.conf", "[Service]\nExecStartPre=/bin/false\n")
    assert "journalctl" in debian.agent("install", 5).err
    assert "not healthy" in debian.agent("status", 1).out


def test_a_new_configuration_is_applied_and_the_old_one_kept(debian):
    debian.add_nics(1)
    debian.agent("install --recipe lossy")
    (debian.shared / "c.toml").write_text("[nics]\ninclude = ['eth1']\n[link]\nmtu = 9000\n")
    assert debian.agent("install --config /in/c.toml --json").json["action"] == "reconfigure"
    assert debian.sh("cat /sys/class/net/eth1/mtu") == "9000"
    assert "lossy" in debian.sh(f"cat {STATE}/backups/displaced-config.toml")


@pytest.mark.parametrize("image", ["debian12", "rpm"])
def test_an_image_build_installs_and_enables(prepare, image):
    host = prepare(image).start(systemd=False)
    assert "systemd is not running" in host.agent("install").out
    assert host.sh(f"systemctl is-enabled {UNIT}") == "enabled"
    host.agent("uninstall --purge")
    assert not host.sh("find /etc /var/lib -name 'rdma*'")


def test_policy_rc_d_is_obeyed(debian):
    debian.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", "755")
    assert "policy-rc.d" in debian.agent("install").out
    assert debian.unit() == "inactive (dead) enabled"


def test_a_held_lock_is_waited_for_and_its_holder_named(host):
    holder = host.hold_lock(LOCKS[host.format])
    assert "python3 (pid" in host.agent("install --wait 1s", 75).err
    assert host.version() is None
    installer = host.spawn("/in/rdma-agent install")
    eventually(lambda: "waiting for python3" in installer.stdout.readline())
    holder.stdin.close()
    assert installer.wait() == 0
    host.assert_runs(VERSION_LISTED)


def test_two_installers_at_once_both_succeed(host):
    installers = [host.spawn("/in/rdma-agent install") for _ in range(2)]
    said = "".join(installer.communicate()[0] for installer in installers)
    assert [installer.returncode for installer in installers] == [0, 0], said
    assert said.count("Installed rdma-agent") == said.count("Nothing to do") == 1
    host.assert_runs(VERSION_LISTED)


def test_damaged_state_never_blocks_uninstall(host):
    host.agent("install --recipe lossy")
    host.sh(f"for name in journal.json trust.json engine.json; do echo '{{' >{STATE}/$name; done; echo = >{CONFIG}")
    assert "journal.json" in host.agent("status").out
    host.agent("uninstall --purge")
    assert host.version() is None and not host.exists(STATE)
