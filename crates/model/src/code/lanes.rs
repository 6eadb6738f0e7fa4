//! The lanes of a store, and the separate accesses that they make.

use rhocast_algebra::{Index, Var};

use super::graph::Value;

/// Elements up to this far apart are picked from whole vectors, as the emitter does.
pub(super) const MOST_WAYS: i64 = 4;

/// The lanes of a store: their counter, and how many are in use.
#[derive(Clone, Copy)]
pub(super) struct Lanes {
    pub var: Option<Var>,
    pub count: i64,
    /// The lanes of the vector, and the fraction of the widest vector that this is: 0 for one element.
    pub size: i64,
    pub width: f64,
    /// Whether a guard leaves some of them out.
    pub masked: bool,
    /// Its mask, if only the running code knows it.
    pub mask: Option<Value>,
}

impl Lanes {
    pub fn at(self, offset: &Index, lane: i64) -> Index {
        offset.fix(&|var| (Some(var) == self.var).then_some(lane))
    }

    /// The offset with one name for every lane counter, so that equal vectors have equal keys.
    pub fn key(self, offset: &Index) -> Index {
        const LANE: Var = Var(u32::MAX);
        match self.var.map(|var| (var, offset.stride(var))) {
            None => offset.clone(),
            Some((_, Some(k))) => self.at(offset, 0) + Index::from(LANE) * k,
            Some((var, None)) => offset.with(var, &LANE.into()),
        }
    }

    /// The separate stores that the lanes make. Part of a vector goes as ever narrower vectors.
    pub fn stores(self, offset: &Index) -> Vec<(Index, i64)> {
        let consecutive = self.var.is_some_and(|var| offset.stride(var) == Some(1));
        let (mut pieces, mut done) = (Vec::new(), 0);
        while done < self.count {
            let count = if consecutive { 1 << (self.count - done).ilog2() } else { 1 };
            pieces.push((self.at(offset, done), count));
            done += count;
        }
        pieces
    }

    /// The separate loads that the lanes make: each one's lowest offset and its elements.
    pub fn loads(self, offset: &Index, stride: Option<i64>) -> Vec<(Index, i64)> {
        match stride {
            Some(0) => vec![(offset.clone(), 1)],
            Some(1) => vec![(self.at(offset, 0), self.count)],
            Some(-1) => vec![(self.at(offset, self.count - 1), self.count)],
            Some(ways @ 2..=MOST_WAYS) => {
                let start = |n: i64| (n * self.size).min((ways - 1) * (self.size - 1));
                (0..ways).map(|n| (self.at(offset, 0) + start(n), self.size)).collect()
            }
            _ => (0..self.count).map(|lane| (self.at(offset, lane), 1)).collect(),
        }
    }
}
