//! Gathers a support bundle: every file that the read-only commands look at, and the output of
//! some programs. It runs those programs, and writes nothing but the bundle.
//!
//! The list of files is traced from the code that `read_everything` calls.

use super::excerpt;
use super::{HostFacts, examine, secrets::Redactor};
use crate::agent::change::InForce;
use crate::agent::history;
use crate::diagnose::storage;
use crate::host::{self, cloud::Cloud, distro::Distro, volatile};
use crate::installer::lifecycle::journal::Journal;
use crate::sys::process::{self, Program};
use crate::sys::{self, Root, archive, files};
use crate::types::{Context, Result, paths, text};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const COMMANDS_AT_ONCE: usize = 4;

/// No check reads these, but a person who works on a ticket does.
const EXTRA_FILES: [&str; 10] = [
    "/proc/cmdline",
    "/proc/modules",
    "/proc/meminfo",
    "/proc/version",
    "/etc/hccn.conf",
    paths::CONGESTION_LOG,
    paths::ORIGINALS,
    paths::PAUSES,
    paths::TRUST,
    paths::CHANNEL,
];
/// These hold user data and keys. support/detect.json has what was concluded from them.
const CLOUD_FILES: [&str; 2] = ["/run/cloud-init", "/etc/cloud"];
/// Each is run if it is installed, and its output is stored under the name before it.
const COMMANDS: [(&str, &str); 13] = [
    ("ip-address", "ip -d address"),
    ("ip-rule", "ip rule"),
    ("ip-route", "ip route show table all"),
    ("ip-neighbour", "ip neighbour"),
    ("rdma-link", "rdma link"),
    ("ibv_devinfo", "ibv_devinfo -v"),
    ("lspci", "lspci -vvnn"),
    ("lscpu", "lscpu"),
    ("nvidia-smi", "nvidia-smi"),
    ("npu-smi", "npu-smi info"),
    ("ofed_info", "ofed_info -s"),
    (
        "service",
        "systemctl status --no-pager --lines=0 rdma_agent.service",
    ),
    (
        "journal",
        "journalctl --no-pager --lines=5000 --unit=rdma_agent.service",
    ),
];
const OWN_COMMANDS: [&str; 4] = ["status", "check", "doctor", "detect"];

enum Member {
    Dir,
    Link(PathBuf),
    File(Vec<u8>),
}

pub struct Bundle(BTreeMap<PathBuf, Member>);

/// Reads all that the read-only commands read. Only the trace matters, so results are dropped.
fn read_everything(root: &Root) {
    let facts = HostFacts::observe(
        root,
        InForce::read(root).map(|in_force| in_force.config),
        None,
    );
    examine(&facts);
    for file in EXTRA_FILES {
        let _ = root.bytes(file);
    }
    // These are read by their place on disk, so the trace shows only that they exist.
    let _ = root.bytes(paths::CONFIG);
    let _ = root.bytes(paths::VENDOR_TOPOLOGY);
    if let Ok(config) = &facts.config
        && let Some(template) = &config.file.topology.template
    {
        let _ = root.bytes(template);
    }
    let _ = Distro::detect(root, None);
    let _ = Cloud::identify(root);
    let _ = host::architecture(root);
    let _ = Journal::load(root);
    let _ = root.bytes(paths::TRIAL);
    let _ = root.bytes(paths::CHANNEL);
    let _ = history::read(root);
    let _ = storage::lnet::check(root, None, None);
    let _ = storage::ceph::check(root, None, None);
    for port in host::rdma::PortRef::all(root) {
        host::gid::Gid::all(root, &port).for_each(drop);
    }
}

fn is_below_any(path: &Path, places: &[&str]) -> bool {
    places.iter().any(|place| path.starts_with(place))
}

/// As much of a file as may leave the host.
fn content(path: &Path, redactor: &Redactor) -> Option<Vec<u8>> {
    if is_below_any(path, &CLOUD_FILES) {
        return None;
    }
    let bytes = Root::live().bytes(path).ok()?;
    // These hold no secrets, and some are binary or very large.
    if path.starts_with("/sys") || path.ends_with("modules.dep") {
        return Some(bytes);
    }
    Some(
        redactor
            .clean(&excerpt::of(path, &String::from_utf8_lossy(&bytes)))
            .into(),
    )
}

/// A link's target, made relative so that it stays inside the unpacked bundle.
fn relative_target(link: &Path) -> Option<PathBuf> {
    let target = link.read_link().ok()?;
    let Ok(below_root) = target.strip_prefix("/") else {
        return Some(target);
    };
    let up_to_root: PathBuf = link.ancestors().skip(2).map(|_| "..").collect();
    Some(up_to_root.join(below_root))
}

