"""A host with real systemd and a real package manager, under systemd-nspawn, with no route out."""

import ctypes
import os
import shutil
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from lab import IMAGES
from lab.host import Host, eventually, local

CLONE_NEWNET = 0x40000000
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
BOOT = """
set -e
for group in {groups}; do echo $$ >$group/cgroup.procs; done
mount -t tmpfs run /run
mkdir /run/layers && mount {layers} /run/layers && cd /run/layers && mkdir -p upper work root
mount -t overlay root -o lowerdir={image},upperdir=upper,workdir=work root
if [ -d {seed} ]; then cp -a {seed}/. root/; fi
exec systemd-nspawn -q -D root --machine={name} --register=no --keep-unit --private-network --console=passive \\
    --link-journal=no --resolv-conf=off --timezone=off --bind={shared}:/in {command}
"""


def hierarchies():
    legacy = [Path("/sys/fs/cgroup", name) for name in ("systemd", "unified")]
    return [path for path in legacy if (path / "cgroup.procs").exists()] or [Path("/sys/fs/cgroup")]


def own_controller_groups():
    """This process's cgroup under each version 1 controller. A kubelet needs a child of them all."""
    entries = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    return [Path(f"/sys/fs/cgroup/{name}{path}") for _, name, path in entries if name and "=" not in name]


class Container(Host):
    def __init__(self, folder, image):
        super().__init__(folder, "rpm" if image in ("rpm", "rpm11", "dnf") else "deb")
        self.image, self.name, self.process = image, f"lab-{uuid.uuid4().hex[:8]}", None
        parents = hierarchies() + (own_controller_groups() if image == "kubernetes" else [])
        self.groups = [parent / self.name for parent in parents]

    def seed(self, path, text):
        """A file that is there at boot."""
        target = self.folder / "seed" / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)

    def start(self, systemd=True, wait=True, on_disk=False):
        """What the host writes stays in memory, unless it is `on_disk`, where a sync takes its real time."""
        (self.folder / "layers").mkdir(exist_ok=True)
        for group in self.groups:
            group.mkdir(exist_ok=True)
            # A new cpuset has no processors, and takes no process until it is given some.
            for name in ("cpuset.cpus", "cpuset.mems"):
                if (group.parent / name).exists() and (group / name).exists():
                    (group / name).write_text((group.parent / name).read_text())
        script = BOOT.format(
            groups=" ".join(map(str, self.groups)),
            image=IMAGES / self.image,
            seed=self.folder / "seed",
            layers=f"--bind {self.folder}/layers" if on_disk else "-t tmpfs layers",
            name=self.name,
            shared=self.shared,
            command="--boot" if systemd else "sleep infinity",
        )
        with open(self.folder / "console", "w") as console:
            streams = {"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console}
            self.process = subprocess.Popen(["unshare", "-m", "sh", "-c", script], **streams)
        self.pid = eventually(lambda: self.first_process("systemd" if systemd else "sleep"))
        if systemd and wait:
            eventually(lambda: self.run("systemctl is-system-running", None).out.strip() in ("running", "degraded"))
        return self

    def first_process(self, name):
        assert self.process.poll() is None, (self.folder / "console").read_text()
        return local("pgrep", "-P", self.process.pid, "-x", name, code=None).out.strip()

    def stop(self):
        if self.process:
            if self.process.poll() is None:
                os.kill(int(self.pid), 9)
            self.process.wait()
        for group in self.groups:
            for folder, _, _ in os.walk(group, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)

    def reboot(self, wait=True):
        """Cuts the power of a host that is `on_disk`."""
        self.stop()
        shutil.rmtree(self.folder / "seed", ignore_errors=True)
        return self.start(on_disk=True, wait=wait)

    def entry(self):
        return ["nsenter", "-t", self.pid, "-a", "env", "-i", PATH]

    def execute(self, script):
        return local(*self.entry(), "bash", "-c", script, code=None, stdin=subprocess.DEVNULL)

    def spawn(self, script):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*self.entry(), "bash", "-c", script], text=True, **pipes)

    def listen(self, port=0, address="127.0.0.1"):
        """A socket on the host's loopback, for a mock that runs in this process."""

        def bind():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.create_server((address, port))

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(bind).result()

    def hold_lock(self, path):
        """Until the returned process's stdin is closed."""
        code = f"import fcntl, sys; f = open('{path}', 'w'); fcntl.lockf(f, fcntl.LOCK_EX); print(flush=True); input()"
        holder = self.spawn(f'exec python3 -c "{code}"')
        holder.stdout.readline()
        return holder

    def add_nics(self, count):
        """eth0 with the default route, and rails from eth1 up, all veths."""
        commands = []
        for number in range(count + 1):
            address = f"10.{number}.0.2/24" if number else "192.168.0.2/24"
            commands += [
                f"link add eth{number} type veth peer name peer{number}",
                f"addr add {address} dev eth{number}",
                f"link set peer{number} up",
                f"link set eth{number} up",
            ]
        self.write("/tmp/nics", "\n".join([*commands, "route add default via 192.168.0.1 dev eth0\n"]))
        self.sh("ip -batch /tmp/nics; rm /tmp/nics")
