"""Mirrors that want a client certificate or a token, served by real nginx; and `repo check`."""

import subprocess

import pytest

from lab import NEWER, NEWER_LISTED, STATE, VERSION, VERSION_LISTED
from lab.host import agent, eventually, local
from lab.packages import Repository, ours, sha256

CERTIFICATES = """
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
$new -subj /CN=authority -keyout ca.key -out ca.pem
for name in server client; do
    $new -subj /CN=$name -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \\
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false
done
"""
# Packages and binaries are redirected to another server, which notes what it is shown.
NGINX = """
user root; daemon off; master_process off; pid nginx.pid; error_log error.log;
events {}
http {
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    ssl_certificate server.pem; ssl_certificate_key server.key; ssl_client_certificate ca.pem;
    log_format shown '$ssl_client_verify $http_authorization'; access_log off; root repo;
    server {
        listen 127.0.0.1:8441 ssl; ssl_verify_client on;
        location /targets { return 302 https://127.0.0.1:8443$uri; }
    }
    server {
        listen 127.0.0.1:8442 ssl;
        if ($http_authorization != "Bearer s3cr3t-t0ken") { return 401; }
        location /targets { return 302 https://127.0.0.1:8443$uri; }
    }
    server { listen 127.0.0.1:8443 ssl; ssl_verify_client optional; access_log elsewhere.log shown; }
}
"""
HELPER = '#!/bin/sh\n[ "$1" = https://127.0.0.1:8442 ] && printf "s3cr3t-%s\\n" t0ken\n'
PRIVATE = {
    "certificate": ("https://127.0.0.1:8441", "--client-cert /in/client.pem --client-key /in/client.key"),
    "token": ("https://127.0.0.1:8442", "--credential-helper /usr/bin/token"),
}


@pytest.fixture
def repository(tmp_path):
    made = Repository(tmp_path, ours("deb"))
    made.do("release", "stable", VERSION)
    return made


@pytest.mark.parametrize("kind", PRIVATE)
def test_first_boot_and_the_timer_use_a_private_mirror_and_leak_nothing(debian, repository, tmp_path, cleanup, kind):
    local("sh", "-ec", CERTIFICATES, cwd=tmp_path)
    (tmp_path / "nginx.conf").write_text(NGINX)
    nginx = ["nsenter", "-t", debian.pid, "-n", "nginx", "-p", tmp_path, "-e", "error.log", "-c", "nginx.conf"]
    cleanup.callback(cleanup.enter_context(subprocess.Popen(nginx)).terminate)
    for name in ("ca.pem", "client.pem", "client.key"):
        debian.put(tmp_path / name)
    debian.write("/usr/bin/token", HELPER, "700")
    eventually(lambda: "8443" in debian.sh("ss -ltn"))
    url, flags = PRIVATE[kind]
    refused = debian.agent(f"install --repo {url} --trust-sha256 {sha256(repository.root)} --ca-cert /in/ca.pem", 1)
    assert "--client-cert or --credential-helper" in refused.err

    flags = f"--url {url} --ca-cert /in/ca.pem {flags} --channel stable --follow --format sh".split()
    (debian.shared / "user-data").write_text(agent("repo", "first-boot", repository.dir, *flags).out)
    debian.sh("sh /in/user-data")
    assert debian.version() == VERSION_LISTED, debian.sh("journalctl -u rdma-agent-first-boot")
    repository.do("add", ours("deb", NEWER))
    repository.do("release", "stable", NEWER)
    debian.sh("systemctl start rdma-agent-update")
    debian.assert_runs(NEWER_LISTED)

    assert (tmp_path / "elsewhere.log").read_text().splitlines() == ["NONE -"] * 3
    debian.sh("rdma-agent support-bundle --out /tmp/b.tar.gz")
    shown = debian.sh(f"""
        journalctl; rdma-agent status --json; rdma-agent fleet probe | sh; cat {STATE}/*.json*; tar xzOf /tmp/b.tar.gz
    """)
    assert "s3cr3t" not in shown and (tmp_path / "client.key").read_text().splitlines()[1] not in shown


def test_a_token_is_neither_sent_in_the_clear_nor_repeated(repository, tmp_path, serve):
    helper = tmp_path / "helper"
    helper.write_text("#!/bin/sh\necho s3cr3t; echo s3cr3t >&2; exit 1\n")
    helper.chmod(0o755)
    failed = agent(
        "repo",
        "check",
        serve(None, repository.dir).url,
        "--trust",
        repository.root,
        "--credential-helper",
        helper,
        code=1,
    )
    assert "helper has failed" in failed.out and "s3cr3t" not in failed.text
    in_the_clear = "--url", "http://mirror.example", "--credential-helper", helper
    assert "could read its token" in agent("repo", "first-boot", repository.dir, *in_the_clear, code=2).err


def with_headers(**headers):
    def answer(request):
        body = request.file.read_bytes()
        request.send_response(200)
        for name, value in {"Content-Length": len(body), **headers}.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        request.wfile.write(body)

    return answer


def test_repo_check_names_each_fault_of_a_mirror(repository, serve):
    def check(*mirrors, flags=()):
        checked = agent("repo", "check", *mirrors, "--trust", repository.root, "--json", *flags, code=None)
        kinds = [[fault["kind"] for fault in mirror["faults"]] for mirror in checked.json["mirrors"]]
        assert checked.code == int(any(kinds))
        return kinds

    def mirror(**special):
        return serve(None, repository.dir, special={f".{end}": answer for end, answer in special.items()}).url

    def timestamp(**headers):
        return serve(None, repository.dir, special={"timestamp.json": with_headers(**headers)}).url

    old = serve(None, repository.copy("old")).url
    repository.do("refresh")
    assert check(mirror(), repository.dir) == [[], []]
    assert check(old, mirror()) == [["stale"], []]
    agent("repo", "pause", repository.dir.with_name("old"), "--keys", repository.keys, "stable")
    assert check(mirror(), old) == [[], ["stale"]]
    assert check(serve(None, repository.dir, special={"1.root.json": lambda it: it.send(404)}).url) == [
        ["half-uploaded"]
    ]

    changed, dead = (
        mirror(deb=lambda it: it.send(200, it.file.read_bytes()[::-1])),
        mirror(json=lambda it: it.send(500)),
    )
    assert check(changed, dead) == [["broken"]] * 2
    no_snapshot = serve(None, repository.dir, special={"snapshot.json": lambda it: it.send(404)}).url
    halves = no_snapshot, mirror(deb=lambda it: it.send(404)), mirror(deb=lambda it: it.send(200, b"!<arch>"))
    assert check(*halves) == [["half-uploaded"]] * 3

    cached = timestamp(Cache_Control="public, max-age=3600"), timestamp(Expires="Thu, 31 Dec 2037 23:55:55 GMT")
    assert check(*cached, timestamp(Age=9000)) == [["cached-too-long"]] * 3
    assert check(timestamp(Cache_Control="no-cache, max-age=3600"), timestamp(Cache_Control="max-age=60")) == [[], []]

    repository.do("refresh", "--expires", "3d")
    assert check(mirror()) == [["near-expiry"]] and check(mirror(), flags=["--valid-for", "1d"]) == [[]]
