//! What some instructions take of each resource of a core, and which resource binds.

use rhocast_codegen::Unit;

use super::graph::{Access, is_vector};
use crate::Bound;
use crate::prediction::greatest;
use crate::rates::{Core, Memop, together};

/// Cycles of each group of ports.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ports {
    fma: f64,
    add: f64,
    shuffle: f64,
    divider: f64,
    pub loads: f64,
    pub stores: f64,
    /// Those of the two that move vectors, which share the paths to L1.
    wide: (f64, f64),
    /// Cycles in which nothing else goes on.
    pub blocked: f64,
    vector: f64,
    integer: f64,
    branches: f64,
    /// Not cycles, but counts: of instructions, and of slots of issue that stay empty.
    pub instructions: f64,
    /// Those of them that wait for a port for floats.
    pub floats: f64,
    /// Those of them that multiply or add vectors, and so lower the clock of some cores.
    pub heavy: f64,
    empty: f64,
    /// The FLOP of one lane, those of them that a stated peak limits, the loads and the stores.
    pub flops: Count,
    pub under_peak: Count,
    pub loaded: Count,
    pub stored: Count,
    /// The instructions that spend energy on data: operations, and loads and stores.
    pub computed: Count,
    pub moved: Count,
}

/// So many of something on whole vectors, and on single elements.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Count {
    pub vectors: f64,
    pub scalars: f64,
}

impl Count {
    /// Adds some of this fraction of a vector: 0 for one element.
    fn add(&mut self, count: f64, width: f64) {
        self.vectors += count * width;
        self.scalars += if width > 0.0 { 0.0 } else { count };
    }

    fn plus(self, others: Count, times: f64) -> Count {
        Count {
            vectors: self.vectors + times * others.vectors,
            scalars: self.scalars + times * others.scalars,
        }
    }

    /// In elements, of which a vector has so many.
    pub fn elements(self, lanes: f64) -> f64 {
        self.vectors * lanes + self.scalars
    }
}

impl Ports {
    /// What a branch costs when it is taken, beyond the comparison that it is fused with.
    pub(super) fn taken_branch(core: &Core) -> Ports {
        Ports { branches: core.branch, empty: core.loop_slots, ..Ports::default() }
    }

    /// Those of a whole loop. On some cores an iteration starts only with a new cycle.
    pub fn rounded(self, core: &Core) -> Ports {
        let width = core.issue.recip().round().max(1.0);
        let whole = (self.instructions / width).ceil();
        let left = (whole / core.issue - self.instructions - self.empty).max(0.0);
        Ports { empty: self.empty + core.loop_rounding * left, ..self }
    }

    /// These, and the others so many times.
    pub fn plus(self, others: Ports, times: f64) -> Ports {
        let sum = |of: fn(&Ports) -> f64| of(&self) + times * of(&others);
        Ports {
            fma: sum(|ports| ports.fma),
            add: sum(|ports| ports.add),
            shuffle: sum(|ports| ports.shuffle),
            divider: sum(|ports| ports.divider),
            loads: sum(|ports| ports.loads),
            stores: sum(|ports| ports.stores),
            wide: (sum(|ports| ports.wide.0), sum(|ports| ports.wide.1)),
            blocked: sum(|ports| ports.blocked),
            vector: sum(|ports| ports.vector),
            integer: sum(|ports| ports.integer),
            branches: sum(|ports| ports.branches),
            instructions: sum(|ports| ports.instructions),
            floats: sum(|ports| ports.floats),
            heavy: sum(|ports| ports.heavy),
            empty: sum(|ports| ports.empty),
            flops: self.flops.plus(others.flops, times),
            under_peak: self.under_peak.plus(others.under_peak, times),
            loaded: self.loaded.plus(others.loaded, times),
            stored: self.stored.plus(others.stored, times),
            computed: self.computed.plus(others.computed, times),
            moved: self.moved.plus(others.moved, times),
        }
    }

    /// Adds what an instruction reads from memory.
    pub(super) fn load(&mut self, access: Access, width: f64, core: &Core) {
        let cycles = access.cycles(core.load, width);
        (self.loads, self.wide.0) = (self.loads + cycles, self.wide.0 + cycles * width);
        [&mut self.moved, &mut self.loaded].into_iter().for_each(|count| count.add(1.0, width));
    }

