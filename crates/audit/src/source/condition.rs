//! The value of the condition of an `#if`, as far as it is known.

use super::lex::{Token, arguments, spell};
use super::macros::{Macros, View};
use crate::branches::{DEEPEST, Trial};
use crate::text::among;

/// Binary operators, from the loosest.
const PRECEDENCE: [&str; 10] =
    ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"];

/// Words that tell the macro of a guard from one that is given a default.
const GUARD_WORDS: &str = "H HH HPP HXX CUH INCLUDED";

pub enum Condition {
    /// Whether a macro is defined, or with false whether it is not.
    Defined(Token, bool),
    Expression(Vec<Token>),
}

impl Condition {
    /// Of the tokens after `#if`, `#ifdef`, `#elif` and their kin, which is the `keyword`.
    pub fn new(keyword: &str, tokens: &[Token]) -> Condition {
        let negated = tokens.first().is_some_and(|first| first.is("!"));
        let lone = match &tokens[usize::from(negated)..] {
            [name, ..] if keyword.ends_with("def") => Some((name, !keyword.ends_with("ndef"))),
            [defined, rest @ ..] if defined.is("defined") => {
                operand(rest).filter(|(_, rest)| rest.is_empty()).map(|(name, _)| (name, !negated))
            }
            _ => None,
        };
        lone.map_or_else(
            || Condition::Expression(tokens.to_vec()),
            |(name, wanted)| Condition::Defined(name.clone(), wanted),
        )
    }

    pub fn holds(&self, macros: &Macros, view: View, trial: &mut Trial) -> Option<bool> {
        let mut tokens = match self {
            Condition::Defined(name, wanted) => {
                return Some(macros.is_defined(&name.text, view, trial)? == *wanted);
            }
            Condition::Expression(tokens) => &tokens[..],
        };
        let mut plain = Vec::new();
        while let Some((token, rest)) = tokens.split_first() {
            let (name, rest) = match token.is("defined").then(|| operand(rest)).flatten() {
                Some((name, rest)) => (Some(name), rest),
                None => (None, rest),
            };
            let known = name.and_then(|name| macros.is_defined(&name.text, view, trial));
            plain.push(known.map_or(token.clone(), |defined| number(token, defined)));
            tokens = rest;
        }
        let mut plain = macros.expand_as(&plain, view, trial);
        for token in plain.iter_mut().filter(|token| token.is_name() && !token.is("defined")) {
            if token.is("true") || token.is("false") {
                *token = number(token, token.is("true"));
            } else if macros.is_defined(&token.text, view, trial) == Some(false) {
                *token = number(token, false);
            }
        }
        // An expansion that ran out of fuel is cut short.
        Expression(&plain).binary(0, 0).filter(|_| trial.spend(0)).map(|value| value != 0)
    }

    /// The question that decides it, and the answer on which it holds.
    pub fn question(&self) -> (String, bool) {
        match self {
            Condition::Defined(name, wanted) => (format!("defined({})", name.text), *wanted),
            Condition::Expression(tokens) => (format!("({})", spell(tokens)), true),
        }
    }

    /// The macro that it asks to be undefined, if the `next` tokens then define it: a header's
    /// guard, or a default.
    pub fn guarded(&self, next: &[Token]) -> Option<&Token> {
        let (Condition::Defined(name, false), [hash, define, same, ..]) = (self, next) else {
            return None;
        };
        (hash.is("#") && define.is("define") && same.text == name.text).then_some(name)
    }

    /// Whether that macro is empty, or is named like a guard.
    pub fn is_guard(&self, next: &[Token]) -> bool {
        self.guarded(next).is_some_and(|name| {
            next.get(3).is_none_or(|body| body.first)
                || name.text.split('_').any(|word| among(GUARD_WORDS, word))
        })
    }
}

fn number(token: &Token, value: bool) -> Token {
    Token { text: u8::from(value).to_string().into(), ..token.clone() }
}

/// The name after `defined`, and what follows it.
fn operand(tokens: &[Token]) -> Option<(&Token, &[Token])> {
    match arguments(tokens) {
        Some((inner, rest)) => Some((inner.first()?, rest)),
        None => tokens.split_first(),
    }
}

/// The tokens that are left of an integer expression. A value is None if it is not known.
struct Expression<'a>(&'a [Token]);

impl Expression<'_> {
    fn binary(&mut self, level: usize, depth: usize) -> Option<i64> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.unary(depth) };
        let mut left = self.binary(level + 1, depth);
        while let Some((operator, rest)) =
            self.0.split_first().filter(|(next, _)| among(operators, &next.text))
        {
            self.0 = rest;
            left = apply(&operator.text, left, self.binary(level + 1, depth));
        }
        left.filter(|_| level > 0 || self.0.is_empty())
    }

    fn unary(&mut self, depth: usize) -> Option<i64> {
        let (token, rest) = self.0.split_first().filter(|_| depth < DEEPEST)?;
        if let Some((inner, rest)) = arguments(self.0) {
            self.0 = rest;
            return Expression(inner).binary(0, depth + 1);
        }
        // What is not known may have arguments, as `__has_include` does.
        self.0 = arguments(rest).filter(|_| token.is_name()).map_or(rest, |(_, rest)| rest);
        match &*token.text {
            "!" => self.unary(depth + 1).map(|value| i64::from(value == 0)),
            "-" => self.unary(depth + 1)?.checked_neg(),
            number => match number.to_ascii_lowercase().trim_end_matches(['u', 'l']) {
                hex if hex.starts_with("0x") => i64::from_str_radix(&hex[2..], 16).ok(),
                octal if octal.starts_with('0') => i64::from_str_radix(octal, 8).ok(),
                decimal => decimal.parse().ok(),
            },
        }
    }
}

fn apply(operator: &str, left: Option<i64>, right: Option<i64>) -> Option<i64> {
    let truth = [left, right].map(|side| side.map(|value| value != 0));
    let holds = match operator {
        "&&" if truth.contains(&Some(false)) => false,
        "||" if truth.contains(&Some(true)) => true,
        "&&" | "||" => truth[0]? & truth[1]?,
        "==" => left? == right?,
        "!=" => left? != right?,
        "<" => left? < right?,
        ">" => left? > right?,
        "<=" => left? <= right?,
        ">=" => left? >= right?,
        "|" => return Some(left? | right?),
        "^" => return Some(left? ^ right?),
        "&" => return Some(left? & right?),
        "<<" => return left?.checked_shl(right?.try_into().ok()?),
        ">>" => return left?.checked_shr(right?.try_into().ok()?),
        "+" => return left?.checked_add(right?),
        "-" => return left?.checked_sub(right?),
        "*" => return left?.checked_mul(right?),
        "/" => return left?.checked_div(right?),
        _ => return left?.checked_rem(right?),
    };
    Some(holds.into())
}
