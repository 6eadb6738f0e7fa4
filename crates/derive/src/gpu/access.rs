//! How accesses lie in memory, and how many neighbours a thread can take at once. The counter that runs
//! along such a vector is its *lane*.

use rhocast_algebra::index::{product, unravel};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::Access;

use super::tables::{Tables, WORD_BYTES, power_below, read};
use crate::plan::{certain_reads, distinct_reads};
use crate::target::operations;

/// The registers that a thread's loads may fill at once.
pub const LOADED_REGISTERS: i64 = 32;
/// The operations that are written out for a thread at once, which bounds the size of the code.
pub const WRITTEN_OPERATIONS: i64 = 512;

impl Tables {
    /// How far one step of `var` moves an offset. If that varies, it is the first step.
    pub fn stride_of(&self, offset: &Index, var: Var) -> i64 {
        offset.stride(var).map(i64::abs).unwrap_or_else(|| {
            let at = |step| offset.fix(&|v| Some(self.vars[v].min + i64::from(v == var) * step));
            (at(1).eval(&[]) - at(0).eval(&[])).abs().max(1)
        })
    }

    /// The read of `expr` that touches the most bytes along these axes. The device's memory counts first.
    pub fn largest_read<'e>(&self, expr: &'e Expr<Access>, axes: &[Var]) -> Option<&'e Access> {
        let size = |access: &&Access| {
            let (used, buffer) =
                (axes.iter().filter(|axis| access.offset.uses(**axis)), self.buffer(access));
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

    /// The value of each of `axes` at item `item`, where an item is a vector with `lane` along the
    /// last of them. Also returns the condition that the item exists.
    pub fn item_values(&self, axes: &[Var], item: &Index, lane: Var) -> (Vec<(Var, Index)>, Index) {
        let mut extents = self.vars.extents(axes);
        extents.last_mut().into_iter().for_each(|last| *last /= self.extent(lane));
        let mut values = unravel(item, &extents);
        if let Some(last) = values.last_mut() {
            *last = last.clone() * self.extent(lane) + lane;
        }
        let values = values.iter().map(|value| value.simplify(&self.vars));
        (axes.iter().copied().zip(values).collect(), -item.clone() + (product(extents) - 1))
    }

    /// The most evaluations of `expr` that a thread should have under way: a power of two.
    pub fn most_evaluations(&self, expr: &Expr<Access>) -> i64 {
        let loaded = certain_reads(expr).len().max(1) as i64 * self.words();
        power_below((LOADED_REGISTERS / loaded).min(WRITTEN_OPERATIONS / operations(expr).max(1)))
    }

    /// The registers that so many evaluations of `expr` need.
    pub fn registers_for(&self, expr: &Expr<Access>, evaluations: i64) -> i64 {
        let heavy = operations(expr).min(LOADED_REGISTERS) / 2;
        ((distinct_reads(expr).len() as i64 + 1) * evaluations + heavy) * self.words()
    }

    /// `expr` without the reads that stay the same along an axis, and so are loaded once.
    pub fn varying(&self, expr: &Expr<Access>, axis: Var) -> Expr<Access> {
        expr.map_reads(&mut |from| if from.offset.uses(axis) { read(from) } else { Expr::Acc })
    }

    /// The widest vector along `axis`, from `start` on, that every access to the device's memory can
    /// take whole, and within which no condition changes.
    pub fn widest(
        &mut self,
        (axis, start): (Var, &Index),
        exprs: &[&Expr<Access>],
        valid: &[Index],
    ) -> i64 {
        let reads = exprs.iter().flat_map(|expr| expr.reads());
        let moving: Vec<&Access> =
            reads.filter(|from| self.is_global(from) && from.offset.uses(axis)).collect();
        let mut width = moving.iter().map(|from| self.vector_of(from)).max().unwrap_or(1);
        while width > 1 {
            let (vector, lane) =
                (self.counter("vector", self.extent(axis)), self.counter("lane", width));
            let at = start.clone() + Index::from(vector) * width + lane;
            let is_whole = moving.iter().all(|from| {
                let (from, lane) = self.without_repeats(&self.moved(from, axis, &at), lane);
                let most = self.extent(lane).min(self.vector_of(&from));
                !from.offset.uses(lane)
                    || most * self.buffer(&from).dtype.bytes() < WORD_BYTES
                    || self.at_once(&from, lane) == most
            });
            let is_steady = |all: &[Index]| {
                all.iter()
                    .all(|it| !it.with(axis, &at).div_floor(width).simplify(&self.vars).uses(lane))
            };
            let breaks = |node: &Expr<Access>| matches!(node, Expr::Guard(all, _) if !node.reads().is_empty() && !is_steady(all));
            if is_whole && is_steady(valid) && !exprs.iter().any(|expr| expr.any(&breaks)) {
                break;
            }
            width /= 2;
        }
        width
    }

    /// The same for expressions that are evaluated along the whole of `axis`.
    pub fn widest_for(&mut self, axis: Var, exprs: &[&Expr<Access>], valid: &[Index]) -> i64 {
        let end = -Index::from(axis) + self.vars[axis].max;
        self.widest((axis, &0.into()), exprs, &[valid, &[end]].concat())
    }

    /// A vector and its lane. Where two lanes share each element, as for `i4`, it is one of half the length.
    pub fn without_repeats(&mut self, access: &Access, lane: Var) -> (Access, Var) {
        if access.offset.stride(lane).is_some()
            || (access.offset.clone() - Index::from(lane).div_floor(2)).uses(lane)
        {
            return (access.clone(), lane);
        }
        let pair = self.counter("pair", self.extent(lane) / 2);
        (self.moved(access, lane, Index::from(pair) * 2), pair)
    }

    /// The elements that one instruction can take of a vector in memory: one, or whole words.
    pub fn at_once(&self, memory: &Access, lane: Var) -> i64 {
        if memory.offset.stride(lane) != Some(1) || self.is_register(memory) {
            return 1;
        }
        let (first, lanes) = (self.moved(memory, lane, 0).offset, self.extent(lane));
        let mut count = power_below(lanes.min(self.vector_of(memory)));
        while lanes % count != 0 || first.modulo(count) != 0.into() {
            count /= 2;
        }
        if count * self.buffer(memory).dtype.bytes() < WORD_BYTES { 1 } else { count }
    }

    /// The conditions that are the same for a whole vector, without its lane, and then the others.
    pub fn by_lane(&self, all: &[Index], lane: Var) -> (Vec<Index>, Vec<Index>) {
        let whole = |condition: &Index| match condition.uses(lane) {
            true => Some(condition.div_floor(self.extent(lane)).simplify(&self.vars))
                .filter(|q| !q.uses(lane)),
            false => Some(condition.clone()),
        };
        let open = self.undecided(all).unwrap_or_else(|| vec![(-1).into()]);
        (
            open.iter().filter_map(whole).collect(),
            open.iter().filter(|c| whole(c).is_none()).cloned().collect(),
        )
    }
}
