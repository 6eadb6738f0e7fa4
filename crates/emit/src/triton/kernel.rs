//! The statements of one launch.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::FoldOp;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::tiled::{Access, BufferId, Launch, Space, Stmt, Tiled, lanes};

use super::helpers::Helpers;
use crate::family::Names;

/// No name is used twice, since Triton carries a name that a loop assigns across iterations.
pub(super) struct Printer<'a> {
    pub tiled: &'a Tiled,
    pub launch: &'a Launch,
    pub helpers: &'a mut Helpers,
    names: Names,
    pub vars: BTreeMap<Var, String>,
    pub buffers: BTreeMap<BufferId, String>,
    /// The lanes of the statement at hand.
    pub frame: Vec<Var>,
    /// The lines that name lanes and scratch, and those of the statements.
    head: String,
    text: String,
    depth: usize,
}

/// The body of the kernel.
pub(super) fn body(tiled: &Tiled, launch: &Launch, helpers: &mut Helpers) -> String {
    let (vars, buffers, frame, head, text) = Default::default();
    let names = Names::python();
    let mut printer =
        Printer { tiled, launch, helpers, names, vars, buffers, frame, head, text, depth: 1 };
    for (id, array) in (0..).map(BufferId).zip(tiled.arguments()) {
        printer.buffers.insert(id, printer.names.declare(&array.name));
    }
    for var in &tiled.integers {
        printer.bind(*var);
    }
    if launch.blocks > 1 {
        let block = printer.bind(launch.block);
        printer.head += &format!("    {block} = tl.program_id(0)\n");
    }
    printer.statements(&launch.body);
    printer.head + &printer.text
}

