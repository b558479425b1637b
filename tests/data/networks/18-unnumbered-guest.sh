#!/bin/bash
# A guest arrives after the agent, on a link with no address, and has the host's address as its gateway.
# shellcheck disable=SC2317  # lib.sh calls these functions by name.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() { management; rails; node guest; }
story() { wire tap0 - guest 10.9.0.5/32; ip route add 10.9.0.5 dev tap0; at guest ip route add default via 10.0.0.2 dev tap0 onlink; }
ignores() { [[ $(<"/proc/sys/net/ipv4/conf/$1/arp_ignore") == "$2" ]]; }
said() { "$AGENT" check | grep -q "rails alone"; }
holds() { reaches admin 10.0.0.2 192.0.2.10; }
after() {
  must "arp_ignore is still host-wide" soon ignores all 0; must "the rail lost arp_ignore" soon ignores eth1 1
  reaches guest 10.0.0.2; must "it is not said" said; healthy
}
run "$@"
