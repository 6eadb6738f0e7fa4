//! Inlining: which temporaries stay stages, and which are substituted into their readers.

use rhocast_algebra::dnf::{ArrayId, FoldAxis, Read};
use rhocast_algebra::index::{by_pairs, by_position};
use rhocast_algebra::{Expr, Index, Var, Vars};

use super::{Graph, Node, has_acc, with_acc};
use crate::plan::usual_stride;
use crate::reason::Reasons;
use crate::target::{is_heavy, operations};

/// Inlining stops at this many nodes and index atoms in a stage, so that a chain of `let`s cannot
/// grow exponentially and the C compiler's time stays short.
const STAGE_SIZE: usize = 400;
/// A value of at most this many operations is computed again by each stage that reads it.
const CHEAP_OPERATIONS: i64 = 2;
/// The operations that storing an element in memory and loading it again are worth.
const BYTE_OPERATIONS: i64 = 32;

/// A fold of at most this many terms may be unrolled.
const UNROLLED_TERMS: i64 = 9;

impl Graph {
    /// Unrolls each serial fold of a few terms that is `wanted`.
    pub fn unroll_short_folds(
        &mut self,
        wanted: impl Fn(&Node, &Vars) -> bool,
        reasons: &mut Reasons,
    ) {
        for at in 0..self.nodes.len() {
            let (node, mut steps) = (&self.nodes[at], Vec::new());
            let is_short = (1..=UNROLLED_TERMS).contains(&node.terms(&self.vars))
                && wanted(node, &self.vars)
                && node.bounds().all(|it| it.as_constant().is_some());
            let Some(fold) = node.fold.as_ref().filter(|it| {
                is_short
                    && it.order.strands == 1
                    && it.order.runs.is_empty()
                    && it.order.chunks.is_empty()
            }) else {
                continue;
            };
            steps.push(fold.step.clone());
            for FoldAxis { var, start, stop } in &fold.axes {
                let at = |step: &Expr<Read>, value: i64| {
                    step.substitute(&by_pairs(&[(*var, value.into())]), &self.vars)
                };
                let all =
                    |step| (start.constant()..stop.constant()).map(move |value| at(step, value));
                steps = steps.iter().flat_map(all).collect();
            }
            let has_one_sum = |expr: &Expr<Read>| {
                let mut count = 0;
                expr.visit(&mut |it| count += i32::from(*it == Expr::Acc));
                count == 1
            };
            if has_one_sum(&fold.step) && !steps.is_empty() {
                let sum = steps.iter().fold(fold.op.start(), |sum, step| with_acc(step, &sum));
                reasons.add(
                    &self.name_of(node),
                    "inline",
                    "its fold is unrolled",
                    format!("it has {} terms", steps.len()),
                );
                self.nodes[at] =
                    Node { fold: None, value: with_acc(&node.value, &sum), ..node.clone() };
            }
        }
    }

    /// Whether computing a temporary at each read costs less than storing it. In a fold it never does.
    fn is_cheaper_to_recompute(&self, node: &Node, readers: &[usize]) -> bool {
        let each = operations(&node.value) + node.reads().len() as i64;
        let of_one = |at: &usize| {
            let reader = &self.nodes[*at];
            let reads = reader.reads().iter().filter(|read| read.array == node.out.array).count();
            (reads == 0 || reader.fold.is_none()).then_some(reads as i64 * each)
        };
        readers.iter().map(of_one).sum::<Option<i64>>().is_some_and(|all| all <= BYTE_OPERATIONS)
    }

    /// Computes a result that later stages read by rows as a temporary, so that they can fuse.
    pub fn name_reread_results(&mut self) {
        let consumers = self.consumers();
        for at in (0..self.nodes.len()).rev() {
            let node = self.nodes[at].clone();
            let array = node.out.array;
            let by_rows = |reader: &Node| {
                let row = |read: &Read| read.subscripts.first().and_then(Index::as_var);
                let mut reads = reader.reads().into_iter().filter(|read| read.array == array);
                reads.all(|read| row(read).is_some_and(|var| reader.axes.contains(&var)))
            };
            let exact = self.array(array).dtype == self.compute;
            if self.is_temporary(array) || consumers[at].is_empty() || !exact {
                continue;
            }
            if self.nodes[at + 1..].iter().all(by_rows) {
                let (producer, element) =
                    self.temporary(self.name_of(&node), &node.axes, node.fold, node.value);
                for reader in &mut self.nodes[at + 1..] {
                    reader.edit_reads(|read| {
                        if read.array == array {
                            read.array = element.array;
                        }
                    });
                }
                let copy =
                    Node { out: node.out, axes: node.axes, fold: None, value: Expr::Read(element) };
                self.nodes[at] = copy;
                self.nodes.insert(at, producer);
            }
        }
    }

    /// Writes pointwise temporaries into their readers, and makes pointwise readers epilogues.
    /// `is_too_large` picks the temporaries that cannot be kept near their readers, and the last cache
    /// holds `cached` elements.
    pub fn inline(
        &mut self,
        is_too_large: &dyn Fn(&Graph, &Node) -> bool,
        cached: i64,
        reasons: &mut Reasons,
    ) {
        let consumers = self.consumers();
        for (at, readers) in consumers.iter().enumerate() {
            let node = self.nodes[at].clone();
            let name = self.name_of(&node);
            if !self.is_temporary(node.out.array) {
                continue;
            }
            if node.fold.is_none() {
                let limits = (is_too_large(self, &node), cached);
                if let Some(because) = self.why_inline(&node, readers, limits)
                    && !self.is_overwritten(at, readers)
                {
                    readers.iter().for_each(|reader| self.substitute_into(&node, *reader));
                    reasons.add(&name, "inline", "computed where it is read", because);
                }
            } else if let [reader] = readers[..]
                && self.make_epilogue(&node, reader)
            {
                let decision = format!("{} is its epilogue", self.name_of(&self.nodes[reader]));
                reasons.add(
                    &name,
                    "inline",
                    decision,
                    "that is its only reader, element by element",
                );
            }
        }
        self.drop_dead();
    }

