"""A real kernel with soft RoCE devices named mlx5_N, DCB from the test module, and a PCIe tree."""

import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from lab import IMAGES
from lab.host import Host, Result, eventually, local

QEMU = IMAGES / "qemu"

# eth0 is the management NIC, eth1 and eth2 sit behind a switch, and eth3 has a root port to itself.
MACHINE = """
-accel tcg -M q35 -cpu qemu64 -smp 1 -m 768 -nic none -display none -vga none
-netdev hubport,id=n0,hubid=0 -device virtio-net-pci,netdev=n0,mac=52:54:00:00:00:00,addr=5,romfile=
-device pcie-root-port,id=root1,chassis=1,addr=6 -device x3130-upstream,id=up,bus=root1
-device xio3130-downstream,id=slot1,bus=up,chassis=2 -device xio3130-downstream,id=slot2,bus=up,chassis=3
-device xio3130-downstream,id=slot4,bus=up,chassis=4 -device pcie-root-port,id=slot3,chassis=5,addr=7
-device pcie-root-port,id=slot5,chassis=6,addr=8
"""


# Without `norandmaps`, QEMU translates a program's code again each time that it starts.
BOOT_OPTIONS = (
    "console=ttyS0 loglevel=5 systemd.show_status=no rw mitigations=off norandmaps init_on_alloc=0 audit=0"
    " modprobe.blacklist=cfg80211"
)
PINGPONG = "ibv_rc_pingpong -d mlx5_1 -g 1 -s 512"


def nic_options(number):
    device = f"virtio-net-pci,id=nic{number},netdev=n{number},bus=slot{number},mac=52:54:00:00:00:0{number},romfile="
    return f"hubport,id=n{number},hubid=1", device


