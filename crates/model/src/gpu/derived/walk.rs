//! Counting what a block does, from a few of its threads and a few iterations of each loop.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rhocast_algebra::eval::holds;
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_machine::GpuShape;
use rhocast_onf::grid::{Access, Grid, Launch, Space, Statement, Stmt};

use super::ArrayUse;
use super::coalescing::{Coalescing, Site};
use super::flight::Flight;
use crate::gpu::slots::slots;
use crate::sample::strata;

/// The threads of a block that stand for all, and the iterations that stand for a ragged loop.
const SAMPLES: i64 = 3;
/// The most steps of a loop at each of which a test is evaluated.
const MOST_TESTED: i64 = 512;
/// Ragged loops inside this many others are seen at one iteration, which bounds a walk's time.
const SAMPLED_DEPTH: u32 = 2;
/// The instructions of one iteration of a loop: a count, a comparison, a branch and an address.
const LOOP_INSTRUCTIONS: f64 = 4.0;
/// A compiler writes out so many steps of a loop with at most so many instructions, and starts all
/// their loads first.
const UNROLLED_STEPS: i64 = 4;
const UNROLLED_INSTRUCTIONS: f64 = 32.0;
/// Blocks that take tasks cyclically all run at once, and so are no more than this.
const MOST_CYCLIC_BLOCKS: i64 = 1 << 14;
/// A product of tiles in the compute type is FMAs, with a vector of operands for every eight.
const FULL_TERM_INSTRUCTIONS: f64 = 1.125;
/// A line of L1. Reads of one statement that lie this near each other come from L2 once.
const LINE_BYTES: i64 = 128;

/// What one thread does.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Counts {
    pub instructions: f64,
    pub slots: f64,
    pub matrix_flops: f64,
    pub matrix_type: Option<DType>,
    /// Through shared memory or L1, which are one unit.
    pub shared_bytes: f64,
    /// Waits for the device's memory, one after another.
    pub round_trips: f64,
    /// The instructions that run during those waits.
    pub covering: f64,
    /// Barriers and shuffles.
    pub exchanges: f64,
}

impl Counts {
    pub fn add(&mut self, other: &Counts, times: f64) {
        self.instructions += times * other.instructions;
        self.slots += times * other.slots;
        self.matrix_flops += times * other.matrix_flops;
        self.matrix_type = self.matrix_type.or(other.matrix_type);
        self.shared_bytes += times * other.shared_bytes;
        self.round_trips += times * other.round_trips;
        self.covering += times * other.covering;
        self.exchanges += times * other.exchanges;
    }
}

/// One access, with the bytes that all blocks move from or to the device's memory.
struct Use<'a> {
    access: &'a Access,
    coalescing: Coalescing,
    writes: bool,
    bytes: f64,
}

pub(super) struct Walker<'a> {
    grid: &'a Grid,
    launch: &'a Launch,
    lanes: i64,
    /// The blocks that run at once.
    wave: i64,
    /// The variables on which some bound or condition depends.
    steering: BTreeSet<Var>,
    /// The threads that stand for a block, each with the number that it stands for.
    threads: Vec<(i64, f64)>,
    values: Vec<i64>,
    /// The named indices in scope.
    names: Vec<(Var, &'a Index)>,
    /// The threads of the launch for which this one stands.
    weight: f64,
    /// The ragged loops around this statement.
    depth: u32,
    /// Whether a load is on its way.
    is_loading: bool,
    /// The runs of the innermost loop that is not unrolled.
    trips: f64,
    /// The counter of the innermost loop, if that is unrolled.
    unrolled: Option<Var>,
    flight: Flight,
    counts: Counts,
    uses: Vec<Use<'a>>,
    /// The position in `uses` of each access, by its address.
    seen: HashMap<*const Access, usize>,
}

impl<'a> Walker<'a> {
    pub fn new(
        grid: &'a Grid,
        launch: &'a Launch,
        shape: &GpuShape,
        wave: i64,
        values: &[i64],
    ) -> Self {
        let steering = steering(launch);
        Walker {
            lanes: shape.lanes,
            threads: sampled_threads(launch, steering.contains(&launch.thread)),
            steering,
            values: values.to_vec(),
            names: Vec::new(),
            weight: 0.0,
            depth: 0,
            is_loading: false,
            trips: 1.0,
            unrolled: None,
            flight: Flight::default(),
            counts: Counts::default(),
            uses: Vec::new(),
            seen: HashMap::new(),
            grid,
            launch,
            wave,
        }
    }

