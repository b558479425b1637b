//! Generates scripts from seeds, runs them in real bash, and compares what they set with the import.
//!
//! The tools are shell functions that only record their arguments. Bash has an empty `PATH`, and its
//! copy of the script has a temporary folder in place of /sys, so nothing of this host is changed.

use crate::agent::config::Config;
use crate::script_import::{Import, Script};
use crate::types::text;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

const NICS: usize = 4;

/// `ask N` stands for anything that the host decides, and succeeds if that bit of `HOST` is set.
const STAND_INS: &str = r#"
record() { echo "${BASH_LINENO[1]} $*" >>"$LOG"; }
ip() { record "$3" mtu "$5"; }
ifconfig() { record "$1" mtu "$3"; }
mlnx_qos() { record "$2" "${3#--}" "$4"; }
cma_roce_tos() { record "eth${2#mlx5_}" tos "$4"; }
ibdev2netdev() { for n in 0 1 2 3; do echo "mlx5_$n port 1 ==> eth$n (Up)"; done; }
awk() { /usr/bin/awk "$@"; }
seq() { /usr/bin/seq "$@"; }
ask() { ((HOST >> $1 & 1)); }
"#;

const START: &str = "nic=eth0 mtu=1000 n=1 names='eth1 eth2' ports=(eth3 eth0)
declare -A sizes=([eth0]=2000 [eth1]=2001 [eth2]=2002 [eth3]=2003)";

#[derive(Clone, Copy, PartialEq)]
enum Decider {
    Script,
    Host,
}

struct Generator {
    rng: Rng,
    decider: Decider,
    functions: usize,
}

impl Generator {
    /// One of the choices, in which each `§name§` is generated in its turn.
    fn pick(&mut self, choices: &[&str], depth: usize) -> String {
        let mut text = String::new();
        for (place, part) in choices[self.rng.usize(..choices.len())]
            .split('§')
            .enumerate()
        {
            text += &match part {
                _ if place % 2 == 0 => part.into(),
                "digit" => self.rng.usize(..NICS).to_string(),
                "bit" => self.rng.usize(..2).to_string(),
                "nic" => self.nic(),
                "mtu" => self.mtu(),
                "list" => self.list(),
                "test" => self.test(),
                "set" => self.setting(),
                "body" => self.body(depth + 1),
                "function" if self.functions == 0 => ":".into(),
                "function" => format!("f{}", self.rng.usize(..self.functions)),
                other => panic!("{other}"),
            };
        }
        text
    }

    fn nic(&mut self) -> String {
        let choices = [
            "eth§digit§",
            "$nic",
            "\"$nic\"",
            "${nic}",
            "'eth'$((n % 4))",
            "${ports[§bit§]}",
            "${names%% *}",
            "${names##* }",
            "${other:-eth§digit§}",
            "$(echo $nic)",
            "${names:0:4}",
        ];
        self.pick(&choices, 0)
    }

    fn mtu(&mut self) -> String {
        let choices = [
            "420§digit§",
            "$mtu",
            "\"${mtu}\"",
            "$((1500 + n * 2))",
            "${sizes[$nic]}",
            "$((n > 1 ? 9000 : 0x1000))",
            "90${#ports[@]}",
            "`echo 300§digit§`",
            "${mtu/0/5}",
        ];
        self.pick(&choices, 0)
    }

    fn list(&mut self) -> String {
        let choices = [
            "§nic§ §nic§",
            "eth{1..3}",
            "eth{0,2}",
            "$names",
            "\"${ports[@]}\"",
            "${ports[*]:1}",
            "eth{3..0..2}",
            "$(ibdev2netdev | awk '{print $5}')",
        ];
        let count = choices.len() - usize::from(self.decider == Decider::Script);
        self.pick(&choices[..count], 0)
    }

    fn test(&mut self) -> String {
        if self.decider == Decider::Host && self.rng.bool() {
            return self.pick(&["ask §bit§", "! ask §bit§"], 0);
        }
        let choices = [
            "[ §nic§ = §nic§ ]",
            "[[ $nic == eth[12] ]]",
            "[[ $n -gt 1 && $nic != eth0 ]]",
            "((n % 2))",
            "test -z \"$names\"",
            "true",
            "! [ $mtu -lt 2000 -o $n -eq 2 ]",
        ];
        self.pick(&choices, 0)
    }

