//! What must hold of derived loops however the rules are tuned. That they compute the right bits is
//! the job of the differential tests in the crate `rhocast`.

mod growth;
mod reasons;
mod registers;
mod run;
mod scratch;
mod sharing;
mod vectors;
mod workers;

use rhocast_algebra::Dnf;
use rhocast_derive::{Derivation, Options, Realization, derive};
use rhocast_machine::Shape;
use rhocast_testkit::builtins;

/// The derived realization, with every core on offer.
fn derived(dnf: &Dnf, shape: &Shape) -> Derivation {
    let options = Options { threads: shape.cores, realization: Realization::Derived };
    derive(dnf, shape, &options).unwrap()
}

/// The built-in kernels and the examples.
fn kernels() -> impl Iterator<Item = String> {
    builtins().chain(rhocast_testkit::examples())
}
