//! The command line's contract, as far as it needs neither root nor a test host.
#![cfg(test)]

use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use tempfile::TempDir;

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/formats/1");

struct Folder(TempDir);

impl Folder {
    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), content).unwrap();
        Self(folder)
    }

    fn with_released(path: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let copy = Command::new("cp")
            .args(["-r", &format!("{RELEASED}/{path}/.")])
            .arg(folder.0.path())
            .status();
        assert!(copy.unwrap().success());
        folder
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rdma-agent"));
        command
            .args(line.split(' '))
            .current_dir(&self.0)
            .env_clear()
            .stdin(Stdio::null());
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    fn json(&self, line: &str, exit: i32) -> Value {
        let output = self.run(&format!("{line} --json"));
        let document: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), &document["schema"]),
            (Some(exit), &1.into()),
            "{line}: {document}"
        );
        document
    }

    fn error(&self, line: &str) -> String {
        self.json(line, 2)["error"].to_string()
    }
}

#[test]
fn errors_are_json_too() {
    let folder = Folder::with("f", "");
    for (line, words) in [
        ("no-such-command", "no-such-command"),
        ("check --wait soon", "soon"),
        ("config check missing.toml", "missing.toml"),
        ("plan --config repo:rails", "not repo:NAME"),
        ("detect --sysroot missing", "missing"),
        ("support-bundle --sysroot .", "--sysroot"),
        ("fleet report f --target 2.0.0", "no reply"),
    ] {
        assert!(folder.error(line).contains(words), "{line}");
    }
}

#[test]
fn values_that_are_wrong_together_warn_and_still_pass() {
    let folder = Folder::with("f", "recipe = 'lossless'\n[nic.eth2.qos]\npfc = [4]");
    let warnings = &folder.json("config check f", 0)["warnings"];
    assert_eq!(warnings[0]["nic"], "eth2");
    assert_eq!(warnings[0]["key"], "qos.pfc");
    let text = String::from_utf8(folder.run("config check f").stdout).unwrap();
    assert!(text.contains("RoCE runs on priority 3") && text.contains("with 1 warning."));
}

#[test]
fn a_mistake_is_blamed_on_its_line_with_what_was_meant() {
    for (text, words) in [
        (
            "# rails\n\n[qos]\ndcsp = 26",
            ["line 4", "did you mean `dscp`"],
        ),
        ("[qos]\nmtu = 4200", ["line 2", "belongs under [link]"]),
        ("[QoS]\ndscp = 26", ["line 1", "did you mean `qos`"]),
        ("[qos]\ndscp = 106", ["line 2", "63"]),
        ("recipe = 'losless'", ["line 1", "lossless"]),
        ("Our settings\n[qos]", ["line 1", "start a remark with #"]),
        ("format = 2", ["line 1", "format 2"]),
    ] {
        let error = Folder::with("f", text).error("config check f");
        assert!(words.iter().all(|words| error.contains(words)), "{error}");
    }
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    for (line, text, exit) in [
        (
            "config show --config f",
            "recipe = 'lossy'\n[link]\nmtu = 9000\n",
            0,
        ),
        (
            "config import f",
            "MTU=4200\nip link set eth1 mtu $MTU\n",
            0,
        ),
        (
            "fleet audit --dry-run --hosts-file f",
            "Name,Hostname\nfirst,gpu01\n",
            0,
        ),
        (
            "fleet report --target 2.0.0 f",
            "a: @rdma-agent-probe/1|nics=0|end\n",
            0,
        ),
        (
            "storage lnet check f --sysroot .",
            "net:\n- net type: o2ib\n  tunables: {peer_credits: 128}\n",
            1,
        ),
        (
            "storage ceph check f --sysroot .",
            "WHO MASK LEVEL OPTION VALUE RO\nglobal advanced ms_type async+rdma *\n",
            1,
        ),
        (
            "doctor --explain f --sysroot .",
            "Failed status 12: wr_id 0\n",
            0,
        ),
    ] {
        let answer = |bytes: Vec<u8>| {
            let mut document = Folder::with("f", bytes).json(line, exit);
            document
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != "time" && key != "lines");
            document
        };
        let windows = format!("\u{feff}{text}\n# a remark\n").replace('\n', "\r\n");
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [windows.into(), utf16, text.replace('\n', "\r").into()] {
            assert_eq!(answer(saved), answer(text.into()), "{line}");
        }
    }
}

