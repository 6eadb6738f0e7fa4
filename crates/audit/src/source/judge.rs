//! The verdicts on one source's pragmas, attributes and names, under one way of compiling it.

use std::collections::BTreeSet;
use std::mem;

use super::clauses::clauses;
use super::fortran::Form;
use super::lex::{Token, arguments, spell, split};
use super::origin;
use super::preprocess::Preprocessor;
use crate::branches::World;
use crate::facts::Build;
use crate::ledger::{Hit, Ledger, Use};
use crate::rules::{self, ATTRIBUTES, PRAGMAS};
use crate::text::{Place, Text, among};
use crate::{Compiler, Verdict, flags};

const OPENMP_CALLS: &str = "omp_set_num_threads omp_set_dynamic omp_set_schedule";

/// Those of MPI for which Open MPI has algorithms to force.
const COLLECTIVES: &str = "allgather allgatherv allreduce alltoall alltoallv barrier bcast exscan \
    gather reduce reduce_scatter reduce_scatter_block scan scatter";

pub struct Judge<'a> {
    pub(super) ledger: &'a mut Ledger,
    file: u32,
    build: &'a Build,
    /// Where that build is.
    command: Place,
    used: Use,
    /// The tokens of the directive that is being judged.
    subject: Vec<Token>,
    /// The form of a source in Fortran.
    pub(super) form: Option<Form>,
    /// Whether only Clang reads the text here.
    only_clang: bool,
    /// What `omp_set_schedule` sets, as in [`Facts`](crate::facts::Facts).
    pub(super) schedules: BTreeSet<Option<(&'static str, Place)>>,
    contraction: Contraction,
    /// Findings on instruction sets, which wait for the end of their declaration.
    targets: Vec<(Hit, Use)>,
    /// Those that wait for the end of the file.
    late: Vec<(Hit, Use)>,
}

/// What a source has told GCC of contraction. True is a ban.
#[derive(Default)]
struct Contraction {
    by_pragma: Option<bool>,
    pushed: Vec<Option<bool>>,
    by_attribute: Option<bool>,
    ever_banned: bool,
}

fn collective(name: &str) -> Option<String> {
    let (prefix, operation) = name.split_at_checked("MPI_".len())?;
    let operation = prefix.eq_ignore_ascii_case("MPI_").then(|| operation.to_ascii_lowercase())?;
    among(COLLECTIVES, &operation).then_some(operation)
}

