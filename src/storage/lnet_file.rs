//! The options of the lnet and ko2iblnd modules, from modprobe's files.

use super::File;
use std::collections::BTreeMap;

pub type Values = BTreeMap<String, String>;

#[derive(Default, Clone)]
pub struct Options {
    pub lnet: Values,
    pub driver: Values,
    /// Lines that name one of the modules and that modprobe would not read as meant, each with the cause.
    pub misread: Vec<String>,
}

/// Split at spaces, except within quotes and brackets and around `=`.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut quote, mut depth) = (Vec::<String>::new(), None, 0usize);
    let mut is_open = false;
    for letter in line.chars() {
        match letter {
            '"' | '\'' | '“' | '”' if quote.is_none() => {
                quote = Some(if letter == '“' { '”' } else { letter })
            }
            _ if quote == Some(letter) => quote = None,
            '#' if quote.is_none() => break,
            _ if letter.is_whitespace() && quote.is_none() && depth == 0 => {
                is_open = is_open && words.last().is_some_and(|word| word.ends_with(['=', ',']))
            }
            _ => {
                depth =
                    (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
                match words.last_mut().filter(|_| is_open || letter == '=') {
                    Some(word) => word.push(letter),
                    None => words.push(letter.into()),
                }
                is_open = true;
            }
        }
    }
    words
}

impl Options {
    fn read_line(&mut self, place: &str, line: &str) {
        let words = words(line);
        let lower: Vec<_> = words
            .iter()
            .take(2)
            .map(|word| word.to_lowercase())
            .collect();
        let (module, assignments) = match lower.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["options", module @ ("lnet" | "ko2iblnd")] => (module, &words[2..]),
            ["option", "lnet" | "ko2iblnd"] | ["lnet" | "ko2iblnd", _] => {
                return self.misread.push(format!(
                    "{place}: the line must begin with `options` and the module's name"
                ));
            }
            // A bare list of parameters, as people paste it from a mail.
            [first, ..] if first.starts_with("networks=") || first.starts_with("ip2nets=") => {
                ("lnet", &words[..])
            }
            [first, ..]
                if first
                    .split_once('=')
                    .is_some_and(|(name, _)| super::lnet::is_driver_parameter(name)) =>
            {
                ("ko2iblnd", &words[..])
            }
            _ => return,
        };
        let values = if module == "lnet" {
            &mut self.lnet
        } else {
            &mut self.driver
        };
        for word in assignments {
            match word.split_once('=') {
                Some((name, value)) => {
                    drop(values.insert(name.to_lowercase().replace('-', "_"), value.trim().into()))
                }
                None => self
                    .misread
                    .push(format!("{place}: `{word}` is not NAME=VALUE")),
            }
        }
    }

    /// A later value wins. The alias ko2iblnd-opa tunes Omni-Path only, and is skipped.
    pub fn read(files: &[File]) -> Self {
        let mut options = Self::default();
        for file in files {
            let mut pending = String::new();
            for (number, line) in (1..).zip(file.text.lines().chain([""])) {
                pending += line.trim_end().trim_end_matches('\\');
                if !line.trim_end().ends_with('\\') {
                    options.read_line(
                        &format!("{}, line {number}", file.name),
                        &std::mem::take(&mut pending),
                    );
                }
            }
        }
        options
    }

    pub fn is_empty(&self) -> bool {
        self.lnet.is_empty() && self.driver.is_empty() && self.misread.is_empty()
    }
}

/// One entry of `networks`, such as `o2ib1(ib0,ib1)[0,1]`.
pub struct Net {
    pub name: String,
    pub interfaces: Vec<String>,
}

pub fn networks(list: &str) -> Vec<Net> {
    let mut depth = 0usize;
    let entries = list.split(move |letter: char| {
        depth = (depth + usize::from("([".contains(letter)))
            .saturating_sub(usize::from(")]".contains(letter)));
        letter == ',' && depth == 0
    });
    let net = |entry: &str| {
        let inside = entry
            .split_once('(')
            .map_or("", |(_, rest)| rest.split(')').next().unwrap_or_default());
        let interfaces = inside
            .split(',')
            .filter_map(|name| name.split('[').next())
            .map(str::trim)
            .filter(|name| name.starts_with(char::is_alphabetic));
        Net {
            name: entry
                .split(['(', '['])
                .next()
                .unwrap_or_default()
                .trim()
                .to_lowercase(),
            interfaces: interfaces.map(Into::into).collect(),
        }
    };
    entries
        .map(net)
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
            "options lnet networks=o2ib(ib0),tcp(eth0)\noptions ko2iblnd credits=1024 peer_credits=8\n",
            "Lustre settings\r\n\r\nOPTIONS LNET networks=\"o2ib(ib0),tcp(eth0)\" # both\r\noptions ko2iblnd \\\r\n\tcredits = 1024 \\\r\n peer-credits=8",
            "options ko2iblnd-opa credits=1\nnetworks='o2ib(ib0),tcp(eth0)'\ncredits=64 peer_credits=8\noptions ko2iblnd credits=1024\n",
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

    proptest::proptest! {
        #[test]
        fn any_text_is_read(text in "(options |lnet |ko2iblnd |networks|credits|[=\"'(),\\[\\\\\n#é0 ]){0,30}") {
            let options = read(&text);
            proptest::prop_assert!(options.lnet.values().flat_map(|list| networks(list)).all(|net| !net.name.is_empty()));
        }
    }
}
