//! The ONF as the machine sees it: serial loops and branches around blocks of straight-line code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rhocast_algebra::index::VarInfo;
use rhocast_algebra::{Index, Var, Vars};
use rhocast_onf::{BufferId, Level, Onf, Stmt};

use crate::code::{Cost, Scope, Selector};
use crate::rates::Core;
use crate::sample::Ragged;
use crate::traffic::{Counter, Reference};

/// A statement.
pub(crate) enum Node {
    /// A position in [`Nest::blocks`].
    Block(usize),
    Loop(Loop),
    If {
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
    pub cost: Cost,
    /// Positions in [`Nest::references`].
    pub references: Range<usize>,
    /// Bytes of non-temporal stores in one execution.
    pub nontemporal_bytes: i64,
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
    /// How many serial loops there are.
    pub loops: usize,
    /// The buffers that each part stores to.
    written: BTreeSet<(usize, BufferId)>,
    /// For a phase and a buffer, the part that prefetches its lines.
    prefetched: BTreeMap<(usize, BufferId), usize>,
}

impl Nest {
    pub fn new(onf: &Onf, core: &Core) -> Nest {
        let mut builder = Builder {
            onf,
            core,
            nest: Nest { titles: vec![onf.name.clone()], ..Nest::default() },
            scope: Scope::default(),
            loops: Vec::new(),
            part: 0,
            vars: onf.vars.clone(),
            open: None,
        };
        for phase in &onf.phases {
            let body = builder.body(&phase.body, 0, None);
            builder.nest.phases.push(body);
        }
        builder.nest
    }

    /// The part that prefetches what a block reads of a buffer, if one does.
    pub fn prefetcher(&self, block: &Block, buffer: BufferId) -> Option<usize> {
        self.prefetched.get(&(block.phase, buffer)).copied()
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
    scope: Scope,
    loops: Vec<Counter>,
    part: usize,
    /// The ONF's variables, and narrower ones to reason with.
    vars: Vars,
    /// The block that is being collected.
    open: Option<Selector<'a>>,
}

impl<'a> Builder<'a> {
    /// The last block of the body also pays for the tests before the body, or for the loop that it `closes`.
    fn body(&mut self, statements: &[Stmt], tests: usize, closes: Option<Var>) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.statements(statements, &mut nodes);
        self.close_with(&mut nodes, tests, closes);
        nodes
    }

    fn selector(&mut self) -> (&mut Selector<'a>, &Scope) {
        (self.open.get_or_insert_with(|| Selector::new(self.onf, self.core)), &self.scope)
    }

    fn close(&mut self, nodes: &mut Vec<Node>) {
        self.close_with(nodes, 0, None);
    }

    fn close_with(&mut self, nodes: &mut Vec<Node>, tests: usize, closes: Option<Var>) {
        let Some(selector) = self.open.take() else { return };
        let (cost, touches, nontemporal_bytes) = selector.finish(tests, closes, nodes.is_empty());
        let first = self.nest.references.len();
        for touch in touches {
            self.nest.written.extend(touch.written.then_some((self.part, touch.buffer)));
            self.nest.references.extend(touch.references(self.onf, &self.loops));
        }
        let references = first..self.nest.references.len();
        let (phase, part) = (self.nest.phases.len(), self.part);
        nodes.push(Node::Block(self.nest.blocks.len()));
        self.nest.blocks.push(Block { cost, references, nontemporal_bytes, phase, part });
    }

    fn statements(&mut self, statements: &[Stmt], nodes: &mut Vec<Node>) {
        statements.iter().for_each(|statement| self.statement(statement, nodes));
    }

