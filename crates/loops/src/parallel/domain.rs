//! From constraints on some counters to a range for each, in a given order, by Fourier–Motzkin elimination.

use crate::form::{Assign, Axis, Expr, Facts, Id, Op, Poly};

/// Of the constraints that follow from eliminating one counter, so many are kept.
const MOST_IMPLIED: usize = 32;

/// Some counters' values: those at which no constraint is negative, and each guard holds.
#[derive(Clone, Default)]
pub struct Domain {
    pub constraints: Vec<Poly>,
    pub guards: Vec<Expr>,
}

pub struct Ranges {
    pub axes: Vec<Axis>,
    /// What the ranges do not say.
    pub guards: Vec<Expr>,
    /// Constraints on other counters, without which the ranges are empty.
    pub implied: Vec<Poly>,
}

impl Domain {
    /// That of an assignment, perhaps within a loop's range.
    pub fn of(axis: Option<&Axis>, assign: &Assign, facts: &Facts) -> Domain {
        let axes = axis.into_iter().chain(&assign.axes);
        let mut domain =
            Domain { constraints: axes.flat_map(Axis::constraints).collect(), guards: Vec::new() };
        for guard in &assign.guards {
            let is_affine = guard.operands().iter().all(|side| side.is_affine());
            let is_linear = |all: &Vec<Poly>| {
                !all.iter().any(|it| it.any(&|node| matches!(node, Expr::Op(Op::Mod, _))))
            };
            match facts.and(domain.constraints.clone()).constraints(guard).filter(is_linear) {
                Some(constraints) if is_affine => {
                    domain.constraints.extend(constraints.into_iter().flat_map(Poly::conjuncts))
                }
                _ => domain.guards.push(guard.clone()),
            }
        }
        domain
    }

    pub fn with(self, values: &[(Id, Expr)]) -> Domain {
        let constraints =
            self.constraints.iter().flat_map(|it| Poly::of(&it.expr().with(values)).conjuncts());
        Domain {
            constraints: constraints.collect(),
            guards: self.guards.iter().map(|it| it.with(values)).collect(),
        }
    }

    /// The value of a counter, if two constraints leave it only one, as they do for a tile's number.
    pub fn pinned(&self, id: Id, facts: &Facts) -> Option<Expr> {
        let bounds: Vec<(i64, Poly)> =
            self.constraints.iter().filter_map(|it| it.linear_in(&Expr::Counter(id))).collect();
        bounds.iter().filter(|(k, _)| *k < 0).find_map(|(k, most)| {
            let is_tight = |(j, least): &(i64, Poly)| {
                *j == -k && facts.proves(&((most.clone() + least.clone()) * -1 - *k - 1))
            };
            let value = Expr::op(Op::FloorDiv, [most.expr(), (-k).into()]);
            (value.is_affine() && bounds.iter().any(is_tight)).then(|| facts.index(&value))
        })
    }

    /// Each range may use the earlier counters. `None` if a counter has no bound on one side.
    pub fn ranges(self, order: &[Id], facts: &Facts) -> Option<Ranges> {
        // With each constraint, whether it only follows from others.
        let mut pool: Vec<(Poly, bool)> =
            self.constraints.into_iter().map(|it| (it, false)).collect();
        let (mut bounds, mut others) = (Vec::new(), Vec::new());
        for id in order.iter().rev() {
            let (counter, mut own) = (Expr::Counter(*id), Vec::new());
            for (constraint, is_implied) in pool.extract_if(.., |(it, _)| it.uses(&counter)) {
                match constraint.linear_in(&counter) {
                    Some((k, rest)) => own.push((is_implied, k, rest, constraint)),
                    None => others.extend((!is_implied).then_some(constraint)),
                }
            }
            let pairs = own.iter().flat_map(|low| own.iter().map(move |high| (low, high)));
            let implied = pairs
                .filter(|(low, high)| low.1 > 0 && high.1 < 0)
                .map(|(low, high)| low.2.clone() * -high.1 + high.2.clone() * low.1);
            let implied = implied.filter(|it| it.expr().is_affine()).flat_map(Poly::conjuncts);
            pool.extend(implied.take(MOST_IMPLIED).map(|it| (it, true)));
            own.sort_by_key(|(is_implied, _, rest, _)| {
                (!is_implied, usize::MAX - rest.expr().nodes())
            });
            own.dedup_by(|a, b| a.3 == b.3);
            bounds.push((*id, own));
        }
        let (mut axes, mut known) = (Vec::new(), facts.clone());
        for (id, mut own) in bounds.into_iter().rev() {
            let mut at = 0;
            while at < own.len() {
                let bound = own.remove(at);
                let has_other = own.iter().any(|other| other.1.signum() == bound.1.signum());
                if !has_other || !known.and(own.iter().map(|it| it.3.clone())).proves(&bound.3) {
                    own.insert(at, bound);
                    at += 1;
                }
            }
            // k·x + r ≥ 0 is x ≥ ⌈−r / k⌉, and −k·x + r ≥ 0 is x < ⌊r / k⌋ + 1.
            let end = |(_, k, rest, _): &(bool, i64, Poly, Poly)| {
                let dividend = if *k > 0 { rest.clone() * -1 + (k - 1) } else { rest.clone() - *k };
                known.index(&Expr::op(Op::FloorDiv, [dividend.expr(), k.abs().into()]))
            };
            let side = |sign, op| {
                own.iter()
                    .filter(|it| it.1.signum() == sign)
                    .map(end)
                    .reduce(|a, b| Expr::op(op, [a, b]))
            };
            axes.push(Axis { id, start: side(1, Op::Max)?, stop: side(-1, Op::Min)? });
            known = known.within(axes.last());
        }
        let (implied, stated): (Vec<_>, Vec<_>) =
            pool.into_iter().partition(|(_, is_implied)| *is_implied);
        let mut guards = Vec::new();
        for guard in
            stated.into_iter().map(|it| it.0).chain(others).map(condition).chain(self.guards)
        {
            guards.extend(known.given(&guards).simplify(&guard).conjuncts());
        }
        Some(Ranges { axes, guards, implied: implied.into_iter().map(|it| it.0).collect() })
    }
}

/// `constraint ≥ 0`, with no negative term on either side.
pub fn condition(constraint: Poly) -> Expr {
    let left: Poly = constraint
        .terms()
        .filter(|it| it.1 > 0)
        .map(|(atoms, k)| Poly::term(atoms.to_vec(), k))
        .sum();
    Expr::op(Op::AtLeast, [left.expr(), (left - constraint).expr()])
}

/// The counters among some subscripts that are `free`, in order.
pub fn order_of(subscripts: &[Expr], free: &[Id]) -> Vec<Id> {
    let mut order = Vec::new();
    for id in
        subscripts.iter().filter_map(|it| if let Expr::Counter(id) = it { Some(id) } else { None })
    {
        order.extend((free.contains(id) && !order.contains(id)).then_some(*id));
    }
    order
}
