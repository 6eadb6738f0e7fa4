//! Coalescing: what one access shares among the threads of a block, and among blocks.

use rhocast_algebra::{Index, Var};
use rhocast_onf::grid::Launch;

/// The least that is moved between L2 and a core.
const SECTOR_BYTES: i64 = 32;
/// The most threads, and the most blocks, whose offsets are worked out.
const MOST_TRIED: i64 = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Coalescing {
    /// A thread's share of the distinct bytes of its block, of its warp, and of its warp's sectors.
    pub distinct: f64,
    pub in_warp: f64,
    pub sectors: f64,
    /// The fraction of the blocks of a wave that touch elements of their own.
    pub apart: f64,
}

/// An access in a launch, with the named indices that it needs, in order.
pub(super) struct Site<'a> {
    pub launch: &'a Launch,
    pub names: Vec<(Var, &'a Index)>,
    pub offset: &'a Index,
    /// The bytes of an element, and of all that a thread touches.
    pub element: i64,
    pub width: i64,
}

impl Site<'_> {
    /// Over a warp, over so many threads, and over the blocks of a wave.
    pub fn coalescing(&self, values: &[i64], [lanes, threads, wave]: [i64; 3]) -> Coalescing {
        let (launch, mut values) = (self.launch, values.to_vec());
        let threads = self.offsets(launch.thread, launch.threads.min(threads), &mut values);
        values[launch.thread.0 as usize] = 0;
        let blocks = self.offsets(launch.block, launch.blocks.min(wave), &mut values);
        let warp = &threads[..threads.len().min(lanes as usize)];
        Coalescing {
            distinct: distinct(&threads, 1) * self.width as f64,
            in_warp: distinct(warp, 1) * self.width as f64,
            sectors: distinct(warp, SECTOR_BYTES) * SECTOR_BYTES as f64,
            apart: distinct(&blocks, 1),
        }
    }

    /// The first byte for each of the first values of a variable.
    fn offsets(&self, var: Var, count: i64, values: &mut [i64]) -> Vec<i64> {
        let at = |value| {
            values[var.0 as usize] = value;
            self.names
                .iter()
                .for_each(|(name, index)| values[name.0 as usize] = index.eval(values));
            self.offset.eval(values).wrapping_mul(self.element)
        };
        (0..count.min(MOST_TRIED)).map(at).collect()
    }
}

/// The units of so many bytes that some offsets fall in, for each offset.
fn distinct(offsets: &[i64], unit: i64) -> f64 {
    let mut units: Vec<i64> = offsets.iter().map(|offset| offset.div_euclid(unit)).collect();
    units.sort_unstable();
    units.dedup();
    units.len() as f64 / offsets.len() as f64
}
