//! The order in which the pages of a result are checked, until the work is spent.

use rustc_hash::FxHashSet;

use crate::index::{gcd, product};

/// No more corners than this are taken first.
const CORNERS: u64 = 64;
/// Pages that are drawn from the edges.
const EDGE_DRAWS: i64 = 1024;
/// A tail of a loop lies within this many steps of its end.
const TAIL_STEPS: i64 = 32;

/// Every offset of an array of this shape, once each: both ends, the corners, and then places on
/// the edges in turn with places that are spread over the whole array.
pub fn offsets(shape: &[i64], seed: u64) -> impl Iterator<Item = i64> + use<> {
    let elements = product(shape.iter().copied());
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut first = Vec::new();
    let mut seen = FxHashSet::default();
    let mut scattered = scatter(elements, &mut rng);
    if elements > 0 {
        let long: Vec<i64> = shape.iter().copied().filter(|extent| *extent > 1).collect();
        first.extend([elements - 1, 0]);
        first.extend((1..CORNERS).map(|choice| corner(&long, choice)));
        for _ in 0..elements.min(EDGE_DRAWS) {
            first.push(on_an_edge(&long, &mut rng));
            first.extend(scattered.next());
        }
        first.retain(|offset| seen.insert(*offset));
    }
    first.into_iter().chain(scattered.filter(move |offset| !seen.contains(offset)))
}

/// The corner that is at the far end of each dimension whose bit is set in `choice`.
fn corner(shape: &[i64], choice: u64) -> i64 {
    shape.iter().enumerate().fold(0, |offset, (dimension, extent)| {
        offset * extent + (extent - 1) * ((choice >> dimension) & 1) as i64
    })
}

/// An element that is first, last or nearly last in one dimension, and anywhere in the others.
fn on_an_edge(shape: &[i64], rng: &mut fastrand::Rng) -> i64 {
    let pinned = rng.usize(..shape.len().max(1));
    shape.iter().enumerate().fold(0, |offset, (dimension, &extent)| {
        let at = match (dimension == pinned).then(|| rng.u8(..4)) {
            None => rng.i64(0..extent),
            Some(0) => 0,
            Some(1) => rng.i64((extent - TAIL_STEPS).max(0)..extent),
            Some(_) => extent - 1,
        };
        offset * extent + at
    })
}

/// A permutation of `0..n`: steps of about n over the golden ratio, which spread most evenly.
fn scatter(n: i64, rng: &mut fastrand::Rng) -> impl Iterator<Item = i64> + use<> {
    let golden = (n as f64 * 0.618_033_988_749_895) as i64;
    let step = (golden..).find(|step| n == 0 || gcd(*step, n) == 1).unwrap_or(1);
    let start = rng.i64(0..n.max(1));
    (0..n).map(move |k| ((start as i128 + k as i128 * step as i128) % n as i128) as i64)
}
