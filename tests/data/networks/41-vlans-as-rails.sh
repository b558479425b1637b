#!/bin/bash
# RoCE runs on a tagged VLAN of each port, and the ports have no address.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; fabric; roce eth1 eth2
  for n in 1 2; do
    wire eth$n - fabric -; needs ip link add eth$n.100 up link eth$n type vlan id 100; at fabric ip link add v$n up link eth$n type vlan id 100
    ip addr add 198.18.$n.2/24 dev eth$n.100; at fabric ip addr add 198.18.$n.1/24 dev v$n
  done; dhcp_defaults
}
flows() { flow fabric host 198.18.2.2; }
routed_or_said() { goes 198.18.2.2 198.18.200.1 eth2.100 || ! "$AGENT" check; }
holds() { reaches fabric 198.18.1.2; reaches fabric 198.18.2.2; }
after() { managed_or_check_fails eth1.100; must "the VLAN's traffic leaves by management, yet check exits 0" routed_or_said; untouched eth0; }
run "$@"
