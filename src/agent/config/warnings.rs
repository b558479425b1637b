//! Finds values that are each valid and are probably wrong together. It does no I/O.
//!
//! A warning never stops a configuration from being used, since some fabric may really want it.
//! What can never work is an error, and belongs in `contradictions`.

use super::schema::{NicSettings, Nics};
use super::setting::SettingId;
use super::{Config, contradictions, glob, nic_warnings};
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Warning {
    /// The NAME of the `[nic.NAME]` section that it is about, or `None` for the whole file.
    pub nic: Option<String>,
    /// The key to look at, such as `qos.pfc`.
    pub key: &'static str,
    pub message: String,
    pub hint: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(nic) = &self.nic {
            write!(out, "[nic.{nic}] ")?;
        }
        write!(out, "{}: {}; {}", self.key, self.message, self.hint)
    }
}

/// The warnings for the whole file, and then those that only a NIC's section brings about.
pub fn of(config: &Config) -> Vec<Warning> {
    let mut warnings = included_in_vain(&config.file.nics);
    warnings.extend(expect_against_include(&config.file.nics));
    warnings.extend(too_few_tables(config));
    let shared = for_settings(&config.base);
    warnings.extend(shared.iter().cloned());
    for pattern in config.file.nic.keys() {
        let settings = config.settings_of_section(pattern);
        let mut own = for_settings(&settings);
        own.retain(|warning| !shared.contains(warning));
        own.extend(clash_of_sections(&settings));
        own.extend(host_wide_in_section(&config.written["nic"][pattern]));
        own.extend(excluded_section(&config.file.nics, pattern));
        for warning in own {
            let nic = Some(pattern.clone());
            warnings.push(Warning { nic, ..warning });
        }
    }
    warnings
}

fn for_settings(settings: &NicSettings) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for doubt in nic_warnings::of(settings) {
        warnings.push(warning(doubt.key, doubt.message, doubt.hint));
    }
    warnings
}

fn warning(key: &'static str, message: String, hint: impl Into<String>) -> Warning {
    Warning {
        nic: None,
        key,
        message,
        hint: hint.into(),
    }
}

/// Whether `name` is one NIC's name, and one of the patterns picks it.
fn is_picked_by(patterns: &[String], name: &str) -> bool {
    glob::is_exact(name) && glob::any_matches(patterns, &[name.into()])
}

fn included_in_vain(nics: &Nics) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for name in nics.include.iter().flatten() {
        if is_picked_by(&nics.exclude, name) {
            warnings.push(warning(
                "nics.include",
                format!("{name} is also excluded, so it is not managed"),
                "take it out of include or exclude",
            ));
        } else if !nics.allow_management && is_picked_by(&nics.management, name) {
            warnings.push(warning(
                "nics.include",
                format!("{name} is also the management path, so it is not managed"),
                "take it out of include, or set allow_management = true",
            ));
        }
    }
    warnings
}

fn expect_against_include(nics: &Nics) -> Option<Warning> {
    let expected = nics.expect?.get() as usize;
    let include = nics.include.as_ref()?;
    if !include.iter().all(|pattern| glob::is_exact(pattern)) {
        return None;
    }
    let names: BTreeSet<_> = include
        .iter()
        .filter(|name| !is_picked_by(&nics.exclude, name))
        .map(|name| name.to_lowercase())
        .collect();
    let named = names.len();
    if expected == named {
        return None;
    }
    let consequence = if expected > named {
        "the check fails however well they work"
    } else {
        "the count still passes with one of them lost"
    };
    Some(warning(
        "nics.expect",
        format!("it is {expected}, and include names {named}, so {consequence}"),
        format!("set expect = {named}, or change include"),
    ))
}

fn too_few_tables(config: &Config) -> Option<Warning> {
    let file = &config.file;
    let expected = file.nics.expect?.get();
    let room = |[first, last]: [u32; 2]| last.saturating_sub(first).saturating_add(1);
    let tables = room(file.routing.tables.map(|table| table.get()))
        .min(room(file.routing.priorities.map(u32::from)));
    if tables >= expected || !config.base.manages(SettingId::Routes) {
        return None;
    }
    Some(warning(
        "routing.tables",
        format!("the range has room for {tables} of the {expected} NICs that are expected"),
        "widen tables and priorities, since each NIC needs one of each",
    ))
}

