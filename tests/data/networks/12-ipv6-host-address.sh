#!/bin/bash
# Each rail has a /128, as DHCPv6 gives, so its gateway is on the link but in no subnet.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; fabric; roce eth1 eth2
  for n in 1 2; do
    wire eth$n 2001:db8:$n::2/128 fabric 2001:db8:$n::1/64
    ip route add 2001:db8:200::/48 via 2001:db8:$n::1 dev eth$n onlink metric 10$n
  done
}
holds() { reaches host 2001:db8:200::1 2001:db8:1::2; reaches host 2001:db8:200::1 2001:db8:2::2; }
after() { leaves 2001:db8:1::2 2001:db8:200::1 eth1; leaves 2001:db8:2::2 2001:db8:200::1 eth2; healthy; }
run "$@"
