//! Indices in the notation of the kernel language.

use super::{Atom, Index, Var};

impl Index {
    /// The index as text, with `name` for the variables.
    pub fn show(&self, name: &dyn Fn(Var) -> String) -> String {
        self.show_with(name, &|array| format!("data{array}"))
    }

    /// The same, with `array` for the arrays that it loads from. Their subscripts are flat.
    pub fn show_with(&self, name: &dyn Fn(Var) -> String, array: &dyn Fn(u32) -> String) -> String {
        let show = |index: &Index| index.show_with(name, array);
        self.show_sum(&|atom| {
            let operand = |a: &Index| match a.as_var() {
                Some(var) => name(var),
                None => format!("({})", show(a)),
            };
            match atom {
                Atom::Var(var) => (name(*var), true),
                Atom::Load(load) => {
                    (format!("{}[{}]", array(load.array), show(&load.offset)), true)
                }
                Atom::Div(a, c) => (format!("{}/{c}", operand(a)), false),
                Atom::Mod(a, c) => (format!("{}%{c}", operand(a)), false),
                Atom::Min(a, b) => (format!("min({}, {})", show(a), show(b)), true),
                Atom::Max(a, b) => (format!("max({}, {})", show(a), show(b)), true),
            }
        })
    }

    /// The outermost sum as text, positive terms first. `atom` gives the text of an atom, and
    /// whether that can be multiplied or negated without parentheses.
    pub fn show_sum(&self, atom: &dyn Fn(&Atom) -> (String, bool)) -> String {
        let mut parts: Vec<(bool, String)> = Vec::new();
        for (term, k) in &self.terms {
            let (text, tight) = atom(term);
            let text = if tight || *k == 1 { text } else { format!("({text})") };
            let size = k.unsigned_abs();
            parts.push((*k < 0, if size == 1 { text } else { format!("{size}*{text}") }));
        }
        if self.constant != 0 || parts.is_empty() {
            parts.push((self.constant < 0, self.constant.unsigned_abs().to_string()));
        }
        parts.sort_by_key(|(negative, _)| *negative);
        let mut text = String::new();
        for (negative, part) in parts {
            text += match (text.is_empty(), negative) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &part;
        }
        text
    }
}
