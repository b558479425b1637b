"""Rails that real NetworkManager runs. They run under --full."""

import pytest

from lab import CONFIG, UNIT
from lab.host import eventually

RAIL = "[nics]\ninclude = ['eth1']\n[link]\nmtu = 4200\n"


@pytest.mark.parametrize("client", ["internal", "dhclient"])
@pytest.mark.usefixtures("full")
@pytest.mark.parametrize("image", ["services", "network-manager11"], ids=["1.42", "1.30"])
def test_network_manager_keeps_our_rules_and_its_gateway_is_found(prepare, client, image):
    host = prepare(image)
    host.seed("/etc/NetworkManager/conf.d/lab.conf", f"[main]\ndhcp={client}\n[device]\nmatch-device=eth1\nmanaged=1\n")
    host.start().add_nics(1)
    host.sh("""
        ip addr flush eth1; ip netns add switch; ip link set peer1 netns switch
        ip -n switch addr add 10.1.0.254/24 dev peer1; ip -n switch link set peer1 mtu 9000 up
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

    if (image, client) == ("network-manager11", "internal"):
        host.sh(f"systemctl stop {UNIT}; ip route flush table 7000; rm /usr/bin/nmcli")
        assert "cannot ask NetworkManager" in host.agent("apply", 3).out
