//! From the statements of a phase to the SSA form. Unrolled loops are written out, a vector that is
//! wider than the machine's goes in pieces, and the ONF's registers become values.

mod address;
mod flow;
mod forward;
mod guard;
mod index;
mod lanes;
mod memory;
mod short;
mod stream;
mod typed;
mod value;

use rhocast_algebra::expr::Unary;
use rhocast_algebra::math::Function;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::{Access, BufferId, Level, Onf, Phase, Scratch, Space, Stmt};
use rustc_hash::FxHashMap;

use crate::instruction::{Address, Cause, Operand};
use crate::share::{self, Call, Calls};
use crate::ssa::{self, Type, Value, Variable};
use crate::x86::{PARAMETERS, Select, Stream, Target};
use address::AddressKey;
use flow::OpenLoop;
use guard::Guarded;
use lanes::Lanes;

/// A function's steps need about this many registers for each argument that they take together.
const REGISTERS_PER_ARGUMENT: usize = 4;

/// Values that statements change, and so loops carry and branches join.
#[derive(Clone)]
struct Registers {
    /// A register buffer that is in scope, or an array that is streamed to.
    buffer: BufferId,
    stream: Option<Stream>,
    /// Those of one value of a register buffer.
    lanes: i64,
    values: Vec<Held>,
}

#[derive(Clone, Copy)]
struct Held {
    value: Value,
    ty: Type,
    variable: Variable,
}

/// Registers that hold the argument of a function, which is yet to be applied to them all at once.
#[derive(Default)]
struct Batch {
    function: Option<(Function, i64)>,
    places: Vec<(usize, usize)>,
}

struct Lowering<'a> {
    onf: &'a Onf,
    calls: &'a Calls,
    select: Select,
    /// The pointers to the function's arrays and to its scratch, and how that is divided.
    arrays: Value,
    scratch: Value,
    layout: Scratch,
    worker: Index,
    /// For each variable, its number if it is unrolled, and else its value, and whether that was asked for.
    unrolled: Vec<Option<i64>>,
    counters: Vec<Option<(Value, bool)>>,
    /// The counters of loops that are written out from a start that only the running code knows.
    moving: Vec<(Var, Index)>,
    /// The unrolled numbers again, with room for a lane's.
    place: Vec<i64>,
    registers: Vec<Registers>,
    loops: Vec<OpenLoop>,
    addresses: FxHashMap<AddressKey, Address<Value>>,
    /// Counts what may change memory. A buffer's version is the count at its last change, or at the
    /// `epoch`: the last call or end of a loop, since a load is cheaper than keeping its value so long.
    clock: u64,
    versions: Vec<u64>,
    epoch: u64,
    guarded: Vec<Guarded>,
    forwards: Vec<forward::Forward>,
    batch: Option<Batch>,
    title: Option<String>,
    /// Whether it has non-temporal stores.
    streamed: bool,
}

/// The function of each phase.
pub fn phases<'a>(
    onf: &'a Onf,
    calls: &'a Calls,
    target: Target,
) -> impl Iterator<Item = ssa::Function> {
    let (select, [_, arrays, _, scratch]) = start(onf, target);
    // The tables are as large as the whole ONF, so all phases use the same ones.
    let mut lowering = Lowering {
        onf,
        calls,
        select,
        arrays,
        scratch,
        layout: onf.scratch(),
        worker: Index::default(),
        unrolled: vec![None; onf.vars.len()],
        counters: vec![None; onf.vars.len()],
        moving: Vec::new(),
        place: vec![0; onf.vars.len()],
        registers: Vec::new(),
        loops: Vec::new(),
        addresses: FxHashMap::default(),
        clock: 0,
        versions: vec![0; onf.buffers.len()],
        epoch: 0,
        guarded: Vec::new(),
        forwards: Vec::new(),
        batch: None,
        title: None,
        streamed: false,
    };
    onf.phases.iter().map(move |phase| lowering.phase(phase))
}

/// A function with nothing but its parameters: the worker, the arrays, the integers and the scratch.
fn start(onf: &Onf, target: Target) -> (Select, [Value; 4]) {
    let mut select = Select::new(target, onf.compute);
    let parameters = PARAMETERS.map(|number| select.build.parameter(number));
    (select, parameters)
}

fn only_prefetches(statement: &Stmt) -> bool {
    match statement {
        Stmt::Prefetch(_) => true,
        Stmt::For { body, .. } => body.iter().all(only_prefetches),
        Stmt::If { then, otherwise, .. } => then.iter().chain(otherwise).all(only_prefetches),
        _ => false,
    }
}

