//! Errors and panics, as the codes and messages that C gets.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use rhocast_core::{Error, ErrorKind, Result};

const OK: c_int = 0;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// Where the panic that is being caught was raised.
    static ORIGIN: Cell<Option<String>> = const { Cell::new(None) };
}

/// Does the work of an exported function, and gives its code. The thread's floating-point mode has no
/// effect on the work, so a program that traps exceptions gets none from it.
pub fn guard(work: impl FnOnce() -> Result<()>) -> c_int {
    let Err(error) = rhocast_device::in_default_mode(|| catch(work)) else { return OK };
    let message = CString::new(error.to_string().replace('\0', " ")).unwrap_or_default();
    // A thread that is ending has no message any more.
    let _ = MESSAGE.try_with(|last| last.replace(message));
    match error.kind() {
        ErrorKind::Input => 1,
        ErrorKind::ElementType => 2,
        ErrorKind::Index => 3,
        ErrorKind::Memory => 4,
        ErrorKind::Environment => 5,
        _ => 6,
    }
}

/// The message of this thread's last error.
pub fn message() -> *const c_char {
    MESSAGE.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Turns a panic of `work` into an error, and keeps it from being printed.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match IS_CATCHING.get() {
            true => _ = ORIGIN.try_with(|it| it.set(panic.location().map(ToString::to_string))),
            false => usual(panic),
        }));
    });
    let was_catching = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    outcome.unwrap_or_else(|payload| {
        let cause = payload.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        let origin = ORIGIN.try_with(Cell::take).ok().flatten().map(|at| format!(" at {at}"));
        let message = format!("a bug in rhocast{}: {cause}", origin.unwrap_or_default());
        Err(Error::new(ErrorKind::Check, message))
    })
}
