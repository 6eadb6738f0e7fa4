//! Which execution units some code reaches: vector, FMA and matrix.
//!
//! [`read`] takes a file's bytes, and tells by their content what they are.
//!
//! - `binary` finds the images of code in a binary, and `decode` counts their instructions.
//! - `listing` counts those of a text, be it the user's or a disassembler's.
//! - `isa` gives each instruction its [`Kind`], whichever of the two found it.
//! - `fit` holds each function against a machine.
//! - `profile` judges the counters of Nsight Compute and of rocprof.
//!
//! ```
//! use rhocast_reach::{Options, read};
//!
//! let listing = "FFMA R0, R1, R2, R0 ;\nHFMA2.MMA R4, -RZ, RZ, 0, 0 ;";
//! let units = read(listing.as_bytes(), &Options::default())?.units;
//! assert_eq!((units.fma.reached, units.matrix.reached), (Some(true), Some(false)));
//! # Ok::<(), rhocast_reach::Error>(())
//! ```

mod architecture;
mod binary;
mod counts;
mod decode;
mod error;
mod fit;
mod isa;
mod listing;
mod names;
mod profile;
mod report;
mod survey;

pub use counts::{Counts, Kind};
pub use error::Error;
pub use report::{Finding, Function, Report, Unit, Units};

/// Bytes at the start of a text that must be free of NULs.
const SNIFFED_BYTES: usize = 8192;

/// Which part of a file to read.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only functions whose names hold one of these, as text or as a regular expression.
    pub functions: Vec<String>,
    /// Only the code that a machine of this instruction set would load, such as `sm_90` or `avx2`.
    /// If there is none, all of it is read, and [`Report::runs`] says so.
    pub isa: Option<String>,
    /// The units that this machine does not have.
    pub lacks: Vec<Unit>,
}

/// Reads a binary, a listing, or a profile.
pub fn read(bytes: &[u8], options: &Options) -> Result<Report, Error> {
    let filter = names::Filter::new(&options.functions);
    let isa = options.isa.as_deref();
    if let Some(sets) = binary::scan(bytes)? {
        return decode::survey(sets, isa)?.report(bytes, &filter, options);
    }
    // NVRTC ends its PTX with a NUL, and programs save that too.
    let start = rhocast_text::decode(&bytes[..bytes.len().min(SNIFFED_BYTES)]);
    if start.strip_suffix('\0').unwrap_or(&start).contains('\0') {
        return Err(binary::foreign(bytes));
    }
    let text = rhocast_text::decode(bytes);
    let text = text.trim_end_matches('\0');
    match profile::read(text, &filter)? {
        Some(report) => Ok(report),
        None => listing::survey(text, isa)?.report(text.as_bytes(), &filter, options),
    }
}
