//! The stored files. Every error is a sentence about bad input.

pub mod members;
pub mod plan;
mod portable;
pub mod result;
