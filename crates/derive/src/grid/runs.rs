//! The runs of a serial fold: a thread keeps their total in a second set of accumulators.

use rhocast_algebra::dnf::{Fold, FoldAxis, Run};
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Stmt};

use super::build::{Builder, read, store};

/// The statements around the runs of a fold. They are empty if it has none.
pub struct Runs {
    /// From the finest.
    levels: Vec<Level>,
    /// Before the first term.
    pub start: Vec<Stmt>,
    /// After the last term. The accumulators then hold the total.
    pub finish: Vec<Stmt>,
}

struct Level {
    var: Var,
    run: Run,
    /// Joins the last run to the total and starts the next. With no new term, it changes nothing.
    join: Vec<Stmt>,
}

/// The registers that a thread needs for each accumulator of a fold.
pub fn registers_per_sum<R>(fold: &Fold<R>) -> i64 {
    1 + fold.order.runs.len() as i64
}

impl Runs {
    /// Those of `fold`, whose accumulators are `sums` for all values of `counters`.
    pub fn new(b: &mut Builder, fold: &Fold<Access>, sums: &Access, counters: &[Var]) -> Runs {
        let mut runs = Runs { levels: Vec::new(), start: Vec::new(), finish: Vec::new() };
        let (mut part, identity) = (sums.clone(), Expr::Const(fold.op.identity()));
        for (var, run) in fold.runs() {
            let total = b.registers("total", counters);
            let joined = |part| Expr::binary(fold.op.binary(), read(part), read(&total));
            runs.start.extend(b.start(&total, counters, fold.op.identity()));
            runs.finish.extend(b.unrolled(counters, store(sums, joined(sums))));
            let join = [store(&total, joined(&part)), store(&part, identity.clone())];
            runs.levels.push(Level { var, run, join: b.unrolled(counters, join.concat()) });
            part = total;
        }
        runs
    }

    /// `terms` of `axes`, once for each run that cuts the first of them.
    pub fn each(
        &self,
        b: &mut Builder,
        axes: &[FoldAxis],
        terms: impl FnOnce(&mut Builder, &[FoldAxis]) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        nest(b, &self.levels, axes, terms)
    }

    /// The joins for the runs that start at `term` of `fold`, or so many terms `early`.
    pub fn before(&self, b: &Builder, fold: &Fold<Access>, term: &Index, early: i64) -> Vec<Stmt> {
        self.levels.iter().rev().fold(Vec::new(), |coarser, Level { run, join, .. }| {
            let since = Starts::of(fold, run).since(term.clone());
            b.when(&[-since + early], [join.clone(), coarser].concat())
        })
    }
}

fn nest(
    b: &mut Builder,
    levels: &[Level],
    axes: &[FoldAxis],
    terms: impl FnOnce(&mut Builder, &[FoldAxis]) -> Vec<Stmt>,
) -> Vec<Stmt> {
    let cuts = |level: &Level| axes.first().is_some_and(|axis| axis.var == level.var);
    let Some(at) = levels.iter().rposition(cuts) else { return terms(b, axes) };
    let (Level { var, run, join }, FoldAxis { start, stop, .. }) = (&levels[at], &axes[0]);
    b.serial(format!("{}_run", b.name(*var)), run.numbers(start, stop), |b, number| {
        [nest(b, &levels[..at], &run.narrow(&number, axes, &b.vars), terms), join.clone()].concat()
    })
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
