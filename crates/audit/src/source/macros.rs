//! Macros, and their expansion in one world.

use std::rc::Rc;

use super::lex::{self, Origin, Token, arguments, spell, split};
use super::table::{Table, Unseen};
use crate::branches::{DEEPEST, Trial, Variables, World};

/// The steps that it takes to make a token.
const TOKEN_STEPS: usize = 16;

/// The tokens that one expansion may make. One that makes more takes all the fuel.
const MOST_TOKENS: usize = 1 << 15;

#[derive(Clone, Debug)]
pub struct Macro {
    /// The last is `__VA_ARGS__`, or takes its role, if there are more arguments.
    pub parameters: Option<Rc<[Rc<str>]>>,
    pub body: Rc<[Token]>,
    /// None if a command defines it.
    pub origin: Option<Rc<Origin>>,
    /// Whether it is only a default. It is expanded, but decides no condition.
    pub is_default: bool,
}

impl Macro {
    /// Of the tokens after `#define`.
    pub fn define(tokens: &[Token]) -> Option<(Rc<str>, Macro)> {
        let (name, rest) = tokens.split_first()?;
        let list = arguments(rest).filter(|_| !rest[0].spaced);
        let parameter = |tokens: &[Token]| match tokens.first()? {
            dots if dots.is("...") => Some("__VA_ARGS__".into()),
            name => Some(name.text.clone()),
        };
        let parameters =
            list.map(|(list, _)| split(list, ",").into_iter().filter_map(parameter).collect());
        let body = list.map_or(rest, |(_, body)| body).into();
        Some((name.text.clone(), Macro { parameters, body, origin: None, is_default: false }))
    }

    /// A token of its body, as an expansion makes it.
    fn stamp(&self, token: &Token) -> Token {
        Token { origin: self.origin.clone(), ..token.clone() }
    }

    /// What tells it from the other definitions of its name. Each pragma counts by itself.
    fn identity(&self) -> String {
        match &self.origin {
            Some(origin) if self.body.iter().any(|token| token.is("_Pragma")) => {
                format!("that of line {}: {}", origin.line, spell(&self.body))
            }
            _ => spell(&self.body),
        }
    }
}

/// Which definitions count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// In code and pragmas: each that is possible, in a world of its own.
    Code,
    /// In a condition of the source: those that are certain in the world.
    Source,
    /// In a condition of a header: those that are certain in all worlds.
    Header,
}

pub struct Macros {
    /// What the source itself has set, in each world. None after `#undef`.
    own: Variables<Option<Macro>>,
    /// What the command, the source and its headers have set.
    pub table: Table,
}

/// An expansion that is under way.
struct Expansion<'a, 'b> {
    macros: &'a Macros,
    view: View,
    trial: &'a mut Trial<'b>,
    /// The macros that are being expanded, and so are not expanded again.
    open: Vec<Rc<str>>,
}

impl Macros {
    pub fn new(unseen: Unseen) -> Macros {
        Macros { own: Variables::default(), table: Table::new(unseen) }
    }

    pub fn set(&mut self, name: &Rc<str>, worlds: &[World], definition: Option<Macro>) {
        worlds.iter().for_each(|world| self.own.set(name, world.clone(), definition.clone()));
        self.table.set(name, definition);
    }

    pub fn set_in_header(&mut self, name: &Rc<str>, definition: Option<Macro>) {
        self.own.forget(name);
        self.table.set(name, definition);
    }

    /// Whether nothing in sight defines it, although something may.
    pub fn is_unheard_of(&self, name: &str) -> bool {
        self.table.is_defined(name).is_none() && self.table.possible(name).next().is_none()
    }

    pub fn is_defined(&self, name: &str, view: View, trial: &mut Trial) -> Option<bool> {
        self.own(name, view, trial).map(Option::is_some).or_else(|| self.table.is_defined(name))
    }

    fn own(&self, name: &str, view: View, trial: &mut Trial) -> Option<&Option<Macro>> {
        (view != View::Header).then(|| self.own.get(name, trial))?
    }

    fn get(&self, name: &str, view: View, trial: &mut Trial) -> Option<&Macro> {
        let own = self.own(name, view, trial).map(Option::as_ref);
        if view != View::Code {
            return own.unwrap_or_else(|| self.table.certain(name)).filter(|it| !it.is_default);
        }
        own.unwrap_or_else(|| {
            let of_another_world = |one: &Macro| {
                self.own.all(name).flatten().any(|own| Rc::ptr_eq(&own.body, &one.body))
            };
            let possible = self.table.possible(name).filter(|one| !of_another_world(one));
            let possible: Vec<&Macro> = possible.collect();
            let (last, others) = possible.split_last()?;
            let subject = format!("a header's {name}");
            let mut others = others.iter().filter(|other| !Rc::ptr_eq(&other.body, &last.body));
            Some(*others.find(|other| trial.equals(&subject, &other.identity())).unwrap_or(last))
        })
    }

