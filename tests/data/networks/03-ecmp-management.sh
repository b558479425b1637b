#!/bin/bash
# Management is one default route with two next hops, over two RoCE-capable NICs.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  office; rails; roce eth9
  wire eth0 10.0.0.2/24 admin 10.0.0.1/24; wire eth9 10.0.9.2/24 admin 10.0.9.1/24
  ip route add default nexthop via 10.0.0.1 nexthop via 10.0.9.1
}
holds() { reaches admin 10.0.0.2 192.0.2.10; reaches admin 10.0.9.2 192.0.2.10; }
after() { untouched eth0 eth9; managed eth1 eth2; healthy; }
run "$@"
