//! A stage over flat buffers, or the part of one that a block has.

use rhocast_algebra::dnf::FoldAxis;
use rhocast_algebra::index::{by_pairs, product, unravel};
use rhocast_algebra::{Expr, Index, Var, Vars};
use rhocast_onf::grid::{Access, Stmt};

use super::build::Builder;
use crate::graph::Node;
use crate::target::ceil_div;

#[derive(Clone)]
pub struct Work {
    pub name: String,
    pub node: Node<Access>,
    /// An element exists only where none of these is negative. No other may be read or written.
    pub valid: Vec<Index>,
}

/// The values of an axis that a block has: `origin + local`.
#[derive(Clone)]
pub struct Piece {
    pub axis: Var,
    pub origin: Index,
    pub local: Var,
}

impl Piece {
    /// What stands for the axis.
    pub fn value(&self) -> Index {
        self.origin.clone() + self.local
    }

    /// The same piece of another stage's axis.
    pub fn of(&self, axis: Var) -> Piece {
        Piece { axis, ..self.clone() }
    }

    /// Not negative where the axis has this value.
    pub fn exists(&self, vars: &Vars) -> Index {
        -self.value() + vars[self.axis].max
    }
}

/// Puts `pieces` in the place of their axes, and gives the conditions for an element to exist.
pub fn restrict<R>(node: &mut Node<R>, pieces: &[Piece], vars: &Vars) -> Vec<Index>
where
    R: rhocast_algebra::expr::Located,
{
    let piece = |var: Var| pieces.iter().find(|piece| piece.axis == var);
    node.substitute(&|var| piece(var).map(Piece::value), vars);
    node.axes = node.axes.iter().map(|axis| piece(*axis).map_or(*axis, |p| p.local)).collect();
    node.axes.retain(|axis| vars.extent(*axis) > 1);
    let exists = pieces.iter().map(|piece| piece.exists(vars).simplify(vars));
    exists.filter(|condition| condition.range(vars).0 < 0).collect()
}

impl Work {
    /// The same with each of these variables replaced.
    pub fn with(&self, values: &[(Var, Index)], vars: &Vars) -> Work {
        let value = by_pairs(values);
        let mut work = self.clone();
        work.node.substitute(&value, vars);
        work.valid =
            self.valid.iter().map(|index| index.substitute(&value).simplify(vars)).collect();
        work
    }

    /// The part that lies in these pieces of its axes.
    pub fn within(&self, pieces: &[Piece], vars: &Vars) -> Work {
        let values: Vec<_> = pieces.iter().map(|piece| (piece.axis, piece.value())).collect();
        let mut work = self.with(&values, vars);
        work.valid.extend(restrict(&mut work.node, pieces, vars));
        work
    }

    /// The innermost axis of the fold.
    pub fn inner_axis(&self) -> Option<&FoldAxis> {
        self.node.fold.as_ref()?.axes.last()
    }
}

impl Builder<'_> {
    /// How far one step of `var` moves an offset. If that varies, it is the first step.
    pub fn stride_of(&self, offset: &Index, var: Var) -> i64 {
        offset.stride(var).map(i64::abs).unwrap_or_else(|| {
            let at = |step| offset.fix(&|v| Some(self.vars[v].min + i64::from(v == var) * step));
            (at(1) - at(0)).constant().abs().max(1)
        })
    }

    /// The read of `expr` that touches the most bytes along these axes. The device's memory counts first.
    pub fn largest_read<'e>(&self, expr: &'e Expr<Access>, axes: &[Var]) -> Option<&'e Access> {
        let size = |access: &&Access| {
            let used = axes.iter().filter(|axis| access.offset.uses(**axis));
            let buffer = self.buffer(access.buffer);
            let elements = product(used.map(|axis| self.extent(*axis))).min(buffer.len);
            (elements.saturating_mul(buffer.dtype.bytes()), self.is_global(access))
        };
        expr.reads().into_iter().rev().max_by_key(size)
    }

    /// The longest of `axes` along which an access moves by one element.
    pub fn contiguous_axis(&self, access: &Access, axes: &[Var]) -> Option<Var> {
        let along = axes.iter().copied().filter(|axis| self.stride_of(&access.offset, *axis) == 1);
        along.max_by_key(|axis| self.extent(*axis))
    }

    /// `axes` in the order in which they walk through `access`, the fastest last. Those that do not
    /// move it come just before that one, so that neighbours find its elements in the cache.
    pub fn in_walking_order(&self, access: &Access, axes: &[Var]) -> Vec<Var> {
        let (mut moving, still): (Vec<Var>, Vec<Var>) =
            axes.iter().partition(|axis| access.offset.uses(**axis));
        moving.sort_by_key(|axis| (-self.stride_of(&access.offset, *axis), self.extent(*axis)));
        let fastest = moving.pop();
        moving.into_iter().chain(still).chain(fastest).collect()
    }

    /// How many pieces of each size its axis has.
    pub fn piece_counts(&self, sizes: &[(Var, i64)]) -> Vec<i64> {
        sizes.iter().map(|(axis, size)| ceil_div(self.extent(*axis), *size)).collect()
    }

    /// The pieces with these sizes that have this number, with the last axis counted fastest.
    pub fn pieces(
        &mut self,
        body: &mut Vec<Stmt>,
        sizes: &[(Var, i64)],
        number: &Index,
    ) -> Vec<Piece> {
        let numbers = unravel(number, &self.piece_counts(sizes));
        sizes.iter().zip(numbers).map(|(size, number)| self.piece(body, *size, number)).collect()
    }

    /// The piece of an axis that has this number.
    pub fn piece(
        &mut self,
        body: &mut Vec<Stmt>,
        (axis, size): (Var, i64),
        number: Index,
    ) -> Piece {
        let (name, count) = (self.name(axis), ceil_div(self.extent(axis), size));
        let local = self.counter(&name, size);
        let number = number.simplify(&self.vars);
        if count == 1 || number.as_constant().is_some() {
            let origin = if count == 1 { 0.into() } else { number * size };
            return Piece { axis, origin, local };
        }
        let var = self.counter(if size == 1 { name } else { format!("{name}_tile") }, count);
        body.push(Stmt::Let { var, value: number });
        Piece { axis, origin: Index::from(var) * size, local }
    }

    /// The value of each of `axes` at item `item`, where an item is a vector with `lane` along the
    /// last of them. Also returns the condition that the item exists.
    pub fn item_values(&self, axes: &[Var], item: &Index, lane: Var) -> (Vec<(Var, Index)>, Index) {
        let mut extents: Vec<i64> = axes.iter().map(|axis| self.extent(*axis)).collect();
        extents.last_mut().into_iter().for_each(|last| *last /= self.extent(lane));
        let mut values = unravel(item, &extents);
        if let Some(last) = values.last_mut() {
            *last = last.clone() * self.extent(lane) + lane;
        }
        let values = values.iter().map(|value| value.simplify(&self.vars));
        (axes.iter().copied().zip(values).collect(), -item.clone() + (product(extents) - 1))
    }
}
