//! One pass: survey the host, plan, write what differs, and plan again to see that it took.

use super::fights::Fights;
use super::firmware::Adapter;
use super::memory::Memory;
use super::nic::Port;
use super::selection::Selection;
use super::settings::routing::{MainGateways, slots::Range};
use super::settings::{self, Lane};
use super::{Action, Item, Nic, Report, congestion_log, originals, report};
use crate::config::Config;
use crate::host::{self, network::Network};
use crate::state::history::{self, Entry, Kind};
use crate::sys::{self, Root, lock::Lock, netlink};
use crate::types::{Error, Progress, Result, Span, Status, paths, text};

/// Until then, with nothing remembered, the only default route may be a rail's.
const DHCP_SECONDS: u64 = 120;
const BOOT_SECONDS: u64 = 600;
const LOCK_WAIT: Span = Span::seconds(30);

#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    /// Write even what would disturb running jobs.
    pub disrupt: bool,
    /// No person is at work, so the host may be half booted.
    pub unattended: bool,
    /// Leave vendor tools, which are slow, to the service.
    pub in_a_hurry: bool,
}

/// The host at the start of a pass.
pub struct Survey<'a> {
    pub root: &'a Root,
    pub config: &'a Config,
    pub network: Network,
    pub(super) selection: Selection,
    /// With this survey's findings added.
    pub(super) memory: Memory,
    pub(super) main_gateways: MainGateways,
    may_disrupt: bool,
    in_a_hurry: bool,
}

impl<'a> Survey<'a> {
    pub fn take(root: &'a Root, config: &'a Config, options: Options) -> Result<Self> {
        let (network, mut memory) = (Network::observe(root)?, Memory::load(root));
        let uptime = host::uptime_seconds(root).unwrap_or(u64::MAX);
        let selection = Selection::make(
            root,
            config,
            &network,
            &memory.management,
            options.unattended && uptime < DHCP_SECONDS,
        );
        if selection.management.is_certain {
            memory.management.clone_from(&selection.management.ids);
            memory.management.sort();
            memory.management.dedup();
        }
        Range::of(config).assign(&selection.managed, &network, &mut memory.slots);
        let has_rebooted = !memory.boot_id.is_empty()
            && memory.boot_id != host::boot_id(root)
            && uptime < BOOT_SECONDS;
        let may_disrupt = options.disrupt || config.file.service.allow_disruption || has_rebooted;
        Ok(Self {
            root,
            config,
            network,
            selection,
            memory,
            main_gateways: MainGateways::default(),
            may_disrupt,
            in_a_hurry: options.in_a_hurry,
        })
    }

    /// The managed NICs.
    pub fn nics(&self) -> &[Nic] {
        &self.selection.managed
    }

    pub fn all_nics(&self) -> impl Iterator<Item = &Nic> {
        self.selection.managed.iter().chain(&self.selection.others)
    }

    pub fn management(&self) -> &super::management::Management {
        &self.selection.management
    }

    pub(super) fn tool_timeout(&self) -> Span {
        self.config.file.service.tool_timeout
    }

