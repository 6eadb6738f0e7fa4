//! The floating-point mode that kernels run in: round to nearest, subnormals kept, no traps.
//!
//! The mode belongs to a thread, and a host program may have changed it (PyTorch's
//! `set_flush_denormal`, or any library linked with `-ffast-math`). A result would then depend on
//! which thread computed it.

/// Does `work` in the default mode. On x86-64, the exception flags that it raises are then lowered.
pub fn in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    let mode = DefaultMode::enter();
    let outcome = work();
    if control::read() != mode.before {
        control::write(mode.before);
    }
    outcome
}

/// Keeps this thread in the default mode until it is dropped.
pub(crate) struct DefaultMode {
    before: control::Word,
}

impl DefaultMode {
    #[inline]
    pub(crate) fn enter() -> DefaultMode {
        let before = control::read();
        if before & control::MODE_BITS != control::DEFAULT {
            control::write(before & !control::MODE_BITS | control::DEFAULT);
        }
        DefaultMode { before }
    }
}

impl Drop for DefaultMode {
    #[inline]
    fn drop(&mut self) {
        if self.before & control::MODE_BITS != control::DEFAULT {
            control::write(self.before);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Word = u32;
    /// All of MXCSR but its six exception flags.
    pub const MODE_BITS: Word = 0xffc0;
    /// Every exception masked.
    pub const DEFAULT: Word = 0x1f80;

    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: it stores four bytes to a local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the default mode, or one that this thread was in.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR holds only modes.
    pub const MODE_BITS: Word = !0;
    pub const DEFAULT: Word = 0;

    pub fn read() -> Word {
        let word;
        // SAFETY: it reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: Word) {
        // SAFETY: the word is the default mode, or one that this thread was in.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) };
    }
}

/// Elsewhere the mode is left as it is.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u32;
    pub const MODE_BITS: Word = !0;
    pub const DEFAULT: Word = 0;

    pub fn read() -> Word {
        DEFAULT
    }

    pub fn write(_: Word) {}
}
