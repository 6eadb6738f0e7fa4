//! Loops that compute nothing, for the probe to time. They have one instruction of each [`Unit`].

use iced_x86::Mnemonic::*;
use iced_x86::{Code as Form, Register as X};

use super::assemble::{FETCH_BYTES, register};
use super::encode::Argument::{self, Number, Register as R};
use super::encode::{Encoder, Memory};
use super::{Isa, Opcode, Target, Unit};
use crate::code::Register;
use crate::instruction::Bank;

/// The counters of the loops that may be inside each other, and the pointer that they move.
const COUNTERS: [X; 3] = [X::RSI, X::R9, X::R10];
const POINTER: X = X::R8;
/// The registers that sums of integers go to.
const INTEGERS: [X; 5] = [X::RAX, X::RCX, X::RDX, X::R11, X::RDI];
/// The vector register that is never written, and the one that selects every lane.
const OPERAND: u8 = 14;
const MASK: u8 = 15;

/// What an instruction works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Format {
    VectorF32,
    VectorF64,
    ScalarF32,
    ScalarF64,
}

/// A function like [`ENTRY`](crate::ENTRY) that is being written. It repeats its instructions `worker`
/// times, at least once, and its memory is `scratch`. Each vector register starts as the first bytes
/// of that. Offsets count from a pointer which starts there too.
pub struct TimedLoop {
    out: Encoder,
    isa: Isa,
    depth: usize,
    /// The greatest offset of the pointer in the loops at hand, and the end of the last byte that is touched.
    moved: usize,
    reach: usize,
}

impl TimedLoop {
    /// The bytes of the function whose loop `body` writes, and the bytes of memory that it needs.
    pub fn write(isa: Isa, body: impl FnOnce(&mut TimedLoop)) -> (Vec<u8>, usize) {
        let out = Encoder::new(Vec::new(), isa == Isa::Avx512);
        let mut it = TimedLoop { out, isa, depth: 0, moved: 0, reach: 0 };
        (0..=OPERAND).for_each(|to| it.load(Format::VectorF32, to, 0));
        match isa {
            Isa::Avx2 => it.put(Vpcmpeqd, &[it.vector(Format::VectorF32, MASK); 3]),
            Isa::Avx512 => {
                it.put(Kxnorw, &[R(X::K1); 3]);
                it.put(Vpmovm2d, &[it.vector(Format::VectorF32, MASK), R(X::K1)]);
            }
        }
        it.put(Movsxd, &[R(X::RSI), R(X::ESI)]);
        it.put(Rdtsc, &[]);
        it.counted(body);
        [Sfence, Vzeroupper].into_iter().for_each(|opcode| it.put(opcode, &[]));
        it.out.append(&iced_x86::Instruction::with(Form::Retnq));
        (it.out.bytes, it.reach)
    }

    /// The bytes of a value.
    pub fn bytes(&self, format: Format) -> usize {
        let whole = Target::from(self.isa).vector_bytes.into();
        [whole, whole, 4, 8][format as usize]
    }

    /// A loop of one or more iterations. Each moves the pointer on by `step`, and its end moves it back.
    pub fn repeat(&mut self, times: usize, step: usize, body: impl FnOnce(&mut TimedLoop)) {
        let (before, times) = (self.moved, times.max(1));
        self.put(Mov, &[R(COUNTERS[self.depth]), Number(times as i64)]);
        self.moved += (times - 1) * step;
        self.counted(|it| {
            body(it);
            it.shift(step as i64);
        });
        self.shift(-((times * step) as i64));
        self.moved = before;
    }

    /// An instruction of a unit that computes. It waits for the register `from`, or else for no other
    /// register than the one that it adds to. A comparison that waits has an operation on bits after it,
    /// which takes its result to `to`.
    pub fn compute(&mut self, unit: Unit, format: Format, to: u8, from: Option<u8>) {
        let integer = R(INTEGERS[usize::from(to) % INTEGERS.len()]);
        let waits = from.is_some();
        let [to, from, other] =
            [to, from.unwrap_or(OPERAND), OPERAND].map(|number| self.vector(format, number));
        let of = |opcodes: [Opcode; 4]| opcodes[format as usize];
        let has_masks = self.isa == Isa::Avx512;
        let opcode = match unit {
            Unit::Integer if waits => return self.put(Add, &[integer, R(POINTER)]),
            Unit::Integer => {
                return self.put(
                    Lea,
                    &[
                        integer,
                        Argument::Memory(Memory { index: Some((POINTER, 1)), ..address(0, 0) }),
                    ],
                );
            }
            Unit::Fma => of([Vfmadd231ps, Vfmadd231pd, Vfmadd231ss, Vfmadd231sd]),
            Unit::Multiply => of([Vmulps, Vmulpd, Vmulss, Vmulsd]),
            Unit::Add => of([Vaddps, Vaddpd, Vaddss, Vaddsd]),
            Unit::Extreme => of([Vmaxps, Vmaxpd, Vmaxss, Vmaxsd]),
            Unit::Compare => {
                let result = if has_masks { R(X::K2) } else { to };
                self.put(Vcmpps, &[result, from, other, Number(1)]);
                let mask = has_masks.then_some((X::K2, true));
                if waits {
                    self.out.encode(Vandps, &[to, from, other], mask);
                }
                return;
            }
            Unit::Shift => return self.put(Vpslld, &[to, from, Number(1)]),
            Unit::Shuffle => Vunpcklps,
            Unit::Permute => {
                let opcode = if has_masks { Vshuff32x4 } else { Vperm2f128 };
                return self.put(opcode, &[to, from, other, Number(0x21)]);
            }
            Unit::Lookup => return self.put(Vpermps, &[to, other, from]),
            Unit::Divide => {
                return self.put(of([Vdivps, Vdivpd, Vdivss, Vdivsd]), &[to, other, from]);
            }
            Unit::Root if format <= Format::VectorF64 => {
                return self.put(of([Vsqrtps, Vsqrtpd, Vsqrtss, Vsqrtsd]), &[to, from]);
            }
            Unit::Root => of([Vsqrtps, Vsqrtpd, Vsqrtss, Vsqrtsd]),
            _ => Vandps,
        };
        self.put(opcode, &[to, from, other]);
    }

