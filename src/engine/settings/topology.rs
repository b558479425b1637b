//! NCCL's topology file. It is in the slow lane because it takes a walk over all of PCI.

use super::{Item, Lane, Setting, Survey};
use crate::engine::write::Write;
use crate::host::accelerator::{Accelerator, Vendor};
use crate::topology::{Locality, Topology, xml};
use crate::types::{Status, paths};

pub struct TopologyFile;

impl Setting for TopologyFile {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn on_host(&self, survey: &Survey) -> Vec<Item> {
        let (wanted, item) = (
            &survey.config.file.topology,
            Item::host_wide("topology.file", "current"),
        );
        let found = survey
            .root
            .bytes(paths::TOPOLOGY)
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let is_ours = found
            .as_ref()
            .is_some_and(|text| text.contains(paths::WRITTEN_BY_US));
        if Accelerator::made_by(survey.root, Vendor::Nvidia).is_empty() {
            let surplus = Item::host_wide("topology.file", "absent, with no GPU")
                .found("present")
                .fixed_by([Write::Topology(None)], []);
            return Vec::from_iter(is_ours.then_some(surplus));
        } else if found.is_some() && !is_ours && !wanted.overwrite {
            return vec![
                item.not_applicable(
                    "someone else wrote it; [topology] overwrite = true replaces it",
                ),
            ];
        }
        let topology = match Topology::of(survey.root, wanted) {
            Ok(topology)
                if found.is_none()
                    && topology.nics().next().is_none()
                    && topology.locality != Locality::Template =>
            {
                return Vec::new();
            }
            Ok(topology) => topology,
            Err(error) if is_ours => {
                return vec![
                    item.found("stale")
                        .fixed_by([Write::Topology(None)], [])
                        .note(error),
                ];
            }
            Err(error) => return vec![item.judged("unusable", false).note(error)],
        };
        let item = match xml::render(&topology).map(|rendered| rendered.text) {
            // No file is better than a stale one.
            Err(error) if is_ours => item
                .found("stale")
                .fixed_by([Write::Topology(None)], [])
                .note(error),
            Err(error) => item.warn(error),
            Ok(text) if found.as_ref() == Some(&text) => item.found("current"),
            Ok(text) => {
                let state = if is_ours {
                    "stale"
                } else {
                    found.as_ref().map_or("missing", |_| "someone else's")
                };
                let undo = found
                    .filter(|_| !is_ours)
                    .map(|theirs| Write::Topology(Some(theirs)));
                item.found(state)
                    .fixed_by([Write::Topology(Some(text))], Vec::from_iter(undo))
            }
        };
        let is_blind = item.status == Status::Pass
            && topology.locality == Locality::Unknown
            && topology.nics().next().is_some();
        vec![if is_blind {
            item.warn("locality is unknown on a flat PCI tree; set [topology] template or groups")
        } else {
            item
        }]
    }
}
