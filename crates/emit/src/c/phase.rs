//! The statements of one phase, as one C function.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_algebra::expr::Unary;
use rhocast_algebra::index::Atom;
use rhocast_algebra::math::Function;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, BufferId, Level, Onf, Phase, Space, Stmt};

use super::helpers::Helpers;
use super::stream::Streams;
use super::value::Lanes;
use crate::family::{Names, comment_text, sides, storage_type};

pub(super) struct Definition {
    pub text: String,
    /// Its first parameters. The run-time integers follow, and the worker if there are several.
    pub buffers: Vec<BufferId>,
}

pub(super) struct Printer<'a> {
    pub onf: &'a Onf,
    pub helpers: &'a mut Helpers,
    names: Names,
    pub text: String,
    depth: usize,
    counters: BTreeMap<Var, String>,
    /// The values of the unrolled loops' counters.
    unrolled: BTreeMap<Var, i64>,
    pub arrays: BTreeMap<BufferId, String>,
    pub registers: BTreeMap<BufferId, Vec<String>>,
    /// Values that have a name in the current straight-line code: text, name, and what they read.
    named: Vec<(String, String, Vec<BufferId>)>,
    /// Registers that hold the argument of a function, and the helper that is yet to be applied to them.
    waiting: Option<(Function, i64, Vec<String>)>,
    /// Whether the statements being printed are such a batch.
    in_step: bool,
    /// Whether innermost loops are marked `omp simd` where that is legal.
    simd: bool,
    pub streams: Streams,
}

pub(super) fn function(
    onf: &Onf,
    phase: &Phase,
    name: &str,
    simd: bool,
    helpers: &mut Helpers,
) -> Definition {
    let mut buffers = BTreeSet::new();
    Stmt::visit_accesses(&phase.body, &mut |access| buffers.extend([access.buffer]));
    buffers.retain(|id| !matches!(onf[*id].space, Space::Register { .. }));
    Stmt::visit_indices(&phase.body, &mut |index| helpers.is_typed |= index.is_data());
    Stmt::visit(&phase.body, &mut |stmt| {
        helpers.is_typed |= matches!(stmt, Stmt::Store { value, .. } if value.any(&Expr::is_typed))
    });
    let mut printer = Printer {
        onf,
        helpers,
        names: Names::default(),
        text: String::new(),
        depth: 1,
        counters: BTreeMap::new(),
        unrolled: BTreeMap::new(),
        arrays: BTreeMap::new(),
        registers: BTreeMap::new(),
        named: Vec::new(),
        waiting: None,
        in_step: false,
        simd,
        streams: Streams::default(),
    };
    let mut parameters = Vec::new();
    for &id in &buffers {
        let name = printer.names.declare(&onf[id].name);
        let constant =
            if onf[id].space == (Space::Argument { written: false }) { "const " } else { "" };
        parameters.push(format!("{constant}{} *restrict {name}", storage_type(onf[id].dtype)));
        printer.arrays.insert(id, name);
    }
    for &var in onf.integers.iter().chain(Some(&phase.worker).filter(|_| phase.workers > 1)) {
        parameters.push(format!("rc_int {}", printer.declare_counter(var)));
    }
    printer.unrolled.extend((phase.workers == 1).then_some((phase.worker, 0)));
    printer.statements(&phase.body);
    if printer.streams.any() {
        let fence = printer.helpers.name("fence", 1);
        printer.line(&format!("{fence}();"));
    }
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(",\n    ") };
    let text = format!(
        "\nRC_TARGET __attribute__((noinline)) static void {name}(\n    {parameters}) {{\n{}}}\n",
        printer.text
    );
    Definition { text, buffers: buffers.into_iter().collect() }
}

