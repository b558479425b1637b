"""RDMA between two guests with soft RoCE, judged by the counters of the interfaces that it leaves by."""

import pytest

# The second guest's eth3 plays the router of all four rails.
ROUTER = """
rdma link delete mlx5_3; ip netns add router; ip link set eth3 netns router; ip -n router link set eth3 up
ip netns exec router sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,eth3}.send_redirects=0 \\
    net.ipv6.conf.all.forwarding=1
for net in 11 12 21 22; do
    ip -n router addr add 10.$net.0.1/24 dev eth3; ip -n router addr add fd00:$net::1/64 dev eth3 nodad
done
"""
# Management has a route to the whole site, the rails' subnets included.
RAILS = """
for n in 1 2; do ip addr add 10.{guest}$n.0.2/24 dev eth$n; ip addr add fd00:{guest}$n::2/64 dev eth$n nodad; done
# RDMA asks for a neighbour from the link-local address.
for n in 1 2; do ip addr add fe80::{guest}$n/64 dev eth$n nodad; done
ip route add 10.0.0.0/8 via 10.0.0.1 dev eth0
ip addr add fd00:ff::2/64 dev eth0 nodad; ip route add fd00::/16 via fd00:ff::1 dev eth0
"""
CONFIG = "nics.include = ['eth[12]']\nrouting = { gateway = 'first-host', gateway6 = 'first-host' }\n"
MESSAGES = 200


def sent(guest):
    return [int(count) for count in guest.sh("cat /sys/class/net/eth[012]/statistics/tx_packets").split()]


def rails_used(guests, source, target):
    """The interfaces by which each guest has sent the messages of one RDMA connection."""
    client, server = guests
    before, talk = [sent(guest) for guest in guests], f"timeout 15 ucmatose -C {MESSAGES} -S 512"
    server.sh(f"{talk} -b {target} >/run/server 2>&1 & sleep 2")
    client.sh(f"{talk} -b {source} -s {target}")
    grown = [zip(sent(guest), old, strict=True) for guest, old in zip(guests, before, strict=True)]
    return [[f"eth{n}" for n, (new, old) in enumerate(counts) if new - old >= MESSAGES] for counts in grown]


@pytest.mark.usefixtures("full")
def test_rdma_keeps_its_rail_at_both_ends_and_other_traffic_its_path(guests):
    guests[1].sh(ROUTER)
    for number, guest in enumerate(guests, 1):
        guest.sh(RAILS.format(guest=number))
    assert "via" not in guests[0].sh("ip route get 10.22.0.2 from 10.11.0.2 oif eth1")
    for guest in guests:
        (guest.shared / "rails.toml").write_text(CONFIG)
        guest.agent("apply --config /in/rails.toml")
    for address in ("10.{}.0.2", "fd00:{}::2"):
        for own, far in ((1, 2), (2, 1), (2, 2)):
            source, target = address.format(f"1{own}"), address.format(f"2{far}")
            assert rails_used(guests, source, target) == [[f"eth{own}"], [f"eth{far}"]], (source, target)
            assert "dev eth0" in guests[0].sh(f"ip route get {target} from {source}")
