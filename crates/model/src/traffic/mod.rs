//! Traffic into each cache, from footprints and reuse distances.
//!
//! Every touch of a line is the first in a call, or else a reuse that one construct carries: a loop,
//! from one iteration to a later one, or a sequence, from one statement to a later one. The first
//! touches are reuses too, carried from one warm call to the next. What a construct carries is what its
//! parts touch, less the footprint of the whole. It misses a cache if what is touched meanwhile
//! overfills the line's set. In a cold call, the first touches of the arguments miss every cache.
//!
//! Known gaps: a prefetch is taken to bring only what is used, and to evict nothing. A last cache that
//! keeps a line only when it is used again, or keeps fewer lines that were written, is not modelled.

mod footprint;
mod level;
mod occupancy;
mod reference;
mod region;

pub(crate) use footprint::{Item, Kind, Ledger, Misses, Place, Reused, Sweep};
pub(crate) use level::Level;
pub(crate) use reference::{Counter, Reference, Touch};
