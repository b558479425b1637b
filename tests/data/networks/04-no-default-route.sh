#!/bin/bash
# An isolated cluster: management has a specific route, and there is no default route at all.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
shape() { office; rails; wire eth0 10.0.0.2/24 admin 10.0.0.1/24; ip route add 192.0.2.0/24 via 10.0.0.1; }
holds() { reaches admin 10.0.0.2 192.0.2.10; reaches host 198.18.1.1; }
after() { untouched eth0; managed_or_check_fails eth1; }
run "$@"
