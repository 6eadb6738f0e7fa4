//! The signals that would end a process with no word, or with files left behind.
//!
//! rhocast may be a library in someone else's program. So a handler is installed only while there is
//! something for it to guard, and it passes on whatever is not its own.

mod bus;
mod table;
mod transient;

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

pub(crate) use bus::GuardedPages;
pub use transient::{Sweeper, Transient, TransientFolder};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static IS_FORGONE: AtomicBool = AtomicBool::new(false);

/// From now on no handler is installed, for a program whose signals are all its own. A signal may
/// then leave a temporary file behind.
pub fn forgo_signal_handlers() {
    IS_FORGONE.store(true, SeqCst);
}

/// The handler of one signal, which is installed while anyone holds it.
#[derive(Debug)]
struct Hook {
    signal: c_int,
    handler: Handler,
    /// Whether it goes in front of the program's own handler, and not only in place of the default.
    goes_first: bool,
    holders: Mutex<usize>,
    /// A box with the action that it displaced, until someone takes that to put it back.
    displaced: AtomicPtr<libc::sigaction>,
}

/// Keeps a hook installed.
#[derive(Debug)]
struct Held(&'static Hook);

impl Hook {
    const fn new(signal: c_int, handler: Handler, goes_first: bool) -> Hook {
        let displaced = AtomicPtr::new(ptr::null_mut());
        Hook { signal, handler, goes_first, holders: Mutex::new(0), displaced }
    }

    fn hold(&'static self) -> Held {
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        *holders += 1;
        let found = self.action(None);
        let is_wanted = self.goes_first || found.sa_sigaction == libc::SIG_DFL;
        if *holders == 1 && is_wanted && !IS_FORGONE.load(SeqCst) {
            self.displaced.store(Box::into_raw(Box::new(found)), SeqCst);
            let mut own = default_action();
            own.sa_sigaction = self.handler as usize;
            own.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            self.action(Some(&own));
        }
        Held(self)
    }

    /// For the handler: puts back the action that it displaced. A second time that is the default,
    /// so that two handlers cannot pass a signal to and fro.
    fn step_aside(&self) {
        // SAFETY: the swap takes the box, if there is one, so nobody frees it.
        let displaced = unsafe { self.displaced.swap(ptr::null_mut(), SeqCst).as_ref() };
        self.action(Some(displaced.unwrap_or(&default_action())));
    }

    /// For the handler: has the signal arrive again once it returns.
    fn raise(&self) {
        // SAFETY: it takes no pointer, and may be called in a handler.
        unsafe { libc::raise(self.signal) };
    }

    /// The signal's action, which `new` then replaces.
    fn action(&self, new: Option<&libc::sigaction>) -> libc::sigaction {
        let mut old = default_action();
        // SAFETY: both pointers are to live actions or null, and our handlers take no lock and
        // allocate nothing.
        unsafe { libc::sigaction(self.signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) };
        old
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let Held(hook) = *self;
        let mut holders = hook.holders.lock().unwrap_or_else(PoisonError::into_inner);
        *holders -= 1;
        if *holders > 0 {
            return;
        }
        let displaced = hook.displaced.swap(ptr::null_mut(), SeqCst);
        // SAFETY: it came from a box, which the swap has taken.
        let displaced = (!displaced.is_null()).then(|| unsafe { Box::from_raw(displaced) });
        // A handler that the program has installed meanwhile stays.
        if hook.action(None).sa_sigaction == hook.handler as usize {
            hook.action(displaced.as_deref());
        }
    }
}

fn default_action() -> libc::sigaction {
    // SAFETY: zeros are `SIG_DFL`, with no flags and an empty mask.
    unsafe { mem::zeroed() }
}
