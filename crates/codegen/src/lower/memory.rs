//! Reads and stores of memory: whole vectors where the lanes allow, and else one element at a time.

use rhocast_algebra::{Expr, Index};
use rhocast_onf::{Access, BufferId, Space};

use super::Lowering;
use super::lanes::{Lanes, PerLane};
use crate::instruction::Touch;
use crate::ssa::{Motion, Value};
use crate::x86::{Select, Site, Source};

/// Lanes are picked from whole vectors if they lie within so many of those.
const MOST_WAYS: i64 = 4;

/// The number that lane 0 has or would have, if the lanes are consecutive.
fn consecutive(numbers: &[Option<i64>]) -> Option<i64> {
    let mut starts =
        (0..).zip(numbers).filter_map(|(lane, number)| Some(number.as_ref()?.saturating_sub(lane)));
    starts.next().filter(|first| starts.all(|other| other == *first))
}

impl Lowering<'_> {
    /// Whether so many elements are inside their buffer, whatever the guards around them say.
    pub(super) fn is_inside(&self, buffer: BufferId, first: &Index, count: i64) -> bool {
        first.is_inside(self.onf[buffer].len - count + 1, &self.onf.vars)
    }

    pub(super) fn site(&mut self, buffer: BufferId, offset: Index, count: i64) -> Site {
        // A load leaves only an innermost loop, and then the loops around that which leave it alone.
        let leaves = self.loops.last().is_some_and(|open| open.counted.innermost && open.room > 0);
        let within = match leaves {
            true => self.loops_storing_to(buffer),
            false => self.loops.len(),
        };
        let version = self.versions[buffer.0 as usize].max(self.epoch);
        let address = self.address(buffer, &offset);
        let stays = address.parts().any(|part| !self.select.build.is_invariant(part));
        let speculates = !stays && self.is_inside(buffer, &offset, count);
        Site {
            address,
            dtype: self.onf[buffer].dtype,
            touch: self.select.build.touch(Touch { buffer, offset, count }),
            motion: Motion { version, within, speculates },
            immutable: self.onf[buffer].space == Space::Argument { written: false },
        }
    }

    /// So many elements in the compute type, as `load` gets them from their site.
    fn load(
        &mut self,
        (buffer, offset, count): (BufferId, Index, i64),
        lanes: i64,
        load: impl FnOnce(&mut Select, &Site) -> Value,
    ) -> Value {
        let site = self.site(buffer, offset, count);
        let known = self.select.build.function.values.len();
        let raw = load(&mut self.select, &site);
        if let Some(open) = self.loops.last_mut() {
            let is_hoisted = raw.0 as usize >= known && self.select.build.is_invariant(raw);
            open.room = open.room.saturating_sub(is_hoisted.into());
        }
        self.select.widen(raw, site.dtype, lanes)
    }

    fn load_whole(&mut self, buffer: BufferId, offset: Index, count: i64) -> Value {
        self.load((buffer, offset, count), count, |select, site| select.load(site, count))
    }

    /// An offset that is the same where its lane is active, and inside the buffer where it is not.
    pub(super) fn harmless(&self, buffer: BufferId, offset: Index, lanes: Lanes) -> Index {
        match lanes.is_unsure {
            true => offset.inside(self.onf[buffer].len, &self.onf.vars),
            false => offset,
        }
    }

    pub(super) fn read(&mut self, access: &Access, lanes: Lanes) -> Value {
        let (buffer, width, offset) = (access.buffer, lanes.width, self.resolve(&access.offset));
        if self.onf[buffer].len == 0 {
            return self.select.float(0.0, width);
        }
        let per_lane = self.per_lane(&offset, lanes);
        if let Some(value) = self.forwarded(buffer, &per_lane) {
            return value;
        }
        if let PerLane::Apart(base, numbers) = &per_lane
            && let Some(value) = self.read_apart(buffer, base, numbers, lanes)
        {
            return value;
        }
        let sites =
            per_lane.map(|offset| self.site(buffer, self.harmless(buffer, offset, lanes), 1));
        let raw = self.select.gather(self.onf[buffer].dtype, &sites);
        self.select.widen(raw, self.onf[buffer].dtype, width)
    }

    /// Lanes at known distances, if they are near enough for fewer loads than one each.
    fn read_apart(
        &mut self,
        buffer: BufferId,
        base: &Index,
        numbers: &[Option<i64>],
        lanes: Lanes,
    ) -> Option<Value> {
        let (width, wanted) = (lanes.width, numbers.iter().flatten());
        let (low, high) = (*wanted.clone().min()?, *wanted.max()?);
        let at = |number: i64| base.clone() + number;
        if low == high {
            let element = (buffer, self.harmless(buffer, at(low), lanes), 1);
            return Some(
                self.load(element, width, |select, site| select.load_broadcast(site, width)),
            );
        }
        let span = high.saturating_sub(low).saturating_add(1);
        let is_certain = !lanes.is_unsure || self.is_inside(buffer, &at(low), span);
        if let Some(first) = consecutive(numbers) {
            if lanes.is_whole() || self.is_inside(buffer, &at(first), width) {
                return Some(self.load_whole(buffer, at(first), width));
            }
            if is_certain && low == first && span.count_ones() == 1 {
                return Some(self.load_whole(buffer, at(first), span));
            }
            if let Some(value) = self.load_masked(buffer, at(first), lanes) {
                return Some(value);
            }
        }
        if !is_certain || span > MOST_WAYS * width {
            return None;
        }
        // The last vector ends at the last element that is wanted, so nothing past it is read.
        let size = width.min(1 << span.ilog2());
        let mut source = |number: i64| {
            let start = (number - (number - low) % size).min(high + 1 - size);
            (self.load_whole(buffer, at(start), size), (number - start) as usize)
        };
        let sources: Vec<Source> = numbers.iter().map(|it| it.map(&mut source)).collect();
        Some(self.select.shuffle(&sources))
    }

    fn load_masked(&mut self, buffer: BufferId, first: Index, lanes: Lanes) -> Option<Value> {
        (self.select.masks_loads(self.onf[buffer].dtype) && lanes.is_unsure == lanes.mask.is_some())
            .then(|| {
                let (mask, width) = (self.active(lanes), lanes.width);
                self.load((buffer, first, width), width, |select, site| {
                    select.load_masked(site, width, mask)
                })
            })
    }

    /// A read with zeros in the lanes that are not active, if one load gives that.
    pub(super) fn read_or_zero(&mut self, access: &Access, lanes: Lanes) -> Option<Value> {
        if self.held(access.buffer).is_some() || lanes.width == 1 {
            return None;
        }
        let PerLane::Apart(base, numbers) = self.per_lane(&self.resolve(&access.offset), lanes)
        else {
            return None;
        };
        self.load_masked(access.buffer, base + consecutive(&numbers)?, lanes)
    }

    /// The signed halves of bytes, if the lanes take all those of one word in order.
    pub(super) fn read_halves(
        &mut self,
        access: &Access,
        half: &Index,
        lanes: Lanes,
    ) -> Option<Value> {
        let (bytes, halves) = (
            self.per_lane(&self.resolve(&access.offset), lanes),
            self.per_lane(&self.resolve(half), lanes),
        );
        let (PerLane::Apart(base, bytes), PerLane::Apart(zero, halves)) = (bytes, halves) else {
            return None;
        };
        let first = bytes[0].filter(|_| lanes.width >= 8 && zero == 0.into())?;
        let in_order = (0..lanes.width).all(|lane| {
            (bytes[lane as usize], halves[lane as usize])
                == (Some(first + lane / 2), Some(lane % 2))
        });
        (in_order
            && (lanes.is_whole()
                || self.is_inside(access.buffer, &(base.clone() + first), lanes.width / 2)))
        .then(|| {
            let site = self.site(access.buffer, base + first, lanes.width / 2);
            self.select.load_halves(&site, lanes.width)
        })
    }

    pub(super) fn prefetch(&mut self, access: &Access) {
        let site = self.site(access.buffer, self.resolve(&access.offset), 1);
        self.select.prefetch(&site);
    }

    pub(super) fn store(
        &mut self,
        to: &Access,
        value: &Expr<Access>,
        nontemporal: bool,
        lanes: Lanes,
    ) {
        let (buffer, offset) = (to.buffer, self.resolve(&to.offset));
        if matches!(value, Expr::Read(from) if from.buffer == buffer && self.resolve(&from.offset) == offset)
        {
            return;
        }
        let value = self.value(value, lanes);
        let raw = self.select.narrow(value, self.onf[buffer].dtype, lanes.width);
        let per_lane = self.per_lane(&offset, lanes);
        let kept = self.forwards_after(buffer, &per_lane, value);
        if let PerLane::Apart(base, numbers) = &per_lane
            && let Some(first) = consecutive(numbers)
        {
            let (first, active) = (base.clone() + first, lanes.fixed.count_ones().into());
            if !(nontemporal && self.stream(buffer, &first, raw, (active, lanes.width))) {
                self.store_run(buffer, first, raw, active);
            }
        } else {
            for (lane, offset) in (0..).zip(per_lane.map(|offset| offset).into_iter().flatten()) {
                let site = self.site(buffer, offset, 1);
                self.select.store(&site, raw, lane, 1);
            }
        }
        self.change(buffer);
        self.forwards.extend(kept);
    }

    /// The first lanes: under a mask, or else as ever narrower vectors.
    fn store_run(&mut self, buffer: BufferId, first: Index, raw: Value, active: i64) {
        if active.count_ones() > 1 {
            let site = self.site(buffer, first.clone(), active);
            if self.select.store_first(&site, raw, active) {
                return;
            }
        }
        let mut done = 0;
        while done < active {
            let count = 1 << (active - done).ilog2();
            let site = self.site(buffer, first.clone() + done, count);
            self.select.store(&site, raw, done, count);
            done += count;
        }
    }
}
