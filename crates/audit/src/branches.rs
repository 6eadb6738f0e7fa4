//! Conditions that cannot be decided, as on a variable of the environment. Both arms count.
//!
//! A *world* is a set of answers to such questions. A variable keeps each of its values with the
//! world in which it was given. A command is then expanded once for each world that makes a
//! difference to it, so the compiler of one arm never meets the flags of another.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use crate::text::shown;

/// The worlds that are tried for one command: all those of seven conditions. Those with the fewest
/// conditions true come first, and any that are left make the command unresolved.
const MOST_WORLDS: usize = 128;

/// Levels of nested syntax, calls or includes that a reader follows. Its stack then stays small.
pub const DEEPEST: usize = 48;

/// The steps that a file may take, whatever its size, and those for each of its bytes. A step is
/// about a byte of text that is made. Only expansions that feed on themselves need more.
const FUEL: (usize, usize) = (10_000_000, 200);

/// Whether `subject` is `answer`. A subject has at most one answer.
#[derive(Debug, PartialEq, Eq)]
struct Question {
    subject: String,
    answer: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct World(Vec<(Rc<Question>, bool)>);

impl World {
    fn answer(&self, question: &Question) -> Option<bool> {
        self.0.iter().find_map(|(asked, yes)| match asked.subject == question.subject {
            true if asked.answer == question.answer => Some(*yes),
            true if *yes && asked.answer.is_some() && question.answer.is_some() => Some(false),
            _ => None,
        })
    }

    fn implies(&self, other: &World) -> bool {
        // The arms of one conditional differ in their last answers.
        other.0.iter().rev().all(|(question, yes)| self.answer(question) == Some(*yes))
    }

    /// The conditions that are true.
    pub fn assumed(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, yes)| *yes).map(|(question, _)| &*question.subject)
    }

    /// In words. A condition that is false is named only if it is one of those `around` the text.
    pub fn guard(&self, around: &[World]) -> Option<String> {
        // A world mostly starts with the answers of those around it, so the search starts at `at`.
        let matters = |(at, (question, yes)): &(usize, &(Rc<Question>, bool))| {
            let asks = |world: &World| {
                world.0.iter().skip(*at).chain(&world.0).any(|(asked, _)| asked == question)
            };
            *yes || around.iter().all(asks)
        };
        let words = |(question, yes): &(Rc<Question>, bool)| match (&question.answer, yes) {
            (Some(answer), true) => format!("{} is \"{answer}\"", question.subject),
            (Some(answer), false) => format!("{} is not \"{answer}\"", question.subject),
            (None, true) => question.subject.clone(),
            (None, false) => format!("not {}", question.subject),
        };
        let answers = self.0.iter().enumerate().filter(matters);
        let parts: Vec<String> = answers.map(|(_, answer)| words(answer)).collect();
        (!parts.is_empty()).then(|| shown(&parts.join(" and ")))
    }
}

/// One evaluation, in a world that grows as questions come up.
pub struct Trial<'a> {
    world: World,
    fuel: &'a Cell<usize>,
}

impl Trial<'_> {
    /// Whether a condition holds.
    pub fn ask(&mut self, condition: &str) -> bool {
        self.decide(&Rc::new(Question { subject: condition.into(), answer: None }))
    }

    /// Whether something that is not known has this value.
    pub fn equals(&mut self, subject: &str, value: &str) -> bool {
        self.decide(&Rc::new(Question { subject: subject.into(), answer: Some(value.into()) }))
    }

    fn decide(&mut self, question: &Rc<Question>) -> bool {
        self.spend(self.world.0.len());
        self.world.answer(question).unwrap_or_else(|| {
            self.world.0.push((question.clone(), false));
            false
        })
    }

    pub fn is_in(&mut self, world: &World) -> bool {
        self.spend(1 + world.0.len());
        world.0.iter().rev().all(|(question, yes)| self.world.answer(question) != Some(!yes))
            && world.0.iter().all(|(question, yes)| self.decide(question) == *yes)
    }

    /// Whether there was enough fuel for so many steps.
    pub fn spend(&self, steps: usize) -> bool {
        self.fuel.set(self.fuel.get().saturating_sub(steps));
        self.fuel.get() > 0
    }
}

/// What an evaluation gave in each world.
pub struct Outcomes<T> {
    pub cases: Vec<(World, T)>,
    /// Whether no world was left out.
    pub complete: bool,
}

/// The worlds in which the text that is being read counts. Dead text has none.
#[derive(Clone)]
pub struct Branches {
    pub active: Vec<World>,
    fuel: Rc<Cell<usize>>,
}

impl Branches {
    /// For a file of so many bytes.
    pub fn new(bytes: usize) -> Branches {
        let fuel = Rc::new(Cell::new(FUEL.0 + FUEL.1 * bytes));
        Branches { active: vec![World::default()], fuel }
    }

    /// Other worlds, on the same fuel.
    pub fn within(&self, active: Vec<World>) -> Branches {
        Branches { active, fuel: self.fuel.clone() }
    }

    /// Whether there was enough fuel for so many steps.
    pub fn spend(&self, steps: usize) -> bool {
        Trial { world: World::default(), fuel: &self.fuel }.spend(steps)
    }

    pub fn exhausted(&self) -> bool {
        !self.spend(0)
    }

