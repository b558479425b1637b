#!/bin/bash
# A VXLAN overlay's local address is a rail address, and one node is beyond management's router. The rails' DHCP routers lead only to the fabric. A pod is connected to that node.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; dhcp_defaults; node pod; at admin ip route add 198.18.1.2 via 10.0.0.2
  needs ip link add vxlan1 up type vxlan id 1 local 198.18.1.2 remote 192.0.2.10 dstport 8472
  at admin ip link add vxlan1 up type vxlan id 1 local 192.0.2.10 remote 198.18.1.2 dstport 8472
  ip addr add 10.244.1.0/32 dev vxlan1; at admin ip addr add 10.244.2.0/32 dev vxlan1; at admin ip addr add 10.244.2.5/32 dev lo
  ip route add 10.244.2.0/24 via 10.244.2.0 dev vxlan1 onlink; at admin ip route add 10.244.1.0/24 via 10.244.1.0 dev vxlan1 onlink
  wire cni0 10.244.1.1/24 pod 10.244.1.5/24; at pod ip route add default via 10.244.1.1
}
flows() { flow pod admin 10.244.2.5; }
holds() { reaches pod 10.244.2.5; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
