//! Straight-line code as the back end selected it, and its cycles.

mod block;
mod graph;
mod ports;

pub(crate) use block::{Reader, Scope};
pub(crate) use graph::{Chain, Cost};
pub(crate) use ports::Ports;
