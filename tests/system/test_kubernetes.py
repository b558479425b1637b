"""The image, the service as a pod runs it, and under --full the DaemonSet on real Kubernetes."""

import json
import tarfile

import pytest

from lab import BINARY, CHECKOUT, CONFIG, HERE, IMAGES, UNIT, VERSION, packages
from lab.host import agent, eventually, local

MANIFESTS = CHECKOUT / "packaging/kubernetes"
PLUGIN = MANIFESTS / "node-problem-detector"
RAILS = "[nics]\ninclude = ['eth[12]']\n[routing]\ngateway = 'first-host'\n[link]\nmtu = 4200\n"
# No address answers as this gateway, so the gate takes the whole edit back.
BAD = RAILS.replace("4200", "5000") + "[nic.eth1.routing]\ngateway = '10.1.0.99'\n"
KUBECTL = "HOME=/root kubectl -n rdma-agent"


def build_image(folder, *flags):
    return agent("package", "--format", "oci", "--out", folder, "--json", *flags).json["packages"][0]


def add_rails(host):
    """Two rails whose gateways answer from another namespace."""
    host.add_nics(2)
    host.sh("ip netns add switch")
    for n in (1, 2):
        host.sh(f"ip link set peer{n} netns switch; ip -n switch link set peer{n} mtu 9000 up")
        host.sh(f"ip -n switch addr add 10.{n}.0.1/24 dev peer{n}")


def mtu(host):
    return host.sh("cat /sys/class/net/eth1/mtu")


def conditions(host, prefix=""):
    """Runs each rule of the plugin's configuration, and reads the answer as node-problem-detector does."""
    found = {}
    for rule in json.loads((PLUGIN / "rdma-agent.json").read_text())["rules"]:
        answer = host.run(f"{prefix} {rule['path']} {' '.join(rule['args'])}", None)
        found[rule["condition"]] = ({0: "False", 1: "True"}.get(answer.code, "Unknown"), answer.out.strip())
    return found


def test_the_image_is_reproducible_and_skopeo_reads_it(tmp_path, cleanup):
    image = build_image(tmp_path / "one")
    assert image["sha256"] == build_image(tmp_path / "two")["sha256"]
    assert image["image"] == f"localhost/rdma-agent:{VERSION}"
    assert f"newTag: {VERSION}\n" in (MANIFESTS / "kustomization.yaml").read_text()
    for transport in ("oci-archive", "docker-archive"):
        shown = json.loads(local("skopeo", "inspect", "--config", f"{transport}:{image['path']}").out)
        assert (shown["architecture"], shown["config"]["Entrypoint"]) == ("amd64", ["/usr/bin/rdma-agent"])
    # Copying verifies every digest.
    local("skopeo", "--insecure-policy", "copy", f"oci-archive:{image['path']}", f"dir:{tmp_path}/copy")
    layer = json.loads((tmp_path / "copy/manifest.json").read_text())["layers"][0]["digest"].removeprefix("sha256:")
    with tarfile.open(tmp_path / "copy" / layer) as files:
        assert files.extractfile("usr/bin/rdma-agent").read() == BINARY.read_bytes()
    assert build_image(tmp_path, "--set-version", "3.0.0-rc.1+5")["image"] == "localhost/rdma-agent:3.0.0-rc.1_5"
    agent("config", "check", MANIFESTS / "config.toml")


