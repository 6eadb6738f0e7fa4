//! From an ONF to x86-64 machine code, with no compiler in between.
//!
//! 1. `share` finds the parts that one function can serve.
//! 2. `lower` turns each phase and each such function into the `ssa` form. It asks `x86::select` for
//!    the instructions of each operation, and those are numbered and hoisted as they are added.
//!    `x86::windows` then replaces the loads that a shuffle can stand for.
//! 3. `allocate` gives the values registers. The cost model reads the [`Code`] that comes of that.
//! 4. `x86::assemble` encodes it as a [`Program`].
//!
//! Nothing here decides a loop, a width or the order of a sum, and nothing here runs code.

mod allocate;
mod code;
mod instruction;
mod lower;
mod program;
mod share;
mod ssa;
mod x86;

use rhocast_onf::{Onf, Phase};

pub use code::{Code, Line, Node, Register};
pub use instruction::{
    Address, Bank, Base, Cause, Condition, Counted, Instruction, Operand, Touch,
};
pub use program::{ENTRY, InnerLoop, Program, Spills, Symbol};
pub use x86::{Isa, Opcode, Target, Unit};

/// The machine code of an ONF.
pub fn compile(onf: &Onf, isa: Isa) -> Program {
    let (sharing, none) = (share::share(onf), share::Calls::default());
    let phases = onf.phases.iter().map(|phase| code(onf, phase, &sharing.calls, isa.into()));
    let shared = sharing.functions.iter().map(|it| code(it, &it.phases[0], &none, isa.into()));
    Program::new(onf, &sharing, phases.chain(shared).collect(), isa)
}

/// The instructions of a phase, with shared parts written out where they are called.
pub fn instructions(onf: &Onf, phase: &Phase, target: Target) -> Code {
    code(onf, phase, &share::Calls::default(), target)
}

fn code(onf: &Onf, phase: &Phase, calls: &share::Calls, target: Target) -> Code {
    let mut function = lower::phase(onf, phase, calls, target);
    x86::slide_windows(&mut function, target);
    allocate::allocate(function, target)
}
