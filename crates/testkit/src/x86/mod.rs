//! An interpreter of x86-64 machine code, as far as rhocast's back end uses it, written from Intel's
//! manual. It decodes the bytes, so it checks selection, allocation and encoding together, on any host.
//! Every access must lie inside one block of memory, and registers start as rubbish.

mod vector;

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

/// Blocks of memory lie this far apart, so that no stray access meets another.
const SPACING: u64 = 1 << 36;
const STACK_BYTES: usize = 1 << 20;
/// What a register or the stack holds before it is written.
const RUBBISH: u8 = 0xa5;
/// The address that the function returns to.
const CALLER: u64 = 1;
/// The numbers of the registers that some instructions use without naming them.
const RAX: usize = 0;
const RDX: usize = 2;
const RSP: usize = 4;
/// The registers of System V's first five arguments, and those that a function must keep.
const ARGUMENTS: [usize; 5] = [7, 6, 2, 1, 8];
const KEPT: [usize; 7] = [3, 4, 5, 12, 13, 14, 15];

type Outcome<T = ()> = Result<T, String>;

struct Block {
    start: u64,
    bytes: Vec<u8>,
    writable: bool,
}

/// A processor with its memory.
pub struct Machine {
    has_avx512: bool,
    blocks: Vec<Block>,
    general: [u64; 16],
    vectors: [[u8; 64]; 32],
    masks: [u64; 8],
    /// The operands of the last `cmp`, unless an instruction has changed the flags since.
    compared: Option<(i64, i64)>,
    next: u64,
}

impl Machine {
    /// One that has AVX2 with FMA, F16C and BMI2, and may have AVX-512 F, VL, BW and DQ.
    pub fn new(has_avx512: bool) -> Machine {
        let mut machine = Machine {
            has_avx512,
            blocks: Vec::new(),
            general: std::array::from_fn(|at| u64::from_ne_bytes([RUBBISH; 8]) + at as u64),
            vectors: [[RUBBISH; 64]; 32],
            masks: [u64::from_ne_bytes([RUBBISH; 8]); 8],
            compared: None,
            next: CALLER,
        };
        machine.general[RSP] =
            machine.map(vec![RUBBISH; STACK_BYTES], 0, true) + STACK_BYTES as u64;
        machine
    }

    /// Adds a block of memory that starts so many bytes past a page, and gives its address.
    pub fn map(&mut self, bytes: Vec<u8>, skew: u64, writable: bool) -> u64 {
        let start = (self.blocks.len() as u64 + 1) * SPACING + skew;
        self.blocks.push(Block { start, bytes, writable });
        start
    }

    /// The bytes of the block at an address.
    pub fn contents(&self, address: u64) -> &[u8] {
        &self.blocks[(address / SPACING - 1) as usize].bytes
    }

    /// Calls the function at an address.
    pub fn call(&mut self, function: u64, arguments: [u64; 5]) -> Outcome {
        ARGUMENTS.iter().zip(arguments).for_each(|(at, value)| self.general[*at] = value);
        let kept = KEPT.map(|at| self.general[at]);
        self.push(CALLER)?;
        let code = self
            .blocks
            .get((function / SPACING - 1) as usize)
            .ok_or("there is no such function")?;
        let (start, code) = (code.start, code.bytes.clone());
        let mut decoder = Decoder::new(64, &code, DecoderOptions::NONE);
        self.next = function;
        while self.next != CALLER {
            decoder
                .set_position(self.next.wrapping_sub(start) as usize)
                .map_err(|_| "a jump leaves the code")?;
            decoder.set_ip(self.next);
            let instruction = decoder.decode();
            self.next = instruction.next_ip();
            let at = |why| {
                format!("{:?} at {:#x}: {why}", instruction.mnemonic(), instruction.ip() - start)
            };
            self.check_features(&instruction).and_then(|()| self.step(&instruction)).map_err(at)?;
        }
        match KEPT.map(|at| self.general[at]) == kept {
            true => Ok(()),
            false => Err("a register that the caller keeps has changed".into()),
        }
    }

    fn check_features(&self, instruction: &Instruction) -> Outcome {
        use CpuidFeature::*;
        let has = |feature: &CpuidFeature| match feature {
            INTEL8086 | INTEL186 | INTEL386 | X64 | CMOV | MULTIBYTENOP | SSE | SSE2 => true,
            AVX | AVX2 | FMA | F16C | BMI2 => true,
            AVX512F | AVX512VL | AVX512BW | AVX512DQ => self.has_avx512,
            _ => false,
        };
        let lacks = instruction.cpuid_features().iter().find(|feature| !has(feature));
        lacks.map_or(Ok(()), |feature| Err(format!("the processor has no {feature:?}")))
    }

    /// So many bytes at an address, to be read or written.
    pub fn memory(&mut self, address: u64, size: usize, writes: bool) -> Outcome<&mut [u8]> {
        let block = self.blocks.get_mut((address / SPACING).wrapping_sub(1) as usize);
        let block = block.filter(|block| block.writable || !writes);
        let bytes = block.and_then(|it| {
            it.bytes.get_mut(address.checked_sub(it.start)? as usize..)?.get_mut(..size)
        });
        bytes.ok_or_else(|| {
            format!(
                "{size} bytes at {address:#x} cannot be {}",
                if writes { "written" } else { "read" }
            )
        })
    }

    fn address(&self, instruction: &Instruction) -> u64 {
        let value = |register: Register| match register {
            Register::None | Register::RIP => 0,
            _ => self.general[register.number()],
        };
        let scaled =
            value(instruction.memory_index()).wrapping_mul(instruction.memory_index_scale().into());
        value(instruction.memory_base())
            .wrapping_add(scaled)
            .wrapping_add(instruction.memory_displacement64())
    }

