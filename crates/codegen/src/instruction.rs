//! One instruction, over SSA values before registers are allocated and over registers after.

use rhocast_algebra::{Index, Var};
use rhocast_onf::BufferId;
use smallvec::SmallVec;

use crate::x86::Opcode;

/// A set of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bank {
    /// For integers and addresses.
    General,
    /// For floats, one or many. Without mask registers, masks are here too.
    Vector,
    /// For masks of one bit a lane.
    Mask,
}

impl Bank {
    pub(crate) const ALL: [Bank; 3] = [Bank::General, Bank::Vector, Bank::Mask];
}

/// An instruction over values or registers `V`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction<V> {
    /// What it does.
    pub opcode: Opcode,
    /// What it writes, and how many bytes of that.
    pub result: Option<(V, u16)>,
    /// What it reads, in Intel's order. A store starts with its address.
    pub operands: SmallVec<[Operand<V>; 4]>,
    /// Whether the result takes the register of the first operand.
    pub tied: bool,
    /// The lanes that it works on. The others keep the tied operand, or else become zero.
    pub mask: Option<V>,
    /// The elements that its memory operand stands for, as a position in its function's `touches`.
    pub touch: Option<u32>,
}

/// What an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand<V> {
    /// So many bytes from the start of a value or register.
    Value(V, u16),
    /// A number in the instruction.
    Immediate(i64),
    /// So many bytes in memory.
    Memory(Address<V>, u16),
    /// One element of so many bytes in memory, in every lane.
    Broadcast(Address<V>, u16),
}

/// base + index × scale + displacement, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the formula says it")]
pub struct Address<V> {
    pub base: Base<V>,
    pub index: Option<(V, u8)>,
    pub displacement: i32,
}

/// What an address counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base<V> {
    /// A pointer.
    Value(V),
    /// The function's own bytes on the stack.
    Frame,
    /// The stack slot of a spilled value, by its position in the function's `slots`.
    Slot(u32),
    /// A constant, by its position in the function's `constants`.
    Constant(u32),
}

/// Consecutive elements of one of the ONF's buffers.
#[derive(Clone, Debug, PartialEq)]
pub struct Touch {
    /// The buffer.
    pub buffer: BufferId,
    /// The first element.
    pub offset: Index,
    /// How many there are.
    pub count: i64,
}

/// The serial loop of the ONF that a loop of instructions stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Counted {
    /// The counter.
    pub var: Var,
    /// Its first value.
    pub start: Index,
    /// One past its last value.
    pub stop: Index,
    /// Whether no other serial loop is inside.
    pub innermost: bool,
}

/// Why code branches.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A statement of the ONF takes the first arm if none of these is negative.
    Statement(Vec<Index>),
    /// So does a guard inside an expression.
    Guard(Vec<Index>),
    /// The first arm is a loop, which may have no iterations.
    Entry,
    /// The first arm seldom runs.
    Rare,
}

/// How the operands of a signed comparison must stand for a branch's first arm to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Condition {
    Less,
    NotLess,
    Equal,
    NotEqual,
}

impl Condition {
    pub(crate) fn negated(self) -> Condition {
        use Condition::*;
        [NotLess, Less, NotEqual, Equal][self as usize]
    }
}

impl<V: Copy> Instruction<V> {
    pub(crate) fn new(opcode: Opcode, operands: &[Operand<V>]) -> Self {
        let operands = operands.into();
        Instruction { opcode, result: None, operands, tied: false, mask: None, touch: None }
    }

    pub(crate) fn writing(self, result: V, bytes: u16) -> Self {
        Instruction { result: Some((result, bytes)), ..self }
    }

    pub(crate) fn tied(self) -> Self {
        Instruction { tied: true, ..self }
    }

    pub(crate) fn under(self, mask: V) -> Self {
        Instruction { mask: Some(mask), ..self }
    }

    /// Its operand in memory, with the bytes there.
    pub fn memory(&self) -> Option<(Address<V>, u16)> {
        self.operands.iter().find_map(|operand| match *operand {
            Operand::Memory(address, bytes) | Operand::Broadcast(address, bytes) => {
                Some((address, bytes))
            }
            _ => None,
        })
    }

    /// The stack slot that it reads or writes.
    pub(crate) fn slot(&self) -> Option<u32> {
        match self.memory()?.0.base {
            Base::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    /// The values or registers that it computes with, which leaves out those of its address.
    pub fn sources(&self) -> impl Iterator<Item = V> {
        self.operands.iter().filter_map(|operand| operand.value()).chain(self.mask)
    }

    /// All the values or registers that it reads.
    pub fn reads(&self) -> impl Iterator<Item = V> {
        self.sources().chain(self.memory().into_iter().flat_map(|(address, _)| address.parts()))
    }
}

impl<V> Operand<V> {
    pub(crate) fn value(self) -> Option<V> {
        match self {
            Operand::Value(value, _) => Some(value),
            _ => None,
        }
    }
}

impl<V: Copy> Address<V> {
    pub(crate) fn new(base: Base<V>, displacement: i32) -> Self {
        Address { base, index: None, displacement }
    }

    pub(crate) fn of(pointer: V) -> Self {
        Address::new(Base::Value(pointer), 0)
    }

    pub(crate) fn of_slot(slot: u32) -> Self {
        Address::new(Base::Slot(slot), 0)
    }

    pub(crate) fn plus(self, bytes: i32) -> Self {
        Address { displacement: self.displacement + bytes, ..self }
    }

    /// The values or registers that it is made of.
    pub fn parts(self) -> impl Iterator<Item = V> {
        let base = if let Base::Value(base) = self.base { Some(base) } else { None };
        base.into_iter().chain(self.index.map(|(index, _)| index))
    }

    pub(crate) fn map<W>(self, mut f: impl FnMut(V) -> W) -> Address<W> {
        let base = match self.base {
            Base::Value(base) => Base::Value(f(base)),
            Base::Frame => Base::Frame,
            Base::Slot(slot) => Base::Slot(slot),
            Base::Constant(constant) => Base::Constant(constant),
        };
        let index = self.index.map(|(index, scale)| (f(index), scale));
        Address { base, index, displacement: self.displacement }
    }
}
