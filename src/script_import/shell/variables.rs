//! The values of a shell's variables and functions. This module is pure.

use crate::script_import::marks::{self, UNKNOWN, UNKNOWN_WORDS};
use crate::script_import::syntax::tree::Command;
use std::collections::BTreeMap;
use std::rc::Rc;

/// By name. The arguments are `@`, and a function's name ends in `()`.
pub type Variables = BTreeMap<Rc<str>, Rc<Variable>>;

pub enum Variable {
    Values(Values),
    Function(Rc<Command>),
    Unknown,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shape {
    #[default]
    Scalar,
    Indexed,
    Associative,
}

/// Each element with its index. A scalar has the one index 0, and an unset variable has none.
#[derive(Clone, Default, PartialEq)]
pub struct Values {
    pub shape: Shape,
    pub elements: Vec<(String, String)>,
}

impl PartialEq for Variable {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Values(one), Self::Values(other)) => one == other,
            (Self::Function(one), Self::Function(other)) => Rc::ptr_eq(one, other),
            (Self::Unknown, Self::Unknown) => true,
            _ => false,
        }
    }
}

impl Variable {
    pub fn scalar(text: &str) -> Self {
        Self::Values(Values {
            shape: Shape::Scalar,
            elements: vec![("0".into(), text.into())],
        })
    }

    pub fn array(words: &[&str]) -> Self {
        let mut values = Values {
            shape: Shape::Indexed,
            elements: Vec::new(),
        };
        for word in words {
            values.push(word);
        }
        Self::Values(values)
    }

    /// Roughly the work of copying or comparing it.
    pub fn size(&self) -> usize {
        let Self::Values(values) = self else {
            return 1;
        };
        let sizes = values
            .elements
            .iter()
            .map(|(index, text)| index.len() + text.len());
        sizes.sum::<usize>() + 8 * values.elements.len()
    }

    pub fn all(&self) -> Vec<&str> {
        match self {
            Self::Values(values) => values.elements.iter().map(|pair| &*pair.1).collect(),
            _ => vec![UNKNOWN_WORDS],
        }
    }

    /// There is no result for an element that is not set.
    pub fn element(&self, index: &str) -> Option<&str> {
        let Self::Values(values) = self else {
            return Some(UNKNOWN);
        };
        if !marks::is_known(index) {
            return Some(UNKNOWN);
        }
        for (own_index, text) in &values.elements {
            // From here on, the indices depend on the host.
            if values.shape == Shape::Indexed && marks::hides_words(text) {
                return Some(UNKNOWN);
            }
            if own_index == index {
                return Some(text);
            }
        }
        None
    }
}

impl Values {
    pub fn push(&mut self, text: &str) {
        let last = self.elements.last().and_then(|pair| pair.0.parse().ok());
        let index = last.map_or(0, |last: u64| last.saturating_add(1));
        self.elements.push((index.to_string(), text.into()));
    }

    pub fn put(&mut self, index: &str, text: &str) {
        // Numbers without leading zeros are in order by their length and then their digits.
        let order = (index.len(), index);
        let found = self
            .elements
            .binary_search_by(|(own, _)| (own.len(), own.as_str()).cmp(&order));
        match found {
            Ok(place) => self.elements[place].1 = text.into(),
            Err(place) => self.elements.insert(place, (index.into(), text.into())),
        }
    }
}
