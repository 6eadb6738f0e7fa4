//! Moves that happen all at once, as a sequence of instructions.

use super::{Allocator, State};
use crate::code::Register;
use crate::instruction::Address;
use crate::ssa::{Type, Value};
use crate::x86;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Register(Register),
    Slot(u32),
}

/// `value` goes to a place, where it is known as `of`.
pub struct Move {
    to: Place,
    value: Value,
    of: Value,
}

/// The moves into a state. Each `new` value gets its place from its source, and the others stay as they are.
pub(super) fn moves_into(state: State, new: &[(Value, Value)], places: &[Place]) -> Vec<Move> {
    let kept = state.held().filter(|(_, held)| new.iter().all(|(own, _)| own != held));
    let kept = kept.map(|(at, value)| Move { to: Place::Register(at), value, of: value });
    kept.chain(new.iter().zip(places).map(|(&(of, value), &to)| Move { to, value, of })).collect()
}

impl Allocator<'_> {
    /// Makes the moves from the state at hand, which is no longer true afterwards.
    pub(super) fn shuffle(&mut self, moves: Vec<Move>) {
        let targets: Vec<Place> = moves.iter().map(|one| one.to).collect();
        let (mut pending, mut constants) = (Vec::new(), Vec::new());
        for one in moves {
            // A constant that needs no load is made again, which waits for nothing.
            let is_made = |register: &Register| {
                let bytes = self.function.constant(one.value);
                one.to != Place::Register(*register)
                    && bytes.is_some_and(|it| x86::make(*register, it).is_some())
            };
            let from = match self.register(one.value).filter(|register| !is_made(register)) {
                Some(register) => Place::Register(register),
                None if self.function.constant(one.value).is_some() => {
                    constants.push(one);
                    continue;
                }
                None => Place::Slot(self.slots.number(one.value)),
            };
            pending.extend((from != one.to).then_some((from, one)));
        }
        while !pending.is_empty() {
            let is_read = |place: Place| pending.iter().any(|(from, _)| *from == place);
            if let Some(ready) = pending.iter().position(|(_, one)| !is_read(one.to)) {
                let (from, one) = pending.remove(ready);
                self.transfer(one.to, from, self.function[one.of].ty, one.of);
                continue;
            }
            // Only cycles are left. One source steps aside, into a register if one is free.
            let (from, Move { of, .. }) = pending[0];
            let mut all = self.target.registers(self.bank(of)).map(Place::Register);
            let aside = all.find(|place| !targets.contains(place) && !is_read(*place));
            let aside = aside.unwrap_or_else(|| Place::Slot(self.slots.scratch(0)));
            self.transfer(aside, from, self.target.widest(self.bank(of)), of);
            pending[0].0 = aside;
        }
        for Move { to, value, of } in constants {
            match to {
                Place::Register(register) => self.reload(value, register, of),
                Place::Slot(to) => {
                    self.through_register(to, of, |it, into| it.reload(value, into, of))
                }
            }
        }
    }

    fn transfer(&mut self, to: Place, from: Place, ty: Type, of: Value) {
        if let Place::Slot(from) = from {
            self.slots.mark_read(from);
        }
        match (to, from) {
            (Place::Register(to), Place::Register(from)) => self.emit(x86::copy(to, from, ty), of),
            (Place::Register(to), Place::Slot(from)) => {
                self.emit(x86::load(to, Address::of_slot(from), ty), of)
            }
            (Place::Slot(to), Place::Register(from)) => {
                self.emit(x86::store(Address::of_slot(to), from, ty), of)
            }
            (Place::Slot(to), Place::Slot(from)) => {
                let own = self.function[of].ty;
                self.through_register(to, of, |it, into| {
                    it.emit(x86::load(into, Address::of_slot(from), own), of)
                });
            }
        }
    }

    /// Stores what `load` puts into a register, which is borrowed and given back.
    fn through_register(&mut self, to: u32, of: Value, load: impl FnOnce(&mut Self, Register)) {
        let register =
            self.target.registers(self.bank(of)).next().expect("each bank has registers");
        let (saved, whole) =
            (Address::of_slot(self.slots.scratch(1)), self.target.widest(register.bank));
        self.emit_effect(x86::store(saved, register, whole));
        load(self, register);
        self.emit(x86::store(Address::of_slot(to), register, self.function[of].ty), of);
        self.emit_effect(x86::load(register, saved, whole));
    }
}
