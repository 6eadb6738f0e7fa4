//! Timings as CSV: one case to a row, with the columns named in the first.

use rhocast_text::csv;

use super::Case;

/// A table that reads back as measurements.
pub fn write(cases: &[Case]) -> String {
    let row = |case: &Case| {
        vec![
            csv::text(&case.kernel),
            case.sizes_text(),
            case.dtype.map(|dtype| dtype.to_string()).unwrap_or_default(),
            case.threads.to_string(),
            case.realization.name().into(),
            csv::text(&case.realization.order().unwrap_or_default()),
            format!("{:e}", case.measured_s()),
            case.measured_w.map(|watts| watts.to_string()).unwrap_or_default(),
            format!("{:e}", case.predicted.time_s),
            csv::text(case.machine.as_deref().unwrap_or_default()),
            case.launch.map(|launch| launch.name().into()).unwrap_or_default(),
            if case.predicted.cold { "cold" } else { "warm" }.into(),
            case.harness.weight_sets.to_string(),
            if case.harness.appends { "yes" } else { "no" }.into(),
        ]
    };
    let header = "kernel sizes dtype threads realization order time_s power_w predicted_s machine launch caches \
                  weight_sets appends";
    csv::write(header.split(' ').map(String::from).collect(), cases.iter().map(row))
}
