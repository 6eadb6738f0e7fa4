//! AArch64, with NEON, SVE and SME, in the syntax of Arm or of Apple.

use super::{Instruction, starts_with_any};
use crate::Kind;
use crate::fit::Extension;

/// The outer products of SME, and the small products of NEON and SVE.
const MATRIX: &[&str] = &["mopa", "mops", "mop4a", "mop4s", "mmla"];
const FUSED: &[&str] =
    &["fmla", "fmls", "fmad", "fmsub", "fmsb", "fnmad", "fnms", "fnmla", "fnmls", "fcmla", "ftmad"];
const FLOAT: &[&str] = &[
    "fadd", "fsub", "fmul", "fnmul", "fdiv", "fsqrt", "fmax", "fmin", "fabd", "fcadd", "frecp",
    "frsqrt", "fscale", "famax", "famin", "ftsmul",
];
/// After any of the prefixes for sign, saturation, rounding, doubling and halving.
const INTEGER: &[&str] = &[
    "add", "sub", "mul", "mla", "mls", "mad", "msb", "max", "min", "abd", "aba", "ada", "iv",
    "cadd", "cmla",
];

pub fn is_marked(instruction: Instruction) -> bool {
    let is_float = instruction.mnemonic.starts_with('f') && !instruction.mnemonic.contains('.');
    instruction.has_register(&["x", "w", "v", "z", "za", "q"])
        || (is_float && instruction.has_register(&["s", "d", "h"]))
}

/// SVE's registers have the type of their elements, as `z3.s` does, which no symbol has.
pub fn extension(instruction: Instruction) -> Option<Extension> {
    let is_typed = |operand: &str| {
        let register = operand.strip_prefix(['z', 'p']).and_then(|rest| rest.split_once('.'));
        register.is_some_and(|(number, kind)| number.parse::<u8>().is_ok() && kind.len() == 1)
    };
    instruction.operands.split([' ', ',', '{', '}', '[']).any(is_typed).then_some(Extension::Sve)
}

/// From the arrangement, such as `4s`, which Arm writes after a register and Apple after the mnemonic.
pub fn vector_bits(instruction: Instruction) -> Option<u16> {
    let bits = |word| match word {
        "16b" | "8h" | "4s" | "2d" | "1q" => Some(128),
        "8b" | "4h" | "2s" | "1d" => Some(64),
        _ => None,
    };
    instruction.words().chain(instruction.mnemonic.split('.')).filter_map(bits).max()
}

pub fn kind(instruction: Instruction) -> Option<Kind> {
    let stem = instruction.stem();
    let stem = if stem.starts_with("bf") { &stem[1..] } else { stem };
    let result = instruction.words().next().unwrap_or_default();
    // `faddv s0, p0, z1.s` reduces a vector, while `fmla s0, s1, v2.s[1]` takes one lane of it.
    let reduces = stem.ends_with('v') && !stem.ends_with("div") || stem == "fadda";
    let vector = result.starts_with(['v', 'z']) || reduces;
    let kind = if MATRIX.iter().any(|end| stem.ends_with(end)) {
        Kind::Matrix
    } else if stem.contains("dot") {
        Kind::Dot
    } else if starts_with_any(stem, FUSED) {
        Kind::float(vector, true)
    } else if starts_with_any(stem, FLOAT) {
        Kind::float(vector, false)
    } else {
        let bare = stem.trim_start_matches(['s', 'u', 'q', 'r', 'd', 'h']);
        let is_integer = starts_with_any(bare, INTEGER) || stem.contains("sub");
        (vector && is_integer).then_some(Kind::Integer)?
    };
    // Whatever SME2 accumulates in its array of tiles runs on the matrix unit.
    Some(if result.starts_with("za") { Kind::Matrix } else { kind })
}
