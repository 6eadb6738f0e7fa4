//! Timing all cases in turn, several times, so that a slow interval falls on none of them alone.
//!
//! Predictions are for free cores. A gauge that knows nothing of the cases tells when a core is
//! shared, and such a sample is set aside and taken again in a later round.

use std::cell::RefCell;
use std::time::Instant;

use rhocast_device::host;
use rhocast_measure::{Gauge, Protocol, Slices, median, reference_flops};

use super::Case;
use crate::files::arguments::Loaded;
use crate::run::{Call, Generator};
use crate::{Compiled, Derivation, Error, Result};

/// Seconds of calls before a window. Threads take longer, until each has a core of its own.
const WARM_UP_S: f64 = 0.004;
const THREADS_WARM_UP_S: f64 = 0.008;
/// Calls before a window, if they fit in [`COLD_S`]. A cache that guards against scans keeps a
/// line only after several returns.
const WARM_UP_CALLS: u64 = 24;
/// Beside a call of this length, filling the caches is nothing, and it needs no warm-up.
const COLD_S: f64 = 0.06;
/// With so much scratch, even a long call is slowed by first touching its pages.
const COLD_SCRATCH_BYTES: i64 = 16 << 20;
/// The slices on free cores that a sample wants, and the time that it may take to find them.
const SLICES: usize = 12;
const SAMPLE_S: f64 = 0.03;
/// Seconds that a long call waits for free cores before it is timed anyway.
const WAIT_S: f64 = 0.03;
/// Rounds in all, as a multiple of those that were asked for.
const MOST_ROUNDS: usize = 3;
/// A longer call than this is not timed again: it seldom finds its cores free throughout.
const RETAKEN_S: f64 = 0.005;
/// The fraction of the progress that compiling stands for.
const COMPILING: f64 = 0.25;

pub(super) type Progress<'a> = &'a mut dyn FnMut(f64, &'static str) -> Result<()>;

/// Times each case in each round, and then those again of which most samples were set aside.
/// Returns each full round's FLOP/s in the reference loop.
pub(super) fn measure(
    cases: &mut [Case],
    derivations: &[Derivation],
    rounds: usize,
    progress: Progress,
) -> Result<Vec<f64>> {
    let compiled = compile(derivations, progress)?;
    let (mut reference, steps) = (Vec::new(), (rounds * cases.len()) as f64);
    let gauge = compiled.first().and_then(|first| first.device().backend().gauge());
    for round in 0..MOST_ROUNDS * rounds {
        let mut rates = Vec::new();
        for (at, (case, compiled)) in cases.iter_mut().zip(&compiled).enumerate() {
            let settled = 2 * case.samples_s.len() > rounds || case.predicted.time_s > RETAKEN_S;
            if round >= rounds && settled {
                continue;
            }
            let done = ((round * derivations.len() + at) as f64 / steps).min(1.0);
            progress(COMPILING + (1.0 - COMPILING) * done, "measuring")?;
            let (time_s, free, clock) = time(compiled, gauge, round == 0)?;
            if free { &mut case.samples_s } else { &mut case.disturbed_s }.push(time_s);
            if let Some(clock) = clock {
                if free { &mut case.clocks_hz.0 } else { &mut case.clocks_hz.1 }.push(clock);
            }
            rates.push(reference_flops());
        }
        reference.extend((round < rounds).then(|| median(&rates)));
    }
    Ok(reference)
}

fn compile(derivations: &[Derivation], progress: Progress) -> Result<Vec<Compiled>> {
    let mut compiled = Vec::new();
    for batch in derivations.chunks(host::usable_cores()) {
        progress(COMPILING * compiled.len() as f64 / derivations.len() as f64, "compiling")?;
        let results: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|one| scope.spawn(|| one.compile())).collect();
            threads.into_iter().map(|thread| thread.join()).collect()
        });
        for result in results {
            compiled.push(result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
    }
    Ok(compiled)
}

