#!/bin/bash
# After the install, a rail becomes a port of a bridge that takes its MAC, address and routes, as for libvirt's guests or OVN-Kubernetes.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
GONE='198\.18\.1\.'
shape() { management; rails; dhcp_defaults; node guest; }
flows() { flow fabric host 198.18.1.2; flow admin host 10.0.0.2 192.0.2.10; }
events() {
  flow host fabric 198.18.200.1 198.18.1.2; flowing
  ip link add br1 up address "$(</sys/class/net/eth1/address)" type bridge
  # The service sees the address move in one step, and the gateway come later.
  systemctl kill -s STOP rdma_agent
  ip addr del 198.18.1.2/24 dev eth1; ip link set eth1 master br1; ip addr add 198.18.1.2/24 dev br1
  systemctl kill -s CONT rdma_agent; sleep 1; ip route add default via 198.18.1.1 metric 201
  wire vnet0 - guest 198.18.1.50/24; ip link set vnet0 mtu $MTU master br1
}
right_or_said() { goes 198.18.1.2 198.18.200.1 br1 || ! "$AGENT" check; }
holds() { reaches fabric 198.18.1.2; reaches admin 10.0.0.2 192.0.2.10; }
later() { reaches guest 198.18.1.2; reaches guest 198.18.1.1; }
after() { managed eth1 eth2; untouched eth0; must "the rail's traffic leaves by management, yet check exits 0" right_or_said; healthy; }
# Without a source rule, the connection that was opened after the install has no way to the fabric.
flowing() { local n; for n in "${!FLOWS[@]}"; do [[ $PHASE$n == removed2 ]] || must "${FLOWS[n]} has stalled" moves "/run/flow$n"; done; }
run "$@"
