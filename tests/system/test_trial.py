"""Bad releases are refused by the rehearsal or taken back by the trial, and good ones stay."""

import csv
import json

import pytest

from lab import CONFIG, NEWER, NEWER_LISTED, NEWEST, STATE, UNIT, VERSION, VERSION_LISTED, packages
from lab.changes import add_rails, mtu
from lab.host import agent, eventually
from lab.packages import bad, by_hash, ours

WATCHER = "rdma-agent-trial.service"
RECIPE = "recipe = 'lossless'\nunmanaged = ['qos', 'congestion']\nrouting.gateway = 'first-host'\n"
METRICS = "/var/lib/metrics/rdma.prom"


def status(host):
    return host.agent("status --json", None).json


def upgrade(host, package, flags="", code=0):
    return host.run(f"rdma-agent upgrade {by_hash(host, package)} --settle 0 {flags}", code)


def audited(host, *flags, code=1):
    reply = host.sh("/in/rdma-agent fleet probe | sh")
    return agent("fleet", "report", "--json", "--target", *flags, input=reply, code=code).json["hosts"][0]


def assert_no_watcher(host):
    eventually(lambda: host.unit(WATCHER) == "inactive (dead)")
    assert not host.exists(f"{STATE}/trial.json") and not host.exists("/usr/libexec/rdma-agent/watcher")


def assert_taken_back(host, reason, seconds=60):
    eventually(lambda: status(host)["failed_versions"], seconds)
    assert_no_watcher(host)
    host.assert_runs(VERSION_LISTED)
    assert reason in status(host)["failed_versions"][0]["reason"] and status(host)["healthy"]


@pytest.fixture
def tuned(host):
    add_rails(host).write("/tmp/recipe.toml", RECIPE)
    host.agent("install --config /tmp/recipe.toml")
    return host


def test_the_rehearsal_refuses_with_nothing_changed_where_nothing_may_run_from_var_or_tmp(tuned):
    tuned.sh("for d in /tmp /var; do mount --rbind $d $d; mount -o remount,bind,noexec $d; done")
    # dpkg cannot work without its scripts.
    tuned.sh("d=/var/lib/dpkg; mkdir -p $d; mount --bind $d $d; mount -o remount,bind,exec $d")
    before = tuned.main_pid(), tuned.sh(f"cat {STATE}/journal.json")
    for fault, words in (
        ("cannot-run", "cannot run on this host"),
        ("refusal", "refuses the configuration"),
        ("recipe", "eth1 link.mtu from 4200 to 4300"),
    ):
        assert words in upgrade(tuned, bad(tuned.format, fault), code=1).err
    assert (tuned.main_pid(), tuned.sh(f"cat {STATE}/journal.json")) == before and mtu(tuned) == 4200

    changed = bad(tuned.format, "recipe")
    planned = upgrade(tuned, changed, "--dry-run --accept-changes --json").json["items"]
    assert [(item["nic"], item["wanted"][:4]) for item in planned] == [("eth1", "4300"), ("eth2", "4300")]
    upgrade(tuned, changed, "--accept-changes")
    assert mtu(tuned) == 4300
    tuned.sh("rdma-agent rollback")
    assert mtu(tuned) == 4200
    assert_no_watcher(tuned)


def test_drift_and_what_was_asked_for_need_no_flag(node):
    node.sh(f"systemctl stop {UNIT}; ip rule del from 10.1.0.2; sysctl -qw net.ipv4.conf.all.arp_ignore=0")
    upgrade(node, ours("deb", NEWER))
    node.sh(f"systemctl start {UNIT}")
    upgrade(node, ours("deb", NEWEST), "--config /in/good.toml")
    assert mtu(node) == 4200


def test_a_release_that_does_not_start_or_keeps_crashing_is_taken_back_and_remembered(host, tmp_path):
    releases = ours(host.format), bad(host.format, "no-start", "2.8.0"), bad(host.format, "crash")
    site = host.put(packages.Repository(tmp_path, *releases).dir)
    host.write(CONFIG, f"service.prometheus_textfile = '{METRICS}'\n")
    host.agent(f"install {VERSION} --repo {site} --trust {site}/metadata/1.root.json")
    assert host.run("rdma-agent upgrade --settle 0 --json").json["trial"]["version"] == "2.9.0-0"
    assert audited(host, "2.9.0", code=None)["upgrade"] == "on-trial"
    assert_taken_back(host, "crashed 3 times")
    found = audited(host, VERSION, code=0)
    assert (found["upgrade"], found["signed"], found["root_version"]) == ("rolled-back", True, 1)
    assert found["package_sha256"] == packages.sha256(releases[0]) and "crashed" in found["upgrade_note"]
    eventually(lambda: host.succeeds(f"grep -q '^rdma_agent_rolled_back_timestamp_seconds [1-9]' {METRICS}"))
    entries = host.agent("history --json").json["entries"]
    assert [entry["by"] for entry in entries if entry["what"] == "rollback"] == [WATCHER]

    assert "2.8.0" in host.run("rdma-agent upgrade", 4).err
    assert "2.9.0-0 has failed here" in host.sh("rdma-agent upgrade") and host.version() == VERSION_LISTED
    host.sh("rdma-agent upgrade 2.9.0 --settle 0")


