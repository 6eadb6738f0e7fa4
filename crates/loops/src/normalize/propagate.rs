//! Puts what is known of scalars into their readers: constants, and integers that follow from the
//! counters. `k = i*n + j; a[k] = …` then has an affine subscript.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use crate::error::{Refusal, Result};
use crate::form::{
    Assign, Block, Expr, Facts, Id, Kind, Local, Loop, Nest, Op, Row, Stmt, Type, accesses,
    written_by,
};

/// A larger value stays in its variable, so that no expression grows with each use.
const MOST_NODES: usize = 64;
/// A loop of at most so many steps is written out if its counter picks integers from a table, as with
/// the directions of a lattice. They are then constants, and the subscripts that use them affine.
const MOST_UNROLLED_STEPS: i64 = 32;
/// The reads and writes that it may have then.
const MOST_UNROLLED_ACCESSES: i64 = 4096;

type Known = BTreeMap<Id, Expr>;

struct Propagation<'a> {
    nest: &'a mut Nest,
    written: BTreeSet<Id>,
    allocated: BTreeSet<Id>,
    /// The counters of the loops that are being written out.
    steps: Vec<(Id, Expr)>,
}

/// `constants` are values for real parameters, by name.
pub fn propagate(nest: &mut Nest, constants: &[(String, f64)]) -> Result<()> {
    let (statements, facts) = (mem::take(&mut nest.body.statements), nest.facts());
    let mut known = Known::new();
    for (name, value) in constants {
        for id in
            nest.ids().filter(|id| nest[*id].kind == Kind::Argument && nest[*id].name == *name)
        {
            let value = if nest[id].ty == Type::F32 { (*value as f32).into() } else { *value };
            known.insert(id, Expr::real(value));
        }
    }
    known.keys().for_each(|id| nest.variables[id.0].kind = Kind::Local);
    let (written, allocated) = (written_by(&statements), nest.allocated.iter().copied().collect());
    let mut propagation = Propagation { nest, written, allocated, steps: Vec::new() };
    nest.body = propagation.block(&statements, &mut known, facts)?;
    nest.body.locals.extend(nest.allocated.iter().copied().map(Local::new));
    Ok(())
}

/// Removes what is known of some variables, and gives it. Statements change only the entries of those that
/// they write, so the rest needs no copy.
fn take(known: &mut Known, ids: &BTreeSet<Id>) -> Known {
    ids.iter().filter_map(|id| known.remove_entry(id)).collect()
}

