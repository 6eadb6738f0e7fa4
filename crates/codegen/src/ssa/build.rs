//! Builds a function. Each instruction is numbered and hoisted as it is added, so no later pass does that.

use rustc_hash::FxHashMap;

use super::{Branch, Carried, Definition, Function, Loop, Node, Origin, Type, Value, Variable};
use crate::instruction::{Address, Base, Cause, Condition, Counted, Instruction, Operand, Touch};

/// How an instruction may move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Motion {
    /// It gives the value of an equal instruction only if that had the same version of memory.
    pub version: u64,
    /// It stays inside so many of the loops around it.
    pub within: usize,
    /// Whether it may run where a branch would have skipped it.
    pub speculates: bool,
}

impl Motion {
    /// That of an instruction which cannot fail, and depends on its operands alone.
    pub const FREE: Motion = Motion { version: 0, within: 0, speculates: true };
}

/// The body of the function, of a loop or of an arm.
struct Region {
    number: u32,
    nodes: Vec<Node>,
    /// What it carries so far, if it is a loop's: each first value, and the value inside.
    carried: Option<Vec<(Value, Value)>>,
    /// The loops around its nodes.
    depth: usize,
}

pub struct Builder {
    pub function: Function,
    /// Those that are open, outermost first.
    regions: Vec<Region>,
    opened: u32,
    /// For each value, the position that its region has while it is open, and that region's number.
    places: Vec<(u32, u32)>,
    numbered: FxHashMap<(Instruction<Value>, Type, u64), Value>,
    constants: FxHashMap<(Type, Box<[u8]>), Value>,
}

impl Builder {
    pub fn new() -> Builder {
        Builder {
            function: Function::default(),
            regions: vec![Region { number: 0, nodes: Vec::new(), carried: None, depth: 0 }],
            opened: 0,
            places: Vec::new(),
            numbered: FxHashMap::default(),
            constants: FxHashMap::default(),
        }
    }

    /// The function, without what no effect needs.
    pub fn finish(&mut self) -> Function {
        let mut function = Function { body: self.close(), ..std::mem::take(&mut self.function) };
        super::prune::prune(&mut function);
        function
    }

    fn define(&mut self, ty: Type, origin: Origin, level: usize) -> Value {
        self.function.values.push(Definition { ty, origin, variable: None, immutable: false });
        self.places.push((level as u32, self.regions[level].number));
        Value(self.places.len() as u32 - 1)
    }

    fn top(&self) -> usize {
        self.regions.len() - 1
    }

    /// The number of loops around what is added now.
    fn depth(&self) -> usize {
        self.regions[self.top()].depth
    }

    /// How deep in the open regions a value is defined.
    pub fn level(&self, value: Value) -> usize {
        self.places[value.0 as usize].0 as usize
    }

    /// Whether what is added now can use the value.
    pub fn is_visible(&self, value: Value) -> bool {
        let (level, number) = self.places[value.0 as usize];
        self.regions.get(level as usize).is_some_and(|region| region.number == number)
    }

