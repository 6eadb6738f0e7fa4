//! The reuse that a sequence of statements carries, from one to a later one.

use std::ops::Range;

use rhocast_onf::BufferId;
use rustc_hash::FxHashMap;

use super::{ByBuffer, Item, Kind, Ledger, Misses, add, total};

/// The places along a pass that stand for all of it.
const ALONG: [f64; 3] = [1.0 / 6.0, 0.5, 5.0 / 6.0];

/// The footprints of some statements, one after the other.
struct Sequence {
    items: Vec<Item>,
    /// The items of each statement. None is empty.
    parts: Vec<Range<usize>>,
    by_buffer: ByBuffer,
}

/// The lines that each item is the first in its sequence to touch.
#[derive(Default)]
struct Fresh {
    lines: Vec<f64>,
    /// The items that have any, in order: all of them, and those of each buffer. A long sequence
    /// over few arrays has few.
    all: Vec<usize>,
    of_buffer: FxHashMap<BufferId, Vec<usize>>,
}

impl Fresh {
    fn push(&mut self, buffer: BufferId, lines: f64) {
        if lines > 0.0 {
            self.all.push(self.lines.len());
            self.of_buffer.entry(buffer).or_default().push(self.lines.len());
        }
        self.lines.push(lines);
    }

    fn within(&self, range: Range<usize>) -> &[usize] {
        let [first, end] =
            [range.start, range.end].map(|at| self.all.partition_point(|it| *it < at));
        &self.all[first..end]
    }

    fn before(&self, buffer: BufferId, end: usize) -> impl Iterator<Item = usize> {
        self.of_buffer.get(&buffer).into_iter().flatten().copied().take_while(move |at| *at < end)
    }
}

impl Sequence {
    /// The part that has the item at this position.
    fn part_of(&self, at: usize) -> usize {
        self.parts.partition_point(|part| part.end <= at)
    }
}

impl Ledger<'_> {
    /// The footprint of statements in sequence. Books what later ones reuse, `weight` times.
    pub fn sequence(
        &mut self,
        mut footprints: Vec<Vec<Item>>,
        weight: f64,
        cycles: f64,
    ) -> Vec<Item> {
        footprints.retain(|footprint| !footprint.is_empty());
        if footprints.len() < 2 {
            return footprints.pop().unwrap_or_default();
        }
        let (mut items, mut parts) = (Vec::new(), Vec::new());
        for footprint in footprints {
            parts.push(items.len()..items.len() + footprint.len());
            items.extend(footprint);
        }
        let mut sequence = Sequence { by_buffer: self.by_buffer(&items), items, parts };
        let fresh = self.book_reuse(&sequence, weight, cycles);
        self.note_last_touches(&mut sequence, &fresh);
        let items = sequence.items.into_iter().zip(fresh.lines);
        items.map(|(item, fresh)| Item { fresh, ..item }).filter(Item::counts).collect()
    }

    /// Returns each item's fresh lines in the whole sequence. Its own `fresh` has those in its part.
    fn book_reuse(&mut self, sequence: &Sequence, weight: f64, cycles: f64) -> Fresh {
        let Sequence { items, parts, by_buffer } = sequence;
        let totals: Vec<f64> = parts.iter().map(|part| total(&items[part.clone()])).collect();
        let mut fresh = Fresh::default();
        for (number, part) in parts.iter().enumerate() {
            let (own, mut occupancy) = (&items[part.clone()], None);
            for (position, item) in own.iter().enumerate() {
                let buffer = self.buffer(item);
                let covered =
                    |at: usize| self.shared(item, &items[at]) * fresh.lines[at] / items[at].lines;
                let reused = item.fresh
                    * fresh.before(buffer, part.start).map(covered).sum::<f64>().min(1.0);
                fresh.push(buffer, item.fresh - reused);
                let shares = |at: &usize| self.shared(item, &items[*at]) > 0.0;
                let latest =
                    (reused > 0.0).then(|| by_buffer.among(buffer, 0..part.start).rfind(shares));
                let Some(latest) = latest.flatten() else { continue };
                // Two passes in the same order have the rest of the first and the start of the
                // second between them.
                let (other, before) = (&items[latest], sequence.part_of(latest));
                let middle = totals[before + 1..number].iter().copied().fold(0.0, f64::max);
                let between = fresh.within(parts[before].end..part.start);
                let between: f64 = between.iter().map(|at| fresh.lines[*at]).sum();
                let (first, second) =
                    (totals[before] - other.skipped, totals[number] - item.skipped);
                let more = |ends: f64| (between + ends).max(middle) - totals[number];
                let occupancy = occupancy.get_or_insert_with(|| self.occupancy(own));
                let mut missed = Misses::default();
                for along in ALONG {
                    let more = more(first + along * (second - first));
                    let here = occupancy.missed(position, more, item.untouched(cycles / 2.0));
                    add(&mut missed, 1.0 / ALONG.len() as f64, &here);
                }
                let renewed = other.renewed.zip(item.renewed).map(|(a, b)| a.max(b));
                let distance = renewed.unwrap_or(more(first.max(second)) + totals[number]);
                self.book(item.reference, weight * reused, &missed);
                self.note(item, Kind::Temporal, weight * reused, distance);
            }
        }
        fresh
    }

    /// The last touch of a line is that of the last part that has it. What only the parts in between
    /// touch does not come after that.
    fn note_last_touches(&self, sequence: &mut Sequence, fresh: &Fresh) {
        let last_sharer = |(at, item): (usize, &Item)| {
            let later = sequence.parts[sequence.part_of(at)].end..sequence.items.len();
            let mut others = sequence.by_buffer.among(self.buffer(item), later);
            others.rfind(|other| self.shared(item, &sequence.items[*other]) > 0.0).unwrap_or(at)
        };
        let mut last = vec![0; sequence.items.len()];
        fresh.all.iter().for_each(|at| last[*at] = last_sharer((*at, &sequence.items[*at])));
        for part in &sequence.parts {
            for at in part.clone() {
                let Item { skipped, is_steady, .. } = sequence.items[at];
                // The other items are left out of the sequence's footprint.
                for other in fresh.before(self.buffer(&sequence.items[at]), part.start) {
                    if self.shared(&sequence.items[other], &sequence.items[at]) <= 0.5 {
                        continue;
                    }
                    let between =
                        fresh.within(sequence.parts[sequence.part_of(other)].end..part.start);
                    let ended = between.iter().filter(|it| last[**it] < part.start);
                    let done: f64 = ended.map(|it| fresh.lines[*it]).sum();
                    let other = &mut sequence.items[other];
                    other.skipped = other.skipped.max(skipped + done);
                    other.is_steady |= is_steady;
                }
            }
        }
    }
}