    fn setting(&mut self) -> String {
        let choices = [
            "ip link set §nic§ mtu §mtu§",
            "ifconfig §nic§ mtu §mtu§ >/dev/null 2>&1",
            "mlnx_qos -i §nic§ --pfc 0,0,0,§bit§,§bit§,0,0,0",
            "mlnx_qos -i §nic§ --cable_len $((n % 900 + 1))",
            "cma_roce_tos -d mlx5_§digit§ -t $((n % 64 << 2))",
            "echo 4§digit§ >/sys/class/net/§nic§/ecn/roce_np/cnp_dscp",
        ];
        self.pick(&choices, 0)
    }

    fn body(&mut self, depth: usize) -> String {
        let plain = [
            "§set§",
            "§set§",
            "§set§",
            "§set§",
            "nic=§nic§",
            "mtu=§mtu§",
            "n=$((n + 1))",
            "((n += 2))",
            "ports+=(§nic§)",
            "ports[§bit§]=§nic§",
            "names=§nic§' '§nic§",
            "§function§ §nic§ §mtu§",
            "§test§ && §set§",
            "§test§ || §set§",
            "# §set§",
            "§test§ && nic=§nic§ || mtu=§mtu§",
            "IFS=: read -r nic mtu <<<§nic§:§mtu§",
        ];
        let mut compound = vec![
            "for nic in §list§; do\n§body§\ndone",
            "for nic in §list§\ndo\n§test§ && continue\n§body§\ndone",
            "for nic in §list§; do\n§body§\nif §test§; then break; fi\n§set§\ndone",
            "for nic in §list§; do for n in 1 2; do\n§test§ || continue 2\n§body§\ndone\n§set§\ndone",
            "for n in $(seq 1 2); do\n§body§\ndone",
            "for ((n = 0; n < 3; n++)); do\n§set§\ndone",
            "n=0; until [ $n -ge 2 ]; do\n§set§\nlet n++\ndone",
            "printf '%s\\n' §list§ | while read nic; do\n§body§\ndone",
            "if §test§; then\n§body§\nfi",
            "if §test§; then\n§body§\nelif §test§; then\n§body§\nelse\n§body§\nfi",
            "case $nic in\neth0|eth3)\n§body§\n;;\n*1) §set§ ;;\n*)\n§body§\nesac",
            "(\n§body§\n§test§ && exit\n§set§\n)",
            "{\n§body§\n} >/dev/null",
        ];
        // The import assumes that no unknown result ends a script, so the host must decide nothing.
        if self.decider == Decider::Script {
            compound.push("(\nset -e\n§body§\n§set§\n)");
        }
        let mut lines = Vec::new();
        for _ in 0..self.rng.usize(1..4) {
            let nests = depth < 2 && self.rng.bool();
            lines.push(self.pick(if nests { &compound[..] } else { &plain }, depth));
        }
        // A body of comments alone is not valid.
        lines.join("\n") + "\n:"
    }

    fn script(&mut self) -> String {
        let mut script = format!("{START}\n");
        for number in 0..2 {
            let bodies = [
                "local nic=$1 mtu=$2\n§body§",
                "nic=$1; shift\n§test§ && return\nmtu=$1\n§body§",
                "local n=3\nip link set \"$1\" mtu \"$2\"\n§test§ || return 1\n§body§",
            ];
            script += &format!("f{number}() {{\n{}\n}}\n", self.pick(&bodies, 0));
            self.functions += 1;
        }
        script + &self.body(0) + "\n" + &self.body(0) + "\n"
    }
}

/// Each value by NIC and setting.
type Values = BTreeMap<(String, String), String>;

