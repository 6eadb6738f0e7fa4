//! What makes a DNF a whole program: updates of slices, sequential loops, and checks at run time.

mod carried;
mod describe;
mod overlap;

pub use carried::{Carried, Obstacle};

use crate::dnf::{Array, ArrayId, Dnf, FoldAxis, Role, Stage};
use crate::index::{Index, Load, Var, Vars, product};

/// The words of [`Dnf::status`]: one that is left to the back end, then the number of the check that
/// failed, counted from 1, its position and its value.
pub const STATUS_WORDS: i64 = 4;

/// Where a stage writes. It reads old values only, and the elements that it does not name keep theirs.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// One for each dimension. No two values of the free axes give the same element.
    pub subscripts: Vec<Index>,
    /// Each free axis runs from 0 to its length, which may be 0 or less. A length uses no free axis.
    pub lengths: Vec<Index>,
}

/// A position in [`Dnf::loops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoopId(pub u32);

/// A `for`. To the stages inside, its counter is like a run-time integer.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    /// The counter and its bounds.
    pub axis: FoldAxis,
    /// The loop around it.
    pub within: Option<LoopId>,
    /// For a `while`: a scalar variable that one stage of each step writes. A 0 ends the loop there.
    pub test: Option<ArrayId>,
    /// Whether the test seldom holds, since the loop only finds out where a check has failed.
    pub is_rare: bool,
}

/// A subscript or a bound that is data, and so is checked when the kernel runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// What is checked, such as "the subscript `ids[t]` of `E`".
    pub what: String,
    /// The indices that make up a position, outermost first: each name, least value and extent.
    pub indices: Vec<(String, i64, i64)>,
    /// The values that are allowed, as they are shown.
    pub range: String,
}

impl Check {
    /// What generated code prints when it fails.
    pub fn message(&self) -> String {
        format!("{} is outside {}", self.what, self.range)
    }
}

/// The record of a check that failed. Of its positions, that is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// A position in [`Dnf::checks`].
    pub check: usize,
    /// γ of the check's indices.
    pub position: i64,
    /// The value there.
    pub value: i64,
}

/// The stages of a DNF, nested in their loops.
#[derive(Clone, Debug)]
pub enum Item {
    /// A stage.
    Stage(Stage),
    /// A loop.
    Loop(FoldAxis, Vec<Item>),
    /// Ends the loop around it if this is negative.
    Exit(Index),
}

impl Failure {
    /// What the words of a status say.
    pub fn of(words: &[i64]) -> Option<Failure> {
        let check = usize::try_from(words[1]).ok()?.checked_sub(1)?;
        Some(Failure { check, position: words[2], value: words[3] })
    }
}

impl Item {
    /// Every stage of some items, at any depth, in order.
    pub fn stages<'a>(items: &'a [Item]) -> Vec<&'a Stage> {
        let of_one = |item: &'a Item| match item {
            Item::Stage(stage) => vec![stage],
            Item::Loop(_, body) => Item::stages(body),
            Item::Exit(_) => Vec::new(),
        };
        items.iter().flat_map(of_one).collect()
    }

    /// The bounds and the tests among some items, at any depth.
    pub fn controls<'a>(items: &'a [Item]) -> Vec<&'a Index> {
        let of_one = |item: &'a Item| match item {
            Item::Exit(test) => vec![test],
            Item::Loop(axis, body) => {
                [vec![&axis.start, &axis.stop], Item::controls(body)].concat()
            }
            Item::Stage(_) => Vec::new(),
        };
        items.iter().flat_map(of_one).collect()
    }

    /// Lets `f` change every stage of some items.
    pub fn edit_stages(items: &mut [Item], f: &mut impl FnMut(&mut Stage)) {
        for item in items {
            match item {
                Item::Stage(stage) => f(stage),
                Item::Loop(_, body) => Item::edit_stages(body, f),
                Item::Exit(_) => {}
            }
        }
    }
}

