//! The instructions on vectors. Each is a rule for one element of its result.

use half::f16;
use iced_x86::Mnemonic::*;
use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::{Machine, Outcome};

/// A register's bytes.
#[derive(Clone, Copy)]
struct Vector([u8; 64]);

impl Vector {
    /// An element of so many bytes.
    fn get(&self, size: usize, at: usize) -> u64 {
        self.0[at * size..][..size].iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    fn set(&mut self, size: usize, at: usize, value: u64) {
        self.0[at * size..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    }

    fn float(&self, size: usize, at: usize) -> f64 {
        let bits = self.get(size, at);
        if size == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }
}

/// The bits of a number, rounded to a float of so many bytes. For one sum, product, quotient or root,
/// rounding an f64 again gives the f32 that rounding once would.
fn bits(size: usize, number: f64) -> u64 {
    if size == 4 { (number as f32).to_bits().into() } else { number.to_bits() }
}

/// A number without its fraction as an integer of so many bytes, or the least one if it does not fit.
pub(super) fn truncated(number: f64, size: usize) -> u64 {
    let past = 2f64.powi(8 * size as i32 - 1);
    (if (-past..past).contains(&number.trunc()) { number } else { -past }) as i64 as u64
}

/// The bytes of each element of an instruction's result, and whether it computes only the first.
fn elements(mnemonic: Mnemonic) -> (usize, bool) {
    match mnemonic {
        Vmovdqu16 | Vpbroadcastw | Vpinsrw | Vpextrw | Vpmovdw | Vcvtps2ph | Vpackusdw => {
            (2, false)
        }
        Vaddss | Vsubss | Vmulss | Vdivss | Vmaxss | Vminss | Vsqrtss | Vcmpss | Vcvtsi2ss
        | Vfmadd132ss | Vfmadd213ss | Vfmadd231ss | Vfixupimmss => (4, true),
        Vaddsd | Vsubsd | Vmulsd | Vdivsd | Vmaxsd | Vminsd | Vsqrtsd | Vcmpsd | Vcvtsi2sd
        | Vfmadd132sd | Vfmadd213sd | Vfmadd231sd | Vfixupimmsd => (8, true),
        Vaddpd | Vsubpd | Vmulpd | Vdivpd | Vmaxpd | Vminpd | Vsqrtpd | Vcmppd | Vfmadd132pd
        | Vfmadd213pd | Vfmadd231pd | Vandpd | Vandnpd | Vorpd | Vxorpd | Vpaddq | Vpsllq
        | Vpsrlq | Vpcmpgtq | Vblendmpd | Vblendvpd | Vmovupd | Vmovsd | Vmovq | Vmovhps
        | Vmovddup | Vbroadcastsd | Vpbroadcastq | Vcvtps2pd | Vfixupimmpd => (8, false),
        Vroundpd | Vrndscalepd => (8, false),
        Vpsubq | Vpmuludq | Vpsllvq | Vpsrlvq | Vpcmpeqq | Vpmovsxdq | Vcvtdq2pd => (8, false),
        Vmovdqu8 | Vpbroadcastb | Vpinsrb | Vpextrb | Vpmovdb | Vpackuswb => (1, false),
        _ => (4, false),
    }
}

impl Machine {
    /// An operand, with zeros after it. Of memory, only the `wanted` elements of so many bytes are read.
    fn operand(
        &mut self,
        it: &Instruction,
        at: u32,
        wanted: Option<(usize, u64)>,
    ) -> Outcome<Vector> {
        let (mut vector, register) = (Vector([0; 64]), it.op_register(at));
        let (address, bytes) = (self.address(it), it.memory_size().size());
        match it.op_kind(at) {
            OpKind::Register if register.is_vector_register() => {
                vector.0[..register.size()]
                    .copy_from_slice(&self.vectors[register.number()][..register.size()]);
            }
            OpKind::Memory if it.is_broadcast() => {
                let element = self.memory(address, bytes, false)?;
                vector.0.chunks_mut(bytes).for_each(|lane| lane.copy_from_slice(element));
            }
            OpKind::Memory => {
                let (size, lanes) = wanted.unwrap_or((bytes, 1));
                for lane in (0..bytes / size).filter(|lane| lanes >> lane & 1 == 1) {
                    let element =
                        self.memory(address.wrapping_add((lane * size) as u64), size, false)?;
                    vector.0[lane * size..][..size].copy_from_slice(element);
                }
            }
            _ => vector.set(8, 0, self.integer(it, at)?),
        }
        Ok(vector)
    }

    /// The sign bits of a register's elements of so many bytes.
    pub(super) fn signs(&self, register: Register, size: usize) -> u64 {
        let elements = self.vectors[register.number()][..register.size()].chunks(size);
        elements.rfold(0, |bits, element| bits << 1 | u64::from(element[size - 1] >> 7))
    }

    pub(super) fn vector_step(&mut self, it: &Instruction) -> Outcome {
        let mnemonic = it.mnemonic();
        if mnemonic == Vzeroupper {
            self.vectors[..16].iter_mut().for_each(|vector| vector[16..].fill(0));
            return Ok(());
        }
        let ((size, is_scalar), to) = (elements(mnemonic), it.op0_register());
        let mask = if it.op_mask() == Register::None {
            u64::MAX
        } else {
            self.masks[it.op_mask().number()]
        };
        let mut x = [Vector([0; 64]); 4];
        for at in u32::from(to == Register::None)..it.op_count() {
            let signs = |mask: &Vector| (0..8).map(|lane| mask.get(4, lane) >> 31 << lane).sum();
            let wanted = match mnemonic {
                Vmovups | Vmovupd | Vmovdqu8 | Vmovdqu16 => Some((size, mask)),
                Vmaskmovps => Some((4, signs(&x[1]))),
                _ => None,
            };
            x[at as usize] = self.operand(it, at, wanted)?;
        }
        let bytes = match it.op0_kind() {
            OpKind::Memory => it.memory_size().size(),
            _ if to.is_k() => it.op1_register().size(),
            _ => to.size(),
        };
        let count = if is_scalar { 1 } else { bytes / size };
        // A scalar instruction keeps the other lanes of its first source.
        let mut result = if is_scalar {
            x[usize::from(it.op_count() < 3 || !is_fma(mnemonic))]
        } else {
            Vector([0; 64])
        };
        for lane in 0..count {
            let own = element(it, &x, (size, count), lane)?;
            let masked = match mnemonic {
                _ if mask >> lane & 1 == 1 => own,
                _ if it.zeroing_masking() || to.is_k() => 0,
                Vblendmps | Vblendmpd => x[1].get(size, lane),
                _ => x[0].get(size, lane),
            };
            result.set(size, lane, masked);
        }
        if to.is_k() {
            self.masks[to.number()] =
                (0..count).map(|lane| (result.get(size, lane) & 1) << lane).sum();
        } else if to != Register::None {
            self.vectors[to.number()] = result.0;
        } else if mnemonic == Vmovntps && !self.address(it).is_multiple_of(bytes as u64) {
            return Err("the address is not aligned".into());
        } else {
            for lane in (0..count).filter(|lane| mask >> lane & 1 == 1) {
                let address = self.address(it).wrapping_add((lane * size) as u64);
                self.memory(address, size, true)?.copy_from_slice(&result.0[lane * size..][..size]);
            }
        }
        Ok(())
    }
}

fn is_fma(mnemonic: Mnemonic) -> bool {
    fma_order(mnemonic).is_some()
}

/// The operands of an FMA that are its two factors and its addend.
fn fma_order(mnemonic: Mnemonic) -> Option<[usize; 3]> {
    match mnemonic {
        Vfmadd132ps | Vfmadd132pd | Vfmadd132ss | Vfmadd132sd => Some([0, 2, 1]),
        Vfmadd213ps | Vfmadd213pd | Vfmadd213ss | Vfmadd213sd => Some([1, 0, 2]),
        Vfmadd231ps | Vfmadd231pd | Vfmadd231ss | Vfmadd231sd => Some([1, 2, 0]),
        _ => None,
    }
}

/// One of `count` elements of `size` bytes, from the operands.
fn element(
    it: &Instruction,
    x: &[Vector; 4],
    (size, count): (usize, usize),
    lane: usize,
) -> Outcome<u64> {
    let ([a, b], [p, q]) = (
        [1, 2].map(|at| x[at].get(size, lane)),
        [1, 2].map(|at| x[at].float(size.max(4), lane % 16)),
    );
    let number = x[it.op_count() as usize - 1].0[0] as usize;
    let all = |holds: bool| if holds { u64::MAX } else { 0 };
    let signed = |bits: u64| (bits << (64 - 8 * size)) as i64;
    // The words of the piece of 16 bytes that the lane is in.
    let (word, near) = (lane % 4, |of: usize, word: usize| x[of].get(4, lane / 4 * 4 + word));
    if let Some(order) = fma_order(it.mnemonic()) {
        let [p, q, r] = order.map(|at| x[at].float(size, lane));
        return Ok(bits(
            size,
            if size == 4 { (p as f32).mul_add(q as f32, r as f32).into() } else { p.mul_add(q, r) },
        ));
    }
    Ok(match it.mnemonic() {
        Vaddps | Vaddpd | Vaddss | Vaddsd => bits(size, p + q),
        Vsubps | Vsubpd | Vsubss | Vsubsd => bits(size, p - q),
        Vmulps | Vmulpd | Vmulss | Vmulsd => bits(size, p * q),
        Vdivps | Vdivpd | Vdivss | Vdivsd => bits(size, p / q),
        Vmaxps | Vmaxpd | Vmaxss | Vmaxsd => [b, a][usize::from(p > q)],
        Vminps | Vminpd | Vminss | Vminsd => [b, a][usize::from(p < q)],
        Vsqrtps | Vsqrtpd => bits(size, p.sqrt()),
        Vsqrtss | Vsqrtsd => bits(size, q.sqrt()),
        Vroundps | Vroundpd | Vrndscaleps | Vrndscalepd if number == 9 => bits(size, p.floor()),
        Vcmpps | Vcmppd | Vcmpss | Vcmpsd => {
            let unordered = p.is_nan() || q.is_nan();
            let of_0_to_3 = [p == q, p < q, p <= q, unordered];
            all(of_0_to_3[number % 4] != (number % 8 >= 4))
        }
        // Of the table's eight classes and sixteen answers, only NaNs and the two operands are known here.
        Vfixupimmps | Vfixupimmpd | Vfixupimmss | Vfixupimmsd if b as u32 == 0x11 => {
            [x[0].get(size, lane), a][usize::from(p.is_nan())]
        }
        Vandps | Vandpd => a & b,
        Vandnps | Vandnpd => !a & b,
        Vorps | Vorpd => a | b,
        Vxorps | Vxorpd => a ^ b,
        Vpaddd | Vpaddq => a.wrapping_add(b),
        Vpslld | Vpsllq => a << number,
        Vpsrld | Vpsrlq => a >> number,
        Vpcmpgtd | Vpcmpgtq => all(signed(a) > signed(b)),
        Vblendmps | Vblendmpd | Vmaskmovps => b,
        Vblendvps | Vblendvpd => [a, b][usize::from(signed(x[3].get(size, lane)) < 0)],
        Vblendps => [a, b][number >> lane & 1],

        Vmovups | Vmovupd | Vmovdqu16 | Vmovntps | Vmovd | Vmovq => a,
        Vmovss | Vmovsd if it.op_count() == 2 => a,
        Vmovhps if it.op_count() == 2 => x[1].get(8, 1),
        Vmovhps => x[1 + lane].get(8, 0),
        Vmovddup => x[1].get(8, lane / 2 * 2),
        Vbroadcastss | Vbroadcastsd | Vpbroadcastw | Vpbroadcastd | Vpbroadcastq => {
            x[1].get(size, 0)
        }
        Vpinsrw => [a, x[2].get(2, 0)][usize::from(lane == number % 8)],
        Vpextrw | Vextractps => x[1].get(size, number % (16 / size)),
        Vinsertps if number >> lane & 1 == 1 => 0,
        Vinsertps if lane != (number >> 4) % 4 => a,
        Vinsertps => x[2].get(4, if it.op2_kind() == OpKind::Memory { 0 } else { number >> 6 }),
        Vshufps => near(1 + word / 2, (number >> (2 * word)) % 4),
        Vunpcklps => near(1 + word % 2, word / 2),
        Vunpckhps => near(1 + word % 2, 2 + word / 2),
        Vpermilps if it.op2_kind() != OpKind::Immediate8 => near(1, b as usize % 4),
        Vpermps => x[2].get(4, a as usize % count),
        Vpermt2ps => x[a as usize / count % 2 * 2].get(4, a as usize % count),
        Valignd => x[2 - (lane + number % count) / count].get(4, (lane + number) % count),
        Vperm2f128 => {
            let field = number >> (4 * (lane / 4));
            x[1 + field / 2 % 2].get(4, field % 2 * 4 + word) & all(field & 8 == 0)
        }
        Vshuff32x4 => x[1 + 2 * lane / count]
            .get(4, (number >> (count / 8 * (lane / 4))) % (count / 4) * 4 + word),
        Vextractf128 | Vextractf32x4 | Vextractf32x8 => {
            x[1].get(4, (number * count + lane) % (it.op1_register().size() / 4))
        }
        Vinsertf128 | Vinsertf32x4 | Vinsertf32x8 => {
            let words = if it.mnemonic() == Vinsertf32x8 { 8 } else { 4 };
            [a, x[2].get(4, lane % words)][usize::from(lane / words == number % (count / words))]
        }

        Vcvtsi2ss => (x[2].get(8, 0) as i64 as f32).to_bits().into(),
        Vcvtsi2sd => (x[2].get(8, 0) as i64 as f64).to_bits(),
        Vcvtps2pd => x[1].float(4, lane).to_bits(),
        Vcvtpd2ps => bits(4, x[1].float(8, lane)),
        Vcvtph2ps => f16::from_bits(x[1].get(2, lane) as u16).to_f32().to_bits().into(),
        Vcvtps2ph if number == 0 => f16::from_f32(p as f32).to_bits().into(),
        Vpmovzxwd => x[1].get(2, lane),
        Vpmovdw | Vpmovdb => x[1].get(4, lane),
        Vmovdqu8 => a,
        Vpbroadcastb => x[1].get(1, 0),
        Vpinsrb => [a, x[2].get(1, 0)][usize::from(lane == number % 16)],
        Vpextrb => x[1].get(1, number % 16),
        Vpackuswb if count == 16 => (x[1 + lane / 8].get(2, lane % 8) as i16).clamp(0, 0xff) as u64,
        Vpmovzxbd => x[1].get(1, lane),
        Vpmovsxbd => x[1].get(1, lane) as i8 as u64,
        Vpmovsxdq => x[1].get(4, lane) as i32 as u64,
        Vcvtdq2ps | Vcvtdq2pd => bits(size, (x[1].get(4, lane) as i32).into()),
        Vcvttps2dq => truncated(p, 4),
        Vcvttpd2dq if lane < it.op1_register().size() / 8 => truncated(x[1].float(8, lane), 4),
        Vcvttpd2dq => 0,
        Vpsubd | Vpsubq => a.wrapping_sub(b),
        Vpmulld => a.wrapping_mul(b),
        Vpmuludq => (a & 0xffff_ffff) * (b & 0xffff_ffff),
        Vpmaxsd => [b, a][usize::from(signed(a) > signed(b))],
        Vpminsd => [b, a][usize::from(signed(a) < signed(b))],
        Vpcmpeqd | Vpcmpeqq => all(a == b),
        Vpsllvd | Vpsllvq | Vpsrlvq if b >= 8 * size as u64 => 0,
        Vpsllvd | Vpsllvq => a << b,
        Vpsrlvq => a >> b,
        Vpsrad => (a as i32 >> number.min(31)) as u64,
        Vpsravd => (a as i32 >> b.min(31)) as u64,
        Vpackusdw if count == 8 => (x[1 + lane / 4].get(4, word) as i32).clamp(0, 0xffff) as u64,
        _ => return Err("the interpreter does not know this instruction".into()),
    })
}
