//! Removes passwords, tokens and keys from text that is about to leave the host.

use crate::types::{Context, Result};
use regex_lite::Regex;

const PRIVATE_KEY: &str = r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|\z)";
const URL_LOGIN: &str = r#"://[^/\s"]*@"#;
const URL_QUERY: &str = r#"(://[^\s"'?]+\?)[^\s"']+"#;
const AUTHORIZATION: &str = r"(?i)\b(bearer|basic) [A-Za-z0-9._~+/=-]{8,}";
const ASSIGNMENT: &str = concat!(
    // A name that suggests a secret, and the `=` or `:` after it.
    r"(?i)((?:pass(?:word|wd|phrase)|secret|token|credential|api_?key|access_?key|\bkey\b|_key\b)",
    r#"\w*"?[ \t]*[=:][ \t]*)"#,
    // The value, in quotes or up to the next space.
    r#"("[^"\n]*"|'[^'\n]*'|[^\s,"']+)"#,
);

/// Each pattern, and what replaces it.
const RULES: [(&str, &str); 5] = [
    (PRIVATE_KEY, "[removed]"),
    (URL_LOGIN, "://removed@"),
    (URL_QUERY, "${1}removed"),
    (AUTHORIZATION, "$1 [removed]"),
    (ASSIGNMENT, "$1\"[removed]\""),
];

pub struct Redactor(Vec<(Regex, &'static str)>);

impl Redactor {
    pub fn new() -> Result<Self> {
        let mut rules = Vec::new();
        for (pattern, replacement) in RULES {
            let pattern = Regex::new(pattern).cannot("prepare to remove secrets")?;
            rules.push((pattern, replacement));
        }
        Ok(Self(rules))
    }

    pub fn clean(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (pattern, replacement) in &self.0 {
            text = pattern.replace_all(&text, *replacement).into_owned();
        }
        text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_go_and_settings_stay() {
        let redactor = super::Redactor::new().unwrap();
        for text in [
            "\"https://user:hunter2@mirror/x\"",
            "https://bucket/x?X-Signature=hunter2",
            "https://user:hunter2'x@mirror/x",
            "export HF_TOKEN='hunter2 hunter2'",
            "{\"password\": \"hunter2\"}",
            "key = hunter2==",
            "Authorization: Bearer hunter2hunter2",
            "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
        ] {
            assert!(!redactor.clean(text).contains("hunter2"), "{text}");
        }
        let settings = "NCCL_IB_GID_INDEX=3\nmtu = 4200\nhttps://mirror/x\n";
        assert_eq!(redactor.clean(settings), settings);
    }
}
