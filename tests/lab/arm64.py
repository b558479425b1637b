"""Debian 12 for arm64 in QEMU, with two NICs and this tree's binary for it."""

import shutil
import socket
import subprocess

from lab import HERE, IMAGES
from lab.host import local
from lab.vm import Vm

FOLDER = IMAGES / "arm64"
LIBRARIES = [FOLDER / "qemu/usr/lib/x86_64-linux-gnu", FOLDER / "qemu/lib/x86_64-linux-gnu"]
MACHINE = """
-accel tcg -M virt -cpu cortex-a57 -m 768 -nic none -display none -serial chardev:line
-netdev hubport,id=n0,hubid=0 -device virtio-net-pci,netdev=n0,romfile=
-netdev hubport,id=n1,hubid=1 -device virtio-net-pci,netdev=n1,romfile=
"""


class Arm64Vm(Vm):
    def start(self):
        self.commands, self.process = 0, None
        shutil.copy(local(HERE / "build-arm64", timeout=3600).out.strip(), self.shared / "rdma-agent")
        self.line, theirs = socket.socketpair()
        arguments = [LIBRARIES[1] / "ld-linux-x86-64.so.2", "--library-path", ":".join(map(str, LIBRARIES))]
        arguments += [FOLDER / "qemu/usr/bin/qemu-system-aarch64", *MACHINE.split()]
        arguments += ["-kernel", FOLDER / "vmlinuz", "-initrd", FOLDER / "initrd"]
        arguments += ["-append", "root=/dev/vda rw console=tty0 net.ifnames=0"]
        arguments += ["-chardev", f"socket,id=line,fd={theirs.fileno()}"]
        arguments += ["-drive", f"file={FOLDER}/root.ext4,format=raw,if=virtio,snapshot=on"]
        arguments += ["-virtfs", f"local,path={self.shared},mount_tag=in,security_model=none"]
        (self.folder / "console").write_text("the arm64 VM does not answer")
        environment = {"QEMU_MODULE_DIR": LIBRARIES[0] / "qemu"}
        self.process = subprocess.Popen(arguments, pass_fds=[theirs.fileno()], env=environment)
        theirs.close()
        while not self.read_line().endswith("ready"):
            pass
        self.sh("systemctl is-system-running --wait || true; udevadm settle")
        return self

    def package(self, version):
        """The user-mode emulator packs it much faster than the VM would."""
        command = [FOLDER / "qemu/usr/bin/qemu-aarch64-static", self.shared / "rdma-agent", "package"]
        local(*command, "--format", "deb", "--set-version", version, "--out", self.folder)
        return next(self.folder.glob(f"*{version}*arm64.deb"))

    def stop(self):
        if self.process:
            super().stop()
