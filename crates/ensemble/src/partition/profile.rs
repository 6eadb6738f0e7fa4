//! The weight and the bytes of any stretch of the axis, from a few samples.
//!
//! What a share needs is what the axis needs up to its end, and from its start on, less the whole:
//! f(a..b) = f(0..b) + f(a..n) − f(0..n). That counts halos, and what every share needs, once.

use super::{Span, Work};

/// A piece fits if its samples are this near to it, as a fraction of its rise.
const FITTING: f64 = 1e-6;
/// The axis is halved at most so many times.
const DEPTH: u32 = 6;
/// Granules are alike if their measures differ by less than this fraction.
const ALIKE: f64 = 1e-3;

pub struct Profile {
    pub granules: u64,
    /// Whether shares of one length cost the same, wherever they lie, or a little less at the ends.
    pub is_uniform: bool,
    weight: Measure,
    bytes: Measure,
}

#[derive(Default)]
struct Measure {
    /// f(0..x) − f(0..n), and f(x..n).
    before: Line,
    after: Line,
}

/// Pieces of parabolas, which follow a triangle's area exactly. The knots are in rising order of x.
#[derive(Default)]
struct Line(Vec<Knot>);

#[derive(Clone, Copy)]
struct Knot {
    x: u64,
    y: f64,
    /// The coefficient of x² in the piece that ends here.
    bend: f64,
}

impl Profile {
    pub fn new(work: &impl Work) -> Profile {
        let granules = work.granules();
        let is_uniform = is_even(granules, |span| work.weight(span))
            && is_even(granules, |span| work.bytes(span));
        let weight = Measure::new(granules, |span| work.weight(span));
        Profile { is_uniform, weight, ..Profile::of_bytes(work) }
    }

    /// One that knows no weights.
    pub fn of_bytes(work: &impl Work) -> Profile {
        let (granules, weight) = (work.granules(), Measure::default());
        let bytes = Measure::new(granules, |span| work.bytes(span));
        Profile { granules, is_uniform: false, weight, bytes }
    }

    pub fn weight(&self, span: &Span) -> f64 {
        self.weight.of(span).max(1.0)
    }

    /// The granule before which lies this fraction of the weight.
    pub fn quantile(&self, fraction: f64) -> u64 {
        let wanted = fraction * self.weight(&(0..self.granules));
        super::sweep::greatest(1, self.granules, |stop| self.weight(&(0..stop)) <= wanted)
    }

    pub fn bytes(&self, span: &Span) -> f64 {
        self.bytes.of(span).round()
    }
}

/// Whether inner granules measure the same, and the two outer ones no more.
fn is_even(granules: u64, f: impl Fn(Span) -> f64) -> bool {
    let one = |at: u64| f(at..at + 1);
    let middle = one(granules / 2);
    let inner =
        [granules / 5, granules / 3, granules - granules / 3 - 1, granules - granules / 5 - 1];
    let inner = inner.into_iter().filter(|at| (1..granules - 1).contains(at));
    granules > 3
        && inner.map(one).all(|own| (own - middle).abs() <= ALIKE * middle)
        && [0, granules - 1].map(one).iter().all(|own| *own <= (1.0 + ALIKE) * middle)
}

impl Measure {
    fn new(granules: u64, f: impl Fn(Span) -> f64) -> Measure {
        let whole = f(0..granules);
        Measure {
            before: Line::through(1, granules, &|stop| f(0..stop) - whole),
            after: Line::through(0, granules - 1, &|start| f(start..granules)),
        }
    }

    fn of(&self, span: &Span) -> f64 {
        self.before.at(span.end) + self.after.at(span.start)
    }
}

impl Line {
    /// Follows `f` from `first` to `last`. The steps at both ends are pieces of their own, since a
    /// halo stops there, and the last granule may be short.
    fn through(first: u64, last: u64, f: &impl Fn(u64) -> f64) -> Line {
        let mut knots = vec![first, (first + 1).min(last), last.saturating_sub(1).max(first), last];
        knots.sort_unstable();
        knots.dedup();
        let mut line = Line(vec![Knot { x: first, y: f(first), bend: 0.0 }]);
        knots[1..]
            .iter()
            .for_each(|x| line.extend_to(Knot { x: *x, y: f(*x), bend: 0.0 }, f, DEPTH));
        line
    }

    fn extend_to(&mut self, to: Knot, f: &impl Fn(u64) -> f64, depth: u32) {
        let from = self.0[self.0.len() - 1];
        if depth == 0 || to.x - from.x < 2 {
            return self.0.push(to);
        }
        let (x, third) = (from.x.midpoint(to.x), (to.x - from.x).div_ceil(3));
        let middle = Knot { x, y: f(x), bend: 0.0 };
        let bend = (to.after(from, x) - middle.y) / ((x - from.x) as f64 * (to.x - x) as f64);
        let (bent, tolerance) = (Knot { bend, ..to }, FITTING * (to.y - from.y).abs());
        if [from.x + third, to.x - third]
            .iter()
            .all(|x| (bent.after(from, *x) - f(*x)).abs() <= tolerance)
        {
            return self.0.push(bent);
        }
        self.extend_to(middle, f, depth - 1);
        self.extend_to(to, f, depth - 1);
    }

    fn at(&self, x: u64) -> f64 {
        match self.0.partition_point(|knot| knot.x < x) {
            0 => self.0[0].y,
            next => self.0[next].after(self.0[next - 1], x),
        }
    }
}

impl Knot {
    /// The value at `x` of the piece between `from` and this knot.
    fn after(self, from: Knot, x: u64) -> f64 {
        let (done, left) = ((x - from.x) as f64, (self.x - x) as f64);
        from.y + (self.y - from.y) * (done / (done + left)) - self.bend * done * left
    }
}