    /// The grid-stride loop over a block's tasks, if that is its whole body.
    fn grid_stride_loop(&self) -> Option<(Var, &'a Index, &'a [Stmt])> {
        let mut body = self.launch.body.iter().filter(|stmt| !matches!(stmt, Stmt::Alloc(_)));
        let (Some(Stmt::For { var, start, stop, unrolled: false, body }), None) =
            (body.next(), body.next())
        else {
            return None;
        };
        let is_cyclic = start.as_constant() == Some(0)
            && stop.vars().iter().all(|var| *var == self.launch.block)
            && self.launch.blocks <= MOST_CYCLIC_BLOCKS
            && (0..=1).contains(&(trips(stop, 0) - trips(stop, self.launch.blocks - 1)));
        is_cyclic.then_some((*var, stop, body))
    }

    /// The blocks, or all the iterations of their grid-stride loops.
    pub fn tasks(&self) -> i64 {
        let Some((_, stop, _)) = self.grid_stride_loop() else { return self.launch.blocks };
        (0..self.launch.blocks).map(|block| trips(stop, block)).fold(0, i64::saturating_add).max(1)
    }

    /// Whether some bound or condition depends on the task.
    pub fn do_tasks_differ(&self) -> bool {
        let trip = self.grid_stride_loop().map(|(trip, ..)| trip);
        trip.iter().chain([&self.launch.block]).any(|var| self.steering.contains(var))
    }

    /// The mean thread of a task that stands for so many. It waits as long as the slowest.
    pub fn task(&mut self, task: i64, tasks: f64) -> Counts {
        let (launch, mut mean, mut slowest) = (self.launch, Counts::default(), (0.0, 0.0));
        self.values[launch.block.0 as usize] = task % launch.blocks;
        let body = self.grid_stride_loop().map_or(&launch.body[..], |(trip, _, body)| {
            self.values[trip.0 as usize] = task / launch.blocks;
            body
        });
        for (thread, count) in self.threads.clone() {
            self.values[launch.thread.0 as usize] = thread;
            self.weight = tasks * count;
            self.body(body, 1.0);
            self.wait(1.0);
            let thread = std::mem::take(&mut self.counts);
            mean.add(&thread, count / launch.threads as f64);
            if thread.round_trips > slowest.0 {
                slowest = (thread.round_trips, thread.covering);
            }
            self.flight = Flight::default();
        }
        Counts { round_trips: slowest.0, covering: slowest.1, ..mean }
    }

    /// What all the walks so far found of each buffer.
    pub fn arrays(&self) -> Vec<ArrayUse> {
        let mut arrays = BTreeMap::new();
        for Use { access, coalescing, writes, bytes } in self.uses.iter().filter(|u| u.bytes > 0.0)
        {
            let (id, buffer) = (access.buffer, &self.grid[access.buffer]);
            let array = arrays.entry(id).or_insert_with(|| ArrayUse::of(id, buffer));
            if *writes {
                array.written += bytes;
            } else {
                array.read += bytes;
                array.by_waves += bytes * coalescing.apart;
                // The overlap of windows is met again within a wave.
                array.is_shared |= *bytes > array.size && coalescing.apart < 1.0;
            }
        }
        arrays.into_values().collect()
    }

    fn body(&mut self, body: &'a [Stmt], times: f64) {
        let outer = self.names.len();
        body.iter().for_each(|stmt| self.stmt(stmt, times));
        self.names.truncate(outer);
    }

