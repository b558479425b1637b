"""Signed repositories: what a client takes, and what it refuses."""

import json
import shutil
import ssl
import tarfile
import time

import pytest

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, VERSION, VERSION_LISTED, packages
from lab.host import agent, eventually, local
from lab.packages import Repository, sha256


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path, packages.vendor("deb", "1.1.9"), packages.vendor("deb", "1.1.10"))


def refused(host, arguments, code=6):
    before = host.files()
    said = host.agent(arguments, code).err
    assert host.files() ^ before == set()
    return said


def test_a_signed_install_over_http_takes_the_region_from_the_metadata_service(every_host, tmp_path, serve):
    host, before = every_host, every_host.files()
    repository = Repository(tmp_path / "cn-beijing", packages.ours(host.format), packages.ours(host.format, NEWER))
    mirror, metadata = serve(host, tmp_path), serve(host, tmp_path / "none")
    metadata.special = {
        "/api/token": lambda it: it.send(200, b"secret"),
        "/region_id": lambda it: it.send(200, b"cn-beijing"),
    }
    source = f"--repo '{mirror.url}/{{region}}/repo' --trust {host.put(repository.root)}"
    assert "--region" in refused(host, f"install {VERSION} {source}", 2)

    host.agent(f"install {VERSION} {source} --cloud volcengine --metadata-url {metadata.url}")
    host.assert_runs(VERSION_LISTED)
    assert metadata.requests[-1][2]["X-volc-ecs-metadata-token"] == "secret"
    mirror.requests.clear()
    host.agent(f"install {VERSION}")
    assert mirror.requests == []
    assert [offer["version"] for offer in host.agent("versions --json").json["versions"]] == [
        VERSION_LISTED,
        NEWER_LISTED,
    ]
    host.sh("rdma-agent upgrade --settle 0")
    host.assert_runs(NEWER_LISTED)
    host.agent("uninstall --purge")
    assert host.files() ^ before == set()


def test_the_printed_first_boot_line_works(debian, repository, serve):
    mirror = serve(debian, repository.dir)
    repository.do("rotate")
    debian.sh(repository.do("add", packages.ours("deb"), "--url", mirror.url, "--json").json["first_boot"][0])
    debian.assert_runs(VERSION_LISTED)
    # The first root is on the same chain, although this host began at the second.
    debian.agent(f"install {repository.flags(mirror)}")


def test_versions_are_chosen_by_number(debian, repository, serve):
    source = repository.flags(serve(debian, repository.dir))
    for request, version in [("", "1.1.10-0"), ("latest", "1.1.10-0"), ("'<1.1.10'", "1.1.9-0"), ("v1.1.9", "1.1.9-0")]:
        assert debian.agent(f"install {request} {source} --dry-run --json").json["version"] == version
    assert "1.1.10-0, 1.1.9-0" in refused(debian, f"install 3.0.0 {source}", 1)
    repository.do("yank", "1.1.10")
    assert "withdrawn" in refused(debian, f"install 1.1.10 {source}", 1)
    debian.agent(f"install {source}")
    debian.assert_runs("1.1.9-0")


def test_a_changed_package_is_refused(every_host, tmp_path, serve):
    repository = Repository(tmp_path, packages.vendor(every_host.format, "1.1.10"))
    target = next(repository.dir.glob(f"targets/*.{every_host.format}"))
    target.write_bytes(target.read_bytes()[:-1] + b"!")
    assert "SHA-256" in refused(every_host, f"install {repository.flags(serve(every_host, repository.dir))}")
    wrong_hash = f"--package {every_host.put(target)} --sha256 {'0' * 64}"
    assert "SHA-256" in refused(every_host, f"install {wrong_hash}")


def test_wrong_keys_expiry_and_endless_downloads_are_refused(every_host, tmp_path, serve):
    host = every_host
    repository, stranger = Repository(tmp_path, packages.vendor(host.format, "1.1.10")), Repository(tmp_path / "other")
    mirror = serve(host, repository.dir)
    assert "not signed by a trusted key" in refused(
        host, f"install --repo {mirror.url} --trust {host.put(stranger.root)}"
    )
    assert "no root with" in refused(host, f"install {stranger.flags(mirror)}")
    assert "--trust" in refused(host, f"install --repo {mirror.url}", 2)
    for name in (f".{host.format}", "timestamp.json", "2.root.json"):
        mirror.special = {name: lambda it: it.send_endlessly()}
        assert "longer than" in refused(host, f"install {repository.flags(mirror)}")
    mirror.special = {}
    repository.do("refresh", "--expires", "0s")
    time.sleep(1)
    assert "has expired" in refused(host, f"install {repository.flags(mirror)}")
    repository.do("refresh")
    host.agent(f"install {repository.flags(mirror)}")


