"""Upgrades, rollback and migration from the vendor's packages."""

import time

import pytest

from lab import (
    CHECKER,
    CONFIG,
    LEGACY_UNIT,
    NEWER,
    NEWER_LISTED,
    STATE,
    SYSOP,
    UNIT,
    VERSION,
    VERSION_LISTED,
    mlx5,
    packages,
)
from lab.host import eventually
from lab.packages import Repository, by_hash

HOOK = "/etc/networkd-dispatcher/routable.d/50-ifup-hooks"
NETWORK = "ip -o link | cut -d' ' -f2,5; ip rule; ip -4 route show table all; sysctl net.ipv4.conf.all"


def upgrade(host, package, options="", code=0):
    return host.agent(f"upgrade {by_hash(host, package)} --settle 1s {options}", code)


def test_rollback_restores_version_and_configuration_offline_after_expiry(host, tmp_path, serve):
    repository = Repository(tmp_path, packages.ours(host.format))
    mirror = serve(host, repository.dir)
    host.agent(f"install {repository.flags(mirror)} --recipe lossy")
    assert "first" in host.agent("rollback", 1).err
    old = repository.copy("old")
    repository.do("add", packages.ours(host.format, NEWER))
    host.agent("upgrade --recipe lossless --settle 0")
    repository.do("refresh", "--expires", "0s")
    mirror.requests.clear()

    assert "displaced-config.toml" in host.run("rdma-agent rollback").out
    host.assert_runs(VERSION_LISTED)
    assert "lossy" in host.sh(f"cat {CONFIG}") and mirror.requests == []
    assert host.agent("rollback --json").json["changed"] is False
    mirror.folder = old
    assert "older than" in host.agent("upgrade", 6).err
    entries = host.agent("history --json").json["entries"]
    done = [(entry["what"], entry["to"]) for entry in entries if entry["kind"] != "configuration"]
    assert done == [("install", VERSION_LISTED), ("upgrade", NEWER_LISTED), ("rollback", VERSION_LISTED)]


def test_a_refused_package_that_a_rollback_needs_stays_in_the_cache(debian):
    old = packages.vendor("deb", "1.1.10")
    debian.agent(f"install {by_hash(debian, old)} --settle 0")
    upgrade(debian, packages.vendor("deb", "1.1.11"))
    assert "was asked for" in debian.agent(f"install 1.0.2 {by_hash(debian, old)}", 2).err
    debian.agent("rollback")
    debian.assert_runs("1.1.10-0")


def test_the_way_back_from_a_downgrade_retires_the_old_unit(host):
    host.agent("install")
    upgrade(host, packages.vendor(host.format, "1.0.2"), "--allow-downgrade")
    assert host.unit(LEGACY_UNIT) == "active (exited) enabled"
    host.agent("rollback")
    host.assert_runs(VERSION_LISTED)
    assert host.unit(LEGACY_UNIT) == "inactive (dead)"
    assert host.sh(f"find /etc/systemd/system -name {LEGACY_UNIT}") == ""


def test_downgrades_and_withdrawn_versions_need_a_flag(debian, tmp_path, serve):
    repository = Repository(tmp_path, packages.ours("deb"), packages.ours("deb", NEWER))
    debian.agent(f"install {repository.flags(serve(debian, repository.dir))}")
    assert "--allow-downgrade" in debian.agent(f"install {VERSION}", 1).err
    repository.do("yank", NEWER)
    assert "withdrawn" in debian.agent("upgrade").err
    debian.agent("upgrade --allow-downgrade --settle 0")
    debian.assert_runs(VERSION_LISTED)
    assert "--allow-yanked" in debian.agent("rollback", 1).err


@pytest.mark.parametrize("fault", ["crash", "late-crash", "check", "script"])
@pytest.mark.parametrize("old", [VERSION_LISTED, "1.1.11-0"])
def test_a_bad_release_is_rolled_back(host, fault, old):
    host.install_plainly(
        packages.ours(host.format) if old == VERSION_LISTED else packages.vendor(host.format, "1.1.11")
    )
    host.write(f"{SYSOP}/site.conf", "mine")
    said = upgrade(host, packages.broken(host.format, fault), "--recipe lossy", code=4).err
    assert f"went back to {old}" in said
    host.assert_runs(old)
    assert host.sh(f"cat {SYSOP}/site.conf") == "mine" and not host.exists(CONFIG)


def test_failed_upgrades_in_a_row_fill_no_disk_and_trip_no_start_limit(debian):
    debian.install_plainly(packages.vendor("deb", "1.1.10"))
    for _ in range(8):
        debian.agent(f"upgrade {by_hash(debian, packages.broken('deb', 'check'))} --settle 0", 4)
    debian.assert_runs("1.1.10-0")
    assert len(debian.sh(f"find {STATE}/cache {STATE}/backups -type f").split()) <= 4


