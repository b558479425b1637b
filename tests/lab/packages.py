"""Packages for tests: ours from the binary, and stand-ins for the vendor's from dpkg-deb and rpmbuild."""

import hashlib
import shutil
import tempfile
from functools import cache
from pathlib import Path

from lab import BINARY, CHECKER, CHECKOUT, LEGACY_UNIT, SYSOP, UNIT, VERSION
from lab.host import agent, local

FOLDER = tempfile.TemporaryDirectory(prefix="lab-packages-")

CONFIGURE = f"""#!/bin/bash
MTU=4200
test ! -e /etc/fail-one-shot || exit 1
for n in 1 2 3; do
    test -e /sys/class/infiniband/mlx5_$n || continue
    until ip -4 addr show eth$n | grep -q inet; do sleep 0.2; done
    ip link set eth$n mtu $MTU
    ip rule add from 10.$n.0.2 table 10$n
    ip route add 10.$n.0.0/24 dev eth$n src 10.$n.0.2 table 10$n
    ip route add default via 10.$n.0.1 dev eth$n table 10$n
    test ! -e {SYSOP}/qos.sh || . {SYSOP}/qos.sh
done
sysctl -qw net.ipv4.conf.all.arp_ignore=1
exit 0
"""
INSTALL = "\n[Install]\nWantedBy=multi-user.target\n"


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def build(package_format, version, files, scripts, provides=None):
    """`scripts` has deb's names, and each runs whatever its arguments. A file is text, or a Path to copy."""
    folder = Path(tempfile.mkdtemp(dir=FOLDER.name))
    for path, content in files.items():
        file = folder / "root" / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(content, file) if isinstance(content, Path) else file.write_text(content)
        file.chmod(0o755 if str(content).startswith("#!") else 0o644)
    relation = f"Provides: {provides}\n" if provides else ""
    if package_format == "deb":
        control = folder / "root/DEBIAN"
        control.mkdir()
        fields = f"Package: rdma-agent\nVersion: {version}-0\nArchitecture: all\nMaintainer: none\n{relation}"
        (control / "control").write_text(fields + "Description: stand-in\n")
        for name, script in scripts.items():
            (control / name).write_text(f"#!/bin/sh\n{script}\nexit 0\n")
            (control / name).chmod(0o755)
        local("dpkg-deb", "-z1", "--root-owner-group", "-b", folder / "root", folder)
        return next(folder.glob("*.deb"))
    sections = {"preinst": "%pre", "postinst": "%post", "prerm": "%preun", "postrm": "%postun"}
    spec = f"Name: rdma-agent\nVersion: {version}\nRelease: 0\nSummary: x\nLicense: x\nBuildArch: noarch\nAutoReq: no\n"
    spec += f"{relation}%description\nstand-in\n%install\ncp -a {folder}/root/. %{{buildroot}}\n"
    spec += "".join(f"{sections[name]}\n{script}\nexit 0\n" for name, script in scripts.items())
    (folder / "spec").write_text(spec + "%files\n" + "\n".join(files) + "\n")
    local("rpmbuild", "-bb", "--define", f"_topdir {folder}", "--define", "__os_install_post %{nil}", folder / "spec")
    return next(folder.glob("RPMS/noarch/*.rpm"))


def unit_path(package_format, unit):
    return f"{'/usr' if package_format == 'rpm' else ''}/lib/systemd/system/{unit}"


def start(unit):
    return f"systemctl -q enable {unit}; systemctl daemon-reload && systemctl restart {unit}"


@cache
def vendor(package_format, version):
    """As the vendor's manual describes them. 1.1.11 also removes itself on an upgrade, the worst case."""
    files = {f"{SYSOP}/configure.sh": CONFIGURE}
    if version.startswith("1.0."):
        unit = f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={SYSOP}/configure.sh\n{INSTALL}"
        files[unit_path(package_format, LEGACY_UNIT)] = unit
        return build(package_format, version, files, {"postinst": start(LEGACY_UNIT)})
    unit = f"[Service]\nExecStartPre={SYSOP}/configure.sh\nExecStart=/bin/sleep infinity\n{INSTALL}"
    files |= {unit_path(package_format, UNIT): unit, CHECKER: f"#!/bin/sh\necho vendor {version} is fine\n"}
    scripts = {"postinst": start(UNIT)}
    if version == "1.1.11":
        scripts |= {"prerm": f"systemctl stop {UNIT}; systemctl -q disable {UNIT}", "postrm": f"rm -rf {SYSOP}"}
    return build(package_format, version, files, scripts)


