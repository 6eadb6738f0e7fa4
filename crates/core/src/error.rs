//! The one error type.

use std::fmt;

/// What went wrong. It prints as the command line's message, which may have several lines.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// Who can mend an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A check failed, as when a result is wrong.
    Check,
    /// The work needs more memory than there is.
    Memory,
    /// The kernel, a size, an option, an array or a file is not valid.
    Input,
    /// An array has an element type that is not supported, or not the kernel's.
    ElementType,
    /// A subscript or a bound that the kernel read from an array is out of range.
    Index,
    /// The environment lacks something, such as a C compiler.
    Environment,
}

/// The result of everything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The command line's exit status: 1 for a failed check or work that does not fit, 2 for bad
    /// input, and 3 for something that the environment lacks.
    pub fn exit_status(&self) -> u8 {
        match self.kind {
            ErrorKind::Check | ErrorKind::Memory => 1,
            ErrorKind::Input | ErrorKind::ElementType | ErrorKind::Index => 2,
            ErrorKind::Environment => 3,
        }
    }
}

#[doc(hidden)]
impl Error {
    /// The first line of its message.
    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        Error { kind, message: message.to_string() }
    }

    pub fn input(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Input, message)
    }

    /// A file cannot be read.
    pub fn io(error: std::io::Error) -> Error {
        Error::input(describe(&error))
    }

    // These two are not `From`, which would make the other crates' types a part of the interface.
    pub fn from_device(error: rhocast_device::Error) -> Error {
        use rhocast_device::Error::{DeviceMemory, OutOfMemory};
        let kind = match error {
            OutOfMemory { .. } | DeviceMemory { .. } => ErrorKind::Memory,
            _ if error.is_environment() => ErrorKind::Environment,
            _ => ErrorKind::Input,
        };
        Error::new(kind, error)
    }

    /// The same for a call of the code of `dnf`, whose checks can fail.
    pub fn from_call(error: rhocast_device::Error, dnf: &rhocast_algebra::Dnf) -> Error {
        match error {
            rhocast_device::Error::OutOfRange { check, position, value } => {
                Error::new(ErrorKind::Index, dnf.describe_fault(check, position, value))
            }
            other => Error::from_device(other),
        }
    }

    pub fn from_measure(error: rhocast_measure::Error) -> Error {
        let kind = if error.is_bad_input() { ErrorKind::Input } else { ErrorKind::Environment };
        Error::new(kind, error)
    }

    /// Adds a line that says what to do next.
    pub fn hint(self, hint: impl fmt::Display) -> Error {
        Error { message: format!("{}\nhint: {hint}", self.message), ..self }
    }

    /// Puts the place of the fault, such as a file or an option, in front.
    pub fn at(self, place: impl fmt::Display) -> Error {
        Error { message: format!("{place}: {}", self.message), ..self }
    }
}

/// An I/O error's text, without its number.
pub fn describe(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_lowercase()
}
