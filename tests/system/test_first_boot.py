"""A first boot at which DNS, the metadata service and the clock are each late."""

import datetime
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab import packages
from lab.host import eventually

# It answers every question for an IPv4 address with 127.0.0.1.
DNS_SERVER = """
import socket
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("127.0.0.53", 53))
while True:
    query, client = server.recvfrom(512)
    question = query[12 : query.index(0, 12) + 5]
    answer = bytes.fromhex("c00c000100010000000000047f000001") * (question[-3] == 1)
    server.sendto(query[:2] + bytes([0x81, 0x80, 0, 1, 0, bool(answer), 0, 0, 0, 0]) + question + answer, client)
"""


@pytest.fixture
def repository(tmp_path):
    return packages.Repository(tmp_path, packages.vendor("deb", "1.1.10"))


def start_and_see_it_retry(host, command):
    process = host.spawn(command)
    said = eventually(lambda: next((line for line in [process.stdout.readline()] if "trying again" in line), None))
    return process, said


def test_a_name_goes_to_no_server_but_the_hosts_own_however_late_it_comes(debian, repository, serve):
    serve(debian, repository.dir, port=8000)
    debian.write("/tmp/dns.py", DNS_SERVER)
    debian.sh("systemd-run -q python3 /tmp/dns.py; echo 127.0.0.1 listed.example >>/etc/hosts")
    versions = f"/in/rdma-agent versions --trust {debian.put(repository.root)} --repo"
    assert "1.1.10" in debian.sh(f"{versions} http://listed.example:8000")

    traced = f"strace -f -o /tmp/trace -e trace=connect,sendto {versions} http://bucket.example:8000"
    process, said = start_and_see_it_retry(debian, traced)
    assert "resolv.conf" in said
    debian.sh("echo nameserver 127.0.0.53 >/etc/resolv.conf")
    assert "1.1.10" in process.communicate()[0]
    # With no server listed, the C library asks the host itself, as it does for curl.
    assert not debian.sh("grep 'htons(53)' /tmp/trace | grep -vF -e '\"127.0.0.53\"' -e '\"127.0.0.1\"' || true")


def test_a_metadata_service_that_is_late_and_then_busy_is_waited_for(debian, repository, serve, tmp_path):
    repository.copy("eu-west-1")
    source = f"--repo {serve(debian, tmp_path).url}/{{region}} --trust {debian.put(repository.root)}"
    command = f"/in/rdma-agent versions {source} --cloud aws --metadata-url http://127.0.0.1:8080"
    process, _ = start_and_see_it_retry(debian, command)
    service, statuses = serve(debian, tmp_path, port=8081), [200, 429, 503]
    service.special["/token"] = lambda request: request.send(statuses.pop(), b"token")
    service.special["/region"] = lambda request: request.send(
        200 if request.headers["X-aws-ec2-metadata-token"] else 401, b"eu-west-1"
    )
    assert "1.1.10" in debian.sh(command.replace("8080", "8081")) and not statuses
    statuses.append(200)
    serve(debian, tmp_path, port=8080, special=service.special)
    assert "1.1.10" in process.communicate()[0]


def server_with_certificate(folder, valid_in):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=lab")
    start = datetime.datetime.now(datetime.UTC) + valid_in
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, start, start + datetime.timedelta(days=1))
    certificate = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
    pem, path = serialization.Encoding.PEM, folder / "certificate.pem"
    path.write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(secret)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path, folder / "key.pem")
    return tls, path


def test_a_certificate_that_is_not_valid_yet_is_blamed_on_the_clock(debian, repository, serve, tmp_path):
    def versions(valid_in, flags, code):
        tls, certificate = server_with_certificate(tmp_path, valid_in)
        url = serve(debian, repository.dir, tls=tls).url.replace("127.0.0.1", "localhost")
        trust = f"--trust {debian.put(repository.root)} --ca-cert {debian.put(certificate)}"
        return debian.agent(f"versions --repo {url} {trust} {flags}", code)

    said = versions(datetime.timedelta(days=30), "--retry-for 0", 75).err
    assert "clock" in said and "--ca-cert" not in said
    assert "1.1.10" in versions(datetime.timedelta(seconds=3), "", 0).out
    assert "clock" in versions(datetime.timedelta(days=-30), "", 6).err


def test_a_bucket_that_answers_403_for_what_it_lacks(debian, repository, serve):
    bucket = serve(debian, repository.dir)
    bucket.special["/2.root.json"] = lambda request: request.send(403)
    versions = f"versions --repo {bucket.url} --trust {debian.put(repository.root)}"
    assert "1.1.10" in debian.agent(versions).out
    bucket.special[""] = lambda request: request.send(403)
    said = debian.agent(versions, 1).err
    assert "403" in said and "permission" in said
