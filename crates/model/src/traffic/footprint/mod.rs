//! What a statement touches, and the misses of the reuse that it carries.

mod sequence;
mod sets;

use std::ops::Range;

use rhocast_algebra::Var;
use rhocast_machine::MAX_CACHES;
use rhocast_onf::{BufferId, Onf, Space};
use smallvec::SmallVec;

pub(crate) use self::sets::Place;
use super::region::Region;
use super::{Level, Reference};
use crate::rates::Rates;
use crate::sample::Stratum;

/// Streams that a core's prefetchers follow at once. Common cores have 16 to 32.
const STREAMS: f64 = 32.0;
/// A stream survives a gap, such as a tail, of this fraction of a run and this many lines.
const GAP: (f64, f64) = (0.5, 8.0);
/// An item that adds less than this fraction of its lines to a footprint is left out of it.
const NEGLIGIBLE: f64 = 1e-6;

/// A number for each level of cache, L1 first.
pub(crate) type Misses = [f64; MAX_CACHES];

/// What one reference touches in one execution of a statement. A footprint is a list of these.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub reference: usize,
    region: Region,
    /// Its other executions are shifted by multiples of so many bytes.
    align: i64,
    lines: f64,
    /// The lines that no earlier item of the footprint touches.
    pub fresh: f64,
    /// The bytes that it reads in a row, as a prefetcher sees them.
    pub streamed: f64,
    /// Whether it has so few rows that a prefetcher still follows each.
    followed: bool,
    /// The footprint of its block, for as long as no loop has moved it: every execution renews it.
    renewed: Option<f64>,
    /// The lines of its footprint that do not come between its last touch in one execution and its
    /// first in the next.
    skipped: f64,
    /// Whether a loop touches it again in every iteration.
    is_steady: bool,
}

/// Touches of lines that come equally long after the touch before.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reused {
    pub reference: usize,
    pub kind: Kind,
    pub lines: f64,
    /// The distinct lines between the two touches, with their own.
    pub distance: f64,
}

/// What the touch before was of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// There was none in this call.
    First,
    /// The same element.
    Temporal,
    /// Another element of the line.
    Spatial,
}

/// The misses of one worker, for each reference.
pub(crate) struct Ledger<'a> {
    onf: &'a Onf,
    references: &'a [Reference],
    levels: &'a [Level],
    line: i64,
    page: i64,
    /// The pages between which the TLB has its edge.
    tlb: (f64, f64),
    /// The workers that run beside this one, itself included.
    pub workers: i64,
    pub misses: Vec<Misses>,
    /// The sums of lines · (miss ratio)², which tell whether misses come in bursts.
    pub squares: Vec<Misses>,
    /// Those of the misses that only a cold call has.
    pub cold: Vec<Misses>,
    /// Their sum so far.
    pub all: Misses,
    /// For each buffer, whether a line of it has missed L1 so far.
    has_missed: Vec<bool>,
    /// Lines that come from another core's caches.
    pub travelled: Vec<f64>,
    /// Reuses of a line after its page has left the TLB.
    pub walks: Vec<f64>,
    pub reused: Vec<Reused>,
}

/// What the sampled iterations of one loop have touched so far.
#[derive(Default)]
pub(crate) struct Sweep {
    tracks: Vec<Track>,
    iterations: f64,
    /// The sum of their footprints.
    lines: f64,
}

/// One reference in a [`Sweep`].
struct Track {
    /// Its largest item, and the iteration of that.
    item: Item,
    at: i64,
    first: i64,
    last: i64,
    /// The sums, over the iterations, of its lines, its fresh lines, and those of them that would
    /// miss if the iteration before had touched them.
    lines: f64,
    fresh: f64,
    misses: Misses,
    /// The same sum of its bytes.
    bytes: f64,
    /// The same sum of its pages that would miss the TLB.
    walks: f64,
}

/// The positions of a footprint's items, sorted by buffer. Only items of one buffer can share lines, so
/// a long kernel's other pairs are never visited.
struct ByBuffer(SmallVec<[(BufferId, usize); 16]>);

