//! Whether elements share a byte. Sections of one array often reach into each other's span and share none.
//!
//! Each question is whether Σ strideᵢ·xᵢ + r = distance has a solution with 0 ≤ xᵢ ≤ mostᵢ and 0 ≤ r ≤ slack.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::view::{Dimension, MAX_RANK, View};

/// The steps after which a search gives up, and finds no overlap. Sections of one array take a few for each
/// dimension. Where the spans of two arrays meet, the written one is copied, so the call is safe either way.
const MOST_STEPS: u32 = 1 << 16;

#[derive(Clone, Copy)]
struct Term {
    stride: i128,
    most: i128,
}

type Terms = SmallVec<[Term; 2 * MAX_RANK]>;

/// Whether their spans meet.
pub fn are_near(a: &View, b: &View) -> bool {
    a.span.start.max(b.span.start) < a.span.end.min(b.span.end)
}

/// Whether some steps up from the lowest byte of one, and down from the highest of the other, meet.
pub fn between(a: &View, b: &View) -> bool {
    are_near(a, b) && {
        let slack = (a.dtype.bytes() + b.dtype.bytes() - 2) as i128;
        let distance = (b.span.end - 1 - a.span.start) as i128;
        is_solvable(terms(a).chain(terms(b)).collect(), slack, distance)
    }
}

/// Whether some steps forwards along a dimension, and any along those with shorter strides, end less than
/// an element from their start.
pub fn within(view: &View) -> bool {
    let (mut all, last_byte) = (terms(view).collect::<Terms>(), view.dtype.bytes() as i128 - 1);
    all.sort_unstable_by_key(|term| Reverse(term.stride));
    let returns = |first: usize| {
        let (Term { stride, most }, later) = (all[first], &all[first + 1..]);
        let either_way = later.iter().map(|term| Term { most: 2 * term.most, ..*term });
        let terms = either_way.chain([Term { stride, most: most - 1 }]).collect();
        is_solvable(terms, 2 * last_byte, reach(later) - stride + last_byte)
    };
    !view.span.is_empty() && (0..all.len()).any(returns)
}

fn terms(view: &View) -> impl Iterator<Item = Term> {
    let term =
        |it: &Dimension| Term { stride: (it.stride as i128).abs(), most: it.extent as i128 - 1 };
    view.dimensions.iter().filter(|it| it.extent > 1).map(term)
}

fn reach(terms: &[Term]) -> i128 {
    terms.iter().map(|term| term.stride * term.most).sum()
}

fn is_solvable(mut terms: Terms, slack: i128, distance: i128) -> bool {
    terms.retain(|term| term.stride > 0);
    terms.sort_unstable_by_key(|term| Reverse(term.stride));
    terms.dedup_by(|next, kept| {
        let is_same = next.stride == kept.stride;
        kept.most += if is_same { next.most } else { 0 };
        is_same
    });
    distance >= 0 && search(&terms, slack, distance, &mut { MOST_STEPS })
}

/// Tries each number of the longest strides that leaves a distance which the others can cover.
fn search(terms: &[Term], slack: i128, distance: i128, budget: &mut u32) -> bool {
    let [Term { stride, most }, rest @ ..] = terms else { return distance <= slack };
    if distance % rest.iter().fold(*stride, |all, term| gcd(all, term.stride)) > slack {
        return false;
    }
    let fewest = ((distance - slack - reach(rest)).max(0) + stride - 1) / stride;
    for steps in fewest..=(distance / stride).min(*most) {
        let Some(left) = budget.checked_sub(1) else { break };
        *budget = left;
        if search(rest, slack, distance - steps * stride, budget) {
            return true;
        }
    }
    false
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
