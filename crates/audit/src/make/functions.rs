//! The functions of GNU make that work on text. None runs a command.

use foldhash::HashSet;

use super::expand::{Expander, LONGEST, find_outside};
use crate::text::{Text, among, base_name, hide, is_hidden, is_known};

/// The stem, if a word matches a pattern with `%`.
pub fn stem<'a>(pattern: &str, word: &'a str) -> Option<&'a str> {
    match pattern.split_once('%') {
        Some((start, end)) => word.strip_prefix(start)?.strip_suffix(end),
        None => (pattern == word).then_some(""),
    }
}

/// `patsubst`. A word whose end is not known is taken to match, as lists of files do.
pub fn substitute(pattern: &str, replacement: &str, words: &Text) -> Text {
    each(words, |word| {
        let stem = stem(pattern, word).or(word.ends_with(is_hidden).then_some(word));
        stem.map_or(word.into(), |stem| replacement.replacen('%', stem, 1))
    })
}

/// Changes each word, which keeps its place.
fn each(words: &Text, change: impl Fn(&str) -> String) -> Text {
    let mut length = 0;
    let changed = words.words().map(|word| word.replaced(change(&word)));
    let changed = changed.take_while(|word| {
        length += word.len();
        length <= 2 * LONGEST
    });
    Text::join(changed)
}

fn split_arguments(mut arguments: Text, most: usize) -> Vec<Text> {
    let mut split = Vec::new();
    while let Some(comma) = find_outside(&arguments, b",").filter(|_| split.len() + 1 < most) {
        split.push(arguments.slice(0..comma));
        arguments = arguments.slice(comma + 1..arguments.len());
    }
    split.push(arguments);
    split
}

impl Expander<'_, '_> {
    /// None if the result is not known.
    pub fn function(&mut self, name: &str, arguments: &Text) -> Option<Text> {
        /// Arguments of `call`, `and` and `or` that are told apart.
        const MANY: usize = 32;
        let most = match name {
            _ if among("call and or", name) => MANY,
            _ if among("if foreach subst patsubst", name) => 3,
            _ if among("filter filter-out findstring addprefix addsuffix word", name) => 2,
            _ => 1,
        };
        let arguments = split_arguments(arguments.clone(), most);
        match (name, &arguments[..]) {
            ("if", [condition, arms @ ..]) => {
                let arm = usize::from(self.truth(condition).is_none());
                Some(arms.get(arm).map(|arm| self.expand(arm)).unwrap_or_default())
            }
            ("or", all) => Some(all.iter().find_map(|one| self.truth(one)).unwrap_or_default()),
            ("and", all) => Some(
                all.iter().try_fold(Text::default(), |_, one| self.truth(one)).unwrap_or_default(),
            ),
            ("foreach", [variable, list, body]) => {
                let (list, mut all) = (self.expand(list), Text::default());
                for word in list.words() {
                    all.push(
                        &self.with(vec![(variable.trim().into(), word)], |it| it.expand(body)),
                    );
                    all.push_str(" ");
                    if all.len() > LONGEST || !self.trial.spend(1 + body.len()) {
                        return None;
                    }
                }
                Some(all)
            }
            _ => {
                let values: Vec<Text> = arguments.iter().map(|one| self.expand(one)).collect();
                self.on_values(name, &values)
            }
        }
    }

    /// Its value, unless that is empty.
    fn truth(&mut self, condition: &Text) -> Option<Text> {
        Some(self.expand(condition).trimmed()).filter(|value| !self.equal(value, ""))
    }

    fn with<T>(&mut self, locals: Vec<(String, Text)>, expand: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.locals.len();
        self.locals.extend(locals);
        let expanded = expand(self);
        self.locals.truncate(outer);
        expanded
    }

