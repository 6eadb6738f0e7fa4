//! Fortran, in free and in fixed form: its directives, its calls and the types of its variables.

use std::path::Path;

use super::declarations::fortran::Declarations;
use super::judge::Judge;
use super::lex::{self, Token, arguments};
use super::preprocess::Preprocessor;
use crate::Language;
use crate::branches::World;
use crate::facts::Build;
use crate::text::among;

/// Each sentinel, after its mark of a comment, with the word that starts its pragma in C.
const SENTINELS: [(&str, &str); 5] =
    [("$omp", "omp"), ("$acc", "acc"), ("dir$", ""), ("dec$", ""), ("gcc$", "GCC")];

/// In fixed form, the column that marks a continuation, and the last one of a statement.
const MARK_COLUMN: usize = 6;
const LAST_COLUMN: usize = 72;
const CARD_COLUMNS: usize = 80;

#[derive(Clone, Copy)]
pub struct Form {
    pub fixed: bool,
    pub preprocessed: bool,
}

impl Form {
    /// As the flags say, or else the name of the file.
    pub fn of(path: &Path, language: Language, build: &Build) -> Form {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let by_name = extension.starts_with(char::is_uppercase) || extension == "fpp";
        Form {
            fixed: build.fixed_form.unwrap_or(language == Language::FixedFortran),
            preprocessed: build.preprocessed.unwrap_or(by_name),
        }
    }
}

/// A line, or several that continue each other.
#[derive(Clone)]
struct Statement {
    /// None for code.
    sentinel: Option<&'static str>,
    text: String,
    line: u32,
    /// Whether it goes on in the next line, in free form, or whether it continues the last one.
    goes_on: bool,
    continues: bool,
}

impl Statement {
    /// Takes in the next line, or gives it back if it is a statement of its own.
    fn absorb(&mut self, next: Statement, form: Form) -> Option<Statement> {
        if self.sentinel != next.sentinel || !(self.goes_on || (form.fixed && next.continues)) {
            return Some(next);
        }
        self.text += if next.continues { "" } else { " " };
        self.text += &next.text;
        self.goes_on = next.goes_on;
        None
    }
}

struct Reader<'a, 'b> {
    judge: &'a mut Judge<'b>,
    preprocessor: &'a mut Preprocessor<'b>,
    form: Form,
    declarations: Declarations,
    /// The statement of code that is open.
    code: Option<Statement>,
    /// The lines of directives since the last code, each with the worlds in which it is read. A
    /// directive may go on past a conditional, so they are joined in each world.
    directives: Vec<(Vec<World>, Statement)>,
}

pub fn read<'a>(
    judge: &mut Judge<'a>,
    preprocessor: &mut Preprocessor<'a>,
    content: &str,
    form: Form,
) {
    judge.form = Some(form);
    let (declarations, code, directives) = Default::default();
    let mut reader = Reader { judge, preprocessor, form, declarations, code, directives };
    let mut lines = content.lines().zip(1..).peekable();
    while let Some((text, line)) = lines.next() {
        let marks_continuation = form.fixed && text.find('#') == Some(MARK_COLUMN - 1);
        if !text.trim_start().starts_with('#') || marks_continuation {
            reader.line(text, line);
        } else if form.preprocessed {
            let mut text = text.to_owned();
            while let Some((more, _)) = lines.next_if(|_| text.ends_with('\\')) {
                text = text + "\n" + more;
            }
            let next = lines.peek().map(|(next, _)| lex::tokens(next, line)).unwrap_or_default();
            reader.preprocess(lex::tokens(&text, line).get(1..).unwrap_or_default(), &next);
        }
    }
    reader.finish_code();
    reader.finish_directives();
}

impl Reader<'_, '_> {
    fn preprocess(&mut self, directive: &[Token], next: &[Token]) {
        if self.code.as_ref().is_some_and(|code| !code.goes_on) {
            self.finish_code();
        }
        if directive.first().is_some_and(|name| among("define undef include", &name.text)) {
            self.finish_directives();
        }
        self.preprocessor.directive(directive, next);
    }

    fn line(&mut self, text: &str, line: u32) {
        let (new, comment) =
            if self.form.fixed { fixed_line(text, line) } else { free_line(text, line) };
        self.judge.comment(comment, line);
        let Some(new) = new.filter(|_| self.preprocessor.is_live()) else { return };
        if new.sentinel.is_some() {
            self.finish_code();
            return self.directives.push((self.preprocessor.branches.active.clone(), new));
        }
        self.finish_directives();
        let own = match &mut self.code {
            Some(open) => open.absorb(new, self.form),
            None => Some(new),
        };
        if own.is_some() {
            self.finish_code();
            self.code = own;
        }
    }

