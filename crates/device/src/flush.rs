//! Taking arrays out of every cache, for a cold call.

use crate::{BUFFER_ALIGN, parallel};

/// Whether a program can do that on this processor.
pub const CAN_FLUSH: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Writes back the lines of some arrays, and drops them from the caches of all cores. So many
/// threads share the work, which also keeps them awake for the call.
pub fn flush(arrays: &[&[u8]], threads: usize) {
    parallel(threads, &|thread| {
        for array in arrays {
            let share =
                array.chunks(array.len().div_ceil(threads).max(1)).nth(thread).unwrap_or_default();
            // An array need not start on a line, so its last byte may be in one more.
            share.iter().step_by(BUFFER_ALIGN).chain(share.last()).for_each(line);
        }
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        // SAFETY: every x86-64 has it, and it only waits.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_mfence()
        };
    });
}

#[cfg(target_arch = "x86_64")]
fn line(byte: &u8) {
    // SAFETY: the byte can be read, and keeps its value. These are the bytes of `clflushopt`, which
    // does not wait for the one before it. A processor that lacks it takes them for `clflush`.
    unsafe { std::arch::asm!(".byte 0x66", "clflush [rdi]", in("rdi") byte, options(nostack)) };
}

#[cfg(target_arch = "aarch64")]
fn line(byte: &u8) {
    // SAFETY: the byte can be read, and keeps its value. Linux and macOS let any program do this.
    unsafe { std::arch::asm!("dc civac, {0}", in(reg) byte, options(nostack)) };
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn line(_: &u8) {}
