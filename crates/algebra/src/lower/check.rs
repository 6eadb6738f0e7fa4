//! The checks of subscripts and bounds that are data, as stages.
//!
//! A check first asks whether anything can be wrong, which is a quick fold. Only then does it look for
//! the first position at fault. One that reads nothing but inputs runs once, before anything is written.

use std::collections::HashMap;

use super::data::plain_read;
use super::fold::typed_op;
use super::typed::{clamp, if_below, if_same, index};
use super::{Lowering, Term};
use crate::dnf::{
    ArrayId, Check, Fold, FoldAxis, FoldOp, Loop, LoopId, Order, Read, Role, Stage, Update,
};
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::Expr;
use crate::index::{Index, Var, gamma, indices, product};
use crate::integer::{Integers, fits, overflow};
use crate::program::STATUS_WORDS;

/// The checks of a kernel.
#[derive(Default)]
pub(super) struct Checks {
    pub all: Vec<Check>,
    pub status: Option<ArrayId>,
    /// The stages that come before all others.
    pub first: Vec<Stage>,
    /// For a box of an input and a range, the temporary that says whether some element is outside it.
    scans: HashMap<(ArrayId, Vec<(i64, i64)>), Term>,
}

/// What a check is to find out.
pub(super) struct Claim {
    /// What is reported.
    pub value: Term,
    /// 1 where the check fails, and else 0.
    pub fails: Term,
    /// The least and the greatest value with which it cannot fail.
    pub safe: Option<(i64, i64)>,
    pub what: String,
    pub range: String,
}

/// The stages of one check.
struct Writer<'l, 'a> {
    lowering: &'l mut Lowering<'a>,
    stages: Vec<Stage>,
    within: Option<LoopId>,
}

impl Writer<'_, '_> {
    fn fold(&mut self, op: FoldOp, axes: &[FoldAxis], term: Term) -> Result<Term> {
        let out = self.lowering.temporary("check'".into(), &[], true)?;
        let op = typed_op(op, true);
        // The place of a fault is seldom looked for, so plain loops keep the code short.
        let is_rare = self.within.is_some_and(|id| self.lowering.loops[id.0 as usize].is_rare);
        let order = if is_rare { Order::PINNED } else { Order::SERIAL };
        let (fold, value) = match axes {
            [] => (None, term),
            _ => (Some(Fold { op, axes: axes.to_vec(), step: op.step(term), order }), Expr::Acc),
        };
        self.stages.push(Stage { within: self.within, ..Stage::new(out, Vec::new(), fold, value) });
        Ok(Expr::Read(Read { array: out, subscripts: Vec::new() }))
    }

    fn set(&mut self, out: ArrayId, subscripts: Vec<Index>, value: Term) {
        let update = Some(Update { subscripts, lengths: Vec::new() });
        self.stages.push(Stage {
            update,
            within: self.within,
            ..Stage::new(out, Vec::new(), None, value)
        });
    }

    /// Whether some element that a read of an input can reach is outside a range, if there are no
    /// more of those than `points`.
    fn scan(&mut self, read: &Read, safe: (i64, i64), points: i64) -> Result<Option<Term>> {
        let it = &mut *self.lowering;
        let hull = read.subscripts.iter().zip(&it.arrays[read.array.0 as usize].shape).map(
            |(subscript, extent)| {
                let (low, high) = subscript.range(&it.axes.vars);
                (low.max(0), high.min(extent - 1))
            },
        );
        let hull: Vec<(i64, i64)> = hull.collect();
        if !(1..=points.saturating_mul(2))
            .contains(&product(hull.iter().map(|(low, high)| (high - low + 1).max(0))))
        {
            return Ok(None);
        }
        let key = (read.array, [&hull[..], &[safe]].concat());
        if let Some(known) = it.checks.scans.get(&key) {
            return Ok(Some(known.clone()));
        }
        let vars: Vec<Var> = hull.iter().map(|(low, high)| it.axes.add("", *low, *high)).collect();
        let (axes, element) = (it.axes.ranges(&vars), it.term_at(read.array, indices(&vars)));
        let found = self.fold(
            FoldOp::Max,
            &axes,
            if_same(clamp(element.clone(), safe), element, index(0), index(1)),
        )?;
        self.lowering.checks.scans.insert(key, found.clone());
        Ok(Some(found))
    }
}

