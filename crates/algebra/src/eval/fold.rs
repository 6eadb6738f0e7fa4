//! The walk over a fold's terms in its [`crate::dnf::Order`], for any kind of value.

use std::ops::Range;

use crate::dnf::{Fold, FoldAxis, FoldOp, Kind, Run};
use crate::index::{Index, Vars};
use crate::order::{length, pieces};

/// What gives the terms of a fold their values.
pub trait Folder {
    /// An accumulator.
    type Value: Clone;
    /// Why a fold is given up.
    type Stop;

    /// The value of each variable.
    fn place(&mut self) -> &mut [i64];

    /// The value of a bound there.
    fn bound(&mut self, index: &Index) -> i64 {
        index.eval(self.place())
    }
    /// The result over an empty range.
    fn identity(&self, op: FoldOp) -> Self::Value;
    /// `total = op(part, total)`.
    fn join(&mut self, op: FoldOp, part: &Self::Value, total: &mut Self::Value);
    /// Takes the steps of the innermost axis over `range`, assigning them to `strands` cyclically.
    fn cyclic_steps(
        &mut self,
        fold: &Fold,
        range: Range<i64>,
        strands: &mut [Self::Value],
    ) -> Result<(), Self::Stop>;
}

/// The result of `fold` at the folder's place.
pub fn reduce<F: Folder>(folder: &mut F, fold: &Fold, vars: &Vars) -> Result<F::Value, F::Stop> {
    let cut = fold.order.chunks.first().map_or(0, |finest| finest.steps.len());
    let whole = fold.axes[..cut].iter().map(|axis| 0..length(axis, vars)).collect();
    Walk { folder, fold, window: whole }.chunk(fold.order.chunks.len())
}

struct Walk<'a, F> {
    folder: &'a mut F,
    fold: &'a Fold,
    /// The steps that the chunk at hand has of each axis that is cut, counted from its start.
    window: Vec<Range<i64>>,
}

impl<F: Folder> Walk<'_, F> {
    /// The result of the window, within which there are so many levels of chunks.
    fn chunk(&mut self, levels: usize) -> Result<F::Value, F::Stop> {
        let (op, order) = (self.fold.op, &self.fold.order);
        let count = order.chunks[..levels].last().map_or(order.strands, |level| level.strands);
        let mut strands = vec![self.folder.identity(op); count as usize];
        match levels {
            0 => self.terms(0, &order.runs, &mut strands)?,
            _ => self.chunks(levels - 1, 0, 0, &mut strands)?,
        }
        while strands.len() > 1 {
            let upper = strands.split_off(strands.len() / 2);
            upper.iter().zip(&mut strands).for_each(|(high, low)| self.folder.join(op, high, low));
        }
        Ok(strands.swap_remove(0))
    }

    /// Joins the window's chunks of one level into `strands`, along the axes from `axis` on.
    /// `number` is that of the chunk along the axis before.
    fn chunks(
        &mut self,
        level: usize,
        axis: usize,
        number: usize,
        strands: &mut [F::Value],
    ) -> Result<(), F::Stop> {
        let levels = &self.fold.order.chunks[..=level];
        if axis == levels[level].steps.len() {
            let part = self.chunk(level)?;
            self.folder.join(self.fold.op, &part, &mut strands[number % strands.len()]);
            return Ok(());
        }
        let size = levels.iter().fold(1i64, |size, level| size.saturating_mul(level.steps[axis]));
        let all = self.window[axis].clone();
        for number in 0..pieces(all.end - all.start, size) {
            let first = all.start + number * size;
            self.window[axis] = first..all.end.min(first.saturating_add(size));
            self.chunks(level, axis + 1, number as usize, strands)?;
        }
        self.window[axis] = all;
        Ok(())
    }

    /// Takes the window's terms along the axes from `axis` on.
    fn terms(
        &mut self,
        axis: usize,
        runs: &[Run],
        strands: &mut [F::Value],
    ) -> Result<(), F::Stop> {
        let FoldAxis { start, stop, .. } = &self.fold.axes[axis];
        let (mut start, mut stop) = (self.folder.bound(start), self.folder.bound(stop));
        if let Some(window) = self.window.get(axis) {
            (start, stop) = (start + window.start, stop.min(start + window.end));
        }
        let origin =
            (axis < self.window.len() || self.fold.order.kind == Kind::Ragged).then_some(start);
        self.runs((axis, origin), start..stop, runs, strands)
    }

    /// The same where `axis` has the values `range`, and its runs may start at a chunk's origin.
    fn runs(
        &mut self,
        (axis, origin): (usize, Option<i64>),
        Range { mut start, end }: Range<i64>,
        runs: &[Run],
        strands: &mut [F::Value],
    ) -> Result<(), F::Stop> {
        let Some((run, finer)) = runs.split_last().filter(|(run, _)| run.axis == axis) else {
            return self.steps(axis, start..end, runs, strands);
        };
        while start < end {
            let next =
                start + run.steps - (start - origin.unwrap_or(run.origin)).rem_euclid(run.steps);
            let mut part = [self.folder.identity(self.fold.op)];
            self.runs((axis, origin), start..end.min(next), finer, &mut part)?;
            self.folder.join(self.fold.op, &part[0], &mut strands[0]);
            start = next;
        }
        Ok(())
    }

    /// The same where no run ends along `axis`.
    fn steps(
        &mut self,
        axis: usize,
        range: Range<i64>,
        runs: &[Run],
        strands: &mut [F::Value],
    ) -> Result<(), F::Stop> {
        if axis + 1 == self.fold.axes.len() {
            return self.folder.cyclic_steps(self.fold, range, strands);
        }
        for at in range {
            self.folder.place()[self.fold.axes[axis].var.0 as usize] = at;
            self.terms(axis + 1, runs, strands)?;
        }
        Ok(())
    }
}

/// The position of the innermost axis among the variables.
pub fn innermost(fold: &Fold) -> usize {
    fold.axes[fold.axes.len() - 1].var.0 as usize
}
