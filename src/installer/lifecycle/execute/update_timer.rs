//! Starts and ends the timer by which a host follows its channel. The caller holds the lifecycle's lock.

use super::unit;
use crate::sys::systemd::{self, Unit, systemctl};
use crate::sys::{files, own_copy};
use crate::types::{Result, paths};

const TIMER: &str = "[Unit]
Description=Look at the channel that rdma-agent follows

[Timer]
OnActiveSec=1min
OnUnitInactiveSec=10min
RandomizedDelaySec=5min
AccuracySec=1s
";
/// What a download reads from the environment, in either case.
const VARIABLES: [&str; 7] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "curl_ca_bundle",
    "ssl_cert_file",
    "ssl_cert_dir",
];

/// The installed program may be a vendor's, too old for channels, or broken.
fn service() -> String {
    let (installed, spare, environment) =
        (paths::BINARY, paths::UPDATER, paths::UPDATE_ENVIRONMENT);
    format!(
        "[Unit]
Description=Take what its channel gives rdma-agent
After=network-online.target

[Service]
Type=oneshot
EnvironmentFile=-{environment}
ExecStart=/bin/sh -c '{installed} unfollow --help >/dev/null 2>&1 && exec {installed} upgrade --unattended; exec {spare} upgrade --unattended'
TimeoutStartSec=1h
"
    )
}

fn environment(proxy: Option<&str>) -> String {
    let inherited = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut variables =
        Vec::from_iter(inherited.filter(|(name, _)| VARIABLES.contains(&&*name.to_lowercase())));
    // The later line counts.
    variables.extend(
        proxy
            .into_iter()
            .flat_map(|url| ["http_proxy", "https_proxy"].map(|name| (name.into(), url.into()))),
    );
    let line = |(name, value): &(String, String)| {
        format!(
            "{name}=\"{}\"\n",
            value.replace('\\', "\\\\").replace('"', "\\\"")
        )
    };
    variables.iter().map(line).collect()
}

pub fn is_started() -> bool {
    let is_on = |timer: Unit| timer.is_enabled() && (timer.is_active() || !systemd::is_running());
    files::is_present(paths::UPDATER) && Unit::query(paths::UPDATE_TIMER).is_ok_and(is_on)
}

/// Returns false if it was started already.
pub fn start(proxy: Option<&str>) -> Result<bool> {
    let variables = environment(proxy);
    if !variables.is_empty() {
        files::write(paths::UPDATE_ENVIRONMENT, files::PRIVATE, variables)?;
    }
    if is_started() {
        return Ok(false);
    }
    files::write(paths::UPDATER, files::EXECUTABLE, own_copy::this_program()?)?;
    unit::write_own(paths::UPDATE_UNIT, &service(), None)?;
    unit::write_own(paths::UPDATE_TIMER, TIMER, Some("timers.target"))?;
    if systemd::is_running() {
        unit::reload()?;
        systemctl(&["restart", paths::UPDATE_TIMER])?;
    }
    Ok(true)
}

pub fn end() -> Result<()> {
    if !unit::has_own(paths::UPDATE_UNIT) {
        return Ok(());
    }
    for name in [paths::UPDATE_TIMER, paths::UPDATE_UNIT] {
        unit::stop(name)?;
        unit::remove_own(name)?;
    }
    files::remove(paths::UPDATE_ENVIRONMENT)?;
    own_copy::remove(paths::UPDATER.as_ref());
    unit::reload()
}

/// The user data would otherwise put back an agent that someone has removed.
pub fn end_first_boot() -> Result<()> {
    files::remove(paths::FIRST_BOOT)?;
    if !unit::has_own(paths::FIRST_BOOT_UNIT) {
        return Ok(());
    }
    unit::stop(paths::FIRST_BOOT_UNIT)?;
    unit::remove_own(paths::FIRST_BOOT_UNIT)
}
