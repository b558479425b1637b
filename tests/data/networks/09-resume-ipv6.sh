#!/bin/bash
# A rail with a static IPv6 address and route is paused and resumed. The kernel drops both when a link goes down.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
ipv6() { ip addr add 2001:db8:1::2/64 dev eth1; ip route add 2001:db8:200::/48 via 2001:db8:1::1; }
shape() { management; rails; at fabric ip addr add 2001:db8:1::1/64 dev eth1; ipv6; }
story() { agent port pause eth1; agent port resume; }
holds() { reaches fabric 2001:db8:1::2 2001:db8:200::1; reaches fabric 198.18.1.2; }
run "$@"
