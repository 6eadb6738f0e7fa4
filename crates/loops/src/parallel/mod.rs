//! Turns loops into free axes and folds, from the innermost outwards, as Allen and Kennedy (1987)
//! vectorize them: the statements of a loop are distributed along their dependences, and only those on a
//! cycle stay in order. Every decision holds for all sizes.

mod accumulate;
mod dependence;
mod domain;
mod free;
mod guards;
mod interleave;
mod merge;
mod private;

use std::collections::BTreeSet;
use std::mem;

use crate::form::{
    Assign, Axis, Block, Expr, Facts, Id, Local, Loop, Nest, Op, Poly, Row, Stmt, accesses,
};
use dependence::Graph;

/// What became of a loop, for some of its statements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Free,
    /// The variable, and whether its bits depend on the order of the terms.
    Reduction(Id, bool),
    /// The variable that one step hands to another.
    Carried(Id),
    /// A test ends it.
    Tested,
    /// Its steps are independent, but are no slices of the kernel language, or only with huge temporaries.
    Irregular,
}

/// The range of a loop, and where it is.
#[derive(Clone)]
struct Head<'a> {
    axis: Axis,
    row: Row,
    /// What holds around it.
    facts: &'a Facts,
}

struct Lifter<'a> {
    nest: &'a mut Nest,
    /// Whether reals may be added and multiplied in another order. `None` leaves every loop as it is.
    reorders: Option<bool>,
    fates: Vec<(Row, Id, Fate)>,
    /// How often the source reads or writes each variable outside the loop at hand.
    outside: Vec<usize>,
}

/// Rewrites the body, and gives the fates of its loops, each with its place and its counter.
pub fn parallelize(nest: &mut Nest, keeps_order: bool) -> Vec<(Row, Id, Fate)> {
    rewrite(nest, Some(!keeps_order))
}

/// Rewrites only what the kernel language lacks, which is `if`.
pub fn keep_as_written(nest: &mut Nest) {
    rewrite(nest, None);
}

fn rewrite(nest: &mut Nest, reorders: Option<bool>) -> Vec<(Row, Id, Fate)> {
    let (body, facts) = (mem::take(&mut nest.body), nest.facts());
    let mut outside = vec![0; nest.variables.len()];
    accesses(&body.statements).iter().for_each(|access| outside[access.id.0] += 1);
    let mut lifter = Lifter { nest, reorders, fates: Vec::new(), outside };
    let mut body = lifter.block(body, &facts);
    let fates = lifter.fates;
    guards::settle(nest, &mut body, &facts);
    nest.body = body;
    fates
}