impl<'a> Judge<'a> {
    pub fn new(ledger: &'a mut Ledger, file: u32, build: &'a Build, command: Place) -> Judge<'a> {
        let (used, only_clang, schedules, contraction, targets, late) = Default::default();
        Judge {
            ledger,
            file,
            build,
            command,
            used,
            subject: Vec::new(),
            form: None,
            only_clang,
            schedules,
            contraction,
            targets,
            late,
        }
    }

    pub fn knows_call(name: &str) -> bool {
        name.starts_with("omp_") && among(OPENMP_CALLS, name)
    }

    pub fn knows_name(name: &str) -> bool {
        Judge::knows_call(name) || collective(name).is_some() || rules::for_name(name).is_some()
    }

    /// What follows is read in this world.
    pub fn enter(&mut self, world: &World, around: &[World]) {
        self.used.guard = world.guard(around);
        self.only_clang = world.assumed().any(|condition| {
            condition.starts_with("defined(__clang__)")
                || condition.starts_with("(defined(__clang__) &&")
        });
    }

    pub fn comment(&mut self, text: &str, line: u32) {
        self.ledger.comment(text, self.place(line));
    }

    pub(super) fn is_fixed_form(&self) -> bool {
        self.form.is_some_and(|form| form.fixed)
    }

    fn place(&self, line: u32) -> Place {
        Place { file: self.file, line }
    }

    fn add(&mut self, hit: Hit) {
        let hit = origin::trace(self.ledger, hit.in_fortran(self.form.is_some()), &self.subject);
        match &*hit.rule.id {
            "function-target" => self.targets.push((hit, self.used.clone())),
            "omp-runtime" => self.late.push((hit, self.used.clone())),
            "contract-pragma" if !self.only_clang || self.build.ignores_contract_pragma => {
                self.late.push((hit, self.used.clone()));
            }
            "contract-pragma" => self.ledger.add(hit.met(true), &self.used),
            _ => self.ledger.add(hit, &self.used),
        }
    }

    /// A pragma of C in each world. Compilers expand macros in those of OpenMP and OpenACC.
    pub fn pragma_in(&mut self, preprocessor: &Preprocessor, tokens: &[Token], line: u32) {
        let Preprocessor { branches, macros, .. } = preprocessor;
        let Some((first, rest)) = tokens.split_first() else { return };
        let expands = first.is("omp") || first.is("acc");
        let outcomes = branches
            .explore(|trial| if expands { macros.expand(rest, trial) } else { rest.to_vec() });
        for (world, rest) in outcomes.cases {
            self.enter(&world, &branches.active);
            self.pragma(preprocessor, &[std::slice::from_ref(first), &rest].concat(), line);
        }
        if !outcomes.complete && expands {
            self.too_many_conditions(&spell(tokens), line);
        }
    }

    pub fn too_many_conditions(&mut self, directive: &str, line: u32) {
        self.subject.clear();
        let written = Text::new(directive, self.place(line));
        self.add(Hit::unresolved(
            &written,
            "It depends on more conditions than are tried together.",
        ));
    }

    pub fn pragma(&mut self, source: &Preprocessor, tokens: &[Token], line: u32) {
        tokens.clone_into(&mut self.subject);
        let (place, words) = (self.place(line), tokens.iter().map(|token| &*token.text));
        let words: Vec<&str> = words.collect();
        let fortran = self.form.is_some();
        let written = || match (fortran, &words[..]) {
            (true, ["GCC", ..]) => format!("!GCC$ {}", spell(&tokens[1..])),
            (true, _) => format!("!DIR$ {}", spell(tokens)),
            (false, _) => format!("#pragma {}", spell(tokens)),
        };
        if let ["omp" | "acc", ..] = words[..] {
            // Clauses are in lower case.
            let clauses = clauses(&tokens[1..], false);
            for clause in clauses.iter().filter(|clause| clause.name.contains(char::is_uppercase)) {
                let name = Text::new(&clause.name, place);
                self.add(Hit::unresolved(&name, "This macro is not defined in the files."));
            }
        }
        match words[..] {
            ["omp", ..] => {
                for hit in self.openmp(source, &tokens[1..], place) {
                    let simd = hit.rule.id == "omp-simd" && self.build.openmp_simd;
                    self.add_if_enabled(hit, self.build.openmp || simd, "OpenMP");
                }
            }
            ["acc", ..] => {
                for hit in self.openacc(source, &tokens[1..], place) {
                    self.add_if_enabled(hit, self.build.openacc, "OpenACC");
                }
            }
            ["GCC", "optimize", ..] => {
                self.contraction.by_pragma =
                    self.optimize(tokens, place).or(self.contraction.by_pragma);
                self.contraction.ever_banned |= self.contraction.by_pragma == Some(true);
            }
            ["GCC", "target", ..] => self.target(&tokens[2..], &written(), place),
            ["GCC", "push_options"] => self.contraction.pushed.push(self.contraction.by_pragma),
            ["GCC", "pop_options" | "reset_options"] => {
                self.end_declaration();
                self.contraction.by_pragma = self.contraction.pushed.pop().flatten();
            }
            ["clang", "attribute", ..] => self.attributes(source, tokens),
            ["clang", kind @ ("loop" | "fp"), ..] => {
                for clause in clauses(&tokens[2..], false) {
                    let value = spell(clause.arguments.unwrap_or_default());
                    let rule = PRAGMAS.find(&format!("clang {kind} {} ( {value} )", clause.name));
                    let written = format!("#pragma clang {kind} {}", clause.spell());
                    rule.iter().for_each(|rule| self.add(Hit::new(rule, &written, place)));
                }
            }
            _ => PRAGMAS
                .find(&words.join(" "))
                .iter()
                .for_each(|rule| self.add(Hit::new(rule, &written(), place))),
        }
    }

    /// A pragma is dead if it was compiled without its flag, or if no build in sight could add that.
    fn add_if_enabled(&mut self, hit: Hit, enabled: bool, what: &str) {
        if enabled || self.build.compiler.is_none() {
            return self.add(hit);
        }
        let detail = format!(
            "The command at {} compiles it without {what}.",
            self.ledger.locate(self.command)
        );
        match self.build.recorded || !self.ledger.facts.may_be_parallel {
            true => {
                self.add(Hit::of("no-effect", &Text::new(hit.directive, hit.place)).detail(detail))
            }
            false if hit.verdict() == Verdict::Admissible => self.add(hit),
            false => self.add(hit.detail(detail)),
        }
    }

    /// Judges GCC's options in the strings among `tokens`, and says if they decide contraction.
    fn optimize(&mut self, tokens: &[Token], place: Place) -> Option<bool> {
        let strings: Vec<String> = tokens.iter().filter_map(Token::string).collect();
        let flag = |option: &str| match option.trim() {
            flag if flag.starts_with('-') => flag.into(),
            level if level.starts_with('O') => format!("-{level}"),
            level if level.parse::<u8>().is_ok() => format!("-O{level}"),
            name => format!("-f{name}"),
        };
        let options = strings.iter().flat_map(|string| string.split(','));
        let (hits, banned) =
            flags::judge_in_source(options.map(|option| Text::new(flag(option), place)).collect());
        hits.into_iter().for_each(|hit| self.add(hit));
        banned
    }

    fn target(&mut self, tokens: &[Token], written: &str, place: Place) {
        let strings: Vec<String> = tokens.iter().filter_map(Token::string).collect();
        let options: Vec<&str> =
            strings.iter().flat_map(|string| string.split(',')).map(str::trim).collect();
        let selects = |option: &&str| {
            !["no-", "default", "tune="].iter().any(|start| option.starts_with(start))
        };
        if options.iter().any(|option| option.starts_with("tune=")) {
            self.add(Hit::of("tuning", &Text::new(written, place)));
        } else if options.iter().any(selects) {
            self.add(Hit::of("function-target", &Text::new(written, place)));
        }
    }

    /// The tokens inside `__attribute__((…))` or `[[…]]`.
    pub fn attributes(&mut self, source: &Preprocessor, tokens: &[Token]) {
        for (at, token) in tokens.iter().enumerate() {
            let (place, name) = (self.place(token.line), token.text.trim_matches('_'));
            let known = among("directive optimize target", name) || ATTRIBUTES.find(name).is_some();
            let Some((list, _)) = known.then(|| arguments(&tokens[at + 1..])).flatten() else {
                continue;
            };
            self.subject = vec![token.clone()];
            let written = || format!("{}({})", token.text, spell(list));
            match name {
                "directive" => {
                    let omp = Token { text: "omp".into(), ..token.clone() };
                    self.pragma(source, &[&[omp], list].concat(), token.line);
                }
                "optimize" => {
                    self.contraction.by_attribute =
                        self.optimize(list, place).or(self.contraction.by_attribute)
                }
                "target" => self.target(list, &written(), place),
                _ => ATTRIBUTES
                    .find(name)
                    .iter()
                    .for_each(|rule| self.add(Hit::new(rule, &written(), place))),
            }
        }
    }

    /// An identifier, with its arguments if it has any.
    pub fn name(&mut self, name: &Token, list: Option<&[Token]>) {
        self.subject = vec![name.clone()];
        let shown = list.filter(|list| split(list, ",").len() <= 2);
        let written =
            shown.map_or(name.text.to_string(), |list| format!("{}({})", name.text, spell(list)));
        let written = Text::new(written, self.place(name.line));
        let hit = list.and_then(|list| self.openmp_call(&name.text, list, &written));
        let hit = hit.or_else(|| self.collective(&name.text, &written));
        let hit =
            hit.or_else(|| Some(Hit::new(rules::for_name(&name.text)?, &written, written.place())));
        hit.into_iter().for_each(|hit| self.add(hit));
    }

    /// A collective is judged where a job forces some, but not this one.
    fn collective(&self, name: &str, written: &Text) -> Option<Hit> {
        let operation = collective(name)?;
        let (_, place) =
            self.ledger.facts.forced.iter().find(|(forced, _)| !forced.contains(&operation))?;
        let detail = format!(
            "The job at {} forces others, but not `{operation}`.",
            self.ledger.locate(*place)
        );
        Some(Hit::of("mpi-default", written).detail(detail))
    }

    pub fn end_declaration(&mut self) {
        let own = self.contraction.by_attribute.take().or(self.contraction.by_pragma);
        let unfused = own
            .filter(|_| self.build.compiler != Some(Compiler::Clang))
            .unwrap_or(self.build.unfused);
        for (hit, used) in mem::take(&mut self.targets) {
            self.ledger.add(hit.met(unfused), &used);
        }
    }

    pub fn finish(mut self) {
        self.end_declaration();
        let build = self.build;
        let obeyed = self.contraction.ever_banned || build.compiler == Some(Compiler::Clang);
        for (hit, used) in mem::take(&mut self.late) {
            let hit = match &*hit.rule.id {
                "omp-runtime" => self.runtime_schedule(hit),
                _ => hit.met(build.unfused || (obeyed && !build.ignores_contract_pragma)),
            };
            self.ledger.add(hit, &used);
        }
    }
}
