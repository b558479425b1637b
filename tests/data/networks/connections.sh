# shellcheck shell=bash
# Adds to lib.sh: long-lived TCP connections, a restart of the service, and `uninstall --restore`.
# A shape may define `flows`, which opens the connections, and `events`, what the world does after the install.
# shellcheck source=tests/data/networks/lib.sh
. "$(dirname "$0")/lib.sh"
HERE=$(dirname "$0") FLOWS=()
# Where the kernel has soft RoCE, the devices are real, as the agent then asks the kernel about their jobs.
[[ ! -d /sys/module/rdma_rxe ]] || roce() { local i; for i; do ROCE+=("$i"); done; }
ROCE=()
soft_roce() { local i; for i in "${ROCE[@]}"; do rdma link add "mlx5_${i//[!0-9]/}" type rxe netdev "$i"; done; }
# flow CLIENT SERVER ADDRESS [SOURCE [PORT_TO_DIAL]]
flow() {
  local n=${#FLOWS[@]}
  FLOWS+=("TCP from $1${4:+ ($4)} to $3")
  at "$2" python3 "$HERE/tcp.py" serve $((7000 + n)) >/dev/null 2>&1 &
  at "$1" python3 "$HERE/tcp.py" talk "$3" "${5:-$((7000 + n))}" "${4:-}" "/run/flow$n" >/dev/null 2>&1 &
}
moves() { local was _; was=$(cat "$1"); for _ in $(seq 80); do sleep 0.1; [[ $(cat "$1") == "$was" ]] || return 0; done; return 1; }
flowing() { local n; for n in "${!FLOWS[@]}"; do must "${FLOWS[n]} has stalled" moves "/run/flow$n"; done; }
# DHCP on each rail offers a router, so each has a default route behind management's.
dhcp_defaults() { ip route add default via 198.18.1.1 metric 201; ip route add default via 198.18.2.1 metric 202; }
# pod NAME ADDRESS GATEWAY: a veth with no address on the host's side, and a host route.
pod() {
  node "$1"; wire "v$1" - "$1" "$2/32"; ip route add "$2" dev "v$1"
  at "$1" ip route add "$3" dev "v$1"; at "$1" ip route add default via "$3"
}
silent() { ! pings "$@"; }
no_arp() { ! at "$1" busybox arping -c1 -w1 -I "$2" "$3"; }
soon() { local _; for _ in $(seq 80); do "$@" && return; sleep 0.1; done; return 1; }
nothing_of_ours() { ! { rules; ip route show table all; ip -6 route show table all; } | grep -E '(lookup|table) 7[0-2][0-9][0-9]\b'; }
flows() { :; }
events() { :; }
story() { events; }
# What must be true from the events on, also once the agent is gone.
later() { :; }
# A pattern for lines of the inventory that the events themselves take away.
GONE='^$'
full() { PHASE=$1; [[ $1 == removed ]] || after; judge "$1"; later; flowing; nothing_lost; }
run() {
  AGENT=${1:?give the path of rdma-agent}
  [[ -z $(ip -o addr show scope global) && -z $(ip route) ]] || { echo "refused: this host has a network of its own"; exit 2; }
  trap 'echo "cannot build the shape: $BASH_COMMAND"; exit 2' ERR; set -E
  plain host; shape; soft_roce
  set +E; trap - ERR
  flows; judge before; flowing; ((BROKEN == 0)) || exit 2
  rules >/run/rules.before; inventory | grep -vE "$GONE" >/run/inventory.before
  PHASE=after
  { config; printf '[link]\nmtu = %s\n' $MTU; } >/run/shape.toml
  agent install --config /run/shape.toml; sleep 0.3; story; sleep 1
  full after
  ((BROKEN == 0)) || { "$AGENT" check >/dev/null 2>&1; echo "after: (check exits $?)"; }
  systemctl restart rdma_agent; sleep 1; full restarted
  PHASE=removed; agent uninstall --restore; full removed
  must "rules or routes of the agent are left" nothing_of_ours
  exit $BROKEN
}
