#!/bin/bash
# Flannel runs VXLAN over a rail, with onlink routes to the pods of other nodes.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; dhcp_defaults; node pod
  needs ip link add flannel.1 up type vxlan id 1 local 198.18.1.2 remote 198.18.1.1 dstport 8472 dev eth1
  at fabric ip link add flannel.1 up type vxlan id 1 local 198.18.1.1 remote 198.18.1.2 dstport 8472
  ip addr add 10.244.1.0/32 dev flannel.1; at fabric ip addr add 10.244.2.0/32 dev flannel.1; at fabric ip addr add 10.244.2.5/32 dev lo
  ip route add 10.244.2.0/24 via 10.244.2.0 dev flannel.1 onlink; at fabric ip route add 10.244.1.0/24 via 10.244.1.0 dev flannel.1 onlink
  wire cni0 10.244.1.1/24 pod 10.244.1.5/24; at pod ip route add default via 10.244.1.1
}
flows() { flow pod fabric 10.244.2.5; flow pod host 198.18.1.2; }
holds() { reaches pod 10.244.2.5; reaches host 10.244.2.5 198.18.2.2; reaches pod 198.18.2.2; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
