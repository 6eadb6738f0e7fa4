//! The error of each term of the model: inner nests timed alone, with their data at each level.
//!
//! A nest is one part of a derived kernel with the loops around it. Its outer loops are cut short
//! until what it touches suits a cache. For memory, the largest of those is flushed before each call.

use indexmap::IndexMap;
use rhocast_codegen::Isa;
use rhocast_device::{
    Arg, ArrayParameter, Buffer, Executable, IntegerParameter, Kernel, Signature, flush,
};
use rhocast_measure::{Gauge, median};
use rhocast_model::{Call, Prediction, predict_at};
use rhocast_onf::{Level, Onf, Space, Stmt};
use serde::Serialize;

use super::rounds::{self, Progress};
use super::{Suite, draw};
use crate::backend::NOTHING;
use crate::run::Generator;
use crate::{DType, Derivation, Device, Error, ErrorKind, Machine, Result};

/// The times at which the kernels aim: long enough to outgrow the caches.
const AIMS_S: (f64, f64) = (1e-3, 0.1);
/// A part is timed if it has this fraction of its kernel's time.
const LEAST_SHARE: f64 = 0.15;
/// A nest is left out if calling it takes more than this fraction of its time,
const MOST_OVERHEAD: f64 = 0.05;
/// or if it takes longer than this.
const LONGEST_S: f64 = 0.01;
/// The windows, and the calls in each, that time a launch with no work.
const LAUNCHES: u64 = 8;
/// A nest's data is in a cache if it has so many times the bytes of the cache before it,
const OUTGROWN: f64 = 2.0;
/// but no more than so many times,
const MOST_OUTGROWN: f64 = 8.0;
/// and at most this fraction of the cache's own.
const FILLED: f64 = 0.5;

/// What `rhocast validate --terms` finds. It serializes as that command's JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Terms {
    /// That of the suite.
    pub seed: u64,
    /// For each term that binds, and each level: the errors of its nests.
    pub terms: IndexMap<String, IndexMap<String, TermError>>,
    /// Every nest at every level.
    pub nests: Vec<Nest>,
}

/// The errors of the nests that one term binds at one level.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct TermError {
    /// How many there are.
    pub nests: usize,
    /// The median of (predicted − measured) / measured.
    pub signed_error: f64,
    /// The median of its magnitude.
    pub median_error: f64,
}

/// One inner nest with its data at one level.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Nest {
    /// What `rhocast explain` takes for its kernel.
    pub arguments: String,
    /// The title of its part.
    pub part: String,
    /// Such as `L2` or `memory`.
    pub level: String,
    /// The term that binds it there.
    pub term: String,
    /// What the model says, without the launch.
    pub predicted_s: f64,
    /// The median of the rounds.
    pub measured_s: f64,
}

/// A nest that is ready to be timed.
struct Excerpt {
    onf: Onf,
    level: String,
    is_cold: bool,
    predicted: Prediction,
}

