"""Stand-in adapters for a container: sysfs entries over veths, and firmware tools that keep state."""

from lab import HERE

SYSFS = """
mount -t tmpfs bus /sys/bus && mkdir -p /sys/bus/real /sys/bus/pci/devices /run/mlx
mount --rbind /sys /sys/bus/real && mount --make-rprivate /sys/bus/real
mount -t tmpfs class /sys/class && ln -s /sys/bus/real/class/* /sys/class/ && mkdir -p /sys/class/infiniband
"""
DEVICE = """
device=/sys/bus/fake/pci0000:00/0000:00:01.0/{address}
mkdir -p $device && ln -s $device /sys/bus/pci/devices/
echo {vendor} >$device/vendor; echo {id} >$device/device; echo {kind} >$device/class; echo 0 >$device/numa_node
"""
ADAPTER = """
port=$device/infiniband/mlx5_{n}/ports/1
mkdir -p $port/gids $port/gid_attrs/ndevs $port/gid_attrs/types $port/hw_counters $device/net/eth{n}
ln -s $device $port/../../device && ln -s $device/infiniband/mlx5_{n} /sys/class/infiniband/
echo Ethernet >$port/link_layer; echo '4: ACTIVE' >$port/state; echo 7 >$port/hw_counters/packet_seq_err
echo 0000:0000:0000:0000:0000:ffff:0a{n:02x}:0002 >$port/gids/3
echo eth{n} >$port/gid_attrs/ndevs/3; echo 'RoCE v2' >$port/gid_attrs/types/3
mkdir /run/mlx/{address}
"""


def address(number):
    return f"0000:{number:02x}:00.0"


def add_device(host, pci_address, vendor, device_id, kind):
    host.sh(DEVICE.format(address=pci_address, vendor=vendor, id=device_id, kind=kind))


def add_adapters(host, count):
    host.add_nics(count)
    host.sh(SYSFS)
    for n in range(1, count + 1):
        host.sh((DEVICE + ADAPTER).format(address=address(n), vendor="0x15b3", id="0x1021", kind="0x020000", n=n))
    host.sh(f"install {host.put(HERE / 'guest/mlxreg')} /usr/bin/mlxreg; ln -sf mlxreg /usr/bin/mlxconfig")


def set_firmware(host, number, **values):
    host.sh("\n".join(f"echo {value} >/run/mlx/{address(number)}/{name}" for name, value in values.items()))


def firmware(host, number, name):
    return host.sh(f"cat /run/mlx/{address(number)}/{name}")
