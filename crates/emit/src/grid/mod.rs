//! The ONF for a GPU in CUDA, HIP, OpenCL C, or C with OpenMP or OpenACC.
//!
//! The statements read the same in each dialect. What differs is in `dialect.rs`, and in the
//! inline functions of `helpers.h.in`. Device code includes no header.

mod dialect;
mod helpers;
mod index;
mod launch;
mod memory;
mod offload;
mod standalone;
mod value;
mod warp;

use rhocast_onf::grid::Grid;

pub use dialect::{Dialect, Refusal};
pub use standalone::{Export, header, standalone};

use helpers::Helpers;

/// Source with one entry, `rhocast_N`, for launch N, to be compiled with [`Dialect::flags`].
///
/// Each entry takes a pointer for each of [`Grid::arguments`], a pointer to the scratch, and each
/// run-time integer and each of [`Grid::counters`] in 64 bits. Its grid has one dimension. In CUDA and HIP it needs
/// [`Grid::shared_bytes`] of dynamic shared memory, and in OpenCL it declares its own.
pub fn module(grid: &Grid, dialect: Dialect) -> Result<String, Refusal> {
    Ok(dialect.directives(grid) + &device_code(grid, dialect, "rhocast_")?)
}

/// The entries, whose names are `prefix` and a number, after the helpers that they use.
fn device_code(grid: &Grid, dialect: Dialect, prefix: &str) -> Result<String, Refusal> {
    let (mut helpers, mut entries) = (Helpers::new(dialect, grid.compute), String::new());
    let counters = grid.counters();
    for (number, launch) in grid.launches.iter().enumerate() {
        dialect.check(launch)?;
        entries +=
            &launch::entry(grid, launch, &format!("{prefix}{number}"), counters, &mut helpers);
    }
    if dialect.is_offload() {
        helpers.name("stray");
    }
    Ok(helpers.into_text() + &entries)
}