    /// Why a vendor's tool is not to be run now.
    pub(super) fn tools_are_off(&self) -> Option<&'static str> {
        (!self.root.is_live() || !sys::is_root() || self.in_a_hurry)
            .then_some("this takes the service, or `rdma-agent check` as root on the host")
    }

    /// Judges `item` only where the firmware can be asked.
    pub(super) fn judge_firmware(
        &self,
        port: &Port,
        item: Item,
        judge: impl FnOnce(Item) -> Item,
    ) -> Item {
        match (port.lacks_firmware_settings(), self.tools_are_off()) {
            (Some(why), _) => item.not_applicable(why),
            (None, Some(why)) => item.out_of_reach(why),
            (None, None) => judge(item),
        }
    }

    pub(super) fn first_adapter(&self, nic: &Nic) -> Option<Adapter> {
        let port = nic
            .ethernet_ports()
            .find(|port| port.lacks_firmware_settings().is_none())?;
        Adapter::of(&port.target, self.tool_timeout()).ok()
    }

    pub(super) fn plan(&self, lane: Lane) -> Vec<Item> {
        let in_lane = || {
            settings::ALL
                .iter()
                .filter(|setting| setting.lane() == lane)
        };
        let of_nic = |nic: &Nic| -> Vec<Item> {
            let items = in_lane().flat_map(|setting| setting.on_nic(self, nic));
            items
                .filter(|item| nic.settings.manages(&item.setting))
                .map(|item| self.deferred_if_busy(nic, item))
                .collect()
        };
        let mut items = if lane == Lane::Kernel {
            self.selection.items.clone()
        } else {
            Vec::new()
        };
        items.extend(
            in_lane()
                .flat_map(|setting| setting.on_host(self))
                .filter(|item| self.config.base.manages(&item.setting)),
        );
        // One adapter whose tool hangs must not hold up the others.
        let in_parallel = lane == Lane::Tools
            && self
                .nics()
                .iter()
                .flat_map(|nic| &nic.ports)
                .any(|port| port.is_mellanox);
        let per_nic = if in_parallel {
            sys::in_parallel(self.nics(), 16, of_nic)
        } else {
            self.nics().iter().map(of_nic).collect()
        };
        // A VLAN and its parent share their ports.
        let mut seen = std::collections::BTreeSet::new();
        items.extend(
            per_nic
                .into_iter()
                .flatten()
                .filter(|item| seen.insert((item.target.index, item.setting.clone()))),
        );
        items
    }

    fn deferred_if_busy(&self, nic: &Nic, item: Item) -> Item {
        if self.may_disrupt
            || !self.root.is_live()
            || !item.fix.as_ref().is_some_and(|fix| fix.disruptive)
        {
            return item;
        }
        let why = match nic
            .target
            .rdma
            .iter()
            .map(|port| netlink::rdma::busy_queue_pairs(&port.device))
            .sum()
        {
            Ok(0) => return item,
            Ok(pairs) => format!("{} in use", text::count(pairs, "queue pair")),
            Err(error) => format!("cannot tell whether jobs use it ({error})"),
        };
        Item {
            action: Some(Action::Deferred),
            ..item.note(format!(
                "deferred: {why}; `rdma-agent apply --disrupt` applies it now"
            ))
        }
    }

    /// Stores what later passes need to know.
    fn remember(&self, progress: &dyn Progress) {
        let mut memory = Memory {
            boot_id: host::boot_id(self.root),
            ..self.memory.clone()
        };
        let at_wanted_mtu = self.nics().iter().filter(|nic| {
            nic.settings
                .link
                .mtu
                .is_some_and(|mtu| mtu.get() == nic.link.mtu)
        });
        memory
            .mtu
            .extend(at_wanted_mtu.map(|nic| (nic.target.id.clone(), nic.link.mtu)));
        memory.mtu.retain(|id, _| memory.slots.contains_key(id));
        if memory != Memory::load(self.root)
            && let Err(error) = memory.save()
        {
            progress.detail(&error.message);
        }
    }
}

/// What `apply` would do. Writes nothing.
pub fn plan(root: &Root, config: &Config, options: Options) -> Result<Report> {
    let survey = Survey::take(root, config, options)?;
    Ok(Report::of(&survey, survey.plan(Lane::Kernel)).with(survey.plan(Lane::Tools)))
}

/// One pass over everything, for a person.
pub fn apply(config: &Config, options: Options, progress: &dyn Progress) -> Result<Report> {
    if report::Published::of_running_service()
        .is_some_and(|service| service.config_digest != config.digest())
    {
        return Err(Error::failed(
            "the service is running with a different configuration, and would undo this one",
        )
        .hint(format!(
            "put it in {} and run `systemctl reload {}`",
            paths::CONFIG,
            paths::UNIT
        )));
    }
    let mut fights = Fights::default();
    let report = run(config, Lane::Kernel, options, &mut fights, progress)?;
    let tools = run(config, Lane::Tools, options, &mut fights, progress)?;
    congestion_log::record(
        tools.items.iter().filter(|item| item.action.is_some()),
        progress,
    );
    Ok(report.with(tools.items))
}

