//! dpkg.

use super::VerifiedPackage;
use super::manager::{Installed, OwnedFile, PackageManager, ScriptEnv, Turn};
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

fn parse(answer: &str, list_files: impl FnOnce() -> Result<String>) -> Result<Option<Installed>> {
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
    Ok(Some(Installed {
        unfinished: (!matches!(
            status,
            "installed" | "triggers-pending" | "triggers-awaited"
        ))
        .then(|| status.into()),
        marked_held: want == "hold",
        files: owned
            .map(|path| OwnedFile {
                path: path.into(),
                is_config: conffiles.contains(&path),
            })
            .collect(),
        // A first unpacking that was cut short has recorded no version yet.
        ..Installed::new(
            Format::Deb,
            if version.is_empty() {
                "0.0.0-0"
            } else {
                version
            },
            architecture,
            provides,
        )?
    }))
}

fn run(turn: &Turn, env: ScriptEnv, args: &[&OsStr]) -> Result<()> {
    turn.run(
        "dpkg",
        &[
            env,
            &[
                ("DPKG_FRONTEND_LOCKED", "1"),
                ("DEBIAN_FRONTEND", "noninteractive"),
            ],
        ]
        .concat(),
        args,
    )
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
        installed
            .marked_held
            .then(|| format!("apt-mark unhold {PACKAGE}"))
    }

    fn scripts(&self) -> Result<Vec<(&'static str, String)>> {
        let present = Program::new("dpkg-query")
            .args(["--control-list", PACKAGE])
            .run()?;
        let names = ["preinst", "postinst", "prerm", "postrm"]
            .into_iter()
            .filter(|name| present.lines().any(|line| line == *name));
        names
            .map(|name| {
                Ok((
                    name,
                    Program::new("dpkg-query")
                        .args(["--control-show", PACKAGE, name])
                        .run()?,
                ))
            })
            .collect()
    }

    fn wait_for_turn<'a>(&self, wait: Span, progress: &'a dyn Progress) -> Result<Turn<'a>> {
        let frontend = Lock::take(FRONTEND_LOCK, wait, progress)?;
        // A dpkg that has outlived its front end holds only this one.
        lock::wait_until_free(DATABASE_LOCK, wait, progress)?;
        Ok(Turn {
            _lock: Some(frontend),
            database_lock: DATABASE_LOCK.into(),
            wait,
            progress,
        })
    }

    fn install(&self, turn: &Turn, package: &VerifiedPackage, env: ScriptEnv) -> Result<()> {
        let options = [
            "--force-confdef",
            "--force-confold",
            "--force-confmiss",
            "--install",
        ]
        .map(OsStr::new);
        run(
            turn,
            env,
            &[&options[..], &[package.path().as_os_str()]].concat(),
        )
    }

    fn remove(&self, turn: &Turn, forget: bool, env: ScriptEnv) -> Result<()> {
        let action = if forget { "--purge" } else { "--remove" };
        run(
            turn,
            env,
            &["--force-remove-reinstreq", action, PACKAGE].map(OsStr::new),
        )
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
