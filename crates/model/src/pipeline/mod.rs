//! A core that runs instructions out of order, and the paths on which lines come to it.
//!
//! Each instruction gets three times, in program order:
//!
//! ```text
//! dispatch = max(last dispatch + 1 / issue, room in the reorder buffer, scheduler and store queue)
//! start    = the first free cycle of a port from max(dispatch, operands)
//! retire   = max(last retire, start + latency)
//! ```

mod ports;
mod trace;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rhocast_codegen::Unit;

use self::ports::Ports;
use crate::code::{Access, Name, Op};
use crate::core::Core;
use crate::nest::Block;
use crate::transfer::{Flow, PATHS};
pub(crate) use trace::cycles;

/// Cycles for which an instruction has its place in the scheduler beyond its wait: those of entering
/// it, and those until it is known not to need a replay. Short chains of generated FMAs show as many.
const HELD_CYCLES: f64 = 8.0;
/// Instructions that the front end can be ahead.
const FETCH_QUEUE: f64 = 64.0;
/// So many stores with no FMA between them are a burst. Generated tiles lose nothing to four.
const BURST: usize = 6;

impl Op {
    /// Whether it waits for its operands in the scheduler of the vector units, as a store does for its value.
    fn is_scheduled(&self) -> bool {
        self.class.is_vector() || self.unit == Unit::Store
    }
}

/// A store that may not have reached L1 yet.
struct Store {
    bytes: std::ops::Range<i64>,
    /// When its value is known, and when that is in L1.
    ready: f64,
    done: f64,
}

struct Pipeline<'a> {
    core: &'a Core,
    ports: Ports,
    /// When each register has its value.
    ready: [f64; 1 << Name::BITS],
    /// The times of the last instruction, and the instructions since the last taken branch.
    fetch: f64,
    fetched: usize,
    dispatch: f64,
    retire: f64,
    /// When the instructions in flight retire, oldest first.
    reorder: VecDeque<f64>,
    /// The bits of the times at which those in the scheduler start. They sort as the times do.
    scheduler: BinaryHeap<Reverse<u64>>,
    stores: VecDeque<Store>,
    /// The start of the last FMA, and the stores since.
    last_fma: f64,
    stores_since: usize,
    /// When FMAs can go on after the last burst of stores.
    stalled: f64,
    /// When each path has done all that was asked of it.
    paths: [f64; PATHS],
}

impl<'a> Pipeline<'a> {
    fn new(core: &'a Core) -> Self {
        Pipeline {
            core,
            ports: Ports::new(),
            ready: [0.0; _],
            fetch: 0.0,
            fetched: 0,
            dispatch: 0.0,
            retire: 0.0,
            reorder: VecDeque::new(),
            scheduler: BinaryHeap::new(),
            stores: VecDeque::new(),
            last_fma: f64::NEG_INFINITY,
            stores_since: 0,
            stalled: 0.0,
            paths: [0.0; _],
        }
    }

    /// Runs a block once, with a flow for each of its accesses or for none. Gives the cycles that
    /// this adds.
    fn block(&mut self, block: &Block, flows: &mut [Flow], values: &[i64]) -> f64 {
        let before = self.retire;
        let mut flows = flows.iter_mut();
        for op in &block.ops {
            self.make_room(op);
            let mut ready = self.when(&op.sources);
            match &op.access {
                Some(access) if op.unit == Unit::Store => {
                    ready = self.store(access, flows.next(), ready, values)
                }
                Some(access) => {
                    let loaded = self.load(access, flows.next(), values);
                    ready = ready.max(loaded)
                }
                None => {}
            }
            let start = self.start(op, ready);
            if op.is_scheduled() {
                self.scheduler.push(Reverse((start + HELD_CYCLES).to_bits()));
            }
            let end = start + op.class.latency;
            self.ready[usize::from(op.result)] = end;
            self.ready[0] = 0.0;
            self.retire = self.retire.max(end);
            self.reorder.push_back(self.retire);
        }
        self.retire - before
    }

