"""Hosts follow a signed channel through waves, a pause and a yank, with nobody logging in."""

import json
import time

import pytest

from lab import NEWER, NEWER_LISTED, NEWEST, NEWEST_LISTED, STATE, VERSION, VERSION_LISTED, packages
from lab.changes import add_rails, mtu
from lab.host import agent, eventually
from lab.packages import bad, ours

TIMER, LOOK = "rdma-agent-update.timer", "rdma-agent-update.service"
NOBODY = "0.00001%"
QUICK = "[Timer]\nOnActiveSec=1\nOnUnitInactiveSec=1\nRandomizedDelaySec=0\n"


def channel(host):
    return host.agent("status --json", None).json["channel"]


def audited(host):
    reply = host.sh("/in/rdma-agent fleet probe | sh")
    return agent("fleet", "report", "--json", "--target", VERSION, input=reply, code=None).json["hosts"][0]


def look(host, works=True):
    assert host.succeeds(f"systemctl start {LOOK}") == works, host.sh(f"journalctl -u {LOOK} -n 20")
    return channel(host)


@pytest.fixture
def site(tmp_path):
    def make(package_format, *more):
        repository = packages.Repository(tmp_path, ours(package_format), *more)
        repository.do("release", "stable", VERSION)
        return repository

    return make


def follow(host, repository, serve, flags=""):
    mirror = serve(host, repository.dir)
    host.agent(f"install --channel stable --follow {repository.flags(mirror)} {flags}")
    return mirror


def test_the_timer_takes_a_host_through_a_wave_a_pause_and_a_yank(host, site, serve):
    repository = site(host.format, ours(host.format, NEWER))
    repository.do("release", "stable", NEWER, "--waves", f"{NOBODY},100%@12s")
    repository.do("pause", "stable")
    paused = time.monotonic()
    host.write(f"/etc/systemd/system/{TIMER}.d/quick.conf", QUICK)
    follow(host, repository, serve)
    assert host.version() == VERSION_LISTED and channel(host)["waiting"] == f"{NEWER} is paused"
    time.sleep(max(0, paused + 13 - time.monotonic()))

    repository.do("resume", "stable")
    eventually(lambda: channel(host)["until"])
    found = audited(host)
    assert (host.version(), found["upgrade"], found["channel"]) == (VERSION_LISTED, "waiting", "stable")
    assert channel(host)["until"] in found["upgrade_note"]
    eventually(lambda: host.agent("status --json", None).json["trial"], 60)
    assert host.version() == NEWER_LISTED

    assert repository.do("yank", NEWER, "--json").json["channels"][0]["releases"][-1]["version"] == VERSION
    eventually(lambda: host.version() == VERSION_LISTED, 60)
    host.agent("uninstall")
    assert host.sh("ls /etc/systemd/system /etc/systemd/system/*.wants | grep rdma") == f"{TIMER}.d"
    assert not host.exists("/usr/libexec/rdma-agent") and not host.exists(f"{STATE}/channel.json")


def test_a_follower_waits_for_a_hold_and_a_trial_and_skips_what_failed_or_was_left(debian, site, serve):
    bad_ones = bad("deb", "recipe", "2.7.0"), bad("deb", "no-start", "2.8.0")
    repository = site("deb", ours("deb", NEWER), ours("deb", NEWEST), *bad_ones)
    add_rails(debian).write("/tmp/r.toml", "recipe = 'lossless'\nunmanaged = ['qos', 'congestion']\n")
    follow(debian, repository, serve, "--config /tmp/r.toml")
    repository.do("release", "stable", "2.7.0")
    assert "would change eth1 link.mtu" in look(debian, works=False)["error"] and mtu(debian) == 4200
    repository.do("yank", "2.7.0")

    repository.do("release", "stable", "2.8.0")
    look(debian, works=False)
    assert "2.8.0 has failed here" in look(debian)["waiting"]

    repository.do("release", "stable", NEWER)
    debian.sh("echo rdma-agent hold | dpkg --set-selections")
    assert "is held" in look(debian)["waiting"]
    debian.sh("echo rdma-agent install | dpkg --set-selections")
    look(debian)
    repository.do("release", "stable", NEWEST)
    assert "on trial" in look(debian)["waiting"] and debian.version() == NEWER_LISTED
    debian.sh("rdma-agent upgrade --settle 0; rdma-agent rollback")
    assert "rolled back" in look(debian)["waiting"] and debian.version() == NEWER_LISTED

    debian.sh("rdma-agent unfollow")
    assert not channel(debian)["follows"] and debian.unit(TIMER) == "inactive (dead)"
    debian.sh("rdma-agent unfollow --forget; rdma-agent upgrade --settle 0")
    assert channel(debian) is None and debian.version() == NEWEST_LISTED


