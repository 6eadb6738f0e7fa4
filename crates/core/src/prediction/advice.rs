//! What a user can do about a kernel that costs far more than necessary.

use serde::Serialize;

use crate::{Derivation, Realization, text};

/// A kernel is far off if it takes this many times its lower bound.
const FAR_OFF: f64 = 4.0;
/// A shorter call is mostly the cost of starting loops, and is left alone.
const LEAST_SECONDS: f64 = 20e-6;

/// A stage that costs more than necessary, and why.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The array that the stage defines, or the part of the code.
    pub stage: String,
    /// What is slow, in sentences.
    pub message: String,
    /// Statements to write instead, if there are any. They round differently.
    pub spelling: Vec<String>,
}

impl Derivation {
    /// The lower bound on a CPU: the needed arithmetic with all its ports busy, or the compulsory bytes
    /// that the caches up to some level cannot hold, at the rate of the next.
    pub(super) fn least_s(&self) -> Option<f64> {
        self.form().cpu()?;
        let (shape, ceilings) = (self.machine().0.shape(), &self.cost().model.ceilings);
        let least = self.dnf().least(&self.integer_values(), shape.caches[0].line);
        let mut beyond = least.bytes;
        let moving_s = shape.caches.iter().zip(&ceilings.bandwidths).map(|(cache, rate)| {
            if !self.options().cold {
                beyond -= (cache.size
                    * (self.threads() as u64).div_ceil(cache.shared_by as u64) as i64)
                    as f64;
            }
            beyond / rate
        });
        let slots = least.multiplies.max(least.slots / ceilings.with_adders);
        Some(moving_s.fold(2.0 * slots / ceilings.peak, f64::max))
    }

    pub(super) fn advice(&self, least_s: Option<f64>) -> Vec<Advice> {
        let respelled = self.instance().dnf.cheaper_spellings().into_iter().map(|it| Advice {
            message: format!(
                "`{}` does about {:.0} times the necessary work: {}. This spelling is cheaper, and rounds differently:",
                it.array, it.saving, it.why
            ),
            stage: it.array,
            spelling: it.lines,
        });
        respelled.chain(least_s.and_then(|least_s| self.far_off(least_s))).collect()
    }

    fn far_off(&self, least_s: f64) -> Option<Advice> {
        let model = &self.cost().model;
        let busy_s = model.time_s - model.overhead_s;
        let is_far = least_s > 0.0 && busy_s > (FAR_OFF * least_s).max(LEAST_SECONDS);
        (is_far && self.options().realization == Realization::Derived).then_some(())?;
        let part = model.parts.iter().max_by(|a, b| a.time_s.total_cmp(&b.time_s))?;
        let costly = self
            .reasons()
            .iter()
            .filter(|it| it.subject == part.title && matches!(it.rule, "gather" | "narrow"));
        let causes: String =
            costly.map(|it| format!(" There {}, because {}.", it.decision, it.because)).collect();
        let message = format!(
            "This is predicted to take {:.1} times its lower bound of {}. `{}` takes {:.0}% of the time, and is bound by {}.{causes}",
            model.time_s / least_s,
            text::seconds(least_s),
            part.title,
            100.0 * part.time_s / model.time_s,
            part.bound,
        );
        Some(Advice { stage: part.title.clone(), message, spelling: Vec::new() })
    }
}
