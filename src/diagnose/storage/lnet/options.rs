//! Reads the options of the lnet and ko2iblnd modules out of modprobe's files, as they were meant.
//! Each line that modprobe or the kernel reads otherwise is noted.

use super::misreading;
use super::modprobe::{self, DRIVER, LNET, Parameter};
use super::parameters::{LNET_PARAMETERS, PARAMETERS, is_known};
use crate::diagnose::storage::File;
use crate::diagnose::storage::advice::Misreading;
use crate::types::{Result, Status};
use std::collections::BTreeMap;

/// One module's parameters, by name.
pub type Values = BTreeMap<String, String>;

#[derive(Default, Clone)]
pub struct ModuleOptions {
    pub lnet: Values,
    /// The parameters of ko2iblnd.
    pub driver: Values,
    pub misreadings: Vec<Misreading>,
    /// The modules that those lines were meant for.
    pub misread_modules: Vec<&'static str>,
}

/// The mark that ends a quotation which this letter opens. Word processors curl their quotes.
fn closing_quote(letter: char) -> Option<char> {
    match letter {
        '"' | '\'' | '”' | '’' => Some(letter),
        '‘' => Some('’'),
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

/// The module that a line is about, and the words that are its parameters.
fn classify(words: &[String]) -> Option<(&'static str, &[String])> {
    let lower: Vec<_> = words
        .iter()
        .take(2)
        .map(|word| word.to_lowercase())
        .collect();
    let lower: Vec<_> = lower.iter().map(String::as_str).collect();
    match lower[..] {
        ["options" | "option", LNET] => Some((LNET, &words[2..])),
        ["options" | "option", DRIVER] => Some((DRIVER, &words[2..])),
        [LNET, second] if second.contains('=') => Some((LNET, &words[1..])),
        [DRIVER, second] if second.contains('=') => Some((DRIVER, &words[1..])),
        // People also paste a bare list of parameters from a mail.
        [first, ..] => match first.split_once('=')? {
            ("networks" | "ip2nets", _) => Some((LNET, words)),
            (name, _) if PARAMETERS.contains(&name) => Some((DRIVER, words)),
            _ => None,
        },
        [] => None,
    }
}

/// lnet would start on TCP without a word if the kernel skipped `network=`.
fn name_meant(module: &str, written: &str) -> String {
    let name = written.to_lowercase().replace('-', "_");
    let is_meant = |right: &&&str| name.len() < 16 && strsim::levenshtein(&name, right) <= 2;
    match LNET_PARAMETERS[..3].iter().find(is_meant) {
        Some(right) if module == LNET => (*right).into(),
        _ => name,
    }
}

fn add_meant(line: &str, parameters: &mut Vec<Parameter>) {
    let words = words(line);
    let Some((module, words)) = classify(&words) else {
        return;
    };
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let (name, value) = word.split_once('=').unzip();
        let mut parameter = Parameter {
            module,
            name: name_meant(module, name.unwrap_or(word)),
            value: value.map(String::from),
        };
        // A space may stand where `=` belongs.
        if parameter.value.is_none() && is_known(&parameter) {
            parameter.value = words.next_if(|next| !next.contains('=')).cloned();
        }
        parameters.push(parameter);
    }
}

/// The parameters that a reader would see in a passage of the file.
fn meant(passage: &str) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    let mut joined = String::new();
    let lines = passage.trim_start_matches('\u{feff}').split(['\n', '\r']);
    for line in lines.map(str::trim_end).filter(|line| !line.is_empty()) {
        if line
            .split_whitespace()
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case("options"))
        {
            add_meant(&std::mem::take(&mut joined), &mut parameters);
        }
        joined += line.trim_end_matches('\\');
        if !line.ends_with('\\') {
            add_meant(&std::mem::take(&mut joined), &mut parameters);
        }
    }
    add_meant(&joined, &mut parameters);
    parameters
}

impl ModuleOptions {
    /// A later value wins. The alias ko2iblnd-opa tunes Omni-Path only, and is skipped.
    /// Returns whether the file speaks of either module.
    pub fn add_file(&mut self, file: &File) -> Result<bool> {
        file.require_modest_size()?;
        let text = match file.is_utf16() {
            true => file.text(),
            false => String::from_utf8_lossy(&file.bytes).into(),
        };
        let mut is_relevant = false;
        for passage in modprobe::passages(&text) {
            let meant = meant(passage.text);
            let place = format!("{}, line {}", file.name, passage.number);
            let mut misreading = misreading::find(&place, passage.text, &meant);
            if file.is_utf16() && !meant.is_empty() {
                misreading = Some(Misreading {
                    status: Status::Fail,
                    evidence: format!("{} is UTF-16, so modprobe skips every line", file.name),
                    remedy: "Save it as UTF-8 without a byte-order mark.".into(),
                });
            }
            is_relevant |= !meant.is_empty() || misreading.is_some();
            for Parameter {
                module,
                name,
                value,
            } in meant
            {
                if misreading.is_some() && !self.misread_modules.contains(&module) {
                    self.misread_modules.push(module);
                }
                let values = if module == LNET {
                    &mut self.lnet
                } else {
                    &mut self.driver
                };
                values.extend(value.map(|value| (name, value)));
            }
            self.misreadings.extend(misreading);
        }
        Ok(is_relevant)
    }

