"""The service under random link flaps, renames, address changes and reloads.

Every so often the links come back, and `ip` must then show a correct host. The service gets no reload at that point,
since a reload would hide whatever it had missed.
"""

import json
import random
import statistics
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lab import CONFIG, STATE, UNIT, mlx5
from lab.changes import OLD, add_rails

RAILS = 4
ROUND_SECONDS = 30
# A setting that was repaired too often waits for a whole `repair_window`.
REPAIR_SECONDS = 75
MOST_GROWTH_KB = 256
# A short run may see the service only in the middle of a pass.
FILES_OF_A_PASS = 2
# Each valid file, with its MTU and the last number of rail 2's gateway. The gate refuses the last one, unless that
# rail happens to be down.
FILES = {
    f"{OLD}[link]\nmtu = 4200\n": (4200, 1),
    f"{OLD}[link]\nmtu = 9000\n": (9000, 1),
    f"{OLD}[link]\nmtu = 4200\n[nic.mlx5_2.routing]\ngateway = '10.2.0.254'\n": (4200, 254),
}


@dataclass
class Rail:
    """Each method changes the rail, and returns the commands that do the same to the host."""

    number: int
    name: str
    chance: random.Random
    host_part: int = 2
    has_ipv6: bool = False

    @property
    def address(self):
        return f"10.{self.number}.0.{self.host_part}"

    @property
    def address6(self):
        return f"fd00:{self.number}::2"

    @property
    def port(self):
        return f"/sys/class/infiniband/mlx5_{self.number}/ports/1"

    def down(self):
        self.has_ipv6 = False
        return f"ip link set {self.name} down"

    def up(self):
        return f"ip link set {self.name} up; ip -n switch link set peer{self.number} up"

    def flap(self):
        return f"{self.down()}; {self.up()}"

    def lose_carrier(self):
        return f"ip -n switch link set peer{self.number} down"

    def rename(self):
        down, old = self.down(), self.name
        self.name = f"rail{self.number}n{self.chance.randrange(10**6)}"
        folder = f"/sys/bus/pci/devices/{mlx5.address(self.number)}/net"
        return f"""{down}; ip link set {old} name {self.name}
            mv {folder}/{old} {folder}/{self.name}; echo {self.name} >{self.port}/gid_attrs/ndevs/3; {self.up()}"""

    def readdress(self):
        self.host_part = self.chance.randrange(2, 250)
        return f"""ip -4 addr flush dev {self.name}; ip addr add {self.address}/24 dev {self.name}
            echo 0000:0000:0000:0000:0000:ffff:0a{self.number:02x}:00{self.host_part:02x} >{self.port}/gids/3"""

    def toggle_ipv6(self):
        self.has_ipv6 = not self.has_ipv6
        verb = f"add {self.address6}/64 nodad" if self.has_ipv6 else f"del {self.address6}/64"
        return f"ip link set {self.name} up; ip addr {verb} dev {self.name}"

    def drift(self):
        return f"ip link set {self.name} mtu 1500"


def disturb(host, rails, chance):
    """Does one thing at random, and returns its name."""
    if chance.random() < 0.1:
        text = chance.choices([*FILES, "[link]\nmtu = 'large'\n"], [5, 5, 1, 2])[0]
        host.write(CONFIG, text)
        host.sh(f"systemctl reload {UNIT}")
        return "reload"
    events = [Rail.down, Rail.up, Rail.up, Rail.flap, Rail.lose_carrier, Rail.rename, Rail.readdress]
    event = chance.choice([*events, Rail.toggle_ipv6, Rail.drift])
    host.sh(event(chance.choice(rails)))
    return event.__name__


def faults(host, rails):
    def ip(arguments):
        return json.loads(host.sh(f"ip -json {arguments}"))

    mtu, second_gateway = FILES[host.run(f"cat {STATE}/last-good.toml").out]
    mtus = {link["ifname"]: link["mtu"] for link in ip("link")}
    rules = [rule for rule in ip("-4 rule") + ip("-6 rule") if rule["src"] != "all"]
    sources = [rail.address for rail in rails] + [rail.address6 for rail in rails if rail.has_ipv6]
    compared = [
        ("rules", sorted(rule["src"] for rule in rules), sorted(sources)),
        ("management MTU", mtus["eth0"], 1500),
        ("management route", ip("route get 198.51.100.1")[0]["dev"], "eth0"),
    ]
    for rail in rails:
        route = ip(f"route get 198.51.100.1 from {rail.address}")[0]
        gateway = f"10.{rail.number}.0.{second_gateway if rail.number == 2 else 1}"
        compared.append((f"{rail.name} route", (route["dev"], route.get("gateway")), (rail.name, gateway)))
        compared.append((f"{rail.name} MTU", mtus[rail.name], mtu))
    found = [f"{what} is {value}, not {wanted}" for what, value, wanted in compared if value != wanted]
    check = host.run(f"rdma-agent check --brief --config {STATE}/last-good.toml", None)
    return found + ([check.text] if check.code else [])


def require_correct(host, rails):
    host.sh("\n".join(rail.up() for rail in rails))
    deadline = time.monotonic() + REPAIR_SECONDS
    while found := faults(host, rails):
        assert time.monotonic() < deadline, (found, host.sh(f"journalctl -u {UNIT} -n 40"))
        time.sleep(1)


def footprint(host, pid):
    """The service's own memory in kB, which leaves out the pages of its binary, and its threads and open files."""
    process = Path(f"/proc/{host.pid}/root/proc/{pid}")
    fields = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]), int(fields["Threads"]), len(list((process / "fd").iterdir()))


def typical(samples):
    """Threads and files come and go during a pass, so only their lowest count shows a leak."""
    memory, threads, files = zip(*samples, strict=True)
    return statistics.median(memory), min(threads), min(files)


def test_the_service_stays_correct_and_small(debian, request):
    chance = random.Random(request.config.getoption("seed"))
    add_rails(debian, RAILS).write(CONFIG, next(iter(FILES)))
    debian.agent("install")
    rails = [Rail(number, f"eth{number}", chance) for number in range(1, RAILS + 1)]
    pid, events, samples = debian.main_pid(), Counter(), []
    end = time.monotonic() + request.config.getoption("minutes") * 60
    while time.monotonic() < end:
        end_of_round = min(end, time.monotonic() + ROUND_SECONDS)
        while time.monotonic() < end_of_round:
            events[disturb(debian, rails, chance)] += 1
            samples.append(footprint(debian, pid))
            time.sleep(chance.choice([0, 0, 0.05, 0.3, 1]))
        require_correct(debian, rails)
        assert debian.main_pid() == pid
        print(f"{events.total()} events; (kB, threads, files) = {footprint(debian, pid)}")

    # The first quarter is left out, because the list of generations is still filling up.
    quarter = len(samples) // 4
    early, late = typical(samples[quarter : 2 * quarter]), typical(samples[-quarter:])
    print(f"{dict(events)}\n(kB, threads, files): second quarter {early}, last quarter {late}")
    assert late[0] - early[0] <= MOST_GROWTH_KB and late[1] <= early[1] and late[2] <= early[2] + FILES_OF_A_PASS