impl Printer<'_> {
    fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("    ", self.depth).chain([line, "\n"]));
    }

    fn bind(&mut self, var: Var) -> String {
        let name = self.names.declare(&self.tiled.vars[var].name);
        self.vars.insert(var, name.clone());
        name
    }

    fn statements(&mut self, body: &[Stmt]) {
        body.iter().for_each(|stmt| self.statement(stmt));
        if body.is_empty() {
            self.line("pass");
        }
    }

    fn indented(&mut self, body: &[Stmt]) {
        self.depth += 1;
        self.statements(body);
        self.depth -= 1;
    }

    fn statement(&mut self, stmt: &Stmt) {
        self.frame.clear();
        match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                let [start, stop] = self.loop_bounds([start, stop]);
                let range = if *unrolled { "tl.static_range" } else { "range" };
                if [&start, &stop].iter().any(|bound| bound.parse::<i64>().is_err()) {
                    self.helpers.name("range");
                }
                let counter = self.bind(*var);
                self.line(&format!("for {counter} in {range}({start}, {stop}):"));
                self.indented(body);
            }
            Stmt::IfNan { tile, body } => {
                let name = &self.buffers[&tile.buffer];
                self.line(&format!("if tl.max(({name} != {name}).to(tl.int32)) > 0:"));
                self.indented(body);
            }
            Stmt::Let { var, value } => {
                let (value, name) = (self.integer(value), self.bind(*var));
                self.line(&format!("{name} = {value}"));
            }
            Stmt::Load { to, from, all } => {
                self.enter(lanes(to));
                let (pointer, mask) = (self.pointer(from), self.condition(all));
                let mask = mask.map_or(String::new(), |mask| format!(", mask={mask}, other=0.0"));
                self.assign(to, &format!("tl.load({pointer}{mask})"));
            }
            Stmt::Set { to, value } => self.set(to, value),
            Stmt::Dot { sum, left, right } => {
                let [sum_name, a, b] =
                    [sum, left, right].map(|tile| self.buffers[&tile.buffer].clone());
                let product = match self.tiled[left.buffer].dtype {
                    DType::Bf16 => {
                        format!("{}({a}, {b}, {sum_name})", self.helpers.name("dot_bf16"))
                    }
                    _ => format!("tl.dot({a}, {b}, {sum_name}, input_precision=\"ieee\")"),
                };
                self.assign(sum, &product);
            }
            Stmt::Join { to, from, op, ordered } => self.join(to, from, *op, *ordered),
            Stmt::Store { to, value, lanes, all } => {
                self.enter(lanes.clone());
                let pointer = self.pointer(to);
                let pointer = self.broadcast(pointer, |lane| to.offset.uses(lane));
                let value = self.rounded(value, self.tiled[to.buffer].dtype);
                let mask =
                    self.condition(all).map_or(String::new(), |mask| format!(", mask={mask}"));
                self.line(&format!("tl.store({pointer}, {value}{mask})"));
            }
            Stmt::Barrier => self.line("tl.debug_barrier()"),
        }
    }

    /// Starts a statement over these lanes.
    fn enter(&mut self, frame: Vec<Var>) {
        for lane in &frame {
            if !self.vars.contains_key(lane) {
                let (name, extent) = (self.bind(*lane), self.tiled.vars.extent(*lane));
                self.head += &format!("    {name} = tl.arange(0, {extent})\n");
            }
        }
        self.frame = frame;
    }

    fn assign(&mut self, tile: &Access, value: &str) -> String {
        let wanted = &self.tiled[tile.buffer].name;
        let name =
            self.buffers.entry(tile.buffer).or_insert_with(|| self.names.declare(wanted)).clone();
        self.line(&format!("{name} = {value}"));
        name
    }

    fn set(&mut self, to: &Access, value: &Expr<Access>) {
        self.enter(lanes(to));
        let dtype = self.tiled[to.buffer].dtype;
        let text = match value {
            Expr::Const(number) if dtype == self.tiled.compute => {
                self.helpers.full(&self.shape(&self.frame), *number)
            }
            _ => {
                let text = self.rounded(value, dtype);
                self.broadcast(text, |lane| value.uses(lane))
            }
        };
        self.assign(to, &text);
    }

    fn join(&mut self, to: &Access, from: &Access, op: FoldOp, ordered: bool) {
        let (mut all, mut tile) = (lanes(from), self.buffers[&from.buffer].clone());
        let (last, axis) = (all.pop().expect("a tile that is joined has a lane"), all.len());
        if !ordered {
            let fold = if op == FoldOp::Max { "tl.max" } else { "tl.sum" };
            self.assign(to, &format!("{fold}({tile}, {axis})"));
            return;
        }
        let outer: String =
            all.iter().map(|lane| format!("{}, ", self.tiled.vars.extent(*lane))).collect();
        for half in (0..self.tiled.vars.extent(last).ilog2()).rev().map(|bit| 1 << bit) {
            let pairs =
                if half > 1 { format!("tl.reshape({tile}, [{outer}2, {half}])") } else { tile };
            // A sum of two has only one order. The other operators tell their operands apart.
            let joined = match op {
                FoldOp::Sum => format!("tl.sum({pairs}, {axis})"),
                _ => {
                    let order: Vec<usize> = (0..axis).chain([axis + 1, axis]).collect();
                    let pairs =
                        if half > 1 { format!("tl.permute({pairs}, {order:?})") } else { pairs };
                    format!(
                        "{}({pairs})",
                        self.helpers.name(&format!("join_{op:?}").to_lowercase())
                    )
                }
            };
            tile = self.assign(to, &joined);
        }
    }

    fn shape(&self, lanes: &[Var]) -> String {
        format!("{:?}", lanes.iter().map(|lane| self.tiled.vars.extent(*lane)).collect::<Vec<_>>())
    }

    /// `text`, along the lanes of the statement that it does not use too.
    fn broadcast(&self, text: String, uses: impl Fn(Var) -> bool) -> String {
        match self.frame.iter().all(|lane| uses(*lane)) {
            true => text,
            false => format!("tl.broadcast_to({text}, {})", self.shape(&self.frame)),
        }
    }

    /// The subscript that sets something with these lanes among those of the statement.
    pub fn among_lanes(&self, own: &[Var]) -> String {
        if own.is_empty() || own == self.frame {
            return String::new();
        }
        let subscripts =
            self.frame.iter().map(|lane| if own.contains(lane) { ":" } else { "None" });
        format!("[{}]", subscripts.collect::<Vec<_>>().join(", "))
    }

    fn pointer(&mut self, Access { buffer, offset }: &Access) -> String {
        if let Space::Global { offset: bytes } = self.tiled[*buffer].space
            && !self.buffers.contains_key(buffer)
        {
            let name = self.names.declare(&self.tiled[*buffer].name);
            let first = self.integer(&(bytes / self.tiled.compute.bytes()).into());
            self.head += &format!("    {name} = rc_scratch + {first}\n");
            self.buffers.insert(*buffer, name);
        }
        let name = self.buffers[buffer].clone();
        if *offset == Index::default() { name } else { format!("{name} + {}", self.term(offset)) }
    }
}
