//! Register allocation, in one pass over the nested loops.
//!
//! In straight-line code, the value that gives up its register is the one that is cheapest to get
//! back, and of those the one that is needed last (Belady's rule). At the entry of a loop, what it
//! carries gets registers first, then its own temporaries, and what is left goes to the invariants
//! that it uses most (after Braun and Hack, CC 2009). So an accumulator goes to the stack only if
//! one instruction cannot run otherwise.
//!
//! A value that is ever read back from the stack is stored once, where it is defined. Constants and
//! most loads are never stored: they are read again from where they came from.

mod flow;
mod live;
mod moves;
mod operands;
mod slots;

use std::ops::Range;

use crate::code::{self, Code, Line, Register};
use crate::instruction::{Address, Bank, Base, Instruction};
use crate::ssa::{Function, Node, Origin, Value};
use crate::x86::{self, Target};
use live::Liveness;
use slots::Slots;

/// The value in each register.
#[derive(Clone, Copy, Default)]
struct State([[Option<Value>; 32]; 3]);

impl std::ops::Index<Register> for State {
    type Output = Option<Value>;
    fn index(&self, register: Register) -> &Option<Value> {
        &self.0[register.bank as usize][usize::from(register.number)]
    }
}

impl std::ops::IndexMut<Register> for State {
    fn index_mut(&mut self, register: Register) -> &mut Option<Value> {
        &mut self.0[register.bank as usize][usize::from(register.number)]
    }
}

impl State {
    fn find(&self, value: Value, bank: Bank) -> Option<Register> {
        let number = self.0[bank as usize].iter().position(|held| *held == Some(value))?;
        Some(Register { bank, number: number as u8 })
    }

    fn held(self) -> impl Iterator<Item = (Register, Value)> {
        let registers = Bank::ALL
            .into_iter()
            .flat_map(|bank| (0..32).map(move |number| Register { bank, number }));
        registers.filter_map(move |register| Some((register, self[register]?)))
    }
}

/// The nearest loop.
#[derive(Clone, Default)]
struct Around {
    /// What the registers hold at the start of each iteration.
    head: State,
    /// The positions of its entry and its exit.
    span: Range<u32>,
    /// The variables that it carries.
    variables: Vec<u32>,
}

/// What it costs to take a value's register, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    /// A load, if it is needed again.
    Load,
    /// A load in each iteration.
    Invariant,
    /// A store and a load.
    Spill,
    /// A store and a load that the next iteration waits for.
    Accumulator,
}

struct Allocator<'a> {
    function: &'a Function,
    target: Target,
    live: Liveness,
    slots: Slots,
    state: State,
    around: Around,
    position: u32,
    /// The second arms of the branches whose first arm is at hand. Their uses do not come next.
    skipped: Vec<Range<u32>>,
    /// For each variable, the register that its values had best take.
    preferred: Vec<Option<Register>>,
    /// How many loops and branches have begun.
    loops: usize,
    branches: usize,
    out: Vec<code::Node>,
}

pub fn allocate(mut function: Function, target: Target) -> Code {
    let mut allocator = Allocator {
        function: &function,
        target,
        live: Liveness::of(&function),
        slots: Slots::new(&function),
        state: State::default(),
        around: Around { span: 0..u32::MAX, ..Around::default() },
        position: 0,
        skipped: Vec::new(),
        preferred: vec![None; function.variables as usize],
        loops: 0,
        branches: 0,
        out: Vec::new(),
    };
    for &(value, number) in &function.parameters {
        allocator.define(value, Register { bank: Bank::General, number });
    }
    allocator.nodes(&function.body);
    let Allocator { live, slots, out: mut body, .. } = allocator;
    let (slots, frame) = slots.place(&mut body, &function, &live);
    let (touches, constants) = (std::mem::take(&mut function.touches), function.constants);
    Code { body, touches, constants, slots, frame }
}

