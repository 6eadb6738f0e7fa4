//! The values of words, in one world.

use super::syntax::{Kind, Part, Statement, Variable, Word, bare};
use crate::branches::{Trial, Variables};
use crate::text::{Place, Text, among, hide, is_known, shown};

/// The longest value that is kept, in bytes. Linux refuses an argument of this length.
pub const LONGEST: usize = 128 << 10;

#[derive(Clone, Debug, Default)]
pub struct Value {
    /// One, unless it is an array. None if it is unset.
    pub items: Vec<Text>,
    pub exported: bool,
    /// `NAME=`, where it was assigned.
    pub name: Text,
}

impl Value {
    pub fn new(name: &Text, items: Vec<Text>, exported: bool) -> Value {
        Value { items, exported, name: name.replaced(format!("{}=", &**name)) }
    }
}

pub struct Expander<'a, 'b> {
    pub variables: &'a Variables<Value>,
    pub trial: &'a mut Trial<'b>,
}

/// Words that are being put together.
#[derive(Default)]
struct Fields {
    done: Vec<Text>,
    open: Option<Text>,
}

impl Fields {
    fn push(&mut self, text: &Text, split: bool) {
        if !split {
            return self.open.get_or_insert_default().push(text);
        }
        for (at, piece) in text.split([' ', '\t', '\n']).enumerate() {
            if at > 0 {
                self.close();
            }
            if !piece.is_empty() {
                self.push(&text.part(piece), false);
            }
        }
    }

    fn close(&mut self) {
        self.done.extend(self.open.take());
    }
}

