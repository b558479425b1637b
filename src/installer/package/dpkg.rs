//! Queries, installs and removes our package with dpkg, under dpkg's own front-end lock.

use super::VerifiedPackage;
use super::manager::{Installed, OwnedFile, PackageLock, PackageManager, Purge, ScriptEnv};
use crate::host::distro::Format;
use crate::sys::{lock, lock::Lock, process::Program};
use crate::types::{Error, Progress, Result, Span, paths::PACKAGE};
use std::ffi::OsStr;

const FRONTEND_LOCK: &str = "/var/lib/dpkg/lock-frontend";
const DATABASE_LOCK: &str = "/var/lib/dpkg/lock";
const QUERY: &str =
    "${db:Status-Want}|${db:Status-Status}|${Version}|${Architecture}|${Provides}\\n${Conffiles}";

pub struct Dpkg;

/// Empty if dpkg does not know the package.
fn query(args: &[&str]) -> Result<String> {
    let answer = Program::new("dpkg-query")
        .args(args)
        .args([PACKAGE])
        .output()?;
    match answer.code {
        Some(0) => Ok(answer.stdout),
        Some(1) => Ok(String::new()),
        _ => Err(Error::failed(format!(
            "cannot read dpkg's database: {}",
            answer.complaint()
        ))),
    }
}

pub fn parse(
    answer: &str,
    list_files: impl FnOnce() -> Result<String>,
) -> Result<Option<Installed>> {
    let Some((head, conffiles)) = answer.split_once('\n') else {
        return Ok(None);
    };
    let [want, status, version, architecture, provides] = head.split('|').collect::<Vec<_>>()[..]
    else {
        return Err(Error::failed(format!(
            "dpkg-query gave an unknown answer: {head}"
        )));
    };
    if matches!(status, "not-installed" | "config-files") {
        return Ok(None);
    }
    let owned = list_files()?;
    let conffiles: Vec<_> = conffiles
        .lines()
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    let owned = owned
        .lines()
        .filter(|path| path.starts_with('/') && *path != "/.");
    // A first unpacking that was cut short has recorded no version yet.
    let version = if version.is_empty() {
        "0.0.0-0"
    } else {
        version
    };
    let mut installed = Installed::new(Format::Deb, version, architecture, provides)?;
    if !matches!(
        status,
        "installed" | "triggers-pending" | "triggers-awaited"
    ) {
        installed.unfinished = Some(status.into());
    }
    installed.marked_held = want == "hold";
    for path in owned {
        installed.files.push(OwnedFile {
            path: path.into(),
            is_config: conffiles.contains(&path),
        });
    }
    Ok(Some(installed))
}

fn run(lock: &PackageLock, env: ScriptEnv, args: &[&OsStr]) -> Result<()> {
    let mut env = env.to_vec();
    env.push(("DPKG_FRONTEND_LOCKED", "1"));
    env.push(("DEBIAN_FRONTEND", "noninteractive"));
    lock.run("dpkg", &env, args)
}

impl PackageManager for Dpkg {
    fn format(&self) -> Format {
        Format::Deb
    }

    fn installed(&self) -> Result<Option<Installed>> {
        // ${db-fsys:Files} would save a run, but makes dpkg read the file list of every package.
        parse(&query(&["--show", "--showformat", QUERY])?, || {
            query(&["--listfiles"])
        })
    }

    fn hold(&self, installed: &Installed) -> Option<String> {
        if !installed.marked_held {
            return None;
        }
        Some(format!("apt-mark unhold {PACKAGE}"))
    }

    fn scripts(&self) -> Result<Vec<(&'static str, String)>> {
        let present = Program::new("dpkg-query")
            .args(["--control-list", PACKAGE])
            .run()?;
        let mut scripts = Vec::new();
        for name in ["preinst", "postinst", "prerm", "postrm"] {
            if present.lines().any(|line| line == name) {
                let show = Program::new("dpkg-query").args(["--control-show", PACKAGE, name]);
                scripts.push((name, show.run()?));
            }
        }
        Ok(scripts)
    }

    fn lock<'a>(&self, wait: Span, progress: &'a dyn Progress) -> Result<PackageLock<'a>> {
        let frontend = Lock::take(FRONTEND_LOCK, wait, progress)?;
        // A dpkg that has outlived its front end holds only this one.
        lock::wait_until_free(DATABASE_LOCK, wait, progress)?;
        Ok(PackageLock {
            _lock: Some(frontend),
            database_lock: DATABASE_LOCK.into(),
            wait,
            progress,
        })
    }

    fn install(&self, lock: &PackageLock, package: &VerifiedPackage, env: ScriptEnv) -> Result<()> {
        let options = [
            "--force-confdef",
            "--force-confold",
            "--force-confmiss",
            "--install",
        ]
        .map(OsStr::new);
        run(
            lock,
            env,
            &[&options[..], &[package.path().as_os_str()]].concat(),
        )
    }

    fn remove(&self, lock: &PackageLock, purge: Purge, env: ScriptEnv) -> Result<()> {
        let action = match purge {
            Purge::Yes => "--purge",
            Purge::No => "--remove",
        };
        // A dpkg that refuses everything would refuse this too.
        if purge == Purge::No && matches!(self.installed(), Ok(None)) {
            return Ok(());
        }
        let removal = run(
            lock,
            env,
            &["--force-remove-reinstreq", action, PACKAGE].map(OsStr::new),
        );
        // Otherwise the next `apt-get dselect-upgrade` or `dpkg --pending` would finish the removal.
        if removal.is_err() && matches!(self.installed(), Ok(Some(_))) {
            let keep = Program::new("dpkg")
                .args(["--set-selections"])
                .env("DPKG_FRONTEND_LOCKED", "1");
            let _ = keep.input(&format!("{PACKAGE} install\n")).run();
        }
        removal
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_package_that_dpkg_still_lists_is_not_installed() {
        assert!(
            parse("deinstall|config-files|1.1.10-0|all|\n", || Ok(
                "/etc/x\n".into()
            ))
            .unwrap()
            .is_none()
        );
    }

    #[test]
    fn holds_unfinished_states_and_conffiles_are_read() {
        let files = || Ok("/.\n/etc/a\nlocally diverted to: /etc/b\n/usr/b c\n".into());
        let installed = parse("hold|half-configured|1.1.10-0|all|\n /etc/a 0f", files)
            .unwrap()
            .unwrap();
        assert!(installed.marked_held && !installed.ours);
        assert_eq!(installed.unfinished.as_deref(), Some("half-configured"));
        let files: Vec<_> = installed
            .files
            .iter()
            .map(|file| (file.path.to_str().unwrap(), file.is_config))
            .collect();
        assert_eq!(files, [("/etc/a", true), ("/usr/b c", false)]);
    }
}
