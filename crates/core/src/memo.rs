//! Compiled kernels, remembered by what a call looks like.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Device;

/// Entries kept. Each holds mapped code, and a process has only so many memory mappings.
const CAPACITY: usize = 1024;

/// Words that need no heap: enough for the shapes and strides of eight arrays of eight dimensions.
const INLINE_WORDS: usize = 256;

/// All that decides which kernel serves a call, as words.
#[derive(Default)]
pub struct Key(SmallVec<[usize; INLINE_WORDS]>);

impl Key {
    /// Adds a list, so that no two sequences of lists give the same key.
    pub fn push(&mut self, words: impl ExactSizeIterator<Item = usize>) {
        self.0.push(words.len());
        self.0.extend(words);
    }

    pub fn words(&self) -> &[usize] {
        &self.0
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

/// A bounded map, which forgets the entry that was used least recently.
pub struct Table<T> {
    /// With the time of the last use.
    entries: FxHashMap<Box<[usize]>, (u64, Arc<T>)>,
    clock: u64,
}

impl<T> Table<T> {
    pub const EMPTY: Table<T> =
        Table { entries: FxHashMap::with_hasher(rustc_hash::FxBuildHasher), clock: 0 };

    /// The entry that was used last.
    pub fn latest(&self) -> Option<Arc<T>> {
        self.entries.values().max_by_key(|(used, _)| *used).map(|(_, entry)| entry.clone())
    }

    pub fn find(&mut self, key: &Key) -> Option<Arc<T>> {
        self.clock += 1;
        let (used, entry) = self.entries.get_mut(&key.0[..])?;
        *used = self.clock;
        Some(entry.clone())
    }

    pub fn insert(&mut self, key: &Key, entry: Arc<T>) {
        if self.entries.len() >= CAPACITY {
            let oldest = self.entries.values().map(|(used, _)| *used).min();
            self.entries.retain(|_, (used, _)| Some(*used) != oldest);
        }
        self.clock += 1;
        self.entries.insert(key.0[..].into(), (self.clock, entry));
    }
}
