//! The naive evaluator: it stores every array of a DNF whole, and defines every bit of its results.

pub(crate) mod fold;
pub(crate) mod scalar;

use std::convert::Infallible;
use std::ops::Range;

pub use scalar::{Scope, binary, holds, identical};

use crate::dnf::{Dnf, Fold, FoldOp, Read, Role, Stage};
use crate::dtype::DType;
use crate::expr::Expr;
use crate::index::{Index, Load};
use crate::program::{Failure, Item};
use fold::Folder;

/// The arguments and results of `dnf` after a call, in the order of [`Dnf::arrays`].
///
/// `inputs` has the elements of each input and inout array, in order, as [slots](DType::to_slot).
///
/// # Panics
///
/// If the arguments do not fit the kernel, or if a read is out of range, which no DNF may allow.
pub fn evaluate(dnf: &Dnf, inputs: &[Vec<f64>], integers: &[i64]) -> Vec<Vec<f64>> {
    evaluate_checked(dnf, inputs, integers).0
}

/// The same, with the first run-time check that fails. The results then mean nothing.
pub fn evaluate_checked(
    dnf: &Dnf,
    inputs: &[Vec<f64>],
    integers: &[i64],
) -> (Vec<Vec<f64>>, Option<Failure>) {
    let given = dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut));
    let lengths = inputs.iter().map(|input| input.len() as i64);
    assert!(given.map(|array| array.elements()).eq(lengths), "the inputs do not fit {}", dnf.name);
    let mut arrays = inputs.to_vec();
    arrays.resize(dnf.arrays.len(), Vec::new());
    for updated in dnf
        .stages
        .iter()
        .filter(|stage| stage.update.is_some())
        .map(|stage| stage.out)
        .chain(dnf.status)
    {
        arrays[updated.0 as usize].resize(dnf[updated].elements() as usize, 0.0);
    }
    let mut evaluator = Evaluator { dnf, arrays, place: first_place(dnf, integers) };
    evaluator.items(&dnf.items());
    let status = dnf.status.map(|id| {
        evaluator.arrays[id.0 as usize].iter().map(|slot| DType::of_slot(*slot)).collect::<Vec<_>>()
    });
    evaluator.arrays.truncate(dnf.arrays.iter().filter(|array| array.role.is_visible()).count());
    (evaluator.arrays, status.and_then(|words| Failure::of(&words)))
}

/// A value for each variable, with the run-time integers filled in.
pub(crate) fn first_place(dnf: &Dnf, integers: &[i64]) -> Vec<i64> {
    assert_eq!(dnf.integers.len(), integers.len(), "the run-time integers of {}", dnf.name);
    let mut place = vec![0; dnf.vars.len()];
    for (var, value) in dnf.integers.iter().zip(integers) {
        place[var.0 as usize] = *value;
    }
    place
}

/// γ⁻¹: the subscripts of the element at `offset`.
pub(crate) fn subscripts(mut offset: i64, shape: &[i64]) -> Vec<i64> {
    let mut subscripts = vec![0; shape.len()];
    for (subscript, extent) in subscripts.iter_mut().zip(shape).rev() {
        (offset, *subscript) = (offset / extent, offset % extent);
    }
    subscripts
}

struct Evaluator<'a> {
    dnf: &'a Dnf,
    arrays: Vec<Vec<f64>>,
    place: Vec<i64>,
}

impl Evaluator<'_> {
    /// Runs some items, and tells whether the loop around them goes on.
    fn items(&mut self, items: &[Item]) -> bool {
        for item in items {
            match item {
                Item::Stage(stage) => self.stage(stage),
                Item::Exit(test) if self.eval(test) < 0 => return false,
                Item::Exit(_) => {}
                Item::Loop(axis, body) => {
                    for step in self.eval(&axis.start)..self.eval(&axis.stop) {
                        self.place[axis.var.0 as usize] = step;
                        if !self.items(body) {
                            break;
                        }
                    }
                }
            }
        }
        true
    }

    fn stage(&mut self, stage: &Stage) {
        let (out, at) = (&self.dnf[stage.out], stage.out.0 as usize);
        let Some(update) = &stage.update else {
            self.arrays[at] =
                (0..out.elements()).map(|offset| self.element(stage, offset, &out.shape)).collect();
            return;
        };
        let shape: Vec<i64> =
            update.lengths.iter().map(|length| self.eval(length).max(0)).collect();
        let written = (0..shape.iter().product()).map(|offset| {
            let value = self.element(stage, offset, &shape);
            (self.offset(stage.out, &update.subscripts), value)
        });
        for (offset, value) in written.collect::<Vec<_>>() {
            self.arrays[at][offset] = value;
        }
    }

    fn element(&mut self, stage: &Stage, mut offset: i64, shape: &[i64]) -> f64 {
        for (axis, extent) in stage.axes.iter().zip(shape).rev() {
            (offset, self.place[axis.0 as usize]) = (offset / extent, offset % extent);
        }
        let vars = &self.dnf.vars;
        let Ok(acc) =
            stage.fold.as_ref().map_or(Ok(f64::NAN), |fold| fold::reduce(self, fold, vars));
        self.dnf[stage.out].dtype.round(self.value(&stage.value, acc))
    }

    fn load(&self, load: &Load, offset: i64) -> i64 {
        self.arrays[load.array as usize]
            .get(offset as usize)
            .map_or(0, |slot| DType::of_slot(*slot))
    }

    fn eval(&self, index: &Index) -> i64 {
        index.eval_on(&self.place, &|load, offset| self.load(load, offset))
    }

    fn value(&self, expr: &Expr<Read>, acc: f64) -> f64 {
        let data = &|load: &Load, offset| self.load(load, offset);
        let scope = Scope { compute: self.dnf.compute, place: &self.place, acc, data };
        let mut read = |read: &Read| {
            Ok::<_, Infallible>(
                self.arrays[read.array.0 as usize][self.offset(read.array, &read.subscripts)],
            )
        };
        let Ok(value) = scope.value(expr, &mut read);
        value
    }

    fn offset(&self, array: crate::dnf::ArrayId, subscripts: &[Index]) -> usize {
        let array = &self.dnf[array];
        let offset = subscripts.iter().zip(&array.shape).fold(0, |offset, (index, extent)| {
            let at = self.eval(index);
            assert!((0..*extent).contains(&at), "{} is touched at {at} of {extent}", array.name);
            offset * extent + at
        });
        offset as usize
    }
}

impl Folder for Evaluator<'_> {
    type Value = f64;
    type Stop = Infallible;

    fn place(&mut self) -> &mut [i64] {
        &mut self.place
    }

    fn bound(&mut self, index: &Index) -> i64 {
        self.eval(index)
    }

    fn identity(&self, op: FoldOp) -> f64 {
        op.identity()
    }

    fn join(&mut self, op: FoldOp, part: &f64, total: &mut f64) {
        *total = scalar::binary(self.dnf.compute, op.binary(), *part, *total);
    }

    fn cyclic_steps(
        &mut self,
        fold: &Fold,
        range: Range<i64>,
        strands: &mut [f64],
    ) -> Result<(), Infallible> {
        for (at, strand) in range.zip((0..strands.len()).cycle()) {
            self.place[fold::innermost(fold)] = at;
            strands[strand] = self.value(&fold.step, strands[strand]);
        }
        Ok(())
    }
}