    /// Multiplies a register by a NaN, which is never slow, whatever bits it has.
    pub fn multiply_by_nan(&mut self, to: u8, from: u8) {
        self.put(Vmulps, &[to, from, MASK].map(|number| self.vector(Format::VectorF32, number)));
    }

    /// Zeroes a vector register, which needs no port.
    pub fn zero(&mut self, to: u8) {
        self.put(Vxorps, &[self.vector(Format::ScalarF32, to); 3]);
    }

    /// So many instructions that need no port. Some cores fuse two `nop`s, and some zero only four
    /// registers of one bank in a cycle.
    pub fn idle(&mut self, count: usize) {
        for at in 0..count {
            match at % 2 {
                0 => self.put(Xor, &[R(X::EDX); 2]),
                _ => self.zero(OPERAND - 1),
            }
        }
    }

    /// So many branches, up to 24, of which a random half are taken. Each tests one bit of a sequence
    /// that starts from the time of the call.
    pub fn random_branches(&mut self, count: usize) {
        self.put(Imul, &[R(X::RAX), R(X::RAX), Number(1_664_525)]);
        self.put(Add, &[R(X::RAX), Number(1_013_904_223)]);
        self.put(Mov, &[R(X::RCX), R(X::RAX)]);
        for _ in 0..count {
            self.put(Add, &[R(X::RCX); 2]);
            // It skips the one byte after its own two.
            self.out.branch(Form::Jb_rel8_64, self.out.bytes.len() + 3);
            self.out.append(&iced_x86::Instruction::with(Form::Nopd));
        }
    }

    /// Loads a register.
    pub fn load(&mut self, format: Format, to: u8, offset: usize) {
        let from = self.memory(offset, self.bytes(format));
        self.put(mover(format), &[self.vector(format, to), from]);
    }

    /// Stores a register.
    pub fn store(&mut self, format: Format, offset: usize, from: u8) {
        let to = self.memory(offset, self.bytes(format));
        self.put(mover(format), &[to, self.vector(format, from)]);
    }

    /// Loads or stores a vector under a mask.
    pub fn masked(&mut self, unit: Unit, number: u8, offset: usize) {
        let [own, mask] = [number, MASK].map(|number| self.vector(Format::VectorF32, number));
        let place = self.memory(offset, self.bytes(Format::VectorF32));
        let [to, from] = if unit == Unit::Load { [own, place] } else { [place, own] };
        match self.isa {
            Isa::Avx2 => self.put(Vmaskmovps, &[to, mask, from]),
            Isa::Avx512 => self.out.encode(Vmovups, &[to, from], Some((X::K1, unit == Unit::Load))),
        }
    }

    /// Stores an aligned vector past the caches.
    pub fn store_nontemporal(&mut self, offset: usize, from: u8) {
        let to = self.memory(offset, self.bytes(Format::VectorF32));
        self.put(Vmovntps, &[to, self.vector(Format::VectorF32, from)]);
    }

    fn counted(&mut self, body: impl FnOnce(&mut TimedLoop)) {
        let counter = COUNTERS[self.depth];
        self.out.align(FETCH_BYTES);
        let head = self.out.bytes.len();
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.put(Sub, &[R(counter), Number(1)]);
        self.out.repeat_from(head);
    }

    fn shift(&mut self, bytes: i64) {
        if bytes != 0 {
            self.put(Add, &[R(POINTER), Number(bytes)]);
        }
    }

    fn memory(&mut self, offset: usize, bytes: usize) -> Argument {
        self.reach = self.reach.max(self.moved + offset + bytes);
        Argument::Memory(address(offset, bytes))
    }

    fn vector(&self, format: Format, number: u8) -> Argument {
        R(register(Register { bank: Bank::Vector, number }, self.bytes(format) as u16))
    }

    fn put(&mut self, opcode: Opcode, arguments: &[Argument]) {
        self.out.encode(opcode, arguments, None);
    }
}

fn mover(format: Format) -> Opcode {
    [Vmovups, Vmovups, Vmovss, Vmovsd][format as usize]
}

fn address(offset: usize, bytes: usize) -> Memory {
    let (displacement, bytes) = (offset as i64, bytes as u16);
    Memory { base: POINTER, index: None, displacement, bytes, broadcast: false }
}
