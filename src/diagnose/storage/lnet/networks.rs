//! Reads the value of LNet's `networks` parameter. This module is pure.

/// One entry of `networks`, such as `o2ib1(ib0,ib1)[0,1]`. The square brackets name CPU partitions.
#[derive(Clone)]
pub struct Net {
    pub name: String,
    pub interfaces: Vec<String>,
}

impl Net {
    fn parse(entry: &str) -> Self {
        let name = entry.split(['(', '[']).next().unwrap_or_default();
        let (_, after_name) = entry.split_once('(').unwrap_or_default();
        let listed = after_name.split(')').next().unwrap_or_default();
        let mut interfaces = Vec::new();
        for item in listed.split(',') {
            let interface = item.split('[').next().unwrap_or_default().trim();
            // The commas of `ib0[0,1]` leave pieces that are no names.
            if interface.starts_with(char::is_alphabetic) {
                interfaces.push(interface.into());
            }
        }
        Self {
            name: name.trim().into(),
            interfaces,
        }
    }
}

/// The entries of `networks`, which commas outside all brackets separate.
pub fn networks(list: &str) -> Vec<Net> {
    let mut depth = 0usize;
    let entries = list.split(move |letter: char| {
        match letter {
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == ',' && depth == 0
    });
    entries
        .map(Net::parse)
        .filter(|net| !net.name.is_empty())
        .collect()
}
