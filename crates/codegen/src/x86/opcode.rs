//! What each opcode needs of a core, and the forms that its operands can take.

use iced_x86::Mnemonic::*;

use super::Opcode;
use crate::instruction::{Instruction, Operand};

/// The part of a core that runs an instruction. One that reads memory needs a load besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// Nothing but renaming: a copy of a register, or a zero.
    Rename,
    /// Arithmetic on addresses and counters.
    Integer,
    /// A comparison of integers, which joins the branch after it.
    Test,
    /// A fused multiply-add.
    Fma,
    /// A multiplication of floats, or a replacement of special values.
    Multiply,
    /// An addition of floats, a rounding, or a conversion from an integer.
    Add,
    /// A maximum or minimum.
    Extreme,
    /// A comparison of vectors.
    Compare,
    /// A blend, a sum of integers in vectors, or an operation on bits.
    Logic,
    /// A shift of each lane.
    Shift,
    /// A shuffle within 16 bytes.
    Shuffle,
    /// A shuffle across a vector, a conversion between widths, or a move between kinds of registers.
    Permute,
    /// A shuffle across a vector in the order that another register gives.
    Lookup,
    /// A division.
    Divide,
    /// A square root.
    Root,
    /// A load, and nothing else.
    Load,
    /// A store.
    Store,
    /// A prefetch.
    Prefetch,
    /// A call of shared code.
    Call,
}

/// Each FMA in its three forms: 231 adds to its first operand, and 213 and 132 multiply it by the
/// second and the third.
const FMAS: [[Opcode; 3]; 4] = [
    [Vfmadd231ps, Vfmadd213ps, Vfmadd132ps],
    [Vfmadd231pd, Vfmadd213pd, Vfmadd132pd],
    [Vfmadd231ss, Vfmadd213ss, Vfmadd132ss],
    [Vfmadd231sd, Vfmadd213sd, Vfmadd132sd],
];

/// The three forms of an FMA, and which of them this is.
fn fma_forms(opcode: Opcode) -> Option<([Opcode; 3], usize)> {
    FMAS.iter().find_map(|forms| Some((*forms, forms.iter().position(|form| *form == opcode)?)))
}

impl<V: Copy> Instruction<V> {
    /// The part of a core that runs it.
    pub fn unit(&self) -> Unit {
        let from_memory = matches!(self.operands.last(), Some(Operand::Memory(..)));
        match self.opcode {
            Call => Unit::Call,
            Cmp => Unit::Test,
            Prefetcht1 => Unit::Prefetch,
            _ if self.result.is_none() => Unit::Store,
            Movsxd | Movsx | Movzx | Vmovdqu8 | Vpbroadcastb | Mov | Kmovw | Vmovups | Vmovupd
            | Vmovss | Vmovsd | Vmovddup | Vmovdqu16 | Vmaskmovps | Vbroadcastss | Vbroadcastsd
            | Vpbroadcastw | Vpbroadcastd | Vpbroadcastq
                if from_memory =>
            {
                Unit::Load
            }
            Mov if self.sources().next().is_some() => Unit::Rename,
            Vmovups if self.mask.is_none() => Unit::Rename,
            Vxorps if self.operands.is_empty() => Unit::Rename,
            Mov | Lea | Sub | Neg | Imul | Mulx | And | Or | Sar | Shr | Cmovg | Cmovl | Cmova => {
                Unit::Integer
            }
            Vmulps | Vmulpd | Vmulss | Vmulsd => Unit::Multiply,
            Vaddps | Vaddpd | Vaddss | Vaddsd | Vsubps | Vsubpd | Vsubss | Vsubsd => Unit::Add,
            Vcvtsi2ss | Vcvtsi2sd | Vcvtdq2ps | Vcvttps2dq | Vcvttsd2si => Unit::Add,
            Vpmulld | Vpmuludq => Unit::Multiply,
            Idiv => Unit::Divide,
            Vpcmpeqd | Vpcmpeqq => Unit::Compare,
            Vpsrad | Vpsllvd | Vpsllvq | Vpsravd | Vpsrlvq => Unit::Shift,
            Vpinsrb | Vpackuswb => Unit::Shuffle,
            Vpmovsxbd | Vpmovzxbd | Vpmovsxdq | Vpmovdb | Vcvtdq2pd | Vcvttpd2dq => Unit::Permute,
            Vroundps | Vroundpd | Vrndscaleps | Vrndscalepd => Unit::Add,
            Vmovmskps | Vmovmskpd | Kmovq => Unit::Permute,
            Vmaxps | Vmaxpd | Vmaxss | Vmaxsd | Vminps | Vminpd | Vminss | Vminsd => Unit::Extreme,
            Vfixupimmps | Vfixupimmpd | Vfixupimmss | Vfixupimmsd => Unit::Multiply,
            Vcmpps | Vcmppd | Vcmpss | Vcmpsd | Vpcmpgtd | Vpcmpgtq => Unit::Compare,
            Vpslld | Vpsllq | Vpsrld | Vpsrlq => Unit::Shift,
            Vdivps | Vdivpd | Vdivss | Vdivsd => Unit::Divide,
            Vsqrtps | Vsqrtpd | Vsqrtss | Vsqrtsd => Unit::Root,
            Vshufps | Vunpcklps | Vunpckhps | Vinsertps | Vpinsrw | Vmovhps | Vpackusdw => {
                Unit::Shuffle
            }
            Vpermilps => Unit::Shuffle,
            Vpermps | Vpermt2ps => Unit::Lookup,
            Valignd | Vperm2f128 | Vshuff32x4 | Vbroadcastss | Vbroadcastsd | Vpbroadcastd
            | Vpbroadcastq | Vmovd | Vmovq | Vextractf128 | Vextractf32x4 | Vextractf32x8
            | Vinsertf128 | Vinsertf32x4 | Vinsertf32x8 | Vcvtph2ps | Vcvtps2ph | Vcvtps2pd
            | Vcvtpd2ps | Vpmovzxwd | Vpmovdw => Unit::Permute,
            opcode if fma_forms(opcode).is_some() => Unit::Fma,
            _ => Unit::Logic,
        }
    }

