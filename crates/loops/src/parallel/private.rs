//! Gives each step of a loop its own copy of a work array, if it writes every element before it reads it.

use std::slice;

use super::Head;
use super::domain::Domain;
use crate::form::{
    Access, Assign, Axis, Block, Expr, Facts, Id, Kind, Local, Nest, Op, Poly, Stmt, accesses,
    written_by,
};

/// The same statements with such arrays as locals, if there are any. `is_shared` tells what the loop's
/// other statements use, and `outside` how often each variable is used outside the loop.
pub fn privatize(
    nest: &mut Nest,
    head: &Head,
    body: &Block,
    is_shared: &dyn Fn(Id) -> bool,
    outside: &[usize],
) -> Option<Block> {
    let (mut done, inside) = (body.clone(), head.facts.within([&head.axis]));
    for id in written_by(&body.statements) {
        let mut is_local = body.owns(id);
        for statement in &body.statements {
            statement.visit(&mut |it| {
                is_local |= matches!(it, Stmt::Loop(inner) if inner.body.owns(id))
            });
        }
        if is_local || is_shared(id) || !is_written_first(id, &done.statements, &inside) {
            continue;
        }
        let is_needed_later = nest[id].kind != Kind::Local || outside[id.0] > 0;
        let mut writers = done.statements.iter().enumerate().filter(|(_, it)| it.writes(id));
        // What the last step leaves is computed once more, for the variable itself.
        let last = match (writers.next(), writers.next()) {
            _ if !is_needed_later => None,
            (Some((at, Stmt::Assign(only))), None) if writes_the_same(only, head) => {
                Some((at, only.clone()))
            }
            _ => continue,
        };
        let copy = nest.twin(id, Kind::Local);
        for statement in &mut done.statements {
            statement.edit_nodes(&mut |node| match node {
                Expr::Read(own, _) if *own == id => *own = copy,
                _ => {}
            });
        }
        done.locals.push(Local::new(copy));
        if let Some((at, mut assign)) = last {
            assign.guards.insert(
                0,
                Expr::op(Op::AtLeast, [head.axis.counter() + 1, head.axis.stop.clone()]),
            );
            done.statements.insert(at + 1, Stmt::Assign(assign));
        }
        if !done.statements.iter().any(|it| it.reads(copy)) {
            done.statements.retain(|it| it.as_assign().is_none_or(|assign| assign.target != copy));
        }
    }
    (done.locals.len() > body.locals.len()).then_some(done)
}

/// Whether every step writes the same elements, and reads none of that array.
fn writes_the_same(assign: &Assign, head: &Head) -> bool {
    let mut place = assign
        .axes
        .iter()
        .flat_map(|axis| axis.ends())
        .chain(&assign.subscripts)
        .chain(&assign.guards);
    !assign.reads(assign.target) && place.all(|expr| !expr.uses(head.axis.id) && !expr.has_data())
}

/// Whether earlier statements of the same step have written all that each statement reads of a variable.
fn is_written_first(id: Id, statements: &[Stmt], facts: &Facts) -> bool {
    let mut writes: Vec<&Assign> = Vec::new();
    statements.iter().all(|statement| {
        let mut reads = accesses(slice::from_ref(statement))
            .into_iter()
            .filter(|it| it.id == id && !it.is_write);
        let is_covered = reads.all(|read| {
            let regions: Vec<Vec<Poly>> =
                writes.iter().filter_map(|write| region(write, &read, facts)).collect();
            is_within(&facts.and(read.facts.0), &regions)
        });
        writes.extend(statement.as_assign().filter(|assign| assign.target == id));
        is_covered
    })
}

/// The constraints under which an assignment is sure to write the element of a read.
fn region(write: &Assign, read: &Access, facts: &Facts) -> Option<Vec<Poly>> {
    write.subscripts.iter().chain(&read.subscripts).all(Expr::is_index).then_some(())?;
    let mut domain = Domain::of(None, write, facts);
    domain.guards.is_empty().then_some(())?;
    let position = |axis: &Axis| write.subscripts.iter().position(|it| *it == axis.counter());
    let values: Vec<(Id, Expr)> = write
        .axes
        .iter()
        .map(|axis| Some((axis.id, read.subscripts[position(axis)?].clone())))
        .collect::<Option<_>>()?;
    domain = domain.with(&values);
    let gaps = write
        .subscripts
        .iter()
        .zip(&read.subscripts)
        .map(|(own, other)| Poly::of(&own.with(&values)) - other);
    Some(gaps.flat_map(|gap| [gap.clone() * -1, gap]).chain(domain.constraints).collect())
}

/// Whether each point of which `facts` hold is in one of the regions.
fn is_within(facts: &Facts, regions: &[Vec<Poly>]) -> bool {
    /// The pieces that are left multiply with each region.
    const MOST_REGIONS: usize = 8;
    facts.are_impossible()
        || regions.split_last().filter(|_| regions.len() <= MOST_REGIONS).is_some_and(
            |(region, others)| {
                let mut parts = region.iter().enumerate();
                parts.all(|(at, side)| {
                    is_within(
                        &facts.and(region[..at].to_vec()).and([side.clone() * -1 - 1]),
                        others,
                    )
                })
            },
        )
}