    /// Whether a value is defined outside the nearest loop.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.regions[self.level(value)].depth < self.depth()
    }

    pub fn parameter(&mut self, register: u8) -> Value {
        let value = self.define(Type::INTEGER, Origin::Given, 0);
        self.function.parameters.push((value, register));
        value
    }

    /// A value that starts with these bytes, and has zeros after them.
    pub fn constant(&mut self, ty: Type, mut bytes: Vec<u8>) -> Value {
        bytes.resize(ty.bytes.into(), 0);
        let key = (ty, bytes.into_boxed_slice());
        if let Some(value) = self.constants.get(&key) {
            return *value;
        }
        let value = self.define(ty, Origin::Constant(self.function.constants.len() as u32), 0);
        self.function.constants.push(key.1.clone());
        self.constants.insert(key, value);
        value
    }

    pub fn variable(&mut self, is_of_onf: bool) -> Variable {
        self.function.variables += 1;
        Variable { number: self.function.variables - 1, is_of_onf }
    }

    /// Makes a value one of a variable's, unless it is a constant or another variable's.
    pub fn assign(&mut self, value: Value, variable: Variable) {
        if self.function.constant(value).is_none() {
            self.function[value].variable.get_or_insert(variable);
        }
    }

    /// So many bytes of the frame, which start on a multiple of `align`.
    pub fn reserve(&mut self, bytes: i32, align: i32) -> Address<Value> {
        let start = (self.function.frame + align - 1) / align * align;
        self.function.frame = start + bytes;
        Address::new(Base::Frame, start)
    }

    pub fn touch(&mut self, touch: Touch) -> u32 {
        self.function.touches.push(touch);
        self.function.touches.len() as u32 - 1
    }

    /// The result of an instruction that has no effect: that of an equal one, or else of this one,
    /// placed before the outermost loop that it can leave.
    pub fn pure(&mut self, mut instruction: Instruction<Value>, ty: Type, motion: Motion) -> Value {
        let touch = instruction.touch.take();
        let key = (instruction, ty, motion.version);
        if let Some(known) = self.numbered.get(&key).filter(|known| self.is_visible(**known)) {
            return *known;
        }
        let lowest = key.0.reads().map(|value| self.level(value)).max().unwrap_or(0);
        let mut level = self.top();
        for (at, region) in self.regions.iter().enumerate().skip(lowest + 1).rev() {
            match region.carried {
                Some(_) if region.depth > motion.within => level = at - 1,
                None if motion.speculates => {}
                _ => break,
            }
        }
        let value = self.place(Instruction { touch, ..key.0.clone() }, ty, level);
        self.numbered.insert(key, value);
        value
    }

    /// The result of an instruction that stays where it is.
    pub fn pinned(&mut self, instruction: Instruction<Value>, ty: Type) -> Value {
        self.place(instruction, ty, self.top())
    }

    fn place(&mut self, instruction: Instruction<Value>, ty: Type, level: usize) -> Value {
        let at = self.function.instructions.len();
        let value = self.define(ty, Origin::Instruction(at), level);
        self.function.instructions.push(instruction.writing(value, ty.bytes));
        self.regions[level].nodes.push(Node::Instruction(at));
        value
    }

    /// An instruction with no result.
    pub fn effect(&mut self, instruction: Instruction<Value>) {
        self.push(Node::Instruction(self.function.instructions.len()));
        self.function.instructions.push(instruction);
    }

    fn push(&mut self, node: Node) {
        let top = self.top();
        self.regions[top].nodes.push(node);
    }

    pub fn title(&mut self, title: Option<String>) {
        self.push(Node::Title(title));
    }

    fn open(&mut self, carried: Option<Vec<(Value, Value)>>) {
        let depth = self.depth() + usize::from(carried.is_some());
        self.opened += 1;
        self.regions.push(Region { number: self.opened, nodes: Vec::new(), carried, depth });
    }

    pub fn open_arm(&mut self) {
        self.open(None);
    }

    /// Ends an arm.
    pub fn close(&mut self) -> Vec<Node> {
        self.regions.pop().expect("a region is open").nodes
    }

    /// Adds a branch, and gives for each pair the value that is its first or its second, by the arm.
    pub fn branch(
        &mut self,
        (cause, test, condition): (Cause, Instruction<Value>, Condition),
        arms: [Vec<Node>; 2],
        pairs: impl IntoIterator<Item = [Value; 2]>,
    ) -> Vec<Value> {
        let mut joined = Vec::new();
        let join = |pair: [Value; 2]| {
            if pair[0] == pair[1] {
                return pair[0];
            }
            let [a, b] = pair.map(|value| self.function[value].ty);
            let ty = Type { bytes: a.bytes.max(b.bytes), ..a };
            let value = self.define(ty, Origin::Given, self.top());
            joined.push((value, pair));
            value
        };
        let results = pairs.into_iter().map(join).collect();
        self.function.instructions.push(test);
        let test = self.function.instructions.len() - 1;
        self.push(Node::Branch(Box::new(Branch { cause, test, condition, arms, joined })));
        results
    }

    pub fn open_loop(&mut self) {
        self.open(Some(Vec::new()));
    }

    /// A new value that the nearest loop carries. `first` is defined outside that loop.
    pub fn carry(&mut self, first: Value, ty: Type, variable: Variable) -> Value {
        let level = self
            .regions
            .iter()
            .rposition(|region| region.carried.is_some())
            .expect("a loop is open");
        let inside = self.define(ty, Origin::Given, level);
        self.assign(inside, variable);
        self.regions[level].carried.get_or_insert_default().push((first, inside));
        inside
    }

    /// Ends a loop, given the next of each value that it carries, in their order. It runs until the
    /// one at `tested` reaches `limit`. Gives the values after it, in the same order.
    pub fn close_loop(
        &mut self,
        counted: Option<Counted>,
        next: &[Value],
        (tested, limit): (usize, Operand<Value>),
    ) -> Vec<Value> {
        let top = self.top();
        let starts = self.regions[top].carried.take().expect("a loop is open");
        let body = self.close();
        let close = |((first, inside), next): ((Value, Value), &Value)| {
            let after = self.define(self.function[inside].ty, Origin::Given, top - 1);
            for value in [*next, after] {
                self.function[inside].variable.inspect(|own| self.assign(value, *own));
            }
            Carried { first, inside, next: *next, after }
        };
        let mut carried: Vec<Carried> = starts.into_iter().zip(next).map(close).collect();
        let after = carried.iter().map(|carried| carried.after).collect();
        carried.swap(0, tested);
        self.push(Node::Loop(Box::new(Loop { counted, carried, limit, body })));
        after
    }
}