    fn statement(&mut self, statement: &Stmt, nodes: &mut Vec<Node>) {
        match statement {
            Stmt::Store { to, value, nontemporal } => {
                let (selector, scope) = self.selector();
                selector.store(scope, (to, value, *nontemporal), None);
            }
            Stmt::Prefetch(access) => {
                self.nest.prefetched.insert((self.nest.phases.len(), access.buffer), self.part);
                let (selector, scope) = self.selector();
                selector.prefetch(scope, access);
            }
            Stmt::For { var, start, stop, level, body } => {
                let (start, stop) = (self.scope.resolve(start), self.scope.resolve(stop));
                match (level, start.as_constant().zip(stop.as_constant()), &body[..]) {
                    (_, Some((start, stop)), _) if stop <= start => {}
                    (
                        Level::Lanes(size),
                        Some((_, count)),
                        [Stmt::Store { to, value, nontemporal }],
                    ) => {
                        let (selector, scope) = self.selector();
                        selector.store(
                            scope,
                            (to, value, *nontemporal),
                            Some((*var, count, *size)),
                        );
                    }
                    (_, Some((start, stop)), _)
                        if *level != Level::Serial || is_peeled(stop - start, body) =>
                    {
                        for value in start..stop {
                            self.scope.unrolled.push((*var, value));
                            self.statements(body, nodes);
                            self.scope.unrolled.pop();
                        }
                    }
                    _ => self.serial(Counter { var: *var, start }, stop, body, nodes),
                }
            }
            Stmt::If { all, then, otherwise } => {
                let mut all: Vec<Index> =
                    all.iter().map(|index| self.scope.resolve(index)).collect();
                all.retain(|index| index.as_constant().is_none_or(|n| n < 0));
                if all.is_empty() || all.iter().any(|index| index.as_constant().is_some()) {
                    return self.statements(if all.is_empty() { then } else { otherwise }, nodes);
                }
                self.close(nodes);
                let [then, otherwise] =
                    [then, otherwise].map(|body| self.body(body, all.len(), None));
                nodes.push(Node::If { all, then, otherwise });
            }
            Stmt::Alloc { buffer, body } => {
                self.scope.registers.push((*buffer, self.scope.depth));
                self.statements(body, nodes);
                self.scope.registers.pop();
            }
            Stmt::Part { title, body } => {
                self.close(nodes);
                let titles = &mut self.nest.titles;
                let part = titles.iter().position(|known| known == title).unwrap_or_else(|| {
                    titles.push(title.clone());
                    titles.len() - 1
                });
                let outer = std::mem::replace(&mut self.part, part);
                self.statements(body, nodes);
                self.close(nodes);
                self.part = outer;
            }
        }
    }

    fn serial(&mut self, counter: Counter, stop: Index, body: &[Stmt], nodes: &mut Vec<Node>) {
        self.close(nodes);
        let Counter { var, start } = counter.clone();
        let (outer, mut stored) = (self.scope.clone(), Vec::new());
        let innermost = !survey(body, &mut stored);
        self.scope.innermost = innermost.then_some(var);
        self.scope.nearest = Some(var);
        self.scope.stored = stored;
        self.scope.depth += 1;
        let length = stop.clone() - &start;
        let varies =
            self.loops.last().is_some_and(|outer| length.stride(outer.var).is_some_and(|k| k != 0));
        let first = self.nest.blocks.len();
        self.loops.push(counter);
        let body = self.body(body, 0, Some(var));
        self.loops.pop();
        self.scope = outer;
        let (depth, ragged) = (self.scope.depth, self.ragged(&body, var));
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

/// Whether a compiler writes a loop out, which it does if that makes the code no longer.
fn is_peeled(trips: i64, body: &[Stmt]) -> bool {
    trips == 1 || (trips == 2 && matches!(body, [Stmt::Store { .. }]))
}

/// Whether there is a serial loop among the statements. Also lists the buffers that they store to.
fn survey(statements: &[Stmt], stored: &mut Vec<BufferId>) -> bool {
    let mut has_loop = false;
    Stmt::visit(statements, &mut |statement| match statement {
        Stmt::Store { to, .. } => stored.push(to.buffer),
        Stmt::For { level: Level::Serial, start, stop, body, .. } => {
            let trips =
                (stop.clone() - start).as_constant().filter(|_| start.as_constant().is_some());
            has_loop |= !trips.is_some_and(|trips| is_peeled(trips, body));
        }
        _ => {}
    });
    has_loop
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
        Node::If { all, then, otherwise } => {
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
