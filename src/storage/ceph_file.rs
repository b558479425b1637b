//! ceph.conf, as Ceph reads it: spaces, hyphens and underscores in a key are all the same.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Conf(BTreeMap<String, BTreeMap<String, String>>);

/// The settings of one kind of OSD: its own section over [osd] over [global].
pub struct View<'a> {
    conf: &'a Conf,
    pub section: &'a str,
}

impl Conf {
    pub fn parse(text: &str) -> Self {
        let (mut conf, mut section) = (Self::default(), "global".to_owned());
        let joined = text.replace("\\\r\n", "").replace("\\\n", "");
        for line in joined
            .lines()
            .map(|line| line.split(['#', ';']).next().unwrap_or_default().trim())
        {
            if let Some(name) = line
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
            {
                section = name.trim().to_lowercase();
            } else if let Some((key, value)) = line.split_once('=') {
                let key = key
                    .to_lowercase()
                    .replace(['-', '_'], " ")
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join("_");
                conf.0
                    .entry(section.clone())
                    .or_default()
                    .insert(key, value.trim().trim_matches(['"', '\'']).into());
            }
        }
        conf
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One for each OSD with messenger settings of its own, else one for all.
    pub fn views(&self) -> Vec<View<'_>> {
        let own = self.0.iter().filter(|(name, values)| {
            name.starts_with("osd.") && values.keys().any(|key| key.starts_with("ms_"))
        });
        let mut sections: Vec<_> = own.map(|(name, _)| name.as_str()).collect();
        sections.extend(sections.is_empty().then_some("osd"));
        sections
            .into_iter()
            .map(|section| View {
                conf: self,
                section,
            })
            .collect()
    }
}

impl<'a> View<'a> {
    /// The value, and the section that it stands in.
    pub fn find(&self, key: &str) -> Option<(&'a str, &'a str)> {
        let value_in =
            |section: &'a str| Some((self.conf.0.get(section)?.get(key)?.as_str(), section));
        [self.section, "osd", "global"]
            .into_iter()
            .find_map(value_in)
            .filter(|(value, _)| !value.is_empty())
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
            "Our cluster\r\n[Global]\r\n  MS Cluster-Type = \"async+rdma\" ; fast\r\nms_x = 1\r\n\r\n[osd.2]\r\nms  x = \\\r\n 2\r\n",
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
