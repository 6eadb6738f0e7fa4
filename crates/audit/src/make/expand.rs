//! Variables of `make`, and their expansion in one world.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use foldhash::{HashMap, HashSet};

use crate::branches::{DEEPEST, Trial, Variables};
use crate::text::{Text, closing, is_hidden, is_known, shown};

/// The longest text that an expansion makes, in bytes: a list of some twenty thousand files.
pub const LONGEST: usize = 1 << 20;

/// What `make` defines by itself.
const DEFAULTS: [(&str, &str); 12] = [
    ("CC", "cc"),
    ("CXX", "g++"),
    ("FC", "f77"),
    ("MAKE", "make"),
    ("AR", "ar"),
    ("RM", "rm -f"),
    ("CURDIR", "."),
    ("OUTPUT_OPTION", "-o $@"),
    ("COMPILE.c", "$(CC) $(CFLAGS) $(CPPFLAGS) -c"),
    ("COMPILE.cc", "$(CXX) $(CXXFLAGS) $(CPPFLAGS) -c"),
    ("COMPILE.cpp", "$(COMPILE.cc)"),
    ("LINK.c", "$(CC) $(CFLAGS) $(CPPFLAGS) $(LDFLAGS)"),
];

/// `?=` leaves such a variable as it is: after `CC ?= clang`, the compiler is still `cc`.
pub fn is_built_in(name: &str) -> bool {
    DEFAULTS.iter().any(|(known, _)| *known == name)
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub text: Text,
    /// Whether it was expanded when it was made, as by `:=`.
    pub simple: bool,
    /// Whether it adds to the earlier ones.
    pub appended: bool,
}

#[derive(Default)]
pub struct Table {
    pub variables: Variables<Definition>,
    /// The values with which the Makefile starts itself again. They override its own.
    pub overrides: HashMap<String, BTreeSet<String>>,
    /// The names that have been expanded.
    pub used: RefCell<HashSet<String>>,
}

/// The name under which a variable is kept for one target or pattern.
pub fn scoped(target: &str, name: &str) -> String {
    format!("{target} {name}")
}

pub struct Expander<'a, 'b> {
    pub table: &'a Table,
    pub trial: &'a mut Trial<'b>,
    pub folder: &'a Path,
    /// The targets whose own variables hold, from the innermost.
    pub scopes: &'a [&'a str],
    /// Automatic variables, and those of `foreach` and `call`. The last wins.
    pub locals: Vec<(String, Text)>,
    /// The variables that are being expanded.
    pub open: Vec<String>,
    /// The arguments of `eval`, which are more of the Makefile.
    pub evaluated: Vec<Text>,
}

