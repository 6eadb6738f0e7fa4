//! Joins assignments to the same elements, and puts a temporary that has one reader into that. So
//! `s = 0; s += sum(…); y[i] = s` becomes `y[i] = sum(…)`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::{mem, slice};

use super::dependence::may_meet;
use crate::form::{
    Access, Assign, Axis, Block, Expr, Facts, Id, Nest, Op, Stmt, Type, accesses, reads_of,
    touched_by, written_by,
};

/// No value grows beyond so many nodes by this.
const MOST_NODES: usize = 200;

pub fn tidy(nest: &Nest, block: &mut Block, facts: &Facts) {
    let mut done = Indexed::default();
    for statement in mem::take(&mut block.statements) {
        if statement.as_assign().and_then(|assign| merge(nest, &mut done, assign, facts)).is_none()
        {
            done.push(statement);
        }
    }
    let count = done.slots.iter().flatten().count();
    block.locals.retain(|local| inline(nest, local.id, &mut done, facts).is_none());
    block.statements = done.slots.into_iter().flatten().collect();
    if block.statements.len() < count {
        tidy(nest, block, facts);
    }
}

/// Statements in order, with the positions at which each variable is used. One that is taken leaves a gap,
/// so the others keep their positions.
#[derive(Default)]
struct Indexed {
    slots: Vec<Option<Stmt>>,
    touches: BTreeSet<(Id, usize)>,
    writes: BTreeSet<(Id, usize)>,
}

impl Indexed {
    fn push(&mut self, statement: Stmt) {
        self.slots.push(None);
        self.put(self.slots.len() - 1, statement);
    }

    /// Fills a gap.
    fn put(&mut self, at: usize, statement: Stmt) {
        let own = slice::from_ref(&statement);
        self.touches.extend(touched_by(own).into_iter().map(|id| (id, at)));
        self.writes.extend(written_by(own).into_iter().map(|id| (id, at)));
        self.slots[at] = Some(statement);
    }

    fn take(&mut self, at: usize) -> Stmt {
        let statement = self.slots[at].take().expect("the index has no gaps");
        for id in touched_by(slice::from_ref(&statement)) {
            self.touches.remove(&(id, at));
            self.writes.remove(&(id, at));
        }
        statement
    }

    fn assign(&self, at: usize) -> Option<&Assign> {
        self.slots[at].as_ref()?.as_assign()
    }

    /// The positions of the statements that read or write a variable.
    fn users(&self, id: Id) -> impl DoubleEndedIterator<Item = usize> {
        self.touches.range((id, 0)..(id, usize::MAX)).map(|(_, at)| *at)
    }

    /// Whether the statements in a range write nothing that an assignment reads.
    fn spare(&self, Range { start, end }: Range<usize>, assign: &Assign) -> bool {
        let read = reads_of(&[Stmt::Assign(assign.clone())]);
        read.into_iter().all(|id| self.writes.range((id, start)..(id, end)).next().is_none())
    }
}

/// Whether storing a value in the variable leaves it as it is.
fn keeps(nest: &Nest, id: Id) -> bool {
    !nest.rounds(id) && (nest[id].ty >= Type::I32 || nest[id].ty == Type::Bool)
}

/// Joins `second` with the last statement that uses its target, if that writes the same elements.
fn merge(nest: &Nest, done: &mut Indexed, second: &Assign, facts: &Facts) -> Option<()> {
    let at = done.users(second.target).next_back()?;
    let first = done
        .assign(at)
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
    let is_spared = |assign: &Assign| done.spare(at + 1..done.slots.len(), assign);
    let (sinks, rises) = (is_spared(&first), is_spared(second));
    (first.axes == second.axes && first.subscripts == second.subscripts && !moves).then_some(())?;
    // Subscripts and guards that are data must be the same for both.
    let place = Assign { value: 0.into(), ..first.clone() };
    (is_spared(&place) && (sinks || rises)).then_some(())?;

    let joint = joint(&first, second, facts).filter(|it| it.value.nodes() <= MOST_NODES)?;
    done.take(at);
    match sinks {
        true => done.push(Stmt::Assign(joint)),
        false => done.put(at, Stmt::Assign(joint)),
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
fn inline(nest: &Nest, id: Id, statements: &mut Indexed, facts: &Facts) -> Option<()> {
    let users: Vec<usize> = statements.users(id).collect();
    let Some((at, readers)) = users.split_first() else { return Some(()) };
    let definition = statements.assign(*at).filter(|it| it.defines(id) && keeps(nest, id))?.clone();
    let is_copy = matches!(definition.value, Expr::Read(..)) && definition.axes.is_empty();
    let mut count = 0;
    for reader in readers {
        let user = statements.assign(*reader).filter(|user| user.target != id)?;
        let reads: Vec<_> = accesses(statements.slots[*reader].as_slice())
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
        statements.spare(at + 1..*reader, &definition).then_some(())?;
        count += reads.len();
    }
    (count <= 1 || is_copy).then_some(())?;
    for reader in readers {
        let mut user = statements.take(*reader);
        user.edit_nodes(&mut |node| match node {
            Expr::Read(own, subscripts) if *own == id => {
                let values: Vec<(Id, Expr)> =
                    definition.axes.iter().map(|axis| axis.id).zip(subscripts.clone()).collect();
                *node = facts.simplify(&definition.value.with(&values));
            }
            _ => {}
        });
        statements.put(*reader, user);
    }
    statements.take(*at);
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
