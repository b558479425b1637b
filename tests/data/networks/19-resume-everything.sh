#!/bin/bash
# A rail with routes of every kind, some of them ahead of another rail's, is paused and resumed.
# shellcheck disable=SC2317  # lib.sh calls these functions by name.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; sleep 1
  ip addr add 2001:db8:1::2/64 dev eth1; ip addr add 2001:db8:1::3/64 dev eth1 noprefixroute
  ip route add 172.20.0.0/16 via 198.18.1.1 proto static mtu 1400; ip route append 172.20.0.0/16 via 198.18.2.1
  ip route add 172.21.0.0/16 dev eth1 src 198.18.1.2; ip route add 172.22.0.0/16 via 172.21.0.1 table 55 metric 7
  ip route add 172.23.0.0/16 nexthop via 198.18.1.1 nexthop via 198.18.2.1
  ip route add 2001:db8:200::/48 via 2001:db8:1::1 src 2001:db8:1::3 table 55
  ip nexthop add id 1 via 198.18.1.1 dev eth1; ip nexthop add id 2 via 198.18.2.1 dev eth2
  ip nexthop add id 3 group 1/2; ip route add 172.24.0.0/16 nhid 1; ip route add 172.25.0.0/16 nhid 3
  ip neigh add 198.18.1.9 lladdr 02:00:00:00:00:09 dev eth1
}
everything() { ip -o addr show eth1 scope global; ip route show table all | grep -v 'table local\|^fe80'; ip nexthop; ip neigh show nud permanent; }
story() { everything >/run/everything; agent port pause eth1; agent port resume; }
is_as_before() { everything | diff /run/everything - >/run/difference; }
holds() { reaches host 198.18.1.1; }
after() { must "the resume is not exact" soon is_as_before; cat /run/difference; }
run "$@"
