//! From an ONF to x86-64 machine code, with no compiler in between.
//!
//! 1. `share` finds the parts that one function can serve.
//! 2. `lower` turns each phase and each such function into the `ssa` form. It asks `x86::select` for
//!    the instructions of each operation, and those are numbered and hoisted as they are added.
//!    Two passes follow: `x86::windows` replaces the loads that a shuffle can stand for, and
//!    `ssa::prefetches` spreads the prefetches.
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

use rhocast_onf::Onf;

pub use code::{Code, Line, Node, Register};
pub use instruction::{
    Address, Bank, Base, Cause, Condition, Counted, Instruction, Operand, Touch,
};
pub use program::{ENTRY, InnerLoop, Program, Spills, Symbol};
pub use x86::{Format, Isa, Opcode, Target, TimedLoop, Unit};

/// The machine code of an ONF, whose phases are those of its [flattened](Onf::flattened) form.
pub fn compile(onf: &Onf, isa: Isa) -> Program {
    let onf = &*onf.flattened();
    let sharing = share::share(onf);
    let shared = sharing.functions.iter().flat_map(|function| instructions(function, isa.into()));
    let functions = code(onf, &sharing.calls, isa.into()).chain(shared).collect();
    Program::new(onf, &sharing, functions, isa)
}

/// The instructions of each phase of an ONF that has no forks, with shared parts written out where they are called.
pub fn instructions(onf: &Onf, target: Target) -> impl Iterator<Item = Code> {
    static NONE: share::Calls = share::Calls::new();
    code(onf, &NONE, target)
}

fn code<'a>(onf: &'a Onf, calls: &'a share::Calls, target: Target) -> impl Iterator<Item = Code> {
    lower::phases(onf, calls, target).map(move |mut function| {
        x86::slide_windows(&mut function, target);
        ssa::spread_prefetches(&mut function);
        allocate::allocate(function, target)
    })
}
