#!/bin/bash
# Management is a VLAN on a bond of two RoCE-capable ports.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  needs ip link add bond0 type bond mode active-backup
  office; rails; roce eth9; wire eth0 - admin -; wire eth9 - admin -
  for port in eth0 eth9; do ip link set "$port" down; ip link set "$port" master bond0; done
  ip link set bond0 up; ip link add vlan7 up link bond0 type vlan id 7; ip addr add 10.0.0.2/24 dev vlan7
  at admin ip link add vlan7 up link eth0 type vlan id 7; at admin ip addr add 10.0.0.1/24 dev vlan7
  ip route add default via 10.0.0.1
}
holds() { reaches admin 10.0.0.2 192.0.2.10; }
after() { untouched eth0 eth9 bond0 vlan7; managed eth1 eth2; healthy; }
run "$@"
