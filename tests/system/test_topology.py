"""Topology, job variables and NPUs."""

import itertools
from xml.etree import ElementTree

import pytest

from lab import CONFIG, HERE, mlx5, sysfs
from lab.host import agent, eventually, local

FILE = "/run/nvidia-topologyd/virtualTopology.xml"


def places(system):
    """For each bus id, and each net's name in NCCL's own dumps, the NUMA node and the switches above it."""
    found = {}

    def visit(element, above):
        for net in element.findall("nic/net"):
            found[net.get("name")] = above
        found[element.get("busid")] = above
        for child in element.findall("pci"):
            visit(child, (*above, element.get("busid")))

    for cpu in system:
        for element in cpu.findall("pci"):
            visit(element, (cpu.get("numaid"),))
    return found


def complete(xml):
    """The file, once it has every attribute that NCCL demands above a NIC that is listed by name."""
    system = ElementTree.fromstring(xml)
    for cpu in system:
        assert {"numaid", "arch", "vendor", "familyid", "modelid"} <= cpu.attrib.keys(), cpu.attrib
        assert ("affinity" in cpu.attrib) == (cpu.get("numaid") != "-1")
    for pci in system.iter("pci"):
        assert {"busid", "class", "link_speed", "link_width"} <= pci.attrib.keys(), pci.attrib
    return system


def generated(tree, *arguments):
    return complete(tree.agent("topo", "--format", "xml", *arguments).out)


def test_two_sockets_are_named_as_nccl_names_them_or_left_for_it_to_detect(tmp_path):
    tree = sysfs.gpu_server(tmp_path)
    epyc = {"arch": "x86_64", "vendor": "AuthenticAMD", "familyid": "175", "modelid": "17"}
    assert [cpu.attrib for cpu in generated(tree)] == [
        {"numaid": "0", "affinity": "0000ffff", **epyc},
        {"numaid": "1", "affinity": "ffff0000", **epyc},
    ]
    tree.path("/proc/cpuinfo").unlink()
    assert len(generated(tree)) == 0


def test_a_real_switch_in_a_template_gets_the_ids_that_nccl_would_add(tmp_path):
    tree = sysfs.gpu_server(tmp_path)
    switches = "".join(
        f'<cpu numaid="{n}"><pci busid="0000:{n}1:00.0"><pci busid="0000:{n}3:00.0"/>'
        f'<pci busid="0000:{n}4:00.0"/></pci></cpu>'
        for n in (0, 1)
    )
    tree.write("/template.xml", f'<system version="1">{switches}</system>')
    for cpu in generated(tree, "--template", tree.path("/template.xml")):
        assert (cpu[0].get("vendor"), cpu[0].get("device"), cpu[0].get("link_width")) == ("0x8086", "0x0001", "16")


def test_a_two_socket_host_gets_a_complete_file_in_place_of_an_incomplete_one(debian):
    mlx5.add_adapters(debian, 2)
    for node in (0, 1):
        mlx5.add_device(debian, f"0000:2{node}:00.0", "0x10de", "0x2330", "0x030200")
    debian.sh(f"""
        cd /sys/bus/pci/devices; echo 1 | tee 0000:21:00.0/numa_node >{mlx5.address(2)}/numa_node
        mount -t tmpfs nodes /sys/devices/system; mkdir -p /sys/devices/system/node; cd /sys/devices/system/node
        mkdir node0 node1; echo 0f >node0/cpumap; echo f0 >node1/cpumap
    """)
    nic = f'<pci busid="{mlx5.address(1)}" class="0x020000"><nic><net name="mlx5_1"/></nic></pci>'
    marker = "<!-- Written by rdma-agent. Edits are overwritten. -->"
    debian.write(FILE, f'{marker}\n<system version="1"><cpu numaid="0">{nic}</cpu></system>\n')
    assert "Attribute arch of node cpu not found" in debian.agent("doctor", 1).out
    group = "[[topology.groups]]\ngpus = ['0000:2{0}:00.0']\nnics = ['mlx5_{1}']\nnuma_node = {0}\n"
    debian.write(CONFIG, group.format(0, 1) + group.format(1, 2))
    debian.agent("install --require-healthy")
    system = complete(debian.sh(f"cat {FILE}"))
    assert [(cpu.get("affinity"), cpu.find(".//pci[@class='0x020000']").get("busid")) for cpu in system] == [
        ("0f", mlx5.address(1)),
        ("f0", mlx5.address(2)),
    ]
    assert system[0].get("vendor") == debian.sh("awk '/^vendor_id/ { print $3; exit }' /proc/cpuinfo")

    debian.write(CONFIG, "[topology]\ntemplate = '/no/such.xml'\n")
    debian.sh("systemctl stop rdma_agent")
    debian.agent("apply", 1)
    assert not debian.exists(FILE)


