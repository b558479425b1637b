"""Each check failing and passing, the remedies, the log explainer and the support bundle."""

import shutil

import pytest

from lab import CONFIG, mlx5, sysfs
from lab.host import agent, eventually, local

CPU = "/sys/devices/system/cpu"
DEVICE = "/sys/class/infiniband/mlx5_1"
PORT = f"{DEVICE}/ports/1"
GPU = "/sys/bus/pci/devices/0000:13:00.0"
TOPOLOGY = "/run/nvidia-topologyd/virtualTopology.xml"
GOOD = {
    "/proc/sys/net/ipv4/conf/all/arp_ignore": 1,
    "/proc/sys/net/ipv4/conf/all/arp_announce": 2,
    **{f"/proc/sys/net/ipv4/conf/{name}/rp_filter": 0 for name in ("all", "eth1", "eth2")},
    "/proc/sys/kernel/osrelease": "6.1.0",
    "/sys/module/nvidia_peermem/version": 550,
    "/etc/security/limits.conf": "* soft memlock unlimited\n* hard memlock unlimited",
    "/etc/systemd/system.conf": "[Manager]\nDefaultLimitMEMLOCK=infinity",
    "/etc/nccl.conf": "NCCL_IB_GID_INDEX=3",
    f"{CPU}/cpu0/cpufreq/scaling_governor": "performance",
    f"{CPU}/smt/active": 0,
    f"{PORT}/hw_counters/packet_seq_err": 0,
    CONFIG: "unmanaged = ['routing']\n[nics]\ninclude = ['eth*']",
}
OFED = {"/usr/bin/ofed_info": ""}
# The check, what is changed in a good host (None removes), the status, and words of the evidence.
FAULTS = [
    ("settings", {CONFIG: "[nics]\ninclude = ['eth*']\n[link]\nmtu = 9000"}, "fail", "4200"),
    ("settings", {CONFIG: "[link]\nmut = 1"}, "fail", "line 2"),
    ("driver", {DEVICE: None}, "fail", "mlx5_core but no RDMA device"),
    ("driver", {f"{GPU}/driver": None}, "warn", "has no driver"),
    ("driver", {f"{GPU}/config": b"\xff" * 64}, "fail", "fallen off the bus"),
    (
        "ofed-conflict",
        OFED | {"/support/dmesg.txt": "[ 9.1] mb_ib: disagrees about version of symbol ib_register_device"},
        "fail",
        "mb_ib",
    ),
    (
        "ofed-conflict",
        OFED | {"/lib/modules/6.1.0/modules.dep": "updates/mb_ib.ko: updates/dkms/ib_core.ko"},
        "warn",
        "mb_ib",
    ),
    ("firmware", {f"{DEVICE}/fw_ver": "28.36.1010"}, "warn", "28.36.1010 on mlx5_1"),
    ("port-state", {f"{PORT}/state": "1: DOWN"}, "fail", "mlx5_1:1 is DOWN"),
    ("port-state", {f"{PORT}/rate": "100 Gb/sec (4X EDR)"}, "warn", "100 Gb/s"),
    ("counters", {f"{PORT}/hw_counters/packet_seq_err": 5}, "unknown", "capture"),
    ("pcie-link", {f"{GPU}/current_link_width": 8}, "fail", "x8, not x16"),
    ("pcie-link", {f"{DEVICE}/device/current_link_speed": "8.0 GT/s PCIe"}, "warn", "8 GT/s"),
    ("acs", {f"{GPU}/../config": sysfs.config_space(0x1D)}, "warn", "0000:12:00.0"),
    ("acs", {f"{GPU}/../config": bytes(64)}, "unknown", "root"),
    (
        "peer-memory",
        {"/sys/module/nvidia_peermem": None, "/proc/driver/nvidia/version": "Kernel Module 550"},
        "warn",
        "neither",
    ),
    (
        "peer-memory",
        {"/sys/module/nvidia_peermem": None, "/proc/driver/nvidia/version": "Open Kernel Module"},
        "pass",
        "dma-buf",
    ),
    ("gid-index", {"/etc/nccl.conf": "NCCL_IB_GID_INDEX=1\r"}, "fail", "empty slot on mlx5_0; index 3 is right"),
    ("gid-index", {f"{PORT}/gids/3": "fe80:0000:0000:0000:0000:0000:0000:0001"}, "fail", "link-local"),
    ("topology-file", {TOPOLOGY: "<system version='1'></system>"}, "fail", "cannot parse"),
    (
        "topology-file",
        {"/etc/nccl.conf": "NCCL_GRAPH_FILE=/g.xml", "/g.xml": '<gpu dev="0"/><gpu dev="1"/><gpu dev="2"/>'},
        "fail",
        "3 GPUs",
    ),
    ("memlock", {"/etc/security/limits.d/9.conf": "* - memlock 64"}, "warn", "logins: 64"),
    ("memlock", {"/etc/systemd/system.conf": None}, "warn", "services"),
    (
        "memlock",
        {"/proc/7/comm": "slurmd", "/proc/7/limits": "Max locked memory  65536  65536  bytes"},
        "warn",
        "slurmd",
    ),
    ("governor", {f"{CPU}/cpu1/cpufreq/scaling_governor": "powersave"}, "warn", "powersave on 1 CPU"),
    ("hyperthreading", {f"{CPU}/smt/active": 1}, "warn", "on"),
    ("numa", {f"{DEVICE}/device/numa_node": -1, f"{GPU}/../../numa_node": -1}, "warn", "which of 2 nodes"),
    ("numa", {}, "pass", "taskset -c 16-31"),
    (
        "udev-naming",
        {"/sys/class/infiniband/rocep20s0/ports/1/state": "4: ACTIVE", "/etc/nccl.conf": "NCCL_IB_HCA=mlx5_2"},
        "warn",
        "rocep20s0",
    ),
    ("udev-naming", {"/sys/class/infiniband/mb_0/ports/1/state": "4: ACTIVE"}, "pass", "no device"),
]


