//! Loads and stores, and conversions between an array's type and the compute type.
//!
//! Loads give *raw* elements, as they lie in memory, and stores take those.

use iced_x86::Mnemonic::*;
use rhocast_algebra::DType;

use super::mask::UNORDERED;
use super::{Select, on, vector};
use crate::instruction::{Address, Bank, Instruction, Operand};
use crate::ssa::{Motion, Value};
use crate::x86::{Opcode, PIECE_BYTES};

/// The bits of an f64 past the 13 that decide how it rounds to 16 bits.
const STICKY_BITS: u64 = (1 << 40) - 1;

/// Elements in memory.
#[derive(Clone, Copy)]
pub struct Site {
    pub address: Address<Value>,
    pub dtype: DType,
    /// What they stand for, as a position in the function's `touches`.
    pub touch: u32,
    /// How a load of them may move.
    pub motion: Motion,
    /// Whether nothing writes them.
    pub immutable: bool,
}

impl Site {
    fn bytes(&self, count: i64) -> u16 {
        (count * self.dtype.bytes()) as u16
    }

    fn memory(&self, count: i64) -> Operand<Value> {
        Operand::Memory(self.address, self.bytes(count))
    }

    pub(super) fn with(&self, opcode: Opcode, operands: &[Operand<Value>]) -> Instruction<Value> {
        Instruction { touch: Some(self.touch), ..Instruction::new(opcode, operands) }
    }

    /// The move that masks lanes of this size.
    fn masked_move(&self) -> Opcode {
        [Vmovdqu8, Vmovdqu16, Vmovups, Vmovupd][self.bytes(1).ilog2() as usize]
    }
}

impl Select {
    pub(super) fn read(
        &mut self,
        site: &Site,
        instruction: Instruction<Value>,
        bytes: u16,
    ) -> Value {
        let value = self.build.pure(instruction, vector(bytes), site.motion);
        self.build.function[value].immutable = site.immutable;
        value
    }

    /// So many elements, which are a power of two.
    pub fn load(&mut self, site: &Site, count: i64) -> Value {
        let opcode = match site.bytes(count) {
            1 => Vpbroadcastb,
            2 => Vpbroadcastw,
            4 => Vmovss,
            8 => Vmovsd,
            _ => Vmovups,
        };
        self.read(site, site.with(opcode, &[site.memory(count)]), site.bytes(count))
    }

    /// One element, so many times.
    pub fn load_broadcast(&mut self, site: &Site, count: i64) -> Value {
        let opcode = match site.bytes(1) {
            _ if count == 1 => return self.load(site, 1),
            1 => Vpbroadcastb,
            2 => Vpbroadcastw,
            4 => Vbroadcastss,
            _ if count == 2 => Vmovddup,
            _ => Vbroadcastsd,
        };
        self.read(site, site.with(opcode, &[site.memory(1)]), site.bytes(count))
    }

    /// Whether there is a load of this type under a mask.
    pub fn masks_loads(&self, dtype: DType) -> bool {
        self.target.masks || dtype == self.compute || matches!(dtype, DType::I32 | DType::I64)
    }

    /// Those of so many elements that a mask has, and zeros for the rest, whose memory need not exist.
    pub fn load_masked(&mut self, site: &Site, count: i64, mask: Value) -> Value {
        let bytes = vector(site.bytes(count)).bytes;
        let memory = Operand::Memory(site.address, bytes);
        let load = match self.target.masks {
            true => site.with(site.masked_move(), &[memory]).under(mask),
            false => site.with(Vmaskmovps, &[Operand::Value(mask, bytes), memory]),
        };
        self.read(site, load, bytes)
    }

