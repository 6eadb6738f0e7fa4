//! The accesses of a block that move together, and how each enclosing loop moves them.

use rhocast_algebra::index::{Atom, Guess, gcd};
use rhocast_algebra::{Index, Var};
use rhocast_onf::{BufferId, Onf};

use super::region::Region;

/// An enclosing serial loop.
#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub var: Var,
    pub start: Index,
}

/// Accesses whose offsets differ only by constants.
#[derive(Clone, Debug)]
pub(crate) struct Touch {
    pub buffer: BufferId,
    /// The offset without its constant.
    pub offset: Index,
    /// The first element of each access, and how many it has.
    pub pieces: Vec<(i64, i64)>,
    pub written: bool,
}

/// One box of a [`Touch`].
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub buffer: BufferId,
    pub written: bool,
    element: i64,
    offset: Index,
    /// The box when the offset is 0.
    shape: Region,
    /// What each enclosing loop does to it, outermost first.
    motions: Vec<Motion>,
    /// Every offset is a multiple of this many bytes.
    align: i64,
}

#[derive(Clone, Debug)]
struct Motion {
    /// The terms of the offset that use the loop's counter, with all inner loops at their starts.
    terms: Vec<(Atom, i64)>,
    /// The other terms are multiples of this many bytes.
    align: i64,
}

/// The values that an atom takes over a loop: `count` of them, `step` apart from `least`.
struct Progression {
    least: i64,
    step: i64,
    count: f64,
    /// Iterations after which the values come again, if they do.
    period: Option<f64>,
}

impl Touch {
    /// The fewest boxes, in order of address, that cover it inside these loops.
    pub fn references(mut self, onf: &Onf, loops: &[Counter]) -> Vec<Reference> {
        let element = onf[self.buffer].dtype.bytes();
        let align = |terms: &mut dyn Iterator<Item = &(Atom, i64)>| {
            terms.fold(0, |align, (_, k)| gcd(k.saturating_mul(element), align))
        };
        let mut offset = self.offset.clone();
        let mut motions = Vec::new();
        for Counter { var, start } in loops.iter().rev() {
            let terms =
                offset.terms().iter().filter(|(atom, _)| atom.uses(*var)).cloned().collect();
            if offset.uses(*var) {
                offset = offset.with(*var, start);
            }
            motions.insert(0, Motion { terms, align: align(&mut offset.terms().iter()) });
        }
        self.pieces.sort_unstable();
        let reference = |shape| Reference {
            buffer: self.buffer,
            written: self.written,
            element,
            offset: self.offset.clone(),
            shape,
            motions: motions.clone(),
            align: align(&mut self.offset.terms().iter()),
        };
        boxes(&self.pieces, element).into_iter().map(reference).collect()
    }
}

/// Joins sorted pieces into runs, and then like boxes at equal distances into larger ones.
fn boxes(pieces: &[(i64, i64)], element: i64) -> Vec<Region> {
    let mut boxes: Vec<Region> = Vec::new();
    for (first, count) in pieces {
        let (base, run) = (*first as f64 * element as f64, (count * element) as f64);
        match boxes.last_mut() {
            Some(last) if base <= last.base + last.run => {
                last.run = last.run.max(base + run - last.base)
            }
            _ => boxes.push(Region::new(base, run)),
        }
    }
    loop {
        let (mut joined, mut rest) = (Vec::new(), &boxes[..]);
        while let [first, others @ ..] = rest {
            let stride = others.first().map_or(0.0, |next| next.base - first.base);
            let follows = |(n, next): &(i32, &Region)| {
                let mut moved = first.clone();
                moved.base += stride * f64::from(*n);
                moved == **next
            };
            let count = 1 + (1..).zip(others).take_while(follows).count();
            let mut all = first.clone();
            all.repeat(stride as i64, count as f64);
            joined.push(all);
            rest = &rest[count..];
        }
        if joined.len() == boxes.len() {
            return joined;
        }
        boxes = joined;
    }
}

impl Reference {
    /// What one execution touches, and the alignment of that.
    pub fn at(&self, values: &[i64]) -> (Region, i64) {
        let mut region = self.shape.clone();
        region.base += self.offset.eval(values) as f64 * self.element as f64;
        (region, self.align)
    }

