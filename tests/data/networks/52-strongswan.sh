#!/bin/bash
# strongSwan has its rule for table 220, a site tunnel from a rail address, and bypass-lan's throw routes. After the install, a full tunnel comes and goes three times, and stays.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails; dhcp_defaults; at admin ip addr add 10.50.0.5/32 dev lo
  for a in 198.18.1.2 10.66.0.2; do at admin ip route add $a via 10.0.0.2; done
  ip rule add table 220 priority 220; ip route add 10.50.0.0/16 via 10.0.0.1 src 198.18.1.2 table 220 proto static
  for net in 10.0.0.0/24 198.18.1.0/24 198.18.2.0/24; do ip route add throw $net table 220 proto static; done
}
flows() { flow host admin 10.50.0.5; flow admin host 10.0.0.2; }
tunnel() { ip route "$1" default via 10.0.0.1 src 10.66.0.2 table 220 proto static; sleep 0.4; }
events() {
  flow host fabric 198.18.200.1 198.18.1.2; flowing
  ip addr add 10.66.0.2/32 dev eth0; for _ in 1 2 3; do tunnel add; tunnel del; done; tunnel add
}
holds() { reaches host 10.50.0.5; reaches fabric 198.18.1.2; }
later() { reaches host 192.0.2.10; }
after() { managed eth1 eth2; untouched eth0; leaves 198.18.1.2 198.18.200.1 eth1; leaves 198.18.2.2 198.18.200.1 eth2; healthy; }
# Without a source rule, the connection that was opened after the install has no way to the fabric.
flowing() { local n; for n in "${!FLOWS[@]}"; do [[ $PHASE$n == removed2 ]] || must "${FLOWS[n]} has stalled" moves "/run/flow$n"; done; }
run "$@"
