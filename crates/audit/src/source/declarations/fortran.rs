//! Declarations of Fortran: its units, their types, and the types that first letters imply.

use std::rc::Rc;

use foldhash::HashMap;

use crate::source::lex::{self, Token, arguments, split};
use crate::source::preprocess::Preprocessor;
use crate::source::types::{Kind, Scope, Type, Types, built_in, letter};
use crate::text::among;

const EXACT: &str = "integer logical";
const INEXACT: &str = "real double doubleprecision complex doublecomplex";

/// The units that a statement `end` closes.
const UNITS: &str = "subroutine function program module submodule block blockdata type";

/// The other words that start a statement which matters.
const STARTS: &str = "recursive pure impure elemental attributes character class implicit use \
    include associate";

/// Words that may stand before `::` in a statement that gives no type.
const ATTRIBUTES: &str = "save dimension allocatable pointer target intent optional value volatile \
    public private protected external intrinsic contiguous attributes import allocate";

/// The letters `i` to `n`.
const INTEGER_LETTERS: u32 = 0b11_1111 << 8;

#[derive(Default)]
pub struct Declarations {
    /// For each open unit, its name if it is a module.
    units: Vec<Option<Rc<str>>>,
    /// Those of this file.
    modules: HashMap<Rc<str>, Scope>,
}

impl Declarations {
    /// Takes a statement without its strings and its comment.
    pub fn statement(&mut self, preprocessor: &mut Preprocessor, text: &str) {
        let text = text.trim_start_matches(|c: char| c.is_ascii_digit() || c.is_whitespace());
        let first = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
        let word = first.to_ascii_lowercase();
        let is_macro = preprocessor.macros.table.possible(first).next().is_some();
        let of = match built_in(first) {
            _ if among(EXACT, &word) => Some(Type::Is(Kind::Exact)),
            _ if among(INEXACT, &word) => Some(Type::Is(Kind::Inexact)),
            Some(kind) if !is_macro => Some(Type::Is(kind)),
            _ => is_macro.then(|| Type::Named(first.into())),
        };
        let matters = word.starts_with("end") || among(UNITS, &word) || among(STARTS, &word);
        if of.is_none() && !matters && !text.contains("::") {
            return;
        }
        let tokens = lex::tokens(&text.to_ascii_lowercase(), 0);
        let words = outside(&tokens);
        let words: Vec<&str> = words.iter().map(|token| &*token.text).collect();
        if words.get(1) == Some(&"%")
            || (words.contains(&"=") && !words.contains(&"::") && word != "use")
        {
            return;
        }
        let types = &mut preprocessor.types;
        match words[..] {
            ["end"] => self.end(types),
            ["end", unit, ..] if among(UNITS, unit) => self.end(types),
            [end, ..] if end.starts_with("end") => {
                if among(UNITS, &end["end".len()..]) {
                    self.end(types);
                }
            }
            ["implicit", ..] => implicit(types, &tokens[1..]),
            ["use", ..] if preprocessor.branches.exhausted() => {}
            ["use", ..] => {
                let work = self.import(types, &tokens[1..]);
                preprocessor.branches.spend(work);
            }
            ["include" | "associate", ..] => types.innermost().opaque = true,
            ["module", "procedure", ..] | ["type" | "class", "is" | "default", ..] => {}
            _ if words.windows(2).any(|pair| among("function subroutine", pair[0])) => {
                self.start(types, None);
                // A function's result has the type that stands before it.
                let results = tokens.windows(3).filter_map(|three| match three {
                    [word, name, _] if word.is("function") => Some(name),
                    [word, _, name] if word.is("result") => Some(name),
                    _ => None,
                });
                let typed = words.iter().any(|word| among(INEXACT, word)) || of.is_some();
                for name in results.filter(|_| typed) {
                    types.innermost().declare(&name.text, of.clone().unwrap_or(Type::UNKNOWN));
                }
            }
            ["module", name] => self.start(types, Some(name.into())),
            ["type", ..] if arguments(&tokens[1..]).is_some() => declare(types, &tokens, None),
            [unit, ..] if among(UNITS, unit) => self.start(types, None),
            [first, ..] if among(ATTRIBUTES, first) => {}
            _ => declare(types, &tokens, of),
        }
    }

    fn start(&mut self, types: &mut Types, module: Option<Rc<str>>) {
        let mut scope = Scope::default();
        scope.implicit = self.units.is_empty().then_some(INTEGER_LETTERS);
        self.units.push(module);
        types.enter(scope);
    }

    fn end(&mut self, types: &mut Types) {
        let module = self.units.pop().flatten();
        self.modules
            .extend(module.zip(types.leave()).map(|(name, scope)| (name, scope.into_module())));
    }

    /// Of the tokens after `use`. Returns the steps that it took.
    fn import(&self, types: &mut Types, tokens: &[Token]) -> usize {
        let tokens = split(tokens, "::").pop().unwrap_or_default();
        let only = tokens.iter().position(|token| token.is(":"));
        let list = split(tokens.get(only.unwrap_or(1) + 1..).unwrap_or_default(), ",");
        let scope = types.innermost();
        let Some(module) = tokens.first().and_then(|name| self.modules.get(&name.text)) else {
            let names = list.iter().filter_map(|item| item.first());
            names.for_each(|name| scope.declare(&name.text, Type::UNKNOWN));
            scope.opaque |= only.is_none() && !tokens.iter().any(|name| name.is("omp_lib"));
            return 0;
        };
        scope.opaque |= module.opaque;
        let listed = list.iter().filter_map(|item| Some([&item.first()?.text, &item.last()?.text]));
        scope.import(module, &Vec::from_iter(listed), only.is_some())
    }
}

/// The tokens that are outside all parentheses.
fn outside(mut tokens: &[Token]) -> Vec<&Token> {
    let mut outside = Vec::new();
    while let Some((token, rest)) = tokens.split_first() {
        outside.push(token);
        tokens = arguments(rest).map_or(rest, |(_, rest)| rest);
    }
    outside
}

/// `integer(8), save :: a, b(3) = 0`, or `real*8 a, b`.
fn declare(types: &mut Types, tokens: &[Token], of: Option<Type>) {
    let parts = split(tokens, "::");
    for (at, item) in split(parts[parts.len() - 1], ",").into_iter().enumerate() {
        let mut names = outside(item).into_iter().skip(usize::from(at == 0 && parts.len() == 1));
        if let Some(name) = names.find(|it| it.is_name() && !among("precision complex", &it.text)) {
            types.innermost().declare(&name.text, of.clone().unwrap_or(Type::UNKNOWN));
        }
    }
}

/// Of the tokens after `implicit`: `none`, or `real*8 (a-h, o-z), integer (i-n)`.
fn implicit(types: &mut Types, tokens: &[Token]) {
    let letters = types.innermost().implicit.get_or_insert(0);
    for item in split(tokens, ",") {
        let Some(kind) = item.first() else { continue };
        let start = item.iter().rposition(|token| token.is("(")).filter(|_| !kind.is("none"));
        let Some((ranges, _)) = start.and_then(|start| arguments(&item[start..])) else {
            *letters = 0;
            continue;
        };
        for range in split(ranges, ",") {
            let ends = [range.first(), range.last()].map(|end| letter(&end?.text));
            let [Some(from), Some(to)] = ends else { continue };
            let bits: u32 = (from..=to).map(|bit| 1 << bit).sum();
            *letters = if among(EXACT, &kind.text) { *letters | bits } else { *letters & !bits };
        }
    }
}