    /// The bytes in a row of one execution.
    pub fn run(&self) -> f64 {
        self.shape.run
    }

    /// Whether every loop moves both alike, but for multiples of so many bytes.
    pub fn is_in_step(&self, other: &Reference, bytes: i64) -> bool {
        let apart = self.offset.clone() * self.element - &(other.offset.clone() * other.element);
        apart.terms().iter().all(|(_, k)| k % bytes == 0)
    }

    /// The bytes by which each iteration of the loop at `depth` moves it, where that is constant.
    pub fn step(&self, depth: usize) -> f64 {
        match self.motions[depth].terms[..] {
            [(Atom::Var(_), k)] => (k as f64 * self.element as f64).abs(),
            _ => 0.0,
        }
    }

    /// Extends `region`, which the iteration in `values` touches, over iterations `first..=last`
    /// of the loop at `depth`. Those count as `iterations` of its size. Returns the new alignment,
    /// and the number of iterations after which a line is touched again.
    pub fn sweep(
        &self,
        region: &mut Region,
        (depth, var): (usize, Var),
        (first, last, iterations): (i64, i64, f64),
        values: &mut [i64],
    ) -> (i64, f64) {
        let motion = &self.motions[depth];
        let fill = iterations / ((last - first) as f64 + 1.0);
        let mut period = 1.0;
        let is_linear = motion.terms.iter().any(|(atom, _)| matches!(atom, Atom::Var(_)));
        for (atom, k) in &motion.terms {
            // A tail starts elsewhere in the last iteration, but each iteration still has only one.
            let usual = (is_linear && last - first > 1)
                .then(|| progression(atom, var, first, last - 1, values));
            let Progression { least, step, count, period: own } = usual
                .filter(|usual| usual.count <= 1.0)
                .unwrap_or_else(|| progression(atom, var, first, last, values));
            let lowest = least as f64 + if *k < 0 { step as f64 * (count - 1.0) } else { 0.0 };
            region.base += (lowest - atom.eval(values) as f64) * *k as f64 * self.element as f64;
            let stride = k.saturating_mul(step).saturating_mul(self.element).saturating_abs();
            region.repeat(stride, if matches!(atom, Atom::Var(_)) { count * fill } else { count });
            period = own.map_or(period, |own| own.max(period));
        }
        (motion.align, period)
    }
}

/// Exact for a counter, a quotient, a remainder and a clamp of one. Others get their two ends.
fn progression(atom: &Atom, var: Var, first: i64, last: i64, values: &mut [i64]) -> Progression {
    let iterations = (last - first) as f64 + 1.0;
    if let Atom::Load(load) = atom
        && load.guess == Guess::Scattered
    {
        // n draws from m values hit m·(1 − e^(−n/m)) of them.
        let span = load.max as f64 - load.min as f64 + 1.0;
        let count = (span * -(-iterations / span).exp_m1()).max(1.0);
        return Progression {
            least: load.min,
            step: (span / count) as i64,
            count,
            period: (iterations > span / 2.0).then_some(count),
        };
    }
    let mut ends = |of: &dyn Fn(&[i64]) -> i64| {
        let kept = values[var.0 as usize];
        let [a, b] = [first, last].map(|end| {
            values[var.0 as usize] = end;
            of(values)
        });
        values[var.0 as usize] = kept;
        (a.min(b), a.max(b))
    };
    if let Atom::Mod(inner, c) = atom {
        let (low, high) = ends(&|values| inner.eval(values));
        if low.div_euclid(*c) != high.div_euclid(*c) {
            let reach = high as f64 - low as f64;
            let step = inner.stride(var).map_or(1, |stride| gcd(stride, *c));
            let count = ((c / step) as f64).min(reach / step as f64 + 1.0).min(iterations);
            let period = count * ((iterations - 1.0) / reach).max(1.0);
            return Progression { least: low.rem_euclid(step), step, count, period: Some(period) };
        }
    }
    let (least, most) = ends(&|values| atom.eval(values));
    let reach = most as f64 - least as f64;
    let step = (reach / (iterations - 1.0).max(1.0)).ceil().max(1.0);
    Progression { least, step: step as i64, count: reach / step + 1.0, period: None }
}
