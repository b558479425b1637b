#!/bin/bash
# wg-quick brings up a full tunnel after the agent. It adds its two rules with no priority, so they land in front of ours.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; }
flows() { flow admin host 10.0.0.2; }
events() {
  ip link add wg0 up type vxlan id 9 local 10.0.0.2 remote 10.0.0.1 dstport 51820
  at admin ip link add wg0 up type vxlan id 9 local 10.0.0.1 remote 10.0.0.2 dstport 51820
  ip addr add 10.66.0.2/24 dev wg0; at admin ip addr add 10.66.0.1/24 dev wg0
  ip route add default via 10.66.0.1 table 51820
  ip rule add not fwmark 51820 table 51820; ip rule add table main suppress_prefixlength 0
}
right_or_said() { goes 198.18.1.2 198.18.200.1 eth1 || ! "$AGENT" check; }
holds() { reaches admin 10.0.0.2; reaches fabric 198.18.1.2; }
later() { reaches admin 10.66.0.2 192.0.2.10; }
after() { managed eth1 eth2; untouched eth0; must "the rail's traffic to the fabric goes into the tunnel, yet check exits 0" soon right_or_said; }
run "$@"
