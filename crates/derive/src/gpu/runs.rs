//! The runs of a serial fold: a second tile keeps their total.

use rhocast_algebra::dnf::{Fold, Run};
use rhocast_algebra::{Expr, Index};
use rhocast_onf::tiled::{Access, Stmt, lanes};

use super::build::{Builder, set};
use super::tables::{Control, read};

/// The statements around the runs of a fold. They are empty if it has none.
#[derive(Default)]
pub struct Runs {
    /// From the finest: each joins the last run to the total and starts the next. With no new term, that
    /// changes nothing.
    pub joins: Vec<Vec<Stmt>>,
    /// After the last term. The accumulators then hold the total.
    pub finish: Vec<Stmt>,
}

/// The registers that a thread needs for each accumulator of a fold.
pub fn registers_per_sum<R>(fold: &Fold<R>) -> i64 {
    1 + fold.order.runs.len() as i64
}

impl Runs {
    /// Those of `fold`, whose accumulators are `sums`. `body` gets what starts their totals.
    pub fn new(b: &mut Builder, body: &mut Vec<Stmt>, fold: &Fold<Access>, sums: &Access) -> Runs {
        let (mut runs, mut part) = (Runs::default(), sums.clone());
        for _ in &fold.order.runs {
            let total = b.computed(body, "total", &lanes(sums), fold.op.start());
            let joined = |part| Expr::binary(fold.op.binary(), read(part), read(&total));
            runs.finish.extend(set(sums, joined(sums)));
            runs.joins.push([set(&total, joined(&part)), set(&part, fold.op.start())].concat());
            part = total;
        }
        runs
    }

    /// The joins for the runs that start at `term` of `fold`, or so many terms `early`.
    pub fn before(&self, b: &Builder, fold: &Fold<Access>, term: &Index, early: i64) -> Vec<Stmt> {
        fold.order.runs.iter().zip(&self.joins).rfold(Vec::new(), |coarser, (run, join)| {
            b.when(
                &[-Starts::of(fold, run).since(term.clone()) + early],
                [join.clone(), coarser].concat(),
            )
        })
    }
}

/// Where the runs of a fold start among its terms, counted through all its axes as one.
#[derive(Clone, Copy)]
pub struct Starts {
    /// The terms of a run, and the remainder of those that start one.
    period: i64,
    phase: i64,
    /// The terms for each step of the axes outside the runs, if there are such axes.
    row: Option<i64>,
}

impl Starts {
    /// Those of one level. Only the fold's outermost axis may have bounds that vary.
    pub fn of(fold: &Fold<Access>, run: &Run) -> Starts {
        let terms = |from: usize| -> i64 {
            fold.axes[from..]
                .iter()
                .map(|axis| (axis.stop.clone() - &axis.start).constant())
                .product()
        };
        let (inner, first) = (terms(run.axis + 1), fold.axes[run.axis].start.constant());
        let origin = run.origin - if run.axis > 0 { first } else { 0 };
        let row = (run.axis > 0).then(|| terms(run.axis));
        Starts { period: run.steps * inner, phase: origin.rem_euclid(run.steps) * inner, row }
    }

    /// Whether every run starts at a multiple of so many terms.
    pub fn are_multiples_of(&self, terms: i64) -> bool {
        [self.period, self.phase, self.row.unwrap_or(0)].iter().all(|n| n % terms == 0)
    }

    /// The terms since the start of the run that has `term`.
    pub fn since(&self, term: Index) -> Index {
        match self.row.map(|row| term.modulo(row)) {
            Some(within) => (within.clone() - self.phase).modulo(self.period).lesser(within),
            None => (term - self.phase).modulo(self.period),
        }
    }
}