    /// Adds what an instruction writes to memory.
    pub(super) fn store(&mut self, access: Access, width: f64, core: &Core) {
        let cycles = access.cycles(core.store, width);
        (self.stores, self.wide.1) = (self.stores + cycles, self.wide.1 + cycles * width);
        self.blocked += access.split * core.paged;
        [&mut self.moved, &mut self.stored].into_iter().for_each(|count| count.add(1.0, width));
    }

    /// Adds an instruction, without its access to memory.
    pub(super) fn add(&mut self, unit: Unit, width: f64, core: &Core) {
        self.instructions += 1.0;
        match unit {
            Unit::Integer | Unit::Test => self.integer += core.integer,
            Unit::Fma | Unit::Multiply => self.fma += core.fma.cycles(width),
            Unit::Add | Unit::Extreme => self.add += core.add.cycles(width),
            Unit::Shuffle => self.shuffle += core.shuffle.cycles(width),
            Unit::Permute => self.shuffle += core.permute.cycles(width),
            Unit::Divide => self.divider += core.divide.cycles(width),
            Unit::Root => self.divider += core.root.cycles(width),
            _ => {}
        }
        if !is_vector(unit) {
            return;
        }
        self.heavy += f64::from(
            width > 0.0 && matches!(unit, Unit::Fma | Unit::Multiply | Unit::Add | Unit::Extreme),
        );
        self.computed.add(1.0, width);
        let (flops, has_own_rate) = match unit {
            Unit::Fma => (2.0, width == 0.0 && core.declared.scalar_fmas),
            Unit::Multiply => (1.0, width == 0.0 && core.declared.scalar_fmas),
            Unit::Add | Unit::Extreme if width == 0.0 => (1.0, core.declared.scalar_adds),
            Unit::Add | Unit::Extreme => (1.0, core.declared.adds),
            Unit::Divide | Unit::Root => (1.0, false),
            _ => (0.0, false),
        };
        self.flops.add(flops, width);
        self.under_peak.add(if has_own_rate { 0.0 } else { flops }, width);
        self.floats += 1.0;
        self.vector += core.vector_op.cycles(width);
    }

    /// How many times over the core has room for these instructions, beside those that it waits for.
    pub fn in_flight(&self, core: &Core) -> f64 {
        // Along a chain, the average instruction waits for half of it. The next chain can start
        // once what is left of this one fits in the scheduler.
        let floats = self.floats.max(1.0);
        let scheduled = match floats / core.window {
            short if short <= 1.0 => 2.0 / short - 1.0,
            long => (long - 1.0).max(1.0).recip(),
        };
        scheduled.min(core.reorder / self.instructions.max(1.0))
    }

    /// Cycles of the front end.
    pub fn issue(&self, core: &Core) -> f64 {
        ((self.instructions + self.empty) * core.issue).max(self.branches).max(self.integer)
    }

    /// The cycles of a block, and its busiest resource.
    pub fn busiest(&self, core: &Core) -> (f64, Bound) {
        let all = [
            (self.issue(core), Bound::Issue),
            (self.add.max(self.vector), Bound::Arithmetic),
            (self.shuffle, Bound::Shuffles),
            (self.divider, Bound::Divider),
            (self.stores, Bound::Stores),
            (self.loads, Bound::Loads),
            (self.fma, Bound::Fma),
        ];
        let bound = greatest(all);
        let [issue, arithmetic, shuffle, divider, stores, loads, fma] =
            all.map(|(cycles, _)| cycles);
        // No scheduler keeps two resources quite full at once.
        let both = |a, b| together(a, b, core.load_store);
        let computing = both(both(fma, self.add).max(arithmetic).max(shuffle), divider);
        let moving =
            loads.max(stores) + both(self.wide.0, self.wide.1) - self.wide.0.max(self.wide.1);
        (together(computing, moving, core.overlap).max(issue), bound)
    }
}

impl Access {
    fn cycles(self, memop: Memop, width: f64) -> f64 {
        let whole = if self.masked { memop.masked } else { memop.plain.cycles(width) };
        let split = if self.adjoins { 0.0 } else { (memop.split - memop.plain.whole).max(0.0) };
        whole + self.split * split
    }
}