    /// An element of a type from each site that is given.
    pub fn gather(&mut self, dtype: DType, sites: &[Option<Site>]) -> Value {
        let bytes = (sites.len() as i64 * dtype.bytes()) as u16;
        if bytes > PIECE_BYTES {
            let (low, high) = sites.split_at(sites.len() / 2);
            let first = self.gather(dtype, low);
            if high.iter().all(Option::is_none) {
                return first;
            }
            let second = self.gather(dtype, high);
            return self.concatenate([first, second], bytes / 2);
        }
        let mut piece = self.float(0.0, 1);
        for (lane, site) in (0..).zip(sites).filter_map(|(lane, site)| Some((lane, site.as_ref()?)))
        {
            let (kept, memory) = (Operand::Value(piece, PIECE_BYTES), site.memory(1));
            let insert = match site.bytes(1) {
                _ if lane == 0 => {
                    piece = self.load(site, 1);
                    continue;
                }
                1 => site.with(Vpinsrb, &[kept, memory, Operand::Immediate(lane)]),
                2 => site.with(Vpinsrw, &[kept, memory, Operand::Immediate(lane)]),
                4 => site.with(Vinsertps, &[kept, memory, Operand::Immediate(lane << 4)]),
                _ => site.with(Vmovhps, &[kept, memory]),
            };
            piece = self.read(site, insert, PIECE_BYTES);
        }
        piece
    }

    /// Stores so many elements of a raw vector, which are a power of two, from a multiple of that.
    pub fn store(&mut self, site: &Site, raw: Value, first: i64, count: i64) {
        let (start, bytes) = (site.bytes(first), site.bytes(count));
        let size = bytes.max(PIECE_BYTES);
        let piece = Operand::Value(self.extract(raw, size, (start / size).into()), size);
        let (memory, place) = (site.memory(count), i64::from(start % size / bytes));
        self.build.effect(match (bytes, place) {
            (1, _) => site.with(Vpextrb, &[memory, piece, Operand::Immediate(place)]),
            (2, _) => site.with(Vpextrw, &[memory, piece, Operand::Immediate(place)]),
            (4, 0) => site.with(Vmovss, &[memory, piece]),
            (4, _) => site.with(Vextractps, &[memory, piece, Operand::Immediate(place)]),
            (8, 0) => site.with(Vmovsd, &[memory, piece]),
            (8, _) => site.with(Vmovhps, &[memory, piece]),
            _ => site.with(Vmovups, &[memory, piece]),
        });
    }

    /// Stores the first `count` elements of a raw vector by one instruction, if there is one.
    /// AVX2's is left out, since it takes dozens of cycles on AMD's cores.
    pub fn store_first(&mut self, site: &Site, raw: Value, count: i64) -> bool {
        if self.target.masks {
            let bytes = vector(site.bytes(count).next_power_of_two()).bytes;
            let mask = self.mask(u64::MAX >> (64 - count), count);
            let operands = [Operand::Memory(site.address, bytes), Operand::Value(raw, bytes)];
            self.build.effect(site.with(site.masked_move(), &operands).under(mask));
        }
        self.target.masks
    }

    /// Into L2 only. A line that is bound for L1 holds one of its few miss buffers.
    pub fn prefetch(&mut self, site: &Site) {
        self.build.effect(site.with(Prefetcht1, &[Operand::Memory(site.address, 1)]));
    }

    /// An instruction whose result, of so many bytes, is twice as wide as its operand.
    pub(super) fn doubled(&mut self, opcode: Opcode, a: Value, bytes: u16) -> Value {
        self.add(on(opcode, vector(bytes).bytes / 2, &[a], None), vector(bytes))
    }

    /// An instruction whose operand, of so many bytes, is twice as wide as its result.
    pub(super) fn halved(
        &mut self,
        opcode: Opcode,
        a: Value,
        bytes: u16,
        number: Option<i64>,
    ) -> Value {
        self.add(on(opcode, vector(bytes).bytes, &[a], number), vector(bytes / 2))
    }