impl<'a> Expander<'a, '_> {
    pub fn expand(&mut self, text: &Text) -> Text {
        let (mut out, mut at) = (Text::new("", text.place()), 0);
        while let Some(found) = text[at..].find('$') {
            out.push_part(text, at..at + found);
            let start = at + found;
            at = start + reference_length(&text[start..]);
            let written = text.slice(start..at);
            let value = match &written[1..] {
                "$" | "" => Some(written.replaced("$")),
                _ if self.open.len() >= DEEPEST || !self.trial.spend(written.len()) => None,
                name if !name.starts_with(['(', '{']) => self.variable(&written.part(name)),
                inner => inner
                    .get(1..inner.len() - 1)
                    .and_then(|inner| self.nested("", |it| it.reference(&written.part(inner)))),
            };
            let value = value.filter(|value| {
                self.trial.spend(value.len()) && out.len() + value.len() <= LONGEST
            });
            out.push(&value.unwrap_or_else(|| Text::unknown(&written, written.place())));
        }
        out.push_part(text, at..text.len());
        out
    }

    pub fn nested<T>(&mut self, name: &str, expand: impl FnOnce(&mut Self) -> T) -> T {
        self.open.push(name.into());
        let expanded = expand(self);
        self.open.pop();
        expanded
    }

    /// What stands between `$(` and `)`.
    fn reference(&mut self, inner: &Text) -> Option<Text> {
        if let Some((name, arguments)) = inner.split_once([' ', '\t'])
            && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        {
            return self.function(name, &inner.part(arguments.trim_start()));
        }
        let inner = self.expand(inner);
        let Some((name, (from, to))) =
            inner.split_once(':').and_then(|(name, rest)| Some((name, rest.split_once('=')?)))
        else {
            return self.variable(&inner);
        };
        let name = inner.part(name);
        let words = self.variable(&name).unwrap_or_else(|| Text::unknown(&name, name.place()));
        let stem = if from.contains('%') { "" } else { "%" };
        Some(super::functions::substitute(&format!("{stem}{from}"), &format!("{stem}{to}"), &words))
    }

    /// From the oldest that counts.
    pub fn definitions(&mut self, name: &str) -> Vec<&'a Definition> {
        let names = self.scopes.iter().map(|target| scoped(target, name)).chain([name.into()]);
        let mut definitions: Vec<&Definition> = Vec::new();
        for name in names {
            if definitions.last().is_none_or(|oldest| oldest.appended) {
                definitions
                    .extend(self.table.variables.history(&name, self.trial, |one| !one.appended));
            }
        }
        definitions.reverse();
        definitions
    }

    /// None if the Makefile does not define it, so that it may come from the command or the environment.
    pub fn variable(&mut self, name: &Text) -> Option<Text> {
        if !is_known(name) {
            return self.computed(name);
        }
        if let Some((_, value)) = self.locals.iter().rfind(|(local, _)| local == &**name) {
            return Some(value.clone());
        }
        if self.open.iter().any(|open| open == &**name) {
            return None;
        }
        let mut overrides = self.table.overrides.get(&**name).into_iter().flatten();
        if let Some(value) =
            overrides.find(|value| self.trial.equals(&format!("$({})", &**name), value))
        {
            return Some(name.replaced(value));
        }
        let definitions = self.definitions(name);
        if definitions.is_empty() {
            let (_, default) = DEFAULTS.iter().find(|(known, _)| known == &&**name)?;
            return Some(self.nested(name, |it| it.expand(&name.replaced(*default))));
        }
        self.table.used.borrow_mut().insert(name.to_string());
        let mut value = Text::default();
        for Definition { text, simple, .. } in definitions {
            value.push_str(if value.is_empty() { "" } else { " " });
            value.push(&if *simple {
                text.clone()
            } else {
                self.nested(name, |it| it.expand(text))
            });
            if value.len() > LONGEST {
                return None;
            }
        }
        Some(value)
    }

    /// `$(FLAGS_$(COMPILER))` is each variable that it could name, in a world of its own.
    fn computed(&mut self, name: &Text) -> Option<Text> {
        let start = name.find(is_hidden)?;
        let end = name.rsplit(is_hidden).next()?;
        let (start, subject) = (&name[..start], &name[start..name.len() - end.len()]);
        if start.is_empty() && end.is_empty() {
            return None;
        }
        let names = self.table.variables.names();
        self.trial.spend(names.len());
        let chosen = names.into_iter().filter(|candidate| is_known(candidate)).find(|candidate| {
            let middle = candidate.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            middle.is_some_and(|middle| self.trial.equals(&shown(subject), middle))
        });
        self.variable(&name.replaced(chosen?))
    }

    /// Whether two texts are the same. If one is not known, that is a question.
    pub fn equal(&mut self, left: &str, right: &str) -> bool {
        match (is_known(left), is_known(right)) {
            (true, true) => left == right,
            (false, true) => self.trial.equals(&shown(left), right),
            (true, false) => self.trial.equals(&shown(right), left),
            (false, false) => {
                left == right || self.trial.ask(&format!("{} is {}", shown(left), shown(right)))
            }
        }
    }
}

/// That of the reference at the start of `text`, with its `$`.
pub fn reference_length(text: &str) -> usize {
    let (open, close) = match text[1..].chars().next() {
        Some('(') => (b'(', b')'),
        Some('{') => (b'{', b'}'),
        other => return 1 + other.map_or(0, char::len_utf8),
    };
    closing(&text[1..], open, close).map_or(text.len(), |at| at + 2)
}

/// The first of some marks that is outside all references.
pub fn find_outside(text: &str, marks: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        match *text.as_bytes().get(at)? {
            b'$' => at += reference_length(&text[at..]),
            byte if marks.contains(&byte) => return Some(at),
            _ => at += 1,
        }
    }
}
