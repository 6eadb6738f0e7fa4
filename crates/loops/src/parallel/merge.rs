//! Joins assignments to the same elements, and puts a temporary that has one reader into that. So
//! `s = 0; s += sum(…); y[i] = s` becomes `y[i] = sum(…)`.

use std::slice;

use super::dependence::may_meet;
use crate::form::{
    Access, Assign, Axis, Block, Expr, Facts, Id, Nest, Op, Stmt, Type, accesses, reads_of,
};

/// No value grows beyond so many nodes by this.
const MOST_NODES: usize = 200;

pub fn tidy(nest: &Nest, block: &mut Block, facts: &Facts) {
    let (mut done, mut rest) = (Vec::new(), std::mem::take(&mut block.statements));
    for statement in rest.drain(..) {
        let merged = statement.as_assign().and_then(|assign| merge(nest, &mut done, assign, facts));
        done.extend(merged.is_none().then_some(statement));
    }
    let count = done.len();
    block.locals.retain(|local| inline(nest, local.id, &mut done, facts).is_none());
    block.statements = done;
    if block.statements.len() < count {
        tidy(nest, block, facts);
    }
}

/// Whether storing a value in the variable leaves it as it is.
fn keeps(nest: &Nest, id: Id) -> bool {
    !nest.rounds(id) && (nest[id].ty >= Type::I32 || nest[id].ty == Type::Bool)
}

/// Whether some statements write nothing that an assignment reads.
fn spare(statements: &[Stmt], assign: &Assign) -> bool {
    let read = reads_of(slice::from_ref(&Stmt::Assign(assign.clone())));
    !statements.iter().any(|it| read.iter().any(|id| it.writes(*id)))
}

/// Joins `second` with the last statement that uses its target, if that writes the same elements.
fn merge(nest: &Nest, done: &mut Vec<Stmt>, second: &Assign, facts: &Facts) -> Option<()> {
    let at = done.iter().rposition(|it| it.touches(second.target))?;
    let first = done[at]
        .as_assign()
        .filter(|first| first.target == second.target && keeps(nest, first.target))?;
    let names: Vec<(Id, Expr)> =
        first.axes.iter().zip(&second.axes).map(|(a, b)| (a.id, b.counter())).collect();
    let binds = |expr: &Expr| {
        expr.any(&|node| matches!(node, Expr::Fold(_, axes, _) if axes.iter().any(|a| second.axes.iter().any(|b| a.id == b.id))))
    };
    (!first.exprs().any(binds)).then_some(())?;
    let mut first = first.clone().with(&names);
    first.axes.iter_mut().zip(&second.axes).for_each(|(a, b)| a.id = b.id);
    let moves = first
        .subscripts
        .iter()
        .chain(&first.guards)
        .chain(&second.guards)
        .any(|it| it.uses(first.target));
    let between = &done[at + 1..];
    let (sinks, rises) = (spare(between, &first), spare(between, second));
    (first.axes == second.axes && first.subscripts == second.subscripts && !moves).then_some(())?;
    // Subscripts and guards that are data must be the same for both.
    let place = Assign { value: 0.into(), ..first.clone() };
    (spare(between, &place) && (sinks || rises)).then_some(())?;

    let joint = joint(&first, second, facts).filter(|it| it.value.nodes() <= MOST_NODES)?;
    match sinks {
        true => (done.remove(at), done.push(Stmt::Assign(joint))).1,
        false => done[at] = Stmt::Assign(joint),
    }
    Some(())
}

