//! Finding the project's own headers, each of which is read once and kept as its directives
//! and its aliases of types.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::condition::Condition;
use super::declarations::c::aliases;
use super::lex::{self, Origin, Token, spell};
use super::macros::Macro;
use super::types::Type;
use super::{Chunk, chunks};
use crate::files;
use crate::text::among;

/// The headers of C and POSIX, and OpenMP's. Those of C++ are told by their form.
const SYSTEM: &str = "assert complex ctype errno fenv float inttypes iso646 limits locale math \
    setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string strings \
    tgmath threads time wchar wctype omp unistd pthread sched fcntl dlfcn dirent getopt malloc \
    alloca libgen execinfo memory immintrin x86intrin sys/time sys/types sys/stat sys/mman \
    sys/resource sys/wait sys/param sys/times cxxabi";

/// The number of a file among the [`Headers`].
pub type Id = usize;

#[derive(Default)]
pub struct Header {
    pub steps: Vec<Step>,
    /// Whether it has a guard or `#pragma once`.
    pub once: bool,
    /// Whether a source includes it whose command is on record.
    pub built: Cell<bool>,
}

#[derive(Default)]
pub struct Usage {
    /// The lines of the arms that a source may read.
    pub live: HashSet<u32>,
    /// Whether a recorded build has it, so that the other arms are dead.
    pub built: bool,
}

pub enum Step {
    Define(Rc<str>, Macro),
    Undefine(Rc<str>),
    Alias(Rc<str>, Type),
    Include(Include),
    Arm(Arm),
    End,
}

/// An `#if`, an `#elif` or an `#else`.
pub struct Arm {
    pub first: bool,
    pub condition: Option<Condition>,
    /// The condition in words.
    pub text: Rc<str>,
    pub line: u32,
    /// Whether it is the header's guard.
    pub guards: bool,
    /// Whether any source may have read it.
    pub live: Cell<bool>,
}

pub struct Include {
    name: PathBuf,
    beside: Option<Id>,
    /// Where it is if no folder of `-I` has it.
    fallback: Found,
}

#[derive(Clone, Copy)]
pub enum Found {
    Surely(Id),
    /// A file of the audit has its name.
    Perhaps(Id),
    InSystem,
    Nowhere,
}

#[derive(Default)]
pub struct Headers {
    /// The sources of the audit, in order, under each ending of their paths. They stand in for the
    /// folders of `-I`.
    audited: HashMap<PathBuf, Vec<(Rc<Path>, Id)>>,
    /// By absolute path.
    ids: HashMap<PathBuf, Id>,
    /// Each with the path by which it was first met.
    files: Vec<(Rc<Path>, Option<Rc<Header>>)>,
    /// What each folder of `-I` has.
    searched: HashMap<PathBuf, HashMap<PathBuf, Option<Id>>>,
}

impl Headers {
    pub fn among(sources: Vec<PathBuf>) -> Headers {
        let mut headers = Headers::default();
        for path in sources {
            let (absolute, id) = (Rc::<Path>::from(files::absolute(&path)), headers.id(&path));
            let endings =
                absolute.ancestors().skip(1).flat_map(|folder| absolute.strip_prefix(folder));
            for ending in endings.chain([&*absolute]) {
                headers.audited.entry(ending.into()).or_default().push((absolute.clone(), id));
            }
        }
        headers.audited.values_mut().for_each(|same| same.sort());
        headers
    }

    pub fn id(&mut self, path: &Path) -> Id {
        *self.ids.entry(files::absolute(path)).or_insert_with(|| {
            self.files.push((path.into(), None));
            self.files.len() - 1
        })
    }

    fn path(&self, id: Id) -> Rc<Path> {
        self.files[id].0.clone()
    }

    /// What its sources tell of a header.
    pub fn usage(&self, id: Id) -> Usage {
        let Some(header) = &self.files[id].1 else { return Usage::default() };
        let live = |step: &Step| match step {
            Step::Arm(arm) if arm.live.get() => Some(arm.line),
            _ => None,
        };
        Usage { live: header.steps.iter().filter_map(live).collect(), built: header.built.get() }
    }

    pub fn header(&mut self, id: Id) -> Rc<Header> {
        if let Some(header) = &self.files[id].1 {
            return header.clone();
        }
        let path = self.path(id);
        let content = files::read(&path).unwrap_or_default();
        let tokens = lex::tokens(&content, 1);
        let mut header = Header::default();
        for chunk in chunks(&tokens) {
            if let Chunk::Directive([keyword, rest @ ..], next) = chunk {
                header.once |= keyword.is("pragma") && spell(rest) == "once";
                let step = self.step(id, keyword, rest, next);
                header.steps.extend(step);
            } else if let Chunk::Code(code) = chunk {
                let all = (0..code.len()).flat_map(|at| aliases(&code[at..]));
                header.steps.extend(all.map(|(name, of)| Step::Alias(name, of)));
            }
        }
        header.find_guard();
        self.files[id].1.insert(Rc::new(header)).clone()
    }