    /// Whether a node reads old values of an inout array that are gone before its last reader runs.
    fn is_overwritten(&self, at: usize, readers: &[usize]) -> bool {
        let between = at..readers.last().copied().unwrap_or(at);
        self.nodes[at].reads().into_iter().any(|read| {
            !self.is_temporary(read.array)
                && self.nodes.producer(read.array).is_some_and(|from| between.contains(&from))
        })
    }

    fn why_inline(
        &self,
        node: &Node,
        positions: &[usize],
        (is_too_large, cached): (bool, i64),
    ) -> Option<&'static str> {
        let array = node.out.array;
        let mut readers = positions.iter().map(|at| &self.nodes[*at]);
        if !readers.clone().all(|reader| fits(node, reader)) {
            return None;
        }
        if operations(&node.value) == 0 {
            return Some("it only selects elements");
        }
        let shared = readers.len() > 1;
        let once = readers.all(|reader| {
            let in_step =
                reader.fold.as_ref().map_or(0, |fold| distinct_reads(&fold.step, array).len());
            let each = in_step as f64 * reader.terms(&self.vars) as f64;
            let each = each + distinct_reads(&reader.value, array).len() as f64;
            each * reader.elements(&self.vars) as f64 <= node.elements(&self.vars) as f64
        });
        match (once, shared) {
            (true, false) => Some("each element is read once"),
            (true, true) if operations(&node.value) <= CHEAP_OPERATIONS && lies_along(node) => {
                Some("that costs less than storing it")
            }
            (true, true) if is_too_large => Some("it is too large to keep"),
            _ if node.elements(&self.vars) > cached
                && self.is_cheaper_to_recompute(node, positions) =>
            {
                Some("it outgrows the last cache, and costs less to compute than to move")
            }
            _ => None,
        }
    }

    fn substitute_into(&mut self, node: &Node, reader: usize) {
        for expr in self.nodes[reader].exprs_mut() {
            *expr = expr.map_reads(&mut |read| match read.array == node.out.array {
                true => {
                    node.value.substitute(&by_position(&node.axes, &read.subscripts), &self.vars)
                }
                false => Expr::Read(read.clone()),
            });
        }
    }

    /// Moves the fold of `node` into its reader, if that has none and reads each element once.
    fn make_epilogue(&mut self, node: &Node, at: usize) -> bool {
        let reader = &self.nodes[at];
        let [read] = distinct_reads(&reader.value, node.out.array)[..] else { return false };
        let same_extent = |(subscript, axis): (&Index, &Var)| match subscript.as_var() {
            Some(var) => {
                reader.axes.contains(&var) && self.vars.extent(var) == self.vars.extent(*axis)
            }
            None => self.vars.extent(*axis) == 1,
        };
        let covers = |axis: &Var| {
            self.vars.extent(*axis) == 1 || read.subscripts.iter().any(|s| s.uses(*axis))
        };
        let one_to_one = read.subscripts.iter().zip(&node.axes).all(same_extent)
            && reader.axes.iter().all(covers)
            && node.axes.iter().zip(&read.subscripts).all(|(axis, at)| {
                self.lengths.get(axis).is_none_or(|own| {
                    at.as_var().and_then(|var| self.lengths.get(&var)) == Some(own)
                })
            })
            && reader.elements(&self.vars) == node.elements(&self.vars);
        // Strands end in scalars, so a heavy epilogue would lose its lanes.
        let slow = node.stranded_axis().is_some() && is_heavy(&reader.value);
        if reader.fold.is_some() || !one_to_one || slow || !fits(node, reader) {
            return false;
        }
        let mut moved = node.clone();
        moved.substitute(&by_position(&node.axes, &read.subscripts), &self.vars);
        self.substitute_into(node, at);
        let reader = &mut self.nodes[at];
        reader.fold = moved.fold.filter(|_| has_acc(&reader.value));
        true
    }
}

/// Whether a node reads nothing across its last axis, or with gaps along it.
fn lies_along(node: &Node) -> bool {
    let is_along = |(axis, read): (&Var, &Read)| {
        let mut strides = read.subscripts.iter().rev().map(|it| usual_stride(it, *axis).abs());
        strides.next().is_none_or(|last| last <= 1) && strides.all(|stride| stride == 0)
    };
    node.axes
        .last()
        .into_iter()
        .flat_map(|axis| node.reads().into_iter().map(move |read| (axis, read)))
        .all(is_along)
}

fn distinct_reads(expr: &Expr<Read>, array: ArrayId) -> Vec<&Read> {
    let mut reads: Vec<&Read> =
        expr.reads().into_iter().filter(|read| read.array == array).collect();
    reads.sort_by_key(|read| &read.subscripts);
    reads.dedup();
    reads
}

/// Whether `reader` stays within [`STAGE_SIZE`] with the value of `node` written into it.
fn fits(node: &Node, reader: &Node) -> bool {
    let atoms = |node: &Node| node.indices().iter().map(|index| index.size()).sum::<usize>();
    let growth = |read: &&Read| {
        node.value.size() + atoms(node) * read.subscripts.iter().map(Index::size).max().unwrap_or(1)
    };
    let reads = reader.reads().into_iter().filter(|read| read.array == node.out.array);
    reader.exprs().map(Expr::size).sum::<usize>()
        + atoms(reader)
        + reads.map(|read| growth(&read)).sum::<usize>()
        <= STAGE_SIZE
}