    /// All the tokens that come of a macro have the line of its use.
    pub fn expand(&self, tokens: &[Token], trial: &mut Trial) -> Vec<Token> {
        self.expand_as(tokens, View::Code, trial)
    }

    pub fn expand_as(&self, tokens: &[Token], view: View, trial: &mut Trial) -> Vec<Token> {
        let mut out = Vec::new();
        Expansion { macros: self, view, trial, open: Vec::new() }.expand_into(tokens, &mut out);
        out
    }
}

impl Expansion<'_, '_> {
    fn expand_into(&mut self, mut tokens: &[Token], out: &mut Vec<Token>) {
        while let Some((token, rest)) =
            tokens.split_first().filter(|_| self.trial.spend(TOKEN_STEPS))
        {
            tokens = rest;
            let free =
                token.is_name() && self.open.len() < DEEPEST && !self.open.contains(&token.text);
            let found = free.then(|| self.macros.get(&token.text, self.view, self.trial)).flatten();
            let list =
                found.and_then(|found| found.parameters.as_ref().and_then(|_| arguments(rest)));
            let listed = list.map_or(0, |(list, _)| list.len());
            self.trial.spend(if out.len() < MOST_TOKENS {
                TOKEN_STEPS * listed
            } else {
                usize::MAX
            });
            let body = match (found, list) {
                (Some(found), _) if found.parameters.is_none() => {
                    found.body.iter().map(|token| found.stamp(token)).collect()
                }
                (Some(found), Some((list, after))) => {
                    tokens = after;
                    self.substitute(found, list)
                }
                _ => {
                    out.push(token.clone());
                    continue;
                }
            };
            let start = out.len();
            self.open.push(token.text.clone());
            self.expand_into(&body, out);
            self.open.pop();
            out[start..].iter_mut().for_each(|new| new.line = token.line);
            if let Some(first) = out.get_mut(start) {
                first.spaced = token.spaced;
            }
        }
    }

    fn substitute(&mut self, found: &Macro, list: &[Token]) -> Vec<Token> {
        let (parameters, given) =
            (found.parameters.as_deref().unwrap_or_default(), split(list, ","));
        let argument = |token: &Token| {
            let at = parameters.iter().position(|name| *name == token.text)?;
            let start: usize = given.iter().take(at).map(|one| one.len() + 1).sum();
            if at + 1 == parameters.len() { list.get(start..) } else { given.get(at).copied() }
                .or(Some(&[]))
        };
        let mut out: Vec<Token> = Vec::new();
        for (at, token) in found.body.iter().enumerate() {
            let before = at.checked_sub(1).map_or("", |at| &*found.body[at].text);
            let pasted = before == "##" || found.body.get(at + 1).is_some_and(|next| next.is("##"));
            let mut new = Vec::new();
            match argument(token) {
                _ if token.is("#") || token.is("##") => continue,
                Some(raw) if before == "#" => {
                    let text = spell(raw).replace('\\', "\\\\").replace('"', "\\\"");
                    let (text, quoted) = (format!("\"{text}\"").into(), Some(raw.to_vec().into()));
                    new.push(Token { text, quoted, ..found.stamp(token) });
                }
                Some(raw) if pasted => new.extend_from_slice(raw),
                Some(raw) => {
                    self.open.push("".into());
                    self.expand_into(raw, &mut new);
                    self.open.pop();
                }
                None => new.push(found.stamp(token)),
            }
            if let Some(first) = new.first_mut() {
                first.spaced = token.spaced;
            }
            if let Some(left) = out.pop_if(|_| before == "##" && !new.is_empty()) {
                let mut joined = lex::tokens(&format!("{}{}", left.text, new[0].text), left.line);
                if let Some(first) = joined.first_mut() {
                    (first.spaced, first.origin) = (left.spaced, left.origin);
                }
                new.splice(..1, joined);
            }
            if !self.trial.spend(new.iter().map(|token| TOKEN_STEPS + token.text.len()).sum()) {
                break;
            }
            out.append(&mut new);
        }
        out
    }
}
