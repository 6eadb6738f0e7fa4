//! The ONF for a machine whose cores run blocks of threads.

mod census;
mod form;
mod interpret;
pub mod matrix;
pub(crate) mod memory;
mod print;
mod verify;

pub use crate::launches::{Access, Buffer, BufferId, Space, Statement, Step, VECTOR_BYTES};
pub use census::Census;
pub use form::*;
pub use interpret::{census, interpret};
pub use verify::verify;
