"""What differs between distributions. The whole lifecycle on each slow host runs under --full."""

import pytest

from lab import CONFIG, HERE, IMAGES, NEWER, NEWER_LISTED, UNIT, VERSION_LISTED, packages
from lab.arm64 import Arm64Vm
from lab.changes import add_rails, mtu
from lab.host import eventually, local
from lab.packages import by_hash
from lab.vm import SelinuxVm

RAIL = "[nics]\ninclude = ['eth1']\n[link]\nmtu = 4200\n"


def go_through_the_lifecycle(host, newer):
    host.write("/tmp/rail.toml", RAIL)
    host.agent("install --config /tmp/rail.toml --require-healthy")
    host.assert_runs(VERSION_LISTED)
    assert "mtu 4200" in host.sh("ip link show eth1") and "from 10.1.0.2" in host.sh("ip rule")
    host.agent(f"upgrade {by_hash(host, newer)} --settle 1s")
    host.assert_runs(NEWER_LISTED)
    host.agent("rollback")
    host.assert_runs(VERSION_LISTED)
    host.agent("uninstall --restore --purge")
    assert host.version() is None and "mtu 1500" in host.sh("ip link show eth1")


@pytest.mark.usefixtures("full")
def test_debian_13(prepare):
    host = prepare("debian13").start()
    host.add_nics(1)
    assert host.agent("detect --json").json["distro"]["warning"] is None
    go_through_the_lifecycle(host, packages.ours("deb", NEWER))


@pytest.mark.usefixtures("full")
def test_arm64(tmp_path, cleanup):
    vm = Arm64Vm(tmp_path / "vm")
    cleanup.callback(vm.stop)
    vm.start().sh("""
        for n in 0 1; do ip link set eth$n up; ip addr add 10.$n.0.2/24 dev eth$n; done
        ip route add default via 10.0.0.1
    """)
    assert vm.sh("uname -m") == "aarch64"
    go_through_the_lifecycle(vm, vm.package(NEWER))


@pytest.mark.usefixtures("full")
def test_rpm_4_16_with_berkeley_db(prepare):
    host = prepare("rpm11").start()
    host.add_nics(1)
    go_through_the_lifecycle(host, packages.ours("rpm", NEWER))


def test_selinux_enforcing(request, tmp_path, cleanup):
    if not request.config.getoption("--full"):
        pytest.skip("it needs a slow host; run it with --full")
    local("flock", IMAGES, HERE / "build-images", "selinux", timeout=3600)
    vm = SelinuxVm(tmp_path / "vm")
    cleanup.callback(vm.stop)
    assert vm.start().sh("cat /sys/fs/selinux/enforce") == "1"
    go_through_the_lifecycle(vm, packages.ours("deb", NEWER))
    vm.agent("config apply /tmp/rail.toml --confirm-within 1s")
    eventually(lambda: mtu(vm) == 1500, 120)
    assert vm.sh("dmesg | grep 'avc: *denied' | grep -E 'rdma-agent|watchdog-' || true") == ""


def test_a_watchdog_runs_where_systemd_may_not_run_the_command(node):
    """`NoExecPaths` stands in for Red Hat's SELinux policy."""
    node.write("/etc/systemd/system/run-.service.d/policy.conf", "[Service]\nNoExecPaths=/root /in\n")
    node.sh(f"systemctl daemon-reload; cp /in/rdma-agent /root/; systemctl stop {UNIT}")
    node.sh("/root/rdma-agent config apply /in/good.toml --confirm-within 1s")
    eventually(lambda: mtu(node) == 1500)
    eventually(lambda: not node.exists("/usr/libexec/rdma-agent"))


def test_a_reload_needs_no_procps(node):
    node.sh(f"rm /bin/kill; cp /in/good.toml {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: mtu(node) == 4200)


def test_the_locks_of_dnf5_and_zypper_are_honoured(prepare):
    host = prepare("rpm").start()
    host.agent("install")
    dnf5 = (
        "version = '1.0'\n[[packages]]\nname = 'rdma-agent'\n[[packages.conditions]]\nkey = 'evr'\ncomparator = '='\n"
    )
    for path, text, hint in [
        ("/etc/dnf/versionlock.toml", dnf5, "dnf versionlock delete"),
        ("/etc/zypp/locks", "type: package\nmatch_type: glob\nsolvable_name: rdma-agent\n", "zypper removelock"),
    ]:
        host.write(path, text)
        assert hint in host.agent(f"upgrade {by_hash(host, packages.ours('rpm', NEWER))}", 1).err
        host.sh(f"rm {path}")


def test_a_query_that_meets_rpms_lock_waits(prepare):
    """A script stands in for rpm 6, whose queries take the lock."""
    host = prepare("rpm").start()
    host.agent("install")
    complaint = "error: can't create transaction lock on /var/lib/rpm/.rpm.lock (Resource temporarily unavailable)"
    script = f'#!/bin/sh\nmkdir /run/once 2>/dev/null && echo "{complaint}" >&2 && exit 1\nexec /usr/bin/rpm "$@"\n'
    host.write("/usr/local/bin/rpm", script, "755")
    assert host.agent("status --json").json["version"] == VERSION_LISTED


def test_without_dcb_the_audit_takes_pfc_from_the_service_or_says_so(prepare):
    host = add_rails(prepare("debian11").start())
    host.agent("install")
    audit = "rdma-agent fleet probe | sh | rdma-agent fleet report"
    assert "PFC was not compared" in host.sh(audit)
    item = '"setting": "qos.pfc",\n"found": "priority 3,5",\n'
    host.sh(f"systemctl kill -s STOP {UNIT}; echo '{item}' >>/run/rdma-agent/status.json")
    assert host.run(f"{audit} --json", None).json["hosts"][0]["facts"]["qos.pfc"] == "3 5"


@pytest.mark.parametrize(
    ("cloud", "path", "answer"),
    [("gcp", "/machine-type", b"projects/1/machineTypes/a3-ultra"), ("oci", "/shape", b"a3-ultra")],
)
def test_the_machine_type_comes_from_the_metadata_service_where_cloud_init_lacks_it(
    debian, serve, tmp_path, cloud, path, answer
):
    (tmp_path / "a3-ultra.toml").write_text("# for a3\n")
    repository = packages.Repository(tmp_path, packages.ours("deb"), tmp_path / "a3-ultra.toml")
    metadata = serve(debian, tmp_path / "none", special={path: lambda request: request.send(200, answer)})
    source = f"{repository.flags(serve(debian, repository.dir))} --cloud {cloud} --metadata-url {metadata.url}"
    debian.agent(f"install {source} --config 'repo:{{machine}}'")
    assert debian.sh(f"cat {CONFIG}") == "# for a3"
