#!/bin/bash
# Everything is in 10.0.0.0/8, which management routes. Rails have DHCP routers that lead only to the fabric. A storage server and a monitor use a rail address.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; fabric; roce eth1 eth2
  for n in 1 2; do wire eth$n 10.10$n.0.2/24 fabric 10.10$n.0.1/24; ip route add default via 10.10$n.0.1 metric 20$n; done
  ip route add 10.0.0.0/8 via 10.0.0.1; at admin ip addr add 10.50.0.5/32 dev lo; at admin ip route add 10.101.0.2 via 10.0.0.2
}
flows() { flow host admin 10.50.0.5 10.101.0.2; }
holds() { reaches admin 10.101.0.2 10.50.0.5; reaches admin 10.0.0.2 192.0.2.10; }
after() { managed eth1 eth2; }
run "$@"