#[test]
fn endless_input_is_refused_at_its_limit() {
    for line in [
        "config check /dev/zero",
        "config import /dev/zero",
        "topo --sysroot . --template /dev/zero",
        "storage lnet check /dev/zero",
        "fleet audit --dry-run --hosts-file /dev/zero",
    ] {
        assert!(
            Folder::with("f", "")
                .error(line)
                .contains("larger than the limit"),
            "{line}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let folder = Folder::with("f", "");
    for line in [
        "--help",
        "recipes",
        "fleet probe",
        "config show --json --sysroot .",
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = folder.command(line).stdout(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(0), Vec::new()),
            "{line}"
        );
    }
    let full = folder
        .command("recipes")
        .stdout(fs::File::create("/dev/full").unwrap())
        .output()
        .unwrap();
    assert_eq!(full.status.code(), Some(1));
}

#[test]
fn a_released_configuration_and_a_released_audit_still_open() {
    let folder = Folder::with("replies", "gpu01: @rdma-agent-probe/1|nics=0|end\n");
    for name in ["config.toml", "audit.json"] {
        fs::copy(Path::new(RELEASED).join(name), folder.0.path().join(name)).unwrap();
    }
    let shown = String::from_utf8(folder.run("config show --config config.toml").stdout).unwrap();
    assert!(
        shown
            .lines()
            .any(|line| line.contains("nic.eth3.link.mtu") && line.contains("9000")),
        "{shown}"
    );
    let changes =
        &folder.json("fleet report replies --target 2.0.0 --diff audit.json", 0)["changes"];
    assert_eq!(
        (&changes[0]["from"], &changes[0]["to"]),
        (&"legacy 1.0.2-0".into(), &"not-needed".into())
    );
}

#[test]
fn a_released_repository_is_still_signed_with_its_keys() {
    let folder = Folder::with_released("published");
    folder.json("repo refresh site --keys throwaway-keys", 0);
    folder.json("repo rotate site --keys throwaway-keys", 0);
    let offered = folder.json(
        "versions --all --repo site --trust site/metadata/1.root.json",
        0,
    );
    assert_eq!(
        (&offered["versions"][0]["version"], &offered["yanked"][0]),
        (&"1.1.11-0".into(), &"1.1.10-0".into())
    );
}

#[test]
fn what_release_2_1_published_and_saved_still_opens() {
    let folder = Folder::with_released("2.1.0");
    fs::write(
        folder.0.path().join("replies"),
        "gpu000001: @rdma-agent-probe/1|nics=0|end\n",
    )
    .unwrap();
    for command in ["refresh", "rotate"] {
        folder.json(
            &format!("repo {command} published/site --keys published/throwaway-keys"),
            0,
        );
    }
    let offered = folder.json(
        "versions --all --repo published/site --trust published/site/metadata/1.root.json",
        0,
    );
    assert_eq!(offered["versions"][0]["version"], "1.1.11-0");
    assert_eq!(offered["yanked"][0], "1.1.10-0");
    assert_eq!(offered["configs"][0], "GPU Server 8/H100");

    let compared = folder.json("fleet report replies --diff audit.json", 0);
    let counts = compared["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["count"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 40);
}

#[test]
fn an_output_never_replaces_what_is_no_regular_file() {
    let folder = Folder::with("f", "a: @rdma-agent-probe/1|nics=0|end\n");
    let pipe = folder.0.path().join("pipe");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let report = folder.json("fleet report f --target 2.0.0 --html pipe", 1);
    assert!(report["error"].to_string().contains("not a regular file") && !pipe.is_file());
}

#[test]
fn every_configuration_in_the_manual_is_valid() {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let manual: String = pages
        .filter_map(|page| fs::read_to_string(page.unwrap().path()).ok())
        .collect();
    let examples: Vec<_> = manual
        .split("```toml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        Folder::with("f", example).json("config check f", 0);
    }
}

#[test]
fn logs_come_from_files_folders_and_gzip() {
    use std::io::Write;
    let job = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/logs/jobs/process-dies"
    );
    let log = |node: u8| fs::read(format!("{job}/node-{node}.log")).unwrap();
    let gzip = |bytes: Vec<u8>| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(&bytes).unwrap();
        packer.finish().unwrap()
    };
    let folder = Folder::with("first", log(0));
    let write = |name: &str, bytes: &[u8]| fs::write(folder.0.path().join(name), bytes).unwrap();
    for name in ["run/deep", "empty"] {
        fs::create_dir_all(folder.0.path().join(name)).unwrap();
    }
    write("run/deep/two.gz", &[gzip(log(1)), gzip(log(2))].concat());
    let whole = gzip(log(3));
    write("run/cut.gz", &whole[..whole.len() - 8]);
    write("run/model.pt", b"\x80\0\0Failed status 4: wr_id 0");
    write("run/old.xz", b"\xfd7zXZ\0");

    let answer = folder.json("doctor --sysroot . --explain first run", 0);
    assert_eq!(answer["suspects"][0]["host"], "gpu-03");
    let accusing = &answer["suspects"][0]["evidence"][0];
    assert_eq!(accusing["file"], "run/deep/two.gz");
    assert_eq!(answer["events"][0]["count"], 12);
    let notes = answer["notes"].to_string();
    for words in ["cut.gz is cut short", "model.pt was left out", "xzcat"] {
        assert!(notes.contains(words), "{notes}");
    }
    let named = folder.json("doctor --sysroot . --explain run/model.pt", 0);
    assert_eq!(named["events"][0]["kind"], "status-4");
    for (files, words) in [
        ("run/old.xz", "xzcat"),
        ("empty", "holds no file"),
        ("first missing", "missing"),
    ] {
        let error = folder.error(&format!("doctor --explain {files}"));
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn the_channel_proposal_and_signer_of_release_2_2_still_work() {
    let folder = Folder::with_released("2.2.0/published");
    let publisher = "site --keys throwaway-keys";
    let channel = &folder.json(&format!("repo resume {publisher} stable"), 0)["channel"];
    assert_eq!(channel["releases"][1]["version"], "1.1.12");
    for keys in ["throwaway-keys", "holder"] {
        let line =
            format!("repo sign proposal.json --keys {keys} --trust site/metadata/2.root.json");
        let signed = folder
            .command(&line)
            .env("PATH", "/usr/bin:/bin")
            .output()
            .unwrap();
        assert!(signed.status.success(), "{signed:?}");
    }
    folder.json(&format!("repo publish {publisher} proposal.json"), 0);
    assert!(folder.0.path().join("site/metadata/3.root.json").exists());
    let offered = folder.json(
        "versions --all --repo site --trust site/metadata/1.root.json",
        0,
    );
    assert_eq!(offered["configs"][0], "GPU Server 8/H100");
}

#[test]
fn a_bare_csv_flag_does_not_replace_the_replies_after_it() {
    let reply = "a: @rdma-agent-probe/1|nics=0|end\n";
    let folder = Folder::with("replies", reply);
    assert_eq!(
        folder
            .run("fleet report --csv replies replies")
            .status
            .code(),
        Some(2)
    );
    assert_eq!(
        fs::read_to_string(folder.0.path().join("replies")).unwrap(),
        reply
    );
}
