//! The cost of an ONF on a machine. Nothing here reads a clock or calls a compiler.
//!
//! 1. `nest` reads the back end's instructions, as serial loops around blocks of straight-line `code`.
//! 2. `walk` visits a few iterations of each loop, and counts executions and `traffic`.
//! 3. `transfer` prices the lines, and `pipeline` runs a sample of the instructions on a model of the
//!    `core`. `phase` keeps the result within the machine's `limits`.
//! 4. `forecast` joins the workers and the phases, and gives their time an `interval`.
//!
//! `docs/model.md` outlines the model and gives its accuracy. A GPU has a model of its own, in [`gpu`].

pub mod gpu;
pub mod growth;
pub mod trips;

mod code;
mod core;
mod forecast;
mod interval;
mod limits;
mod nest;
mod phase;
mod pipeline;
mod power;
mod prediction;
mod rates;
mod reuse;
mod sample;
mod traffic;
mod transfer;
mod walk;

use rhocast_algebra::{Var, Vars};
use rhocast_machine::Machine;
use rhocast_onf::Onf;

pub use forecast::memory_bytes;
pub use power::{PowerSource, best_power};
pub use prediction::{ArrayTraffic, Bound, Ceilings, PartCost, Prediction};
pub use reuse::Reuse;

/// Predicts one warm call, with each run-time integer at the top of its range.
pub fn predict(onf: &Onf, machine: &Machine) -> Prediction {
    predict_at(onf, machine, Call::default())
}

/// What is known of a call, beside its code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Call<'a> {
    /// The values of the run-time integers, in their order.
    pub integers: &'a [i64],
    /// The FLOP that its kernel is said to have. They keep to a stated peak, even where the code needs fewer.
    pub flops: f64,
    /// Whether its arguments are in no cache. Otherwise it follows a call on the same arrays.
    pub cold: bool,
    /// For each argument, the bytes that other code has touched since it was last used. Those that
    /// are left out have none.
    pub between: &'a [f64],
}

/// Predicts one call.
pub fn predict_at(onf: &Onf, machine: &Machine, call: Call) -> Prediction {
    let forks = trips::forks(onf, values(&onf.vars, &onf.integers, call.integers));
    let onf = &*onf.side_by_side();
    forecast::forecast(
        (onf, &forks),
        machine,
        &values(&onf.vars, &onf.integers, call.integers),
        call,
    )
}

/// The reuse distances of each buffer in memory that the first worker uses.
pub fn reuse(onf: &Onf, machine: &Machine, integers: &[i64]) -> Vec<Reuse> {
    let onf = &*onf.side_by_side();
    reuse::of(onf, machine, &values(&onf.vars, &onf.integers, integers))
}

/// A value for each variable, with those of the run-time integers put in.
fn values(vars: &Vars, integers: &[Var], given: &[i64]) -> Vec<i64> {
    let mut values = vec![0; vars.len()];
    for (at, var) in integers.iter().enumerate() {
        values[var.0 as usize] = given.get(at).copied().unwrap_or(vars[*var].max);
    }
    values
}
