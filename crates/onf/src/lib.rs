//! The Operational Normal Form: loops over flat buffers. The interpreter, the emitters and the
//! model all read this one value, and none of them knows how it was derived.

mod control;
mod excerpt;
mod fault;
mod form;
pub mod grid;
mod interpret;
mod launches;
mod listing;
mod memory;
mod print;
pub mod tiled;
mod verify;
mod walk;

pub use control::forks;
pub use fault::{Fault, FaultKind};
pub use form::*;
pub use interpret::{interpret, interpret_checked};
pub use verify::verify;
