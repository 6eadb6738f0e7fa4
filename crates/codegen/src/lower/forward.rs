//! Store-to-load forwarding in the loops of a program. A read takes the value that was last stored
//! there, also from the step before, so a recurrence waits for its arithmetic and not for memory.

use rhocast_algebra::{Index, Var};
use rhocast_onf::{Access, BufferId, Level, Space, Stmt};

use super::Lowering;
use super::lanes::{Lanes, PerLane};
use super::short::written_out;
use crate::ssa::Value;

/// No more stores than this are remembered, since their values would be in no register any more.
const MOST: usize = 16;

/// Elements in memory whose value is known: an index with no constant, plus a number for each lane.
#[derive(Clone)]
pub struct Forward {
    pub buffer: BufferId,
    base: Index,
    numbers: Vec<Option<i64>>,
    value: Value,
    /// When it was made.
    pub clock: u64,
}

/// A store that each step of a loop makes, with its offset resolved.
pub type Recurring = (Access, Lanes);

impl Lowering<'_> {
    pub(super) fn forwarded(&self, buffer: BufferId, per_lane: &PerLane) -> Option<Value> {
        let PerLane::Apart(base, numbers) = per_lane else { return None };
        let known = self
            .forwards
            .iter()
            .rfind(|it| it.buffer == buffer && it.base == *base && it.numbers == *numbers)?;
        Some(known.value).filter(|value| self.select.build.is_visible(*value))
    }

    /// What is known of a buffer after a store to it.
    pub(super) fn forwards_after(
        &self,
        buffer: BufferId,
        per_lane: &PerLane,
        value: Value,
    ) -> Vec<Forward> {
        let (dtype, PerLane::Apart(base, numbers)) = (self.onf[buffer].dtype, per_lane) else {
            return Vec::new();
        };
        if !self.loops.iter().any(|open| open.is_steps)
            || base.is_data()
            || dtype != dtype.held_as(self.onf.compute)
        {
            return Vec::new();
        }
        let is_apart = |it: &&Forward| {
            it.buffer == buffer
                && it.base == *base
                && it.numbers.iter().flatten().all(|own| !numbers.contains(&Some(*own)))
        };
        let new = Forward {
            buffer,
            base: base.clone(),
            numbers: numbers.clone(),
            value,
            clock: self.clock + 1,
        };
        let kept: Vec<&Forward> = self.forwards.iter().filter(is_apart).collect();
        kept[kept.len().saturating_sub(MOST)..].iter().copied().cloned().chain([new]).collect()
    }

    /// The stores to memory that every pass through some straight-line statements makes.
    pub(super) fn recurring(&mut self, body: &[Stmt], found: &mut Vec<Recurring>) {
        for statement in body {
            match statement {
                Stmt::For { var, stop, level: Level::Lanes(width), body, .. } => {
                    if let [Stmt::Store { to, .. }] = &body[..] {
                        let most = self
                            .with_type(self.onf[to.buffer].dtype.held_as(self.onf.compute), |it| {
                                it.select.most_lanes()
                            });
                        Lanes::pieces(*var, stop.constant(), *width, most)
                            .for_each(|lanes| self.note(to, lanes, found));
                    }
                }
                Stmt::For { var, start, stop, level, body } => {
                    let (Some(first), Some(trips)) =
                        (start.as_constant(), written_out(*level, [start, stop], body))
                    else {
                        continue;
                    };
                    for step in first..first + trips {
                        self.unrolled[var.0 as usize] = Some(step);
                        self.recurring(body, found);
                    }
                    self.unrolled[var.0 as usize] = None;
                }
                Stmt::Alloc { body, .. } | Stmt::Part { body, .. } => self.recurring(body, found),
                Stmt::Store { to, .. } => self.note(to, Lanes::SCALAR, found),
                Stmt::Exit(_) => return,
                _ => {}
            }
        }
    }

    fn note(&self, to: &Access, lanes: Lanes, found: &mut Vec<Recurring>) {
        let (buffer, offset) = (&self.onf[to.buffer], self.resolve(&to.offset));
        let is_kept = !matches!(buffer.space, Space::Register { .. })
            && buffer.dtype == buffer.dtype.held_as(self.onf.compute);
        if is_kept
            && found.len() < MOST
            && !offset.is_data()
            && matches!(self.per_lane(&offset, lanes), PerLane::Apart(..))
        {
            found.push((Access { buffer: to.buffer, offset }, lanes));
        }
    }

    /// What a recurring store's place holds in some step, which may lie outside its loop and its buffer.
    pub(super) fn held_at(&mut self, (to, lanes): &Recurring, var: Var, step: &Index) -> Value {
        let access = Access { buffer: to.buffer, offset: to.offset.with(var, step) };
        self.with_type(self.onf[to.buffer].dtype, |it| {
            it.read(&access, Lanes { is_unsure: true, ..*lanes })
        })
    }

    /// Records that the step before this one stored a value.
    pub(super) fn forward_from_before(&mut self, (to, lanes): &Recurring, var: Var, value: Value) {
        let offset = self.resolve(&to.offset.with(var, &(Index::from(var) - 1)));
        if let PerLane::Apart(base, numbers) = self.per_lane(&offset, *lanes) {
            self.forwards.push(Forward {
                buffer: to.buffer,
                base,
                numbers,
                value,
                clock: self.clock,
            });
        }
    }
}
