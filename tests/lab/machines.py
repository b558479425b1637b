"""Writes sysfs trees of real machine types, for `--sysroot`.

They are models, built after vendors' documents and set-up scripts, and not captures.
"""

import os
import shutil
import struct
from collections.abc import Callable
from pathlib import Path

X86 = "processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 143\nflags\t\t: fpu"
GRACE = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f"
NVIDIA, MELLANOX, BROADCOM = 0x10DE, 0x15B3, 0x14E4
CX6_DX, CX7, CX8, BLUEFIELD3, VF, DATA_DIRECT = 0x101D, 0x1021, 0x1023, 0xA2DC, 0x101E, 0x2100


class Machine:
    def __init__(self, root: Path, cpu: str = X86) -> None:
        shutil.rmtree(root, ignore_errors=True)
        self.root, self.interfaces, self.devices = root, 1, 0
        self.write("/proc/cpuinfo", cpu)
        self.write("/etc/os-release", "ID=debian\nVERSION_ID=12")
        self.write("/sys/class/infiniband_verbs/abi_version", 6)
        for node in (0, 1):
            self.write(f"/sys/devices/system/node/node{node}/cpumap", f"{0xFFFF << 16 * node:08x}")
            self.write(f"/sys/devices/system/node/node{node}/cpulist", f"{16 * node}-{16 * node + 15}")
        self.interface("/sys/devices/virtual", "eno1")

    def path(self, name: str) -> Path:
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, value: object) -> None:
        self.path(name).write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())

    def link(self, name: str, target: str) -> None:
        if not self.path(name).is_symlink():
            self.path(name).symlink_to(os.path.relpath(self.path(target), self.path(name).parent))

    def pci(self, parent: str | None, address: str, ids: tuple[int, int], kind: int, node: int, acs: int = 0) -> str:
        folder = f"{parent or '/sys/devices/pci' + address[:7]}/{address}"
        config = bytearray(4096)
        struct.pack_into("<IHH", config, 0x100, 0xD, 0x7F, acs)
        files = {"vendor": f"{ids[0]:#06x}", "device": f"{ids[1]:#06x}", "class": f"{kind:#08x}", "numa_node": node}
        files |= {"subsystem_vendor": f"{ids[0]:#06x}", "subsystem_device": "0x0001", "config": bytes(config)}
        for which in ("max", "current"):
            files |= {f"{which}_link_speed": "32.0 GT/s PCIe", f"{which}_link_width": 16}
        for name, value in files.items():
            self.write(f"{folder}/{name}", value)
        self.link(f"/sys/bus/pci/devices/{address}", folder)
        self.link(f"{folder}/subsystem", "/sys/bus/pci")
        return folder

    def bind(self, folder: str, driver: str) -> str:
        self.path(f"/sys/bus/pci/drivers/{driver}").mkdir(exist_ok=True)
        self.link(f"{folder}/driver", f"/sys/bus/pci/drivers/{driver}")
        return folder

    def bridge(self, parent: str | None, address: str, node: int, ids=(0x1000, 0xC030), acs: int = 0) -> str:
        return self.pci(parent, address, ids, 0x060400, node, acs)

    def gpu(self, parent: str | None, address: str, node: int, device: int = 0x2330) -> str:
        return self.bind(self.pci(parent, address, (NVIDIA, device), 0x030200, node), "nvidia")

    def interface(self, device: str, name: str, mtu: int = 1500, infiniband: bool = False, up: bool = True) -> str:
        self.interfaces += 1
        folder = f"{device}/net/{name}"
        files = {"mtu": mtu, "ifindex": self.interfaces, "iflink": self.interfaces, "flags": "0x1003", "dev_port": 0}
        for file, value in (files | {"type": 32 if infiniband else 1, "operstate": "up" if up else "down"}).items():
            self.write(f"{folder}/{file}", value)
        if "virtual" not in device:
            self.link(f"{folder}/device", device)
        self.link(f"/sys/class/net/{name}", folder)
        return folder

    def rdma(self, device: str, name: str, layer="Ethernet", rate=400, up=True, ports=1, verbs=True) -> str:
        folder = f"{device}/infiniband/{name}"
        for port in range(1, ports + 1):
            self.write(f"{folder}/ports/{port}/state", "4: ACTIVE" if up else "1: DOWN")
            self.write(f"{folder}/ports/{port}/link_layer", layer)
            self.write(f"{folder}/ports/{port}/rate", f"{rate} Gb/sec (4X NDR)")
        self.write(f"{folder}/node_type", "7: unspecified" if layer == "Unknown" else "1: CA")
        self.write(f"{folder}/fw_ver", "28.39.1002")
        self.link(f"{folder}/device", device)
        self.link(f"/sys/class/infiniband/{name}", folder)
        if verbs:
            entry = f"{device}/infiniband_verbs/uverbs{self.devices}"
            self.write(f"{entry}/ibdev", name)
            self.link(f"/sys/class/infiniband_verbs/uverbs{self.devices}", entry)
            self.devices += 1
        return folder

    def function(self, parent: str | None, address: str, node: int, model: int = CX7, infiniband: bool = False) -> str:
        kind = 0x020700 if infiniband else 0x020000
        return self.bind(self.pci(parent, address, (MELLANOX, model), kind, node), "mlx5_core")

    def nic(self, device: str, number: int, name: str, infiniband=False, rate=400, up=True, mtu=1500) -> str:
        self.interface(device, name, mtu, infiniband, up)
        return self.rdma(device, f"mlx5_{number}", "InfiniBand" if infiniband else "Ethernet", rate, up)


