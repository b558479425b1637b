#!/bin/bash
# kube-proxy (IPVS, strictARP) or an LVS real server starts after the agent: it sets arp_ignore once, then takes a shared address that another machine announces.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; node client; beside client 10.0.0.9/24 admin eth0; }
flows() { flow admin host 10.0.0.2; }
# lo stands for kube-ipvs0, as this kernel may have no dummy driver. The agent treats both alike.
events() { sysctl -qw net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2; ip addr add 10.0.0.100/32 dev lo; sleep 1; }
holds() { reaches admin 10.0.0.2 192.0.2.10; }
after() { must "the host answers ARP for the load balancer's address (arp_ignore is $(sysctl -n net.ipv4.conf.all.arp_ignore))" no_arp admin eth0 10.0.0.100; managed eth1 eth2; }
run "$@"
