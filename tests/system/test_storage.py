"""LNet's and Ceph's settings, against veths and stand-in adapters."""

import pytest

from lab import CONFIG, mlx5

NETWORKS = "options lnet networks=o2ib(eth1)\n"
CEPH = """[global]
cluster network = 10.1.0.0/24
ms_cluster_type = async+rdma
ms_async_rdma_device_name = mlx5_1
ms_async_rdma_gid_idx = 3
ms_async_rdma_dscp = 106
"""
OSD_UNIT = "/etc/systemd/system/ceph-osd@.service"


@pytest.fixture
def storage(debian):
    mlx5.add_adapters(debian, 2)
    debian.write(CONFIG, "recipe = 'lossless'")
    debian.write(OSD_UNIT, "[Service]\nExecStart=/bin/true\nLimitMEMLOCK=infinity\n")
    debian.sh("ip addr flush eth2")
    return debian


def check(host, kind, text, flags=""):
    """The findings that are no pass, and the corrected lines."""
    host.write("/tmp/file", text)
    result = host.agent(f"storage {kind} check /tmp/file --json {flags}", None)
    faults = {finding["id"]: finding["status"] for finding in result.json["findings"] if finding["status"] != "pass"}
    assert result.code == ("fail" in faults.values())
    return faults, "\n".join(result.json["suggested"])


def test_each_lnet_fault_is_found_and_its_correction_passes(storage):
    assert check(storage, "lnet", NETWORKS) == ({}, "")
    assert check(storage, "lnet", "options lnet networks=tcp(eth1)")[1] == 'options lnet networks="o2ib(eth1)"'
    for interface in ("eth2", "ib9"):
        assert check(storage, "lnet", NETWORKS.replace("eth1", interface))[0] == {"lnet-address": "fail"}
    for options, flags, fault, advice in [
        (
            "peer_credits=128 credits=256 ntx=512 concurrent_sends=256",
            "",
            {"lnet-credits": "fail"},
            "credits=1024 ntx=2048 peer_credits=128",
        ),
        ("ib_mtu=4200 ntx=512", "", {"lnet-load": "fail"}, "ntx=512"),
        ("ntx=4096", "", {"lnet-load": "fail"}, "fmr_pool_size=1024 ntx=4096"),
        ("peer_credit=32", "", {"lnet-load": "warn"}, "peer_credits=32"),
        ("peer_credits=4", "", {"lnet-clamped": "warn"}, "peer_credits=8"),
        ("map_on_demand=32 ntx=512", "", {"lnet-obsolete": "warn"}, "ntx=512"),
        ("ntx=512", "--bandwidth 100G --rtt 2ms", {"lnet-long-link": "fail"}, "credits=512 ntx=1024 peer_credits=64"),
    ]:
        assert check(storage, "lnet", f"{NETWORKS}options ko2iblnd {options}", flags) == (
            fault,
            f"options ko2iblnd {advice}",
        )
        assert check(storage, "lnet", f"{NETWORKS}options ko2iblnd {advice}", flags) == ({}, "")


def test_each_ceph_fault_is_found_with_the_corrected_line(storage):
    assert check(storage, "ceph", CEPH) == ({}, "")
    for old, new, fault, line in [
        ("async+rdma", "async+posix", "ceph-transport", "ms_cluster_type = async+rdma"),
        ("mlx5_1", "eth1", "ceph-device", "ms_async_rdma_device_name = mlx5_1"),
        ("10.1.0.0", "10.7.0.0", "ceph-address", ""),
        ("idx = 3", "idx = 0", "ceph-gid", "ms_async_rdma_gid_idx = 3"),
        ("106", "26", "ceph-traffic-class", "ms_async_rdma_dscp = 106"),
    ]:
        assert check(storage, "ceph", CEPH.replace(old, new)) == ({fault: "fail"}, line and f"[global]\n{line}")
    pci = storage.sh("basename $(realpath /sys/class/infiniband/mlx5_1/device)")
    storage.write(CONFIG, f"recipe = 'lossless'\n[nic.'{pci}'.qos]\ndscp = 24")
    assert check(storage, "ceph", CEPH) == ({"ceph-traffic-class": "fail"}, "[global]\nms_async_rdma_dscp = 98")
    storage.write(CONFIG, "recipe = 'lossless'")
    storage.write(f"{OSD_UNIT}.d/small.conf", "[Service]\nLimitMEMLOCK=64K\n")
    storage.sh("echo '1: DOWN' >/sys/class/infiniband/mlx5_1/ports/1/state")
    assert check(storage, "ceph", CEPH)[0] == {"ceph-device": "fail", "ceph-memlock": "fail"}


@pytest.mark.parametrize(("kind", "path"), [("lnet", "/etc/modprobe.d/lustre.conf"), ("ceph", "/etc/ceph/ceph.conf")])
def test_the_starting_configuration_passes_as_the_hosts_own(storage, kind, path):
    storage.write(path, "\r\n".join(storage.agent(f"storage {kind} check --json").json["suggested"]))
    checked = storage.agent(f"storage {kind} check --json").json
    assert checked["files"] == [path] and {finding["status"] for finding in checked["findings"]} == {"pass"}