REHEARSES = {"/usr/bin/rdma-agent": """#!/bin/sh\n[ "$1" = plan ] && echo '{"items": []}'\n"""}


@cache
def broken(package_format, fault):
    """A 2.9.0 that claims to be ours, and passes its rehearsal."""
    command = {"crash": "/bin/false", "late-crash": "/bin/sleep 0.5"}.get(fault, "/bin/sleep infinity")
    files = {
        unit_path(package_format, UNIT): f"[Service]\nExecStart={command}\n{INSTALL}",
        **REHEARSES,
        CHECKER: f"#!/bin/sh\necho the {fault} release\nexit {int(fault == 'check')}\n",
    }
    scripts = {"postinst": start(UNIT)} | ({"preinst": "exit 1"} if fault == "script" else {})
    return build(package_format, "2.9.0", files, scripts, provides="rdma-agent-rs")


@cache
def packed_by(binary, package_format, version):
    """The package that a binary builds around itself."""
    flags = ("--format", package_format, "--set-version", version, "--out", FOLDER.name, "--json")
    return Path(local(binary, "package", *flags).json["packages"][0]["path"])


def ours(package_format, version=VERSION):
    return packed_by(BINARY, package_format, version)


# What a bad release does before it runs the good binary that every test host has.
FAULTS = {
    "no-start": '[ "$1" != run ] || exit 1',
    "cannot-run": "kill -ILL $$",
    "crash": '[ "$1" != run ] || (sleep {seconds}; kill -ABRT $$) &',
    "hang": '[ "$1" != run ] || (sleep {seconds}; kill -STOP $$) &',
}
# Others are the real binary with a few bytes replaced.
PATCHES = {"recipe": (b"mtu = 4200\nkeep", b"mtu = 4300\nkeep"), "refusal": (b"lossless.toml", b"losslezz.toml")}


@cache
def bad(package_format, fault, version="2.9.0", seconds=4):
    if fault in PATCHES:
        patched = Path(tempfile.mkdtemp(dir=FOLDER.name), "rdma-agent")
        assert PATCHES[fault][0] in BINARY.read_bytes()
        patched.write_bytes(BINARY.read_bytes().replace(*PATCHES[fault]))
        patched.chmod(0o755)
        flags = ("--format", package_format, "--set-version", version, "--out", patched.parent, "--json")
        return Path(local(patched, "package", *flags).json["packages"][0]["path"])
    files = {
        unit_path(package_format, UNIT): (CHECKOUT / "packaging" / UNIT).read_text(),
        "/usr/bin/rdma-agent": f'#!/bin/sh\n{FAULTS[fault].format(seconds=seconds)}\nexec /in/rdma-agent "$@"\n',
        CHECKER: '#!/bin/sh\nexec /usr/bin/rdma-agent check "$@"\n',
    }
    return build(package_format, version, files, {"postinst": start(UNIT)}, provides="rdma-agent-rs")


def by_hash(host, package):
    """The flags that name one package file."""
    return f"--package {host.put(package)} --sha256 {sha256(package)}"


class Repository:
    def __init__(self, folder: Path, *packages):
        self.dir, self.keys = folder / "repo", folder / "keys"
        self.do("init")
        self.root = self.dir / "metadata/1.root.json"
        self.added = self.do("add", *packages, "--json").json if packages else None

    def do(self, command, *arguments, **options):
        return agent("repo", command, self.dir, "--keys", self.keys, *arguments, **options)

    def flags(self, mirror):
        return f"--repo {mirror.url} --trust-sha256 {sha256(self.root)}"

    def copy(self, name):
        return Path(shutil.copytree(self.dir, self.dir.with_name(name)))
