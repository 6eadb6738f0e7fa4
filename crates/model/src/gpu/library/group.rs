//! From the stages of a DNF to the kernels of a library.

use std::collections::BTreeSet;

use rhocast_algebra::Dnf;
use rhocast_algebra::dnf::{ArrayId, Read, Role, Stage};

use super::arrays::Arrays;
use super::operands::Operands;
use super::rows::WARP_ROW;
use super::stages::{Contraction, Problem};
use super::{Attention, Product, Rows};
use crate::gpu::{Asked, Part};

/// The longest key or value whose accumulators a fused kernel keeps in registers.
const LONGEST_HEAD: f64 = 576.0;

/// The stages at some positions, in order.
type Members = Vec<usize>;

struct Grouper<'a> {
    problem: &'a Problem<'a>,
    stages: &'a [Stage],
    arrays: Arrays<'a>,
    relaxed: bool,
}

/// Each kernel with its title, how often each runs, and the most bytes of scratch at one time.
pub(in crate::gpu) fn kernels(dnf: &Dnf, call: Asked) -> (Vec<(String, Part)>, Vec<f64>, i64) {
    let (problem, stages) = (Problem::new(dnf, call.integers), &dnf.stages[..]);
    let arrays = Arrays::new(&problem, call.between);
    let grouper = Grouper { problem: &problem, stages, arrays, relaxed: call.relaxed };
    let groups = grouper.groups();
    let scratch = grouper.arrays.scratch(groups.iter().map(|(members, _)| &members[..]));
    let kernel = |(members, part): (Members, Part)| {
        let names: Vec<&str> = members.iter().map(|at| &*dnf[stages[*at].out].name).collect();
        ((names.join(", "), part), problem.times(&stages[members[0]]))
    };
    let (kernels, times) = groups.into_iter().map(kernel).unzip();
    (kernels, times, scratch)
}

impl<'a> Grouper<'a> {
    fn groups(&self) -> Vec<(Members, Part)> {
        let mut groups: Vec<(Members, Part)> = Vec::new();
        let mut left: BTreeSet<usize> = (0..self.stages.len())
            .filter(|at| {
                self.problem.elements(&self.stages[*at]) * self.problem.times(&self.stages[*at])
                    > 0.0
            })
            .collect();
        for last in 0..self.stages.len() {
            let is_free = |(members, _): &(Members, _)| members.iter().all(|at| left.contains(at));
            if let Some((members, attention)) = self.attention(last).filter(is_free) {
                members.iter().for_each(|at| _ = left.remove(at));
                groups.push((members, Part::Attention(attention)));
            }
        }
        while let Some(first) = left.pop_first() {
            let mut members = vec![first];
            while let Some(next) = left.first().copied().filter(|next| self.joins(&members, *next))
            {
                members.push(next);
                left.remove(&next);
            }
            let part = match self.tiled(first) {
                Some(contraction) => Part::Product(self.product(&members, &contraction)),
                None => Part::Rows(self.rows(&members)),
            };
            groups.push((members, part));
        }
        groups.sort_by_key(|(members, _)| members.last().copied());
        groups
    }

