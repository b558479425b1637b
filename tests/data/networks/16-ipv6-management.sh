#!/bin/bash
# Management has IPv6 only, over a bridge.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  office; rails; wire eth0 - admin 2001:db8:f::1/64; at admin ip addr add 2001:db8:e::10/128 dev lo
  ip link add br0 up type bridge; ip link set eth0 master br0
  ip addr add 2001:db8:f::2/64 dev br0; ip route add default via 2001:db8:f::1; sleep 2
}
holds() { reaches admin 2001:db8:f::2 2001:db8:e::10; }
after() { untouched eth0 br0; managed eth1 eth2; healthy; }
run "$@"
