//! What a user can do about a kernel that costs far more than necessary.

use serde::Serialize;

use crate::{Derivation, Realization, text};

/// A kernel is far off if it takes this many times the roofline's time.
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
    /// On a CPU, the lower bound and the roofline's time, as [`crate::Prediction`] defines them.
    pub(super) fn least_and_roofline_s(&self) -> Option<(f64, f64)> {
        self.form().cpu()?;
        let (shape, ceilings) = (self.machine().0.shape(), &self.cost().model.ceilings);
        let least = self.dnf().least(&self.integer_values(), shape.caches[0].line);
        let held = |cache: &rhocast_machine::Cache| match self.options().cold {
            true => 0.0,
            false => (cache.size * (self.threads() as i64 / cache.shared_by).max(1)) as f64,
        };
        let computing_s = |slots: f64| 2.0 * slots / ceilings.peak;

        let mut beyond = least.overlapping_bytes;
        let moving_s = shape.caches.iter().zip(&ceilings.bandwidths).map(|(cache, rate)| {
            beyond -= held(cache);
            beyond / rate
        });
        let slots = least.multiplies.max(least.varying / ceilings.with_adders);
        let least_s = moving_s.fold(computing_s(slots), f64::max);

        let overflown = shape.caches.iter().take_while(|cache| least.bytes > held(cache)).count();
        let rate = ceilings.bandwidths.get(overflown.saturating_sub(1));
        Some((least_s, computing_s(least.slots).max(rate.map_or(0.0, |rate| least.bytes / rate))))
    }

    pub(super) fn advice(&self, roofline_s: Option<f64>) -> Vec<Advice> {
        let respelled = self.instance().dnf.cheaper_spellings().into_iter().map(|it| Advice {
            message: format!(
                "`{}` does about {:.0} times the necessary work: {}. This spelling is cheaper, and rounds differently:",
                it.array, it.saving, it.why
            ),
            stage: it.array,
            spelling: it.lines,
        });
        respelled.chain(roofline_s.and_then(|roofline_s| self.far_off(roofline_s))).collect()
    }

    fn far_off(&self, roofline_s: f64) -> Option<Advice> {
        let model = &self.cost().model;
        let busy_s = model.time_s - model.overhead_s;
        let is_far = roofline_s > 0.0 && busy_s > (FAR_OFF * roofline_s).max(LEAST_SECONDS);
        (is_far && self.options().realization == Realization::Derived).then_some(())?;
        let part = model.parts.iter().max_by(|a, b| a.time_s.total_cmp(&b.time_s))?;
        let costly = self
            .reasons()
            .iter()
            .filter(|it| it.subject == part.title && matches!(it.rule, "gather" | "narrow"));
        let causes: String =
            costly.map(|it| format!(" There {}, because {}.", it.decision, it.because)).collect();
        let message = format!(
            "This is predicted to take {:.1} times the roofline's {}. `{}` takes {:.0}% of the time, and is bound by {}.{causes}",
            model.time_s / roofline_s,
            text::seconds(roofline_s),
            part.title,
            100.0 * part.time_s / model.time_s,
            part.bound,
        );
        Some(Advice { stage: part.title.clone(), message, spelling: Vec::new() })
    }
}
