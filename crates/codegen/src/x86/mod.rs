//! All that knows x86-64: which instructions compute what (`select`), what each can take as operands
//! (`opcode`), and their bytes and text. Another instruction set would be a module beside this one.

mod assemble;
mod encode;
mod listing;
mod opcode;
mod select;
mod timed;
mod windows;

use iced_x86::Mnemonic::*;

pub(crate) use assemble::{Layout, assemble};
pub(crate) use listing::{file, lines};
pub use opcode::Unit;
pub(crate) use opcode::{choose_tied, foldable, is_plain_load, move_to_memory_place};
pub(crate) use select::{Select, Site, Source, Stream};
pub use timed::{Format, TimedLoop};
pub(crate) use windows::slide_windows;

use crate::code::Register;
use crate::instruction::{Address, Bank, Instruction, Operand};
use crate::ssa::{Type, Value};

/// What an instruction does. Some stand for short sequences: `Cmovg` and `Cmovl` for the lesser and
/// the greater of two integers, `Cmova` for the lesser without their signs, `Mulx` for the high half of
/// their unsigned product, `Idiv` for their quotient, and `Call` for a call with its arguments.
/// `Lea` may be encoded as `Add`, so it may change the flags.
pub type Opcode = iced_x86::Mnemonic;

/// The bytes of the widest register.
pub(crate) const WIDEST_BYTES: u16 = 64;
/// The bytes of the narrowest vector register. Most shuffles stay within such a piece.
const PIECE_BYTES: u16 = 16;
/// The numbers of the registers in which a function gets its worker, arrays, integers and scratch:
/// rsi, rdx, rcx and r8, as `rhocast_phase` does.
pub(crate) const PARAMETERS: [u8; 4] = [6, 2, 1, 8];
const STACK_POINTER: u8 = 4;

/// An instruction set that code can be made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// AVX2, with FMA, F16C and BMI2.
    Avx2,
    /// That, and AVX-512 F, VL, BW and DQ.
    Avx512,
}

impl Isa {
    /// The best that this processor and its operating system have, if they have either.
    pub fn of_host() -> Option<Isa> {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2") {
                let all =
                    has!("avx512f") && has!("avx512vl") && has!("avx512bw") && has!("avx512dq");
                return Some(if all { Isa::Avx512 } else { Isa::Avx2 });
            }
        }
        None
    }

    /// The least that has so many vector registers of so many bytes, or else the best.
    pub fn with(vector_bytes: i64, registers: i64) -> Isa {
        if vector_bytes <= 32 && registers <= 16 { Isa::Avx2 } else { Isa::Avx512 }
    }

    /// That for a machine with these vectors, or `None` if the machine names another instruction set.
    pub fn of_machine(name: Option<&str>, vector_bytes: i64, registers: i64) -> Option<Isa> {
        matches!(name, None | Some("avx2" | "avx512")).then(|| Isa::with(vector_bytes, registers))
    }

    /// As its makers write it.
    pub fn name(self) -> &'static str {
        ["AVX2", "AVX-512"][self as usize]
    }
}

/// The registers that instructions are selected for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) vector_bytes: u16,
    pub(crate) vector_registers: u8,
    /// Whether it has mask registers, and with them the rest of AVX-512.
    pub(crate) masks: bool,
}

impl From<Isa> for Target {
    fn from(isa: Isa) -> Target {
        match isa {
            Isa::Avx2 => Target { vector_bytes: 32, vector_registers: 16, masks: false },
            Isa::Avx512 => Target { vector_bytes: 64, vector_registers: 32, masks: true },
        }
    }
}

impl Target {
    /// That by which a machine is priced. For one that has no [`Isa`], the nearest instructions of
    /// x86-64 stand in, on its own registers.
    pub fn of_machine(name: Option<&str>, vector_bytes: i64, registers: i64) -> Target {
        let isa = Isa::of_machine(name, vector_bytes, registers);
        if let Some(isa) = isa.filter(|_| vector_bytes <= WIDEST_BYTES.into()) {
            return isa.into();
        }
        Target {
            vector_bytes: (vector_bytes as u16).max(PIECE_BYTES),
            vector_registers: registers.clamp(8, 32) as u8,
            masks: vector_bytes >= WIDEST_BYTES.into(),
        }
    }

    /// The registers that values can have.
    pub(crate) fn registers(self, bank: Bank) -> impl Iterator<Item = Register> + Clone {
        // k0 cannot be a mask.
        let numbers = [0..16, 0..self.vector_registers, 1..8][bank as usize].clone();
        let numbers =
            numbers.filter(move |number| (bank, *number) != (Bank::General, STACK_POINTER));
        numbers.map(move |number| Register { bank, number })
    }

    pub(crate) fn widest(self, bank: Bank) -> Type {
        // A mask has a bit for each lane of f32.
        let bytes = [8, self.vector_bytes, (self.vector_bytes / 32).max(2)][bank as usize];
        Type { bank, bytes }
    }

    /// Whether `user` can do a load that broadcasts as part of itself.
    pub(crate) fn folds_broadcast(
        self,
        load: &Instruction<Value>,
        user: &Instruction<Value>,
    ) -> bool {
        let element = opcode::broadcast_bytes(user.opcode);
        self.masks
            && matches!(load.opcode, Vbroadcastss | Vbroadcastsd | Vmovddup)
            && load.memory().is_some_and(|(_, bytes)| Some(bytes) == element)
    }
}

/// The instruction that moves a whole value of a type.
fn mover(ty: Type) -> Opcode {
    [Mov, Vmovups, Kmovw][ty.bank as usize]
}

pub(crate) fn copy(to: Register, from: Register, ty: Type) -> Instruction<Register> {
    Instruction::new(mover(ty), &[Operand::Value(from, ty.bytes)]).writing(to, ty.bytes)
}

pub(crate) fn load(to: Register, from: Address<Register>, ty: Type) -> Instruction<Register> {
    Instruction::new(mover(ty), &[Operand::Memory(from, ty.bytes)]).writing(to, ty.bytes)
}

pub(crate) fn store(to: Address<Register>, from: Register, ty: Type) -> Instruction<Register> {
    Instruction::new(mover(ty), &[Operand::Memory(to, ty.bytes), Operand::Value(from, ty.bytes)])
}

/// An instruction that makes a constant without a load, and leaves the flags alone, if there is one.
pub(crate) fn make(to: Register, bytes: &[u8]) -> Option<Instruction<Register>> {
    let (opcode, operands, size) = match to.bank {
        Bank::General => {
            (Mov, vec![Operand::Immediate(i64::from_le_bytes(bytes.try_into().ok()?))], 8)
        }
        Bank::Vector if bytes.iter().all(|byte| *byte == 0) => (Vxorps, Vec::new(), PIECE_BYTES),
        _ => return None,
    };
    Some(Instruction::new(opcode, &operands).writing(to, size))
}

pub(crate) fn compare<V: Copy>(left: V, right: Operand<V>) -> Instruction<V> {
    Instruction::new(Cmp, &[Operand::Value(left, 8), right])
}
