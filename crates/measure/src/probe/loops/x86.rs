//! The FMAs of AVX2 and AVX-512 for a system that forbids new code. Compiled loops would be narrower.

use std::arch::asm;

use rhocast_codegen::{Format, Isa, Unit};

use super::Op;

/// The FMAs in one round.
const FMAS: u64 = 48;

/// Rounds of FMAs on registers with the prefix `$v`. `\r` is each of 0 to 11.
macro_rules! fmas {
    ($v:literal, $sum:literal, $rounds:expr) => {
        // SAFETY: `run` has seen that the instructions exist. They touch no memory, and only registers
        // that a call may change.
        unsafe {
            asm!(
                "vzeroall",
                "2:",
                ".rept 4",
                ".irp r,0,1,2,3,4,5,6,7,8,9,10,11",
                concat!("vfmadd231ps ", $v, $sum, ", ", $v, "12, ", $v, "13"),
                ".endr",
                ".endr",
                "dec rsi",
                "jnz 2b",
                "vzeroupper",
                inout("rsi") $rounds => _,
                clobber_abi("sysv64"),
                options(nomem, nostack),
            )
        }
    };
}

pub(super) fn run(op: Op, rounds: u64) -> Option<u64> {
    use Format::{VectorF32, VectorF64};
    match (op, Isa::of_host().filter(|_| rounds > 0)?) {
        (Op::Free(Unit::Fma, VectorF32 | VectorF64), Isa::Avx2) => fmas!("ymm", r"\r", rounds),
        (Op::Free(Unit::Fma, VectorF32 | VectorF64), Isa::Avx512) => fmas!("zmm", r"\r", rounds),
        (Op::Chain(Unit::Fma), _) => fmas!("xmm", "0", rounds),
        _ => return None,
    }
    Some(rounds * FMAS)
}
