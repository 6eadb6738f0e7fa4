//! Arrays that are not dense and row-major, used where they lie.
//!
//! A DNF has the order of every fold from the dense shapes. Nothing here changes that order, so
//! strides never change a bit of a result.

mod strands;

use std::cmp::Reverse;

use crate::dnf::{ArrayId, Dnf, Names, Read, Role, Stage, Update};
use crate::dtype::DType;
use crate::expr::Expr;
use crate::index::{Index, Var, Vars, indices};
use crate::order::{STREAMING_READS, length};
pub use strands::lift_strands;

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
/// apart, both as [a caller sees them](crate::dnf::Array::external). Where that cannot be done, nothing
/// changes and the answer is `false`.
///
/// A stage that writes an array with gaps or in reverse becomes an update, if `may_update`.
pub fn lay_out(dnf: &mut Dnf, array: ArrayId, strides: &[i64], may_update: bool) -> bool {
    let (own, rank) = (&dnf[array], strides.len());
    let is_loaded = dnf.loads().iter().any(|load| load.array == array.0);
    if rank != own.external().1.len() || own.elements() == 0 || is_loaded {
        return false;
    }
    let (whole, mut strides) = (own.shape.clone(), strides.to_vec());
    if own.dtype == DType::I4 {
        // The halves of a byte are neighbours, so the bytes along that dimension must be too.
        if strides.pop() != Some(1) && whole.last() != Some(&2) {
            return false;
        }
        strides = strides.iter().map(|bytes| 2 * bytes).chain([1]).collect();
    }
    // The parts of a complex element stay in a last dimension.
    let (shape, parts) = whole.split_at(rank);
    let layout = Layout { order: order_without_gaps(shape, &strides), shape, strides: &strides };
    if own.role != Role::Input
        && layout.permutation().is_none()
        && !(may_update && layout.is_injective())
    {
        return false;
    }
    if is_swept(dnf, array) {
        pack(dnf, array);
    }
    for stage in dnf.stages.iter_mut().filter(|stage| stage.out == array) {
        if let (None, Some(order)) = (&stage.update, layout.permutation()) {
            stage.axes =
                order.iter().copied().chain(rank..whole.len()).map(|d| stage.axes[d]).collect();
            continue;
        }
        let subscripts = layout.subscripts(&stage.target().subscripts, &dnf.vars);
        let lengths = stage.update.take().map(|update| update.lengths);
        let lengths =
            lengths.unwrap_or_else(|| whole.iter().map(|extent| (*extent).into()).collect());
        stage.update = Some(Update { subscripts, lengths });
    }
    let vars = &dnf.vars;
    let mut relocate = |read: &mut Read| {
        if read.array == array {
            read.subscripts = layout.subscripts(&read.subscripts, vars);
        }
    };
    let exprs = dnf.stages.iter_mut().flat_map(|stage| stage.exprs_mut());
    exprs.for_each(|expr| expr.edit_reads(&mut relocate));
    dnf.arrays[array.0 as usize].shape = [&layout.shape(), parts].concat();
    true
}

/// Whether loops may write an array many times over.
fn is_swept(dnf: &Dnf, array: ArrayId) -> bool {
    let written = |stage: &Stage| {
        let steps = dnf.nest(stage).into_iter().map(|id| length(&dnf[id].axis, &dnf.vars) as f64);
        steps.product::<f64>() * dnf.written(stage) as f64
    };
    let repeated = dnf.stages.iter().filter(|stage| stage.out == array && stage.within.is_some());
    repeated.map(written).sum::<f64>() > STREAMING_READS * dnf[array].elements() as f64
}

/// Has a program work on a dense copy of an array that it updates, in its own scratch. Two passes cost
/// less than the rules that need dense rows, such as blocking in time, would gain.
fn pack(dnf: &mut Dnf, array: ArrayId) {
    let own = dnf[array].clone();
    let name = format!("{}_packed", own.name);
    let packed = Names::of(dnf).declare(dnf, name, Role::Variable, own.shape.clone());
    (dnf.arrays[packed.0 as usize].dtype, dnf.arrays[packed.0 as usize].declared) =
        (own.dtype, own.declared);
    let renamed = |id: ArrayId| if id == array { packed } else { id };
    dnf.stages.iter_mut().for_each(|stage| stage.rename_arrays(&renamed));
    let mut copy = |from: ArrayId, to: ArrayId| {
        let axis = |(d, extent): (usize, &i64)| dnf.vars.add(format!("i{d}"), 0, extent - 1);
        let axes: Vec<Var> = own.shape.iter().enumerate().map(axis).collect();
        let (subscripts, lengths) =
            (indices(&axes), own.shape.iter().map(|n| (*n).into()).collect());
        let value = Expr::Read(Read { array: from, subscripts: subscripts.clone() });
        Stage { update: Some(Update { subscripts, lengths }), ..Stage::new(to, axes, None, value) }
    };
    let (first, last) =
        ((own.role == Role::InOut).then(|| copy(array, packed)), copy(packed, array));
    dnf.stages.splice(0..0, first);
    dnf.stages.push(last);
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

    /// Whether each step along a dimension passes over all those with shorter steps, so that no two
    /// elements coincide.
    fn is_injective(&self) -> bool {
        let long = self.strides.iter().zip(self.shape).filter(|(_, extent)| **extent > 1);
        let mut steps: Vec<(i64, i64)> =
            long.map(|(stride, extent)| (stride.abs(), *extent)).collect();
        steps.sort_unstable();
        let next = |span: i64, (step, extent): (i64, i64)| {
            (step >= span).then(|| span + step * (extent - 1))
        };
        steps.into_iter().try_fold(1, next).is_some()
    }

    fn shape(&self) -> Vec<i64> {
        let extent = |d: &usize| if self.strides[*d] == 0 { 1 } else { self.shape[*d] };
        match &self.order {
            Some(order) => order.iter().map(extent).collect(),
            None => vec![span(self.shape, self.strides)],
        }
    }

    fn subscripts(&self, logical: &[Index], vars: &Vars) -> Vec<Index> {
        let from_lowest = |d: usize| match self.strides[d] {
            _ if self.shape[d] == 1 => Index::default(),
            0 => Index::default(),
            1.. => logical[d].clone(),
            ..0 => -logical[d].clone() + (self.shape[d] - 1),
        };
        let term = |d: usize| from_lowest(d) * self.strides[d].abs();
        let own: Vec<Index> = match &self.order {
            Some(order) => order.iter().copied().map(from_lowest).collect(),
            None => {
                vec![(0..self.shape.len()).fold(Index::default(), |offset, d| offset + term(d))]
            }
        };
        own.iter().chain(&logical[self.shape.len()..]).map(|index| index.simplify(vars)).collect()
    }
}
