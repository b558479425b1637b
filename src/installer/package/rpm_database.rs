//! Queries, installs and removes our package with rpm, and deletes the half-unpacked files that
//! a killed rpm leaves.

use super::VerifiedPackage;
use super::manager::{
    Installed, OwnedFile, PackageLock, PackageManager, Purge, ScriptEnv, was_locked_out,
};
use super::version_locks;
use crate::host::distro::Format;
use crate::sys::{Root, files, lock, process::Program};
use crate::types::{Error, Progress, Result, Span, paths::PACKAGE};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const QUERY: &str =
    "@%{VERSION}-%{RELEASE}|%{ARCH}|[%{PROVIDENAME} ]\\n[%{FILEFLAGS:fflags}|%{FILENAMES}\\n]";
/// A query can meet the lock too, from rpm 6 on.
const QUERY_PATIENCE: Duration = Duration::from_secs(600);
const QUERY_PAUSE: Duration = Duration::from_millis(250);

pub struct Rpm;

pub fn parse(answer: &str) -> Result<Option<Installed>> {
    let mut listed: Vec<Installed> = Vec::new();
    for line in answer.lines() {
        if let Some([version, architecture, provides]) = line
            .strip_prefix('@')
            .map(|head| head.split('|').collect::<Vec<_>>())
            .as_deref()
        {
            listed.push(Installed::new(
                Format::Rpm,
                version,
                architecture,
                provides,
            )?);
        } else if let (Some((flags, path)), Some(package)) =
            (line.split_once('|'), listed.last_mut())
        {
            // A ghost file need not exist, and neither need a configuration file.
            package.files.push(OwnedFile {
                path: path.into(),
                is_config: flags.contains(['c', 'g']),
            });
        }
    }
    let Some(mut latest) = listed.pop() else {
        return Ok(None);
    };
    latest.unfinished = listed
        .first()
        .map(|other| format!("listed beside {}", other.version()));
    Ok(Some(latest))
}

/// A killed rpm leaves the files that it was unpacking as `NAME;TRANSACTION`.
fn remove_litter(installed: &Installed) -> Result<()> {
    let mut dirs: Vec<_> = installed
        .files
        .iter()
        .filter_map(|file| file.path.parent())
        .collect();
    dirs.dedup();
    let is_litter = |path: &PathBuf| {
        let parts = path.to_str().and_then(|path| path.rsplit_once(';'));
        parts.is_some_and(|(name, suffix)| {
            u32::from_str_radix(suffix, 16).is_ok() && installed.owns(Path::new(name))
        })
    };
    for path in dirs.into_iter().flat_map(files::entries).filter(is_litter) {
        files::remove(path)?;
    }
    Ok(())
}

/// The cause goes into the message, since the hint is about how the transaction ended.
fn name_signature_policy(mut error: Error) -> Error {
    if error
        .output
        .iter()
        .any(|line| line.contains("does not verify"))
    {
        error.message += " (this host's %_pkgverify_level takes only signed packages: sign the \
                          rpm with `rpmsign --addsign`, and give rpm the key with `rpm --import`)";
    }
    error
}

impl PackageManager for Rpm {
    fn format(&self) -> Format {
        Format::Rpm
    }

    fn installed(&self) -> Result<Option<Installed>> {
        let deadline = Instant::now() + QUERY_PATIENCE;
        let answer = loop {
            let answer = Program::new("rpm")
                .args(["--query", "--queryformat", QUERY, PACKAGE])
                .output()?;
            if answer.succeeded() || !was_locked_out(&answer) {
                break answer;
            }
            if Instant::now() >= deadline {
                return Err(Error::temporary("another program holds rpm's database")
                    .hint("run the command again when it has finished"));
            }
            std::thread::sleep(QUERY_PAUSE);
        };
        if answer.succeeded() {
            return parse(&answer.stdout);
        }
        if answer.stdout.contains("is not installed") && !answer.stderr.contains("error:") {
            return Ok(None);
        }
        Err(Error::failed(format!(
            "cannot read rpm's database: {}",
            answer.complaint()
        )))
    }

    fn hold(&self, _: &Installed) -> Option<String> {
        version_locks::command_to_lift(&Root::live())
    }

    fn refuses_as_unsigned(&self, package: &VerifiedPackage) -> bool {
        let level = Program::new("rpm").args(["--eval", "%{?_pkgverify_level}"]);
        if !level
            .run()
            .is_ok_and(|level| matches!(level.trim(), "all" | "signature"))
        {
            return false;
        }
        let check = Program::new("rpmkeys")
            .args(["--checksig"])
            .args([package.path()]);
        check.output().is_ok_and(|answer| !answer.succeeded())
    }

    fn scripts(&self) -> Result<Vec<(&'static str, String)>> {
        let mut scripts = Vec::new();
        for name in [
            "pretrans",
            "prein",
            "postin",
            "preun",
            "postun",
            "posttrans",
        ] {
            let query =
                format!("%|{name}prog?{{#![%{{{name}prog}} ]\\n%|{name}?{{%{{{name}}}}}|}}|");
            scripts.push((
                name,
                Program::new("rpm")
                    .args(["--query", "--queryformat", &query, PACKAGE])
                    .run()?,
            ));
        }
        scripts.retain(|(_, text)| !text.is_empty());
        Ok(scripts)
    }

    fn lock<'a>(&self, wait: Span, progress: &'a dyn Progress) -> Result<PackageLock<'a>> {
        let database_lock = Path::new(
            Program::new("rpm")
                .args(["--eval", "%{_dbpath}"])
                .run()?
                .trim(),
        )
        .join(".rpm.lock");
        lock::wait_until_free(&database_lock, wait, progress)?;
        Ok(PackageLock {
            _lock: None,
            database_lock,
            wait,
            progress,
        })
    }

    fn install(&self, lock: &PackageLock, package: &VerifiedPackage, env: ScriptEnv) -> Result<()> {
        // Without _flush_io, a power cut can leave the program empty, and nothing to rerun.
        let options = [
            "--define=_flush_io 1",
            "--upgrade",
            "--replacepkgs",
            "--oldpackage",
        ]
        .map(OsStr::new);
        let outcome = lock.run(
            "rpm",
            env,
            &[&options[..], &[package.path().as_os_str()]].concat(),
        );
        // An rpm that fails leaves them too.
        let tidied = self
            .installed()
            .and_then(|installed| installed.as_ref().map_or(Ok(()), remove_litter));
        outcome.map_err(name_signature_policy).and(tidied)
    }

    fn remove(&self, lock: &PackageLock, _: Purge, env: ScriptEnv) -> Result<()> {
        match self.installed() {
            Ok(None) => return Ok(()),
            Ok(Some(installed)) => remove_litter(&installed)?,
            // A version that we cannot read must still be removable.
            Err(_) => (),
        }
        lock.run(
            "rpm",
            env,
            &["--erase", "--allmatches", PACKAGE].map(OsStr::new),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_listed_versions_are_an_unfinished_upgrade() {
        let answer = "@1.1.10-0|noarch|rdma-agent \n|/etc/a\n\
                      @2.0.0-1|x86_64|rdma-agent rdma-agent-rs \n|/usr/bin/rdma-agent\n";
        let installed = parse(answer).unwrap().unwrap();
        assert!(installed.ours);
        assert_eq!(
            installed.unfinished.as_deref(),
            Some("listed beside 1.1.10-0")
        );
    }
}