    fn step(&mut self, file: Id, keyword: &Token, rest: &[Token], next: &[Token]) -> Option<Step> {
        Some(match &*keyword.text {
            "define" => {
                let (name, definition) = Macro::define(rest)?;
                let (file, line) = (Some(self.path(file)), keyword.line);
                let origin = Origin { name: name.clone(), file, line, guard: None };
                Step::Define(name, Macro { origin: Some(origin.into()), ..definition })
            }
            "undef" => Step::Undefine(rest.first()?.text.clone()),
            "include" | "include_next" | "import" => Step::Include(self.include(file, rest)),
            "endif" => Step::End,
            word if among("if ifdef ifndef elif elifdef elifndef else", word) => {
                let condition = (word != "else").then(|| Condition::new(word, rest));
                let text = match condition.as_ref().map(Condition::question) {
                    Some((question, true)) => question,
                    Some((question, false)) => format!("not {question}"),
                    None => "no earlier arm holds".into(),
                };
                Step::Arm(Arm {
                    first: word.starts_with("if"),
                    guards: condition.as_ref().is_some_and(|it| it.is_guard(next)),
                    condition,
                    text: text.into(),
                    line: keyword.line,
                    live: Cell::new(false),
                })
            }
            _ => return None,
        })
    }

    /// Of the tokens after `#include` in a file.
    pub fn include(&mut self, file: Id, tokens: &[Token]) -> Include {
        let (written, file) = (spell(tokens), self.path(file));
        let name = written.trim_matches(['"', '<', '>']);
        let beside = files::tidy(&files::folder_of(&file).join(name));
        let beside = (written.starts_with('"') && beside.is_file()).then(|| self.id(&beside));
        let of_system = name.strip_suffix(".h").map_or_else(
            || {
                written.starts_with('<')
                    && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
            },
            |stem| among(SYSTEM, stem),
        );
        let fallback = match self.nearest(&files::absolute(&file), Path::new(name)) {
            Some(id) => Found::Perhaps(id),
            None if of_system => Found::InSystem,
            None => Found::Nowhere,
        };
        Include { name: name.into(), beside, fallback }
    }

    /// Of the sources whose paths end in `name`, the last under the innermost folder around `file` that has any.
    fn nearest(&self, file: &Path, name: &Path) -> Option<Id> {
        let same = self.audited.get(name)?;
        file.ancestors().find_map(|folder| {
            let end =
                same.partition_point(|(path, _)| **path < *folder || path.starts_with(folder));
            same[..end].last().filter(|(path, _)| path.starts_with(folder)).map(|(_, id)| *id)
        })
    }

    /// Beside the file, in the `folders` of `-I`, or else the nearest of that name in the audit.
    pub fn find(&mut self, include: &Include, folders: &[PathBuf]) -> Found {
        let search = |folder: &PathBuf| {
            if let Some(id) = self.searched.get(folder).and_then(|has| has.get(&include.name)) {
                return *id;
            }
            let path = files::tidy(&folder.join(&include.name));
            let id = path.is_file().then(|| self.id(&path));
            self.searched.entry(folder.clone()).or_default().insert(include.name.clone(), id);
            id
        };
        let found = include.beside.or_else(|| folders.iter().find_map(search));
        found.map_or(include.fallback, Found::Surely)
    }
}

impl Header {
    /// A guard is around all of the header.
    fn find_guard(&mut self) {
        let mut depth = 0;
        let ends_first_arm = |step: &Step| {
            let first = matches!(step, Step::Arm(arm) if arm.first);
            depth += i32::from(first) - i32::from(matches!(step, Step::End));
            depth == 0 || (depth == 1 && !first && matches!(step, Step::Arm(_)))
        };
        let whole = self.steps.iter().position(ends_first_arm).map(|at| at + 1);
        let guarded = whole == Some(self.steps.len())
            && matches!(self.steps.first(), Some(Step::Arm(arm)) if arm.guards);
        self.once |= guarded;
        for (at, step) in self.steps.iter_mut().enumerate() {
            if let Step::Arm(arm) = step {
                arm.guards = guarded && at == 0;
            }
        }
    }
}