impl ByBuffer {
    /// Those of one buffer within a range, in order.
    fn among(
        &self,
        buffer: BufferId,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = usize> {
        let [first, end] =
            [range.start, range.end].map(|at| self.0.partition_point(|it| *it < (buffer, at)));
        self.0[first..end].iter().map(|(_, at)| *at)
    }
}

fn total(footprint: &[Item]) -> f64 {
    footprint.iter().map(|item| item.fresh).sum()
}

fn add(sum: &mut Misses, lines: f64, missed: &Misses) {
    sum.iter_mut().zip(missed).for_each(|(sum, missed)| *sum += lines * missed);
}

impl<'a> Ledger<'a> {
    pub fn new(onf: &'a Onf, references: &'a [Reference], rates: &'a Rates) -> Self {
        Ledger {
            onf,
            references,
            levels: &rates.levels,
            line: rates.core.line,
            page: rates.shape.page_bytes.max(rates.core.line),
            tlb: rates.tlb,
            workers: 1,
            misses: vec![Misses::default(); references.len()],
            squares: vec![Misses::default(); references.len()],
            cold: vec![Misses::default(); references.len()],
            walks: vec![0.0; references.len()],
            all: Misses::default(),
            has_missed: vec![false; onf.buffers.len()],
            travelled: vec![0.0; references.len()],
            reused: Vec::new(),
        }
    }

    /// The footprint of one execution of a block.
    pub fn block(&self, references: Range<usize>, values: &[i64]) -> Vec<Item> {
        let item = |reference: usize| {
            let (region, align) = self.references[reference].at(values);
            let lines = region.lines(self.line, align);
            let followed = region.rows() <= STREAMS;
            Item {
                reference,
                streamed: region.run,
                region,
                align,
                lines,
                fresh: lines,
                followed,
                renewed: None,
                skipped: 0.0,
                is_steady: false,
            }
        };
        let mut footprint: Vec<Item> = references.map(item).collect();
        let by_buffer = self.by_buffer(&footprint);
        self.discount(&mut footprint, &by_buffer);
        footprint.retain(Item::counts);
        let all = total(&footprint);
        footprint.iter_mut().for_each(|item| item.renewed = Some(all));
        footprint
    }

    /// Adds the footprint of the iteration that stands for a stratum.
    pub fn iteration(
        &self,
        sweep: &mut Sweep,
        footprint: Vec<Item>,
        (stratum, cycles): (Stratum, f64),
        depth: usize,
    ) {
        // A reuse spans the end of one iteration and the start of the next. What is touched all
        // along both, and has moved in between, comes between it twice. While L1 keeps it,
        // the other caches see only its new lines.
        let moved = |item: &Item| {
            (self.references[item.reference].step(depth) / item.region.run.max(self.line as f64))
                .min(1.0)
        };
        let twice = |item: &Item| 1.0 + if item.is_steady { moved(item) } else { 0.0 };
        let (count, mut occupancy) = (
            stratum.count as f64,
            self.occupancy_of(&footprint, moved, |at, _| twice(&footprint[at])),
        );
        let is_kept =
            |item: &Item| item.is_steady && !self.has_missed[self.buffer(item).0 as usize];
        if footprint.iter().any(is_kept) {
            let lost = |(at, item): (usize, &Item)| occupancy.missed(at, -item.skipped, 0.0)[0];
            let lost: Vec<f64> = footprint.iter().enumerate().map(lost).collect();
            occupancy = self.occupancy_of(&footprint, moved, |at, level| match &footprint[at] {
                item if level > 0 && is_kept(item) => {
                    (moved(item) + lost[at]).clamp(NEGLIGIBLE, 1.0)
                }
                item => twice(item),
            });
        }
        sweep.iterations += count;
        sweep.lines += count * total(&footprint);
        let pages = |item: &Item| item.region.lines(self.page, self.line) * item.fresh / item.lines;
        let unmapped = match total(&footprint) > self.tlb.0 {
            true => super::level::past(self.tlb, footprint.iter().map(pages).sum()),
            false => 0.0,
        };
        for (position, item) in footprint.into_iter().enumerate() {
            let Stratum { first, at, .. } = stratum;
            let found = sweep.tracks.binary_search_by_key(&item.reference, |t| t.item.reference);
            let place = found.unwrap_or_else(|place| {
                let (item, misses) = (item.clone(), Misses::default());
                let track = Track {
                    item,
                    at,
                    first,
                    last: first,
                    lines: 0.0,
                    fresh: 0.0,
                    misses,
                    bytes: 0.0,
                    walks: 0.0,
                };
                sweep.tracks.insert(place, track);
                place
            });
            let track = &mut sweep.tracks[place];
            track.last = first + (stratum.count - 1);
            track.lines += count * item.lines;
            track.bytes += count * item.region.bytes();
            track.fresh += count * item.fresh;
            track.walks += if unmapped > 0.0 { count * unmapped * pages(&item) } else { 0.0 };
            add(
                &mut track.misses,
                count * item.fresh,
                &occupancy.missed(position, -item.skipped, item.untouched(cycles)),
            );
            if item.lines > track.item.lines {
                (track.item, track.at) = (item, at);
            }
        }
    }