impl Lowering<'_> {
    pub(super) fn add_check(
        &mut self,
        Claim { value, fails, safe, what, range }: Claim,
    ) -> Result<()> {
        if self.is_unreachable() || self.scope.iter().any(|axis| self.axes.extent(axis.var) == 0) {
            return Ok(());
        }
        let tests = self.tests.iter().filter(|test| test.axes().is_empty());
        let counted = |term: Term, otherwise: i64| {
            tests.clone().rfold(term, |term, test| test.choose(term, index(otherwise)))
        };
        let counters: Vec<FoldAxis> =
            self.nest.iter().map(|id| self.loops[id.0 as usize].axis.clone()).collect();
        let all = [&counters[..], &self.scope].concat();
        let named: Vec<Var> = all
            .iter()
            .map(|axis| axis.var)
            .chain(self.integers.clone())
            .filter(|var| value.uses(*var))
            .collect();
        let offsets: Vec<Index> =
            named.iter().map(|var| Index::from(*var) - self.axes.span(*var).0).collect();
        let position = gamma(&offsets, &self.axes.shape(&named));
        if !fits(&position, &|var| self.reach(var)) {
            return Err(overflow());
        }
        let located = counted(
            if_same(fails.clone(), index(0), index(i64::MAX), index(position.clone())),
            i64::MAX,
        );
        let is_there = |at: &Term| {
            counted(
                if_same(index(position.clone()), at.clone(), value.clone(), index(i64::MIN)),
                i64::MIN,
            )
        };
        let (reported, fails) = (is_there(&Expr::Acc), counted(fails, 0));
        let mut points = self.points(&all, &located);
        let is_first = self.can_come_first(&points, &located);
        points.retain(|axis| is_first || !counters.contains(axis));

        let status = match self.checks.status {
            Some(status) => status,
            None => self.variable("status".into(), DType::I64, &[STATUS_WORDS])?,
        };
        let index_of = |var: &Var| {
            (self.axes.vars[*var].name.clone(), self.axes.span(*var).0, self.axes.extent(*var))
        };
        let check = Check { what, indices: named.iter().map(index_of).collect(), range };
        self.checks.all.push(check);
        self.checks.status = Some(status);
        let (number, flag) =
            (self.checks.all.len() as i64, self.variable("check'".into(), DType::I32, &[])?);
        let (within, count) = (
            self.nest.last().copied().filter(|_| !is_first),
            self.elements(&points.iter().map(|it| it.var).collect::<Vec<_>>()),
        );
        let once = FoldAxis { var: self.axes.add("once", 0, 0), start: 0.into(), stop: 1.into() };
        self.loops.push(Loop { axis: once, within, test: Some(flag), is_rare: true });
        let rare = LoopId(self.loops.len() as u32 - 1);

        let mut writer = Writer { lowering: self, stages: Vec::new(), within };
        let scanned =
            match plain_read(&value).zip(safe).filter(|(_, (low, high))| is_first && low <= high) {
                Some((read, safe)) => writer.scan(read, safe, count)?,
                None => None,
            };
        let suspect = match scanned {
            Some(found) => found,
            None => writer.fold(FoldOp::Max, &points, fails)?,
        };
        writer.within = Some(rare);
        writer.set(flag, Vec::new(), if_below(index(0), suspect, index(1), index(0)));
        let at = writer.fold(FoldOp::Min, &points, located)?;
        let mut reported = reported;
        reported.rewrite(&mut |node| {
            if *node == Expr::Acc {
                *node = at.clone();
            }
        });
        let found = writer.fold(FoldOp::Max, &points, reported)?;
        let word = |at: i64| Expr::Read(Read { array: status, subscripts: vec![at.into()] });
        for (place, new) in [
            (2, at.clone()),
            (3, found),
            (1, if_below(at, index(i64::MAX), index(number), index(0))),
        ] {
            writer.set(status, vec![place.into()], if_same(word(1), index(0), new, word(place)));
        }
        let stages = writer.stages;
        (if is_first { &mut self.checks.first } else { &mut self.stages }).extend(stages);
        Ok(())
    }

    /// Those of `all` that a term uses or that may be empty, with those that their bounds use.
    fn points(&self, all: &[FoldAxis], term: &Term) -> Vec<FoldAxis> {
        let mut points: Vec<FoldAxis> = Vec::new();
        for axis in all.iter().rev() {
            let may_be_empty = (axis.stop.clone() - &axis.start).range(&self.axes.vars).0 < 1;
            if term.uses(axis.var)
                || may_be_empty
                || points.iter().any(|inner| inner.depends_on(axis.var))
            {
                points.insert(0, axis.clone());
            }
        }
        points
    }

    /// Whether a check needs only inputs, and no counter of a loop that may end early.
    fn can_come_first(&self, points: &[FoldAxis], term: &Term) -> bool {
        let fold = Fold {
            op: FoldOp::Sum,
            axes: points.to_vec(),
            step: term.clone(),
            order: Order::SERIAL,
        };
        let sources = Stage::new(ArrayId(0), Vec::new(), Some(fold), Expr::Acc).sources();
        let mut whiles =
            self.nest.iter().map(|id| &self.loops[id.0 as usize]).filter(|it| it.test.is_some());
        sources.iter().all(|array| self.arrays[array.0 as usize].role == Role::Input)
            && !whiles.any(|it| points.iter().any(|axis| axis.var == it.axis.var))
    }
}