    /// An operand that is an integer, or a mask, without a sign.
    fn integer(&mut self, instruction: &Instruction, at: u32) -> Outcome<u64> {
        let register = instruction.op_register(at);
        Ok(match instruction.op_kind(at) {
            OpKind::Register if register.is_k() => self.masks[register.number()],
            OpKind::Register => {
                self.general[register.number()] & u64::MAX >> (64 - 8 * register.size())
            }
            OpKind::Memory => {
                let bytes = self.memory(
                    self.address(instruction),
                    instruction.memory_size().size(),
                    false,
                )?;
                bytes.iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
            }
            _ => instruction.immediate(at),
        })
    }

    /// Sets the first operand.
    fn set_integer(&mut self, instruction: &Instruction, value: u64) -> Outcome {
        let register = instruction.op0_register();
        match instruction.op0_kind() {
            OpKind::Register if register.is_k() => self.masks[register.number()] = value,
            OpKind::Register => {
                self.general[register.number()] = value & u64::MAX >> (64 - 8 * register.size())
            }
            _ => {
                let size = instruction.memory_size().size();
                self.memory(self.address(instruction), size, true)?
                    .copy_from_slice(&value.to_le_bytes()[..size]);
            }
        }
        Ok(())
    }

    fn push(&mut self, value: u64) -> Outcome {
        self.general[RSP] -= 8;
        self.memory(self.general[RSP], 8, true)
            .map(|bytes| bytes.copy_from_slice(&value.to_le_bytes()))
    }

    fn pop(&mut self) -> Outcome<u64> {
        self.general[RSP] += 8;
        self.memory(self.general[RSP] - 8, 8, false)
            .map(|bytes| u64::from_le_bytes(bytes.try_into().unwrap()))
    }

    fn holds(&self, mnemonic: Mnemonic) -> Outcome<bool> {
        use Mnemonic::*;
        let (a, b) = self.compared.ok_or("the flags are not those of a comparison")?;
        Ok(match mnemonic {
            Je => a == b,
            Jne => a != b,
            Jl | Cmovl => a < b,
            Jge => a >= b,
            Cmova => a as u64 > b as u64,
            _ => a > b,
        })
    }

    fn step(&mut self, it: &Instruction) -> Outcome {
        use Mnemonic::*;
        let mnemonic = it.mnemonic();
        let value = match mnemonic {
            Nop | Sfence | Prefetcht1 => return Ok(()),
            Push => return self.integer(it, 0).and_then(|value| self.push(value)),
            Pop => self.pop()?,
            Ret => return self.pop().map(|back| self.next = back),
            Call | Jmp | Je | Jne | Jl | Jge => {
                if mnemonic == Call {
                    self.push(self.next)?;
                }
                if matches!(mnemonic, Call | Jmp) || self.holds(mnemonic)? {
                    self.next = it.near_branch_target();
                }
                return Ok(());
            }
            Cmp => {
                self.compared = Some((self.integer(it, 0)? as i64, self.integer(it, 1)? as i64));
                return Ok(());
            }
            Cmovg | Cmovl | Cmova => self.integer(it, self.holds(mnemonic)?.into())?,
            Mov | Movnti => self.integer(it, 1)?,
            Movsxd => self.integer(it, 1)? as i32 as u64,
            Lea => self.address(it),
            Movsx => self.integer(it, 1)? as i8 as u64,
            Movzx => self.integer(it, 1)?,
            Vmovq | Vcvttsd2si if it.op0_register().is_gpr() => {
                let bits = u64::from_le_bytes(
                    self.vectors[it.op1_register().number()][..8].try_into().unwrap(),
                );
                if mnemonic == Vmovq { bits } else { vector::truncated(f64::from_bits(bits), 8) }
            }
            Cqo => {
                self.general[RDX] = (self.general[RAX] as i64 >> 63) as u64;
                return Ok(());
            }
            Idiv => {
                let (a, b) = (self.general[RAX] as i64, self.integer(it, 0)? as i64);
                let quotient = a
                    .checked_div(b)
                    .filter(|_| self.general[RDX] as i64 == a >> 63)
                    .ok_or("the division traps")?;
                (self.general[RAX], self.general[RDX], self.compared) =
                    (quotient as u64, (a % b) as u64, None);
                return Ok(());
            }
            Mulx => {
                ((u128::from(self.general[RDX]) * u128::from(self.integer(it, 2)?)) >> 64) as u64
            }
            Kmovw => self.integer(it, 1)? & 0xffff,
            Kmovq => self.integer(it, 1)?,
            Vmovmskps => self.signs(it.op1_register(), 4),
            Vmovmskpd => self.signs(it.op1_register(), 8),
            Kandw => self.integer(it, 1)? & self.integer(it, 2)? & 0xffff,
            Kandnw => !self.integer(it, 1)? & self.integer(it, 2)? & 0xffff,
            Add | Sub | And | Or | Neg | Imul | Sar | Shr => {
                self.compared = None;
                let last = it.op_count() - 1;
                let (a, b) = (self.integer(it, last.saturating_sub(1))?, self.integer(it, last)?);
                match mnemonic {
                    Add => a.wrapping_add(b),
                    Sub => a.wrapping_sub(b),
                    And => a & b,
                    Or => a | b,
                    Neg => a.wrapping_neg(),
                    Imul => a.wrapping_mul(b),
                    Sar => (a as i64 >> (b % 64)) as u64,
                    _ => a >> (b % 64),
                }
            }
            _ => return self.vector_step(it),
        };
        self.set_integer(it, value)
    }
}