# Given a GPU's number and NUMA node, and a function that gives (parent, address) for a slot and function beside it.
Slot = Callable[[int, int], tuple[str, str]]


def eight_gpus(machine: Machine, beside: Callable[[int, int, Slot], object], amd: bool = False) -> None:
    for number in range(8):
        node, bus = number // 4, 0x10 + number * 0x18
        root_port = machine.bridge(None, f"0000:{bus:02x}:01.0", node, (0x8086, 0x352A))
        switch = machine.bridge(root_port, f"0000:{bus + 1:02x}:00.0", node)

        def slot(index: int, function: int, bus=bus, node=node, switch=switch) -> tuple[str, str]:
            port = machine.bridge(switch, f"0000:{bus + 2:02x}:{index:02x}.0", node)
            return port, f"0000:{bus + 3 + index:02x}:00.{function}"

        if amd:
            machine.bind(machine.pci(*slot(0, 0), (0x1002, 0x74A1), 0x120000, node), "amdgpu")
        else:
            machine.gpu(*slot(0, 0), node)
        beside(number, node, slot)


def hgx_infiniband(root: Path, down: int | None = None) -> None:
    """Eight InfiniBand rails. Either one is down, or two dual-port Ethernet cards serve storage at MTU 9000."""
    m = Machine(root)

    def beside(number: int, node: int, slot: Slot) -> None:
        m.nic(m.function(*slot(1, 0), node, infiniband=True), number, f"ib{number}", True, up=number != down)
        for function in (0, 1) if number in (0, 4) and down is None else ():
            port = 2 * node + function
            m.nic(m.function(*slot(2, function), node, CX6_DX), 8 + port, f"stor{port}", rate=100, mtu=9000)

    eight_gpus(m, beside)


def hgx_roce(root: Path, rdma: bool = True) -> None:
    m = Machine(root)

    def beside(number: int, node: int, slot: Slot) -> None:
        device = m.function(*slot(1, 0), node)
        m.nic(device, number, f"eth{number + 1}") if rdma else m.interface(device, f"eth{number + 1}")

    eight_gpus(m, beside)


def dual_port(root: Path) -> None:
    """Sixteen rails, of which mlx5_5 has trained at half its rate."""
    m = Machine(root)

    def beside(number: int, node: int, slot: Slot) -> None:
        for port in (2 * number, 2 * number + 1):
            m.nic(m.function(*slot(1, port % 2), node), port, f"rdma{port}", rate=100 if port == 5 else 200)

    eight_gpus(m, beside)


def lag(root: Path) -> None:
    """Each card's two ports are bonded, and only the first function has an RDMA device."""
    m = Machine(root)

    def beside(number: int, node: int, slot: Slot) -> None:
        bond = m.interface("/sys/devices/virtual", f"bond{number}")
        m.write(f"{bond}/uevent", "DEVTYPE=bond")
        functions = [m.function(*slot(1, function), node) for function in (0, 1)]
        m.rdma(functions[0], f"mlx5_bond_{number}", rate=200)
        for function, device in enumerate(functions):
            m.link(m.interface(device, f"eth{2 * number + function}") + "/master", bond)

    eight_gpus(m, beside)


def xdr_with_smi(root: Path) -> None:
    """ConnectX-8 InfiniBand, with the four-port devices that the fabric's tools use and jobs cannot."""
    m = Machine(root)

    def beside(number: int, node: int, slot: Slot) -> None:
        device = m.function(*slot(1, 0), node, CX8, infiniband=True)
        m.nic(device, number, f"ib{number}", True, rate=800)
        m.rdma(device, f"smi{number}", "InfiniBand", 200, ports=4, verbs=False)

    eight_gpus(m, beside)


def gcp(root: Path) -> None:
    """A guest whose rails are virtual functions at MTU 8896, under OFED."""
    m = Machine(root, X86 + " hypervisor")

    def beside(number: int, node: int, slot: Slot) -> None:
        m.write(
            m.nic(m.function(*slot(1, 0), node, VF), number, f"gpu{number}rdma0", mtu=8896) + "/tc/1/traffic_class", ""
        )

    eight_gpus(m, beside)


