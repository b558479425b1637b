#!/bin/bash
# DHCP offers each rail a router that leads only to the fabric. The host name resolves to a rail address, which a client beyond management's router uses.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; at admin ip route add 198.18.1.2 via 10.0.0.2; }
flows() { flow admin host 198.18.1.2 192.0.2.10; }
holds() { reaches admin 198.18.1.2 192.0.2.10; reaches admin 10.0.0.2 192.0.2.10; }
after() { managed eth1 eth2; }
run "$@"
