//! A support bundle: every file that the read-only commands look at, and the output of some programs.
//!
//! The list of files is not written down. It is traced from those commands, so it cannot fall behind them.

use super::{Patient, secrets::Redactor};
use crate::config::Config;
use crate::host::{self, cloud::Cloud, distro::Distro, volatile};
use crate::state::{history, journal::Journal};
use crate::storage;
use crate::sys::process::{self, Program};
use crate::sys::{self, Root, archive, files};
use crate::types::{Context, Result, paths, text};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const EXTRA_FILES: [&str; 9] = [
    "/proc/cmdline",
    "/proc/modules",
    "/proc/meminfo",
    "/proc/version",
    "/etc/hccn.conf",
    paths::CONGESTION_LOG,
    paths::ORIGINALS,
    paths::PAUSES,
    paths::TRUST,
];
/// These may hold anything, and only their NCCL and UCX lines are of use.
const ENVIRONMENT_FILES: [&str; 2] = ["/etc/environment", "/etc/profile.d"];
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

fn read_everything(root: &Root) {
    Patient::observe(root, Config::load(root, None), None).examine();
    // These two are read by their place on disk, which only shows that they exist.
    let template = Config::load(root, None)
        .ok()
        .and_then(|config| config.file.topology.template);
    EXTRA_FILES
        .iter()
        .map(Path::new)
        .chain([Path::new(paths::CONFIG)])
        .chain(template.as_deref())
        .for_each(|file| drop(root.bytes(file)));
    drop((
        Distro::detect(root, None),
        Cloud::identify(root),
        host::architecture(root),
        Journal::load(root),
        history::read(root),
    ));
    drop((
        storage::lnet::check(root, None, None),
        storage::ceph::check(root, None, None),
    ));
    for port in host::rdma::PortRef::all(root) {
        host::gid::Gid::all(root, &port).for_each(drop);
    }
}

fn content(path: &Path, redactor: &Redactor) -> Option<Vec<u8>> {
    let bytes = Root::live().bytes(path).ok()?;
    if path.starts_with("/sys") || path.ends_with("modules.dep") {
        return Some(bytes);
    }
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if ENVIRONMENT_FILES
        .iter()
        .any(|place| path.starts_with(place))
    {
        text = text
            .lines()
            .filter(|line| line.contains("NCCL_") || line.contains("UCX_"))
            .flat_map(|line| [line, "\n"])
            .collect();
    } else if path.starts_with("/run/cloud-init") || path.starts_with("/etc/cloud") {
        // They hold user data and keys. support/detect.json has what was concluded from them.
        return None;
    }
    Some(redactor.clean(&text).into())
}

fn member(path: &Path, was_read: bool, redactor: &Redactor) -> Option<Member> {
    let kind = path.symlink_metadata().ok()?.file_type();
    match (kind.is_dir(), kind.is_symlink()) {
        (true, _) => Some(Member::Dir),
        (_, true) => {
            // Relative, so that it stays inside the unpacked bundle.
            let target = path.read_link().ok()?;
            let up: PathBuf = path.ancestors().skip(2).map(|_| "..").collect();
            Some(Member::Link(
                target
                    .strip_prefix("/")
                    .map_or(target.clone(), |inside| up.join(inside)),
            ))
        }
        _ if was_read => content(path, redactor).map(Member::File),
        // Only its being there mattered.
        _ => Some(Member::File(Vec::new())),
    }
}

fn outputs() -> Result<Vec<(String, String)>> {
    let this_program = std::env::current_exe().cannot("find this program")?;
    let others = COMMANDS.iter().filter_map(|(name, line)| {
        let mut words = line.split(' ');
        Some((
            format!("/support/{name}.txt"),
            process::find(words.next()?)?,
            words.collect(),
        ))
    });
    let own = OWN_COMMANDS.iter().map(|command| {
        (
            format!("/support/{command}.json"),
            this_program.clone(),
            vec![*command, "--json"],
        )
    });
    let runs: Vec<(String, PathBuf, Vec<&str>)> = others.chain(own).collect();
    let mut outputs = sys::in_parallel(&runs, 4, |(file, program, arguments)| {
        let output = Program::new(program)
            .args(arguments)
            .timeout(Duration::from_secs(30))
            .output();
        (
            file.clone(),
            output.map_or_else(
                |error| error.message,
                |output| {
                    if output.stdout.is_empty() {
                        output.stderr
                    } else {
                        output.stdout
                    }
                },
            ),
        )
    });
    outputs
        .extend(volatile::kernel_log(&Root::live()).map(|log| (volatile::KERNEL_LOG.into(), log)));
    outputs.push((
        volatile::JOB_ENVIRONMENT.into(),
        volatile::job_environment(&Root::live()),
    ));
    Ok(outputs)
}

impl Bundle {
    pub fn gather() -> Result<Self> {
        let redactor = Redactor::new()?;
        let traced = Root::trace(read_everything)
            .into_iter()
            .filter_map(|(path, was_read)| {
                Some((path.clone(), member(&path, was_read, &redactor)?))
            });
        let said = outputs()?
            .into_iter()
            .map(|(file, output)| (file.into(), Member::File(redactor.clean(&output).into())));
        Ok(Self(traced.chain(said).collect()))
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
            self.0
                .iter()
                .try_for_each(|(path, member)| -> io::Result<()> {
                    let (mut header, name) = (
                        tar::Header::new_gnu(),
                        path.strip_prefix("/").unwrap_or(path),
                    );
                    let (kind, mode, bytes) = match member {
                        Member::Dir => (tar::EntryType::Directory, files::EXECUTABLE, &[][..]),
                        Member::Link(_) => (tar::EntryType::Symlink, files::EXECUTABLE, &[][..]),
                        Member::File(bytes) => (tar::EntryType::Regular, files::PUBLIC, &bytes[..]),
                    };
                    header.set_entry_type(kind);
                    header.set_mode(mode);
                    header.set_mtime(time);
                    header.set_size(bytes.len() as u64);
                    header.set_uid(0);
                    header.set_gid(0);
                    if let Member::Link(target) = member {
                        tar.append_link(&mut header, name, target)
                    } else {
                        tar.append_data(&mut header, name, bytes)
                    }
                })
        })
    }
}
