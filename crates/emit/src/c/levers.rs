//! Choices that are normally pinned, left open so that their effect can be measured.

use std::collections::BTreeSet;

use rhocast_algebra::expr::Binary;
use rhocast_algebra::index::Atom;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, Level, Space, Stmt};

use super::phase::Printer;

/// By default, none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Levers {
    /// The source does not forbid the compiler to fuse or to vectorize.
    pub unpinned: bool,
    /// Innermost loops are marked `omp simd`, where that is legal.
    pub simd: bool,
    /// The ONF's workers become tasks, which fewer threads take as they come free.
    pub schedule: Option<Schedule>,
}

/// OpenMP's `schedule(dynamic)` or `schedule(guided)`, written out so that it needs no runtime.
/// Its counters are static, so such code must not be called from two threads at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// A phase is launched on this many workers, or on as many as it has tasks.
    pub threads: i64,
    /// Whether a thread takes its even fraction of the tasks that are left, and not just one.
    pub guided: bool,
}

impl Schedule {
    /// A statement that makes `call` for each task that this thread wins, as its `worker`.
    pub(super) fn around(self, call: &str, tasks: i64) -> String {
        let threads = self.threads.min(tasks);
        let count = match self.guided {
            true => format!("({tasks} - first + {}) / {threads}", threads - 1),
            false => "1".into(),
        };
        format!(
            "{{
    static int next, finished;
    for (int first; (first = __atomic_load_n(&next, __ATOMIC_RELAXED)) < {tasks};) {{
      const int end = first + {count};
      if (__sync_bool_compare_and_swap(&next, first, end))
        for (worker = first; worker < end; worker++) {call}
    }}
    if (__sync_add_and_fetch(&finished, 1) == {threads}) next = finished = 0;
  }}"
        )
    }
}

impl Printer<'_> {
    /// The clauses with which a loop may be marked `omp simd`: if it is innermost, and each of its
    /// iterations depends on earlier ones only through a scalar reduction, or at a known distance.
    pub fn simd_clauses(&self, var: Var, body: &[Stmt]) -> Option<String> {
        let (mut stores, mut local, mut innermost) = (Vec::new(), BTreeSet::new(), true);
        Stmt::visit(body, &mut |stmt| match stmt {
            Stmt::For { level: Level::Serial | Level::Steps, .. }
            | Stmt::Exit(_)
            | Stmt::Store { nontemporal: true, .. } => innermost = false,
            Stmt::Alloc { buffer, .. } => local.extend([*buffer]),
            Stmt::Store { to, value, .. } => stores.push((to.clone(), value.clone())),
            _ => {}
        });
        stores.retain(|(to, _)| !local.contains(&to.buffer));
        innermost &= stores.iter().all(|(to, _)| !to.offset.is_data());
        let ([(to, value)], true) = (&stores[..], innermost) else { return None };
        if value.reads().iter().any(|read| read.buffer == to.buffer && *read != to) {
            return None;
        }
        match (self.onf[to.buffer].space, to.offset.stride(var)) {
            (Space::Register { lanes: 1 }, _) if self.onf[to.buffer].len == 1 => Some(format!(
                " reduction({}:{})",
                reduction(to, value)?,
                self.registers[&to.buffer][0]
            )),
            (Space::Register { .. }, _) | (_, Some(0)) => None,
            (_, Some(_)) => Some(String::new()),
            (_, None) => period(&to.offset, var).map(|steps| format!(" safelen({steps})")),
        }
    }
}

/// The operator with which `value` folds a term into `acc`. OpenMP's max and min lose NaN.
fn reduction(acc: &Access, value: &Expr<Access>) -> Option<&'static str> {
    let holds = |operand: &Expr<Access>| matches!(operand, Expr::Read(read) if read == acc);
    match value {
        _ if value.reads().iter().filter(|read| **read == acc).count() != 1 => None,
        Expr::Fma(operands) if holds(&operands[2]) => Some("+"),
        Expr::Binary(Binary::Add, operands) if operands.iter().any(holds) => Some("+"),
        Expr::Binary(Binary::Mul, operands) if operands.iter().any(holds) => Some("*"),
        _ => None,
    }
}

/// The steps after which `offset` comes back to an element, if it only goes round and round.
fn period(offset: &Index, var: Var) -> Option<i64> {
    let mut moving = offset.terms().iter().filter(|(atom, _)| atom.uses(var));
    match (moving.next()?, moving.next()) {
        ((Atom::Mod(dividend, steps), _), None) if dividend.stride(var) == Some(1) => Some(*steps),
        _ => None,
    }
}
