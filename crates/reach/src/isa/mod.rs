//! Instruction sets: how each one's instructions look, and what [`Kind`] of arithmetic they are.

mod aarch64;
mod amd;
mod intel;
mod riscv;
mod sass;
pub mod x86;

use crate::fit::Extension;
use crate::{Kind, architecture};

/// A family of instruction sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    X86,
    Aarch64,
    RiscV,
    Sass,
    Amd,
    Intel,
}

/// An instruction as text.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    /// With its suffixes, such as `HMMA.16816.F32`.
    pub mnemonic: &'a str,
    pub operands: &'a str,
}

impl Isa {
    /// The name of an architecture of which no more is known.
    pub fn name(self) -> &'static str {
        ["x86-64", "aarch64", "riscv", "sass", "amdgcn", "intel-gpu"][self as usize]
    }

    pub fn is_cpu(self) -> bool {
        matches!(self, Isa::X86 | Isa::Aarch64 | Isa::RiscV)
    }

    /// The family of an architecture, or of a machine's `isa`.
    pub fn named(name: &str) -> Option<Isa> {
        const STARTS: [(Isa, &[&str]); 6] = [
            (Isa::X86, &["x86", "avx", "sse"]),
            (Isa::Aarch64, &["aarch64", "neon", "sve"]),
            (Isa::RiscV, &["riscv", "rv"]),
            (Isa::Sass, &["sass", "sm_", architecture::PTX]),
            (Isa::Amd, &["amdgcn", "gfx"]),
            (Isa::Intel, &["intel-gpu", "pvc", "xe", "gen9", "gen11"]),
        ];
        STARTS.iter().find(|(_, starts)| starts_with_any(name, starts)).map(|(isa, _)| *isa)
    }

    /// The family that an instruction's registers or spelling give away, if they do.
    pub fn of(instruction: Instruction) -> Option<Isa> {
        type Mark = fn(Instruction) -> bool;
        let marks: [(Isa, Mark); 6] = [
            (Isa::Intel, intel::is_marked),
            (Isa::Sass, sass::is_marked),
            (Isa::Amd, amd::is_marked),
            (Isa::X86, x86::is_marked),
            (Isa::RiscV, riscv::is_marked),
            (Isa::Aarch64, aarch64::is_marked),
        ];
        marks.into_iter().find(|(_, is_marked)| is_marked(instruction)).map(|(isa, _)| isa)
    }

    pub fn kind(self, instruction: Instruction) -> Option<Kind> {
        match self {
            Isa::X86 => x86::kind(instruction.mnemonic),
            Isa::Aarch64 => aarch64::kind(instruction),
            Isa::RiscV => riscv::kind(instruction.mnemonic),
            Isa::Sass => sass::kind(instruction),
            Isa::Amd => amd::kind(instruction.mnemonic),
            Isa::Intel => intel::kind(instruction),
        }
    }

    pub fn extension(self, instruction: Instruction) -> Option<Extension> {
        match self {
            Isa::X86 => x86::extension(instruction),
            Isa::Aarch64 => aarch64::extension(instruction),
            _ => None,
        }
    }

    /// The bits of its widest vector register, unless the machine decides them.
    pub fn vector_bits(self, instruction: Instruction) -> Option<u16> {
        match self {
            Isa::X86 => x86::vector_bits(instruction),
            Isa::Aarch64 => aarch64::vector_bits(instruction),
            _ => None,
        }
    }

    /// The name under which an instruction is counted.
    pub fn opcode<'a>(self, instruction: Instruction<'a>) -> &'a str {
        if self == Isa::RiscV { instruction.mnemonic } else { instruction.stem() }
    }
}

impl<'a> Instruction<'a> {
    /// The mnemonic up to its first dot.
    fn stem(self) -> &'a str {
        self.mnemonic.split('.').next().unwrap_or(self.mnemonic)
    }

    /// The names and numbers among the operands.
    fn words(self) -> impl Iterator<Item = &'a str> {
        let is_break = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        self.operands.split(is_break).filter(|word| !word.is_empty())
    }

    /// Whether an operand is one of these prefixes with a number, as `ymm3` is.
    fn has_register(self, prefixes: &[&str]) -> bool {
        self.words().any(|word| {
            let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit());
            (1..=3).contains(&(word.len() - prefix.len())) && prefixes.contains(&prefix)
        })
    }
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}
