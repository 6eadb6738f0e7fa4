//! The seam around what only Linux offers. Elsewhere each function gives a weaker answer, or none.

mod allotment;
mod caches;
mod cgroup;
mod cores;
mod processor;
mod ram;
mod running;
mod sweep;
mod system;
mod unnamed;

pub use allotment::Allotment;
pub use caches::{ReportedCache, caches};
pub use cores::usable_cores;
pub(crate) use cores::{away_from, current_processor};
pub use processor::{Isa, Processor, isa, processor};
pub use ram::{Memory, memory, page_bytes};
pub(crate) use running::SYMBOLS_BIND_AT_LOAD;
pub use running::prefer_huge_pages;
pub(crate) use sweep::unlink_files_in;
pub use unnamed::{name_file, unnamed_file};