def test_the_packaged_service_waits_for_a_pod_which_follows_its_file(debian):
    """A mount namespace with a configuration of its own stands in for the pod."""
    add_rails(debian)
    debian.sh(f"cp -r {debian.put(PLUGIN)} /rdma-agent")
    assert {state for state, _ in conditions(debian).values()} == {"Unknown"}
    debian.write("/pod/config.toml", RAILS)
    debian.write(CONFIG, RAILS.replace("4200", "9000"))
    debian.sh("systemd-run -q --unit pod -p BindReadOnlyPaths=/pod:/etc/rdma-agent /in/rdma-agent run --pod")
    eventually(lambda: {state for state, _ in conditions(debian).values()} == {"False"})

    debian.agent("install")
    assert "a pod manages this host" in debian.sh(f"systemctl status {UNIT}") and mtu(debian) == "4200"
    assert "pod manages this host" in debian.agent("status").out and "9000" in debian.sh(f"cat {CONFIG}")
    for command in (f"config apply {CONFIG}", "config revert", "uninstall --restore", "uninstall --purge"):
        assert "pod manages this host" in debian.agent(command, 1).err

    debian.write("/pod/config.toml", RAILS.replace("4200", "4300"))
    eventually(lambda: mtu(debian) == "4300")
    debian.write("/pod/config.toml", "[link]\nmut = 4400\n")
    eventually(lambda: conditions(debian)["RdmaConfigurationRejected"][0] == "True")
    assert "mut" in debian.agent("check").out and conditions(debian)["RdmaRailDown"][0] == "False"
    debian.sh("ip -n switch link set peer2 down")
    eventually(lambda: conditions(debian)["RdmaRailDown"] == ("True", "eth2 link.state is no carrier"))

    first = debian.sh("systemctl show --value -p MainPID pod; systemctl restart pod")
    eventually(lambda: debian.succeeds(f"grep '\"pid\"' /run/rdma-agent/status.json | grep -vw {first}"))
    assert '"in_pod": true' in debian.sh("cat /run/rdma-agent/status.json") and mtu(debian) == "4300"
    debian.sh(f"systemctl stop {UNIT}; test -e /run/rdma-agent/status.json")


def test_a_second_service_on_the_host_itself_is_still_refused(debian):
    debian.sh("systemd-run -q -p Type=notify /in/rdma-agent run")
    assert "already running" in debian.agent("run", 1).err


class Cluster:
    def __init__(self, host):
        self.host = host
        host.sh(f"HOME=/root {host.put(HERE / 'guest/kubernetes-up')}")
        host.sh(f"ctr -n k8s.io images import /in/{build_image(host.shared)['path'].rsplit('/', 1)[1]}")
        host.put(MANIFESTS)

    def kubectl(self, arguments, code=0):
        return self.host.run(f"{KUBECTL} {arguments}", code).out

    def apply(self, config):
        (self.host.shared / "kubernetes/config.toml").write_text(config)
        self.kubectl("apply -k /in/kubernetes")

    def pod(self):
        pods = json.loads(self.kubectl("get pods -l app.kubernetes.io/name=rdma-agent -o json"))["items"]
        return pods[0] if pods else {}

    def wait_until_ready(self, value="true"):
        def is_so():
            states = self.pod().get("status", {}).get("conditions", [])
            return any(state["type"] == "Ready" and state["status"].lower() == value for state in states)

        eventually(is_so, 120)

    def log(self):
        return self.kubectl("logs daemonset/rdma-agent", None)

    def agent(self, arguments, code=0):
        return self.kubectl(f"exec daemonset/rdma-agent -- rdma-agent {arguments}", code)

    def start_detector(self):
        """A pod with the mounts that the manual gives node-problem-detector."""
        self.kubectl("create configmap plugin --from-file /in/kubernetes/node-problem-detector")
        volumes = [
            {"name": "plugin", "configMap": {"name": "plugin"}},
            {"name": "status", "hostPath": {"path": "/run/rdma-agent", "type": "DirectoryOrCreate"}},
        ]
        mounts = [
            {"name": "plugin", "mountPath": "/rdma-agent"},
            {"name": "status", "mountPath": "/run/rdma-agent", "readOnly": True},
        ]
        container = {"name": "main", "image": "localhost/lab/busybox:1", "volumeMounts": mounts}
        spec = {"hostNetwork": True, "volumes": volumes, "containers": [container]}
        self.host.write(
            "/pod", json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "npd"}, "spec": spec})
        )
        self.kubectl("apply -f /pod")
        self.kubectl("wait --for condition=Ready pod/npd --timeout 120s")

    def condition(self, name):
        return conditions(self.host, f"{KUBECTL} exec npd --")[name]


@pytest.fixture
def cluster(full, prepare):
    local("flock", IMAGES, HERE / "build-images", "kubernetes", timeout=3600)
    host = prepare("kubernetes").start()
    add_rails(host)
    return Cluster(host)


def network(host):
    return host.sh("ip -o link; ip rule; ip -4 route show table all; grep -r . /proc/sys/net/ipv4/conf")


def watch_network(host):
    """Returns a function that gives the kernel's announcements since this call."""
    host.sh("systemd-run -q --unit watch -p StandardOutput=truncate:/changes ip monitor link address route rule")
    # The agent would make way for a rule, but not for a route in a table that nothing uses.
    probe = "unreachable 192.0.2.9 table 9"
    eventually(lambda: host.succeeds(f"ip route add {probe}; ip route del {probe}; grep -q Deleted /changes"))
    return lambda: host.sh(f"systemctl stop watch; sed '/{probe}/d' /changes").splitlines()


