//! Compiling, loading and launching generated code.
//!
//! An [`Executable`] holds machine code, and a [`Compiler`] and a [`Cache`] turn C text into a
//! [`Library`]. A [`Kernel`] is the function of either, with the [`Signature`] that each launch is checked against.
//!
//! ```
//! use rhocast_device::{Arg, ArrayParameter, Cache, Compiler, Kernel, Signature};
//!
//! let source = "void rhocast_phase(int phase, int worker, void *const *arrays,
//!                                  const long long *integers, char *scratch) {
//!     ((float *)arrays[0])[worker] *= 2;
//! }";
//! let home = tempfile::tempdir()?;
//! let library = Cache::under(home.path()).load(&Compiler::find()?, source)?;
//! let x = ArrayParameter { name: "x".into(), bytes: 12, align: 4, written: true };
//! let signature = Signature { arrays: vec![x], phases: vec![3], ..Signature::default() };
//!
//! let mut x = [1f32, 2., 3.];
//! Kernel::new(library, signature)?.launch(&mut [Arg::write(&mut x)], &[])?;
//! assert_eq!(x, [2., 4., 6.]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![allow(unsafe_code, reason = "this crate is where foreign code is loaded and called")]

mod cache;
mod compiler;
mod error;
mod executable;
mod flags;
mod float_mode;
mod flush;
pub mod gpu;
mod hoard;
mod home;
pub mod host;
mod isolate;
mod kernel;
mod library;
mod mapped;
mod memory;
mod pool;
pub mod qemu;
mod signals;
mod signature;
mod temporary;

pub use cache::Cache;
pub use compiler::{Compiler, locate};
pub use error::Error;
pub use executable::Executable;
pub use float_mode::in_default_mode;
pub use flush::{CAN_FLUSH, flush};
pub use hoard::Hoard;
pub use home::{cache_home, home};
pub use isolate::{Crash, isolated};
pub use kernel::Kernel;
pub use library::Library;
pub use mapped::MappedFile;
pub use memory::{BUFFER_ALIGN, Buffer};
pub use pool::{OpenMp, parallel};
pub use signals::{Sweeper, Transient, TransientFolder, forgo_signal_handlers};
pub use signature::{Arg, ArrayParameter, IntegerParameter, Signature};
pub use temporary::Temporary;
