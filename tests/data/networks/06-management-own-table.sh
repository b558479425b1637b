#!/bin/bash
# A rule sends all that has no specific route to management's own table. The main table's default is a rail's, and unused.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  office; rails; wire eth0 10.0.0.2/24 admin 10.0.0.1/24
  ip route add default via 10.0.0.1 table 100
  ip rule add lookup main suppress_prefixlength 0 priority 30000; ip rule add lookup 100 priority 30001
  ip route add default via 198.18.1.1
}
holds() { reaches admin 10.0.0.2 192.0.2.10; reaches host 192.0.2.10; }
after() { untouched eth0; managed_or_check_fails eth1; managed_or_check_fails eth2; }
run "$@"
