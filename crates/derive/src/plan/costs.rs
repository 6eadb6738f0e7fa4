//! The counts by which the choices of the lanes and of the register pack weigh their candidates, in one
//! table for each instruction set. They only rank candidates: times come from the model.

use rhocast_machine::Shape;

/// The costs of one instruction set. Counts are in cycles unless they say otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Costs {
    /// An element that is loaded or stored by itself, and moved to or from its lane.
    pub gather: f64,
    /// The same where its address needs a division, which is a multiplication and two shifts.
    pub dividing: f64,
    /// An element that is transposed in registers: its share of a load, the shuffles and a store.
    pub transpose: f64,
    /// A vector that is picked from its neighbours or interleaved with them: a shuffle and a blend for each.
    pub interleave: f64,
    /// A row of results that ends in a part of a vector.
    pub tail: f64,
    /// A vector that comes from L2, in issue slots. One from L1 takes one slot.
    pub l2_load: f64,
    /// What each load adds where the FMAs bind, in issue slots. It is small, and favours fewer loads.
    pub load: f64,
    /// The fraction of the cycles that a departure from the plainest choice must save, as the counts are no finer.
    pub change: f64,
    /// The departures of columns that do not lie along the lanes, since each is a stream of its own.
    pub aside: f64,
    /// The departures of rows along any but the most contiguous axis, which would cut the runs of a block short.
    pub rank: f64,
    /// The departures of rows that use little of each line of a broadcast operand, where others would use all.
    pub scatter: f64,
    /// The departures of each accumulator. Of two equal packs, the smaller leaves shorter tails and less code.
    pub accumulator: f64,
}

/// Masks have registers of their own, so a masked store costs little more than setting its mask.
const AVX512: Costs = Costs {
    gather: 2.0,
    dividing: 4.0,
    transpose: 0.8,
    interleave: 1.2,
    tail: 2.0,
    l2_load: 3.9,
    load: 1.0 / 32.0,
    change: 0.03,
    aside: 1.5,
    rank: 0.5,
    scatter: 4.0,
    accumulator: 1e-3,
};

/// A masked store is several operations, and on some cores takes a dozen cycles.
const AVX2: Costs = Costs { tail: 4.0, ..AVX512 };

/// NEON and SSE have no masks, so a tail is up to three stores. Four by four elements take only eight shuffles.
const NEON: Costs = Costs { tail: 3.0, transpose: 0.5, ..AVX512 };

impl Costs {
    /// The table of the instruction set that has vectors of this width.
    pub fn of(shape: &Shape) -> Costs {
        match shape.vector_bytes {
            64.. => AVX512,
            32.. => AVX2,
            _ => NEON,
        }
    }
}
