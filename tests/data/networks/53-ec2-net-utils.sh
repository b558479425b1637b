#!/bin/bash
# amazon-ec2-net-utils gives each rail a table and a rule at 10000 and up. The VPC CNI starts after the agent, with a pod behind a rail. Then one rail's rule is taken away and put back.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  management; rails
  for n in 1 2; do
    ip route add default via 198.18.$n.1 metric 51$((2 + n)); ip route add default via 198.18.$n.1 table 1000$n
    ip route add 198.18.$n.0/24 dev eth$n table 1000$n; ip rule add from 198.18.$n.2 table 1000$n priority 1000$n
  done
}
flows() { flow host fabric 198.18.200.1 198.18.1.2; flow host fabric 198.18.200.1 198.18.2.2; }
events() {
  pod a 198.18.1.70 169.254.1.1; at a ip neigh add 169.254.1.1 lladdr "$(</sys/class/net/va/address)" dev va nud permanent
  at fabric ip route add 198.18.1.70 via 198.18.1.2
  ip route add 198.18.1.1 dev eth1 table 2; ip route add default via 198.18.1.1 table 2
  ip rule add to 198.18.1.70 table main priority 512; ip rule add fwmark 0x80/0x80 table main priority 1024
  ip rule add from 198.18.1.70 table 2 priority 1536
  ip rule del priority 10001; sleep 1; ip rule add from 198.18.1.2 table 10001 priority 10001
}
holds() { reaches host 198.18.200.1 198.18.1.2; reaches host 198.18.200.1 198.18.2.2; reaches admin 10.0.0.2 192.0.2.10; }
later() { reaches a 198.18.1.2; reaches a 198.18.2.2; reaches a 198.18.200.1; }
after() { managed eth1 eth2; untouched eth0; for n in 1 2; do leaves 198.18.$n.2 198.18.200.1 eth$n; done; healthy; }
run "$@"
