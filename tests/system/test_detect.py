"""Distributions, clouds and regions."""

import json
import os
import shutil

import pytest

from lab import DATA
from lab.host import agent
from lab.sysfs import Tree, gpu_server

DEB = ("debian", "ubuntu", "linuxmint")
NEITHER = ("alpine_3_20", "arch", "flatcar", "nixos")
TOO_OLD = ("amazon_2", "centos_7", "oracle_7", "redhat_7", "ubuntu_1804")
# For each cloud: the path, the header that it insists on, and its answer.
SERVICES = {
    "volcengine": ("/latest/region_id", ("X-volc-ecs-metadata-token", "a-token"), "cn-beijing"),
    "alibaba": ("/latest/meta-data/region-id", ("X-aliyun-ecs-metadata-token", "a-token"), "cn-beijing\n"),
    "aws": ("/latest/meta-data/placement/region", ("X-aws-ec2-metadata-token", "a-token"), "cn-beijing"),
    "azure": (
        "/metadata/instance?api-version=2021-08-01",
        ("Metadata", "true"),
        '{"compute":{"location":"cn-beijing"}}',
    ),
    "gcp": ("/computeMetadata/v1/instance/zone", ("Metadata-Flavor", "Google"), "projects/1/zones/cn-beijing-a"),
    "oci": ("/opc/v2/instance/", ("Authorization", "Bearer Oracle"), '{"canonicalRegionName":"cn-beijing"}'),
}


def detected(tree, *arguments):
    return tree.agent("detect", "--json", *arguments).json


@pytest.mark.parametrize("name", sorted(file.name for file in DATA.glob("os-release/*")) or ["absent"])
def test_every_real_os_release_gives_the_right_format_or_a_refusal(tmp_path, data, name):
    (tmp_path / "etc").mkdir()
    shutil.copy(data / "os-release" / name, tmp_path / "etc/os-release")
    distro = detected(Tree(tmp_path))["distro"]
    assert distro["package_format"] == (None if name in NEITHER else "deb" if name.startswith(DEB) else "rpm")
    assert (distro["name"] in (distro["refusal"] or "")) == (name in NEITHER + TOO_OLD)
    assert distro["tested"] == (name in ("debian_11", "debian_12", "debian_13"))


@pytest.mark.parametrize(
    ("release", "databases", "package_format", "warns"),
    [
        ('ID=new\nID_LIKE="rhel centos fedora"', [], "rpm", True),
        ("ID=new", ["dpkg/status", "rpm/Packages"], "deb", True),
        ("ID=velinux", ["rpm/rpmdb.sqlite"], "rpm", False),
        ("ID=velinux", ["dpkg/status"], "deb", False),
    ],
)
def test_derivatives_go_by_their_relatives_and_then_by_the_database(
    tmp_path, release, databases, package_format, warns
):
    tree = Tree(tmp_path)
    tree.write("/usr/lib/os-release", release)
    tree.files("/var/lib", dict.fromkeys(databases, "packages"))
    distro = detected(tree)["distro"]
    assert (distro["package_format"], bool(distro["warning"])) == (package_format, warns)
    assert detected(tree, "--package-format", "rpm")["distro"]["package_format"] == "rpm"
    tree.write("/lib/systemd/libsystemd-shared-237.so", "")
    assert "systemd 237" in detected(tree)["distro"]["refusal"]


def test_hardware_and_the_cloud_are_told_offline(tmp_path):
    tree = gpu_server(tmp_path)
    found = detected(tree)
    assert found["cloud"] == {"name": None, "region": None} and len(found["accelerators"]) == 2
    assert [(device["name"], device["ports"][0]["netdev"]) for device in found["rdma_devices"]] == [
        ("mlx5_0", "eth1"),
        ("mlx5_1", "eth2"),
    ]
    tree.write("/etc/cloud/cloud.cfg.d/90.cfg", "datasource_list: [ VolcStack ]")
    tree.write("/run/cloud-init/instance-data.json", json.dumps({"v1": {"region": "cn-shanghai"}}))
    assert detected(tree)["cloud"] == {"name": "volcengine", "region": "cn-shanghai"}
    tree.write("/sys/class/dmi/id/sys_vendor", "Amazon EC2")
    assert detected(tree, "--region", "eu-west-1")["cloud"] == {"name": "aws", "region": "eu-west-1"}


@pytest.mark.parametrize("cloud", SERVICES)
def test_each_metadata_service_is_asked_in_its_own_way_and_never_through_a_proxy(debian, serve, tmp_path, cloud):
    (path, (header, value), answer), service, proxy = SERVICES[cloud], serve(debian, tmp_path), serve(debian, tmp_path)
    service.special["/api/token"] = lambda request: request.send(200 if request.command == "PUT" else 405, b"a-token")
    service.special[path] = lambda request: request.send(
        200 if request.headers[header] == value else 401, answer.encode()
    )
    command = f"http_proxy={proxy.url} /in/rdma-agent detect --json --cloud {cloud} --metadata-url {service.url}"
    assert debian.run(command).json["cloud"] == {"name": cloud, "region": "cn-beijing"} and not proxy.requests


def test_a_region_is_validated_and_an_unidentified_host_asks_nobody(debian, serve, tmp_path):
    service = serve(debian, tmp_path)
    service.special["region_id"] = lambda request: request.send(200, b"evil.example/#")
    assert "not a region" in debian.agent(f"detect --cloud volcengine --metadata-url {service.url}", 1).err
    assert "not a region" in agent("detect", "--region", "../x", code=2, env=os.environ).err
    install = f"/in/rdma-agent install --repo '{service.url}/{{region}}' --trust-sha256 {'0' * 64}"
    hidden = "mount -t tmpfs none /sys/class/dmi 2>/dev/null; mount -t tmpfs none /sys/hypervisor 2>/dev/null"
    assert "--region" in debian.run(f"{hidden}; strace -f -o /tmp/trace -e trace=connect {install}", 2).err
    assert "AF_INET" not in debian.sh("cat /tmp/trace")
