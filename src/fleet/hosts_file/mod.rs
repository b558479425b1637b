//! Finds the hosts in the text of a file: a list, a table or an Ansible inventory. It does no I/O.

mod aligned;
mod ansible;
mod column;
mod list;
mod spreadsheet;

use super::hostlist::Names;
use crate::types::{Error, Result, text};
use column::Wanted;

pub const MAX_FILE: u64 = 64 << 20;
/// Each host may be there several times, but every line costs time.
const MAX_LINES: usize = 4_000_000;

fn read(text: &str, column: Option<&str>, names: &mut Names) -> Result<()> {
    if text.lines().nth(MAX_LINES).is_some() {
        let error = Error::usage(format!("it has more than {MAX_LINES} lines"));
        return Err(error.hint("audit the fleet in parts"));
    }
    // These come first, since a group's name could pass for a column's title.
    if ansible::is_yaml(text) {
        return ansible::read_yaml(text, column, names);
    }
    if ansible::is_ini(text) {
        return ansible::read_ini(text, column, names);
    }
    let wanted = Wanted::new(column);
    if let Some(layout) = spreadsheet::SeparatedTable::find(text, &wanted) {
        return layout.read(text, names);
    }
    if let Some(layout) = aligned::AlignedTable::find(text, &wanted) {
        return layout.read(text, names);
    }
    let Some(column) = column else {
        return list::read(text, names);
    };
    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let beginning = text::printable(&format!("{first_line:.120}"));
    let error = Error::usage(format!("it has no column {column}"));
    Err(error.hint(format!(
        "give its number instead; the file begins: {beginning}"
    )))
}