    /// The stage as a contraction, if its results share an operand.
    fn tiled(&self, at: usize) -> Option<Contraction<'a>> {
        let stage = &self.stages[at];
        let contraction = self.problem.contraction(stage, |_| true)?;
        let is_shared = contraction.rows * contraction.columns > 1.0;
        (is_shared && self.problem.mean_terms(stage) >= 1.0).then_some(contraction)
    }

    /// A product takes elementwise stages as its epilogue. Other folds join if their rows agree.
    fn joins(&self, members: &[usize], next: usize) -> bool {
        let stage = &self.stages[next];
        let is_alike =
            |at: &usize| self.problem.elements(&self.stages[*at]) == self.problem.elements(stage);
        // What is written in place must be whole before it is read again.
        let is_before = |at: &usize| {
            let earlier = &self.stages[*at];
            let meets = |writer: &Stage, reader: &Stage| {
                writer.update.is_some() && reader.sources().contains(&writer.out)
            };
            earlier.within != stage.within || meets(earlier, stage) || meets(stage, earlier)
        };
        match (self.tiled(members[0]), &stage.fold) {
            _ if members.iter().any(is_before) => false,
            (Some(_), None) => is_alike(&members[0]),
            (Some(_), Some(_)) => false,
            (None, None) => true,
            (None, Some(_)) => {
                let mut folds = members.iter().filter(|at| self.stages[**at].fold.is_some());
                self.tiled(next).is_none() && folds.all(is_alike)
            }
        }
    }

    fn product(&self, members: &[usize], contraction: &Contraction) -> Product {
        let (stage, &Contraction { batch, rows, columns, .. }) =
            (&self.stages[members[0]], contraction);
        Product {
            depth: self.problem.mean_terms(stage),
            slots: if contraction.is_bilinear { 1.0 } else { self.problem.slots(stage)[0] },
            operands: Operands::of(self.problem.dnf, contraction, self.relaxed),
            traffic: self.arrays.traffic(members, Some(contraction.right.array)),
            batch,
            rows,
            columns,
        }
    }

    fn rows(&self, members: &[usize]) -> Rows {
        let (problem, stages) = (&self.problem, || members.iter().map(|at| &self.stages[*at]));
        let points = |stage: &Stage| problem.elements(stage) * problem.mean_terms(stage).max(1.0);
        let most = stages().map(points).fold(1.0, f64::max);
        let folds: Vec<&Stage> = stages().filter(|stage| stage.fold.is_some()).collect();
        let rows = folds.first().map_or((most / WARP_ROW).ceil(), |fold| problem.elements(fold));
        let fills = self.arrays.stored(members).any(|stage| problem.elements(stage) > rows);
        let cost = |stage: &Stage| {
            let [term, result] = problem.slots(stage);
            points(stage) * term + problem.elements(stage) * result
        };
        Rows {
            length: (most / rows).ceil(),
            passes: (folds.len() + usize::from(fills)).max(1) as f64,
            dtype: problem.dnf.compute,
            slots: stages().map(cost).sum(),
            rows,
            traffic: self.arrays.traffic(members, None),
        }
    }

    /// Adds to `found` the stages from which an array is made, back to the nearest sums of products.
    /// It yields those sums, the latest first, and goes back only as far as they are asked for.
    fn sums_behind(
        &self,
        array: ArrayId,
        found: &mut BTreeSet<usize>,
    ) -> impl Iterator<Item = usize> {
        let maker = |array: ArrayId| {
            let is_made = matches!(self.problem.dnf[array].role, Role::Temporary | Role::Output);
            let writer = self.arrays.writer.get(&array).copied();
            writer.filter(|at| is_made && self.stages[*at].update.is_none())
        };
        let mut pending = BTreeSet::from_iter(maker(array));
        std::iter::from_fn(move || {
            loop {
                let at = pending.pop_last()?;
                if !found.insert(at) {
                    continue;
                }
                if self.bilinear(at, |_| true).is_some() {
                    return Some(at);
                }
                pending.extend(self.stages[at].reads().iter().filter_map(|read| maker(read.array)));
            }
        })
    }

    fn bilinear(&self, at: usize, is_left: impl Fn(&Read) -> bool) -> Option<Contraction<'a>> {
        self.problem.contraction(&self.stages[at], is_left).filter(|c| c.is_bilinear)
    }

    /// The attention that ends in this stage: a sum of products, one factor of which comes from one
    /// other such sum through folds, and nothing else reads what lies between.
    fn attention(&self, last: usize) -> Option<(Members, Attention)> {
        let (problem, stage) = (&self.problem, &self.stages[last]);
        let scores_of = |read: &Read| {
            let mut found = BTreeSet::new();
            let sums: Vec<usize> = self.sums_behind(read.array, &mut found).take(2).collect();
            let folds = found.iter().filter(|at| self.stages[**at].fold.is_some()).count();
            (sums.len() == 1 && folds > 1).then(|| (sums[0], found))
        };
        let outer = self.bilinear(last, |read| scores_of(read).is_some())?;
        let (first, mut members) = scores_of(outer.left)?;
        for read in stage.value.reads() {
            self.sums_behind(read.array, &mut members).for_each(drop);
        }
        let members: Members =
            members.into_iter().filter(|at| *at >= first).chain([last]).collect();
        let (key_size, scores) = (problem.mean_terms(&self.stages[first]), &self.stages[first]);
        let terms = problem.terms(stage);
        let seen =
            [terms.into_iter().fold(f64::MAX, f64::min), terms.into_iter().fold(0.0, f64::max)];
        // Beside its result, a fused kernel can store a few figures for each query.
        let is_large =
            |it: &&Stage| it.out != stage.out && problem.elements(it) > outer.batch * outer.rows;
        let is_whole = !self.arrays.stored(&members).any(|it| is_large(&it)) && seen[1] > 0.0;
        (is_whole && key_size.max(outer.columns) <= LONGEST_HEAD).then_some(())?;

        let between =
            members.iter().map(|at| &self.stages[*at]).map(|stage| match problem.slots(stage) {
                _ if stage.out == self.stages[last].out => 0.0,
                [_, result] if stage.out == scores.out || stage.fold.is_none() => result,
                [term, _] => term,
            });

        let (sequences, queries) = self.layout(stage, &outer);
        let values = problem.touched(stage, outer.right);
        let is_window =
            seen[1] < problem.elements(scores) / (outer.batch * outer.rows) && queries > 1.0;
        let attention = Attention {
            groups: outer.batch / sequences,
            heads: outer.rows / queries,
            keys: if is_window {
                seen[1] + queries
            } else {
                values / (outer.batch * outer.columns)
            },
            value_size: outer.columns,
            slots: between.sum(),
            sequences,
            queries,
            seen,
            key_size,
            operands: Operands::of(problem.dnf, &outer, self.relaxed),
            traffic: self.arrays.traffic(&members, None),
        };
        Some((members, attention))
    }

    /// The sequences, which are the outermost of several axes of the batch, and the queries. Theirs is
    /// the axis of the result that the values do not use, and that stands nearest to that of the keys.
    fn layout(&self, stage: &Stage, outer: &Contraction) -> (f64, f64) {
        let (result, values) = (self.problem.extents(stage), &outer.right.subscripts);
        let is_key = |subscript: &rhocast_algebra::Index| {
            stage.fold.iter().flat_map(|fold| &fold.axes).any(|axis| subscript.uses(axis.var))
        };
        let keys = values.iter().position(is_key).unwrap_or(values.len().saturating_sub(2));
        let is_unused =
            |at: &usize| !values.iter().any(|subscript| subscript.uses(stage.axes[*at]));
        let axis = (0..result.len()).filter(is_unused).min_by_key(|at| at.abs_diff(keys));
        let queries = match axis.map(|at| &result[at]) {
            _ if result.len() < values.len() => 1.0,
            Some(extent) if result.len() == values.len() => (*extent as f64).min(outer.rows),
            _ => outer.rows,
        };
        let outermost = result.first().filter(|_| values.len() > 3);
        (outermost.map_or(1.0, |extent| (*extent as f64).min(outer.batch)), queries)
    }
}