    /// The instructions that it is encoded as.
    pub fn length(&self) -> usize {
        match self.opcode {
            Cmovg | Cmovl | Cmova => 2,
            Idiv => 10,
            Mulx => 5,
            _ => 1,
        }
    }

    /// Whether it is a store that skips the caches.
    pub fn is_nontemporal(&self) -> bool {
        matches!(self.opcode, Vmovntps | Movnti)
    }

    /// Whether it loads or stores some of its lanes only.
    pub fn is_masked_access(&self) -> bool {
        self.opcode == Vmaskmovps
            || (self.mask.is_some()
                && matches!(self.opcode, Vmovups | Vmovdqu8 | Vmovdqu16 | Vmovupd))
    }
}

/// Whether it only fills a vector register from memory.
pub fn is_plain_load<V: Copy>(instruction: &Instruction<V>) -> bool {
    instruction.unit() == Unit::Load
        && !instruction.is_masked_access()
        && !matches!(instruction.opcode, Mov | Movsxd | Movsx | Movzx | Kmovw)
}

fn commutes(opcode: Opcode) -> bool {
    matches!(opcode, Vaddps | Vaddpd | Vaddss | Vaddsd | Vmulps | Vmulpd | Vmulss | Vmulsd)
        || matches!(opcode, Vandps | Vandpd | Vorps | Vorpd | Vxorps | Vxorpd | Vpaddd | Vpaddq)
        || matches!(opcode, And | Or | Imul | Mulx | Cmovg | Cmovl | Cmova)
        || matches!(opcode, Vpmulld | Vpmuludq | Vpmaxsd | Vpminsd | Vpcmpeqd | Vpcmpeqq)
        || fma_forms(opcode).is_some()
}

/// The place of the one operand that can be in memory, if it is a value so far.
fn memory_place<V: Copy>(instruction: &Instruction<V>) -> Option<usize> {
    let last = instruction.operands.iter().rposition(|operand| operand.value().is_some())?;
    let place = match instruction.opcode {
        _ if instruction.memory().is_some() => return None,
        Vblendvps | Vblendvpd => 1,
        Vmovmskps | Vmovmskpd | Kmovq => return None,
        Cmova | Idiv | Vpmovdb | Vpsrad | Vcvttpd2dq | Vcvttsd2si | Cmovg | Cmovl | Mulx
        | Vinsertps | Vmovd | Vmovq | Vcvtsi2ss | Vcvtsi2sd | Vcvtps2ph | Vcvtpd2ps | Vpmovdw
        | Vextractf128 | Vextractf32x4 | Vextractf32x8 | Vpslld | Vpsllq | Vpsrld | Vpsrlq
        | Vpbroadcastd | Vpbroadcastq | Kandw | Kandnw => return None,
        _ => last,
    };
    (place > 0 || !instruction.tied).then_some(place)
}

/// The places of the operands of which one can be in memory.
pub fn foldable<V: Copy>(instruction: &Instruction<V>) -> impl Iterator<Item = usize> + use<V> {
    let place = memory_place(instruction);
    let first = usize::from(instruction.tied);
    let other = place.filter(|place| *place > first && commutes(instruction.opcode));
    other.map(|place| place - 1).into_iter().chain(place)
}

/// Moves one of the [`foldable`] operands to the place that can be in memory, and gives that place.
pub fn move_to_memory_place<V: Copy>(instruction: &mut Instruction<V>, at: usize) -> usize {
    let place = memory_place(instruction).unwrap_or(at);
    if at != place {
        instruction.operands.swap(at, place);
        if let Some((forms, form)) = fma_forms(instruction.opcode) {
            instruction.opcode = forms[[0, 2, 1][form]];
        }
    }
    place
}

/// Makes the operand whose register costs least to overwrite the tied one, where there is a choice.
pub fn choose_tied<V: Copy>(instruction: &mut Instruction<V>, cost: impl Fn(V) -> u8) {
    if !instruction.tied || instruction.mask.is_some() || !commutes(instruction.opcode) {
        return;
    }
    let costs = instruction.operands.iter().map(|operand| operand.value().map_or(u8::MAX, &cost));
    let best = costs.enumerate().min_by_key(|(_, cost)| *cost).map_or(0, |(at, _)| at);
    instruction.operands.swap(0, best);
    if let Some((forms, _)) = fma_forms(instruction.opcode) {
        // c + a·b was [c, a, b]. It is now [a, c, b] or [b, a, c].
        instruction.opcode = forms[[0, 2, 1][best]];
    }
}

/// The bytes of the element that AVX-512 can broadcast from memory as part of an instruction.
pub fn broadcast_bytes(opcode: Opcode) -> Option<u16> {
    match opcode {
        Vaddps | Vsubps | Vmulps | Vdivps | Vmaxps | Vminps | Vcmpps | Vblendmps | Vandps
        | Vorps | Vxorps | Vfmadd231ps | Vfmadd213ps | Vfmadd132ps => Some(4),
        Vaddpd | Vsubpd | Vmulpd | Vdivpd | Vmaxpd | Vminpd | Vcmppd | Vblendmpd | Vandpd
        | Vorpd | Vxorpd | Vfmadd231pd | Vfmadd213pd | Vfmadd132pd => Some(8),
        _ => None,
    }
}
