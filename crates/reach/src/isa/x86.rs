//! x86, in the syntax of AT&T or of Intel.

use std::collections::HashMap;
use std::sync::LazyLock;

use iced_x86::{Code, CpuidFeature};

use super::{Instruction, starts_with_any};
use crate::Kind;
use crate::fit::Extension;

/// AMX.
const MATRIX: &[&str] = &["tdp", "tcmm", "tmmul"];
/// VNNI, and its kin for bf16 and f16.
const DOT: &[&str] = &["vpdp", "vp4dp", "vdpbf16", "vdpph"];
const FUSED: &[&str] = &["fmadd", "fmsub", "fnmadd", "fnmsub", "fcmadd", "4fmadd", "4fnmadd"];
const FLOAT: &[&str] = &[
    "add", "sub", "mul", "div", "sqrt", "min", "max", "hadd", "hsub", "rcp", "rsqrt", "dp",
    "fmulc", "fcmulc", "scalef",
];
const INTEGER: &[&str] =
    &["padd", "psub", "pmul", "pmadd", "pmin", "pmax", "pavg", "psad", "pabs", "phadd", "phsub"];
const X87: &[&str] = &["fadd", "fsub", "fmul", "fdiv", "fsqrt"];

/// The earliest extension that has a mnemonic, with or without registers of 256 bits.
static EARLIEST: LazyLock<HashMap<(String, bool), Option<Extension>>> = LazyLock::new(|| {
    let mut earliest = HashMap::new();
    // Knights Corner had many of the same mnemonics, and none of the extensions.
    for code in Code::values().filter(|code| !code.cpuid_features().contains(&CpuidFeature::KNC)) {
        let key =
            (format!("{:?}", code.mnemonic()).to_lowercase(), format!("{code:?}").contains("ymm"));
        let own = extension_of(code);
        earliest.entry(key).and_modify(|known| *known = own.min(*known)).or_insert(own);
    }
    earliest
});

/// The extension that one encoding of an instruction belongs to.
pub fn extension_of(code: Code) -> Option<Extension> {
    let extension = |feature| match format!("{feature:?}").as_str() {
        name if name.starts_with("AVX512") => Some(Extension::Avx512),
        name if name == "AVX2" || name.starts_with("AVX_") => Some(Extension::Avx2),
        "AVX" | "FMA" | "FMA4" | "F16C" | "XOP" | "VAES" | "VPCLMULQDQ" => Some(Extension::Avx),
        _ => None,
    };
    code.cpuid_features().iter().filter_map(extension).max()
}

/// The same for text, which an assembler gives the earliest encoding that can express it.
pub fn extension(instruction: Instruction) -> Option<Extension> {
    if !instruction.mnemonic.starts_with(['v', 'k']) {
        return None;
    }
    let is_high = |word: &str| {
        let number = word.strip_prefix(['x', 'y']).and_then(|rest| rest.strip_prefix("mm"));
        number.and_then(|number| number.parse::<u8>().ok()).is_some_and(|number| number >= 16)
    };
    // A mask, or an operand that is broadcast.
    let is_masked =
        ["{k", "{%k", "{1to", " BCST "].iter().any(|mark| instruction.operands.contains(mark));
    if instruction.has_register(&["zmm"]) || instruction.words().any(is_high) || is_masked {
        return Some(Extension::Avx512);
    }
    let key = (instruction.mnemonic.into(), instruction.has_register(&["ymm"]));
    // AT&T's suffixes and the names of comparisons are not in the table.
    let unlisted = || instruction.has_register(&["xmm", "ymm"]).then_some(Extension::Avx);
    EARLIEST.get(&key).copied().unwrap_or_else(unlisted)
}

pub fn vector_bits(instruction: Instruction) -> Option<u16> {
    let widths = [("zmm", 512), ("ymm", 256), ("xmm", 128), ("mm", 64)];
    widths.into_iter().find(|(name, _)| instruction.has_register(&[name])).map(|(_, bits)| bits)
}

pub fn is_marked(instruction: Instruction) -> bool {
    const GENERAL: [&str; 9] = ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip"];
    let is_general =
        |word: &str| word.strip_prefix(['r', 'e']).is_some_and(|rest| GENERAL.contains(&rest));
    let is_x87 = instruction.operands.contains("st(");
    instruction.has_register(&["xmm", "ymm", "zmm", "tmm"])
        || instruction.words().any(is_general)
        || is_x87
}

pub fn kind(mnemonic: &str) -> Option<Kind> {
    let plain = mnemonic.strip_prefix('v').unwrap_or(mnemonic);
    let ends = |ends: &[&str]| ends.iter().any(|end| plain.ends_with(end));
    let (packed, single) = (ends(&["ps", "pd", "ph", "bf16"]), ends(&["ss", "sd", "sh"]));
    if starts_with_any(mnemonic, MATRIX) {
        Some(Kind::Matrix)
    } else if starts_with_any(mnemonic, DOT) {
        Some(Kind::Dot)
    } else if starts_with_any(plain, INTEGER) {
        Some(Kind::Integer)
    } else if starts_with_any(mnemonic, X87) {
        Some(Kind::Scalar)
    } else {
        let fused = starts_with_any(plain, FUSED);
        let is_float = (packed || single) && (fused || starts_with_any(plain, FLOAT));
        is_float.then(|| Kind::float(packed, fused))
    }
}
