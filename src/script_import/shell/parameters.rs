//! Expands `$name` and `${name...}`.

use super::expand::{Origin, Pieces, compile};
use super::state::Shell;
use super::truth::Truth;
use super::variables::{Shape, Variable};
use crate::script_import::marks::{self, UNKNOWN, UNKNOWN_WORDS};
use crate::script_import::syntax::tree::{self, Parameter, Word};

impl Shell {
    pub fn parameter(&mut self, parameter: &Parameter, origin: Origin) -> Pieces {
        let selector = match &parameter.index {
            Some(index) => tree::bare(index).unwrap_or_default(),
            None => &parameter.name,
        };
        let is_list = selector == "@" || selector == "*";
        let values = if is_list {
            self.all_values(parameter)
        } else {
            Vec::from_iter(self.one_value(parameter))
        };
        let mut values = match (parameter.prefix, parameter.operator) {
            (Some('#'), _) => return vec![(Origin::Quoted, length(&values, is_list))],
            (_, "") => values,
            (_, ":") => self.slice(parameter, values, is_list),
            (_, operator) if operator.ends_with(['-', '=', '+', '?']) => {
                match self.alternative(parameter, &values, origin) {
                    Some(pieces) => return pieces,
                    None => values,
                }
            }
            _ => self.edited(parameter, &values),
        };
        if !is_list || (selector == "*" && origin == Origin::Quoted) {
            let separator: String = self.separators().chars().take(1).collect();
            values = vec![values.join(&separator)];
        }
        let mut pieces = Pieces::new();
        for value in values {
            pieces.extend([(origin, value), (Origin::Boundary, " ".into())]);
        }
        pieces.pop();
        pieces
    }

    fn all_values(&mut self, parameter: &Parameter) -> Vec<String> {
        let name = parameter.name.replace('*', "@");
        let Some(variable) = self.get(&name) else {
            return vec![UNKNOWN_WORDS.into()];
        };
        let values = variable.all();
        match (&*variable, parameter.prefix) {
            (_, Some('!')) if values.iter().any(|value| marks::hides_words(value)) => {
                vec![UNKNOWN_WORDS.into()]
            }
            (Variable::Values(own), Some('!')) => {
                own.elements.iter().map(|pair| pair.0.clone()).collect()
            }
            _ => values.into_iter().map(Into::into).collect(),
        }
    }

    /// There is no result for a parameter that is not set.
    fn one_value(&mut self, parameter: &Parameter) -> Option<String> {
        let mut name = parameter.name.clone();
        if parameter.prefix == Some('!') {
            name = self.text_of(&name);
        }
        let index = match (name.as_str(), name.parse::<usize>()) {
            ("?", _) if self.state.status == Truth::Yes => return Some("0".into()),
            ("#", _) => {
                let arguments = self.get("@")?;
                let arguments: Vec<_> = arguments.all().into_iter().map(Into::into).collect();
                return Some(length(&arguments, true));
            }
            (_, Ok(position @ 1..)) => {
                name = "@".into();
                (position - 1).to_string()
            }
            _ => self.index(&name, parameter.index.as_ref()),
        };
        if let Some(variable) = self.get(&name) {
            return variable.element(&index).map(Into::into);
        }
        let has_default = parameter.operator.ends_with(['-', '=']);
        let is_variable = name.starts_with(|first: char| first.is_alphabetic() || first == '_');
        let is_set_by_host = ["HOSTNAME", "USER", "HOME", "PWD", "PATH"].contains(&&*name);
        if has_default && is_variable && !is_set_by_host && !self.state.has_unseen_variables {
            return None;
        }
        Some(UNKNOWN.into())
    }

    pub fn index(&mut self, name: &str, index: Option<&Word>) -> String {
        let Some(index) = index else {
            return "0".into();
        };
        let text = self.text(index);
        if let Some(Variable::Values(values)) = self.get(name).as_deref()
            && values.shape == Shape::Associative
        {
            return text;
        }
        let number = self.calculate(&text).filter(|number| *number >= 0);
        number.map_or(UNKNOWN.into(), |number| number.to_string())
    }

