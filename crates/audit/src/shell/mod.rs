//! Shell scripts and job scripts. Their statements are followed, and nothing is run.

mod builtins;
mod expand;
mod parse;
mod syntax;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;

use expand::{Expander, Value};
use parse::{Fault, Parser};
use syntax::{Link, Statement, Word, bare};

use crate::branches::{Branches, DEEPEST, Outcomes, Variables, World};
use crate::command::{Job, Site};
use crate::flags;
use crate::launch::{Environment, mpi, slurm};
use crate::ledger::{Ledger, Use};
use crate::text::{Place, Text, among};

pub struct Shell<'a> {
    ledger: &'a mut Ledger,
    pub branches: Branches,
    pub site: Site,
    pub job: Job,
    /// For a line of a recipe, where it is written and the worlds in which it counts.
    pub recipe: Option<(Place, Vec<World>)>,
    variables: Variables<Value>,
    /// Those of the variables that can matter to a command.
    watched: BTreeSet<String>,
    /// Each with whether it has been called.
    functions: BTreeMap<String, (Rc<Statement>, bool)>,
    /// `set -a`.
    export_all: bool,
    exited: bool,
    depth: usize,
}

pub fn read(ledger: &mut Ledger, script: &Text, folder: PathBuf) {
    let mut shell =
        Shell::new(ledger, Branches::new(script.len()), Site { folder, ..Site::default() });
    shell.run_job(script);
    shell.finish(script.starts_with("#!"));
    if shell.branches.exhausted() {
        ledger.gave_up(script.place().file);
    }
}

