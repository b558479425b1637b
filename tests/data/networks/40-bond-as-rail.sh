#!/bin/bash
# A rail is a bond of two RoCE ports. The active one fails.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  needs ip link add bond1 type bond mode active-backup miimon 100
  management; fabric; roce eth1 eth2; at fabric ip link add br0 up type bridge; at fabric ip addr add 198.18.1.1/24 dev br0
  for n in 1 2; do wire eth$n - fabric -; at fabric ip link set eth$n master br0; ip link set eth$n down; ip link set eth$n master bond1; done
  ip link set bond1 up; ip addr add 198.18.1.2/24 dev bond1; ip route add default via 198.18.1.1 metric 201; sleep 1
}
flows() { flow fabric host 198.18.1.2; }
events() { at fabric ip link set eth1 down; sleep 2; at fabric ip link set eth1 up; }
holds() { reaches fabric 198.18.1.2; }
after() { managed bond1 eth1 eth2; leaves 198.18.1.2 198.18.200.1 bond1; untouched eth0; healthy; }
run "$@"
