"""The defaults on models of real machine types. The right answers are model-labelled."""

import pytest

from lab import CONFIG, machines, mlx5, sysfs
from lab.changes import add_rails
from lab.host import eventually

FILE = "/run/nvidia-topologyd/virtualTopology.xml"


class Model(sysfs.Tree):
    def __init__(self, folder, name, config):
        self.root = folder / name
        machines.MACHINES[name](self.root)
        self.write(CONFIG, config)

    def items(self, setting):
        items = self.agent("plan", "--json", code=None).json["items"]
        return {item["nic"]: item for item in items if item["setting"] == setting}

    def finding(self, name):
        return next(
            found for found in self.agent("doctor", "--json", code=None).json["findings"] if found["id"] == name
        )

    def variables(self, *flags):
        return self.agent("env", "--json", *flags).json["variables"]


@pytest.fixture
def model(tmp_path):
    return lambda name, config="": Model(tmp_path, name, f"nics.management = ['eno1']\n{config}")


@pytest.mark.parametrize(
    ("name", "config", "expected", "working"),
    [
        ("hgx-infiniband-port-down", "", 8, 7),
        ("hgx-infiniband-port-down", "nics.include = ['ib*']", 8, 7),
        ("efa", "", 32, 31),
        ("hgx-roce-no-rdma-device", "nics.include = ['eth[1-8]']", 8, 0),
        ("xdr-with-smi", "", 9, 8),
    ],
)
def test_only_rails_that_can_carry_rdma_count(model, name, config, expected, working):
    count = model(name, f"nics.expect = {expected}\n{config}").items("nics.count")[None]
    assert (count["status"], count["found"]) == ("fail", str(working))


def test_a_port_whose_ipoib_is_down_on_purpose_works(model):
    host = model("hgx-infiniband", "nics.expect = 8\nnics.include = ['ib*']")
    host.files("/sys/class/net/ib3", {"operstate": "down", "flags": "0x1002"})
    assert host.items("nics.count")[None]["status"] == "pass"


def test_a_bonds_second_member_has_no_congestion_settings_of_its_own(model):
    host = model("lag", "recipe = 'lossless'")
    host.write("/sys/kernel/debug/mlx5/0000:14:00.0/cc_params/np_cnp_dscp", 48)
    host.write("/sys/kernel/debug/mlx5/0000:14:00.1/health", 0)
    statuses = {nic: item["status"] for nic, item in host.items("congestion.dcqcn.cnp_dscp").items()}
    assert [statuses[nic] for nic in ("eth0", "eth1", "eth2")] == ["pass", "not-applicable", "warn"]


def test_broadcoms_error_counters_are_read(model):
    assert "No port has" not in " ".join(model("mi300").finding("counters")["evidence"])
    assert model("mi300").finding("counters")["status"] == "unknown"


@pytest.mark.parametrize(
    ("name", "count"), [("xdr-with-smi", 8), ("gb200", 4), ("dual-port", 16), ("hgx-infiniband", 8)]
)
def test_a_job_gets_each_gpus_best_nics(model, name, count):
    variables = model(name).variables()
    assert variables["NCCL_IB_HCA"] == "=" + ",".join(f"mlx5_{number}:1" for number in range(count))
    assert variables["NVSHMEM_HCA_LIST"] == variables["NCCL_IB_HCA"][1:]


def test_nvshmem_sends_within_pfc(model):
    assert model("hgx-roce", "recipe = 'lossless'").variables()["NVSHMEM_IB_TRAFFIC_CLASS"] == "106"


@pytest.mark.parametrize("name", ["gb200", "azure"])
def test_nccl_is_left_to_its_own_detection(model, name):
    host = model(name)
    written = host.agent("topo", "--format", "xml").out
    assert "<system" in written and "<cpu" not in written
    host.write(FILE, written)
    assert "NCCL_TOPO_FILE" not in host.variables()


def test_groups_are_exported_without_nic_names_and_never_over_the_images_file(model):
    host = model("azure", "[[topology.groups]]\ngpus = ['0001:00:00.0']\nnics = ['mlx5_0']\nnuma_node = 0")
    written = host.agent("topo", "--format", "xml").out
    assert "0101:00:00.0" in written and "mlx5_0" not in written
    host.write(FILE, written)
    assert "NCCL_TOPO_FILE" not in host.variables()
    host.path("/etc/nccl.conf").unlink()
    assert host.variables()["NCCL_TOPO_FILE"] == FILE


