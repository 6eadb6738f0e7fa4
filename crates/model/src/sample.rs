//! Which iterations stand for a loop.

use crate::nest::{Loop, Nest, Node};

/// The statements and references that the walks of one prediction may visit, for its traffic and
/// for its cycles, which cost less. This bounds its time.
const EFFORT: (f64, f64) = (7000.0, 30000.0);
/// The most iterations that stand for a loop. Traffic changes smoothly enough for fewer than cycles.
const MOST_SAMPLES: (f64, f64) = (10.0, 34.0);
/// Its multiples fill the unit interval more evenly than those of any other number.
const GOLDEN: f64 = 0.618_034;
/// The fractional parts of √2, √3, √7, √11 and √13 fill it well too, and are independent.
pub(crate) const STEPS: [f64; 6] = [GOLDEN, 0.414_214, 0.732_051, 0.645_751, 0.316_625, 0.605_551];

/// Which iterations of a loop differ, because a bound or a condition inside uses its counter.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ragged {
    No,
    /// Only the first and the last, as at borders and tails.
    AtEnds,
    /// Any, as in a triangle.
    Throughout,
}

/// How much a walk may spend on some statements. Each loop hands it on to the iterations that it
/// samples, by how many each stands for, so that little goes on the tails of tails.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    /// As a multiple of visiting each statement once.
    passes: f64,
    most: f64,
}

impl Budget {
    /// That of each of so many walks: for traffic, and for cycles.
    pub fn of(nest: &Nest, walks: usize) -> (Budget, Budget) {
        let budget = |all: f64, most: f64, each: f64| {
            let once = nest.phases.iter().map(|body| effort(nest, body, each).0).sum::<f64>();
            Budget { passes: (all / (once * walks as f64).max(1.0)).max(1.0), most }
        };
        (budget(EFFORT.0, MOST_SAMPLES.0, 1.0), budget(EFFORT.1, MOST_SAMPLES.1, 0.0))
    }

    /// The iterations that stand for a loop. Ragged loops inside each other get equally many.
    pub fn samples(self, inner: &Loop) -> i64 {
        let wanted = match inner.ragged {
            Ragged::No => 1.0,
            Ragged::AtEnds => 3.0,
            Ragged::Throughout => 2.0 + self.passes.powf(1.0 / f64::from(inner.triangles)),
        };
        wanted.min(self.most).min(self.passes) as i64
    }

    /// For one of so many `samples`, which stands for this `fraction` of its loop.
    pub fn within(self, samples: i64, fraction: f64) -> Budget {
        Budget { passes: 1.0 + (self.passes - samples as f64) * fraction, ..self }
    }
}

/// What one pass over the statements visits, and the references that they hold, if each counts so much.
fn effort(nest: &Nest, nodes: &[Node], each: f64) -> (f64, f64) {
    let one = |node: &Node| match node {
        Node::Block(block) => {
            let references = nest.blocks[*block].references.len() as f64 * each;
            (references + 1.0, references)
        }
        Node::Loop(inner) => {
            let (visited, held) = effort(nest, &inner.body, each);
            (visited + held + 1.0, held)
        }
        Node::If { then, otherwise, .. } => {
            let [a, b] = [then, otherwise].map(|body| effort(nest, body, each));
            (a.0.max(b.0), a.1.max(b.1))
        }
    };
    nodes.iter().map(one).fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1))
}

/// Iterations `first..first + count`, for which iteration `at` stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stratum {
    pub first: i64,
    pub count: i64,
    pub at: i64,
}

impl Stratum {
    /// How many of its iterations come before this one.
    pub fn below(self, stop: i64) -> f64 {
        (stop - self.first).clamp(0, self.count) as f64
    }

    /// Seen at a place that depends on the depth, or `A[i,k]` and `A[k,j]` would be one element.
    pub fn off_diagonal(self, depth: usize) -> Stratum {
        let fraction = 0.25 + (depth as f64 * GOLDEN).fract() / 2.0;
        self.seen_at(fraction)
    }

    /// Seen at another place on each visit. The places spread evenly, so that errors cancel, and
    /// loops inside each other do not move in step, which would pair each tail with a tail.
    pub fn for_visit(self, visit: u32, depth: usize) -> Stratum {
        let step = STEPS[depth % STEPS.len()];
        if visit == 0 { self } else { self.seen_at((0.5 + f64::from(visit) * step).fract()) }
    }

    fn seen_at(self, fraction: f64) -> Stratum {
        Stratum {
            at: self.first + ((self.count as f64 * fraction) as i64).min(self.count - 1),
            ..self
        }
    }
}

/// At most `most` strata that cover `start..stop`, in order.
///
/// Tails and borders are in the last and the first iteration, so those stand alone. The rest is cut
/// evenly and each piece is seen at its middle, which is exact for the work of a triangle.
pub(crate) fn strata(start: i64, stop: i64, most: i64) -> impl Iterator<Item = Stratum> {
    let count = stop.saturating_sub(start).max(0);
    let pieces = most.min(count);
    let (head, tail) = (i64::from(pieces >= 3), i64::from(pieces >= 2));
    let edge = move |piece: i64| {
        let inner = i128::from(count - head - tail) * i128::from(piece - head);
        match piece {
            0 => start,
            _ if piece == pieces => start + count,
            _ => start + head + (inner / i128::from(pieces - head - tail)) as i64,
        }
    };
    (0..pieces).map(move |piece| {
        let (first, count) = (edge(piece), edge(piece + 1) - edge(piece));
        // An even piece has two middles. Taking them in turn cancels the bias.
        Stratum { first, count, at: first + (count - piece % 2) / 2 }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strata_cover_a_loop_once() {
        for most in 1..10 {
            for stop in (-4..30).chain([i64::MAX - 3]) {
                let mut next = -3;
                for stratum in strata(-3, stop, most) {
                    assert_eq!(stratum.first, next);
                    next += stratum.count;
                    assert!((stratum.first..next).contains(&stratum.at));
                }
                assert_eq!(next, stop.max(-3));
            }
        }
        let last = strata(0, 100, 2).last();
        assert_eq!(last, Some(Stratum { first: 99, count: 1, at: 99 }));
    }
}
