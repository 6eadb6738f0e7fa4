//! How far the predictions of some cases are from their measurements.

use rhocast_measure::{median, quantile};
use serde::{Deserialize, Serialize};

use super::Case;

/// The errors of some cases. Each is `|predicted − measured| / measured`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Errors {
    /// How many cases there are.
    pub cases: usize,
    /// The model's error at the median.
    #[serde(rename = "median_error")]
    pub median: f64,
    /// The same at the 90th percentile.
    #[serde(rename = "p90_error")]
    pub p90: f64,
    /// The fraction of the cases that were measured inside their intervals.
    #[serde(rename = "inside_interval")]
    pub inside: f64,
    /// The median of half an interval, as a fraction of its prediction.
    #[serde(rename = "median_half_width")]
    pub half_width: f64,
    /// The plain roofline's error at the median.
    #[serde(rename = "roofline_median_error")]
    pub roofline_median: f64,
    /// The same at the 90th percentile.
    #[serde(rename = "roofline_p90_error")]
    pub roofline_p90: f64,
    /// How far a case's time is from that in the round before, at the median.
    pub noise: Option<f64>,
    /// The fraction of the samples that were set aside, because a core was shared.
    pub disturbed: f64,
    /// The model's error at the median, had they been kept.
    #[serde(rename = "median_error_with_disturbed")]
    pub median_with_disturbed: f64,
    /// The same had the model been told the clock that each case met, which no prediction can know.
    #[serde(rename = "median_error_at_clock")]
    pub median_at_clock: Option<f64>,
    /// The error of the power at the median, over the cases whose power is predicted and measured.
    #[serde(rename = "power_median_error")]
    pub power_median: Option<f64>,
}

impl Errors {
    pub(super) fn of(cases: &[&Case]) -> Errors {
        let each = |of: fn(&Case) -> f64| cases.iter().map(|case| of(case)).collect::<Vec<_>>();
        let model = each(|case| case.error().abs());
        let roofline = each(|case| (case.roofline_s / case.measured_s() - 1.0).abs());
        let widths = each(|Case { predicted: p, .. }| (p.time_high_s - p.time_low_s) / p.time_s);
        let pairs = cases.iter().flat_map(|case| case.samples_s.windows(2));
        let steps: Vec<f64> = pairs.map(|pair| (pair[1] / pair[0] - 1.0).abs()).collect();
        let disturbed: f64 = each(|case| case.disturbed_s.len() as f64).iter().sum();
        let power = |case: &&Case| Some((case.predicted.power_w? / case.measured_w? - 1.0).abs());
        let powers: Vec<f64> = cases.iter().filter_map(power).collect();
        let at_clock: Vec<f64> =
            cases.iter().filter_map(|case| case.error_at_clock).map(f64::abs).collect();
        Errors {
            median_at_clock: (!at_clock.is_empty()).then(|| median(&at_clock)),
            power_median: (!powers.is_empty()).then(|| median(&powers)),
            cases: cases.len(),
            median: median(&model),
            p90: quantile(&model, 0.9),
            inside: cases.iter().filter(|case| case.is_inside()).count() as f64
                / cases.len() as f64,
            half_width: median(&widths) / 2.0,
            roofline_median: median(&roofline),
            roofline_p90: quantile(&roofline, 0.9),
            disturbed: disturbed
                / (disturbed + each(|c| c.samples_s.len() as f64).iter().sum::<f64>()),
            median_with_disturbed: median(&each(|case| {
                let all = [&case.samples_s[..], &case.disturbed_s].concat();
                (case.predicted.time_s / median(&all) - 1.0).abs()
            })),
            noise: (!steps.is_empty()).then(|| median(&steps)),
        }
    }
}
