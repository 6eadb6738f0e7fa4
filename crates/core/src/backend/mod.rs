//! What differs between the devices that run code. Their callers use the traits `Backend` and `Code`.

mod compiled;
mod cpu;
pub mod gpu;
mod memory;
mod qemu;
mod resident;

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use rhocast_codegen::Program;
use rhocast_device::gpu::Placed;
use rhocast_device::{ArrayParameter, IntegerParameter, Signature};
use rhocast_energy::{Meter, Reading};
use rhocast_measure::{Gauge, Protocol, Timing};
use serde::Serialize;

use crate::device::Kind;
use crate::{ArrayInfo, Derivation, Device, Options, Result, Role};
pub use compiled::Compiled;
pub(crate) use cpu::NOTHING;
pub use memory::{Memory, check_host_memory, does_not_fit};
pub use qemu::ARTIFACT;
pub(crate) use qemu::image;
pub use resident::{Transfers, UNPROVED};

/// A device. Nothing is opened until a method needs it.
pub trait Backend {
    /// What it is, for a call on so many threads. It is an error if it cannot run code.
    fn about(&self, threads: usize) -> Result<About>;
    /// Compiles and loads code that does nothing, and then gives the device's name.
    fn try_compiling(&self, options: &Options) -> Result<String>;
    /// Makes sure of the memory on both sides, where the host holds so many bytes for the arrays.
    fn check_memory(&self, derivation: &Derivation, host_bytes: u128) -> Result<()>;
    fn load(&self, derivation: &Derivation) -> Result<Box<dyn Code>>;
    /// Its power sensor, or why there is none.
    fn meter(&self) -> std::result::Result<Meter, String>;

    /// Makes sure that it can run code under these options, before any time is spent on that code.
    fn check(&self, _: &Options) -> Result<()> {
        self.about(1).map(drop)
    }

    /// What tells whether its cores are free, if other programs can share them unseen.
    fn gauge(&self) -> Option<Gauge> {
        None
    }

    /// The machine code of some CUDA source, if this device would get it so.
    fn cubin(
        &self,
        _: &Derivation,
        _source: &dyn Fn() -> Result<String>,
    ) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }
}

/// A kernel that is loaded on its device.
pub trait Code: Debug + Send + Sync {
    /// One call on the caller's arrays, which are those of `wanted`.
    fn launch(&self, arrays: Lent, wanted: &[ArrayInfo], integers: &[i64]) -> Result<()>;
    /// How long it took to compile, unless the code came from the cache.
    fn compile_time(&self) -> Option<Duration>;
    /// The seconds of so many more calls. Other code of this device may have made the first.
    fn repeat(&self, memory: &mut Memory, calls: u64) -> Result<f64>;
    /// Times more calls, and then measures their power.
    fn time(&self, memory: &mut Memory, protocol: Protocol) -> Result<(Timing, Draw)>;

    /// The seconds of the first call, after which the host has its results.
    fn first_call(&self, memory: &mut Memory) -> Result<f64> {
        self.repeat(memory, 1)
    }

    fn warning(&self) -> Option<&str> {
        None
    }

    /// Whether the device rounds some operations otherwise than the DNF does.
    fn is_inexact(&self) -> bool {
        false
    }

    /// What this process has loaded, if the code runs in it.
    fn object(&self) -> Option<Object<'_>> {
        None
    }
}

/// Code for the host.
#[derive(Clone, Copy)]
pub enum Object<'a> {
    /// Machine code of our own.
    Own(&'a Program),
    /// A C compiler's shared object. Its source lies beside it, with the extension `.c`.
    Shared(&'a Path),
}

pub type Lent<'a, 'b> = &'a mut dyn Iterator<Item = Result<Placed<'b>>>;

/// What a device's sensors showed while a kernel ran, or why none was read.
pub type Draw = std::result::Result<Reading, String>;

/// The device that ran a kernel.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct About {
    /// Such as `cuda:0`.
    pub name: String,
    /// `cpu`, `gpu` or `emulator`. An OpenCL device may be a CPU.
    pub kind: &'static str,
    /// What a driver or an emulator calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Its driver, with the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[doc(hidden)]
    #[serde(skip)]
    pub notes: Notes,
}

/// What answers say of a device.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// As a share's record names it.
    pub ran_on: String,
    /// With its software, unless it is the host.
    pub setup: Option<String>,
    /// Who else may be at fault for a wrong result, if anyone.
    pub suspect: Option<String>,
    /// The warning that goes with every time, if it is emulated.
    pub artifact: Option<String>,
    /// Why a time may not be what the user takes it for.
    pub caveat: Option<String>,
    /// The part of the host that its power sensor covers.
    pub sensor: Option<String>,
    pub lacks_f64: bool,
}

impl Device {
    #[doc(hidden)]
    pub fn backend(self) -> Box<dyn Backend> {
        match self.kind() {
            Kind::Host => Box::new(cpu::Host),
            Kind::Gpu(api, index) => Box::new(gpu::Card { api, index }),
            Kind::Emulated(family) => Box::new(qemu::Qemu(family)),
        }
    }
}

/// Whether what a call leaves in an `inout` array could shorten the next call, or fail one of its checks.
fn must_restore(derivation: &Derivation) -> bool {
    let (dnf, arrays) = (derivation.dnf(), derivation.arrays());
    let converges = dnf.loops.iter().any(|it| it.test.is_some() && !it.is_rare);
    let steers = |array: &ArrayInfo| array.dtype.inner().is_integer() && !dnf.loads().is_empty();
    arrays.iter().any(|array| array.role == Role::InOut && (converges || steers(array)))
}

fn signature(derivation: &Derivation, align: fn(&ArrayInfo) -> usize) -> Signature {
    let array = |array: &ArrayInfo| ArrayParameter {
        name: array.name.clone(),
        bytes: array.bytes(),
        align: align(array),
        written: array.role != Role::Input,
    };
    let integers = derivation.integers().iter().map(|integer| IntegerParameter {
        name: integer.name.clone(),
        range: integer.range.clone(),
    });
    Signature {
        arrays: derivation.arrays().iter().map(array).collect(),
        integers: integers.collect(),
        phases: Vec::new(),
        jumps: false,
        scratch_bytes: derivation.form().scratch_bytes() as usize,
    }
}
