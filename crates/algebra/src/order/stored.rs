//! The chunks that the shares of a plan from rhocast 0.1.0 deliver.
//!
//! Such a plan holds a hash of a DNF with these chunks, and its finished shares have one value for
//! each. They only say where the shares meet: [`super::bound`] orders whatever is computed.

use super::{Chunks, Kind, LINE_STEPS, length};
use crate::dnf::Dnf;

/// Gives each fold one level of chunks, of its outermost axis, and no runs.
pub fn of_first_plans(dnf: &mut Dnf) {
    for stage in &mut dnf.stages {
        let Some(fold) = &mut stage.fold else { continue };
        let results = dnf.arrays[stage.out.0 as usize].elements();
        let mut lengths = fold.axes.iter().map(|axis| length(axis, &dnf.vars));
        let outermost = lengths.next().unwrap_or(0);
        let inner = lengths.fold(1, i64::saturating_mul);
        let each = outermost.saturating_mul(inner) / 64;
        let (terms, fewest) = match fold.order.kind {
            Kind::Pinned | Kind::Ragged => continue,
            Kind::Reusing => ((each >= results).then_some(each.max(2048)), 1),
            Kind::Streaming => (Some(256 * fold.order.strands), 1),
            Kind::Crosswise => (Some(256 * fold.order.strands), LINE_STEPS),
        };
        let steps = terms.map(|terms| (terms / inner.max(1)).max(fewest));
        let chunks = steps.filter(|steps| outermost > *steps);
        fold.order.runs.clear();
        fold.order.chunks = Vec::from_iter(chunks.map(|n| Chunks { steps: vec![n], strands: 1 }));
    }
}