impl Lowering<'_> {
    fn phase(&mut self, phase: &Phase) -> ssa::Function {
        let (select, [worker, arrays, integers, scratch]) = start(self.onf, self.select.target);
        (self.select, self.arrays, self.scratch) = (select, arrays, scratch);
        for (at, var) in (0..).zip(&self.onf.integers) {
            let value = self.select.argument(Address::of(integers).plus(8 * at));
            self.counters[var.0 as usize] = Some((value, false));
        }
        let own = phase.worker.0 as usize;
        (self.counters[own], self.unrolled[own]) =
            (Some((worker, false)), (phase.workers == 1).then_some(0));
        (self.worker, self.addresses) = (self.resolve(&phase.worker.into()), FxHashMap::default());
        self.forget_loads();
        self.statements(&phase.body);
        if std::mem::take(&mut self.streamed) {
            self.select.fence();
        }
        self.unrolled[own] = None;
        self.select.build.finish()
    }

    /// Outside an innermost loop, prefetches go last, so that the loads which are needed now get the
    /// miss buffers first. Inside one, they are spread later.
    fn statements(&mut self, body: &[Stmt]) {
        let waits = self.loops.last().is_none_or(|open| !open.counted.innermost);
        let ordered = [false, true]
            .map(|last| body.iter().filter(move |it| (waits && only_prefetches(it)) == last));
        for statement in ordered.into_iter().flatten() {
            match statement {
                Stmt::For { var, start, stop, level, body } => {
                    self.repeat(*var, [start, stop], *level, body);
                }
                Stmt::If { all, then, otherwise } => {
                    let all = all.iter().map(|index| self.resolve(index)).collect();
                    self.branch(all, Cause::Statement, |it, arm| {
                        it.statements([then, otherwise][arm])
                    });
                }
                Stmt::Alloc { buffer, body } => self.allocate(*buffer, body),
                Stmt::Store { to, value, nontemporal } => {
                    self.assign(to, value, *nontemporal, Lanes::SCALAR)
                }
                Stmt::Prefetch(access) => self.prefetch(access),
                Stmt::Exit(_) | Stmt::Fork(_) => {
                    unreachable!("a loop takes its exit, and forks are flattened")
                }
                Stmt::Part { title, body } => match self.calls.get(&share::key(statement)) {
                    Some(call) => self.call(title, call),
                    None if self.title.is_some() => self.titled(title, |it| it.statements(body)),
                    None => self.titled(title, |it| it.with_streams(body)),
                },
            }
        }
    }

    fn repeat(&mut self, var: Var, ends: [&Index; 2], level: Level, body: &[Stmt]) {
        let [start, stop] = ends.map(|end| self.resolve(end));
        if let (Level::Lanes(width), [Stmt::Store { to, value, nontemporal }]) = (level, body) {
            let most = self.with_type(self.onf[to.buffer].dtype.held_as(self.onf.compute), |it| {
                it.select.most_lanes()
            });
            for piece in Lanes::pieces(var, stop.constant(), width, most) {
                self.assign(to, value, *nontemporal, piece);
            }
            return;
        }
        let Some(trips) = short::written_out(level, ends, body) else {
            return self.serial((var, level), start, stop, body);
        };
        let opens = level == Level::Unrolled && self.batch.is_none() && self.is_batch(body);
        if opens {
            self.batch = Some(Batch::default());
        }
        let (at, around) = (var.0 as usize, self.moving.len());
        for step in 0..trips {
            self.moving.truncate(around);
            match start.as_constant() {
                Some(first) => {
                    (self.unrolled[at], self.place[at]) = (Some(first + step), first + step)
                }
                None => self.moving.push((var, start.clone() + step)),
            }
            self.statements(body);
        }
        self.unrolled[at] = None;
        self.moving.truncate(around);
        if opens {
            self.apply_batch();
            self.batch = None;
        }
    }

    fn allocate(&mut self, buffer: BufferId, body: &[Stmt]) {
        let Space::Register { lanes } = self.onf[buffer].space else {
            unreachable!("only registers are allocated")
        };
        let (lanes, nothing) = self.with_type(self.onf[buffer].dtype, |it| {
            let lanes = lanes.min(it.select.most_lanes());
            (lanes, it.select.float(0.0, lanes))
        });
        let values =
            (0..self.onf[buffer].len / lanes).map(|_| self.declare(nothing, true)).collect();
        self.registers.push(Registers { buffer, stream: None, lanes, values });
        self.statements(body);
        self.registers.pop();
    }

    /// A new variable, which starts as a constant.
    fn declare(&mut self, value: Value, is_of_onf: bool) -> Held {
        let ty = self.select.build.function[value].ty;
        Held { value, ty, variable: self.select.build.variable(is_of_onf) }
    }

    /// The position of a register buffer in `registers`.
    fn held(&self, buffer: BufferId) -> Option<usize> {
        self.registers
            .iter()
            .rposition(|registers| registers.buffer == buffer && registers.stream.is_none())
    }

    fn set(&mut self, (held, number): (usize, usize), value: Value) {
        let Held { value: own, variable, .. } = &mut self.registers[held].values[number];
        *own = value;
        self.select.build.assign(value, *variable);
    }

    fn assign(&mut self, to: &Access, value: &Expr<Access>, nontemporal: bool, lanes: Lanes) {
        self.with_type(self.onf[to.buffer].dtype.held_as(self.onf.compute), |it| {
            it.assign_typed(to, value, nontemporal, lanes)
        });
    }

    fn assign_typed(&mut self, to: &Access, value: &Expr<Access>, nontemporal: bool, lanes: Lanes) {
        let Some(held) = self.held(to.buffer) else {
            return self.store(to, value, nontemporal, lanes);
        };
        let place =
            (held, (self.number(&to.offset, lanes, 0) / self.registers[held].lanes) as usize);
        let (Expr::Unary(Unary::Math(function), argument), Some(_)) = (value, &self.batch) else {
            let value = self.value(value, lanes);
            return self.set(place, value);
        };
        self.registers[held].values[place.1].value = self.value(argument, lanes);
        let batch = self.batch.get_or_insert_default();
        batch.function = Some((*function, lanes.width));
        batch.places.push(place);
        if batch.places.len() * REGISTERS_PER_ARGUMENT >= self.select.target.vector_registers.into()
        {
            self.apply_batch();
        }
    }

    /// Whether `body` is unrolled loops around one store of a function to registers that it does not
    /// read. The calls are independent then.
    fn is_batch(&self, body: &[Stmt]) -> bool {
        match body {
            [Stmt::For { level: Level::Unrolled | Level::Lanes(_), body, .. }] => {
                self.is_batch(body)
            }
            [Stmt::Store { to, value: value @ Expr::Unary(Unary::Math(_), _), .. }] => {
                self.held(to.buffer).is_some()
                    && value.reads().iter().all(|read| read.buffer != to.buffer)
            }
            _ => false,
        }
    }

    fn apply_batch(&mut self) {
        let Some(Batch { function: Some((function, lanes)), places }) =
            self.batch.replace(Batch::default())
        else {
            return;
        };
        let arguments: Vec<Value> =
            places.iter().map(|(held, at)| self.registers[*held].values[*at].value).collect();
        for (place, result) in
            places.into_iter().zip(self.select.function(function, &arguments, lanes))
        {
            self.set(place, result);
        }
    }

    fn titled(&mut self, title: &str, lower: impl FnOnce(&mut Self)) {
        let outer = self.title.replace(title.into());
        self.select.build.title(self.title.clone());
        lower(self);
        self.select.build.title(outer.clone());
        self.title = outer;
    }

    fn call(&mut self, title: &str, call: &Call) {
        self.titled(title, |it| {
            let lists = [call.arrays.len(), call.integers.len()]
                .map(|count| it.select.build.reserve(8 * count as i32, 8));
            for (at, (buffer, first)) in (0..).zip(&call.arrays) {
                let address = it.address(*buffer, &(*first).into());
                let pointer = it.select.pointer(address);
                it.select.store_integer(lists[0].plus(8 * at), Operand::Value(pointer, 8));
            }
            for (at, var) in (0..).zip(&call.integers) {
                let integer = it.operand(&it.resolve(&(*var).into()));
                it.select.store_integer(lists[1].plus(8 * at), integer);
            }
            it.select.call(call.function, lists);
        });
        self.forget_loads();
    }

    /// No later load of a buffer takes the value of an earlier one.
    fn change(&mut self, buffer: BufferId) {
        self.clock += 1;
        self.versions[buffer.0 as usize] = self.clock;
        self.forwards.retain(|known| known.buffer != buffer);
        self.guarded.clear();
    }

    /// The same for all buffers.
    fn forget_loads(&mut self) {
        self.clock += 1;
        self.epoch = self.clock;
        self.forwards.clear();
        self.guarded.clear();
    }
}
