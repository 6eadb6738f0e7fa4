//! One kernel over unlike devices that never communicate.
//!
//! `split` chooses an axis and its granule (`choose`), prices shares of it (`job`), and lets
//! [`partition`] decide who takes which. A `plan` runs, hands over and merges the shares. [`format`](mod@format)
//! has the files, and [`launch`] the scripts that start the workers. Those three know no kernel.

pub mod format;
pub mod launch;
pub mod partition;

mod devices;
mod request;

mod job;

mod choose;
mod plan;

mod ceiling;

#[doc(hidden)]
pub mod answer;
mod split;

pub use devices::Ensemble;
#[doc(hidden)]
pub use devices::read_members;
#[doc(hidden)]
pub use plan::Scripts;
pub use plan::{Merged, Plan, Share, Worked};
pub use request::{Objective, Split};