    /// The footprint of a whole loop. Books what it carries, `weight` times.
    pub fn finish(
        &mut self,
        sweep: Sweep,
        (depth, var): (usize, Var),
        values: &mut [i64],
        weight: f64,
    ) -> Vec<Item> {
        let mut swept = |track: &Track| {
            let mut item = track.item.clone();
            values[var.0 as usize] = track.at;
            let range = (track.first, track.last, track.lines / item.lines);
            let reference = &self.references[item.reference];
            let (align, period) = reference.sweep(&mut item.region, (depth, var), range, values);
            (item.align, item.lines) = (align, item.region.lines(self.line, align));
            item.fresh = track.fresh.min(item.lines);
            // Rows that grow into each other were still read side by side, each from its own start.
            if item.followed {
                let [before, closed] =
                    [&track.item, &item].map(|item| item.region.closed(GAP, self.line));
                let (before, after) = (before.rows(), closed.rows());
                item.streamed = closed.run * (after / before).min(1.0);
                item.followed = (before..=STREAMS).contains(&after);
            }
            (item, period)
        };
        let (mut footprint, periods): (Vec<_>, Vec<_>) =
            sweep.tracks.iter().map(&mut swept).unzip();
        let by_buffer = self.by_buffer(&footprint);
        self.discount(&mut footprint, &by_buffer);
        self.restore(&mut footprint, &by_buffer, &sweep.tracks);
        let all = total(&footprint);
        for (position, (track, period)) in sweep.tracks.iter().zip(periods).enumerate() {
            let reused = track.fresh - footprint[position].fresh;
            let mut missed = track.misses.map(|misses| misses / track.fresh);
            let mut distance = sweep.lines / sweep.iterations;
            if period > 1.0 && reused > 0.0 {
                // A remainder comes round only after many iterations, and the footprint grows meanwhile.
                let one = sweep.lines / sweep.iterations;
                let own = footprint[position].fresh;
                let grown = (all - own - one).max(0.0) * (period / sweep.iterations).min(1.0);
                missed =
                    self.occupancy(&footprint[position..=position]).missed(0, one + grown, 0.0);
                distance += own + grown;
            }
            self.book(track.item.reference, weight * reused, &missed);
            self.walks[track.item.reference] += weight * reused * track.walks / track.fresh;
            let item = &mut footprint[position];
            let again =
                (track.fresh * (1.0 - item.region.bytes() / track.bytes)).min(reused).max(0.0);
            let distance = item.renewed.unwrap_or(distance);
            self.note(item, Kind::Temporal, weight * again, distance);
            self.note(item, Kind::Spatial, weight * (reused - again), distance);
            let stays = item.region == track.item.region;
            item.renewed = item.renewed.filter(|_| stays);
            // The code for a tail may touch the same lines as the code before it.
            let others = by_buffer.among(self.buffer(item), 0..sweep.tracks.len());
            let alike = others
                .map(|at| &sweep.tracks[at])
                .filter(|other| self.shared(&track.item, &other.item) > 0.5);
            let last = alike.map(|other| other.last).fold(track.last, i64::max);
            let always = (last - track.first) as f64 + 1.0 >= sweep.iterations;
            let others = (all - sweep.lines / sweep.iterations).max(0.0);
            item.skipped = if stays && always { item.skipped + others } else { 0.0 };
            item.is_steady = stays && always && (item.is_steady || others > 0.0);
        }
        footprint.retain(Item::counts);
        footprint
    }