/// Each host once. `name` is the file's, for messages. `column` is a title, a number from 1, or a
/// variable of an inventory.
pub fn parse(name: &str, text: &str, column: Option<&str>) -> Result<Vec<String>> {
    let mut names = Names::default();
    // A terminal's colours come along when its output is saved.
    let text = match text.contains('\x1b') {
        true => console::strip_ansi_codes(text),
        false => text.into(),
    };
    if let Err(error) = read(&text, column, &mut names) {
        let separator = if error.message.starts_with("line ") {
            ","
        } else {
            ":"
        };
        let message = format!("{name}{separator} {}", error.message);
        return Err(Error { message, ..error });
    }
    Ok(names.into_vec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::hostlist;
    use crate::sys::decode;

    fn folded(text: &str, column: Option<&str>) -> String {
        let hosts = parse("f", text, column).unwrap_or_else(|error| panic!("{error} in {text}"));
        let folded = hostlist::fold(hosts.iter().map(String::as_str));
        let mut again = Vec::new();
        hostlist::expand_into(&mut again, &folded).unwrap();
        assert_eq!(again.len(), hosts.len());
        folded
    }

    #[test]
    fn files_as_people_save_them_read_alike() {
        for text in [
            "gpu01\ngpu02\n",
            "# rack 1\r\n\r\n gpu01, \r\n\"gpu02\" # spare\r\n",
            "gpu[01-02]",
            "gpu01, gpu02",
            "Hostname\ngpu01\n\ngpu02",
            "sep=;\nHosts;;\n;;\nID;HOST NAME;Name\n1;gpu01;\"a; b\"\n;;\n2;gpu02;c\n",
            "Instance name\tPrivate IP\nweb a\tgpu01\rweb b\tgpu02\r",
            "实例名称,主机名\n甲,gpu01\n乙,gpu02\n",
        ] {
            assert_eq!(
                parse("f", text, None).unwrap(),
                ["gpu01", "gpu02"],
                "{text}"
            );
        }
        assert_eq!(
            parse("f", "a,gpu01\nb,gpu02\n", Some("2")).unwrap(),
            ["gpu01", "gpu02"]
        );
    }

    #[test]
    fn a_host_named_like_a_column_hides_none_before_it() {
        assert_eq!(
            parse("f", "gpu01\nserver\ngpu02\n", None).unwrap(),
            ["gpu01", "server", "gpu02"]
        );
    }

    #[test]
    fn what_is_no_host_is_named_and_never_contacted() {
        for (text, line) in [
            ("Our GPU hosts\ngpu01\n", 1),
            ("gpu01,running\ngpu02,stopped\n", 1),
            ("id,host\n1,gpu01\n2,\n", 3),
        ] {
            assert!(
                parse("f", text, None)
                    .unwrap_err()
                    .message
                    .starts_with(&format!("f, line {line}:")),
                "{text}"
            );
        }
    }

    #[test]
    fn what_schedulers_and_launchers_write_is_read() {
        for (text, hosts) in [
            (
                include_str!("../../../tests/data/samples/hosts/sinfo.txt"),
                "gpu[01-06]",
            ),
            (
                include_str!("../../../tests/data/samples/hosts/inventory.ini"),
                "gpu[01-02],head01",
            ),
            (
                include_str!("../../../tests/data/samples/hosts/mpi-hostfile"),
                "gpu[01-02,04]",
            ),
            (
                include_str!("../../../tests/data/samples/hosts/kubectl-nodes.txt"),
                "gpu[01-02],head01",
            ),
        ] {
            assert_eq!(folded(text, None), hosts);
        }
        for text in [
            // sinfo, with -Nl, -R, -s, -l, -M, -h and formats of its user's.
            "Mon Mar 02 10:00:00 2026\n\
             NODELIST   NODES PARTITION       STATE CPUS REASON\n\
             gpu01          1    train*        idle 96   none\n\
             gpu02          1    train*     drained 96   bad cable on rail 3\n",
            "REASON               USER      TIMESTAMP           NODELIST\n\
             Not responding       slurm     2026-03-02T10:00:00 gpu01\n\
             ecc                  root      2026-03-02T10:00:00 gpu02\n",
            "PARTITION AVAIL  TIMELIMIT   NODES(A/I/O/T) NODELIST\n\
             train*       up   infinite          1/1/0/2 gpu01,gpu02\n\
             spare        up   infinite          0/0/0/0 \n",
            "PARTITION AVAIL  NODES       STATE RESERVATION NODELIST\n\
             train*       up      2        idle             gpu[01-02]\n\
             spare        up      0         n/a             \n",
            "CLUSTER: a\nPARTITION NODES NODELIST\nx 1 gpu01\n\n\
             CLUSTER: b\nPARTITION NODES NODELIST\ny 1 gpu02\n",
            "train* up infinite 2 idle gpu[01-02]\nspare up infinite 0 n/a \n",
            "NODELIST\ngpu01,gpu02\n",
            "PARTITION|NODES|NODELIST\ntrain|2|gpu01,gpu02\n",
            "JOBID NODES NODELIST(REASON)\n7 2 gpu[01-02]\n8 4 (Priority)\n",
            "ClusterName=a\nNodeName=DEFAULT CPUs=96\nNodeName=gpu[01-02] Gres=gpu:8\n",
            "NodeName=gpu01 Arch=x86_64\n   NodeAddr=10.0.0.1\n\nNodeName=gpu02 Arch=x86_64\n",
            // kubectl, with -o wide, --no-headers and -o name.
            "$ kubectl get nodes -o wide\n\
             NAME    STATUS   ROLES    INTERNAL-IP   OS-IMAGE             KERNEL-VERSION\n\
             gpu01   Ready    <none>   10.0.0.1      Ubuntu 22.04.4 LTS   5.15.0\n\
             gpu02   Ready    <none>   10.0.0.2      Ubuntu 22.04.4 LTS   5.15.0\n",
            "gpu01 Ready <none> 4d v1.31\ngpu02 NotReady,SchedulingDisabled <none> 4d v1.31\n",
            "\x1b[1mNAME    ROLES\x1b[0m\n\x1b[32mgpu01\x1b[0m   a\ngpu02   b\n",
            "node/gpu01\nnode/gpu02\n",
            // Open MPI, MPICH, PBS, LSF and Grid Engine.
            "gpu01 slots = 8\ngpu02\tslots=8 max-slots=8 # spare\n",
            "gpu01 slots=8\ngpu02\n",
            "rank 0=gpu01 slot=0\nrank 1=gpu02 slot=0\n",
            "gpu01:8\ngpu02:8 ifhn=10.0.0.2\n",
            "gpu01\ngpu01\ngpu02\ngpu02\n",
            "gpu01 8\ngpu02 8\n",
            "gpu01 8 all.q@gpu01 UNDEFINED\ngpu02 8 all.q@gpu02 UNDEFINED\n",
            // Ansible. Its INI and YAML forms are also compared with `ansible-inventory` itself.
            "[nodes]\ngpu[01:02]:2222 note='a b' # rack 1\n; gpu03\n[nodes:vars]\nx=1\n",
            "all:\n  children:\n    gpu:\n      hosts:\n        gpu[01:02]:\n",
            r#"{"_meta": {"hostvars": {}}, "all": {"children": ["a"]}, "a": {"hosts": ["gpu01", "gpu02"]}}"#,
        ] {
            assert_eq!(folded(text, None), "gpu[01-02]", "{text}");
        }
        assert_eq!(folded("gpu01 slots=8", None), "gpu01");
        assert_eq!(folded("fd00::1\nfd00::2\n", None), "fd00::[1-2]");
        assert_eq!(
            folded("server slots=8\ngpu01 slots=8\n", None),
            "gpu01,server"
        );
    }

    #[test]
    fn another_column_or_variable_can_be_chosen() {
        for (text, column) in [
            (
                "NAME ROLES INTERNAL-IP\na x 10.0.0.1\nb x 10.0.0.2\n",
                "internal-ip",
            ),
            ("a 10.0.0.1 up\nb 10.0.0.2 down,out\n", "2"),
            (
                "[x]\na\n10.0.0.2\n[y]\na ansible_host=10.0.0.1\n",
                "ansible_host",
            ),
            (
                "all:\n  hosts:\n    a: {ansible_host: 10.0.0.1}\n    10.0.0.2:\n",
                "ansible_host",
            ),
        ] {
            assert_eq!(folded(text, Some(column)), "10.0.0.[1-2]", "{text}");
        }
    }

    #[test]
    fn a_legacy_encoding_needs_only_a_plain_column_of_hosts() {
        let saved = |text| decode::text(&encoding_rs::GBK.encode(text).0);
        for (text, column) in [
            ("名称,Hostname\n甲,gpu01\n乙,gpu02\n", None),
            (
                "主机清单\n序号,主机名,状态\n1,gpu01,运行中\n2,gpu02,运行中\n",
                None,
            ),
            ("主机名\ngpu01\ngpu02\n", None),
            ("实例编号,主机名\ni-a1,gpu01\ni-b2,gpu02\n", Some("2")),
            ("gpu01,甲\ngpu02,乙\n", Some("1")),
            ("# 机房\ngpu01 # 备用\ngpu02\n", None),
        ] {
            assert_eq!(folded(&saved(text), column), "gpu[01-02]", "{text}");
        }
        let two_addresses = saved("公网IP,私网IP\n192.0.2.1,10.0.0.1\n");
        let error = parse("f", &two_addresses, None).unwrap_err();
        assert!(error.message.contains("not UTF-8") && error.message.contains("column 1 or 2"));
    }

    #[test]
    fn titles_in_any_script_need_only_a_plain_column_of_hosts() {
        for text in [
            "Узел;Состояние\ngpu01;работает\ngpu02;работает\n",
            "ホスト名\ngpu01\ngpu02\n",
        ] {
            assert_eq!(folded(text, None), "gpu[01-02]", "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_too_large_gets_its_cause() {
        for (text, cause) in [
            (
                "PARTITION NODES\ntrain 4\n".into(),
                "line 2: `4` is a number",
            ),
            (
                "NAME    ROLES\ngpu01   a\nTotal: 1 node\n".into(),
                "line 3: `Total: 1 node` has no cell",
            ),
            (
                "localhost:2201\nlocalhost:2202\n".into(),
                "line 1: `localhost:2201` has a port",
            ),
            ("10.0.0.1 gpu01\n10.0.0.2 gpu02\n".into(), "is not one host"),
            (
                "[a]\ngpu01 gpu02\n".into(),
                "line 2: `gpu01 gpu02` is not one host",
            ),
            ("[a:child]\nb\n".into(), "line 1: [a:child] is no section"),
            ("---\n- hosts: all\n".into(), "no Ansible inventory"),
            (
                "host,note\ngpu01,\"new\ngpu02,old\n".into(),
                "line 2: a quote is not closed",
            ),
            (
                format!("host,a\ngpu01{}\n", ",".repeat(3 << 20)),
                "line 2: the row is longer",
            ),
        ] {
            let error = parse("f", &text, None).unwrap_err();
            assert!(error.message.contains(cause), "{error}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_file_gives_names_or_an_error(text in "(host|ip|NAME|hosts:|[a1,;:=\\[\\]\t\"\r\n#é\u{fffd} -]){0,30}") {
            for name in parse("f", &text, None).unwrap_or_default() {
                proptest::prop_assert!(hostlist::is_host_name(&name));
            }
        }
    }
}
