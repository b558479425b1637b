//! Seeded jobs with a known cause, written as each launcher and NCCL version would log them.

use super::examples::{explain, suspects};
use fastrand::Rng;

const SEEDS: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    LinkDown,
    ProcessDies,
    /// Like `ProcessDies`, but nothing says so.
    HostHangs,
    /// The peers see their sockets close at once, and so do theirs.
    ProcessExits,
    OwnAdapter,
    RankStuck,
    /// Every host loses both neighbours.
    Switch,
    AllLinksDown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Launcher {
    Srun,
    Mpirun,
    Torchrun,
    Pdsh,
    Kubectl,
}

#[derive(Debug)]
struct Job {
    launcher: Launcher,
    size: usize,
    naming: usize,
    /// NCCL 2.18, 2.23 with GIDs, 2.26 with times, or 2.28 with named statuses.
    version: usize,
    has_info: bool,
    is_ipv6: bool,
    guilty: usize,
    /// The second, the host and the text.
    lines: Vec<(u32, usize, String)>,
}

impl Job {
    fn name(&self, host: usize) -> String {
        match self.naming {
            0 => format!("gpu-{host:02}"),
            1 => format!("H100x{host}"),
            _ => format!("train-worker-{host}"),
        }
    }

    fn address(&self, network: u8, host: usize) -> String {
        // The order of the addresses says nothing about the order of the hosts.
        let number = host * 37 % 101 + 1;
        match self.is_ipv6 {
            true => format!("fd00:{network}::{number}"),
            false => format!("10.{network}.0.{number}"),
        }
    }

    fn stamp(second: u32) -> String {
        format!("10:{:02}:{:02}", second / 60, second % 60)
    }

    fn nccl(&mut self, second: u32, host: usize, text: &str) {
        let mut line = format!("{}:77:99 [0] NCCL {text}", self.name(host));
        if self.version >= 2 && text.starts_with("WARN") {
            line = format!("[2026-01-12 {}] {line}", Self::stamp(second));
        }
        self.lines.push((second, host, line));
    }

    fn start(&mut self, host: usize) {
        let (address, size) = (self.address(20, host), self.size);
        self.nccl(
            0,
            host,
            &format!("INFO Bootstrap : Using eth0:{address}<0>"),
        );
        let text = format!("INFO comm 0x1 rank {host} nranks {size} cudaDev 0 - Init COMPLETE");
        self.nccl(0, host, &text);
        self.nccl(0, host, "INFO comm 0x2 rank 0 nranks 2 - Init COMPLETE");
    }

    fn lose(&mut self, second: u32, host: usize, peer: usize) {
        let status = ["error 12,", "status=12", "status=12", "status=RETRY(12)"][self.version];
        let mut text = format!(
            "WARN NET/IB: Got completion from peer {}<4242> with {status} vendor err 129",
            self.address(20, peer)
        );
        if self.version >= 1 {
            let (own, other) = (self.address(30, host), self.address(30, peer));
            text += &format!(" localGid {own} remoteGids{other} hca mlx5_1");
        }
        self.nccl(second, host, &text);
    }

    fn end(&mut self, second: u32, host: usize, signal: u8) {
        let (name, stamp) = (self.name(host), Self::stamp(second));
        let word = if signal == 9 { "Killed" } else { "Aborted" };
        let line = match self.launcher {
            Launcher::Srun => format!("srun: error: {name}: task {host}: {word}"),
            Launcher::Mpirun if host != self.guilty => return,
            Launcher::Mpirun => format!(
                "mpirun noticed that process rank {host} with PID 0 on node {name}.example \
                 exited on signal {signal} ({word})."
            ),
            _ => {
                format!("E0112 {stamp}.1 7 api.py:874] failed (exitcode: -{signal}) local_rank: 0")
            }
        };
        self.lines.push((second, host, line));
    }

    /// The hosts that have not failed yet lose one that has, and most often the first to give up.
    fn spread(&mut self, chance: &mut Rng, mut failed: Vec<usize>, cause: Cause) {
        let mut second = 100;
        for host in 0..self.size {
            if host == self.guilty || failed.contains(&host) {
                continue;
            }
            let peer = failed[chance.usize(..failed.len()) * chance.usize(..2)];
            if cause == Cause::ProcessExits {
                let address = self.address(20, peer);
                let text = format!("WARN Connection closed by remote peer {address}<42>");
                self.nccl(60, host, &text);
                self.end(61, host, 6);
            } else {
                second += 20;
                self.lose(second, host, peer);
                self.end(second + 4, host, [6, 9][chance.usize(..2)]);
            }
            failed.push(host);
        }
    }

