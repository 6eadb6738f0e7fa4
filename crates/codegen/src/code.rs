//! A function whose registers are allocated. The encoder and the cost model both read this.

use crate::instruction::{Bank, Cause, Condition, Counted, Instruction, Touch};

/// A register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    /// Its set.
    pub bank: Bank,
    /// Its number in that set, as instructions encode it.
    pub number: u8,
}

/// The instructions of one phase, or of a part that several stages share.
#[derive(Debug, Default)]
pub struct Code {
    /// What it runs.
    pub body: Vec<Node>,
    /// What its loads and stores of the ONF's buffers stand for.
    pub touches: Vec<Touch>,
    pub(crate) constants: Vec<Box<[u8]>>,
    /// Where each slot starts in the frame.
    pub(crate) slots: Vec<i32>,
    /// The bytes of the frame, with the slots.
    pub(crate) frame: i32,
}

/// An instruction, or a loop or branch around some.
#[derive(Debug)]
pub enum Node {
    /// An instruction.
    Line(Line),
    /// Runs `body` once, and again while the comparison at its end finds a difference.
    Loop {
        /// `None` for a loop that the ONF does not have.
        counted: Option<Counted>,
        /// The body.
        body: Vec<Node>,
    },
    /// Runs the first arm if the comparison just before it meets the condition, and else the second.
    Branch {
        /// Why.
        cause: Cause,
        /// The condition.
        condition: Condition,
        /// The arms.
        arms: [Vec<Node>; 2],
    },
    /// What follows belongs to the part of the ONF with this title, or to none.
    Title(Option<String>),
}

/// An instruction in its place.
#[derive(Clone, Debug)]
pub struct Line {
    /// The instruction.
    pub instruction: Instruction<Register>,
    /// Whether it moves an accumulator of the nearest loop to or from the stack.
    pub spills_accumulator: bool,
}

impl Node {
    /// Calls `f` on every node of `body`, at any depth, in order and outer ones first.
    pub fn visit<'a>(body: &'a [Node], f: &mut impl FnMut(&'a Node)) {
        for node in body {
            f(node);
            match node {
                Node::Loop { body, .. } => Node::visit(body, f),
                Node::Branch { arms, .. } => arms.iter().for_each(|arm| Node::visit(arm, f)),
                Node::Line(_) | Node::Title(_) => {}
            }
        }
    }
}