    /// Books the reuse from one call of so many cycles to the next. The fraction of an item's lines
    /// that `travels` between workers is in another core's private caches by then.
    /// A cold call finds no argument in any cache.
    pub fn call(
        &mut self,
        footprint: &[Item],
        (cycles, call): (f64, crate::Call),
        travels: impl Fn(&Item) -> f64,
    ) {
        let occupancy = self.occupancy(footprint);
        let private = self.levels.iter().take_while(|level| level.shared_by == 1).count();
        for (position, item) in footprint.iter().enumerate() {
            let buffer = self.buffer(item);
            let is_argument = matches!(self.onf[buffer].space, Space::Argument { .. });
            let between = call.between.get(buffer.0 as usize).filter(|_| is_argument);
            let others = between.map_or(0.0, |bytes| bytes / self.line as f64) - item.skipped;
            let mut missed = occupancy.missed(position, others, item.untouched(cycles));
            let kept = 1.0 - missed[private.max(1) - 1];
            self.travelled[item.reference] += item.fresh * travels(item) * kept;
            missed[..private].iter_mut().for_each(|miss| *miss += (1.0 - *miss) * travels(item));
            if call.cold && is_argument {
                let all: Misses = std::array::from_fn(|at| f64::from(at < self.levels.len()));
                add(
                    &mut self.cold[item.reference],
                    item.fresh,
                    &std::array::from_fn(|at| all[at] - missed[at]),
                );
                missed = all;
            }
            self.book(item.reference, item.fresh, &missed);
            self.note(item, Kind::First, item.fresh, f64::INFINITY);
        }
    }

    fn book(&mut self, reference: usize, lines: f64, missed: &Misses) {
        add(&mut self.misses[reference], lines, missed);
        add(&mut self.squares[reference], lines, &missed.map(|ratio| ratio * ratio));
        add(&mut self.all, lines, missed);
        self.has_missed[self.references[reference].buffer.0 as usize] |= lines * missed[0] > 0.0;
    }

    fn note(&mut self, item: &Item, kind: Kind, lines: f64, distance: f64) {
        if lines > NEGLIGIBLE * item.lines {
            self.reused.push(Reused { reference: item.reference, kind, lines, distance });
        }
    }

    /// Whether an item has short rows that start at different places in their lines.
    pub fn is_staggered(&self, item: &Item) -> bool {
        item.region.run < self.line as f64 && !item.region.is_aligned(self.line)
    }

    /// Takes from each item the lines that the items before it have.
    fn discount(&self, footprint: &mut [Item], by_buffer: &ByBuffer) {
        for at in 1..footprint.len() {
            let (earlier, [item, ..]) = footprint.split_at_mut(at) else { break };
            let others = by_buffer.among(self.buffer(item), 0..at).map(|at| &earlier[at]);
            let covered = |other: &Item| self.shared(item, other) * other.fresh / other.lines;
            let covered: f64 = others.map(covered).sum();
            item.fresh = item.fresh.min(item.lines * (1.0 - covered.min(1.0)));
        }
    }

    /// The items of a buffer have, between them, at least the lines of each. Where outlines have
    /// hidden some, as those of both ends of a row do, they go back to the items that touched them.
    fn restore(&self, footprint: &mut [Item], by_buffer: &ByBuffer, tracks: &[Track]) {
        for (at, track) in tracks.iter().enumerate() {
            let alike =
                by_buffer.among(self.buffer(&track.item), 0..tracks.len()).map(|at| &footprint[at]);
            let (most, all) = alike
                .fold((0f64, 0.0), |(most, all), other| (most.max(other.lines), all + other.fresh));
            let fresh = &mut footprint[at].fresh;
            *fresh = (*fresh + (most - all).max(0.0)).min(track.fresh);
        }
    }

    fn buffer(&self, item: &Item) -> BufferId {
        self.references[item.reference].buffer
    }

    fn by_buffer(&self, footprint: &[Item]) -> ByBuffer {
        let mut all = ByBuffer(footprint.iter().map(|item| self.buffer(item)).zip(0..).collect());
        all.0.sort_unstable();
        all
    }

    /// The fraction of an item's lines that another item of its buffer touches too.
    fn shared(&self, item: &Item, other: &Item) -> f64 {
        item.region.shared_with(&other.region, self.line)
    }
}

impl Item {
    fn counts(&self) -> bool {
        self.fresh > NEGLIGIBLE * self.lines
    }

    /// The cycles for which its lines wait, of so many that a statement takes.
    fn untouched(&self, cycles: f64) -> f64 {
        if self.is_steady { 0.0 } else { cycles }
    }

    /// Its bytes, if they have no gaps, in whatever order it touches them.
    pub fn dense(&self, line: i64) -> f64 {
        Some(self.region.closed(GAP, line))
            .filter(|all| all.rows() <= 1.0)
            .map_or(0.0, |all| all.run)
    }

    /// The number of separate runs.
    pub fn rows(&self) -> f64 {
        self.region.rows()
    }
}
