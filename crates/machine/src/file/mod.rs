//! The machine file: versioned TOML, whose keys are the fields' paths.

mod earlier;
mod edit;
mod powers;
mod read;
mod retired;
mod write;

pub use earlier::Earlier;
pub use retired::is_retired;

/// The format that this program writes, and the newest that it reads.
const VERSION: i64 = 1;
