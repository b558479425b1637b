//! dpkg.

use super::VerifiedPackage;
use super::manager::{Installed, OwnedFile, PackageManager, ScriptEnv, Turn};
use crate::host::distro::Format;
use crate::sys::{lock, lock::Lock, process::Program};
use crate::types::{Error, Progress, Result, Span, paths::PACKAGE};
use std::ffi::OsStr;

const FRONTEND_LOCK: &str = "/var/lib/dpkg/lock-frontend";
const DATABASE_LOCK: &str = "/var/lib/dpkg/lock";
const QUERY: &str = "${db:Status-Want}|${db:Status-Status}|${Version}|${Architecture}|${Provides}\\n${Conffiles}\\n|\\n${db-fsys:Files}";

pub struct Dpkg;

fn parse(answer: &str) -> Result<Option<Installed>> {
    let (head, lists) = answer.split_once('\n').unwrap_or((answer, ""));
    let [want, status, version, architecture, provides] = head.split('|').collect::<Vec<_>>()[..] else {
        return Err(Error::failed(format!("dpkg-query gave an unknown answer: {head}")));
    };
    if matches!(status, "not-installed" | "config-files") {
        return Ok(None);
    }
    let (conffiles, owned) = lists.split_once("\n|\n").unwrap_or_default();
    let conffiles: Vec<_> = conffiles.lines().filter_map(|line| line.split_whitespace().next()).collect();
    let owned = owned.lines().map(str::trim_start).filter(|path| path.starts_with('/') && *path != "/.");
    Ok(Some(Installed {
        unfinished: (!matches!(status, "installed" | "triggers-pending" | "triggers-awaited")).then(|| status.into()),
        marked_held: want == "hold",
        files: owned.map(|path| OwnedFile { path: path.into(), is_config: conffiles.contains(&path) }).collect(),
        // A first unpacking that was cut short has recorded no version yet.
        ..Installed::new(Format::Deb, if version.is_empty() { "0.0.0-0" } else { version }, architecture, provides)?
    }))
}

fn run(turn: &Turn, env: ScriptEnv, args: &[&OsStr]) -> Result<()> {
    turn.run("dpkg", &[env, &[("DPKG_FRONTEND_LOCKED", "1"), ("DEBIAN_FRONTEND", "noninteractive")]].concat(), args)
}

impl PackageManager for Dpkg {
    fn format(&self) -> Format {
        Format::Deb
    }

    fn installed(&self) -> Result<Option<Installed>> {
        let answer = Program::new("dpkg-query").args(["--show", "--showformat", QUERY, PACKAGE]).output()?;
        match answer.code {
            Some(0) => parse(&answer.stdout),
            Some(1) => Ok(None),
            _ => Err(Error::failed(format!("cannot read dpkg's database: {}", answer.complaint()))),
        }
    }

    fn hold(&self, installed: &Installed) -> Option<String> {
        installed.marked_held.then(|| format!("apt-mark unhold {PACKAGE}"))
    }

    fn scripts(&self) -> Result<Vec<(&'static str, String)>> {
        let present = Program::new("dpkg-query").args(["--control-list", PACKAGE]).run()?;
        let names = ["preinst", "postinst", "prerm", "postrm"]
            .into_iter()
            .filter(|name| present.lines().any(|line| line == *name));
        names
            .map(|name| Ok((name, Program::new("dpkg-query").args(["--control-show", PACKAGE, name]).run()?)))
            .collect()
    }

    fn wait_for_turn<'a>(&self, wait: Span, progress: &'a dyn Progress) -> Result<Turn<'a>> {
        let frontend = Lock::take(FRONTEND_LOCK, wait, progress)?;
        // A dpkg that has outlived its front end holds only this one.
        lock::wait_until_free(DATABASE_LOCK, wait, progress)?;
        Ok(Turn { _lock: Some(frontend), database_lock: DATABASE_LOCK.into(), wait, progress })
    }

    fn install(&self, turn: &Turn, package: &VerifiedPackage, env: ScriptEnv) -> Result<()> {
        let options = ["--force-confdef", "--force-confold", "--force-confmiss", "--install"].map(OsStr::new);
        run(turn, env, &[&options[..], &[package.path().as_os_str()]].concat())
    }

    fn remove(&self, turn: &Turn, forget: bool, env: ScriptEnv) -> Result<()> {
        let action = if forget { "--purge" } else { "--remove" };
        run(turn, env, &["--force-remove-reinstreq", action, PACKAGE].map(OsStr::new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_package_that_dpkg_still_lists_is_not_installed() {
        assert!(parse("deinstall|config-files|1.1.10-0|all|\n\n|\n /etc/x\n").unwrap().is_none());
    }

    #[test]
    fn holds_unfinished_states_and_conffiles_are_read() {
        let installed =
            parse("hold|half-configured|1.1.10-0|all|\n /etc/a 0f\n|\n /.\n /etc/a\n /usr/b c\n").unwrap().unwrap();
        assert!(installed.marked_held && !installed.ours);
        assert_eq!(installed.unfinished.as_deref(), Some("half-configured"));
        let files: Vec<_> = installed.files.iter().map(|file| (file.path.to_str().unwrap(), file.is_config)).collect();
        assert_eq!(files, [("/etc/a", true), ("/usr/b c", false)]);
    }
}
