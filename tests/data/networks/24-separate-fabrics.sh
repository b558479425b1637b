#!/bin/bash
# Storage is a RoCE fabric of its own.
# shellcheck disable=SC2317  # lib.sh calls these functions by name.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; node compute storage; roce eth1 eth2
  wire eth1 198.18.1.2/24 compute 198.18.1.1/24; wire eth2 10.7.0.2/24 storage 10.7.0.1/24
  at storage ip route add 198.18.1.0/24 via 10.7.0.2
  ip route add default via 198.18.1.1 metric 201; ip route add default via 10.7.0.1 metric 202
}
holds() { reaches storage 198.18.1.2; }
after() { managed eth1 eth2; healthy; }
run "$@"
