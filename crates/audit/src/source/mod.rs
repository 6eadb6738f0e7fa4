//! Sources in C, its kin and Fortran. Each reader finds the live pragmas, attributes and calls, and a
//! [`Judge`] gives the verdicts.

mod c;
mod clauses;
mod condition;
mod declarations;
mod fortran;
mod headers;
mod include;
mod judge;
mod lex;
mod macros;
mod openacc;
mod openmp;
mod origin;
mod preprocess;
mod table;
mod types;

use std::path::Path;

pub use headers::Headers;
use include::Includer;
use judge::Judge;
use lex::Token;
use preprocess::Preprocessor;

use crate::facts::Build;
use crate::ledger::Ledger;
use crate::text::Place;
use crate::{Language, files, language};

/// Reads a source once for each way in which it is compiled.
pub fn read(
    ledger: &mut Ledger,
    headers: &mut Headers,
    path: &Path,
    (file, content): (u32, &str),
    language: Language,
) {
    ledger.consulted.remove(&file);
    let tokens = match language {
        Language::C => {
            lex::lex(content, 1, |text, line| ledger.comment(text, Place { file, line }))
        }
        _ => Vec::new(),
    };
    let mut builds = ledger.facts.builds.remove(&files::absolute(path)).unwrap_or_default();
    let compiled = !builds.is_empty() || !language::is_header(path);
    if builds.is_empty() {
        builds.push((Build::default(), Place::default()));
    }
    for (build, command) in builds {
        let form = (language != Language::C).then(|| fortran::Form::of(path, language, &build));
        // The user's settings come last, and so win.
        let settings = build.preamble.macros.iter().chain(&ledger.options.macros);
        let settings = settings.filter(|_| form.is_none_or(|form| form.preprocessed));
        let includer = Includer::new(headers, path, &build, compiled);
        let mut preprocessor =
            Preprocessor::new(content.len(), includer, settings, build.preamble.complete);
        let mut judge = Judge::new(ledger, file, &build, command);
        match form {
            Some(form) => fortran::read(&mut judge, &mut preprocessor, content, form),
            None => c::read(&mut judge, &mut preprocessor, &tokens),
        }
        let exhausted = preprocessor.branches.exhausted();
        judge.finish();
        if exhausted {
            ledger.gave_up(file);
        }
    }
}

enum Chunk<'a> {
    /// A line without its `#`, and all the tokens after it.
    Directive(&'a [Token], &'a [Token]),
    Code(&'a [Token]),
}

fn chunks(mut tokens: &[Token]) -> impl Iterator<Item = Chunk<'_>> {
    std::iter::from_fn(move || {
        let (first, rest) = tokens.split_first()?;
        let ends = |token: &Token| token.first && (first.is("#") || token.is("#"));
        let (chunk, after) =
            tokens.split_at(rest.iter().position(ends).map_or(tokens.len(), |at| at + 1));
        tokens = after;
        Some(if first.is("#") { Chunk::Directive(&chunk[1..], after) } else { Chunk::Code(chunk) })
    })
}
