#!/bin/bash
# FRR learns the fabric's summary on both rails, and installs one route to a group of nexthop objects. Later one session drops and returns.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails
  for n in 1 2; do ip nexthop add id $n via 198.18.$n.1 dev eth$n proto zebra; done
  ip nexthop add id 10 group 1/2 proto zebra; ip route add 198.18.128.0/17 nhid 10 proto bgp metric 20
}
flows() { flow host fabric 198.18.200.1 198.18.1.2; flow host fabric 198.18.200.1 198.18.2.2; }
events() { ip nexthop replace id 10 group 2 proto zebra; sleep 1; ip nexthop replace id 10 group 1/2 proto zebra; }
own_rail() { local n peer; for n in 1 2; do for peer in $(seq 16); do goes 198.18.$n.2 198.18.200.$peer eth$n || return; done; done; }
holds() { reaches host 198.18.200.1 198.18.1.2; reaches host 198.18.200.1 198.18.2.2; }
after() {
  managed eth1 eth2; untouched eth0; for n in 1 2; do rdma_leaves 198.18.$n.2 198.18.200.1 eth$n; done
  must "a rail's traffic leaves by the other rail" own_rail; healthy
}
run "$@"
