//! An ONF as the model sees it: serial loops and branches around blocks of straight-line code.

mod accesses;
mod instructions;

use std::collections::BTreeSet;
use std::ops::Range;

use rhocast_algebra::index::VarInfo;
use rhocast_algebra::{Index, Var, Vars};
use rhocast_codegen::Counted;
use rhocast_onf::{BufferId, Onf};
use rustc_hash::FxHashMap;

use crate::Bound;
use crate::code::{Counts, Op, Read, Reader};
use crate::core::Core;
use crate::sample::{Ragged, STEPS};
use crate::traffic::{Counter, Reference, Touch};

/// A statement.
pub(crate) enum Node {
    /// A position in [`Nest::blocks`].
    Block(usize),
    Loop(Loop),
    If {
        /// Its position among all branches.
        number: usize,
        all: Vec<Index>,
        then: Vec<Node>,
        otherwise: Vec<Node>,
    },
}

/// A serial loop.
pub(crate) struct Loop {
    pub var: Var,
    pub start: Index,
    pub stop: Index,
    /// Its position among all loops.
    pub number: usize,
    /// The number of loops around it.
    pub depth: usize,
    /// How its iterations differ.
    pub ragged: Ragged,
    /// The most loops inside each other, from this one on, that are ragged throughout.
    pub triangles: u32,
    /// Whether no loop is inside.
    pub innermost: bool,
    /// Whether its length changes with each iteration of the loop around it.
    pub varies: bool,
    /// The blocks inside.
    pub blocks: Range<usize>,
    pub body: Vec<Node>,
}

/// Straight-line code.
pub(crate) struct Block {
    pub ops: Vec<Op>,
    pub counts: Counts,
    /// The cycles of its busiest resource, and which that is.
    pub busiest: (f64, Bound),
    /// Positions in [`Nest::references`].
    pub references: Range<usize>,
    /// Those of each touch.
    pub touches: Vec<Range<usize>>,
    pub phase: usize,
    /// A position in [`Nest::titles`].
    pub part: usize,
}

#[derive(Default)]
pub(crate) struct Nest {
    pub phases: Vec<Vec<Node>>,
    pub blocks: Vec<Block>,
    pub references: Vec<Reference>,
    pub titles: Vec<String>,
    /// How many serial loops and branches there are.
    pub loops: usize,
    pub branches: usize,
    /// The buffers that each part stores to.
    written: BTreeSet<(usize, BufferId)>,
}

impl Nest {
    /// `phase` gives the nodes of each of the `phases`.
    fn build<P>(
        onf: &Onf,
        core: &Core,
        phases: impl IntoIterator<Item = P>,
        phase: impl Fn(&mut Builder, P) -> Vec<Node>,
    ) -> Nest {
        let nest = Nest { titles: vec![onf.name.clone()], ..Nest::default() };
        let (vars, parts) = (onf.vars.clone(), FxHashMap::from_iter([(onf.name.clone(), 0)]));
        let mut builder =
            Builder { onf, core, nest, loops: Vec::new(), part: 0, parts, vars, open: None };
        for own in phases {
            let body = phase(&mut builder, own);
            builder.nest.phases.push(body);
        }
        builder.nest
    }

    /// Whether the lines of a buffer that a block brings in are written before they leave again.
    pub fn is_dirtied(&self, block: &Block, buffer: BufferId) -> bool {
        self.written.contains(&(block.part, buffer))
    }
}

struct Builder<'a> {
    onf: &'a Onf,
    core: &'a Core,
    nest: Nest,
    loops: Vec<Counter>,
    /// The position in [`Nest::titles`] of the part at hand, and that of each title.
    part: usize,
    parts: FxHashMap<String, usize>,
    /// The ONF's variables, and narrower ones to reason with.
    vars: Vars,
    /// The block that is being collected.
    open: Option<Reader<'a>>,
}

