//! librhocast: the functions of `include/rhocast.h`.
//!
//! `exports` turns pointers into Rust's values, and `boundary` turns errors and panics into codes. A
//! `kernel` keeps code for each set of types, shapes and strides of its arguments, and `call` runs that.

mod argument;
mod boundary;
mod call;
mod exports;
mod kernel;
mod overlap;
mod plans;
mod threads;
mod view;
mod words;

// For the test that no panic crosses the boundary, since no input is known to cause one.
#[doc(hidden)]
pub use {boundary::guard, exports::rhocast_message};
