//! The conditionals and definitions of a source. A condition that is not known has both arms.

use std::mem;
use std::rc::Rc;

use foldhash::HashMap;

use super::condition::Condition;
use super::include::Includer;
use super::lex::{self, Origin, Token};
use super::macros::{Macro, Macros, View};
use super::table::Unseen;
use super::types::Types;
use crate::MacroSetting;
use crate::branches::{Branches, DEEPEST, World};

pub struct Preprocessor<'a> {
    pub branches: Branches,
    pub macros: Macros,
    /// Headers bring aliases too, and a type may be a macro.
    pub types: Types,
    includer: Includer<'a>,
    conditionals: Vec<Conditional>,
    /// The macro that the next line gives a default, which a command may override.
    defaulted: Option<Rc<str>>,
    /// Each question, with the version of its macros and the words in which it was last asked.
    asked: HashMap<String, (u64, String)>,
    /// Whether the next directive may be the guard of a header.
    at_start: bool,
}

struct Conditional {
    around: Vec<World>,
    /// The worlds that no arm has taken yet.
    others: Vec<World>,
    /// The regions of the table that are open around it.
    depth: usize,
}

impl<'a> Preprocessor<'a> {
    /// If the `settings` are `complete`, no other macro is defined but the compiler's own.
    pub fn new<'s>(
        bytes: usize,
        includer: Includer<'a>,
        settings: impl Iterator<Item = &'s MacroSetting>,
        complete: bool,
    ) -> Preprocessor<'a> {
        let mut macros = Macros::new(if complete { Unseen::Compiler } else { Unseen::Anything });
        for MacroSetting { name, definition } in settings {
            let definition = definition.as_ref().and_then(|it| Macro::define(&lex::tokens(it, 0)));
            macros.table.set(&name.as_str().into(), definition.map(|(_, definition)| definition));
        }
        let branches = Branches::new(bytes);
        let ((types, conditionals, defaulted, asked), at_start) = (Default::default(), true);
        Preprocessor { branches, macros, types, includer, conditionals, defaulted, asked, at_start }
    }

    pub fn is_live(&self) -> bool {
        !self.branches.active.is_empty()
    }

    /// Takes a directive, without its `#`. `next` are the tokens after its line.
    pub fn directive(&mut self, tokens: &[Token], next: &[Token]) {
        let Some((keyword, rest)) = tokens.split_first() else { return };
        match &*keyword.text {
            "if" | "ifdef" | "ifndef" => {
                let (around, depth) = (self.branches.active.clone(), self.macros.table.depth());
                self.conditionals.push(Conditional { others: around.clone(), around, depth });
                self.arm(keyword, rest, next);
            }
            "elif" | "elifdef" | "elifndef" | "else" => self.arm(keyword, rest, next),
            "endif" => {
                if let Some(conditional) = self.conditionals.pop() {
                    self.branches.active = conditional.around;
                    self.macros.table.close_to(conditional.depth);
                }
            }
            _ if !self.is_live() => {}
            "define" => self.define(rest, keyword.line),
            "undef" => {
                let worlds = &self.branches.active;
                rest.iter().take(1).for_each(|name| self.macros.set(&name.text, worlds, None));
            }
            "include" | "include_next" | "import" => {
                for (name, of) in self.includer.include(&mut self.macros, rest) {
                    self.types.include_alias(&name, of);
                }
                self.types.innermost().opaque = true;
            }
            _ => {}
        }
        self.at_start = false;
    }

    fn define(&mut self, tokens: &[Token], line: u32) {
        let Some((name, definition)) = Macro::define(tokens) else { return };
        let worlds = &self.branches.active;
        let guard = worlds[0].guard(worlds).map(Rc::from);
        let origin = Some(Rc::new(Origin { name: name.clone(), file: None, line, guard }));
        let is_default = self.defaulted.take().is_some_and(|defaulted| defaulted == name);
        // Where a command has defined it, the default is still the only value in sight.
        let around = self.conditionals.last().filter(|_| is_default).map(|it| &it.around);
        self.macros.set(
            &name,
            around.unwrap_or(worlds),
            Some(Macro { origin, is_default, ..definition }),
        );
    }

    fn arm(&mut self, keyword: &Token, condition: &[Token], next: &[Token]) {
        let too_deep = self.conditionals.len() > DEEPEST;
        let Some(Conditional { around, others, depth }) = self.conditionals.last_mut() else {
            return;
        };
        let Preprocessor { branches, macros, includer, .. } = self;
        macros.table.close_to(*depth);
        let is_read = includer.usage.live.contains(&keyword.line);
        if includer.usage.built && !is_read {
            return branches.active.clear();
        }
        branches.active = mem::take(others);
        let (version, condition) =
            (macros.table.version(condition), Condition::new(&keyword.text, condition));
        let (question, wanted) = condition.question();
        // An earlier answer does not hold once a macro has changed.
        let asked = self.asked.entry(question.clone()).or_insert((version, question.clone()));
        if asked.0 != version {
            *asked = (version, format!("{question} at line {}", keyword.line));
        }
        let defaulted = condition.guarded(next).filter(|name| macros.is_unheard_of(&name.text));
        let is_guard = self.at_start && condition.is_guard(next) && defaulted.is_some();
        self.defaulted =
            defaulted.filter(|_| keyword.text.starts_with("if")).map(|name| name.text.clone());
        if too_deep || is_guard {
            // The later arms are live too, without a world of their own.
            others.clone_from(&branches.active);
        } else if !keyword.is("else") {
            *others = branches.split(|trial| {
                let holds = condition.holds(macros, View::Source, trial);
                holds.unwrap_or_else(|| trial.ask(&asked.1) == wanted)
            });
        }
        // A source may include a header with other macros than it has by itself.
        if is_read && branches.active.is_empty() {
            let question = format!("a source reaches line {}", keyword.line);
            branches.active.clone_from(around);
            branches.split(|trial| trial.ask(&question));
        }
        if too_deep || branches.active != *around {
            macros.table.open_region();
        }
    }
}
