"""Lets a release write one of each file that it stores, to be kept in tests/data/formats. Needs root.

Usage: PYTHONPATH=tests RDMA_AGENT_BINARY=RELEASE python -m lab.record_formats FOLDER
"""

import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab import CONFIG, STATE, UNIT, mlx5, packages, replies
from lab.changes import GOOD, add_rails
from lab.container import Container
from lab.host import agent, eventually, local
from lab.vm import pair_of_guests

FOR_EVER = ("--expires", "100y", "--targets-expires", "100y", "--root-expires", "100y")
MAKE_TOKEN = """
openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out throwaway-token.pem
openssl pkey -in throwaway-token.pem -pubout >token.pub.pem
"""


def keep(host, out, *names, prefix=""):
    for name in names:
        host.sh(f"cp {STATE}/{name} /in/kept")
        shutil.copyfile(host.shared / "kept", out / f"{prefix}{name}")


def publish(out):
    site = (out / "published/site", "--keys", out / "published/throwaway-keys", *FOR_EVER)
    agent("repo", "init", *site)
    agent("repo", "add", *site, packages.vendor("deb", "1.1.10"), packages.vendor("deb", "1.1.11"))
    agent("repo", "add", *site, out / "config.toml", "--name", "GPU Server 8/H100")
    agent("repo", "yank", *site, "1.1.10")
    agent("repo", "rotate", *site)
    agent("repo", "add", *site, packages.vendor("deb", "1.1.12"))
    agent("repo", "release", *site, "stable", "1.1.11")
    agent("repo", "release", *site, "stable", "1.1.12", "--waves", "1%,100%@2d")
    agent("repo", "pause", *site, "stable")
    propose_a_threshold(out / "published")
    # The installer that `repo add` publishes is too large to keep.
    next(out.glob("published/site/targets/*-x86_64")).unlink()


def propose_a_threshold(folder):
    """The second holder signs by a command, and has yet to do so."""
    local("sh", "-ec", MAKE_TOKEN, cwd=folder)
    signer = "--public-key", "token.pub.pem", "--sign-command", "openssl dgst -sha256 -sign throwaway-token.pem"
    agent("repo", "key", "--keys", "holder", *signer, cwd=folder)
    flags = "--add-key", next(folder.glob("holder/*.pub")), "--threshold", "2", "--out", "proposal.json"
    agent("repo", "rotate", "site", "--keys", "throwaway-keys", *flags, *FOR_EVER, cwd=folder)


def record_changes(host, out):
    site = host.put(out / "published/site")
    host.agent("install --config /in/old.toml")
    host.agent(f"config apply 'repo:GPU Server 8/H100' --repo {site} --trust {site}/metadata/1.root.json")
    for generation in (1, 2):
        host.agent(f"config revert {generation}")
    host.sh(f"cp /in/bad.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: "taken back" in host.sh(f"cat {STATE}/generations.json"))
    mlx5.set_firmware(host, 1, roce_tx_window_en=0)
    host.write("/tmp/next.toml", GOOD.replace("4200", "9000") + "[roce_accl]\nroce_tx_window_en = true\n")
    host.agent("config apply /tmp/next.toml --confirm-within 7d")
    keep(host, out, "generations.json", "last-good.toml", "originals.jsonl", "history.jsonl", "engine.json")
    keep(host, out, "trust.json")
    host.agent("config revert")

    host.sh("ip route add 172.20.0.0/16 via 10.2.0.1; ip addr add fd00:2::2/64 dev eth2 nodad")
    host.agent("port pause eth2 --for 1h")
    keep(host, out, "pauses.json")
    host.agent("port resume")


def record_follower(host, out):
    releases = packages.ours("deb"), packages.bad("deb", "no-start", "8.0.0"), packages.ours("deb", "8.1.0")
    repository = packages.Repository(host.folder, *releases)
    repository.do("release", "stable", "8.1.0")
    source = f"--repo {host.put(repository.dir)} --trust-sha256 {packages.sha256(repository.root)} --replace-trust"
    host.agent(f"upgrade 8.0.0 {source}", 4)
    host.agent("upgrade --channel stable --follow")
    host.sh("ip -n switch link set peer1 down; ip -n switch link set peer1 up")
    eventually(lambda: host.agent("status --json", None).json["flaps"])
    keep(host, out, "trial.json", "channel.json", "flaps.json")
    keep(host, out, "journal.json", "history.jsonl", prefix="follower.")


def record_interrupted_upgrade(host, out):
    newer = packages.by_hash(host, packages.ours("deb", "9.0.0"))
    upgrade = host.spawn(f"exec /in/rdma-agent upgrade {newer} --config /tmp/next.toml --settle 1h")
    eventually(lambda: host.version() == "9.0.0-1")
    keep(host, out, "journal.json")
    host.sh("cp $(ls /var/lib/rdma-agent/backups/*.agent.tar.gz | head -n 1) /in/kept")
    shutil.copyfile(host.shared / "kept", out / "backup.agent.tar.gz")
    upgrade.kill()


def record_pause_before_pfc(vm, out):
    """Only the VM's NICs have QoS."""
    vm.write(CONFIG, "qos.pfc = [3]")
    vm.agent("apply")
    keep(vm, out, "originals.jsonl", prefix="qos.")


def record_rdma_peer(guests, out):
    for number, guest in enumerate(guests, 1):
        guest.sh(f"ip addr add 10.1.0.{number}/24 dev eth1; sysctl -qw net.ipv4.conf.all.arp_ignore=1")
    guests[0].agent("verify 10.1.0.2", None)
    keep(guests[0], out, "rdma-peers.json")


def main(out):
    out.mkdir(parents=True)
    (out / "config.toml").write_text(GOOD)
    publish(out)
    audit = agent("fleet", "report", "--json", input=replies.fleet(40), code=None)
    (out / "audit.json").write_text(audit.out)
    with ExitStack() as stack:
        host = Container(Path(stack.enter_context(tempfile.TemporaryDirectory())), "debian12")
        stack.callback(host.stop)
        add_rails(host.start())
        record_changes(host, out)
        record_follower(host, out)
        record_interrupted_upgrade(host, out)
        guests = pair_of_guests(host.folder, stack)
        record_pause_before_pfc(guests[0], out)
        record_rdma_peer(guests, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
