#!/bin/bash
# Pods or Docker containers have macvlan children of a rail. The host has the usual macvlan of its own to talk to them, and they use the host's rail address.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; node pod; beside pod 198.18.1.200/24 host eth1
  ip link add shim up link eth1 type macvlan mode bridge; ip addr add 198.18.1.223/32 dev shim; ip route add 198.18.1.192/27 dev shim
}
flows() { flow pod host 198.18.1.2; flow pod fabric 198.18.1.1; }
holds() { reaches pod 198.18.1.1; reaches pod 198.18.1.223; reaches pod 198.18.1.2; }
after() { managed eth1 eth2; healthy; }
run "$@"
