//! Scripts of the kinds that sites have, each with its right answer.

use crate::agent::config::Config;
use crate::agent::config::tree::flattened;
use crate::script_import::{Import, Script};
use serde_json::Value;

fn import(texts: &[&str]) -> Import {
    let script = |text: &&str| Script {
        name: "s".into(),
        text: (*text).into(),
    };
    let import = Import::of(&texts.iter().map(script).collect::<Vec<_>>());
    Config::parse(&import.draft.to_toml("").unwrap(), None).unwrap();
    import
}

fn listed(import: &Import) -> Vec<usize> {
    let skipped = import.not_understood.iter();
    skipped.map(|skipped| skipped.line).collect()
}

/// The script gives exactly this configuration, in which a semicolon stands for a line end. Exactly
/// the lines that end in `#!` are listed.
#[track_caller]
fn assert_imports(script: &str, config: &str) {
    let values = |text: &str| flattened(&toml::from_str::<Value>(text).unwrap());
    let wanted = values(&format!("format = 1\n{}", config.replace(';', "\n")));
    let lines = (1..).zip(script.lines());
    let marked: Vec<_> = lines
        .filter(|line| line.1.ends_with("#!"))
        .map(|line| line.0)
        .collect();
    for script in [script.to_owned(), script.replace('\n', "\r\n")] {
        let import = import(&[&crate::sys::decode::text(script.as_bytes())]);
        let found = values(&import.draft.to_toml("").unwrap());
        let reasons = &import.not_understood;
        assert_eq!(
            (&found, &listed(&import)),
            (&wanted, &marked),
            "{reasons:#?}"
        );
    }
}

#[test]
fn a_loop_over_names_sets_only_those() {
    let script = "#!/bin/bash
        for port in rail0 rail1; do
          mlnx_qos -i $port --trust=dscp --pfc=0,0,0,1,0,0,0,0
          ip link set dev $port mtu 9000
        done";
    let rail = "{qos={trust='dscp',pfc=[3]},link.mtu=9000}";
    assert_imports(script, &format!("nic.rail0={rail};nic.rail1={rail}"));
}

