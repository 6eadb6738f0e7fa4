//! Joins the assignments to all the components of some records, such as `p[i,0]`, `p[i,1]` and `p[i,2]`,
//! into one. That takes one pass over the array, in whole vectors.

use std::{mem, slice};

use super::dependence::may_meet;
use crate::form::{Assign, Axis, Expr, Facts, Kind, Nest, Op, Poly, Stmt, Type, accesses};

/// The components of a record.
const MOST_COMPONENTS: i64 = 8;

pub fn interleave(nest: &mut Nest, statements: &mut Vec<Stmt>, facts: &Facts) {
    let mut rest = mem::take(statements).into_iter();
    while let [first, ..] = rest.as_slice() {
        let count =
            first.as_assign().and_then(|it| nest[it.target].extents.last()?.as_ref()?.as_int());
        let count = count.filter(|count| (2..=MOST_COMPONENTS).contains(count));
        let all = count.and_then(|count| rest.as_slice().get(..count as usize));
        match all.and_then(|all| Some((joined(nest, all, facts)?, all.len()))) {
            Some((joint, count)) => {
                statements.push(Stmt::Assign(joint));
                rest.nth(count - 1);
            }
            None => statements.extend(rest.next()),
        }
    }
}

fn joined(nest: &mut Nest, all: &[Stmt], facts: &Facts) -> Option<Assign> {
    let first = all[0].as_assign().filter(|it| !it.axes.is_empty())?;
    let (_, record) = first.subscripts.split_last()?;
    let mut values = Vec::new();
    for (component, statement) in (0..).zip(all) {
        let own =
            statement.as_assign().filter(|it| it.target == first.target && it.guards.is_empty())?;
        let has_fold = own.value.any(&|node| matches!(node, Expr::Fold(..)));
        (own.axes == first.axes
            && own.subscripts == [record, &[component.into()]].concat()
            && !has_fold)
            .then_some(())?;
        values.push(&own.value);
    }
    // One assignment sees only old values, so none of these may read what an earlier one writes.
    let (each, written) =
        (Vec::from_iter(all.iter().map(|it| accesses(slice::from_ref(it)))), [first.target].into());
    for (at, write) in each.iter().filter_map(|own| own.last()).enumerate() {
        let mut later =
            each[at + 1..].iter().flatten().filter(|it| it.id == first.target && !it.is_write);
        (!later.any(|read| may_meet([write, read], facts, None, &written))).then_some(())?;
    }
    let id = nest.add("part", Type::I64, Kind::Counter, first.row);
    let axis = Axis { id, start: 0.into(), stop: (all.len() as i64).into() };
    let (value, subscripts) =
        (rolled(&values, &axis.counter()), [record, &[axis.counter()]].concat());
    Some(Assign { axes: [&first.axes[..], &[axis]].concat(), subscripts, value, ..first.clone() })
}

/// The expression that is the first of some where `part` is 0, the second where it is 1, and so on.
fn rolled(all: &[&Expr], part: &Expr) -> Expr {
    let (last, others) = all.split_last().expect("a record has components");
    let choose = |rest, (at, own): (usize, &&Expr)| {
        Expr::select(Expr::op(Op::Equal, [part.clone(), (at as i64).into()]), (*own).clone(), rest)
    };
    alike(all, part).unwrap_or_else(|| others.iter().enumerate().rfold((*last).clone(), choose))
}

/// The same if they differ only in subscripts that advance evenly.
fn alike(all: &[&Expr], part: &Expr) -> Option<Expr> {
    if all.iter().all(|it| *it == all[0]) {
        return Some(all[0].clone());
    }
    if all.iter().all(|it| it.is_affine()) {
        let step = (Poly::of(all[1]) - all[0]).as_constant()?;
        let is_even = (0..).zip(all).all(|(at, it)| Poly::of(it) - all[0] == (at * step).into());
        return is_even.then(|| (Poly::of(part) * step + all[0]).expr());
    }
    let has_its_head = |other: &&Expr| match (all[0], other) {
        (Expr::Read(a, _), Expr::Read(b, _)) => a == b,
        (Expr::Op(a, _), Expr::Op(b, _)) => a == b,
        _ => false,
    };
    let mut joint = Some(all[0].clone()).filter(|_| all.iter().all(has_its_head))?;
    for (at, operand) in joint.operands_mut().into_iter().enumerate() {
        *operand = alike(&Vec::from_iter(all.iter().map(|it| it.operands()[at])), part)?;
    }
    Some(joint)
}
