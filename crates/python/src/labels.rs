//! What an einsum's labels say about the layout of its result, by NumPy's rules.

use std::cmp::Ordering;

use numpy::PyUntypedArrayMethods;
use rhocast_core::{Kernel, Options};

use crate::operand::Operand;

/// A number for each axis of each array. Axes with the same subscript have the same number.
pub struct Labels {
    operands: Vec<Vec<usize>>,
    result: Vec<usize>,
}

impl Labels {
    /// `None` if the subscripts do not fit the inputs of the options.
    pub fn of(einsum: &Kernel, options: &Options) -> Option<Labels> {
        let mut operands = einsum.0.labels(&options.bindings)?;
        Some(Labels { result: operands.pop()?, operands })
    }

    /// If the result is only a transpose or a diagonal, its axis for each axis of the one operand.
    pub fn view(&self) -> Option<Vec<usize>> {
        let [operand] = &self.operands[..] else { return None };
        operand.iter().map(|label| self.result.iter().position(|kept| kept == label)).collect()
    }

    /// The result's shape. An extent of 1 stretches to any other.
    pub fn shape(&self, operands: &[Operand<'_>]) -> Vec<i64> {
        let axes = || self.operands.iter().flatten().zip(operands.iter().flat_map(Operand::shape));
        let extent = |label| axes().find(|(own, extent)| *own == label && **extent != 1);
        self.result.iter().map(|label| extent(label).map_or(1, |(_, n)| *n as i64)).collect()
    }

    /// The result's axes in memory, outermost first, for NumPy's `order`. There are none if it is
    /// row-major, as under `K` it is whenever all the operands are.
    pub fn order(&self, order: char, operands: &[Operand<'_>]) -> Option<Vec<usize>> {
        let axes = 0..self.result.len();
        let all = |is: fn(&Operand<'_>) -> bool| operands.iter().all(is);
        let is_fortran = all(|operand| operand.array.is_fortran_contiguous());
        let order: Vec<usize> = match order {
            'F' => axes.rev().collect(),
            'A' if is_fortran => axes.rev().collect(),
            'K' if !all(is_row_major) => self.following(operands),
            _ => return None,
        };
        (!order.is_sorted()).then_some(order)
    }

    /// An insertion sort of all labels by the operands' strides, as NumPy's iterator makes it. Where
    /// the operands disagree, or none has both labels, the order as written stands.
    fn following(&self, operands: &[Operand<'_>]) -> Vec<usize> {
        let mut summed = self.operands.concat();
        summed.retain(|label| !self.result.contains(label));
        summed.sort_unstable();
        summed.dedup();
        let stride = |at: usize, label: usize| {
            let axes = self.operands[at].iter().zip(operands[at].strides());
            axes.filter(|(own, _)| **own == label).map(|(_, stride)| stride).sum::<i64>().abs()
        };
        let compare = |a: usize, b: usize| {
            let pairs = (0..operands.len()).map(|at| (stride(at, a), stride(at, b)));
            pairs.filter(|(a, b)| *a != 0 && *b != 0).map(|(a, b)| a.cmp(&b)).max()
        };
        let mut inner_first: Vec<usize> = Vec::new();
        for &label in self.result.iter().chain(&summed).rev() {
            let mut place = inner_first.len();
            for (at, &other) in inner_first.iter().enumerate().rev() {
                match compare(label, other) {
                    Some(Ordering::Less) => place = at,
                    Some(_) => break,
                    None => {}
                }
            }
            inner_first.insert(place, label);
        }
        let axis = |label: &usize| self.result.iter().position(|kept| kept == label);
        inner_first.iter().rev().filter_map(axis).collect()
    }
}

/// Whether its strides fall from axis to axis, as those of a slice of a row-major array do.
fn is_row_major(operand: &Operand<'_>) -> bool {
    operand.strides().filter(|stride| *stride != 0).map(i64::abs).is_sorted_by(|a, b| a >= b)
}
