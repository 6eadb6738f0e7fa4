//! Whether an update may write what a read needs.

use crate::dnf::{Dnf, Read, Stage};
use crate::index::{Index, by_position};
use crate::prove::{Fact, Prover};

impl Dnf {
    /// Whether some element that `writer` stores may be one that `read` of `reader` takes, in the same
    /// step of the loops around the writer.
    pub fn may_overlap(&self, writer: &Stage, reader: &Stage, read: &Read) -> bool {
        let ranges = |stage: &Stage| -> Vec<Index> {
            let lengths = stage.update.iter().flat_map(|it| &it.lengths);
            stage.axes.iter().zip(lengths).map(|(var, length)| length.clone() - 1 - *var).collect()
        };
        // The writer gets variables of its own, since it may be the reader too.
        let mut vars = self.vars.clone();
        let twins: Vec<Index> =
            writer.axes.iter().map(|var| vars.add("", 0, self.vars[*var].max).into()).collect();
        let twin = |index: &Index| index.substitute(&by_position(&writer.axes, &twins));
        let loops = self.nest(writer).into_iter().map(|id| &self[id].axis);
        let bounds = loops
            .chain(reader.fold.iter().flat_map(|fold| &fold.axes))
            .flat_map(|axis| axis.within(&axis.var.into()));
        let facts: Vec<Fact> = bounds
            .chain(ranges(reader))
            .chain(ranges(writer).iter().map(twin))
            .map(|it| vec![it])
            .collect();
        let prover = Prover::new();
        let is_apart = |(written, taken): (&Index, &Index)| {
            let gap = twin(written) - taken;
            [gap.clone() - 1, -gap - 1].iter().any(|claim| prover.proves(claim, &facts, &vars))
        };
        !writer.target().subscripts.iter().zip(&read.subscripts).any(is_apart)
    }
}
