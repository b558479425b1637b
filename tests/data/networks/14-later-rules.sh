#!/bin/bash
# Other tools have rules for a rail's address, for a destination and for a mark, all behind our range.
# shellcheck disable=SC2317  # lib.sh calls these functions by name.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; node storage
  wire stor0 10.7.0.2/24 storage 10.7.0.1/24; at storage ip route add default via 10.7.0.2
  for n in 5 6; do at storage ip addr add "203.0.113.$n/32" dev lo; ip route add "203.0.113.$n" via 10.7.0.1 table "6$n"; done
  ip route add default via 10.7.0.1 table 67
  ip rule add from 198.18.1.2 table 65 priority 20000; ip rule add to 203.0.113.6 table 66 priority 21000
  ip rule add fwmark 7 table 67 priority 32765
}
config() { printf '[routing]\ngateway = "first-host"\n'; }
story() { ip rule add fwmark 8 table 67 priority 32765; }
marked() { ip route get 198.18.200.1 from 198.18.2.2 mark "$1" | grep -q stor0; }
holds() { reaches host 203.0.113.5 198.18.1.2; reaches host 203.0.113.6 198.18.2.2; must "mark 7 is shadowed" marked 7; }
after() { must "mark 8 is shadowed" soon marked 8; leaves 198.18.2.2 198.18.200.1 eth2; managed eth1 eth2; healthy; }
run "$@"
