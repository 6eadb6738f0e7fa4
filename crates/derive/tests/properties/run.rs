//! Counts the stores of a call without making them.

use rhocast_algebra::{Expr, Var};
use rhocast_onf::{Access, Level, Onf, Stmt};

/// One store statement, at one place in a call.
pub struct Store<'a> {
    pub phase: usize,
    pub worker: i64,
    pub value: &'a Expr<Access>,
    /// The lanes that it uses: 1 for a scalar.
    pub lanes: i64,
    /// How often it runs.
    pub times: f64,
}

impl Store<'_> {
    /// The instructions that it stands for, roughly: one for each read and operation.
    pub fn instructions(&self) -> f64 {
        self.times * self.value.size() as f64
    }
}

/// Calls `f` on the stores of one call, with each run-time integer at its greatest.
pub fn stores(onf: &Onf, f: &mut impl FnMut(Store)) {
    let mut values = vec![0; onf.vars.len()];
    for var in &onf.integers {
        values[var.0 as usize] = onf.vars[*var].max;
    }
    for (number, phase) in onf.phases.iter().enumerate() {
        for worker in 0..phase.workers {
            values[phase.worker.0 as usize] = worker;
            walk(&phase.body, &mut values, 1, 1.0, &mut |value, lanes, times| {
                f(Store { phase: number, worker, value, lanes, times })
            });
        }
    }
}

fn walk<'a>(
    body: &'a [Stmt],
    values: &mut [i64],
    lanes: i64,
    times: f64,
    f: &mut impl FnMut(&'a Expr<Access>, i64, f64),
) {
    for stmt in body {
        match stmt {
            Stmt::For { var, start, stop, level, body } => {
                let range = start.eval(values)..stop.eval(values);
                let count = (range.end - range.start).max(0);
                if let Level::Lanes(_) = level {
                    walk(body, values, count, times, f);
                } else if steers(*var, body) {
                    for value in range {
                        values[var.0 as usize] = value;
                        walk(body, values, lanes, times, f);
                    }
                } else {
                    walk(body, values, lanes, times * count as f64, f);
                }
            }
            Stmt::If { all, then, otherwise } => {
                let holds = all.iter().all(|index| index.eval(values) >= 0);
                walk(if holds { then } else { otherwise }, values, lanes, times, f);
            }
            Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => {
                walk(body, values, lanes, times, f)
            }
            Stmt::Store { value, .. } => f(value, lanes, times),
            Stmt::Prefetch(_) => {}
            Stmt::Exit(_) | Stmt::Fork(_) => unreachable!("these kernels have no loops of steps"),
        }
    }
}

/// Whether a bound or a condition in `body` uses `var`.
fn steers(var: Var, body: &[Stmt]) -> bool {
    let mut steers = false;
    Stmt::visit(body, &mut |stmt| match stmt {
        Stmt::For { start, stop, .. } => steers |= start.uses(var) || stop.uses(var),
        Stmt::If { all, .. } => steers |= all.iter().any(|index| index.uses(var)),
        _ => {}
    });
    steers
}