def findings(result):
    return {finding["id"]: finding for finding in result.json["findings"]}


def statuses(result):
    return {name: finding["status"] for name, finding in findings(result).items()}


@pytest.fixture
def good(tmp_path):
    tree = sysfs.gpu_server(tmp_path)
    tree.files("", GOOD)
    tree.write(TOPOLOGY, tree.agent("topo", "--format", "xml").out.encode())
    return tree


def test_a_good_host_passes_every_check_and_every_check_has_a_fault(good):
    found = statuses(good.agent("doctor", "--json", code=None))
    assert found == {name: "pass" for name, _, status, _ in FAULTS if status != "pass"}, good.agent(
        "doctor", code=None
    ).out


@pytest.mark.parametrize(
    ("check", "changes", "status", "words"), FAULTS, ids=[f"{fault[0]}-{fault[2]}" for fault in FAULTS]
)
def test_each_fault_is_found_with_its_evidence(good, check, changes, status, words):
    for name, content in changes.items():
        path = good.path(name)
        if content is not None:
            good.write(name, content)
        elif path.is_symlink() or path.is_file():
            path.unlink()
        else:
            shutil.rmtree(path)
    result = good.agent("doctor", "--json", code=None)
    finding = findings(result)[check]
    assert finding["status"] == status and words in "\n".join(finding["evidence"]), finding
    assert finding["why"] and (finding["remedy"] or status in ("pass", "unknown"))
    assert result.code == 1 or status != "fail"


def test_a_waiver_holds_until_its_day(good):
    good.write(f"{CPU}/smt/active", 1)
    for day, status in (("2999-01-01", "not-applicable"), ("2020-01-01", "warn")):
        good.write(CONFIG, f"{GOOD[CONFIG]}\n[doctor.waive]\nhyperthreading = '{day}'")
        assert statuses(good.agent("doctor", "--json", code=None))["hyperthreading"] == status


