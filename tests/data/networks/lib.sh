# shellcheck shell=bash
# Sourced by every shape; README.md describes the format. Run only in a throw-away host.
set -u
NODES=() BROKEN=0 MTU=4200

# --- Building. `host` is this machine; any other node is a network namespace that forwards.
at() { local node=$1; shift; if [[ $node == host ]]; then "$@"; else nsenter --net="/run/netns/$node" "$@"; fi; }
plain() { at "$1" sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0 \
  net.ipv4.conf.{all,default}.{rp_filter,arp_ignore,arp_announce}=0; }
node() { local n; for n; do ip netns add "$n"; plain "$n"; at "$n" ip link set lo up; NODES+=("$n"); done; }
# wire IFACE ADDRESS NODE ITS_ADDRESS: a cable from the host, with one name at both ends. `-` is no address.
wire() {
  ip link add "$1" up type veth peer name "$1" mtu 9000 netns "$3"; at "$3" ip link set "$1" up
  [[ $2 == - ]] || ip addr add "$2" dev "$1"
  [[ $4 == - ]] || at "$3" ip addr add "$4" dev "$1"
}
# beside NODE ADDRESS OTHER IFACE: puts NODE on the segment where OTHER has IFACE.
beside() {
  at "$3" ip link add link "$4" name "$1" netns "$1" type macvlan mode bridge
  at "$1" ip link set "$1" up; at "$1" ip addr add "$2" dev "$1"
}
# roce IFACE...: gives each an RDMA device in sysfs.
roce() {
  local class iface dir
  if [[ ! -d /run/class ]]; then
    mkdir -p /run/class/infiniband
    for class in net dmi; do [[ ! -d /sys/class/$class ]] || mount --bind "/sys/class/$class" "$(mkdir "/run/class/$class"; echo "/run/class/$class")"; done
    mount --rbind /run/class /sys/class
  fi
  for iface; do
    dir=/run/class/infiniband/mlx5_${iface//[!0-9]/}
    mkdir -p "$dir/ports/1" "$dir/device/net/$iface"
    echo Ethernet >"$dir/ports/1/link_layer"; echo '4: ACTIVE' >"$dir/ports/1/state"
  done
}
# eth0 leads to `admin`, whose workstation is 192.0.2.10. It is a RoCE-capable card, as management NICs often are.
office() { node admin; at admin ip addr add 192.0.2.10/32 dev lo; roce eth0; }
management() { office; wire eth0 10.0.0.2/24 admin 10.0.0.1/24; ip route add default via 10.0.0.1; }
# Rails lead to `fabric`, behind which a peer has 198.18.200.1 and 2001:db8:200::1.
fabric() { node fabric; at fabric ip addr add 198.18.200.1/32 dev lo; at fabric ip addr add 2001:db8:200::1/128 dev lo; }
rails() { local n; fabric; for n in 1 2; do wire eth$n 198.18.$n.2/24 fabric 198.18.$n.1/24; roce eth$n; done; }
needs() { "$@" 2>/dev/null || { echo "skipped: this kernel cannot: $*"; exit 77; }; }

# --- Expecting.
must() { local what=$1; shift; "$@" >/dev/null 2>&1 || { echo "$PHASE: $what"; BROKEN=1; }; }
soon() { local _; for _ in $(seq 30); do "$@" && return; sleep 0.1; done; return 1; }
pings() { at "$1" busybox ping -c1 -W1 ${3:+-I "$3"} "$2" || at "$1" busybox ping -c1 -W1 ${3:+-I "$3"} "$2"; }
goes() { ip route get "$2" from "$1" | grep -q "${4:+via $4 }dev $3 "; }
mtu_is() { [[ $(<"/sys/class/net/$1/mtu") == "$2" ]]; }
rules() { ip -4 rule; ip -6 rule; }
rules_for() { local a; for a in $(ip -o addr show dev "$1" | awk '{ sub("/.*", "", $4); print $4 }'); do rules | grep -F "from $a " || true; done; }
no_new_rule() { ! rules_for "$1" | grep -qvxFf /run/rules.before; }
passes() { "$AGENT" check; }
is_set_or_said() { mtu_is "$1" $MTU || ! "$AGENT" check; }

# reaches NODE ADDRESS [SOURCE]
reaches() { must "$1 cannot reach $2${3:+ from $3}" pings "$@"; }
# leaves SOURCE DESTINATION IFACE [GATEWAY]
leaves() { must "traffic from $1 to $2 does not leave by $3${4:+ via $4}" soon goes "$@"; }
# rdma_leaves SOURCE DESTINATION IFACE: RDMA's lookups name the interface. Without a route, the kernel would take the peer for a neighbour.
goes_by_gateway() { ip route get "$2" from "$1" oif "$3" | grep -q "via .* dev $3 "; }
rdma_leaves() { must "RDMA from $1 to $2 does not leave by the gateway of $3" soon goes_by_gateway "$@"; }
managed() { local i; for i; do must "$i did not get its MTU" soon mtu_is "$i" $MTU; done; }
managed_or_check_fails() { must "$1 is not set up, yet check exits 0" is_set_or_said "$1"; }
untouched() { local i; for i; do must "$i was given an MTU" mtu_is "$i" 1500; must "$i was given a rule" no_new_rule "$i"; done; }
healthy() { must "check fails" soon passes; }

# Everything that was there before has to stay, apart from who is named as a route's maker.
inventory() {
  rules
  ip -o addr show scope global | awk '{ print "address", $4, "on", $2 }'
  { ip -o -4 route show table all; ip -o -6 route show table all; } | grep -vE 'table local|^fe80::/64' |
    sed -E 's/ (proto [a-z0-9]+|onlink|linkdown|pref medium|expires [0-9]+sec)//g; s/[[:space:]\\]+/ /g; s/ $//'
}
nothing_lost() { local line; while read -r line; do must "lost: $line" false; done < <(grep -vxFf <(inventory) /run/inventory.before); }

# --- What a shape may replace.
config() { :; }
story() { :; }
after() { :; }
agent() { must "rdma-agent $* failed" "$AGENT" "$@"; }
# reconfigure: the new configuration, less the MTU, comes on stdin.
reconfigure() { { cat; printf '[link]\nmtu = %s\n' $MTU; } >/etc/rdma-agent/config.toml; systemctl reload rdma_agent; sleep 1; }

judge() { local n; PHASE=$1; for n in host "${NODES[@]}"; do at "$n" ip neigh flush all; done; holds; }
run() {
  AGENT=${1:?give the path of rdma-agent}
  [[ -z $(ip -o addr show scope global) && -z $(ip route) ]] || { echo "refused: this host has a network of its own"; exit 2; }
  trap 'echo "cannot build the shape: $BASH_COMMAND"; exit 2' ERR; set -E
  plain host; shape
  set +E; trap - ERR
  judge before; ((BROKEN == 0)) || exit 2
  rules >/run/rules.before; inventory >/run/inventory.before
  PHASE=after
  { config; printf '[link]\nmtu = %s\n' $MTU; } >/run/shape.toml
  agent install --config /run/shape.toml; sleep 0.3; story
  after; judge after; nothing_lost
  exit $BROKEN
}
