//! Other CPUs than the host's: building code for them, and running it under QEMU's user mode.
//!
//! A [`Target`] turns the C of a kernel into an [`Image`]: a static program that needs no C library.
//! With an [`Emulator`], that is a [`Kernel`]. It runs in a [`Session`], to which the arrays go
//! through a pipe.

mod image;
mod session;
mod target;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::{env, fmt};

pub use image::Image;
pub use session::Session;
pub use target::{Family, Target};

use crate::{Arg, Cache, Error, Signature, cache, compiler, locate};

/// QEMU's own variable for the CPU string.
const CPU_VARIABLE: &str = "QEMU_CPU";
/// The digits of a hash that tell one emulator's name from another's.
const NAME_DIGITS: usize = 8;

/// QEMU for one family, with the CPU that it plays.
#[derive(Clone, Debug)]
pub struct Emulator {
    family: Family,
    program: PathBuf,
    cpu: String,
}

/// A program with the emulator that runs it. Any number of threads may launch it at once.
#[derive(Clone, Debug)]
pub struct Kernel {
    emulator: Emulator,
    image: Arc<Image>,
}

impl Emulator {
    /// The one on the `PATH`. Its CPU is that of `QEMU_CPU`, or else a usual one with vectors.
    pub fn find(family: Family) -> Result<Emulator, Error> {
        let name = family.emulator();
        let missing = || Error::NoDevice {
            device: name.clone(),
            cause: format!("{name} is not on the PATH (Debian or Ubuntu: `apt install qemu-user`)"),
        };
        let program = locate(&name).or_else(|| locate(&format!("{name}-static")));
        let chosen = env::var(CPU_VARIABLE).ok().filter(|cpu| !cpu.trim().is_empty());
        let usual = match family {
            Family::Aarch64 => "cortex-a72",
            Family::RiscV64 => "rv64,v=true,vlen=256,vext_spec=v1.0",
        };
        let cpu = chosen.as_deref().map_or(usual, str::trim).to_owned();
        Ok(Emulator { family, program: program.ok_or_else(missing)?, cpu })
    }

    /// The same, playing another CPU.
    pub fn with_cpu(self, cpu: &str) -> Emulator {
        Emulator { cpu: cpu.into(), ..self }
    }

    /// What it emulates.
    pub fn family(&self) -> Family {
        self.family
    }

    /// The CPU string, as after `-cpu`.
    pub fn cpu(&self) -> &str {
        &self.cpu
    }

    /// Such as `qemu-riscv64-5f3a09c1`: a short name for this CPU string on that host.
    pub fn name_on(&self, host: &str) -> String {
        let hash = cache::digest(&[self.cpu.as_bytes(), host.as_bytes()]);
        format!("{}-{}", self.family.emulator(), &hash[..NAME_DIGITS])
    }

    /// The first line of what it says to `--version`.
    pub fn version(&self) -> Option<String> {
        compiler::version_of(&mut Command::new(&self.program))
    }

    /// The length of a vector register, as a program finds it.
    pub fn vector_bytes(&self, cache: &Cache) -> Result<u64, Error> {
        let idle = "void rhocast_phase(int a, int b, void *const *c, const long *d, char *e) {}\n";
        let image = Target::any(self.family).build(cache, idle, Signature::default())?;
        Ok(self.load(image).start()?.vector_bytes())
    }

    /// Nothing is started until there is a call.
    pub fn load(&self, image: Image) -> Kernel {
        Kernel { emulator: self.clone(), image: image.into() }
    }

    fn failed(&self, cause: impl ToString) -> Error {
        Error::Device { device: self.to_string(), cause: cause.to_string() }
    }
}

impl Kernel {
    /// The code.
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// Checks the arguments, and calls it once, in a process of its own.
    pub fn launch(&self, arrays: &mut [Arg], integers: &[i64]) -> Result<(), Error> {
        self.start()?.repeat(arrays, integers, 1).map(drop)
    }
}

impl fmt::Display for Emulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -cpu {}", self.family.emulator(), self.cpu)
    }
}
