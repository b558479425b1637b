//! Parses the options of the lnet and ko2iblnd modules out of the text of modprobe's files.

use crate::storage::File;
use std::collections::BTreeMap;

/// The parameters that ko2iblnd has, or once had.
pub const PARAMETERS: [&str; 28] = [
    "credits",
    "peer_credits",
    "peer_credits_hiw",
    "concurrent_sends",
    "ntx",
    "fmr_pool_size",
    "fmr_flush_trigger",
    "fmr_cache",
    "map_on_demand",
    "ib_mtu",
    "conns_per_peer",
    "wrq_sge",
    "use_fastreg_gaps",
    "tos",
    "timeout",
    "peer_timeout",
    "keepalive",
    "retry_count",
    "rnr_retry_count",
    "peer_buffer_credits",
    "nscheds",
    "cksum",
    "dev_failover",
    "service",
    "ipif_name",
    "use_privileged_port",
    "require_privileged_port",
    "pmr_pool_size",
];

/// One module's parameters, by name.
pub type Values = BTreeMap<String, String>;

#[derive(Default, Clone)]
pub struct Options {
    pub lnet: Values,
    /// The parameters of ko2iblnd.
    pub driver: Values,
    /// For each line that modprobe would not read as it was meant, its place and the cause.
    pub misread: Vec<String>,
}

/// The mark that ends a quotation which this letter opens. Word processors curl their quotes.
fn closing_quote(letter: char) -> Option<char> {
    match letter {
        '"' | '\'' | '”' => Some(letter),
        '“' => Some('”'),
        _ => None,
    }
}

/// Splits a line at spaces, except within quotes and brackets, around `=` and after a comma.
fn words(line: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut awaited_quote = None;
    let mut depth = 0usize;
    let mut after_space = false;
    for letter in line.chars() {
        if awaited_quote == Some(letter) {
            awaited_quote = None;
            continue;
        }
        if awaited_quote.is_none() {
            if let Some(quote) = closing_quote(letter) {
                awaited_quote = Some(quote);
                continue;
            }
            if letter == '#' {
                break;
            }
            if letter.is_whitespace() && depth == 0 {
                after_space = true;
                continue;
            }
        }
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        match words.last_mut() {
            Some(word) if !after_space || letter == '=' || word.ends_with(['=', ',']) => {
                word.push(letter);
            }
            _ => words.push(letter.into()),
        }
        after_space = false;
    }
    words
}

/// What a line is about.
enum Line<'a> {
    Lnet(&'a [String]),
    Driver(&'a [String]),
    /// It names one of the modules, but does not begin as modprobe demands.
    Misspelt,
    Other,
}

fn classify(words: &[String]) -> Line<'_> {
    let lower: Vec<_> = words
        .iter()
        .take(2)
        .map(|word| word.to_lowercase())
        .collect();
    let lower: Vec<_> = lower.iter().map(String::as_str).collect();
    match lower[..] {
        ["options", "lnet"] => Line::Lnet(&words[2..]),
        ["options", "ko2iblnd"] => Line::Driver(&words[2..]),
        ["option", "lnet" | "ko2iblnd"] | ["lnet" | "ko2iblnd", _] => Line::Misspelt,
        // People also paste a bare list of parameters from a mail.
        [first, ..] => match first.split_once('=') {
            Some(("networks" | "ip2nets", _)) => Line::Lnet(words),
            Some((name, _)) if PARAMETERS.contains(&name) => Line::Driver(words),
            _ => Line::Other,
        },
        [] => Line::Other,
    }
}

impl Options {
    fn read_line(&mut self, place: &str, line: &str) {
        let words = words(line);
        let (values, assignments) = match classify(&words) {
            Line::Lnet(assignments) => (&mut self.lnet, assignments),
            Line::Driver(assignments) => (&mut self.driver, assignments),
            Line::Misspelt => {
                let cause = "the line must begin with `options` and the module's name";
                self.misread.push(format!("{place}: {cause}"));
                return;
            }
            Line::Other => return,
        };
        for word in assignments {
            if let Some((name, value)) = word.split_once('=') {
                values.insert(name.to_lowercase().replace('-', "_"), value.trim().into());
            } else {
                self.misread
                    .push(format!("{place}: `{word}` is not NAME=VALUE"));
            }
        }
    }

    /// A later value wins. The alias ko2iblnd-opa tunes Omni-Path only, and is skipped.
    pub fn read(files: &[File]) -> Self {
        let mut options = Self::default();
        for file in files {
            let mut joined = String::new();
            // The added empty line ends a file whose last line ends in a backslash.
            for (number, line) in (1..).zip(file.text.lines().chain([""])) {
                let line = line.trim_end();
                joined += line.trim_end_matches('\\');
                if !line.ends_with('\\') {
                    options.read_line(&format!("{}, line {number}", file.name), &joined);
                    joined.clear();
                }
            }
        }
        options
    }

    pub fn is_empty(&self) -> bool {
        self.lnet.is_empty() && self.driver.is_empty() && self.misread.is_empty()
    }
}

/// A line for modprobe that gives a module these values.
pub fn line(module: &str, values: &Values) -> String {
    let mut line = format!("options {module}");
    for (name, value) in values {
        if value.contains([' ', '(']) {
            line += &format!(" {name}=\"{value}\"");
        } else {
            line += &format!(" {name}={value}");
        }
    }
    line
}

/// One entry of `networks`, such as `o2ib1(ib0,ib1)[0,1]`. The square brackets name CPU partitions.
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
            name: name.trim().to_lowercase(),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Options {
        Options::read(&[File {
            name: "f".into(),
            text: text.into(),
        }])
    }

    #[test]
    fn files_as_people_write_them_read_alike() {
        for text in [
            "options lnet networks=o2ib(ib0),tcp(eth0)\n\
             options ko2iblnd credits=1024 peer_credits=8\n",
            "Lustre settings\r\n\r\n\
             OPTIONS LNET networks=\"o2ib(ib0),tcp(eth0)\" # both\r\n\
             options ko2iblnd \\\r\n\tcredits = 1024 \\\r\n peer-credits=8",
            "options ko2iblnd-opa credits=1\nnetworks='o2ib(ib0),tcp(eth0)'\n\
             credits=64 peer_credits=8\noptions ko2iblnd credits=1024\n",
        ] {
            let options = read(text);
            assert_eq!(options.lnet["networks"], "o2ib(ib0),tcp(eth0)", "{text}");
            assert_eq!(
                Vec::from_iter(options.driver.values()),
                ["1024", "8"],
                "{text}"
            );
        }
    }

    const ANY_TEXT: &str =
        "(options |lnet |ko2iblnd |networks|credits|[=\"'(),\\[\\\\\n#é0 ]){0,30}";

    proptest::proptest! {
        #[test]
        fn any_text_is_read(text in ANY_TEXT) {
            for list in read(&text).lnet.values() {
                proptest::prop_assert!(networks(list).iter().all(|net| !net.name.is_empty()));
            }
        }
    }
}
