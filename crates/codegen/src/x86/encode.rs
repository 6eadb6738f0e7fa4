//! The bytes of one instruction, from iced-x86.
//!
//! That library wants the exact form of an opcode. Of the forms that take the operands, the shortest is used.

use std::sync::LazyLock;

use iced_x86::{Code, EncodingKind, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The forms of each mnemonic.
static FORMS: LazyLock<Vec<SmallVec<[Code; 8]>>> = LazyLock::new(|| {
    let mut forms = vec![SmallVec::new(); Mnemonic::values().len()];
    Code::values().for_each(|code| forms[code.mnemonic() as usize].push(code));
    forms
});

const IMMEDIATES: [OpKind; 4] =
    [OpKind::Immediate8, OpKind::Immediate8to64, OpKind::Immediate32to64, OpKind::Immediate64];

/// The instructions of 1 to 8 bytes that do nothing, as Intel's manual lists them under NOP.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

/// An operand, in Intel's order.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Register(Register),
    Number(i64),
    Memory(Memory),
}

/// Where the base is `RIP`, the displacement is the offset in the program.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub base: Register,
    pub index: Option<(Register, u8)>,
    pub displacement: i64,
    pub bytes: u16,
    pub broadcast: bool,
}

/// A mask register, and whether the lanes outside it become zero.
pub type Masking = Option<(Register, bool)>;

/// What decides the form: the mnemonic, whether there is a mask, and the class of each operand.
type Shape = (Mnemonic, bool, [u16; 5]);

pub struct Encoder {
    pub bytes: Vec<u8>,
    iced: iced_x86::Encoder,
    /// Whether EVEX may be used.
    evex: bool,
    chosen: FxHashMap<Shape, (Code, OpKind)>,
}

impl Argument {
    fn class(self) -> u16 {
        match self {
            Argument::Register(it) => {
                1 + 2 * it.size() as u16 + u16::from(it.number() >= 16) + 256 * u16::from(it.is_k())
            }
            Argument::Number(number) => {
                512 + (0..)
                    .zip(IMMEDIATES)
                    .map(|(bit, kind)| u16::from(fits(number, kind)) << bit)
                    .sum::<u16>()
            }
            Argument::Memory(it) => 1024 + 2 * it.bytes + u16::from(it.broadcast),
        }
    }
}

fn fits(number: i64, kind: OpKind) -> bool {
    match kind {
        OpKind::Immediate8 => u8::try_from(number).is_ok(),
        OpKind::Immediate8to64 => i8::try_from(number).is_ok(),
        OpKind::Immediate32to64 => i32::try_from(number).is_ok(),
        _ => true,
    }
}

/// The instruction in one form, if its operands are of that form's number and size.
fn in_form(
    (code, immediate): (Code, OpKind),
    arguments: &[Argument],
    masking: Masking,
) -> Option<Instruction> {
    let mut it = Instruction::new();
    it.set_code(code);
    let is_evex = code.encoding() == EncodingKind::EVEX;
    if it.op_count() as usize != arguments.len() || (masking.is_some() && !is_evex) {
        return None;
    }
    if let Some((mask, zeroes)) = masking {
        it.set_op_mask(mask);
        it.set_zeroing_masking(zeroes);
    }
    for (at, argument) in (0..).zip(arguments) {
        match *argument {
            Argument::Register(register) => it.set_op_register(at, register),
            Argument::Number(number) if fits(number, immediate) => {
                it.set_op_kind(at, immediate);
                it.set_immediate_i64(at, number);
            }
            Argument::Number(_) => return None,
            Argument::Memory(Memory { base, index, displacement, bytes, broadcast }) => {
                it.set_op_kind(at, OpKind::Memory);
                it.set_memory_base(base);
                if let Some((index, scale)) = index {
                    it.set_memory_index(index);
                    it.set_memory_index_scale(scale.into());
                }
                it.set_memory_displacement64(displacement as u64);
                // 1 asks for the shortest displacement that holds it.
                it.set_memory_displ_size(if base == Register::RIP {
                    8
                } else {
                    u32::from(displacement != 0)
                });
                it.set_is_broadcast(broadcast);
                if it.memory_size().size() != usize::from(bytes) || (broadcast && !is_evex) {
                    return None;
                }
            }
        }
    }
    Some(it)
}

impl Encoder {
    /// One that goes on after these bytes.
    pub fn new(bytes: Vec<u8>, evex: bool) -> Encoder {
        Encoder { bytes, iced: iced_x86::Encoder::new(64), evex, chosen: FxHashMap::default() }
    }

    /// Appends an instruction, and tells whether it could be encoded.
    pub fn append(&mut self, instruction: &Instruction) -> bool {
        let start = self.bytes.len();
        self.iced.set_buffer(std::mem::take(&mut self.bytes));
        let encoded = self.iced.encode(instruction, start as u64).is_ok();
        self.bytes = self.iced.take_buffer();
        if !encoded {
            self.bytes.truncate(start);
        }
        encoded
    }

    /// Appends a jump to an offset, and tells whether that form reaches it.
    pub fn branch(&mut self, form: Code, target: usize) -> bool {
        Instruction::with_branch(form, target as u64).is_ok_and(|it| self.append(&it))
    }

    /// Ends a loop, which goes on while the comparison before this finds a difference.
    pub fn repeat_from(&mut self, head: usize) {
        assert!(self.branch(Code::Jne_rel8_64, head) || self.branch(Code::Jne_rel32_64, head));
    }

    /// Pads to a multiple of so many bytes.
    pub fn align(&mut self, bytes: usize) {
        while let gap @ 1.. = self.bytes.len().next_multiple_of(bytes) - self.bytes.len() {
            self.bytes.extend(NOPS[gap.min(NOPS.len()) - 1]);
        }
    }

    pub fn encode(&mut self, mnemonic: Mnemonic, arguments: &[Argument], masking: Masking) {
        let classes = std::array::from_fn(|at| arguments.get(at).map_or(0, |it| it.class()));
        let shape = (mnemonic, masking.is_some(), classes);
        let known = self.chosen.get(&shape).and_then(|form| in_form(*form, arguments, masking));
        // A form for one register or number alone, such as that of `cmp rax, …`, fails for others.
        if known.is_some_and(|instruction| self.append(&instruction)) {
            return;
        }
        let (start, evex) = (self.bytes.len(), self.evex);
        let codes = FORMS[mnemonic as usize].iter().filter(|code| match code.encoding() {
            EncodingKind::Legacy | EncodingKind::VEX => true,
            kind => evex && kind == EncodingKind::EVEX,
        });
        let has_number = arguments.iter().any(|it| matches!(it, Argument::Number(_)));
        let kinds = &IMMEDIATES[..if has_number { IMMEDIATES.len() } else { 1 }];
        let sized =
            codes.flat_map(|code| kinds.iter().map(|kind| (*code, *kind))).filter_map(|form| {
                let instruction = in_form(form, arguments, masking)?;
                let length = self.append(&instruction).then_some(self.bytes.len() - start)?;
                self.bytes.truncate(start);
                Some((length, form, instruction))
            });
        let (_, form, instruction) = sized
            .min_by_key(|(length, ..)| *length)
            .unwrap_or_else(|| unreachable!("{mnemonic:?} has no form for {arguments:?}"));
        self.chosen.insert(shape, form);
        self.append(&instruction);
    }
}
