//! Buffers, and what is read from and written to them. Each register is a variable of its own.

use std::collections::BTreeSet;

use rhocast_algebra::{DType, Expr};
use rhocast_onf::grid::{Access, Buffer, BufferId, Grid, Launch, Space, Statement, Stmt};

use super::Dialect;
use super::helpers::{WORD_BYTES, words};
use super::launch::Printer;

/// A buffer in memory.
pub(super) struct Array {
    name: String,
    /// Whether it is in the device's memory, and nothing writes its bytes during this launch.
    constant: bool,
}

/// The elements that one variable holds: two in a fragment, and else one.
fn per_register(buffer: &Buffer) -> i64 {
    (WORD_BYTES / buffer.dtype.bytes()).max(1)
}

fn written(launch: &Launch) -> BTreeSet<BufferId> {
    let mut ids = BTreeSet::new();
    Stmt::visit(&launch.body, &mut |stmt| ids.extend(stmt.accesses().first().map(|a| a.buffer)));
    ids
}

fn is_constant(grid: &Grid, id: BufferId, written: &BTreeSet<BufferId>) -> bool {
    let overlaps = |start: i64, other: &Buffer| match other.space {
        Space::Global { offset } => {
            offset < start.saturating_add(grid[id].bytes())
                && start < offset.saturating_add(other.bytes())
        }
        _ => false,
    };
    match grid[id].space {
        Space::Argument { .. } => !written.contains(&id),
        Space::Global { offset } => !written.iter().any(|other| overlaps(offset, &grid[*other])),
        Space::Shared { .. } | Space::Register => false,
    }
}