    fn on_values(&mut self, name: &str, values: &[Text]) -> Option<Text> {
        match (name, values) {
            ("call", [variable, arguments @ ..]) => {
                let locals = (1..).zip(arguments).map(|(at, one)| (at.to_string(), one.clone()));
                self.with(locals.collect(), |it| it.variable(&variable.trimmed()))
            }
            ("eval", [text]) => {
                self.evaluated.push(text.clone());
                Some(Text::default())
            }
            ("shell", [command]) => match &command.words().collect::<Vec<_>>()[..] {
                [finder, program, ..] if &**finder == "which" => Some(program.clone()),
                [finder, _, program, ..] if &**finder == "command" => Some(program.clone()),
                _ => None,
            },
            ("wildcard", [patterns]) => Some(each(patterns, |pattern| self.wildcard(pattern))),
            ("filter" | "filter-out", [patterns, words]) => {
                let (stemmed, names): (HashSet<_>, HashSet<_>) =
                    patterns.split_whitespace().partition(|pattern| pattern.contains('%'));
                let comparisons = stemmed.len() * words.split_ascii_whitespace().count();
                self.trial.spend(comparisons).then_some(())?;
                let matches = |word: &str| {
                    names.contains(word)
                        || stemmed.iter().any(|pattern| stem(pattern, word).is_some())
                };
                let kept =
                    |word: &Text| word.ends_with(is_hidden) || matches(word) == (name == "filter");
                let filtered = Text::join(words.words().filter(kept));
                (is_known(patterns) || name == "filter-out").then_some(filtered)
            }
            _ => on_text(name, values),
        }
    }

    /// Which files there are is not known, but for one that is named in full beside the Makefile.
    fn wildcard(&self, pattern: &str) -> String {
        match pattern {
            _ if pattern.contains('*') => pattern.replace('*', &hide("*")),
            _ if pattern.starts_with('/') || !is_known(pattern) => hide(pattern) + "/",
            _ if self.folder.join(pattern).exists() => pattern.into(),
            _ => String::new(),
        }
    }
}

fn on_text(name: &str, values: &[Text]) -> Option<Text> {
    let file =
        |word: &str| if word.starts_with(is_hidden) { format!("./{word}") } else { word.into() };
    Some(match (name, values) {
        ("info" | "warning" | "error", _) => Text::default(),
        ("strip" | "sort", [words]) => each(words, str::to_owned),
        ("subst", [from, to, text])
            if from.is_empty() || text.len().saturating_mul(to.len()) > LONGEST * 64 =>
        {
            return None;
        }
        ("subst", [from, to, text]) if from.contains(' ') => {
            text.replaced(text.replace(&**from, to))
        }
        ("subst", [from, to, text]) => each(text, |word| word.replace(&**from, to)),
        ("patsubst", [pattern, replacement, words]) => {
            substitute(pattern.trim(), replacement, words)
        }
        ("findstring", [part, text]) if text.contains(&**part) => part.clone(),
        ("findstring", [part, text]) if is_known(part) && is_known(text) => Text::default(),
        ("addprefix", [prefix, words]) => each(words, |word| format!("{}{word}", &**prefix)),
        ("addsuffix", [suffix, words]) => each(words, |word| format!("{word}{}", &**suffix)),
        ("notdir", [words]) => each(words, |word| file(base_name(word))),
        ("dir", [words]) => each(words, |word| match &word[..word.len() - base_name(word).len()] {
            "" => "./".into(),
            folder => folder.into(),
        }),
        ("basename", [words]) => {
            each(words, |word| word.rsplit_once('.').map_or(word, |(stem, _)| stem).into())
        }
        ("abspath" | "realpath", [words]) => each(words, file),
        ("firstword", [words]) => words.words().next().unwrap_or_default(),
        ("lastword", [words]) => words.words().last().unwrap_or_default(),
        ("word", [number, words]) if is_known(words) => words
            .words()
            .nth(number.trim().parse::<usize>().ok()?.checked_sub(1)?)
            .unwrap_or_default(),
        _ => return None,
    })
}
