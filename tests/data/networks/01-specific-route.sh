#!/bin/bash
# A rail has one specific route. Its gateway leads to the fabric and nowhere else.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; node container storage
  ip route add 198.18.0.0/16 via 198.18.1.1
  wire docker0 172.17.0.1/16 container 172.17.0.2/16; at container ip route add default via 172.17.0.1
  beside storage 198.18.1.254/24 fabric eth1; at storage ip addr add 203.0.113.5/32 dev lo
  ip route add 203.0.113.0/24 via 198.18.1.254
  at admin ip route add 198.18.1.2 via 10.0.0.2
}
holds() {
  reaches host 198.18.200.1 198.18.1.2
  reaches container 198.18.1.2
  reaches host 203.0.113.5 198.18.1.2
  reaches admin 198.18.1.2 192.0.2.10
}
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
