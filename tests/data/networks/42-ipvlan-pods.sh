#!/bin/bash
# Pods have ipvlan children of a rail, and the host has one of its own to reach them.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; node pod
  needs ip link add pod0 link eth1 netns pod type ipvlan mode l2; at pod ip link set pod0 up; at pod ip addr add 198.18.1.200/24 dev pod0
  ip link add shim up link eth1 type ipvlan mode l2; ip addr add 198.18.1.2/32 dev shim; ip route add 198.18.1.200 dev shim
}
flows() { flow pod host 198.18.1.2; flow pod fabric 198.18.1.1; }
holds() { reaches pod 198.18.1.1; reaches pod 198.18.1.2; reaches fabric 198.18.1.2; }
after() { managed eth1 eth2; healthy; }
run "$@"
