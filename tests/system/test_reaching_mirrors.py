"""Whatever curl reaches on a host, we reach; whatever it refuses, we refuse. Real curl is the judge."""

import ssl
import time

import pytest

from lab import packages
from lab.host import eventually, local

# Its arguments are its address, a delay, and whether it knows every name. It logs each question.
DNS_SERVER = """
import socket, sys, time
address, delay, knows = sys.argv[1], float(sys.argv[2]), sys.argv[3] == "knows"
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind((address, 53))
open("/tmp/asked-" + address, "w").close()
while True:
    query, client = server.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    print(question, file=open("/tmp/asked-" + address, "a"), flush=True)
    time.sleep(delay)
    answer = bytes.fromhex("c00c000100010000000000047f000001") * (knows and question[-3] == 1)
    header = bytes([0x81, 0x80 if knows else 0x83, 0, 1, 0, bool(answer), 0, 0, 0, 0])
    server.sendto(query[:2] + header + question + answer, client)
"""


@pytest.fixture
def repository(tmp_path):
    return packages.Repository(tmp_path, packages.vendor("deb", "1.1.10"))


def start_dns(host, address, delay, knows):
    host.write("/tmp/dns.py", DNS_SERVER)
    host.sh(f"systemd-run -q python3 /tmp/dns.py {address} {delay} {knows}")
    eventually(lambda: host.exists(f"/tmp/asked-{address}"))


def reaches(host, repository, url, variables="", ca=None):
    """Asserts that curl agrees."""
    by_curl = host.succeeds(f"{variables} curl -fsSL {f'--cacert {ca}' if ca else ''} {url}/metadata/timestamp.json")
    flags = f"--repo {url} --trust {host.put(repository.root)} --retry-for 0 {f'--ca-cert {ca}' if ca else ''}"
    ours = host.run(f"{variables} /in/rdma-agent versions {flags}", None)
    assert (ours.code == 0) == by_curl, ours.text
    return by_curl


def test_the_hosts_file_needs_no_dns_server(debian, repository, serve):
    serve(debian, repository.dir, port=8000)
    start_dns(debian, "127.0.0.53", 1000, "knows")
    debian.sh("echo 127.0.0.1 mirror.example mirror >>/etc/hosts")
    debian.write("/etc/resolv.conf", "nameserver 127.0.0.53\nsearch site.example\n")
    for name in ("mirror.example", "mirror"):
        assert reaches(debian, repository, f"http://{name}:8000")
    assert debian.sh("cat /tmp/asked-127.0.0.53") == ""


def test_dns_servers_are_asked_in_order_despite_a_malformed_search_domain(debian, repository, serve):
    serve(debian, repository.dir, port=8000)
    start_dns(debian, "127.0.0.53", 0.2, "knows")
    start_dns(debian, "127.0.0.54", 0, "does-not")
    debian.write("/etc/resolv.conf", "search bad..example\nnameserver 127.0.0.53\nnameserver 127.0.0.54\n")
    assert reaches(debian, repository, "http://private.example:8000")
    assert debian.sh("cat /tmp/asked-127.0.0.54") == ""

    start_dns(debian, "127.0.0.55", 1000, "knows")
    debian.write("/etc/resolv.conf", "options timeout:1\nnameserver 127.0.0.55\nnameserver 127.0.0.53\n")
    assert reaches(debian, repository, "http://private.example:8000")


