#!/bin/bash
# A rail's DHCP client added a second default route at the same metric. The rail is paused and resumed.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() { management; rails; ip route append default via 198.18.1.1; }
config() { printf '[nics]\nmanagement = ["eth0"]\n'; }
story() { agent port pause eth1; agent port resume; }
holds() { reaches admin 10.0.0.2 192.0.2.10; reaches host 192.0.2.10; reaches host 198.18.1.1; }
after() { untouched eth0; }
run "$@"