/// One assignment for two that have the same axes and subscripts.
fn joint(first: &Assign, second: &Assign, facts: &Facts) -> Option<Assign> {
    let own = first.element();
    let [write, reads] =
        [first, second].map(|it| accesses(slice::from_ref(&Stmt::Assign(it.clone()))));
    let (write, written) = (write.last()?, [first.target].into());
    let mut others =
        reads.iter().filter(|read| read.id == first.target && read.subscripts != first.subscripts);
    (!others.any(|read| may_meet([write, read], facts, None, &written))).then_some(())?;

    let shared = first.guards.iter().zip(&second.guards).take_while(|(a, b)| a == b).count();
    let [mine, theirs] = [first, second].map(|it| Expr::all(it.guards[shared..].to_vec()));
    let uses = second.value.count(&|node| *node == own);
    let in_fold =
        second.value.any(&|node| matches!(node, Expr::Fold(..)) && node.any(&|it| *it == own));
    let is_cheap = first.value.is_leaf() || (uses <= 1 && !in_fold);
    let value = if mine != Expr::Int(1) {
        (mine.clone().negated() == theirs)
            .then(|| Expr::select(mine, first.value.clone(), second.value.clone()))?
    } else if is_cheap && (theirs == Expr::Int(1) || uses == 0 || first.value.is_leaf()) {
        let mut value = second.value.clone();
        value.edit(&mut |node| match node {
            _ if *node == own => *node = first.value.clone(),
            // A sum starts from zero anyway.
            Expr::Op(Op::Add, x)
                if [Expr::Int(0), Expr::real(0.0)].contains(&x[0])
                    && matches!(x[1], Expr::Fold(Op::Add, ..)) =>
            {
                *node = x.remove(1)
            }
            _ => {}
        });
        Expr::select(theirs, value, first.value.clone())
    } else {
        return None;
    };
    Some(Assign { guards: first.guards[..shared].to_vec(), value, ..second.clone() })
}

/// Removes a local that one assignment defines, if its readers can compute it for no more than that does.
fn inline(nest: &Nest, id: Id, statements: &mut Vec<Stmt>, facts: &Facts) -> Option<()> {
    let users: Vec<usize> =
        (0..statements.len()).filter(|at| statements[*at].touches(id)).collect();
    let Some((at, readers)) = users.split_first() else { return Some(()) };
    let definition =
        statements[*at].as_assign().filter(|it| it.defines(id) && keeps(nest, id))?.clone();
    let is_copy = matches!(definition.value, Expr::Read(..)) && definition.axes.is_empty();
    let mut count = 0;
    for reader in readers {
        let user = statements[*reader].as_assign().filter(|user| user.target != id)?;
        let reads: Vec<_> = accesses(slice::from_ref(&statements[*reader]))
            .into_iter()
            .filter(|it| it.id == id)
            .collect();
        let is_repeated = |read: &Access| {
            !read.counters.iter().all(|id| read.subscripts.iter().any(|it| it.uses(*id)))
        };
        let fits = user.value.nodes() + definition.value.nodes() <= MOST_NODES;
        let is_guarded = user.guards.starts_with(&definition.guards)
            && (definition.guards.is_empty() || definition.axes.is_empty());
        let in_range = user.axes.iter().flat_map(Axis::ends).any(|end| end.uses(id));
        (fits && is_guarded && !in_range && (is_copy || !reads.iter().any(is_repeated)))
            .then_some(())?;
        spare(&statements[at + 1..*reader], &definition).then_some(())?;
        count += reads.len();
    }
    (count <= 1 || is_copy).then_some(())?;
    for reader in readers {
        statements[*reader].edit_nodes(&mut |node| match node {
            Expr::Read(own, subscripts) if *own == id => {
                let values: Vec<(Id, Expr)> =
                    definition.axes.iter().map(|axis| axis.id).zip(subscripts.clone()).collect();
                *node = facts.simplify(&definition.value.with(&values));
            }
            _ => {}
        });
    }
    statements.remove(*at);
    Some(())
}

impl Assign {
    /// Whether it is a definition by element: its subscripts are its axes, and it reads nothing of its target.
    pub fn defines(&self, id: Id) -> bool {
        self.target == id
            && !self.reads(id)
            && self.axes.iter().map(Axis::counter).eq(self.subscripts.iter().cloned())
    }
}
