"""Thresholds, holders who sign apart, and keys in a token. python-tuf and the last release are the judges."""

import json
import shutil

import pytest
from tuf.ngclient import Updater

from lab import VERSION
from lab.host import agent, local
from lab.packages import Repository, ours, sha256

SOFTHSM = "pkcs11-tool --module /usr/lib/softhsm/libsofthsm2.so"


def newest_root(repository):
    return max(repository.dir.glob("metadata/*.root.json"), key=lambda path: int(path.name.split(".")[0]))


def followed_by_python_tuf(repository, mirror):
    folder = repository.dir.with_name("client")
    shutil.rmtree(folder, ignore_errors=True)
    urls = f"{mirror.url}/metadata/", str(folder), f"{mirror.url}/targets/"
    client = Updater(str(folder), *urls, bootstrap=repository.root.read_bytes())
    assert sha256(client.download_target(client.get_targetinfo(ours("deb").name))) == sha256(ours("deb"))
    return json.loads((folder / "root.json").read_text())["signed"]


def new_key(folder, *flags):
    return agent("repo", "key", "--keys", folder, "--json", *flags).json["key"]


def test_hosts_follow_from_one_key_to_two_of_three_and_through_a_loss(debian, released, tmp_path, serve):
    repository, proposal = Repository(tmp_path, released.package("deb"), ours("deb")), tmp_path / "next.json"
    debian.sh(f"{released.on(debian)} install {released.version} {repository.flags(serve(debian, repository.dir))}")
    (first,) = repository.keys.glob("root-*.der")
    holders = {name: new_key(tmp_path / name) for name in "abcd"}

    def sign(name, copy=proposal, *flags):
        return agent("repo", "sign", copy, "--keys", tmp_path / name, "--trust", newest_root(repository), *flags)

    def assert_followed(version, names):
        root = followed_by_python_tuf(repository, serve(None, repository.dir))
        assert (root["version"], root["roles"]["root"]["threshold"]) == (version, 2)
        assert root["roles"]["root"]["keyids"] == [holders[name]["id"] for name in names]
        debian.sh("rdma-agent versions --remember")
        assert debian.agent("status --json").json["root_version"] == version

    change = [word for name in "abc" for word in ("--add-key", holders[name]["public_file"])]
    change += ["--remove-key", first.stem[5:], "--threshold", "2"]
    assert "2 more signatures of the new" in repository.do("rotate", *change, code=1).err
    repository.do("rotate", *change, "--out", proposal)
    unsigned = proposal.read_text()
    shown = sign("a", proposal, "--dry-run").out
    assert f"adds the root key {holders['b']['id']}" in shown and "2 of 3" in shown and proposal.read_text() == unsigned
    copy = shutil.copy(proposal, tmp_path / "copy.json")
    sign("a")
    assert "1 more signature" in repository.do("publish", proposal, proposal, code=1).err
    sign("b", copy)
    forged = tmp_path / "forged.json"
    forged.write_text(copy.read_text().replace('"threshold": 2', '"threshold": 1'))
    repository.do("publish", forged, code=1)
    assert newest_root(repository) == repository.root
    assert "versions --remember" in repository.do("publish", proposal, copy).out
    assert not first.exists() and (repository.keys / "retired" / first.name).exists()
    assert "published already" in repository.do("publish", proposal, copy, code=1).err
    assert "may hold signatures" in repository.do("rotate", "--out", proposal, code=1).err
    proposal.unlink()
    assert_followed(2, "abc")

    shutil.rmtree(tmp_path / "a")
    replacement = "--remove-key", holders["a"]["id"], "--add-key", holders["d"]["public_file"]
    repository.do("rotate", *replacement, "--role", "targets,timestamp", "--out", proposal)
    for name in "bd":
        sign(name)
    assert "of the present root keys" in repository.do("publish", proposal, code=1).err
    sign("c")
    repository.do("publish", proposal)
    assert_followed(3, "bcd")
    debian.sh("rdma-agent upgrade --settle 0")


