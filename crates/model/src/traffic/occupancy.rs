//! Set occupancy: how full a footprint makes the sets of each cache.
//!
//! Of an array's address, at most the offset in a page is known. So the lines of different arrays
//! meet in a set by chance, unless that offset decides it. Near a cache's capacity, that chance and
//! not the average decides how much misses.

use rhocast_machine::MAX_CACHES;
use rhocast_onf::BufferId;
use smallvec::{SmallVec, smallvec};

use super::{Level, Misses};

/// Sets with more ways than this are so large that the average tells all.
const MOST_WAYS: f64 = 32.0;
/// Further arrays count as parts of the last. So many fill the sets evenly anyway, and each item
/// is compared with every array.
const MOST_ARRAYS: usize = 64;
/// A sum of [`MOST_WAYS`] chances below this one is lost in rounding when it is taken from 1.
const NO_CHANCE: f64 = 1e-20;

/// Where the lines of one item lie in one level.
#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    /// The fraction of the sets that it uses.
    pub sets: f64,
    /// Its lines in each of those.
    pub lines: f64,
    /// The variance that is added to that, since some rows of a column have moved on to their next
    /// lines and others not yet.
    pub uneven: f64,
    /// Whether they are on small pages, which the system puts anywhere.
    pub scattered: bool,
    /// If they keep to a few sets in each page: the bytes between those, and the first of them.
    pub fixed_sets: Option<(u32, u32)>,
}

pub(super) struct SetOccupancy<'a> {
    levels: &'a [Level],
    /// The lines of the footprint.
    lines: f64,
    /// The items of each array, taken together. They share out the sets as evenly as they can.
    arrays: Vec<(BufferId, [Share; MAX_CACHES])>,
    /// For each item: its array, and its own share.
    items: Vec<(usize, [Share; MAX_CACHES])>,
}

impl<'a> SetOccupancy<'a> {
    pub fn new(
        levels: &'a [Level],
        lines: f64,
        items: impl Iterator<Item = (BufferId, [Share; MAX_CACHES])>,
    ) -> Self {
        let mut occupancy = SetOccupancy { levels, lines, arrays: Vec::new(), items: Vec::new() };
        for (buffer, shares) in items {
            let array =
                occupancy.arrays.iter().position(|array| array.0 == buffer).unwrap_or_else(|| {
                    if occupancy.arrays.len() < MOST_ARRAYS {
                        occupancy.arrays.push((buffer, Default::default()));
                    }
                    occupancy.arrays.len() - 1
                });
            for (all, own) in occupancy.arrays[array].1.iter_mut().zip(shares).take(levels.len()) {
                let sets = (all.sets + own.sets).min(1.0);
                let lines = (all.sets * all.lines + own.sets * own.lines) / sets;
                *all = Share { sets, lines, ..own };
            }
            occupancy.items.push((array, shares));
        }
        occupancy
    }

    /// The fraction of an item's reuses that miss each level, if the footprint and `more` lines
    /// come between, in so many `cycles`. Those lines may be fewer than none.
    pub fn missed(&self, position: usize, more: f64, cycles: f64) -> Misses {
        let (mut missed, mut inner) = (Misses::default(), 1.0f64);
        let (array, shares) = self.items[position];
        for (at, level) in self.levels.iter().enumerate() {
            let (own, all) = (shares[at], self.arrays[array].1[at]);
            let rest = (self.lines - own.lines * own.sets * level.sets).max(1.0);
            let kept = (1.0 + more.min(0.0) / rest).max(0.0);
            // Once an array has used all the sets, its other items come on top of this one, or
            // fill its gaps if it has most of them.
            let stacked = match own.sets {
                _ if all.sets < 1.0 => 0.0,
                0.5.. => all.lines - own.lines,
                _ => all.lines - own.lines * own.sets,
            };
            let others = self.arrays.iter().enumerate().filter(|(other, _)| *other != array);
            let others = together(others.map(|(_, (_, shares))| shares[at]));
            let others = others.iter().map(|&share| {
                let sets = if own.fixed_sets.is_some() && share.fixed_sets == own.fixed_sets {
                    (share.sets / own.sets).min(1.0)
                } else {
                    share.sets
                };
                Share { sets, lines: share.lines * kept, ..share }
            });
            let lines = (more.max(0.0) + level.intrusion * cycles) / level.sets;
            let more = Share { sets: 1.0, lines, ..Share::default() };
            let own = Share { lines: own.lines + stacked * kept, ..own };
            inner = inner.min(overfull(level, own, others.chain([more])));
            if inner <= 0.0 {
                break;
            }
            missed[at] = inner;
        }
        missed
    }
}

