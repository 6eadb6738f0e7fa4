//! Which kinds of vector instruction share ports, from the rates at which two kinds run together.

use rhocast_codegen::Unit;
use rhocast_machine::{PortKind, PortSets};

/// The instruction that stands for each kind. Logic comes first, since it has most ports.
pub(super) const KINDS: [(PortKind, Unit); 8] = [
    (PortKind::Logic, Unit::Logic),
    (PortKind::Fma, Unit::Fma),
    (PortKind::Add, Unit::Add),
    (PortKind::Max, Unit::Extreme),
    (PortKind::Shift, Unit::Shift),
    (PortKind::Shuffle, Unit::Shuffle),
    (PortKind::Permute, Unit::Permute),
    (PortKind::Compare, Unit::Compare),
];

/// The proportions in which two kinds are mixed. Each tells some sets apart that the others do not.
pub(super) const PROPORTIONS: [[u8; 2]; 3] = [[1, 1], [1, 2], [2, 1]];

/// Instructions in a cycle of two kinds, by their positions in [`KINDS`], in some proportion.
#[derive(Clone, Copy)]
pub(super) struct Mix {
    pub kinds: [usize; 2],
    pub counts: [u8; 2],
    pub rate: f64,
}

/// The rate of a mix: the ports of each kind, and those of both together, are each a bound.
fn rate([a, b]: [u16; 2], counts: [u8; 2]) -> f64 {
    let [m, n] = counts.map(f64::from);
    let cycles = |count: f64, set: u16| count / f64::from(set.count_ones());
    (m + n) / cycles(m, a).max(cycles(n, b)).max(cycles(m + n, a | b))
}

/// Gives each kind in turn as many ports as its rate `alone` says: those that best explain its mixes
/// with the kinds before it.
pub(super) fn sets(alone: &[f64], mixes: &[Mix]) -> PortSets {
    let count = |rate: f64| PortSets::to_start(rate).min(PortSets::MOST_PORTS);
    let rates = alone.iter().copied().chain(mixes.iter().map(|mix| mix.rate));
    let (all, mut found) = (count(rates.fold(0.0, f64::max)), Vec::new());
    for (kind, alone) in alone.iter().enumerate() {
        let misfit = |set: &u16| {
            let own = mixes.iter().filter(|mix| mix.kinds[1] == kind);
            own.map(|mix| (rate([found[mix.kinds[0]], *set], mix.counts) / mix.rate).ln().powi(2))
                .sum::<f64>()
        };
        let candidates = (1..1 << all).filter(|set: &u16| set.count_ones() == count(*alone));
        found.extend(candidates.min_by(|a, b| misfit(a).total_cmp(&misfit(b))));
    }
    let mut sets = PortSets::default();
    KINDS.iter().zip(found).for_each(|((kind, _), set)| sets.0[*kind as usize] = set);
    sets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sets_of_a_known_core_are_found_again_but_for_their_numbers() {
        // Four ports in pairs, three that are nested, and two of which one shuffles.
        for truth in
            [[15, 3, 12, 12, 6, 15, 6, 3], [7, 3, 6, 3, 3, 6, 4, 3], [3, 3, 3, 3, 1, 2, 2, 2u16]]
        {
            let pairs = || (0..truth.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
            let mix = |kinds: [usize; 2], counts| Mix {
                kinds,
                counts,
                rate: 0.95 * rate(kinds.map(|at| truth[at]), counts),
            };
            let mixes: Vec<Mix> =
                pairs().flat_map(|kinds| PROPORTIONS.map(|counts| mix(kinds, counts))).collect();
            let found = sets(&truth.map(|set| 0.95 * f64::from(set.count_ones())), &mixes);
            let found = KINDS.map(|(kind, _)| found.0[kind as usize]);
            for [a, b] in pairs() {
                assert_eq!(
                    (found[a] & found[b]).count_ones(),
                    (truth[a] & truth[b]).count_ones(),
                    "{found:?}"
                );
            }
        }
    }
}
