"""Trees for --sysroot: built by hand, or rebuilt from a real host's lspci output or NCCL dump."""

import gzip
import os
import re
import struct
from pathlib import Path

from lab.host import agent

GPU = {"vendor": "0x10de", "device": "0x2330", "class": "0x030200"}
NIC = {"vendor": "0x15b3", "device": "0x1021", "class": "0x020000"}
BRIDGE = {"vendor": "0x8086", "device": "0x0001", "class": "0x060400"}


def config_space(acs_control):
    """With ACS as the second extended capability."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x0001 | 0x148 << 20)
    struct.pack_into("<IHH", space, 0x148, 0x000D, 0x7F, acs_control)
    return bytes(space)


class Tree:
    def __init__(self, folder: Path, numa_nodes=2):
        self.root = folder
        self.write("/proc/cpuinfo", "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 17")
        for node in range(numa_nodes):
            cpus = {
                "cpulist": f"{node * 16}-{node * 16 + 15}",
                "cpumap": f"{0xFFFF << node * 16:09_x}".replace("_", ""),
            }
            self.files(f"/sys/devices/system/node/node{node}", cpus)

    def path(self, path):
        return self.root / str(path).lstrip("/")

    def write(self, path, content):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())

    def files(self, folder, contents):
        for name, content in contents.items():
            self.write(f"{folder}/{name}", content)

    def link(self, path, target):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).symlink_to(os.path.relpath(self.path(target), self.path(path).parent))

    def pci(self, parent, address, attributes, **more):
        folder = f"{parent or '/sys/devices/pci' + address[:7]}/{address}"
        self.files(folder, {"numa_node": 0} | attributes | more)
        self.link(f"/sys/bus/pci/devices/{address}", folder)
        return folder

    def rdma(self, pci, name, netdev=None, **port):
        folder = f"{pci}/infiniband/{name}"
        values = {"state": "4: ACTIVE", "link_layer": "Ethernet", "rate": "400 Gb/sec (4X NDR)"} | port
        self.files(f"{folder}/ports/1", values)
        self.files(folder, {"fw_ver": "28.39.1002", "board_id": "MT_0000000838"})
        self.link(f"{folder}/device", pci)
        self.link(f"/sys/class/infiniband/{name}", folder)
        if not self.path(f"{pci}/driver").is_symlink():
            self.link(f"{pci}/driver", "/sys/bus/pci/drivers/mlx5_core")
        if netdev:
            self.files(
                f"{pci}/net/{netdev}", {"mtu": 4200, "ifindex": 100 + len(list(self.root.glob("sys/class/net/*")))}
            )
            self.link(f"{pci}/net/{netdev}/device", pci)
            self.link(f"/sys/class/net/{netdev}", f"{pci}/net/{netdev}")
        return folder

    def gid(self, name, index, netdev, address="0000:0000:0000:0000:0000:ffff:0a01:0002", kind="RoCE v2"):
        entry = {f"gids/{index}": address, f"gid_attrs/types/{index}": kind, f"gid_attrs/ndevs/{index}": netdev}
        self.files(f"/sys/class/infiniband/{name}/ports/1", entry)

    def agent(self, *arguments, **options):
        return agent(*arguments, "--sysroot", self.root, **options)


def gpu_server(folder):
    """Two switches on two NUMA nodes, each with a GPU and a NIC."""
    tree, link = Tree(folder), {}
    for kind in ("max", "current"):
        link |= {f"{kind}_link_speed": "32.0 GT/s PCIe", f"{kind}_link_width": 16}
    for node in (0, 1):
        common = link | {"numa_node": node, "config": config_space(0)}
        switch = tree.pci(tree.pci(None, f"0000:{node}0:01.0", BRIDGE | common), f"0000:{node}1:00.0", BRIDGE | common)
        ports = [tree.pci(switch, f"0000:{node}2:0{port}.0", BRIDGE | common) for port in (0, 1)]
        tree.link(tree.pci(ports[0], f"0000:{node}3:00.0", GPU | common) + "/driver", "/sys/bus/pci/drivers/nvidia")
        tree.rdma(tree.pci(ports[1], f"0000:{node}4:00.0", NIC | common), f"mlx5_{node}", f"eth{node + 1}")
        tree.gid(f"mlx5_{node}", 3, f"eth{node + 1}")
    return tree


def from_lspci(folder, dump):
    tree, below, nics = Tree(folder), {}, 0
    for block in gzip.decompress(dump.read_bytes()).decode().strip().split("\n\n"):
        address, title = block.split("\n")[0].split(" ", 1)
        address = address if address.count(":") == 2 else f"0000:{address}"
        kinds = {"3D controller: NVIDIA": GPU, "Mellanox": NIC, "VGA": {"vendor": "0x1a03", "class": "0x030000"}}
        attributes = dict(next((kind for words, kind in kinds.items() if words in title), BRIDGE))
        if node := re.search(r"NUMA node: (\d+)", block):
            attributes["numa_node"] = node[1]
        for kind, label in (("max", "LnkCap"), ("current", "LnkSta")):
            if link := re.search(label + r":.*?Speed ([\d.]+)GT/s.*?Width x(\d+)", block):
                attributes |= {f"{kind}_link_speed": f"{float(link[1])} GT/s PCIe", f"{kind}_link_width": link[2]}
        flags = re.search(r"ACSCtl:(.*)", block)
        bits = [flag.endswith("+") << bit for bit, flag in enumerate(flags[1].split() if flags else [])]
        pci = tree.pci(below.get(address[:7]), address, attributes, config=config_space(sum(bits)))
        if bus := re.search(r"secondary=(\w\w)", block):
            below[address[:5] + bus[1]] = pci
        if "Mellanox" in title:
            tree.rdma(pci, f"cx7_{nics}" if "ConnectX-7" in title else f"cx6_{nics}", rate="")
            nics += 1
    return tree


def attributes_of(element):
    names = ("class", "vendor", "device", "subsystem_vendor", "subsystem_device")
    links = {f"max_{name}": element.get(name, "") for name in ("link_speed", "link_width")}
    return {name: element.get(name) for name in names if element.get(name)} | links


def from_nccl_dump(folder, system):
    """Puts back the root ports and downstream ports that NCCL leaves out."""
    tree, ports = Tree(folder), iter(range(256))

    def add(element, parent, node):
        port = tree.pci(parent, f"0fff:{next(ports):02x}:00.0", BRIDGE, numa_node=node)
        pci = None
        for function, net in enumerate(element.findall("nic/net")):
            pci = tree.pci(port, f"{element.get('busid')[:-1]}{function}", attributes_of(element), numa_node=node)
            tree.rdma(pci, net.get("name"))
        pci = pci or tree.pci(port, element.get("busid"), attributes_of(element), numa_node=node)
        for child in element.findall("pci"):
            add(child, pci, node)

    for cpu in system:
        for element in cpu.findall("pci"):
            add(element, None, cpu.get("numaid"))
    return tree


def flat_guest(folder, system):
    """The devices of a vendor's file, as its VM shows them: no switch and no NUMA node."""
    tree = Tree(folder, numa_nodes=1 + max(int(cpu.get("numaid")) for cpu in system))
    for number, element in enumerate(leaf for leaf in system.iter("pci") if leaf.find("pci") is None):
        is_nic = element.get("class", "").startswith("0x02") or element.get("busid") == "0000:00:15.0"
        pci = tree.pci(None, element.get("busid"), NIC if is_nic else GPU, numa_node=-1)
        if is_nic:
            tree.rdma(pci, f"mlx5_{number}")
    return tree
