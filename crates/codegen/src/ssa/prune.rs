//! Removes the instructions, carried values and joins that no effect needs.

use smallvec::{SmallVec, smallvec};

use super::{Function, Node, Value};

pub fn prune(function: &mut Function) {
    let mut marks = Marks {
        function,
        inputs: vec![SmallVec::new(); function.values.len()],
        pending: Vec::new(),
    };
    marks.collect(&function.body);
    let Marks { inputs, mut pending, .. } = marks;
    let mut needed = vec![false; function.values.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut needed[value.0 as usize], true) {
            pending.extend(function.instruction(value).into_iter().flat_map(|it| it.reads()));
            pending.extend(&inputs[value.0 as usize]);
        }
    }
    let mut body = std::mem::take(&mut function.body);
    sweep(&mut body, function, &|value| needed[value.0 as usize]);
    function.body = body;
}

struct Marks<'a> {
    function: &'a Function,
    /// For a value that is carried or joined, those that it comes from.
    inputs: Vec<SmallVec<[Value; 2]>>,
    /// The values that effects and tests read.
    pending: Vec<Value>,
}

impl Marks<'_> {
    fn collect(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Instruction(at) => {
                    let instruction = &self.function.instructions[*at];
                    if instruction.result.is_none() {
                        self.pending.extend(instruction.reads());
                    }
                }
                Node::Loop(inner) => {
                    self.pending
                        .extend(inner.limit.value().into_iter().chain([inner.carried[0].inside]));
                    for carried in &inner.carried {
                        self.inputs[carried.inside.0 as usize] =
                            smallvec![carried.first, carried.next];
                        self.inputs[carried.after.0 as usize] = smallvec![carried.inside];
                    }
                    self.collect(&inner.body);
                }
                Node::Branch(branch) => {
                    self.pending.extend(self.function.instructions[branch.test].reads());
                    for (value, pair) in &branch.joined {
                        self.inputs[value.0 as usize] = (*pair).into();
                    }
                    branch.arms.iter().for_each(|arm| self.collect(arm));
                }
                Node::Title(_) => {}
            }
        }
    }
}

/// Going backwards, it also hands each variable to the values that had best be in its register.
fn sweep(nodes: &mut Vec<Node>, function: &mut Function, needed: &impl Fn(Value) -> bool) {
    let hand = |function: &mut Function, from: Value, to: Value| {
        if function.constant(to).is_none() && function[to].variable.is_none() {
            function[to].variable = function[from].variable;
        }
    };
    for node in nodes.iter_mut().rev() {
        match node {
            Node::Loop(inner) => {
                inner.carried.retain(|carried| needed(carried.inside));
                sweep(&mut inner.body, function, needed);
            }
            Node::Branch(branch) => {
                branch.joined.retain(|(value, _)| needed(*value));
                for (value, pair) in &branch.joined {
                    pair.iter().for_each(|source| hand(function, *value, *source));
                }
                branch.arms.iter_mut().for_each(|arm| sweep(arm, function, needed));
            }
            Node::Instruction(_) | Node::Title(_) => {}
        }
    }
    nodes.retain(|node| match node {
        Node::Instruction(at) => {
            function.instructions[*at].result.is_none_or(|(value, _)| needed(value))
        }
        _ => true,
    });
}