/// New arrays, which are allocated as `run` does it.
fn arguments(compiled: &Compiled) -> Result<Call<'_>> {
    Call::new(compiled, 0, |at, array| {
        let buffer = Generator::of(compiled.derivation().dnf(), at, 0).repeating(array.bytes());
        Ok(Some(Loaded::Copied(buffer.map_err(Error::from_device)?)))
    })
}

/// Seconds for one call, whether the cores were free, and their clock meanwhile.
fn time(
    compiled: &Compiled,
    gauge: Option<Gauge>,
    verifies: bool,
) -> Result<(f64, bool, Option<f64>)> {
    let (derivation, mut call) = (compiled.derivation(), arguments(compiled)?);
    let verify = |call: &Call| match verifies {
        true => call.verify()?.require("").map_err(|wrong| wrong.at(derivation.title())),
        false => Ok(()),
    };
    let Some(gauge) = gauge else {
        call.first_call().and_then(|_| verify(&call))?;
        let protocol =
            Protocol { warm_up_s: COLD_S, window_s: SAMPLE_S, windows: 1, ..Protocol::default() };
        let timing =
            protocol.time_windows(|calls| Ok(call.repeat(compiled, calls)? / calls as f64))?;
        return Ok((timing.time_s, true, None));
    };
    let threads = derivation.threads();
    let clocks = RefCell::new(Vec::new());
    let is_free = || {
        let (free, clock) = gauge.read(threads);
        clocks.borrow_mut().push(clock);
        free
    };
    let wait = || {
        let start = Instant::now();
        while !is_free() && start.elapsed().as_secs_f64() < WAIT_S {}
        clocks.take();
    };
    let is_long = derivation.cost().model.time_s > COLD_S;
    if is_long {
        wait();
    }
    let outcome = RefCell::new(Ok(()));
    // A failure takes for ever, which ends the windows.
    let or_failed =
        |seconds: Result<f64>| seconds.map_err(|why| outcome.replace(Err(why))).unwrap_or(f64::MAX);
    let mut slices = Slices::take(|| or_failed(call.first_call()), is_free, |_| true);
    outcome.replace(Ok(())).and_then(|()| verify(&call))?;
    let mut window = |calls| or_failed(call.repeat(compiled, calls)) / calls as f64;
    let each = slices.time().0;
    if each <= COLD_S || derivation.form().scratch_bytes() >= COLD_SCRATCH_BYTES {
        let ready = || {
            if each > SAMPLE_S / SLICES as f64 {
                wait();
            }
            clocks.take();
        };
        slices =
            warm_slices(each, (threads, derivation.options().cold), &mut window, &is_free, ready);
    }
    outcome.into_inner()?;
    let (time_s, free) = slices.time();
    Ok((time_s, free, Some(median(&clocks.take()))))
}

/// Warms up calls that took `each` seconds so far, says when that is done, and takes slices. `window`
/// gives the seconds for one of so many calls. A cold call is a slice of its own.
pub(super) fn warm_slices(
    mut each: f64,
    (threads, is_cold): (usize, bool),
    window: &mut impl FnMut(u64) -> f64,
    is_free: &impl Fn() -> bool,
    ready: impl FnOnce(),
) -> Slices {
    let warm_up_s = if threads > 1 { THREADS_WARM_UP_S } else { WARM_UP_S };
    let in_slice = |each| if is_cold { 1 } else { Slices::calls(each) };
    let (start, mut calls) = (Instant::now(), 1);
    let spent = || start.elapsed().as_secs_f64();
    while each <= COLD_S
        && (spent() < warm_up_s || (!is_cold && calls < WARM_UP_CALLS && spent() < COLD_S))
    {
        let more = calls.min(in_slice(each));
        (each, calls) = (window(more), calls + more);
    }
    ready();
    let start = Instant::now();
    let enough =
        |taken: &Slices| taken.free.len() >= SLICES || start.elapsed().as_secs_f64() > SAMPLE_S;
    Slices::take(|| window(in_slice(each)), is_free, enough)
}
