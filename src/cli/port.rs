//! `port pause`, `resume` and `list`.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use crate::port::{self, Request};
use crate::state::pauses::{Pause, Place, Sender};
use crate::sys::Root;
use crate::types::{Error, Result, Span};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop RDMA traffic: a local interface's on RoCE, another host's on InfiniBand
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
        /// Its port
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
}

fn reply(
    context: &Context,
    headline: &str,
    pauses: &[Pause],
    changed: bool,
    failure: Option<Error>,
) -> Result<Reply> {
    context.reply_despite(
        failure,
        &json!({ "changed": changed, "pauses": pauses }),
        |page| {
            page.line(if pauses.is_empty() {
                "No port is paused."
            } else {
                headline
            });
            let rows = pauses.iter().map(|pause| {
                let place = match &pause.place {
                    Place::Roce { .. } => "this host".into(),
                    Place::Infiniband { port, .. } => format!(
                        "port {} of {} ({}, LID {})",
                        port.switch_port, port.switch, port.switch_guid, port.switch_lid
                    ),
                };
                row![
                    &pause.id,
                    &pause.target,
                    place,
                    pause.since,
                    Cell::or_dash(pause.until.map(|until| format!("{until:.0}")))
                ]
            });
            page.table(&["ID", "TARGET", "WHERE", "SINCE", "UNTIL"], rows);
        },
    )
}

fn resume(context: &Context, targets: &[String], when_due: bool) -> Result<Reply> {
    let recorded = port::recorded(&Root::live(), targets)?;
    if let (Some(name), false, true) = (targets.first(), when_due, recorded.is_empty()) {
        let others = port::recorded(&Root::live(), &[])?.len();
        if others > 0 {
            return Err(Error::failed(format!(
                "{name} is not among the ports that this host has paused"
            ))
            .hint("`rdma-agent port list` shows them"));
        }
    }
    if !context.may_write() {
        return reply(
            context,
            "Would resume:",
            &recorded,
            false,
            context.lack_of_root().filter(|_| !recorded.is_empty()),
        );
    } else if when_due {
        port::wait_until_due(targets)?;
    }
    let resumed = port::resume(targets, context.progress)?;
    reply(context, "Resumed:", &resumed, !resumed.is_empty(), None)
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        match self {
            Self::List => reply(
                context,
                "Paused:",
                &port::recorded(&context.root()?, &[])?,
                false,
                None,
            ),
            Self::Resume { targets, when_due } => context
                .refuse_sysroot()
                .and_then(|()| resume(context, &targets, when_due)),
            Self::Pause {
                target,
                duration,
                switch_port,
                ca,
                ca_port,
            } => {
                context.refuse_sysroot()?;
                let (config, request) = (
                    context.config(&Root::live())?,
                    Request {
                        target,
                        switch_port,
                        sender: Sender { ca, ca_port },
                        duration,
                    },
                );
                let is_real = context.may_write();
                let pauses = if is_real {
                    port::pause(&config, &request, context.progress)
                } else {
                    port::plan(&config, &request)
                }?;
                port::warning(duration)
                    .iter()
                    .for_each(|warning| context.progress.warn(warning));
                reply(
                    context,
                    if is_real { "Paused:" } else { "Would pause:" },
                    &pauses,
                    is_real,
                    context.lack_of_root(),
                )
            }
        }
    }
}
