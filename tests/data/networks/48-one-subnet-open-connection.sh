#!/bin/bash
# NetworkManager has management and the rails in one subnet, at metrics 100 to 102, with RHEL's strict rp_filter. A neighbour is connected to a rail address.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  office; roce eth1 eth2; at admin ip link add lan up type bridge; at admin ip addr add 10.0.0.1/24 dev lan
  for n in 0 1 2; do
    wire eth$n - admin -; at admin ip link set eth$n master lan; sysctl -qw net.ipv4.conf.eth$n.rp_filter=1
    ip addr add 10.0.0.1$n/24 dev eth$n metric 10$n
  done
  ip route add default via 10.0.0.1 dev eth0 metric 100; node client; beside client 10.0.0.9/24 admin lan
}
flows() { flow client host 10.0.0.11; flow admin host 10.0.0.10 192.0.2.10; }
# The judge empties every ARP cache, which no real neighbour does, so look before it.
events() { sleep 1; flowing; must "the connection stood still for over 2 s" awk "{ exit \$2 > 2 }" /run/flow0; }
holds() { reaches client 10.0.0.10; reaches client 10.0.0.11; reaches client 10.0.0.12; reaches admin 10.0.0.10 192.0.2.10; }
after() { untouched eth0; managed eth1 eth2; leaves 10.0.0.12 10.0.0.9 eth2; healthy; }
run "$@"
