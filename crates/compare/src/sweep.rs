//! A diagnostic sweep: each value of one field against the derived one. On a CPU that is in a child process.

use std::path::Path;
use std::time::Duration;

use rhocast_core::backend::check_host_memory;
use rhocast_core::derivation::Problem;
use rhocast_core::error::describe;
use rhocast_core::options::{Field, Pin};
use rhocast_core::run::{Call, pair};
use rhocast_core::{Comparison, Compiled, Derivation, Device, Error, ErrorKind, Result, text};
use rhocast_device::{Compiler, Crash, isolated};
use rhocast_machine::{GpuShape, Shape};
use rhocast_measure::paired::Protocol;
use rhocast_measure::{Progress, Store};

use crate::answer::{self, Compared, Point, Swept};
use crate::hashes::Hashed;
use crate::side::Side;

/// A child's timeout = TIMEOUT_S + a second for each round + TIMEOUT_FACTOR × its calls' predicted time.
const TIMEOUT_S: f64 = 60.0;
const TIMEOUT_FACTOR: f64 = 20.0;
/// The plateau has the values that are within this fraction of the best time.
pub const PLATEAU: f64 = 0.05;
/// The values in one sweep. The code of each is kept to the end, and compared with all before it.
const MOST_POINTS: usize = 256;

/// What became of one value.
enum Outcome {
    /// A is the derived point, and B this one.
    Timed(Comparison),
    /// It gives the loops of the derived point.
    Derived,
    /// It is illegal, or a repeat, for this reason.
    Skipped(String),
    /// It took its process down in this way, or gave other bits.
    Crashed(String),
}

struct Sweep<'a> {
    side: &'a Side,
    seed: u64,
    /// Each value, with its code if that is its own.
    tried: Vec<(Pin, Outcome, Option<Compiled>)>,
}

/// Races the derived point against the values of `request`, which is `FIELD` or `FIELD=V,V,…`. It
/// gives the side too. `file` is the kernel's, if it has one.
pub fn sweep(
    problem: Problem,
    file: Option<&Path>,
    request: &str,
    seed: u64,
    protocol: Protocol,
) -> Result<(Compared, Side)> {
    let (options, frontend) = (problem.options.clone(), problem.options.frontend());
    let (field, given) =
        read(request).map_err(|error| error.at(frontend.option("sweep", request)))?;
    if options.device.family().is_some() {
        return Err(Error::input("a sweep times code, and an emulator's times are no processor's"));
    }
    let side = Side::new(problem, "", None)?;
    check_host_memory(2 * side.problem.bytes())?;
    let (derivation, mut files) = (side.compiled.derivation(), side.files("a", file));
    let verified = Call::of_files(&side.compiled, &side.problem.inputs, seed)?.run()?;
    verified.require("")?;

    let pins = given.unwrap_or_else(|| match derivation.machine().0.gpu() {
        Some(shape) => gpu_pins(field, &shape),
        None => default_pins(field, &derivation.machine().0.shape()),
    });
    let mut sweep = Sweep { side: &side, seed, tried: Vec::new() };
    let mut bar = frontend.progress(format!("Trying {}", text::count(pins.len(), "value")), "");
    for (done, pin) in pins.iter().enumerate() {
        bar(Progress { fraction: done as f64 / pins.len() as f64, activity: field.name() });
        let (outcome, compiled) = sweep.try_pin(*pin)?;
        sweep.tried.push((*pin, outcome, compiled));
    }
    // The best of many noisy races looks better than it is, so it races once more, at full length.
    let mut rematch = None;
    if let Some((pin, compiled)) = sweep.fastest() {
        files.extend(compiled.code.object().map(|object| Hashed::binary("b", object)));
        if let Outcome::Timed(raced) = sweep.race(compiled, protocol)? {
            rematch = Some((pin, raced));
        }
    }
    drop(bar);

    let mut answer = Compared::default();
    answer.warnings.clone_from(&verified.warnings);
    for (pin, outcome, _) in &sweep.tried {
        let Outcome::Crashed(how) = outcome else { continue };
        let limit = format!("{} ({how})", derivation.subject().entry(*pin));
        let kept = match options.is_local().then(|| Store::in_home().record_limit(limit)) {
            None => "; that is not recorded, since the shape was not that of local".into(),
            Some(Ok(())) => ", and is now among the limits of local".into(),
            Some(Err(cause)) => format!(", which could not be recorded: {cause}"),
        };
        answer.warnings.push(format!("{pin} crashed ({how}){kept}"));
    }
    let points: Vec<Point> =
        sweep.tried.into_iter().map(|(pin, outcome, _)| point(pin, outcome)).collect();
    let best = 1.0 + rematch.as_ref().map_or(0.0, |(_, raced)| raced.epsilon.min(0.0));
    let is_level =
        |point: &&Point| point.epsilon.is_some_and(|e| 1.0 + e <= best * (1.0 + PLATEAU));
    let better =
        rematch.as_ref().filter(|(_, raced)| raced.difference_shown && raced.epsilon < 0.0);
    let sweep = Swept {
        field: field.name().into(),
        fastest_other: rematch.as_ref().map(|(pin, _)| pin.to_string()),
        derived_over_best: rematch.as_ref().map(|_| 1.0 / best - 1.0),
        plateau: points.iter().filter(is_level).map(|point| point.value.clone()).collect(),
        directive: better.map(|(pin, _)| derivation.subject().entry(*pin)),
        points,
    };
    answer.comparison = rematch.map(|(_, raced)| raced);
    answer.swept = Some(answer::Sweep { kernel: derivation.title(), sweep, verified });
    Ok((answer.finish(files, side.shared_object().and(Compiler::find().ok())), side))
}

