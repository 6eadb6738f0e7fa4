//! One instruction: which operand its result replaces, which stays in memory, and the registers of
//! the rest.

use smallvec::SmallVec;

use super::live::STEP;
use super::{Allocator, Loss, State};
use crate::code::Register;
use crate::instruction::{Address, Bank, Instruction, Operand};
use crate::ssa::Value;
use crate::x86::{self, Unit};

/// The registers that the instruction at hand reads.
type Locked = SmallVec<[Register; 8]>;

impl Allocator<'_> {
    pub(super) fn instruction(&mut self, selected: &Instruction<Value>) {
        self.position += STEP;
        let result = selected.result.map(|(value, _)| value);
        if result.is_some_and(|value| self.is_lazy(value)) {
            return;
        }
        let mut instruction = selected.clone();
        x86::choose_tied(&mut instruction, |value| self.cost_of_tying(value));
        let folded = self.choose_folded(&mut instruction);

        let mut locked: Locked = instruction.reads().filter_map(|it| self.register(it)).collect();
        let mut placed = Instruction {
            tied: instruction.tied,
            touch: instruction.touch,
            ..Instruction::new(instruction.opcode, &[])
        };
        placed.mask = instruction.mask.map(|mask| self.fetch(mask, &mut locked));
        let tied = instruction
            .operands
            .first()
            .and_then(|first| first.value())
            .filter(|_| instruction.tied);
        for (at, operand) in
            instruction.operands.iter().enumerate().skip(usize::from(tied.is_some()))
        {
            placed.operands.push(match *operand {
                Operand::Value(value, bytes) if folded == Some(at) => {
                    placed.touch = self.load_of(value).and_then(|load| load.touch);
                    self.in_memory(value, bytes, &mut locked)
                }
                Operand::Value(value, bytes) => {
                    Operand::Value(self.fetch(value, &mut locked), bytes)
                }
                Operand::Immediate(number) => Operand::Immediate(number),
                Operand::Memory(at, bytes) => Operand::Memory(self.address(at, &mut locked), bytes),
                Operand::Broadcast(at, bytes) => {
                    Operand::Broadcast(self.address(at, &mut locked), bytes)
                }
            });
        }
        let taken = tied.zip(result).map(|(tied, result)| self.tie(tied, result, &mut locked));
        if let Some((register, Operand::Value(_, bytes))) =
            taken.zip(instruction.operands.first().copied())
        {
            placed.operands.insert(0, Operand::Value(register, bytes));
        }

        // The result may replace an operand, but had best leave another variable's register alone.
        let reusable = |value: &Value| {
            !self.is_accumulator(*value) || self.function[*value].ty.bank == Bank::Vector
        };
        let reusable: Locked =
            instruction.sources().filter(reusable).filter_map(|it| self.register(it)).collect();
        for value in instruction.reads() {
            self.load_of(value)
                .into_iter()
                .flat_map(|load| load.reads())
                .for_each(|part| self.release(part));
            self.release(value);
        }
        let Some((result, bytes)) = selected.result else {
            if placed.unit() == Unit::Call {
                self.state = State::default();
            }
            return self.emit_effect(placed);
        };
        let register = taken.unwrap_or_else(|| self.take(result, &reusable, &[]));
        self.emit(placed.writing(register, bytes), result);
        self.define(result, register);
    }

    /// The load that a lazy value stands for.
    fn load_of<'f>(&self, value: Value) -> Option<&'f Instruction<Value>>
    where
        Self: 'f,
    {
        self.function.instruction(value).filter(|_| self.is_lazy(value))
    }

    /// Nothing if its register is free for the result, and else a load or a copy.
    fn cost_of_tying(&self, value: Value) -> u8 {
        match self.register(value) {
            Some(_) if self.is_spent(value) => u8::from(!self.is_accumulator(value)),
            None => 2,
            Some(_) => 3,
        }
    }

    /// Puts the operand that is to stay in memory where the instruction takes one, and gives that place.
    fn choose_folded(&self, instruction: &mut Instruction<Value>) -> Option<usize> {
        let rated = x86::foldable(instruction).filter_map(|at| {
            let Operand::Value(value, bytes) = instruction.operands[at] else { return None };
            let once = instruction.sources().filter(|other| *other == value).count() == 1;
            let lies_there =
                once && self.register(value).is_none() && self.can_fold(instruction, value, bytes);
            let next = self.next_use(value).filter(|_| !self.is_spent(value));
            lies_there.then_some((next.unwrap_or(u32::MAX), at, value))
        });
        let (next, at, value) = rated.max_by_key(|(next, at, _)| (*next, *at))?;
        // A value that is needed again is worth a register that is free, or whose value is needed later.
        let bank = self.bank(value);
        let loads = instruction
            .sources()
            .filter(|it| self.bank(*it) == bank && self.register(*it).is_none())
            .count();
        let has_room = || {
            self.target.registers(bank).filter(|it| self.state[*it].is_none()).count() >= loads
                || self
                    .victim(bank, &[])
                    .is_some_and(|(_, loss, later)| loss == Loss::Load && later > next)
        };
        let stays = next == u32::MAX || !has_room();
        stays.then(|| x86::move_to_memory_place(instruction, at))
    }

    fn can_fold(&self, user: &Instruction<Value>, value: Value, bytes: u16) -> bool {
        match self.load_of(value).and_then(|load| Some((load, load.memory()?.1))) {
            Some((load, size)) => bytes <= size || self.target.folds_broadcast(load, user),
            None => bytes <= self.function[value].ty.bytes,
        }
    }

    fn in_memory(&mut self, value: Value, bytes: u16, locked: &mut Locked) -> Operand<Register> {
        match self.load_of(value).and_then(|load| load.memory()) {
            Some((at, size)) if bytes > size => Operand::Broadcast(self.address(at, locked), size),
            Some((at, _)) => Operand::Memory(self.address(at, locked), bytes),
            None => Operand::Memory(self.storage(value), bytes),
        }
    }

    fn address(&mut self, address: Address<Value>, locked: &mut Locked) -> Address<Register> {
        locked.extend(address.parts().filter_map(|part| self.register(part)));
        address.map(|part| self.fetch(part, locked))
    }

    /// The register of a value, which is loaded if need be.
    fn fetch(&mut self, value: Value, locked: &mut Locked) -> Register {
        let register = self.register(value).unwrap_or_else(|| {
            let register = self.load(value, value, locked);
            self.state[register] = Some(value);
            register
        });
        locked.push(register);
        register
    }

    /// Loads a value into an empty register that suits `owner`.
    fn load(&mut self, value: Value, owner: Value, locked: &mut Locked) -> Register {
        let Some((load, (at, size))) = self.load_of(value).and_then(|it| Some((it, it.memory()?)))
        else {
            let register = self.take(owner, &[], locked);
            self.reload(value, register, value);
            return register;
        };
        // Once it is loaded, its address is free to be replaced.
        let memory = Operand::Memory(self.address(at, &mut locked.clone()), size);
        let register = self.take(owner, &[], locked);
        let placed = Instruction { touch: load.touch, ..Instruction::new(load.opcode, &[memory]) };
        self.emit(placed.writing(register, self.function[value].ty.bytes), value);
        register
    }

    /// A register that holds `value`, and that the instruction may overwrite with `result`.
    fn tie(&mut self, value: Value, result: Value, locked: &mut Locked) -> Register {
        let Some(held) = self.register(value) else { return self.load(value, result, locked) };
        let is_cheapest = || {
            self.vacant(&self.state, result, &[]).is_none()
                && self.victim(held.bank, locked).is_none_or(|(_, loss, _)| self.loss(value) < loss)
        };
        if self.is_spent(value) || is_cheapest() {
            self.state[held] = None;
            return held;
        }
        let copy = self.take(result, &[], locked);
        self.emit(x86::copy(copy, held, self.function[value].ty), result);
        copy
    }
}
