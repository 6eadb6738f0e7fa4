//! Checks the results of a call against the DNF, which it evaluates where they are sampled.
//!
//! The oracle uses neither the ONF nor a compiler. Most code must give the DNF's `bits`, and the
//! rest must be as near to f64 as `noise` in every rounding would leave it.

mod arithmetic;
mod bits;
mod elements;
mod lazy;
mod memo;
mod noise;
mod pages;
mod sample;
mod terms;
mod verdict;
mod whole;

pub use elements::Elements;
pub use verdict::{Doubt, Mismatch, Verdict};

use crate::dnf::{ArrayId, Dnf, Role};
use crate::dtype::DType;
use crate::eval::subscripts;
use arithmetic::Arithmetic;
use bits::Bits;
use lazy::Lazy;
use noise::{Noise, Trials};
use verdict::Norms;

/// A result is verified only if all that passes is within this fraction of its f64 evaluation, or
/// within so many ulps of a matrix unit's factors if that is more.
const SHARPNESS: (f64, f64) = (0.01, 8.0);
/// The work for all but the first page of each result: about a quarter of a second.
const SAMPLE_WORK: u64 = 250_000_000;
/// Where the first page is dear, the others get this many times its work...
const DEAR_SAMPLE_PAGES: u64 = 8;
/// ...up to about a second.
const DEAR_SAMPLE_WORK: u64 = 1_000_000_000;
/// The work after which the first page of a result is given up: ten seconds or more.
const FIRST_PAGE_WORK: u64 = 10_000_000_000;
/// More work for each element of the inputs, so that a kernel that streams them is always checked.
const WORK_PER_INPUT: u64 = 512;
/// The work of finding a page in a large result, and of judging an element.
const JUDGING_WORK: (u64, u64) = (400, 60);

/// How far code may depart from the DNF's operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Latitude {
    /// Not at all: it gives the DNF's bits.
    #[default]
    Bits,
    /// It may fuse, reorder and approximate operations in the compute type.
    Rounding,
    /// It may also take sums of products on a matrix unit, whose factors are of this type.
    Matrix(DType),
}

/// The most memory that a check of `dnf` takes.
pub fn bytes(dnf: &Dnf) -> u128 {
    memo::bytes(dnf, size_of::<Trials>())
}

/// Checks one call: all elements of a small problem, and a sample by `seed` of a large one.
///
/// `inputs` has the input and inout arrays as they were before the call, and `results` has the
/// inout and output arrays after it, each in the order of [`Dnf::arrays`].
///
/// # Panics
///
/// If the number, the types or the lengths of the arguments are not the kernel's.
pub fn verify(
    dnf: &Dnf,
    latitude: Latitude,
    inputs: &[Elements<'_>],
    results: &[Elements<'_>],
    integers: &[i64],
    seed: u64,
) -> Verdict {
    matched(dnf, Role::Input, inputs);
    let (results, mut dnf) = (matched(dnf, Role::Output, results), dnf.clone());
    if dnf.has_updates()
        || dnf.leaves_a_result()
        || !dnf.loads().is_empty()
        || dnf.arrays.iter().any(|array| !array.declared.is_float())
        || dnf.stages.iter().any(|stage| stage.exprs().any(|expr| expr.any(&crate::Expr::is_typed)))
    {
        return whole::verify(&dnf, latitude, inputs, &results, integers);
    }
    let verdict = Verdict { latitude, ..Verdict::default() };
    let factors = match latitude {
        Latitude::Bits => {
            let lazy = Lazy::new(Bits(dnf.compute), &dnf, inputs, &results, integers);
            return sampled(lazy, &dnf, &results, seed, verdict);
        }
        Latitude::Rounding => None,
        Latitude::Matrix(dtype) => {
            for fold in dnf.stages.iter_mut().flat_map(|stage| &mut stage.fold) {
                fold.loosen(&dnf.vars);
            }
            Some(dtype)
        }
    };
    let lazy = Lazy::new(Noise::new(dnf.compute, factors, seed), &dnf, inputs, &results, integers);
    sampled(lazy, &dnf, &results, seed, verdict)
}

/// Judges pages of each result until its work is spent.
fn sampled<A: Arithmetic>(
    mut lazy: Lazy<A>,
    dnf: &Dnf,
    results: &[(ArrayId, Elements)],
    seed: u64,
    mut verdict: Verdict,
) -> Verdict {
    let given = dnf.arrays.iter().filter(|array| matches!(array.role, Role::Input | Role::InOut));
    let streamed: u64 = given.map(|array| array.elements() as u64).sum();
    let patience = streamed.saturating_mul(WORK_PER_INPUT).saturating_add(FIRST_PAGE_WORK);
    for (id, stored) in results.iter().filter(|(id, _)| dnf[*id].elements() > 0) {
        let (array, paging) = (&dnf[*id], lazy.pagings[id.0 as usize]);
        let (grid, mut norms) = (paging.grid(&array.shape), Norms::default());
        let stride: i64 = array.shape.iter().skip(paging.dimension + 1).product();
        let (before, start) = (verdict.checked, lazy.work);
        verdict.elements += array.elements() as u64;
        lazy.limit = lazy.work.saturating_add(patience);
        for number in sample::offsets(&grid, seed) {
            let mut first = subscripts(number, &grid);
            first.get_mut(paging.dimension).into_iter().for_each(|at| *at *= paging.lanes);
            let Ok(page) = lazy.page(*id, &first) else { break };
            if verdict.checked == before {
                let wanted = (lazy.work - start).saturating_mul(DEAR_SAMPLE_PAGES);
                let [least, most] =
                    [SAMPLE_WORK, DEAR_SAMPLE_WORK].map(|w| w / results.len() as u64);
                lazy.limit = lazy.work + wanted.clamp(least, most);
            }
            lazy.work += JUDGING_WORK.0 + JUDGING_WORK.1 * page.len() as u64;
            let origin = first.iter().zip(&array.shape).fold(0, |sum, (at, n)| sum * n + at);
            for (number, offset) in page.into_iter().zip((origin..).step_by(stride as usize)) {
                let found = stored.get(offset as usize);
                let judged = lazy.arithmetic.judge(number, array.dtype, found);
                let element = (&*array.name, || subscripts(offset, &array.shape));
                verdict.record(element, found, judged, &mut norms);
            }
        }
        match verdict.checked == before {
            true => verdict.doubts.push(Doubt::Dear(array.name.clone())),
            false => verdict.conclude(&array.name, &norms),
        }
    }
    verdict.doubts.extend((verdict.elements == 0).then_some(Doubt::Empty));
    verdict
}

/// Pairs `given` with the arrays that are inout or have `role`.
fn matched<'a>(dnf: &Dnf, role: Role, given: &[Elements<'a>]) -> Vec<(ArrayId, Elements<'a>)> {
    let all = (0..dnf.arrays.len() as u32).map(ArrayId);
    let ids = all.filter(|id| [role, Role::InOut].contains(&dnf[*id].role));
    let wanted = ids.clone().map(|id| (dnf[id].dtype, dnf[id].elements()));
    assert!(wanted.eq(given.iter().map(|e| e.layout())), "the arrays do not fit {}", dnf.name);
    ids.zip(given.iter().copied()).collect()
}
