//! The ONF for a GPU whose compiler distributes the elements of a block over its threads.

mod form;
mod print;

pub use form::*;