def test_replayed_metadata_is_refused_in_a_later_run(every_host, tmp_path, serve):
    """tough's trap 1: its own datastore does not outlive a run."""
    repository = Repository(tmp_path, packages.vendor(every_host.format, "1.1.10"))
    old, mirror = repository.copy("old"), serve(every_host, repository.dir)
    repository.do("refresh")
    every_host.agent(f"install {repository.flags(mirror)}")
    mirror.folder = old
    assert "older than" in refused(every_host, "upgrade")


def test_a_rotation_needs_nothing_on_the_client_and_cannot_be_hidden(every_host, tmp_path, serve):
    """Traps 2 and 3: the newest root is remembered, and the version floor survives a rotation."""
    host, repository = every_host, Repository(tmp_path, packages.vendor(every_host.format, "1.1.9"))
    mirror = serve(host, repository.dir)
    host.agent(f"install {repository.flags(mirror)}")
    thief = Repository.__new__(Repository)
    thief.dir, thief.keys = repository.copy("thief"), shutil.copytree(repository.keys, tmp_path / "stolen")
    repository.do("rotate")
    rotated = repository.copy("rotated")
    repository.do("add", packages.vendor(host.format, "1.1.10"))
    host.agent("upgrade --settle 0")
    host.assert_runs("1.1.10-0")

    for _ in range(5):
        thief.do("refresh")
    mirror.folder = thief.dir
    assert "not signed by a trusted key" in refused(host, f"upgrade {repository.flags(mirror)}")
    mirror.folder = rotated
    assert "older than" in refused(host, f"upgrade {repository.flags(mirror)}")


def test_an_outage_does_not_end_the_walk_along_the_roots(debian, repository, serve):
    """Trap 4."""
    mirror = serve(debian, repository.dir)
    mirror.special["2.root.json"] = lambda it: it.send(503)
    assert "503" in refused(debian, f"install {repository.flags(mirror)} --retry-for 0", 75)


def test_a_torn_trust_file_is_an_error_and_not_a_lost_floor(debian, repository, serve):
    """Trap 5."""
    source = repository.flags(serve(debian, repository.dir))
    debian.agent(f"install {source}")
    debian.sh(f"truncate -s 2000 {STATE}/trust.json")
    assert "trust.json" in refused(debian, f"upgrade {source}", 1)
    debian.agent(f"upgrade {source} --replace-trust")


def test_a_clock_that_was_ahead_does_not_lock_the_host_out(debian, repository, serve):
    """Trap 6. The clock cannot be set in a container, so this shows that no time of ours is stored."""
    debian.agent(f"install {repository.flags(serve(debian, repository.dir))}")
    assert not debian.sh("find / -xdev -name 'latest_known_time*'; ls /tmp | grep -v systemd || true")
    assert time.strftime("%Y-%m-%dT", time.gmtime()) not in debian.sh(f"cat {STATE}/trust.json")


def test_free_form_key_ids_get_a_clear_refusal(debian, repository):
    """Trap 7."""
    key_id = next(iter(json.loads(repository.root.read_text())["signed"]["keys"]))
    repository.root.write_text(repository.root.read_text().replace(key_id, "abcdef"))
    said = refused(debian, f"install --repo {debian.put(repository.dir)} --trust {debian.put(repository.root)}", 2)
    assert "key ID" in said and "1.root.json" in said


def test_an_unrelated_root_needs_replace_trust(debian, repository, tmp_path, serve):
    debian.agent(f"install 1.1.9 {repository.flags(serve(debian, repository.dir))}")
    other = Repository(tmp_path / "other", packages.vendor("deb", "1.1.10"))
    source = other.flags(serve(debian, other.dir))
    assert "--replace-trust" in refused(debian, f"upgrade {source}")
    debian.agent(f"upgrade {source} --replace-trust --settle 0")
    debian.assert_runs("1.1.10-0")


def test_mirrors_that_are_down_stale_or_corrupt_are_passed_over(debian, repository, serve):
    stale = serve(debian, repository.copy("stale"))
    repository.do("add", packages.vendor("deb", "1.1.11"))
    corrupt, good = serve(debian, repository.dir), serve(debian, repository.dir)
    corrupt.special[".deb"] = lambda it: it.send(200, b"junk")
    mirrors = f"--repo http://127.0.0.1:9 --repo {stale.url} --repo {corrupt.url}"
    debian.agent(f"install {mirrors} {repository.flags(good)}")
    debian.assert_runs("1.1.11-0")


def test_a_cut_download_resumes_in_the_next_run(debian, repository, serve):
    mirror = serve(debian, repository.dir)
    mirror.special[".deb"] = lambda it: it.send(200, it.file.read_bytes()[:500], length=it.file.stat().st_size)
    debian.agent(f"install {repository.flags(mirror)} --retry-for 0", 75)
    mirror.special.clear()
    debian.agent(f"install {repository.flags(mirror)}")
    assert mirror.requests[-1][2]["Range"] == "bytes=500-"
    debian.assert_runs("1.1.10-0")


