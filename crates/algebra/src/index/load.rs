//! Integers that are data: the subscripts of gathers and scatters, and the bounds of ragged rows.

use super::{Atom, Index};

/// An element of an array of integers, held within a range. Whatever the data is, an index that is
/// made of such elements stays within its own range, so the proofs about it hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Load {
    /// An array of a DNF or a buffer of an ONF. Its layout is fixed, so it is no temporary.
    pub array: u32,
    /// Elements from its start. Where this lies outside the array, any of its elements is taken.
    pub offset: Index,
    /// No value is below this.
    pub min: i64,
    /// An element outside `min..=max` counts as this, unless it `saturates`.
    pub max: i64,
    /// Whether an element below `min` counts as `min`.
    pub saturates: bool,
    /// What stands for the data where there is none, as in a prediction.
    pub guess: Guess,
}

/// What the elements of an array of integers are taken to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Guess {
    /// All have this value.
    Value(i64),
    /// They rise evenly, as the starts of equal rows do.
    Ramp {
        /// The first element.
        first: i64,
        /// The last element.
        last: i64,
        /// The number of elements.
        len: i64,
    },
    /// They are scattered evenly over their range.
    Scattered,
}

/// What gives a [`Load`] its element, from the offset.
pub type Data<'a> = &'a dyn Fn(&Load, i64) -> i64;

impl Load {
    /// An element that counts as 1 unless it is 0. A prediction takes it as `is_usually_set`.
    pub fn flag(array: u32, offset: i64, is_usually_set: bool) -> Load {
        let guess = Guess::Value(is_usually_set.into());
        Load { array, offset: offset.into(), min: 0, max: 1, saturates: false, guess }
    }

    /// What an element counts as.
    pub fn hold(&self, element: i64) -> i64 {
        match element < self.min {
            true if self.saturates => self.min,
            true => self.max,
            false => element.min(self.max),
        }
    }

    /// The element that is guessed at an offset. This is the [`Data`] of a prediction.
    pub fn guessed(&self, offset: i64) -> i64 {
        /// 2⁶⁴ over the golden ratio, whose multiples spread most evenly.
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        match self.guess {
            Guess::Value(value) => value,
            Guess::Ramp { first, last, len } => {
                let rise =
                    (i128::from(last) - i128::from(first)) * i128::from(offset.min(len).max(0));
                first.saturating_add((rise / i128::from(len - 1).max(1)) as i64)
            }
            Guess::Scattered => {
                let fraction = u128::from((offset as u64).wrapping_mul(GOLDEN));
                self.min
                    + ((fraction * u128::from(self.max.abs_diff(self.min))) >> u64::BITS) as i64
            }
        }
    }

    /// The same array and range, at another offset.
    pub fn at(&self, offset: Index) -> Index {
        Atom::Load(Box::new(Load { offset, ..*self })).into()
    }
}

impl Index {
    /// Every load, at any depth.
    pub fn loads(&self) -> Vec<&Load> {
        let mut all = Vec::new();
        self.visit(&mut |atom| {
            if let Atom::Load(load) = atom {
                all.push(&**load);
            }
        });
        all
    }

    /// Whether its value depends on data.
    pub fn is_data(&self) -> bool {
        !self.loads().is_empty()
    }

    /// The index after `f` has changed each load, inner ones first.
    pub fn edit_loads(&self, f: &mut impl FnMut(&mut Load)) -> Index {
        if !self.is_data() {
            return self.clone();
        }
        self.map_atoms(|atom| match atom {
            Atom::Var(var) => (*var).into(),
            Atom::Div(a, c) => a.edit_loads(f).div_floor(*c),
            Atom::Mod(a, c) => a.edit_loads(f).modulo(*c),
            Atom::Min(a, b) => a.edit_loads(f).lesser(b.edit_loads(f)),
            Atom::Max(a, b) => a.edit_loads(f).greater(b.edit_loads(f)),
            Atom::Load(load) => {
                let mut load = Load { offset: load.offset.edit_loads(f), ..**load };
                f(&mut load);
                load.into()
            }
        })
    }
}

impl From<Load> for Index {
    fn from(load: Load) -> Index {
        Atom::Load(Box::new(load)).into()
    }
}