    pub fn is_empty(&self) -> bool {
        self.lnet.is_empty() && self.driver.is_empty() && self.misreadings.is_empty()
    }
}

/// A line for modprobe that gives a module these values.
pub fn line(module: &str, values: &Values) -> String {
    let mut line = format!("options {module}");
    for (name, value) in values {
        if value.contains([' ', '\t', '(', '#']) {
            line += &format!(" {name}=\"{value}\"");
        } else {
            line += &format!(" {name}={value}");
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> ModuleOptions {
        let mut options = ModuleOptions::default();
        let file = File {
            name: "f".into(),
            bytes: text.into(),
        };
        options.add_file(&file).unwrap();
        options
    }

    #[test]
    fn what_modprobe_takes_is_read_without_a_remark() {
        for text in [
            "options lnet networks=o2ib(ib0),tcp(eth0)\n\
             options ko2iblnd credits=1024 peer_credits=8\n",
            "Lustre settings\r\n\r\n  options\tlnet networks=\"o2ib(ib0),tcp(eth0)\"\r\n\
             options ko2iblnd \\\n\tcredits=1024 \\\n peer-credits=8",
            "options ko2iblnd-opa credits=1\n# options ko2iblnd \\\n  ntx=1\n\
             options lnet \"networks=o2ib(ib0),tcp(eth0)\"\n\
             options ko2iblnd credits=64 peer_credits=8\noptions ko2iblnd credits=1024\n",
        ] {
            let options = read(text);
            assert!(options.misreadings.is_empty(), "{text}");
            assert_eq!(options.lnet["networks"], "o2ib(ib0),tcp(eth0)", "{text}");
            assert_eq!(
                Vec::from_iter(options.driver.values()),
                ["1024", "8"],
                "{text}"
            );
        }
    }

    #[test]
    fn what_modprobe_reads_otherwise_is_reported_with_its_cause_and_effect() {
        for (text, cause, effect) in [
            (
                "options ko2iblnd credits = 64",
                "no space around",
                "does not load",
            ),
            ("options ko2iblnd credits 64", "NAME=VALUE", "does not load"),
            (
                "options ko2iblnd credits=“64”",
                "double quotes",
                "does not load",
            ),
            (
                "options ko2iblnd credits='64'",
                "double quotes",
                "does not load",
            ),
            (
                "options ko2iblnd credits=64 # more credits",
                "`#`",
                "does not load",
            ),
            (
                "options ko2iblnd credits=64 # was credits=32",
                "`#`",
                "gets credits=32",
            ),
            (
                "options ko2iblnd credits=64 # for routers",
                "`#`",
                "logs the words",
            ),
            (
                "options ko2iblnd CREDITS=64",
                "small letters",
                "does not get",
            ),
            (
                "OPTIONS ko2iblnd credits=64",
                "begins with `options",
                "does not get",
            ),
            (
                "options KO2IBLND credits=64",
                "begins with `options",
                "does not get",
            ),
            ("credits=64", "begins with `options", "does not get"),
            (
                "\u{feff}options ko2iblnd credits=64",
                "byte-order mark",
                "does not get",
            ),
            (
                "options ko2iblnd \\\r\n credits=64\r\n",
                "Windows",
                "does not get",
            ),
            (
                "# tuned \\\noptions ko2iblnd credits=64",
                "continues the comment",
                "does not get",
            ),
            ("options ko2iblnd credits=\"64", "not closed", "later lines"),
        ] {
            let options = read(text);
            let Misreading {
                status, evidence, ..
            } = &options.misreadings[0];
            assert!(evidence.starts_with("f, line 1: "), "{evidence}");
            assert!(
                evidence.contains(cause) && evidence.contains(effect),
                "{evidence}"
            );
            assert_eq!(
                *status == Status::Warn,
                effect == "logs the words",
                "{evidence}"
            );
            assert_eq!(line(DRIVER, &options.driver), "options ko2iblnd credits=64");
        }
        let options = read("options lnet network=o2ib(ib0)");
        assert!(
            options.misreadings[0]
                .evidence
                .contains("does not get networks")
        );
    }

    #[test]
    fn numbers_are_read_as_the_kernel_reads_them() {
        let written = ["010", "0x1F", "-1", "+8", "0", "08", "1k", "--1", ""];
        let expected = [
            Some(8),
            Some(31),
            Some(-1),
            Some(8),
            Some(0),
            None,
            None,
            None,
            None,
        ];
        assert_eq!(written.map(super::super::parameters::number), expected);
    }

    const ANY_TEXT: &str =
        "(options |lnet |ko2iblnd |networks|credits|[=\"'(),\\[\\\\\n#é0 ]){0,30}";

    proptest::proptest! {
        #[test]
        fn any_text_is_read(text in ANY_TEXT) {
            for list in read(&text).lnet.values() {
                proptest::prop_assert!(crate::diagnose::storage::lnet::networks::networks(list).iter().all(|net| !net.name.is_empty()));
            }
        }
    }
}
