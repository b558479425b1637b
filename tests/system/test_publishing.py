"""Packages and repositories, with independent tools as witnesses."""

import functools
import gzip
import hashlib
import json
import re
import threading
import zlib
from datetime import UTC, datetime, timedelta
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import Metadata, Root, Snapshot, TargetFile, Targets, Timestamp
from tuf.ngclient import Updater

from lab import BINARY, CHECKOUT, HERE, VERSION_LISTED, packages
from lab.host import agent, local
from lab.packages import Repository, sha256


def test_packages_are_reproducible_and_hold_a_static_binary(tmp_path):
    local("sh", "-c", f"umask 077; TZ=Asia/Tokyo {BINARY} package --out {tmp_path}")
    for package_format in ("deb", "rpm"):
        assert sha256(next(tmp_path.glob(f"*.{package_format}"))) == sha256(packages.ours(package_format))
    assert "INTERP" not in local("readelf", "-l", BINARY).out
    assert local("ar", "t", packages.ours("deb")).out.split() == ["debian-binary", "control.tar.gz", "data.tar.gz"]
    assert local("rpm", "-qp", "--qf", "%{PAYLOADCOMPRESSOR}", packages.ours("rpm")).out == "gzip"


def test_lintian_finds_nothing():
    local("lintian", "--fail-on", "error,warning", packages.ours("deb"))


def test_rpmlint_finds_nothing():
    assert "0 errors, 0 warnings" in local("rpmlint", "--config", HERE / "rpmlint.toml", packages.ours("rpm")).out


def test_python_tuf_verifies_our_repository_across_a_rotation(tmp_path, cleanup):
    repository = Repository(tmp_path, packages.ours("deb"))
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=repository.dir)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}"
    for change in ("refresh", "rotate"):
        repository.do(change)
        client = Updater(
            str(tmp_path / "client"),
            f"{url}/metadata/",
            str(tmp_path),
            f"{url}/targets/",
            bootstrap=repository.root.read_bytes(),
        )
        for name, original in [
            (packages.ours("deb").name, packages.ours("deb")),
            (f"rdma-agent-{VERSION_LISTED}-x86_64", BINARY),
        ]:
            assert sha256(client.download_target(client.get_targetinfo(name))) == sha256(original)


@pytest.mark.parametrize("consistent", [True, False])
def test_we_install_from_a_repository_that_python_tuf_wrote(debian, consistent):
    folder, package = debian.shared / "theirs", packages.vendor("deb", "1.1.11")
    (folder / "metadata").mkdir(parents=True)
    (folder / "targets").mkdir()
    expires = datetime.now(UTC).replace(microsecond=0) + timedelta(days=400)
    root, targets = Root(expires=expires, consistent_snapshot=consistent), Targets(expires=expires)
    targets.targets[package.name] = TargetFile.from_file(package.name, str(package), ["sha256"])
    prefix = f"{hashlib.sha256(package.read_bytes()).hexdigest()}." if consistent else ""
    (folder / "targets" / f"{prefix}{package.name}").write_bytes(package.read_bytes())
    signer = CryptoSigner.generate_ed25519()
    for role in ("root", "targets", "snapshot", "timestamp"):
        root.add_key(signer.public_key, role)
    for signed in (root, targets, Snapshot(expires=expires), Timestamp(expires=expires)):
        metadata = Metadata(signed)
        metadata.sign(signer)
        is_numbered = signed.type == "root" or (consistent and signed.type != "timestamp")
        metadata.to_file(str(folder / "metadata" / f"{'1.' if is_numbered else ''}{signed.type}.json"))
    debian.agent("install --repo /in/theirs --trust /in/theirs/metadata/1.root.json")
    debian.assert_runs("1.1.11-0")


