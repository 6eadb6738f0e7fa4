//! The little that CUDA and OpenCL each have to provide.

use super::course::Course;
use super::{Entry, Launch};
use crate::{Cache, Error};

/// A device's address under CUDA, and a `cl_mem` under OpenCL. A kernel takes either in 8 bytes.
pub(super) type Handle = u64;

/// A failure in a driver's own words, which do not name the device.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it is out of memory")]
    OutOfMemory,
    #[error("{0}")]
    Other(String),
    /// Of the compiler or the cache, and so not of the device.
    #[error(transparent)]
    Host(#[from] Error),
}

/// An open device. Each method waits until the device has done what it asks.
pub(super) trait Backend: Send + Sync {
    /// `bytes` is not zero.
    fn allocate(&self, bytes: usize) -> Result<Handle, Fault>;

    /// The bytes that no process has taken, if the driver tells.
    fn free_bytes(&self) -> Option<u64>;

    /// # Safety
    /// `memory` came from `allocate`, and is not used again.
    unsafe fn free(&self, memory: Handle);

    /// # Safety
    /// The range is not empty, and lies within live memory of this device.
    unsafe fn write(&self, to: Handle, offset: usize, from: &[u8]) -> Result<(), Fault>;

    /// # Safety
    /// As for `write`.
    unsafe fn read(&self, from: Handle, offset: usize, to: &mut [u8]) -> Result<(), Fault>;

    /// # Safety
    /// As for `write`.
    unsafe fn fill(&self, to: Handle, bytes: usize, byte: u8) -> Result<(), Fault>;

    /// # Safety
    /// As for `write`, on both sides, which do not overlap.
    unsafe fn copy(&self, to: Handle, from: Handle, bytes: usize) -> Result<(), Fault>;

    /// Compiles source and loads the result.
    fn load(&'static self, cache: &Cache, source: &str) -> Result<Box<dyn Code>, Fault>;
}

/// Compiled code on a device.
pub(super) trait Code: Send + Sync {
    /// Whether a cache had it.
    fn was_cached(&self) -> bool;

    /// What the driver was given, unless that was source.
    fn image(&self) -> Option<&[u8]> {
        None
    }

    /// Looks the entries up, and makes sure that each can run with its threads and shared memory.
    fn bind(&self, entries: &[Entry]) -> Result<Box<dyn Sequence>, Fault>;
}

/// Entries that are ready to be launched. There is at least one.
pub(super) trait Sequence: Send {
    /// One call.
    ///
    /// # Safety
    /// The words of `course` are the arguments that every entry takes, and its code touches only what they lend.
    unsafe fn launch(&mut self, course: &Course<'_>) -> Result<(), Fault>;

    /// The seconds that so many calls take, by the device's own clock.
    ///
    /// # Safety
    /// As for `launch`.
    unsafe fn time(
        &mut self,
        course: &Course<'_>,
        calls: u64,
        launch: Launch,
    ) -> Result<f64, Fault>;
}

/// The refusal of an entry whose registers leave room for only so many threads in a block.
pub(super) fn too_many_threads(entry: &Entry, most: usize) -> Fault {
    let Entry { name, threads, .. } = entry;
    Fault::Other(format!(
        "{name} is derived for blocks of {threads} threads, but as compiled it can have only {most}"
    ))
}
