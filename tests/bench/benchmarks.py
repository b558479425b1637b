"""Each benchmark yields what was measured, its figure, the comparison with the target, and the target."""

import json
import operator
import os
import shlex
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import job_log
import large_inputs
import measure

from lab import BINARY, CHECKER, CHECKOUT, CONFIG, IMAGES, NEWER, UNIT, VERSION, packages, replies
from lab.container import Container
from lab.host import agent, local
from lab.mirror import Mirror
from lab.ssh import Ssh
from lab.vm import pair_of_guests

HEALTHY = f"systemctl is-active {UNIT} && {CHECKER}"
RAILS = "[nics]\ninclude = ['eth*']\n[link]\nmtu = 4200\n[routing]\ngateway = 'first-host'\n"
SCRIPT = """
for n in 1 2 3 4 5 6 7 8; do
    address=$(ip -4 -o addr show eth$n | awk '{ print $4 }' | cut -d/ -f1)
    ip link set eth$n mtu 4200
    ip route replace 10.$n.0.0/24 dev eth$n src $address table 10$n
    ip route replace default via 10.$n.0.1 dev eth$n table 10$n
    ip rule show | grep -q "from $address lookup 10$n" || ip rule add from $address table 10$n
    sysctl -qw net.ipv4.conf.eth$n.arp_ignore=1
done
"""
GATEWAYS = """
ip netns add switch
for n in 1 2 3 4 5 6 7 8; do
    ip link set peer$n netns switch; ip -n switch link set peer$n mtu 9000 up
    ip -n switch addr add 10.$n.0.1/24 dev peer$n
done
"""
LAST_RELEASE = "f874fbc"
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge}


class Lab(ExitStack):
    def __enter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir=IMAGES)))
        return self

    def host(self, nics=0, on_disk=False):
        host = Container(Path(tempfile.mkdtemp(dir=self.folder)), "debian12")
        self.callback(host.stop)
        host.start(on_disk=on_disk).put(Path(measure.__file__))
        if nics:
            host.add_nics(nics)
            host.write(CONFIG, RAILS + "[service]\nmax_repairs = 10000\nrepair_window = '1s'\n")
        return host

    def publish(self, host, package):
        repository = packages.Repository(self.folder, package)
        mirror = Mirror(host, repository.dir)
        self.callback(mirror.stop)
        return mirror, ["/in/rdma-agent", "install", *repository.flags(mirror).split()]


def on(host, function, *arguments):
    return json.loads(host.sh(f"python3 /in/measure.py {function} {shlex.quote(json.dumps(arguments))}"))


def install(lab):
    host, package = lab.host(on_disk=True), packages.ours("deb")
    mirror, command = lab.publish(host, package)
    (mirror.folder / "agent.deb").write_bytes(package.read_bytes())
    listed = f"Filename: agent.deb\nSize: {package.stat().st_size}\nSHA256: {packages.sha256(package)}\n"
    (mirror.folder / "Packages").write_text(local("dpkg-deb", "-f", package).out + listed)
    host.sh("rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*")
    host.write("/etc/apt/sources.list", f"deb [trusted=yes] {mirror.url} ./\n")
    commands = [
        [*command, VERSION, "--require-healthy"],
        f"dpkg -i {host.put(package)} && {HEALTHY}",
        f"apt-get update && apt-get install -y rdma-agent && {HEALTHY}",
    ]
    ours, dpkg, apt = on(host, "race", commands, 21, "dpkg -P rdma-agent; rm -rf /var/lib/apt/lists/*")
    yield f"Signed install, {ours:.0f} ms, over dpkg -i, {dpkg:.0f} ms", ours / dpkg, "<=", 1.25
    yield f"The same over apt-get update and install, {apt:.0f} ms", ours / apt, "<", 1

    host.sh(f"dpkg -P rdma-agent; {shlex.join(commands[0])}")
    mirror.requests.clear()
    yield (
        "install of the version already there, ms",
        on(host, "race", [["rdma-agent", "install", VERSION]], 101)[0],
        "<",
        20,
    )
    yield "Its requests to the mirror", len(mirror.requests), "<", 1


