//! How much arithmetic a kernel states.

mod least;
mod reach;

use std::collections::VecDeque;

use crate::dnf::{Dnf, FoldAxis, LoopId, Read, Stage};
use crate::expr::{Expr, Unary};
use crate::index::{Index, Var};
use crate::region::Region;
pub use least::Least;

/// How many pieces the range of each summed axis may be cut into, by the number of such axes.
/// A piece takes [`SAMPLES`] counts of what lies inside it, so this bounds the time.
const PIECES: [usize; 6] = [0, 4096, 160, 12, 3, 1];
/// Four values fix a cubic, and four more test it.
const SAMPLES: i64 = 8;
/// A piece that is empty at all its samples is believed once it is below the range divided by this.
const EMPTY_PIECE_PARTS: i64 = 32;

/// A stage, with the nested ranges of its elements that are needed, and those of their steps.
type Nest<'a> = (&'a Stage, Vec<FoldAxis>, Vec<FoldAxis>);

impl Dnf {
    /// [`Dnf::flops_at`] the greatest value of each run-time integer.
    pub fn flops(&self) -> u128 {
        self.flops_at(&self.integers.iter().map(|var| self.vars[*var].max).collect::<Vec<_>>())
    }

    /// The operations of one call, with these values of the run-time integers.
    ///
    /// An FMA counts as 2, a change of sign as 0, and any other operation or function as 1. A guard
    /// counts as its dearer branch. A fold counts its real steps, so a triangle is half a square, and a
    /// temporary counts only the elements that the ranges of its readers reach. Under bounds with very
    /// many corners, such as a long staircase, the steps are estimated from samples.
    pub fn flops_at(&self, integers: &[i64]) -> u128 {
        if self.status.is_none() {
            return self.operations_at(integers, 0);
        }
        let mut unchecked = Dnf { status: None, ..self.clone() };
        crate::lower::drop_dead(&mut unchecked);
        unchecked.operations_at(integers, 0)
    }

    /// The same with the checks, where each element and each step counts for so many `more`.
    pub(crate) fn operations_at(&self, integers: &[i64], more: u128) -> u128 {
        self.count(&self.nests(integers), integers, &|expr| more + operations(expr))
    }

    /// The sum of `weight` over every evaluation of a value or of a step.
    fn count(
        &self,
        nests: &[Nest],
        integers: &[i64],
        weight: &dyn Fn(&Expr<Read>) -> u128,
    ) -> u128 {
        let mut values = self.values(integers);
        nests.iter().fold(0u128, |total, (stage, free, steps)| {
            let exprs =
                stage.fold.iter().map(|fold| (&fold.step, steps)).chain([(&stage.value, free)]);
            let each = exprs
                .map(|(expr, nest)| self.points(nest, &mut values).saturating_mul(weight(expr)));
            each.fold(total, u128::saturating_add)
        })
    }

    /// A value for each variable, with those of the run-time integers put in.
    fn values(&self, integers: &[i64]) -> Vec<i64> {
        let mut values = vec![0; self.vars.len()];
        for (var, value) in self.integers.iter().zip(integers) {
            values[var.0 as usize] = *value;
        }
        values
    }

    /// That of each stage.
    fn nests(&self, integers: &[i64]) -> Vec<Nest<'_>> {
        let ranges = if self.has_updates() {
            self.stages.iter().map(|stage| self.ranges(stage)).collect()
        } else {
            reach::needed(self, integers)
        };
        let nests = self.stages.iter().zip(ranges).map(|(stage, free): (_, Vec<FoldAxis>)| {
            let guards = stage.value.guards_of_acc();
            let used = match guards.is_empty() {
                true => Some(free.clone()),
                false => Region::of(&self.vars, &guards).ranges(free.clone()),
            };
            let never = |axis: &FoldAxis| FoldAxis { stop: axis.start.clone(), ..axis.clone() };
            let folded = stage.fold.iter().flat_map(|fold| &fold.axes);
            let steps = match used {
                Some(used) => used.into_iter().chain(folded.cloned()).collect(),
                None => free.iter().chain(folded).map(never).collect(),
            };
            (stage, free, steps)
        });
        nests.collect()
    }

    /// The loops around a stage, and then its free axes. A loop that seldom runs has no steps.
    fn ranges(&self, stage: &Stage) -> Vec<FoldAxis> {
        let lengths = stage.update.as_ref().map_or_else(
            || self[stage.out].shape.iter().map(|n| Index::from(*n)).collect(),
            |it| it.lengths.clone(),
        );
        let counter = |id: LoopId| match &self[id] {
            it if it.is_rare => FoldAxis { stop: 0.into(), ..it.axis.clone() },
            it => it.axis.clone(),
        };
        let free = stage.axes.iter().zip(lengths).map(|(var, stop)| FoldAxis {
            var: *var,
            start: 0.into(),
            stop,
        });
        self.nest(stage).into_iter().map(counter).chain(free).collect()
    }

    /// The number of points in nested ranges.
    fn points(&self, axes: &[FoldAxis], values: &mut [i64]) -> u128 {
        let bounds_other = |var: Var| axes.iter().any(|axis| axis.depends_on(var));
        let fixed = |bound: &Index| bound.vars().iter().all(|var| self.integers.contains(var));
        let (summed, rest): (Vec<_>, Vec<_>) = axes.iter().partition(|a| bounds_other(a.var));
        let (plain, leaves): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|axis| fixed(&axis.start) && fixed(&axis.stop));
        let plain = product(plain.iter().map(|axis| length(axis, values) as u128));
        let pieces = PIECES.get(summed.len()).copied().unwrap_or(0);
        plain.saturating_mul(Space { leaves, pieces }.count(&summed, values).round() as u128)
    }
}

