//! The naive evaluator: it stores every array of a DNF whole, and defines every bit of its results.

pub(crate) mod fold;
pub(crate) mod scalar;

use std::convert::Infallible;
use std::ops::Range;

pub use scalar::{Scope, holds, identical};

use crate::dnf::{Dnf, Fold, FoldOp, Read, Role, Stage};
use crate::expr::Expr;
use fold::Folder;

/// The arguments and results of `dnf` after a call, in the order of [`Dnf::arrays`].
///
/// `inputs` has the elements of each input and inout array, in order, as values of its type.
///
/// # Panics
///
/// If the arguments do not fit the kernel, or if a read is out of range, which no DNF may allow.
pub fn evaluate(dnf: &Dnf, inputs: &[Vec<f64>], integers: &[i64]) -> Vec<Vec<f64>> {
    let given = dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut));
    let lengths = inputs.iter().map(|input| input.len() as i64);
    assert!(given.map(|array| array.elements()).eq(lengths), "the inputs do not fit {}", dnf.name);

    let mut arrays = inputs.to_vec();
    arrays.resize(dnf.arrays.len(), Vec::new());
    let mut evaluator = Evaluator { dnf, arrays, place: first_place(dnf, integers) };
    for stage in &dnf.stages {
        let elements = 0..dnf[stage.out].elements();
        let values = elements.map(|offset| evaluator.element(stage, offset)).collect();
        evaluator.arrays[stage.out.0 as usize] = values;
    }
    evaluator.arrays.truncate(dnf.arrays.iter().filter(|a| a.role != Role::Temporary).count());
    evaluator.arrays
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
    fn element(&mut self, stage: &Stage, offset: i64) -> f64 {
        let out = &self.dnf[stage.out];
        for (axis, at) in stage.axes.iter().zip(subscripts(offset, &out.shape)) {
            self.place[axis.0 as usize] = at;
        }
        let vars = &self.dnf.vars;
        let Ok(acc) =
            stage.fold.as_ref().map_or(Ok(f64::NAN), |fold| fold::reduce(self, fold, vars));
        out.dtype.round(self.value(&stage.value, acc))
    }

    fn value(&self, expr: &Expr<Read>, acc: f64) -> f64 {
        let scope = Scope { compute: self.dnf.compute, place: &self.place, acc };
        let Ok(value) = scope.value(expr, &mut |read| Ok::<_, Infallible>(self.read(read)));
        value
    }

    fn read(&self, read: &Read) -> f64 {
        let array = &self.dnf[read.array];
        let offset = read.subscripts.iter().zip(&array.shape).fold(0, |offset, (index, extent)| {
            let at = index.eval(&self.place);
            assert!((0..*extent).contains(&at), "{} is read at {at} of {extent}", array.name);
            offset * extent + at
        });
        self.arrays[read.array.0 as usize][offset as usize]
    }
}

impl Folder for Evaluator<'_> {
    type Value = f64;
    type Stop = Infallible;

    fn place(&mut self) -> &mut [i64] {
        &mut self.place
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