def test_each_h100_is_paired_with_the_connectx7_next_to_it(tmp_path, data):
    tree = sysfs.from_lspci(tmp_path, data / "sysfs/lspci/gpud-8xh100-lspci-vvv.txt.gz")
    pairs = tree.agent("topo", "--json").json["pairs"]
    assert len(pairs) == len({tuple(pair["best_nics"]) for pair in pairs}) == 8
    for pair in pairs:
        (nic,) = pair["best_nics"]
        assert nic.startswith("cx7") and pair["distances"][nic] in ("PIX", "PXB")
        gpu_folder = tree.path(f"/sys/bus/pci/devices/{pair['address']}").resolve()
        assert (
            gpu_folder.parts[:-5]
            == tree.path(f"/sys/class/infiniband/{nic}/device").resolve().parts[: len(gpu_folder.parts) - 5]
        )
    listed = tree.agent("env", "--json").json["variables"]["NCCL_IB_HCA"]
    assert listed.count("cx7") == 8 and "cx6" not in listed
    assert tree.agent("topo").out.count("*") == 9
    local("xmllint", "--noout", "-", input=tree.agent("topo", "--format", "svg").out)


def test_ocis_dump_comes_back_from_its_own_tree(tmp_path, data):
    dump = ElementTree.parse(data / "nccl-topo/oci-h100-topology.xml").getroot()
    tree, theirs = sysfs.from_nccl_dump(tmp_path, dump), places(dump)
    ours = places(generated(tree))
    assert ours == {name: place for name, place in theirs.items() if name in ours} and len(ours) >= 8 + 8
    for pair in tree.agent("topo", "--json").json["pairs"]:
        assert len(pair["distances"]) == 16
        for nic, distance in pair["distances"].items():
            gpu_place, nic_place = theirs[pair["address"]], theirs[nic]
            # NCCL takes the two levels of these Broadcom switches for one.
            assert distance == (
                "PIX" if gpu_place[:2] == nic_place[:2] else "PHB" if gpu_place[0] == nic_place[0] else "SYS"
            )


@pytest.mark.parametrize(
    "name",
    ["azure-ncv4", "azure-ndv4", "azure-ndv5", "aws-g5.48xl", "aws-p4d-24xl", "aws-p4de-24xl", "oci-topo-flattened"],
)
def test_vendor_files_work_as_templates(tmp_path, data, name):
    template = data / f"nccl-topo/{name}.xml"
    system = ElementTree.parse(template).getroot()
    tree = sysfs.flat_guest(tmp_path, system)
    blind = tree.agent("topo", "--json").json
    assert blind["locality"] == "unknown" and not any(pair["best_nics"] for pair in blind["pairs"])
    assert places(system).items() <= places(generated(tree, "--template", template)).items()


def test_a_template_for_another_machine_is_refused(tmp_path, data):
    tree = sysfs.flat_guest(tmp_path, ElementTree.parse(data / "nccl-topo/azure-ncv4.xml").getroot())
    assert "8 GPUs there, 4 here" in tree.agent("topo", "--template", data / "nccl-topo/azure-ndv5.xml", code=2).err
    assert "RCCL" in tree.agent("topo", "--template", data / "nccl-topo/rccl-mi300-vm-version2.xml", code=2).err


