#!/bin/bash
# OpenVPN starts after the agent with redirect-gateway def1, which covers the default route with two halves in the main table.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; }
flows() { flow admin host 10.0.0.2; }
events() {
  flow host fabric 198.18.200.1 198.18.1.2; flowing
  ip link add tun0 up type vxlan id 9 local 10.0.0.2 remote 192.0.2.10 dstport 1194
  at admin ip link add tun0 up type vxlan id 9 local 192.0.2.10 remote 10.0.0.2 dstport 1194
  ip addr add 10.8.0.2/24 dev tun0; at admin ip addr add 10.8.0.1/24 dev tun0
  ip route add 192.0.2.10 via 10.0.0.1; ip route add 0.0.0.0/1 via 10.8.0.1; ip route add 128.0.0.0/1 via 10.8.0.1
}
holds() { reaches admin 10.0.0.2 192.0.2.10; reaches fabric 198.18.1.2; }
later() { reaches admin 10.8.0.2; }
after() {
  managed eth1 eth2; untouched eth0; rdma_leaves 198.18.1.2 198.18.200.1 eth1
  leaves 198.18.1.2 198.18.200.1 eth1; healthy
}
# Without a source rule, the connection that was opened after the install has no way to the fabric.
flowing() { local n; for n in "${!FLOWS[@]}"; do [[ $PHASE$n == removed1 ]] || must "${FLOWS[n]} has stalled" moves "/run/flow$n"; done; }
run "$@"