    /// What `:-` and its like put in place of the values, if they do.
    fn alternative(
        &mut self,
        parameter: &Parameter,
        values: &[String],
        origin: Origin,
    ) -> Option<Pieces> {
        let operator = parameter.operator;
        if values.iter().any(|value| marks::has_unknown(value)) {
            return Some(vec![(origin, UNKNOWN.into())]);
        }
        let is_empty = operator.starts_with(':') && values.iter().all(String::is_empty);
        let is_missing = values.is_empty() || is_empty;
        if is_missing == operator.ends_with('+') {
            return None;
        }
        if operator.ends_with('?') {
            return Some(vec![(origin, UNKNOWN.into())]);
        }
        let mut pieces = self.pieces(&parameter.operand, origin);
        if operator.ends_with('=') {
            let text: String = pieces.iter().map(|piece| &*piece.1).collect();
            self.set_text(&parameter.name, &text);
        }
        pieces.push((origin, String::new()));
        Some(pieces)
    }

    fn slice(&mut self, parameter: &Parameter, values: Vec<String>, is_list: bool) -> Vec<String> {
        let mut number = |word: &Word| {
            let text = self.text(word);
            usize::try_from(self.calculate(&text)?).ok()
        };
        // The arguments count from 1.
        let first = usize::from(is_list && parameter.index.is_none());
        let start = number(&parameter.operand).and_then(|start| start.checked_sub(first));
        let count = parameter
            .second_operand
            .as_ref()
            .map_or(Some(usize::MAX), number);
        let is_known = values.iter().all(|value| marks::is_known(value));
        let (Some(start), Some(count), true) = (start, count, is_known) else {
            return vec![UNKNOWN_WORDS.into()];
        };
        if is_list {
            return values.into_iter().skip(start).take(count).collect();
        }
        vec![values.concat().chars().skip(start).take(count).collect()]
    }

    fn edited(&mut self, parameter: &Parameter, values: &[String]) -> Vec<String> {
        let pattern = self.pattern(&parameter.operand);
        let replacement = self.text(parameter.second_operand.as_deref().unwrap_or_default());
        let mut results = Vec::new();
        for value in values {
            let work = (value.len() + 1) * (value.len() + pattern.len() + replacement.len());
            if !self.spend(work) {
                break;
            }
            let result = edit(value, parameter.operator, &pattern, &replacement);
            results.push(result.unwrap_or(UNKNOWN_WORDS.into()));
        }
        results
    }
}

fn length(values: &[String], is_list: bool) -> String {
    let text = values.concat();
    match is_list {
        true if !marks::hides_words(&text) => values.len().to_string(),
        false if marks::is_known(&text) => text.chars().count().to_string(),
        _ => UNKNOWN.into(),
    }
}

fn edit(value: &str, operator: &str, pattern: &str, replacement: &str) -> Option<String> {
    // A NIC's name holds no slash, so a path with its mark can still be cut at one.
    let cuts_at_slash = matches!((operator, pattern), ("##", "*/") | ("%", "/*" | "/"));
    let is_readable = marks::is_known(value)
        || (cuts_at_slash && !marks::has_unknown(value) && !marks::has_list(value));
    let compiled = compile(pattern).filter(|_| is_readable)?;
    let is_plain = !pattern.contains(['*', '?', '[']) && !pattern.starts_with(['#', '%']);
    let mut places: Vec<_> = value.char_indices().map(|pair| pair.0).collect();
    places.push(value.len());
    if operator == "##" || operator == "%" {
        places.reverse();
    }
    let mut cuts = places.into_iter().map(|place| value.split_at(place));
    Some(match operator {
        "#" | "##" => cuts
            .find(|cut| compiled.matches(cut.0))
            .map_or(value, |cut| cut.1)
            .into(),
        "%" | "%%" => cuts
            .find(|cut| compiled.matches(cut.1))
            .map_or(value, |cut| cut.0)
            .into(),
        "/" if is_plain && !pattern.is_empty() => value.replacen(pattern, replacement, 1),
        "//" if is_plain && !pattern.is_empty() => value.replace(pattern, replacement),
        "^^" if pattern.is_empty() => value.to_ascii_uppercase(),
        ",," if pattern.is_empty() => value.to_ascii_lowercase(),
        _ => return None,
    })
}
