//! The statements of one launch, as one entry.

use std::collections::BTreeMap;

use rhocast_algebra::{Index, Var};
use rhocast_onf::grid::{BufferId, Grid, Launch, Stmt};

use super::Dialect;
use super::helpers::Helpers;
use super::index::Binding;
use super::memory::Array;
use crate::family::{Names, comment_text};

/// The most characters of a line that lists registers.
const LINE_WIDTH: usize = 100;

pub(super) struct Printer<'a> {
    pub grid: &'a Grid,
    pub launch: &'a Launch,
    pub helpers: &'a mut Helpers,
    pub names: Names,
    pub bindings: BTreeMap<Var, Binding>,
    pub arrays: BTreeMap<BufferId, Array>,
    pub registers: BTreeMap<BufferId, Vec<String>>,
    text: String,
    depth: usize,
}

/// `counters` is [`Grid::counters`], which takes a pass over all launches.
pub(super) fn entry(
    grid: &Grid,
    launch: &Launch,
    name: &str,
    counters: usize,
    helpers: &mut Helpers,
) -> String {
    let dialect = helpers.dialect;
    let mut printer = Printer {
        grid,
        launch,
        helpers,
        names: Names::wary(),
        bindings: BTreeMap::new(),
        arrays: BTreeMap::new(),
        registers: BTreeMap::new(),
        text: String::new(),
        depth: 1,
    };
    let mut parameters = printer.declare_arrays();
    parameters.extend(
        (0..grid.integers.len() + counters).map(|at| format!("{} rc_integer{at}", dialect.long())),
    );
    for (at, &var) in grid.integers.iter().chain(&launch.counters).enumerate() {
        printer.define(var, &format!("rc_integer{at}"));
    }
    for (var, helper) in [(launch.block, "block"), (launch.thread, "thread")] {
        if dialect.is_offload() {
            parameters.push(format!("int rc_{helper}"));
        }
        if grid.vars.extent(var) > 1 {
            let number = match dialect.is_offload() {
                true => format!("rc_{helper}"),
                false => printer.helpers.name(helper) + "()",
            };
            printer.define(var, &number);
        }
    }
    printer.statements(&launch.body);
    format!(
        "\n/* {}\n   {} blocks of {} threads, with {} bytes of shared memory. */\n{}\n{name}(\n    {}) {{\n{}}}\n",
        comment_text(&launch.title),
        launch.blocks,
        launch.threads,
        grid.shared_bytes(launch),
        dialect.entry(launch),
        parameters.join(",\n    "),
        printer.text
    )
}

fn declares(body: &[Stmt]) -> bool {
    body.iter().any(|stmt| matches!(stmt, Stmt::Let { .. } | Stmt::Alloc(_)))
}

impl Printer<'_> {
    pub fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
    }

    /// Declares variables of one type, in lines that fit a screen.
    pub fn declare(&mut self, kind: &str, names: &[String]) {
        let widest = names.iter().map(|name| name.len() + ", ".len()).max().unwrap_or(1);
        for row in names.chunks(1 << (LINE_WIDTH / widest).max(1).ilog2()) {
            self.line(&format!("{kind} {};", row.join(", ")));
        }
    }

    fn bind(&mut self, var: Var, wide: bool) -> String {
        let name = self.names.declare(&self.grid.vars[var].name);
        self.bindings.insert(var, Binding::Named(name.clone(), wide));
        name
    }

    fn define(&mut self, var: Var, value: &str) {
        let wide = self.needs_long(&var.into());
        let name = self.bind(var, wide);
        self.line(&format!("const {} {name} = {value};", self.integer_type(wide)));
    }

    /// The statements, indented, between braces that the caller prints.
    fn block(&mut self, body: &[Stmt]) {
        let mark = self.names.enter();
        self.depth += 1;
        self.statements(body);
        self.depth -= 1;
        self.names.leave(mark);
    }

    /// The statements in line, with braces only if they declare something.
    fn scope(&mut self, body: &[Stmt]) {
        if declares(body) {
            self.line("{");
            self.block(body);
            self.line("}");
        } else {
            self.statements(body);
        }
    }

    fn statements(&mut self, body: &[Stmt]) {
        let outer = declares(body).then(|| (self.bindings.clone(), self.registers.clone()));
        body.iter().for_each(|stmt| self.statement(stmt));
        if let Some(outer) = outer {
            (self.bindings, self.registers) = outer;
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                self.for_loop(*var, &self.resolve(start), &self.resolve(stop), *unrolled, body)
            }
            Stmt::If { all, then, otherwise } => self.choice(all, then, otherwise),
            Stmt::IfNan { value, body } => {
                let value = self.read(value);
                self.line(&format!("if ({value} != {value}) {{"));
                self.block(body);
                self.line("}");
            }
            Stmt::Part { title, body } => {
                self.line(&format!("/* {} */", comment_text(title)));
                self.scope(body);
            }
            Stmt::Let { var, value } => self.name_index(*var, &self.resolve(value)),
            Stmt::Alloc(buffer) => self.declare_registers(*buffer),
            Stmt::Store { to, value } => self.store(to, value),
            Stmt::Move { to, from, count } => self.copy(to, from, *count),
            Stmt::AsyncCopy { to, from, count, all } => self.async_copy(to, from, *count, all),
            Stmt::Commit => self.call("commit", "()"),
            Stmt::Wait(left) => self.call("await", &format!("<{left}>()")),
            // Some compilers of OpenCL look for barriers only in the entry itself.
            Stmt::Barrier if self.helpers.dialect == Dialect::OpenCl => {
                self.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
            }
            Stmt::Barrier => self.call("barrier", "()"),
            Stmt::Shuffle { to, from, mask } => self.shuffle(to, from, *mask),
            Stmt::MatrixLoad { to, from, count, transposed } => {
                self.matrix_load(to, from, *count, *transposed)
            }
            Stmt::Mma { unit, sum, left, right } => self.mma(unit, [sum, left, right]),
        }
    }

    fn call(&mut self, helper: &str, rest: &str) {
        let name = self.helpers.name(helper);
        self.line(&format!("{name}{rest};"));
    }

    fn name_index(&mut self, var: Var, value: &Index) {
        if let Some(number) = value.as_constant() {
            self.bindings.insert(var, Binding::Number(number));
        } else {
            let value = self.integer(value).text;
            self.define(var, &value);
        }
    }

    fn for_loop(&mut self, var: Var, start: &Index, stop: &Index, unrolled: bool, body: &[Stmt]) {
        if let Some((start, stop)) = start.as_constant().zip(stop.as_constant())
            && unrolled
        {
            for value in start..stop {
                self.bindings.insert(var, Binding::Number(value));
                self.scope(body);
            }
        } else {
            let wide = self.needs_long(start) || self.needs_long(stop);
            let (mark, start, stop) =
                (self.names.enter(), self.integer(start).text, self.integer(stop).text);
            let (name, kind) = (self.bind(var, wide), self.integer_type(wide));
            self.line(&format!("for ({kind} {name} = {start}; {name} < {stop}; {name}++) {{"));
            self.block(body);
            self.line("}");
            self.names.leave(mark);
        }
        self.bindings.remove(&var);
    }

    fn choice(&mut self, all: &[Index], then: &[Stmt], otherwise: &[Stmt]) {
        let test = match self.condition(all) {
            Ok(test) => test,
            Err(holds) => return self.scope(if holds { then } else { otherwise }),
        };
        self.line(&format!("if ({test}) {{"));
        self.block(then);
        if !otherwise.is_empty() {
            self.line("} else {");
            self.block(otherwise);
        }
        self.line("}");
    }
}
