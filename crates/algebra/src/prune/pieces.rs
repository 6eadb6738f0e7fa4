//! A fold over a `cat` is one fold for each piece, so that each takes the order that suits its array.

use super::masks::assume;
use crate::dnf::{Dnf, Fold, FoldOp, Kind, Names, Read, Role, Stage};
use crate::expr::Expr;
use crate::index::{Index, Side, indices};
use crate::order::length;

/// A shorter axis does not repay storing the results of its pieces.
const LEAST_STEPS: i64 = 64;
/// The most cuts of one fold.
const MOST_CUTS: usize = 8;

/// Cuts the folds of the stages up to the first update, and says whether it cut any.
pub(super) fn split_folds(dnf: &mut Dnf) -> bool {
    let (mut names, mut is_changed, mut follows_update) = (Names::of(dnf), false, false);
    for mut stage in std::mem::take(&mut dnf.stages) {
        // A piece covers what its stage writes, which for an update is not the whole array.
        let shape: Option<Vec<i64>> = match &stage.update {
            Some(update) => update.lengths.iter().map(Index::as_constant).collect(),
            None => Some(dnf[stage.out].shape.clone()),
        };
        let shape = shape.filter(|_| !follows_update);
        for shape in std::iter::repeat_n(shape, MOST_CUTS).flatten() {
            let Some((fold, (at, place))) =
                stage.fold.as_mut().and_then(|fold| cut(fold, dnf).map(|cut| (fold, cut)))
            else {
                break;
            };
            let (mut first, var) = (fold.clone(), fold.axes[at].var);
            (first.axes[at].stop, fold.axes[at].start) = (place.into(), place.into());
            for (piece, known) in
                [(&mut first, -Index::from(var) + (place - 1)), (fold, Index::from(var) - place)]
            {
                let mut term = piece.term();
                assume(&mut term, &[known]);
                piece.step = piece.op.step(term);
            }
            let name = format!("{}_first", dnf[stage.out].name);
            let (out, join) = (names.declare(dnf, name, Role::Temporary, shape), first.op.binary());
            let before = Expr::Read(Read { array: out, subscripts: indices(&stage.axes) });
            stage.value.rewrite(&mut |node| {
                if matches!(node, Expr::Acc) {
                    *node = Expr::binary(join, Expr::Acc, before.clone());
                }
            });
            dnf.stages.push(Stage {
                within: stage.within,
                ..Stage::new(out, stage.axes.clone(), Some(first), Expr::Acc)
            });
            is_changed = true;
        }
        follows_update |= stage.update.is_some();
        dnf.stages.push(stage);
    }
    is_changed
}

/// An axis of a streaming fold, and the first place along it where a guard switches from one array to another.
fn cut(fold: &Fold, dnf: &Dnf) -> Option<(usize, i64)> {
    let streams = matches!(fold.order.kind, Kind::Streaming | Kind::Crosswise);
    (streams && FoldOp::ALL.contains(&fold.op)).then_some(())?;
    let mut cuts = Vec::new();
    fold.step.visit(&mut |node| {
        let Expr::Guard(all, x) = node else { return };
        let [ours, theirs] =
            x.each_ref().map(|it| Vec::from_iter(it.reads().iter().map(|read| read.array)));
        let ([condition], false) =
            (&all[..], ours == theirs || ours.is_empty() || theirs.is_empty())
        else {
            return;
        };
        for (at, axis) in
            fold.axes.iter().enumerate().filter(|(_, it)| length(it, &dnf.vars) >= LEAST_STEPS)
        {
            let place = condition.solve(axis.var).and_then(|(side, bound)| {
                Some(bound.as_constant()? + i64::from(side == Side::High))
            });
            let ends = axis.start.as_constant().zip(axis.stop.as_constant());
            cuts.extend(
                place
                    .filter(|place| {
                        ends.is_some_and(|(start, stop)| start < *place && *place < stop)
                    })
                    .map(|place| (at, place)),
            );
        }
    });
    cuts.into_iter().min()
}
