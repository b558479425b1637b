"""The drill's hosts and their publisher. What a host ran, and whether it works, is asked of systemd and the kernel."""

import base64
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from lab import BINARY, CHECKER, CONFIG, UNIT, manual, packages
from lab.changes import add_rails
from lab.container import Container
from lab.host import local
from lab.mirror import Mirror
from lab.ssh import Ssh

SETTINGS = Path(__file__).parent / "settings"
MIRROR = "http://127.0.0.1:8000"
IMAGES = ["drill12", "drill11", "drill12", "rpm", "drill12"] * 4
RECIPE = "recipe = 'lossless'\nunmanaged = ['qos', 'congestion']\nrouting.gateway = 'first-host'\n"
# A crashing or hanging release does so this many seconds after each start.
FUSE = 8
NOTE_EACH_START = "[Service]\nExecStartPre=/bin/sh -c 'cksum </usr/bin/rdma-agent >>/var/log/starts'\n"
WORKING_PROCESS = f"""
pid=$(systemctl show --value -p MainPID {UNIT})
grep -q '^State:.[RSD]' /proc/$pid/status && grep -qx 4200 /sys/class/net/eth1/mtu && {CHECKER} >/dev/null && echo $pid
"""


def on_each(hosts, work):
    with ThreadPoolExecutor(len(hosts)) as threads:
        return list(threads.map(work, hosts))


class Publisher:
    """Serves our repository as `site`, and the same debs for apt as `public`."""

    def __init__(self, folder: Path, stack: ExitStack):
        self.folder, self.repository = folder, packages.Repository(folder)
        (folder / "site").symlink_to(self.repository.dir)
        (folder / "gpg").mkdir(mode=0o700)
        self.environment = {"GNUPGHOME": str(folder / "gpg"), "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
        stack.callback(local, "gpgconf", "--kill", "gpg-agent", env=self.environment)
        self.sh("gpg --batch --passphrase '' --quick-generate-key packages@example.com rsa3072")

    def sh(self, script):
        local("bash", "-ec", script, cwd=self.folder, env=self.environment)

    def publish(self, version, package_of):
        self.repository.do("add", *map(package_of, ("deb", "rpm")))
        self.repository.do("release", "stable", version)
        self.sh(manual.commands("repository.md", "Publish for apt")[0])

    def apt_key(self):
        return (self.folder / "rdma-agent.asc").read_text()

    def apt_user_data(self):
        key = base64.b64encode(self.apt_key().encode()).decode()
        return (SETTINGS / "cloud-config.yaml").read_text().replace("KEY", key)

    def serve(self, host, stack):
        stack.callback(Mirror(host, self.folder, port=8000).stop)


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack, publisher: Publisher, formats):
        self.folder, self.publisher, self.ssh = folder, publisher, Ssh(folder)
        hosts = [Container(folder / f"gpu{number:02}", image) for number, image in enumerate(IMAGES, 1)]
        self.hosts = [host for host in hosts if host.format in formats]
        for host in self.hosts:
            stack.callback(host.stop)
            add_rails(self.ssh.add(host.folder.name, host.start())).write(CONFIG, RECIPE)
            host.write(f"/etc/systemd/system/{UNIT}.d/drill.conf", NOTE_EACH_START)
            publisher.serve(host, stack)

    def programs_started(self):
        """Each host's, since the last call."""
        return on_each(self.hosts, lambda host: set(host.sh("cat /var/log/starts; : >/var/log/starts").splitlines()))

    def broken(self):
        """Those whose service does not outlive a fuse with the right MTU and a check that passes."""

        def is_broken(host):
            first = host.run(WORKING_PROCESS, None).out
            time.sleep(FUSE + 1)
            return not first or host.run(WORKING_PROCESS, None).out != first

        return [host for host, verdict in zip(self.hosts, on_each(self.hosts, is_broken), strict=True) if verdict]
