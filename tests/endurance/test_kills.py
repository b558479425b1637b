"""A random walk through changes of package and of configuration on one host, each killed at a random moment.

A killed change of configuration must end wholly old or wholly new with nobody's help. A killed change of package must
be finished by one rerun. The host is never reset, so damage that one kill leaves behind shows in a later step.
"""

import os
import random
import time
from collections import Counter
from pathlib import Path

from lab import CONFIG, HERE, NEWER, STATE, UNIT, VERSION, packages
from lab.changes import GOOD, OLD, add_rails, current, is_settled, state
from lab.host import eventually
from lab.packages import by_hash

NEW = GOOD + "[arp]\nfilter = true\n[nic.eth2.routing]\ndestinations = ['10.0.0.0/8']\n"
HOSTS = 2
# The share of the kills that hits a channel's timer or a trial's watcher.
UNATTENDED = 0.15
LOOK, WATCHER = "rdma-agent-update.service", "rdma-agent-trial.service"
QUICK_LOOK = "[Service]\nExecStart=\nExecStart=/in/rdma-agent upgrade --unattended --settle 0 --trial 1s\n"


class Walk:
    def __init__(self, host, chance):
        self.host, self.chance = host, chance
        self.killer = host.put(HERE / "guest/kill-after")
        self.packages = {version: by_hash(host, packages.ours(host.format, version)) for version in (VERSION, NEWER)}
        self.durations, self.kills = {}, Counter()
        (host.shared / "new.toml").write_text(NEW)
        self.version, self.config, self.old_generation = VERSION, "old", 1
        host.agent(f"install {self.packages[VERSION]} --config /in/old.toml")
        self.states = {"old": self.state()}
        host.agent("config apply /in/new.toml")
        self.states["new"] = self.state()
        host.agent("config revert")

    def state(self):
        return state(self.host) + self.host.sh("sysctl -a -r 'eth.*arp_filter'")

    def kill(self, name, command, code=0):
        """Returns whether the command was killed. The first of each kind runs to its end, and is timed."""
        if name not in self.durations:
            began = time.monotonic()
            self.host.agent(command, code)
            self.durations[name] = time.monotonic() - began
            return False
        delay, victims = self.durations[name] * self.chance.random(), self.chance.choice(["alone", "family"])
        self.last = f"{command}, killed {victims} after {delay:.3f} s"
        if self.host.sh(f"{self.killer} {delay} {victims} /in/rdma-agent {command}") != "killed":
            self.durations[name] *= 0.9
            return False
        self.durations[name] *= 1.02
        self.kills[name] += 1
        return True

    def require(self, *configs):
        """The host must be wholly in one of these configurations, and say which."""
        host = self.host
        eventually(lambda: is_settled(host), 60)
        found = self.state()
        if len(configs) > 1:
            configs = ["old" if current(host) == self.old_generation else "new"]
        self.config = configs[0]
        assert found == self.states[self.config]
        status = host.agent("status --json").json
        assert (status["pending"], status["problems"]) == (None, [])
        host.assert_runs(f"{self.version}-1")
        if self.config == "old":
            self.old_generation = status["generation"]

    def change_package(self, name, command):
        if self.kill(name, command):
            self.host.agent(command)

    def apply(self):
        self.kill("config apply", "config apply /in/new.toml")
        self.require("old", "new")

    def apply_bad(self):
        self.kill("config apply of a bad file", "config apply /in/bad.toml", 4)
        self.require(self.config)

    def confirm(self):
        self.host.agent("config apply /in/new.toml --confirm-within 3s")
        self.kill("config confirm", "config confirm", None)
        self.require("old", "new")

    def revert(self):
        self.kill("config revert", f"config revert {self.old_generation}")
        self.require("old", "new")

    def edit(self):
        """Here the service is the victim, while it tries the file out."""
        delay = self.chance.random() * self.durations.get("config revert", 0.1) / 2
        self.last = f"a reload, killed after {delay:.3f} s"
        pid = self.host.main_pid()
        self.host.sh(f"cp /in/new.toml {CONFIG}; kill -HUP {pid}; sleep {delay:.3f}; kill -KILL {pid}")
        self.host.sh(f"systemctl restart {UNIT}")
        self.kills["reload"] += 1
        eventually(lambda: is_settled(self.host), 60)
        # A try that was cut short has been taken back, and the next reload makes another.
        if current(self.host) == self.old_generation:
            assert self.state().endswith(self.states["old"].removeprefix(OLD))
            self.host.sh(f"systemctl reload {UNIT}")
        self.require("new")

    def switch_version(self, name, flags=""):
        self.version = NEWER if self.version == VERSION else VERSION
        self.change_package(name, f"install {self.packages[self.version]} --allow-downgrade --settle 0 {flags}")

    def upgrade_and_roll_back(self):
        before = self.version
        self.switch_version("upgrade or downgrade")
        self.require(self.config)
        if self.chance.random() < 0.5:
            self.change_package("rollback", "rollback")
            self.version = before
            self.require(self.config)

    def upgrade_with_config(self):
        self.switch_version("upgrade --config", "--config /in/new.toml")
        self.require("new")

    def reinstall(self):
        self.change_package("uninstall", "uninstall")
        assert self.host.version() is None
        self.change_package("install", f"install {self.packages[self.version]}")
        self.require(self.config)

    def migrate(self):
        self.change_package("uninstall --purge", "uninstall --purge --restore")
        assert self.host.version() is None and not self.host.exists(f"{STATE}/generations.json")
        # With the adapters in sight, the vendor's script would add routes that no reference state has.
        self.host.sh("mount -t tmpfs hidden /sys/class/infiniband")
        self.host.install_plainly(packages.vendor(self.host.format, self.chance.choice(["1.0.2", "1.1.11"])))
        self.host.sh("umount /sys/class/infiniband")
        self.change_package("migration", f"install {self.packages[self.version]} --settle 0 --config /in/old.toml")
        history = self.host.agent("history").out
        if "rolled back" in history:
            print(history)
            self.host.assert_runs(f"{self.version}-1")
            self.start_without_the_vendors_settings()
        self.require("old")

    def start_without_the_vendors_settings(self):
        """If rpm fails on what a killed rpm left, the rerun goes by way of the vendor's package, whose script runs."""
        self.host.agent("uninstall --purge --restore")
        self.host.sh("""
            for n in 1 2; do
                ip link set eth$n mtu 1500; ip route flush table 10$n || true
                while ip rule del table 10$n; do :; done
            done
        """)
        self.host.agent(f"install {self.packages[self.version]} --config /in/old.toml")

    def step(self):
        weights = {self.upgrade_and_roll_back: 4, self.reinstall: 2, self.migrate: 1, self.apply_bad: 1}
        if self.config == "old":
            weights |= {self.apply: 10, self.confirm: 2, self.edit: 3, self.upgrade_with_config: 2}
        else:
            weights |= {self.revert: 17}
        self.chance.choices(list(weights), weights.values())[0]()


