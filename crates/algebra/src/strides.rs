//! Arrays that are not dense and row-major, used where they lie.
//!
//! A DNF has the order of every fold from the dense shapes. Only subscripts change here, so strides
//! never change a bit of a result.

use std::cmp::Reverse;

use crate::dnf::{ArrayId, Dnf, Read, Role};
use crate::index::Index;

/// The elements from an array's lowest address to its highest, both included.
pub fn span(shape: &[i64], strides: &[i64]) -> i64 {
    if shape.contains(&0) {
        return 0;
    }
    let reach = |(extent, stride): (&i64, &i64)| stride.saturating_abs().saturating_mul(extent - 1);
    shape.iter().zip(strides).map(reach).fold(1, i64::saturating_add)
}

/// The strides of a dense array whose dimensions lie in memory in this order, outermost first.
pub fn of_order(shape: &[i64], order: &[usize]) -> Vec<i64> {
    let mut strides = vec![0; shape.len()];
    order.iter().rfold(1, |stride: i64, d| {
        strides[*d] = stride;
        stride.saturating_mul(shape[*d])
    });
    strides
}

/// If the elements fill their span, the order of the dimensions in memory, outermost first. Those
/// along which the address does not move come before the others.
pub fn order_without_gaps(shape: &[i64], strides: &[i64]) -> Option<Vec<usize>> {
    let moves = |d: &usize| shape[*d] > 1 && strides[*d] != 0;
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.sort_by_key(|d| moves(d).then_some(Reverse(strides[*d].unsigned_abs())));
    let next = |stride: i64, d: usize| {
        (strides[d].saturating_abs() == stride).then(|| stride.saturating_mul(shape[d]))
    };
    order.iter().copied().filter(moves).try_rfold(1, next).map(|_| order)
}

/// Makes `array` the [`span`] of an array whose neighbours along each dimension lie `strides` elements
/// apart. Where that cannot be done, nothing changes and the answer is `false`.
pub fn lay_out(dnf: &mut Dnf, array: ArrayId, strides: &[i64]) -> bool {
    let (shape, role) = (dnf[array].shape.clone(), dnf[array].role);
    if strides.len() != shape.len() || shape.contains(&0) {
        return false;
    }
    let layout = Layout { order: order_without_gaps(&shape, strides), shape: &shape, strides };
    if role != Role::Input {
        let Some(order) = layout.permutation() else { return false };
        for stage in dnf.stages.iter_mut().filter(|stage| stage.out == array) {
            stage.axes = order.iter().map(|d| stage.axes[*d]).collect();
        }
    }
    let vars = &dnf.vars;
    let mut relocate = |read: &mut Read| {
        if read.array == array {
            read.subscripts =
                layout.subscripts(&read.subscripts).iter().map(|it| it.simplify(vars)).collect();
        }
    };
    let exprs = dnf.stages.iter_mut().flat_map(|stage| stage.exprs_mut());
    exprs.for_each(|expr| expr.edit_reads(&mut relocate));
    dnf.arrays[array.0 as usize].shape = layout.shape();
    true
}

/// An array without gaps keeps its dimensions, which the derivation's rules read. One with gaps has a
/// single one: as a padded array, its last row would reach past the caller's memory.
struct Layout<'a> {
    shape: &'a [i64],
    strides: &'a [i64],
    /// From [`order_without_gaps`].
    order: Option<Vec<usize>>,
}

impl Layout<'_> {
    /// The order of the dimensions, if nothing else differs from a dense array.
    fn permutation(&self) -> Option<&[usize]> {
        let ascends = |(extent, stride): (&i64, &i64)| *extent == 1 || *stride > 0;
        self.order.as_deref().filter(|_| self.shape.iter().zip(self.strides).all(ascends))
    }

    fn shape(&self) -> Vec<i64> {
        let extent = |d: &usize| if self.strides[*d] == 0 { 1 } else { self.shape[*d] };
        match &self.order {
            Some(order) => order.iter().map(extent).collect(),
            None => vec![span(self.shape, self.strides)],
        }
    }

    fn subscripts(&self, logical: &[Index]) -> Vec<Index> {
        let from_lowest = |d: usize| match self.strides[d] {
            _ if self.shape[d] == 1 => Index::default(),
            0 => Index::default(),
            1.. => logical[d].clone(),
            ..0 => -logical[d].clone() + (self.shape[d] - 1),
        };
        match &self.order {
            Some(order) => order.iter().copied().map(from_lowest).collect(),
            None => {
                let terms = (0..logical.len()).map(|d| from_lowest(d) * self.strides[d].abs());
                vec![terms.fold(Index::default(), |offset, term| offset + term)]
            }
        }
    }
}