impl Suite {
    /// Draws derived kernels for one thread, predicts each of their main inner nests with its data at
    /// each level, and then times those. Nothing that it finds goes into a machine.
    pub fn terms(
        &self,
        machine: &Machine,
        progress: &mut dyn FnMut(f64, &'static str) -> bool,
    ) -> Result<Terms> {
        let progress: Progress = &mut super::stoppable(progress);
        let isa = Isa::of_host().filter(|_| self.device == Device::Cpu && !machine.0.is_gpu());
        let isa = isa.ok_or_else(|| {
            Error::new(
                ErrorKind::Environment,
                "terms are timed in rhocast's own machine code, on an x86-64 CPU with AVX2",
            )
        })?;
        let shape = machine.0.shape();
        let isa = isa.min(Isa::with(shape.vector_bytes, shape.registers));
        self.check()?;
        let (mut nests, gauge) = (Vec::new(), self.device.backend().gauge().unwrap_or_default());
        progress(0.0, "predicting")?;
        let drawn = draw::derived(
            self,
            machine,
            (AIMS_S.0.min(self.longest_s), AIMS_S.1.min(self.longest_s)),
        )?;
        for (at, (case, derivation)) in drawn.iter().enumerate() {
            progress(at as f64 / drawn.len() as f64, "measuring")?;
            let main = case
                .predicted
                .parts
                .iter()
                .filter(|part| part.time_s >= LEAST_SHARE * case.predicted.time_s);
            for part in main {
                for Excerpt { onf, level, is_cold, predicted } in excerpts(derivation, &part.title)
                {
                    let measured_s = time((&onf, derivation), isa, (gauge, is_cold), self.rounds)
                        .map_err(Error::from_device)?;
                    let (arguments, part, term) =
                        (case.arguments(), part.title.clone(), predicted.bound.to_string());
                    nests.push(Nest {
                        arguments,
                        part,
                        level,
                        term,
                        predicted_s: predicted.time_s - predicted.overhead_s,
                        measured_s,
                    });
                }
            }
        }
        Ok(Terms { seed: self.seed, terms: by_term(&nests), nests })
    }
}

impl Nest {
    /// (predicted − measured) / measured.
    pub fn error(&self) -> f64 {
        self.predicted_s / self.measured_s - 1.0
    }
}

fn by_term(nests: &[Nest]) -> IndexMap<String, IndexMap<String, TermError>> {
    let mut groups = IndexMap::<_, Vec<f64>>::new();
    for nest in nests {
        groups.entry((&nest.term, &nest.level)).or_default().push(nest.error());
    }
    let mut terms = IndexMap::<_, IndexMap<_, _>>::new();
    for ((term, level), signed) in groups {
        let sizes: Vec<f64> = signed.iter().map(|error| error.abs()).collect();
        let error = TermError {
            nests: signed.len(),
            signed_error: median(&signed),
            median_error: median(&sizes),
        };
        terms.entry(term.clone()).or_default().insert_sorted(level.clone(), error);
    }
    terms
}

/// The most serial loops inside each other.
fn depth(body: &[Stmt]) -> usize {
    let mut most = 0;
    Stmt::visit(body, &mut |statement| {
        if let Stmt::For { level: Level::Serial, body, .. } = statement {
            most = most.max(1 + depth(body));
        }
    });
    most
}

/// The longest cut of a part that suits each level.
fn excerpts(of: &Derivation, title: &str) -> Vec<Excerpt> {
    let Some(whole) = of.form().cpu().and_then(|cpu| cpu.onf.excerpt(title)) else {
        return Vec::new();
    };
    let (machine, integers) = (&of.machine().0, of.integer_values());
    let predict = |onf: &Onf, cold| {
        predict_at(onf, machine, Call { integers: &integers, cold, ..Call::default() })
    };
    let sizes: Vec<f64> = machine.shape().caches.iter().map(|cache| cache.size as f64).collect();
    let suits = |level: usize, bytes: f64| {
        let inner = level.checked_sub(1).map(|at| sizes[at]);
        bytes <= FILLED * sizes[level]
            && inner.is_none_or(|inner| (OUTGROWN * inner..=MOST_OUTGROWN * inner).contains(&bytes))
    };
    let mut cuts: Vec<Option<Onf>> = vec![None; sizes.len()];
    'longer: for depth in (0..depth(&whole.phases[0].body)).rev() {
        let mut before = 0.0;
        for trips in (1..i64::BITS - 2).map(|power| 1 << power) {
            let onf = whole.shortened(depth, trips);
            let cold = predict(&onf, true);
            // A cold call reads each line that it touches from memory, once if it fits in the last cache.
            let bytes = cold.traffic_bytes[sizes.len() - 1];
            if bytes > sizes[sizes.len() - 1] || cold.time_s > LONGEST_S {
                break 'longer;
            } else if cold.time_s == std::mem::replace(&mut before, cold.time_s) {
                break;
            } else if let Some(level) = (0..sizes.len()).find(|level| suits(*level, bytes)) {
                cuts[level] = Some(onf);
            }
        }
    }
    let largest = cuts.iter().flatten().last().map(|onf| (onf.clone(), "memory".into(), true));
    let cached =
        (1..).zip(cuts).filter_map(|(level, onf)| Some((onf?, format!("L{level}"), false)));
    let all = cached.chain(largest).map(|(onf, level, is_cold)| Excerpt {
        predicted: predict(&onf, is_cold),
        onf,
        level,
        is_cold,
    });
    all.filter(|it| it.predicted.overhead_s <= MOST_OVERHEAD * it.predicted.time_s).collect()
}

/// The seconds of one call without its launch: the median of some rounds, and of those on a free core if there are any.
fn time(
    (onf, of): (&Onf, &Derivation),
    isa: Isa,
    (gauge, is_cold): (Gauge, bool),
    rounds: usize,
) -> std::result::Result<f64, rhocast_device::Error> {
    let (mut arrays, mut buffers) = (Vec::new(), Vec::new());
    for (at, own) in onf.buffers.iter().enumerate() {
        let bytes =
            if matches!(own.space, Space::Argument { .. }) { own.bytes() as usize } else { 0 };
        arrays.push(ArrayParameter { name: own.name.clone(), bytes, align: 1, written: true });
        buffers.push(Generator::plain(DType::of(own.dtype), 0, at, false).repeating(bytes)?);
    }
    let (program, values) = (rhocast_codegen::compile(onf, isa), of.integer_values());
    let integers =
        values.iter().map(|value| IntegerParameter { name: String::new(), range: *value..=*value });
    let signature =
        Signature { arrays, integers: integers.collect(), phases: vec![1], ..Signature::default() };
    let load = |bytes, entry| {
        Ok::<_, rhocast_device::Error>(Kernel::of_pages(
            Executable::new(bytes, entry)?,
            program.stack_bytes(),
            signature.clone(),
        ))
    };
    let (nest, nothing) = (load(program.bytes(), program.entry())?, load(&NOTHING, 0)?);
    let mut window = |kernel: &Kernel, is_cold: bool, calls: u64| {
        if is_cold {
            flush(&buffers.iter().map(|buffer| &buffer[..]).collect::<Vec<_>>(), 1);
        }
        let mut lent: Vec<Arg> =
            buffers.iter_mut().map(|buffer: &mut Buffer| Arg::write(buffer)).collect();
        let start = std::time::Instant::now();
        (0..calls).for_each(|_| kernel.launch(&mut lent, &values).expect("they fit its signature"));
        start.elapsed().as_secs_f64() / calls as f64
    };
    let mut sample = || {
        let first = window(&nest, is_cold, 1);
        let calls = &mut |calls| window(&nest, is_cold, calls);
        let (time_s, is_free) =
            rounds::warm_slices(first, (1, is_cold), calls, &|| gauge.is_free(1), || ()).time();
        let launch_s =
            (0..LAUNCHES).map(|_| window(&nothing, false, LAUNCHES)).fold(f64::INFINITY, f64::min);
        (time_s - launch_s, is_free)
    };
    let (free, shared): (Vec<_>, Vec<_>) =
        (0..rounds).map(|_| sample()).partition(|(_, is_free)| *is_free);
    Ok(median(
        &if free.is_empty() { shared } else { free }
            .iter()
            .map(|(time_s, _)| *time_s)
            .collect::<Vec<_>>(),
    ))
}
