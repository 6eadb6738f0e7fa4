//! Memory for arrays: aligned buffers.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::{Error, host};

/// Every [`Buffer`] starts at a multiple of this many bytes: a cache line, and the widest vector.
pub const BUFFER_ALIGN: usize = 64;
/// Bytes in a huge page of x86-64, and of AArch64 with 4 KiB pages.
const HUGE_PAGE: usize = 2 << 20;
/// Buffers of this many bytes get pages of their own, which are zeroed only when touched.
const MAPPED_FROM: usize = 64 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; BUFFER_ALIGN]);

/// Zeroed bytes, aligned to [`BUFFER_ALIGN`]. It dereferences to `[u8]`.
pub struct Buffer {
    storage: Storage,
    len: usize,
}

enum Storage {
    Heap(Vec<Line>),
    Pages { map: MmapMut, start: usize },
}

impl Buffer {
    /// A buffer of `bytes` zeros. One that fills a huge page is on huge pages, where the system has them.
    pub fn zeroed(bytes: usize) -> Result<Buffer, Error> {
        if bytes >= HUGE_PAGE {
            return Buffer::on_huge_pages(bytes);
        }
        let storage = if bytes >= MAPPED_FROM {
            let map = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
            Storage::Pages { map, start: 0 }
        } else {
            // Even an empty buffer has an aligned address of its own.
            Storage::Heap(vec![Line::zeroed(); bytes.div_ceil(BUFFER_ALIGN).max(1)])
        };
        Ok(Buffer { storage, len: bytes })
    }

    /// A buffer of `bytes` zeros that starts on a huge page. Such a page is contiguous in physical
    /// memory, so it spreads evenly over the sets of a cache, and it takes one entry of the TLB.
    pub fn on_huge_pages(bytes: usize) -> Result<Buffer, Error> {
        let padded = bytes.checked_next_multiple_of(HUGE_PAGE);
        let padded = padded.and_then(|whole| whole.checked_add(HUGE_PAGE));
        let map = padded.and_then(|padded| MmapMut::map_anon(padded).ok());
        let map = map.ok_or(Error::OutOfMemory { bytes })?;
        host::prefer_huge_pages(map.as_ptr().addr()..map.as_ptr().addr() + map.len());
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        Ok(Buffer { storage: Storage::Pages { map, start }, len: bytes })
    }

    /// A buffer that holds a copy of `values`.
    pub fn copy_of<T: Pod>(values: &[T]) -> Result<Buffer, Error> {
        let mut buffer = Buffer::zeroed(size_of_val(values))?;
        buffer.copy_from_slice(bytemuck::cast_slice(values));
        Ok(buffer)
    }

    /// The bytes as whole elements of type `T`.
    pub fn view<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self[..self.len - self.len % size_of::<T>()])
    }

    /// The bytes as whole elements of type `T`, to write.
    pub fn view_mut<T: Pod>(&mut self) -> &mut [T] {
        let whole = self.len - self.len % size_of::<T>();
        bytemuck::cast_slice_mut(&mut self[..whole])
    }
}

impl Deref for Buffer {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(lines) => &bytemuck::cast_slice(lines)[..self.len],
            Storage::Pages { map, start } => &map[*start..][..self.len],
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(lines) => &mut bytemuck::cast_slice_mut(lines)[..self.len],
            Storage::Pages { map, start } => &mut map[*start..][..self.len],
        }
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}
