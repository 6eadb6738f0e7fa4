//! The record of decisions that `explain` shows.

/// One decision of a derivation.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Reason {
    /// The stage or the stages that it concerns.
    pub subject: String,
    /// The rule that made it.
    pub rule: &'static str,
    /// What was decided, with the numbers that appear in the ONF.
    pub decision: String,
    /// The facts and machine fields behind it.
    pub because: String,
}

#[derive(Default)]
pub(crate) struct Reasons(Vec<Reason>);

impl Reasons {
    pub fn add(
        &mut self,
        subject: &str,
        rule: &'static str,
        decision: impl Into<String>,
        because: impl Into<String>,
    ) {
        let reason = Reason {
            subject: subject.into(),
            rule,
            decision: decision.into(),
            because: because.into(),
        };
        self.0.push(reason);
    }

    pub fn into_vec(self) -> Vec<Reason> {
        self.0
    }
}

/// A number of bytes as people read it.
pub(crate) fn bytes(count: i64) -> String {
    let (unit, name) = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|(unit, _)| count >= *unit)
        .unwrap_or((1, "B"));
    format!("{} {name}", (count as f64 / unit as f64 * 10.0).round() / 10.0)
}
