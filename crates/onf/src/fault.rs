//! What the verifier and the interpreter report. A fault is a bug in whatever built the ONF.

use std::fmt;

/// A broken invariant, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The invariant.
    pub kind: FaultKind,
    /// What broke it.
    pub what: String,
    /// The parts and loops around it, innermost first.
    pub within: Vec<String>,
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The ONF breaks a rule that can be seen without running it.
    Malformed,
    /// The arguments of the call do not fit the ONF.
    Arguments,
    /// An access lies outside its buffer.
    OutOfRange,
    /// A result is made from an element that holds no value.
    Uninitialised,
    /// An element is read after a store to another buffer in the same scratch.
    Overlap,
    /// A variable leaves its declared range.
    Counter,
    /// A worker or a lane touches what another one writes.
    Race,
    /// Only some threads of a block reach a statement that all must reach together.
    Divergence,
    /// An access of several elements does not start at a multiple of their number.
    Misaligned,
    /// An element of a result is never stored.
    Unwritten,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, what: impl Into<String>) -> Fault {
        Fault { kind, what: what.into(), within: Vec::new() }
    }

    pub(crate) fn inside(mut self, place: impl Into<String>) -> Fault {
        self.within.push(place.into());
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)?;
        let places: Vec<&str> = self.within.iter().rev().map(String::as_str).collect();
        if places.is_empty() { Ok(()) } else { write!(f, " (in {})", places.join(", ")) }
    }
}

impl std::error::Error for Fault {}
