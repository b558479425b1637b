#!/bin/bash
# The default route leaves by a VXLAN tunnel, whose packets eth0 carries.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  office; rails; wire eth0 10.0.0.2/24 admin 10.0.0.1/24
  needs ip link add vx0 up type vxlan id 5 local 10.0.0.2 remote 10.0.0.1 dstport 4789 dev eth0
  at admin ip link add vx0 up type vxlan id 5 local 10.0.0.1 remote 10.0.0.2 dstport 4789
  ip addr add 10.5.0.2/24 dev vx0; at admin ip addr add 10.5.0.1/24 dev vx0
  ip route add default via 10.5.0.1
}
holds() { reaches admin 10.5.0.2 192.0.2.10; }
after() { untouched eth0; managed eth1 eth2; healthy; }
run "$@"
