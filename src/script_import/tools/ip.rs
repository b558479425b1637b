//! Reads the MTU that `ip link set` and `ifconfig` set.

use super::options::mtu;
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{self, Naming, Nics};

pub fn effect(arguments: &[&str]) -> Effect {
    // These only change what is printed, or pick an IP version.
    let harmless = ["-4", "-6", "-o", "-br", "-brief", "-d", "-s", "-j", "-c"];
    let start = arguments.iter().position(|word| !harmless.contains(word));
    let is_short_for = |whole: &str, word: &str| !word.is_empty() && whole.starts_with(word);
    match arguments[start.unwrap_or(arguments.len())..] {
        [object, "set" | "s" | "se" | "change", ref rest @ ..] if is_short_for("link", object) => {
            link_set(rest)
        }
        [] | [_] | [_, "show" | "sh" | "s" | "list" | "ls" | "get", ..] => Effect::default(),
        _ => Effect::left_out(Reason::Unsupported),
    }
}

fn link_set(words: &[&str]) -> Effect {
    let mut rest = words.to_vec();
    rest.retain(|word| *word != "up" && *word != "down");
    let mut take_value = |keyword| {
        let place = rest.iter().position(|word| *word == keyword)?;
        let value = *rest.get(place + 1)?;
        rest.drain(place..=place + 1);
        Some(value)
    };
    let value = take_value("mtu");
    let name = take_value("dev").or_else(|| (!rest.is_empty()).then(|| rest.remove(0)));
    // With these, the name is a group's, or does not stay the NIC's.
    let hides_nic = ["group", "netns", "name"]
        .iter()
        .any(|word| words.contains(word));
    link_effect(name.filter(|_| !hides_nic), value, &rest)
}

pub fn effect_of_ifconfig(arguments: &[&str]) -> Effect {
    let Some((name, rest)) = arguments.split_first() else {
        return Effect::default();
    };
    let mut rest = rest.to_vec();
    rest.retain(|word| *word != "up" && *word != "down");
    let mut value = None;
    while let Some(place) = rest.windows(2).position(|pair| pair[0] == "mtu") {
        value = rest.drain(place..=place + 1).next_back();
    }
    link_effect(Some(name), value, &rest)
}

fn link_effect(name: Option<&str>, value: Option<&str>, others: &[&str]) -> Effect {
    let nics = &name.and_then(|name| Nics::named(name, Naming::Interface));
    let may_hide_mtu = |word: &&str| *word == "mtu" || *word == marks::UNKNOWN_WORDS;
    if nics.is_some() && others.iter().any(may_hide_mtu) {
        return Effect::unsettling(nics, "link.mtu");
    }
    let mut effect = Effect::default();
    if let Some(text) = value {
        effect.set(nics, "link.mtu", mtu(text));
    }
    if !others.is_empty() {
        effect.left_out = Some(Reason::Unsupported);
    }
    effect
}
