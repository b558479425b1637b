#!/bin/bash
# The default route names a group of nexthop objects, and the kernel does not spell them out.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  office; rails; roce eth9
  wire eth0 10.0.0.2/24 admin 10.0.0.1/24; wire eth9 10.0.9.2/24 admin 10.0.9.1/24; sleep 1
  needs sysctl -qw net.ipv4.nexthop_compat_mode=0
  ip nexthop add id 1 via 10.0.0.1 dev eth0; ip nexthop add id 2 via 10.0.9.1 dev eth9
  ip nexthop add id 3 group 1/2; ip route add default nhid 3
}
holds() { reaches admin 10.0.0.2 192.0.2.10; reaches admin 10.0.9.2 192.0.2.10; }
after() { untouched eth0 eth9; managed eth1 eth2; healthy; }
run "$@"