impl<'a> Shell<'a> {
    pub fn new(ledger: &'a mut Ledger, branches: Branches, site: Site) -> Shell<'a> {
        let (job, recipe, variables, watched, functions) = Default::default();
        let (export_all, exited, depth) = (false, false, 0);
        Shell {
            ledger,
            branches,
            site,
            job,
            recipe,
            variables,
            watched,
            functions,
            export_all,
            exited,
            depth,
        }
    }

    /// Runs a script that may have a header for Slurm.
    fn run_job(&mut self, script: &Text) {
        let header = slurm::header(script);
        if header.is_empty() {
            return self.run(script);
        }
        for (name, count) in slurm::counts(&header) {
            self.store(&count.replaced(name), vec![count], Some(true));
        }
        let header = slurm::submit(self.ledger, header, &self.site);
        let outer =
            (mem::replace(&mut self.job.header, header), mem::take(&mut self.job.has_steps));
        self.run(script);
        if !self.job.has_steps {
            slurm::judge(self.ledger, &self.job.header, &Site::default());
        }
        (self.job.header, self.job.has_steps) = outer;
    }

    /// Runs a script. The first fault in its syntax is unresolved, and it goes on after each.
    pub fn run(&mut self, script: &Text) {
        if let Some(Fault(what, place)) = self.run_all(script) {
            let cause = format!("It cannot be read as shell: {what}.");
            self.ledger.unresolved(&Text::new("this statement", place), cause);
        }
    }

    /// Runs a line of a log. If it is no shell, as after a prefix in parentheses, it is mere words.
    pub fn run_logged(&mut self, line: &Text) {
        if self.run_all(line).is_some() {
            let words: Vec<Text> = line.words().collect();
            self.site.used = Use { command: Some(line.place()), guard: None };
            self.job.run(self.ledger, &words, Environment::default(), &self.site);
        }
        self.exited = false;
    }

    fn run_all(&mut self, script: &Text) -> Option<Fault> {
        let (mut parser, mut first) = (Parser::new(script), None);
        while let Some((parsed, length)) = parser.line().filter(|_| !self.exited) {
            match parsed {
                _ if !self.branches.spend(length) => break,
                Ok(statements) => self.list(&statements),
                Err(fault) => first = first.or(Some(fault)),
            }
        }
        parser.comments.iter().for_each(|comment| self.ledger.comment(comment, comment.place()));
        first
    }

    /// Judges what is left for others: functions that were not called, and the environment of a
    /// script that only sets it up.
    fn finish(&mut self, is_program: bool) {
        self.exited = false;
        let idle = self.functions.values().filter(|(_, called)| !called);
        for body in idle.map(|(body, _)| body.clone()).collect::<Vec<_>>() {
            self.in_subshell(|shell| shell.statement(&body));
        }
        for (world, environment) in self.explore(|expander| self.environment(expander)).cases {
            self.site.used = Use { command: None, guard: world.guard(&self.branches.active) };
            if !self.job.ran || (self.job.changed && !is_program) {
                environment.judge(self.ledger, &self.site, false);
            }
            if !self.job.ran {
                mpi::Parameters::of(&environment).judge_collectives(self.ledger, &self.site);
            }
            if !self.job.compiled && !self.job.built {
                flags::judge_variables(self.ledger, &environment, &self.site);
            }
        }
        self.note_unexported();
    }

    fn explore<T>(&self, mut evaluate: impl FnMut(&mut Expander) -> T) -> Outcomes<T> {
        let variables = &self.variables;
        self.branches.explore(|trial| evaluate(&mut Expander { variables, trial }))
    }

    fn split(&mut self, mut condition: impl FnMut(&mut Expander) -> bool) -> Vec<World> {
        let variables = &self.variables;
        self.branches.split(|trial| condition(&mut Expander { variables, trial }))
    }

    fn in_worlds(&mut self, worlds: Vec<World>, run: impl FnOnce(&mut Self)) {
        let outer = mem::replace(&mut self.branches.active, worlds);
        run(self);
        self.branches.active = outer;
    }

    /// Runs something in a subshell, whose changes are lost.
    fn in_subshell(&mut self, run: impl FnOnce(&mut Self)) {
        let (undo, outer) = (self.variables.checkpoint(), (self.site.folder.clone(), self.exited));
        run(self);
        self.variables.roll_back(undo);
        (self.site.folder, self.exited) = outer;
    }

    fn list(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        /// The steps that any statement takes.
        const STEPS: usize = 200;
        if self.exited || self.branches.active.is_empty() || !self.branches.spend(STEPS) {
            return;
        }
        self.depth += 1;
        match statement {
            Statement::Simple(simple) if self.depth > DEEPEST => self.too_deep(simple.place),
            Statement::Simple(simple) => self.simple(simple),
            Statement::Chain(..) | Statement::Not(_) => {
                let outer = self.branches.active.clone();
                self.condition(statement, false);
                self.branches.active = outer;
            }
            Statement::Group(statements) => self.list(statements),
            // The second round sees what the first has set.
            Statement::Loop(statements) => (0..2).for_each(|_| self.list(statements)),
            Statement::Subshell(statements) => self.in_subshell(|shell| shell.list(statements)),
            Statement::If(arms, otherwise) => self.arms(
                arms.iter().map(|(condition, body)| (condition, &body[..])),
                otherwise,
                |shell, condition| match condition.split_last() {
                    Some((last, before)) => {
                        shell.list(before);
                        shell.condition(last, true)
                    }
                    None => Vec::new(),
                },
            ),
            Statement::Case(subject, arms) => self.arms(
                arms.iter().map(|(patterns, body)| (patterns, &body[..])),
                &[],
                |shell, patterns| shell.split(|expander| matches_any(expander, subject, patterns)),
            ),
            Statement::For(name, words, body) => self.for_loop(name, words, body),
            Statement::Function(name, body) => {
                _ = self.functions.insert(name.clone(), (body.clone(), false))
            }
        }
        self.depth -= 1;
    }

    fn too_deep(&mut self, place: Place) {
        self.ledger
            .unresolved(&Text::new("this command", place), "It is nested too deeply to follow.");
    }

    /// Runs each arm in the worlds where its test is the first to hold.
    fn arms<'s, T>(
        &mut self,
        arms: impl Iterator<Item = (T, &'s [Statement])>,
        otherwise: &[Statement],
        test: impl Fn(&mut Self, T) -> Vec<World>,
    ) {
        let outer = self.branches.active.clone();
        for (condition, body) in arms {
            let others = test(self, condition);
            self.list(body);
            self.branches.active = others;
        }
        self.list(otherwise);
        self.branches.active = outer;
    }

    /// Runs a statement, keeps the worlds where it succeeds, and returns the others. Unless it is
    /// `doubted`, or is a test, it is taken to succeed, so that `cd build && export X=1` is plain.
    fn condition(&mut self, statement: &Statement, doubted: bool) -> Vec<World> {
        match statement {
            Statement::Not(inner) => {
                let failed = self.condition(inner, true);
                mem::replace(&mut self.branches.active, failed)
            }
            Statement::Chain(first, rest) => {
                let doubted = doubted || rest.iter().any(|(link, _)| *link == Link::Or);
                let mut failed = self.condition(first, doubted);
                for (link, next) in rest {
                    match link {
                        Link::And => failed.extend(self.condition(next, doubted)),
                        Link::Or => {
                            let passed = mem::replace(&mut self.branches.active, failed);
                            failed = self.condition(next, doubted);
                            self.branches.active.extend(passed);
                        }
                        Link::Pipe => {
                            let all = [&self.branches.active[..], &failed].concat();
                            self.in_worlds(all, |shell| shell.statement(next));
                        }
                    }
                }
                failed
            }
            _ => {
                self.statement(statement);
                let Statement::Simple(simple) = statement else {
                    return if doubted { self.branches.split_blindly() } else { Vec::new() };
                };
                let name = simple.words.first().and_then(bare).unwrap_or("");
                let asked = doubted || among("[ [[ test false command which grep", name);
                self.split(|expander| {
                    let words = if asked { expander.fields(&simple.words) } else { return true };
                    expander.succeeds(&words, simple.place.line)
                })
            }
        }
    }

    fn for_loop(&mut self, name: &Text, words: &[Word], body: &[Statement]) {
        for (world, items) in self.explore(|expander| expander.fields(words)).cases {
            self.in_worlds(vec![world], |shell| {
                for item in items {
                    // `{1..8}` stands for its numbers, and any one will do.
                    let range = item.strip_prefix('{').and_then(|range| range.split_once(".."));
                    let item = range.map_or(item.clone(), |(first, _)| item.replaced(first));
                    shell.store(name, vec![item], None);
                    shell.list(body);
                }
            });
        }
    }
}

fn matches_any(expander: &mut Expander, subject: &Word, patterns: &[Word]) -> bool {
    let subject = expander.text(subject);
    patterns.iter().any(|pattern| {
        let pattern = expander.text(pattern);
        expander.matches(&subject, &pattern)
    })
}
