"""The cluster of docs/example.md: an admin machine, which also holds the switches, and three GPU hosts."""

from lab.container import Container
from lab.host import local

RAILS = range(1, 9)
HOSTS = {"gpu1": 11, "gpu2": 12, "gpu3": 13}
NAMES = "127.0.0.1 localhost\n192.168.0.1 admin\n" + "".join(f"192.168.0.{n} {name}\n" for name, n in HOSTS.items())


def start(prepare) -> tuple[Container, dict[str, Container]]:
    admin, hosts = prepare().start(), {name: prepare().start() for name in HOSTS}
    admin.write("/etc/hosts", NAMES)
    admin.sh("""
        cp /in/rdma-agent /usr/local/bin/; ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
        ip link add management up type bridge; ip addr add 192.168.0.1/24 dev management; ip netns add switch
        for n in 1 2 3 4 5 6 7 8; do
            ip -n switch link add rail$n mtu 9000 up type bridge; ip -n switch addr add 10.$n.0.1/24 dev rail$n
        done
    """)
    for name, host in hosts.items():
        cable(admin, name, host)
        host.write("/etc/hosts", NAMES)
        host.write("/root/.ssh/authorized_keys", admin.sh("cat /root/.ssh/id_ed25519.pub"))
        host.sh(f"hostname {name}")
        admin.sh(f"ssh-keyscan -t ed25519 {name} >>/root/.ssh/known_hosts")
    return admin, hosts


def cable(admin, name, host):
    number = HOSTS[name]
    for n in (0, *RAILS):
        port = f"{name}-{n}"
        ends = f"{port} netns {admin.pid} type veth peer name eth{n} netns {host.pid}"
        local("ip", "link", "add", *ends.split())
    admin.sh(f"""
        ip link set {name}-0 master management up
        for n in 1 2 3 4 5 6 7 8; do
            ip link set {name}-$n netns switch; ip -n switch link set {name}-$n mtu 9000 master rail$n up
        done
    """)
    host.sh(f"""
        ip addr add 192.168.0.{number}/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.0.1
        for n in 1 2 3 4 5 6 7 8; do ip addr add 10.$n.0.{number}/24 dev eth$n; ip link set eth$n up; done
    """)
