//! Instruction selection: each method adds the instructions of one operation to the SSA form.
//!
//! A vector is a value with a number of `lanes` of the compute type, and a scalar has one lane.
//! Whatever else its register holds means nothing.

mod arithmetic;
mod function;
mod integer;
mod mask;
mod memory;
mod shuffle;
mod stream;
mod words;

use rhocast_algebra::DType;

pub use memory::Site;
pub use shuffle::Source;
pub use stream::Stream;

use super::{Opcode, PIECE_BYTES, Target};
use crate::instruction::{Bank, Instruction, Operand};
use crate::ssa::{Builder, Motion, Type, Value};

pub struct Select {
    pub build: Builder,
    pub target: Target,
    /// Whether the loop at hand has so many accumulators that no latency binds it.
    pub has_chains: bool,
    /// The real type with the size of a lane.
    compute: DType,
}

/// The type of a vector register that holds so many bytes.
fn vector(bytes: u16) -> Type {
    Type { bank: Bank::Vector, bytes: bytes.max(PIECE_BYTES) }
}

/// An instruction on so many bytes of each value, and then a number if it takes one.
fn on(opcode: Opcode, bytes: u16, values: &[Value], number: Option<i64>) -> Instruction<Value> {
    let mut instruction = Instruction::new(opcode, &[]);
    let values = values.iter().map(|value| Operand::Value(*value, bytes));
    instruction.operands.extend(values.chain(number.map(Operand::Immediate)));
    instruction
}

impl Select {
    pub fn new(target: Target, compute: DType) -> Select {
        Select { build: Builder::new(), target, has_chains: false, compute }
    }

    /// Makes lanes as large as those of a type, and gives a type of the size that they had.
    pub fn set_type(&mut self, dtype: DType) -> DType {
        std::mem::replace(
            &mut self.compute,
            if dtype.bytes() == 8 { DType::F64 } else { DType::F32 },
        )
    }

    /// The bytes of so many lanes.
    fn bytes(&self, lanes: i64) -> u16 {
        (lanes * self.compute.bytes()) as u16
    }

    /// The type of a vector.
    pub fn floats(&self, lanes: i64) -> Type {
        vector(self.bytes(lanes))
    }

    /// The lanes of the widest vector.
    pub fn most_lanes(&self) -> i64 {
        i64::from(self.target.vector_bytes) / self.compute.bytes()
    }

    /// The first of two things for f32, and the second for f64.
    fn either<T: Copy>(&self, both: [T; 2]) -> T {
        both[usize::from(self.compute == DType::F64)]
    }

    fn add(&mut self, instruction: Instruction<Value>, ty: Type) -> Value {
        self.build.pure(instruction, ty, Motion::FREE)
    }

    /// The result of an instruction whose operands and result are vector registers of one size.
    fn packed(
        &mut self,
        opcode: Opcode,
        bytes: u16,
        values: &[Value],
        number: Option<i64>,
    ) -> Value {
        let ty = vector(bytes);
        self.add(on(opcode, ty.bytes, values, number), ty)
    }

    /// A constant vector of words of so many bytes.
    fn words(&mut self, size: u16, words: impl IntoIterator<Item = u64>) -> Value {
        let bytes: Vec<u8> = words
            .into_iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(size.into()))
            .collect();
        self.build.constant(vector(bytes.len() as u16), bytes)
    }

    /// A register of so many bytes, with one word of `size` bytes throughout.
    fn repeated(&mut self, size: u16, word: u64, bytes: u16) -> Value {
        self.words(size, std::iter::repeat_n(word, (vector(bytes).bytes / size).into()))
    }

    fn is_zero(&self, value: Value) -> bool {
        self.build.function.constant(value).is_some_and(|bytes| bytes.iter().all(|byte| *byte == 0))
    }
}
