//! Whether a directive is written in a macro or at its use, and so where its finding points.

use std::rc::Rc;

use super::lex::{self, Origin, Token};
use crate::ledger::{Hit, Ledger};
use crate::text::{Place, among};

/// Words that only introduce a directive, and that a wrapper such as `OMP(…)` supplies.
const INTRODUCTIONS: &str = "pragma omp acc GCC clang";

/// Words that decide a verdict wherever they stand in a directive.
const DECISIVE: &str = "static dynamic guided auto runtime simd";

/// Moves a finding on these tokens to the macro that holds all its telling words, if one does.
pub fn trace(ledger: &mut Ledger, hit: Hit, tokens: &[Token]) -> Hit {
    let Some(origin) = origin(&hit.directive, tokens) else { return hit };
    let file = match &origin.file {
        None => hit.place.file,
        Some(path) => {
            let is_new = !ledger.has_opened(path);
            let Ok((file, content)) = ledger.open(path) else { return hit };
            if is_new {
                ledger.consulted.insert(file);
                lex::lex(&content, 1, |text, line| ledger.comment(text, Place { file, line }));
            }
            file
        }
    };
    hit.in_macro(&origin.name, Place { file, line: origin.line }, origin.guard.clone())
}

fn origin<'a>(directive: &str, tokens: &'a [Token]) -> Option<&'a Rc<Origin>> {
    let first = tokens.first().filter(|_| tokens.iter().any(|token| token.origin.is_some()))?;
    let words = directive.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mut words = words.filter(|word| !word.is_empty() && !among(INTRODUCTIONS, word));
    let token = |word: &str| tokens.iter().find(|token| token.is(word));
    let head = words.next().and_then(token).unwrap_or(first);
    let mut decisive = words.filter(|word| among(DECISIVE, word)).filter_map(token);
    head.origin.as_ref().filter(|_| decisive.all(|token| token.origin.is_some()))
}