impl Allocator<'_> {
    fn nodes(&mut self, nodes: &[Node]) {
        self.release_all();
        for node in nodes {
            match node {
                Node::Instruction(at) => self.instruction(&self.function.instructions[*at]),
                Node::Loop(inner) => self.repeat(inner),
                Node::Branch(branch) => self.branch(branch),
                Node::Title(title) => self.out.push(code::Node::Title(title.clone())),
            }
        }
    }

    fn bank(&self, value: Value) -> Bank {
        self.function[value].ty.bank
    }

    fn register(&self, value: Value) -> Option<Register> {
        self.state.find(value, self.bank(value))
    }

    fn is_lazy(&self, value: Value) -> bool {
        self.live.lazy[value.0 as usize]
    }

    /// The position of a value's next use after the node at hand.
    fn next_use(&self, value: Value) -> Option<u32> {
        let (uses, mut from) = (&self.live.uses[value.0 as usize], self.position + 1);
        loop {
            let next = *uses.get(uses.partition_point(|at| *at < from))?;
            match self.skipped.iter().find(|arm| arm.contains(&next)) {
                Some(arm) => from = arm.end,
                None => return Some(next),
            }
        }
    }

    /// Whether the nearest loop keeps a value from outside it in a register.
    fn is_kept(&self, value: Value) -> bool {
        self.live.born[value.0 as usize] < self.around.span.start
            && self.around.head.find(value, self.bank(value)).is_some()
    }

    /// Whether a value needs its register no more, in this iteration or in the next.
    fn is_spent(&self, value: Value) -> bool {
        self.next_use(value).is_none_or(|next| next >= self.around.span.end) && !self.is_kept(value)
    }

    fn release(&mut self, value: Value) {
        if let Some(register) = self.register(value).filter(|_| self.is_spent(value)) {
            self.state[register] = None;
        }
    }

    fn release_all(&mut self) {
        self.state.held().for_each(|(_, value)| self.release(value));
    }

    fn is_accumulator(&self, value: Value) -> bool {
        self.function[value].variable.is_some_and(|it| self.around.variables.contains(&it.number))
            && self.live.born[value.0 as usize] >= self.around.span.start
    }

    fn loss(&self, value: Value) -> Loss {
        let outside = self.live.born[value.0 as usize] < self.around.span.start;
        let is_in_memory = self.is_lazy(value) || self.function.constant(value).is_some();
        match () {
            () if self.is_kept(value) => Loss::Invariant,
            () if outside || is_in_memory || self.slots.is_read(value) => Loss::Load,
            () if self.is_accumulator(value) => Loss::Accumulator,
            () => Loss::Spill,
        }
    }

    /// The register that is best taken from its value, but for the `locked` ones, with the loss and
    /// the value's next use.
    fn victim(&self, bank: Bank, locked: &[Register]) -> Option<(Register, Loss, u32)> {
        let held = self.target.registers(bank).filter(|register| !locked.contains(register));
        let rated = held.filter_map(|register| {
            let value = self.state[register]?;
            Some((register, self.loss(value), self.next_use(value).unwrap_or(u32::MAX)))
        });
        rated.min_by_key(|(_, loss, next)| (*loss, std::cmp::Reverse(*next)))
    }

    /// The register that a value had best take, in any state.
    fn wish(&self, value: Value) -> Option<Register> {
        let variable = self.function[value].variable;
        let kept = self.around.head.find(value, self.bank(value));
        kept.or(variable.and_then(|variable| self.preferred[variable.number as usize]))
    }

    /// A register for a value that is free in `state`: the one it wishes, one of `others`, one that
    /// the nearest loop does not need at its end, or any.
    fn vacant(&self, state: &State, value: Value, others: &[Register]) -> Option<Register> {
        let bank = self.bank(value);
        let all = || self.target.registers(bank);
        let unclaimed = all().filter(|register| self.around.head[*register].is_none());
        let mut choices = self
            .wish(value)
            .into_iter()
            .chain(others.iter().copied())
            .chain(unclaimed)
            .chain(all());
        choices.find(|register| register.bank == bank && state[*register].is_none())
    }

    /// An empty register for a value, which may be taken from any value but those in `locked` ones.
    fn take(&mut self, value: Value, others: &[Register], locked: &[Register]) -> Register {
        self.vacant(&self.state, value, others).unwrap_or_else(|| {
            let victim = self.victim(self.bank(value), locked);
            let (register, ..) = victim.expect("no instruction reads all the registers of a bank");
            self.state[register] = None;
            register
        })
    }

    /// Puts a new value into a register. Its store to the stack is dropped if nothing reads that.
    fn define(&mut self, value: Value, register: Register) {
        self.state[register] = Some(value);
        if let Some(variable) =
            self.function[value].variable.filter(|_| !self.is_accumulator(value))
        {
            self.preferred[variable.number as usize] = Some(register);
        }
        let slot = Address::of_slot(value.0);
        self.emit(x86::store(slot, register, self.function[value].ty), value);
    }

    /// Where a value lies that is in no register and is no lazy load.
    fn storage(&mut self, value: Value) -> Address<Register> {
        match self.function[value].origin {
            Origin::Constant(at) => Address::new(Base::Constant(at), 0),
            _ => self.slots.read(value),
        }
    }

    /// Loads such a value.
    fn reload(&mut self, value: Value, into: Register, of: Value) {
        let ty = self.function[value].ty;
        let made = self.function.constant(value).and_then(|bytes| x86::make(into, bytes));
        let instruction = made.unwrap_or_else(|| x86::load(into, self.storage(value), ty));
        self.emit(instruction, of);
    }

    /// Adds an instruction that defines or moves a value.
    fn emit(&mut self, instruction: Instruction<Register>, value: Value) {
        let is_of_onf = self.function[value].variable.is_some_and(|variable| variable.is_of_onf);
        let moves_it = matches!(instruction.unit(), x86::Unit::Load | x86::Unit::Store);

        self.out.push(code::Node::Line(Line {
            spills_accumulator: is_of_onf
                && moves_it
                && instruction.slot().is_some()
                && self.is_accumulator(value),
            instruction,
        }));
    }

    fn emit_effect(&mut self, instruction: Instruction<Register>) {
        let line = Line { instruction, spills_accumulator: false };
        self.out.push(code::Node::Line(line));
    }
}
