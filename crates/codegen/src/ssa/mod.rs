//! The whole type of the SSA form: selected instructions over typed values, in loops and branches
//! that nest as the ONF's do. What would be a φ is a value that a loop carries or a branch joins.

mod build;
mod prefetches;
mod prune;

pub use build::{Builder, Motion};
pub use prefetches::spread_prefetches;

use crate::instruction::{Bank, Cause, Condition, Counted, Instruction, Operand, Touch};

/// A position in [`Function::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

/// The register that a value needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub bank: Bank,
    pub bytes: u16,
}

impl Type {
    pub const INTEGER: Type = Type { bank: Bank::General, bytes: 8 };
}

/// Values that follow each other in one register, such as those of an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub number: u32,
    /// Whether it is one of the ONF's registers.
    pub is_of_onf: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// A position in [`Function::instructions`].
    Instruction(usize),
    /// A position in [`Function::constants`]. No instruction defines it.
    Constant(u32),
    /// A parameter, or what a loop carries or a branch joins.
    Given,
}

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub ty: Type,
    pub origin: Origin,
    pub variable: Option<Variable>,
    /// Whether it is a load from memory that nothing writes.
    pub immutable: bool,
}

#[derive(Debug, Default)]
pub struct Function {
    /// The values that it starts with, and the number of the general register that holds each.
    pub parameters: Vec<(Value, u8)>,
    pub body: Vec<Node>,
    pub values: Vec<Definition>,
    pub instructions: Vec<Instruction<Value>>,
    pub constants: Vec<Box<[u8]>>,
    pub touches: Vec<Touch>,
    /// The bytes at `Base::Frame`.
    pub frame: i32,
    /// How many variables there are.
    pub variables: u32,
}

#[derive(Debug)]
pub enum Node {
    /// A position in [`Function::instructions`].
    Instruction(usize),
    Loop(Box<Loop>),
    Branch(Box<Branch>),
    /// What follows belongs to this part of the ONF, or to none.
    Title(Option<String>),
}

/// Runs its body once, and again until the first value that it carries reaches `limit`.
#[derive(Debug)]
pub struct Loop {
    /// `None` for a loop that the ONF does not have.
    pub counted: Option<Counted>,
    pub carried: Vec<Carried>,
    pub limit: Operand<Value>,
    pub body: Vec<Node>,
}

/// `inside` is `first` in the first iteration, and then the `next` of the one before. `after` is the
/// last `next`.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub first: Value,
    pub inside: Value,
    pub next: Value,
    pub after: Value,
}

#[derive(Debug)]
pub struct Branch {
    pub cause: Cause,
    /// The comparison, as a position in [`Function::instructions`].
    pub test: usize,
    pub condition: Condition,
    pub arms: [Vec<Node>; 2],
    /// Each result, and what it is after either arm.
    pub joined: Vec<(Value, [Value; 2])>,
}

/// Sorts nodes by a place for each. Those with equal places keep their order.
pub fn reorder(nodes: &mut Vec<Node>, places: Vec<usize>) {
    let mut placed: Vec<(usize, Node)> = places.into_iter().zip(nodes.drain(..)).collect();
    placed.sort_by_key(|(place, _)| *place);
    nodes.extend(placed.into_iter().map(|(_, node)| node));
}

impl std::ops::Index<Value> for Function {
    type Output = Definition;
    fn index(&self, value: Value) -> &Definition {
        &self.values[value.0 as usize]
    }
}

impl std::ops::IndexMut<Value> for Function {
    fn index_mut(&mut self, value: Value) -> &mut Definition {
        &mut self.values[value.0 as usize]
    }
}

impl Function {
    /// The bytes of a value, if it is a constant.
    pub fn constant(&self, value: Value) -> Option<&[u8]> {
        match self[value].origin {
            Origin::Constant(at) => Some(&self.constants[at as usize]),
            _ => None,
        }
    }

    /// The instruction that defines a value, if one does.
    pub fn instruction(&self, value: Value) -> Option<&Instruction<Value>> {
        match self[value].origin {
            Origin::Instruction(at) => Some(&self.instructions[at]),
            _ => None,
        }
    }
}