def test_a_look_is_cheap_and_a_replay_an_outage_and_an_expiry_show(debian, site, serve):
    repository = site("deb")
    old, mirror = repository.copy("old"), follow(debian, repository, serve)
    repository.do("pause", "stable")
    look(debian)
    mirror.requests.clear()
    look(debian)
    assert [path for _, path, _ in mirror.requests] == ["/metadata/2.root.json", "/metadata/timestamp.json"]

    mirror.folder = old
    assert "older than version" in look(debian, works=False)["error"]
    mirror.folder = repository.dir
    repository.do("refresh", "--expires", "1s")
    time.sleep(2)
    assert "expired" in look(debian, works=False)["error"] and "expired" in audited(debian)["channel_error"]
    repository.do("refresh")
    assert look(debian)["error"] is None
    mirror.special[".json"] = lambda request: request.send(503)
    debian.run("rdma-agent upgrade --retry-for 0", 75)
    assert "503" in debian.agent("status", None).out and audited(debian)["upgrade"] == "waiting"

    debian.sh("dpkg -r rdma-agent")
    assert debian.unit(TIMER) == "inactive (dead)" and not debian.exists("/usr/libexec/rdma-agent")


def test_the_release_uses_a_repository_with_channels_and_its_host_can_follow(debian, released, tmp_path, serve):
    repository = packages.Repository(tmp_path, released.package("deb"), ours("deb"))
    repository.do("release", "stable", released.version)
    flags = repository.flags(serve(debian, repository.dir))
    debian.sh(f"{released.on(debian)} install {released.version} {flags}")
    debian.agent("install --channel stable --follow")
    repository.do("release", "stable", VERSION)
    look(debian)
    debian.assert_runs(VERSION_LISTED)


def test_a_proxy_reaches_the_timer_and_no_other_user(debian, site, serve):
    repository = site("deb")
    proxy = serve(debian, repository.dir)
    address = proxy.url.replace("//", '//user:se$r"et@')
    flags = f"--repo http://mirror.invalid --trust-sha256 {packages.sha256(repository.root)} --proxy '{address}'"
    debian.agent(f"install --channel stable --follow {flags}")
    look(debian)
    assert len({headers["Proxy-Authorization"] for _, _, headers in proxy.requests}) == 1
    assert not debian.run(
        f"find {STATE} /etc/systemd -type f -perm -o=r | xargs grep -lE 'user:se|se.r..?et'", None
    ).out


def test_a_publishers_slips_are_named(site):
    repository = site("deb")
    assert "is not in" in repository.do("release", "stable", "9.9.9", code=1).err
    assert "it has stable" in repository.do("pause", "stabel", code=1).err
    assert "larger share" in repository.do("release", "stable", VERSION, "--waves", "50%,10%@1h", code=2).err
    (file,) = repository.dir.glob("targets/*.channel-stable.json")
    assert json.loads(file.read_text()) == repository.do("release", "Stable", VERSION, "--json").json["channel"]
    assert "new hosts get nothing" in repository.do("yank", VERSION).out
    assert "stays withdrawn" in repository.do("add", ours("deb"), ours("deb", NEWER)).err
    assert "has been withdrawn" in repository.do("release", "stable", VERSION, code=1).err
