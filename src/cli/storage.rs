//! The `storage lnet check` and `storage ceph check` commands. They only read.

use super::context::{Context, Reply};
use super::page::{Detail, Page};
use super::{findings, input};
use crate::diagnose::storage::lnet::LongLink;
use crate::diagnose::storage::{self, Advice, File};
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
    /// Check LNet's settings, and print corrected lines
    Check {
        /// A modprobe file, lnet.conf or what `lnetctl net show -v` prints; - reads stdin [default: the host's own]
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
    /// Check Ceph's settings against this host, and print corrected lines
    Check {
        /// A ceph.conf, or what `ceph config dump` prints; - reads stdin [default: /etc/ceph/ceph.conf]
        file: Option<PathBuf>,
    },
}

/// How many bits a second a unit such as `G`, `Gbps` or `Gbit/s` stands for.
fn scale_of(unit: &str) -> Option<f64> {
    // A capital B means bytes, which would be wrong by a factor of eight.
    if ["B", "Bps", "B/s"]
        .iter()
        .any(|bytes| unit.ends_with(bytes))
    {
        return None;
    }
    let unit = unit.to_lowercase();
    let mut prefix = unit.as_str();
    for ending in ["/s", "ps", "it", "b"] {
        prefix = prefix.trim_end_matches(ending);
    }
    match prefix {
        "m" => Some(1e6),
        "" | "g" => Some(1e9),
        "t" => Some(1e12),
        _ => None,
    }
}

fn bits_per_second(typed: &str) -> Result<f64, String> {
    let unit_start = typed.find(char::is_alphabetic).unwrap_or(typed.len());
    let (number, unit) = typed.split_at(unit_start);
    match (number.trim().parse::<f64>(), scale_of(unit)) {
        (Ok(number), Some(scale)) if number > 0.0 => Ok(number * scale),
        _ => Err("give bits a second, such as 100G or 400Gbit/s".into()),
    }
}

fn read(path: Option<PathBuf>) -> Result<Option<File>> {
    let Some(path) = path else {
        return Ok(None);
    };
    Ok(Some(File {
        name: input::name(&path),
        bytes: input::bytes(&path, storage::MAX_FILE)?,
    }))
}

fn draw(page: &mut Page, advice: &Advice, detail: Detail) {
    if !advice.files.is_empty() {
        page.line(format!("Read {}", advice.files.join(", ")));
    }
    page.gap();
    findings::draw(page, &advice.findings, detail);
    if advice.files.is_empty() {
        page.list("A configuration to start from", &advice.suggested);
    } else {
        page.list("Corrected lines", &advice.suggested);
    }
    findings::draw_tally(page, &advice.findings);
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
                let link = match (bandwidth, rtt) {
                    (Some(bits_per_second), Some(round_trip)) => Some(LongLink {
                        bits_per_second,
                        round_trip,
                    }),
                    _ => None,
                };
                storage::lnet::check(&root, read(file)?, link)?
            }
            Self::Ceph(Ceph::Check { file }) => {
                storage::ceph::check(&root, read(file)?, Some(&context.config(&root)?))?
            }
        };
        let reply = context.reply(&advice, |page| draw(page, &advice, context.shared.detail()))?;
        Ok(reply.exiting(findings::status_of(&advice.findings).exit()))
    }
}

#[test]
fn a_rate_in_bytes_is_refused() {
    for bits in ["100", "100G", "100Gb", "100 Gbps", "100gbit/s", "100GBit/s"] {
        assert_eq!(bits_per_second(bits), Ok(1e11), "{bits}");
    }
    for bytes in ["25GB", "25GBps", "25GB/s"] {
        assert!(bits_per_second(bytes).is_err(), "{bytes}");
    }
}
