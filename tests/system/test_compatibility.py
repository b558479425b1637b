"""The earlier release's real binary against this tree: each must work with what the other stored."""

import re

import pytest

from lab import CHECKOUT, CONFIG, NEWER, STATE, SYSOP, UNIT, VERSION_LISTED, mlx5, packages
from lab.changes import add_rails, mtu
from lab.host import eventually, local
from lab.packages import by_hash

FORMATS = CHECKOUT / "tests/data/formats"
RAILS = "[link]\nmtu = 4200\n\n[routing]\ngateway = 'first-host'\n"
NETWORK = """
ip -o link | cut -d' ' -f2,5
ip -o -4 address | cut -d'\\' -f1
ip rule; ip -6 rule; ip -4 route show table all
sysctl -a -r 'ipv4.conf.*(arp_|rp_filter|accept_local)'
"""


def network(host):
    """Without the rules and routes by which each release lets the host's other routes have their turn."""
    return [line for line in host.sh(NETWORK).splitlines() if not re.search("^throw |suppress_prefix| iif ", line)]


def transactions(host, binary):
    entries = host.run(f"{binary} history --json").json["entries"]
    return [(entry["what"], entry["to"]) for entry in entries if entry["kind"] == "transaction"]


def assert_reads_the_state(host, binary, version, history):
    """A binary that cannot read a state file says so in a warning, or forgets the source."""
    status = host.run(f"{binary} status --json")
    assert (status.json["version"], status.json["healthy"], status.err) == (version, True, "")
    assert status.json["source"]
    assert transactions(host, binary) == history
    for command in ("plan", "check"):
        items = host.run(f"{binary} {command} --json", None).json["items"]
        # Each release lays out its own tables and rules.
        if host.sh(f"{binary} --version").split()[-1] not in version:
            items = [item for item in items if item["setting"] not in ("routing.routes", "routing.rules")]
        assert items and [item for item in items if item.get("action") or item["status"] == "fail"] == []


@pytest.mark.parametrize("driver", ["released", "this tree"])
def test_the_release_upgrades_to_this_tree_and_back(host, released, driver):
    old, new = released.on(host), "/in/rdma-agent"
    # The binary that did not upgrade has to roll back, from the other's journal and backup.
    upgrades, rolls_back = ("rdma-agent", "rdma-agent") if driver == "released" else (new, old)
    mlx5.add_adapters(host, 2)
    untouched = host.sh(NETWORK)
    host.write("/tmp/rails.toml", RAILS)
    host.run(f"{old} install --config /tmp/rails.toml --require-healthy")
    host.assert_runs(released.listed)
    configured, history = host.sh(NETWORK), [("install", released.listed)]
    assert "eth1@peer1: 4200" in configured and "from 10.1.0.2 lookup" in configured
    assert_reads_the_state(host, new, released.listed, history)
    paths = network(host)

    package = by_hash(host, packages.ours(host.format)) if driver == "released" else ""
    host.run(f"{upgrades} upgrade {package} --settle 1s")
    host.assert_runs(VERSION_LISTED)
    assert network(host) == paths
    # A repair makes the new service write its own records beside the old ones.
    host.sh(f"systemctl stop {UNIT}; ip link set eth2 mtu 1400; rdma-agent apply; systemctl start {UNIT}")
    history.append(("upgrade", VERSION_LISTED))
    for binary in (old, new):
        assert_reads_the_state(host, binary, VERSION_LISTED, history)

    host.run(f"{rolls_back} rollback")
    host.assert_runs(released.listed)
    if rolls_back == old:
        # 2.1.0 takes these rules for another tool's, until a boot clears them.
        host.sh("for n in 1 2; do ip rule del from 10.$n.0.2 lookup main; done")
        eventually(lambda: host.sh(NETWORK) == configured)
    assert host.sh(NETWORK) == configured and host.sh(f"cat {CONFIG}") == RAILS.strip()
    history.append(("rollback", released.listed))
    for binary in (old, new):
        assert_reads_the_state(host, binary, released.listed, history)

    host.run(f"{old if driver == 'released' else new} uninstall --restore")
    assert host.version() is None and host.sh(NETWORK) == untouched


