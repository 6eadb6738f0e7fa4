//! Why a function is refused.

use crate::form::Row;

/// A fault with its place. [`Source::describe`](crate::source::Source::describe) puts it into words.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub row: Row,
    pub reason: String,
    pub hint: Option<String>,
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub fn new(row: Row, reason: impl Into<String>) -> Refusal {
        Refusal { row, reason: reason.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Refusal {
        Refusal { hint: Some(hint.into()), ..self }
    }
}

/// What went wrong, in words for the user, which may take several lines.
#[derive(Clone, Debug)]
pub enum Error {
    /// The file cannot be read as a kernel.
    Input(String),
    /// A compiler is missing, or cannot be run.
    Environment(String),
}