impl<'a> Expander<'a, '_> {
    /// The items of a variable, if the script has set or unset it.
    pub fn stored(&mut self, name: &str) -> Option<&'a [Text]> {
        self.variables.get(name, self.trial).map(|value| &value.items[..])
    }

    /// As the arguments of a command, where a value without quotes is split.
    pub fn fields(&mut self, words: &[Word]) -> Vec<Text> {
        let mut fields = Fields::default();
        for word in words {
            for part in word {
                if let Kind::Literal = part.kind {
                    self.trial.spend(part.text.len());
                    fields.push(&part.text, false);
                    continue;
                }
                for (at, item) in self.items(part).iter().enumerate() {
                    if at > 0 {
                        fields.close();
                    }
                    fields.push(item, !part.quoted);
                }
            }
            fields.close();
        }
        fields.done
    }

    /// As the value of an assignment, which is not split.
    pub fn text(&mut self, word: &[Part]) -> Text {
        let mut text = Text::default();
        for part in word {
            text.push(&Text::join(self.items(part)));
            if text.len() > LONGEST {
                return Text::unknown("(a value that is too long)", text.place());
            }
        }
        text
    }

    fn items(&mut self, part: &Part) -> Vec<Text> {
        let items = match &part.kind {
            _ if !self.trial.spend(1) => None,
            Kind::Literal => Some(vec![part.text.clone()]),
            Kind::Variable(variable) => self.variable(variable, part.text.place()),
            Kind::Output(statements) => self.output(statements).map(|text| vec![text]),
            Kind::Opaque => None,
        };
        let items = items.unwrap_or_else(|| vec![Text::unknown(&part.text, part.text.place())]);
        self.trial.spend(items.iter().map(|item| 1 + item.len()).sum());
        items
    }

    /// What a few commands print, which is known without running them.
    fn output(&mut self, statements: &[Statement]) -> Option<Text> {
        let [Statement::Simple(simple)] = statements else { return None };
        let name = bare(simple.words.first()?).filter(|name| among("echo which command", name))?;
        match (name, &self.fields(&simple.words[1..])[..]) {
            ("echo", words) => Some(Text::join(words)),
            ("which", [program]) | ("command", [_, program]) => Some(program.clone()),
            _ => None,
        }
    }

    fn variable(&mut self, variable: &Variable, place: Place) -> Option<Vec<Text>> {
        let Variable { name, index, operator, word } = variable;
        let position = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let stored = if position.is_some() || name == "*" { "@" } else { name };
        let items = self.stored(stored);
        let items = match index.as_deref() {
            Some("@" | "*") => items,
            None if stored == "@" && position.is_none() => items,
            _ => {
                let at =
                    index.as_ref().map_or(Some(position.unwrap_or(0)), |at| at.parse().ok())?;
                items.map(|items| items.get(at).map_or(&[][..], std::slice::from_ref))
            }
        };
        let mut is_set = || match items {
            Some(items) => items.iter().any(|item| !item.is_empty() || !operator.starts_with(':')),
            None => !self.trial.ask(&format!("${name} is unset")),
        };
        match operator.trim_start_matches(':') {
            "" | "?" => items.map(<[Text]>::to_vec),
            "-" | "=" if is_set() => items.map(<[Text]>::to_vec),
            "+" if !is_set() => Some(Vec::new()),
            "-" | "=" | "+" => Some(vec![self.text(word)]),
            _ => {
                let pattern = self.text(word);
                let unknown = Text::unknown(&format!("${name}"), place);
                items
                    .unwrap_or(&[unknown])
                    .iter()
                    .map(|item| edit(item, operator, &pattern))
                    .collect()
            }
        }
    }

    /// Whether `subject` matches a pattern of `case` or `[[`.
    pub fn matches(&mut self, subject: &Text, pattern: &Text) -> bool {
        let plain = !pattern.contains(['*', '?', '[']);
        match pattern.split_once('*') {
            _ if &**pattern == "*" => true,
            _ if plain && is_known(pattern) && is_known(subject) => **subject == **pattern,
            _ if plain && is_known(pattern) => self.trial.equals(&shown(subject), pattern),
            Some((start, end))
                if is_known(subject)
                    && is_known(pattern)
                    && !format!("{start}{end}").contains(['*', '?', '[']) =>
            {
                subject.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            }
            _ => self.trial.ask(&format!("{} matches {}", shown(subject), shown(pattern))),
        }
    }

    /// Whether a command succeeds. A test on known values is decided, and all else is a question.
    pub fn succeeds(&mut self, words: &[Text], line: u32) -> bool {
        let operands = match words {
            [name] if among("true :", name) => return true,
            [name] if &**name == "false" => return false,
            [name, operands @ .., _] if among("[ [[", name) => operands,
            [name, operands @ ..] if &**name == "test" => operands,
            _ => return self.trial.ask(&format!("the command on line {line} succeeds")),
        };
        let (negated, operands) = match operands {
            [not, operands @ ..] if &**not == "!" => (true, operands),
            _ => (false, operands),
        };
        let mut empty = |text: &Text| self.matches(text, &Text::default());
        let holds = match operands {
            [] => false,
            [text] if text.starts_with('-') => &**text == "-z" || &**text == "-n",
            [text] => !empty(text),
            [test, text] if among("-z -n", test) => empty(text) == (&**test == "-z"),
            [left, test, right] if among("= == -eq", test) => self.matches(left, right),
            [left, test, right] if among("!= -ne", test) => !self.matches(left, right),
            _ => self.trial.ask(&format!("[ {} ]", shown(&Text::join(operands)))),
        };
        holds != negated
    }
}

/// `${name%pattern}` and its kin, where the pattern is plain.
fn edit(item: &Text, operator: &str, pattern: &str) -> Option<Text> {
    let trimmed = |part: Option<&str>| part.map_or(item.clone(), |part| item.part(part));
    match (operator, pattern) {
        ("%" | "%%", ".*") => Some(trimmed(item.rsplit_once('.').map(|(stem, _)| stem))),
        ("##", "*/") => Some(trimmed(item.rsplit('/').next())),
        _ if pattern.contains(['*', '?', '[']) || !is_known(pattern) => None,
        ("%" | "%%", _) => Some(trimmed(item.strip_suffix(pattern))),
        ("#" | "##", _) => Some(trimmed(item.strip_prefix(pattern))),
        _ => {
            let (old, new) = pattern.split_once('/').unwrap_or((pattern, ""));
            let count = if operator == "//" { LONGEST / (1 + new.len()) } else { 1 };
            let unknown = || item.replaced(hide(item) + new);
            Some(if is_known(item) {
                item.replaced(item.replacen(old, new, count))
            } else {
                unknown()
            })
        }
    }
}