@pytest.mark.parametrize("driver", ["released", "this tree"])
def test_all_that_the_release_stored_works_here_and_after_going_back(host, released, driver, tmp_path):
    add_rails(host)
    old, untouched = released.on(host), host.sh(NETWORK)
    repository = packages.Repository(tmp_path, released.package(host.format), packages.ours(host.format))
    site = host.put(repository.dir)
    host.run(
        f"{old} install {released.version} --repo {site} --trust {site}/metadata/1.root.json --config /in/old.toml"
    )
    host.sh(f"rdma-agent config apply /in/good.toml; cp /in/bad.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: "taken back" in host.sh("rdma-agent status || true"))
    host.sh("rdma-agent config revert; ip route add 172.20.0.0/16 via 10.2.0.1")
    working = network(host)

    def stored():
        generations = host.run("rdma-agent config generations --json").json["generations"]
        pauses = host.run("rdma-agent port list --json").json["pauses"]
        status = host.run("rdma-agent status --json", None).json
        return generations, pauses, status["repositories"], host.sh(f"cat {CONFIG}")

    def history():
        # 2.1.0 does not show who asked.
        return [entry | {"by": None} for entry in host.run("rdma-agent history --json").json["entries"]]

    for command in (f"{old if driver == 'released' else '/in/rdma-agent'} upgrade --settle 0", "rdma-agent rollback"):
        host.sh("rdma-agent port pause eth2")
        before, entries = stored(), history()
        host.run(command)
        assert stored() == before
        assert history()[: len(entries)] == entries
        host.sh("rdma-agent port resume; rdma-agent check --wait 20s")
        assert sorted(network(host)) == sorted(working)
    host.assert_runs(released.listed)
    host.sh("rdma-agent config revert 1")
    assert mtu(host) == 1500
    host.sh("rdma-agent uninstall --restore; ip route del 172.20.0.0/16")
    assert sorted(host.sh(NETWORK).splitlines()) == sorted(untouched.splitlines())


def test_a_change_that_the_release_left_unconfirmed_is_taken_back_here(debian, released):
    add_rails(debian)
    old = released.on(debian)
    debian.run(f"{old} install --config /in/old.toml")
    before = debian.sh(NETWORK)
    debian.run(f"{old} config apply /in/good.toml --confirm-within 1h")
    debian.agent("config revert")
    eventually(lambda: debian.sh(NETWORK) == before)


def test_an_upgrade_that_the_release_left_unfinished_is_finished_here(host, released):
    old, newer = released.on(host), by_hash(host, packages.ours(host.format))
    host.run(f"{old} install")
    upgrade = host.spawn(f"echo $$; exec {old} upgrade {newer} --recipe lossy --settle 1h")
    pid = upgrade.stdout.readline()
    eventually(lambda: host.version() == VERSION_LISTED)
    host.sh(f"kill -9 {pid}")
    assert host.agent(f"upgrade {newer} --settle 0 --json").json["from"] == released.listed
    host.assert_runs(VERSION_LISTED)
    assert "lossy" in host.sh(f"cat {CONFIG}")


@pytest.mark.parametrize("release", ["2.1.0", "2.2.0"])
def test_a_backup_of_a_later_release_is_restored(debian, release):
    backup = FORMATS / "1" / release / "backup.agent.tar.gz"
    roll_back_from(add_rails(debian), backup)
    # Its config.toml is an edit that was rejected, so that is set aside for the text that was in force.
    for now, then in ((CONFIG, f"{STATE}/last-good.toml"), (f"{STATE}/backups/displaced-config.toml", CONFIG)):
        assert debian.run(f"cat {now}").out == local("tar", "-xOf", backup, then.lstrip("/")).out


def roll_back_from(debian, backup):
    debian.write(CONFIG, "[link]\nmtu = 2200\n")
    debian.agent("install")
    upgraded = debian.agent(f"upgrade {by_hash(debian, packages.ours('deb', NEWER))} --settle 0 --json").json
    debian.sh(f"cp {debian.put(backup)} {upgraded['backup']}")

    debian.agent("rollback")
    debian.assert_runs(VERSION_LISTED)


def test_a_backup_of_the_first_release_is_restored(debian):
    backup = FORMATS / "1/backup.agent.tar.gz"
    roll_back_from(debian, backup)
    for path in (CONFIG, f"{SYSOP}/site.conf"):
        assert debian.run(f"cat {path}").out == local("tar", "-xOf", backup, path.lstrip("/")).out
    assert debian.sh(f"stat -c %a {SYSOP}/site.conf") == "640"