def upgrade(lab):
    host = lab.host(8, on_disk=True)
    host.sh(GATEWAYS)
    host.agent("install")
    command = f"rdma-agent upgrade {packages.by_hash(host, packages.ours('deb', NEWER))}"
    whole, rehearsal = on(host, "share", command, "rehearsing", "installing", 7, "rdma-agent rollback")
    what = f"Rehearsal and backup, {rehearsal:.0f} ms, over the rest of an upgrade of {whole:.0f} ms"
    yield what, rehearsal / (whole - rehearsal), "<=", 0.25


def look(lab):
    """Bytes are the kernel's count for the loopback, so they include TCP's and HTTP's headers."""
    host, repository = lab.host(), packages.Repository(lab.folder, packages.ours("deb"))
    repository.do("add", *(packages.vendor("deb", f"1.1.{number}") for number in range(20, 70)))
    repository.do("release", "stable", VERSION)
    mirror = Mirror(host, repository.dir)
    lab.callback(mirror.stop)
    host.agent(f"install --channel stable --follow {repository.flags(mirror)}")
    mirror.requests.clear()
    sent = "cat /sys/class/net/lo/statistics/tx_bytes"
    before, after = map(int, host.sh(f"{sent}; systemctl start rdma-agent-update; {sent}").split())
    yield "A look that finds nothing new among 51 versions, requests", len(mirror.requests), "<=", 3
    yield "The same, kB", (after - before) / 1000, "<=", 10


def peer(lab):
    guests = pair_of_guests(lab.folder, lab)
    for number, guest in enumerate(guests, 1):
        guest.sh(f"ip addr add 10.1.0.{number}/24 dev eth1; sysctl -qw net.ipv4.conf.all.arp_ignore=1")
    guests[0].write(CONFIG, "nics.include = ['eth1']\n")
    guests[0].sh("cp /in/rdma-agent /usr/local/bin/")
    assert guests[0].agent("verify 10.1.0.2 --json").json["paths"][0]["rdma"] == "ok"
    # The guests have no Python.
    timed = "for _ in $(seq 11); do a=$(date +%s%3N); {} >/dev/null; echo $(($(date +%s%3N) - a)); done"
    real, dry = (
        statistics.median(map(int, guests[0].sh(timed.format(f"rdma-agent verify 10.1.0.2 {flag}")).split()))
        for flag in ("", "--dry-run")
    )
    yield f"verify PEER with soft RoCE under emulation, s (its dry run: {dry / 1000:.2f})", real / 1000, "<", 0.5


def passes(lab):
    hosts = [lab.host(8), lab.host(80), lab.host(8), lab.host(8)]
    routes = "".join(
        f"route add 172.{16 + (n >> 16)}.{n >> 8 & 255}.{n & 255} via 192.168.0.1\n" for n in range(100_000)
    )
    hosts[2].write("/tmp/routes", routes)
    hosts[2].sh("ip -batch /tmp/routes")
    commands, times = [["/in/rdma-agent", "apply"]] * 3 + [SCRIPT], [[], [], [], []]
    for _ in range(5):
        for host, command, taken in zip(hosts, commands, times, strict=True):
            taken += on(host, "race", [command], 21)
    eight, eighty, crowded, script = (sorted(taken)[2] for taken in times)
    yield (
        f"ip and sysctl script, {script:.0f} ms, over apply on 8 correct NICs, {eight:.1f} ms",
        script / eight,
        ">=",
        15,
    )
    yield f"80 NICs, {eighty:.1f} ms, over 8", eighty / eight, "<=", 10
    yield f"With 100,000 foreign routes, {crowded:.1f} ms, over without", crowded / eight, "<=", 1.5


