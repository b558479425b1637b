#!/bin/bash
# Table 100 belongs to another tool, which also routes a guest network through it. The configuration adopts it.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; node guest storage
  beside storage 198.18.1.254/24 fabric eth1; at storage ip addr add 203.0.113.5/32 dev lo
  at storage ip route add default via 198.18.1.2
  wire virbr0 192.168.122.1/24 guest 192.168.122.2/24; at guest ip route add default via 192.168.122.1
  ip route add 192.168.122.0/24 dev virbr0 table 100; ip route add default via 198.18.1.254 table 100
  ip rule add from 198.18.1.2 table 100 priority 100; ip rule add from 192.168.122.0/24 table 100 priority 100
}
config() { printf '[routing]\ngateway = "first-host"\n[nic.eth1.routing]\ntable = 100\npriority = 100\n'; }
holds() { reaches guest 203.0.113.5; reaches host 203.0.113.5 198.18.1.2; }
after() { managed eth1 eth2; }
run "$@"