    pub fn explore<T>(&self, mut evaluate: impl FnMut(&mut Trial) -> T) -> Outcomes<T> {
        /// What it costs to start an evaluation.
        const STEPS: usize = 40;
        let mut waiting: VecDeque<World> = self.active.iter().cloned().collect();
        let mut cases = Vec::new();
        while cases.len() < MOST_WORLDS
            && self.spend(STEPS)
            && let Some(world) = waiting.pop_front()
        {
            let given = world.0.len();
            let mut trial = Trial { world, fuel: &self.fuel };
            let outcome = evaluate(&mut trial);
            let room = (MOST_WORLDS + 1).saturating_sub(waiting.len());
            for at in (given..trial.world.0.len()).take(room) {
                let mut other = trial.world.0[..=at].to_vec();
                other[at].1 = true;
                waiting.push_back(World(other));
            }
            cases.push((trial.world, outcome));
        }
        Outcomes { cases, complete: waiting.is_empty() }
    }

    /// The first outcome: that in which nothing more is assumed to be true.
    pub fn plainly<T>(&self, evaluate: impl FnOnce(&mut Trial) -> T) -> Option<T> {
        Some(evaluate(&mut Trial { world: self.active.first()?.clone(), fuel: &self.fuel }))
    }

    /// Keeps the worlds in which `condition` holds, and returns the others.
    pub fn split(&mut self, condition: impl FnMut(&mut Trial) -> bool) -> Vec<World> {
        let Outcomes { cases, complete } = self.explore(condition);
        if !complete {
            return self.split_blindly();
        }
        if cases.iter().all(|(_, holds)| !holds) {
            return std::mem::take(&mut self.active);
        }
        let (yes, no): (Vec<_>, Vec<_>) = cases.into_iter().partition(|(_, holds)| *holds);
        if !no.is_empty() {
            self.active = yes.into_iter().map(|(world, _)| world).collect();
        }
        no.into_iter().map(|(world, _)| world).collect()
    }

    /// Splits on a condition that is like no other.
    pub fn split_blindly(&mut self) -> Vec<World> {
        let subject = format!("a condition that is not followed (no. {})", self.fuel.get());
        self.active.truncate(MOST_WORLDS + 1);
        self.spend(1 + self.active.len());
        let question = Rc::new(Question { subject, answer: None });
        let mut others = self.active.clone();
        self.active.iter_mut().for_each(|world| world.0.push((question.clone(), true)));
        others.iter_mut().for_each(|world| world.0.push((question.clone(), false)));
        others
    }
}

/// Names, each with its values from the oldest to the newest.
pub struct Variables<T> {
    histories: HashMap<String, Vec<(World, T)>>,
    undo: UndoLog<T>,
}

/// For each value given since a checkpoint, its name and the values that it replaced. None if there
/// is no checkpoint.
pub struct UndoLog<T>(Option<Vec<Replaced<T>>>);

type Replaced<T> = (String, Vec<(World, T)>);

impl<T> Default for Variables<T> {
    fn default() -> Self {
        Variables { histories: HashMap::default(), undo: UndoLog(None) }
    }
}

impl<T> Variables<T> {
    /// Replaces the value in a world.
    pub fn set(&mut self, name: &str, world: World, value: T) {
        let history = self.histories.entry(name.into()).or_default();
        // Older ones that are hidden cost nothing, and looking for them all would be quadratic.
        let hidden = history.iter().rev().take_while(|(old, _)| old.implies(&world)).count();
        let replaced = history.splice(history.len() - hidden.., [(world, value)]);
        if let Some(log) = &mut self.undo.0 {
            log.push((name.into(), replaced.collect()));
        }
    }

    /// Drops the values of all worlds. Not for use after a checkpoint.
    pub fn forget(&mut self, name: &str) {
        self.histories.remove(name);
    }

    /// Adds a value that builds on the earlier ones. Not for use after a checkpoint.
    pub fn add(&mut self, name: &str, world: World, value: T) {
        self.histories.entry(name.into()).or_default().push((world, value));
    }

    /// Starts a log of what is set. Returns the log of the checkpoint around it, for [`Self::roll_back`].
    pub fn checkpoint(&mut self) -> UndoLog<T> {
        UndoLog(self.undo.0.replace(Vec::new()))
    }

    /// Undoes all that was set since the last checkpoint.
    pub fn roll_back(&mut self, outer: UndoLog<T>) {
        let UndoLog(log) = std::mem::replace(&mut self.undo, outer);
        for (name, replaced) in log.into_iter().flatten().rev() {
            let history = self.histories.entry(name).or_default();
            history.pop();
            history.extend(replaced);
        }
    }

    /// Sets the value in each world that was tried, and `otherwise` in the rest of the `active`.
    pub fn set_all(
        &mut self,
        name: &str,
        outcomes: Outcomes<T>,
        active: &[World],
        otherwise: impl Fn() -> T,
    ) {
        if !outcomes.complete {
            active.iter().for_each(|world| self.set(name, world.clone(), otherwise()));
        }
        outcomes.cases.into_iter().for_each(|(world, value)| self.set(name, world, value));
    }

    /// The values that hold in a trial, from the newest back to the first that is `last`.
    pub fn history(&self, name: &str, trial: &mut Trial, last: impl Fn(&T) -> bool) -> Vec<&T> {
        let mut values = Vec::new();
        for (world, value) in self.histories.get(name).into_iter().flatten().rev() {
            if trial.is_in(world) {
                values.push(value);
                if last(value) {
                    break;
                }
            }
        }
        values
    }

    pub fn get(&self, name: &str, trial: &mut Trial) -> Option<&T> {
        let mut newest_first = self.histories.get(name)?.iter().rev();
        newest_first.find(|(world, _)| trial.is_in(world)).map(|(_, value)| value)
    }

    /// The values of a name in any world.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        self.histories.get(name).into_iter().flatten().map(|(_, value)| value)
    }

    /// In order.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.histories.keys().map(|name| &**name).collect();
        names.sort_unstable();
        names
    }
}
