//! Other spellings of a kernel that take far fewer operations. They round differently, so they are
//! only suggested.

mod factors;
mod running;

use std::collections::HashSet;

use crate::dnf::{Dnf, Stage};
use crate::order::terms;

/// A spelling is suggested if it divides a stage's terms by this much.
const LEAST_SAVING: f64 = 3.0;
/// Fewer terms than this take only microseconds.
const LEAST_TERMS: f64 = 1e6;
/// No more stages than this are looked at, the dearest first.
const MOST_STAGES: usize = 8;

/// A cheaper way to write one statement.
#[derive(Clone, Debug, PartialEq)]
pub struct Spelling {
    /// The array that the statement defines.
    pub array: String,
    /// What is wasteful in it.
    pub why: &'static str,
    /// Its terms, over those of the new statements.
    pub saving: f64,
    /// The new statements.
    pub lines: Vec<String>,
}

impl Dnf {
    /// The cheaper spellings of the stages that have much of the work.
    pub fn cheaper_spellings(&self) -> Vec<Spelling> {
        let mut stages: Vec<&Stage> =
            self.stages.iter().filter(|it| it.fold.is_some() && it.update.is_none()).collect();
        stages.sort_by(|a, b| self.terms_of(b).total_cmp(&self.terms_of(a)));
        let least = LEAST_TERMS
            .max(stages.first().map_or(0.0, |stage| self.terms_of(stage) / MOST_STAGES as f64));
        let is_dear = |stage: &Stage| self.terms_of(stage) >= least;
        let dear: HashSet<_> = stages.iter().filter(|it| is_dear(it)).map(|it| it.out).collect();
        stages.retain(|stage| {
            is_dear(stage) || stage.reads().iter().any(|read| dear.contains(&read.array))
        });
        let spelling = |stage: &&Stage| {
            let found = [running::spelling(self, stage), factors::spelling(self, stage)];
            found.into_iter().flatten().find(|it| it.saving >= LEAST_SAVING)
        };
        stages.iter().take(MOST_STAGES).filter_map(spelling).collect()
    }

    /// The most terms of all a stage's results.
    fn terms_of(&self, stage: &Stage) -> f64 {
        self.written(stage) as f64
            * stage.fold.as_ref().map_or(1, |fold| terms(fold, &self.vars)) as f64
    }

    /// A stage as a user would write it.
    fn statement(&self, stage: &Stage) -> String {
        let shown = self.show_stage(stage);
        shown.split("  #").next().unwrap_or_default().replace("[]", "")
    }
}