    /// Moves the dispatch on to that of an instruction.
    fn make_room(&mut self, op: &Op) {
        let core = self.core;
        self.fetch = self.fetch.max(self.dispatch - FETCH_QUEUE * core.issue) + core.issue;
        self.dispatch = (self.dispatch + core.issue).max(self.fetch);
        self.fetched += 1;
        if op.jumps {
            self.fetch += core.jump(std::mem::take(&mut self.fetched));
        }
        let mut wait = |until: Option<f64>| self.dispatch = self.dispatch.max(until.unwrap_or(0.0));
        if self.reorder.len() >= self.core.reorder {
            wait(self.reorder.pop_front());
        }
        if op.is_scheduled() && self.scheduler.len() >= self.core.window {
            wait(self.scheduler.pop().map(|Reverse(bits)| f64::from_bits(bits)));
        }
        if op.unit == Unit::Store && self.stores.len() >= core.store_queue {
            wait(self.stores.pop_front().map(|store| store.done));
        }
    }

    /// Books the ports of an instruction whose operands are `ready` then, and gives its start.
    fn start(&mut self, op: &Op, ready: f64) -> f64 {
        if matches!(op.unit, Unit::Fma | Unit::Multiply) {
            let start = self.ports.book(op.class, self.dispatch, ready.max(self.stalled));
            (self.last_fma, self.stores_since) = (start.max(self.last_fma), 0);
            return start;
        }
        if op.unit == Unit::Store {
            self.stores_since += 1;
            if self.stores_since == BURST && self.core.store_stall > 0.0 {
                self.stalled = self.last_fma + self.core.store_stall;
            }
        }
        self.ports.book(op.class, self.dispatch, ready)
    }

    /// When the instruction at hand has these registers.
    fn when(&self, registers: &[Name]) -> f64 {
        registers.iter().fold(self.dispatch, |time, name| time.max(self.ready[usize::from(*name)]))
    }

    /// When a load has its value.
    fn load(&mut self, access: &Access, flow: Option<&mut Flow>, values: &[i64]) -> f64 {
        let start = self.ports.book(access.class, self.dispatch, self.when(&access.address));
        let cached = flow.map_or(start, |flow| self.bring(flow, start)) + access.class.latency;
        let Some(bytes) = access.place.as_ref().map(|place| place.bytes(values)) else {
            return cached;
        };
        let mut waiting = self.stores.iter().rev().take_while(|store| store.done > start);
        match waiting.find(|store| store.bytes.start < bytes.end && bytes.start < store.bytes.end) {
            Some(store) if store.bytes.start <= bytes.start && bytes.end <= store.bytes.end => {
                cached.max(store.ready + self.core.forward_latency)
            }
            // A load cannot take its value from a store that has only a part of it.
            Some(store) => cached.max(store.done + access.class.latency),
            None => cached,
        }
    }

    /// When a store can retire, whose value is `ready` then. Stores reach L1 afterwards, in order.
    fn store(
        &mut self,
        access: &Access,
        flow: Option<&mut Flow>,
        ready: f64,
        values: &[i64],
    ) -> f64 {
        let (core, address) = (self.core, self.when(&access.address));
        let line = flow.map_or(address, |flow| self.bring(flow, address));
        let interval = access.class.cycles / f64::from(access.class.ports.count_ones());
        if access.is_wide && core.shared_by_stores > 0.0 {
            self.ports.book(
                core.loading(core.shared_by_stores * interval),
                self.dispatch,
                self.dispatch,
            );
        }
        let retire = self.retire.max(ready).max(address) + access.split * core.paged;
        let last = self.stores.back().map_or(0.0, |store| store.done);
        let done = (last + interval + access.split * core.paged)
            .max(line)
            .max(retire + core.forward_latency);
        let bytes = access.place.as_ref().map_or(0..0, |place| place.bytes(values));
        self.stores.push_back(Store { bytes, ready, done });
        retire
    }

    /// When an access that starts at this time has its line in L1.
    fn bring(&mut self, flow: &mut Flow, start: f64) -> f64 {
        let mut arrival = start;
        for ((path, cycles), lead) in self.paths.iter_mut().zip(flow.cycles).zip(flow.lead) {
            if cycles > 0.0 {
                *path = path.max(start - lead) + cycles;
                arrival = arrival.max(*path - flow.slack);
            }
        }
        if flow.fill > 0.0 {
            self.ports.book(self.core.loading(flow.fill), self.dispatch, start);
        }
        for miss in &mut flow.unforeseen {
            miss.owed += miss.rate;
            if miss.owed >= 1.0 {
                miss.owed = miss.owed.fract();
                arrival = arrival.max(start + miss.latency);
            }
        }
        arrival
    }

    /// Forgets that the paths were ahead of the core.
    fn catch_up(&mut self) {
        self.paths = self.paths.map(|path| path.max(self.retire));
    }
}