    fn stmt(&mut self, stmt: &'a Stmt, times: f64) {
        match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                let range = (start.eval(&self.values), stop.eval(&self.values));
                self.each(*var, range, *unrolled, body, times);
            }
            Stmt::If { all, then, otherwise } => {
                self.counts.instructions += times * all.len() as f64;
                self.body(if holds(all, &self.values) { then } else { otherwise }, times);
            }
            Stmt::IfNan { .. } => self.counts.instructions += times,
            Stmt::Part { body, .. } => self.body(body, times),
            Stmt::Alloc(_) | Stmt::Commit => {}
            Stmt::Let { var, value } => {
                self.values[var.0 as usize] = value.eval(&self.values);
                self.names.push((*var, value));
            }
            Stmt::Store { to, value } => self.store(to, value, times),
            Stmt::Move { to, from, count } => {
                self.reading(from);
                self.touch(from, *count, false, times);
                self.touch(to, *count, true, times);
                self.loaded(from, to);
            }
            // It is waited for where the code says so, and other loads arrive with it.
            Stmt::AsyncCopy { from, count, all, .. } if holds(all, &self.values) => {
                self.touch(from, *count, false, times);
                self.is_loading = false;
                self.flight.async_copy(self.counts.instructions, self.trips);
            }
            Stmt::AsyncCopy { .. } => self.counts.instructions += times,
            Stmt::MatrixLoad { from, count, .. } => {
                self.nearby(2 * count * self.grid[from.buffer].dtype.bytes(), times);
            }
            Stmt::Wait(later) => {
                self.counts.round_trips += times / (*later + 1) as f64;
                if *later == 0 {
                    self.finish_copies();
                }
            }
            Stmt::Barrier => {
                self.wait(times);
                self.exchange(times);
            }
            Stmt::Shuffle { .. } => self.exchange(times),
            Stmt::Mma { unit, left, .. } => {
                let terms = times * (unit.rows * unit.columns * unit.depth / unit.lanes) as f64;
                let dtype = self.grid[left.buffer].dtype;
                if dtype == self.grid.compute {
                    self.counts.slots += terms;
                    self.counts.instructions += terms * FULL_TERM_INSTRUCTIONS;
                } else {
                    self.counts.matrix_flops += 2.0 * terms;
                    self.counts.matrix_type = Some(dtype);
                    self.counts.instructions += times;
                }
            }
        }
    }

    fn each(&mut self, var: Var, range: (i64, i64), unrolled: bool, body: &'a [Stmt], times: f64) {
        let is_ragged = self.steering.contains(&var) && self.depth < SAMPLED_DEPTH;
        let (was_loading, trips) = (self.is_loading, self.trips);
        self.is_loading &= unrolled;
        let outer = std::mem::replace(&mut self.unrolled, unrolled.then_some(var));
        self.depth += u32::from(is_ragged);
        let samples = match is_ragged {
            true => self.sampled_steps(var, range, body),
            false => strata(range.0, range.1, 1).map(|it| (it.at, it.count)).collect(),
        };
        for (at, count) in samples {
            let times = times * count as f64;
            self.values[var.0 as usize] = at;
            self.trips = if unrolled { trips } else { times };
            let before = self.counts.instructions;
            self.body(body, times);
            if !unrolled {
                if self.flight.is_copying(times) {
                    self.finish_copies();
                }
                let is_small = self.counts.instructions - before <= times * UNROLLED_INSTRUCTIONS;
                let together = if is_small && only_loads(self.grid, body) {
                    UNROLLED_STEPS.min(range.1 - range.0)
                } else {
                    1
                };
                self.counts.instructions += times * LOOP_INSTRUCTIONS / together as f64;
                self.wait(times / together as f64);
            }
        }
        self.depth -= u32::from(is_ragged);
        self.is_loading |= was_loading;
        (self.trips, self.unrolled) = (trips, outer);
    }

    /// Some steps of a ragged loop, each with the number that it stands for. If its body starts with a test, those
    /// that pass it are sampled apart from the others, since a few samples could not tell how many they are.
    fn sampled_steps(
        &mut self,
        var: Var,
        (start, stop): (i64, i64),
        body: &[Stmt],
    ) -> Vec<(i64, i64)> {
        let names =
            body.iter().take_while(|it| matches!(it, Stmt::Let { .. } | Stmt::Alloc(_))).count();
        let (Some(Stmt::If { all, .. }), ..=MOST_TESTED) =
            (body.get(names), stop.saturating_sub(start))
        else {
            return strata(start, stop, SAMPLES).map(|it| (it.at, it.count)).collect();
        };
        let (passed, failed): (Vec<i64>, Vec<i64>) = (start..stop).partition(|step| {
            self.values[var.0 as usize] = *step;
            for stmt in &body[..names] {
                if let Stmt::Let { var, value } = stmt {
                    self.values[var.0 as usize] = value.eval(&self.values);
                }
            }
            holds(all, &self.values)
        });
        let some = |steps: Vec<i64>| {
            strata(0, steps.len() as i64, SAMPLES).map(move |it| (steps[it.at as usize], it.count))
        };
        some(passed).chain(some(failed)).collect()
    }

    /// All the loads that are on their way arrive together.
    fn wait(&mut self, times: f64) {
        if std::mem::take(&mut self.is_loading) {
            self.counts.round_trips += times;
        }
    }

    fn finish_copies(&mut self) {
        self.counts.covering += self.flight.finish_copies(self.counts.instructions);
    }

    fn reading(&mut self, from: &Access) {
        self.counts.covering += self.flight.reading(from.buffer, self.counts.instructions);
    }

    /// Notes a copy, which the thread need not wait for if it goes from memory to registers.
    fn loaded(&mut self, from: &Access, to: &Access) {
        let is_far =
            !matches!(self.grid[from.buffer].space, Space::Register | Space::Shared { .. });
        if is_far && self.grid[to.buffer].space == Space::Register {
            self.flight.load(to.buffer, self.counts.instructions, self.trips);
        }
    }

    fn exchange(&mut self, times: f64) {
        self.counts.exchanges += times;
        self.counts.instructions += times;
    }

    fn store(&mut self, to: &'a Access, value: &'a Expr<Access>, times: f64) {
        let reads = value.reads();
        reads.iter().for_each(|read| self.reading(read));
        let slots = times * slots(value, self.grid.compute, self.launch.approximate);
        self.counts.slots += slots;
        self.counts.instructions += slots;
        let mut loaded: Vec<&Access> = Vec::new();
        for &read in &reads {
            let bytes = self.grid[read.buffer].dtype.bytes();
            let is_near = |other: &&Access| {
                let apart = other.offset.constant().abs_diff(read.offset.constant());
                (other.buffer, other.offset.terms()) == (read.buffer, read.offset.terms())
                    && apart < (LINE_BYTES / bytes) as u64
            };
            match self.grid[read.buffer].space {
                Space::Register => continue,
                _ if loaded.contains(&read) => {}
                _ if loaded.iter().any(is_near) => self.nearby(bytes, times),
                _ => self.touch(read, 1, false, times),
            }
            loaded.push(read);
        }
        self.touch(to, 1, true, times);
        if let ([from], Expr::Read(_) | Expr::Guard(..)) = (&reads[..], value) {
            self.loaded(from, to);
        }
    }

    /// An access that shared memory or L1 serves.
    fn nearby(&mut self, bytes: i64, times: f64) {
        self.counts.instructions += times;
        self.counts.shared_bytes += times * bytes as f64;
    }

    fn touch(&mut self, access: &'a Access, count: i64, writes: bool, times: f64) {
        let buffer = &self.grid[access.buffer];
        if buffer.space == Space::Register {
            return;
        }
        let at = match self.seen.get(&std::ptr::from_ref(access)) {
            Some(at) => *at,
            None => self.first_use(access, count, writes),
        };
        let coalescing = self.uses[at].coalescing;
        self.counts.instructions += times;
        if let Space::Shared { .. } = buffer.space {
            // The lanes that read one word are served together.
            self.counts.shared_bytes += times * coalescing.in_warp;
        } else {
            self.counts.shared_bytes += times * coalescing.sectors;
            // The steps of a window that slides along what a warp reads find their lines in L1.
            let is_dense = !writes
                && coalescing.sectors < 2.0 * coalescing.in_warp
                && coalescing.in_warp == (count * buffer.dtype.bytes()) as f64;
            let slides =
                |var: &Var| is_dense && access.offset.stride(*var).is_some_and(|it| it.abs() == 1);
            let steps = self.unrolled.filter(slides).map_or(1, |var| self.grid.vars.extent(var));
            self.uses[at].bytes += times * self.weight * coalescing.distinct / steps as f64;
            self.is_loading |= !writes && !self.flight.is_copying(self.trips);
        }
    }

    fn first_use(&mut self, access: &'a Access, count: i64, writes: bool) -> usize {
        let mut needed: BTreeSet<Var> = access.offset.vars().into_iter().collect();
        let mut names = self.names.clone();
        names.reverse();
        names.retain(|(name, value)| {
            let is_needed = needed.contains(name);
            needed.extend(value.vars().into_iter().filter(|_| is_needed));
            is_needed
        });
        names.reverse();
        let (launch, buffer) = (self.launch, &self.grid[access.buffer]);
        let element = buffer.dtype.bytes();
        let site = Site { launch, names, offset: &access.offset, element, width: count * element };
        let extents = match buffer.space {
            Space::Shared { .. } => [self.lanes, self.lanes, 1],
            _ => [self.lanes, launch.threads, self.wave],
        };
        let coalescing = site.coalescing(&self.values, extents);
        self.seen.insert(access, self.uses.len());
        self.uses.push(Use { access, coalescing, writes, bytes: 0.0 });
        self.uses.len() - 1
    }
}

