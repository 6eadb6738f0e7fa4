//! The syntax of an einsum string.

use std::collections::BTreeSet;

use super::labels::LETTERS;
use super::{Einsum, Term};
use crate::error::{Error, Result, Span};
use crate::limits;
use crate::sizes::check_rank;

const FORM: &str = "an einsum looks like `ik,kj->ij`: letters, `...`, commas and one `->`";

impl Einsum {
    pub fn parse(text: &str) -> Result<Einsum> {
        let arrow = text.find("->");
        let mut operands: Vec<Term> = Vec::new();
        let mut start = 0;
        for part in text[..arrow.unwrap_or(text.len())].split(',') {
            let span = Span { start, end: start + part.len() };
            if operands.len() == limits::PARAMETERS {
                let message = format!("more operands than the limit of {}", limits::PARAMETERS);
                return Err(Error::at(span, message).with_hint("contract them in two steps"));
            }
            operands.push(term(text, span)?);
            start = span.end + 1;
        }
        let letters: BTreeSet<char> = operands.iter().flat_map(|it| it.letters.clone()).collect();
        if letters.len() > LETTERS {
            let message = format!("more letters than the limit of {LETTERS}");
            return Err(Error::new(message).with_hint("contract the operands in two steps"));
        }
        let result = match arrow {
            Some(arrow) => explicit(text, Span { start: arrow + 2, end: text.len() }, &operands)?,
            None => implicit(Span { start: 0, end: text.len() }, &operands),
        };
        Ok(Einsum { operands, result })
    }
}

/// opt_einsum counts up from `À` when it has used the ASCII letters, and skips no signs or accents.
fn is_letter(c: char) -> bool {
    const GENERAL_PUNCTUATION: char = '\u{2000}';
    c.is_alphabetic() || (('À'..GENERAL_PUNCTUATION).contains(&c) && !c.is_whitespace())
}

fn term(text: &str, span: Span) -> Result<Term> {
    let mut term = Term { letters: Vec::new(), ellipsis: None, span };
    let mut at = span.start;
    while let Some(c) = text[at..span.end].chars().next() {
        let dots = text[at..span.end].starts_with("...");
        let here = Span { start: at, end: at + if dots { 3 } else { c.len_utf8() } };
        let fault = |message: &str| Err(Error::at(here, message).with_hint(FORM));
        match c {
            _ if is_letter(c) => term.letters.push(c),
            _ if c.is_whitespace() => {}
            '.' if !dots => return fault("this `.` is not part of a `...`"),
            '.' if term.ellipsis.is_some() => return fault("an array can have only one `...`"),
            '.' => term.ellipsis = Some(term.letters.len()),
            _ => return fault(&format!("`{}` is not a subscript", c.escape_debug())),
        }
        at = here.end;
    }
    check_rank(term.letters.len()).map_err(|error| error.or_at(span))?;
    Ok(term)
}

fn explicit(text: &str, span: Span, operands: &[Term]) -> Result<Term> {
    let result = term(text, span)?;
    let letters = text[span.start..].char_indices().filter(|(_, c)| is_letter(*c));
    for (count, (at, letter)) in letters.enumerate() {
        let here = Span { start: span.start + at, end: span.start + at + letter.len_utf8() };
        if result.letters[..count].contains(&letter) {
            return Err(Error::at(here, format!("`{letter}` is in the output twice"))
                .with_hint("to write a diagonal, use a kernel with `where(i == j, …)`"));
        }
        if !operands.iter().any(|operand| operand.letters.contains(&letter)) {
            return Err(Error::at(here, format!("`{letter}` is in the output, but in no operand"))
                .with_hint("every letter after `->` must stand before it too"));
        }
    }
    Ok(result)
}

/// `...`, and then the letters that occur once, in the order of their code points.
fn implicit(span: Span, operands: &[Term]) -> Term {
    let all = || operands.iter().flat_map(|operand| &operand.letters);
    let mut sorted: Vec<char> = all().copied().collect();
    sorted.sort_unstable();
    let letters =
        sorted.chunk_by(char::eq).filter(|run| run.len() == 1).map(|run| run[0]).collect();
    Term {
        letters,
        ellipsis: operands.iter().find_map(|operand| operand.ellipsis.and(Some(0))),
        span,
    }
}
