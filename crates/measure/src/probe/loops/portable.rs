//! The loops for any processor. They cover what a shape needs, and rely on the optimizer to turn
//! arrays of 16 bytes into vectors.

use std::arch::asm;
use std::hint::black_box;

use super::{CONFLICTING_ROW_BYTES, LINE_BYTES, Op, Pass, ROW_BYTES};

/// Operations of a chain in one round.
const LINKS: u64 = 48;
/// Accumulators that hide an FMA's latency on every port, and still fit in the registers.
const CHAINS: usize = if cfg!(target_arch = "x86_64") { 12 } else { 24 };

/// `x·y + z` in one instruction if there is one. Elsewhere `mul_add` would call the library.
macro_rules! fma {
    ($x:expr, $y:expr, $z:expr) => {
        if cfg!(target_arch = "aarch64") { $x.mul_add($y, $z) } else { $x * $y + $z }
    };
}

macro_rules! chains {
    ($float:ty, $lanes:expr, $chains:expr, $rounds:expr) => {{
        let (scale, term): ($float, $float) = black_box((0.5, 1.0));
        let mut sums = black_box([1.0 as $float; $lanes * $chains]);
        for _ in 0..$rounds * LINKS / $chains as u64 {
            sums.iter_mut().for_each(|sum| *sum = fma!(*sum, scale, term));
        }
        black_box(sums);
    }};
}

pub(super) fn run(op: Op, rounds: u64) -> Option<u64> {
    match op {
        Op::Cycle => {
            let (mut sum, step) = black_box((0usize, 3usize));
            for _ in 0..rounds {
                for _ in 0..LINKS {
                    sum = sum.wrapping_add(step);
                    // SAFETY: it is a comment. It only keeps the optimizer from joining the sums.
                    unsafe { asm!("/* {0} */", inout(reg) sum, options(nomem, nostack)) };
                }
            }
        }
        Op::FMA_F32 => chains!(f32, 4, CHAINS, rounds),
        Op::FMA_F64 => chains!(f64, 2, CHAINS, rounds),
        Op::FMA_CHAIN => chains!(f32, 1, 1, rounds),
        _ => return None,
    }
    Some(rounds * LINKS)
}

pub(super) fn pass(kind: Pass, bytes: &mut [u8]) -> Option<usize> {
    let join = |mut all: [u8; LINE_BYTES], line: &[u8; LINE_BYTES]| {
        all.iter_mut().zip(line).for_each(|(all, byte)| *all |= byte);
        all
    };
    let lines = bytes.as_chunks_mut::<LINE_BYTES>().0;
    let zeros = black_box([0; LINE_BYTES]);
    match kind {
        Pass::Read => _ = black_box(lines.iter().fold(zeros, join)),
        Pass::Streams => {
            let quarter = lines.len() / 4;
            let row = |n| (0..4).map(move |part| part * quarter + n);
            black_box((0..quarter).flat_map(row).map(|at| &lines[at]).fold(zeros, join));
        }
        Pass::Update => lines.iter_mut().for_each(|line| *line = join(zeros, line)),
        Pass::Copy => {
            let (from, to) = lines.split_at_mut(lines.len() / 2);
            to.iter_mut().zip(from).for_each(|(to, from)| *to = join(zeros, from));
        }
        Pass::Strided => return Some(strided::<ROW_BYTES>(bytes)),
        Pass::Conflicting => return Some(strided::<CONFLICTING_ROW_BYTES>(bytes)),
        _ => return None,
    }
    Some(bytes.len())
}

/// The columns of lines in rows of this length, in order, as a kernel would walk them.
fn columns(row_bytes: usize) -> impl Iterator<Item = usize> {
    (0..row_bytes).step_by(LINE_BYTES)
}

/// Reads one byte of each line, and returns the bytes of those lines.
fn strided<const ROW_BYTES: usize>(bytes: &[u8]) -> usize {
    let rows = bytes.as_chunks::<ROW_BYTES>().0;
    for column in columns(ROW_BYTES) {
        black_box(rows.iter().fold(0, |all, row| all | row[column]));
    }
    rows.len() * ROW_BYTES
}