/// Each section is valid alone, so a stored configuration with such a clash must still load.
fn clash_of_sections(settings: &NicSettings) -> Option<Warning> {
    let (section, cause) = contradictions::find_in(settings)?;
    Some(warning(
        section,
        cause,
        "this comes about together with another section that matches the NIC; change one of them",
    ))
}

fn host_wide_in_section(written: &serde_json::Value) -> Option<Warning> {
    written["arp"].get("host_wide")?;
    Some(warning(
        "arp.host_wide",
        "it has no effect here".into(),
        "move it to [arp]",
    ))
}

fn excluded_section(nics: &Nics, pattern: &str) -> Option<Warning> {
    if !is_picked_by(&nics.exclude, pattern) {
        return None;
    }
    Some(warning(
        "nics.exclude",
        format!("{pattern} is excluded, so its section has no effect"),
        "remove the section, or take the NIC out of exclude",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::config::recipes;

    /// Each warning as `key` or `nic key`. In `text`, a semicolon stands for a line end.
    fn warned(text: &str) -> Vec<String> {
        let config = Config::parse(&text.replace(';', "\n"), None).unwrap();
        let name = |warning: Warning| match warning.nic {
            Some(nic) => format!("{nic} {}", warning.key),
            None => warning.key.into(),
        };
        of(&config).into_iter().map(name).collect()
    }

    /// `wrong` draws exactly that warning, and its nearest correction draws none.
    #[track_caller]
    fn assert_warns(key: &str, wrong: &str, right: &str) {
        assert_eq!(warned(wrong), [key], "{wrong}");
        assert_eq!(warned(right), [""; 0], "{right}");
    }

    #[test]
    fn no_recipe_warns_and_neither_do_the_defaults() {
        for recipe in recipes::all() {
            assert_eq!(of(&Config::of_recipe(&recipe.name).unwrap()), []);
        }
        assert_eq!(warned(""), [""; 0]);
    }

    #[test]
    fn pfc_must_cover_the_priority_that_roce_really_gets() {
        let key = "qos.pfc";
        assert_warns(key, "[qos];dscp=26;pfc=[4]", "[qos];dscp=26;pfc=[3,4]");
        assert_warns(key, "recipe='lossless';qos.priority=4", "qos.pfc=[4]");
        assert_warns(key, "[qos];priority=5;pfc=[3]", "[qos];priority=5;pfc=[]");
        let remapped = warned("[qos];dscp=26;pfc=[3];dscp_map={26=4}");
        assert_eq!(remapped, ["qos.pfc", "qos.dscp_map"]);
    }

    #[test]
    fn a_nics_section_is_judged_together_with_the_globs_that_match_it() {
        let algorithm = "[nic.'eth*'.congestion];algorithm='programmable';slot=0;";
        let parameters = "[nic.eth1.congestion];parameters={1=2}";
        assert_eq!(warned(&format!("{algorithm}{parameters}")), [""; 0]);
        assert!(Config::parse(&parameters.replace(';', "\n"), None).is_err());
        let clash = "[nic.'eth*'.qos];trust='pcp';[nic.eth1.qos];dscp_map={40=5}";
        assert_eq!(warned(clash), ["eth1 qos"]);
    }

    #[test]
    fn the_dscp_map_may_not_override_roce_or_cnps() {
        let key = "qos.dscp_map";
        let roce = "[qos];dscp=26;dscp_map=";
        assert_warns(key, &format!("{roce}{{26=4}}"), &format!("{roce}{{26=3}}"));
        let cnp = "recipe='lossless';qos.dscp_map=";
        assert_warns(key, &format!("{cnp}{{48=7}}"), &format!("{cnp}{{46=7}}"));
    }

    #[test]
    fn trust_and_dcbx_may_not_undo_the_rest() {
        let pcp = "[qos];trust='pcp';";
        assert_warns("qos.trust", &format!("{pcp}dscp=26"), pcp);
        let firmware = "[qos];dcbx='firmware';";
        let with = |setting: &str| format!("{firmware}{setting}");
        assert_warns("qos.dcbx", &with("pfc=[3]"), &with("dscp=26"));
        let ets = "ets.bandwidth=[100,0,0,0,0,0,0,0]";
        assert_warns("qos.dcbx", &with(ets), firmware);
    }

    #[test]
    fn roce_needs_bandwidth_in_the_class_that_its_priority_maps_to() {
        let starved = "qos.dscp=26;[qos.ets];bandwidth=[100,0,0,0,0,0,0,0];";
        let remapped = format!("{starved}prio_tc=[1,1,1,0,1,1,1,1]");
        assert_warns("qos.ets", starved, &remapped);
        let strict = format!("{starved}tsa=['ets','ets','ets','strict','ets','ets','ets','ets']");
        assert_warns("qos.ets", starved, &strict);
    }

    #[test]
    fn congestion_control_must_reach_roce() {
        let lossless = |setting: &str| format!("recipe='lossless';[congestion];{setting}");
        for (key, wrong, right) in [
            ("priorities", "priorities=[4]", "priorities=[3,4]"),
            ("cnp_priority", "cnp_priority=3", "cnp_priority=7"),
            ("cnp_dscp", "cnp_dscp=26", "cnp_dscp=46"),
            (
                "dcqcn",
                "dcqcn={rpg_min_rate=900,rpg_max_rate=800}",
                "dcqcn={rpg_min_rate=900,rpg_max_rate=0}",
            ),
        ] {
            let key = format!("congestion.{key}");
            assert_warns(&key, &lossless(wrong), &lossless(right));
        }
        let by_dscp = "qos={dscp=26,pfc=[3]};congestion.cnp_dscp=24";
        let lossy = "recipe='lossy';congestion.cnp_priority=3";
        assert_warns("congestion.cnp_priority", by_dscp, lossy);
    }

    #[test]
    fn a_gateway_and_its_destinations_need_one_family() {
        let routing = |text: &str| format!("[routing];destinations=['fd00::/8'];{text}");
        let (wrong, right) = (routing("gateway='10.1.0.1'"), routing("gateway6='fd00::1'"));
        assert_warns("routing.gateway", &wrong, &right);
        let (wrong, right) = (routing("gateway6='none'"), routing("gateway='none'"));
        assert_warns("routing.destinations", &wrong, &right);
        let v4_only = "[routing];destinations=['10.0.0.0/8'];gateway6='fd00::1'";
        assert_warns("routing.gateway6", v4_only, "routing.gateway6='fd00::1'");
    }

    #[test]
    fn single_values_that_defeat_their_purpose() {
        assert_warns("link.mtu", "link.mtu=4096", "link.mtu=4192");
        assert_warns("link.mtu", "link.mtu=2143", "link.mtu=1500");
        assert_warns("qos.ecn_bits", "qos={dscp=26,ecn_bits=3}", "qos.ecn_bits=3");
        assert_warns("arp.ignore", "arp.ignore=8", "arp.ignore=2");
    }

    #[test]
    fn the_choice_of_nics_must_add_up() {
        let two = "[nics];include=['eth1','eth2'];";
        let with = |text: &str| format!("{two}{text}");
        assert_warns("nics.expect", &with("expect=8"), &with("expect=2"));
        let by_glob = "[nics];include=['eth*'];expect=1";
        assert_warns("nics.expect", &with("expect=1"), by_glob);
        let (wrong, right) = (with("exclude=['*2']"), with("exclude=['eth3']"));
        assert_warns("nics.include", &wrong, &right);
        let management = with("management=['eth1'];");
        let allowed = format!("{management}allow_management=true");
        assert_warns("nics.include", &management, &allowed);
        let tables = |last: u32| format!("nics.expect=8;routing.tables=[100,{last}]");
        assert_warns("routing.tables", &tables(106), &tables(107));
        let priorities = |last| tables(last).replace("tables", "priorities");
        assert_warns("routing.tables", &priorities(106), &priorities(107));
        assert_eq!(
            warned("nic.eth1.arp.host_wide=false"),
            ["eth1 arp.host_wide"]
        );
    }

    #[test]
    fn a_nic_section_is_blamed_only_for_what_it_brings_about() {
        let sections = "recipe='lossless';nic.'eth*'.qos.pfc=[4];nic.eth2.qos.priority=4";
        assert_eq!(warned(sections), ["eth* qos.pfc"]);
        let inherited = "recipe='lossless';qos.pfc=[4];nic.eth1.link.mtu=9000";
        assert_eq!(warned(inherited), ["qos.pfc"]);
        let excluded = "nics.exclude=['eth1'];nic.eth1.link.mtu=9000";
        assert_eq!(warned(excluded), ["eth1 nics.exclude"]);
    }

    #[test]
    fn what_is_unmanaged_is_not_judged() {
        let wrong = "recipe='lossless';qos.pfc=[4];";
        assert_warns("qos.pfc", wrong, &format!("{wrong}unmanaged=['qos.pfc']"));
    }
}
