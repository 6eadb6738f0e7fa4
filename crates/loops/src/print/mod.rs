//! The loop form as text of the kernel language.

mod expr;

use std::collections::{BTreeMap, BTreeSet};

use crate::Function;
use crate::form::{
    Assign, Axis, Block, Expr, Id, Kind, Local, Nest, Op, Row, Stmt, Type, positions, reads_of,
    touched_by, written_by,
};

/// A signature that is longer has a line for each array.
const COLUMNS: usize = 100;

struct Printer<'a> {
    nest: &'a Nest,
    names: BTreeMap<Id, String>,
    taken: BTreeSet<String>,
    /// For each name of the source, a number below which all of `name`, `name_2` and so on are taken.
    numbers: BTreeMap<String, usize>,
    /// Whether an argument or a size has the name of the constant `inf`.
    hides_inf: bool,
    /// The counters in scope.
    counters: Vec<(Id, String)>,
    lines: Vec<(String, Option<Row>)>,
}

/// The kernel's arrays: the arguments, and then the result.
pub fn arguments(nest: &Nest) -> Vec<Id> {
    [Kind::Argument, Kind::Result]
        .into_iter()
        .flat_map(|kind| nest.ids().filter(move |id| nest[*id].kind == kind))
        .collect()
}

/// The text, and the place that each of its lines comes from.
pub fn kernel(function: &Function, nest: &Nest, heading: &[String]) -> (String, Vec<Option<Row>>) {
    let (names, taken, numbers, counters) = Default::default();
    let lines = heading.iter().map(|line| (format!("# {line}"), None)).collect();
    let mut printer = Printer { nest, names, taken, numbers, hides_inf: false, counters, lines };
    let sizes: Vec<Id> = nest.ids().filter(|id| nest[*id].kind == Kind::Size).collect();
    arguments(nest).into_iter().chain(sizes.clone()).for_each(|id| drop(printer.name(id)));
    printer.hides_inf = !printer.taken.insert("inf".into());
    printer.sizes(&sizes);
    printer.signature(function.name());
    let start = printer.lines.len();
    printer.preamble();
    printer.block(&nest.body, 1);
    printer.lines.push(("}".into(), None));
    let (mut text, mut last) = (String::new(), None);
    for (at, (line, row)) in printer.lines.iter().enumerate() {
        let number = row.filter(|_| at >= start).map(|row| function.source.place(row).1);
        text += line;
        text.extend(number.filter(|_| number != last).map(|number| format!("  # line {number}")));
        text.push('\n');
        last = number.or(last);
    }
    (text, printer.lines.into_iter().map(|(_, row)| row).collect())
}

