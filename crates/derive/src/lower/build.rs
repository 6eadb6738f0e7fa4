//! The tables of an ONF under construction, and short ways to write its statements.

use rhocast_algebra::dnf::{Fold, Role};
use rhocast_algebra::{DType, Expr, Index, Var, Vars};
use rhocast_onf::{Access, Buffer, BufferId, Level, Onf, Phase, Space, Stmt};

use super::interior::split_loop;
use crate::arena::Arena;
use crate::graph::Graph;
use crate::target::{Target, round_up};

pub(crate) struct Builder<'a> {
    pub target: &'a Target<'a>,
    pub vars: Vars,
    pub buffers: Vec<Buffer>,
    pub status: Option<BufferId>,
    compute: DType,
    phases: Vec<Phase>,
}

impl<'a> Builder<'a> {
    pub fn new(graph: &Graph, target: &'a Target<'a>) -> Self {
        let given = graph.arrays.iter().filter(|array| array.role.is_visible());
        let buffers = given.map(|array| Buffer {
            name: array.name.clone(),
            dtype: array.dtype,
            len: array.elements(),
            space: Space::Argument { written: array.role != Role::Input },
        });
        Builder {
            target,
            vars: graph.vars.clone(),
            buffers: buffers.collect(),
            status: None,
            compute: graph.compute,
            phases: Vec::new(),
        }
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[id.0 as usize]
    }

    /// The type of a value. One that does not say is a real.
    pub fn dtype(&self, value: &Expr<Access>) -> DType {
        value.dtype(self.compute, &|read| self.buffer(read.buffer).dtype).unwrap_or(self.compute)
    }

    /// That of a fold's accumulators.
    pub fn accumulated(&self, fold: Option<&Fold<Access>>) -> DType {
        fold.map_or(self.compute, |fold| fold.op.dtype(self.compute))
    }

