//! The nest of an ONF's accesses as they are written, with no instructions and no cost. Reuse
//! distances are a property of these, whatever the back end hoists or keeps in registers.

use rhocast_algebra::{Expr, Index, Var};
use rhocast_codegen::{Counted, Touch};
use rhocast_onf::{Access, Level, Onf, Space, Stmt};

use super::{Builder, Nest, Node, seldom_hold};
use crate::core::Core;

/// The counters of the unrolled loops around a statement, with their values.
type Unrolled = [(Var, i64)];

impl Nest {
    pub fn of_accesses(onf: &Onf, core: &Core) -> Nest {
        Nest::build(onf, core, &onf.phases, |builder, phase| builder.accessed(&phase.body, &[]))
    }
}

impl Builder<'_> {
    fn accessed(&mut self, body: &[Stmt], unrolled: &Unrolled) -> Vec<Node> {
        let mut nodes = Vec::new();
        self.statements(body, unrolled, &mut nodes);
        self.close(&mut nodes);
        nodes
    }

    fn resolve(&self, index: &Index, unrolled: &Unrolled) -> Index {
        index
            .fix(&|var| unrolled.iter().find(|(own, _)| *own == var).map(|(_, value)| *value))
            .simplify(&self.onf.vars)
    }

    fn statements(&mut self, body: &[Stmt], unrolled: &Unrolled, nodes: &mut Vec<Node>) {
        for statement in body {
            match statement {
                Stmt::Store { .. } => self.store(statement, None, unrolled),
                Stmt::For { var, stop, level: Level::Lanes(_), body, .. } => {
                    self.store(&body[0], Some((*var, stop.constant())), unrolled);
                }
                Stmt::For { var, start, stop, level: Level::Unrolled, body } => {
                    for value in start.constant()..stop.constant() {
                        self.statements(body, &[unrolled, &[(*var, value)]].concat(), nodes);
                    }
                }
                Stmt::For { var, start, stop, body, .. } => {
                    let ([start, stop], mut innermost) =
                        ([start, stop].map(|end| self.resolve(end, unrolled)), true);
                    Stmt::visit(body, &mut |inner| {
                        innermost &= !matches!(inner, Stmt::For { level, .. } if level.is_serial())
                    });
                    self.serial(&Counted { var: *var, start, stop, innermost }, nodes, |it| {
                        it.accessed(body, unrolled)
                    });
                }
                Stmt::If { all, then, otherwise } => {
                    self.close(nodes);
                    let all = all.iter().map(|index| self.resolve(index, unrolled)).collect();
                    let arms = [then, otherwise].map(|arm| self.accessed(arm, unrolled));
                    nodes.push(self.choice(all, arms));
                }
                Stmt::Alloc { body, .. } => self.statements(body, unrolled, nodes),
                Stmt::Part { body, .. } => {
                    self.close(nodes);
                    self.statements(body, unrolled, nodes);
                    self.close(nodes);
                }
                Stmt::Prefetch(_) | Stmt::Exit(_) | Stmt::Fork(_) => {}
            }
        }
    }

    /// A store of one element, or of so many lanes of a counter.
    fn store(&mut self, store: &Stmt, lanes: Option<(Var, i64)>, unrolled: &Unrolled) {
        let Stmt::Store { to, value, nontemporal } = store else { return };
        self.reads(value, lanes, unrolled);
        if !nontemporal {
            self.access(to, true, lanes, unrolled);
        }
    }

    /// Of a guard, only those of the likelier arm.
    fn reads(&mut self, expr: &Expr<Access>, lanes: Option<(Var, i64)>, unrolled: &Unrolled) {
        match expr {
            Expr::Read(access) => self.access(access, false, lanes, unrolled),
            Expr::Guard(all, arms) => {
                let all: Vec<Index> =
                    all.iter().map(|index| self.resolve(index, unrolled)).collect();
                let second = !arms[1].reads().is_empty() && seldom_hold(&all, &self.onf.vars);
                self.reads(&arms[usize::from(second)], lanes, unrolled);
            }
            _ => expr.operands().iter().for_each(|operand| self.reads(operand, lanes, unrolled)),
        }
    }

    fn access(
        &mut self,
        access: &Access,
        written: bool,
        lanes: Option<(Var, i64)>,
        unrolled: &Unrolled,
    ) {
        if matches!(self.onf[access.buffer].space, Space::Register { .. }) {
            return;
        }
        let offset = self.resolve(&access.offset, unrolled);
        let pieces = match lanes.map(|(var, count)| (var, count, offset.stride(var))) {
            None | Some((.., Some(0))) => vec![(offset, 1)],
            Some((var, count, Some(1))) => vec![(self.resolve(&offset, &[(var, 0)]), count)],
            Some((var, count, _)) => {
                (0..count).map(|lane| (self.resolve(&offset, &[(var, lane)]), 1)).collect()
            }
        };
        for (offset, count) in pieces {
            self.reader().touch(&Touch { buffer: access.buffer, offset, count }, written);
        }
    }
}
