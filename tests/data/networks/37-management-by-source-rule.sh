#!/bin/bash
# The fast network has the default route. Management answers by a source rule, and its switch takes 1,500 bytes.
# shellcheck disable=SC2317,SC2086  # The library calls these functions by name, with plain words.
# shellcheck source=tests/data/networks/connections.sh
. "$(dirname "$0")/connections.sh"
shape() {
  office; rails; wire eth0 10.0.0.2/24 admin 10.0.0.1/24; at admin ip link set eth0 mtu 1500
  ip route add default via 10.0.0.1 table 100; ip rule add from 10.0.0.2 table 100 priority 100; ip route add default via 198.18.1.1
}
flows() { flow admin host 10.0.0.2 192.0.2.10; }
large() { at admin busybox ping -c2 -W1 -s 3000 -I 192.0.2.10 10.0.0.2; }
holds() { reaches admin 10.0.0.2 192.0.2.10; must "a 3,000-byte datagram from management gets no answer" large; }
after() { untouched eth0; managed_or_check_fails eth1; }
run "$@"