def test_a_log_is_explained_with_its_peers_and_this_hosts_findings(good, tmp_path):
    (tmp_path / "empty").mkdir()
    line = "gpu1:7:9 [0] NCCL WARN NET/IB: Got completion from peer {}<4242> with status={} opcode=0 vendor err 129\n"
    log = (
        "hello\n" * 1000
        + line.format("10.0.0.7", 12) * 3
        + line.format("10.0.0.8", 12)
        + line.format("10.0.0.9", 5) * 9
    )
    explained = good.agent("doctor", "--explain", "-", "--json", input=log + "x" * 1_000_000).json
    assert [(event["kind"], event["count"], event["first_line"]) for event in explained["events"]] == [
        ("status-12", 4, 1001),
        ("status-5", 9, 1005),
    ]
    assert explained["peers"] == [{"peer": "10.0.0.7", "errors": 3}, {"peer": "10.0.0.8", "errors": 1}]
    said = good.agent("doctor", "--explain", "-", input=log).out
    assert "the peer did not answer" in said and "No fault in settings, port-state" in said
    elsewhere = agent("doctor", "--explain", "-", "--sysroot", tmp_path / "empty", input=log).out
    assert "has no RDMA device" in elsewhere and "No fault in settings." in elsewhere
    good.write("/etc/nccl.conf", "NCCL_IB_GID_INDEX=0")
    assert "empty slot" in good.agent("doctor", "--explain", "-", input=log).out


@pytest.fixture
def untuned(debian):
    mlx5.add_adapters(debian, 2)
    debian.sh(f"""
        mount -t tmpfs cpus {CPU}; mkdir -p {CPU}/cpu0/cpufreq {CPU}/smt
        echo powersave >{CPU}/cpu0/cpufreq/scaling_governor; echo 1 >{CPU}/smt/active
        mv /sys/class/infiniband/mlx5_2 /sys/class/infiniband/rocep2s0
    """)
    return debian


def test_growing_counters_are_shown_as_rates(untuned):
    assert statuses(untuned.agent("doctor --json", None))["counters"] == "pass"
    grow = f"for n in $(seq 8 99); do echo $n 1<>{PORT}/hw_counters/packet_seq_err; sleep 0.05; done >/dev/null 2>&1 &"
    counters = findings(untuned.run(f"{grow} /in/rdma-agent doctor --counters 1s --json", None))["counters"]
    assert counters["status"] == "warn" and "packet_seq_err grows by" in counters["evidence"][0]


def test_remedies_are_planned_applied_once_kept_and_removed(untuned):
    fresh = untuned.files()
    untuned.agent("install")
    assert len(untuned.agent("doctor --fix --dry-run --json").json["steps"]) == 5
    assert "sudo" in untuned.run("setpriv --reuid=65534 rdma-agent doctor --fix memlock", 1).err
    assert statuses(untuned.agent("doctor --json", None))["memlock"] == "warn"
    untuned.agent("doctor --fix")
    assert untuned.agent("doctor --fix udev-naming --json").json["changed"]
    assert not untuned.agent("doctor --fix governor,memlock,udev-naming --json").json["changed"]
    found = statuses(untuned.agent("doctor --json", None))
    assert (found["governor"], found["memlock"]) == ("pass", "pass")
    assert untuned.sh("systemctl show --value -p DefaultLimitMEMLOCK") == "infinity"
    # As the next boot would.
    untuned.sh(
        f"echo powersave >{CPU}/cpu0/cpufreq/scaling_governor; systemd-tmpfiles --create rdma-agent-governor.conf"
    )
    assert untuned.sh(f"cat {CPU}/cpu0/cpufreq/scaling_governor") == "performance"
    untuned.agent("uninstall --purge")
    assert not [line for line in untuned.files() - fresh if " d " not in line]


@pytest.mark.parametrize(
    ("remedy", "hidden"),
    [
        ("acs", f"{GPU}/../config"),
        ("acs", "/sys/bus/pci/devices"),
        ("governor", f"{CPU}/cpu0/cpufreq/scaling_governor"),
        ("all", f"{CPU}/cpu0/cpufreq/scaling_governor"),
        ("all", CPU),
        ("memlock", "/etc/security/limits.d"),
    ],
)
def test_what_cannot_be_read_is_never_nothing_to_do(debian, good, remedy, hidden):
    good.write(f"{GPU}/../config", sysfs.config_space(0x1D))
    good.write(f"{CPU}/cpu0/cpufreq/scaling_governor", "powersave")
    debian.sh(f"cp -a {debian.put(good.path('/sys'))} /tmp/sys; mount --bind /tmp/sys /sys")
    fix = f"setpriv --reuid=65534 --regid=65534 --clear-groups /in/rdma-agent doctor --fix {remedy}"
    assert "The plan:" in debian.run(f"{fix} --dry-run").out

    debian.sh(f"chmod go= {hidden}")
    answer = debian.run(f"{fix} --dry-run", 3)
    assert answer.out == "" and "cannot read" in answer.err and "sudo" in answer.err
    assert debian.run(fix, 1).out == ""


