//! From the counters of AMD's GPUs to the units that a launch reaches. They count each kind of
//! instruction exactly, so there is no noise floor.

use super::judge::{found, unknown};
use super::launch::Launch;
use crate::{Finding, Units};

/// Each of these counts all matrix work. The others with such a word count one type of element.
const MATRIX: [&str; 6] = [
    "SQ_INSTS_MFMA",
    "SQ_INSTS_WMMA",
    "SQ_INSTS_VALU_MFMA",
    "SQ_VALU_MFMA_BUSY_CYCLES",
    "MfmaUtil",
    "MFMAInsts",
];
/// All instructions of the vector ALU, moves and matrix instructions too.
const VALU: &str = "SQ_INSTS_VALU";
const FMA: &str = "SQ_INSTS_VALU_FMA_F32";

/// Whether a column in lower case is a counter's.
pub fn is_counter(column: &str) -> bool {
    column.starts_with("sq_") || column.starts_with("mfma")
}

/// A unit is reached if its counter is not 0. The degree is `MfmaUtil` for the matrix unit where the
/// profile has it, and otherwise the counter's fraction of `SQ_INSTS_VALU`. With no counters of
/// arithmetic, the vector unit is judged by `SQ_INSTS_VALU` itself, which counts moves too.
pub fn units(launch: &Launch) -> Units {
    // A counter may have a row for each of its instances.
    let sum = |takes: &dyn Fn(&str) -> bool| {
        let taken =
            launch.metrics.iter().filter(|metric| takes(metric.key.trim_end_matches("_sum")));
        taken.map(|metric| metric.value).reduce(|a, b| a + b)
    };
    let count = |name: &str| sum(&|key| key.eq_ignore_ascii_case(name));
    let of_kind = |kinds: &[&str]| {
        sum(&|key| {
            key.strip_prefix("sq_insts_valu_")
                .is_some_and(|kind| kinds.iter().any(|own| kind.starts_with(own)))
        })
    };
    let all = count(VALU);
    // Every kernel has such instructions, and on some chips the counters stay at 0.
    if all == Some(0.0) {
        return Units::from_fn(|_| unknown(format!("{VALU} is 0, so the counters did not count")));
    }
    let judge = |name: &str, amount: f64, instructions: Option<f64>| {
        let degree = instructions.zip(all).map(|(own, all)| (own / all).min(1.0));
        let note = format!("{name} is {}0", if amount > 0.0 { "not " } else { "" });
        found(amount > 0.0, if amount > 0.0 { degree } else { Some(0.0) }, note)
    };

    let products = MATRIX[..3].iter().find_map(|name| count(name));
    let is_matrix = |key: &str| key.contains("mfma") || key.contains("wmma");
    let busy = launch.metrics.iter().find(|metric| is_matrix(&metric.key) && metric.value > 0.0);
    let matrix = match busy {
        Some(metric) => {
            let finding = judge(&metric.name, metric.value, products);
            let cycles = count("MfmaUtil").map(|percent| (percent / 100.0).min(1.0));
            Some(Finding { degree: cycles.or(finding.degree), ..finding })
        }
        None => MATRIX.iter().find_map(|name| Some(judge(name, count(name)?, None))),
    };
    let fused = of_kind(&["fma_"]).filter(|fused| *fused > 0.0 || count(FMA).is_some());
    let vector = match of_kind(&["add_", "mul_", "fma_", "trans_"]).filter(|floats| *floats > 0.0) {
        Some(floats) => Some(judge("the count of its arithmetic", floats, Some(floats))),
        None => all
            .map(|all| all - products.unwrap_or(0.0))
            .filter(|rest| *rest > 0.0)
            .map(|rest| judge(&format!("{VALU}, which counts moves too,"), rest, Some(rest))),
    };
    let or_ask = |finding: Option<Finding>, counter: &str| {
        let note = format!("the profile has no counter for it; ask rocprofv3 for --pmc {counter}");
        finding.unwrap_or(unknown(note))
    };
    Units {
        vector: or_ask(vector, VALU),
        fma: or_ask(fused.map(|fused| judge("the count of its FMAs", fused, Some(fused))), FMA),
        matrix: or_ask(matrix, MATRIX[0]),
    }
}
