#!/bin/bash
# Storage is mounted over one rail, by a route through that rail's router, with one connection from each rail address.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; at fabric ip addr add 203.0.113.5/32 dev lo; ip route add 203.0.113.0/24 via 198.18.2.1; }
flows() { flow host fabric 203.0.113.5; flow host fabric 203.0.113.5 198.18.1.2; }
holds() { reaches host 203.0.113.5; reaches host 203.0.113.5 198.18.1.2; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