#[test]
fn a_counter_that_starts_at_zero_does_not_end_a_script_under_set_e() {
    let script = "set -e
        nics=(rail0 rail1)
        for ((n = 0; n < ${#nics[@]}; n++)); do ip link set ${nics[n]} mtu 9000; done";
    assert_imports(script, "nic.rail0.link.mtu=9000;nic.rail1.link.mtu=9000");
}

#[test]
fn a_function_sets_the_nic_that_it_is_given() {
    let script = r#"make_lossless() {
          local port=$1
          mlnx_qos -i "$port" --trust dscp
          mlnx_qos -i "$port" --pfc 0,0,0,1,0,0,0,0
        }
        undo() {
          mlnx_qos -i "$1" --pfc 0,0,0,0,0,0,0,0 #!
        }
        make_lossless ens6f0"#;
    assert_imports(script, "nic.ens6f0.qos={trust='dscp',pfc=[3]}");
}

#[test]
fn prio_tc_alone_leaves_the_scheduling() {
    let script = "mlnx_qos -i eth2 --trust=dscp
        mlnx_qos -i eth2 --pfc=0,0,0,0,0,1,0,0
        mlnx_qos -i eth2 --prio_tc=1,0,2,3,4,5,6,7";
    let config = "[nic.eth2.qos];trust='dscp';pfc=[5];ets.prio_tc=[1,0,2,3,4,5,6,7]";
    assert_imports(script, config);
}

#[test]
fn scheduling_is_held_only_as_a_whole() {
    let script = "
        mlnx_qos -i eth1 -s ets,ets,ets,ets,ets,ets,strict,strict -t 10,0,0,90,0,0,0,0
        mlnx_qos -i eth2 --tcbw 10,0,0,90,0,0,0,0 #!
        mlnx_qos -i eth3 -s ets,ets,ets,ets,ets,ets,ets,ets -t 10,0,0,0,0,0,0,0 #!";
    let config = "[nic.eth1.qos.ets];prio_tc=[1,0,2,3,4,5,6,7];bandwidth=[10,0,0,90,0,0,0,0];\
                  tsa=['ets','ets','ets','ets','ets','ets','strict','strict']";
    assert_imports(script, config);
}

#[test]
fn dcqcn_keeps_every_priority_that_is_on_for_both_sides() {
    let script = "cma_roce_tos -d mlx5_0 -t 96
        echo 1 >/sys/class/net/eth2/ecn/roce_np/enable/3
        echo 1 >/sys/class/net/eth2/ecn/roce_rp/enable/3
        echo 1 >/sys/class/net/eth2/ecn/roce_np/enable/6
        echo 1 >/sys/class/net/eth2/ecn/roce_rp/enable/6
        echo 1 >/sys/class/net/eth2/ecn/roce_rp/enable/5 #!
        echo 0 >/sys/class/net/eth2/ecn/roce_rp/enable/0 #!";
    let config = "nic.mlx5_0.qos={dscp=24,ecn_bits=0};nic.eth2.congestion.priorities=[3,6]";
    assert_imports(script, config);
}

#[test]
fn the_last_value_wins() {
    let script = "mlnx_qos -i eth2 --pfc 0,0,0,0,0,0,0,0
        mlnx_qos -i eth2 --dscp2prio set,26,5
        mlnx_qos -i eth2 --trust pcp
        mlnx_qos -i eth2 --trust dscp
        mlnx_qos -i eth2 --pfc 0,0,0,1,0,0,0,0";
    assert_imports(script, "nic.eth2.qos={trust='dscp',pfc=[3]}");
}

#[test]
fn a_value_that_a_later_line_may_change_is_not_held() {
    for later in [
        "grep -q a /etc/b && mlnx_qos -i eth2 --pfc 0,0,0,1,0,0,0,0",
        "mlnx_qos -i $1 --pfc 0,0,0,1,0,0,0,0",
        "mlnx_qos -i eth2 --pfc $(cat /etc/b)",
        "mlnx_qos -i eth2 $OPTIONS",
        "dcb pfc set dev eth2 prio-pfc $1:on",
        "lldptool -T -i eth2 -V PFC enabled=3",
        "cat /etc/b | xargs -I{} mlnx_qos -i {} --pfc 0,0,0,1,0,0,0,0",
    ] {
        let off = "mlnx_qos -i eth2 --pfc 0,0,0,0,0,0,0,0";
        assert_imports(&format!("{off} #!\n{later} #!"), "");
    }
}

#[test]
fn a_loop_over_every_nic_sets_the_shared_values() {
    for start in [
        "for port in $(ibdev2netdev | cut -d' ' -f5); do",
        "for port in `ibdev2netdev | awk '{print $5}' | sort -u`; do",
        "ibdev2netdev | while read -r device _ _ _ port state; do",
        "ports=($(ibdev2netdev | awk '{ print $5 }')); for port in \"${ports[@]}\"; do",
        "mapfile -t all < <(ibdev2netdev | cut -d ' ' -f 5); for port in ${all[*]}; do",
        "for d in $(ibstat -l); do port=$(ibdev2netdev | grep -w $d | awk -F' ' '{print $5}')",
        "for d in /sys/class/infiniband/*; do port=$(ls $d/device/net | head -1)",
        "for d in $(ls /sys/class/infiniband/); do port=$(ibdev2netdev | grep $d | cut -d' ' -f5)",
    ] {
        let body = "mlnx_qos -i \"$port\" --trust dscp --pfc 0,0,0,1,0,0,0,0\ndone";
        assert_imports(&format!("{start}\n{body}"), "qos={trust='dscp',pfc=[3]}");
    }
}

#[test]
fn a_loop_over_some_nics_sets_none() {
    let all = "$(ibdev2netdev | awk '{print $5}')";
    for (start, end) in [
        (
            "for p in $(ibdev2netdev | grep Up | awk '{print $5}'); do",
            "done",
        ),
        (
            "for p in $(ibdev2netdev | head -4 | awk '{print $5}'); do",
            "done",
        ),
        (
            "for p in $(ibdev2netdev | awk '/Up/ {print $5}'); do",
            "done",
        ),
        ("for p in $(ibdev2netdev | awk '{print $1}'); do", "done"),
        ("for p in $(echo ALL | cut -d' ' -f1); do", "done"),
        ("for p in $(ls /sys/class/net); do", "done"),
        ("for p in \"$@\"; do", "done"),
        ("for p in ALL; do [ $p = eth0 ] && continue", "done"),
        ("for p in ALL; do", "break; done"),
        ("for p in ALL; do", "grep -q a b && exit; done"),
        (
            "n=0; for p in ALL; do n=$((n + 1)); if [ $n -lt 3 ]; then",
            "fi; done",
        ),
        ("for p in ALL; do :; done", ""),
        ("a=(ALL); p=${a[0]}", ""),
        ("p=ALL", ""),
        ("while read p; do", "done </etc/rails"),
        ("p=eth1; . /etc/rails", ""),
    ] {
        let listed = if start.contains(" . ") { "#!" } else { "" };
        let start = start.replace("ALL", all);
        assert_imports(
            &format!("{start} {listed}\nip link set $p mtu 9000 #!\n{end}"),
            "",
        );
    }
}

#[test]
fn a_glob_or_a_drivers_name_becomes_a_pattern() {
    let script = "for dev in $(ls /sys/class/infiniband/ | grep mlx5); do
          echo 106 | sudo tee /sys/class/infiniband/$dev/tc/1/traffic_class >/dev/null
          cma_roce_mode -d $dev -p 1 -m 2
        done
        for path in /sys/class/net/ens*np0; do ifconfig ${path##*/} mtu 4200 up; done";
    let config = "nic.'mlx5*'.qos={dscp=26,ecn_bits=2};nic.'ens*np0'.link.mtu=4200";
    assert_imports(script, config);
}

#[test]
fn one_nic_can_differ_from_the_rest_only_afterwards() {
    let every = "for p in $(ibdev2netdev | cut -d' ' -f5); do ip link set $p mtu 9000; done";
    let one = "ip link set eth1 mtu 4200";
    assert_imports(
        &format!("{every}\n{one}"),
        "link.mtu=9000;nic.eth1.link.mtu=4200",
    );
    assert_imports(&format!("{one} #!\n{every}"), "link.mtu=9000");
    assert_imports(&format!("{every} #!\ngrep a b && {one} #!"), "");
}

#[test]
fn loading_a_module_is_listed() {
    assert_imports("modprobe nvidia-peermem #!\nmodprobe -r mlx5_ib #!", "");
}

#[test]
fn the_usual_guards_cast_no_doubt() {
    let script = r#"set -euo pipefail
        die() { echo "$*" >&2; exit 1; }
        [ "$(id -u)" -eq 0 ] || die "run as root"
        command -v mlnx_qos >/dev/null 2>&1 || die "no mlnx_qos"
        [ -d /sys/class/net/ens1 ] || die "no NIC"
        modprobe -n rdma_cm
        PORTS="${PORTS:-ens1}"
        for port in $PORTS; do
          if [ ! -d "/sys/class/net/$port" ]; then continue; fi
          device=$(ls /sys/class/net/$port/device/infiniband/)
          pci=$(basename $(readlink /sys/class/net/$port/device))
          if ! /usr/bin/mlnx_qos -i $port --trust=dscp; then continue; fi
          sudo sh -c "echo $((26 << 2 | 2)) > /sys/class/infiniband/$device/tc/1/traffic_class"
          if [[ $? != 0 ]]; then die failed; fi
          for side in rp np; do
            for i in {2..3}; do echo 1 > /sys/class/net/$port/ecn/roce_${side}/enable/${i}; done
          done
          mlxreg -d $pci --reg_name ROCE_ACCL \
            --set roce_adp_retrans_en=0x1,roce_slow_restart_en=0x0 --yes
          echo 46 >/sys/kernel/debug/mlx5/$pci/cc_params/np_cnp_dscp
          mlnx_qos -i $port; ethtool -S $port | grep prio3
        done"#;
    let config = "[nic.ens1];qos={trust='dscp',dscp=26,ecn_bits=2};\
                  congestion={priorities=[2,3],cnp_dscp=46};\
                  roce_accl={roce_adp_retrans_en=true,roce_slow_restart_en=false}";
    assert_imports(script, config);
}

#[test]
fn a_branch_that_the_host_decides_is_listed() {
    let script = r#"ip link set eth1 mtu 4200
        if [ -d /sys/class/net/bond0 ]; then mtu=9000; else mtu=1500; fi
        ip link set eth2 mtu $mtu #!
        case "$1" in
          start) mlnx_qos -i eth1 --trust dscp ;; #!
          *) mlnx_qos -i eth1 --trust pcp ;; #!
        esac
        [ "$(hostname)" = gpu01 ] || exit 0
        ip link set eth3 mtu 9000 #!"#;
    assert_imports(script, "nic.eth1.link.mtu=4200");
}

#[test]
fn dcb_is_read_priority_by_priority() {
    let script = "dcb pfc set dev eth1 prio-pfc all:off 3:on
        dcb pfc set dev eth1 prio-pfc 4:on
        dcb app add dev eth1 dscp-prio 26:3 48:6
        dcb app add dev eth1 dgram-port-prio 4791:3 #!
        dcb ets set dev eth1 tc-tsa all:strict 0:ets 1:ets tc-bw 0:40 1:60 prio-tc all:0 3:1
        dcb pfc set dev eth2 prio-pfc 3:off #!
        dcb ets set dev eth2 prio-tc 3:1 #!
        dcb pfc show dev eth1";
    let config = "[nic.eth1.qos];pfc=[3,4];dscp_map={26=3,48=6};ets.prio_tc=[0,0,0,1,0,0,0,0];\
                  ets.bandwidth=[40,60,0,0,0,0,0,0];\
                  ets.tsa=['ets','ets','strict','strict','strict','strict','strict','strict']";
    assert_imports(script, config);
}

#[test]
fn what_is_not_read_is_listed() {
    let script = r#"ip link set eth1 up mtu 9000 txqueuelen 5000 #!
        sudo niccli -i 1 set_pfc enabled=3 #!
        bnxtqos -dev=eth1 set_apptlv app=3,5,26 #!
        nicctl update qos pfc --priority 3 --no-drop enable #!
        for i in {0..7}; do hccn_tool -i $i -pfc -s bitmap 0,0,0,0,1,0,0,0; done #!
        /opt/vendor/tune --fast #!
        echo 1 > /sys/kernel/config/bnxt_re/bnxt_re0/ports/1/cc/apply #!
        mlxconfig -y -d 3b:00.0 set ROCE_CC_PRIO_MASK_P1=8 #!
        mlxreg -d 3b:00.0 --reg_name ROCE_ACCL --set roce_tx_window_en=1 #!
        ethtool -A eth1 rx off tx off #!
        tc qdisc add dev eth1 root prio #!
        ip rule add from 10.1.0.2 table 101 #!
        sysctl -w net.ipv4.tcp_ecn=1 #!
        ssh gpu02 "mlnx_qos -i eth1 --trust dscp" #!
        ip netns exec pod ip link set eth1 mtu 1500 #!
        cma_roce_mode -d mlx5_0 -m 2 #!
        cma_roce_tos -d mlx5_1 -p 2 -t 106 #!
        mlnx_qos -i eth2 --pfc 0,0,1 --trust dscp #!
        ip link set eth3 mtu 70000 #!
        run() { "$@"; } #!
        run niccli -i 2 set_pfc enabled=3 #!
        cat >/etc/rc.local <<END #!
        mlnx_qos -i eth4 --trust dscp
END
        echo "setting the mtu with mlnx_qos" # ip link set eth5 mtu 9000"#;
    assert_imports(script, "nic.eth1.link.mtu=9000");
}

#[test]
fn sysctl_and_files_are_read_in_their_usual_spellings() {
    let script = "sysctl -qw net.ipv4.conf.all.arp_ignore=2 net.ipv4.conf.eth1/100.rp_filter=2
        sysctl net/ipv4/conf/eth1/accept_local=1
        sysctl -w net.ipv4.conf.default.arp_announce=2 #!
        cd /sys/class/net/eth1/ecn
        printf '%d\\n' 48 >roce_np/cnp_dscp
        sudo tee roce_np/cnp_802p_prio <<<6
        echo -n 50 >>roce_rp/rpg_ai_rate";
    let config = "arp.ignore=2;nic.'eth1.100'.arp.rp_filter=2;[nic.eth1];arp.accept_local=true;\
                  congestion={cnp_dscp=48,cnp_priority=6,dcqcn.rpg_ai_rate=50}";
    assert_imports(script, config);
}

#[test]
fn the_larger_of_two_arp_settings_counts() {
    let set = |nic, value| format!("sysctl -w net.ipv4.conf.{nic}.arp_ignore={value}");
    let script = format!("{}\n{}", set("eth1", 2), set("all", 1));
    assert_imports(&script, "arp.ignore=1;nic.eth1.arp.ignore=2");
    assert_imports(&format!("{} #!\n{} #!", set("all", 2), set("eth1", 0)), "");
}

#[test]
fn two_traffic_classes_for_one_nic_are_listed() {
    let script = "cma_roce_tos -d mlx5_0 -t 106 #!
        echo 160 >/sys/class/infiniband/mlx5_0/tc/1/traffic_class #!";
    assert_imports(script, "");
}

#[test]
fn scripts_that_disagree_set_nothing() {
    let import = import(&["ip link set eth1 mtu 4200", "\nip link set eth1 mtu 9000"]);
    assert!(import.draft.is_empty());
    assert_eq!(listed(&import), [1, 2]);
}

#[test]
fn a_script_that_repeats_its_work_for_ever_is_read() {
    let script = "while true; do ip link set eth1 mtu 9000; sleep 60; done
        ip link set eth1 mtu 1500 #!";
    assert_imports(script, "nic.eth1.link.mtu=9000");
}

#[test]
fn a_loop_too_long_to_follow_is_listed() {
    for start in [
        "for i in {1..999999999999}",
        "for i in $(seq 1 99999999)",
        "for i in {0..9}{0..9}{0..9}{0..9}{0..9}{0..9}{0..9}{0..9}",
        "for ((n = 0; n < 99999999; n++, i = n))",
    ] {
        let script =
            format!("ifconfig eth1 mtu 4200\n{start}; do cma_roce_tos -d d -t $i; done #!");
        assert_imports(&script, "nic.eth1.link.mtu=4200");
    }
}

#[test]
fn a_script_that_cannot_be_followed_gives_nothing_and_says_why() {
    let deep = |open: &str| open.repeat(100_000);
    for (rest, cause) in [
        ("if true; then".into(), "`fi` is missing"),
        ("echo it's".into(), "quote is not closed"),
        ("f() { f; }; f".into(), "nest too deeply"),
        (
            "f() { echo \"${a:-\"$(f)\"}\"; }; f".into(),
            "nest too deeply",
        ),
        ("a='eval $a'; eval $a".into(), "nest too deeply"),
        ("a=x; while :; do a=$a$a; done".into(), "too many steps"),
        (
            format!(
                "{}:{}",
                "for a in {1..999}; do ".repeat(4),
                "; done".repeat(4)
            ),
            "too many steps",
        ),
        (deep("( "), "nests more than"),
        (deep("$("), "nests more than"),
        (deep("\"${a:-"), "nests more than"),
        (deep("f() "), "nests more than"),
        (
            format!("if a; then b; {}", deep("elif a; then b; ")),
            "nests more than",
        ),
    ] {
        let import = import(&[&format!("ip link set eth1 mtu 9000\n{rest}\n")]);
        assert!(import.draft.is_empty(), "{cause}");
        assert_eq!(listed(&import), [1, 2], "{cause}");
        let reason = &import.not_understood[1].reason;
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn nics_beyond_a_configurations_limit_are_listed() {
    let line = |number| format!("ip link set eth{number} mtu 9000\n");
    let import = import(&[&(1..=1026).map(line).collect::<String>()]);
    assert_eq!(
        (import.draft.nics.len(), listed(&import)),
        (1024, vec![1025, 1026])
    );
}

const SCRIPT_LIKE: &str = concat!(
    r"((mlnx_qos -i a|ip link set a|echo|sysctl|A=|\$A|\$\{A|mtu 900|--pfc|>|/sys/class/net/a/mtu",
    r#"|1|é|"|\\|;|\n|\}|\{|\(|\)|\$\(|\[|\]|<<|,|\.\.|#|%|/|:|\*|\||&&|read|set|shift|unset) ?){0,12}"#
);

proptest::proptest! {
    #[test]
    fn any_text_gives_a_valid_file_and_blames_only_its_own_lines(script in SCRIPT_LIKE) {
        for line in listed(&import(&[&script])) {
            proptest::prop_assert!((1..=script.lines().count()).contains(&line));
        }
    }
}