impl<'a> Builder<'a> {
    fn reader(&mut self) -> &mut Reader<'a> {
        let nearest = self.loops.last().map(|counter| counter.var);
        self.open.get_or_insert_with(|| Reader::new(self.onf, self.core, nearest))
    }

    fn close(&mut self, nodes: &mut Vec<Node>) {
        let Some(reader) = self.open.take() else { return };
        let (busiest, Read { ops, counts, touches }) =
            (reader.read.busiest(self.core), reader.read);
        let first = self.nest.references.len();
        let list = |touch: Touch| {
            let first = self.nest.references.len();
            self.nest.written.extend(touch.written.then_some((self.part, touch.buffer)));
            self.nest.references.extend(touch.references(self.onf, &self.loops));
            first..self.nest.references.len()
        };
        let touches = touches.into_iter().map(list).collect();
        let references = first..self.nest.references.len();
        let (phase, part) = (self.nest.phases.len(), self.part);
        nodes.push(Node::Block(self.nest.blocks.len()));
        self.nest.blocks.push(Block { ops, counts, busiest, references, touches, phase, part });
    }

    fn choice(&mut self, all: Vec<Index>, [then, otherwise]: [Vec<Node>; 2]) -> Node {
        self.nest.branches += 1;
        Node::If { number: self.nest.branches - 1, all, then, otherwise }
    }

    fn serial(
        &mut self,
        counted: &Counted,
        nodes: &mut Vec<Node>,
        body: impl FnOnce(&mut Self) -> Vec<Node>,
    ) {
        self.close(nodes);
        let Counted { var, start, stop, innermost } = counted.clone();
        let length = stop.clone() - &start;
        let varies =
            self.loops.last().is_some_and(|outer| length.stride(outer.var).is_some_and(|k| k != 0));
        let first = self.nest.blocks.len();
        self.loops.push(Counter { var, start: start.clone() });
        let body = body(self);
        self.loops.pop();
        let (depth, ragged) = (self.loops.len(), self.ragged(&body, var));
        let blocks = first..self.nest.blocks.len();
        self.nest.loops += 1;
        nodes.push(Node::Loop(Loop {
            number: self.nest.loops - 1,
            var,
            start,
            stop,
            depth,
            ragged,
            triangles: triangles(&body) + u32::from(ragged == Ragged::Throughout),
            innermost,
            varies,
            blocks,
            body,
        }));
    }

    fn ragged(&mut self, body: &[Node], var: Var) -> Ragged {
        if !steers(body, var) {
            return Ragged::No;
        }
        let VarInfo { min, max, .. } = self.onf.vars[var];
        let between = Index::from(self.vars.add("", min.saturating_add(1), max.saturating_sub(1)));
        let changes = |index: &Index, is_condition: bool| {
            let index = index.with(var, &between);
            let (low, high) = index.range(&self.vars);
            let decided = is_condition && (low >= 0 || high < 0);
            !decided && between.as_var().is_some_and(|var| index.simplify(&self.vars).uses(var))
        };
        // Code that touches nothing only prefetches, and is too light to be worth more samples.
        let touches = |at: usize| !self.nest.blocks[at].references.is_empty();
        match any_control(body, &touches, &|index, test| index.uses(var) && changes(index, test)) {
            true => Ragged::Throughout,
            false => Ragged::AtEnds,
        }
    }
}

/// Whether some condition fails at most of a few points, scattered over the counters' ranges.
fn seldom_hold(all: &[Index], vars: &Vars) -> bool {
    const POINTS: usize = 9;
    let holds = |point: &usize| {
        let place = |var: Var| {
            let fraction = (0.5 + *point as f64 * STEPS[var.0 as usize % STEPS.len()]).fract();
            Some(vars[var].min + (fraction * vars.extent(var) as f64) as i64)
        };
        all.iter().all(|index| index.fix(&place).constant() >= 0)
    };
    2 * (0..POINTS).filter(holds).count() < POINTS
}

/// Whether `var` decides which blocks run, or how often.
pub(crate) fn steers(nodes: &[Node], var: Var) -> bool {
    any_control(nodes, &|_| true, &|index, _| index.uses(var))
}

/// Whether some bound or condition passes a `test`, which is told if it has a condition. A branch
/// around nothing but blocks is left out, unless one of them `counts`.
fn any_control(
    nodes: &[Node],
    counts: &dyn Fn(usize) -> bool,
    test: &dyn Fn(&Index, bool) -> bool,
) -> bool {
    let matters = |node: &Node| match node {
        Node::Block(at) => counts(*at),
        Node::Loop(inner) => !inner.innermost || inner.blocks.clone().any(counts),
        Node::If { .. } => true,
    };
    nodes.iter().any(|node| match node {
        Node::Block(_) => false,
        Node::Loop(Loop { start, stop, body, .. }) => {
            test(start, false) || test(stop, false) || any_control(body, counts, test)
        }
        Node::If { all, then, otherwise, .. } => {
            (then.iter().chain(otherwise).any(matters) && all.iter().any(|index| test(index, true)))
                || [then, otherwise].iter().any(|body| any_control(body, counts, test))
        }
    })
}

/// The most loops inside each other whose iterations differ throughout.
fn triangles(nodes: &[Node]) -> u32 {
    let inside = |node: &Node| match node {
        Node::Block(_) => 0,
        Node::Loop(inner) => inner.triangles,
        Node::If { then, otherwise, .. } => triangles(then).max(triangles(otherwise)),
    };
    nodes.iter().map(inside).max().unwrap_or(0)
}