    fn add(&mut self, name: String, dtype: DType, len: i64, space: Space) -> BufferId {
        self.buffers.push(Buffer { name, dtype, len, space });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// A worker's own scratch. A whole vector may be read from any of its elements.
    pub fn private(&mut self, name: String, dtype: DType, len: i64) -> BufferId {
        self.add(name, dtype, len.saturating_add(self.target.lanes), Space::Private { offset: 0 })
    }

    pub fn shared(&mut self, name: String, dtype: DType, len: i64) -> BufferId {
        self.add(name, dtype, len, Space::Shared { offset: 0 })
    }

    pub fn registers(&mut self, name: &str, dtype: DType, count: i64, lanes: i64) -> BufferId {
        self.add(name.into(), dtype, count * lanes, Space::Register { lanes })
    }

    /// A counter from 0 that is named after `axis`.
    pub fn counter(&mut self, axis: Var, suffix: &str, count: i64) -> Var {
        self.vars.add(format!("{}{suffix}", self.vars[axis].name), 0, count - 1)
    }

    /// A serial loop, or nothing if it never runs.
    pub fn serial(&self, var: Var, start: &Index, stop: &Index, body: Vec<Stmt>) -> Vec<Stmt> {
        let (start, stop) = (start.simplify(&self.vars), stop.simplify(&self.vars));
        if body.is_empty() || (stop.clone() - &start).range(&self.vars).1 <= 0 {
            return Vec::new();
        }
        // A counter with one value was replaced by that value, and its loop is only a condition.
        if self.vars.extent(var) == 1 {
            let value = self.vars[var].min;
            return self.branch(&[-start + value, stop - (value + 1)], body, Vec::new());
        }
        vec![Stmt::For { var, start, stop, level: Level::Serial, body }]
    }

    /// A serial loop whose body is written out `times` times, and one for the steps that are left.
    pub fn repeated(
        &mut self,
        var: Var,
        start: &Index,
        stop: &Index,
        times: i64,
        body: Vec<Stmt>,
    ) -> Vec<Stmt> {
        let steps = (stop.clone() - start).greater(0).simplify(&self.vars);
        let most = steps.range(&self.vars).1.min(self.vars.extent(var));
        // Where the data gives both ends, a second loop would end unforeseen too.
        let is_ragged = start.is_data() && stop.is_data();
        if times == 1 || is_ragged || (most < 2 * times && steps != times.into()) {
            return split_loop(self, var, (start, stop), body);
        }
        let (round, within) =
            (self.counter(var, "", most / times), self.counter(var, "_step", times));
        let rounds = steps.div_floor(times).simplify(&self.vars);
        let mut whole = body.clone();
        let value = (start.clone() + Index::from(round) * times + within).simplify(&self.vars);
        Stmt::map_indices(&mut whole, &|index| index.with(var, &value));
        let mut loops =
            self.serial(round, &0.into(), &rounds, unrolled(within, times, &self.vars, whole));
        if steps.modulo(times).simplify(&self.vars) != 0.into() {
            loops.extend(self.serial(var, &(start.clone() + rounds * times), stop, body));
        }
        loops
    }

    /// A choice between two versions, or just one of them if the ranges decide it.
    pub fn branch(&self, all: &[Index], then: Vec<Stmt>, otherwise: Vec<Stmt>) -> Vec<Stmt> {
        match self.open_conditions(all) {
            None => otherwise,
            Some(all) if all.is_empty() => then,
            Some(all) => vec![Stmt::If { all, then, otherwise }],
        }
    }

    /// Those of `all` that may be negative, or `None` if one always is.
    pub fn open_conditions(&self, all: &[Index]) -> Option<Vec<Index>> {
        let mut all: Vec<Index> = all.iter().map(|index| index.simplify(&self.vars)).collect();
        all.retain(|index| index.range(&self.vars).0 < 0);
        all.sort();
        // Of two that differ by a constant, the lesser implies the other.
        all.dedup_by(|a, b| a.terms() == b.terms());
        all.iter().all(|index| index.range(&self.vars).1 >= 0).then_some(all)
    }

    pub fn store(&self, to: &Access, value: &Expr<Access>, nontemporal: bool) -> Stmt {
        let mut value = value.clone();
        value.simplify(&self.vars);
        Stmt::Store { to: at(to.buffer, to.offset.simplify(&self.vars)), value, nontemporal }
    }

    pub fn add_phase(&mut self, worker: Var, workers: i64, body: Vec<Stmt>) {
        self.phases.push(Phase { worker, workers, body });
    }

    /// The ONF, with each scratch buffer at the first place that is free for as long as it lives.
    pub fn finish(mut self, graph: &Graph) -> Onf {
        let mut lives: Vec<Option<(usize, usize)>> = vec![None; self.buffers.len()];
        for (number, phase) in self.phases.iter().enumerate() {
            Stmt::visit_accesses(&phase.body, &mut |access| {
                lives[access.buffer.0 as usize].get_or_insert((number, number)).1 = number;
            });
        }
        self.status.inspect(|status| lives[status.0 as usize] = Some((0, usize::MAX)));
        let align = self.target.first_cache().line.max(self.target.shape.vector_bytes);
        let (mut shared, mut private) = (Arena::default(), Arena::default());
        let mut order: Vec<usize> = (0..self.buffers.len()).collect();
        order.sort_by_key(|id| (Some(BufferId(*id as u32)) != self.status, lives[*id]));
        for id in order {
            let buffer = &mut self.buffers[id];
            let bytes = round_up(buffer.bytes().max(1), align);
            let (arena, offset) = match &mut buffer.space {
                Space::Shared { offset } => (&mut shared, offset),
                Space::Private { offset } => (&mut private, offset),
                _ => continue,
            };
            match lives[id] {
                Some(life) => *offset = arena.take(bytes, align, life),
                None => buffer.len = 0,
            }
        }
        let Builder { vars, buffers, compute, phases, status, .. } = self;
        Onf {
            name: graph.name.clone(),
            compute,
            vars,
            integers: graph.integers.clone(),
            buffers,
            phases,
            status,
        }
    }
}

pub(crate) fn at(buffer: BufferId, offset: impl Into<Index>) -> Access {
    Access { buffer, offset: offset.into() }
}

/// `body`, written out for each `var` below `count`. With one value, `var` has been replaced by it.
pub(crate) fn unrolled(var: Var, count: i64, vars: &Vars, body: Vec<Stmt>) -> Vec<Stmt> {
    match count {
        0 => Vec::new(),
        _ if vars.extent(var) == 1 => body,
        _ => vec![Stmt::For {
            var,
            start: 0.into(),
            stop: count.into(),
            level: Level::Unrolled,
            body,
        }],
    }
}

/// One store in the first `active` lanes of a vector.
pub(crate) fn lanes(var: Var, width: i64, active: i64, store: Stmt) -> Vec<Stmt> {
    match width {
        1 => vec![store],
        _ => vec![Stmt::For {
            var,
            start: 0.into(),
            stop: active.into(),
            level: Level::Lanes(width),
            body: vec![store],
        }],
    }
}

/// `body`, in the scope of these registers. The first are outermost.
pub(crate) fn alloc(buffers: &[BufferId], body: Vec<Stmt>) -> Vec<Stmt> {
    buffers.iter().rfold(body, |body, &buffer| vec![Stmt::Alloc { buffer, body }])
}

pub(crate) fn part(title: String, body: Vec<Stmt>) -> Vec<Stmt> {
    vec![Stmt::Part { title, body }]
}

/// The start and the stop of a worker's even share of so many steps.
pub(crate) fn share_of(worker: Var, workers: i64, steps: i64) -> (Index, Index) {
    let boundary = |worker: Index| {
        worker.clone() * (steps / workers) + (worker * (steps % workers)).div_floor(workers)
    };
    (boundary(worker.into()), boundary(Index::from(worker) + 1))
}