def test_groups_in_the_configuration_give_the_pairing(tmp_path):
    tree = sysfs.Tree(tmp_path)
    for number in (1, 2):
        tree.pci(None, f"0000:00:0{number}.0", sysfs.GPU, numa_node=-1)
        tree.rdma(tree.pci(None, f"0000:00:1{number}.0", sysfs.NIC, numa_node=-1), f"mlx5_{number}", f"eth{number}")
    assert "Locality is unknown" in tree.agent("topo").out
    group = "[[topology.groups]]\ngpus = ['0000:00:0{}.0']\nnics = ['{}']\nnuma_node = 1\n"
    tree.write(CONFIG, group.format(1, "eth2") + group.format(2, "mlx5_1"))
    assert [pair["best_nics"] for pair in tree.agent("topo", "--json").json["pairs"]] == [["mlx5_2"], ["mlx5_1"]]
    assert places(generated(tree))["0000:00:12.0"] == ("1", "ffff:ff:01.0")
    tree.write(CONFIG, group.format(7, "eth2"))
    assert "not a GPU" in tree.agent("topo", code=2).err


@pytest.mark.parametrize(
    ("name", "gpus", "devices", "statement"),
    [
        ("hwloc-xeon-mlx4", 0, 2, "No GPU"),
        ("hwloc-nec-8ve-2cx4", 0, 0, "2 RDMA adapters without a device"),
        ("ghw-vm-p100", 1, 0, "No RDMA device"),
        ("gpud-h100-infiniband", 0, 9, "No PCI device"),
        ("procfs-infiniband", 0, 3, "Without a PCI address"),
    ],
)
def test_every_capture_gives_an_answer_or_says_what_is_missing(tmp_path, data, name, gpus, devices, statement):
    local("tar", "-xf", data / f"sysfs/{name}.tar.gz", "-C", tmp_path)

    detected = agent("detect", "--json", "--sysroot", tmp_path).json
    assert (len(detected["accelerators"]), len(detected["rdma_devices"])) == (gpus, devices)
    assert all(device["name"] in agent("detect", "--sysroot", tmp_path).out for device in detected["rdma_devices"])
    assert statement in agent("topo", "--sysroot", tmp_path).out
    # None of these shows a GPU under a PCIe switch, so a file could only mislead NCCL.
    assert 'class="0x03' not in agent("topo", "--format", "xml", "--sysroot", tmp_path).out
    assert agent("doctor", "--json", "--sysroot", tmp_path, code=None).json["findings"]


def test_job_variables_follow_the_configuration(tmp_path):
    tree = sysfs.gpu_server(tmp_path)
    assert "NCCL_IB_TC" not in tree.agent("env").out
    tree.write(CONFIG, "recipe = 'lossless'")
    assert tree.agent("env", "--format", "nccl.conf").out.splitlines() == [
        "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1",
        "NCCL_IB_RETRY_CNT=7",
        "NCCL_IB_TC=106",
        "NCCL_IB_TIMEOUT=23",
    ]
    script = tree.agent("env", "--gid-index").out + "echo $NCCL_IB_HCA $UCX_IB_TRAFFIC_CLASS $NCCL_IB_GID_INDEX"
    assert local("sh", "-c", script).out == "=mlx5_0:1,mlx5_1:1 106 3\n"
    tree.gid("mlx5_1", 3, "eth2", address="0000:0000:0000:0000:0000:0000:0000:0000")
    tree.gid("mlx5_1", 5, "eth2")
    assert "mlx5_1 has 5" in tree.agent("env", "--gid-index", code=1).err


def infiniband_server(folder, adapters, gpus=0):
    tree = sysfs.Tree(folder)
    for number in range(gpus):
        tree.pci(None, f"0000:1{number}:00.0", sysfs.GPU | {"device": "0x2901"})
    for number in range(adapters):
        pci = tree.pci(None, f"0000:2{number}:00.0", sysfs.NIC, vpd=b"\x82\x0a\x00ConnectX-7")
        tree.rdma(pci, f"mlx5_{number}", link_layer="InfiniBand")
    return tree


