//! Works out which parameters the kernel gets from a modprobe file, by kmod's and the kernel's own
//! rules. Both forgive far less than a shell does.

/// One line as modprobe sees it, and the lines that its writer meant to continue it with.
pub struct Passage<'a> {
    /// That of its first line.
    pub number: usize,
    pub text: &'a str,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub module: &'static str,
    pub name: String,
    /// `None` for a word without `=`.
    pub value: Option<String>,
}

pub const LNET: &str = "lnet";
pub const DRIVER: &str = "ko2iblnd";
/// The kernel refuses a longer text as a parameter.
pub const MAX_VALUE: usize = 1024;

pub fn passages(text: &str) -> Vec<Passage<'_>> {
    let mut passages = Vec::new();
    let (mut start, mut end, mut first_number) = (0, 0, 1);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        end += line.len();
        if !line.trim_end().ends_with('\\') || end == text.len() {
            passages.push(Passage {
                number: first_number,
                text: &text[start..end],
            });
            (start, first_number) = (end, number + 1);
        }
    }
    passages
}

/// A backslash joins two lines only right before the line feed. Any other one is dropped.
fn joined_lines(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\n' => lines.push(std::mem::take(&mut line)),
            '\\' => match letters.next() {
                Some('\n') => {}
                Some(next) => line.push(next),
                // kmod stores the end of the file as a byte.
                None => line.push(char::REPLACEMENT_CHARACTER),
            },
            _ => line.push(letter),
        }
    }
    lines.push(line);
    lines
}

/// Only double quotes group words, and only those around a whole value or word are taken off.
fn parameter(module: &'static str, word: &str) -> Parameter {
    let unquoted = |text: &str| match text.strip_prefix('"') {
        Some(inner) => inner.strip_suffix('"').unwrap_or(inner).to_owned(),
        None => text.to_owned(),
    };
    let word = unquoted(word);
    let (name, value) = match word.split_once('=') {
        Some((name, value)) if !name.is_empty() => (name, Some(unquoted(value))),
        _ => (&*word, None),
    };
    Parameter {
        module,
        name: name.replace('-', "_"),
        value,
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches([' ', '\t']);
    text.split_once([' ', '\t']).unwrap_or((text, ""))
}

/// What the two modules get from this text. There are no comments after the start of a line.
pub fn parameters(text: &str) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for line in joined_lines(text) {
        let (command, rest) = first_word(&line);
        let (module, rest) = match (command, first_word(rest)) {
            ("options", (LNET, rest)) => (LNET, rest),
            ("options", (DRIVER, rest)) => (DRIVER, rest),
            _ => continue,
        };
        let mut is_quoted = false;
        let words = rest.split(|letter: char| {
            is_quoted ^= letter == '"';
            !is_quoted && letter.is_ascii_whitespace()
        });
        // The kernel stops at `--`.
        for word in words
            .filter(|word| !word.is_empty())
            .take_while(|word| *word != "--")
        {
            parameters.push(parameter(module, word));
        }
    }
    parameters
}
