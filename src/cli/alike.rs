//! Joins lines that differ only in their NIC, so that eight rails take one line. It is pure.

use crate::fleet::hostlist;

/// `eth1,eth2` for two names, and `eth[1-8]` for more.
fn fold(names: &[&str]) -> String {
    if names.len() <= 2 {
        return names.join(",");
    }
    hostlist::fold(names.iter().copied())
}

/// Gives the first of each set of alike items, with the NICs of all of them. `parts` splits an item
/// into its NIC and all else that is shown of it.
pub fn join<'a, T: Copy, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    parts: impl Fn(T) -> (&'a str, K),
) -> Vec<(String, T)> {
    let mut sets: Vec<(Vec<&str>, K, T)> = Vec::new();
    for item in items {
        let (nic, rest) = parts(item);
        // What happened twice to one NIC stays two lines.
        let mut alike = sets.iter_mut();
        match alike.find(|(nics, other, _)| *other == rest && !nics.contains(&nic)) {
            Some((nics, ..)) => nics.push(nic),
            None => sets.push((vec![nic], rest, item)),
        }
    }
    let sets = sets.into_iter();
    sets.map(|(nics, _, first)| (fold(&nics), first)).collect()
}

/// Splits off a first word that names a device, as eth1 and mlx5_0:1 do.
fn device_and_rest(sentence: &str) -> (&str, &str) {
    let (first, _) = sentence.split_once(' ').unwrap_or_default();
    let device = first.trim_end_matches(':');
    if device.starts_with(char::is_alphabetic) && device.contains(char::is_numeric) {
        return sentence.split_at(device.len());
    }
    ("", sentence)
}

/// The same for sentences that start with their device.
pub fn join_sentences(sentences: &[String]) -> Vec<String> {
    let parts = sentences.iter().map(|sentence| device_and_rest(sentence));
    let joined = join(parts, |parts| parts).into_iter();
    joined.map(|(nics, (_, rest))| nics + rest).collect()
}

#[test]
fn sentences_that_differ_only_in_their_nic_are_one() {
    let sentences = [
        "eth1 is down",
        "eth2: slow",
        "eth2 is down",
        "eth3 is down",
        "3 are down",
        "4 are down",
    ];
    assert_eq!(
        join_sentences(&sentences.map(String::from)),
        ["eth[1-3] is down", "eth2: slow", "3 are down", "4 are down"]
    );
}
