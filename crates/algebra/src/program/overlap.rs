//! Whether an update may write what a read needs.

use crate::dnf::{Dnf, Read, Stage};
use crate::index::{Index, Vars, by_position};
use crate::prove::{Fact, Prover};

impl Dnf {
    /// Whether some element that `writer` stores may be one that `read` of `reader` takes, in the same
    /// step of the loops around the writer.
    pub fn may_overlap(&self, writer: &Stage, reader: &Stage, read: &Read) -> bool {
        let ranges = |stage: &Stage| -> Vec<Index> {
            let lengths = stage.update.iter().flat_map(|it| &it.lengths);
            stage.axes.iter().zip(lengths).map(|(var, length)| length.clone() - 1 - *var).collect()
        };
        let loops = self.nest(writer).into_iter().map(|id| &self[id].axis);
        let bounds = loops
            .chain(reader.fold.iter().flat_map(|fold| &fold.axes))
            .flat_map(|axis| axis.within(&axis.var.into()));
        let (known, lengths) = (Vec::from_iter(bounds.chain(ranges(reader))), ranges(writer));
        let written = writer.target().subscripts;

        // The proofs get a table of only the variables that they need, which costs far less than a
        // copy of the kernel's. The writer gets axes of its own in it, since it may be the reader too.
        let all = [&known, &lengths, &written, &read.subscripts].into_iter().flatten();
        let mut used = Vec::from_iter(all.flat_map(Index::vars));
        used.sort();
        used.dedup();
        let mut vars = Vars::default();
        let mut add = |min, max| Index::from(vars.add("", min, max));
        let copies =
            Vec::from_iter(used.iter().map(|it| add(self.vars[*it].min, self.vars[*it].max)));
        let twins = Vec::from_iter(writer.axes.iter().map(|it| add(0, self.vars[*it].max)));
        let (copy, twin) = (by_position(&used, &copies), by_position(&writer.axes, &twins));
        let of_writer = |index: &Index| index.substitute(&|var| twin(var).or_else(|| copy(var)));

        let known = known.iter().map(|it| it.substitute(&copy));
        let facts: Vec<Fact> =
            known.chain(lengths.iter().map(of_writer)).map(|it| vec![it]).collect();
        let prover = Prover::new();
        let is_apart = |(written, taken): (&Index, &Index)| {
            let gap = of_writer(written) - taken.substitute(&copy);
            [gap.clone() - 1, -gap - 1].iter().any(|claim| prover.proves(claim, &facts, &vars))
        };
        !written.iter().zip(&read.subscripts).any(is_apart)
    }
}
