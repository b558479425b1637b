set -eu
TOS=${TOS:-$((26 << 2 | 2))}
declare -a nics=(eth{1..4} "ens8")
tune() {
    local nic=$1 device=${2%%:*}
    ip link set dev "$nic" mtu 4200
    mlnx_qos -i "$nic" --trust dscp --pfc 0,0,0,1,0,0,0,0 --tsa ets,ets,ets,ets,ets,ets,strict,ets
    dcb pfc set dev "$nic" prio-pfc 3:on
    cma_roce_tos -d "$device" -t $TOS || return 1
    echo 1 >/sys/class/net/$nic/ecn/roce_rp/enable/3
    mlxreg -d "$device" --reg_name ROCE_ACCL --set "roce_adp_retrans_en=1" -y 2>/dev/null
}
for ((n = 0; n < ${#nics[@]}; n++)); do tune "${nics[n]}" "mlx5_$n:1"; done
ibdev2netdev | while read -r device _ _ _ nic _; do
    case $nic in eth0 | lo) continue ;; *) sysctl -w "net.ipv4.conf.$nic.arp_ignore=1" ;; esac
done
if [[ -d /sys/class/infiniband && $(ls /sys/class/net | grep -c eth) -gt 1 ]]; then
    cat <<END | tee /etc/sysctl.d/rdma.conf
net.ipv4.conf.all.rp_filter = `echo 2`
END
fi
