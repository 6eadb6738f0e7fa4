//! Where scratch buffers lie.

use std::collections::BTreeMap;

use crate::target::round_up;

/// An allocator in which buffers whose lifetimes do not overlap may share bytes.
#[derive(Clone, Default)]
pub struct Arena {
    /// By the last moment of use, so that a search skips all that has been freed.
    taken: BTreeMap<usize, Vec<Taken>>,
}

#[derive(Clone)]
struct Taken {
    bytes: (i64, i64),
    /// The first moment of use.
    first: usize,
}

impl Arena {
    /// The lowest offset, a multiple of `align`, at which so many bytes are free for that time.
    pub fn take(&mut self, bytes: i64, align: i64, time: (usize, usize)) -> i64 {
        let mut others: Vec<_> = self.during(time).collect();
        others.sort_unstable();
        let mut offset = 0i64;
        for (start, end) in others {
            if offset.saturating_add(bytes) > start {
                offset = offset.max(round_up(end, align));
            }
        }
        let new = Taken { bytes: (offset, offset.saturating_add(bytes)), first: time.0 };
        self.taken.entry(time.1).or_default().push(new);
        offset
    }

    /// The end of all that is taken at some moment of this time.
    pub fn end(&self, time: (usize, usize)) -> i64 {
        self.during(time).map(|(_, end)| end).max().unwrap_or(0)
    }

    fn during(&self, (first, last): (usize, usize)) -> impl Iterator<Item = (i64, i64)> {
        let unfreed = self.taken.range(first..).flat_map(|(_, all)| all);
        unfreed.filter(move |it| it.first <= last).map(|it| it.bytes)
    }
}
