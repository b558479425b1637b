//! Follows assignments, and the builtins that declare variables.

use super::state::{ScopeKind, Shell};
use super::truth::Truth;
use super::variables::{Shape, Values, Variable};
use crate::script_import::marks;
use crate::script_import::syntax::tree::{Assigned, Assignment};

impl Shell {
    pub fn assign(&mut self, assignment: &Assignment) {
        let variable = self.assigned(assignment, None);
        self.set(&assignment.name, variable);
    }

    /// The variable as it is after the assignment. A `shape` starts it afresh.
    fn assigned(&mut self, assignment: &Assignment, shape: Option<Shape>) -> Variable {
        let name = &assignment.name;
        let keeps_elements = assignment.appends || assignment.index.is_some();
        let mut is_known = true;
        let mut values = match (self.get(name).as_deref(), shape) {
            (_, Some(shape)) => Values {
                shape,
                elements: Vec::new(),
            },
            (Some(Variable::Values(old)), _) => old.clone(),
            (old, _) => {
                is_known = !keeps_elements || (old.is_none() && !self.state.has_unseen_variables);
                Values::default()
            }
        };
        let is_array = assignment.index.is_some() || matches!(assignment.value, Assigned::Array(_));
        if is_array && values.shape == Shape::Scalar {
            values.shape = Shape::Indexed;
        }
        match &assignment.value {
            Assigned::Word(word) => {
                let mut text = self.text(word);
                let index = self.index(name, assignment.index.as_ref());
                let old = values.elements.iter().find(|pair| pair.0 == index);
                if let Some((_, old)) = old.filter(|_| assignment.appends) {
                    text.insert_str(0, old);
                }
                is_known &= marks::is_known(&index);
                values.put(&index, &text);
            }
            Assigned::Array(elements) => {
                if !assignment.appends {
                    values.elements.clear();
                }
                for (index, word) in elements {
                    if let Some(index) = index {
                        let index = self.text(index);
                        let is_number = index.parse::<u32>().is_ok();
                        is_known &= marks::is_known(&index)
                            && (is_number || values.shape == Shape::Associative);
                        values.put(&index, &self.text(word));
                        continue;
                    }
                    is_known &= values.shape != Shape::Associative;
                    for word in self.words(std::slice::from_ref(word)) {
                        values.push(&word);
                    }
                }
            }
        }
        if !is_known {
            return Variable::Unknown;
        }
        Variable::Values(values)
    }

    /// `local`, `declare`, `typeset`, `export` and `readonly`.
    pub fn declare(&mut self, builtin: &str, arguments: &[&str], assignments: &[Assignment]) {
        let (options, names): (Vec<&str>, Vec<&str>) =
            arguments.iter().partition(|word| word.starts_with('-'));
        let options = options.concat();
        let converts = options.contains(['i', 'l', 'u']);
        let function = self
            .scopes
            .iter()
            .rposition(|scope| scope.kind == ScopeKind::Function);
        let is_global = ["export", "readonly"].contains(&builtin) || options.contains('g');
        let function = function.filter(|_| !is_global);
        let shape = if options.contains('A') {
            Some(Shape::Associative)
        } else {
            function.map(|_| Shape::Scalar)
        };
        if options.contains('n') && builtin != "export" {
            return self.give_up("a variable that refers to another is not supported");
        }
        // Bash expands every value before it assigns the first.
        let mut declared = Vec::new();
        for assignment in assignments {
            let shape = shape.filter(|_| !assignment.appends);
            declared.push((&*assignment.name, self.assigned(assignment, shape)));
        }
        for word in names {
            match (word.split_once('='), shape) {
                (Some((name, text)), _) if marks::is_known(name) => {
                    declared.push((name, Variable::scalar(text)));
                }
                _ if !marks::is_known(word) => self.forget_variables(),
                (_, Some(shape)) => {
                    let elements = Vec::new();
                    declared.push((word, Variable::Values(Values { shape, elements })));
                }
                _ if converts => declared.push((word, Variable::Unknown)),
                _ => {}
            }
        }
        for (name, variable) in declared {
            if converts {
                self.converting.push(name.into());
            }
            if let Some(function) = function {
                let hidden = self.get(name);
                self.scopes[function].hidden.push((name.into(), hidden));
            }
            self.set(name, variable);
        }
        self.state.status = Truth::Yes;
    }
}