def processor_seconds(host):
    """Of this process, what it ran, and what the host's systemd ran."""
    ticks = Path(f"/proc/{host.pid}/stat").read_text().split()[13:17]
    return sum(os.times()[:4]) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def test_no_kill_leaves_a_host_half_changed(host, request):
    walk = Walk(add_rails(host), random.Random(f"{request.config.getoption('seed')} {host.format}"))
    count = request.config.getoption("count") * (1 - UNATTENDED) / HOSTS
    began, used = time.monotonic(), processor_seconds(host)
    try:
        while walk.kills.total() < count:
            walk.step()
    except AssertionError:
        print(f"after {walk.kills.total()} kills; the last was {getattr(walk, 'last', 'none')}")
        print(host.sh("rdma-agent history | tail -n 20; journalctl -n 40"))
        raise
    seconds, used = time.monotonic() - began, processor_seconds(host) - used
    print(f"\n{host.format}: {dict(walk.kills)}")
    print(f"each kill took {seconds / walk.kills.total():.2f} s, and {used / walk.kills.total():.2f} processor seconds")


class Unattended:
    """Kills the units that change a host while nobody is there to run a command again."""

    def __init__(self, host, chance, repository, mirror):
        self.host, self.chance, self.repository = host, chance, repository
        self.version, self.kills = VERSION, Counter()
        self.crashing = by_hash(host, packages.bad(host.format, "crash", seconds=1))
        host.write(f"/etc/systemd/system/{LOOK}.d/quick.conf", QUICK_LOOK)
        for unit in (UNIT, WATCHER):
            host.write(f"/etc/systemd/system/{unit}.d/quick.conf", "[Service]\nRestartSec=100ms\n")
        host.agent(f"install --channel stable --follow {repository.flags(mirror)} --config /in/good.toml")
        host.write(
            "/etc/systemd/system/rdma-agent-update.timer.d/never.conf", "[Timer]\nOnActiveSec=\nOnActiveSec=1d\n"
        )
        host.sh("systemctl daemon-reload")
        self.network = state(host)

    def kill(self, name, unit, within):
        delay, victims = self.chance.random() * within, self.chance.choice(["main", "all"])
        self.last = f"{name}, {victims} killed after {delay:.3f} s"
        is_running = f'[ "$(systemctl show --value -p MainPID {unit})" != 0 ]'
        self.kills[name] += self.host.succeeds(
            f"sleep {delay:.3f}; {is_running} && systemctl kill -s KILL --kill-who={victims} {unit}"
        )

    def require_rest(self):
        eventually(lambda: not self.host.exists(f"{STATE}/trial.json"), 90)
        eventually(lambda: self.host.agent("status --json", None).json["pending"] is None, 90)
        self.host.assert_runs(f"{self.version}-1")
        assert state(self.host) == self.network

    def follow(self):
        self.version = NEWER if self.version == VERSION else VERSION
        self.repository.do("release", "stable", self.version)
        for _ in range(3):
            self.host.sh(f"systemctl start --no-block {LOOK}")
            self.kill("the timer's upgrade", LOOK, 1.2)
            eventually(lambda: not self.host.unit(LOOK).startswith(("activating", "deactivating")))
        self.host.sh(f"systemctl start {LOOK}")
        self.kill("a good release's watcher", WATCHER, 1)
        self.require_rest()

    def take_back(self):
        self.host.sh(f"rdma-agent upgrade {self.crashing} --settle 0")
        self.kill("a bad release's watcher", WATCHER, 2)
        eventually(lambda: self.host.succeeds(f"! grep -q 'failure.: *null' {STATE}/trial.json"), 60)
        for _ in range(3):
            self.kill("the watcher's rollback", WATCHER, 1.5)
        self.require_rest()


def test_no_kill_of_a_timer_or_a_watcher_needs_a_person(host, request, tmp_path, serve):
    chance = random.Random(f"{request.config.getoption('seed')} {host.format}")
    repository = packages.Repository(tmp_path, *(packages.ours(host.format, version) for version in (VERSION, NEWER)))
    repository.do("release", "stable", VERSION)
    walk = Unattended(add_rails(host), chance, repository, serve(host, repository.dir))
    try:
        while walk.kills.total() < request.config.getoption("count") * UNATTENDED / HOSTS:
            chance.choice([walk.follow, walk.take_back])()
    except AssertionError:
        print(f"after {walk.kills.total()} kills; the last was {getattr(walk, 'last', 'none')}")
        print(host.sh("rdma-agent history | tail -n 20; journalctl -n 60"))
        raise
    print(f"\n{host.format}: {dict(walk.kills)}")
