#!/bin/bash
# Management is in a VRF, and the main table's default route is a rail's.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  needs ip link add mgmt up type vrf table 100
  office; rails; wire eth0 - admin 10.0.0.1/24
  ip link set eth0 master mgmt; ip addr add 10.0.0.2/24 dev eth0; ip route add default via 10.0.0.1 table 100
  ip route add default via 198.18.1.1
}
holds() { reaches admin 10.0.0.2 192.0.2.10; }
after() { untouched eth0; managed_or_check_fails eth2; }
run "$@"