impl Lifter<'_> {
    /// A block of assignments and of the loops that must stay.
    fn block(&mut self, Block { statements, locals }: Block, facts: &Facts) -> Block {
        let mut done = Block { statements: Vec::new(), locals };
        for statement in statements {
            done.append(match statement {
                Stmt::If(test, then, otherwise, row) => {
                    let then = self.block(then.into(), &facts.given([&test]));
                    let otherwise =
                        self.block(otherwise.into(), &facts.given([&test.clone().negated()]));
                    guards::flatten(self.nest, test, [then, otherwise], row, facts)
                }
                Stmt::Loop(it) => self.repeat(it, facts),
                other => vec![other].into(),
            });
        }
        merge::tidy(self.nest, &mut done, facts);
        interleave::interleave(self.nest, &mut done.statements, facts);
        done
    }

    fn repeat(&mut self, Loop { axis, test, body, row }: Loop, facts: &Facts) -> Block {
        let inside: Vec<Id> = accesses(&body.statements).iter().map(|access| access.id).collect();
        let body = self.block(body, &facts.within([&axis]));
        if test.is_some() || self.reorders.is_none() {
            self.fates.push((row, axis.id, Fate::Tested));
            return vec![Stmt::Loop(Loop { axis, test, body, row })].into();
        }
        inside.iter().for_each(|id| self.outside[id.0] -= 1);
        let done = self.distribute(&Head { axis, row, facts }, body);
        inside.iter().for_each(|id| self.outside[id.0] += 1);
        done
    }

    /// Gives each group of statements a loop of its own, and lifts those that it can. The statements that
    /// share a temporary are one group, so a loop that stays needs no copies of that.
    fn distribute(&mut self, head: &Head, body: Block) -> Block {
        let graph = Graph::new(self.nest, head, &body, self.reorders == Some(true));
        self.fates.extend(
            graph
                .interleaved
                .iter()
                .map(|(id, rounds)| (head.row, head.axis.id, Fate::Reduction(*id, *rounds))),
        );
        let (mut done, mut kept) = (Block::default(), Vec::new());
        let keep = |kept: &mut Vec<usize>, done: &mut Block| {
            if !kept.is_empty() {
                let body = part(&body, &mem::take(kept));
                done.statements.push(Stmt::Loop(Loop {
                    axis: head.axis.clone(),
                    test: None,
                    body,
                    row: head.row,
                }));
            }
        };
        for group in graph.groups(true) {
            let own = part(&body, &group);
            let others = (0..body.statements.len()).filter(|at| !group.contains(at));
            let is_shared = |id: Id| others.clone().any(|at| body.statements[at].touches(id));
            let lifted = (self.lift(head, own.clone()))
                .or_else(|| {
                    let private =
                        private::privatize(self.nest, head, &own, &is_shared, &self.outside)?;
                    self.lift(head, private)
                })
                .or_else(|| self.lift_halves(head, &own));
            match lifted {
                Some(lifted) => {
                    keep(&mut kept, &mut done);
                    done.append(lifted);
                }
                None => {
                    let fate = graph.carrier(&group).map_or(Fate::Irregular, Fate::Carried);
                    self.fates.push((head.row, head.axis.id, fate));
                    kept.extend(group);
                }
            }
        }
        keep(&mut kept, &mut done);
        done
    }

    /// The statements without their loop, if none of them needs it.
    fn lift(&mut self, head: &Head, mut body: Block) -> Option<Block> {
        let graph = Graph::new(self.nest, head, &body, self.reorders == Some(true));
        let own: BTreeSet<Id> = body.locals.iter().map(|local| local.id).collect();
        let mut done = Block { statements: Vec::new(), locals: mem::take(&mut body.locals) };
        free::copy_per_step(&head.axis, &mut done.locals, &mut body.statements)?;
        let mut fates = Vec::new();
        for group in graph.groups(false) {
            let ([at], statements) = (&group[..], &body.statements) else { return None };
            let (lifted, fate) = match &statements[*at] {
                Stmt::Assign(assign) if graph.overwrites(*at) => {
                    let sum =
                        accumulate::fold(self.nest, head, assign, self.reorders == Some(true))?;
                    (Stmt::Assign(sum.0), Fate::Reduction(assign.target, sum.1))
                }
                Stmt::Loop(_) if graph.carrier(&group).is_some() => return None,
                other => (free::widen(self.nest, head, other.clone(), &own)?, Fate::Free),
            };
            done.statements.push(lifted);
            fates.push((head.row, head.axis.id, fate));
        }
        if stores_too_much(&done) {
            return None;
        }
        self.fates.extend(fates);
        Some(done)
    }

    /// Where the steps read an element that just one of them writes, as in Floyd and Warshall's
    /// algorithm, the steps up to that one may be independent, and those after it.
    fn lift_halves(&mut self, head: &Head, body: &Block) -> Option<Block> {
        let (all, counter) = (accesses(&body.statements), head.axis.counter());
        let pairs = all.iter().filter(|it| it.is_write).flat_map(|write| {
            let reads = all.iter().filter(move |read| !read.is_write && read.id == write.id);
            reads.flat_map(move |read| {
                write.subscripts.iter().zip(&read.subscripts).map(move |both| (read, both))
            })
        });
        let mut seams = pairs.filter_map(|(read, (written, position))| {
            let (1, rest) = Poly::of(written).linear_in(&counter)? else { return None };
            let seam = (Poly::of(position) - rest + 1).expr();
            let is_fixed = seam.is_affine()
                && !seam.uses(head.axis.id)
                && !read.counters.iter().any(|id| seam.uses(*id));
            is_fixed.then_some(seam)
        });
        let seam = seams.next().filter(|_| body.locals.is_empty())?;
        let (Axis { id, start, stop }, told) = (head.axis.clone(), self.fates.len());
        let first = Axis {
            id,
            start: start.clone(),
            stop: Expr::op(Op::Min, [stop.clone(), seam.clone()]),
        };
        let second = Axis { id, start: Expr::op(Op::Max, [start, seam]), stop };
        let mut done = Block::default();
        for half in [first, second] {
            let Some(lifted) =
                self.lift(&Head { axis: head.facts.axis(&half), ..head.clone() }, body.clone())
            else {
                self.fates.truncate(told);
                return None;
            };
            done.append(lifted);
        }
        Some(done)
    }
}

/// Whether a temporary has more axes than the sums that it serves, and would be stored whole, as the forces
/// between all pairs of bodies would. That happens unless each of those sums defines an array of its own.
fn stores_too_much(block: &Block) -> bool {
    let sums =
        || block.statements.iter().filter_map(Stmt::as_assign).filter(|it| !block.owns(it.target));
    let is_whole = |it: &Assign| {
        let is_only = sums().filter(|other| other.target == it.target).count() == 1;
        is_only
            && it.subscripts.len() == it.axes.len()
            && it.axes.iter().all(|axis| axis.start == Expr::Int(0))
    };
    let widest = sums().map(|it| it.axes.len()).max().unwrap_or(0).max(1);
    sums().count() > 1
        && !sums().all(is_whole)
        && block.locals.iter().any(|local| local.copies.len() > widest)
}

/// Some statements of a block, with the locals that they use.
fn part(block: &Block, positions: &[usize]) -> Block {
    let statements: Vec<Stmt> = positions.iter().map(|at| block.statements[*at].clone()).collect();
    let is_used = |local: &&Local| statements.iter().any(|it| it.touches(local.id));
    Block { locals: block.locals.iter().filter(is_used).cloned().collect(), statements }
}
