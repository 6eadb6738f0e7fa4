//! Sets of an einsum's labels. A label is a letter, or an axis of `...`.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use crate::limits;

const WORDS: usize = 8;
/// The most letters that an einsum may have. The other labels are kept for the axes of `...`.
pub(super) const LETTERS: usize = 64 * WORDS - limits::RANK;

/// One bit for each label.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Labels([u64; WORDS]);

impl Labels {
    pub const NONE: Labels = Labels([0; WORDS]);

    pub fn of(labels: &[usize]) -> Labels {
        let mut set = Labels::NONE;
        labels.iter().for_each(|label| set.0[label / 64] |= 1 << (label % 64));
        set
    }

    pub fn has(self, label: usize) -> bool {
        self.0[label / 64] >> (label % 64) & 1 == 1
    }

    /// The number of values that these labels take together.
    pub fn points(self, extents: &[i64]) -> f64 {
        let mut points = 1.0;
        for (mut word, extents) in self.0.into_iter().zip(extents.chunks(64)) {
            while word != 0 {
                points *= extents[word.trailing_zeros() as usize] as f64;
                word &= word - 1;
            }
        }
        points
    }
}

macro_rules! word_by_word {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Labels {
            type Output = Labels;
            fn $method(self, other: Labels) -> Labels {
                Labels(std::array::from_fn(|at| self.0[at].$method(other.0[at])))
            }
        }
    )*};
}
word_by_word!(BitAnd bitand, BitOr bitor, BitXor bitxor);

impl Not for Labels {
    type Output = Labels;
    fn not(self) -> Labels {
        Labels(self.0.map(u64::not))
    }
}
