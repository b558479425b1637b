#!/bin/bash
# The host-device CNI takes a rail into a pod, and gives it back.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; node pod; }
flows() { flow fabric host 198.18.1.2; }
events() {
  ip link set eth2 netns pod; at pod ip link set eth2 up; at pod ip addr add 198.18.2.2/24 dev eth2; sleep 1; reaches pod 198.18.2.1
  at pod ip link set eth2 netns 1; ip link set eth2 up; ip addr add 198.18.2.2/24 dev eth2; ip route add default via 198.18.2.1 metric 202
}
holds() { reaches fabric 198.18.1.2; reaches fabric 198.18.2.2; }
after() { managed eth1 eth2; leaves 198.18.2.2 198.18.200.1 eth2; healthy; }
run "$@"
