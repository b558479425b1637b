#!/bin/bash
# Spiderpool: a pod has a macvlan child of a rail and a veth to the host, whose route is in table 500.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; dhcp_defaults; node pod; beside pod 198.18.1.200/24 host eth1; wire vpod - pod -
  ip route add 198.18.1.200 dev vpod table 500; ip rule add lookup 500 priority 1000
  for a in 198.18.1.2 10.0.0.2; do at pod ip route add $a dev vpod src 198.18.1.200; done; at pod ip route add default via 198.18.1.1
}
flows() { flow pod host 198.18.1.2; flow host pod 198.18.1.200; flow pod fabric 198.18.200.1; }
holds() { reaches pod 198.18.1.2; reaches pod 10.0.0.2; reaches pod 198.18.200.1; }
after() { managed eth1 eth2; healthy; }
run "$@"
