#!/bin/bash
# The default route leaves by a tunnel that names only its far end.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  needs ip link add gre1 up type gre remote 10.0.0.1
  office; rails; wire eth0 10.0.0.2/24 admin 10.0.0.1/24
  at admin ip link add gre1 up type gre remote 10.0.0.2
  ip addr add 10.5.0.2/24 dev gre1; at admin ip addr add 10.5.0.1/24 dev gre1
  ip route add default via 10.5.0.1
}
holds() { reaches admin 10.5.0.2 192.0.2.10; }
after() { untouched eth0; managed eth1 eth2; healthy; }
run "$@"
