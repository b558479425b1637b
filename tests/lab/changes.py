"""A host with two rails and real gateways, the files that tests apply to it, and ways to read it."""

from lab import CONFIG, STATE, UNIT, mlx5

OLD = "[routing]\ngateway = 'first-host'\n"
GOOD = OLD + "[link]\nmtu = 4200\n"
BAD = GOOD + "[nic.eth2.routing]\ngateway = '10.2.0.99'\n"
FILES = {"old": OLD, "good": GOOD, "bad": BAD}
NETWORK = "ip -o link | cut -d' ' -f2,5; ip rule; ip -4 route show table all"


def add_rails(host, count=2):
    mlx5.add_adapters(host, count)
    host.sh("ip netns add switch")
    for n in range(1, count + 1):
        host.sh(f"ip link set peer{n} netns switch; ip -n switch link set peer{n} mtu 9000 up")
        host.sh(f"ip -n switch addr add 10.{n}.0.1/24 dev peer{n}")
    for name, text in FILES.items():
        (host.shared / f"{name}.toml").write_text(text)
    return host


def state(host):
    return host.sh(f"cat {CONFIG} {STATE}/last-good.toml; {NETWORK}")


def mtu(host, nic="eth1"):
    return int(host.sh(f"cat /sys/class/net/{nic}/mtu"))


def current(host):
    listed = host.agent("config generations --json").json["generations"]
    return next(generation["number"] for generation in listed if generation["current"])


def is_settled(host):
    return host.agent("config generations --json").json["pending"] is None


def apply(host, text, flags="", code=0):
    (host.shared / "next.toml").write_text(text)
    return host.agent(f"config apply /in/next.toml {flags}", code)


def problems(host):
    return " ".join(host.agent("status --json", None).json["problems"])


def boot_with(host, name):
    """Starts the service as a boot does: with an edited file, bare rails and no carrier yet."""
    host.sh(f"""
        systemctl stop {UNIT}; cp /in/{name}.toml {CONFIG}
        sed -i 's/"boot_id": "[^"]*"/"boot_id": "the boot before"/' {STATE}/engine.json
        for n in 1 2; do ip -n switch link set peer$n down; ip link set eth$n down mtu 1500; ip link set eth$n up; done
        systemctl start {UNIT}
    """)


def plug_in(host):
    host.sh("for n in 1 2; do ip -n switch link set peer$n up; done")
