#!/bin/bash
# Tailscale starts after the agent, with a peer that uses a rail address. Later an exit node is chosen, with access to the local networks.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; node peer; beside peer 10.0.0.9/24 admin eth0; }
flows() { flow admin host 10.0.0.2; }
events() {
  flow host fabric 198.18.200.1 198.18.1.2; flowing
  ip link add tailscale0 up type vxlan id 9 local 10.0.0.2 remote 10.0.0.9 dstport 41641
  at peer ip link add tailscale0 up type vxlan id 9 local 10.0.0.9 remote 10.0.0.2 dstport 41641
  ip addr add 100.64.0.2/32 dev tailscale0; at peer ip addr add 100.64.0.9/10 dev tailscale0; at peer ip route add 198.18.1.0/24 via 100.64.0.2
  ip rule add fwmark 0x80000/0xff0000 table main priority 5210; ip rule add fwmark 0x80000/0xff0000 table default priority 5230
  ip rule add fwmark 0x80000/0xff0000 unreachable priority 5250; ip rule add table 52 priority 5270
  ip route add 100.64.0.9 dev tailscale0 table 52; sleep 1; reaches peer 198.18.1.2
  for net in 10.0.0.0/24 198.18.1.0/24 198.18.2.0/24; do ip route add throw $net table 52; done
  ip route add default dev tailscale0 table 52
}
holds() { reaches admin 10.0.0.2; reaches fabric 198.18.1.2; }
later() { reaches peer 198.18.1.2; reaches peer 100.64.0.2; }
after() { managed eth1 eth2; untouched eth0; leaves 198.18.2.2 198.18.200.1 eth2; healthy; }
# Without a source rule, the connection that was opened after the install has no way to the fabric.
flowing() { local n; for n in "${!FLOWS[@]}"; do [[ $PHASE$n == removed1 ]] || must "${FLOWS[n]} has stalled" moves "/run/flow$n"; done; }
run "$@"
