//! Makes a loop whose steps are independent a free axis of its statements.

use std::collections::BTreeSet;

use super::Head;
use super::domain::{Domain, order_of};
use crate::form::{Assign, Axis, Expr, Id, Kind, Local, Nest, Op, Poly, Stmt};

/// A write with a stride covers the elements between too, and keeps their values. Beyond this stride,
/// that costs more than vectors gain.
const GREATEST_STRIDE: i64 = 4;

/// Gives some locals a copy for each step.
pub fn copy_per_step(axis: &Axis, locals: &mut [Local], statements: &mut [Stmt]) -> Option<()> {
    (locals.is_empty() || axis.is_affine()).then_some(())?;
    locals.iter_mut().for_each(|local| local.copies.insert(0, axis.clone()));
    for statement in statements {
        statement.edit_nodes(&mut |node| match node {
            Expr::Read(id, subscripts) if locals.iter().any(|local| local.id == *id) => {
                subscripts.insert(0, axis.counter())
            }
            _ => {}
        });
    }
    Some(())
}

/// A statement for all steps at once. A loop that stays goes outside the new axis, unless its range
/// depends on the step or on the `copied` locals.
pub fn widen(nest: &mut Nest, head: &Head, statement: Stmt, copied: &BTreeSet<Id>) -> Option<Stmt> {
    head.axis.is_affine().then_some(())?;
    match statement {
        Stmt::Assign(assign) => widen_assign(nest, head, assign).map(Stmt::Assign),
        Stmt::Loop(mut it) => {
            let depends =
                |expr: &Expr| expr.uses(head.axis.id) || copied.iter().any(|id| expr.uses(*id));
            (!it.axis.ends().into_iter().chain(&it.test).any(depends)).then_some(())?;
            copy_per_step(&head.axis, &mut it.body.locals, &mut it.body.statements)?;
            let head = Head { facts: &head.facts.within([&it.axis]), ..head.clone() };
            let widened =
                it.body.statements.into_iter().map(|inner| widen(nest, &head, inner, copied));
            it.body.statements = widened.collect::<Option<_>>()?;
            Some(Stmt::Loop(it))
        }
        _ => None,
    }
}

/// The new axis is a subscript of the target, since the language takes no other.
fn widen_assign(nest: &mut Nest, head: &Head, mut assign: Assign) -> Option<Assign> {
    let (id, counter) = (head.axis.id, head.axis.counter());
    let mut domain = Domain::of(Some(&head.axis), &assign, head.facts);
    let mut free: Vec<Id> = assign.axes.drain(..).map(|axis| axis.id).collect();
    let linear = assign.subscripts.iter().enumerate().filter(|(_, it)| it.is_affine());
    let linear = linear.filter_map(|(at, subscript)| {
        let (k, rest) = Poly::of(subscript).linear_in(&counter)?;
        Some((k.abs(), rest.expr().nodes(), at, k, rest))
    });
    let value = match linear.min() {
        Some((.., 1, rest)) if rest == 0.into() => {
            free.push(id);
            counter.clone()
        }
        Some((stride @ ..=GREATEST_STRIDE, _, at, k, rest)) => {
            let own = nest.twin(id, Kind::Counter);
            let multiple = (Poly::of(&Expr::Counter(own)) - rest) * k.signum();
            if stride > 1 {
                let scaled =
                    |it: &Poly| in_terms_of(&(it.clone() * stride), &counter, stride, &multiple);
                domain.constraints = domain.constraints.iter().map(scaled).collect();
                let remainder = Expr::op(Op::Mod, [multiple.expr(), stride.into()]);
                domain.guards.insert(0, Expr::op(Op::Equal, [remainder, 0.into()]));
                for expr in domain.guards.iter_mut().chain(assign.exprs_mut()) {
                    expr.edit(&mut |node| {
                        if node.is_index() && !node.is_leaf() {
                            *node =
                                in_terms_of(&Poly::of(node), &counter, stride, &multiple).expr();
                        }
                    });
                }
            }
            assign.subscripts[at] = Expr::Counter(own);
            free.push(own);
            Expr::op(Op::FloorDiv, [multiple.expr(), stride.into()])
        }
        _ => domain.pinned(id, head.facts)?,
    };
    let values = [(id, head.facts.index(&value))];
    let (assign, domain) = (assign.with(&values), domain.with(&values));
    let subscripts: Vec<Expr> = assign.subscripts.iter().map(|it| head.facts.index(it)).collect();
    let ranges = domain.ranges(&order_of(&subscripts, &free), head.facts)?;
    let value = head.facts.within(&ranges.axes).given(&ranges.guards).simplify(&assign.value);
    Some(Assign { axes: ranges.axes, guards: ranges.guards, subscripts, value, ..assign })
        .filter(|it| it.is_spellable(&free))
}

/// A polynomial with `multiple` in place of each `stride` times the counter.
fn in_terms_of(poly: &Poly, counter: &Expr, stride: i64, multiple: &Poly) -> Poly {
    let replaced = poly.along(counter).and_then(|(factor, rest)| {
        let (whole, left) = factor.divided(&stride.into());
        Some(rest + whole.times(multiple)? + left.times(&counter.into())?)
    });
    replaced.unwrap_or_else(|| poly.clone())
}

impl Assign {
    /// Whether the kernel language takes its left side, in which all of `free` must be axes. It covers the
    /// box around ranges that depend on each other, and no position may leave the array there.
    pub(super) fn is_spellable(&self, free: &[Id]) -> bool {
        let is_ragged = self.axes.iter().any(|axis| free.iter().any(|id| axis.uses(*id)));
        let mut moving =
            self.subscripts.iter().filter(|it| !it.is_leaf() && free.iter().any(|id| it.uses(*id)));
        self.axes.len() == free.len()
            && self.axes.iter().all(Axis::is_affine)
            && moving.all(|position| !is_ragged && position.is_affine())
    }
}