impl Propagation<'_> {
    fn block(&mut self, statements: &[Stmt], known: &mut Known, mut facts: Facts) -> Result<Block> {
        let mut block = Block::default();
        for statement in statements {
            match statement {
                Stmt::Assign(assign) => block.statements.push(self.assign(assign, known, &facts)),
                Stmt::Loop(it) => block.append(self.repeat(it, known, &facts)?),
                Stmt::If(test, then, otherwise, row) => {
                    block.append(self.choose(test, [then, otherwise], *row, known, &facts)?)
                }
                Stmt::Declare(id, extents, row) => {
                    let extent = |it: &Option<Expr>| Some(self.index(it.as_ref()?, known, &facts));
                    block.append(self.declare(*id, extents.iter().map(extent).collect(), *row)?);
                    if self.nest[*id].kind == Kind::Argument {
                        facts = facts.and(
                            self.nest.facts().0.into_iter().filter(|it| !facts.0.contains(it)),
                        );
                    }
                }
                Stmt::Same(a, b, row) => {
                    if self.index(&(a.clone() - b.clone()), known, &facts) != Expr::Int(0) {
                        let reason =
                            "an array is taken here with rows of another length than it has";
                        return Err(Refusal::new(*row, reason)
                            .hint("declare it with the same extents in both places"));
                    }
                }
                Stmt::Leave(..) => unreachable!("each jump is removed where its block ends"),
            }
        }
        Ok(block)
    }

    fn substituted(&self, expr: &Expr, known: &Known) -> Expr {
        let mut expr = expr.with(&self.steps);
        expr.edit(&mut |node| {
            let Expr::Read(id, subscripts) = node else { return };
            let entry = || {
                let (array, mut at) = (&self.nest[*id], 0);
                (!array.table.is_empty() && !self.written.contains(id)).then_some(())?;
                for (subscript, extent) in subscripts.iter().zip(&array.extents) {
                    let (extent, subscript) =
                        (extent.as_ref()?.as_int()?, Facts::default().index(subscript));
                    at = at * extent + subscript.as_int().filter(|it| (0..extent).contains(it))?;
                }
                array.table.get(at as usize)
            };
            if let Some(value) = known.get(id).or_else(entry) {
                *node = value.clone();
            }
        });
        expr
    }

    fn value(&self, expr: &Expr, known: &Known, facts: &Facts) -> Expr {
        facts.simplify(&self.substituted(expr, known))
    }

    fn index(&self, expr: &Expr, known: &Known, facts: &Facts) -> Expr {
        facts.index(&self.substituted(expr, known))
    }

    /// Whether a value is the same wherever it is used, and cheap enough to be repeated there.
    fn is_lasting(&self, value: &Expr, ty: Type) -> bool {
        let is_input =
            |id: &Id| self.nest[*id].kind == Kind::Argument && !self.written.contains(id);
        let is_other = |node: &Expr| match node {
            Expr::Read(id, _) => !is_input(id) || !self.nest[*id].ty.is_integer(),
            Expr::Real(_) | Expr::Fold(..) | Expr::Op(Op::ToReal, _) => true,
            _ => false,
        };
        match value {
            Expr::Real(_) => true,
            Expr::Read(id, subscripts) if subscripts.is_empty() => is_input(id),
            _ => ty.is_integer() && value.nodes() <= MOST_NODES && !value.any(&is_other),
        }
    }

    fn assign(&self, assign: &Assign, known: &mut Known, facts: &Facts) -> Stmt {
        let subscripts = assign.subscripts.iter().map(|it| self.index(it, known, facts)).collect();
        let (id, value) = (assign.target, self.value(&assign.value, known, facts));
        known.remove(&id);
        if assign.subscripts.is_empty() && self.is_lasting(&value, self.nest[id].ty) {
            known.insert(id, value.clone());
        }
        Stmt::Assign(Assign::new(id, subscripts, value, assign.row))
    }

    fn declare(&mut self, id: Id, extents: Vec<Option<Expr>>, row: Row) -> Result<Block> {
        let is_scoped = !self.allocated.contains(&id);
        let array = &mut self.nest.variables[id.0];
        let is_fixed = |extent: &Option<Expr>| extent.as_ref().is_none_or(Expr::is_of_sizes);
        if array.kind != Kind::Local && !extents.iter().skip(1).all(is_fixed) {
            let reason = format!(
                "the rows of `{}` have a length that the integer parameters do not give",
                array.name
            );
            return Err(Refusal::new(row, reason));
        }
        array.extents = extents.into_iter().map(|it| it.filter(Expr::is_of_sizes)).collect();
        let entry = |(mut at, value): (i64, &Expr)| {
            let mut subscripts = Vec::new();
            for extent in array.extents.iter().flatten().filter_map(Expr::as_int).rev() {
                subscripts.insert(0, Expr::Int(at % extent));
                at /= extent;
            }
            Stmt::Assign(Assign::new(id, subscripts, value.clone(), row))
        };
        let locals =
            Vec::from_iter((array.kind == Kind::Local && is_scoped).then(|| Local::new(id)));
        Ok(Block { statements: (0..).zip(&array.table).map(entry).collect(), locals })
    }

    fn repeat(&mut self, it: &Loop, known: &mut Known, facts: &Facts) -> Result<Block> {
        let mut axis = it.axis.clone();
        axis.ends_mut().into_iter().for_each(|end| *end = self.index(end, known, facts));
        let inside = facts.within([&axis]);
        if inside.are_impossible() {
            return Ok(Block::default());
        }
        let written = written_by(&it.body.statements);
        let before = take(known, &written);
        let test = it.test.as_ref().map(|test| self.value(test, known, &inside));
        let test = test.filter(|test| *test != Expr::Int(1));
        let body = self.block(&it.body.statements, known, inside)?;
        take(known, &written);

        let range = axis.start.as_int().zip(axis.stop.as_int()).filter(|_| test.is_none());
        let Some((start, stop)) =
            range.filter(|(start, stop)| self.gains_by_unrolling(axis.id, stop - start, &body))
        else {
            return Ok(vec![Stmt::Loop(Loop { axis, test, body, row: it.row })].into());
        };
        let mut block = Block::default();
        known.extend(before);
        for step in start..stop {
            self.steps.push((axis.id, step.into()));
            block
                .statements
                .extend(self.block(&it.body.statements, known, facts.clone())?.statements);
            self.steps.pop();
        }
        Ok(Block { locals: body.locals, ..block })
    }

    fn gains_by_unrolling(&self, counter: Id, steps: i64, body: &Block) -> bool {
        let is_table = |id: Id| {
            !self.nest[id].table.is_empty()
                && self.nest[id].ty.is_integer()
                && !self.written.contains(&id)
        };
        steps <= MOST_UNROLLED_STEPS && {
            let all = accesses(&body.statements);
            all.len() as i64 * steps <= MOST_UNROLLED_ACCESSES
                && all
                    .iter()
                    .any(|it| is_table(it.id) && it.subscripts.iter().any(|at| at.uses(counter)))
        }
    }

    fn choose(
        &mut self,
        test: &Expr,
        [then, otherwise]: [&Vec<Stmt>; 2],
        row: Row,
        known: &mut Known,
        facts: &Facts,
    ) -> Result<Block> {
        let test = self.value(test, known, facts);
        if let Some(holds) = test.as_int() {
            return self.block(if holds != 0 { then } else { otherwise }, known, facts.clone());
        }
        let written = &written_by(then) | &written_by(otherwise);
        let before = take(known, &written);
        known.extend(before.clone());
        let then = self.block(then, known, facts.given([&test]))?;
        let firsts = take(known, &written);
        known.extend(before);
        let otherwise = self.block(otherwise, known, facts.given([&test.clone().negated()]))?;
        let mut seconds = take(known, &written);
        let joined = |(id, first): (Id, Expr)| {
            let second = seconds.remove(&id)?;
            if first == second {
                return Some((id, first));
            }
            let either = facts.simplify(&Expr::select(test.clone(), first, second));
            self.is_lasting(&either, self.nest[id].ty).then_some((id, either))
        };
        known.extend(firsts.into_iter().filter_map(joined));
        let locals = [then.locals, otherwise.locals].concat();
        Ok(Block {
            statements: vec![Stmt::If(test, then.statements, otherwise.statements, row)],
            locals,
        })
    }
}
