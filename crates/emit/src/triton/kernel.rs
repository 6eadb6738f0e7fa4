//! The statements of one launch.

use std::collections::BTreeMap;

use rhocast_algebra::dnf::FoldOp;
use rhocast_algebra::expr::IntOp;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::tiled::{Access, BufferId, Lane, Launch, Layout, Space, Stmt, Tiled, lanes};

use super::helpers::Helpers;
use super::type_name;
use super::value::Known;
use crate::family::{Names, comment_text};

/// No name is used twice, since Triton carries a name that a loop assigns across iterations.
pub(super) struct Printer<'a> {
    pub tiled: &'a Tiled,
    pub launch: &'a Launch,
    pub helpers: &'a mut Helpers,
    names: Names,
    pub vars: BTreeMap<Var, String>,
    buffers: BTreeMap<BufferId, String>,
    /// The lanes of the tile at hand, and whether it lies as a matrix unit's.
    tile: (&'a [Lane], bool),
    /// Elements are idle where one of these is negative.
    conditions: Vec<Index>,
    /// The lanes of the statement at hand, and the names of its loads.
    pub frame: Vec<Var>,
    loads: BTreeMap<String, String>,
    /// The lines that name lanes and scratch, and those of the statements.
    head: String,
    text: String,
    depth: usize,
}

/// The body of the kernel.
pub(super) fn body(tiled: &Tiled, launch: &Launch, helpers: &mut Helpers) -> String {
    let (vars, buffers, tile, conditions, frame, loads, head, text) = Default::default();
    let names = Names::python();
    let mut printer = Printer {
        tiled,
        launch,
        helpers,
        names,
        vars,
        buffers,
        tile,
        conditions,
        frame,
        loads,
        head,
        text,
        depth: 1,
    };
    for (id, array) in (0..).map(BufferId).zip(tiled.arguments()) {
        printer.buffers.insert(id, printer.names.declare(&array.name));
    }
    for var in &tiled.integers {
        printer.bind(*var);
    }
    printer.vars.extend(
        launch.counters.iter().enumerate().map(|(at, var)| (*var, format!("rc_counter{at}"))),
    );
    if launch.blocks > 1 {
        let block = printer.bind(launch.block);
        printer.head += &format!("    {block} = tl.program_id(0)\n");
    }
    printer.depth = 0;
    printer.indented(|it| it.statements(&launch.body));
    printer.head + &printer.text
}

