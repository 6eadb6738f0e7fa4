//! Following an `#include` for the macros that it brings, through the arms that may be read.

use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;

use super::headers::{Arm, Found, Header, Headers, Id, Step, Usage};
use super::lex::Token;
use super::macros::{Macros, View};
use super::table::Unseen;
use super::types::Type;
use crate::branches::Branches;
use crate::facts::Build;

/// The times that one source reads a header without a guard. More would let a few files take exponential time.
const MOST_READINGS: usize = 16;

/// A header with a guard is read again where it may not have been read before. A source may spend
/// so many steps on that, since a large library does it at every turn and learns nothing.
const MOST_REPEATED_STEPS: usize = 20_000;

/// Headers that may be open at once. It is GCC's limit.
const MOST_OPEN: usize = 200;

pub struct Includer<'a> {
    headers: &'a mut Headers,
    folders: &'a [PathBuf],
    recorded: bool,
    /// The source, and the headers that are being read.
    open: Vec<Id>,
    /// How often each header was read, and under which region of a conditional it last was.
    readings: HashMap<Id, (usize, usize)>,
    repeated: usize,
    aliases: Vec<(Rc<str>, Type)>,
    /// Headers have fuel of their own, so that a short source can include long ones.
    fuel: Branches,
    /// Of a header that is audited by itself.
    pub usage: Usage,
    /// Whether it is a source and no header, so that what it reads counts as live.
    compiled: bool,
}

/// A conditional of a header.
struct Conditional {
    /// The regions that are open around it.
    depth: usize,
    around: Context,
    /// Whether an earlier arm holds, if that is known.
    taken: Option<bool>,
}

/// What holds for the text that is being read.
#[derive(Clone)]
struct Context {
    live: bool,
    /// Whether the header is past a limit. No condition is then decided, and no header followed.
    blind: bool,
    /// The innermost condition that is not known, in this header.
    guard: Option<Rc<str>>,
    /// The region of the innermost such condition, in any file.
    region: usize,
}

impl<'a> Includer<'a> {
    pub fn new(headers: &'a mut Headers, path: &Path, build: &'a Build, compiled: bool) -> Self {
        let id = headers.id(path);
        Includer {
            usage: if compiled { Usage::default() } else { headers.usage(id) },
            headers,
            folders: &build.preamble.folders,
            recorded: build.recorded,
            open: vec![id],
            readings: HashMap::default(),
            repeated: 0,
            aliases: Vec::new(),
            fuel: Branches::new(0),
            compiled,
        }
    }

    /// Takes the tokens after an `#include` of the source, and returns the aliases of types.
    pub fn include(&mut self, macros: &mut Macros, tokens: &[Token]) -> Vec<(Rc<str>, Type)> {
        let include = self.headers.include(self.open[0], tokens);
        let found = self.headers.find(&include, self.folders);
        self.follow(macros, found, macros.table.region());
        mem::take(&mut self.aliases)
    }

    fn follow(&mut self, macros: &mut Macros, found: Found, region: usize) {
        let id = match found {
            Found::Surely(id) | Found::Perhaps(id) => id,
            Found::InSystem => return macros.table.miss(Unseen::SystemHeaders),
            Found::Nowhere => return macros.table.miss(Unseen::Anything),
        };
        let (header, depth) = (self.headers.header(id), macros.table.depth());
        let (count, last) = self.readings.get(&id).copied().unwrap_or_default();
        let was_read =
            count > 0 && (macros.table.is_open(last) || self.repeated > MOST_REPEATED_STEPS);
        let again = was_read || self.open.contains(&id);
        if again && (header.once || id == self.open[0]) {
            return;
        }
        let blind = (count >= MOST_READINGS && !header.once) || self.open.len() >= MOST_OPEN;
        if blind && !self.fuel.spend(header.steps.len()) {
            return;
        }
        if blind || matches!(found, Found::Perhaps(_)) {
            macros.table.miss(Unseen::Anything);
            macros.table.open_region();
        } else if header.once && count > 0 {
            // It is skipped here if it was read there.
            macros.table.open_region();
        }
        header.built.set(header.built.get() || (self.compiled && self.recorded));
        self.repeated += if count > 0 && header.once { header.steps.len() + 1 } else { 0 };
        self.readings.insert(id, (count + 1, region));
        self.open.push(id);
        self.read(macros, &header, Context { live: true, blind, guard: None, region });
        self.open.pop();
        macros.table.close_to(depth);
    }

    fn read(&mut self, macros: &mut Macros, header: &Header, mut context: Context) {
        let mut conditionals: Vec<Conditional> = Vec::new();
        for step in &header.steps {
            match step {
                Step::Arm(arm) => {
                    if arm.first {
                        let (depth, around) = (macros.table.depth(), context.clone());
                        conditionals.push(Conditional { depth, around, taken: Some(false) });
                    }
                    if let Some(conditional) = conditionals.last_mut() {
                        context = self.enter(macros, header, arm, conditional);
                    }
                }
                Step::End => {
                    if let Some(conditional) = conditionals.pop() {
                        macros.table.close_to(conditional.depth);
                        context = conditional.around;
                    }
                }
                _ if !context.live => {}
                Step::Define(name, definition) => {
                    let mut definition = definition.clone();
                    if let (Some(origin), Some(guard)) = (&mut definition.origin, &context.guard) {
                        Rc::make_mut(origin).guard = Some(guard.clone());
                    }
                    macros.set_in_header(name, Some(definition));
                }
                Step::Alias(name, of) => self.aliases.push((name.clone(), of.clone())),
                Step::Undefine(name) => macros.set_in_header(name, None),
                Step::Include(_) if context.blind => {}
                Step::Include(include) => {
                    let found = self.headers.find(include, self.folders);
                    self.follow(macros, found, context.region);
                }
            }
        }
    }

    fn enter(
        &self,
        macros: &mut Macros,
        header: &Header,
        arm: &Arm,
        conditional: &mut Conditional,
    ) -> Context {
        macros.table.close_to(conditional.depth);
        let unread = self.usage.built && header.built.get() && !arm.live.get();
        let holds = match &arm.condition {
            _ if !conditional.around.live || conditional.taken == Some(true) || unread => {
                Some(false)
            }
            None => Some(true),
            Some(_) if conditional.around.blind => None,
            Some(condition) => {
                let holds = self.fuel.plainly(|trial| condition.holds(macros, View::Header, trial));
                holds.flatten().or(arm.guards.then_some(true))
            }
        };
        if holds == Some(false) {
            return Context { live: false, ..conditional.around.clone() };
        }
        arm.live.set(arm.live.get() || self.compiled);
        let certain = holds.is_some() && conditional.taken.is_some();
        conditional.taken = holds;
        if certain {
            return conditional.around.clone();
        }
        macros.table.open_region();
        let (guard, region) = (Some(arm.text.clone()), macros.table.region());
        Context { guard, region, ..conditional.around }
    }
}