@pytest.mark.parametrize("old", ["ours", "vendor"])
@pytest.mark.parametrize(
    ("command", "state"),
    [
        ("disable --now", "inactive (dead) disabled"),
        ("mask --now", "inactive (dead) masked"),
        ("disable", "active (running) disabled"),
    ],
)
def test_the_operators_choice_about_the_unit_is_respected(host, old, command, state):
    host.install_plainly(packages.ours(host.format) if old == "ours" else packages.vendor(host.format, "1.1.11"))
    host.sh(f"systemctl {command} {UNIT}")
    host.agent(f"upgrade {by_hash(host, packages.ours(host.format, NEWER))} --settle 0")
    assert (host.version(), host.unit()) == (NEWER_LISTED, state)


def test_a_hold_is_respected(host):
    host.agent("install")
    if host.format == "deb":
        host.sh("echo rdma-agent hold | dpkg --set-selections")
    else:
        host.write("/etc/dnf/plugins/versionlock.list", f"# Added\nrdma-agent-0:{VERSION_LISTED}.*\n")
    assert "held" in upgrade(host, packages.ours(host.format, NEWER), code=1).err
    host.assert_runs(VERSION_LISTED)


@pytest.mark.parametrize("version", ["1.0.2", "1.1.10", "1.1.11"])
def test_each_vendor_version_migrates_and_comes_back(host, version):
    mlx5.add_adapters(host, 2)
    host.install_plainly(packages.vendor(host.format, version))
    host.write(f"{SYSOP}/site.conf", "mine")
    host.write("/run/nvidia-topologyd/virtualTopology.xml", '<system version="1"></system>')
    network, files = host.sh(NETWORK), host.files()
    assert "link.mtu = 4200" in host.agent("install --dry-run").out
    assert host.files() == files

    outcome = host.agent("install --settle 0 --json").json
    assert outcome["action"] == "migrate" and "link.mtu = 4200" in outcome["migration"]["carried_over"]
    host.assert_runs(VERSION_LISTED)
    assert host.sh(NETWORK) == network
    assert host.unit(LEGACY_UNIT) == "inactive (dead)"
    assert host.sh(f"cat {SYSOP}/site.conf /run/nvidia-topologyd/*.xml") == 'mine<system version="1"></system>'
    assert "configure.sh" in host.sh(f"tar -tf {outcome['backup']}")

    assert f"{STATE}/rdma-agent" in host.run("rdma-agent rollback").out
    assert host.version() == f"{version}-0" and not host.exists(CONFIG)
    if version == "1.0.2":
        assert (host.unit(LEGACY_UNIT), host.unit()) == ("active (exited) enabled", "inactive (dead)")
    else:
        host.assert_runs(f"{version}-0")
    status = host.run(f"{STATE}/rdma-agent status", 1 if version == "1.0.2" else 0).out
    assert "the vendor's" in status and ("reboot" in status) == (version == "1.0.2")


def test_vendor_versions_upgrade_among_themselves(host):
    host.install_plainly(packages.vendor(host.format, "1.0.2"))
    for version, options in [("1.1.11", ""), ("1.1.10", "--allow-downgrade"), ("1.1.11", "")]:
        upgrade(host, packages.vendor(host.format, version), options)
        host.assert_runs(f"{version}-0")
        assert version in host.sh(CHECKER) and host.unit(LEGACY_UNIT) == "inactive (dead)"


def test_a_plain_upgrade_survives_the_vendors_removal_script(host):
    host.install_plainly(packages.vendor(host.format, "1.1.11"))
    host.install_plainly(packages.ours(host.format))
    host.assert_runs(VERSION_LISTED)


def test_the_hook_is_retired_and_what_gives_addresses_is_left(debian):
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.write(HOOK, f"#!/bin/sh\nsystemctl restart {LEGACY_UNIT}\n", "755")
    debian.write("/etc/rc.local", "#!/bin/sh\ndhclient eth1\n")
    debian.sh("ln -s /dev/null /etc/systemd/network/10-netplan-eth1.network")
    migration = debian.agent("install --settle 0 --json").json["migration"]
    assert migration["retired"] == [LEGACY_UNIT, HOOK] and len(migration["left_alone"]) == 2
    assert not debian.exists(HOOK) and debian.exists("/etc/systemd/network/10-netplan-eth1.network")
    debian.agent("rollback")
    assert debian.succeeds(f"test -x {HOOK}")


def test_a_unit_of_the_same_name_that_no_package_owns_is_left_running(debian):
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.write(f"/etc/systemd/system/{LEGACY_UNIT}", "[Service]\nExecStart=/bin/sleep infinity\n" + packages.INSTALL)
    debian.sh(f"systemctl daemon-reload; systemctl reenable {LEGACY_UNIT}; systemctl restart {LEGACY_UNIT}")
    assert "does not own it" in debian.agent("install --settle 0").out
    debian.agent("uninstall --purge")
    assert debian.unit(LEGACY_UNIT) == "active (running) enabled"


