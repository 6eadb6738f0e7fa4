//! Whether a line survives in one level of cache.

use rhocast_machine::{CacheKey, Key, Machine, Shape};

/// One cache, in lines of L1's size.
#[derive(Clone, Debug)]
pub(crate) struct Level {
    /// Addresses this far apart compete.
    pub way_bytes: i64,
    pub sets: f64,
    pub ways: f64,
    pub shared_by: i64,
    /// The fullness at which misses start and at which all miss, if a probe measured them.
    edge: Option<(f64, f64)>,
    /// Whether that edge is sharper than small pages would leave it.
    is_sharp: bool,
    /// The lines that others put into it in a cycle.
    pub intrusion: f64,
}

impl Level {
    pub fn new(machine: &Machine, shape: &Shape, at: usize) -> Level {
        let (cache, line) = (shape.caches[at], shape.caches[0].line);
        let ratio = |key| machine.number(Key::Cache(at, key));
        let edge = ratio(CacheKey::Holds).zip(ratio(CacheKey::Overflows)).filter(|(a, b)| a < b);
        // Address bits above the period are hashed or the system's choice, and so as good as random.
        // That is what blurs a measured edge.
        let period = ratio(CacheKey::Period).map_or(shape.page_bytes, |bytes| bytes as i64);
        let way_bytes = cache.size / cache.ways;
        let way_bytes = if edge.is_some() { way_bytes.min(period) } else { way_bytes };
        let sets = (way_bytes / line).max(1);
        Level {
            way_bytes: sets * line,
            sets: sets as f64,
            ways: cache.size as f64 / (sets * line) as f64,
            shared_by: cache.shared_by,
            edge,
            is_sharp: edge.is_some() && way_bytes > shape.page_bytes,
            intrusion: ratio(CacheKey::Intrusion)
                .zip(machine.number(Key::Clock))
                .map_or(0.0, |(rate, clock)| rate / clock / line as f64),
        }
    }

    /// Whether a measured edge stands for all that decides which lines meet.
    pub fn is_blurred(&self) -> bool {
        self.edge.is_some()
    }

    /// The same as [`Level::missed`], if some of the lines are in their set `by_chance`.
    pub fn missed_around(&self, lines: f64, by_chance: f64) -> f64 {
        if !self.is_sharp || by_chance < 1.0 {
            return self.missed(lines);
        }
        // Their number has a Poisson distribution, for which five even steps stand.
        let deviation = by_chance.sqrt();
        let steps = [(-2.0, 1.0), (-1.0, 4.0), (0.0, 6.0), (1.0, 4.0), (2.0, 1.0)];
        let fraction = |(step, weight): (f64, f64)| {
            let met = (lines + step * deviation).max(0.0);
            weight / 16.0 * met / lines * self.missed(met)
        };
        steps.into_iter().map(fraction).sum::<f64>().min(1.0)
    }

    /// The miss ratio, if on average `lines` pass through a set between reuses, the line included.
    pub fn missed(&self, lines: f64) -> f64 {
        match self.edge {
            Some(edge) => past(edge, lines / self.ways),
            // Some sets get one line more than they have ways, and lose all of them.
            None => (lines - self.ways) * (self.ways + 1.0) / lines,
        }
        .clamp(0.0, 1.0)
    }
}

/// The miss ratio of a working set, which rises between these two in step with the inverse of its `size`.
pub(super) fn past((holds, overflows): (f64, f64), size: f64) -> f64 {
    if size > holds {
        ((1.0 / holds - 1.0 / size) / (1.0 / holds - 1.0 / overflows)).min(1.0)
    } else {
        0.0
    }
}
