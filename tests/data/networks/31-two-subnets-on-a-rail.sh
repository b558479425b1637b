#!/bin/bash
# One rail has a compute address and a storage address, each with its own router. DHCP gave the first a default route, and storage answers on both.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; dhcp_defaults; node storage
  ip addr add 10.7.0.2/24 dev eth1; ip addr add 198.18.1.3/24 dev eth1
  beside storage 10.7.0.1/24 fabric eth1; at storage ip addr add 10.8.0.5/32 dev lo; ip route add 10.8.0.0/16 via 10.7.0.1
}
flows() { flow host storage 10.8.0.5; flow fabric host 198.18.1.3; }
holds() { reaches host 10.8.0.5 10.7.0.2; reaches storage 10.7.0.2 10.8.0.5; reaches fabric 198.18.1.3; }
after() { managed eth1 eth2; healthy; }
run "$@"
