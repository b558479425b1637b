"""The earlier release's real binary against this tree: each must work with what the other stored."""

import pytest

from lab import CHECKOUT, CONFIG, NEWER, SYSOP, UNIT, VERSION_LISTED, mlx5, packages
from lab.host import local
from lab.packages import by_hash

BACKUP = CHECKOUT / "tests/formats/1/backup.agent.tar.gz"
RAILS = "[link]\nmtu = 4200\n\n[routing]\ngateway = 'first-host'\n"
NETWORK = """
ip -o link | cut -d' ' -f2,5
ip -o -4 address | cut -d'\\' -f1
ip rule; ip -6 rule; ip -4 route show table all
sysctl -a -r 'ipv4.conf.*(arp_|rp_filter|accept_local)'
"""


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
        items = host.run(f"{binary} {command} --json").json["items"]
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

    package = by_hash(host, packages.ours(host.format)) if driver == "released" else ""
    host.run(f"{upgrades} upgrade {package} --settle 1s")
    host.assert_runs(VERSION_LISTED)
    assert host.sh(NETWORK) == configured
    # A repair makes the new service write its own records beside the old ones.
    host.sh(f"systemctl stop {UNIT}; ip link set eth2 mtu 1400; rdma-agent apply; systemctl start {UNIT}")
    history.append(("upgrade", VERSION_LISTED))
    for binary in (old, new):
        assert_reads_the_state(host, binary, VERSION_LISTED, history)

    host.run(f"{rolls_back} rollback")
    host.assert_runs(released.listed)
    assert host.sh(NETWORK) == configured and host.sh(f"cat {CONFIG}") == RAILS.strip()
    history.append(("rollback", released.listed))
    for binary in (old, new):
        assert_reads_the_state(host, binary, released.listed, history)

    host.run(f"{old if driver == 'released' else new} uninstall --restore")
    assert host.version() is None and host.sh(NETWORK) == untouched


def test_a_released_backup_is_restored(debian):
    debian.agent("install --recipe lossless")
    upgraded = debian.agent(f"upgrade {by_hash(debian, packages.ours('deb', NEWER))} --settle 0 --json").json
    debian.sh(f"cp {debian.put(BACKUP)} {upgraded['backup']}")

    debian.agent("rollback")
    debian.assert_runs(VERSION_LISTED)
    for path in (CONFIG, f"{SYSOP}/site.conf"):
        assert debian.run(f"cat {path}").out == local("tar", "-xOf", BACKUP, path.lstrip("/")).out
    assert debian.sh(f"stat -c %a {SYSOP}/site.conf") == "640"
