//! ARP and reverse-path sysctls. The kernel uses the larger of `all`'s value and the interface's.

use super::{Captured, Item, Nic, Setting, Survey, key};
use crate::config::schema;
use crate::engine::nic::Target;
use crate::engine::write::{Write, sysctl_path};

const STRICT: u32 = 1;
const LOOSE: u32 = 2;

pub struct Arp;

fn read(survey: &Survey, target: &Target, name: &str) -> Option<u32> {
    survey.root.number(sysctl_path(target, name))
}

fn setting_name(sysctl: &str) -> String {
    format!("arp.{}", sysctl.trim_start_matches("arp_"))
}

fn set(item: Item, name: &str, wanted: u32, found: u32) -> Item {
    let write = |value| {
        [Write::Sysctl {
            name: name.into(),
            value,
        }]
    };
    item.fixed_by(write(wanted), write(found))
}

fn host_wide(arp: &schema::Arp) -> [(&'static str, u32); 2] {
    [
        ("arp_ignore", arp.ignore.get()),
        ("arp_announce", arp.announce.get()),
    ]
}

/// Judges an interface, given the value that `all` has once this pass is done.
fn judge(item: Item, name: &str, wanted: u32, all: u32, own: u32) -> Item {
    let item = item.found(all.max(own));
    if all > wanted {
        item.note(format!(
            "net.ipv4.conf.all.{name} = {all} overrides the interface"
        ))
    } else {
        set(item, name, wanted, own)
    }
}

impl Setting for Arp {
    fn on_host(&self, survey: &Survey) -> Vec<Item> {
        let judge = |(name, wanted): (&str, u32)| {
            let item = Item::host_wide(setting_name(name), wanted);
            match read(survey, &Target::default(), name) {
                Some(found) => set(item.found(found), name, wanted, found)
                    .note(format!("net.ipv4.conf.all.{name} is host-wide")),
                None => item.unknown(format!("cannot read net.ipv4.conf.all.{name}")),
            }
        };
        host_wide(&survey.config.base.arp)
            .into_iter()
            .filter(|_| !survey.nics().is_empty())
            .map(judge)
            .collect()
    }

    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let (arp, base) = (&nic.settings.arp, &survey.config.base);
        let mut items = Vec::new();
        for ((name, wanted), (_, all)) in host_wide(arp).into_iter().zip(host_wide(&base.arp)) {
            // The host-wide item says it all, unless the interface differs.
            if let Some(own) =
                read(survey, &nic.target, name).filter(|own| wanted != all || *own > all)
            {
                items.push(judge(
                    Item::new(&nic.target, setting_name(name), wanted),
                    name,
                    wanted,
                    all,
                    own,
                ));
            }
        }
        let own_only = [
            ("rp_filter", arp.rp_filter.map(|mode| mode.get())),
            ("accept_local", arp.accept_local.map(u32::from)),
            ("arp_filter", arp.filter.map(u32::from)),
        ];
        for (name, wanted) in own_only
            .into_iter()
            .filter(|(name, wanted)| wanted.is_some() || *name == "rp_filter")
        {
            let item = Item::new(
                &nic.target,
                setting_name(name),
                wanted.map_or("not strict".into(), |wanted| wanted.to_string()),
            );
            items.push(
                match (
                    read(survey, &Target::default(), name).zip(read(survey, &nic.target, name)),
                    wanted,
                ) {
                    (None, _) => {
                        item.unknown(format!("cannot read {}", sysctl_path(&nic.target, name)))
                    }
                    (Some((all, own)), Some(wanted)) => judge(item, name, wanted, all, own),
                    (Some((all, own)), None) => set(
                        item.judged(all.max(own), all.max(own) != STRICT),
                        name,
                        LOOSE,
                        own,
                    ),
                },
            );
        }
        items
    }

    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        let tuned = |name| {
            Some(read(survey, &Target::default(), name)?.max(read(survey, &nic.target, name)?))
                .filter(|value| *value != 0)
        };
        let numbers = host_wide(&schema::Arp::default()).map(|(name, usual)| {
            tuned(name)
                .filter(|value| *value != usual)
                .map(|value| key(&setting_name(name), value))
        });
        let flags = ["accept_local", "arp_filter"]
            .map(|name| tuned(name).map(|_| key(&setting_name(name), true)));
        numbers.into_iter().chain(flags).flatten().collect()
    }
}
