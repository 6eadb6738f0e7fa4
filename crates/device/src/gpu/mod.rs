//! Devices that run blocks of threads, through CUDA or OpenCL. Both are loaded at run time.
//!
//! A [`Gpu`] gives [`Memory`], and compiles source into a [`Module`]. A [`Program`] is some entries
//! of a module, which are launched in order. Every operation has ended when it returns.
//!
//! ```no_run
//! use rhocast_device::gpu::{Api, Entry, Gpu, Program};
//! use rhocast_device::{ArrayParameter, Cache, Signature};
//!
//! let source = "kernel void rhocast_0(global float *x, global char *scratch) {
//!     x[get_global_id(0)] *= 2;
//! }";
//! let gpu = Gpu::open(Api::OpenCl, 0)?;
//! let x = ArrayParameter { name: "x".into(), bytes: 12, align: 16, written: true };
//! let entry = Entry { name: "rhocast_0".into(), blocks: 3, threads: 1, shared_bytes: 0 };
//! let signature = Signature { arrays: vec![x], ..Signature::default() };
//! let program = Program::new(&gpu.load(&Cache::in_home(), source)?, vec![entry], signature)?;
//!
//! let mut x = gpu.copy_of(&[1f32, 2., 3.])?;
//! program.launch(&mut [x.lend_mut()], &[])?;
//! let mut doubled = [0f32; 3];
//! x.read(0, bytemuck::cast_slice_mut(&mut doubled))?;
//! assert_eq!(doubled, [2., 4., 6.]);
//! # Ok::<(), rhocast_device::Error>(())
//! ```

mod about;
mod backend;
mod course;
mod cuda;
mod foreign;
mod memory;
mod nvrtc;
mod opencl;
mod placed;
mod program;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use about::About;
pub use course::Step;
pub use memory::{ALIGN, Lent, Memory};
pub use nvrtc::{Compilation, Nvrtc};
pub use placed::Placed;
pub use program::{Entry, Launch, Module, Program};

use crate::Error;
use backend::{Backend, Fault};

/// The way to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Api {
    /// NVIDIA's driver, with NVRTC as the compiler.
    Cuda,
    /// Any vendor's OpenCL, 1.2 or later.
    OpenCl,
}

/// A device that is open. It stays so until the process ends, and any thread may use it.
pub struct Gpu {
    api: Api,
    index: usize,
    about: About,
    backend: Box<dyn Backend>,
    /// The bytes of all its [`Memory`].
    allocated: AtomicU64,
    /// All programs share one scratch, and take turns under its lock.
    scratch: Mutex<Option<Memory>>,
}

static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

impl Gpu {
    /// The device of this number. OpenCL's are counted over all platforms, with GPUs before CPUs.
    pub fn open(api: Api, index: usize) -> Result<&'static Gpu, Error> {
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.iter().find(|gpu| (gpu.api, gpu.index) == (api, index)) {
            return Ok(gpu);
        }
        let opened = match api {
            Api::Cuda => cuda::open(index),
            Api::OpenCl => opencl::open(index),
        };
        let (about, backend) = opened.map_err(|fault| {
            let device = format!("{api}:{index}");
            Error::NoDevice { device, cause: fault.to_string() }
        })?;
        let (allocated, scratch) = Default::default();
        let gpu = Box::leak(Box::new(Gpu { api, index, about, backend, allocated, scratch }));
        open.push(gpu);
        Ok(gpu)
    }

    /// Whether this process has opened a device. If so, a copy that `fork` makes can use none.
    pub fn any_is_open() -> bool {
        !lock(&OPEN).is_empty()
    }

    /// The way to it.
    pub fn api(&self) -> Api {
        self.api
    }

    /// Its number.
    pub fn index(&self) -> usize {
        self.index
    }

    /// What it says about itself.
    pub fn about(&self) -> &About {
        &self.about
    }

    fn failed(&self, fault: Fault) -> Error {
        match fault {
            Fault::OutOfMemory => self.out_of_memory(None),
            Fault::Other(cause) => Error::Device { device: self.to_string(), cause },
            Fault::Host(error) => error,
        }
    }
}

/// No lock here guards a state that a panic could leave broken.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.about.is_cpu { ", a CPU" } else { "" };
        write!(f, "{}:{} ({}{kind})", self.api, self.index, self.about.name)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
