//! Where things live on a host. These names are part of the public contract.

pub const PACKAGE: &str = "rdma-agent";
pub const UNIT: &str = "rdma_agent.service";
/// The one-shot unit of the vendor's 1.0.x.
pub const LEGACY_UNIT: &str = "rdma-agent.service";
pub const BINARY: &str = "/usr/bin/rdma-agent";
pub const CONFIG_DIR: &str = "/etc/rdma-agent";
pub const CONFIG: &str = "/etc/rdma-agent/config.toml";
pub const SYSOP_DIR: &str = "/etc/sysop/rdma_service";
pub const CHECKER: &str = "/etc/sysop/rdma_service/agent_tobhpc/rdma-agent-check";
pub const LOG_DIR: &str = "/var/log/rdma";
pub const CONGESTION_LOG: &str = "/var/log/rdma/rdma_cc_tool.log";

/// Where NCCL looks by default.
pub const TOPOLOGY: &str = "/run/nvidia-topologyd/virtualTopology.xml";
pub const LOGIN_LIMITS: &str = "/etc/security/limits.d/99-rdma-agent.conf";
pub const SERVICE_LIMITS: &str = "/etc/systemd/system.conf.d/99-rdma-agent.conf";
pub const GOVERNOR_AT_BOOT: &str = "/etc/tmpfiles.d/rdma-agent-governor.conf";
pub const NAMING_RULES: &str = "/etc/udev/rules.d/60-rdma-persistent-naming.rules";
pub const ACS_UNIT: &str = "/etc/systemd/system/rdma-agent-acs.service";
pub const ACS_UNIT_LINK: &str =
    "/etc/systemd/system/multi-user.target.wants/rdma-agent-acs.service";
/// Files that no package owns. They are ours to replace and remove only while they hold
/// `WRITTEN_BY_US`.
pub const MARKED_FILES: [&str; 7] = [
    TOPOLOGY,
    LOGIN_LIMITS,
    SERVICE_LIMITS,
    GOVERNOR_AT_BOOT,
    NAMING_RULES,
    ACS_UNIT_LINK,
    ACS_UNIT,
];
pub const WRITTEN_BY_US: &str = "Written by rdma-agent";

pub const STATE_DIR: &str = "/var/lib/rdma-agent";
pub const JOURNAL: &str = "/var/lib/rdma-agent/journal.json";
pub const TRUST: &str = "/var/lib/rdma-agent/trust.json";
pub const MEMORY: &str = "/var/lib/rdma-agent/engine.json";
pub const ORIGINALS: &str = "/var/lib/rdma-agent/originals.jsonl";
pub const HISTORY: &str = "/var/lib/rdma-agent/history.jsonl";
pub const LAST_GOOD_CONFIG: &str = "/var/lib/rdma-agent/last-good.toml";
pub const GENERATIONS: &str = "/var/lib/rdma-agent/generations.json";
/// The topology file of the vendor's agent, which the package's script keeps when it replaces that.
pub const VENDOR_TOPOLOGY: &str = "/var/lib/rdma-agent/vendor-topology.xml";
pub const PROPOSED_CONFIG: &str = "/var/lib/rdma-agent/proposed-config.toml";
pub const PAUSES: &str = "/var/lib/rdma-agent/pauses.json";
/// The peers that have answered an RDMA round trip.
pub const RDMA_PEERS: &str = "/var/lib/rdma-agent/rdma-peers.json";
pub const FLAPS: &str = "/var/lib/rdma-agent/flaps.json";
pub const CACHE_DIR: &str = "/var/lib/rdma-agent/cache";
pub const BACKUP_DIR: &str = "/var/lib/rdma-agent/backups";
/// The configuration that was last replaced.
pub const DISPLACED_CONFIG: &str = "/var/lib/rdma-agent/backups/displaced-config.toml";
/// Files that a package's removal script could delete, for as long as a change is under way.
pub const SHELTER: &str = "/var/lib/rdma-agent/backups/sheltered.tar.gz";
/// Other people's files, which outlive even a purge.
pub const RESCUE_DIR: &str = "/var/lib/rdma-agent/rescued";
/// For copies of this program. No package owns it.
pub const PROGRAM_DIR: &str = "/usr/libexec/rdma-agent";
/// This program, kept for when a vendor's package takes the place of ours: in the first of these
/// places from which it runs.
pub const SPARE_BINARIES: [&str; 2] = [
    "/var/lib/rdma-agent/rdma-agent",
    "/usr/libexec/rdma-agent/rdma-agent",
];
/// Runs the old agent from a copy, while its own files cannot be put back.
pub const STOPGAP_UNIT: &str = "/run/systemd/system/rdma_agent.service";
pub const STOPGAP_BINARIES: [&str; 2] = [
    "/var/lib/rdma-agent/rdma-agent.old",
    "/run/rdma-agent/rdma-agent.old",
];
/// The id of the machine that the state describes.
pub const MACHINE: &str = "/var/lib/rdma-agent/machine-id";
/// Where a clone puts what described the machine that it was made from.
pub const OTHER_MACHINE_DIR: &str = "/var/lib/rdma-agent/backups/other-machine";
/// A link to the service's metrics file, so that a removal finds that.
pub const METRICS_LINK: &str = "/var/lib/rdma-agent/metrics";