def test_the_daemonset_keeps_the_rails(cluster):
    host = cluster.host
    cluster.apply(RAILS)
    cluster.wait_until_ready()
    assert mtu(host) == "4200" and "via 10.1.0.1" in host.sh("ip route get 8.8.8.8 from 10.1.0.2")
    assert host.sh("sysctl -n net.ipv4.conf.all.arp_ignore") == "1"
    pid = json.loads(host.sh("cat /run/rdma-agent/status.json"))["pid"]
    assert host.sh(f"grep CapEff /proc/{pid}/status").endswith("0000000000001000")
    assert "serviceaccount" not in host.sh(f"cat /proc/{pid}/mounts")
    cluster.start_detector()
    first = cluster.pod()["metadata"]["name"]

    cluster.apply(RAILS.replace("4200", "4300"))
    eventually(lambda: "reloaded the configuration" in cluster.log(), 120)
    assert mtu(host) == "4300" and len(json.loads(cluster.agent("config generations --json"))["generations"]) == 2

    good = network(host)
    cluster.apply(BAD)
    eventually(lambda: cluster.condition("RdmaConfigurationRejected")[0] == "True", 120)
    assert network(host) == good and "taken back" in cluster.log() and "taken back" in cluster.agent("check")
    assert cluster.pod()["metadata"]["name"] == first

    # The new pod finds the bad file too, and must not try it again.
    changes = watch_network(host)
    cluster.kubectl(f"delete pod {first}")
    cluster.wait_until_ready()
    assert cluster.pod()["metadata"]["name"] != first and changes() == [] and network(host) == good

    cluster.apply("[link]\nmut = 4400\n")
    eventually(lambda: "mut" in cluster.condition("RdmaConfigurationRejected")[1], 120)
    assert "mut" in cluster.agent("check") and network(host) == good
    cluster.apply(RAILS.replace("4200", "4300"))
    eventually(lambda: cluster.condition("RdmaConfigurationRejected")[0] == "False", 120)

    host.sh("ip -n switch link set peer2 down")
    cluster.wait_until_ready("false")
    assert cluster.condition("RdmaRailDown") == ("True", "eth2 link.state is no carrier")
    host.sh("ip -n switch link set peer2 up")
    cluster.wait_until_ready()
    assert cluster.condition("RdmaRailDown")[0] == "False"

    cluster.kubectl("delete daemonset rdma-agent --cascade=foreground")
    assert network(host) == good and cluster.condition("RdmaRailDown")[0] == "Unknown"


def test_the_pod_and_the_packaged_service_take_turns(cluster):
    host = cluster.host
    host.write(CONFIG, RAILS)
    host.agent("install --require-healthy")
    cluster.apply(RAILS.replace("4200", "4300"))
    eventually(lambda: "the packaged service manages this host" in cluster.log(), 120)
    host.sh(f"systemctl stop {UNIT}; sleep 3; systemctl start {UNIT}")
    assert mtu(host) == "4200" and "waiting" not in host.sh(f"systemctl show -p StatusText {UNIT}")

    host.agent("uninstall")
    eventually(lambda: mtu(host) == "4300", 120)
    cluster.wait_until_ready()

    host.agent("install")
    assert "a pod manages this host" in host.sh(f"systemctl status {UNIT}") and mtu(host) == "4300"
    cluster.kubectl("delete daemonset rdma-agent --cascade=foreground")
    eventually(lambda: mtu(host) == "4200", 60)
    eventually(lambda: host.succeeds("rdma-agent status"))


def test_a_pod_waits_for_the_vendors_agent(debian):
    add_rails(debian)
    debian.install_plainly(packages.vendor("deb", "1.1.11"))
    debian.write("/pod/config.toml", RAILS.replace("4200", "4300"))
    debian.sh("systemd-run -q --unit pod -p BindReadOnlyPaths=/pod:/etc/rdma-agent /in/rdma-agent run --pod")
    eventually(lambda: "the vendor's agent manages this host" in debian.sh("journalctl -u pod"))
    assert mtu(debian) == "1500"
    debian.sh("dpkg -r rdma-agent")
    eventually(lambda: mtu(debian) == "4300", 60)
