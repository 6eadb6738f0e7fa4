//! Reasons to doubt a figure, or to have none.

use std::fmt;

/// A reason to doubt a figure, or to have none. It prints as the fault and then what to do.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named with their units")]
pub enum Warning {
    /// Nothing here measures power.
    NoSensor,
    /// A sensor is there, but not for this user.
    NoPermission { sensor: String },
    /// A sensor is there, and fails.
    Unreadable { sensor: String, cause: String },
    /// The sensor was updated too few times.
    WindowTooShort { window_s: f64, needed_s: f64 },
    /// A log has too few rows to follow the power.
    FewSamples { count: usize },
    /// The energy counter stood still.
    DeadCounter { still_s: f64 },
    /// The energy counter passed the end of its range.
    Wrapped { times: usize },
    /// The energy counter fell, and no range explains it.
    CounterReset { times: usize },
    /// A method gave more than the device can draw.
    AboveLimit { method: crate::Method, power_w: f64, limit_w: f64 },
    /// The counter and the polled power differ.
    MethodsDisagree { counter_w: f64, polled_w: f64 },
    /// The counter is so far below the polled power that it has lost energy.
    CounterTooLow { counter_w: f64, polled_w: f64 },
    /// The driver had switched the device off for some of the time.
    Suspended { suspended: usize, samples: usize },
    /// A domain overlaps one that is in the total.
    NotAdded { beside: String },
    /// A domain has no figure, so the total lacks it.
    LeftOut,
    /// No sample was under load.
    DeviceIdle,
    /// Only some samples were.
    PartlyIdle { loaded: usize, samples: usize },
    /// Nothing says which samples were.
    LoadUnknown,
    /// More cores were busy than the measured work uses.
    OtherLoad { cores: f64 },
    /// A log has no times.
    NoTime,
    /// A log's recording paused.
    Gap { paused_s: f64 },
    /// A log's times go back.
    OutOfOrder { line: u64 },
    /// Rows of a log are cut short, or lack their figure or their device.
    SkippedRows { count: usize, first_line: u64 },
    /// A log has no header, so its columns were told by their units.
    NoHeader,
    /// A log names no GPUs, and its rows come in bursts.
    UnnamedDevices { count: usize },
}

impl Warning {
    /// Its name for programs, such as `dead_counter`.
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// What is wrong, and what to do about it.
    fn words(&self) -> (String, &'static str) {
        match self {
            Warning::NoSensor => (
                "no power sensor was found".into(),
                "RAPL needs Linux with the module intel_rapl_msr, and a GPU its driver; virtual \
                 machines and containers mostly hide both, so measure on the host",
            ),
            Warning::NoPermission { sensor } => (
                format!("this user may not read {sensor}"),
                "run as root, or have root grant access, for RAPL with \
                 `chmod a+r /sys/class/powercap/intel-rapl:*/energy_uj`",
            ),
            Warning::Unreadable { sensor, cause } => {
                (format!("{sensor} cannot be read ({cause})"), "check its driver")
            }
            Warning::WindowTooShort { window_s, needed_s } => (
                format!(
                    "the window of {window_s:.3} s is too short for this sensor, which needs \
                     {needed_s:.2} s, so no energy counter was used"
                ),
                "repeat the work for that long",
            ),
            Warning::FewSamples { count } => (
                format!("so few samples ({count}) miss whatever happened between them"),
                "record for longer, or more often",
            ),
            Warning::DeadCounter { still_s } => (
                format!("the energy counter is dead: it stood still for {still_s:.1} s"),
                "polled power stands in where there is any; else try another driver or host",
            ),
            Warning::Wrapped { times } => (
                format!("the energy counter wrapped around ({times}×), and was unwrapped"),
                "the figure holds, but do not subtract this counter's raw values",
            ),
            Warning::CounterReset { times } => (
                format!(
                    "the energy counter wrapped or was reset ({times}×) at an unknown value, so \
                     those steps were taken at the mean power"
                ),
                "measure again if the power varied much",
            ),
            Warning::AboveLimit { method, power_w, limit_w } => (
                format!(
                    "the {method} gave {power_w:.0} W, above the power limit of {limit_w:.0} W, \
                     which was refused"
                ),
                "measure for longer, and if it recurs distrust this sensor",
            ),
            Warning::MethodsDisagree { counter_w, polled_w } => (
                format!(
                    "the energy counter ({counter_w:.1} W, which was used) and the polled power \
                     ({polled_w:.1} W) disagree"
                ),
                "measure a steady load for longer, since polling misses short bursts",
            ),
            Warning::CounterTooLow { counter_w, polled_w } => (
                format!(
                    "the energy counter ({counter_w:.1} W) is far below the polled power \
                     ({polled_w:.1} W, which was used)"
                ),
                "some counters lose energy when they are read often, so stop other monitors",
            ),
            Warning::Suspended { suspended, samples } => (
                format!(
                    "the driver had switched it off in {suspended} of {samples} samples, which \
                     count as 0 W"
                ),
                "to measure it idling too, write `on` to its device's file power/control",
            ),
            Warning::NotAdded { beside } => (
                format!("not added to the total, which has {beside}"),
                "read such figures on their own, since domains overlap",
            ),
            Warning::LeftOut => {
                ("no figure, so the total lacks it".into(), "go by the figure of each device")
            }
            Warning::DeviceIdle => (
                "never under load, so this is idle power".into(),
                "if the work was meant for this device, check that it did not run elsewhere, as \
                 on the host",
            ),
            Warning::PartlyIdle { loaded, samples } => (
                format!("only {loaded} of {samples} samples were under load"),
                "take the power under load for the work's own, and not the mean",
            ),
            Warning::LoadUnknown => (
                "no utilization was recorded, so the power under load is unknown".into(),
                "log utilization.gpu with nvidia-smi, --usage with amd-smi, metric 0 with xpu-smi, \
                 or Busy% with turbostat",
            ),
            Warning::OtherLoad { cores } => (
                format!("other work kept {cores:.1} cores busy, and its power is in the figure"),
                "run again when nothing else uses this machine",
            ),
            Warning::NoTime => (
                "the log spans no time, so power gives no energy, and energy no power".into(),
                "record several rows with a timestamp column, which turbostat has with --enable \
                 Time_Of_Day_Seconds; give `perf stat -x` the event duration_time",
            ),
            Warning::Gap { paused_s } => (
                format!("the recording paused for {paused_s:.1} s, which the energy leaves out"),
                "keep one log for each run",
            ),
            Warning::OutOfOrder { line } => (
                format!("the time goes back at line {line}, so the rows were sorted"),
                "if the clock was set back, split the log there",
            ),
            Warning::SkippedRows { count, first_line } => (
                format!(
                    "rows that are cut short, or lack their power or their device, were skipped \
                     ({count}, the first at line {first_line})"
                ),
                "look at that line",
            ),
            Warning::NoHeader => (
                "the log has no header, so the column in W was taken for the power, and the first \
                 in % for the GPU's utilization"
                    .into(),
                "if that is wrong, put the names of --query-gpu on its first line",
            ),
            Warning::UnnamedDevices { count } => (
                format!("the rows come in bursts, which were taken for {count} GPUs"),
                "add `index` to --query-gpu to be sure",
            ),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fault, advice) = self.words();
        write!(f, "{fault}; {advice}")
    }
}