impl Printer<'_> {
    /// Declares a pointer for each buffer in memory. Gives the parameters that are pointers.
    pub fn declare_arrays(&mut self) -> Vec<String> {
        let (grid, dialect, written) = (self.grid, self.helpers.dialect, written(self.launch));
        let mut parameters = Vec::new();
        for id in (0..grid.arguments().len() as u32).map(BufferId) {
            let (pointer, name) = self.name_array(id, &written);
            parameters.push(format!("{pointer}{} {name}", dialect.restrict()));
        }
        let global = dialect.address_space(false);
        parameters.push(format!("{global}char *{} rc_scratch", dialect.restrict()));

        let used = self.launch.buffers();
        if used.iter().any(|id| matches!(grid[*id].space, Space::Shared { .. })) {
            self.line(&dialect.shared_memory(grid.shared_bytes(self.launch)));
        }
        for id in used {
            let (memory, offset) = match grid[id].space {
                Space::Global { offset } => ("rc_scratch", offset),
                Space::Shared { offset } => ("rc_shared", offset),
                _ => continue,
            };
            let (pointer, name) = self.name_array(id, &written);
            self.line(&format!("{pointer}const {name} = ({pointer})({memory} + {offset});"));
        }
        parameters
    }

    /// The type and the name of the pointer to a buffer.
    fn name_array(&mut self, id: BufferId, written: &BTreeSet<BufferId>) -> (String, String) {
        let (buffer, constant) = (&self.grid[id], is_constant(self.grid, id, written));
        let space =
            self.helpers.dialect.address_space(matches!(buffer.space, Space::Shared { .. }));
        let name = self.names.declare(&buffer.name);
        self.arrays.insert(id, Array { name: name.clone(), constant });
        let is_result = buffer.space == Space::Argument { written: true };
        let qualifier = if constant && !is_result { "const " } else { "" };
        (format!("{space}{qualifier}{} *", self.helpers.stored(buffer.dtype)), name)
    }

    pub fn declare_registers(&mut self, id: BufferId) {
        let buffer = &self.grid[id];
        let (each, apart) = (per_register(buffer), buffer.name.ends_with(char::is_numeric));
        let name = |at| format!("{}{}{at}", buffer.name, if apart { "_" } else { "" });
        let names: Vec<String> =
            (0..(buffer.len + each - 1) / each).map(|at| self.names.declare(&name(at))).collect();
        self.declare(
            if each == 1 { self.helpers.stored(buffer.dtype) } else { "unsigned" },
            &names,
        );
        self.registers.insert(id, names);
    }

    /// The variables that hold `count` elements, from this one on.
    pub fn variables(&self, first: &Access, count: i64) -> Vec<String> {
        let each = per_register(&self.grid[first.buffer]);
        let offset = self.resolve(&first.offset).as_constant().expect("registers have no address");
        self.registers[&first.buffer][(offset / each) as usize..][..(count / each) as usize].into()
    }

    /// An element as it is stored.
    pub fn element(&mut self, access: &Access) -> String {
        if self.grid[access.buffer].space == Space::Register {
            return self.variables(access, 1).remove(0);
        }
        let offset = self.integer(&self.resolve(&access.offset)).text;
        format!("{}[{offset}]", self.arrays[&access.buffer].name)
    }

    /// A pointer to an element. The constant is added to the pointer last: only then does CUDA put
    /// it into the instruction where that is written in PTX, and keep one register for many accesses.
    pub fn pointer(&mut self, access: &Access) -> String {
        let offset = self.resolve(&access.offset);
        let constant = offset.constant();
        if self.helpers.dialect != Dialect::Cuda || constant == 0 || offset.terms().is_empty() {
            return format!("&{}", self.element(access));
        }
        let base = self.element(&Access { buffer: access.buffer, offset: offset - constant });
        format!("&{base} {} {}", if constant < 0 { '-' } else { '+' }, constant.abs())
    }

    /// An element in the type that it is held as.
    pub fn read(&mut self, access: &Access) -> String {
        let buffer = &self.grid[access.buffer];
        let constant = self.arrays.get(&access.buffer).is_some_and(|array| array.constant);
        let mut text = match self.helpers.dialect {
            Dialect::Cuda if constant => format!("__ldg({})", self.pointer(access)),
            _ => self.element(access),
        };
        if buffer.dtype.bytes() == 2 {
            text = format!("{}({text})", self.helpers.name(&format!("of_{}", buffer.dtype)));
        }
        let is_held = buffer.dtype.held_as(self.grid.compute) == buffer.dtype.max(DType::F32);
        if is_held { text } else { format!("({}){text}", self.helpers.held(buffer.dtype)) }
    }

    pub fn store(&mut self, to: &Access, value: &Expr<Access>) {
        let dtype = self.grid[to.buffer].dtype;
        let mut text = self.whole_value(value, dtype.held_as(self.grid.compute));
        if dtype.bytes() == 1 {
            text = format!("({})({text})", self.helpers.stored(dtype));
        } else if dtype.bytes() == 2 {
            let single = self.helpers.single(&text);
            text = format!("{}({single})", self.helpers.name(&format!("to_{dtype}")));
        }
        let to = self.element(to);
        if to != text {
            self.line(&format!("{to} = {text};"));
        }
    }

    pub fn copy(&mut self, to: &Access, from: &Access, count: i64) {
        let streamed = [to, from].iter().any(|side| self.launch.streamed.contains(&side.buffer));
        match [to, from].map(|side| self.grid[side.buffer].space == Space::Register) {
            [true, true] => self.make_fragments(to, from, count),
            [true, false] => self.load_vector(to, from, count, streamed),
            [false, _] => self.store_vector(to, from, count, streamed),
        }
    }

    fn load_vector(&mut self, to: &Access, from: &Access, count: i64, streamed: bool) {
        let buffer = &self.grid[from.buffer];
        let ways: &[&str] = match (buffer.space, self.arrays[&from.buffer].constant, streamed) {
            (Space::Shared { .. }, ..) => &["get_shared"],
            (_, true, true) => &["get_input_once", "get_once", "get_global"],
            (_, true, false) => &["get_input", "get_global"],
            (_, false, true) => &["get_once", "get_global"],
            (_, false, false) => &["get_global"],
        };
        let get = self.helpers.first_of(ways, words(buffer.dtype, count));
        let (unpack, first) = (self.helpers.unpack(buffer.dtype, count), self.pointer(from));
        let results = self.variables(to, count).join(", &");
        self.line(&format!("{unpack}({get}({first}), &{results});"));
    }

    fn store_vector(&mut self, to: &Access, from: &Access, count: i64, streamed: bool) {
        let buffer = &self.grid[to.buffer];
        let ways: &[&str] = match (buffer.space, streamed) {
            (Space::Shared { .. }, _) => &["put_shared"],
            (_, true) => &["put_once", "put_global"],
            (_, false) => &["put_global"],
        };
        let put = self.helpers.first_of(ways, words(buffer.dtype, count));
        let (pack, first) = (self.helpers.pack(buffer.dtype, count), self.pointer(to));
        let values = self.variables(from, count).join(", ");
        self.line(&format!("{put}({first}, {pack}({values}));"));
    }
}
