//! The `verify` command. It sends packets, and changes no setting.

use super::context::{Context, Reply};
use super::findings;
use super::page::{Cell, Detail, Page, row};
use crate::agent::engine;
use crate::agent::packets::findings::{LIMITS, RailFinding};
use crate::agent::packets::switch::{self, Heard};
use crate::agent::packets::{self, Path, Peer, PingedAs, Proof};
use crate::sys::Root;
use crate::types::{Result, Span, Status, text};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(clap::Args)]
#[command(after_help = LIMITS)]
pub struct Args {
    /// Also try pings and RDMA to these rails of other hosts, by address or name; ADDRESS%eth1 sends only from eth1
    #[arg(value_name = "PEER")]
    peers: Vec<String>,
    /// Also compare each rail with what its switch announces by LLDP, listening for at most this long
    /// (35s if no value is given)
    #[arg(long, value_name = "DURATION", require_equals = true)]
    #[arg(num_args = 0..=1, default_missing_value = "35s")]
    lldp: Option<Span>,
}

#[derive(Serialize)]
struct VerifyDocument<'a> {
    status: Status,
    findings: &'a [RailFinding],
    #[serde(flatten)]
    proof: &'a Proof,
    switches: &'a [Heard],
    limits: &'static str,
}

fn target_of(path: &Path) -> String {
    match path.role {
        PingedAs::Gateway => format!("{} (gateway)", path.target),
        PingedAs::Peer => path.target.to_string(),
    }
}

fn row_of(path: &Path) -> Vec<Cell> {
    let delay = path.delay_microseconds.map(f64::from);
    vec![
        Cell::of_status(path.status().max(path.rdma_status())),
        Cell::from(&path.nic),
        Cell::from(target_of(path)),
        Cell::from(format!("{} of {}", path.lost, path.sent)),
        Cell::or_dash(delay.map(|delay| format!("{:.2} ms", delay / 1000.0))),
        Cell::or_dash(path.largest),
        Cell::or_dash(path.dscp_returned),
        Cell::or_dash((path.role == PingedAs::Peer).then(|| text::name_of(path.rdma))),
    ]
}

fn draw(page: &mut Page, verified: &VerifyDocument, detail: Detail) {
    let header = ["", "NIC", "TO", "LOST", "DELAY", "LARGEST", "DSCP", "RDMA"];
    page.table(&header, verified.proof.paths.iter().map(row_of));
    page.gap();
    // The table has all that there is to say of a path that passes.
    let all = verified.findings.iter().map(|found| &found.finding);
    let notable = all.filter(|finding| finding.status != Status::Pass || finding.id == "switch");
    findings::draw(page, &findings::merged(notable), detail);
    page.gap();
    let untried = verified
        .proof
        .paths
        .iter()
        .filter(|path| path.role == PingedAs::Peer && !path.is_silent());
    page.lines(
        BTreeSet::from_iter(untried.filter_map(|path| path.rdma_reason.as_ref()))
            .iter()
            .map(|why| format!("RDMA was not tried: {why}.")),
    );
    page.line(Cell::from(LIMITS).dim());
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        let peers = Peer::resolve_all(&self.peers)?;
        let rails = engine::rails(&context.config(&Root::live())?)?;
        let plan = Proof::plan(rails, &peers);
        if context.shared.dry_run {
            return context.reply(&plan, |page| {
                let rows = plan
                    .paths
                    .iter()
                    .map(|path| row![&path.nic, path.source, target_of(path)]);
                page.table(&["NIC", "FROM", "TO"], rows);
                page.line("No packet was sent.");
            });
        }
        let mut proof = plan.run();
        packets::round_trip::compare_with_earlier(&mut proof.paths);
        let mut switches = Vec::new();
        if let Some(patience) = self.lldp {
            context
                .progress
                .step(&format!("listening for LLDP, for at most {patience}"));
            switches = switch::listen(&proof.rails, patience.0);
        }
        let findings = packets::findings::findings(&proof, &switches);
        let verified = VerifyDocument {
            status: Status::worst(findings.iter().map(|found| found.finding.status)),
            findings: &findings,
            proof: &proof,
            switches: &switches,
            limits: LIMITS,
        };
        let reply = context.reply(&verified, |page| {
            draw(page, &verified, context.shared.detail())
        })?;
        Ok(reply.exiting(verified.status.exit()))
    }
}