def test_a_given_configuration_wins_and_the_differences_are_shown(debian):
    mlx5.add_adapters(debian, 1)
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.write(CONFIG, "[link]\nmtu = 9000\n")
    assert "eth1 link.mtu: 4200 becomes 9000" in debian.agent("install --settle 0").out
    assert debian.sh("cat /sys/class/net/eth1/mtu") == "9000"


def test_capture_waits_for_the_one_shot_to_finish(debian):
    mlx5.add_adapters(debian, 1)
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.sh(f"ip link set eth1 mtu 1500; ip addr flush eth1; systemctl restart --no-block {LEGACY_UNIT}")
    assert "still starting" in debian.agent("install --wait 1s", 75).err
    installer = debian.spawn("/in/rdma-agent install --settle 0")
    eventually(lambda: "waiting for" in installer.stdout.readline())
    debian.sh("ip addr add 10.1.0.2/24 dev eth1")
    assert installer.wait() == 0 and "mtu = 4200" in debian.sh(f"cat {CONFIG}")


@pytest.mark.parametrize("flag", ["", "--import-scripts"])
def test_without_live_state_the_scripts_are_read_and_never_run(debian, flag):
    debian.sh("touch /etc/fail-one-shot")
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.write(
        f"{SYSOP}/site.sh", "touch /tmp/ran\nTOS=106\ncma_roce_tos -d mlx5_1 -t $TOS\nmlnx_qos -i eth1 --pfc $(pick)\n"
    )
    migration = debian.agent(f"install --settle 0 --json {flag}").json["migration"]
    assert "dscp = 26" in debian.sh(f"cat {STATE}/proposed-config.toml")
    assert any("$(pick)" in line["text"] for line in migration["not_understood"])
    assert debian.exists(CONFIG) == bool(flag) and not debian.exists("/tmp/ran")


def test_a_programmable_algorithm_stops_the_migration_unless_accepted(debian):
    mlx5.add_adapters(debian, 1)
    mlx5.set_firmware(debian, 1, programmable=1, slot0=1, slot15=0)
    debian.install_plainly(packages.vendor("deb", "1.1.11"))
    assert "--accept-programmable-cc" in debian.agent("install", 1).err
    debian.assert_runs("1.1.11-0")
    debian.agent("install --accept-programmable-cc --settle 0")
    assert mlx5.firmware(debian, 1, "slot0") == "1" and not debian.exists("/run/mlx/writes")


def test_an_upgrade_writes_nothing_to_a_correct_network(debian):
    mlx5.add_adapters(debian, 2)
    debian.write("/tmp/c.toml", "[link]\nmtu = 4200\n[routing]\ngateway = 'first-host'\n")
    debian.agent("install --config /tmp/c.toml")
    time.sleep(2)
    # Neighbours are left out, since the agent asks for its gateways' link addresses.
    monitor = debian.spawn("timeout 60 ip -4 monitor link address route rule netconf & read; kill $!")
    upgrade(debian, packages.ours("deb", NEWER))
    assert monitor.communicate("\n")[0] == ""


@pytest.mark.parametrize("way", ["our command", "the package manager"])
def test_the_vendors_settings_and_its_pairing_of_gpus_outlive_a_boot(host, way):
    mlx5.add_adapters(host, 2)
    gpus, topology = ["0000:20:00.0", "0000:21:00.0"], "/run/nvidia-topologyd/virtualTopology.xml"
    for gpu in gpus:
        mlx5.add_device(host, gpu, "0x10de", "0x2330", "0x030200")
    # A VM has every device on the root bus.
    host.sh("cd /sys/bus/fake/pci0000:00; mv 0000:00:01.0/* .; rmdir 0000:00:01.0; ln -s . 0000:00:01.0")
    assert host.agent("topo --json").json["locality"] == "unknown"
    host.install_plainly(packages.vendor(host.format, "1.1.11"))
    switch = '<pci busid="ffff:ff:0{}.0"><pci busid="{}" class="0x030200"/><pci busid="{}" class="0x020000"/></pci>'
    crossed = "".join(switch.format(n + 1, gpu, mlx5.address(2 - n)) for n, gpu in enumerate(gpus))
    host.write(topology, f'<system version="1"><cpu numaid="0">{crossed}</cpu></system>')
    if way == "our command":
        host.agent("install --settle 0")
    else:
        host.install_plainly(packages.ours(host.format))
    host.sh(f"systemctl stop {UNIT}; rm {topology}; ip link set eth1 mtu 1500; systemctl start {UNIT}")
    assert host.sh("cat /sys/class/net/eth1/mtu") == "4200" and gpus[1] in host.sh(f"cat {topology}")
    assert [pair["best_nics"] for pair in host.agent("topo --json").json["pairs"]] == [["mlx5_2"], ["mlx5_1"]]
