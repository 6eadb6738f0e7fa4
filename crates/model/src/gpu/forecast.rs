//! From the launches' costs to the prediction for a call.

use std::collections::BTreeMap;

use rhocast_algebra::DType;
use rhocast_machine::{Field, Key, Machine};
use rhocast_onf::BufferId;

use super::price::{Cost, Work};
use super::rates::Rates;
use super::relative::Relatives;
use super::{Borrowed, Call, Launch, Part, Total};
use crate::limits::{Amount, low_end, within};
use crate::prediction::greatest;
use crate::{ArrayTraffic, Bound, Ceilings, PartCost, Prediction};

/// Half of a 90% interval, in the logarithm of time: what a machine that was never fitted adds to
/// that of its relative, as quantized operands do to any,
const UNFITTED_DISPERSION: f64 = 0.15;
/// and that of our own code, for which it is assumed.
const DERIVED_DISPERSION: f64 = 0.5;
/// How far a borrowed value may be off, in its logarithm.
const BORROWED_DISPERSION: f64 = 0.3;
/// A borrowed value is named if that much changes the time or the power by this fraction.
const NOTABLE: f64 = 0.02;

/// The cost of a call on a GPU, with what only a GPU has.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    /// What any machine has. Traffic is into the cores and into L2.
    pub prediction: Prediction,
    /// One for each of its parts.
    pub launches: Vec<LaunchCost>,
    /// The fields that it depends on and the machine lacks.
    pub borrowed: Vec<Borrowed>,
    /// For a machine that has too few timings of its own, the most similar one that has enough.
    pub relative: Option<&'static str>,
    /// The fraction of the call's time in which the matrix units would work at their peak.
    pub reached: f64,
}

/// How one launch lies on the machine.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct LaunchCost {
    /// Its tiling, in words.
    pub tiling: String,
    /// All its blocks.
    pub blocks: f64,
    /// Those that a core holds at once.
    pub resident: f64,
    /// How often the blocks fill all the cores.
    pub waves: f64,
    /// The unit that does its arithmetic: `matrix` or `fma`.
    pub unit: &'static str,
    /// The clock that the power limit allows, in hertz.
    pub clock_hz: f64,
}

/// The memory that a realization can have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    /// M_cap · (1 − R).
    pub bytes: i64,
    /// R, if it is another machine's.
    pub borrowed: Option<Borrowed>,
}

/// The memory of a realization at a precision, if the capacity is known.
pub fn room(machine: &Machine, realization: &str, precision: DType) -> Option<Room> {
    let capacity = machine.whole(Key::Capacity)?;
    let (reservation, borrowed) = match machine.reservation(realization, &precision.to_string()) {
        Some(own) => (own, None),
        None => {
            let (other, lent) = Relatives::of(machine).nearest(Key::Reservation).unzip();
            let from = other.map(|other| other.name.as_str());
            (lent.unwrap_or(0.0), Some(Borrowed { key: Key::Reservation, from }))
        }
    };
    Some(Room {
        bytes: (capacity - (capacity as f64 * reservation).round() as i64).max(0),
        borrowed,
    })
}

/// The watts that a GPU draws while it waits for its host, if they are known.
pub fn static_power(machine: &Machine) -> Option<f64> {
    Rates::new(machine, Launch::Stream).0.static_power
}

impl Call {
    /// Predicts one warm call on a GPU, where so many bytes can be had.
    pub fn forecast(&self, machine: &Machine, launch: Launch, room: Option<i64>) -> Forecast {
        let (rates, lent) = Rates::new(machine, launch);
        let tilings = self.tilings(&rates);
        let launches: Vec<(Work, Cost)> = self.launches(&tilings, &rates).collect();
        let total @ Total { time_s, overhead_s, power_w } = self.total(&tilings, &rates);
        let sum = |of: &dyn Fn(&Work) -> f64| {
            launches.iter().fold(0.0, |sum, (work, _)| sum + work.times * of(work))
        };

        let (library_dispersion, relative) = library_dispersion(machine);
        let mut dispersion = if self.is_library { library_dispersion } else { DERIVED_DISPERSION };
        if self.quantized().is_some() {
            dispersion = dispersion.hypot(UNFITTED_DISPERSION);
        }
        let mut borrowed = Vec::new();
        for (at, field) in lent {
            let [time, power] = self.doubt(at, &tilings, &rates, total);
            dispersion = dispersion.hypot(time);
            borrowed.extend((time.max(power) > NOTABLE).then_some(field));
        }
        let part = |((title, _), (_, cost)): (&(String, Part), &(Work, Cost))| PartCost {
            title: title.clone(),
            time_s: cost.time_s,
            core_s: cost.core_s,
            transfer_s: cost.memory_s,
            bound: cost.bound,
        };
        let placed = self.parts.iter().zip(&tilings).zip(&launches);
        let placed = placed.map(|(((_, part), at), (work, cost))| LaunchCost {
            tiling: part.words(*at, &rates).unwrap_or_default(),
            blocks: work.blocks.ceil(),
            resident: work.resident,
            waves: work.blocks / (work.resident * rates.cores),
            unit: if work.matrix_flops > 0.0 { "matrix" } else { "fma" },
            clock_hz: cost.clock * rates.clock,
        });
        let at_peak = |work: &Work| {
            rates.matrix_peak(work.dtype).map_or(0.0, |peak| work.blocks * work.matrix_flops / peak)
        };
        let prediction = Prediction {
            time_s,
            time_low_s: low_end(
                time_s,
                dispersion,
                launches.iter().map(|(_, cost)| cost.least_s).sum(),
            ),
            time_high_s: time_s * dispersion.exp(),
            power_w,
            memory_bytes: self.memory_bytes,
            fits: room.map(|bytes| self.memory_bytes <= bytes),
            bound: bound(&launches, overhead_s),
            traffic_bytes: vec![
                sum(&|work| work.blocks * work.read_bytes),
                sum(&|work| work.memory_read),
            ],
            parts: self.parts.iter().zip(&launches).map(part).collect(),
            overhead_s,
            arrays: self.arrays(&rates),
            ceilings: ceilings(&launches, &rates),
        };
        let reached = (sum(&at_peak) / time_s).min(1.0);
        Forecast { prediction, launches: placed.collect(), borrowed, relative, reached }
    }

