//! What the model says about one warm call.

use std::fmt;

use rhocast_onf::BufferId;

/// The cost of one warm call, with the arrays already in memory. All of it is modelled.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The likeliest time.
    pub time_s: f64,
    /// The low end of a 90% interval.
    pub time_low_s: f64,
    /// Its high end.
    pub time_high_s: f64,
    /// The mean power, if the machine has the energy terms for it.
    pub power_w: Option<f64>,
    /// The caller's arrays and all scratch. It saturates.
    pub memory_bytes: i64,
    /// Whether that is within M_cap · (1 − R), if the capacity is known.
    pub fits: Option<bool>,
    /// The resource that binds for the greatest part of the time.
    pub bound: Bound,
    /// Bytes read into each cache by all workers, L1 first.
    pub traffic_bytes: Vec<f64>,
    /// Where the time goes. These and `overhead_s` add up to `time_s`.
    pub parts: Vec<PartCost>,
    /// Calling, forking and joining.
    pub overhead_s: f64,
    /// Where the traffic comes from, for each buffer in memory that is used.
    pub arrays: Vec<ArrayTraffic>,
    /// The roofline of the cores that it uses.
    pub ceilings: Ceilings,
}

/// The most that some cores can do.
#[derive(Clone, Debug, PartialEq)]
pub struct Ceilings {
    /// FLOP/s.
    pub peak: f64,
    /// How many times as many operations start if the adders with ports of their own are busy too.
    pub with_adders: f64,
    /// Bytes per second from L2, each further cache and memory. Infinite where there is no ceiling.
    pub bandwidths: Vec<f64>,
}

/// The time of the statements under one title, on the slowest worker.
#[derive(Clone, Debug, PartialEq)]
pub struct PartCost {
    /// The title in the ONF.
    pub title: String,
    /// Its share of the call's time.
    pub time_s: f64,
    /// What it would take if all its data were in L1.
    pub core_s: f64,
    /// What moving its data would take alone.
    pub transfer_s: f64,
    /// The resource that binds it.
    pub bound: Bound,
}

/// The traffic of one buffer.
#[derive(Clone, Debug, PartialEq)]
pub struct ArrayTraffic {
    /// The buffer.
    pub buffer: BufferId,
    /// Its name in the ONF.
    pub name: String,
    /// Bytes of it read into each cache by all workers, L1 first.
    pub bytes: Vec<f64>,
}

/// A resource that can bind. It prints in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Bound {
    /// The ports that multiply and add.
    Fma,
    /// The vector ports as a whole.
    Arithmetic,
    /// The unit that divides and takes roots.
    Divider,
    /// The ports that move lanes.
    Shuffles,
    /// The load ports.
    Loads,
    /// The store ports.
    Stores,
    /// The front end.
    Issue,
    /// Instructions that wait for each other.
    Latency,
    /// Lines that wait for room in a few sets of L1.
    Conflicts,
    /// Walks of the page tables, for pages that the TLB does not hold.
    Tlb,
    /// Transfers from the cache at this position: 1 for L2.
    Cache(usize),
    /// Transfers from and to main memory.
    Memory,
    /// Calling, forking and joining.
    Overhead,
    /// A GPU's matrix units.
    Matrix,
    /// A GPU's shared memory.
    Shared,
    /// Too few blocks on a GPU's cores to hide their waiting.
    Occupancy,
    /// The power limit, which lowers a GPU's clock.
    Power,
    /// Starting kernels on a GPU.
    Launch,
}

/// The resource that takes the most time, and of equal ones the last.
pub(crate) fn greatest(times: impl IntoIterator<Item = (f64, Bound)>) -> Bound {
    times.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(Bound::Launch, |(_, bound)| bound)
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Bound::Fma => "FMA throughput",
            Bound::Arithmetic => "vector arithmetic",
            Bound::Divider => "division and square roots",
            Bound::Shuffles => "shuffles",
            Bound::Loads => "loads from L1",
            Bound::Stores => "stores to L1",
            Bound::Issue => "instruction issue",
            Bound::Latency => "latency of dependent instructions",
            Bound::Cache(level) => return f.pad(&format!("L{} bandwidth", level + 1)),
            Bound::Conflicts => "conflicts in L1",
            Bound::Tlb => "TLB misses",
            Bound::Memory => "memory bandwidth",
            Bound::Overhead => "call overhead",
            Bound::Matrix => "matrix units",
            Bound::Shared => "shared memory",
            Bound::Occupancy => "latency",
            Bound::Power => "the power limit",
            Bound::Launch => "launch overhead",
        })
    }
}
