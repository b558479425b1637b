"""Downloads from mirrors that are slow or broken, and addresses that hold credentials."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from lab import STATE, packages
from lab.host import agent
from lab.packages import Repository, sha256

TOKEN = "t0ken"


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path, packages.vendor("deb", "1.1.9"), packages.vendor("deb", "1.1.10"))


def paced(size, seconds):
    """Answers with `size` bytes at a time."""

    def answer(request):
        body = request.file.read_bytes()
        request.send(200, length=len(body))
        with suppress(OSError):
            for start in range(0, len(body), size):
                request.wfile.write(body[start : start + size])
                time.sleep(seconds)

    return answer


def breaking_after(size):
    """Answers from the offset asked for, and hangs up after `size` bytes."""

    def answer(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        rest = request.file.read_bytes()[start:]
        request.send(206 if start else 200, rest[:size], length=len(rest))

    return answer


def large_package(tmp_path, size):
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(size))
    return packages.build("deb", "1.1.12", {"/opt/noise": tmp_path / "noise"}, {})


def test_a_mirror_that_trickles_is_given_up_and_a_slow_one_is_not(debian, repository, tmp_path, serve, request):
    if not request.config.getoption("--full"):
        pytest.skip("the least speed is judged over 30 seconds; pass --full")
    package = large_package(tmp_path, 80_000)
    repository.do("add", package)
    good, slow, trickles, trickles_metadata = (serve(debian, repository.dir) for _ in range(4))
    slow.special[".deb"] = paced(2000, 1)
    trickles.special[".deb"] = trickles_metadata.special["targets.json"] = paced(1, 2)
    by_url = f"--package {trickles.url}/targets/{sha256(package)}.{package.name} --sha256 {sha256(package)}"
    cases = [
        (f"{repository.flags(trickles)} --repo {good.url}", 0, "slower than 1 KiB/s; using another mirror"),
        (repository.flags(trickles), 75, "slower than 1 KiB/s"),
        (repository.flags(trickles_metadata), 75, "slower than 1 KiB/s"),
        (by_url, 75, "slower than 1 KiB/s"),
        (repository.flags(slow), 0, "1.1.12"),
    ]

    def run(source):
        return debian.run(f"timeout 100 /in/rdma-agent install {source} --retry-for 5s --dry-run", None)

    with ThreadPoolExecutor(len(cases)) as threads:
        results = list(threads.map(run, [source for source, _, _ in cases]))
    assert [(result.code, words in result.text) for result, (_, _, words) in zip(results, cases, strict=True)] == [
        (code, True) for _, code, _ in cases
    ]


def test_a_link_that_keeps_breaking_is_retried_only_while_it_gets_somewhere(debian, repository, tmp_path, serve):
    repository.do("add", large_package(tmp_path, 400_000))
    mirror = serve(debian, repository.dir)
    command = f"timeout 30 /in/rdma-agent install {repository.flags(mirror)} --retry-for 1s --dry-run"
    mirror.special[".deb"] = breaking_after(1)
    debian.run(command, 75)
    mirror.special[".deb"] = breaking_after(40_000)
    debian.run(command)


def test_another_mirrors_failure_does_not_cost_the_partial_download(debian, repository, serve):
    first, second = serve(debian, repository.dir), serve(debian, repository.dir)
    install = f"install {repository.flags(first)} --repo {second.url} --retry-for 0"
    failures = {
        "not there": lambda it: it.send(404),
        "no access": lambda it: it.send(401),
        "another file": lambda it: it.send(200, b"junk"),
        "endless": lambda it: it.send_endlessly(),
        "cannot resume": lambda it: it.send(200, it.file.read_bytes()[:10], length=it.file.stat().st_size),
    }
    kept = {}
    for name, failure in failures.items():
        debian.sh(f"rm -rf {STATE}/cache")
        first.special[".deb"], second.special[".deb"] = breaking_after(500), failure
        debian.agent(install, None)
        kept[name] = debian.sh(f"find {STATE}/cache -type f -printf %s || true")
    assert kept == dict.fromkeys(failures, "500")

    first.special.clear()
    debian.agent(install)
    assert first.requests[-1][2]["Range"] == "bytes=500-"
    debian.assert_runs("1.1.10-0")


def readable_files_with_the_token(host):
    return host.sh(f"find /etc /var/lib /var/log /run -type f -perm -o=r -exec grep -ls {TOKEN} {{}} + || true")


@pytest.mark.parametrize("credentials", [TOKEN, f"{TOKEN}:x-oauth-basic"])
def test_a_token_as_user_name_is_sent_but_never_shown(debian, repository, serve, credentials):
    mirror = serve(debian, repository.dir)
    url, trust = mirror.url.replace("://", f"://{credentials}@"), f"--trust-sha256 {sha256(repository.root)}"
    down = f"http://{credentials}@127.0.0.1:9"
    package = next(repository.dir.glob("targets/*1.1.10*"))
    for arguments, code in [
        (f"install --repo {down} {trust} --retry-for 0", 75),
        (f"install --repo {mirror.url} --proxy {down} {trust} --retry-for 0", 75),
        (f"install --repo '{url}/{{zone}}'", 2),
        (f"install --repo={down}x/y --json", 2),
        (f"detect --metadata-url {down}", 75),
        (f"install 1.1.9 --repo {url} {trust} -v", 0),
        (f"upgrade --package {url}/targets/{package.name} --sha256 {sha256(package)} --settle 0 --json", 0),
        ("status --json", 0),
        ("history", 0),
    ]:
        assert TOKEN not in debian.agent(arguments, code).text, arguments
    assert mirror.requests[-1][2]["Authorization"].startswith("Basic ")
    assert readable_files_with_the_token(debian) == ""
    debian.agent("support-bundle --out /tmp/bundle.tar.gz")
    assert TOKEN not in debian.sh("tar -xOf /tmp/bundle.tar.gz")


def test_a_token_in_the_metadata_address_is_stored_for_root_alone(debian, repository, serve):
    source = repository.flags(serve(debian, repository.dir))
    debian.agent(f"install {source} --metadata-url http://{TOKEN}@127.0.0.1:9")
    assert readable_files_with_the_token(debian) == ""


def test_a_redirect_does_not_pass_on_a_signed_query(repository, serve):
    first, second = serve(None, repository.dir), serve(None, repository.dir)

    def redirect(request):
        request.send_response(302)
        request.send_header("Location", second.url + request.path.split("?")[0])
        request.send_header("Content-Length", "0")
        request.end_headers()

    first.special[TOKEN] = redirect
    agent("versions", "--all", "--repo", f"{first.url}/?sig={TOKEN}", "--trust", repository.root)
    assert second.requests and not [headers for _, _, headers in second.requests if TOKEN in str(headers)]


def test_a_token_that_the_earlier_release_left_readable_is_hidden(debian, repository, serve, first_release):
    url = serve(debian, repository.dir).url.replace("://", f"://{TOKEN}@")
    old = first_release.on(debian)
    debian.run(f"{old} install 1.1.9 --repo {url} --trust-sha256 {sha256(repository.root)}")
    debian.run(f"{old} upgrade --settle 0")
    assert readable_files_with_the_token(debian) == f"{STATE}/journal.json"
    status = debian.agent("status --json")
    assert TOKEN not in status.text and "credentials" in status.json["problems"][0]

    assert "replace" in debian.agent("install 1.1.10").err
    assert readable_files_with_the_token(debian) == ""
    assert debian.agent("status --json").json["problems"] == []
    debian.run(f"{old} rollback")
    debian.assert_runs("1.1.9-0")
