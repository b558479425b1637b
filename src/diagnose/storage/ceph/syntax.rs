//! Divides the text of ceph.conf into sections and settings by Ceph's own grammar.
//!
//! Ceph refuses the whole file for one bad line. Such a line is still read as it was probably
//! meant, so that all faults can be reported at once.

const CONTINUATION: &str = "\\\n";

pub enum LineContent {
    Nothing,
    Section(String),
    Setting { key: String, value: String },
}

pub struct Line {
    pub number: usize,
    pub content: LineContent,
    pub refusal: Option<Refusal>,
}

/// Why Ceph refuses the file at this line.
pub struct Refusal {
    pub cause: &'static str,
    /// What to write in its place, if the line itself must change.
    pub corrected: Option<String>,
}

/// A line up to its comment. Backslashes are kept, also those that continue it.
struct Raw<'a> {
    number: usize,
    text: &'a str,
    has_comment: bool,
    has_line_end: bool,
}

/// The first of these bytes that no backslash stands before.
fn find_unescaped(text: &str, wanted: &[u8]) -> Option<usize> {
    let mut is_escaped = false;
    text.bytes().position(|byte| {
        let is_found = !is_escaped && wanted.contains(&byte);
        is_escaped = !is_escaped && byte == b'\\';
        is_found
    })
}

fn raw_lines(mut rest: &str) -> Vec<Raw<'_>> {
    let mut lines = Vec::new();
    let mut number = 1;
    while !rest.is_empty() {
        let (text, after) = rest.split_at(find_unescaped(rest, b"#;\n").unwrap_or(rest.len()));
        // A backslash does not continue a comment.
        let next = after.split_once('\n').map(|(_, next)| next);
        lines.push(Raw {
            number,
            text,
            has_comment: after.starts_with(['#', ';']),
            has_line_end: next.is_some(),
        });
        number += 1 + text.matches('\n').count();
        rest = next.unwrap_or_default();
    }
    lines
}

/// Without the blanks and continuations around it.
fn trimmed(text: &str) -> &str {
    let mut text = text;
    loop {
        let inner = text.trim_matches([' ', '\t']);
        let inner = inner
            .trim_start_matches(CONTINUATION)
            .trim_end_matches(CONTINUATION);
        if inner.len() == text.len() {
            return text;
        }
        text = inner;
    }
}

fn unescaped(text: &str) -> String {
    let mut plain = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => plain.extend(letters.next().filter(|&next| next != '\n')),
            _ => plain.push(letter),
        }
    }
    plain
}

/// A run of blanks in a key is the same as one underscore. Nothing else is forgiven.
fn normalised(key: &str) -> String {
    Vec::from_iter(key.split_whitespace()).join("_")
}

fn refused(cause: &'static str, corrected: String) -> Option<Refusal> {
    let corrected = Some(corrected);
    Some(Refusal { cause, corrected })
}

fn section(raw: &str, opened: &str) -> (LineContent, Option<Refusal>) {
    let (name, after) = opened.split_at(find_unescaped(opened, b"]").unwrap_or(opened.len()));
    let name = unescaped(name);
    let corrected = format!("[{name}]");
    let refusal = if !raw.trim_start_matches(CONTINUATION).starts_with('[') {
        refused("a section's name must not be indented", corrected)
    } else if name.is_empty() || after != "]" || !name.is_ascii() {
        refused(
            "a section's line must be a name in brackets, and no more",
            corrected,
        )
    } else {
        None
    };
    (LineContent::Section(name), refusal)
}

/// Returns `None` if a quote is not closed at the value's end, on the same line.
fn value_of(written: &str) -> Option<String> {
    let Some(inner) = written.strip_prefix(['"', '\'']) else {
        return Some(unescaped(written).trim().into());
    };
    let end = find_unescaped(inner, &written.as_bytes()[..1])?;
    if end + 1 != inner.len() || inner.contains('\n') {
        return None;
    }
    Some(unescaped(&inner[..end]).trim().into())
}