def service(lab):
    host = lab.host(8)
    host.agent("install --require-healthy")

    def resident(field="VmRSS"):
        time.sleep(3)
        return int(host.sh(f"awk '/{field}/ {{ print $2 }}' /proc/{host.main_pid()}/status")) * 1024 / 1e6

    yield f"The idle service's own memory, MB, of {resident():.1f} resident", resident("RssAnon"), "<", 3
    times = on(host, "drift", 200, 0.1)
    yield f"Drift to repair, 99th percentile of 200, ms (median {times[100]:.1f})", times[197], "<", 50
    on(host, "drift", 1000, 0)
    before = resident()
    for _ in range(10):
        on(host, "drift", 1000, 0)
    yield f"Growth over 10,000 more repairs, from {before:.1f} MB", resident() - before, "<", 0.25


def rails(lab):
    host = lab.host(8, on_disk=True)
    host.sh(GATEWAYS)
    host.agent("install --require-healthy")
    yield "verify of 8 healthy rails, s", on(host, "race", [["rdma-agent", "verify"]], 11)[0] / 1000, "<", 0.5
    for mtu in (4200, 9000):
        host.write(f"/tmp/{mtu}.toml", RAILS.replace("4200", str(mtu)))
    commands = [["rdma-agent", "config", "apply", f"/tmp/{mtu}.toml"] for mtu in (9000, 4200)]
    yield "config apply of a new MTU to 8 NICs, s", max(on(host, "race", commands, 11)) / 1000, "<", 1


def blame(_lab):
    """The simulated fabric is in the unit tests, so this times unoptimised code."""
    command = ["cargo", "test", "--locked", "--lib", "benchmark_of_the_analysis", "--", "--ignored", "--nocapture"]
    figures = json.loads(local(*command, cwd=CHECKOUT, timeout=1800).out.split("figures: ")[1].splitlines()[0])
    yield "fleet verify's analysis of 10,000 hosts, s", statistics.median(figures["seconds"]), "<", 2
    yield f"Faults named, per cent of {figures['faults']}", 100 * figures["right"] / figures["faults"], ">=", 99
    yield "Ports named wrongly", figures["wrong"], "<", 1


def large(lab):
    host, filler = lab.host(), lab.folder / "filler"
    with open(filler, "wb") as file:
        file.writelines(os.urandom(1_000_000) for _ in range(500))
    unit = {packages.unit_path("deb", UNIT): f"[Service]\nExecStart=/bin/sleep infinity\n{packages.INSTALL}"}
    package = packages.build("deb", "1.1.12", unit | {"/opt/filler": filler, CHECKER: "#!/bin/sh\n"}, {})
    yield "Install of a 500 MB package, MB in our process", on(host, "peak", lab.publish(host, package)[1]), "<", 30
    yield "Static binary, MB", BINARY.stat().st_size / 1e6, "<", 20


def audit(lab):
    host, ssh, probe = lab.host(), Ssh(lab.folder), lab.folder / "probe.sh"
    host.agent("install")
    host.write("/etc/ssh/sshd_config.d/many.conf", "MaxStartups 200\n")
    ssh.add("127.0.1.*", host).sh("systemctl restart ssh")
    ssh.route("127.0.1.*", "none")
    probe.write_text(agent("fleet", "probe").out)
    inside, hosts = f"nsenter -t {host.pid} -n", "'127.0.1.[1-50]'"
    commands = [
        f"{inside} {BINARY} fleet audit -F {ssh.config} -f 32 -w {hosts} --target {VERSION}",
        f"{inside} clush -S -o '-F {ssh.config}' -f 32 -w {hosts} sh <{probe}",
        f"ANSIBLE_SSH_ARGS='-F {ssh.config}' ANSIBLE_PIPELINING=1 {inside} ansible all -f 32"
        f" -i $(nodeset -e -S, {hosts}) -m script -a {probe}",
    ]
    ours, clush, ansible = (taken / 1000 for taken in measure.race(commands, 3))
    yield f"Audit of 50 hosts, {ours:.1f} s, over clush, {clush:.1f} s", ours / clush, "<=", 1
    yield f"Ansible, {ansible:.1f} s, over the audit", ansible / ours, ">=", 3


