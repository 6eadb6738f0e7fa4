//! Stages: making them safe on their whole box, and giving them their fold.

use super::typed::{self, WORD};
use super::view::View;
use super::{Lowering, Term};
use crate::dnf::{Array, ArrayId, Fold, FoldAxis, Read, Role, Stage, Update};
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::Expr;
use crate::index::{Index, Var, indices, product};
use crate::prove::{Fact, not_all};
use crate::sizes::{check_rank, check_shape};

impl Lowering<'_> {
    /// Keeps a view as temporaries over the indices in scope that it uses and its own axes. Returns
    /// the view that reads them.
    pub(super) fn hoist(&mut self, View { axes, element }: View) -> Result<View> {
        let element =
            element.try_map(|term, is_integer| self.hoist_term(None, &axes, term, is_integer))?;
        Ok(View { axes, element })
    }

    /// The same for one part, which may be the result of a fold.
    pub(super) fn hoist_term(
        &mut self,
        fold: Option<Fold>,
        own: &[Var],
        value: Term,
        is_integer: bool,
    ) -> Result<Term> {
        let in_fold = |fold: &Fold, var: Var| {
            fold.step.uses(var) || fold.axes.iter().any(|axis| axis.depends_on(var))
        };
        let used = |var: &Var| value.uses(*var) || fold.iter().any(|f| in_fold(f, *var));
        let axes: Vec<Var> = self.in_scope().filter(used).chain(own.iter().copied()).collect();
        let out = self.temporary(format!("{}'", self.target), &axes, is_integer)?;
        let mut element = Expr::Read(Read { array: out, subscripts: indices(&axes) });
        element.simplify(&self.axes.vars);
        if fold.is_some() {
            self.folds.insert(out, self.stages.len());
        }
        self.store(Stage::new(out, axes, fold, value))?;
        Ok(element)
    }

    /// A view whose element may be written several times, without the kernel growing by it.
    pub(super) fn small(&mut self, view: View) -> Result<View> {
        /// The most nodes of such an element.
        const NODES: usize = 32;
        if view.element.parts().any(|part| part.size() > NODES) {
            self.hoist(view)
        } else {
            Ok(view)
        }
    }

    pub(super) fn temporary(
        &mut self,
        name: String,
        axes: &[Var],
        is_integer: bool,
    ) -> Result<ArrayId> {
        let dtype = if is_integer { WORD } else { self.compute };
        self.add_array(
            Array::new(name, Role::Temporary, dtype, self.axes.shape(axes)),
            axes.to_vec(),
        )
    }

    /// A variable, whose subscripts start at 0.
    pub(super) fn variable(
        &mut self,
        name: String,
        dtype: DType,
        shape: &[i64],
    ) -> Result<ArrayId> {
        check_shape(name.trim_end_matches('\''), dtype, shape)?;
        let spanning = self.axes.fresh(shape);
        self.add_array(Array::new(name, Role::Variable, dtype, shape.to_vec()), spanning)
    }

    fn add_array(&mut self, array: Array, spanning: Vec<Var>) -> Result<ArrayId> {
        check_rank(spanning.len())?;
        self.arrays.push(array);
        self.boxes.push(spanning);
        Ok(ArrayId(self.arrays.len() as u32 - 1))
    }

    /// An element of an array, which is an integer of full width or a real.
    pub(super) fn term_at(&self, array: ArrayId, subscripts: Vec<Index>) -> Term {
        typed::widened(Expr::Read(Read { array, subscripts }), self.arrays[array.0 as usize].dtype)
    }

    /// Adds the update `out[subscripts] = value`, for the whole box of `axes`.
    pub(super) fn store_over(
        &mut self,
        axes: Vec<Var>,
        (out, subscripts): (ArrayId, Vec<Index>),
        value: Term,
    ) -> Result<()> {
        let lengths = self.axes.shape(&axes).into_iter().map(Index::from).collect();
        self.store(Stage {
            update: Some(Update { subscripts, lengths }),
            ..Stage::new(out, axes, None, value)
        })
    }

    /// Adds a stage whose reads are in range wherever the present facts hold.
    pub(super) fn store(&mut self, mut stage: Stage) -> Result<()> {
        stage.value.simplify(&self.axes.vars);
        if !self.facts.is_empty() && self.elements(&stage.axes) > 0 {
            self.make_total(&mut stage);
        }
        self.store_total(stage)
    }

    /// Adds a stage whose reads are in range wherever it runs.
    pub(super) fn store_total(&mut self, mut stage: Stage) -> Result<()> {
        if stage.fold.is_none() {
            self.absorb_fold(&mut stage)?;
        }
        if stage.update.is_none() {
            self.definitions.insert(stage.out, self.stages.len());
        }
        if stage.update.is_none() || self.elements(&stage.axes) > 0 {
            self.stages.push(Stage { within: self.nest.last().copied(), ..stage });
        }
        Ok(())
    }

    pub(super) fn elements(&self, axes: &[Var]) -> i64 {
        product(self.axes.shape(axes))
    }

    /// Indices of which none is negative if `read` is inside the box of its array.
    fn in_box(&self, read: &Read) -> Vec<Index> {
        let ranges = self.axes.ranges(&self.boxes[read.array.0 as usize]);
        read.subscripts.iter().zip(&ranges).flat_map(|(index, range)| range.within(index)).collect()
    }

    /// Guards the reads that were in range only by the present facts. Where those fail, nothing
    /// uses the stage's value, so any will do.
    fn make_total(&self, stage: &mut Stage) {
        let own = |var: &Var| stage.axes.contains(var) || self.in_scope().all(|it| it != *var);
        let certain = self.facts.iter().filter(|fact| fact.len() == 1).flatten();
        let carried: Vec<Index> =
            certain.filter(|index| index.vars().iter().all(own)).cloned().collect();
        self.guard_reads(&mut stage.value, &mut self.ambient.clone(), &carried);
        if let Some(Fold { axes, step, .. }) = &mut stage.fold {
            let bounds = axes.iter().flat_map(|axis| axis.within(&axis.var.into()));
            let mut known = bounds.map(|bound| vec![bound]).chain(self.ambient.clone()).collect();
            self.guard_reads(step, &mut known, &carried);
        }
    }

    fn guard_reads(&self, value: &mut Term, known: &mut Vec<Fact>, carried: &[Index]) {
        match value {
            Expr::Read(read) => {
                let conditions = self.conditions(read, known, carried);
                *value = Expr::guard(conditions, value.clone(), Expr::Const(0.0));
            }
            Expr::Guard(all, branches) => {
                let outside = known.len();
                known.extend(all.iter().map(|index| vec![index.clone()]));
                self.guard_reads(&mut branches[0], known, carried);
                known.truncate(outside);
                known.push(not_all(all));
                self.guard_reads(&mut branches[1], known, carried);
                known.truncate(outside);
            }
            _ => value.operands_mut().iter_mut().for_each(|x| self.guard_reads(x, known, carried)),
        }
    }

    /// What `read` needs beyond `known`: as few of `carried` as suffice, since those are free of the
    /// fold's axes, or else its own bounds.
    fn conditions(&self, read: &Read, known: &[Fact], carried: &[Index]) -> Vec<Index> {
        let proves =
            |claim: &Index, facts: &[Fact]| self.prover.proves(claim, facts, &self.axes.vars);
        let mut doubts = self.in_box(read);
        doubts.retain(|claim| !proves(claim, known));
        let suffice = |conditions: &[Index]| {
            let extra = conditions.iter().map(|index| vec![index.clone()]);
            let facts: Vec<Fact> = known.iter().cloned().chain(extra).collect();
            doubts.iter().all(|claim| proves(claim, &facts))
        };
        if doubts.is_empty() || !suffice(carried) {
            return doubts;
        }
        let mut kept = carried.to_vec();
        for at in (0..kept.len()).rev() {
            let condition = kept.remove(at);
            if !suffice(&kept) {
                kept.insert(at, condition);
            }
        }
        kept
    }

    /// Moves into the stage the first of this statement's folds that it would not compute twice.
    fn absorb_fold(&mut self, stage: &mut Stage) -> Result<()> {
        let Some(read) = self.absorbable(stage, &stage.value, false).cloned() else {
            return Ok(());
        };
        let donor = &self.stages[self.folds[&read.array]];
        let Some(fold) = donor.fold.clone() else { return Ok(()) };
        let bound =
            |index: &Index| self.axes.substitute_index(index, &donor.axes, &read.subscripts);
        let axis =
            |a: &FoldAxis| Ok(FoldAxis { start: bound(&a.start)?, stop: bound(&a.stop)?, ..*a });
        stage.fold = Some(Fold {
            axes: fold.axes.iter().map(axis).collect::<Result<_>>()?,
            step: self.axes.substitute_term(&fold.step, &donor.axes, &read.subscripts)?,
            ..fold
        });
        stage.value.rewrite(&mut |node| {
            if matches!(node, Expr::Read(other) if *other == read) {
                *node = Expr::Acc;
            }
        });
        Ok(())
    }

    fn absorbable<'v>(&self, stage: &Stage, value: &'v Term, guarded: bool) -> Option<&'v Read> {
        let Expr::Read(read) = value else {
            let guarded = guarded || matches!(value, Expr::Guard(..));
            return value.operands().iter().find_map(|x| self.absorbable(stage, x, guarded));
        };
        let varies = |var: &Var| {
            self.axes.extent(*var) <= 1 || read.subscripts.iter().any(|index| index.uses(*var))
        };
        let once = self.elements(&stage.axes) == 0
            || (stage.axes.iter().all(varies)
                && self.elements(&stage.axes) <= self.arrays[read.array.0 as usize].elements());
        // The fold runs for every element, whatever the guards around its use say.
        let safe = || self.in_box(read).iter().all(|index| index.range(&self.axes.vars).0 >= 0);
        (self.folds.contains_key(&read.array) && once && (!guarded || safe())).then_some(read)
    }
}