def job_devices(tree):
    """The numbers of the devices that a job gets, and the notes."""
    answer = tree.agent("env", "--json").json
    listed = answer["variables"]["UCX_NET_DEVICES"]
    assert answer["variables"]["NCCL_IB_HCA"] == f"={listed}"
    return [int(port.removeprefix("mlx5_").removesuffix(":1")) for port in listed.split(",")], " ".join(answer["notes"])


def test_a_job_gets_no_port_that_is_down(tmp_path):
    tree = infiniband_server(tmp_path, 4)
    tree.files("/sys/class/infiniband/mlx5_2/ports/1", {"state": "1: DOWN", "phys_state": "2: Polling"})
    assert job_devices(tree) == ([0, 1, 3], "Left out mlx5_2: its port 1 is DOWN.")
    tree.write("/sys/class/infiniband/mlx5_0/ports/1/state", "2: INIT")
    tree.write(CONFIG, "nics.include = ['mlx5_[0-2]']")
    assert job_devices(tree)[0] == [1]
    tree.write(CONFIG, "nics.include = ['mlx5_2']")
    assert "mlx5_2: its port 1 is DOWN" in tree.agent("env", code=1).err


@pytest.mark.parametrize("marked", [(0, 1, 2, 3), (2,), None], ids=["all-marked", "one-marked", "vpd-unreadable"])
def test_the_adapter_that_manages_nvswitches_is_no_rail(tmp_path, marked):
    tree = infiniband_server(tmp_path, 8, gpus=8)
    for function in range(4):
        pci = tree.pci(None, f"0000:a3:00.{function}", sysfs.NIC)
        tree.rdma(pci, f"mlx5_{8 + function}", link_layer="InfiniBand", rate="100 Gb/sec (2X HDR)")
        if marked:
            tree.write(f"{pci}/vpd", b"\x90\xffVA" + (b"MLX:SMDL=SW_MNG" if function in marked else b"MLX") + b"\0")
    devices, notes = job_devices(tree)
    assert devices == list(range(8)) and "mlx5_11: it manages the NVSwitches" in notes
    assert ("Run as root" in notes) == (marked is None)
    assert "a3:00" not in tree.agent("topo", "--format", "xml").out
    findings = tree.agent("doctor", "--json", code=None).json["findings"]
    assert [found["status"] for found in findings if found["id"] == "port-state"] == ["pass"]
    tree.write(CONFIG, "[nics]\nexpect = 9\ninclude = ['mlx5_*']")
    assert job_devices(tree)[0] == list(range(8))
    items = tree.agent("plan", "--json", code=None).json["items"]
    assert [item["found"] for item in items if item["setting"] == "nics.count"] == ["8"]


def test_a_storage_nic_stays_managed_and_out_of_jobs(tmp_path):
    tree = sysfs.gpu_server(tmp_path)
    tree.write(CONFIG, "[nics]\ninclude = ['eth*']\nexclude_from_jobs = ['eth2']\n[link]\nmtu = 9000")
    assert job_devices(tree)[0] == [0]
    items = tree.agent("plan", "--json", code=None).json["items"]
    assert [item["nic"] for item in items if item["setting"] == "link.mtu"] == ["eth1", "eth2"]
    tree.write(CONFIG, "nics.exclude_from_jobs = ['eth9']")
    devices, notes = job_devices(tree)
    assert devices == [0, 1] and "exclude_from_jobs matches no port" in notes


def test_the_service_keeps_its_own_file_and_leaves_another(debian):
    mlx5.add_adapters(debian, 1)
    debian.agent("install")
    assert not debian.exists(FILE)
    mlx5.add_device(debian, "0000:20:00.0", "0x10de", "0x2330", "0x030200")
    assert "topology.file is missing" in debian.agent("check", 1).out
    debian.sh("systemctl reload rdma_agent")
    eventually(lambda: debian.exists(FILE))
    debian.sh(f"systemctl stop rdma_agent; echo >>{FILE}")
    assert "stale" in debian.agent("check", 1).out

    debian.write(FILE, "theirs")
    debian.agent("apply")
    assert debian.sh(f"cat {FILE}") == "theirs"
    debian.write(CONFIG, "[topology]\noverwrite = true\n")
    debian.agent("apply")
    assert "<system" in debian.sh(f"cat {FILE}")
    debian.sh("dpkg -r rdma-agent")
    assert not debian.exists(FILE)


