//! Cuts across folds: the partial results of a share, and their join.
//!
//! Where every fold along the axis is chunked, a share delivers each of its chunks, and the join is
//! the one that the DNF has anyway. Elsewhere a share delivers one value for its whole range,
//! which rounds differently. Sums that go with a maximum are then joined by the online-softmax law.

use std::ops::Range;

use super::axes::{Class, Classes};
use super::{Cut, Region, results, whole};
use crate::dnf::{ArrayId, Dnf, Fold, FoldAxis, FoldOp, Names, Read, Role, Stage};
use crate::expr::{Binary, Compare, Expr};
use crate::index::{Index, Var, indices};
use crate::order::{of_shares, pieces};
use crate::relax::blocks::product;
use crate::relax::siblings::{Factor, Family, Maximum};

/// The folds along one axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Folds {
    /// In the order of their stages.
    parts: Vec<Part>,
    /// The value of their variables at the start of the axis.
    origin: i64,
    by_chunks: bool,
}

/// A fold that is cut.
#[derive(Clone, Debug, PartialEq)]
struct Part {
    stage: usize,
    /// Which of its axes.
    axis: usize,
    rescaled: Option<Rescaled>,
}

impl Part {
    /// The counters of its chunks as its partial results have them: that of the cut axis first.
    fn counters(&self, counters: &[Var]) -> Vec<Var> {
        let mut counters = counters.to_vec();
        counters[..=self.axis].rotate_right(1);
        counters
    }
}

/// A sum of exp(score − maximum)·weight.
#[derive(Clone, Debug, PartialEq)]
struct Rescaled {
    maximum: Read,
    /// Its step without `scales`.
    step: Expr<Read>,
    /// The factors that do not vary along the axis. The join applies them.
    scales: Vec<Factor>,
}

impl Folds {
    /// One cut for each class of axes that some fold runs along.
    pub fn all(dnf: &Dnf, classes: &Classes) -> Vec<Cut> {
        let axes = dnf.stages.iter().flat_map(|stage| &stage.fold).flat_map(|fold| &fold.axes);
        let mut seen = Vec::new();
        for class in axes.map(|axis| classes.of_var(axis.var)) {
            if !seen.contains(&class) {
                seen.push(class);
            }
        }
        seen.into_iter().filter_map(|class| along(dnf, classes, class)).collect()
    }

    pub fn keeps_bits(&self) -> bool {
        self.by_chunks
    }

    /// `dnf` with more results, and the regions of them that are the partial ones of `range`. Only
    /// those and the direct results of the cut are right in it.
    pub fn partial(&self, dnf: &Dnf, range: Range<i64>) -> (Dnf, Vec<(ArrayId, Region)>) {
        let (start, stop) = (range.start + self.origin, range.end + self.origin);
        let (mut draft, mut partials, mut regions) = (dnf.clone(), Vec::new(), Vec::new());
        let mut names = Names::of(dnf);
        for (done, part) in self.parts.iter().enumerate() {
            let at = part.stage + done;
            let mut stage = Stage { value: Expr::Acc, ..draft.stages[at].clone() };
            let (out, mut shape) = (stage.out, dnf[stage.out].shape.clone());
            let fold = stage.fold.as_mut().expect("a part is a fold");
            if let Some(rescaled) = part.rescaled.as_ref().filter(|sum| !sum.scales.is_empty()) {
                fold.step = rescaled.step.clone();
            }
            let mut region = whole(&shape);
            if self.by_chunks
                && let Some(lifted) = fold.lift(&mut draft.vars)
            {
                let counters = part.counters(&lifted.counters);
                shape.splice(0..0, counters.iter().map(|var| draft.vars.extent(*var)));
                let size = fold.order.chunks[0].steps[part.axis];
                let chunks_before = |at: i64| pieces(at, size).min(shape[0]);
                region = whole(&shape);
                region[0] = chunks_before(range.start)..chunks_before(range.end);
                stage.axes.splice(0..0, counters);
                *fold = lifted.chunk;
            } else {
                let axis = &mut fold.axes[part.axis];
                axis.start = axis.start.clone().greater(start);
                axis.stop = axis.stop.clone().lesser(stop);
                for run in fold.order.runs.iter_mut().filter(|run| run.axis == part.axis) {
                    run.origin = axis.start.range(&dnf.vars).0;
                }
            }
            stage.out = declare(&mut draft, &mut names, out, Role::Output, shape);
            regions.extend(
                Some((stage.out, region)).filter(|(_, all)| !all[..].iter().any(Range::is_empty)),
            );
            partials.push((out, stage.out));
            draft.stages.insert(at, stage);
        }
        // The sums of a share are taken against the share's own maximum.
        let maxima: Vec<ArrayId> = self.sums().map(|sum| sum.maximum.array).collect();
        for expr in draft.stages.iter_mut().flat_map(Stage::exprs_mut) {
            expr.edit_reads(&mut |read| {
                if maxima.contains(&read.array) {
                    read.array = partial_of(&partials, read.array);
                }
            });
        }
        (draft, regions)
    }

