#!/bin/bash
# kube-proxy rewrites a service address to an API server behind management. The node address is a rail address, and a host process uses it.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; node container
  wire cni0 10.244.1.1/24 container 10.244.1.2/24; at container ip route add default via 10.244.1.1
  at admin ip route add 198.18.1.2 via 10.0.0.2
  needs nft add table ip nat
  nft 'add chain ip nat out { type nat hook output priority -100; }; add chain ip nat pre { type nat hook prerouting priority -100; }
    add chain ip nat post { type nat hook postrouting priority 100; }
    add rule ip nat out ip daddr 10.96.0.1 dnat to 192.0.2.10; add rule ip nat pre ip daddr 10.96.0.1 meta mark set 0x4000 dnat to 192.0.2.10
    add rule ip nat out ip daddr 10.96.0.10 dnat to 10.244.1.2; add rule ip nat post meta mark 0x4000 masquerade'
}
flows() { flow host admin 10.96.0.1 198.18.1.2; flow container admin 10.96.0.1; flow host container 10.96.0.10 198.18.1.2; }
holds() { reaches host 10.96.0.1; reaches container 10.96.0.1; reaches host 10.96.0.10 198.18.1.2; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