    fn fail(&mut self, chance: &mut Rng, cause: Cause) {
        let (guilty, size) = (self.guilty, self.size);
        let neighbours = |host: usize| vec![(host + 1) % size, (host + size - 1) % size];
        match cause {
            Cause::LinkDown | Cause::ProcessDies | Cause::HostHangs => {
                if cause == Cause::LinkDown {
                    self.nccl(30, guilty, "WARN NET/IB : Got async event : port error");
                } else if cause == Cause::ProcessDies {
                    self.end(30, guilty, 9);
                }
                for peer in neighbours(guilty) {
                    self.lose(chance.u32(60..63), peer, guilty);
                    self.end(66, peer, 6);
                    if cause == Cause::LinkDown {
                        self.lose(chance.u32(60..63), guilty, peer);
                    }
                }
                self.spread(chance, neighbours(guilty), cause);
            }
            Cause::ProcessExits => {
                let (peer, address) = (neighbours(guilty)[0], self.address(20, guilty));
                let text = format!("WARN Connection closed by remote peer {address}<42>");
                self.nccl(60, peer, &text);
                self.spread(chance, vec![peer], cause);
            }
            Cause::OwnAdapter => {
                for step in 1..chance.usize(3..=size) {
                    self.lose(chance.u32(60..63), guilty, (guilty + step) % size);
                }
                self.end(66, guilty, 6);
                // The launcher clears up, and one process needs a SIGKILL.
                self.end(99, (guilty + 1) % size, 9);
            }
            Cause::RankStuck => {
                for host in (0..size).filter(|&host| host != guilty) {
                    let text =
                        format!("[Rank {host}] Watchdog caught collective operation timeout");
                    self.lines.push((600, host, text));
                    self.end(601, host, 6);
                }
                self.end(640, guilty, 9);
            }
            Cause::Switch | Cause::AllLinksDown => {
                for host in 0..size {
                    if cause == Cause::AllLinksDown {
                        self.nccl(30, host, "WARN NET/IB : Got async event : port error");
                    }
                    for peer in neighbours(host) {
                        self.lose(chance.u32(60..66), host, peer);
                    }
                    self.end(chance.u32(66..80), host, 6);
                }
            }
        }
    }

    fn files(&mut self, chance: &mut Rng) -> Vec<(String, String)> {
        chance.shuffle(&mut self.lines);
        // Each host's lines reach the launcher with a delay of their own.
        let delays: Vec<_> = (0..self.size).map(|_| chance.u32(..90)).collect();
        self.lines
            .sort_by_key(|(second, host, _)| second + delays[*host]);
        let is_merged = self.launcher != Launcher::Torchrun && chance.bool();
        let mut files = vec![String::new(); self.size];
        for (second, host, line) in &self.lines {
            let (name, stamp) = (self.name(*host), Self::stamp(*second));
            let is_launchers = line.starts_with("srun") || line.starts_with("mpirun");
            let prefix = match self.launcher {
                _ if is_launchers => String::new(),
                Launcher::Srun => format!("{host:3}: "),
                Launcher::Mpirun => format!("[1,{host}]<stdout>:"),
                Launcher::Torchrun => "[default0]:".into(),
                Launcher::Pdsh => format!("{name}.example: "),
                Launcher::Kubectl => format!("[pod/{name}/main] 2026-01-12T{stamp}.5Z "),
            };
            files[if is_merged { 0 } else { *host }] += &format!("{prefix}{line}\n");
        }
        chance.shuffle(&mut files);
        (0..).map(|n| format!("{n}.log")).zip(files).collect()
    }
}

fn check(cause: Cause) {
    use Launcher::*;
    for seed in 0..SEEDS {
        let chance = &mut Rng::with_seed(seed);
        let size = [4, 8, 8, 33][chance.usize(..4)];
        let mut job = Job {
            launcher: [Srun, Mpirun, Torchrun, Pdsh, Kubectl][chance.usize(..5)],
            size,
            naming: chance.usize(..3),
            version: chance.usize(..4),
            has_info: chance.usize(..4) > 0,
            is_ipv6: chance.usize(..4) == 0,
            guilty: chance.usize(..size),
            lines: Vec::new(),
        };
        if job.has_info {
            (0..size).for_each(|host| job.start(host));
        }
        job.fail(chance, cause);
        let files = job.files(chance);
        let explained = explain(&files);
        let named = suspects(&explained);
        let (name, address) = (job.name(job.guilty), job.address(20, job.guilty));
        let is_right = match cause {
            Cause::Switch | Cause::AllLinksDown => named.is_empty(),
            _ if job.has_info => named == [&name],
            // Without NCCL's INFO lines the answer may be an address or none, but never wrong.
            _ => named
                .iter()
                .all(|host| *host == address || host.split('.').next() == Some(&name)),
        };
        let log: String = files.into_iter().map(|(_, text)| text).collect();
        assert!(is_right, "{log}\nseed {seed}: {named:?} for {name}");
    }
}

#[test]
fn a_link_that_goes_down_is_named() {
    check(Cause::LinkDown);
}

#[test]
fn a_process_that_is_killed_is_named() {
    check(Cause::ProcessDies);
}

#[test]
fn a_host_that_hangs_is_named() {
    check(Cause::HostHangs);
}

#[test]
fn a_process_that_closes_its_sockets_is_named() {
    check(Cause::ProcessExits);
}

#[test]
fn a_host_whose_adapter_fails_is_named() {
    check(Cause::OwnAdapter);
}

#[test]
fn a_rank_that_never_joins_is_named() {
    check(Cause::RankStuck);
}

#[test]
fn no_host_is_named_for_a_switch() {
    check(Cause::Switch);
    check(Cause::AllLinksDown);
}
