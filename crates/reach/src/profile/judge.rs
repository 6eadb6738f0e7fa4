//! From a launch's metrics in Nsight Compute to the units that it reaches. A missing metric decides nothing.

use super::launch::{Launch, Metric, WARP};
use crate::{Finding, Units};

/// A pipeline that also runs other instructions has not been reached if it is busy for no more than
/// this fraction of the cycles. The FMA pipeline always does: it multiplies the integers of
/// addresses. On an A100 with no tensor work, Mullin and Hains (arXiv:2610.03197) saw the tensor
/// one at 0.56%.
const NOISE_FLOOR: f64 = 0.01;
/// On these chips the tensor pipe also runs `HFMA2.MMA`, with which the compiler loads constants.
/// NVRTC 12.9 emits it for no other, from sm_75 to sm_121.
const WITH_STRAYS: [&str; 3] = ["sm_80", "sm_87", "sm_90"];
/// A warp has a few of those, while a product of matrices has hundreds of instructions for that pipe.
const STRAYS_PER_WARP: f64 = 16.0;
/// The warps of a launch whose size is not given: all that a large GPU holds at once.
const ASSUMED_WARPS: f64 = 8192.0;
/// A count of threads' instructions misses idle lanes, so it may be down to this fraction of the
/// warps'.
const ACTIVE_LANES: f64 = 0.5;

const TENSOR_METRIC: &str = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active";
const FMA_METRIC: &str = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active";

/// Instructions that whole warps ran, from the counts of threads' instructions.
struct Ordinary {
    /// `None` unless those of f32 were counted, or some of another type ran.
    fused: Option<f64>,
    unfused: Option<f64>,
    /// The FMAs of f16, which take in every `HFMA2.MMA`.
    half: Option<f64>,
}

/// For each unit, the first kind of metric that the launch has decides.
pub fn units(launch: &Launch) -> Units {
    let mut ordinary = Ordinary::of(launch);
    let has_strays = launch.architecture.as_deref().is_none_or(|chip| WITH_STRAYS.contains(&chip));
    let tensor = greatest(launch, false, |key| {
        key.contains("inst_executed_pipe_tensor") && key.ends_with("_sum")
    });
    // The count is explained if about as many FMAs of f16 ran. They were then no arithmetic either.
    let strays = tensor
        .zip(ordinary.half)
        .filter(|(all, half)| has_strays && ACTIVE_LANES * all.value <= *half);
    let strays = strays.map(|(all, half)| all.value.min(half));
    ordinary.fused = ordinary.fused.map(|fused| fused - strays.unwrap_or(0.0));
    let products = tensor.filter(|_| strays.is_none()).map_or(0.0, |metric| metric.value);
    let all = ordinary.sum().map(|sum| sum + products);
    let counted = |own: Option<f64>| {
        let degree = own.zip(all).map(|(own, all)| if own > 0.0 { own / all } else { 0.0 });
        Some(found(own? > 0.0, degree, "the counts of floating-point instructions".into()))
    };

    let fma_pipe = pipeline(launch, &["fma", "fmaheavy", "fmalite", "fp32", "fp64"], true);
    // The pipeline for f64 says nothing of that for f32, unless it is busy.
    let has_f32 = pipeline(launch, &["fma", "fp32"], true).is_some();
    let fma_pipe = fma_pipe.filter(|finding| has_f32 || finding.reached == Some(true));
    let ordinary_unit =
        |own| counted(own).or(fma_pipe.clone()).unwrap_or_else(|| missing(FMA_METRIC));
    let matrix = pipeline(launch, &["tensor", "tc"], has_strays)
        .or_else(|| {
            tensor.map(|count| by_count(launch, count, has_strays, strays.is_some(), &ordinary))
        })
        .or_else(|| by_operations(launch));
    Units {
        vector: ordinary_unit(ordinary.sum().filter(|sum| *sum > 0.0 || ordinary.is_complete())),
        fma: ordinary_unit(ordinary.fused),
        matrix: matrix.unwrap_or_else(|| missing(TENSOR_METRIC)),
    }
}

