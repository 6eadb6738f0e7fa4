//! The reuse that a sequence of statements carries, from one to a later one.

use std::ops::Range;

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
        let items = sequence.items.into_iter().zip(fresh);
        items.map(|(item, fresh)| Item { fresh, ..item }).filter(Item::counts).collect()
    }

    /// Returns each item's fresh lines in the whole sequence. Its own `fresh` has those in its part.
    fn book_reuse(&mut self, sequence: &Sequence, weight: f64, cycles: f64) -> Vec<f64> {
        let Sequence { items, parts, by_buffer } = sequence;
        let totals: Vec<f64> = parts.iter().map(|part| total(&items[part.clone()])).collect();
        let mut fresh: Vec<f64> = Vec::with_capacity(items.len());
        for (number, part) in parts.iter().enumerate() {
            let (own, mut occupancy) = (&items[part.clone()], None);
            for (position, item) in own.iter().enumerate() {
                let (mut covered, mut latest) = (0.0, None);
                for at in by_buffer.among(self.buffer(item), 0..part.start) {
                    let shared = self.shared(item, &items[at]);
                    covered += shared * fresh[at] / items[at].lines;
                    if shared > 0.0 {
                        latest = Some(at);
                    }
                }
                let reused = item.fresh * covered.min(1.0);
                fresh.push(item.fresh - reused);
                let Some(latest) = latest.filter(|_| reused > 0.0) else { continue };
                // Two passes in the same order have the rest of the first and the start of the
                // second between them.
                let (other, before) = (&items[latest], sequence.part_of(latest));
                let middle = totals[before + 1..number].iter().copied().fold(0.0, f64::max);
                let between: f64 = fresh[parts[before].end..part.start].iter().sum();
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
    fn note_last_touches(&self, sequence: &mut Sequence, fresh: &[f64]) {
        let last_sharer = |(at, item): (usize, &Item)| {
            let later = sequence.parts[sequence.part_of(at)].end..sequence.items.len();
            let mut others = sequence.by_buffer.among(self.buffer(item), later);
            others.rfind(|other| self.shared(item, &sequence.items[*other]) > 0.0).unwrap_or(at)
        };
        let last: Vec<usize> = sequence.items.iter().enumerate().map(last_sharer).collect();
        for (number, part) in sequence.parts.iter().enumerate() {
            // Entry n has the lines of the n parts before this one that no part touches again.
            let mut done = vec![0.0];
            for at in part.clone() {
                let Item { skipped, is_steady, .. } = sequence.items[at];
                let buffer = self.buffer(&sequence.items[at]);
                for other in sequence.by_buffer.among(buffer, 0..part.start) {
                    if self.shared(&sequence.items[other], &sequence.items[at]) <= 0.5 {
                        continue;
                    }
                    let between = number - 1 - sequence.part_of(other);
                    for n in done.len()..=between {
                        let ended =
                            sequence.parts[number - n].clone().filter(|it| last[*it] < part.start);
                        done.push(done[n - 1] + ended.map(|it| fresh[it]).sum::<f64>());
                    }
                    let other = &mut sequence.items[other];
                    other.skipped = other.skipped.max(skipped + done[between]);
                    other.is_steady |= is_steady;
                }
            }
        }
    }
}
