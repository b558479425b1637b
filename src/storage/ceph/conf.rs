//! Parses the text of ceph.conf as Ceph does, and looks up the value that an OSD would use.

use std::collections::BTreeMap;

/// The values by section and key.
#[derive(Default)]
pub struct Conf(BTreeMap<String, BTreeMap<String, String>>);

/// The settings of one kind of OSD: its own section over [osd] over [global].
pub struct View<'a> {
    conf: &'a Conf,
    section: &'a str,
}

/// In a key, spaces, hyphens and underscores are all the same.
fn normalised(key: &str) -> String {
    let spaced = key.to_lowercase().replace(['-', '_'], " ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    words.join("_")
}

impl Conf {
    pub fn parse(text: &str) -> Self {
        let mut conf = Self::default();
        let mut section = "global".to_owned();
        // A backslash at the end of a line continues it.
        let text = text.replace("\\\r\n", "").replace("\\\n", "");
        for line in text.lines() {
            let line = line.split(['#', ';']).next().unwrap_or_default().trim();
            if let Some(rest) = line.strip_prefix('[')
                && let Some(name) = rest.strip_suffix(']')
            {
                section = name.trim().to_lowercase();
            } else if let Some((key, value)) = line.split_once('=') {
                let value = value.trim().trim_matches(['"', '\'']);
                let values = conf.0.entry(section.clone()).or_default();
                values.insert(normalised(key), value.into());
            }
        }
        conf
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One for each OSD with messenger settings of its own, or else one for all.
    pub fn views(&self) -> Vec<View<'_>> {
        let mut views = Vec::new();
        for (section, values) in &self.0 {
            if section.starts_with("osd.") && values.keys().any(|key| key.starts_with("ms_")) {
                views.push(View {
                    conf: self,
                    section,
                });
            }
        }
        if views.is_empty() {
            views.push(View {
                conf: self,
                section: "osd",
            });
        }
        views
    }
}

impl<'a> View<'a> {
    /// The value, and the section that it stands in. An empty value unsets the key.
    fn find(&self, key: &str) -> Option<(&'a str, &'a str)> {
        for section in [self.section, "osd", "global"] {
            match self.conf.0.get(section).and_then(|values| values.get(key)) {
                Some(value) if value.is_empty() => return None,
                Some(value) => return Some((value, section)),
                None => {}
            }
        }
        None
    }

    /// The section in which a corrected value of the key belongs.
    pub fn section_for(&self, key: &str) -> &'a str {
        match self.find(key) {
            Some((_, section)) => section,
            None if self.section == "osd" => "global",
            None => self.section,
        }
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.find(key).map(|(value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_alike_and_the_narrowest_section_wins() {
        let conf = Conf::parse(
            "Our cluster\r\n[Global]\r\n  MS Cluster-Type = \"async+rdma\" ; fast\r\n\
             ms_x = 1\r\n\r\n[osd.2]\r\nms  x = \\\r\n 2\r\n",
        );
        let views = conf.views();
        assert_eq!(
            (views[0].get("ms_cluster_type"), views[0].find("ms_x")),
            (Some("async+rdma"), Some(("2", "osd.2")))
        );
    }

    proptest::proptest! {
        #[test]
        fn any_text_gives_a_view(text in "(osd|ms_|[\\[\\]=.;\\\\\né1 ]){0,30}") {
            proptest::prop_assert!(!Conf::parse(&text).views().is_empty());
        }
    }
}