    /// How far the logarithms of the time and the power move if a borrowed quantity is off.
    fn doubt(&self, at: usize, tilings: &[usize], rates: &Rates, total: Total) -> [f64; 2] {
        let mut other = rates.clone();
        *other.tuning.at(at) *= BORROWED_DISPERSION.exp();
        let moved = self.total(tilings, &other);
        let power = moved.power_w.zip(total.power_w).map_or(1.0, |(moved, usual)| moved / usual);
        [moved.time_s / total.time_s, power].map(|ratio| ratio.ln().abs())
    }

    /// The traffic of each buffer of our own code.
    fn arrays(&self, rates: &Rates) -> Vec<ArrayTraffic> {
        let mut arrays = BTreeMap::<BufferId, ArrayTraffic>::new();
        for ((_, part), times) in self.parts.iter().zip(&self.times) {
            let Part::Walked(walked) = part else { continue };
            for array in &walked.arrays {
                let (buffer, name) = (array.buffer, array.name.clone());
                let sum = arrays.entry(buffer).or_insert(ArrayTraffic {
                    buffer,
                    name,
                    bytes: vec![0.0; 2],
                });
                sum.bytes[0] += (times * array.read).round();
                sum.bytes[1] += (times * walked.memory_read(array, rates)).round();
            }
        }
        arrays.into_values().collect()
    }
}

/// That of the machine's own fit. It widens if the machine changed, or uses the named relative's.
fn library_dispersion(machine: &Machine) -> (f64, Option<&'static str>) {
    if let Some(error) = machine.number(Key::LibraryError) {
        let holds = machine.fit_error().is_some()
            || machine.get(Key::LibraryError).is_some_and(Field::is_stated);
        return (error.ln_1p().hypot(if holds { 0.0 } else { UNFITTED_DISPERSION }), None);
    }
    let (relative, error) = Relatives::of(machine).nearest(Key::LibraryError).unzip();
    let dispersion = error.map_or(DERIVED_DISPERSION, f64::ln_1p).hypot(UNFITTED_DISPERSION);
    (dispersion, relative.map(|other| other.name.as_str()))
}

fn bound(launches: &[(Work, Cost)], overhead_s: f64) -> Bound {
    let mut bounds = BTreeMap::from([(Bound::Launch, overhead_s)]);
    for (work, cost) in launches {
        *bounds.entry(Bound::Launch).or_default() += work.times * work.extra_s;
        *bounds.entry(cost.bound).or_default() += cost.time_s - work.times * work.extra_s;
    }
    greatest(bounds.into_iter().map(|(bound, time_s)| (time_s, bound)))
}

/// The peak is that of the fastest unit that is reached. The rate at which a library's tiles reach
/// a core is fitted to whole kernels, and is no bandwidth of L2, which then sets no ceiling.
fn ceilings(launches: &[(Work, Cost)], rates: &Rates) -> Ceilings {
    let stated = |dtype, amount, rate| within(rates.limits(dtype), amount, rates.cores, rate);
    let fma_peak = |dtype| stated(dtype, Amount::Flops, rates.fma_peak(dtype));
    let peak = |(work, _): &(Work, Cost)| {
        let matrix = rates.matrix_peak(work.dtype).filter(|_| work.matrix_flops > 0.0);
        matrix.unwrap_or(fma_peak(work.dtype))
    };
    let is_read_from_l2 = launches.iter().all(|(work, _)| work.feed_rate == rates.l2_rate);
    let l2 = if is_read_from_l2 { rates.l2_rate } else { f64::INFINITY };
    let sources = [(Some(1), l2 * rates.cores), (None, rates.memory_rate())];
    Ceilings {
        peak: launches.iter().map(peak).reduce(f64::max).unwrap_or(fma_peak(DType::F32)),
        with_adders: 1.0,
        bandwidths: sources
            .map(|(place, rate)| stated(DType::F32, Amount::Read(place), rate))
            .into(),
    }
}
