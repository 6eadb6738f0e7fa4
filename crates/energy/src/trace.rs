//! What a sensor or a log says, before any of it is believed.

/// The utilization from which a GPU is under load. An idle one shows a few per cent now and then.
pub(crate) const GPU_LOADED: f64 = 0.10;
/// Seconds between two updates of a GPU's sensor: NVML's, and assumed of the others.
pub(crate) const GPU_PERIOD_S: f64 = 0.1;
/// Seconds between two updates of a RAPL counter.
const RAPL_PERIOD_S: f64 = 1e-3;
/// The busy cores from which a processor is under load.
const CORES_LOADED: f64 = 0.5;
/// What the total has, for the domains that overlap it.
pub(crate) const PACKAGES: &str = "the processor's packages";
/// A step of a log is a pause if it is so many times the usual one, and longer than so many seconds.
const PAUSE: (f64, f64) = (10.0, 2.0);
/// A window holds this many updates, so that the one which it cuts is 5% of it.
pub(crate) const UPDATES: f64 = 20.0;

/// Something whose power is told apart: a package, a GPU, or a part of one.
#[derive(Clone, Debug)]
pub(crate) struct Domain {
    pub name: String,
    /// The domain that stands for it in a total.
    pub beside: Option<String>,
    /// The least time between two updates of its sensor.
    pub period_s: f64,
    /// The time over which its polled power may be a mean, and so lag behind.
    pub smoothing_s: f64,
    /// Where its counter wraps around.
    pub range_j: Option<f64>,
    /// Its sustained power limit.
    pub sustained_w: Option<f64>,
    /// Its highest power limit, which may hold only for a burst.
    pub limit_w: Option<f64>,
    /// The [`Sample::load`] from which it is under load.
    pub loaded: f64,
}

impl Domain {
    pub fn gpu(name: String, limit_w: Option<f64>) -> Domain {
        let limit_w = limit_w.filter(|watts| *watts > 0.0);
        Domain {
            name,
            beside: None,
            period_s: GPU_PERIOD_S,
            smoothing_s: 0.0,
            range_j: None,
            sustained_w: limit_w,
            limit_w,
            loaded: GPU_LOADED,
        }
    }

    /// A package of a processor, or another of RAPL's zones.
    pub fn rapl(name: String, is_package: bool) -> Domain {
        Domain {
            beside: (!is_package).then(|| PACKAGES.into()),
            period_s: RAPL_PERIOD_S,
            loaded: CORES_LOADED,
            ..Domain::gpu(name, None)
        }
    }
}

/// One look at a domain.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample {
    pub time_s: Option<f64>,
    pub counter_j: Option<f64>,
    pub power_w: Option<f64>,
    /// A GPU's utilization as a fraction, or the number of busy cores.
    pub load: Option<f64>,
    /// Whether the driver had switched the device off, so that its sensor did not answer.
    pub is_suspended: bool,
}

/// The samples of a domain, in the order of time.
#[derive(Clone, Debug)]
pub(crate) struct Trace {
    pub domain: Domain,
    pub samples: Vec<Sample>,
    /// Whether it is from a log, whose recording may have stopped and gone on later.
    pub recorded: bool,
}

pub(crate) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The lower of two middle values.
pub(crate) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len().checked_sub(1)? / 2).copied()
}

/// The longest step of a log that is no pause.
pub(crate) fn longest_step_s(usual_s: f64) -> f64 {
    (PAUSE.0 * usual_s).max(PAUSE.1)
}