impl std::ops::Index<LoopId> for Dnf {
    type Output = Loop;
    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id.0 as usize]
    }
}

/// The most elements that a stage writes.
pub(crate) fn written(stage: &Stage, arrays: &[Array], vars: &Vars) -> i64 {
    match &stage.update {
        Some(update) => product(update.lengths.iter().map(|length| length.range(vars).1.max(0))),
        None => arrays[stage.out.0 as usize].elements(),
    }
}

impl Dnf {
    /// A kernel with no loops and no checks.
    pub fn new(
        name: String,
        compute: crate::DType,
        (vars, integers): (Vars, Vec<Var>),
        arrays: Vec<Array>,
        stages: Vec<Stage>,
    ) -> Dnf {
        Dnf {
            name,
            compute,
            vars,
            integers,
            arrays,
            stages,
            loops: Vec::new(),
            checks: Vec::new(),
            status: None,
        }
    }

    /// The most elements that a stage writes.
    pub fn written(&self, stage: &Stage) -> i64 {
        written(stage, &self.arrays, &self.vars)
    }

    /// Whether some stage is an update. Every kernel with a loop or a check has one.
    pub fn has_updates(&self) -> bool {
        self.stages.iter().any(|stage| stage.update.is_some())
    }

    /// Whether no stage writes some argument or result, since its updates are empty at these sizes.
    pub(crate) fn leaves_a_result(&self) -> bool {
        let mut results = (0..)
            .map(ArrayId)
            .zip(&self.arrays)
            .filter(|(_, array)| matches!(array.role, Role::InOut | Role::Output));
        results.any(|(id, _)| self.stages.iter().all(|stage| stage.out != id))
    }

    /// The loops around a stage, outermost first.
    pub fn nest(&self, stage: &Stage) -> Vec<LoopId> {
        let mut all: Vec<_> = std::iter::successors(stage.within, |id| self[*id].within).collect();
        all.reverse();
        all
    }

    /// Its stages as a tree.
    pub fn items(&self) -> Vec<Item> {
        self.items_of(&self.stages, 0)
    }

    fn items_of(&self, stages: &[Stage], depth: usize) -> Vec<Item> {
        let inner = |stage: &Stage| self.nest(stage).get(depth).copied();
        let mut items = Vec::new();
        for same in stages.chunk_by(|a, b| inner(a).is_some() && inner(a) == inner(b)) {
            if let Some(id) = inner(&same[0]) {
                items.push(Item::Loop(self[id].axis.clone(), self.items_of(same, depth + 1)));
                continue;
            }
            let stage = &same[0];
            items.push(Item::Stage(stage.clone()));
            if let Some(around) =
                stage.within.map(|id| &self[id]).filter(|it| it.test == Some(stage.out))
            {
                let flag = Load::flag(stage.out.0, 0, !around.is_rare);
                items.push(Item::Exit(Index::from(flag) - 1));
            }
        }
        items
    }

    /// Every integer that a subscript or a bound loads.
    pub fn loads(&self) -> Vec<&Load> {
        let bounds = self.loops.iter().flat_map(|it| [&it.axis.start, &it.axis.stop]);
        self.stages.iter().flat_map(Stage::indices).chain(bounds).flat_map(Index::loads).collect()
    }

    /// Lets `f` change each of those.
    pub fn edit_loads(&mut self, mut f: impl FnMut(&mut Load)) {
        self.map_indices(&mut |index| index.edit_loads(&mut f));
    }

    /// Replaces every index of the stages and the loops.
    pub(crate) fn map_indices(&mut self, f: &mut impl FnMut(&Index) -> Index) {
        self.stages.iter_mut().for_each(|stage| stage.map_indices(f));
        for Loop { axis, .. } in &mut self.loops {
            (axis.start, axis.stop) = (f(&axis.start), f(&axis.stop));
        }
    }
}
