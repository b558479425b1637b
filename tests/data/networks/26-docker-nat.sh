#!/bin/bash
# Docker: a bridge, masquerading, and a port published on a rail address.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; dhcp_defaults; node container
  ip link add docker0 up type bridge; ip addr add 172.17.0.1/16 dev docker0
  wire veth0 - container 172.17.0.2/16; ip link set veth0 master docker0; at container ip route add default via 172.17.0.1
  needs nft add table ip nat
  nft 'add chain ip nat pre { type nat hook prerouting priority -100; }; add chain ip nat post { type nat hook postrouting priority 100; }
    add rule ip nat pre ip daddr 198.18.1.2 tcp dport 8080 dnat to 172.17.0.2:7000
    add rule ip nat post ip saddr 172.17.0.0/16 oifname != docker0 masquerade'
}
flows() { flow fabric container 198.18.1.2 '' 8080; flow container admin 192.0.2.10; flow container fabric 198.18.2.1; }
holds() { reaches container 192.0.2.10; reaches container 198.18.2.1; reaches container 198.18.1.2; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
