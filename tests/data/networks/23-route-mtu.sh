#!/bin/bash
# A rail's router takes smaller packets than the rail does, and the routes say so.
# shellcheck disable=SC2317  # lib.sh calls these functions by name.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; ip link set eth1 mtu 4200; at fabric ip link set eth1 mtu 1500
  ip route add default via 198.18.1.1 metric 200 mtu 1500
  ip route add 198.18.200.0/24 via 198.18.1.1 mtu 1400
}
has_mtu() { ip route get "$1" from 198.18.1.2 | grep -q "mtu $2"; }
holds() {
  must "a large ping fails" busybox ping -c2 -W1 -s 3000 -I 198.18.1.2 198.18.200.1
  must "the specific route's MTU is lost" has_mtu 198.18.200.1 1400
}
after() { must "the default route's MTU is lost" has_mtu 198.18.99.1 1500; healthy; }
run "$@"