def test_a_release_that_hangs_is_taken_back(host):
    host.agent("install")
    upgrade(host, bad(host.format, "hang"), "--trial 10s")
    assert_taken_back(host, "hung", 120)


@pytest.mark.parametrize("image", ["debian12", "rpm"])
@pytest.mark.parametrize("seconds", [4, 60])
def test_a_trial_goes_on_after_a_reboot(prepare, request, image, seconds):
    if seconds == 60:
        request.getfixturevalue("full")
    host = prepare(image).start(on_disk=True)
    host.agent("install")
    upgrade(host, bad(host.format, "crash", seconds=seconds))
    assert_taken_back(host.reboot(), "crashed", 60 + 4 * seconds)


def test_a_good_release_survives_a_pulled_cable_restarts_and_a_reboot(prepare):
    host = add_rails(prepare().start(on_disk=True))
    host.agent("install --config /in/old.toml")
    upgrade(host, ours("deb", NEWER), "--trial 12s")
    host.sh(f"ip -n switch link set peer1 down; for n in 1 2 3 4; do systemctl restart {UNIT}; sleep 0.5; done")
    assert status(host.reboot())["trial"]["failure"] is None
    assert_no_watcher(host)
    assert host.version() == NEWER_LISTED and status(host)["failed_versions"] == []


@pytest.mark.parametrize("command", ["rdma-agent uninstall", "dpkg -r rdma-agent", "dpkg -i {}", "{upgrade} --trial 0"])
def test_no_watcher_outlives_its_release(debian, command):
    debian.agent("install")
    upgrade(debian, ours("deb", NEWER))
    assert debian.unit(WATCHER) == "active (running) enabled"
    newest = ours("deb", NEWEST)
    debian.sh(command.format(debian.put(newest), upgrade=f"rdma-agent upgrade {by_hash(debian, newest)} --settle 0"))
    assert_no_watcher(debian)


def test_rollback_from_leaves_a_host_that_never_had_the_release(debian):
    debian.install_plainly(packages.vendor("deb", "1.0.2"))
    debian.agent("install --settle 0")
    assert not debian.agent(f"rollback --from {NEWER} --json").json["changed"]
    upgrade(debian, ours("deb", NEWER))
    for is_changed in (True, False):
        assert debian.agent(f"rollback --from {NEWER} --json").json["changed"] == is_changed
    debian.assert_runs(VERSION_LISTED)


def test_a_crash_loop_outside_a_trial_shows_everywhere(debian):
    debian.write(CONFIG, f"service.prometheus_textfile = '{METRICS}'\n")
    debian.agent("install")
    for _ in range(3):
        pid = debian.main_pid()
        debian.sh(f"kill -ABRT {pid}")
        eventually(lambda old=pid: debian.main_pid() not in (0, old) and "running" in debian.unit())
    assert (status(debian)["restarts"], status(debian)["healthy"]) == (3, False)
    assert "crashed 3 times" in debian.agent("check").out and "crashed 3 times" in debian.agent("doctor", None).out
    assert "restarted" in debian.agent("history").out and "restarts_last_hour 3" in debian.sh(f"cat {METRICS}")
    assert (audited(debian, VERSION)["verdict"], audited(debian, VERSION)["restarts"]) == ("unhealthy", 3)


def test_a_changed_binary_is_reported_and_repaired(host):
    host.agent("install")
    host.sh("cp /usr/bin/rdma-agent /usr/bin/copy; echo >>/usr/bin/copy; mv /usr/bin/copy /usr/bin/rdma-agent")
    assert "has been changed" in audited(host, VERSION)["cause"] and "has been changed" in host.agent("status", 1).out
    assert host.run("rdma-agent install --json").json["action"] == "repair"
    host.sh("cmp /in/rdma-agent /usr/bin/rdma-agent; rdma-agent status")