def test_a_mirror_that_comes_up_late_is_waited_for(debian, repository, serve):
    installer = debian.spawn(
        f"/in/rdma-agent install --repo http://127.0.0.1:8080 --trust {debian.put(repository.root)}"
    )
    eventually(lambda: "trying again" in installer.stdout.readline())
    serve(debian, repository.dir, port=8080)
    assert installer.wait() == 0


def test_proxies_are_used_for_downloads_only_and_passwords_are_masked(debian, repository, serve):
    proxy, metadata = serve(debian, repository.dir), serve(debian, repository.keys / "none")
    metadata.special["/region_id"] = lambda it: it.send(200, b"x1")
    command = f"/in/rdma-agent versions --retry-for 0 --trust {debian.put(repository.root)}"
    command += f" --repo 'http://user:secret@127.0.0.1:9/?{{region}}' --cloud volcengine --metadata-url {metadata.url}"
    for form in (
        f"http_proxy={proxy.url} {command}",
        f"HTTP_PROXY={proxy.url} {command}",
        f"{command} --proxy {proxy.url}",
    ):
        said = debian.run(form).text
        assert "1.1.10" in said and "secret" not in said
    assert not [path for _, path, _ in proxy.requests if "latest" in path]
    assert "secret" not in debian.run(f"no_proxy=127.0.0.1 http_proxy={proxy.url} {command}", 75).text


def test_https_takes_a_private_authority_on_a_host_with_no_ca_store(prepare, repository, tmp_path, serve):
    host, key, certificate = prepare("debian11").start(), tmp_path / "key.pem", tmp_path / "cert.pem"
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    local("openssl", "req", "-x509", "-nodes", "-subj", "/CN=lab", "-keyout", key, "-out", certificate, *extensions)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    source = repository.flags(serve(host, repository.dir, tls=tls))
    assert not host.exists("/etc/ssl/certs/ca-certificates.crt")
    assert "--ca-cert" in refused(host, f"install {source}")
    host.agent(f"install 1.1.9 {source} --ca-cert {host.put(certificate)}")
    host.agent("upgrade --settle 0")
    host.assert_runs("1.1.10-0")


def test_a_bundle_installs_offline_but_never_vouches_for_itself(debian, repository):
    agent("repo", "bundle", repository.dir, "1.1.9", "--out", debian.shared / "bundle.tar.gz")
    assert "--trust" in refused(debian, "install --bundle /in/bundle.tar.gz", 2)
    debian.agent(f"install --bundle /in/bundle.tar.gz --trust-sha256 {sha256(repository.root)}")
    debian.assert_runs("1.1.9-0")


def test_a_bundle_of_one_version_holds_no_other_versions_binary(tmp_path):
    repository = Repository(tmp_path, packages.ours("deb"), packages.ours("deb", NEWER))
    agent("repo", "bundle", repository.dir, VERSION, "--out", tmp_path / "bundle.tar.gz")
    listed = local("tar", "-tf", tmp_path / "bundle.tar.gz", "targets").out
    assert listed.count(VERSION) == 2 and NEWER not in listed


def test_a_bundle_of_one_version_carries_the_configurations(debian, tmp_path):
    (tmp_path / "rails.toml").write_text("[link]\nmtu = 4200\n")
    repository = Repository(tmp_path, packages.ours("deb"), tmp_path / "rails.toml")
    agent("repo", "bundle", repository.dir, VERSION, "--out", debian.shared / "bundle.tar.gz")
    source = f"--bundle /in/bundle.tar.gz --trust-sha256 {sha256(repository.root)}"
    debian.agent(f"install {source} --config repo:rails --settle 0")
    assert debian.run(f"cat {CONFIG}").out == "[link]\nmtu = 4200\n"


def test_a_bundle_cannot_write_outside_its_folder(debian, repository):
    with tarfile.open(debian.shared / "evil.tar.gz", "w:gz") as bundle:
        link = tarfile.TarInfo("metadata")
        link.type, link.linkname = tarfile.SYMTYPE, "/etc"
        bundle.addfile(link)
        for name in ("../../../etc/evil", "/etc/evil", "metadata/evil", "metadata/../../../../etc/evil"):
            bundle.addfile(tarfile.TarInfo(name))
    assert "holds no repository" in refused(
        debian, f"install --bundle /in/evil.tar.gz --trust {debian.put(repository.root)}", 1
    )


def test_a_vendor_bucket_is_used_by_hash(debian, serve):
    package = packages.vendor("deb", "1.1.11")
    url = f"{serve(debian, package.parent.parent).url}/{package.parent.name}/{package.name}"
    debian.agent(f"install --package '{url}?{{region}}' --region cn-beijing --sha256 {sha256(package)}")
    debian.assert_runs("1.1.11-0")
