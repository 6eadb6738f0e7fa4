//! A temporary of which little is read, as a diagonal, a slice or every nth row, is restated over the
//! indices of its readers.

use std::collections::HashMap;

use crate::dnf::{ArrayId, Dnf, Names, Read, Role, Stage};
use crate::index::{Index, Var, by_position, indices, placeholders, product};

/// A temporary is restated if its readers take no more than this fraction of it.
const MOST_READ: f64 = 0.75;
/// A read gets a copy of its own if it takes at most this fraction of a large temporary. The others can
/// then take that by rows, and it need not be stored whole.
const SPARSE: f64 = 1.0 / 64.0;
/// A pass stops at `GROWTH.0 · stages + GROWTH.1` stages, since copies of copies could double with each `let`.
const GROWTH: (usize, usize) = (4, 16);

/// Elements of a temporary: its subscripts, for all values of some axes.
#[derive(Clone)]
struct Selection {
    axes: Vec<Var>,
    subscripts: Vec<Index>,
}

/// A read of a temporary.
struct Use {
    /// The position of the reader among the later stages.
    reader: usize,
    subscripts: Vec<Index>,
    /// What it reads, if a stage in the temporary's place could compute just that.
    selection: Option<Selection>,
}

/// The stages from the last one back to the one at hand.
struct Pass<'a> {
    dnf: &'a mut Dnf,
    names: Names,
    later: Vec<Stage>,
    /// For each array, the later stages that read it.
    readers: Vec<Vec<usize>>,
}

/// Replaces each temporary by one selection from it, if that serves all its readers.
pub(super) fn keep_what_is_read(dnf: &mut Dnf) -> bool {
    backwards(dnf, |pass, stage, uses| {
        let most = MOST_READ * pass.dnf[stage.out].elements() as f64;
        let first = uses[0].selection.clone();
        let pattern = |it: &Use| it.selection.as_ref().map(|selection| pass.pattern(selection));
        let is_first = |it: &Use| pattern(it) == pattern(&uses[0]);
        if let Some(only) =
            first.clone().filter(|it| pass.points(it) <= most && uses.iter().all(is_first))
        {
            pass.select(stage, &only, &uses.iter().collect::<Vec<_>>(), own_axes);
            return true;
        }
        let ends = |d: usize| {
            let ranges = uses.iter().map(|it| it.subscripts[d].range(&pass.dnf.vars));
            let (low, high) = ranges.fold((i64::MAX, 0), |(a, b), (c, d)| (a.min(c), b.max(d)));
            let last = pass.dnf[stage.out].shape[d] - 1;
            (low.clamp(0, last), high.clamp(low.clamp(0, last), last))
        };
        let hull: Vec<(i64, i64)> = (0..stage.axes.len()).map(ends).collect();
        if product(hull.iter().map(|(low, high)| high - low + 1)) as f64 > most {
            return false;
        }
        let vars = &mut pass.dnf.vars;
        let axis = |(var, (low, high)): (&Var, &(i64, i64))| {
            vars.add(vars[*var].name.clone(), *low, *high)
        };
        let axes: Vec<Var> = stage.axes.iter().zip(&hull).map(axis).collect();
        let hull = Selection { subscripts: indices(&axes), axes };
        pass.select(stage, &hull, &uses.iter().collect::<Vec<_>>(), |it| it.subscripts.clone());
        true
    })
}

/// Gives each sparse read a temporary of its own.
pub(super) fn copy_sparse_reads(dnf: &mut Dnf) -> bool {
    let visible = dnf.arrays.iter().filter(|array| array.role.is_visible());
    let largest = visible.map(|array| array.elements()).max().unwrap_or(0);
    backwards(dnf, |pass, stage, uses| {
        let elements = pass.dnf[stage.out].elements();
        let mut alike: Vec<(&Selection, Vec<&Use>)> = Vec::new();
        let mut positions = HashMap::new();
        for (selection, own) in uses.iter().filter_map(|it| Some((it.selection.as_ref()?, it))) {
            let at = *positions.entry(pass.pattern(selection)).or_insert_with(|| {
                alike.push((selection, Vec::new()));
                alike.len() - 1
            });
            alike[at].1.push(own);
        }
        let points: f64 = alike.iter().map(|(selection, _)| pass.points(selection)).sum();
        if points > MOST_READ * elements as f64 || uses.iter().any(|it| it.selection.is_none()) {
            alike.retain(|(it, _)| {
                elements > largest && pass.points(it) <= SPARSE * elements as f64
            });
        }
        alike.iter().for_each(|(selection, uses)| pass.select(stage, selection, uses, own_axes));
        !alike.is_empty()
    })
}

fn own_axes(own: &Use) -> Vec<Index> {
    own.selection.iter().flat_map(|it| indices(&it.axes)).collect()
}

