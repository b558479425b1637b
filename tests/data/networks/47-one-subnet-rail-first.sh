#!/bin/bash
# Management and the rails share a subnet, with RHEL's strict rp_filter. A rail came up first, so the subnet's first route is that rail's.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  office; roce eth1 eth2; at admin ip link add lan up type bridge; at admin ip addr add 10.0.0.1/24 dev lan
  for n in 1 2 0; do wire eth$n 10.0.0.1$n/24 admin -; at admin ip link set eth$n master lan; sysctl -qw net.ipv4.conf.eth$n.rp_filter=1; done
  ip route add default via 10.0.0.1 dev eth0; node monitor; beside monitor 10.0.0.9/24 admin lan
}
flows() { flow monitor host 10.0.0.10; }
holds() { reaches monitor 10.0.0.10; reaches monitor 10.0.0.11; reaches monitor 10.0.0.12; }
after() { untouched eth0; managed_or_check_fails eth1; }
run "$@"
