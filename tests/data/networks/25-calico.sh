#!/bin/bash
# Calico: proxy ARP on veths, a blackhole for the block, and BGP routes to other nodes over a rail. A second pod starts later.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
calico() { pod "$1" "$2" 169.254.1.1; sysctl -qw "net.ipv4.conf.v$1.proxy_arp=1" "net.ipv4.neigh.v$1.proxy_delay=0"; }
shape() {
  management; rails; dhcp_defaults; node other; calico a 10.244.1.5
  ip route add blackhole 10.244.1.0/26 proto bird
  beside other 198.18.1.3/24 fabric eth1; at other ip addr add 10.244.2.5/32 dev lo; at other ip route add 10.244.1.0/26 via 198.18.1.2
  ip route add 10.244.2.0/26 via 198.18.1.3 proto bird
}
flows() { flow a host 198.18.1.2; flow host other 10.244.2.5; flow a other 10.244.2.5; }
events() { calico b 10.244.1.6; }
holds() { reaches a 198.18.1.2; reaches a 198.18.2.2; reaches a 10.244.2.5; reaches host 10.244.2.5 198.18.1.2; }
later() { reaches b 198.18.2.2; reaches b 10.244.2.5; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
