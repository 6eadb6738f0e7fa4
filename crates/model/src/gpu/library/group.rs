//! From the stages of a DNF to the kernels of a library.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::dnf::{ArrayId, Read, Role, Stage};
use rhocast_algebra::{DType, Dnf};

use super::rows::WARP_ROW;
use super::stages::{Contraction, Problem};
use super::{Attention, Product, Rows};
use crate::gpu::Part;

/// The longest key or value whose accumulators a fused kernel keeps in registers.
const LONGEST_HEAD: f64 = 576.0;

/// The stages at some positions, in order.
type Members = Vec<usize>;

struct Grouper<'a> {
    problem: Problem<'a>,
    stages: &'a [Stage],
    /// For each array, the stage that defines it and those that read it.
    writer: BTreeMap<ArrayId, usize>,
    readers: BTreeMap<ArrayId, BTreeSet<usize>>,
    relaxed: bool,
}

/// Each kernel with its title, how often each runs, and the bytes of the temporaries that pass between them. With
/// `relaxed`, matrix units may take 16-bit operands.
pub(in crate::gpu) fn kernels(
    dnf: &Dnf,
    integers: &[i64],
    relaxed: bool,
) -> (Vec<(String, Part)>, Vec<f64>, i64) {
    let (problem, stages) = (Problem::new(dnf, integers), &dnf.stages[..]);
    let writer = stages.iter().enumerate().map(|(at, stage)| (stage.out, at)).collect();
    let mut readers = BTreeMap::<_, BTreeSet<_>>::new();
    for (at, stage) in stages.iter().enumerate() {
        for read in stage.reads() {
            readers.entry(read.array).or_default().insert(at);
        }
    }
    let grouper = Grouper { problem, stages, writer, readers, relaxed };
    let variables =
        dnf.arrays.iter().filter(|array| array.role == Role::Variable).map(|array| array.bytes());
    let (mut kernels, mut times, mut scratch) =
        (Vec::new(), Vec::new(), variables.fold(0, i64::saturating_add));
    for (members, part) in grouper.groups() {
        let arrays = grouper.stored(&members).map(|stage| &dnf[stage.out]);
        let temporaries = arrays.filter(|array| array.role == Role::Temporary);
        let bytes = temporaries.map(|array| array.elements().saturating_mul(array.dtype.bytes()));
        scratch = bytes.fold(scratch, i64::saturating_add);
        let names: Vec<&str> = members.iter().map(|at| &*dnf[stages[*at].out].name).collect();
        kernels.push((names.join(", "), part));
        times.push(grouper.problem.times(&stages[members[0]]));
    }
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
                left.retain(|at| !members.contains(at));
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

    /// The members whose arrays something else needs.
    fn stored(&self, members: &[usize]) -> impl Iterator<Item = &'a Stage> {
        members.iter().map(|at| &self.stages[*at]).filter(|stage| {
            let mut readers = self.readers.get(&stage.out).into_iter().flatten();
            self.problem.dnf[stage.out].role != Role::Temporary
                || readers.any(|r| !members.contains(r))
        })
    }

    /// The bytes that some stages read from others, and those that they write for others.
    fn traffic(&self, members: &[usize]) -> (f64, f64) {
        let dnf = self.problem.dnf;
        let mut touched = BTreeMap::<ArrayId, f64>::new();
        for stage in members.iter().map(|at| &self.stages[*at]) {
            for read in stage.reads() {
                let array = &dnf[read.array];
                let is_inner = self.writer.get(&read.array).is_some_and(|at| members.contains(at));
                if !is_inner || array.role == Role::InOut || stage.update.is_some() {
                    let sum = touched.entry(read.array).or_default();
                    *sum = (*sum + self.problem.touched(stage, read)).min(array.bytes() as f64);
                }
            }
        }
        let bytes =
            |stage: &Stage| self.problem.elements(stage) * dnf[stage.out].dtype.bytes() as f64;
        (touched.values().sum(), self.stored(members).map(bytes).sum())
    }

    /// The type in which a library would multiply these, and whether a matrix unit may. It keeps a
    /// temporary in the type of the other operand.
    fn operands(&self, contraction: &Contraction) -> (DType, bool) {
        let dnf = self.problem.dnf;
        let arrays = [contraction.left, contraction.right].map(|read| &dnf[read.array]);
        let given = arrays.iter().filter(|array| array.role.is_visible() && array.dtype.is_float());
        let widest_input = dnf
            .arrays
            .iter()
            .filter(|a| a.role == Role::Input && a.dtype.is_float())
            .map(|a| a.dtype)
            .max();
        let dtype = given.map(|array| array.dtype).max().or(widest_input).unwrap_or(dnf.compute);
        let dtype = if dnf.compute == DType::F64 { DType::F64 } else { dtype };
        (dtype, contraction.is_bilinear && (self.relaxed || dtype.bytes() > 2))
    }

    fn product(&self, members: &[usize], contraction: &Contraction) -> Product {
        let (stage, &Contraction { batch, rows, columns, .. }) =
            (&self.stages[members[0]], contraction);
        let ((read, written), (dtype, suits_matrix)) =
            (self.traffic(members), self.operands(contraction));
        Product {
            depth: self.problem.mean_terms(stage),
            slots: if contraction.is_bilinear { 1.0 } else { self.problem.slots(stage)[0] },
            weights: self.problem.touched(stage, contraction.right).min(read),
            batch,
            rows,
            columns,
            dtype,
            suits_matrix,
            read,
            written,
        }
    }

    fn rows(&self, members: &[usize]) -> Rows {
        let (problem, stages) = (&self.problem, || members.iter().map(|at| &self.stages[*at]));
        let points = |stage: &Stage| problem.elements(stage) * problem.mean_terms(stage).max(1.0);
        let most = stages().map(points).fold(1.0, f64::max);
        let folds: Vec<&Stage> = stages().filter(|stage| stage.fold.is_some()).collect();
        let rows = folds.first().map_or((most / WARP_ROW).ceil(), |fold| problem.elements(fold));
        let fills = self.stored(members).any(|stage| problem.elements(stage) > rows);
        let cost = |stage: &Stage| {
            let [term, result] = problem.slots(stage);
            points(stage) * term + problem.elements(stage) * result
        };
        let (read, written) = self.traffic(members);
        Rows {
            length: (most / rows).ceil(),
            passes: (folds.len() + usize::from(fills)).max(1) as f64,
            dtype: problem.dnf.compute,
            slots: stages().map(cost).sum(),
            rows,
            read,
            written,
        }
    }

    /// The stages from which an array is made, back to the nearest sums of products.
    fn sources(&self, array: ArrayId, found: &mut BTreeSet<usize>) {
        let is_temporary = self.problem.dnf[array].role == Role::Temporary;
        let Some(at) = self.writer.get(&array).filter(|at| is_temporary && found.insert(**at))
        else {
            return;
        };
        if self.bilinear(*at, |_| true).is_none() {
            self.stages[*at].reads().iter().for_each(|read| self.sources(read.array, found));
        }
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
            self.sources(read.array, &mut found);
            let folds = || found.iter().filter(|at| self.stages[**at].fold.is_some());
            let sums: Vec<_> =
                folds().filter(|at| self.bilinear(**at, |_| true).is_some()).collect();
            (sums.len() == 1 && folds().count() > 1).then(|| (*sums[0], found.clone()))
        };
        let outer = self.bilinear(last, |read| scores_of(read).is_some())?;
        let (first, mut members) = scores_of(outer.left)?;
        stage.value.reads().iter().for_each(|read| self.sources(read.array, &mut members));
        let members: Members =
            members.into_iter().filter(|at| *at >= first).chain([last]).collect();
        let (key_size, scores) = (problem.mean_terms(&self.stages[first]), &self.stages[first]);
        let terms = problem.terms(stage);
        let seen =
            [terms.into_iter().fold(f64::MAX, f64::min), terms.into_iter().fold(0.0, f64::max)];
        let is_whole = self.stored(&members).count() == 1 && seen[1] > 0.0;
        (is_whole && key_size.max(outer.columns) <= LONGEST_HEAD).then_some(())?;

        let between =
            members.iter().map(|at| &self.stages[*at]).map(|stage| match problem.slots(stage) {
                _ if stage.out == self.stages[last].out => 0.0,
                [_, result] if stage.out == scores.out || stage.fold.is_none() => result,
                [term, _] => term,
            });
        let (dtype, suits_matrix) = self.operands(&outer);
        let (sequences, queries) = self.layout(stage, &outer);
        let values = problem.touched(stage, outer.right)
            / problem.dnf[outer.right.array].dtype.bytes() as f64;
        let is_window =
            seen[1] < problem.elements(scores) / (outer.batch * outer.rows) && queries > 1.0;
        let (read, written) = self.traffic(&members);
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
            dtype,
            suits_matrix,
            read,
            written,
        };
        Some((members, attention))
    }

    /// The sequences, which are the outermost of several axes of the batch, and the queries, whose
    /// axis stands in the result where that of the keys does among the values.
    fn layout(&self, stage: &Stage, outer: &Contraction) -> (f64, f64) {
        let (result, values) = (self.problem.extents(stage), &outer.right.subscripts);
        let is_key = |subscript: &rhocast_algebra::Index| {
            stage.fold.iter().flat_map(|fold| &fold.axes).any(|axis| subscript.uses(axis.var))
        };
        let keys = values.iter().position(is_key).unwrap_or(values.len().saturating_sub(2));
        let queries = match result.get(keys) {
            _ if result.len() < values.len() => 1.0,
            Some(extent) if result.len() == values.len() => (*extent as f64).min(outer.rows),
            _ => outer.rows,
        };
        let outermost = result.first().filter(|_| values.len() > 3);
        (outermost.map_or(1.0, |extent| (*extent as f64).min(outer.batch)), queries)
    }
}