    fn sums(&self) -> impl Iterator<Item = &Rescaled> {
        self.parts.iter().filter_map(|part| part.rescaled.as_ref())
    }

    /// `dnf` with more inputs, the partial results of all shares, over which its folds now run.
    pub fn join(&self, dnf: &Dnf, shares: i64) -> Dnf {
        let (mut draft, mut names, mut partials) = (dnf.clone(), Names::of(dnf), Vec::new());
        for part in &self.parts {
            let stage = &dnf.stages[part.stage];
            let fold = stage.fold.as_ref().expect("a part is a fold");
            let mut shape = dnf[stage.out].shape.clone();
            if self.by_chunks
                && let Some(lifted) = fold.lift(&mut draft.vars)
            {
                let counters = part.counters(&lifted.counters);
                shape.splice(0..0, counters.iter().map(|var| draft.vars.extent(*var)));
                let array = declare(&mut draft, &mut names, stage.out, Role::Input, shape);
                let subscripts = indices(&[&counters[..], &stage.axes].concat());
                draft.stages[part.stage].fold = Some(lifted.join(Read { array, subscripts }));
                continue;
            }
            shape.insert(0, shares);
            let partial = declare(&mut draft, &mut names, stage.out, Role::Input, shape);
            partials.push((stage.out, partial));
            let var = draft.vars.add("part", 0, shares - 1);
            let row = |array, subscripts: &[Index]| {
                Expr::Read(Read { array, subscripts: [&[var.into()], subscripts].concat() })
            };
            let mut term = row(partial, &indices(&stage.axes));
            if let Some(Rescaled { maximum, scales, .. }) = &part.rescaled {
                let own = row(partial_of(&partials, maximum.array), &maximum.subscripts);
                let rescale = Expr::exp_less(own.clone(), Expr::Read(maximum.clone()));
                let scaled =
                    Expr::binary(Binary::Mul, product(rescale, scales.iter().cloned()), term);
                // A share whose scores are all −∞ has summed NaNs, and counts for nothing.
                let least = Expr::Const(FoldOp::Max.identity());
                term =
                    Expr::Select(Compare::Equal, Box::new([own, least, Expr::Const(0.0), scaled]));
            }
            draft.stages[part.stage].fold = Some(Fold {
                op: fold.op,
                axes: vec![FoldAxis { var, start: 0.into(), stop: shares.into() }],
                step: Expr::binary(fold.op.binary(), term, Expr::Acc),
                order: of_shares(shares),
            });
        }
        draft
    }
}

