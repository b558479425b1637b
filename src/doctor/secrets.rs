//! Removes passwords, tokens and keys from text that is about to leave the host.

use crate::types::{Context, Result};
use regex_lite::Regex;

/// Each pattern, and what replaces it.
const RULES: [(&str, &str); 5] = [
    (
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*-----|\z)",
        "[removed]",
    ),
    (r#"://[^/\s"']*@"#, "://removed@"),
    (r#"(://[^\s"'?]+\?)[^\s"']+"#, "${1}removed"),
    (
        r#"(?i)\b(bearer|basic) [A-Za-z0-9._~+/=-]{8,}"#,
        "$1 [removed]",
    ),
    (
        r#"(?i)((?:pass(?:word|wd|phrase)|secret|token|credential|api_?key|access_?key|\bkey\b|_key\b)\w*"?[ \t]*[=:][ \t]*)("[^"\n]*"|'[^'\n]*'|[^\s,"']+)"#,
        "$1\"[removed]\"",
    ),
];

pub struct Redactor(Vec<(Regex, &'static str)>);

impl Redactor {
    pub fn new() -> Result<Self> {
        RULES
            .iter()
            .map(|(pattern, replacement)| {
                Ok((
                    Regex::new(pattern).cannot("prepare to remove secrets")?,
                    *replacement,
                ))
            })
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn clean(&self, text: &str) -> String {
        self.0
            .iter()
            .fold(text.into(), |text, (pattern, replacement)| {
                pattern.replace_all(&text, *replacement).into()
            })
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
