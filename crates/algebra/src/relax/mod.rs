//! What relaxed numerics add: laws that hold for real numbers, and change how a kernel rounds.
//!
//! A law rewrites one DNF as another, so its results are still defined to the bit. There is one, the
//! online softmax (Milakov and Gimelshein, 2018), in the form that lets blocks run in any order:
//!
//! Σₜ exp(sₜ − m)·wₜ = Σ_b exp(m_b − m) · Σ_{t ∈ b} exp(sₜ − m_b)·wₜ, where m_b = max_{t ∈ b} sₜ.

pub(crate) mod blocks;
mod scaling;
pub(crate) mod siblings;

use std::collections::BTreeSet;

use crate::dnf::{ArrayId, Dnf, FoldOp, Role, Stage};
use crate::dtype::DType;
use crate::expr::{Binary, Expr};
use crate::lower::finish;
use crate::order::length;
use blocks::Blocks;
pub use scaling::{against, drop_guards, scaling};
use siblings::{Family, Maximum};

/// Terms in a block. Its scores stay in L1, and joining it costs a thousandth of folding it.
const BLOCK_TERMS: i64 = 1024;
/// The blocks' results are stored, so they must be this many times smaller than what is streamed.
const SAVING: i64 = 16;
/// No more maxima than this are tried in one kernel, since each try copies the DNF.
const MOST_TRIES: usize = 64;

/// One use of the online-softmax law.
#[derive(Clone, Debug, PartialEq)]
pub struct Rescaling {
    /// The name of the maximum.
    pub maximum: String,
    /// The names of the sums that are rescaled.
    pub sums: Vec<String>,
    /// The name of the axis that is cut.
    pub axis: String,
    /// The number of blocks.
    pub blocks: i64,
    /// The terms in each but the last.
    pub terms: i64,
    /// The size of the blocks' results.
    pub stored_bytes: i64,
    /// The size of the kernel's largest input.
    pub input_bytes: i64,
}

/// Applies the online-softmax law wherever it saves memory, and says where that is.
pub fn relax(dnf: &mut Dnf) -> Vec<Rescaling> {
    if dnf.is_program() {
        return Vec::new();
    }
    let maxima = dnf.stages.iter().filter(|stage| long_maximum(dnf, stage).is_some());
    let names: Vec<String> = maxima.map(|stage| dnf[stage.out].name.clone()).collect();
    let apply = |name: &String| {
        let stage = dnf.stages.iter().find(|stage| dnf[stage.out].name == *name)?;
        let family = Family::of(dnf, long_maximum(dnf, stage)?)?;
        let rescaling = account(dnf, &family);
        (rescaling.stored_bytes <= rescaling.input_bytes / SAVING).then_some(())?;
        *dnf = rewritten(dnf, &family)?;
        Some(rescaling)
    };
    names.iter().take(MOST_TRIES).filter_map(apply).collect()
}

/// The type to which a matrix unit may round the factors of a sum of products: f16 or bf16, if such sums are made
/// from arrays of only one of these, and no product of two temporaries is made from wider arrays alone.
pub fn operand_type(dnf: &Dnf) -> Option<DType> {
    let is_narrow = |dtype: &DType| dtype.bytes() == 2;
    let mut made_from = Vec::from_iter(
        dnf.arrays.iter().map(|it| BTreeSet::from_iter(Some(it.dtype).filter(is_narrow))),
    );
    let mut multiplied = BTreeSet::new();
    for stage in &dnf.stages {
        let sources = |expr: &Expr<_>| -> BTreeSet<DType> {
            expr.reads()
                .into_iter()
                .flat_map(|read: &crate::dnf::Read| made_from[read.array.0 as usize].clone())
                .collect()
        };
        let term =
            stage.fold.iter().filter(|fold| fold.op == FoldOp::Sum).map(|fold| fold.term()).next();
        if let Some(term @ Expr::Binary(Binary::Mul | Binary::Div, _)) = &term {
            let lacks_an_axis = |read: &&crate::dnf::Read| {
                stage.axes.iter().any(|axis| read.subscripts.iter().all(|it| !it.uses(*axis)))
            };
            let is_computed = term
                .reads()
                .iter()
                .all(|read| lacks_an_axis(read) && !dnf[read.array].role.is_visible());
            (!is_computed || !sources(term).is_empty()).then_some(())?;
            multiplied.extend(sources(term));
        } else if let Some(Expr::Binary(Binary::Add | Binary::Sub, x)) = &term
            && matches!(x[1], Expr::Binary(Binary::Mul, _))
        {
            multiplied.extend(sources(&x[1]));
        }
        let all: BTreeSet<DType> = stage.exprs().flat_map(sources).collect();
        if !dnf[stage.out].role.is_visible() {
            made_from[stage.out.0 as usize].extend(all);
        }
    }
    multiplied.pop_first().filter(|_| multiplied.is_empty() && dnf.compute == DType::F32)
}

/// The stage as a maximum, if its range can span two blocks and is no sliver of all the blocks.
fn long_maximum<'a>(dnf: &Dnf, stage: &'a Stage) -> Option<Maximum<'a>> {
    let maximum = Maximum::of(stage)?;
    let (var, longest) = (&dnf.vars[maximum.axis.var], length(maximum.axis, &dnf.vars));
    let long = longest >= 2 * BLOCK_TERMS && longest / SAVING > var.max / BLOCK_TERMS;
    (long && var.min >= 0).then_some(maximum)
}

fn block_count(dnf: &Dnf, family: &Family) -> i64 {
    dnf.vars[family.maximum.axis.var].max / BLOCK_TERMS + 1
}

fn account(dnf: &Dnf, family: &Family) -> Rescaling {
    let blocks = block_count(dnf, family);
    let sums = || family.sums.iter().map(|sum| &dnf[sum.stage.out]);
    let maximum = &dnf[family.maximum.stage.out];
    let each = sums().chain([maximum]).fold(0i64, |n, array| n.saturating_add(array.elements()));
    let inputs = dnf.arrays.iter().filter(|array| array.role == Role::Input);
    Rescaling {
        maximum: maximum.name.clone(),
        sums: sums().map(|array| array.name.clone()).collect(),
        axis: dnf.vars[family.maximum.axis.var].name.clone(),
        blocks,
        terms: BLOCK_TERMS,
        stored_bytes: each.saturating_mul(blocks).saturating_mul(dnf.compute.bytes()),
        input_bytes: inputs.map(|a| a.bytes()).max().unwrap_or(0),
    }
}

/// The kernel with this family in blocks, unless its scores or exponentials have other readers,
/// for which they would be computed twice.
fn rewritten(dnf: &Dnf, family: &Family) -> Option<Dnf> {
    let attempt = |whole: BTreeSet<ArrayId>| {
        let (draft, cut) = Blocks::rewrite(dnf, family, block_count(dnf, family), whole)?;
        let result = finish(draft);
        let survives = |id: &ArrayId| result.arrays.iter().any(|array| array.name == dnf[*id].name);
        let twice: BTreeSet<_> = cut.union(&family.expanded).copied().filter(survives).collect();
        Some((result, twice))
    };
    let (result, twice) = attempt(BTreeSet::new())?;
    if twice.is_empty() {
        return Some(result);
    }
    // What the scores are made from may be shared, and then stays whole.
    let scores = family.maximum.score.reads();
    scores.iter().all(|read| !twice.contains(&read.array)).then_some(())?;
    attempt(twice).filter(|(_, twice)| twice.is_empty()).map(|(result, _)| result)
}
