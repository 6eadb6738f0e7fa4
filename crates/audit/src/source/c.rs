//! C, C++, CUDA, HIP and OpenCL: where pragmas, attributes and calls stand among the tokens.

use std::rc::Rc;

use foldhash::HashMap;

use super::declarations::c::Declarations;
use super::judge::Judge;
use super::lex::{self, Token, arguments, group, nesting};
use super::macros::Macros;
use super::preprocess::Preprocessor;
use super::{Chunk, chunks};
use crate::branches::DEEPEST;
use crate::text::among;

/// Words that open a directive in the midst of code.
const OPENERS: [&str; 4] = ["_Pragma", "__pragma", "__attribute__", "__attribute"];

pub fn read<'a>(judge: &mut Judge<'a>, preprocessor: &mut Preprocessor<'a>, tokens: &[Token]) {
    let (mut telling, mut declarations) = (HashMap::default(), Declarations::default());
    for chunk in chunks(tokens) {
        match chunk {
            Chunk::Directive([name, pragma @ ..], _) if name.is("pragma") => {
                judge.pragma_in(preprocessor, pragma, name.line);
            }
            Chunk::Directive(directive, next) => {
                if directive.first().is_some_and(|name| among("define include", &name.text)) {
                    telling = HashMap::default();
                }
                preprocessor.directive(directive, next);
            }
            Chunk::Code(code) if preprocessor.is_live() => {
                Scan { judge, preprocessor, telling: &mut telling }.code(code, &mut declarations);
            }
            Chunk::Code(_) => {}
        }
    }
}

struct Scan<'a, 'b> {
    judge: &'a mut Judge<'b>,
    preprocessor: &'a mut Preprocessor<'b>,
    /// For each macro that has been met, whether it can expand to a directive. No other is expanded.
    telling: &'a mut HashMap<Rc<str>, bool>,
}

impl Scan<'_, '_> {
    fn code(&mut self, tokens: &[Token], declarations: &mut Declarations) {
        let mut at = 0;
        while let Some(token) = tokens.get(at).filter(|_| !self.preprocessor.branches.exhausted()) {
            declarations.step(&mut self.preprocessor.types, tokens, at);
            let rest = &tokens[at + 1..];
            let opens = (token.is("[") && rest.first().is_some_and(|next| next.is("[")))
                || (token.is_name()
                    && is_telling(&self.preprocessor.macros, self.telling, token, 0));
            at += 1;
            if token.is("{") || token.is(";") {
                self.judge.end_declaration();
            } else if opens
                && !(at > 1 && tokens[at - 2].is("void") && Judge::knows_call(&token.text))
            {
                let after = if token.is("[") { group(&tokens[at - 1..]) } else { arguments(rest) };
                let end = tokens.len() - after.map_or(rest.len(), |(_, after)| after.len());
                // A bracket that is not closed has been searched for all the same.
                let unclosed =
                    after.is_none() && rest.first().is_some_and(|next| nesting(next) > 0);
                self.preprocessor.branches.spend(usize::from(unclosed) * lex::LONGEST_GROUP);
                self.expand(&tokens[at - 1..end]);
                (at..end)
                    .for_each(|at| declarations.step(&mut self.preprocessor.types, tokens, at));
                at = end;
            }
        }
    }

    /// Judges a name with its arguments, or an attribute, in each world.
    fn expand(&mut self, tokens: &[Token]) {
        let Preprocessor { branches, macros, .. } = &mut *self.preprocessor;
        let (around, expansions) =
            (branches.active.clone(), branches.explore(|trial| macros.expand(tokens, trial)));
        let is_pragma = |token: &Token| token.is("_Pragma") || token.is("__pragma");
        if !expansions.complete && expansions.cases.iter().any(|(_, all)| all.iter().any(is_pragma))
        {
            self.judge.too_many_conditions(&tokens[0].text, tokens[0].line);
        }
        for (world, tokens) in expansions.cases {
            self.judge.enter(&world, &around);
            self.preprocessor.branches.active = vec![world.clone()];
            let mut rest = &tokens[..];
            while let Some((token, after)) = rest.split_first() {
                rest = after;
                let opens = token.is("[") && after.first().is_some_and(|next| next.is("["));
                if !opens && !OPENERS.contains(&&*token.text) && !Judge::knows_name(&token.text) {
                    continue;
                }
                let whole = if opens {
                    group(&tokens[tokens.len() - after.len() - 1..])
                } else {
                    arguments(after)
                };
                let inner = whole.map(|(inner, _)| inner);
                if !self.preprocessor.branches.spend(inner.unwrap_or(after).len()) {
                    break;
                }
                match (&*token.text, inner) {
                    ("_Pragma", Some([string])) => {
                        self.judge.pragma_in(self.preprocessor, &string.pragma(), token.line);
                    }
                    ("__pragma", Some(pragma)) => {
                        self.judge.pragma_in(self.preprocessor, pragma, token.line)
                    }
                    ("__attribute__" | "__attribute" | "[", Some(inner)) => {
                        group(inner)
                            .iter()
                            .for_each(|(list, _)| self.judge.attributes(self.preprocessor, list));
                    }
                    _ if token.is_name() => self.judge.name(token, inner),
                    _ => {}
                }
            }
        }
        self.preprocessor.branches.active = around;
    }
}

fn is_telling(
    macros: &Macros,
    known: &mut HashMap<Rc<str>, bool>,
    name: &Token,
    depth: usize,
) -> bool {
    if let Some(telling) = known.get(&name.text) {
        return *telling;
    }
    // A macro that comes back to itself gains nothing by that.
    known.insert(name.text.clone(), false);
    let mut inside = |body: &[Token]| {
        body.windows(2).any(|pair| pair[0].is("[") && pair[1].is("["))
            || body
                .iter()
                .any(|token| token.is_name() && is_telling(macros, known, token, depth + 1))
    };
    let telling = OPENERS.contains(&&*name.text)
        || Judge::knows_name(&name.text)
        || (depth < DEEPEST
            && macros.table.possible(&name.text).any(|definition| inside(&definition.body)));
    known.insert(name.text.clone(), telling);
    telling
}
