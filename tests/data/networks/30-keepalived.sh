#!/bin/bash
# keepalived gives a rail a floating address, takes it to another machine, and brings it back.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; node standby; beside standby 198.18.1.3/24 fabric eth1; ip addr add 198.18.1.100/32 dev eth1; }
flows() { flow standby host 198.18.1.2; flow fabric host 198.18.1.2; }
events() {
  ip addr del 198.18.1.100/32 dev eth1; at standby ip addr add 198.18.1.100/32 dev standby; sleep 1
  reaches host 198.18.1.100 198.18.1.2
  at standby ip addr del 198.18.1.100/32 dev standby; ip addr add 198.18.1.100/32 dev eth1
}
holds() { reaches standby 198.18.1.100; reaches fabric 198.18.1.100; }
after() { managed eth1 eth2; healthy; }
run "$@"
