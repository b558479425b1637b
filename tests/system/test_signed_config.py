"""Configurations that are published in a repository, and fetched with --config repo:NAME."""

import json
import time

import pytest

from lab import CONFIG, STATE, VERSION, VERSION_LISTED, packages
from lab.host import agent, eventually
from lab.packages import Repository, sha256
from lab.sysfs import Tree

MACHINE = "GPU Server 8/H100 (rev. 2)"
NO_CLOUD = "datasource_list: [NoCloud]\nnetwork: {config: disabled}\nlocale: false\n"


def text_of(mtu):
    return f"[link]\nmtu = {mtu}\n"


def publish(repository, name, mtu):
    file = repository.dir.with_name("draft.toml")
    file.write_text(text_of(mtu))
    return repository.do("add", file, "--name", name, "--json").json["configs"][0]


def stored(repository, config):
    return next(repository.dir.glob(f"targets/{config['sha256']}.*"))


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path, packages.vendor("deb", "1.1.10"))


def test_a_publisher_refuses_an_invalid_file_and_replaces_a_valid_one(repository, tmp_path):
    good, bad, doubtful = (tmp_path / f"{name}.toml" for name in ("two words", "bad", "doubtful"))
    good.write_text(text_of(4200))
    bad.write_text("[qos]\ndcsp = 26\n")
    doubtful.write_text("[qos]\ndscp = 26\npfc = [4]\n")
    before = set(repository.dir.rglob("*"))
    assert "bad.toml, line 2" in repository.do("add", good, bad, code=2).err
    assert "twice" in repository.do("add", good, good, code=2).err
    assert "exactly one" in repository.do("add", good, doubtful, "--name", "x", code=2).err
    repository.do("add", good, "--dry-run")
    assert set(repository.dir.rglob("*")) == before

    added = repository.do("add", good, doubtful, "--json")
    assert added.json["configs"][0] == {"name": "two words", "sha256": sha256(good), "change": "added"}
    assert "doubtful: qos.pfc" in added.err
    changes = [publish(repository, "two words", mtu)["change"] for mtu in (4200, 9000, 4200)]
    assert changes == ["unchanged", "replaced", "replaced"]
    listed = agent("versions", "--all", "--repo", repository.dir, "--trust", repository.root, "--json")
    assert listed.json["configs"] == ["doubtful", "two words"]


def test_the_first_boot_line_pins_the_newest_release(repository):
    def line_after(*command):
        repository.do(*command)
        return repository.do("add", packages.vendor("deb", "1.1.9"), "--json").json["first_boot"][0]

    assert " install 1.1.10 --repo" in line_after("add", packages.build("deb", "1.2.0~rc.1", {"/opt/x": "x"}, {}))
    assert " install 1.1.9 --repo" in line_after("yank", "1.1.10")


def test_the_machine_type_is_the_instance_type_or_else_the_product_name(tmp_path):
    tree = Tree(tmp_path / "tree")
    assert tree.agent("detect", "--json").json["machine"] is None
    tree.write("/sys/class/dmi/id/product_name", f"{MACHINE}  \n")
    assert MACHINE in tree.agent("detect").out
    instance = {"ds": {"ec2_metadata": {"instance-type": "gpu.large"}}}
    tree.write("/run/cloud-init/instance-data.json", json.dumps(instance))
    assert tree.agent("detect", "--json").json["machine"] == "gpu.large"