/// The release that is on trial. The file is there for as long as the trial lasts.
pub const TRIAL: &str = "/var/lib/rdma-agent/trial.json";
/// Stands in for it on a full disk.
pub const UNSAVED_TRIAL: &str = "/run/rdma-agent/trial.json";
pub const TRIAL_UNIT: &str = "rdma-agent-trial.service";
pub const TRIAL_UNIT_UNTIL_BOOT: &str = "/run/systemd/system/rdma-agent-trial.service";
/// The copy of the program that watches a trial: the first of these from which it runs.
pub const WATCHERS: [&str; 2] = [
    "/usr/libexec/rdma-agent/watcher",
    "/var/lib/rdma-agent/watcher",
];
/// The channel that the host takes its version from, and what its last look found.
pub const CHANNEL: &str = "/var/lib/rdma-agent/channel.json";
pub const UPDATE_TIMER: &str = "rdma-agent-update.timer";
pub const UPDATE_UNIT: &str = "rdma-agent-update.service";
/// The proxies for the timer's looks.
pub const UPDATE_ENVIRONMENT: &str = "/var/lib/rdma-agent/update.env";
/// Makes the timer's looks while the installed program cannot.
pub const UPDATER: &str = "/usr/libexec/rdma-agent/updater";
/// The script of the user data, which is there until it has installed the agent.
pub const FIRST_BOOT: &str = "/var/lib/rdma-agent/first-boot.sh";
pub const FIRST_BOOT_UNIT: &str = "rdma-agent-first-boot.service";
/// The times at which the service has started again after a crash.
pub const RESTARTS: &str = "/run/rdma-agent/restarts";

pub const RUN_DIR: &str = "/run/rdma-agent";
/// Holds the time until which a lost link is our own doing. Whoever updates `FLAPS` locks it.
pub const OWN_BOUNCE: &str = "/run/rdma-agent/own-bounce";
pub const STATUS: &str = "/run/rdma-agent/status.json";
/// Stands in for `MEMORY` while that cannot be written.
pub const UNSAVED_MEMORY: &str = "/run/rdma-agent/engine.json";
/// Stands in for `GENERATIONS` while a change is pending, or that cannot be written.
pub const UNSAVED_GENERATIONS: &str = "/run/rdma-agent/generations.json";
pub const PASS_LOCK: &str = "/run/rdma-agent/pass.lock";
/// For the part of a pass that waits on vendor tools, so that one that hangs delays nothing else.
pub const TOOL_PASS_LOCK: &str = "/run/rdma-agent/tool-pass.lock";
pub const SERVICE_LOCK: &str = "/run/rdma-agent/service.lock";
/// A pod holds this as well as `SERVICE_LOCK`.
pub const POD_LOCK: &str = "/run/rdma-agent/pod.lock";
/// Outside `RUN_DIR`, which a removal deletes while holding this.
pub const LIFECYCLE_LOCK: &str = "/run/rdma-agent.lock";
/// The package's files, for as long as a removal could fail.
pub const FILES_BEFORE_REMOVAL: &str = "/run/rdma-agent-removal.tar.gz";
pub const CONFIG_LOCK: &str = "/run/rdma-agent-config.lock";
pub const PAUSE_LOCK: &str = "/run/rdma-agent-port.lock";

#[test]
fn the_removal_script_knows_every_marked_file() {
    let script = include_str!("../../packaging/scripts.sh");
    assert!(
        MARKED_FILES
            .iter()
            .chain([&WRITTEN_BY_US])
            .all(|text| script.contains(text))
    );
}
