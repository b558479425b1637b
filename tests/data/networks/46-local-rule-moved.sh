#!/bin/bash
# The rule for the local table is at 32765, where ifupdown2 and FRR's guide put it for VRFs. Programs on the host talk to each other by rail addresses.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() { management; rails; dhcp_defaults; ip rule add table local priority 32765; ip rule del priority 0; }
flows() { flow host host 198.18.1.2; flow fabric host 198.18.1.2; }
holds() { reaches host 198.18.1.2; reaches host 198.18.2.2 198.18.1.2; reaches fabric 198.18.1.2; reaches admin 10.0.0.2 192.0.2.10; }
after() { managed eth1 eth2; untouched eth0; healthy; }
run "$@"
