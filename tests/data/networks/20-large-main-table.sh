#!/bin/bash
# The main table holds more routes than a pass reads, and the rails have default gateways.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; node container
  wire docker0 172.31.0.1/16 container 172.31.0.2/16; at container ip route add default via 172.31.0.1
  for n in $(seq 0 999); do echo "route add 100.64.$((n / 250)).$((n % 250)) via 10.0.0.1"; done | ip -batch -
}
config() { printf '[routing]\ngateway = "first-host"\n'; }
holds() { reaches container 198.18.1.2; leaves 198.18.1.2 100.64.3.9 eth0; }
after() { reaches host 198.18.200.1 198.18.2.2; leaves 198.18.2.2 198.18.200.1 eth2; healthy; }
run "$@"