/// The cut of the folds along `class` that need no other such fold, and of their rescaled sums.
fn along(dnf: &Dnf, classes: &Classes, class: Class) -> Option<Cut> {
    let (mut parts, mut pending) = (Vec::new(), Vec::new());
    // Whether an array needs the join.
    let mut joined = vec![false; dnf.arrays.len()];
    for (at, stage) in dnf.stages.iter().enumerate() {
        let is_free = |expr: &Expr<Read>| expr.reads().iter().all(|r| !joined[r.array.0 as usize]);
        let fold =
            stage.fold.as_ref().filter(|fold| !fold.order.is_pinned() && is_free(&fold.step));
        let is_along = |axis: &FoldAxis| classes.of_var(axis.var) == class;
        let sum = pending.iter().find(|(out, _, weights): &&(ArrayId, Rescaled, Vec<Factor>)| {
            *out == stage.out && weights.iter().all(|(_, weight)| is_free(weight))
        });
        if let Some((_, sum, _)) = sum {
            parts.push(Part { stage: at, axis: 0, rescaled: Some(sum.clone()) });
        } else if let Some(axis) = fold.and_then(|fold| fold.axes.iter().position(is_along)) {
            parts.push(Part { stage: at, axis, rescaled: None });
            pending.extend(rescaled_sums(dnf, stage));
        }
        joined[stage.out.0 as usize] = parts.last().is_some_and(|part| part.stage == at)
            || stage.reads().iter().any(|read| joined[read.array.0 as usize]);
    }

    let fold = |part: &Part| dnf.stages[part.stage].fold.as_ref().expect("a part is a fold");
    let vars = || parts.iter().map(|part| &dnf.vars[fold(part).axes[part.axis].var]);
    let origin = vars().map(|var| var.min).min()?;
    let extent = vars().map(|var| var.max).max()?.checked_sub(origin)? + 1;
    let chunk = |part: &Part| {
        let counts_from_origin = fold(part).axes[part.axis].start == origin.into();
        let steps = fold(part).order.chunks.first()?.steps.get(part.axis).copied();
        steps.filter(|_| part.rescaled.is_none() && counts_from_origin)
    };
    let chunks: Option<Vec<i64>> = parts.iter().map(chunk).collect();
    let granule = chunks.as_ref().and_then(|chunks| chunks.iter().copied().max());
    let is_direct = |result: &ArrayId| !joined[result.0 as usize];
    let direct = |result| (result, classes.dimension(dnf, result, class));
    let has_results = parts.iter().all(|part| dnf[dnf.stages[part.stage].out].elements() > 0);
    (extent > 1 && has_results).then(|| Cut {
        name: vars().next().map(|var| var.name.clone()).unwrap_or_default(),
        extent,
        granule: granule.unwrap_or_else(|| classes.divisor(dnf, class, extent)),
        is_contiguous: classes.is_contiguous(dnf, class),
        is_light: false,
        direct: results(dnf).filter(is_direct).map(direct).collect(),
        folds: Some(Folds { parts: parts.clone(), origin, by_chunks: chunks.is_some() }),
        carried: None,
    })
}

/// If `stage` is a maximum, the sums that go with it, each with its weights.
fn rescaled_sums(dnf: &Dnf, stage: &Stage) -> Vec<(ArrayId, Rescaled, Vec<Factor>)> {
    let family = Maximum::of(stage).and_then(|maximum| Family::of(dnf, maximum));
    let Some(Family { maximum, sums, .. }) = family else { return Vec::new() };
    let rescaled = sums.into_iter().map(|sum| {
        let score = maximum.score.substitute(&maximum.placed(&sum.row, sum.axis.var), &dnf.vars);
        let greatest = Read { array: stage.out, subscripts: sum.row };
        let term = product(
            Expr::exp_less(score, Expr::Read(greatest.clone())),
            sum.weights.iter().cloned(),
        );
        let step = FoldOp::Sum.step(term);
        (sum.stage.out, Rescaled { maximum: greatest, step, scales: sum.scales }, sum.weights)
    });
    rescaled.collect()
}

/// A new array for the partial results of `whole`.
fn declare(
    draft: &mut Dnf,
    names: &mut Names,
    whole: ArrayId,
    role: Role,
    shape: Vec<i64>,
) -> ArrayId {
    let name = format!("{}_part", draft[whole].name);
    names.declare(draft, name, role, shape)
}

fn partial_of(partials: &[(ArrayId, ArrayId)], whole: ArrayId) -> ArrayId {
    partials.iter().find(|(own, _)| *own == whole).expect("a maximum comes before its sums").1
}
