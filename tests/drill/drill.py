"""Ships each release by each route, prints a row for it, and exits 1 if a target is missed."""

import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from cluster import FUSE, MIRROR, Cluster, Publisher, on_each
from routes import ROUTES

from lab import CHECKER, IMAGES, UNIT, VERSION, packages
from lab.container import Container
from lab.host import agent, eventually

# What the rehearsal must say of each.
REFUSABLE = {"refusal": "refuses the configuration", "recipe": "link.mtu from 4200 to 4300"}
FAULTS = *REFUSABLE, "no-start", "crash", "hang"
GOOD_ROLLOUTS, BOOTS = 3, 7


@contextmanager
def publishing():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=IMAGES)))
        publisher = Publisher(folder, stack)
        publisher.publish(VERSION, packages.ours)
        yield folder, stack, publisher


def timed(work, *arguments):
    began = time.monotonic()
    result = work(*arguments)
    return time.monotonic() - began, result


def ship_bad_releases(name, route, cluster):
    """Yields each target, and whether it holds. A person mends the broken hosts before the next release."""
    good_programs = cluster.programs_started()
    for number, fault in enumerate(FAULTS):
        version = f"9.0.{number}"
        cluster.publisher.publish(version, partial(packages.bad, fault=fault, version=version, seconds=FUSE))
        seconds, said = timed(route.ship, cluster.hosts, version, True)
        broken = cluster.broken()
        for host in broken:
            host.sh(f"systemctl kill -s CONT {UNIT} || true")
            host.install_plainly(packages.ours(host.format))
        ran = sum(not now <= good for now, good in zip(cluster.programs_started(), good_programs, strict=True))
        counts = f"of {len(cluster.hosts)} hosts, {ran:2} ran it, {len(broken):2} broken"
        print(f"{name:20} {fault:9} {counts}, {seconds:3.0f} s")
        assert not (broken and cluster.broken()), "the hosts could not be mended"
        cluster.publisher.repository.do("yank", version)
        if name in ("channel", "playbook"):
            yield f"{name}, {fault}: no host is broken", not broken
            if fault in REFUSABLE:
                yield f"{name}, {fault}: it is refused, and no host runs it", ran == 0 and REFUSABLE[fault] in said
            elif name == "playbook":
                yield f"{name}, {fault}: only the first wave runs it", 0 < ran <= route.first_wave


def ship_good_releases(name, route, cluster):
    """Returns the median time for the deb hosts, which every route can reach."""
    debs, times = [host for host in cluster.hosts if host.format == "deb"], []
    for number in range(GOOD_ROLLOUTS):
        version = f"9.1.{number}"
        cluster.publisher.publish(version, partial(packages.ours, version=version))
        # A follower would wait for the trial of the release before.
        on_each(
            debs, lambda host: host.run("systemctl stop rdma-agent-trial; rm -f /var/lib/rdma-agent/trial.json", None)
        )
        times.append(timed(route.ship, debs, version, False)[0])
        assert {host.version() for host in debs} == {f"{version}-1"}
    if others := [host for host in cluster.hosts if host not in debs]:
        route.ship(others, version, False)
    assert {host.version() for host in cluster.hosts} == {f"{version}-1"} and not cluster.broken()
    print(f"{name:20} {'good':9} reached {len(debs)} deb hosts in {', '.join(f'{each:.1f}' for each in times)} s")
    return statistics.median(times)


def boot_until_healthy(folder, publisher, user_data):
    host = Container(Path(tempfile.mkdtemp(dir=folder)), "cloud-init")
    host.seed(
        "/etc/cloud/cloud.cfg.d/90-lab.cfg", "datasource_list: [NoCloud]\nnetwork: {config: disabled}\nlocale: false\n"
    )
    host.seed("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: one\n")
    host.seed("/var/lib/cloud/seed/nocloud/user-data", user_data)
    with ExitStack() as stack:
        stack.callback(host.stop)
        began = time.monotonic()
        host.start(wait=False, on_disk=True).sh("ip link set lo up")
        publisher.serve(host, stack)
        eventually(Path(f"/proc/{host.pid}/root/run/rdma-agent/status.json").exists, 120)
        eventually(lambda: host.succeeds(f"systemctl is-active {UNIT} && {CHECKER}"))
        return time.monotonic() - began


def first_boot():
    with publishing() as (folder, _, publisher):
        flags = "--url", f"{MIRROR}/site", "--channel", "stable"
        both = agent("repo", "first-boot", publisher.repository.dir, *flags).out, publisher.apt_user_data()
        rounds = [[boot_until_healthy(folder, publisher, data) for data in both] for _ in range(BOOTS)]
    ours, apt = map(statistics.median, zip(*rounds, strict=True))
    print(f"first boot to a healthy agent: {ours:.2f} s, and {apt:.2f} s with cloud-init's packages")
    return "first boot is no slower than cloud-init's packages", ours <= apt


def main(names):
    sys.stdout.reconfigure(line_buffering=True)
    if unknown := set(names) - {*ROUTES, "first-boot"}:
        sys.exit(f"no such route: {', '.join(unknown)}; choose from {', '.join(ROUTES)} and first-boot")
    targets, times = [], {}
    for name, kind in ROUTES.items():
        if names and name not in names:
            continue
        with publishing() as (folder, stack, publisher):
            cluster = Cluster(folder, stack, publisher, kind.formats)
            route = kind(cluster)
            targets += ship_bad_releases(name, route, cluster)
            times[name] = ship_good_releases(name, route, cluster)
    for ours in sorted({"channel", "playbook"} & set(times) if "ansible-apt" in times else []):
        targets.append((f"{ours}: a good rollout is no slower than ansible-apt", times[ours] <= times["ansible-apt"]))
    if not names or "first-boot" in names:
        targets.append(first_boot())
    missed = [what for what, holds in targets if not holds]
    print(
        f"{len(targets) - len(missed)} of {len(targets)} targets hold",
        *(f"missed: {what}" for what in missed),
        sep="\n",
    )
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
