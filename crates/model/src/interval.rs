//! How far a measured time may lie from its prediction.
//!
//! Each kind of cycle has its own error, and a call has their mean, by its share of each kind. The
//! errors are standard deviations of the logarithm of measured over predicted time, below and above.
//! They put about a twentieth of 1200 drawn cases on each side of the interval. What the model leaves
//! out mostly costs time.

use crate::rates::Rates;

/// Cycles in which the FMA ports bind and are busy.
const FMA_ERROR: [f64; 2] = [0.04, 0.06];
/// The other cycles of the core.
const CORE_ERROR: [f64; 2] = [0.13, 0.16];
/// Those in which it waits for lines or for other threads, or in which shared caches and memory work.
const WAITING_ERROR: [f64; 2] = [0.2, 0.36];
/// The error that is added on a machine that gives none of the optional rates.
const ASSUMED_ERROR: f64 = 0.3;
/// The fraction of the clock's drift that is left in a time, which spans several of its moments.
const DRIFT_LEFT: f64 = 0.5;
/// Standard deviations on each side of a 90% interval.
const Z_90: f64 = 1.645;
/// Standard deviations in the interquartile range of a normal distribution.
const DEVIATIONS_IN_IQR: f64 = 1.349;

/// The logarithms of the factors from a time down and up to the ends of its 90% interval, if these
/// fractions of it are of the first and of the last kind.
pub(crate) fn widths(rates: &Rates, [fma, waiting]: [f64; 2]) -> [f64; 2] {
    let waiting = waiting.min(1.0);
    let fma = fma.min(1.0 - waiting);
    let host = (waiting * rates.noise).hypot(DRIFT_LEFT * rates.drift) / DEVIATIONS_IN_IQR;
    [0, 1].map(|side| {
        let core = (1.0 - fma - waiting) * CORE_ERROR[side];
        let model = fma * FMA_ERROR[side] + core + waiting * WAITING_ERROR[side];
        Z_90 * model.hypot(host).hypot(ASSUMED_ERROR * rates.assumed)
    })
}
