//! `if` becomes guards on assignments, so that those can be moved one by one. In the end, guards become
//! choices between the new value and the old one, or loops of at most one step.

use std::mem;

use crate::form::{
    Assign, Axis, Block, Expr, Facts, Kind, Local, Loop, Nest, Op, Row, Stmt, Type, accesses,
    positions, written_by,
};

/// The statements of both branches, each with the guard of its own.
pub fn flatten(
    nest: &mut Nest,
    mut test: Expr,
    mut branches: [Block; 2],
    row: Row,
    facts: &Facts,
) -> Block {
    let mut done = Block::default();
    branches.iter_mut().for_each(|branch| done.locals.append(&mut branch.locals));
    let [then, otherwise] = branches.map(|branch| branch.statements);
    let is_used_once = match (&then[..], &otherwise[..]) {
        ([Stmt::Assign(a)], [Stmt::Assign(b)])
            if a.element() == b.element()
                && [a, b].iter().all(|it| it.axes.is_empty() && it.guards.is_empty()) =>
        {
            done.statements.push(Stmt::Assign(Assign {
                value: Expr::select(test, a.value.clone(), b.value.clone()),
                ..a.clone()
            }));
            return done;
        }
        ([Stmt::Assign(_)], []) | ([], [Stmt::Assign(_)]) => true,
        _ => false,
    };
    // The branches may change what the test reads.
    if test.has_data() && !is_used_once {
        let id = nest.add("test", Type::Bool, Kind::Local, row);
        let value = mem::replace(&mut test, Expr::op(Op::Unequal, [Expr::scalar(id), 0.into()]));
        done.statements.push(Stmt::Assign(Assign::new(id, Vec::new(), value, row)));
        done.locals.push(Local::new(id));
    }
    for (statements, test) in [(then, test.clone()), (otherwise, test.negated())] {
        done.statements.extend(guarded(nest, statements, &test, facts));
    }
    done
}

fn guarded(nest: &mut Nest, statements: Vec<Stmt>, test: &Expr, facts: &Facts) -> Vec<Stmt> {
    let guard = |statement| match statement {
        Stmt::Assign(mut assign) => {
            assign.guards.splice(..0, facts.within(&assign.axes).simplify(test).conjuncts());
            Stmt::Assign(assign)
        }
        Stmt::Loop(it)
            if test.has_data()
                || it.axis.ends().into_iter().chain(&it.test).any(Expr::has_data) =>
        {
            let row = it.row;
            test.clone()
                .conjuncts()
                .iter()
                .rfold(Stmt::Loop(it), |inner, test| once(nest, test, inner, row, facts))
        }
        Stmt::Loop(mut it) => {
            it.body.statements = guarded(nest, it.body.statements, test, &facts.within([&it.axis]));
            Stmt::Loop(it)
        }
        other => other,
    };
    statements.into_iter().map(guard).collect()
}

/// A loop that has one step if a test holds, and else none. A range also guards the subscripts in it.
fn once(nest: &mut Nest, test: &Expr, body: Stmt, row: Row, facts: &Facts) -> Stmt {
    let constraints =
        facts.constraints(test).filter(|all| all.iter().all(|it| it.expr().is_affine()));
    let stop = constraints
        .iter()
        .flatten()
        .fold(Expr::Int(1), |stop, it| Expr::op(Op::Min, [stop, (it.clone() + 1).expr()]));
    let axis = Axis { id: nest.add("once", Type::I64, Kind::Counter, row), start: 0.into(), stop };
    Stmt::Loop(Loop {
        axis,
        test: constraints.is_none().then(|| test.clone()),
        body: vec![body].into(),
        row,
    })
}

/// Leaves only the guards that can be a choice between the new value and the old one.
pub fn settle(nest: &mut Nest, block: &mut Block, facts: &Facts) {
    let writers = positions(&block.statements, written_by);
    for Local { id, .. } in &block.locals {
        if let Some([at]) = writers.get(id).map(Vec::as_slice)
            && let Stmt::Assign(only) = &mut block.statements[*at]
            && only.defines(*id)
            && needs_no_guard(nest, only, facts)
        {
            only.guards.clear();
        }
    }
    for statement in &mut block.statements {
        match statement {
            Stmt::Loop(it) => settle(nest, &mut it.body, &facts.within([&it.axis])),
            Stmt::Assign(assign) if !is_always_there(nest, assign, facts) => {
                let is_outer = |guard: &&Expr| !assign.axes.iter().any(|axis| guard.uses(axis.id));
                let (count, row) = (assign.guards.iter().take_while(is_outer).count(), assign.row);
                let outer: Vec<Expr> = assign.guards.drain(..count).collect();
                *statement = outer
                    .iter()
                    .rfold(statement.clone(), |inner, test| once(nest, test, inner, row, facts));
            }
            _ => {}
        }
    }
}

/// Whether a value can be computed where its guards fail, and nothing reads it.
fn needs_no_guard(nest: &Nest, assign: &Assign, facts: &Facts) -> bool {
    // A guard on data says nothing of an affine subscript's range.
    let compares_indices =
        |node: &Expr| node.is_condition() && node.operands().iter().all(|it| it.is_index());
    let is_blind = !assign.guards.iter().any(|guard| guard.any(&compares_indices));
    accesses(&[Stmt::Assign(Assign { guards: Vec::new(), ..assign.clone() })]).iter().all(|it| {
        let is_there = || {
            it.subscripts.iter().all(Expr::is_leaf)
                && nest.holds(it.id, &it.subscripts, &facts.and(it.facts.0.clone()))
        };
        it.subscripts.iter().all(Expr::is_affine) && (is_blind || is_there())
    })
}

/// Whether the element can be read, and written back, where the guards fail.
fn is_always_there(nest: &Nest, assign: &Assign, facts: &Facts) -> bool {
    let ends = assign.axes.iter().flat_map(Axis::ends);
    let place: Vec<&Expr> = ends
        .chain(&assign.subscripts)
        .chain(nest[assign.target].extents.iter().flatten())
        .collect();
    let bears_on_it = |guard: &Expr| {
        !guard.has_data()
            && guard.any(&|node| node.id().is_some_and(|id| place.iter().any(|it| it.uses(id))))
    };
    assign.subscripts.iter().all(Expr::is_affine)
        && (!assign.guards.iter().any(bears_on_it)
            || nest.holds(assign.target, &assign.subscripts, &facts.within(&assign.axes)))
}
