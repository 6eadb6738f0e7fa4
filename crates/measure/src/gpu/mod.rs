//! Measuring on a GPU: timing with proof, power, the probe, and the bracket of its memory.

mod bench;
mod kernels;
mod power;
mod probe;
mod reservation;
mod shape;
mod stopwatch;

pub use power::{meter, watch};
pub(crate) use probe::probe;
pub use reservation::{Bracketing, Brackets};
pub use shape::unprobed;
pub use stopwatch::{Stopwatch, Witness};
