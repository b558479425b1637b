"""Audits over real sshd, the same through ClusterShell, pdsh and Ansible, and the reports."""

import csv
import io
import os
import shutil
import socket

import pytest
from playwright.sync_api import sync_playwright

from lab import CHECKER, CONFIG, UNIT, VERSION, VERSION_LISTED, mlx5, packages, replies
from lab.host import agent, local
from lab.ssh import Ssh

HOSTILE = "=1+1</script><img src=x onerror=document.title='run'>"


@pytest.fixture
def ssh(tmp_path):
    return Ssh(tmp_path)


def audit(ssh, *arguments, **options):
    return agent("fleet", "audit", "--target", VERSION, "--ssh-config", ssh.config, *arguments, **options)


def report(text, *arguments, code=3):
    return agent("fleet", "report", "--target", VERSION, *arguments, input=text, code=code)


def column(result, key="verdict"):
    return {host["host"]: host[key] for host in result.json["hosts"]}


def through_a_gateway(ssh, hosts, probe):
    """ClusterShell's tree mode, with its gateway process on this machine."""
    routes, shell = ssh.folder / "topology.conf", ssh.folder / "ssh-or-gateway"
    routes.write_text(f"[routes]\n{socket.gethostname().split('.')[0]}: gateway\ngateway: {hosts}\n")
    shell.write_text(f"""#!/bin/bash
        [ "${{*: -2:1}}" = gateway ] || exec ssh -F {ssh.config} "$@"
        touch {ssh.folder}/gateway-ran
        PATH=/usr/bin:/bin exec sh -c "${{*: -1}}"
    """)
    shell.chmod(0o755)
    said = local("clush", "--topology", routes, "-O", f"ssh_path={shell}", "-w", hosts, "sh", input=probe.read_text())
    assert (ssh.folder / "gateway-ran").exists()
    return said.text


def collectors(ssh, names):
    probe, hosts = ssh.folder / "probe.sh", ",".join(names)
    probe.write_text(agent("fleet", "probe").out)
    yield local("clush", "-o", f"-F {ssh.config}", "-w", hosts, "sh", input=probe.read_text()).text
    yield local("clush", "-b", "-o", f"-F {ssh.config}", "-w", hosts, "sh", input=probe.read_text()).text
    yield through_a_gateway(ssh, hosts, probe)
    environment = os.environ | {"PDSH_SSH_ARGS_APPEND": f"-F {ssh.config}", "ANSIBLE_SSH_ARGS": f"-F {ssh.config}"}
    encoded = local("base64", "-w0", probe).out
    yield local("pdsh", "-R", "ssh", "-w", hosts, f"echo {encoded} | base64 -d | sh", env=environment).text
    yield local("ansible", "all", "-i", hosts, "-m", "script", "-a", probe, env=environment, code=None, input="").text


def test_hosts_in_every_verdict_are_judged_rightly_by_every_collector(ssh, prepare):
    wanted = {
        "current": "current",
        "current-rpm": "current",
        "legacy": "legacy",
        "outdated-rpm": "outdated",
        "stopped": "unhealthy",
        "failing": "unhealthy",
        "replaced": "unhealthy",
        "removed": "absent",
        "plain": "not-needed",
    }
    hosts = {name: ssh.add(name, prepare("rpm" if "rpm" in name else "debian12").start()) for name in wanted}
    hosts["failing"].write(CONFIG, "[nics]\nexpect = 8\n")
    for name in ("current", "current-rpm", "stopped", "failing", "replaced", "removed"):
        hosts[name].install_plainly(packages.ours(hosts[name].format))
    hosts["legacy"].install_plainly(packages.vendor("deb", "1.0.2"))
    hosts["outdated-rpm"].install_plainly(packages.vendor("rpm", "1.1.10"))
    hosts["stopped"].sh(f"systemctl stop {UNIT}")
    hosts["replaced"].sh("cp /in/rdma-agent /usr/bin/new; mv /usr/bin/new /usr/bin/rdma-agent")
    hosts["removed"].sh("dpkg -r rdma-agent; dpkg -l | grep '^rc  rdma-agent'")
    mlx5.add_adapters(hosts["removed"], 1)
    wanted["gone"] = "unknown"

    before = hosts["current"].files()
    result = audit(ssh, "-w", ",".join(wanted), "--json", code=3)
    assert column(result) == wanted and hosts["current"].files() == before
    assert column(result, "version")["outdated-rpm"] == "1.1.10-0"
    for collected in collectors(ssh, wanted):
        assert column(report(collected, "--json")) == wanted, collected
    assert audit(ssh, "--list", "unhealthy", input="current\nstopped\n", code=1).out == "stopped\n"
    audit(ssh, "-w", "current,plain")

    saved = ssh.folder / "earlier.json"
    saved.write_text(result.out)
    hosts["stopped"].sh(f"systemctl start {UNIT}")
    later = audit(ssh, "-w", ",".join(wanted), "--diff", saved, "--json", code=3).json["changes"]
    assert later == [
        {"from": f"unhealthy {VERSION_LISTED}", "to": f"current {VERSION_LISTED}", "count": 1, "folded": "stopped"}
    ]


