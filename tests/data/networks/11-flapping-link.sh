#!/bin/bash
# A rail goes down and up 15 times in a few seconds, and then stays up.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() { management; rails; }
config() { printf '[routing]\ngateway = "first-host"\n'; }
flap() { for _ in $(seq 15); do ip link set eth1 down; sleep 0.1; ip link set eth1 up; sleep 0.25; done; }
story() { flap; }
holds() { reaches admin 10.0.0.2 192.0.2.10; }
after() { leaves 198.18.1.2 198.18.200.1 eth1; reaches host 198.18.200.1 198.18.1.2; healthy; }
run "$@"
