//! The CPUs that code can be built for on any host, and the compilers that do it.

use std::env;

use crate::compiler::newest_version;
use crate::{Compiler, Error, flags, locate};

/// Names the compiler for another CPU, as `CC` does the host's.
const COMPILER_VARIABLE: &str = "RHOCAST_CROSS_CC";

/// NEON's length, and the least that V allows.
const SHORTEST_VECTOR_BYTES: u64 = 16;

/// An instruction set with vectors, under Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// With NEON.
    Aarch64,
    /// With V 1.0.
    RiscV64,
}

impl Family {
    /// Each of them.
    pub const ALL: [Family; 2] = [Family::Aarch64, Family::RiscV64];

    /// The one of a machine whose `isa` is this.
    pub fn of_isa(isa: &str) -> Option<Family> {
        Family::ALL.into_iter().find(|own| isa.eq_ignore_ascii_case(own.isa()))
    }

    /// The name of its vectors, as a machine's `isa`.
    pub fn isa(self) -> &'static str {
        match self {
            Family::Aarch64 => "neon",
            Family::RiscV64 => "rvv",
        }
    }

    /// As compilers name it.
    pub fn name(self) -> &'static str {
        match self {
            Family::Aarch64 => "aarch64",
            Family::RiscV64 => "riscv64",
        }
    }

    /// Whether this process runs on one.
    pub fn is_host(self) -> bool {
        self.name() == env::consts::ARCH
    }

    /// QEMU's program for it, which is also the name of the device.
    pub fn emulator(self) -> String {
        format!("qemu-{}", self.name())
    }

    fn triple(self) -> String {
        format!("{}-linux-gnu", self.name())
    }
}

/// What code is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(super) family: Family,
    /// The code is wrong on registers that are shorter than this.
    pub(super) vector_bytes: u64,
}

impl Target {
    /// Every processor of a family.
    pub fn any(family: Family) -> Target {
        Target { family, vector_bytes: SHORTEST_VECTOR_BYTES }
    }

    /// Those on which a vector of so many bytes takes one register. NEON has only one length.
    pub fn with_vectors(family: Family, bytes: u64) -> Target {
        let any = Target::any(family);
        match family {
            Family::Aarch64 => any,
            Family::RiscV64 => Target { vector_bytes: bytes.max(any.vector_bytes), ..any },
        }
    }

    /// Whether this process runs on one of its family.
    pub fn is_host(self) -> bool {
        self.family.is_host()
    }

    /// The start of a command that compiles for it on any host, unless the host's own compiler does
    /// that unasked.
    pub fn command(self) -> Option<String> {
        let clang = vec![format!("clang --target={}", self.family.triple())];
        (!self.is_host() || !self.sets().is_empty())
            .then(|| [clang, self.sets()].concat().join(" "))
    }

    /// `RHOCAST_CROSS_CC`, or else the newest clang, or else gcc for AArch64. gcc before 14 makes
    /// scalar code of vectors for RISC-V.
    pub fn compiler(self) -> Result<Compiler, Error> {
        let chosen = env::var(COMPILER_VARIABLE).unwrap_or_default();
        let gcc = || {
            let name = format!("{}-gcc", self.family.triple());
            Compiler::named(&name).ok().filter(|_| self.family == Family::Aarch64)
        };
        let compiler = match chosen.trim() {
            "" => self.clang().or_else(gcc).ok_or_else(|| Error::NoDevice {
                device: self.family.emulator(),
                cause: format!(
                    "no C compiler and linker for {} were found. Install clang 17 or later with \
                     lld (Debian 12: `apt install clang-19 lld-19`), or set {COMPILER_VARIABLE}",
                    self.family.name()
                ),
            })?,
            command => Compiler::named(command)?,
        };
        Ok(compiler.for_sets(self.sets()))
    }

    fn clang(self) -> Option<Compiler> {
        let triple = self.family.triple();
        let name = newest_version("clang").unwrap_or("clang".into());
        let own = locate(&name)?.canonicalize().ok()?.with_file_name("ld.lld");
        let linker = if own.exists() || locate("ld.lld").is_some() {
            " -fuse-ld=lld"
        } else {
            locate(&format!("{triple}-ld")).map(|_| "")?
        };
        Compiler::named(&format!("{name} --target={triple}{linker}")).ok()
    }

    fn sets(self) -> Vec<String> {
        match self.family {
            Family::Aarch64 => Vec::new(),
            Family::RiscV64 => vec![flags::riscv(self.vector_bytes)],
        }
    }
}