def test_keys_banners_hangs_and_floods_cost_only_their_own_host(ssh, debian):
    debian.install_plainly(packages.ours("deb"))
    debian.write("/banner", '{"a": 1}\n@rdma-agent-probe/1|nonce=0|nics=0|end\n')
    debian.write("/chatty", "#!/bin/sh\ncat /banner\nexec $SSH_ORIGINAL_COMMAND\n", "755")
    ssh.add("good", debian)
    ssh.add("banner", debian, sshd_options="-o Banner=/banner -o ForceCommand=/chatty")
    ssh.add("stranger", debian, is_known=False)
    ssh.add("changed", debian, is_known=False)
    ssh.trust("changed", ssh.public_key)
    ssh.add("password", debian, sshd_options="-o PubkeyAuthentication=no")
    ssh.add("flood", debian, sshd_options="-o ForceCommand=yes")
    ssh.add("hang", debian, sshd_options="-o 'ForceCommand=sleep 600'")
    causes = column(
        audit(ssh, "-w", "good,banner,stranger,changed,password,flood,hang", "--timeout", "15s", "--json", code=3),
        "cause",
    )
    assert (causes["good"], causes["banner"]) == (None, None)
    for name, words in {
        "stranger": "not known",
        "changed": "has changed",
        "password": "refused the login",
        "flood": "does not end",
        "hang": "15s",
    }.items():
        assert words in causes[name], causes
    assert "stranger" not in (ssh.folder / "known_hosts").read_text()


def test_a_user_without_root_can_ask_with_or_without_sudo(ssh, debian):
    debian.install_plainly(packages.ours("deb"))
    ssh.add("one", debian).sh("useradd -m -p '*' auditor; cp -r /root/.ssh ~auditor; chown -R auditor ~auditor")
    audit(ssh, "-w", "one", "--user", "auditor")
    assert "sudo wants a password" in audit(ssh, "-w", "one", "--user", "auditor", "--sudo", code=3).out
    debian.write("/etc/sudoers.d/auditor", "auditor ALL=NOPASSWD: ALL\n", "440")
    audit(ssh, "-w", "one", "--user", "auditor", "--sudo")


def test_the_host_with_another_mtu_is_the_odd_one_out(ssh, prepare):
    for number, mtu in ((8, 4200), (9, 1500), (10, 4200)):
        host = ssh.add(f"gpu{number:02}", prepare().start())
        mlx5.add_adapters(host, 1)
        host.sh(f"echo {mtu} >/sys/class/infiniband/mlx5_1/device/net/eth1/mtu")
    found = audit(ssh, "-w", "gpu[08-10]", "--json", code=1).json
    assert [(odd["fact"], odd["folded"], odd["value"], odd["usual"]) for odd in found["outliers"]] == [
        ("mtu", "gpu09", "1500", "4200")
    ]
    assert [group["folded"] for group in found["groups"]] == ["gpu[08-10]"]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        yield browser.new_page()
        browser.close()


