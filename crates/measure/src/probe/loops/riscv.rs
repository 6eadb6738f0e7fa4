//! The FMAs of RISC-V's V, which Rust's own target for it never uses.

use std::arch::asm;

use super::Op;

/// The FMAs in one round. A chain has as many as the independent accumulators.
const FMAS: u64 = 16;

/// Rounds of FMAs on whole registers, at LMUL 1. `\r` is each of v8 to v23.
macro_rules! fmas {
    ($element:literal, $sum:literal, $rounds:expr) => {
        // SAFETY: `run` has seen that there is V. It touches no memory, and only registers that a
        // call may change.
        unsafe {
            asm!(
                ".option push",
                ".option arch, +v",
                concat!("vsetvli t0, zero, ", $element, ", m8, ta, ma"),
                "vmv.v.i v0, 0; vmv.v.i v8, 0; vmv.v.i v16, 0",
                concat!("vsetvli t0, zero, ", $element, ", m1, ta, ma"),
                "2:",
                ".irp r, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23",
                concat!("vfmacc.vv ", $sum, ", v0, v1"),
                ".endr",
                "addi a0, a0, -1",
                "bnez a0, 2b",
                ".option pop",
                inout("a0") $rounds => _,
                clobber_abi("C"),
                options(nomem, nostack),
            )
        }
    };
}

pub(super) fn run(op: Op, rounds: u64) -> Option<u64> {
    match op {
        _ if rounds == 0 || rhocast_device::host::isa().name != "rvv" => return None,
        Op::FMA_F32 => fmas!("e32", r"v\r", rounds),
        Op::FMA_F64 => fmas!("e64", r"v\r", rounds),
        Op::FMA_CHAIN => fmas!("e32", "v8", rounds),
        _ => return None,
    }
    Some(rounds * FMAS)
}
