#!/bin/bash
# The host's address is on lo, and the management uplink has none.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  office; rails; wire eth0 - admin 10.0.0.1/32
  ip addr add 10.0.0.2/32 dev lo; ip route add default via 10.0.0.1 dev eth0 onlink src 10.0.0.2
  at admin ip route add 10.0.0.2 dev eth0
}
holds() { reaches admin 10.0.0.2 192.0.2.10; }
after() { untouched eth0; managed eth1 eth2; healthy; }
run "$@"