/// The field, and its values if they are given.
fn read(request: &str) -> Result<(Field, Option<Vec<Pin>>)> {
    let Some((field, values)) = request.split_once('=') else {
        return Ok((request.parse()?, None));
    };
    let field: Field = field.parse()?;
    let pins: Vec<Pin> = values.split(',').map(|value| field.with(value)).collect::<Result<_>>()?;
    match pins.len() {
        ..=MOST_POINTS => Ok((field, Some(pins))),
        _ => Err(Error::input(format!("a sweep has at most {MOST_POINTS} values"))),
    }
}

/// The values around the plausible ones, some of which are illegal on purpose.
fn default_pins(field: Field, shape: &Shape) -> Vec<Pin> {
    let each = |values: &[i64]| values.iter().map(|value| Pin(field, *value, 0)).collect();
    match field {
        Field::Pack => {
            let sides = [1, 2, 3, 4, 5, 6, 8, 10, 12, 14];
            let packs = [1, 2, 3, 4, 6].into_iter().flat_map(|v| sides.map(|m| Pin(field, m, v)));
            packs
                .filter(|Pin(_, m, v)| {
                    (shape.registers * 3 / 8..=shape.registers).contains(&(m * v))
                })
                .collect()
        }
        Field::Block => each(&[16, 32, 64, 128, 256, 512, 1024, 2048]),
        Field::Rows => each(&[4, 12, 24, 48, 96, 192, 384, 768]),
        Field::Threads => {
            let powers = (0..).map(|power| 1 << power).take_while(|threads| *threads < shape.cores);
            each(&powers.chain([shape.cores]).collect::<Vec<_>>())
        }
    }
}

/// The same on a GPU, where all are powers of two. Its `threads` move the occupancy.
fn gpu_pins(field: Field, shape: &GpuShape) -> Vec<Pin> {
    let powers = |least: i64, most: i64| {
        (0..).map(move |power| least << power).take_while(move |n| *n <= most)
    };
    let each = |least, most| powers(least, most).map(|value| Pin(field, value, 0)).collect();
    match field {
        Field::Pack => {
            powers(1, 4).flat_map(|v| powers(1, 8).map(move |m| Pin(field, m, v))).collect()
        }
        Field::Block => each(4, 128),
        Field::Rows => each(1, 256),
        Field::Threads => each(shape.lanes, shape.block_threads),
    }
}

fn point(pin: Pin, outcome: Outcome) -> Point {
    let (status, reason, epsilon, raced) = match outcome {
        Outcome::Timed(raced) => ("timed", None, Some(raced.epsilon), Some(raced)),
        Outcome::Derived => ("derived", None, Some(0.0), None),
        Outcome::Skipped(reason) => ("skipped", Some(reason), None, None),
        Outcome::Crashed(how) => ("crashed", Some(how), None, None),
    };
    let rounds = raced.iter().flat_map(|raced| raced.rounds.clone()).collect();
    Point { value: pin.to_string(), status: status.into(), reason, epsilon, rounds, raced }
}