def report(lab):
    (lab.folder / "replies").write_text(replies.fleet(100_000))
    command = [BINARY, "fleet", "report", "--target", VERSION, "--json", lab.folder / "replies"]
    yield (
        "fleet report --json on 100,000 hosts, s",
        measure.race([f"{shlex.join(map(str, command))}; test $? = 3"], 5)[0] / 1000,
        "<",
        2,
    )
    yield "The same, MB", measure.peak(command), "<", 300
    (lab.folder / "audit").write_text(local(*command, code=3).out)
    plan = [
        BINARY,
        "fleet",
        "plan",
        lab.folder / "audit",
        "--target",
        NEWER,
        "--json",
        "--inventory",
        lab.folder / "plan",
    ]
    yield "fleet plan of the same hosts, s", measure.race([plan], 5)[0] / 1000, "<", 2


def logs(lab):
    log, small = lab.folder / "job.log", lab.folder / "small.log"
    job_log.write(log, 1000)
    job_log.write(small, 50)
    explain = [BINARY, "doctor", "--json", "--explain"]
    suspects = agent("doctor", "--json", "--explain", log).json["suspects"]
    assert [suspect["host"] for suspect in suspects] == [f"gpu-{job_log.GUILTY:03}"], suspects
    search = ["rg", "--count", "--fixed-strings", *(f"--regexp={phrase}" for phrase in job_log.PHRASES), log]
    ours, any_case, exact = measure.processor_race([[*explain, log], [*search, "--ignore-case"], search], 9)
    yield f"doctor --explain on 1 GB, {ours:.2f} CPU s, over rg -i, {any_case:.2f} s", ours / any_case, "<=", 1.5
    yield f"The same over rg in one letter case, {exact:.2f} s", ours / exact, "<=", 1.5
    least = measure.peak([*explain, small])
    yield f"Its memory, over that for 50 MB, {least:.1f} MB", measure.peak([*explain, log]) / least, "<", 1.2
    for shape, line_end in (("lines that end in CR", b"\r"), ("one line", b" ")):
        with open(log, "wb") as file:
            file.writelines([small.read_bytes().replace(b"\n", line_end)] * 10)
        yield f"500 MB in {shape}, s", measure.race([[*explain, log]], 3)[0] / 1000, "<", 5
        yield "The same, MB", measure.peak([*explain, log]), "<", 400
    with open(log, "w") as file:
        file.writelines(job_log.stray_failure(number) for number in range(1_000_000))
    yield "A million errors, each from another host, MB", measure.peak([*explain, log]), "<", 400


def limits(lab):
    for what, command, content, code in large_inputs.all_inputs():
        (lab.folder / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        seconds, megabytes = measure.cost([str(BINARY), *command.split(), "input"], lab.folder, code)
        yield f"{what}, s", seconds, "<", 5
        yield "The same, MB", megabytes, "<", 400


def build(lab):
    """Both trees are built from nothing, but for the downloaded crates."""
    local("sh", "-c", f"git archive {LAST_RELEASE} | tar -x -C {lab.folder}", cwd=CHECKOUT)
    seconds = []
    for number, tree in enumerate((lab.folder, CHECKOUT)):
        local("cargo", "fetch", "--locked", cwd=tree)
        start = time.perf_counter()
        local(
            "cargo",
            "build",
            "--locked",
            "--release",
            "--target-dir",
            lab.folder / f"built{number}",
            cwd=tree,
            timeout=3600,
        )
        seconds.append(time.perf_counter() - start)
    old, new = seconds
    yield f"A cold release build, {new:.0f} s, over that of 2.1.0, {old:.0f} s", new / old, "<=", 0.6


def main(names):
    missed = False
    for benchmark in (
        install,
        upgrade,
        look,
        peer,
        passes,
        service,
        rails,
        blame,
        large,
        audit,
        report,
        logs,
        limits,
        build,
    ):
        if benchmark.__name__ in names or not names:
            with Lab() as lab:
                for what, figure, comparison, target in benchmark(lab):
                    is_met = COMPARISONS[comparison](figure, target)
                    missed |= not is_met
                    print(
                        f"{what:<76}{figure:8.2f}  {comparison:>2} {target:<5}{'met' if is_met else 'MISSED'}",
                        flush=True,
                    )
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