fn product(factors: impl Iterator<Item = u128>) -> u128 {
    factors.fold(1, u128::saturating_mul)
}

fn operations(expr: &Expr<Read>) -> u128 {
    let operands = expr.operands().iter().map(operations);
    match expr {
        Expr::Guard(..) => operands.max().unwrap_or(0),
        Expr::Fma(_) => 2 + operands.sum::<u128>(),
        Expr::Unary(Unary::Neg | Unary::Abs | Unary::Convert(..), _) => operands.sum(),
        Expr::Unary(..) | Expr::Binary(..) | Expr::Select(..) => 1 + operands.sum::<u128>(),
        Expr::Const(_) | Expr::Index(_) | Expr::Int(..) | Expr::Read(_) | Expr::Acc => 0,
    }
}

fn length(axis: &FoldAxis, values: &[i64]) -> i64 {
    axis.stop.eval(values).saturating_sub(axis.start.eval(values)).max(0)
}

/// Axes whose bounds depend on one another.
///
/// The number of points inside an axis is a polynomial in that axis, piece by piece. The pieces are
/// found by halving and summed in closed form. Where there are more of them than `pieces`, as under
/// a long staircase, the rest are estimated from their samples.
struct Space<'a> {
    /// The axes that no bound uses.
    leaves: Vec<&'a FoldAxis>,
    pieces: usize,
}

impl Space<'_> {
    fn count(&self, summed: &[&FoldAxis], values: &mut [i64]) -> f64 {
        let [axis, inner @ ..] = summed else {
            return self.leaves.iter().map(|axis| length(axis, values) as f64).product();
        };
        let (start, whole) = (axis.start.eval(values), length(axis, values));
        let mut inside = |value: i64| {
            values[axis.var.0 as usize] = value;
            self.count(inner, values)
        };
        if self.pieces == 0 && whole > 0 {
            return inside(start + whole / 2) * whole as f64;
        }
        let (mut queue, mut pieces, mut total) = (VecDeque::from([(start, whole)]), 1, 0.0);
        while let Some((first, n)) = queue.pop_front() {
            if n <= SAMPLES {
                total += (first..first + n).map(&mut inside).sum::<f64>();
                continue;
            }
            let cubic = Cubic::through([0, 1, 2, 3].map(|at| inside(first + at)));
            let tests = [n / 3, n / 2, n - n / 3, n - 1].map(|at| (at, inside(first + at)));
            let fits = tests.iter().all(|(at, count)| cubic.at(*at) == *count);
            let doubtful = cubic.0 == [0.0; 4] && n > whole / EMPTY_PIECE_PARTS;
            if (!fits || doubtful) && pieces < self.pieces {
                pieces += 1;
                queue.extend([(first, n / 2), (first + n / 2, n - n / 2)]);
            } else if fits {
                total += cubic.sum(n);
            } else {
                // Simpson's three-eighths rule.
                let [(_, early), _, (_, late), (_, last)] = tests;
                total += (cubic.at(0) + 3.0 * (early + late) + last) / 8.0 * n as f64;
            }
        }
        total
    }
}

/// A polynomial, as its value and its forward differences at 0.
struct Cubic([f64; 4]);

impl Cubic {
    fn through([a, b, c, d]: [f64; 4]) -> Cubic {
        Cubic([a, b - a, c - 2.0 * b + a, d - 3.0 * (c - b) - a])
    }

    /// p(x) = Σₖ Δᵏp · C(x, k)
    fn at(&self, x: i64) -> f64 {
        self.0.iter().zip(0..).map(|(difference, k)| difference * binomial(x, k)).sum()
    }

    /// p(0) + … + p(n − 1) = Σₖ Δᵏp · C(n, k + 1)
    fn sum(&self, n: i64) -> f64 {
        self.0.iter().zip(1..).map(|(difference, k)| difference * binomial(n, k)).sum()
    }
}

fn binomial(n: i64, k: i64) -> f64 {
    (0..k).fold(1.0, |c, j| c * (n - j) as f64 / (j + 1) as f64)
}
