//! From an ONF to source code. An emitter decides nothing: every loop, width and address is the ONF's.

pub mod c;
pub mod grid;
pub mod triton;

mod family;
mod narrow;

pub use family::HEADER_MARK;
pub use narrow::for_triton;
