//! Checks Ceph with an RDMA cluster network: ceph.conf or the monitors' database, and the limits of
//! the OSDs' unit.

mod conf;
mod dump;
mod limits;
mod review;
mod settings;
mod syntax;

use super::host::Host;
use super::{Advice, File};
use crate::agent::config::Config;
use crate::sys::Root;
use crate::types::{Error, Finding, Result, Status, text};
use conf::Conf;
pub use conf::is_read;
use dump::Dump;
use review::CephReview;
use settings::{DEVICE, Sections, Settings};

const HOST_FILE: &str = "/etc/ceph/ceph.conf";
const MAX_OSD_SECTIONS: usize = 20_000;

/// All that is known besides the settings.
struct Checker<'a> {
    root: &'a Root,
    host: Host,
    config: Option<&'a Config>,
}

fn conf_lines(sections: &Sections) -> Vec<String> {
    let mut lines = Vec::new();
    for (section, values) in sections {
        lines.push(format!("[{section}]"));
        lines.extend(values.iter().map(|(key, value)| format!("{key} = {value}")));
    }
    lines
}

fn commands(sections: &Sections) -> Vec<String> {
    let mut lines = Vec::new();
    for (who, values) in sections {
        for (key, value) in values {
            let (who, value) = (text::shell_word(who), text::shell_word(value));
            lines.push(format!("ceph config set {who} {key} {value}"));
        }
    }
    lines
}

/// The settings that Ceph does not get as they were meant.
fn lost_settings(conf: &Conf) -> Sections {
    let mut lost = Sections::new();
    for (section, values) in &conf.meant.sections {
        let effective = conf.effective.sections.get(section);
        for (key, value) in values {
            if effective.and_then(|values| values.get(key)) != Some(value) {
                settings::set(&mut lost, section, key, value);
            }
        }
    }
    lost
}

fn syntax_finding(conf: &Conf) -> Finding {
    let why = "Ceph silently skips a key or section that it does not know, \
               and does not start with a line that it cannot parse.";
    let mut finding = Finding::new("ceph-syntax", why);
    for misreading in &conf.misreadings {
        misreading.add_to(&mut finding);
    }
    finding.or_else(
        Status::Pass,
        "Ceph reads the RDMA settings as they are written",
    )
}

/// cephadm writes such a file on every host.
fn only_names_the_monitors(name: String) -> Advice {
    let mut finding = Finding::new(
        "ceph-config",
        "The OSDs get their settings from the monitors.",
    );
    finding.fault(
        Status::Unknown,
        format!(
            "{name} sets no network or transport; cephadm keeps those in the monitors' database"
        ),
        "Run `ceph config dump | rdma-agent storage ceph check -`.",
    );
    Advice {
        files: vec![name],
        findings: vec![finding],
        suggested: Vec::new(),
    }
}

impl Checker<'_> {
    fn review(&self, settings: &Settings) -> Result<CephReview<'_>> {
        let views = settings.views();
        if views.len() > MAX_OSD_SECTIONS {
            let message = format!("more than {MAX_OSD_SECTIONS} OSDs have settings of their own");
            return Err(Error::usage(message).hint("keep only the rows for this host's OSDs"));
        }
        let mut review = CephReview::new(self.root, &self.host, self.config);
        for view in &views {
            review.check(view);
        }
        if !views.iter().any(|view| view.is_for_all()) {
            review.note_own_sections_only();
        }
        Ok(review)
    }

    /// The corrections to an empty file make a whole configuration.
    fn starting_point(&self, evidence: &str) -> Result<Advice> {
        let mut corrections = self.review(&Settings::default())?.corrections;
        let device = self.host.preferred_port().map(|(device, _)| &*device.name);
        settings::set(
            &mut corrections,
            "global",
            DEVICE,
            device.unwrap_or("mlx5_0"),
        );
        let mut lines = conf_lines(&corrections);
        // Ceph refuses a file without a final line break, which joining the lines would leave out.
        lines.push(String::new());
        Ok(Advice::to_start_from("ceph-config", evidence, lines))
    }

    fn check_conf(&self, file: File) -> Result<Advice> {
        file.require_modest_size()?;
        let conf = Conf::read(&file);
        if conf.misreadings.is_empty() && !conf.has_settings {
            return self.starting_point(&format!("{} has no `key = value` line", file.name));
        }
        if conf.misreadings.is_empty() && conf.meant.sections.is_empty() && conf.names_monitors {
            return Ok(only_names_the_monitors(file.name));
        }
        let mut review = self.review(&conf.effective)?;
        if conf.is_refused {
            review.note_refusal();
        }
        let mut findings = vec![syntax_finding(&conf)];
        findings.extend(review.into_findings());
        findings.push(limits::check(self.root));

        // The corrections start from what was meant, so that a value of the user's is kept.
        let mut corrections = lost_settings(&conf);
        for (section, values) in self.review(&conf.meant)?.corrections {
            corrections.entry(section).or_default().extend(values);
        }
        let mut suggested = conf.corrected_lines;
        suggested.extend(conf_lines(&corrections));
        Ok(Advice {
            files: vec![file.name],
            findings,
            suggested,
        })
    }

    fn check_dump(&self, name: String, text: &str) -> Result<Advice> {
        let host_name = self.root.text("/proc/sys/kernel/hostname");
        let host_name = host_name.or_else(|| self.root.text("/etc/hostname"));
        let dump = Dump::read(text, host_name.as_deref()).map_err(|cause| {
            Error::usage(format!("{name}: {cause}"))
                .hint("give the table that `ceph config dump` prints")
        })?;
        let review = self.review(&dump.settings)?;
        let suggested = commands(&review.corrections);
        let mut findings = review.into_findings();
        findings.push(limits::check(self.root));
        if !dump.undecided.is_empty() {
            let why = "A row with a mask is for some OSDs only, and was left out of these checks.";
            let mut finding = Finding::new("ceph-mask", why);
            for row in &dump.undecided {
                let remedy = "Compare it with `ceph config show osd.N` for an OSD of this host.";
                finding.fault(Status::Unknown, row, remedy);
            }
            findings.push(finding);
        }
        Ok(Advice {
            files: vec![name],
            findings,
            suggested,
        })
    }
}

/// Checks `file`, or else the host's own. `config` is the agent's, whose DSCP Ceph must use too.
pub fn check(root: &Root, file: Option<File>, config: Option<&Config>) -> Result<Advice> {
    let host = Host::observe(root)?;
    let checker = Checker { root, host, config };
    let Some(file) = file else {
        return match File::of_host(root, HOST_FILE)? {
            Some(file) => checker.check_conf(file),
            None => checker.starting_point(&format!("there is no {HOST_FILE}")),
        };
    };
    let text = file.text();
    if dump::is_dump(&text) {
        return checker.check_dump(file.name, &text);
    }
    checker.check_conf(file)
}
