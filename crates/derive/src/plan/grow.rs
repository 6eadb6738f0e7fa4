//! Cache blocks in several axes at once.

use std::collections::BTreeSet;

use rhocast_algebra::index::Atom;
use rhocast_algebra::{Index, Var};

use super::Sizes;
use crate::target::{ceil_div, round_up};

/// Those of `axes` that an offset uses, by increasing stride.
pub(crate) fn axes_by_stride(offset: &Index, axes: &[Var]) -> Vec<Var> {
    let mut used: Vec<Var> = axes.iter().rev().copied().filter(|axis| offset.uses(*axis)).collect();
    used.sort_by_key(|axis| usual_stride(offset, *axis).unsigned_abs());
    used
}

/// The stride of an axis away from the places where a subscript wraps around or is clamped.
pub(crate) fn usual_stride(offset: &Index, axis: Var) -> i64 {
    let term = |(atom, factor): &(Atom, i64)| match atom {
        Atom::Var(var) => factor * i64::from(*var == axis),
        Atom::Div(a, c) => factor.saturating_mul(usual_stride(a, axis)) / c,
        // Neighbours lie far apart, in no order.
        Atom::Load(load) => {
            factor.saturating_mul(i64::from(load.offset.uses(axis)) * (load.max - load.min))
        }
        Atom::Mod(a, _) => factor.saturating_mul(usual_stride(a, axis)),
        Atom::Min(a, b) | Atom::Max(a, b) => {
            let [a, b] = [a, b].map(|index| usual_stride(index, axis));
            factor.saturating_mul(if a == 0 { b } else { a })
        }
    };
    offset.terms().iter().map(term).fold(0, i64::saturating_add)
}

/// Enlarges `sizes` toward `limits`, in multiples of what they are now, for as long as the block
/// `fits`. A stream lists the axes of an array from the most contiguous. The stream whose runs in
/// memory are shortest always grows next, until its runs reach `enough`. The blocks are then evened
/// out, so that the last is not a sliver.
pub(crate) fn grow(
    sizes: &mut Sizes,
    limits: &Sizes,
    streams: &[Vec<Var>],
    enough: i64,
    fits: &dyn Fn(&Sizes) -> bool,
) {
    let units = sizes.clone();
    let mut settled = BTreeSet::new();
    loop {
        let next = |stream: &Vec<Var>| {
            let mut run = 1i64;
            for axis in stream {
                run = run.saturating_mul(sizes[axis]);
                if sizes[axis] < limits[axis] && !settled.contains(axis) {
                    return Some((run, *axis));
                }
            }
            None
        };
        let Some((_, axis)) =
            streams.iter().filter_map(next).filter(|(run, _)| *run < enough).min()
        else {
            break;
        };
        let (now, unit) = (sizes[&axis], units[&axis]);
        let mut step = now;
        loop {
            sizes.insert(axis, now.saturating_add(step).min(limits[&axis]));
            if step == 0 || fits(sizes) {
                break;
            }
            settled.insert(axis);
            step = step / unit / 2 * unit;
        }
    }
    for (axis, size) in sizes.iter_mut().filter(|(axis, size)| **size < limits[*axis]) {
        *size = round_up(ceil_div(limits[axis], ceil_div(limits[axis], *size)), units[axis]);
    }
}
