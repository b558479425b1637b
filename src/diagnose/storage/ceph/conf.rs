//! Reads ceph.conf twice: as Ceph does, and as it was meant. Each difference is reported.

use super::settings::{self, GID, KEYS, PORT, Settings, TRAFFIC_CLASS, is_read_by_osds};
use super::syntax::{self, LineContent, Refusal};
use crate::diagnose::storage::File;
use crate::diagnose::storage::advice::Misreading;
use crate::types::Status;

/// A file with more bad lines is some other kind of file.
const MAX_CORRECTED_LINES: usize = 1000;
const DAEMON_TYPES: [&str; 7] = ["global", "mon", "mgr", "osd", "mds", "client", "auth"];

#[derive(Default)]
pub struct Conf {
    /// What Ceph would use, if it took the file at all.
    pub effective: Settings,
    pub meant: Settings,
    pub is_refused: bool,
    pub misreadings: Vec<Misreading>,
    /// What to write in place of the lines at which Ceph stops.
    pub corrected_lines: Vec<String>,
    pub has_settings: bool,
    pub names_monitors: bool,
}

/// One or two letters are wrong, missing or swapped.
fn is_slip_for(written: &str, right: &str) -> bool {
    written.len().abs_diff(right.len()) <= 2 && strsim::levenshtein(written, right) <= 2
}

fn key_meant(key: &str) -> Option<&'static str> {
    let spaced = key.to_lowercase().replace(['-', '_', '\\'], " ");
    let plain = Vec::from_iter(spaced.split_whitespace()).join("_");
    if let Some(known) = KEYS.iter().find(|known| **known == plain) {
        return Some(known);
    }
    // `//` before a key makes it unknown, which is what its writer wanted.
    if key.starts_with("//") {
        return None;
    }
    KEYS.into_iter().find(|known| is_slip_for(&plain, known))
}

/// Whether the check reads the key, or one that it is a slip for.
pub fn is_read(key: &str) -> bool {
    key_meant(key).is_some() || ["fsid", "mon_host"].contains(&key)
}

fn section_meant(name: &str) -> String {
    let name = name.trim().to_lowercase();
    if let Some(rest) = name.strip_prefix("osd")
        && let Ok(number) = rest.trim_start_matches([' ', '.', '-', '_']).parse::<u32>()
    {
        return format!("osd.{number}");
    }
    match name.as_str() {
        "osds" | "osd.*" => "osd".into(),
        other if is_slip_for(other, "global") => "global".into(),
        _ => name,
    }
}

impl Conf {
    fn report(&mut self, status: Status, line: usize, what: &str, remedy: &str) {
        self.misreadings.push(Misreading {
            status,
            evidence: format!("line {line}: {what}"),
            remedy: remedy.into(),
        });
    }

    fn refuse(&mut self, line: usize, refusal: Refusal) {
        self.is_refused = true;
        if self.corrected_lines.len() == MAX_CORRECTED_LINES {
            return;
        }
        let what = format!("{}, so Ceph refuses the whole file", refusal.cause);
        let remedy = match &refusal.corrected {
            Some(corrected) => format!("Change line {line} to `{corrected:.120}`."),
            None => format!("Correct line {line}."),
        };
        self.report(Status::Fail, line, &what, &remedy);
        self.corrected_lines.extend(refusal.corrected);
    }

    fn check_encoding(&mut self, file: &File) {
        let (line, cause) = match std::str::from_utf8(&file.bytes) {
            _ if file.is_utf16() => (1, "the file is UTF-16"),
            Ok(text) if text.starts_with('\u{feff}') => (1, "the file has a byte-order mark"),
            Ok(_) => return,
            Err(error) => {
                let before = &file.bytes[..error.valid_up_to()];
                (
                    before.split(|&byte| byte == b'\n').count(),
                    "it is not UTF-8",
                )
            }
        };
        self.is_refused = true;
        let what = format!("{cause}, so Ceph refuses the whole file");
        let remedy = "Save it as UTF-8 without a byte-order mark.";
        self.report(Status::Fail, line, &what, remedy);
    }

