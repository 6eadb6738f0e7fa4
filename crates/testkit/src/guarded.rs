//! Bytes beside a page that cannot be touched, so that machine code which strays from them crashes.

#![allow(unsafe_code, reason = "only the system can take a page away")]

use memmap2::MmapMut;

/// A multiple of the size of a page on any system.
const PAGE_BYTES: usize = 1 << 16;

/// A copy of some bytes, between two such pages.
pub struct Guarded {
    pages: MmapMut,
    start: usize,
    len: usize,
}

impl Guarded {
    /// The bytes touch the page after them if `at_end`, and else the one before.
    pub fn new(bytes: &[u8], at_end: bool) -> Guarded {
        let (len, room) = (bytes.len(), bytes.len().next_multiple_of(PAGE_BYTES));
        let mut pages = MmapMut::map_anon(room + 2 * PAGE_BYTES).unwrap();
        let start = PAGE_BYTES + if at_end { room - len } else { 0 };
        pages[start..][..len].copy_from_slice(bytes);
        for guard in [0, PAGE_BYTES + room] {
            // SAFETY: the page is one of the mapping's, and nothing refers to it.
            let failed = unsafe {
                libc::mprotect(pages.as_mut_ptr().add(guard).cast(), PAGE_BYTES, libc::PROT_NONE)
            };
            assert_eq!(failed, 0);
        }
        Guarded { pages, start, len }
    }

    /// Where they start.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.pages.as_mut_ptr().wrapping_add(self.start)
    }

    /// What they are now.
    pub fn to_vec(&self) -> Vec<u8> {
        // SAFETY: these are the bytes between the guards.
        unsafe { std::slice::from_raw_parts(self.pages.as_ptr().add(self.start), self.len) }
            .to_vec()
    }
}