def test_a_withdrawn_version_fails_the_audit_and_no_rehearsal_blocks_the_way_off(debian, tmp_path):
    repository = packages.Repository(tmp_path, ours("deb", NEWER), ours("deb", NEWEST), bad("deb", "recipe", VERSION))
    (tmp_path / "gpu.toml").write_text(RECIPE)
    repository.do("add", tmp_path / "gpu.toml")
    site = add_rails(debian).put(repository.dir)
    installed = debian.agent(f"install {NEWER} --repo {site} --trust {site}/metadata/1.root.json --config repo:gpu")
    assert f"downloaded {site}" in installed.err and "repo:gpu" in debian.agent("config generations").out
    debian.agent("upgrade --settle 0 --trial 0")
    assert audited(debian, f"={NEWER}")["verdict"] == "ahead"

    for version in (NEWER, NEWEST):
        repository.do("yank", version)
    assert audited(debian, VERSION, "--repo", repository.dir, "--trust", repository.root)["verdict"] == "withdrawn"
    debian.put(repository.dir)
    debian.agent("versions --remember")
    assert audited(debian, VERSION)["verdict"] == "withdrawn"
    assert (status(debian)["withdrawn"], status(debian)["rollback_to"]) == (True, None)
    debian.agent(f"install {VERSION} --allow-downgrade --settle 0")
    assert mtu(debian) == 4200


def test_a_saved_audit_is_rendered_again_with_all_that_it_holds(node, tmp_path):
    node.write("/run/cloud-init/instance-data.json", json.dumps({"v1": {"region": "north-1"}}, indent=1))
    node.sh("echo rdma-agent hold | dpkg --set-selections")
    saved = agent("fleet", "report", "--json", "--target", VERSION, input=node.sh("rdma-agent fleet probe | sh"))
    again = agent(
        "fleet", "report", "--json", "--csv", tmp_path / "a.csv", "--html", tmp_path / "a.html", input=saved.out
    )
    assert again.json == saved.json and saved.json["regions"] == {"north-1": {"current": 1}}
    (row,) = csv.DictReader((tmp_path / "a.csv").open())
    assert (row["upgrade"], row["signed"], row["distro"]) == ("held", "false", "debian 12")
    page = (tmp_path / "a.html").read_text()
    assert all(row[name] and row[name] in page for name in ("package_sha256", "installed_at", "config.digest"))


def test_a_second_bad_release_does_not_cost_the_good_one(debian):
    debian.agent("install")
    upgrade(debian, bad("deb", "crash", "2.8.0", seconds=5))
    upgrade(debian, bad("deb", "crash", seconds=1))
    eventually(lambda: len(status(debian)["failed_versions"]) == 2, 90)
    assert_taken_back(debian, "crashed")


@pytest.mark.parametrize("way", ["while stopped", "killed"])
def test_no_release_goes_unwatched(debian, way):
    debian.agent("install")
    command = f"rdma-agent upgrade {by_hash(debian, bad('deb', 'crash', seconds=2))} --settle 1h"
    if way == "killed":
        debian.sh(f"{command} >/dev/null 2>&1 & until systemctl -q is-active {WATCHER}; do sleep 0.1; done; kill -9 $!")
    else:
        debian.sh(f"systemctl stop {UNIT}; {command}; systemctl start {UNIT}")
    assert_taken_back(debian, "crashed")


def test_a_stop_during_a_reload_and_a_watchdog_that_is_off_undo_nothing(node):
    node.write(f"/etc/systemd/system/{UNIT}.d/off.conf", "[Service]\nWatchdogSec=0\n")
    upgrade(node, ours("deb", NEWER), "--trial 8s")
    node.sh(f"cp /in/bad.toml {CONFIG}; systemctl reload --no-block {UNIT}; sleep 1; systemctl stop {UNIT}; sleep 2")
    node.sh(f"cp /in/old.toml {CONFIG}; systemctl start {UNIT}")
    assert_no_watcher(node)
    assert node.version() == NEWER_LISTED


def test_a_full_disk_delays_the_way_back_and_status_says_so(debian):
    debian.sh(f"mkdir {STATE}; mount -t tmpfs -o size=100m state {STATE}")
    debian.agent("install")
    upgrade(debian, bad("deb", "crash", seconds=1))
    debian.run(f"cat /dev/zero >{STATE}/filler", 1)
    eventually(lambda: "No space" in (status(debian)["trial"]["obstacle"] or ""), 60)
    debian.sh(f"rm {STATE}/filler")
    assert_taken_back(debian, "crashed")
