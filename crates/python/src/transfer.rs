//! Copies of an array whose shape grows with a run-time integer n. Kernels know only constant
//! strides, so they have it in the arena, with room for the greatest n.

use std::ptr;

use pyo3::prelude::*;
use rhocast_device::parallel;

/// Each thread copies at least this much, which takes as long as some ten forks.
const THREAD_BYTES: usize = 32 << 10;

/// a + b·n.
#[derive(Clone, Copy, FromPyObject)]
struct Linear(i64, i64);

#[derive(FromPyObject)]
pub struct Transfer {
    /// Among the addresses of a call.
    pub position: usize,
    /// In the arena.
    offset: usize,
    /// Those around the contiguous runs, outermost first: the length, and the stride in the arena.
    axes: Vec<(Linear, usize)>,
    /// The bytes of a run.
    run: Linear,
    /// Whether it goes into the arena.
    inwards: bool,
    threads: usize,
}

impl Linear {
    fn at(self, n: i64) -> usize {
        (self.0 + self.1 * n) as usize
    }
}

impl Transfer {
    /// # Safety
    /// Both must hold the array, in the shape that it has at this n, and may not overlap.
    pub unsafe fn run(&self, dense: *mut u8, arena: *mut u8, n: i64) {
        let runs: usize = self.axes.iter().map(|(length, _)| length.at(n)).product();
        let bytes = self.run.at(n);
        let workers = (runs * bytes / THREAD_BYTES).min(runs).clamp(1, self.threads);
        let [dense, arena] = [dense, arena].map(|start| start.expose_provenance());
        parallel(workers, &|worker| {
            for run in runs * worker / workers..runs * (worker + 1) / workers {
                let (mut padded, mut outer) = (arena + self.offset, run);
                for (length, stride) in self.axes.iter().rev() {
                    padded += outer % length.at(n) * stride;
                    outer /= length.at(n);
                }
                let ends =
                    [dense + run * bytes, padded].map(ptr::with_exposed_provenance_mut::<u8>);
                let [from, to] = if self.inwards { ends } else { [ends[1], ends[0]] };
                // SAFETY: the caller's promise covers each run, and no two workers have the same one.
                unsafe { ptr::copy_nonoverlapping(from, to, bytes) };
            }
        });
    }
}