/// Whether the loads of a later step could move above a loop's body.
fn only_loads(grid: &Grid, body: &[Stmt]) -> bool {
    let mut is_plain = true;
    Stmt::visit(body, &mut |stmt| {
        is_plain &= match stmt {
            Stmt::Store { to, .. } | Stmt::Move { to, .. } => {
                grid[to.buffer].space == Space::Register
            }
            Stmt::For { unrolled, .. } => *unrolled,
            _ => matches!(stmt, Stmt::Alloc(_) | Stmt::Let { .. } | Stmt::If { .. }),
        }
    });
    is_plain
}

/// The value for one block of a bound that depends on nothing else.
fn trips(stop: &Index, block: i64) -> i64 {
    stop.fix(&|_| Some(block)).constant()
}

/// Some threads of each kind, where a kind passes the same tests of the thread's number alone. A
/// sample of the whole block could miss the few threads that do its work.
fn sampled_threads(launch: &Launch, differ: bool) -> Vec<(i64, f64)> {
    let mut tests: Vec<Index> = Vec::new();
    Stmt::visit(&launch.body, &mut |stmt| {
        if let Stmt::If { all, .. } | Stmt::AsyncCopy { all, .. } = stmt {
            let is_new = |test: &&Index| test.vars() == [launch.thread] && !tests.contains(test);
            tests.extend(all.iter().filter(is_new).cloned().collect::<Vec<_>>());
        }
    });
    let (mut kinds, mut values) =
        (BTreeMap::<Vec<bool>, Vec<i64>>::new(), vec![0; launch.thread.0 as usize + 1]);
    for thread in 0..launch.threads {
        values[launch.thread.0 as usize] = thread;
        kinds
            .entry(tests.iter().map(|test| test.eval(&values) >= 0).collect())
            .or_default()
            .push(thread);
    }
    let samples = if differ && kinds.len() <= SAMPLES as usize { SAMPLES } else { 1 };
    let of_kind = |threads: Vec<i64>| {
        strata(0, threads.len() as i64, samples)
            .map(move |s| (threads[s.at as usize], s.count as f64))
    };
    kinds.into_values().flat_map(of_kind).collect()
}

/// The variables on which a bound or a condition depends, through any names.
fn steering(launch: &Launch) -> BTreeSet<Var> {
    let (mut vars, mut names) = (BTreeSet::new(), Vec::new());
    Stmt::visit(&launch.body, &mut |stmt| match stmt {
        Stmt::For { start, stop, .. } => vars.extend(start.vars().into_iter().chain(stop.vars())),
        Stmt::If { all, .. } | Stmt::AsyncCopy { all, .. } => {
            vars.extend(all.iter().flat_map(Index::vars))
        }
        Stmt::Let { var, value } => names.push((*var, value)),
        _ => {}
    });
    for (name, value) in names.into_iter().rev() {
        if vars.contains(&name) {
            vars.extend(value.vars());
        }
    }
    vars
}