/// Puts the shares that keep to the same sets on top of each other, as far as both reach.
fn together(shares: impl Iterator<Item = Share>) -> SmallVec<[Share; 8]> {
    let mut all = SmallVec::<[Share; 8]>::new();
    for mut share in shares {
        if share.fixed_sets.is_some()
            && let Some(known) = all.iter_mut().find(|known| known.fixed_sets == share.fixed_sets)
        {
            let both = Share {
                sets: known.sets.min(share.sets),
                lines: known.lines + share.lines,
                ..share
            };
            let wider = if known.sets > share.sets { *known } else { share };
            (*known, share) = (both, Share { sets: wider.sets - both.sets, ..wider });
        }
        all.extend((share.sets > 0.0).then_some(share));
    }
    all
}

/// The fraction of an array's lines that lose their place, if it has `own` in each set that it uses.
fn overfull(level: &Level, own: Share, others: impl Iterator<Item = Share> + Clone) -> f64 {
    if level.is_blurred() || level.ways > MOST_WAYS {
        // However many lines go through a few sets, they leave the other sets alone.
        let most = |share: Share| if share.sets < 1.0 { 2.0 * level.ways } else { f64::INFINITY };
        let met = others.map(|s| Share { lines: s.sets * s.lines.min(most(s)), ..s }).chain([own]);
        let add = |(all, by_chance): (f64, f64), s: Share| {
            (all + s.lines, by_chance + if s.scattered { s.lines } else { 0.0 })
        };
        let (all, by_chance) = met.fold((0.0, 0.0), add);
        return level.missed_around(all, by_chance);
    }
    // Uneven columns put one line more into so many sets, and one less into as many.
    let uneven = (others.clone().chain([own]).map(|share| share.sets * share.uneven).sum::<f64>()
        / 2.0)
        .min(0.5);
    let (own, ways) = (own.lines, level.ways.round());
    if own >= ways + 1.0 {
        return 1.0;
    } else if own.ceil() + others.clone().map(|share| share.lines.ceil()).sum::<f64>() + uneven
        <= ways
    {
        return 0.0;
    }
    // The chance of each number of lines up to one more than the ways. A line is more likely to be in a fuller set.
    let mut chances: SmallVec<[f64; 18]> = smallvec![0.0; ways as usize + 2];
    chances[0] = 1.0;
    let fuller = own.fract() * own.ceil() / own;
    for (sets, lines, more) in others.map(|s| (s.sets, s.lines.floor(), s.lines.fract())).chain([(
        1.0,
        own.floor(),
        fuller,
    )]) {
        for count in (0..chances.len()).rev() {
            let before = |added: f64| count.checked_sub(added as usize).map_or(0.0, |n| chances[n]);
            let met = (1.0 - more) * before(lines) + more * before(lines + 1.0);
            chances[count] = (1.0 - sets) * chances[count] + sets * met;
        }
        // Most arrays of a long kernel come after every set is full already.
        if own > 0.0 && chances.iter().all(|chance| *chance < NO_CHANCE) {
            return 1.0;
        }
    }
    let [full, over] = [0, 1].map(|more| chances[ways as usize + more]);
    Some(1.0 - chances.iter().sum::<f64>() + over + uneven * (full - over))
        .filter(|fraction| *fraction > 1e-9)
        .unwrap_or(0.0)
}
