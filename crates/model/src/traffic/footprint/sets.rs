//! Which sets of the caches the items of a footprint go to.

use rhocast_onf::Space;

use super::{Item, Ledger, total};
use crate::traffic::Level;
use crate::traffic::occupancy::{SetOccupancy, Share};

/// Loads that a core has in flight, and so the rows whose misses can wait for each other.
const IN_FLIGHT: f64 = 48.0;
/// Items that each keep to one of so many sets do not meet in the sampled iteration by mere chance.
const SPARSE_SETS: i64 = 8;
/// Allocators give an array of this many bytes pages of its own.
const PAGED_BYTES: i64 = 64 << 10;
/// From this many bytes it gets huge pages, as all scratch does.
const HUGE_PAGE_BYTES: i64 = 2 << 20;

/// Which sets of L1 some lines go to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Place {
    #[default]
    Nowhere,
    /// This one, and those that its strides lead to.
    Set(u32),
    /// Those of this buffer, which may lie anywhere.
    Within(u32),
}

impl<'a> Ledger<'a> {
    /// Where in its page an item starts. Large arrays all start on a page, or equally far into one.
    fn start(&self, item: &Item) -> Option<f64> {
        let buffer = &self.onf[self.buffer(item)];
        match buffer.space {
            Space::Shared { offset } | Space::Private { offset } => Some(offset as f64),
            _ => (buffer.bytes() >= PAGED_BYTES).then_some(0.0),
        }
        .map(|start| start + item.region.base)
    }

    /// Its line in a stretch of so many bytes.
    fn line_within(&self, item: &Item, bytes: i64) -> Option<u32> {
        Some((self.start(item)?.rem_euclid(bytes as f64) / self.line as f64) as u32)
    }

    /// Where in a way of L1 an item starts.
    pub fn place(&self, item: &Item) -> Place {
        let anywhere = Place::Within(self.buffer(item).0);
        self.line_within(item, self.levels[0].way_bytes).map_or(anywhere, Place::Set)
    }

    /// See [`Share::fixed_sets`].
    fn fixed_sets(&self, item: &Item, footprint: &[Item], level: &Level) -> Option<(u32, u32)> {
        let sparse = |item: &Item| {
            let period = item.region.period(level.way_bytes);
            (item.rows() > 1.0 && (SPARSE_SETS * self.line..=self.page).contains(&period))
                .then_some(period)
        };
        // A single line keeps to the sets of a column that moves along with it.
        let with_column = |other: &Item| {
            let [own, its] = [item, other].map(|it| &self.references[it.reference]);
            sparse(other).filter(|period| own.is_in_step(its, *period))
        };
        let period =
            if item.lines <= 1.0 { footprint.iter().find_map(with_column) } else { sparse(item) }?;
        Some((period as u32, self.line_within(item, period)?))
    }

    /// (1 − ways / lines per set) / √sets, for the sets of L1 that an item's lines in flight go to.
    /// Other items that go to the same sets count too. It is 0 if the lines fit.
    pub fn set_conflict(&self, item: &Item, footprint: &[Item]) -> f64 {
        let first = &self.levels[0];
        if total(footprint) <= first.ways {
            return 0.0;
        }
        let sets_used = |item: &Item| {
            let each = (self.references[item.reference].run() / self.line as f64).ceil();
            let mut near = item.region.first_rows((IN_FLIGHT / each).max(1.0));
            near.run = near.run.min((IN_FLIGHT / near.rows()).ceil() * self.line as f64);
            let sets = near.sets((self.line, item.align), first.way_bytes);
            let all = item.lines / item.region.sets((self.line, item.align), first.way_bytes);
            (sets, all.max(near.lines(self.line, self.line) / sets))
        };
        let ((sets, own), place) = (sets_used(item), self.place(item));
        if sets >= first.sets / 2.0 {
            return 0.0;
        }
        let beside =
            |other: &&Item| other.reference != item.reference && self.place(other) == place;
        let others = footprint.iter().filter(beside).map(sets_used).filter(|other| other.0 == sets);
        // The first lines of a set find room in it.
        (1.0 - first.ways / (own + others.map(|other| other.1).sum::<f64>())).max(0.0) / sets.sqrt()
    }

    pub(super) fn occupancy(&self, footprint: &[Item]) -> SetOccupancy<'a> {
        self.occupancy_of(footprint, |_| 0.0, |_, _| 1.0)
    }

    /// With the item at each position so many `times` as large in each level, while the fraction
    /// `moved` of its rows go on to their next lines.
    pub(super) fn occupancy_of(
        &self,
        footprint: &[Item],
        moved: impl Fn(&Item) -> f64,
        times: impl Fn(usize, usize) -> f64,
    ) -> SetOccupancy<'a> {
        let share = |item: &Item, level: &Level, times: f64| {
            let buffer = &self.onf[self.buffer(item)];
            // Other workers have their own scratch, and other parts of an array as far as it goes.
            let copies = match buffer.space {
                Space::Private { .. } => f64::INFINITY,
                _ => (buffer.bytes() as f64 / self.line as f64 / item.lines).max(1.0),
            };
            let copies = copies.min(self.workers.min(level.shared_by) as f64);
            let sets = item.region.sets((self.line, item.align), level.way_bytes).min(item.lines);
            let sets_used = (sets * times).min(level.sets);
            let lines = copies * times * item.fresh / sets_used;
            let is_argument = matches!(buffer.space, Space::Argument { .. });
            let scattered = is_argument && buffer.bytes() < HUGE_PAGE_BYTES;
            let fixed_sets =
                (sets < level.sets).then(|| self.fixed_sets(item, footprint, level)).flatten();
            let uneven = if self.is_staggered(item) { lines * moved(item) / 2.0 } else { 0.0 };
            Share { sets: sets_used / level.sets, lines, uneven, scattered, fixed_sets }
        };
        let shares = |(position, item): (usize, &Item)| {
            let at = |at| {
                self.levels
                    .get(at)
                    .map_or(Share::default(), |level| share(item, level, times(position, at)))
            };
            (self.buffer(item), std::array::from_fn(at))
        };
        SetOccupancy::new(self.levels, total(footprint), footprint.iter().enumerate().map(shares))
    }
}