def test_what_a_host_sends_stays_text_everywhere(ssh, debian, page, tmp_path):
    debian.install_plainly(packages.vendor("deb", "1.1.11"))
    debian.write(CHECKER, f'#!/bin/sh\nprintf "\\033]0;title\\007{HOSTILE}"\nexit 1\n', "755")
    ssh.add("one", debian)
    assert not set(audit(ssh, "-w", "one", code=1).out) & {"\x1b", "\x07"}

    collected = f"one: @rdma-agent-probe/1|nics=1|state=installed|version={VERSION}|service=active|check=1"
    collected += f"|said={HOSTILE}|kind={HOSTILE}|fact.mtu=@x\x1b[2J|end"
    (row,) = csv.DictReader(io.StringIO(report(collected, "--csv", "--html", tmp_path / "report.html", code=1).out))
    assert (row["kind"], row["mtu"]) == (f"'{HOSTILE}", "'@x")
    page.goto((tmp_path / "report.html").as_uri())
    assert (
        HOSTILE in page.inner_text("#hosts tbody")
        and page.title() == "RDMA fleet audit"
        and not page.locator("img").count()
    )


def test_the_web_page_filters_ten_thousand_hosts_with_no_request(page, tmp_path):
    found = report(replies.fleet(10_000), "--json", "--html", tmp_path / "report.html").json
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("#shown") == "1 to 100 of 10,000" and "1.0.2" in page.inner_text("#versions")
    page.click("#verdicts [value=legacy]")
    assert page.inner_text("#shown").endswith(f" of {found['counts']['legacy']}")
    page.click("#map", position={"x": 1, "y": 1})
    assert page.locator("#hosts tbody td:first-child").all_inner_texts() == ["gpu000000"]
    page.fill("#filter", "firmware")
    assert page.inner_text("#shown") == "1 to 10 of 10"
    assert len(requests) == 1 and not errors


def test_ranges_agree_with_clustershell():
    for ranges in ("a001,a2", "b04-[09-10]", "n[001,003],r[1-2]n[01-02]", "gpu[0098-0102,7]"):
        names = agent("fleet", "audit", "--dry-run", "-w", ranges).out.split()
        assert sorted(names) == sorted(local("nodeset", "-e", ranges).out.split())
        collected = "".join(f"{name}: @rdma-agent-probe/1|nics=0|end\n" for name in names)
        (group,) = report(collected, "--json", code=0).json["groups"]
        assert sorted(local("nodeset", "-e", group["folded"]).out.split()) == sorted(names)
    for refused in ("-oProxyCommand=x", "a[1-99999999]", "a[2-1]", "a$(b)"):
        assert agent("fleet", "audit", "--dry-run", f"--hosts={refused}", code=2).err


def test_an_audit_through_a_jump_host_with_sshds_default_limits_reaches_every_host(ssh, prepare):
    """One sshd is the jump host, and another, without limits, answers for 64 loopback addresses."""
    host = ssh.add("unused", prepare().start())
    host.sh("ip link set lo up; systemctl stop ssh; mkdir -p /run/sshd")
    host.sh("/usr/sbin/sshd; /usr/sbin/sshd -p 23 -o MaxStartups=200")
    key = host.sh("cat /etc/ssh/ssh_host_ed25519_key.pub")
    host.write("/root/.ssh/id_ed25519", (ssh.folder / "key").read_text(), "600")
    host.write("/root/.ssh/known_hosts", f"[127.0.1.*]:23 {key}\n")
    host.write("/root/.ssh/config", "KexAlgorithms curve25519-sha256\nHost 127.0.1.*\nPort 23\nProxyJump 127.0.0.1\n")
    command = "/in/rdma-agent fleet audit --json --target 2.0.0 --timeout 3m -w '127.0.1.[1-64]'"

    # At a terminal, the jump host's unknown key must not become a question.
    host.run(f'script -qec "{command.replace("64", "2")} >/tmp/audit" /dev/null', 3)
    assert host.sh("cat /tmp/audit").count("its jump host failed: its host key is not known") >= 2
    host.sh(f"echo 127.0.0.1 {key} >>/root/.ssh/known_hosts")
    assert list(column(host.run(command)).values()) == ["not-needed"] * 64
