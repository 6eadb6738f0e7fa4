//! The functions that C calls. Each trusts its pointers as far as `rhocast.h` describes them.

#![allow(unsafe_code, reason = "foreign code calls these, with pointers")]

use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use rhocast_core::{Derivation, Error, Result};

use crate::argument::Argument;
use crate::boundary::{self, guard};
use crate::call::{self, Call};
use crate::kernel::Kernel;

/// Stands for what a prediction does not know. A NaN would trap, or vanish under `-ffast-math`.
const UNKNOWN: i8 = -1;

/// `rhocast_prediction`.
#[repr(C)]
pub struct Prediction {
    time_s: f64,
    time_low_s: f64,
    time_high_s: f64,
    power_w: f64,
    energy_j: f64,
    flops: f64,
    memory_bytes: i64,
    fits: i32,
    threads: i32,
}

impl Prediction {
    fn of(derivation: &Derivation) -> Prediction {
        let predicted = derivation.predict();
        Prediction {
            time_s: predicted.time_s,
            time_low_s: predicted.time_low_s,
            time_high_s: predicted.time_high_s,
            power_w: predicted.power_w.unwrap_or(UNKNOWN.into()),
            energy_j: predicted.energy_j.unwrap_or(UNKNOWN.into()),
            flops: predicted.flops as f64,
            memory_bytes: predicted.memory_bytes.try_into().unwrap_or(i64::MAX),
            fits: predicted.fits.map_or(UNKNOWN.into(), i32::from),
            threads: derivation.threads().try_into().unwrap_or(i32::MAX),
        }
    }
}

/// # Safety
/// Each pointer is null or valid, and the texts end with a zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rhocast_compile(
    text: *const c_char,
    options: *const c_char,
    kernel: *mut *mut Kernel,
) -> c_int {
    guard(|| {
        check(kernel, "the place for the kernel")?;
        // SAFETY: it is not null, and the caller vouches for the rest.
        unsafe { kernel.write(ptr::null_mut()) };
        // SAFETY: the caller promises the same.
        let (text, options) = unsafe {
            let options = if options.is_null() { c"".as_ptr() } else { options };
            (string(text, "the kernel's text")?, string(options, "the text of the options")?)
        };
        let compiled = Box::new(Kernel::new(text, options)?);
        // SAFETY: as for the first write.
        unsafe { kernel.write(Box::into_raw(compiled)) };
        Ok(())
    })
}

/// # Safety
/// The kernel is null or has not been freed. There are `count` arguments, whose elements are valid,
/// and no other thread writes them or reads those that the kernel writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rhocast_call(
    kernel: *const Kernel,
    count: c_int,
    arguments: *const Argument,
) -> c_int {
    guard(|| {
        // SAFETY: the caller promises the same.
        let (kernel, arguments) = unsafe { (handle(kernel)?, list(count, arguments)?) };
        // SAFETY: the caller vouches for the elements.
        unsafe { Call::new(kernel, arguments)?.run() }
    })
}

/// # Safety
/// The kernel is null or has not been freed, there are `count` arguments, and `prediction` is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rhocast_predict(
    kernel: *const Kernel,
    count: c_int,
    arguments: *const Argument,
    prediction: *mut Prediction,
) -> c_int {
    guard(|| {
        // SAFETY: the caller promises the same.
        let (kernel, arguments) = unsafe { (handle(kernel)?, list(count, arguments)?) };
        check(prediction, "the place for the prediction")?;
        let predicted = match arguments {
            [] => kernel.derived(&kernel.options(kernel.offered()), |it| Ok(Prediction::of(it))),
            _ => Call::new(kernel, arguments)?.derived(Prediction::of),
        }?;
        // SAFETY: it is not null, and the caller vouches for the rest.
        unsafe { prediction.write(predicted) };
        Ok(())
    })
}

/// # Safety
/// The kernel is null, or has not been freed and is not used from now on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rhocast_free(kernel: *mut Kernel) {
    guard(|| {
        // SAFETY: `rhocast_compile` made it from a box.
        drop((!kernel.is_null()).then(|| unsafe { Box::from_raw(kernel) }));
        call::release_copies();
        Ok(())
    });
}

/// The message of this thread's last error.
#[unsafe(no_mangle)]
pub extern "C" fn rhocast_message() -> *const c_char {
    boundary::message()
}

fn check<T>(pointer: *const T, what: &str) -> Result<()> {
    match pointer {
        _ if pointer.is_null() => Err(Error::input(format!("{what} is a null pointer"))),
        _ if !pointer.is_aligned() => Err(Error::input(format!("{what} is not aligned"))),
        _ => Ok(()),
    }
}

/// # Safety
/// It is null, or ends with a zero and lasts for `'a`.
unsafe fn string<'a>(text: *const c_char, what: &str) -> Result<&'a str> {
    check(text, what)?;
    // SAFETY: it is not null, and the caller vouches for the rest.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(|fault| {
        Error::input(format!("{what} is not UTF-8, after {} bytes", fault.valid_up_to()))
    })
}

/// # Safety
/// It is null, or came from `rhocast_compile` and lasts for `'a`.
unsafe fn handle<'a>(kernel: *const Kernel) -> Result<&'a Kernel> {
    check(kernel, "the kernel")?;
    // SAFETY: it is not null, and the caller vouches for the rest.
    Ok(unsafe { &*kernel })
}

/// # Safety
/// It is null, or has `count` arguments that last for `'a`.
unsafe fn list<'a>(count: c_int, arguments: *const Argument) -> Result<&'a [Argument]> {
    match usize::try_from(count) {
        Err(_) => Err(Error::input(format!("the count of arguments is negative: {count}"))),
        Ok(0) => Ok(&[]),
        Ok(count) => {
            check(arguments, "the list of arguments")?;
            // SAFETY: it is not null, and the caller vouches for the rest.
            Ok(unsafe { slice::from_raw_parts(arguments, count) })
        }
    }
}