@pytest.mark.parametrize(
    ("variables", "is_direct"),
    [
        ("no_proxy='*'", True),
        ("NO_PROXY='a.example, 127.0.0.1'", True),
        ("no_proxy=127.0.0.0/8", True),
        ("no_proxy=127.0.0.1 NO_PROXY=other.example", True),
        ("no_proxy=other.example", False),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(debian, repository, serve, variables, is_direct):
    url = serve(debian, repository.dir).url
    assert reaches(debian, repository, url, f"http_proxy=http://127.0.0.1:9 {variables}") == is_direct


def make_certificate(folder, name, subject, *options, issuer=None, days=30):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    request = local(
        "openssl", "req", "-new", "-nodes", "-newkey", "rsa:2048", "-subj", subject, "-keyout", key, *options
    ).out
    signer = ("-CA", folder / f"{issuer}.pem", "-CAkey", folder / f"{issuer}.key") if issuer else ("-key", key)
    if not issuer and days > 0:
        local("openssl", "req", "-x509", "-key", key, "-subj", subject, "-out", certificate, *options)
    else:
        copied = ("-copy_extensions", "copy") if options else ()
        local("openssl", "x509", "-req", *signer, "-days", days, "-out", certificate, *copied, input=request)


def test_private_certificates_are_judged_as_curl_judges_them(debian, repository, serve):
    folder, names = debian.shared, ("-addext", "subjectAltName=DNS:localhost")
    is_ca = ("-addext", "basicConstraints=critical,CA:TRUE")
    make_certificate(folder, "ca", "/CN=Site CA")
    make_certificate(folder, "impostor", "/CN=Site CA")
    make_certificate(folder, "plain", "/CN=localhost")
    make_certificate(folder, "named", "/CN=lab", *names)
    make_certificate(folder, "misnamed", "/CN=localhost", "-addext", "subjectAltName=DNS:other.example")
    make_certificate(folder, "other", "/CN=other.example")
    make_certificate(folder, "expired", "/CN=localhost", *names, *is_ca, days=-1)
    make_certificate(folder, "issued", "/CN=localhost", issuer="ca")
    make_certificate(folder, "issued-other", "/CN=other.example", issuer="ca")
    make_certificate(folder, "issued-expired", "/CN=localhost", issuer="ca", days=-1)
    make_certificate(folder, "by-a-server", "/CN=localhost", issuer="issued-other")
    for served, trusted, is_good in [
        ("plain", "plain", True),
        ("named", "named", True),
        ("issued", "ca", True),
        ("plain", "ca", False),
        ("misnamed", "misnamed", False),
        ("other", "other", False),
        ("expired", "expired", False),
        ("issued", "impostor", False),
        ("issued-other", "ca", False),
        ("issued-expired", "ca", False),
        ("by-a-server", "issued-other", False),
    ]:
        for newest in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.maximum_version = newest
            tls.load_cert_chain(folder / f"{served}.pem", folder / f"{served}.key")
            url = serve(debian, repository.dir, tls=tls).url.replace("127.0.0.1", "localhost")
            assert reaches(debian, repository, url, ca=f"/in/{trusted}.pem") == is_good, (served, trusted, newest)


def test_what_changes_under_its_name_is_never_taken_from_a_cache(debian, repository, serve):
    mirror = serve(debian, repository.dir)
    debian.agent(f"versions {repository.flags(mirror)}")
    asked = {path: headers["Cache-Control"] for _, path, headers in mirror.requests}
    assert asked["/metadata/timestamp.json"] == asked["/metadata/2.root.json"] == "max-age=0"


@pytest.mark.usefixtures("full")
def test_real_squid_hides_neither_a_release_nor_a_yank(prepare, repository, serve):
    host = prepare("squid").start()

    def ten_days_old(request):
        request.send_response(200)
        request.send_header("Last-Modified", request.date_time_string(time.time() - 864000 + len(mirror.requests)))
        request.send_header("Content-Length", str(request.file.stat().st_size))
        request.end_headers()
        request.wfile.write(request.file.read_bytes())

    host.sh("ip addr add 10.9.9.9/32 dev lo")
    mirror = serve(host, repository.dir, port=8000, address="10.9.9.9", special={"timestamp.json": ten_days_old})
    proxied = "http_proxy=http://127.0.0.1:3128"
    plain_get = f"{proxied} /usr/lib/apt/apt-helper -o Acquire::http::Max-Age=864000 download-file"
    eventually(lambda: host.succeeds(f"{proxied} /in/rdma-agent install {repository.flags(mirror)} --retry-for 0"))
    repository.do("add", packages.vendor("deb", "1.1.11"))
    repository.do("yank", "1.1.10")
    host.sh(f"{plain_get} {mirror.url}/metadata/timestamp.json /tmp/cached")
    assert host.sh("cat /tmp/cached") != (repository.dir / "metadata/timestamp.json").read_text().strip()
    host.sh(f"{proxied} /in/rdma-agent upgrade --settle 0")
    host.assert_runs("1.1.11-0")


def test_the_first_boot_line_follows_a_redirect(debian, tmp_path, serve):
    repository = packages.Repository(tmp_path)
    front, real = serve(debian, tmp_path), serve(debian, repository.dir)

    def redirect(request):
        request.send_response(302)
        request.send_header("Location", real.url + request.path)
        request.send_header("Content-Length", "0")
        request.end_headers()

    front.special[""] = redirect
    (line,) = repository.do("add", packages.ours("deb"), "--url", front.url, "--json").json["first_boot"]
    debian.sh(line)
    assert debian.unit() == "active (running) enabled"


def test_a_server_that_asks_for_a_pause_gets_it(debian, repository, serve):
    mirror, asked = serve(debian, repository.dir), []

    def busy_at_first(request):
        asked.append(time.monotonic())
        if len(asked) > 1:
            return request.send_file()
        request.send_response(429)
        request.send_header("Retry-After", "3")
        request.send_header("Content-Length", "0")
        request.end_headers()

    mirror.special["timestamp.json"] = busy_at_first
    assert "a pause of 3s" in debian.agent(f"versions {repository.flags(mirror)} --retry-for 1s", 75).err
    assert len(asked) == 1
    asked.clear()
    debian.agent(f"versions {repository.flags(mirror)}")
    assert asked[1] - asked[0] >= 3


def test_an_upgrade_without_a_repository_says_that_it_never_looked(debian):
    debian.agent("install")
    assert "nothing newer was looked for" in debian.agent("upgrade").out
