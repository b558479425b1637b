"""What every test host can do, and the binary on this machine for the commands that change no host."""

import json
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from lab import BINARY, CHECKER, UNIT


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        document = json.loads(self.out)
        assert document["schema"] == 1
        return document

    def expect(self, code, command):
        assert code is None or self.code == code, f"{command}\nexit {self.code}, not {code}\n{self.text}"
        return self


def local(*arguments, code=0, **options):
    done = subprocess.run(
        [str(word) for word in arguments],
        capture_output=True,
        text=True,
        errors="replace",
        **{"timeout": 300, **options},
    )
    return Result(done.returncode, done.stdout, done.stderr).expect(code, arguments)


def agent(*arguments, **options):
    assert str(arguments[0]) not in ("install", "upgrade", "rollback", "uninstall", "apply", "run", "port", "verify")
    return local(BINARY, *arguments, **options)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return value


def pin_command(path, is_pinned=True):
    set_flags, flags = 0x40086602, 0x10 * is_pinned
    code = f"import fcntl, os; fcntl.ioctl(os.open('{path}', os.O_RDONLY), {set_flags}, bytes([{flags}, 0, 0, 0]))"
    return f'python3 -c "{code}"'


class Host:
    """`self.shared` on this machine is /in on the host."""

    def __init__(self, folder: Path, package_format="deb"):
        self.folder, self.shared, self.format = folder, folder / "in", package_format
        self.shared.mkdir(parents=True)
        shutil.copy(BINARY, self.shared / "rdma-agent")

    def execute(self, script) -> Result:
        raise NotImplementedError

    def run(self, script, code=0):
        return self.execute(script).expect(code, script)

    def sh(self, script):
        return self.run(f"set -e\n{script}").out.strip()

    def succeeds(self, script):
        return self.run(script, code=None).code == 0

    def agent(self, arguments, code=0):
        return self.run(f"/in/rdma-agent {arguments}", code)

    def put(self, source: Path, name=None):
        target = self.shared / (name or source.name)
        if source.is_dir():
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy(source, target)
        return f"/in/{target.name}"

    def write(self, path, text, mode="644"):
        (self.shared / "draft").write_bytes(text.encode())
        self.sh(f"install -D -m {mode} /in/draft {shlex.quote(path)}")

    def pin(self, path, is_pinned=True):
        """As `chattr +i` and `chattr -i`, which not every host has."""
        self.sh(pin_command(path, is_pinned))

    def exists(self, path):
        return self.succeeds(f"test -e {path} || test -L {path}")

    def unit(self, name=UNIT):
        shown = self.sh(f"systemctl show -p ActiveState,SubState,UnitFileState {name}")
        values = dict(line.split("=", 1) for line in shown.splitlines())
        return f"{values['ActiveState']} ({values['SubState']}) {values['UnitFileState']}".strip()

    def main_pid(self):
        return int(self.sh(f"systemctl show --value -p MainPID {UNIT}"))

    def version(self):
        """As the package manager lists it; None unless it is listed once and whole."""
        query = "dpkg -l | awk '$1 ~ /^[ih]i$/ && $2 == \"rdma-agent\" { print $3 }'"
        if self.format == "rpm":
            query = "rpm -qa --qf '%{NAME} %{VERSION}-%{RELEASE}\\n' | awk '$1 == \"rdma-agent\" { print $2 }'"
        listed = self.sh(query).split()
        return listed[0] if len(listed) == 1 else None

    def install_plainly(self, package: Path):
        return self.run(f"{'dpkg -i' if self.format == 'deb' else 'rpm -U --oldpackage'} {self.put(package)}")

    def assert_runs(self, version):
        assert self.version() == version
        assert self.unit() == "active (running) enabled"
        self.run(CHECKER)

    def files(self):
        """Every file with its mode and hash, but for the logs and databases of the system itself."""
        skipped = "/var/log/journal /var/log/dpkg.log /var/lib/dpkg /var/lib/rpm /var/lib/systemd /var/tmp/systemd-*"
        skipped += " /var/tmp/rpm-tmp.*"
        prune = " -o ".join(f"-path '{path}'" for path in skipped.split())
        find = f"find /etc /var /opt /root /tmp /usr -xdev \\( {prune} \\) -prune -o"
        listing = self.sh(f"{find} -printf '%p %y %m %l\\n'; {find} -type f ! -path '/usr/*' -exec md5sum {{}} +")
        return set(listing.splitlines()) | set(
            self.sh("find /run -maxdepth 2 -iname '*rdma*' -o -name 'nvidia*'").split()
        )