/// A member that shows that the path exists, and what it is. A file is left empty.
fn outline(path: &Path) -> Option<Member> {
    let kind = path.symlink_metadata().ok()?.file_type();
    if kind.is_dir() {
        Some(Member::Dir)
    } else if kind.is_symlink() {
        Some(Member::Link(relative_target(path)?))
    } else {
        Some(Member::File(Vec::new()))
    }
}

/// A program to run, and the file in the bundle that takes its output.
struct Command {
    file: String,
    program: PathBuf,
    arguments: Vec<&'static str>,
}

impl Command {
    fn all() -> Result<Vec<Self>> {
        let mut commands = Vec::new();
        for (name, line) in COMMANDS {
            let mut words = line.split(' ');
            if let Some(program) = words.next().and_then(process::find) {
                commands.push(Self {
                    file: format!("/support/{name}.txt"),
                    program,
                    arguments: words.collect(),
                });
            }
        }
        let this_program = std::env::current_exe().cannot("find this program")?;
        for name in OWN_COMMANDS {
            commands.push(Self {
                file: format!("/support/{name}.json"),
                program: this_program.clone(),
                arguments: vec![name, "--json"],
            });
        }
        Ok(commands)
    }

    /// What the program printed or, failing that, why it printed nothing.
    fn output(&self) -> String {
        let result = Program::new(&self.program)
            .args(&self.arguments)
            .timeout(COMMAND_TIMEOUT)
            .output();
        match result {
            Ok(output) if output.stdout.is_empty() => output.stderr,
            Ok(output) => output.stdout,
            Err(error) => error.message,
        }
    }
}

/// What is in no file of the host, each with its path in the bundle.
fn outputs() -> Result<Vec<(String, String)>> {
    let mut outputs = sys::in_parallel(&Command::all()?, COMMANDS_AT_ONCE, |command| {
        (command.file.clone(), command.output())
    });
    let root = Root::live();
    if let Some(log) = volatile::kernel_log(&root) {
        let without_boot_options =
            |line: &str| (!line.to_lowercase().contains("command line")).then(|| line.into());
        outputs.push((
            volatile::KERNEL_LOG.into(),
            excerpt::by_line(&log, without_boot_options),
        ));
    }
    outputs.push((
        volatile::JOB_ENVIRONMENT.into(),
        excerpt::by_line(&volatile::job_environment(&root), excerpt::job_variable),
    ));
    Ok(outputs)
}

fn append(tar: &mut archive::Builder, path: &Path, member: &Member, time: u64) -> io::Result<()> {
    let name = path.strip_prefix("/").unwrap_or(path);
    let mut header = tar::Header::new_gnu();
    header.set_mtime(time);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mode(files::EXECUTABLE);
    header.set_size(0);
    match member {
        Member::Dir => {
            header.set_entry_type(tar::EntryType::Directory);
            tar.append_data(&mut header, name, io::empty())
        }
        Member::Link(target) => {
            header.set_entry_type(tar::EntryType::Symlink);
            tar.append_link(&mut header, name, target)
        }
        Member::File(bytes) => {
            header.set_entry_type(tar::EntryType::Regular);
            header.set_mode(files::PUBLIC);
            header.set_size(bytes.len() as u64);
            tar.append_data(&mut header, name, bytes.as_slice())
        }
    }
}

impl Bundle {
    pub fn gather() -> Result<Self> {
        let redactor = Redactor::new()?;
        let mut members = BTreeMap::new();
        for (path, was_read) in Root::trace(read_everything) {
            let member = match outline(&path) {
                Some(Member::File(_)) if was_read => content(&path, &redactor).map(Member::File),
                other => other,
            };
            if let Some(member) = member {
                members.insert(path, member);
            }
        }
        for (file, output) in outputs()? {
            members.insert(file.into(), Member::File(redactor.clean(&output).into()));
        }
        Ok(Self(members))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0
            .iter()
            .filter(|(_, member)| matches!(member, Member::File(_)))
            .map(|(path, _)| path.as_path())
    }

    pub fn write(&self, out: &Path) -> Result<()> {
        let time = text::now().as_second().cast_unsigned();
        archive::create(out, files::PRIVATE, |tar| {
            for (path, member) in &self.0 {
                append(tar, path, member, time)?;
            }
            Ok(())
        })
    }
}