def test_a_configuration_has_the_trust_mirrors_and_expiry_of_a_package(debian, tmp_path, serve):
    repository = Repository(tmp_path, packages.ours("deb"))
    first = publish(repository, "rails", 4200)
    bad, good = serve(debian, repository.dir), serve(debian, repository.dir)
    bad.special[".toml"] = lambda it: it.send(200, text_of(1500).encode())
    assert "SHA-256" in debian.agent(f"install {repository.flags(bad)} --config repo:rails", 6).err
    assert "`rails`" in debian.agent(f"install {repository.flags(good)} --config repo:other", 1).err
    skipped = debian.agent(f"install {repository.flags(good)} --config repo:other --if-needed --json")
    assert skipped.json["action"] == "skip" and not debian.exists(STATE) and not debian.exists(CONFIG)

    debian.agent(f"install {repository.flags(bad)} --repo {good.url} --config repo:rails --settle 0")
    debian.assert_runs(VERSION_LISTED)
    assert debian.run(f"cat {CONFIG}").out == stored(repository, first).read_text()

    stale = repository.copy("stale")
    publish(repository, "rails", 9000)
    upgrade = f"upgrade {VERSION} --config repo:rails --settle 0"
    assert debian.agent("config check repo:rails --json").json["file"] == "repo:rails"
    debian.agent(upgrade)
    assert debian.run(f"cat {CONFIG}").out == text_of(9000)

    bad.folder = good.folder = stale
    assert "older than" in debian.agent(upgrade, 6).err
    bad.folder = good.folder = repository.dir
    repository.do("refresh", "--expires", "0s")
    time.sleep(1)
    assert "has expired" in debian.agent(upgrade, 6).err
    assert debian.run(f"cat {CONFIG}").out == text_of(9000)


def test_the_earlier_release_reads_and_maintains_such_a_repository(debian, repository, serve, first_release):
    publish(repository, MACHINE, 4200)
    publish(repository, "rdma-agent-9.9.9-1-x86_64", 4200)
    old, source = first_release.on(debian), repository.flags(serve(debian, repository.dir))
    offers = debian.run(f"{old} versions --all {source} --json").json["versions"]
    assert [offer["version"] for offer in offers] == ["1.1.10-0"]
    debian.run(f"{old} install {source}")
    debian.assert_runs("1.1.10-0")

    folder = f"{debian.put(repository.dir)} --keys {debian.put(repository.keys)}"
    debian.run(f"{old} repo add {folder} {debian.put(packages.vendor('deb', '1.1.11'))}")
    debian.run(f"{old} repo bundle /in/repo --out /tmp/bundle.tar.gz")
    debian.run(f"{old} upgrade --bundle /tmp/bundle.tar.gz --settle 0")
    debian.assert_runs("1.1.11-0")
    assert MACHINE in debian.agent("versions --bundle /tmp/bundle.tar.gz --json").json["configs"]


@pytest.mark.parametrize("mirror_is", ["honest", "tampered"])
def test_cloud_init_boots_to_the_configuration_of_its_machine_type(prepare, serve, tmp_path, mirror_is):
    host, repository = prepare("cloud-init"), Repository(tmp_path, packages.ours("deb"))
    publish(repository, "another type", 9000)
    own = publish(repository, MACHINE, 4200)
    if mirror_is == "tampered":
        stored(repository, own).write_text(text_of(1500))
    flags = "--url", "http://127.0.0.1:8000", "--config", "repo:{machine}"
    user_data = agent("repo", "first-boot", repository.dir, *flags).out
    host.seed("/etc/cloud/cloud.cfg.d/90-lab.cfg", NO_CLOUD)
    host.seed("/var/lib/cloud/seed/nocloud/meta-data", f"instance-id: one\ninstance-type: '{MACHINE}'\n")
    host.seed("/var/lib/cloud/seed/nocloud/user-data", user_data)
    host.start(wait=False).sh("ip link set lo up")
    serve(host, repository.dir, port=8000)

    log = "/var/log/cloud-init-output.log"
    eventually(lambda: host.succeeds(f"grep -q 'finished at' {log}"), 120)
    status = host.run("cloud-init status --wait", None).out
    if mirror_is == "tampered":
        assert "status: error" in status and f"but {own['sha256']} was expected" in host.sh(
            "journalctl -u rdma-agent-first-boot"
        )
        assert host.version() is None and not host.exists(CONFIG)
    else:
        assert "status: done" in status, host.sh(f"cat {log}")
        host.assert_runs(VERSION_LISTED)
        assert host.agent("detect --json").json["machine"] == MACHINE
        assert host.run(f"cat {CONFIG}").out == text_of(4200)
