"""A removal leaves nothing behind and is never stuck, whatever has become of the NICs."""

import pytest

from lab import CONFIG, UNIT, mlx5
from lab.changes import GOOD, add_rails, mtu
from lab.host import eventually


def test_a_nic_that_was_replaced_is_no_fault_and_has_nothing_to_restore(debian):
    debian.add_nics(2)
    debian.write(CONFIG, "[nics]\ninclude = ['eth*', 'ens*']\nexpect = 2\n[link]\nmtu = 4200\n")
    debian.agent("install --require-healthy")
    debian.sh("ip link del eth2")
    debian.agent("check", 1)
    debian.sh("""
        ip link add ens2 type veth peer name peer2; ip addr add 10.2.0.2/24 dev ens2
        ip link set peer2 up; ip link set ens2 up
    """)
    assert debian.agent("check --wait 20s --json").json["status"] == "pass"
    debian.agent("uninstall --restore")
    assert (mtu(debian, "eth1"), mtu(debian, "ens2")) == (1500, 1500)


def test_a_nic_that_a_pod_holds_is_restored_once_it_is_back(debian):
    add_rails(debian).agent("install --config /in/good.toml")
    debian.sh("ip link set eth2 netns switch")
    assert mlx5.address(2) in debian.agent("uninstall --restore").err
    debian.sh("ip -n switch link set eth2 netns 1")
    assert (mtu(debian, "eth1"), mtu(debian, "eth2")) == (1500, 4200)
    debian.agent("uninstall --restore")
    assert mtu(debian, "eth2") == 1500


def test_a_paused_port_is_named_by_a_removal_and_resumed_by_a_restore(node):
    node.agent("port pause eth2")
    assert "Still paused: eth2" in node.agent("uninstall").out
    node.agent("uninstall --restore --purge")
    assert "state UP" in node.sh("ip link show eth2")


@pytest.mark.parametrize(
    "removal", ["/in/rdma-agent uninstall --purge", "/in/rdma-agent uninstall", "dpkg -r rdma-agent"]
)
def test_no_metrics_file_outlives_the_agent(debian, removal):
    debian.write(CONFIG, GOOD + "[service]\nprometheus_textfile = '/srv/first.prom'\n")
    add_rails(debian).agent("install")
    assert debian.exists("/srv/first.prom")
    debian.sh(f"sed -i s/first.prom/second.prom/ {CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: debian.sh("ls /srv") == "second.prom")
    debian.sh(removal)
    assert debian.sh("ls /srv") == ""