def efa(root: Path) -> None:
    """Four adapters for each GPU. The last is down."""
    m = Machine(root, X86 + " hypervisor")

    def beside(number: int, node: int, slot: Slot) -> None:
        for index in range(1, 5):
            parent, address = slot(index, 0)
            device = m.bind(m.pci(parent, address, (0x1D0F, 0xEFA1), 0x020000, node), "efa")
            m.rdma(device, f"rdmap{int(address[5:7], 16)}s0", "Unknown", 100, up=(number, index) != (7, 4))

    eight_gpus(m, beside)


def mi300(root: Path) -> None:
    """AMD GPUs with Broadcom NICs. bnxt_re2 has given up on many packets."""
    m = Machine(root)

    def beside(number: int, node: int, slot: Slot) -> None:
        device = m.bind(m.pci(*slot(1, 0), (BROADCOM, 0x1760), 0x020000, node), "bnxt_en")
        m.interface(device, f"eth{number + 1}")
        port = m.rdma(device, f"bnxt_re{number}") + "/ports/1"
        for counter in ("to_retransmits", "max_retry_exceeded", "seq_err_naks_rcvd", "oos_drop_count"):
            m.write(f"{port}/hw_counters/{counter}", 99999 if number == 2 else 0)

    eight_gpus(m, beside, amd=True)


def azure(root: Path) -> None:
    """A guest with a flat PCI tree, whose image names a topology file in /etc/nccl.conf."""
    m = Machine(root, X86 + " hypervisor")
    for number, domain in enumerate((1, 2, 3, 8, 9, 10, 11, 12)):
        m.gpu(None, f"{domain:04x}:00:00.0", number // 4)
        m.nic(m.function(None, f"01{number + 1:02x}:00:00.0", number // 4, VF, True), number, f"ib{number}", True)
    m.write("/opt/microsoft/ndv5/topo.xml", '<system version="1">\n</system>')
    m.write("/etc/nccl.conf", "NCCL_IB_PCI_RELAXED_ORDERING=1\nNCCL_TOPO_FILE=/opt/microsoft/ndv5/topo.xml")


def gb200(root: Path) -> None:
    """One tray: four ConnectX-8 rails with Data Direct and NVIDIA's ACS values, and two BlueField-3 cards."""
    m = Machine(root, GRACE)
    grace, inside = (NVIDIA, 0x22B1), (MELLANOX, 0x197C)

    def card(domain: str, node: int) -> str:
        root_port = m.bridge(None, f"{domain}:00:00.0", node, grace, 0x1D)
        upstream = m.bridge(root_port, f"{domain}:01:00.0", node, inside, 0x1D)
        return m.bridge(upstream, f"{domain}:02:00.0", node, inside, 0x1D)

    for number, (nic, gpu) in enumerate((("0000", "0009"), ("0002", "0008"), ("0010", "0019"), ("0012", "0018"))):
        node = number // 2
        m.nic(m.function(card(nic, node), f"{nic}:03:00.0", node, CX8), number, f"rail{number}")
        switch = m.bridge(m.bridge(None, f"{gpu}:00:00.0", node, grace, 0x1C), f"{gpu}:01:00.0", node, inside, 0x1D)
        dma_port = m.bridge(switch, f"{gpu}:02:00.0", node, inside, 0x19)
        m.pci(dma_port, f"{gpu}:03:00.0", (MELLANOX, DATA_DIRECT), 0x080100, node)
        below = m.bridge(switch, f"{gpu}:02:01.0", node, inside, 0x15)
        for bus in ("04", "05"):
            below = m.bridge(below, f"{gpu}:{bus}:00.0", node, inside, 0x1D)
        m.gpu(below, f"{gpu}:06:00.0", node, 0x2941)
    for node, domain in enumerate(("0006", "0016")):
        for function in (0, 1):
            device = m.function(card(domain, node), f"{domain}:03:00.{function}", node, BLUEFIELD3)
            m.nic(device, 4 + 2 * node + function, f"bf{2 * node + function}", rate=200)


MACHINES: dict[str, Callable[[Path], None]] = {
    "hgx-infiniband": hgx_infiniband,
    "hgx-infiniband-port-down": lambda root: hgx_infiniband(root, down=3),
    "hgx-roce": hgx_roce,
    "hgx-roce-no-rdma-device": lambda root: hgx_roce(root, rdma=False),
    "dual-port": dual_port,
    "lag": lag,
    "xdr-with-smi": xdr_with_smi,
    "gcp": gcp,
    "efa": efa,
    "mi300": mi300,
    "azure": azure,
    "gb200": gb200,
}
