//! Bracketing R on a GPU: the fraction of its memory that a program cannot have.
//!
//! For each precision, a child process opens the device, runs a loop in that precision, and then takes
//! plain memory in ever smaller pieces, until the least piece is refused. A kernel writes every piece.

use std::time::Duration;

use rhocast_device::gpu::{Api, Gpu};
use rhocast_device::{self as device, Crash, isolated};
use rhocast_machine::{Key, Machine, Realized, RealizedKey};

use super::bench::{Bench, Test};
use super::kernels;
use crate::{Error, Limit, Progress};

/// The precisions, each with the entry that uses its unit, where the device has that entry.
const PRECISIONS: [(&str, &str); 4] =
    [("f64", "fma_f64"), ("f32", "fma_f32"), ("f16", "mma_f16"), ("bf16", "mma_bf16")];
/// The least piece, which is the width of the bracket: a page of a GPU.
const LEAST_BYTES: u64 = 2 << 20;
/// A child that takes longer than this has hung.
const PATIENCE: Duration = Duration::from_secs(60);

/// How far bracketing may go. With no limit it holds all the free memory for a moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bracketing {
    /// The most bytes to take.
    pub limit: Option<u64>,
}

/// What the children found.
#[derive(Clone, Debug, Default)]
pub struct Brackets {
    found: Vec<(&'static str, Bracket)>,
    /// Why some precision has no reservation, as sentences.
    pub warnings: Vec<String>,
}

/// The most bytes that a child held, and the least that it could not, if it came so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bracket(u64, Option<u64>);

impl Bracketing {
    /// Brackets each precision. No device may be open yet, since a child could then use none.
    pub fn run(self, api: Api, index: usize, progress: &mut dyn FnMut(Progress)) -> Brackets {
        let mut brackets = Brackets::default();
        for (at, (precision, entry)) in PRECISIONS.into_iter().enumerate() {
            progress(Progress {
                fraction: at as f64 / PRECISIONS.len() as f64,
                activity: precision,
            });
            let why = match self.in_child(api, index, entry) {
                Ok(None) => continue,
                Ok(Some(bracket)) => {
                    brackets.found.push((precision, bracket));
                    let Bracket(_, None) = bracket else { continue };
                    "no allocation failed inside the limit".into()
                }
                Err(why) => why,
            };
            let warning = format!("memory.reservation stays unknown: {why}");
            if !brackets.warnings.contains(&warning) {
                brackets.warnings.push(warning);
            }
        }
        brackets
    }

    fn in_child(
        self,
        api: Api,
        index: usize,
        entry: &'static str,
    ) -> Result<Option<Bracket>, String> {
        if Gpu::any_is_open() {
            return Err("this process already uses a device; run `rhocast probe` by itself".into());
        }
        // The answer is the bracket's numbers, or else a reason.
        let answer = isolated(PATIENCE, || {
            let gpu = Gpu::open(api, index).map_err(|error| error.to_string());
            match gpu.and_then(|gpu| self.bracket(gpu, entry)) {
                Ok(None) => String::new(),
                Ok(Some(Bracket(pass, None))) => format!("{pass}"),
                Ok(Some(Bracket(pass, Some(failure)))) => format!("{pass} {failure}"),
                Err(why) => why,
            }
            .into_bytes()
        });
        let answer = match answer.map_err(|cause| Error::Child(cause).to_string())? {
            Ok(answer) => String::from_utf8_lossy(&answer).into_owned(),
            Err(Crash::Died(how) | Crash::Stopped(how)) => {
                return Err(format!("the process that allocates ended ({how})"));
            }
        };
        let numbers: Result<Vec<u64>, _> = answer.split_whitespace().map(str::parse).collect();
        let numbers = numbers.map_err(|_| answer.clone())?;
        Ok(numbers.first().map(|pass| Bracket(*pass, numbers.get(1).copied())))
    }

    /// `None` for a precision that the device lacks.
    fn bracket(self, gpu: &'static Gpu, entry: &'static str) -> Result<Option<Bracket>, String> {
        let about = gpu.about();
        if entry == "fma_f64" && !about.has_f64 {
            return Ok(None);
        }
        let host = about.shares_host_memory.then(|| Limit::new(self.limit));
        let host = host.transpose().map_err(|error| error.to_string())?;
        // Without matrix units, 16-bit arrays are computed in f32.
        let has = |entry| kernels::matrices(about).iter().any(|matrix| matrix.name == entry);
        let entry = if entry.starts_with("mma") && !has(entry) { "fma_f32" } else { entry };
        let allowed = |held, more| {
            held + more <= self.limit.unwrap_or(u64::MAX)
                && host.is_none_or(|host| host.allows(held, more))
        };
        let take_all = || {
            let (mut bench, mut pieces) = (Bench::new(gpu)?, Vec::new());
            let mut tile = bench.data(1)?;
            bench.with(&mut tile, Test::over(entry, 1), |stopwatch| stopwatch.window(1))?;
            narrow(about.largest_array, allowed, |bytes| {
                match bench.data(bytes / bench.tile_bytes()) {
                    Err(device::Error::DeviceMemory { .. }) => Ok(false),
                    piece => piece.map(|piece| pieces.push(piece)).map(|()| true),
                }
            })
        };
        take_all().map(Some).map_err(|error| error.to_string())
    }
}

/// Takes pieces for as long as they are granted, and halves them when one is not.
fn narrow<E>(
    largest: u64,
    allowed: impl Fn(u64, u64) -> bool,
    mut take: impl FnMut(u64) -> Result<bool, E>,
) -> Result<Bracket, E> {
    let (mut piece, mut held) = (1 << largest.max(LEAST_BYTES).ilog2(), 0);
    loop {
        let tried = allowed(held, piece);
        if tried && take(piece)? {
            held += piece;
        } else if piece > LEAST_BYTES {
            piece /= 2;
        } else {
            return Ok(Bracket(held, tried.then_some(held + piece)));
        }
    }
}

impl Brackets {
    /// Adds each precision's fields to a machine. Those of the whole device are the worst of them.
    pub fn put(&self, machine: &mut Machine) -> Result<(), Error> {
        let own = self.found.iter().filter_map(|(precision, bracket)| {
            let pair = Realized::new("derived", precision)?;
            let keys =
                [RealizedKey::LargestPass, RealizedKey::SmallestFailure, RealizedKey::Reservation];
            Some((keys.map(|key| Key::Realized(pair, key)), *bracket))
        });
        let worst = self.found.iter().map(|(_, bracket)| *bracket).min_by_key(|bracket| bracket.0);
        let general =
            worst.map(|worst| ([Key::LargestPass, Key::SmallestFailure, Key::Reservation], worst));
        for (keys, Bracket(pass, failure)) in own.chain(general) {
            crate::reservation::put(machine, keys, pass, failure)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bracket_holds_the_truth_and_keeps_to_the_limit() {
        let bracket = |truth: u64, limit: u64| {
            let mut held = 0;
            let take =
                |piece| Ok::<_, ()>((held + piece <= truth).then(|| held += piece).is_some());
            narrow(1 << 32, |held, more| held + more <= limit, take).unwrap()
        };
        let (truth, pass) = (84_000_000_123, 84_000_000_123 / LEAST_BYTES * LEAST_BYTES);
        assert_eq!(bracket(truth, u64::MAX), Bracket(pass, Some(pass + LEAST_BYTES)));
        assert_eq!(bracket(truth, 7 << 20), Bracket(6 << 20, None));
    }
}