impl Sweep<'_> {
    /// Derives, compiles and races one more value.
    fn try_pin(&self, pin: Pin) -> Result<(Outcome, Option<Compiled>)> {
        let base = self.side.compiled.derivation();
        let mut options = base.options().clone();
        options.pins.push(pin);
        let derivation = match base.with(&options) {
            Ok(derivation) => derivation,
            Err(illegal) => return Ok((Outcome::Skipped(illegal.to_string()), None)),
        };
        let loops = derivation.form().to_string();
        let is_same = |other: &Derivation| other.form().to_string() == loops;
        let mut earlier =
            self.tried.iter().filter_map(|(pin, _, code)| Some((pin, code.as_ref()?)));
        if is_same(base) {
            return Ok((Outcome::Derived, None));
        } else if let Some((pin, _)) = earlier.find(|(_, code)| is_same(code.derivation())) {
            return Ok((Outcome::Skipped(format!("it gives the loops of {pin}")), None));
        }
        Ok(match derivation.compile() {
            Ok(compiled) => (self.race(&compiled, Protocol::BRIEF)?, Some(compiled)),
            Err(error) => (Outcome::Skipped(error.headline().into()), None),
        })
    }

    /// The derived point against `other`. The former was verified, so equal bits verify the latter,
    /// unless a matrix unit leaves those open.
    fn race(&self, other: &Compiled, protocol: Protocol) -> Result<Outcome> {
        let called = |compiled| {
            let mut call = Call::of_files(compiled, &self.side.problem.inputs, self.seed)?;
            call.first_call().map(|_| call)
        };
        let is_exact = [&self.side.compiled, other]
            .iter()
            .all(|it| it.derivation().form().grid().is_none_or(|grid| grid.factors.is_none()));
        let raced = || pair::race([called(&self.side.compiled)?, called(other)?], protocol);
        let judged = |raced: Comparison| match raced.bits_changed {
            Some(true) if is_exact => Outcome::Crashed("a wrong result".into()),
            _ => Outcome::Timed(raced),
        };
        // A copy of this process could not use a GPU.
        if other.device() != Device::Cpu {
            let verified =
                || Call::of_files(other, &self.side.problem.inputs, self.seed)?.run()?.require("");
            return Ok(match if is_exact { Ok(()) } else { verified() }.and_then(|()| raced()) {
                Ok(raced) => judged(raced),
                Err(cause) => Outcome::Skipped(cause.headline().into()),
            });
        }
        let work =
            || serde_json::to_vec(&raced().map_err(|why| why.to_string())).unwrap_or_default();
        let calls_s = other.derivation().predict().time_s * (4 * protocol.rounds) as f64;
        let timeout = Duration::from_secs(
            (TIMEOUT_S + protocol.rounds as f64 + TIMEOUT_FACTOR * calls_s) as u64,
        );
        let no_child = |error| {
            Error::new(ErrorKind::Environment, describe(&error)).at("starting a child process")
        };
        Ok(match isolated(timeout, work).map_err(no_child)? {
            Err(Crash::Died(how)) => Outcome::Crashed(how),
            Err(Crash::Stopped(how)) => Outcome::Skipped(format!("it was stopped: {how}")),
            Ok(answer) => {
                match serde_json::from_slice::<std::result::Result<Comparison, String>>(&answer) {
                    Ok(Ok(raced)) => judged(raced),
                    Ok(Err(cause)) => Outcome::Skipped(cause),
                    Err(cause) => Outcome::Skipped(format!("its answer was garbled: {cause}")),
                }
            }
        })
    }

    /// The point, other than the derived one, that was fastest in its own short race.
    fn fastest(&self) -> Option<(Pin, &Compiled)> {
        let timed = self.tried.iter().filter_map(|(pin, outcome, compiled)| match outcome {
            Outcome::Timed(raced) => Some((raced.epsilon, (*pin, compiled.as_ref()?))),
            _ => None,
        });
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, point)| point)
    }
}
