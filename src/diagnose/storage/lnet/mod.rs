//! Checks the settings of Lustre's LNet and of its RDMA driver, ko2iblnd, in modprobe's files and
//! in lnetctl's YAML.
//!
//! Each check also corrects a copy of the settings, and the next check sees that copy. So the
//! suggested lines pass all of them.

mod misreading;
mod modprobe;
mod networks;
mod options;
mod parameters;
mod service;
mod transport;
mod tuning;
mod yaml;

use super::host::Host;
use super::{Advice, File};
use crate::sys::Root;
use crate::types::{Finding, Result, Status};
use modprobe::{DRIVER, LNET};
use options::{ModuleOptions, Values};
use std::collections::BTreeMap;
use yaml::Interface;

pub use parameters::is_parameter;
pub use tuning::LongLink;

/// A file in a later folder hides one of the same name in an earlier folder.
const MODPROBE_DIRS: [&str; 5] = [
    "/lib/modprobe.d",
    "/usr/lib/modprobe.d",
    "/usr/local/lib/modprobe.d",
    "/run/modprobe.d",
    "/etc/modprobe.d",
];
const YAML_FILE: &str = "/etc/lnet.conf";

/// Reads the host's modprobe files in modprobe's order, and names those that speak of either module.
fn read_host_files(root: &Root, options: &mut ModuleOptions) -> Result<Vec<String>> {
    let mut by_name = BTreeMap::new();
    for dir in MODPROBE_DIRS {
        for path in root.drop_ins(dir) {
            by_name.insert(path.file_name().map(ToOwned::to_owned), path);
        }
    }
    let mut names = Vec::new();
    for path in by_name.into_values() {
        // A link to /dev/null hides a file, and a folder is skipped.
        if root.locate(&path).is_ok_and(|found| found.is_file())
            && let Some(file) = File::of_host(root, &path.to_string_lossy())?
            && options.add_file(&file)?
        {
            names.push(file.name);
        }
    }
    Ok(names)
}

fn starting_point(host: &Host, link: Option<LongLink>) -> Advice {
    let netdev = host
        .preferred_port()
        .and_then(|(_, port)| port.netdev.as_deref());
    let networks = format!("o2ib({})", netdev.unwrap_or("ib0"));
    let lnet = BTreeMap::from([("networks".into(), networks)]);
    let lines = vec![
        options::line(LNET, &lnet),
        options::line(DRIVER, &tuning::starting_values(link)),
    ];
    let evidence = "no `options lnet` or `options ko2iblnd` line was found, and no network in YAML";
    Advice::to_start_from("lnet-config", evidence, lines)
}

/// The findings and corrections so far.
struct LnetReview<'a> {
    host: &'a Host,
    link: Option<LongLink>,
    advice: Advice,
}

impl LnetReview<'_> {
    /// Several files and interfaces add their evidence to one finding of each kind.
    fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            let mut known = self.advice.findings.iter_mut();
            match known.find(|known| known.id == finding.id) {
                Some(known) => known.absorb(finding),
                None => self.advice.findings.push(finding),
            }
        }
    }

    /// Returns the driver's corrected parameters.
    fn check_options(&mut self, written: &ModuleOptions, interfaces: &[Interface]) -> Values {
        let mut corrected = written.clone();
        self.add(transport::check_options(self.host, &mut corrected));
        let mut findings = tuning::check(&mut corrected.driver, &written.misreadings, self.link);
        // The modules' numbers are only defaults where the YAML has the networks.
        if !interfaces.is_empty() {
            findings.retain(|finding| !tuning::DEPEND_ON_THE_NETWORK.contains(&finding.id));
        }
        self.add(findings);
        for (module, before, after) in [
            (LNET, &written.lnet, &corrected.lnet),
            (DRIVER, &written.driver, &corrected.driver),
        ] {
            if before != after || (written.misread_modules.contains(&module) && !after.is_empty()) {
                self.advice.suggested.push(options::line(module, after));
            }
        }
        corrected.driver
    }

    /// Returns the corrected values, or `None` if they are right or cannot be judged.
    fn check_tunables(&mut self, interface: &Interface, defaults: &Values) -> Option<Values> {
        if interface.status.is_some() && interface.tunables.is_empty() {
            let why = "The credits decide how many peers can be served at once.";
            let mut finding = Finding::new("lnet-credits", why);
            let remedy = "Give what `lnetctl net show -v` prints.";
            finding.fault(Status::Unknown, "the output shows no tunables", remedy);
            self.add([finding]);
            return None;
        }
        let mut written = defaults.clone();
        written.extend(interface.tunables.clone());
        let mut corrected = written.clone();
        self.add(tuning::check(&mut corrected, &[], self.link));
        Some(corrected).filter(|corrected| *corrected != written)
    }

    fn check_interfaces(&mut self, interfaces: &[Interface], defaults: &Values) {
        let mut nets = Vec::from_iter(interfaces.iter().map(|own| own.net.clone()));
        self.add(transport::check_interfaces(
            self.host, interfaces, &mut nets,
        ));
        let mut lines = Vec::new();
        for (interface, net) in interfaces.iter().zip(&nets) {
            let mut corrected = None;
            if interface.net.name.starts_with("o2ib") {
                corrected = self.check_tunables(interface, defaults);
            }
            if corrected.is_some() || net.name != interface.net.name {
                lines.extend(yaml::entry_lines(
                    net,
                    corrected.as_ref().unwrap_or(&interface.tunables),
                ));
            }
        }
        if !lines.is_empty() {
            self.advice.suggested.push("net:".into());
            self.advice.suggested.extend(lines);
        }
    }

    fn read_yaml(&mut self, file: &File) -> Vec<Interface> {
        let why = "lnet.service fails if it cannot import its file.";
        let mut finding = Finding::new("lnet-yaml", why);
        let interfaces = yaml::interfaces(&file.text()).unwrap_or_else(|cause| {
            let remedy = "Indent with spaces, as `lnetctl export` does.";
            finding.fault(Status::Fail, format!("{}: {cause}", file.name), remedy);
            Vec::new()
        });
        if interfaces.is_empty() && finding.evidence.is_empty() {
            return interfaces;
        }
        self.advice.files.push(file.name.clone());
        self.add([finding.or_else(Status::Pass, format!("{} is valid YAML", file.name))]);
        interfaces
    }
}

/// Checks `file`, or else the host's own files. With `link`, it also sizes the credits for that.
pub fn check(root: &Root, file: Option<File>, link: Option<LongLink>) -> Result<Advice> {
    let mut written = ModuleOptions::default();
    let (files, yaml_file) = match file {
        Some(file) if yaml::is_yaml(&file.text()) => (Vec::new(), Some(file)),
        Some(file) => {
            written.add_file(&file)?;
            (vec![file.name], None)
        }
        None => (
            read_host_files(root, &mut written)?,
            File::of_host(root, YAML_FILE)?,
        ),
    };
    let host = Host::observe(root)?;
    let advice = Advice {
        files,
        findings: Vec::new(),
        suggested: Vec::new(),
    };
    let mut review = LnetReview {
        host: &host,
        link,
        advice,
    };
    let interfaces = yaml_file.map_or(Vec::new(), |file| review.read_yaml(&file));
    let mut defaults = Values::new();
    if !written.is_empty() {
        defaults = review.check_options(&written, &interfaces);
        review.add(service::check(root, &written.lnet));
    }
    if !interfaces.is_empty() {
        review.check_interfaces(&interfaces, &defaults);
    }
    if review.advice.findings.is_empty() {
        return Ok(starting_point(&host, link));
    }
    Ok(review.advice)
}