impl Ordinary {
    fn of(launch: &Launch) -> Ordinary {
        let count = |operation: &str| {
            let end = format!("thread_inst_executed_op_{operation}_pred_on_sum");
            greatest(launch, false, |key| key.ends_with(&end)).map(|metric| metric.value / WARP)
        };
        let sum = |operations: &[&str]| {
            let sum: f64 = operations.iter().filter_map(|operation| count(operation)).sum();
            (sum > 0.0 || count(operations[0]).is_some()).then_some(sum)
        };
        Ordinary {
            fused: sum(&["ffma", "dfma", "hfma"]),
            unfused: sum(&["fadd", "fmul", "dadd", "dmul", "hadd", "hmul"]),
            half: count("hfma"),
        }
    }

    fn sum(&self) -> Option<f64> {
        [self.fused, self.unfused].into_iter().flatten().reduce(|a, b| a + b)
    }

    fn is_complete(&self) -> bool {
        self.fused.is_some() && self.unfused.is_some()
    }
}

fn greatest(launch: &Launch, is_fraction: bool, takes: impl Fn(&str) -> bool) -> Option<&Metric> {
    let metrics = launch.metrics.iter();
    let taken = metrics.filter(|metric| metric.is_fraction == is_fraction && takes(&metric.key));
    taken.max_by(|a, b| a.value.total_cmp(&b.value))
}

/// From how busy the busiest of these pipelines was, by a metric's name or by its label.
fn pipeline(launch: &Launch, names: &[&str], has_noise: bool) -> Option<Finding> {
    let busiest = greatest(launch, true, |key| {
        let own = key.split_once("pipe_").map_or(key, |(_, own)| own);
        let is_mean = !key.contains("_max_") && !key.contains("_min_");
        // The products of f64 matrices are listed under the FP64 pipeline too.
        let name = if own.contains("dmma") { Some("tensor") } else { own.split('_').next() };
        is_mean && name.is_some_and(|name| names.contains(&name))
    })?;
    let (name, floor) = (&busiest.name, if has_noise { NOISE_FLOOR } else { 0.0 });
    let reached = busiest.value > floor;
    let note = match (has_noise, reached) {
        (false, true) => format!("{name} is not 0, and this chip has no noise floor"),
        (_, false) if busiest.value == 0.0 => format!("{name} is 0"),
        (_, true) => format!("{name} is above the noise floor of {}%", 100.0 * floor),
        (_, false) => format!("{name} is within the noise floor of {}%", 100.0 * floor),
    };
    Some(found(reached, Some(busiest.value.min(1.0)), note))
}

/// From the number of instructions in the tensor pipe, which is never quite zero on an A100.
fn by_count(
    launch: &Launch,
    count: &Metric,
    has_strays: bool,
    explained: bool,
    ordinary: &Ordinary,
) -> Finding {
    let Metric { name, value, .. } = count;
    let floor = STRAYS_PER_WARP * launch.warps().unwrap_or(ASSUMED_WARPS);
    if *value == 0.0 {
        found(false, Some(0.0), format!("{name} is 0"))
    } else if explained {
        let note = format!("{name} counts only HFMA2.MMA, which is no product of matrices");
        found(false, Some(0.0), note)
    } else if !has_strays || ordinary.half.is_some() || *value > floor {
        let degree = ordinary.sum().map(|others| value / (value + others));
        found(true, degree, format!("{name} is above the noise floor"))
    } else {
        unknown(format!(
            "{name} is so low that it may count only HFMA2.MMA; ask ncu for {TENSOR_METRIC}"
        ))
    }
}

/// From the counts of operations that the roofline for tensor cores collects. Each is of one type,
/// so zeros do not rule out the others.
fn by_operations(launch: &Launch) -> Option<Finding> {
    let is_count = |key: &str| key.contains("ops_path_tensor") && key.ends_with("_sum");
    let most = greatest(launch, false, is_count).filter(|metric| metric.value > 0.0)?;
    Some(found(true, None, format!("{} is not 0", most.name)))
}

pub fn found(reached: bool, degree: Option<f64>, note: String) -> Finding {
    Finding { reached: Some(reached), degree, evidence: Some("profiler"), ..unknown(note) }
}

pub fn unknown(note: String) -> Finding {
    Finding { why: Some(note), ..Finding::default() }
}

fn missing(metric: &str) -> Finding {
    unknown(format!("the profile has no metric for it; ask ncu for {metric}"))
}