impl<'a> Printer<'a> {
    fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("    ", self.depth).chain([line, "\n"]));
    }

    fn bind(&mut self, var: Var) -> String {
        let name = self.names.declare(&self.tiled.vars[var].name);
        self.vars.insert(var, name.clone());
        name
    }

    fn statements(&mut self, body: &'a [Stmt]) {
        body.iter().for_each(|stmt| self.statement(stmt));
    }

    fn indented(&mut self, print: impl FnOnce(&mut Self)) {
        let start = self.text.len();
        self.depth += 1;
        print(self);
        if self.text[start..].lines().all(|line| line.trim_start().starts_with('#')) {
            self.line("pass");
        }
        self.depth -= 1;
    }

    fn statement(&mut self, stmt: &'a Stmt) {
        self.enter(Vec::new());
        match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                let own = stmt.frame(self.tile.0, &[]);
                let active = Vec::from_iter((!own.is_empty()).then(|| stop.clone() - 1 - *var));
                self.repeat((*var, [start, stop], *unrolled), own, |it| it.under(&active, body));
            }
            Stmt::If { all, then, otherwise } => {
                let is_along = |it: &Index| self.tile.0.iter().any(|lane| it.uses(lane.var));
                let (along, uniform): (Vec<Index>, Vec<Index>) =
                    all.iter().cloned().partition(is_along);
                let Some(test) = self.condition(&uniform) else { return self.under(&along, then) };
                self.line(&format!("if {test}:"));
                self.indented(|it| it.under(&along, then));
                if !otherwise.is_empty() {
                    self.line("else:");
                    self.indented(|it| it.statements(otherwise));
                }
            }
            Stmt::IfNan { tile, body } => {
                let name = &self.buffers[&tile.buffer];
                self.line(&format!("if tl.max(({name} != {name}).to(tl.int32)) > 0:"));
                self.indented(|it| it.statements(body));
            }
            Stmt::Part { title, body } => {
                self.line(&format!("# {}", comment_text(title).replace('\n', " ")));
                self.statements(body);
            }
            Stmt::Let { var, value } => {
                let (value, name) = (self.integer(value), self.bind(*var));
                self.line(&format!("{name} = {value}"));
            }
            Stmt::Barrier => self.line("tl.debug_barrier()"),
            Stmt::Tile { lanes, layout, body } => {
                self.tile = (lanes, matches!(layout, Layout::Matrix(_)));
                self.statements(body);
                self.tile = Default::default();
            }
            Stmt::Set { to, value } if self.is_memory(to) => {
                self.enter(stmt.frame(self.tile.0, &self.conditions));
                let (all, pointer) = (self.conditions.clone(), self.pointer(to));
                let pointer = self.broadcast(pointer, |lane| to.offset.uses(lane));
                let mask = self.mask(&all).map_or(String::new(), |mask| format!(", mask={mask}"));
                let value = self.rounded(
                    value,
                    self.tiled[to.buffer].dtype,
                    &Known { all, is_loose: false },
                );
                self.line(&format!("tl.store({pointer}, {value}{mask})"));
            }
            Stmt::Set { to, value } => self.set(to, value),
            Stmt::Join { to, from, op, .. } => self.join(to, from, *op),
            Stmt::Dot { sum, left, right, term } => {
                let (&[row, column], dtype) = (&lanes(sum)[..], self.tiled[right.buffer].dtype)
                else {
                    unreachable!("a sum has two lanes")
                };
                self.enter(vec![row, *term]);
                let a = self.rounded(
                    &Expr::Read(left.clone()),
                    dtype,
                    &Known { all: Vec::new(), is_loose: false },
                );
                let (b, total) =
                    (self.in_order(right, &[*term, column]), self.buffers[&sum.buffer].clone());
                let product = match dtype {
                    DType::Bf16 => format!("{}({a}, {b}, {total})", self.helpers.name("dot_bf16")),
                    _ => format!("tl.dot({a}, {b}, {total}, input_precision=\"ieee\")"),
                };
                self.assign(sum, &product);
            }
            Stmt::Pipeline { var, start, stop, panels, body, .. } => {
                self.repeat((*var, [start, stop], false), Vec::new(), |it| {
                    panels.iter().for_each(|panel| it.set(&panel.at, &panel.value));
                    it.statements(body);
                })
            }
        }
    }

    /// A loop, as far as the last element goes along the lanes `own`.
    fn repeat(
        &mut self,
        (var, bounds, unrolled): (Var, [&Index; 2], bool),
        own: Vec<Var>,
        body: impl FnOnce(&mut Self),
    ) {
        if self.tiled.vars.extent(var) == 1
            && (bounds[1].clone() - bounds[0]).as_constant() == Some(1)
        {
            self.vars.insert(var, self.tiled.vars[var].min.to_string());
            return body(self);
        }
        self.enter(own);
        let ([start, mut stop], range) =
            (self.loop_bounds(bounds), if unrolled { "tl.static_range" } else { "range" });
        if !self.frame.is_empty() {
            stop = format!("tl.max({stop})");
        }
        if [&start, &stop].iter().any(|bound| bound.parse::<i64>().is_err()) {
            self.helpers.name("range");
        }
        let counter = self.bind(var);
        self.line(&format!("for {counter} in {range}({start}, {stop}):"));
        self.indented(body);
    }

    fn under(&mut self, all: &[Index], body: &'a [Stmt]) {
        self.conditions.extend_from_slice(all);
        self.statements(body);
        self.conditions.truncate(self.conditions.len() - all.len());
    }

    /// Starts a statement over these lanes.
    fn enter(&mut self, frame: Vec<Var>) {
        for lane in &frame {
            if !self.vars.contains_key(lane) {
                let (name, extent) = (self.bind(*lane), self.padded(*lane));
                self.head += &format!("    {name} = tl.arange(0, {extent})\n");
            }
        }
        (self.frame, self.loads) = (frame, BTreeMap::new());
    }

    /// Triton's lanes have powers of two.
    fn padded(&self, lane: Var) -> i64 {
        (self.tiled.vars.extent(lane) as u64).next_power_of_two() as i64
    }

    /// The mask of an access: none of `all` is negative, and no lane is past its end.
    pub fn mask(&mut self, all: &[Index]) -> Option<String> {
        let short =
            self.frame.iter().filter(|lane| self.padded(**lane) > self.tiled.vars.extent(**lane));
        let mut all = Vec::from_iter(
            short
                .map(|lane| -Index::from(*lane) + self.tiled.vars[*lane].max)
                .chain(all.iter().cloned()),
        );
        all.sort();
        all.dedup();
        self.condition(&all)
    }

    /// Whether an access is to the device's memory, and not to a tile or a panel.
    pub fn is_memory(&self, access: &Access) -> bool {
        matches!(self.tiled[access.buffer].space, Space::Argument { .. } | Space::Global { .. })
    }

    /// The name of a load, which a line of its own gives it unless the statement has the same one.
    pub fn loaded(&mut self, load: String, from: &Access) -> String {
        if !self.loads.contains_key(&load) {
            let name = self.names.declare(&format!("{}_in", self.tiled[from.buffer].name));
            self.line(&format!("{name} = {load}"));
            self.loads.insert(load.clone(), name);
        }
        self.loads[&load].clone()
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
        let (dtype, all) = (self.tiled[to.buffer].dtype, self.conditions.clone());
        let mut text = match value {
            Expr::Const(number) if dtype == self.tiled.compute => {
                self.helpers.full(&self.shape(), *number)
            }
            _ => {
                let text = self.rounded(value, dtype, &Known { all: all.clone(), is_loose: false });
                self.broadcast(text, |lane| value.uses(lane))
            }
        };
        if let Some((old, is_active)) =
            self.buffers.get(&to.buffer).cloned().zip(self.condition(&all))
        {
            text = format!("tl.where({is_active}, {text}, {old})");
        }
        self.assign(to, &text);
    }

    fn join(&mut self, to: &Access, from: &Access, op: FoldOp) {
        let (mut all, mut tile) = (lanes(from), self.buffers[&from.buffer].clone());
        let (last, axis) = (all.pop().expect("a tile that is joined has a lane"), all.len());
        let outer: String = all.iter().map(|lane| format!("{}, ", self.padded(*lane))).collect();
        let whole = match op {
            FoldOp::Int(_, IntOp::Add | IntOp::Max | IntOp::Min) => {
                Some(format!("tl.{}({tile}, {axis})", op.name()))
            }
            FoldOp::Sum if self.tile.1 => Some(format!("tl.sum({tile}, {axis})")),
            FoldOp::Max if self.tile.1 => Some(format!("{}({tile})", self.helpers.name("row_max"))),
            _ => None,
        };
        for half in
            (0..self.padded(last).ilog2()).rev().map(|bit| 1 << bit).filter(|_| whole.is_none())
        {
            let pairs =
                if half > 1 { format!("tl.reshape({tile}, [{outer}2, {half}])") } else { tile };
            // A sum of two has only one order. The other operators tell their operands apart.
            let joined = if op == FoldOp::Sum {
                format!("tl.sum({pairs}, {axis})")
            } else {
                let order: Vec<usize> = (0..axis).chain([axis + 1, axis]).collect();
                let pairs =
                    if half > 1 { format!("tl.permute({pairs}, {order:?})") } else { pairs };
                format!("{}({pairs})", self.helpers.name(&format!("join_{}", op.name())))
            };
            tile = self.names.declare("joined");
            self.line(&format!("{tile} = {joined}"));
        }
        let (new, old) =
            (whole.unwrap_or(tile), self.buffers.get(&to.buffer).filter(|_| self.tile.1).cloned());
        let joined = match (old, op) {
            (None, _) => new,
            (Some(old), FoldOp::Max) => format!("{}({new}, {old})", self.helpers.name("maximum")),
            (Some(old), FoldOp::Min) => format!("{}({new}, {old})", self.helpers.name("minimum")),
            (Some(old), _) => format!("{new} {} {old}", if op == FoldOp::Sum { '+' } else { '*' }),
        };
        self.assign(to, &joined);
    }

    fn shape(&self) -> String {
        format!("{:?}", Vec::from_iter(self.frame.iter().map(|lane| self.padded(*lane))))
    }

    /// `text`, along the lanes of the statement that it does not use too.
    fn broadcast(&self, text: String, uses: impl Fn(Var) -> bool) -> String {
        if self.frame.iter().all(|lane| uses(*lane)) {
            text
        } else {
            format!("tl.broadcast_to({text}, {})", self.shape())
        }
    }

    /// A tile or a panel, with its lanes in the order that they have among some.
    pub fn in_order(&self, tile: &Access, order: &[Var]) -> String {
        let (name, own) = (self.buffers[&tile.buffer].clone(), lanes(tile));
        if own.is_sorted_by_key(|lane| order.iter().position(|it| it == lane)) {
            name
        } else {
            format!("tl.trans({name})")
        }
    }

    /// The subscript that sets something with these lanes among those of the statement.
    pub fn among_lanes(&self, own: &[Var]) -> String {
        if own.is_empty() || own.len() == self.frame.len() {
            return String::new();
        }
        let subscripts =
            self.frame.iter().map(|lane| if own.contains(lane) { ":" } else { "None" });
        format!("[{}]", subscripts.collect::<Vec<_>>().join(", "))
    }

    pub fn pointer(&mut self, Access { buffer, offset }: &Access) -> String {
        if let Space::Global { offset: bytes } = self.tiled[*buffer].space
            && !self.buffers.contains_key(buffer)
        {
            let (name, first) =
                (self.names.declare(&self.tiled[*buffer].name), self.integer(&bytes.into()));
            let kind = type_name(self.tiled[*buffer].dtype);
            self.head +=
                &format!("    {name} = (rc_scratch + {first}).to(tl.pointer_type(tl.{kind}))\n");
            self.buffers.insert(*buffer, name);
        }
        let name = self.buffers[buffer].clone();
        if *offset == Index::default() { name } else { format!("{name} + {}", self.term(offset)) }
    }
}