def test_init_makes_a_threshold_and_refresh_needs_only_the_online_keys(tmp_path):
    site = "repo", "init", tmp_path / "site", "--keys", tmp_path / "keys", "--root-keys", "3"
    assert "4 of only 3" in agent(*site, "--threshold", "4", code=2).err and not (tmp_path / "site").exists()
    agent(*site, "--threshold", "2")
    next((tmp_path / "keys").glob("root-*")).unlink()
    assert "the root keys stay" in agent("repo", "rotate", *site[2:5]).err
    assert "would be published" in agent("repo", "key", "--keys", tmp_path / "site/keys", code=2).err
    role = json.loads((tmp_path / "site/metadata/2.root.json").read_text())["signed"]["roles"]["root"]
    assert (len(role["keyids"]), role["threshold"]) == (3, 2)
    for key in [*tmp_path.glob("keys/root-*"), *tmp_path.glob("keys/targets-*")]:
        key.unlink()
    agent("repo", "refresh", *site[2:5])


def test_a_release_is_published_with_its_key_in_softhsm(tmp_path, serve, monkeypatch):
    (tmp_path / "tokens").mkdir()
    (tmp_path / "softhsm.conf").write_text(f"directories.tokendir = {tmp_path}/tokens\n")
    monkeypatch.setenv("SOFTHSM2_CONF", str(tmp_path / "softhsm.conf"))
    monkeypatch.setenv("PIN", "1234")
    script = f"""
        softhsm2-util --init-token --free --label release --pin 1234 --so-pin 5678
        {SOFTHSM} --pin 1234 --keypairgen --key-type EC:prime256v1 --id 01
        {SOFTHSM} --read-object --type pubkey --id 01 | openssl pkey -pubin -inform DER >token.pem
    """
    local("sh", "-ec", script, cwd=tmp_path)
    repository = Repository(tmp_path)
    command = f"openssl dgst -sha256 -binary | {SOFTHSM} --pin env:PIN --id 01 --sign -m ECDSA -f openssl"
    key = new_key(
        repository.keys, "--role", "targets", "--public-key", tmp_path / "token.pem", "--sign-command", command
    )
    repository.do("rotate", "--add-key", key["public_file"])
    repository.do("add", ours("deb"))
    repository.do("release", "stable", VERSION)
    assert not list(repository.keys.glob("targets-*.der"))
    assert followed_by_python_tuf(repository, serve(None, repository.dir))["roles"]["targets"]["keyids"] == [key["id"]]

    shutil.rmtree(tmp_path / "tokens")
    before = sorted(repository.dir.rglob("*"))
    assert "signing command" in repository.do("yank", VERSION, code=1).err
    assert sorted(repository.dir.rglob("*")) == before


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("ED25519", "cat >{0}.in; openssl pkeyutl -sign -rawin -inkey {0} -in {0}.in"),
        ("RSA", "openssl dgst -sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:32 -sign {0}"),
    ],
)
def test_a_signing_command_is_verified(tmp_path, serve, kind, command):
    script = (
        f"for k in own other; do openssl genpkey -algorithm {kind} -out $k; done; openssl pkey -in own -pubout >pem"
    )
    local("sh", "-ec", script, cwd=tmp_path)
    repository = Repository(tmp_path, ours("deb"))
    flags = "--public-key", tmp_path / "pem", "--sign-command"
    refused = agent("repo", "key", "--keys", repository.keys, *flags, command.format(tmp_path / "other"), code=6)
    assert "no signature of that key" in refused.err
    key = new_key(repository.keys, *flags, command.format(tmp_path / "own"))
    repository.do("rotate", "--add-key", key["public_file"], "--threshold", "2")
    assert key["id"] in followed_by_python_tuf(repository, serve(None, repository.dir))["keys"]