    fn add_setting(&mut self, line: usize, section: &str, key: &str, value: &str) {
        self.has_settings = true;
        self.names_monitors |= matches!(key, "fsid" | "mon_host");
        let Some(right_key) = key_meant(key) else {
            if key.starts_with("ms_") && key.contains("rdma") {
                let what = format!("Ceph has no {key:.80}, and ignores it");
                self.report(Status::Warn, line, &what, &format!("Remove {key:.80}."));
            }
            return;
        };
        let right_section = section_meant(section);
        if !is_read_by_osds(&right_section) {
            if !DAEMON_TYPES.contains(&section.split('.').next().unwrap_or_default()) {
                let what = format!("no daemon reads [{section:.40}], so Ceph ignores {key}");
                self.report(Status::Warn, line, &what, "Move it to [global] or [osd].");
            }
            return;
        }
        settings::set(&mut self.meant.sections, &right_section, right_key, value);
        if section != right_section {
            let what = format!("no daemon reads [{section:.40}], so Ceph ignores {key}");
            self.report(
                Status::Fail,
                line,
                &what,
                &format!("Write [{right_section}]."),
            );
            return;
        }
        if key != right_key {
            let what = format!("Ceph has no {key:.80}, and ignores it");
            self.report(Status::Fail, line, &what, &format!("Write {right_key}."));
            return;
        }
        let mut effective = value;
        if [PORT, GID, TRAFFIC_CLASS].contains(&key) && !is_number_or_nothing(value) {
            let what =
                format!("`{value:.40}` is no decimal number, so Ceph uses the default of {key}");
            self.report(
                Status::Fail,
                line,
                &what,
                "Write only the number, in decimal.",
            );
            effective = "";
        }
        settings::set(&mut self.effective.sections, section, key, effective);
    }

    pub fn read(file: &File) -> Self {
        let mut conf = Self::default();
        conf.check_encoding(file);
        let mut section = "global".to_owned();
        for line in syntax::parse(&file.text()) {
            if let Some(refusal) = line.refusal {
                conf.refuse(line.number, refusal);
            }
            match line.content {
                // No section's name is so long, and each setting under it would copy it.
                LineContent::Section(name) => section = format!("{name:.200}"),
                LineContent::Setting { key, value } => {
                    conf.add_setting(line.number, &section, &key, &value);
                }
                LineContent::Nothing => {}
            }
        }
        conf
    }
}

fn is_number_or_nothing(value: &str) -> bool {
    // Ceph also takes a multiple such as 3K, which the later checks refuse.
    value.is_empty()
        || value
            .trim_end_matches(['K', 'M', 'G'])
            .parse::<i64>()
            .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Conf {
        Conf::read(&File {
            name: "f".into(),
            bytes: text.into(),
        })
    }

    #[test]
    fn spaces_are_underscores_and_the_narrowest_section_wins() {
        let conf = read(
            "# ours\r\n[global]\r\n  ms cluster_type = \"async+rdma\" ; fast\r\n\
             ms_async_rdma_sl = 1\r\n\r\n[osd.2]\r\nms  async rdma sl = \\\r\n 2\r\n",
        );
        assert!(conf.misreadings.is_empty());
        let view = &conf.effective.views()[0];
        assert_eq!(view.get("ms_cluster_type"), Some("async+rdma"));
        assert_eq!(view.get("ms_async_rdma_sl"), Some("2"));
        assert_eq!(view.section_for("ms_async_rdma_sl"), "osd.2");
    }

    #[test]
    fn what_ceph_ignores_is_reported_and_has_no_effect() {
        for text in [
            "[global]\nms-cluster-type = x\n",
            "[global]\nMS_CLUSTER_TYPE = x\n",
            "[global]\nms_clustre_type = x\n",
            "[Global]\nms_cluster_type = x\n",
            "[ global ]\nms_cluster_type = x\n",
            "[OSD]\nms_cluster_type = x\n",
            "[osd0]\nms_cluster_type = x\n",
        ] {
            let conf = read(text);
            assert!(!conf.is_refused && conf.effective.sections.is_empty());
            assert!(conf.misreadings[0].evidence.starts_with("line 2: "));
            assert_eq!(conf.meant.views()[0].get("ms_cluster_type"), Some("x"));
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_gives_a_view(text in "(osd|ms_type|[\\[\\]=.;\\\\\né1\"' ]){0,30}") {
            proptest::prop_assert!(!read(&text).effective.views().is_empty());
        }
    }
}
