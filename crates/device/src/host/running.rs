//! What Linux offers for linking code and for backing its memory.

use std::ops::Range;

/// Whether a shared object may leave symbols for the loading process to supply.
pub(crate) const SYMBOLS_BIND_AT_LOAD: bool = cfg!(target_os = "linux");

/// Asks for transparent huge pages within some bytes. Without them the memory is only slower.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages(bytes: Range<usize>) {
    let start = bytes.start.next_multiple_of(super::page_bytes() as usize);
    // SAFETY: this advice changes no contents, and an address that is not mapped only makes it fail.
    unsafe { libc::madvise(start as *mut _, bytes.end.saturating_sub(start), libc::MADV_HUGEPAGE) };
}

/// There are none to ask for.
#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages(_: Range<usize>) {}
