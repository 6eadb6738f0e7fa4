//! Loops of the source as loops whose counter goes up by one.

use std::collections::BTreeSet;

use super::Builder;
use crate::error::Result;
use crate::form::{
    Assign, Axis, Expr, Id, Kind, Loop, Op, Poly, Stmt, Type, each_assign, written_by,
};

/// An integer that each step of a loop changes once, by the same amount.
struct Induction {
    id: Id,
    step: Expr,
}

impl Induction {
    /// A step that is no constant is taken to have the sign that it is written with.
    fn descends(&self) -> bool {
        Poly::of(&self.step).terms().all(|(_, k)| k < 0)
    }
}

impl Builder {
    /// A loop that runs while `condition` holds. One conjunct of that must bound an induction variable.
    pub fn repeat_while(&mut self, condition: Expr, body: Vec<Stmt>) -> Result<()> {
        let (written, mut conjuncts) = (written_by(&body), condition.conjuncts());
        let inductions = self.inductions(&body, &written);
        let bounds = |it: &&Induction| {
            conjuncts.iter().any(|test| self.last_value(test, it, &written).is_some())
        };
        let Some(own) = inductions.iter().find(bounds) else {
            return Err(self.refuse("the number of this loop's steps is not known at its start").hint(
                "compare a counter with a bound that the body leaves alone, and add a fixed step to it once in each pass",
            ));
        };
        let mut lasts = Vec::new();
        conjuncts.retain(|test| {
            self.last_value(test, own, &written).map(|last| lasts.push(last)).is_none()
        });
        let first_reached = if own.descends() { Op::Max } else { Op::Min };
        let last = lasts
            .into_iter()
            .reduce(|a, b| Expr::op(first_reached, [a, b]))
            .expect("one test bounds it");
        let test = (!conjuncts.is_empty()).then(|| Expr::all(conjuncts));
        self.repeat((own.id, 0), last, test, body)
    }

    /// A loop in which `id` goes from its present value to `last`, at most. The body has the statement
    /// that advances it. With a step of 1, the counter is `id − base`.
    pub fn repeat(
        &mut self,
        (id, base): (Id, i64),
        last: Expr,
        mut test: Option<Expr>,
        body: Vec<Stmt>,
    ) -> Result<()> {
        let (name, row) = (self.nest[id].name.clone(), self.row);
        let inductions = self.inductions(&body, &written_by(&body));
        let Some(own) = inductions.iter().find(|it| it.id == id) else {
            return Err(self.refuse(format!("the body of this loop changes its counter `{name}`")));
        };
        let (first, last) = (self.index("first", Expr::scalar(id))?, self.index("last", last)?);
        let (start, stop) = match &own.step {
            Expr::Int(1) => (first - base, last + 1 - base),
            step => (0.into(), Expr::op(Op::FloorDiv, [last - first + step.clone(), step.clone()])),
        };
        let axis = Axis { id: self.counter(&name), start, stop };
        let steps = Expr::op(Op::Max, [axis.stop.clone() - axis.start.clone(), 0.into()]);
        let (mut statements, mut after) = (Vec::new(), Vec::new());
        let counted = id;
        for Induction { id, step } in inductions {
            let entry = self.index("first", Expr::scalar(id))?;
            // The loop's own counter stays within its bounds. Another, such as a phase, may wrap around.
            let wraps = id != counted && self.nest[id].ty == Type::U32;
            let at = |steps: Expr| match entry.clone() + step.clone() * steps {
                value if wraps => Expr::op(Op::Wrap(Type::U32), [value]),
                value => value,
            };
            let value = at(axis.counter() - axis.start.clone());
            test.iter_mut().for_each(|test| {
                test.edit(&mut |node| {
                    if *node == Expr::scalar(id) {
                        *node = value.clone();
                    }
                })
            });
            statements.push(Stmt::Assign(Assign::new(id, Vec::new(), value, row)));
            after.push(Stmt::Assign(Assign::new(id, Vec::new(), at(steps.clone()), row)));
        }
        statements.extend(body);
        let runs_out = test.is_none();
        self.push(Stmt::Loop(Loop { axis, test, body: statements.into(), row }))?;
        self.extend(if runs_out { after } else { Vec::new() });
        Ok(())
    }

    fn inductions(&self, body: &[Stmt], written: &BTreeSet<Id>) -> Vec<Induction> {
        let induction = |assign: &Assign| {
            let (id, mut writes) = (assign.target, 0);
            let variable = &self.nest[id];
            let counts = (Type::I32..=Type::U64).contains(&variable.ty);
            (counts && variable.kind == Kind::Local && variable.extents.is_empty()).then_some(())?;
            let change =
                Poly::of(&assign.value.clone().unwrapped()).linear_in(&Expr::scalar(id))?;
            let (1, step) = change else { return None };
            each_assign(body, &mut |other| writes += usize::from(other.target == id));
            // An element could be out of range where the loop has no steps.
            let varies = |node: &Expr| match node {
                Expr::Read(id, subscripts) => written.contains(id) || !subscripts.is_empty(),
                _ => false,
            };
            (writes == 1 && !step.any(&varies) && step != 0.into())
                .then(|| Induction { id, step: step.expr() })
        };
        body.iter().filter_map(Stmt::as_assign).filter_map(induction).collect()
    }

    /// The last value of an induction variable at which a comparison holds, in the direction of its step.
    fn last_value(&self, test: &Expr, it: &Induction, written: &BTreeSet<Id>) -> Option<Expr> {
        let Expr::Op(op, sides) = test else { return None };
        let [a, b] = &sides[..] else { return None };
        let excess = Poly::of(&(a.clone() - b.clone()).unwrapped());
        let descends = it.descends();
        let own = Expr::scalar(it.id);
        let slack = match op {
            Op::Less => excess * -1 - 1,
            Op::AtMost => excess * -1,
            Op::Greater => excess - 1,
            Op::AtLeast => excess,
            Op::Unequal => match excess.linear_in(&own)?.0 * it.step.as_int()? {
                sign @ (1 | -1) => excess * -sign - 1,
                _ => return None,
            },
            _ => return None,
        };
        let (k, rest) = slack.linear_in(&own)?;
        let varies = rest.any(&|node| node.id().is_some_and(|id| written.contains(&id)));
        if varies || (k > 0) != descends {
            return None;
        }
        let quotient = Expr::op(Op::FloorDiv, [rest.expr(), k.abs().into()]);
        let last = if descends { -quotient } else { quotient };
        // An unsigned counter never goes below 0, and so such a loop never ends.
        let is_endless = descends && last.as_int().is_some_and(|last| last <= 0);
        (!is_endless || !self.nest[it.id].ty.is_unsigned()).then_some(last)
    }
}
