//! Straight-line code as the back end selected it.

mod block;
mod counts;

use rhocast_algebra::Index;
use rhocast_codegen::Unit;
use rhocast_onf::BufferId;

use crate::core::Class;
pub(crate) use block::{Read, Reader};
pub(crate) use counts::Counts;

/// A register, of any bank. 0 stands for none, and is never written.
pub(crate) type Name = u8;

/// One instruction.
pub(crate) struct Op {
    pub unit: Unit,
    /// What it takes of the core, apart from its access to memory.
    pub class: Class,
    pub sources: [Name; 4],
    pub result: Name,
    pub access: Option<Box<Access>>,
    /// Whether a taken branch follows it.
    pub jumps: bool,
}

/// A load, a store or a prefetch.
pub(crate) struct Access {
    pub class: Class,
    /// The registers of its address.
    pub address: [Name; 2],
    /// Its bytes, if a store may have written them.
    pub place: Option<Place>,
    /// The buffer that it reads or writes, unless that is a constant or the stack.
    pub buffer: Option<BufferId>,
    /// Which of its block's [`Touch`](crate::traffic::Touch)es it belongs to.
    pub touch: Option<usize>,
    /// The fraction of its executions in which it spans two lines.
    pub split: f64,
    /// Whether it is of a whole vector.
    pub is_wide: bool,
    pub nontemporal_bytes: i64,
}

/// So many bytes from `origin + element · offset`. Each buffer and the stack have their own origin.
pub(crate) struct Place {
    pub origin: i64,
    pub element: i64,
    pub offset: Index,
    pub bytes: i64,
}

impl Place {
    /// Its addresses at these values of the counters.
    pub fn bytes(&self, values: &[i64]) -> std::ops::Range<i64> {
        let first = self.origin.wrapping_add(self.element.wrapping_mul(self.offset.eval(values)));
        first..first.saturating_add(self.bytes)
    }
}
