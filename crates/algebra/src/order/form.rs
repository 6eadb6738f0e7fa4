//! What an order is.

use std::fmt;

use super::terms;
use crate::dnf::{Fold, FoldAxis};
use crate::index::{Index, Var, Vars};

/// A matrix unit rounds once for 16 terms, so a chain of these errs by half an ulp of f16 at most.
const MATRIX_TERMS: i64 = 1 << 17;

/// The order of a fold. It depends on the kernel and its sizes, and never on a machine.
///
/// The terms are cut into *chunks*, which are folded apart and may go to different workers. Within
/// a chunk, a term falls in *strand* `(innermost axis − its start) mod strands`. A strand is a left
/// fold from the identity, and strands join by halving: `strand[s] = op(strand[s + half], strand[s])`.
/// A lone strand may be cut into *runs*: each is a left fold from the identity, and so is their
/// join, `total = op(run, total)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// What decides the rest.
    pub kind: Kind,
    /// A power of two.
    pub strands: i64,
    /// Only a fold with one strand has runs. The first level cuts the terms, and a run of each
    /// further one is whole runs of the level before it.
    pub runs: Vec<Run>,
    /// The first level cuts the terms, and each further one cuts the join of the level before it.
    pub chunks: Vec<Chunks>,
}

/// How a fold reads its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// However it does, the kernel's text asks for one left fold.
    Pinned,
    /// It reads each element of its largest operand many times.
    Reusing,
    /// It reads each only a few times.
    Streaming,
    /// It streams, and some operand lies along its outermost axis, across the strands.
    Crosswise,
    /// Its rows start where the data says. It has no chunks, and its runs count from a row's start.
    Ragged,
}

/// The terms of a run have one value of each axis outside `axis`, and one of `(axis − origin) / steps`.
///
/// Results whose ranges differ thus end their runs together, and can share a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// A position among the fold's axes.
    pub axis: usize,
    /// The steps of that axis.
    pub steps: i64,
    /// A value at which a run starts. If chunks cut the axis, their starts take its place.
    pub origin: i64,
}

/// One level of chunks. Their join is a fold over their numbers along the axes that are cut, in
/// which a chunk with no terms counts as the identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunks {
    /// The steps of each of the leading axes, from its start. Along the strands they are a multiple
    /// of those. A chunk has all steps of the other axes.
    pub steps: Vec<i64>,
    /// The strands of the join.
    pub strands: i64,
}

impl Order {
    /// One left fold.
    pub const SERIAL: Order =
        Order { kind: Kind::Streaming, strands: 1, runs: Vec::new(), chunks: Vec::new() };
    /// The same, by the kernel's text.
    pub const PINNED: Order =
        Order { kind: Kind::Pinned, strands: 1, runs: Vec::new(), chunks: Vec::new() };

    /// Whether the kernel's text fixed it.
    pub fn is_pinned(&self) -> bool {
        self.kind == Kind::Pinned
    }
}

impl Run {
    /// The half-open range of the numbers of the runs that hold `start..stop`.
    pub fn numbers(&self, start: &Index, stop: &Index) -> (Index, Index) {
        let [start, stop] = [start, stop].map(|end| end.clone() - self.origin);
        (start.div_floor(self.steps), stop.div_ceil(self.steps))
    }

    /// The part of `start..stop` that lies in the run with this number.
    pub fn part(&self, number: &Index, start: Index, stop: Index) -> (Index, Index) {
        let first = number.clone() * self.steps + self.origin;
        (start.greater(&first), stop.lesser(first + self.steps))
    }

    /// `axes`, with only that part of the first.
    pub fn narrow(&self, number: &Index, axes: &[FoldAxis], vars: &Vars) -> Vec<FoldAxis> {
        let FoldAxis { var, start, stop } = axes[0].clone();
        let (start, stop) = self.part(number, start, stop);
        [&[FoldAxis { var, start: start.simplify(vars), stop: stop.simplify(vars) }], &axes[1..]]
            .concat()
    }
}

impl<R> Fold<R> {
    /// Each level of its runs, with the variable that it cuts.
    pub fn runs(&self) -> impl DoubleEndedIterator<Item = (Var, Run)> {
        self.order.runs.iter().map(|run| (self.axes[run.axis].var, *run))
    }

    /// Keeps only the runs that a matrix unit needs. Its factors have 16 bits, and err by more than
    /// any but a very long chain.
    pub fn loosen(&mut self, vars: &Vars) {
        let kept = self.order.runs.pop().filter(|_| terms(self, vars) > MATRIX_TERMS);
        self.order.runs = Vec::from_iter(kept);
    }
}

/// Such as `32 strands, chunks of 1×512, joined by 32 strands in 1×128, then by 8 strands`.
impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sides = |steps: &[i64]| Vec::from_iter(steps.iter().map(i64::to_string)).join("×");
        let mut parts =
            Vec::from_iter((self.strands > 1).then(|| format!("{} strands", self.strands)));
        let runs =
            self.runs.iter().map(|run| sides(&[vec![1; run.axis], vec![run.steps]].concat()));
        let runs = Vec::from_iter(runs).join(" in ");
        parts.extend((!runs.is_empty()).then(|| format!("runs of {runs}")));
        parts.extend(self.chunks.first().map(|first| format!("chunks of {}", sides(&first.steps))));
        for (at, Chunks { strands, .. }) in self.chunks.iter().enumerate() {
            let by = (*strands > 1).then(|| format!(" by {strands} strands"));
            let next = self.chunks.get(at + 1).map(|next| format!(" in {}", sides(&next.steps)));
            let how: String = by.into_iter().chain(next).collect();
            let when = if at == 0 { "joined" } else { "then" };
            parts.extend((!how.is_empty()).then(|| format!("{when}{how}")));
        }
        match &parts[..] {
            [] if self.is_pinned() => f.write_str("serial, pinned"),
            [] => f.write_str("serial"),
            _ => f.write_str(&parts.join(", ")),
        }
    }
}