    /// Raw elements in the type that they are held as.
    pub fn widen(&mut self, raw: Value, dtype: DType, lanes: i64) -> Value {
        let bytes = 4 * lanes as u16;
        let singles = match dtype {
            _ if dtype == self.compute => return raw,
            DType::I32 | DType::I64 => return raw,
            DType::I8 | DType::U8 => {
                let opcode = if dtype == DType::I8 { Vpmovsxbd } else { Vpmovzxbd };
                return self.add(on(opcode, vector(bytes).bytes / 4, &[raw], None), vector(bytes));
            }
            DType::F16 => self.doubled(Vcvtph2ps, raw, bytes),
            DType::Bf16 => {
                let words = self.doubled(Vpmovzxwd, raw, bytes);
                self.packed(Vpslld, bytes, &[words], Some(16))
            }
            _ => raw,
        };
        if self.compute == DType::F64 {
            self.doubled(Vcvtps2pd, singles, 2 * bytes)
        } else {
            singles
        }
    }

    /// A vector, rounded once to raw elements of a type.
    pub fn narrow(&mut self, mut value: Value, dtype: DType, lanes: i64) -> Value {
        let bytes = 4 * lanes as u16;
        if dtype.is_integer() {
            return if dtype.bytes() == 1 { self.low_bytes(value, bytes) } else { value };
        }
        if self.compute == DType::F64 && dtype != DType::F64 {
            if dtype != DType::F32 {
                value = self.round_to_odd(value, 2 * bytes);
            }
            value = self.halved(Vcvtpd2ps, value, 2 * bytes, None);
        }
        match dtype {
            DType::F16 => self.halved(Vcvtps2ph, value, bytes, Some(0)),
            DType::Bf16 => self.round_to_bf16(value, bytes),
            _ => value,
        }
    }

    /// Cuts each f64 to 13 bits, and sets the last if any was lost. That passes through f32 unchanged,
    /// and then rounds to 16 bits as the f64 would have.
    fn round_to_odd(&mut self, value: Value, bytes: u16) -> Value {
        let sticky = self.repeated(8, STICKY_BITS, bytes);
        let lost = self.packed(Vandpd, bytes, &[value, sticky], None);
        let carried = self.packed(Vpaddq, bytes, &[lost, sticky], None);
        let marked = self.packed(Vorpd, bytes, &[value, carried], None);
        self.packed(Vandnpd, bytes, &[sticky, marked], None)
    }

    /// To the nearest, ties to even: (b + 0x7fff + (b >> 16 & 1)) >> 16, and all ones for a NaN.
    fn round_to_bf16(&mut self, singles: Value, bytes: u16) -> Value {
        let [one, half] = [1, 0x7fff].map(|word| self.repeated(4, word, bytes));
        let high = self.packed(Vpsrld, bytes, &[singles], Some(16));
        let odd = self.packed(Vandps, bytes, &[high, one], None);
        let raised = self.packed(Vpaddd, bytes, &[singles, half], None);
        let rounded = self.packed(Vpaddd, bytes, &[raised, odd], None);
        let (ty, comparison) =
            (vector(bytes), on(Vcmpps, vector(bytes).bytes, &[singles, singles], Some(UNORDERED)));
        let kept = if self.target.masks {
            let nan = self.add(comparison, self.target.widest(Bank::Mask));
            let ones = self.repeated(4, u64::MAX, bytes);
            self.add(on(Vblendmps, ty.bytes, &[rounded, ones], None).under(nan), ty)
        } else {
            let nan = self.add(comparison, ty);
            self.packed(Vorps, bytes, &[rounded, nan], None)
        };
        let words = self.packed(Vpsrld, bytes, &[kept], Some(16));
        if self.target.masks {
            return self.halved(Vpmovdw, words, bytes, None);
        }
        let high = self.extract(words, PIECE_BYTES, usize::from(bytes > PIECE_BYTES));
        self.packed(Vpackusdw, PIECE_BYTES, &[words, high], None)
    }
}
