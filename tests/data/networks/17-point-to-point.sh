#!/bin/bash
# One rail has the upper address of a /31, and one a /32 with a peer. Then our range of tables moves.
# shellcheck disable=SC2317  # lib.sh calls these functions by name.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; fabric; roce eth1 eth2
  wire eth1 198.18.1.1/31 fabric 198.18.1.0/31; wire eth2 - fabric -
  ip addr add 198.18.2.2 peer 198.18.2.1 dev eth2; at fabric ip addr add 198.18.2.1 peer 198.18.2.2 dev eth2
}
config() { printf '[routing]\ngateway = "first-host"\n'; }
story() { { config; echo 'tables = [8000, 8100]'; echo 'priorities = [9000, 9100]'; } | reconfigure; }
no_orphan() { ! { ip rule; ip route show table all; } | grep -E '(lookup|table) 70'; }
holds() { reaches host 198.18.1.0; reaches host 198.18.2.1; }
after() { reaches host 198.18.200.1 198.18.1.1; reaches host 198.18.200.1 198.18.2.2; must "orphans are left" soon no_orphan; healthy; }
run "$@"
