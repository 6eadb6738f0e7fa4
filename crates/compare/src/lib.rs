//! Paired comparisons with their evidence: of two forms of a kernel, of two commands, or of a derived
//! point with its neighbours. Each gives a [`Compared`].

#![allow(missing_docs, reason = "the manual describes the fields, as keys of the JSON")]

mod answer;
mod commands;
mod hashes;
mod side;
mod sweep;

pub use answer::{Compared, Entry, Point, Sides, Sweep, Swept};
pub use commands::commands;
pub use side::{Side, kernels};
pub use sweep::{PLATEAU, sweep};

use rhocast_core::{Error, Result};
use rhocast_measure::paired::Protocol;

/// The protocol of a comparison, with so many rounds or else its usual number.
pub fn protocol(rounds: Option<i64>) -> Result<Protocol> {
    match rounds.unwrap_or(Protocol::FULL.rounds as i64) {
        rounds @ 2..=1000 if rounds % 2 == 0 => {
            Ok(Protocol { rounds: rounds as usize, ..Protocol::FULL })
        }
        2..=1000 => {
            Err(Error::input("the rounds must be even, so that each side goes first as often"))
        }
        rounds => Err(Error::input(format!("the rounds must be from 2 to 1000, and are {rounds}"))),
    }
}