impl Printer<'_> {
    pub fn line(&mut self, line: &str) {
        self.text.extend(std::iter::repeat_n("  ", self.depth).chain([line, "\n"]));
    }

    fn declare_counter(&mut self, var: Var) -> String {
        let name = self.names.declare(&self.onf.vars[var].name);
        self.counters.insert(var, name.clone());
        name
    }

    fn block(&mut self, body: &[Stmt]) {
        let mark = self.names.enter();
        self.named.clear();
        self.depth += 1;
        self.statements(body);
        self.depth -= 1;
        self.named.clear();
        self.names.leave(mark);
    }

    pub fn statements(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::For { var, start, stop, level, body } => {
                    self.for_loop(*var, &self.resolve(start), &self.resolve(stop), *level, body)
                }
                Stmt::If { all, then, otherwise } => self.choice(all, then, otherwise),
                Stmt::Alloc { buffer, body } => {
                    self.declare_registers(*buffer);
                    self.statements(body);
                }
                Stmt::Store { to, value, nontemporal } => {
                    self.assign(to, value, *nontemporal, &Lanes::scalar())
                }
                Stmt::Prefetch(Access { buffer, offset }) => {
                    let (array, offset) = (&self.arrays[buffer], self.index(&self.resolve(offset)));
                    // Into L2 only. A line that is bound for L1 holds one of its few miss buffers.
                    self.line(&format!("__builtin_prefetch({array} + ({offset}), 0, 2);"));
                }
                Stmt::Exit(all) => {
                    let all: Vec<Index> = all.iter().map(|index| self.resolve(index)).collect();
                    self.line(&format!("if (!({})) break;", self.condition(&all)));
                }
                Stmt::Fork(_) => unreachable!("the ONF is flattened"),
                Stmt::Part { title, body } => {
                    self.line(&format!("/* {} */", comment_text(title)));
                    self.part(body);
                }
            }
        }
    }

    fn for_loop(&mut self, var: Var, start: &Index, stop: &Index, level: Level, body: &[Stmt]) {
        match (level, start.as_constant().zip(stop.as_constant()), body) {
            (Level::Lanes(width), Some((_, active)), [Stmt::Store { to, value, nontemporal }]) => {
                self.assign(to, value, *nontemporal, &Lanes::first(var, active, width));
            }
            (Level::Unrolled, Some((start, stop)), _) => {
                let opens = !self.in_step && self.is_batch(body);
                self.in_step |= opens;
                for value in start..stop {
                    self.unrolled.insert(var, value);
                    self.statements(body);
                }
                self.unrolled.remove(&var);
                self.in_step &= !opens;
                if let Some((function, width, names)) = self.waiting.take_if(|_| opens) {
                    let call =
                        self.helpers.name(&format!("{}_x{}_", function.name(), names.len()), width);
                    self.line(&format!("{call}(&{});", names.join(", &")));
                }
            }
            _ => {
                let (mark, start, stop) = (self.names.enter(), self.index(start), self.index(stop));
                let name = self.declare_counter(var);
                if let Some(clauses) = self.simd.then(|| self.simd_clauses(var, body)).flatten() {
                    self.line(&format!("#pragma omp simd{clauses}"));
                }
                self.line(&format!("for (rc_int {name} = {start}; {name} < {stop}; {name}++) {{"));
                self.block(body);
                self.line("}");
                self.names.leave(mark);
            }
        }
    }

    fn choice(&mut self, all: &[Index], then: &[Stmt], otherwise: &[Stmt]) {
        let all: Vec<Index> = all.iter().map(|index| self.resolve(index)).collect();
        self.line(&format!("if ({}) {{", self.condition(&all)));
        self.block(then);
        if !otherwise.is_empty() {
            self.line("} else {");
            self.block(otherwise);
        }
        self.line("}");
    }

    fn declare_registers(&mut self, id: BufferId) {
        let buffer = &self.onf[id];
        let Space::Register { lanes } = buffer.space else { return };
        if buffer.dtype != self.onf.compute {
            let name = self.names.declare(&buffer.name);
            self.line(&format!("{} {name}[{}] = {{0}};", storage_type(buffer.dtype), buffer.len));
            self.registers.insert(id, vec![name]);
            return;
        }
        let names: Vec<String> = (0..buffer.len / lanes)
            .map(|n| self.names.declare(&format!("{}{n}", buffer.name)))
            .collect();
        let kind = self.helpers.name("vec", lanes);
        self.line(&format!("{kind} {};", names.join(", ")));
        self.registers.insert(id, names);
    }

    fn assign(&mut self, to: &Access, value: &Expr<Access>, nontemporal: bool, lanes: &Lanes) {
        let value = value.substitute(
            &|var| self.unrolled.get(&var).map(|value| (*value).into()),
            &self.onf.vars,
        );
        let to = Access { buffer: to.buffer, offset: self.resolve(&to.offset) };
        if self.onf[to.buffer].dtype.held_as(self.onf.compute) != self.onf.compute {
            // Indices may load what is stored here.
            self.named.clear();
            return self.store_by_lanes(&to, &value, lanes);
        }
        if let (Expr::Unary(Unary::Math(function), argument), Some(names)) =
            (&value, self.registers.get(&to.buffer))
            && self.in_step
        {
            let name = names[(lanes.at(&to.offset, 0).constant() / lanes.width()) as usize].clone();
            self.store(&to, argument, nontemporal, lanes);
            self.waiting.get_or_insert((*function, lanes.width(), Vec::new())).2.push(name);
        } else if value != Expr::Read(to.clone()) {
            self.store(&to, &value, nontemporal, lanes);
        }
        self.named.retain(|(_, _, reads)| !reads.contains(&to.buffer));
    }

    /// Whether `body` is unrolled loops around one store of a function to registers that it does not
    /// read. The calls are independent then, and are printed as one that takes their steps together.
    fn is_batch(&self, body: &[Stmt]) -> bool {
        match body {
            [Stmt::For { level: Level::Unrolled | Level::Lanes(_), body, .. }] => {
                self.is_batch(body)
            }
            [Stmt::Store { to, value: value @ Expr::Unary(Unary::Math(_), _), .. }] => {
                self.registers.contains_key(&to.buffer)
                    && value.reads().iter().all(|read| read.buffer != to.buffer)
            }
            _ => false,
        }
    }

    /// A name for `text`, so that the rest of the straight-line code shares its value.
    pub fn name_value(
        &mut self,
        kind: &str,
        hint: &str,
        text: String,
        reads: Vec<BufferId>,
    ) -> String {
        if let Some((_, name, _)) = self.named.iter().find(|(known, ..)| *known == text) {
            return name.clone();
        }
        let name = self.names.declare(hint);
        self.line(&format!("const {kind} {name} = {text};"));
        self.named.push((text, name.clone(), reads));
        name
    }

    /// `index` with the values of the unrolled loops' counters.
    fn resolve(&self, index: &Index) -> Index {
        index
            .substitute(&|var| self.unrolled.get(&var).map(|value| (*value).into()))
            .simplify(&self.onf.vars)
    }

    pub fn index(&self, index: &Index) -> String {
        index.show_sum(&|atom| match atom {
            Atom::Var(var) => (self.counters[var].clone(), true),
            Atom::Div(a, c) | Atom::Mod(a, c) => {
                let (sign, function) =
                    if matches!(atom, Atom::Div(..)) { ('/', "rc_div") } else { ('%', "rc_mod") };
                match (a.range(&self.onf.vars).0 >= 0, a.as_var()) {
                    (true, Some(_)) => (format!("{} {sign} {c}", self.index(a)), false),
                    (true, None) => (format!("({}) {sign} {c}", self.index(a)), false),
                    (false, _) => (format!("{function}({}, {c})", self.index(a)), true),
                }
            }
            Atom::Load(load) => (self.data(load), true),
            Atom::Min(a, b) => (format!("rc_min({}, {})", self.index(a), self.index(b)), true),
            Atom::Max(a, b) => (format!("rc_max({}, {})", self.index(a), self.index(b)), true),
        })
    }

    /// That none of `all` is negative.
    pub fn condition(&self, all: &[Index]) -> String {
        let compare = |index: &Index| {
            let [left, right] = sides(index);
            format!("{} >= {}", self.index(&left), self.index(&right))
        };
        all.iter().map(compare).collect::<Vec<_>>().join(" && ")
    }
}
