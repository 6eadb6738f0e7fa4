//! The loops for AVX2 and AVX-512, which the back end's encoder writes when they are first wanted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ptr::null;

use rhocast_codegen::Format::{ScalarF32, VectorF32};
use rhocast_codegen::{Isa, TimedLoop, Unit};
use rhocast_device::Executable;

use super::{
    Access, CHAIN, CONFLICTING_ROW_BYTES, Filler, LINE_BYTES, Op, Pass, ROW_BYTES, SHORT_LOOPS,
    SPARSE_INSTRUCTIONS,
};

/// Instructions in a round of most loops.
const ROUND: usize = 48;
/// Registers that take results in turn: enough to hide an FMA's latency on every port.
const RESULTS: usize = 12;
/// The bytes that a pass covers in an iteration, shared among its parts.
const STEP_BYTES: usize = 256;
const PAGE_BYTES: usize = 4096;
/// A vector that starts this far into a line ends in the next.
const SPLIT_OFFSET: usize = 44;

/// What the in-core loops load and store. As f32 and as f64 it is an ordinary number with a full
/// mantissa, so that no divider finishes early. It goes on for one line of the next page.
#[repr(align(4096))]
struct Page([f32; (PAGE_BYTES + LINE_BYTES) / 4]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Wanted {
    Op(Op),
    Pass(Pass, usize),
}

struct Routine {
    code: Executable,
    /// The bytes of memory that it needs, and the operations or bytes of one round.
    reach: usize,
    units: usize,
}

thread_local! {
    static ROUTINES: RefCell<BTreeMap<Wanted, Option<Routine>>> = const { RefCell::new(BTreeMap::new()) };
    static PAGE: RefCell<Box<Page>> = RefCell::new(Box::new(Page([1.234_567_8; _])));
}

/// `None` on other processors, and where the system forbids new code.
pub(super) fn run(op: Op, rounds: u64) -> Option<u64> {
    PAGE.with_borrow_mut(|page| call(Wanted::Op(op), bytemuck::cast_slice_mut(&mut page.0), rounds))
}

/// The same for a pass.
pub(super) fn pass(kind: Pass, bytes: &mut [u8], times: usize) -> Option<usize> {
    let wanted =
        (bytes.len() >= CONFLICTING_ROW_BYTES).then_some(Wanted::Pass(kind, bytes.len()))?;
    call(wanted, bytes, times as u64).map(|all| all as usize)
}

fn call(wanted: Wanted, memory: &mut [u8], rounds: u64) -> Option<u64> {
    ROUTINES.with_borrow_mut(|known| {
        let write = || Routine::write(Isa::of_host()?, wanted);
        Some(known.entry(wanted).or_insert_with(write).as_ref()?.call(memory, rounds))
    })
}

impl Routine {
    /// `None` if this processor lacks the instructions, or the system forbids new code.
    fn write(isa: Isa, wanted: Wanted) -> Option<Routine> {
        let (isa, mut units) = (Isa::of_host().filter(|host| isa <= *host).map(|_| isa)?, 0);
        let (bytes, reach) = TimedLoop::write(isa, |it| {
            units = match wanted {
                Wanted::Op(op) => in_core(it, op),
                Wanted::Pass(kind, bytes) => sweep(it, kind, bytes),
            }
        });
        Some(Routine { code: Executable::new(&bytes, 0).ok()?, reach, units })
    }

    /// Runs some rounds, and gives their operations or bytes.
    fn call(&self, memory: &mut [u8], rounds: u64) -> u64 {
        let rounds = rounds.clamp(1, i32::MAX as u64);
        assert!(self.reach <= memory.len() && memory.as_ptr().addr().is_multiple_of(LINE_BYTES));
        // SAFETY: it was written for this processor, and touches only its `reach` of the aligned memory.
        unsafe { self.code.entry()(0, rounds as i32, null(), null(), memory.as_mut_ptr().cast()) };
        rounds * self.units as u64
    }
}

/// Instructions of which any core can run as many as its front end delivers. They are as long as those of
/// derived code, since a cache of decoded instructions holds only so many for each line of code.
fn varied(it: &mut TimedLoop, count: usize) {
    for at in 0..count {
        match at % 4 {
            0 => it.load(ScalarF32, 0, PAGE_BYTES / 2 + 4 * at),
            1 => it.compute(Unit::Integer, ScalarF32, (at / 4) as u8, None),
            2 => it.compute(Unit::Logic, ScalarF32, 1, None),
            _ => it.zero(2),
        }
    }
}

/// Writes one round, and gives its operations.
fn in_core(it: &mut TimedLoop, op: Op) -> usize {
    let mut each = |write: &dyn Fn(&mut TimedLoop, usize)| {
        (0..ROUND).for_each(|at| write(it, at % RESULTS));
        ROUND
    };
    match op {
        Op::Cycle => each(&|it, _| it.compute(Unit::Integer, ScalarF32, 0, Some(0))),
        Op::Free(unit, format) => each(&|it, to| it.compute(unit, format, to as u8, None)),
        Op::Chain(Unit::Store) => each(&|it, _| {
            it.store(VectorF32, 0, 0);
            it.load(VectorF32, 0, 0);
        }),
        Op::Chain(unit) => {
            each(&|it, _| it.compute(unit, VectorF32, 0, (unit != Unit::Fma).then_some(0)))
        }
        Op::Mix(units, format) => {
            let all =
                units.into_iter().flat_map(|(unit, count)| std::iter::repeat_n(unit, count.into()));
            let mut sums = (0..RESULTS as u8).cycle();
            for unit in all.cycle().take(3 * ROUND) {
                let to = if unit == Unit::Fma { sums.next() } else { None };
                it.compute(unit, format, to.unwrap_or(RESULTS as u8), None);
            }
            3 * ROUND
        }
        Op::Access(unit, access) => each(&|it, at| {
            let (format, offset) = match access {
                Access::Masked => return it.masked(unit, at as u8, LINE_BYTES * at),
                Access::Vector => (VectorF32, LINE_BYTES * at),
                Access::Scalar => {
                    (ScalarF32, if unit == Unit::Load { LINE_BYTES + 4 } else { 4 } * at)
                }
                Access::Split => (VectorF32, 3 * LINE_BYTES * at + SPLIT_OFFSET),
                Access::Paged => (VectorF32, PAGE_BYTES - LINE_BYTES + SPLIT_OFFSET),
            };
            if unit == Unit::Load {
                it.load(format, 0, offset)
            } else {
                it.store(format, offset, 0)
            }
        }),
        Op::LoadStore => each(&|it, at| {
            (0..2).for_each(|next| it.load(VectorF32, 0, LINE_BYTES * (at + next)));
            it.store(VectorF32, PAGE_BYTES / 2 + LINE_BYTES * at, 1);
        }),
        Op::Tile(stores) => {
            it.repeat(RESULTS, 0, |it| {
                for at in 0..ROUND {
                    if at % 3 != 2 {
                        it.load(VectorF32, RESULTS as u8, LINE_BYTES * (at % RESULTS));
                    }
                    it.compute(Unit::Fma, VectorF32, (at % RESULTS) as u8, Some(RESULTS as u8));
                }
            });
            (0..stores).for_each(|at| {
                it.store(VectorF32, PAGE_BYTES / 2 + LINE_BYTES * usize::from(at), at)
            });
            1
        }
        Op::Issue => {
            varied(it, 4 * ROUND - 1);
            4 * ROUND
        }
        Op::Loop(trips) => {
            it.repeat(trips.into(), 0, |it| varied(it, 3));
            1
        }
        Op::ShortLoops => {
            SHORT_LOOPS
                .into_iter()
                .for_each(|length| it.repeat(ROUND / 4, 0, |it| varied(it, length - 1)));
            ROUND / 4 * SHORT_LOOPS.len()
        }
        Op::RandomBranch => {
            it.random_branches(ROUND / 2);
            ROUND / 2
        }
        Op::Chains(filler) => {
            it.zero(0);
            for at in 0..CHAIN {
                it.compute(Unit::Fma, VectorF32, 0, None);
                match filler {
                    Filler::None => {}
                    Filler::Idle => it.idle(Filler::IDLE),
                    Filler::Store => it.store(VectorF32, LINE_BYTES * (at % RESULTS), 1),
                }
            }
            CHAIN
        }
    }
}

/// Writes one pass over so many bytes, and gives those that it covers.
fn sweep(it: &mut TimedLoop, kind: Pass, bytes: usize) -> usize {
    let row = match kind {
        Pass::Strided | Pass::Sparse => Some(ROW_BYTES),
        Pass::Conflicting | Pass::ConflictingStores => Some(CONFLICTING_ROW_BYTES),
        _ => None,
    };
    if let Some(row) = row {
        it.repeat(row / LINE_BYTES, LINE_BYTES, |it| {
            it.repeat(bytes / row, row, |it| {
                if kind == Pass::ConflictingStores {
                    it.store(ScalarF32, 0, 0)
                } else {
                    it.load(ScalarF32, 0, 0)
                }
                it.idle(if kind == Pass::Sparse { SPARSE_INSTRUCTIONS - 3 } else { 0 });
            })
        });
        return bytes / row * row;
    }
    let parts = match kind {
        Pass::Streams => 4,
        Pass::Many => 16,
        Pass::Copy | Pass::NontemporalCopy => 2,
        _ => 1,
    };
    let (step, vector) = ((STEP_BYTES / parts).max(LINE_BYTES), it.bytes(VectorF32));
    // Many parts start in different sets.
    let part = if kind == Pass::Many {
        (bytes / parts).saturating_sub(5 * LINE_BYTES).max(step)
    } else {
        bytes / parts
    };
    // Its last loads reach into the step after theirs.
    let steps = part / step - usize::from(kind == Pass::Contested);
    it.repeat(steps, step, |it| {
        for at in (0..step).step_by(vector) {
            if kind == Pass::Nontemporal {
                it.store_nontemporal(at, 0);
                continue;
            }
            it.load(VectorF32, 0, at);
            match kind {
                Pass::Streams | Pass::Many => {
                    (1..parts).for_each(|next| it.load(VectorF32, 0, next * part + at))
                }
                Pass::Update | Pass::Copy => it.store(VectorF32, (parts - 1) * part + at, 0),
                Pass::NontemporalCopy => it.store_nontemporal(part + at, 0),
                Pass::Contested => (1..3).for_each(|next| it.load(VectorF32, 0, at + 4 * next)),
                Pass::Busy(times) => (0..times).for_each(|_| it.multiply_by_nan(1, 0)),
                _ => {}
            }
        }
    });
    parts * steps * step
}

#[cfg(test)]
mod tests {
    use rhocast_codegen::Format::{ScalarF64, VectorF64};
    use rhocast_device::Buffer;

    use super::*;

    /// A probe meets only the widest instructions of its processor, so this runs the others too.
    #[test]
    fn every_loop_runs_in_each_instruction_set_and_keeps_to_its_reach() {
        use Unit::*;
        let vector =
            [Fma, Multiply, Add, Extreme, Compare, Logic, Shift, Shuffle, Permute, Lookup, Divide];
        let mut ops = vec![Op::Cycle, Op::Issue, Op::Loop(3), Op::ShortLoops, Op::RandomBranch];
        ops.extend([Op::Tile(12), Op::LoadStore, Op::Chain(Store), Op::Free(Integer, ScalarF32)]);
        ops.extend([Filler::None, Filler::Idle, Filler::Store].map(Op::Chains));
        ops.extend(vector.iter().flat_map(|unit| [Op::Chain(*unit), Op::Free(*unit, VectorF32)]));
        for format in [VectorF32, VectorF64, ScalarF32, ScalarF64] {
            ops.extend([Fma, Add, Divide, Root].map(|unit| Op::Free(unit, format)));
        }
        for how in [Access::Vector, Access::Scalar, Access::Masked, Access::Split, Access::Paged] {
            ops.extend([Load, Store].map(|unit| Op::Access(unit, how)));
        }
        let reads = [Pass::Read, Pass::Streams, Pass::Many, Pass::Strided, Pass::Sparse];
        let others = [Pass::Conflicting, Pass::Busy(8), Pass::Contested];
        let writes = [
            Pass::ConflictingStores,
            Pass::Update,
            Pass::Copy,
            Pass::Nontemporal,
            Pass::NontemporalCopy,
        ];
        let bytes = 4 * PAGE_BYTES;
        let passes = [&reads[..], &others, &writes].concat();
        let all = ops.into_iter().map(Wanted::Op);
        let before: Vec<u8> = (0..2 * bytes).map(|n| (n % 251) as u8).collect();
        for wanted in all.chain(passes.into_iter().map(|kind| Wanted::Pass(kind, bytes))) {
            for isa in [Isa::Avx2, Isa::Avx512].into_iter().filter(|it| Some(*it) <= Isa::of_host())
            {
                let routine = Routine::write(isa, wanted).unwrap();
                let mut memory = Buffer::copy_of(&before).unwrap();
                let most =
                    if matches!(wanted, Wanted::Op(_)) { PAGE_BYTES + LINE_BYTES } else { bytes };
                assert!(routine.call(&mut memory[..most], 2) > 0);
                assert!(memory[routine.reach..] == before[routine.reach..], "{isa:?} {wanted:?}");
            }
        }
    }
}
