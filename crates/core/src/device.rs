//! Where a kernel runs, and how it is launched there.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use rhocast_device::gpu::{Api, Gpu, Nvrtc};
use rhocast_device::qemu::{Emulator, Family};
use rhocast_emit::grid::Dialect;
use rhocast_measure::Store;

use crate::{Error, Result};

const KNOWN: &str = "cpu, cuda[:N], opencl[:N], qemu-aarch64 and qemu-riscv64";

/// Where a kernel runs. A device that is missing is an error: nothing falls back to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// This host's processor.
    #[default]
    Cpu,
    /// One of NVIDIA's GPUs, by CUDA's number for it.
    Cuda(usize),
    /// A device of any OpenCL driver. They are numbered over all drivers, with GPUs before CPUs.
    OpenCl(usize),
    /// AArch64 with NEON, under QEMU. Results are that processor's, and times are the emulator's.
    QemuAarch64,
    /// RISC-V with V, under QEMU. `QEMU_CPU` chooses the length of its vectors.
    QemuRiscV64,
}

/// How calls reach a GPU when they are timed or predicted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Launch {
    /// Back to back, with none waiting for the one before.
    #[default]
    Stream,
    /// As replays of a CUDA graph.
    Graph,
    /// Each by itself, on an idle device, between two events of its own.
    Eager,
}

crate::spelled!(Launch is "a way to launch": Stream = "stream", Graph = "graph", Eager = "eager");

/// How a device is reached.
pub enum Kind {
    Host,
    Gpu(Api, usize),
    Emulated(Family),
}

impl Device {
    /// Has CUDA's compiler, NVRTC, looked for in these folders too, such as those of `sys.path`.
    pub fn look_for_nvrtc_in(folders: impl IntoIterator<Item = PathBuf>) {
        Nvrtc::look_in(folders);
    }
}

#[doc(hidden)]
impl Device {
    pub fn kind(self) -> Kind {
        match self {
            Device::Cpu => Kind::Host,
            Device::Cuda(index) => Kind::Gpu(Api::Cuda, index),
            Device::OpenCl(index) => Kind::Gpu(Api::OpenCl, index),
            Device::QemuAarch64 => Kind::Emulated(Family::Aarch64),
            Device::QemuRiscV64 => Kind::Emulated(Family::RiscV64),
        }
    }

    /// Opens it, if it is a GPU.
    pub fn gpu(self) -> Result<Option<&'static Gpu>> {
        let Kind::Gpu(api, index) = self.kind() else { return Ok(None) };
        Gpu::open(api, index).map(Some).map_err(Error::from_device)
    }

    /// The language of the code that it runs, unless that is C.
    pub fn dialect(self) -> Option<Dialect> {
        match self {
            Device::Cuda(_) => Some(Dialect::Cuda),
            Device::OpenCl(_) => Some(Dialect::OpenCl),
            _ => None,
        }
    }

    /// The user's machines, where `local` is this device.
    pub fn store(self) -> Result<Store> {
        match self.kind() {
            Kind::Host => Ok(Store::in_home()),
            Kind::Gpu(api, index) => Gpu::open(api, index).map(|gpu| Store::in_home().for_gpu(gpu)),
            Kind::Emulated(family) => {
                Emulator::find(family).map(|emulator| Store::in_home().for_emulator(emulator))
            }
        }
        .map_err(Error::from_device)
    }

    /// What its probe measures, and how long that takes.
    pub fn probe_words(self, is_thorough: bool) -> (String, &'static str) {
        let wait = |quick| if is_thorough { " (a minute)" } else { quick };
        match self.kind() {
            Kind::Host => ("this machine".into(), wait(" (15 s at most)")),
            Kind::Gpu(..) => (self.to_string(), wait(" (30 s at most)")),
            Kind::Emulated(_) => (self.to_string(), ""),
        }
    }

    /// The kind of CPU, if it is an emulated one.
    pub fn family(self) -> Option<Family> {
        if let Kind::Emulated(family) = self.kind() { Some(family) } else { None }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            Kind::Host => f.write_str("cpu"),
            Kind::Gpu(api, index) => write!(f, "{api}:{index}"),
            Kind::Emulated(family) => f.write_str(&family.emulator()),
        }
    }
}

/// Reads `cpu`, `cuda`, `cuda:N`, `opencl`, `opencl:N`, `qemu-aarch64` or `qemu-riscv64`.
impl FromStr for Device {
    type Err = Error;
    fn from_str(name: &str) -> Result<Device> {
        let plain = name.trim().to_ascii_lowercase();
        let (kind, index) = plain.split_once(':').unwrap_or((&plain, "0"));
        match (kind, index.parse()) {
            ("cpu", Ok(0)) => Ok(Device::Cpu),
            ("cuda", Ok(index)) => Ok(Device::Cuda(index)),
            ("opencl", Ok(index)) => Ok(Device::OpenCl(index)),
            ("qemu-aarch64", Ok(0)) => Ok(Device::QemuAarch64),
            ("qemu-riscv64", Ok(0)) => Ok(Device::QemuRiscV64),
            _ => Err(Error::input(format!("`{name}` is not a device; there are {KNOWN}"))),
        }
    }
}
