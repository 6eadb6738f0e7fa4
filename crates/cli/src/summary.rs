//! What the pages of `run` and `predict` have in common.

use rhocast_core::backend::ARTIFACT;
use rhocast_core::text::BOLD;
use rhocast_core::{Derivation, Prediction, explain, text};

/// The answer in one line, and under it what was asked and `rows` of details.
pub fn page(headline: &str, derivation: &Derivation, rows: Vec<[String; 2]>) -> String {
    let rows = [explain::problem_rows(derivation), rows].concat();
    format!("{headline}\n\n{}", text::table("  ", &rows))
}

/// The end of a page: what costs far more than necessary, if anything does.
pub fn advice(prediction: &Prediction) -> String {
    match explain::advice(prediction) {
        advice if advice.is_empty() => advice,
        advice => format!("\n{BOLD}Advice{BOLD:#}\n\n{advice}"),
    }
}

/// `, 92.1 GFLOP/s` at the measured time or else the predicted one, unless there is no arithmetic.
pub fn rate(prediction: &Prediction, measured_s: Option<f64>) -> String {
    match prediction.flops as f64 / measured_s.unwrap_or(prediction.time_s) {
        rate if rate.is_normal() => format!(", {}", text::prefixed(rate, "FLOP/s")),
        _ => String::new(),
    }
}

/// What follows a time or a rate, if it is an emulator's.
pub fn artifact(is_emulated: bool) -> String {
    if is_emulated { format!(" ({ARTIFACT})") } else { String::new() }
}

/// The row for the ceiling of a size. `whose` says which capacity may be unknown.
pub fn ceiling_row(name: &str, ceiling: Option<i64>, whose: &str) -> [String; 2] {
    let words = match ceiling {
        None => format!("unknown, as {whose} machine's memory.capacity is"),
        Some(0) => format!("no {name} fits"),
        Some(n) => format!("{name}={n} is the largest that fits"),
    };
    ["ceiling".into(), words]
}