def test_an_unpacked_bundle_gives_the_live_findings_and_holds_no_secret(untuned, tmp_path):
    mlx5.add_device(untuned, "0000:20:00.0", "0x10de", "0x2330", "0x030200")
    untuned.write(CONFIG, "# token = hunter2\n[link]\nmtu = 4200\n")
    untuned.write(
        "/etc/environment",
        "NCCL_DEBUG=INFO DB_PASS=hunter2\nHF=hunter2\nNCCL_IB_GID_INDEX=1\nhttps_proxy=http://me:hunter2@proxy\n",
    )
    untuned.write("/etc/ceph/ceph.conf", "[global]\nrgw_keystone_admin_password = a,hunter2\nkms_keys = hunter2\n")
    untuned.agent("install")
    untuned.sh("systemctl stop rdma_agent; ip link set eth1 mtu 1500")
    live = statuses(untuned.agent("doctor --json", 1))
    untuned.agent("support-bundle --out /in/bundle.tar.gz")
    (unpacked := tmp_path / "unpacked").mkdir()
    local("tar", "-xf", untuned.shared / "bundle.tar.gz", "-C", unpacked)
    local("grep", "-r", "hunter2", unpacked, code=1)
    assert statuses(agent("doctor", "--json", "--sysroot", unpacked, code=1)) == live | {"counters": "unknown"}
    assert {"fail", "warn", "pass"} <= set(live.values())
    assert "4200" in agent("history", "--sysroot", unpacked).out
    assert agent("detect", "--json", "--sysroot", unpacked).json == untuned.agent("detect --json").json


@pytest.mark.usefixtures("full")
def test_acs_is_found_and_cleared_on_a_real_root_port(vm):
    gpu = vm.add_gpu("slot5")
    port = vm.sh(f"basename $(realpath /sys/bus/pci/devices/{gpu}/..)")
    vm.agent("install")
    vm.sh(f"setpci -s {port} ECAP_ACS+6.w=001d")
    assert "ReqRedir+" in vm.sh(f"lspci -vvs {port} | grep ACSCtl")
    live = vm.agent("doctor --json", None)
    assert port in findings(live)["acs"]["evidence"][0] and statuses(live)["acs"] == "warn"
    assert statuses(vm.run("setpriv --reuid=65534 rdma-agent doctor --json", None))["acs"] == "unknown"
    assert "cannot read the ACS" in vm.run("setpriv --reuid=65534 rdma-agent doctor --fix acs --dry-run", 3).err

    vm.sh("cd /tmp; rdma-agent support-bundle --out bundle.tar.gz; mkdir bundle; tar -xf bundle.tar.gz -C bundle")
    captured = statuses(vm.agent("doctor --json --sysroot /tmp/bundle", None))
    assert captured == statuses(live)

    assert "ACS" not in vm.agent("doctor --fix --dry-run").out
    vm.agent("doctor --fix acs")
    assert (
        "ReqRedir-" in vm.sh(f"lspci -vvs {port} | grep ACSCtl")
        and statuses(vm.agent("doctor --json", None))["acs"] == "pass"
    )
    vm.sh(f"setpci -s {port} ECAP_ACS+6.w=001d; systemctl is-enabled rdma-agent-acs; systemctl start rdma-agent-acs")
    eventually(lambda: "ReqRedir-" in vm.sh(f"lspci -vvs {port} | grep ACSCtl"))


def test_a_host_without_the_agent_is_failed_only_for_a_real_fault(debian):
    def settings():
        findings = debian.agent("doctor --json", None).json["findings"]
        return next(found for found in findings if found["id"] == "settings")

    mlx5.add_adapters(debian, 3)
    assert settings()["status"] == "warn" and "does not run rdma-agent" in settings()["remedy"]
    debian.sh("for n in 1 2 3; do ip link set peer$n down; done")
    assert settings()["status"] == "fail"
    assert "eth[1-3] link.state" in debian.agent("doctor", 1).out and "eth[1-3]" in debian.agent("check", 1).out


def test_a_memlock_fix_that_a_later_file_would_override_is_refused(debian):
    debian.write("/etc/security/limits.d/memlock.conf", "* - memlock 64\n")
    assert "limits.d/memlock.conf" in debian.agent("doctor --fix memlock", 1).err
