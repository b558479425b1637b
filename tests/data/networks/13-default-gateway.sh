#!/bin/bash
# Each rail has a default gateway, beside containers, storage, management and a guest that comes later.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() {
  management; rails; node container storage guest
  ip addr add 2001:db8:1::2/64 dev eth1; at fabric ip addr add 2001:db8:1::1/64 dev eth1
  wire docker0 172.17.0.1/16 container 172.17.0.2/16; at container ip route add default via 172.17.0.1
  ip addr add fd17::1/64 dev docker0; at container ip addr add fd17::2/64 dev docker0; at container ip route add default via fd17::1
  beside storage 198.18.1.254/24 fabric eth1; at storage ip addr add 203.0.113.5/32 dev lo
  ip route add 203.0.113.0/24 via 198.18.1.254
  at admin ip route add 198.18.1.2 via 10.0.0.2
}
config() { printf '[routing]\ngateway = "first-host"\ngateway6 = "first-host"\n'; }
story() {
  wire virbr0 192.168.122.1/24 guest 192.168.122.2/24; at guest ip route add default via 192.168.122.1
  ip route add 192.168.200.0/24 via 192.168.122.2
}
holds() {
  reaches container 198.18.1.2; reaches container 2001:db8:1::2
  reaches host 203.0.113.5 198.18.1.2; reaches admin 198.18.1.2
}
after() {
  leaves 198.18.1.2 198.18.200.1 eth1; rdma_leaves 198.18.1.2 198.18.2.9 eth1; leaves 2001:db8:1::2 2001:db8:200::1 eth1
  leaves 198.18.1.2 192.168.200.1 virbr0; reaches guest 198.18.1.2; healthy
}
run "$@"
