//! The ONF for a GPU, over tiles. Triton prints it, and the other languages print its lowering to threads.

mod form;
mod interpret;
mod print;
mod verify;

pub use crate::launches::{Access, Buffer, BufferId, Space, Statement, Step};
pub use form::*;
pub use interpret::interpret;
pub use verify::verify;