fn setting(key: &str, written: &str) -> (LineContent, Option<Refusal>) {
    let key = normalised(trimmed(key));
    let written = trimmed(written);
    if let Some(value) = value_of(written) {
        return (LineContent::Setting { key, value }, None);
    }
    let value = unescaped(written)
        .replace(['"', '\''], "")
        .trim()
        .to_owned();
    let cause = "a quoted value must end with its quote on the same line, and hold no # or ;";
    let refusal = refused(cause, format!("{key} = {value}"));
    (LineContent::Setting { key, value }, refusal)
}

fn not_a_setting(text: &str) -> (LineContent, Option<Refusal>) {
    if let Some(remark) = text.strip_prefix("//") {
        let refusal = refused("`//` starts no comment", format!("#{remark}"));
        return (LineContent::Nothing, refusal);
    }
    if let Some((key, value)) = text.split_once([':', ' ', '\t'])
        && key.contains('_')
    {
        let (key, value) = (
            key.to_owned(),
            value.trim_matches([':', ' ', '\t']).to_owned(),
        );
        let refusal = refused("a setting needs =", format!("{key} = {value}"));
        return (LineContent::Setting { key, value }, refusal);
    }
    let cause = "the line is no section, setting or comment";
    (LineContent::Nothing, refused(cause, format!("# {text}")))
}

fn content_of(raw: &str) -> (LineContent, Option<Refusal>) {
    let text = trimmed(raw);
    if text.is_empty() {
        return (LineContent::Nothing, None);
    }
    if let Some(opened) = text.strip_prefix('[') {
        return section(raw, opened);
    }
    match find_unescaped(text, b"=[").map(|position| text.split_at(position)) {
        Some((key, rest)) if rest.starts_with('=') && !key.is_empty() => setting(key, &rest[1..]),
        _ => not_a_setting(text),
    }
}

/// Word processors and web pages bring curly quotes and spaces that do not break.
fn content_beyond_ascii(raw: &str) -> (LineContent, Option<Refusal>) {
    let plain = raw.replace(['“', '”', '‘', '’'], "").replace('\u{a0}', " ");
    let (content, refusal) = content_of(&plain);
    let cause = "Ceph takes only ASCII outside comments";
    let corrected = match refusal {
        Some(refusal) => refusal.corrected,
        None => Some(plain.trim().to_owned()).filter(|plain| plain.is_ascii()),
    };
    (content, Some(Refusal { cause, corrected }))
}

/// `text` has Unix line ends, which Ceph takes like any other.
pub fn parse(text: &str) -> Vec<Line> {
    let raws = raw_lines(text);
    // The one exception to the need for a section is a file that is a single setting.
    let is_one_line = raws.iter().skip(1).all(|raw| trimmed(raw.text).is_empty());
    let mut may_have_settings = false;
    let mut lines = Vec::new();
    for raw in &raws {
        let (content, mut refusal) = match raw.text.is_ascii() {
            true => content_of(raw.text),
            false => content_beyond_ascii(raw.text),
        };
        let is_only_blanks = matches!(content, LineContent::Nothing)
            && !raw.has_comment
            && !raw.text.replace(CONTINUATION, "").is_empty();
        let cause = match content {
            LineContent::Setting { .. } if !may_have_settings && !is_one_line => {
                Some("a setting stands above the first section; put [global] before it")
            }
            LineContent::Nothing if is_only_blanks && !may_have_settings => {
                Some("above the first section, an empty line must have no spaces")
            }
            LineContent::Nothing if !is_only_blanks => None,
            _ if !raw.has_line_end => Some("the last line must end with a line break"),
            _ => None,
        };
        may_have_settings |= !matches!(content, LineContent::Nothing);
        if refusal.is_none() {
            refusal = cause.map(|cause| Refusal {
                cause,
                corrected: None,
            });
        }
        if refusal.is_some() || !matches!(content, LineContent::Nothing) {
            lines.push(Line {
                number: raw.number,
                content,
                refusal,
            });
        }
    }
    lines
}
