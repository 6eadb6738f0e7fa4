//! Compiled kernels, remembered by what a call looks like.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use rhocast_core::Device;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Entries kept. Each holds a loaded library, and a process has only so many memory mappings.
const CAPACITY: usize = 1024;

/// All that decides which kernel serves a call, as words.
#[derive(Default)]
pub struct Key(SmallVec<[usize; 64]>);

impl Key {
    /// Adds a list, so that no two sequences of lists give the same key.
    pub fn push(&mut self, words: impl ExactSizeIterator<Item = usize>) {
        self.0.push(words.len());
        self.0.extend(words);
    }

    /// Adds where the call runs.
    pub fn push_device(&mut self, device: Device) {
        match device {
            Device::Cuda(index) => self.push([0, index].into_iter()),
            Device::OpenCl(index) => self.push([1, index].into_iter()),
            Device::Cpu => self.0.push(0),
            other => self.push(other.to_string().bytes().map(usize::from)),
        }
    }
}

/// A bounded map. Its lock is held only while the GIL is, so `fork` never finds it locked.
pub struct Memo<T>(Mutex<Table<T>>);

struct Table<T> {
    /// With the time of the last use.
    entries: FxHashMap<Box<[usize]>, (u64, Arc<T>)>,
    clock: u64,
}

impl<T> Memo<T> {
    pub const fn new() -> Memo<T> {
        let entries = FxHashMap::with_hasher(rustc_hash::FxBuildHasher);
        Memo(Mutex::new(Table { entries, clock: 0 }))
    }

    /// The entry for `key`, which `make` supplies the first time.
    pub fn get(
        &self,
        py: Python<'_>,
        key: &Key,
        make: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<Arc<T>> {
        if let Some(found) = self.lock(py).find(key) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        self.lock(py).insert(key, made.clone());
        Ok(made)
    }

    /// The entry that was used last.
    pub fn latest(&self, py: Python<'_>) -> Option<Arc<T>> {
        let table = self.lock(py);
        table.entries.values().max_by_key(|(used, _)| *used).map(|(_, entry)| entry.clone())
    }

    fn lock(&self, _attached: Python<'_>) -> MutexGuard<'_, Table<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Table<T> {
    fn find(&mut self, key: &Key) -> Option<Arc<T>> {
        self.clock += 1;
        let (used, entry) = self.entries.get_mut(&key.0[..])?;
        *used = self.clock;
        Some(entry.clone())
    }

    fn insert(&mut self, key: &Key, entry: Arc<T>) {
        if self.entries.len() >= CAPACITY {
            let oldest = self.entries.values().map(|(used, _)| *used).min();
            self.entries.retain(|_, (used, _)| Some(*used) != oldest);
        }
        self.clock += 1;
        self.entries.insert(key.0[..].into(), (self.clock, entry));
    }
}