def test_keys_are_private_and_refresh_needs_no_root_key(tmp_path):
    repository = Repository(tmp_path, packages.vendor("rpm", "1.1.10"))
    assert {key.stat().st_mode & 0o777 for key in repository.keys.iterdir()} == {0o600}
    assert "inside" in agent("repo", "init", tmp_path / "r", "--keys", tmp_path / "r/keys", code=2).err
    assert "already" in repository.do("init", code=1).err
    next(repository.keys.glob("root-*")).unlink()
    repository.do("refresh")
    targets_key = next(repository.keys.glob("targets-*"))
    targets_key.write_text("damaged")
    assert targets_key.name in repository.do("refresh", code=1).err
    targets_key.unlink()
    repository.do("refresh")
    assert "root key" in repository.do("rotate", code=1).err
    assert "expires" in repository.do("refresh", "--expires", "3d").err


def test_a_publisher_signs_nothing_that_was_changed_behind_its_back(tmp_path):
    repository = Repository(tmp_path, packages.vendor("deb", "1.1.10"))
    other_build = packages.build("deb", "1.1.10", {"/etc/other": "x"}, {})
    assert "other content" in repository.do("add", other_build, code=1).err
    repository.do("yank", "1.1.10")
    assert "other content" in repository.do("add", other_build, code=1).err
    assert "neither a deb nor an rpm" in repository.do("add", repository.root, code=2).err
    targets = repository.dir / "metadata/3.targets.json"
    targets.write_text(targets.read_text().replace("1.1.10-0", "1.1.11-0"))
    assert "was changed" in repository.do("refresh", code=6).err


@pytest.mark.parametrize("compression", ["gzip", "xz", "zstd", "none"])
def test_debs_of_every_compression_are_read(tmp_path, compression):
    local("dpkg-deb", "-R", packages.vendor("deb", "1.1.10"), tmp_path / "tree")
    local("dpkg-deb", f"-Z{compression}", "-b", tmp_path / "tree", tmp_path / "any-name")
    assert "rdma-agent_1.1.10-0_all.deb" in Repository(tmp_path, tmp_path / "any-name").added["added"]


def test_the_rpm_names_the_tools_that_its_scripts_use():
    requirements = local("rpm", "-qpv", "--requires", packages.ours("rpm")).out
    for script in ("pre", "post", "preun", "postun"):
        assert f"{script}: coreutils" in requirements and f"{script}: grep" in requirements


def test_the_packages_say_which_crates_they_hold(tmp_path):
    local("objcopy", "--dump-section", f".dep-v0={tmp_path}/list", BINARY, tmp_path / "copy")
    listed = {
        crate["name"]: crate for crate in json.loads(zlib.decompress((tmp_path / "list").read_bytes()))["packages"]
    }
    # Panics name the source of their crate.
    seen = set(re.findall(rb"registry/src/[^/]+/([\w-]+?)-\d+\.\d+\.\d+", BINARY.read_bytes()))
    assert len(seen) > 50 and {name.decode() for name in seen} <= listed.keys() and "proptest" not in listed

    local("dpkg-deb", "-x", packages.ours("deb"), tmp_path)
    notices = gzip.decompress((tmp_path / "usr/share/doc/rdma-agent/third-party-notices.gz").read_bytes()).decode()
    assert all(f"\n{name} {crate['version']}: " in notices for name, crate in listed.items() if name != "rdma-agent")
    assert "Amazon.com" in notices and "Permission is hereby granted" in notices
    assert "third-party-notices.gz" in local("rpm", "-qlp", packages.ours("rpm")).out


@pytest.mark.usefixtures("full")
def test_a_build_in_another_folder_gives_the_same_binary(tmp_path):
    """Equal binaries give equal packages, as the first test shows."""
    local("sh", "-c", f"git ls-files -z | xargs -0 cp --parents -t {tmp_path}", cwd=CHECKOUT)
    local("cargo", "build", "--locked", "--release", "--target-dir", "target", cwd=tmp_path, timeout=1800)
    assert sha256(tmp_path / "target/release/rdma-agent") == sha256(BINARY)