/// Offers `rule` each temporary with its uses, readers first, and says whether it changed any.
fn backwards(dnf: &mut Dnf, mut rule: impl FnMut(&mut Pass, &Stage, &[Use]) -> bool) -> bool {
    let (stages, readers) = (std::mem::take(&mut dnf.stages), vec![Vec::new(); dnf.arrays.len()]);
    let (mut pass, mut is_changed) =
        (Pass { names: Names::of(dnf), dnf, later: Vec::new(), readers }, false);
    let most = GROWTH.0 * stages.len() + GROWTH.1;
    for (left, stage) in stages.into_iter().enumerate().rev() {
        let array = &pass.dnf[stage.out];
        let is_temporary = array.role == Role::Temporary;
        if is_temporary && array.elements() > 1 && left + pass.later.len() < most {
            let uses = pass.uses(&stage);
            is_changed |= !uses.is_empty() && rule(&mut pass, &stage, &uses);
        }
        // What has been replaced asks nothing of its own sources.
        if !is_temporary || !pass.uses(&stage).is_empty() {
            pass.push(stage);
        }
    }
    dnf.stages = pass.later.into_iter().rev().collect();
    is_changed
}

impl Pass<'_> {
    fn push(&mut self, stage: Stage) {
        for read in stage.reads() {
            let readers = &mut self.readers[read.array.0 as usize];
            readers.extend(Some(self.later.len()).filter(|at| readers.last() != Some(at)));
        }
        self.later.push(stage);
    }

    fn uses(&self, stage: &Stage) -> Vec<Use> {
        let (dnf, mut uses) = (&*self.dnf, Vec::new());
        for &at in &self.readers[stage.out.0 as usize] {
            let reader = &self.later[at];
            for Read { subscripts, .. } in
                reader.reads().into_iter().filter(|it| it.array == stage.out)
            {
                let mut axes: Vec<Var> = Vec::new();
                for var in subscripts.iter().flat_map(Index::vars) {
                    axes.extend(
                        (reader.all_axes().any(|own| own == var) && !axes.contains(&var))
                            .then_some(var),
                    );
                }
                let mut loads = subscripts.iter().flat_map(Index::loads);
                let can_move = reader.within == stage.within
                    && loads.all(|load| dnf[ArrayId(load.array)].role == Role::Input)
                    && subscripts
                        .iter()
                        .zip(&dnf[stage.out].shape)
                        .all(|(it, extent)| it.is_inside(*extent, &dnf.vars));
                let selection =
                    can_move.then(|| Selection { axes, subscripts: subscripts.clone() });
                uses.push(Use { reader: at, subscripts: subscripts.clone(), selection });
            }
        }
        uses
    }

    fn points(&self, selection: &Selection) -> f64 {
        product(self.dnf.vars.extents(&selection.axes)) as f64
    }

    /// What selections have in common if they differ only in the names of their axes.
    fn pattern(&self, Selection { axes, subscripts }: &Selection) -> (Vec<(i64, i64)>, Vec<Index>) {
        let (vars, places) = (&self.dnf.vars, placeholders(axes.len()));
        let ranges = axes.iter().map(|axis| (vars[*axis].min, vars[*axis].max));
        let renamed = subscripts.iter().map(|it| it.substitute(&by_position(axes, &places)));
        (ranges.collect(), renamed.collect())
    }

    /// Adds a stage for a selection from `stage`, which `uses` then read at their `place`.
    fn select(
        &mut self,
        stage: &Stage,
        selection: &Selection,
        uses: &[&Use],
        place: impl Fn(&Use) -> Vec<Index>,
    ) {
        let old = self.dnf[stage.out].clone();
        let dnf = &mut *self.dnf;
        let (name, shape) = (format!("{}_read", old.name), dnf.vars.extents(&selection.axes));
        let out = self.names.declare(dnf, name, Role::Temporary, shape);
        (dnf.arrays[out.0 as usize].dtype, dnf.arrays[out.0 as usize].declared) =
            (old.dtype, old.declared);

        let mut copy = |var: &Var| {
            let info = dnf.vars[*var].clone();
            dnf.vars.add(info.name, info.min, info.max)
        };
        let axes: Vec<Var> = selection.axes.iter().map(&mut copy).collect();
        let own = indices(&axes);
        let subscripts: Vec<Index> = selection
            .subscripts
            .iter()
            .map(|it| it.substitute(&by_position(&selection.axes, &own)))
            .collect();
        let mut new = Stage { out, axes, ..stage.clone() };
        new.map_indices(&mut |index| {
            index.substitute(&by_position(&stage.axes, &subscripts)).simplify(&dnf.vars)
        });
        for own in uses {
            for expr in self.later[own.reader].exprs_mut() {
                expr.edit_reads(&mut |read| {
                    if read.array == stage.out && read.subscripts == own.subscripts {
                        *read = Read { array: out, subscripts: place(own) };
                    }
                });
            }
        }
        self.readers.push(Vec::new());
        self.push(new);
    }
}
