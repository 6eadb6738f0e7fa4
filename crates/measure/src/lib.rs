//! Hardware probes and timing. Nothing here knows a kernel, or prints.

mod consistency;
mod emulated;
mod error;
pub mod gpu;
pub mod paired;
mod probe;
mod renewal;
mod reservation;
mod store;
mod timing;

pub use consistency::doubts;
pub use error::Error;
pub use probe::{Effort, Gauge, Progress, reference_flops};
pub use renewal::Renewal;
pub use reservation::Limit;
pub use store::{LOCAL, Store};
pub use timing::{Clock, Protocol, Slices, Timing, Warning, median, quantile};
