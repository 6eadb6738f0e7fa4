//! Addresses. Accesses that differ by a constant share their registers, and an innermost loop steps
//! pointers along where it would multiply its counter.

use rhocast_algebra::Index;
use rhocast_algebra::index::Atom;
use rhocast_onf::{BufferId, Space};

use super::Lowering;
use super::flow::OpenLoop;
use crate::instruction::Address;
use crate::ssa::{Type, Value};
use crate::x86::Select;

/// Displacements reach this far to each side, so that the difference of two fits an instruction too.
const NEAR_BYTES: i64 = 1 << 29;
/// A loop steps so many pointers. Further streams with the step of one of those are indexed from it,
/// which saves their additions but makes each access longer.
const MOST_POINTERS: usize = 3;
/// In a loop of at most so many instructions, the additions count for more, and one pointer serves.
const TINY_INSTRUCTIONS: i64 = 4;

/// A base, the bytes of an element, the offset without its constant, and the bytes too far to displace.
pub type AddressKey = (Value, i64, Index, i64);

/// `origin + bias + step × counter`, which a loop carries.
pub struct Pointer {
    pub inside: Value,
    pub step: i64,
    origin: Value,
    /// The displacement of its first access, near which those of the others are short.
    bias: i32,
}

impl Lowering<'_> {
    /// A pointer, and the bytes from there to the start of a buffer.
    fn base(&mut self, buffer: BufferId) -> (Value, i64) {
        match self.onf[buffer].space {
            Space::Shared { offset } => (self.scratch, offset),
            Space::Private { offset } => {
                let terms = self.terms(self.worker.clone().terms(), self.layout.private);
                (self.sum(self.scratch, &terms), self.layout.shared + offset)
            }
            _ => (self.select.argument(Address::of(self.arrays).plus(8 * buffer.0 as i32)), 0),
        }
    }

    /// That of an element, whose offset is resolved.
    pub(super) fn address(&mut self, buffer: BufferId, offset: &Index) -> Address<Value> {
        let ((base, start), size) = (self.base(buffer), self.onf[buffer].dtype.bytes());
        let bytes = start.wrapping_add(offset.constant().wrapping_mul(size));
        let near = bytes.wrapping_add(NEAR_BYTES).rem_euclid(2 * NEAR_BYTES) - NEAR_BYTES;
        let key = (base, size, offset.clone() - offset.constant(), bytes.wrapping_sub(near));
        let is_visible =
            |known: &&Address<Value>| known.parts().all(|part| self.select.build.is_visible(part));
        let is_fixed = offset
            .loads()
            .iter()
            .all(|load| self.onf[BufferId(load.array)].space == Space::Argument { written: false });
        let address = match self.addresses.get(&key).filter(is_visible).filter(|_| is_fixed) {
            Some(known) => *known,
            None => {
                let address = self.new_address(&key, near as i32);
                self.addresses.insert(key, address);
                address
            }
        };
        address.plus(near as i32)
    }

    fn new_address(&mut self, (base, size, offset, far): &AddressKey, near: i32) -> Address<Value> {
        let base = self.select.plus(*base, *far);
        let is_steady = |open: &&OpenLoop| {
            offset.loads().iter().all(|load| !open.stores_to(BufferId(load.array)))
        };
        let innermost = self
            .loops
            .last()
            .filter(is_steady)
            .map(|open| &open.counted)
            .filter(|counted| counted.innermost);
        if let Some(var) = innermost.map(|counted| counted.var)
            && let Some(stride) = offset.stride(var).filter(|stride| *stride != 0)
        {
            let terms = self
                .terms(offset.terms().iter().filter(|(atom, _)| *atom != Atom::Var(var)), *size);
            let origin = self.sum(base, &terms);
            return self.stepped(origin, stride.wrapping_mul(*size), near);
        }
        let mut terms = self.terms(offset.terms(), *size);
        // What changes in each iteration is best added by the access itself.
        let last = terms.last().copied();
        let index = last.filter(|(value, factor)| {
            Select::is_scale(*factor) && !self.select.build.is_invariant(*value)
        });
        terms.truncate(terms.len() - usize::from(index.is_some()));
        let base = self.sum(base, &terms);
        Address { index: index.map(|(value, factor)| (value, factor as u8)), ..Address::of(base) }
    }

    /// `origin + step × counter` of the innermost loop.
    fn stepped(&mut self, origin: Value, step: i64, bias: i32) -> Address<Value> {
        let at = self.loops.len() - 1;
        let OpenLoop { pointers, size, .. } = &self.loops[at];
        let most = if *size <= Some(TINY_INSTRUCTIONS) { 1 } else { MOST_POINTERS };
        if let Some(alike) = pointers.iter().find(|it| it.step == step && pointers.len() >= most) {
            let distance = self.select.plus_times(Some(origin), alike.origin, -1);
            return Address {
                index: Some((distance, 1)),
                ..Address::of(alike.inside).plus(-alike.bias)
            };
        }
        let mut pointer = Pointer { inside: origin, step, origin, bias };
        let first = self.pointer_at(&pointer, &self.loops[at].counted.start.clone());
        let variable = self.select.build.variable(false);
        pointer.inside = self.select.build.carry(first, Type::INTEGER, variable);
        let address = Address::of(pointer.inside).plus(-bias);
        self.loops[at].pointers.push(pointer);
        address
    }

    /// A pointer's value where its loop's counter is `count`.
    pub(super) fn pointer_at(&mut self, pointer: &Pointer, count: &Index) -> Value {
        let terms = self.terms(count.terms(), pointer.step);
        let moved = self.sum(pointer.origin, &terms);
        self.select.plus(
            moved,
            count.constant().wrapping_mul(pointer.step).wrapping_add(pointer.bias.into()),
        )
    }
}