@pytest.mark.parametrize(("name", "left"), [("hgx-infiniband", "stor0"), ("gcp", "gpu0rdma0")])
def test_a_recipe_touches_only_rails_and_lowers_no_mtu(model, name, left):
    host = model(name, "recipe = 'lossless'")
    assert host.items("link.mtu") == {} and host.items("qos.traffic_class") == {}
    assert f"The recipe leaves out {left}" in host.agent("plan", code=None).out
    named = model(name, f"recipe = 'lossless'\nnics.include = ['{left}']")
    assert named.items("link.mtu")[left]["status"] == "pass"
    exact = model(name, f"recipe = 'lossless'\nnics.include = ['{left}']\nlink.mtu = 4200")
    assert exact.items("link.mtu")[left]["action"] == "change"


def test_spectrum_x_has_qos(model):
    host = model("hgx-roce", "recipe = 'spectrum-x'")
    assert host.items("qos.pfc")["eth1"]["wanted"] == "priority 3"
    assert host.items("qos.trust")["eth1"]["wanted"].startswith("dscp")


def test_the_acs_bits_of_data_direct_are_no_fault(model):
    acs = model("gb200").finding("acs")
    assert acs["status"] == "not-applicable" and "rdma_topo check" in acs["evidence"][0]


def test_the_fix_of_acs_is_refused_with_data_direct(debian):
    mlx5.add_adapters(debian, 1)
    mlx5.add_device(debian, "0000:30:00.0", "0x15b3", "0x2100", "0x080100")
    assert "rdma_topo check" in debian.agent("doctor --fix acs", 1).err


def test_efas_usual_names_are_a_fault_only_if_a_list_names_another(model):
    host = model("efa")
    assert host.finding("udev-naming")["status"] == "pass"
    host.write("/etc/nccl.conf", "NCCL_IB_HCA=efa_0")
    assert host.finding("udev-naming")["status"] == "warn"


def test_a_topology_file_that_cannot_be_read_is_unknown(model):
    host = model("hgx-roce")
    host.path(FILE).mkdir(parents=True)
    assert host.finding("topology-file")["status"] == "unknown"


@pytest.mark.usefixtures("full")
def test_a_rail_that_loses_its_rdma_device_fails(vm):
    vm.sh("/in/rdma-agent apply; rdma link delete mlx5_2")
    assert "eth2 link.rdma" in vm.agent("check --brief", 1).out


def test_a_pulled_cable_gets_the_same_advice_everywhere(debian):
    add_rails(debian).write(CONFIG, "nics.expect = 2\n")
    debian.agent("install")
    debian.sh("ip -n switch link set peer2 down")

    def outcomes():
        entries = debian.agent("history --json --nic eth2").json["entries"]
        return [entry["outcome"] for entry in entries if entry["what"] == "link.state"]

    eventually(lambda: outcomes() == ["lost"])
    for command in ("check --brief", "status", "doctor", "fleet probe | sh | rdma-agent fleet report -v"):
        said = debian.agent(command, 1).out
        assert "eth2" in said and "cable" in said and "rdma-agent apply" not in said, said
    debian.sh("ip -n switch link set peer2 up")
    eventually(lambda: outcomes() == ["lost", "returned"])


def test_an_upgrade_keeps_the_values_of_a_recipe_that_has_been_corrected(debian, released):
    add_rails(debian).run(f"{released.on(debian)} install --recipe oci")
    sysctls = "sysctl -a -r 'ipv4.conf.*arp_(ignore|announce)'"
    before = debian.sh(sysctls)
    assert "all.arp_ignore = 2" in before
    debian.agent("upgrade --settle 0")
    debian.sh("systemctl restart rdma_agent")
    assert debian.sh(sysctls) == before
    debian.agent(f"config apply {CONFIG}")
    after = debian.sh(sysctls)
    assert "all.arp_ignore = 0" in after and "eth1.arp_ignore = 2" in after