    fn finish_directives(&mut self) {
        let (lines, form) = (std::mem::take(&mut self.directives), self.form);
        let Some((around, first)) = lines.first() else { return };
        let Preprocessor { branches, macros, .. } = &*self.preprocessor;
        let outcomes = branches.within(vec![World::default()]).explore(|trial| {
            let mut whole: Vec<Statement> = Vec::new();
            for (worlds, line) in &lines {
                if worlds.iter().any(|world| trial.is_in(world)) {
                    let own = whole.last_mut().map(|open| open.absorb(line.clone(), form));
                    whole.extend(own.unwrap_or_else(|| Some(line.clone())));
                }
            }
            let pragma = |Statement { sentinel, text, line, .. }| {
                let mut tokens = macros.expand(&lex::tokens(&format!(" {text}"), line), trial);
                tokens.iter_mut().for_each(|token| token.text = token.text.to_lowercase().into());
                ([lex::tokens(sentinel.unwrap_or(""), line), tokens].concat(), line)
            };
            whole.into_iter().map(pragma).collect::<Vec<_>>()
        });
        for (world, pragmas) in outcomes.cases {
            self.judge.enter(&world, around);
            pragmas
                .iter()
                .for_each(|(tokens, line)| self.judge.pragma(self.preprocessor, tokens, *line));
        }
        if !outcomes.complete {
            self.judge.too_many_conditions(first.text.trim(), first.line);
        }
    }

    fn finish_code(&mut self) {
        let Some(Statement { text, line, .. }) = self.code.take() else { return };
        text.split(';').for_each(|text| self.declarations.statement(self.preprocessor, text));
        let text = text.to_ascii_lowercase();
        if !text.contains("call") {
            return;
        }
        let tokens = lex::tokens(&text, line);
        let active = &self.preprocessor.branches.active;
        for at in (1..tokens.len()).filter(|at| tokens[at - 1].is("call")) {
            if Judge::knows_name(&tokens[at].text) {
                active.iter().take(1).for_each(|world| self.judge.enter(world, active));
                self.judge.name(&tokens[at], arguments(&tokens[at + 1..]).map(|(inner, _)| inner));
            }
        }
    }
}

/// The sentinel at the start of a comment's text, and what follows it.
fn sentinel(comment: &str) -> Option<(&'static str, &str)> {
    let (head, rest) = comment.split_at_checked(SENTINELS[0].0.len())?;
    SENTINELS
        .iter()
        .find(|(sentinel, _)| head.eq_ignore_ascii_case(sentinel))
        .map(|(_, word)| (*word, rest))
}

/// The text without strings, and its comment.
fn cut(text: &str) -> (String, &str) {
    let (mut code, mut quote) = (String::new(), None);
    for (at, c) in text.char_indices() {
        match (c, quote) {
            ('!', None) => return (code, &text[at..]),
            ('"' | '\'', None) => quote = Some(c),
            // In C's eyes `//` would start a comment.
            ('/', None) => code += " / ",
            (_, None) => code.push(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    (code, "")
}

fn free_line(text: &str, line: u32) -> (Option<Statement>, &str) {
    let text = text.trim_start();
    let (sentinel, text) = match text
        .strip_prefix('!')
        .map(|comment| (sentinel(comment), comment.strip_prefix("$ ")))
    {
        Some((Some((word, rest)), _)) if rest.starts_with([' ', '\t', '&']) => (Some(word), rest),
        // Code that is compiled only with OpenMP.
        Some((_, Some(code))) => (None, code),
        _ => (None, text),
    };
    let (code, comment) = cut(text);
    let (start, end) = (code.trim_start().strip_prefix('&'), code.trim_end().ends_with('&'));
    let text = start.unwrap_or(&code);
    let text = if end { text.trim_end().trim_end_matches('&') } else { text }.to_owned();
    let statement = Statement { sentinel, text, line, goes_on: end, continues: start.is_some() };
    ((!code.trim().is_empty()).then_some(statement), comment)
}

fn fixed_line(text: &str, line: u32) -> (Option<Statement>, &str) {
    // Cards have numbers in their last columns. Longer lines are as common, and need a flag.
    let numbered = text.split_at_checked(LAST_COLUMN).filter(|(_, tail)| {
        text.len() <= CARD_COLUMNS
            && tail.trim_end().ends_with(|c: char| c.is_ascii_digit())
            && tail.trim().chars().all(char::is_alphanumeric)
    });
    let text = numbered.map_or(text, |(statement, _)| statement);
    let (sentinel, body) = match text.strip_prefix(['c', 'C', '*', '!']) {
        Some(comment) => match (sentinel(comment), comment.strip_prefix("$   ")) {
            (Some((word, rest)), _) => (Some(word), rest),
            (None, Some(code)) => (None, code),
            (None, None) => return (None, text),
        },
        None if text.trim_start().starts_with('!') && text.find('!') != Some(MARK_COLUMN - 1) => {
            return (None, text);
        }
        None if text.contains('\t') => (None, &text[text.find('\t').unwrap_or(0)..]),
        None => (None, text.get(MARK_COLUMN - 1..).unwrap_or("")),
    };
    let mut rest = body.chars();
    let continues = rest.next().is_some_and(|mark| !matches!(mark, ' ' | '\t' | '0'));
    let (text, comment) = cut(rest.as_str());
    let statement = Statement { sentinel, line, goes_on: false, continues, text };
    ((!statement.text.trim().is_empty()).then_some(statement), comment)
}