def test_hot_plug_changes_the_file_and_the_tree_agrees_with_lspci(vm):
    vm.add_gpu("slot4")
    vm.agent("install")
    pid, ours = vm.main_pid(), places(complete(vm.sh(f"cat {FILE}")))
    paths = {
        f"0000:{path[-1]}": path for path in (line.split()[0].split("/") for line in vm.sh("lspci -PP").splitlines())
    }
    devices = [address for address in ours if address.startswith("0000:") and address != "0000:01:00.0"]
    assert len(devices) == 5 and "[01-05]" in vm.sh("lspci -t")
    for address in devices:
        assert list(ours[address][1:]) == [f"0000:{bridge}" for bridge in paths[address][1:-1:2]]
    assert vm.agent("topo --json").json["pairs"][0]["best_nics"] == ["mlx5_1", "mlx5_2"]

    address = vm.sh("basename $(realpath /sys/class/net/eth2/device/..)")
    for change, is_listed in zip((vm.unplug, vm.plug), (False, True), strict=True):
        change(2)
        eventually(lambda wanted=is_listed: vm.succeeds(f"grep -q {address} {FILE}") == wanted)
    assert vm.main_pid() == pid


def test_npu_ports_are_checked_and_only_confirmed_commands_write(debian):
    mlx5.add_adapters(debian, 0)
    for number in (0, 1):
        mlx5.add_device(debian, f"0000:c{number}:00.0", "0x19e5", "0xd802", "0x120000")
    assert [found["kind"] for found in debian.agent("detect --json").json["accelerators"]] == ["npu", "npu"]
    assert "NPU1" in debian.agent("topo").out
    debian.sh("touch /dev/davinci0 /dev/davinci1 /dev/davinci_manager")
    assert "hccn_tool is not installed" in debian.agent("check", 3).out
    debian.sh(f"install -D {debian.put(HERE / 'guest/hccn_tool')} /usr/local/Ascend/driver/tools/hccn_tool")
    assert "no address" in debian.agent("apply").out and not debian.exists("/run/npu/writes")

    port = "[npu.port.1]\naddress = '10.9.0.2/24'\ngateway = '10.9.0.1'\n"
    debian.write(CONFIG, f"[npu]\nmtu = 4200\npfc = [3]\ndscp = 33\ntraffic_class = 4\n{port}")
    items = {(item["nic"], item["setting"]): item for item in debian.agent("apply --json", 1).json["items"]}
    assert [key[1] for key, item in items.items() if item["status"] == "fail"] == ["npu.pfc"] * 2
    assert items["npu1", "npu.address"]["found"] == "10.9.0.2/24"
    writes = debian.sh("cat /run/npu/writes").splitlines()
    assert sorted(line.split()[2] for line in writes) == ["-gateway", "-ip", "-mtu", "-mtu"]
    assert "HCCL_RDMA_TC=132" in debian.agent("env").out and not debian.exists(FILE)

    debian.sh("echo 'Frame size is large' >/run/npu/0-mtu")
    statuses = itertools.groupby(debian.agent("check --json", 1).json["items"], lambda item: item["status"])
    assert "unknown" in dict(statuses) and debian.sh("wc -l </run/npu/writes") == "4"


@pytest.mark.parametrize("cpu", ['<cpu numaid="{}">', "<cpu>"])
def test_what_a_template_leaves_out_stays_as_sysfs_has_it(tmp_path, cpu):
    tree = sysfs.gpu_server(tmp_path)
    real = places(generated(tree))
    gpus_only = "".join(
        f'{cpu.format(n)}<pci busid="0000:{n}1:00.0"><pci busid="0000:{n}3:00.0"/></pci></cpu>' for n in (0, 1)
    )
    tree.write("/template.xml", f'<system version="1">{gpus_only}</system>')
    assert places(generated(tree, "--template", tree.path("/template.xml"))) == real