class Vm(Host):
    image, boot_options = "vm-disk", BOOT_OPTIONS
    # A socket that joins the segment of eth1 to eth3 to another guest's.
    cable = None

    def start(self):
        self.commands, self.disk = 0, self.folder / "disk.qcow2"
        image = IMAGES / self.image / "root.ext4"
        local(QEMU / "launch/qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image, self.disk)
        self.boot()
        return self

    def boot(self):
        self.line, theirs = socket.socketpair()
        self.monitor, their_monitor = socket.socketpair()
        kernel = IMAGES / "kernel"
        arguments = [
            QEMU / "launch/qemu-system-x86_64",
            *("-L", QEMU / "usr/share/qemu", "-L", QEMU / "usr/share/seabios"),
            *MACHINE.split(),
            "-kernel",
            kernel / "vmlinuz",
            "-initrd",
            kernel / "initrd",
        ]
        arguments += ["-append", self.boot_options, "-serial", f"file:{self.folder}/console"]
        arguments += ["-chardev", f"socket,id=line,fd={theirs.fileno()}", "-serial", "chardev:line"]
        arguments += ["-chardev", f"socket,id=monitor,fd={their_monitor.fileno()}", "-mon", "monitor"]
        arguments += ["-drive", f"file={self.disk},format=qcow2,if=virtio,cache=unsafe"]
        arguments += ["-virtfs", f"local,path={self.shared},mount_tag=in,security_model=none"]
        for number in (1, 2, 3):
            netdev, device = nic_options(number)
            arguments += ["-netdev", netdev, "-device", device]
        sockets = [theirs.fileno(), their_monitor.fileno()]
        if self.cable:
            sockets.append(self.cable.fileno())
            arguments += ["-netdev", f"socket,id=cable,fd={sockets[-1]}"]
            arguments += ["-netdev", "hubport,id=far,hubid=1,netdev=cable"]
        self.process = subprocess.Popen(arguments, pass_fds=sockets)
        theirs.close()
        their_monitor.close()
        self.wait_for_boot()

    def read_line(self):
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([self.line], [], [], 300)[0], (self.folder / "console").read_text()
            byte = self.line.recv(1)
            assert byte, "qemu ended"
            line += byte
        return line.decode(errors="replace").strip()

    def wait_for_boot(self):
        while not self.read_line().endswith("ready"):
            pass
        self.run("systemctl is-system-running --wait", None)
        # systemd does not wait for udev, which on a busy machine reaches the NICs much later.
        self.sh("udevadm settle --timeout 280")
        eventually(lambda: self.succeeds("ip -4 addr show eth3 | grep -q inet && test -e /sys/class/infiniband/mlx5_3"))

    def execute(self, script):
        self.commands += 1
        name = f"command{self.commands}"
        (self.shared / name).write_text(script)
        self.line.sendall(f"{name}\n".encode())
        code = int(self.read_line())
        return Result(code, *((self.shared / f"{name}.{end}").read_text(errors="replace") for end in ("out", "err")))

    def reboot(self):
        self.sh("sync")
        # A new process, since after `system_reset` the kernel sometimes locks up while it unpacks the initramfs.
        self.monitor.sendall(b"quit\n")
        self.process.wait(60)
        self.boot()

    def cut_power(self):
        """Kills QEMU, which loses whatever the guest has not written to its disk, and boots again."""
        self.stop()
        self.line.close()
        self.monitor.close()
        self.boot()

    def unplug(self, number):
        self.monitor.sendall(f"device_del nic{number}\n".encode())
        eventually(lambda: not self.exists(f"/sys/class/net/eth{number}"), 60)

    def plug(self, number):
        def is_there():
            # The slot is busy for a moment after an unplug, and a repeated id is refused.
            self.monitor.sendall("netdev_add {}\ndevice_add {}\n".format(*nic_options(number)).encode())
            return self.succeeds(f"sleep 1; test -e /sys/class/infiniband/mlx5_{number}")

        eventually(is_there, 60)

    def add_gpu(self, slot):
        """QEMU has no GPU, so another device is given one's identity. Returns its address."""
        self.monitor.sendall(f"device_add virtio-rng-pci,bus={slot}\n".encode())
        gpu = eventually(lambda: self.sh("lspci -Dd 1af4:1044 | cut -d' ' -f1"))
        for name, value in (("vendor", "0x10de"), ("class", "0x030200")):
            self.sh(f"echo {value} >/run/{name}; mount --bind /run/{name} /sys/bus/pci/devices/{gpu}/{name}")
        return gpu

    def pingpong(self):
        server = f"timeout 20 {PINGPONG} -n 20 & sleep 2"
        return self.succeeds(f"{server}; timeout 8 {PINGPONG} -n 20 127.0.0.1; ended=$?; kill $!; wait; exit $ended")

    def stop(self):
        self.process.kill()
        self.process.wait()


class SelinuxVm(Vm):
    """Debian's policy, enforcing."""

    image = "selinux-disk"
    boot_options = BOOT_OPTIONS.replace("audit=0", "audit=1") + " security=selinux enforcing=1"


class RpmVm(Vm):
    image = "rpm-disk"

    def __init__(self, folder):
        super().__init__(folder, "rpm")


def pair_of_guests(folder, cleanup):
    """Two VMs whose rails are on one segment. They have no address there yet, and each its own link addresses."""

    def start(number, cable):
        machine = Vm(folder / f"guest{number}")
        machine.cable = cleanup.enter_context(cable)
        cleanup.callback(machine.stop)
        machine.start().sh(f"""
            systemctl mask --now systemd-networkd.service systemd-networkd.socket
            for n in 1 2 3; do ip addr flush eth$n; ip link set eth$n address 52:54:00:00:0{number}:0$n; done
            # udev may not send packets, and neither may the connection manager of a device that it has made.
            for n in 1 2 3; do rdma link delete mlx5_$n; rdma link add mlx5_$n type rxe netdev eth$n; done
        """)
        return machine

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(start, (1, 2), socket.socketpair()))