/// What the script leaves behind, and the last line that set each value.
fn run_in_bash(script: &str, host: u32) -> (Values, BTreeMap<(String, String), usize>) {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let notices = |nic| path(&format!("class/net/eth{nic}/ecn/roce_np"));
    for nic in 0..NICS {
        fs::create_dir_all(notices(nic)).unwrap();
    }
    fs::write(path("stand-ins"), STAND_INS).unwrap();
    fs::write(path("script"), script.replace("/sys/", "./")).unwrap();
    let output = Command::new("/bin/bash")
        .arg("script")
        .current_dir(&folder)
        .env_clear()
        .envs([
            ("PATH", "/nowhere"),
            ("BASH_ENV", "./stand-ins"),
            ("LOG", "log"),
        ])
        .env("HOST", host.to_string())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{script}");
    let (mut values, mut lines) = (Values::new(), BTreeMap::new());
    for call in fs::read_to_string(path("log")).unwrap_or_default().lines() {
        let [line, nic, setting, value] = call.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{call}\n{script}");
        };
        values.insert((nic.into(), setting.into()), value.into());
        lines.insert((nic.into(), setting.into()), line.parse().unwrap());
    }
    for nic in 0..NICS {
        if let Ok(value) = fs::read_to_string(notices(nic).join("cnp_dscp")) {
            values.insert(
                (format!("eth{nic}"), "cnp_dscp".into()),
                value.trim().into(),
            );
        }
    }
    (values, lines)
}

fn values_of(import: &Import) -> Values {
    let config = Config::parse(&import.draft.to_toml("").unwrap(), None).unwrap();
    let mut values = Values::new();
    for number in 0..NICS {
        let name = format!("eth{number}");
        let nic = config.for_nic(&[name.clone(), format!("mlx5_{number}")]);
        let mask = nic.qos.pfc.as_ref().map(|on| {
            let is_on = |priority| u8::from(on.iter().any(|one| one.byte() == priority));
            text::join((0..8).map(is_on), ",")
        });
        for (setting, value) in [
            ("mtu", nic.link.mtu.map(|mtu| mtu.to_string())),
            ("pfc", mask),
            (
                "cable_len",
                nic.qos.cable_length.map(|metres| metres.to_string()),
            ),
            ("tos", nic.qos.tos().map(|tos| tos.to_string())),
            (
                "cnp_dscp",
                nic.congestion.cnp_dscp.map(|dscp| dscp.to_string()),
            ),
        ] {
            values.extend(value.map(|value| ((name.clone(), setting.into()), value)));
        }
    }
    values
}

/// `SCRIPT_SEEDS` sets how many scripts each test generates.
fn generated(decider: Decider) -> impl Iterator<Item = (String, Import)> {
    let count = std::env::var("SCRIPT_SEEDS").map_or(150, |count| count.parse().unwrap());
    (0..count).map(move |seed| {
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            decider,
            functions: 0,
        };
        let text = generator.script() + &format!("# seed {seed}\n");
        let script = Script {
            name: "s".into(),
            text: text.clone(),
        };
        (text, Import::of(&[script]))
    })
}

#[test]
fn a_script_that_decides_everything_is_imported_exactly() {
    let mut compared = 0;
    for (script, import) in generated(Decider::Script) {
        let (set, _) = run_in_bash(&script, 0);
        let listed = &import.not_understood;
        assert_eq!(values_of(&import), set, "{script}\n{listed:#?}");
        compared += set.len();
    }
    assert!(compared > 150, "{compared}");
}

#[test]
fn on_any_host_what_is_imported_is_right_and_the_rest_is_listed() {
    let (mut held, mut left_out) = (0, 0);
    for (script, import) in generated(Decider::Host) {
        let imported = values_of(&import);
        for host in 0..4 {
            let (set, lines) = run_in_bash(&script, host);
            for (key, value) in &imported {
                assert_eq!(
                    set.get(key),
                    Some(value),
                    "{key:?} on host {host}\n{script}"
                );
                held += 1;
            }
            for key in set.keys().filter(|key| !imported.contains_key(key)) {
                let is_listed = import
                    .not_understood
                    .iter()
                    .any(|skipped| match lines.get(key) {
                        Some(line) => skipped.line == *line,
                        None => skipped.text.contains("cnp_dscp"),
                    });
                assert!(is_listed, "{key:?} on host {host}\n{script}");
                left_out += 1;
            }
        }
    }
    assert!(held > 150 && left_out > 150, "{held}, {left_out}");
}
