//! Works out the shell's arithmetic.

use super::state::Shell;
use super::variables::Variable;
use crate::script_import::syntax::tree::is_name_character;

/// This also bounds how deeply an expression nests.
const LONGEST_EXPRESSION: usize = 256;

/// Each operator with how tightly it binds. One comes before any shorter one that it starts with.
const OPERATORS: [(&str, u8); 19] = [
    ("**", 11),
    ("<<", 8),
    (">>", 8),
    ("<=", 7),
    (">=", 7),
    ("==", 6),
    ("!=", 6),
    ("&&", 2),
    ("||", 1),
    ("*", 10),
    ("/", 10),
    ("%", 10),
    ("+", 9),
    ("-", 9),
    ("<", 7),
    (">", 7),
    ("&", 5),
    ("^", 4),
    ("|", 3),
];
const ASSIGNING: [&str; 11] = [
    "<<=", ">>=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "=",
];

struct Calculation<'a> {
    shell: &'a mut Shell,
    rest: &'a str,
}

impl Shell {
    /// There is no result if the expression is not valid, or if a part of it is unknown.
    pub fn calculate(&mut self, expression: &str) -> Option<i64> {
        let comparisons = ["==", "!=", " <=", " >="];
        let without_comparisons = comparisons
            .iter()
            .fold(expression.to_owned(), |text, operator| {
                text.replace(operator, "")
            });
        let assigns = ["=", "++", "--"]
            .iter()
            .any(|operator| without_comparisons.contains(operator));
        // Both sides of these are worked out, which is only right where neither assigns.
        let skips = ["&&", "||", "?"]
            .iter()
            .any(|operator| expression.contains(operator));
        if expression.trim().is_empty() {
            return Some(0);
        }
        if expression.len() <= LONGEST_EXPRESSION && !(assigns && skips) {
            let mut calculation = Calculation {
                shell: self,
                rest: expression,
            };
            let value = calculation.list();
            if value.is_some() && calculation.rest.trim().is_empty() {
                return value;
            }
        }
        if assigns {
            for name in expression.split(|character| !is_name_character(character)) {
                if name.starts_with(|first: char| !first.is_ascii_digit()) {
                    self.set(name, Variable::Unknown);
                }
            }
        }
        None
    }
}

pub fn number(text: &str) -> Option<i64> {
    let text = text.trim();
    if let Some((radix, digits)) = text.split_once('#') {
        let radix = radix
            .parse()
            .ok()
            .filter(|radix| (2..=36).contains(radix))?;
        return i64::from_str_radix(digits, radix).ok();
    }
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None if text.starts_with('0') => i64::from_str_radix(text, 8).ok(),
        None => text.parse().ok(),
    }
}

pub fn apply(operator: &str, left: i64, right: i64) -> Option<i64> {
    Some(match operator {
        "**" => left.checked_pow(right.try_into().ok()?)?,
        "*" => left.checked_mul(right)?,
        "/" => left.checked_div(right)?,
        "%" => left.checked_rem(right)?,
        "+" => left.checked_add(right)?,
        "-" => left.checked_sub(right)?,
        "<<" => left.checked_shl(right.try_into().ok()?)?,
        ">>" => left.checked_shr(right.try_into().ok()?)?,
        "&" => left & right,
        "^" => left ^ right,
        "|" => left | right,
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<=" => (left <= right).into(),
        ">=" => (left >= right).into(),
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "&&" => (left != 0 && right != 0).into(),
        "||" => (left != 0 || right != 0).into(),
        _ => return None,
    })
}

impl<'a> Calculation<'a> {
    fn eat(&mut self, text: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(text);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn list(&mut self) -> Option<i64> {
        let mut value = self.choice()?;
        while self.eat(",") {
            value = self.choice()?;
        }
        Some(value)
    }

    fn choice(&mut self) -> Option<i64> {
        let condition = self.binary(1)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let if_true = self.choice()?;
        self.eat(":").then_some(())?;
        let if_false = self.choice()?;
        Some(if condition != 0 { if_true } else { if_false })
    }

    fn binary(&mut self, least_binding: u8) -> Option<i64> {
        let mut left = self.operand()?;
        loop {
            let rest = self.rest.trim_start();
            let next = OPERATORS.iter().find(|known| rest.starts_with(known.0));
            let Some(&(operator, binding)) = next.filter(|next| next.1 >= least_binding) else {
                return Some(left);
            };
            self.eat(operator);
            let right = self.binary(binding + u8::from(operator != "**"))?;
            left = apply(operator, left, right)?;
        }
    }

    fn operand(&mut self) -> Option<i64> {
        for (operator, change) in [("++", 1), ("--", -1)] {
            if self.eat(operator) {
                let name = self.name();
                let value = self.value_of(name)?.checked_add(change)?;
                return Some(self.assign(name, value));
            }
        }
        if self.eat("(") {
            return self.list().filter(|_| self.eat(")"));
        }
        match ["-", "+", "!", "~"].into_iter().find(|sign| self.eat(sign)) {
            Some("-") => self.operand()?.checked_neg(),
            Some("!") => Some((self.operand()? == 0).into()),
            Some("~") => Some(!self.operand()?),
            Some(_) => self.operand(),
            None => self.number_or_variable(),
        }
    }

    fn number_or_variable(&mut self) -> Option<i64> {
        let name = self.name();
        if name.chars().next()?.is_ascii_digit() {
            return number(name);
        }
        for (operator, change) in [("++", 1), ("--", -1)] {
            if self.eat(operator) {
                let value = self.value_of(name)?;
                self.assign(name, value.checked_add(change)?);
                return Some(value);
            }
        }
        if !self.rest.trim_start().starts_with("==")
            && let Some(operator) = ASSIGNING.into_iter().find(|operator| self.eat(operator))
        {
            let mut value = self.choice()?;
            if operator != "=" {
                value = apply(operator.trim_end_matches('='), self.value_of(name)?, value)?;
            }
            return Some(self.assign(name, value));
        }
        self.value_of(name)
    }

    fn name(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        self.rest = rest.trim_start_matches(|next| is_name_character(next) || next == '#');
        &rest[..rest.len() - self.rest.len()]
    }

    fn value_of(&mut self, name: &str) -> Option<i64> {
        match self.shell.text_of(name).as_str() {
            "" => Some(0),
            text => number(text),
        }
    }

    fn assign(&mut self, name: &str, value: i64) -> i64 {
        self.shell.set_text(name, &value.to_string());
        value
    }
}