impl Printer<'_> {
    /// A name like this one that nothing has here.
    fn unused(&mut self, like: &str) -> String {
        let numbered =
            |number: usize| if number == 1 { like.to_owned() } else { format!("{like}_{number}") };
        let first = self.numbers.entry(like.into()).or_insert(1);
        while self.taken.contains(&numbered(*first)) {
            *first += 1;
        }
        let mut names = (*first..).map(numbered);
        let is_free = |name: &String| {
            !self.taken.contains(name) && self.counters.iter().all(|(_, own)| own != name)
        };
        names.find(is_free).expect("the numbers do not end")
    }

    /// A variable's name, which it gets at its first use.
    fn name(&mut self, id: Id) -> String {
        if !self.names.contains_key(&id) {
            let name = self.unused(&self.nest[id].name);
            self.taken.insert(name.clone());
            self.names.insert(id, name);
        }
        self.names[&id].clone()
    }

    fn push(&mut self, depth: usize, line: String, row: Option<Row>) {
        self.lines.push(("  ".repeat(depth) + &line, row));
    }

    /// The defaults. A size that nothing uses needs no value, and gets one so that it can be given.
    fn sizes(&mut self, sizes: &[Id]) {
        let (nest, used) = (self.nest, reads_of(&self.nest.body.statements));
        let extents = arguments(nest).into_iter().flat_map(|id| nest[id].extents.iter().flatten());
        let locals = nest
            .variables
            .iter()
            .filter(|it| it.kind == Kind::Local)
            .flat_map(|it| it.extents.iter().flatten());
        let others: Vec<&Expr> =
            extents.chain(locals).chain(nest.positive.iter().map(|it| &it.0)).collect();
        let is_idle = |id: &&Id| {
            !used.contains(id)
                && !others.iter().any(|it| it.uses(**id))
                && nest.defaults.iter().all(|(own, it)| own != *id && !it.uses(**id))
        };
        let idle = sizes.iter().filter(is_idle).map(|id| (*id, Expr::Int(0)));
        let all: Vec<(Id, Expr)> = idle.chain(nest.defaults.iter().cloned()).collect();
        let all: Vec<String> = all
            .iter()
            .map(|(id, value)| format!("{} = {}", self.name(*id), self.expr(value)))
            .collect();
        self.lines.extend((!all.is_empty()).then(|| (format!("size {}", all.join(", ")), None)));
        self.lines.push((String::new(), None));
    }

    fn signature(&mut self, name: &str) {
        let (nest, written) = (self.nest, written_by(&self.nest.body.statements));
        let (mut inputs, mut result) = (Vec::new(), String::new());
        for id in arguments(nest) {
            let extents: Vec<String> =
                nest[id].extents.iter().flatten().map(|it| self.expr(it)).collect();
            let (name, ty) =
                (self.name(id), format!("{}[{}]", stored(nest, id), extents.join(", ")));
            match nest[id].kind {
                Kind::Result => result = format!(" -> {name}: {ty}"),
                _ => inputs.push((
                    format!("{name}: {}{ty}", if written.contains(&id) { "inout " } else { "" }),
                    nest[id].row,
                )),
            }
        }
        let all: Vec<&str> = inputs.iter().map(|it| it.0.as_str()).collect();
        match format!("kernel {name}({}){result} {{", all.join(", ")) {
            line if line.len() <= COLUMNS => self.push(0, line, None),
            _ => {
                self.push(0, format!("kernel {name}("), None);
                for (at, (input, row)) in inputs.iter().enumerate() {
                    self.push(
                        2,
                        format!("{input}{}", if at + 1 < inputs.len() { "," } else { "" }),
                        Some(*row),
                    );
                }
                self.push(0, format!("){result} {{"), None);
            }
        }
    }

    /// What holds the kernel to the source's meaning: its precision, and the sizes that it refuses.
    fn preamble(&mut self) {
        let nest = self.nest;
        let reals: Vec<Type> =
            arguments(nest).iter().map(|id| nest[*id].ty).filter(|ty| !ty.is_integer()).collect();
        if nest.is_double && !reals.is_empty() && !reals.iter().any(|ty| ty.is_double()) {
            let line =
                format!("var {}: f64 = 0  # reals are computed in f64", self.reserved("wide"));
            self.push(1, line, None);
        }
        for (divisor, row) in &nest.positive {
            let (name, divisor) = (self.reserved("positive"), self.expr(divisor));
            self.push(1, format!("let {name} = iota(1 / ({divisor}))"), Some(*row));
        }
    }

    fn reserved(&mut self, like: &str) -> String {
        let name = self.unused(like);
        self.taken.insert(name.clone());
        name
    }

    fn block(&mut self, block: &Block, depth: usize) {
        let [users, writers] =
            [touched_by, written_by].map(|ids| positions(&block.statements, ids));
        let mut first_used = vec![Vec::new(); block.statements.len()];
        for local in &block.locals {
            if let Some(users) = users.get(&local.id) {
                first_used[users[0]].push(local);
            }
        }
        for (at, (statement, locals)) in block.statements.iter().zip(first_used).enumerate() {
            // A local is declared by its first assignment, if that is its only one or fills it.
            let is_only = |id: Id| writers[&id] == [at];
            let mut is_declared = false;
            for local in locals {
                match statement.as_assign().filter(|it| it.defines(local.id)) {
                    Some(first) if is_only(local.id) || self.fills(local, &first.axes) => {
                        is_declared = true
                    }
                    _ => self.zeros(local, depth, statement.row()),
                }
            }
            match statement {
                Stmt::Assign(it) if is_declared => {
                    self.define(it, is_only(it.target) && !self.nest.rounds(it.target), depth)
                }
                Stmt::Assign(assign) => self.assign(assign, depth),
                Stmt::Loop(it) => {
                    let range = self.enter(&it.axis);
                    let test = it.test.as_ref().map(|test| format!(" while {}", self.expr(test)));
                    self.push(
                        depth,
                        format!("for {range}{} {{", test.unwrap_or_default()),
                        Some(it.row),
                    );
                    self.block(&it.body, depth + 1);
                    self.push(depth, "}".into(), None);
                    self.counters.pop();
                }
                _ => unreachable!("only assignments and loops are left"),
            }
        }
    }

    /// Whether a definition gives every element of a local a value.
    fn fills(&self, local: &Local, axes: &[Axis]) -> bool {
        let names: Vec<(Id, Expr)> =
            local.copies.iter().zip(axes).map(|(copy, axis)| (copy.id, axis.counter())).collect();
        let copies = local.copies.iter().map(|copy| copy.ends().map(|end| end.with(&names)));
        let extents = self.nest[local.id]
            .extents
            .iter()
            .flatten()
            .map(|extent| [Expr::Int(0), extent.clone()]);
        copies.chain(extents).eq(axes.iter().map(|axis| axis.ends().map(Expr::clone)))
    }

    fn zeros(&mut self, local: &Local, depth: usize, row: Row) {
        let (nest, name, outer) = (self.nest, self.name(local.id), self.counters.len());
        let mut ranges: Vec<String> = local.copies.iter().map(|axis| self.enter(axis)).collect();
        for extent in nest[local.id].extents.iter().flatten() {
            let (counter, extent) = (self.unused("e"), self.expr(extent));
            ranges.push(format!("{counter} < {extent}"));
            self.counters.push((local.id, counter));
        }
        self.counters.truncate(outer);
        self.push(
            depth,
            format!("var {name}{}: {} = 0", brackets(ranges), stored(nest, local.id)),
            Some(row),
        );
    }

    fn define(&mut self, assign: &Assign, is_let: bool, depth: usize) {
        let (name, outer) = (self.name(assign.target), self.counters.len());
        let ranges = brackets(assign.axes.iter().map(|axis| self.enter(axis)).collect());
        let value = self.expr(&Expr::select(
            Expr::all(assign.guards.clone()),
            assign.value.clone(),
            0.into(),
        ));
        self.counters.truncate(outer);
        let line = match is_let {
            true => format!("let {name}{ranges} = {value}"),
            false => format!("var {name}{ranges}: {} = {value}", stored(self.nest, assign.target)),
        };
        self.push(depth, line, Some(assign.row));
    }

    fn assign(&mut self, assign: &Assign, depth: usize) {
        let (array, own, outer) =
            (&self.nest[assign.target], assign.element(), self.counters.len());
        let mut left = vec![None; assign.subscripts.len()];
        let copies = left.len() - array.extents.len();
        for axis in &assign.axes {
            let Some(at) = assign.subscripts.iter().position(|it| *it == axis.counter()) else {
                continue;
            };
            let extent = at.checked_sub(copies).and_then(|at| array.extents[at].as_ref());
            let (range, is_whole) =
                (self.enter(axis), axis.start == Expr::Int(0) && Some(&axis.stop) == extent);
            left[at] = Some(if is_whole { self.expr(&axis.counter()) } else { range });
        }
        let left = left
            .into_iter()
            .zip(&assign.subscripts)
            .map(|(range, it)| range.unwrap_or_else(|| self.expr(it)));
        let left = brackets(left.collect());
        let value = match &assign.value {
            // A store wraps anyway.
            Expr::Op(Op::Wrap(ty), x) if *ty == array.ty && array.kind != Kind::Local => &x[0],
            value => value,
        };
        let (sign, value) =
            match Expr::select(Expr::all(assign.guards.clone()), value.clone(), own.clone()) {
                Expr::Op(op @ (Op::Add | Op::Sub | Op::Mul | Op::Div), mut x) if x[0] == own => {
                    (expr::symbol(op).0, x.remove(1))
                }
                value => ("", value),
            };
        let line = format!("{}{left} {sign}= {}", self.name(assign.target), self.expr(&value));
        self.counters.truncate(outer);
        self.push(depth, line, Some(assign.row));
    }

    /// Brings a counter into scope, and gives it with its range.
    fn enter(&mut self, axis: &Axis) -> String {
        let [start, stop] = axis.ends().map(|end| self.bound(end));
        let name = self.unused(&self.nest[axis.id].name);
        self.counters.push((axis.id, name.clone()));
        if axis.start == Expr::Int(0) {
            format!("{name} < {stop}")
        } else {
            format!("{name} in {start}..{stop}")
        }
    }
}

fn brackets(items: Vec<String>) -> String {
    if items.is_empty() { String::new() } else { format!("[{}]", items.join(", ")) }
}

/// The element type that holds a variable. An unsigned argument has the signed type of its width.
fn stored(nest: &Nest, id: Id) -> &'static str {
    match (nest[id].ty, nest[id].kind) {
        (Type::F32, _) => "f32",
        (Type::F64, _) => "f64",
        (Type::C64, _) => "c64",
        (Type::C128, _) => "c128",
        (Type::I64 | Type::U64, _) | (Type::U32, Kind::Local) => "i64",
        (Type::I16 | Type::U16 | Type::I32 | Type::U32, _) | (_, Kind::Local) => "i32",
        (Type::Bool, _) => "bool",
        (Type::I8, _) => "i8",
        (Type::U8, _) => "u8",
    }
}
