#!/bin/bash
# Rails get SLAAC and privacy addresses, and a default route, from router advertisements. A new prefix is announced later.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; fabric; roce eth1 eth2; sysctl -qw net.ipv6.conf.default.{accept_ra,use_tempaddr}=2
  for n in 1 2; do wire eth$n 198.18.$n.2/24 fabric 198.18.$n.1/24; at fabric ip addr add 2001:db8:$n::1/64 dev eth$n; done; sleep 1
  for n in 1 2; do at fabric python3 "$HERE/ra.py" eth$n 2001:db8:$n:: 1800; done
}
all6() { ip -o -6 addr show dev "$1" scope global | awk '{ sub("/.*", "", $4); print $4 }'; }
flows() { flow host fabric 2001:db8:200::1 "$(all6 eth2 | head -n 1)"; }
events() { at fabric ip addr add 2001:db8:9::1/64 dev eth1; at fabric python3 "$HERE/ra.py" eth1 2001:db8:9:: 1800; }
holds() { for a in $(all6 eth1) $(all6 eth2); do reaches host 2001:db8:200::1 "$a"; done; must "no privacy address" test "$(all6 eth2 | wc -l)" -ge 2; }
after() { for n in 1 2; do for a in $(all6 eth$n); do leaves "$a" 2001:db8:200::1 eth$n; done; done; managed eth1 eth2; healthy; }
run "$@"
