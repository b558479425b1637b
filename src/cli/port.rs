//! The commands `port pause`, `port resume`, `port list` and `port clear-flaps`.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use crate::agent::flaps;
use crate::agent::pauses::{Pause, PausedPort, Sender};
use crate::diagnose::port::{self, PauseRequest};
use crate::sys::Root;
use crate::sys::watchdog;
use crate::types::{Error, Result, Span};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop RDMA traffic on a local RoCE interface, or on another host's InfiniBand link
    Pause {
        /// A local interface or RDMA device; or an InfiniBand node's name, GUID or LID
        target: String,
        /// Resume by itself after this time, even if this command is killed
        #[arg(long = "for", value_name = "DURATION")]
        duration: Option<Span>,
        /// With a switch as the target, the port that a host is linked to
        #[arg(long, value_name = "NUMBER")]
        switch_port: Option<u8>,
        /// The local InfiniBand adapter to send from [default: the first active one]
        #[arg(long, short = 'C', value_name = "DEVICE")]
        ca: Option<String>,
        /// The port of that adapter to send from
        #[arg(long, short = 'P', value_name = "NUMBER")]
        ca_port: Option<u8>,
    },
    /// Bring paused ports back
    Resume {
        /// What was paused, or an id from `port list` [default: all]
        #[arg(value_name = "TARGET")]
        targets: Vec<String>,
        /// First wait for the time that `pause --for` set
        #[arg(long)]
        when_due: bool,
    },
    /// Show the ports that this host has paused
    List,
    /// Forget that a link has flapped, once its cable has been replaced
    ClearFlaps {
        /// Interfaces or InfiniBand devices [default: all]
        #[arg(value_name = "NIC")]
        nics: Vec<String>,
    },
}

fn draw(page: &mut Page, headline: &str, pauses: &[Pause]) {
    page.line(if pauses.is_empty() {
        "No port is paused."
    } else {
        headline
    });
    let mut rows = Vec::new();
    for pause in pauses {
        let place = match &pause.place {
            PausedPort::Roce { .. } => "this host".into(),
            PausedPort::Infiniband { port, .. } => format!(
                "port {} of {} ({}, LID {})",
                port.switch_port, port.switch, port.switch_guid, port.switch_lid
            ),
        };
        let until = Cell::or_dash(pause.until.map(|until| format!("{until:.0}")));
        rows.push(row![&pause.id, &pause.target, place, pause.since, until]);
    }
    page.table(&["ID", "TARGET", "WHERE", "SINCE", "UNTIL"], rows);
}

/// Answers with pauses that this command has not touched.
fn show(
    context: &Context,
    headline: &str,
    pauses: &[Pause],
    failure: Option<Error>,
) -> Result<Reply> {
    let content = json!({ "changed": false, "pauses": pauses });
    context.reply_despite(failure, &content, |page| draw(page, headline, pauses))
}

/// Answers with the pauses that this command has begun or ended.
fn report(context: &Context, headline: &str, pauses: &[Pause]) -> Result<Reply> {
    let content = json!({ "changed": !pauses.is_empty(), "pauses": pauses });
    context.reply(&content, |page| draw(page, headline, pauses))
}

fn pause(context: &Context, request: &PauseRequest) -> Result<Reply> {
    let config = context.config(&Root::live())?;
    let pauses = if context.may_write() {
        port::pause(&config, request, context.progress)?
    } else {
        port::plan(&config, request)?
    };
    if let Some(warning) = port::warning(request.duration) {
        context.progress.warn(&warning);
    }
    if !context.may_write() {
        return show(context, "Would pause:", &pauses, context.lack_of_root());
    }
    report(context, "Paused:", &pauses)
}

fn refuse_unknown_target(targets: &[String]) -> Result<()> {
    let root = Root::live();
    let is_unknown = |name: &&String| {
        port::recorded(&root, std::slice::from_ref(name)).is_ok_and(|found| found.is_empty())
    };
    if let Some(name) = targets.iter().find(is_unknown)
        && !port::recorded(&root, &[])?.is_empty()
    {
        return Err(Error::failed(format!(
            "{name} is not among the ports that this host has paused"
        ))
        .hint("`rdma-agent port list` shows them"));
    }
    Ok(())
}

fn resume(context: &Context, targets: &[String]) -> Result<Reply> {
    if context.may_write() {
        return report(
            context,
            "Resumed:",
            &port::resume(targets, context.progress)?,
        );
    }
    let recorded = port::recorded(&Root::live(), targets)?;
    let failure = context.lack_of_root().filter(|_| !recorded.is_empty());
    show(context, "Would resume:", &recorded, failure)
}

fn clear_flaps(context: &Context, nics: &[String]) -> Result<Reply> {
    context.refuse_sysroot()?;
    let watched = flaps::watched(&Root::live());
    if let Some(other) = nics.iter().find(|nic| !watched.contains(nic)) {
        return Err(Error::usage(format!("no flaps are counted for {other}"))
            .hint("`rdma-agent status` names the links that have flapped"));
    }
    let mut cleared = flaps::recent(&Root::live());
    cleared.retain(|flaps| nics.is_empty() || nics.contains(&flaps.nic));
    if context.may_write() && !watched.is_empty() {
        cleared = flaps::clear(nics, context.progress)?;
    }
    let content =
        json!({ "changed": context.may_write() && !cleared.is_empty(), "flaps": cleared });
    context.reply_despite(context.lack_of_root(), &content, |page| {
        let verb = if context.may_write() {
            "Forgot"
        } else {
            "Would forget"
        };
        page.lines(
            cleared
                .iter()
                .map(|flaps| format!("{verb} that {} {}.", flaps.nic, flaps.describe())),
        );
        page.lines(cleared.is_empty().then_some("No flaps are on record."));
    })
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        match self {
            Self::ClearFlaps { nics } => clear_flaps(context, &nics),
            Self::List => show(
                context,
                "Paused:",
                &port::recorded(&context.root()?, &[])?,
                None,
            ),
            Self::Resume { targets, when_due } => {
                context.refuse_sysroot()?;
                let _running = when_due.then(watchdog::announce);
                if !when_due {
                    refuse_unknown_target(&targets)?;
                } else if context.may_write() {
                    let resumed = port::resume_when_due(&targets, context.progress)?;
                    return report(context, "Resumed:", &resumed);
                }
                resume(context, &targets)
            }
            Self::Pause {
                target,
                duration,
                switch_port,
                ca,
                ca_port,
            } => {
                context.refuse_sysroot()?;
                let sender = Sender { ca, ca_port };
                pause(
                    context,
                    &PauseRequest {
                        target,
                        switch_port,
                        sender,
                        duration,
                    },
                )
            }
        }
    }
}
