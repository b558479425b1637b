//! `storage lnet check` and `storage ceph check`.

use super::context::{Context, Reply};
use super::{findings, input};
use crate::storage::lnet::LongLink;
use crate::storage::{self, Advice, File};
use crate::types::{Result, Span};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lustre's LNet and ko2iblnd
    #[command(subcommand)]
    Lnet(Lnet),
    /// Ceph with an RDMA cluster network
    #[command(subcommand)]
    Ceph(Ceph),
}

#[derive(clap::Subcommand)]
pub enum Lnet {
    /// Check LNet's modprobe options, and print corrected lines
    Check {
        /// A modprobe file; - reads stdin [default: the host's own]
        file: Option<PathBuf>,
        /// Size peer_credits for a link this fast, such as 100G or 100 (Gbit/s)
        #[arg(long, value_name = "RATE", requires = "rtt", value_parser = bits_per_second)]
        bandwidth: Option<f64>,
        /// That link's round-trip time, such as 2ms
        #[arg(long, value_name = "DURATION", requires = "bandwidth")]
        rtt: Option<Span>,
    },
}

#[derive(clap::Subcommand)]
pub enum Ceph {
    /// Check ceph.conf against this host, and print corrected lines
    Check {
        /// - reads stdin [default: /etc/ceph/ceph.conf]
        file: Option<PathBuf>,
    },
}

fn bits_per_second(typed: &str) -> Result<f64, String> {
    let (number, unit) = typed.split_at(
        typed
            .find(|letter: char| letter.is_alphabetic())
            .unwrap_or(typed.len()),
    );
    let scale = match unit
        .to_lowercase()
        .trim_end_matches("/s")
        .trim_end_matches("ps")
        .trim_end_matches("it")
        .trim_end_matches('b')
    {
        _ if unit.ends_with("B/s") => None,
        "" | "g" => Some(1e9),
        "m" => Some(1e6),
        "t" => Some(1e12),
        _ => None,
    };
    let rate = number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|number| *number > 0.0)
        .zip(scale)
        .map(|(number, scale)| number * scale);
    rate.ok_or_else(|| "give bits a second, such as 100G or 400Gbit/s".into())
}

fn read(file: Option<PathBuf>) -> Result<Option<File>> {
    file.map(|path| {
        Ok(File {
            name: input::name(&path),
            text: input::text(&path, storage::MAX_FILE)?,
        })
    })
    .transpose()
}

fn reply(context: &Context, advice: &Advice) -> Result<Reply> {
    let reply = context.reply(advice, |page| {
        page.lines((!advice.files.is_empty()).then(|| format!("Read {}", advice.files.join(", "))));
        page.gap();
        findings::draw(page, &advice.findings, context.shared.verbose);
        page.list(
            if advice.files.is_empty() {
                "A configuration to start from"
            } else {
                "Corrected lines"
            },
            &advice.suggested,
        );
        findings::draw_tally(page, &advice.findings);
    })?;
    Ok(reply.exiting(findings::status_of(&advice.findings).exit()))
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let root = context.root()?;
        let advice = match self {
            Self::Lnet(Lnet::Check {
                file,
                bandwidth,
                rtt,
            }) => {
                let link = bandwidth
                    .zip(rtt)
                    .map(|(bits_per_second, round_trip)| LongLink {
                        bits_per_second,
                        round_trip,
                    });
                storage::lnet::check(&root, read(file)?, link)
            }
            Self::Ceph(Ceph::Check { file }) => {
                storage::ceph::check(&root, read(file)?, Some(&context.config(&root)?))
            }
        };
        reply(context, &advice?)
    }
}