pub(super) fn run(
    config: &Config,
    lane: Lane,
    options: Options,
    fights: &mut Fights,
    progress: &dyn Progress,
) -> Result<Report> {
    let _lock = Lock::take(
        if lane == Lane::Kernel {
            paths::PASS_LOCK
        } else {
            paths::TOOL_PASS_LOCK
        },
        LOCK_WAIT,
        progress,
    )?;
    let root = Root::live();
    let mut survey = Survey::take(&root, config, options)?;
    let mut items = survey.plan(lane);
    fights.hold_back(&mut items, &config.file.service, progress);
    if items.iter().any(|item| item.action == Some(Action::Change)) {
        if lane == Lane::Kernel {
            survey.remember(progress);
        }
        originals::keep(&items, progress);
        let attempts = write(items.clone(), config);
        survey = Survey::take(&root, config, options)?;
        let planned = std::mem::replace(&mut items, survey.plan(lane));
        read_back(&mut items, &planned, attempts, progress);
    }
    if lane == Lane::Kernel {
        survey.remember(progress);
    }
    fights.annotate(&mut items, &config.file.service);
    Ok(Report::of(&survey, items))
}

/// A failure ends only its own setting.
fn write(items: Vec<Item>, config: &Config) -> Vec<(Item, Result<()>)> {
    let attempt = |item: Item| {
        let mut writes = item.fix.iter().flat_map(|fix| &fix.writes);
        let result = writes
            .try_for_each(|write| write.perform(&item.target, config.file.service.tool_timeout));
        (item, result)
    };
    items
        .into_iter()
        .filter(|item| item.action == Some(Action::Change))
        .map(attempt)
        .collect()
}

/// Marks each attempt by what the host says now, and records it.
fn read_back(
    items: &mut Vec<Item>,
    planned: &[Item],
    attempts: Vec<(Item, Result<()>)>,
    progress: &dyn Progress,
) {
    for held in planned
        .iter()
        .filter(|item| item.action == Some(Action::BackedOff))
    {
        items
            .iter_mut()
            .filter(|item| item.is_same_setting(held))
            .for_each(|item| *item = held.clone());
    }
    let mut entries = Vec::new();
    for (before, result) in attempts {
        let position = items
            .iter()
            .position(|item| item.is_same_setting(&before))
            .unwrap_or_else(|| {
                // Some items exist only while they are wrong.
                items.push(Item {
                    status: Status::Pass,
                    fix: None,
                    found: before.wanted.clone(),
                    ..before.clone()
                });
                items.len() - 1
            });
        let after = &mut items[position];
        let failure = match result {
            Err(error) if after.status != Status::Pass => Some(error.message),
            _ if after.status == Status::Unknown => after.note.clone(),
            _ => after
                .fix
                .is_some()
                .then(|| "the write was accepted, and reading it back shows no change".into()),
        };
        let outcome = if failure.is_some() {
            "failed"
        } else {
            "changed"
        };
        let note = failure.clone().or(before.note.clone());
        let to = if failure.is_some() {
            &before.wanted
        } else {
            &after.found
        };
        entries.push(Entry {
            nic: before.nic.clone(),
            note,
            ..Entry::new(
                Kind::Setting,
                &before.setting,
                before.found.clone(),
                to.clone(),
                outcome,
            )
        });
        match failure {
            Some(why) => {
                progress.warn(&format!("{}: {why}", before.label()));
                (after.action, after.note) = (Some(Action::Failed), Some(why));
            }
            None => {
                progress.detail(&format!(
                    "{}: {} -> {}",
                    before.label(),
                    before.found,
                    after.found
                ));
                (after.action, after.was) = (Some(Action::Changed), Some(before.found));
            }
        }
    }
    history::record(&entries, progress);
}
