"""More real hosts: Debian 13, arm64, NetworkManager, dnf with signatures, and Slurm. They run under --full."""

import pytest

from lab import CHECKOUT, CONFIG, NEWER, NEWER_LISTED, UNIT, VERSION, VERSION_LISTED, manual, packages
from lab.arm64 import Arm64Vm
from lab.host import eventually
from lab.packages import by_hash

pytestmark = pytest.mark.usefixtures("full")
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


def test_debian_13(prepare):
    host = prepare("debian13").start()
    host.add_nics(1)
    assert host.agent("detect --json").json["distro"]["warning"] is None
    go_through_the_lifecycle(host, packages.ours("deb", NEWER))


def test_arm64(tmp_path, cleanup):
    vm = Arm64Vm(tmp_path / "vm")
    cleanup.callback(vm.stop)
    vm.start().sh("""
        for n in 0 1; do ip link set eth$n up; ip addr add 10.$n.0.2/24 dev eth$n; done
        ip route add default via 10.0.0.1
    """)
    assert vm.sh("uname -m") == "aarch64"
    go_through_the_lifecycle(vm, vm.package(NEWER))


@pytest.mark.parametrize("client", ["internal", "dhclient"])
def test_network_manager_keeps_our_rules_and_its_gateway_is_found(prepare, client):
    host = prepare("services")
    host.seed("/etc/NetworkManager/conf.d/lab.conf", f"[main]\ndhcp={client}\n[device]\nmatch-device=eth1\nmanaged=1\n")
    host.start().add_nics(1)
    host.sh("""
        ip addr flush eth1; ip netns add switch; ip link set peer1 netns switch
        ip -n switch addr add 10.1.0.254/24 dev peer1; ip -n switch link set peer1 up
        systemd-run -q ip netns exec switch dnsmasq -k -p0 --no-ping -F 10.1.0.2,10.1.0.2
        nmcli connection add type ethernet ifname eth1 con-name rail ipv4.never-default yes ipv6.method disabled
        nmcli device set eth1 managed yes; nmcli connection up rail
    """)
    host.write(CONFIG, RAIL)
    host.agent("install --require-healthy")

    def is_right():
        said = host.run("ip route get 8.8.8.8 from 10.1.0.2; ip link show eth1", None).out
        return "via 10.1.0.254" in said and "mtu 4200" in said

    assert is_right()
    for command in ("nmcli device reapply eth1", "systemctl restart NetworkManager; sleep 3", "nmcli con up rail"):
        host.sh(f"{command}; sleep 1")
        eventually(lambda: is_right() and host.succeeds("rdma-agent check"))

    # Before 1.30, the lease file was all that NetworkManager stored, and it named the router.
    host.sh(f"systemctl stop {UNIT} NetworkManager; rm -r /run/NetworkManager/devices; ip route flush table 7000")
    if client == "internal":
        host.sh("echo ROUTER=10.1.0.254 >>$(ls /var/lib/NetworkManager/internal-*-eth1.lease)")
    host.agent("apply")
    assert is_right()


def test_an_operator_signs_the_rpm_for_dnf_and_for_rpms_own_policy(prepare):
    host = prepare("dnf").start()
    sign, import_key = manual.commands("install.md", "Sign the rpm")
    publish, install = manual.commands("repository.md", "Publish for dnf")
    install = install.replace("https://mirror.example", "file:///work")

    def run(script, code=0):
        return host.run(f"set -e; export HOME=/root PATH=$PATH:/in; cd /work\n{script}", code)

    def release(version):
        run(f"rm -f dist/*; cp {host.put(packages.ours('rpm', version))} dist/\n{sign}")
        run(f"rdma-agent repo add site --keys keys dist/*.rpm\n{publish}")

    host.sh("mkdir -p /work/dist /etc/yum.repos.d /etc/dnf/vars; echo '%_pkgverify_level all' >>/etc/rpm/macros")
    host.sh("echo 9 >/etc/dnf/vars/releasever")
    refusal = host.agent("install", 4).err
    assert "rpmsign --addsign" in refusal and "rpmsign --addsign" in sign and host.version() is None
    assert "rpm --import" in refusal and "rpm --import" in import_key

    run(f"{manual.MAKE_KEY}; gpg --armor --export >rdma-agent.asc")
    run(f"rdma-agent repo init site --keys keys; rdma-agent repo add site --keys keys {host.put(packages.ours('rpm'))}")
    run(publish)
    assert "not signed" in run(install, 1).text and host.version() is None

    run("rm -r site keys public; dnf clean all; rdma-agent repo init site --keys keys")
    release(VERSION)
    run(import_key + install)
    host.assert_runs(VERSION_LISTED)
    release(NEWER)
    run("dnf -y --refresh upgrade rdma-agent")
    host.assert_runs(NEWER_LISTED)
    assert host.agent("status --json").json["rollback_to"] is None
    assert "dnf downgrade rdma-agent" in host.agent("rollback", 1).err
    run("dnf -y downgrade rdma-agent")
    host.assert_runs(VERSION_LISTED)

    upgrade = host.agent("upgrade --repo /work/site --trust /work/site/metadata/1.root.json --settle 1s")
    status = host.agent("status --json").json
    assert "only dnf can go back" in upgrade.err
    assert status["rollback_to"] is None and "dnf downgrade" in status["problems"][0]
    assert "not signed" in host.agent("rollback", 1).err
    host.assert_runs(NEWER_LISTED)
    run(f"dnf -y downgrade rdma-agent-{VERSION_LISTED}; dnf -y remove rdma-agent")
    assert host.version() is None and not host.exists("/etc/sysop") and host.unit() == "inactive (dead)"
    host.agent("uninstall --purge")
    assert not host.exists("/var/lib/rdma-agent")


def test_real_slurm_drains_and_resumes_the_node(prepare):
    host = prepare("services").start()
    host.add_nics(1)
    host.write(CONFIG, RAIL)
    host.agent("install --require-healthy")
    host.write("/etc/slurm/health-check", (CHECKOUT / "packaging/slurm/health-check").read_text(), "755")
    name = host.sh("hostname -s")
    host.write(
        "/etc/slurm/slurm.conf",
        f"""ClusterName=lab
SlurmctldHost={name}(127.0.0.1)
ProctrackType=proctrack/linuxproc
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=/tmp
SlurmdSpoolDir=/tmp/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
HealthCheckProgram=/etc/slurm/health-check
HealthCheckInterval=2
NodeName={name} NodeAddr=127.0.0.1
PartitionName=all Nodes=ALL Default=YES
""",
    )
    host.sh(f"echo 127.0.0.1 {name} >>/etc/hosts; systemctl restart munge slurmctld slurmd")

    def state():
        return host.run("sinfo -h -o '%T %E'", None).out

    eventually(lambda: state().startswith("idle "), 60)
    host.sh("ip link set peer1 down")
    eventually(lambda: state().startswith("drained rdma-agent:") and "eth1" in state(), 90)
    host.sh("ip link set peer1 up")
    eventually(lambda: state().startswith("idle "), 90)
    assert host.sh("srun echo ran") == "ran"
