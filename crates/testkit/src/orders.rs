//! Orders with short runs and small chunks, so that small kernels have what long folds have.

use fastrand::Rng;
use rhocast_algebra::Dnf;
use rhocast_algebra::dnf::{Chunks, Kind, Run};

/// For one seed in three, gives each fold that is not pinned runs and chunks at random.
pub fn shorten(dnf: &mut Dnf, seed: u64) {
    let (mut rng, vars) = (Rng::with_seed(seed), &dnf.vars);
    let folds = dnf.stages.iter_mut().flat_map(|stage| &mut stage.fold);
    for fold in folds.filter(|fold| seed % 3 == 2 && !fold.order.is_pinned()) {
        fold.order.runs.clear();
        for _ in 0..[1, 1, 2, 3][rng.usize(..4)] * usize::from(fold.order.strands == 1) {
            let finer = fold.order.runs.last().copied();
            let axis = rng.usize(..finer.map_or(fold.axes.len(), |run| run.axis + 1));
            let steps = [1, 2, 3, 4, 8, 16, 24][rng.usize(..if finer.is_some() { 3 } else { 7 })];
            let origin = vars[fold.axes[axis].var].min - [0, 0, 0, 5][rng.usize(..4)];
            let coarser = finer
                .filter(|run| run.axis == axis)
                .map(|run| Run { steps: run.steps * steps, ..run });
            fold.order.runs.push(coarser.unwrap_or(Run { axis, steps, origin }));
        }
        fold.order.chunks.clear();
        if fold.order.kind == Kind::Ragged {
            continue;
        }
        let (mut axes, mut strands) = (fold.axes.len(), fold.order.strands);
        for _ in 0..[0, 0, 1, 1, 2, 3][rng.usize(..6)] {
            let mut steps: Vec<i64> =
                (0..rng.usize(1..=axes)).map(|_| [1, 2, 5, 12][rng.usize(..4)]).collect();
            steps.get_mut(axes - 1).into_iter().for_each(|last| *last *= strands);
            (axes, strands) = (steps.len(), [1, 1, 4, 8][rng.usize(..4)]);
            fold.order.chunks.push(Chunks { steps, strands });
        }
    }
}
