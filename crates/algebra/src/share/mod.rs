//! Shares of a kernel: DNFs that each compute one stretch of an axis, and need nothing of one another.
//!
//! A share of a free axis computes part of each result, from the part of each input that it reads
//! (`narrow`). A share of a fold's axis computes partial results, and one more DNF joins them
//! (`folds`). Every fold keeps its order, so the bits are those of the whole kernel, unless the
//! cut says otherwise.

mod axes;
mod folds;
mod narrow;
mod program;

use std::ops::Range;

use crate::dnf::{ArrayId, Dnf, Role, Stage};
use axes::Classes;
use folds::Folds;
pub use program::obstacle;

/// A join may do at most the kernel's arithmetic divided by this, or too little is left to share.
const HEAVIEST_JOIN: u128 = 4;
/// A join is light if it has at most the kernel's arithmetic, and its input, divided by these.
const LIGHT_JOIN: (u128, u128) = (64, 16);

/// A box of an array: a range of each dimension.
pub type Region = Vec<Range<i64>>;

/// One way to cut a kernel into shares.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    /// The name of the axis. It is empty for [`Cut::whole`].
    pub name: String,
    /// The length of the axis. A share is a range within `0..extent`.
    pub extent: i64,
    /// Shares should start at multiples of this: a chunk, or a divisor in a subscript.
    pub granule: i64,
    /// Whether the axis steps through neighbouring elements of some argument or result.
    pub is_contiguous: bool,
    /// Whether joining the shares costs next to nothing beside computing them.
    pub is_light: bool,
    /// The results that the shares compute themselves, each with the dimension that is cut. One
    /// without goes to the first share.
    direct: Vec<(ArrayId, Option<usize>)>,
    folds: Option<Folds>,
    carried: Option<crate::program::Carried>,
}

/// A kernel of its own that computes part of another.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    /// Its arrays have the names that they have in the whole kernel. Partial results have new ones.
    pub dnf: Dnf,
    /// One for each of its arguments and results.
    pub windows: Vec<Window>,
}

/// Where an array of a share lies in the whole kernel's.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The part of the whole array that it is.
    pub region: Region,
    /// The part of it that this share delivers, counted from its own origin. The rest is computed
    /// only because a later stage reads it.
    pub delivered: Option<Region>,
}

impl Cut {
    /// Every axis along which `dnf` can be cut: the free ones, outermost first, and then the folds'.
    pub fn all(dnf: &Dnf) -> Vec<Cut> {
        if dnf.is_program() {
            return program::cuts(dnf);
        }
        let classes = Classes::of(dnf);
        let mut cuts = free_cuts(dnf, &classes);
        cuts.extend(Folds::all(dnf, &classes).into_iter().filter_map(|cut| weighed(dnf, cut)));
        cuts
    }

    /// The cut whose one share is the whole kernel.
    pub fn whole(dnf: &Dnf) -> Cut {
        Cut {
            name: String::new(),
            extent: 1,
            granule: 1,
            is_contiguous: false,
            is_light: true,
            direct: results(dnf).map(|result| (result, None)).collect(),
            folds: None,
            carried: None,
        }
    }

    /// Whether the axis is a fold's, so that there is a [`Cut::join`].
    pub fn is_fold(&self) -> bool {
        self.folds.is_some()
    }

    /// Whether the shares, put together, have the bits of the whole kernel.
    pub fn keeps_bits(&self) -> bool {
        self.folds.as_ref().is_none_or(Folds::keeps_bits)
    }

    /// The dimension along which the shares' parts of an array follow one another. For a partial
    /// result, that is the first one of the join's input.
    pub fn dimension(&self, dnf: &Dnf, array: &str) -> usize {
        let own = self.direct.iter().find(|(result, _)| dnf[*result].name == array);
        own.and_then(|(_, dimension)| *dimension).unwrap_or(0)
    }

    /// The kernel that computes the stretch `range` of the axis.
    pub fn share(&self, dnf: &Dnf, range: Range<i64>) -> Share {
        if dnf.is_program() {
            return program::share(dnf, self.carried.as_ref(), range);
        }
        let part = |(result, dimension): &(ArrayId, Option<usize>)| {
            let mut region = whole(&dnf[*result].shape);
            let Some(dimension) = *dimension else {
                return (range.start == 0).then_some((*result, region));
            };
            // A dimension of another length is cut in proportion.
            let length = i128::from(region[dimension].end);
            let scale = |at: i64| (i128::from(at) * length / i128::from(self.extent)) as i64;
            region[dimension] = scale(range.start)..scale(range.end);
            (!region[dimension].is_empty()).then_some((*result, region))
        };
        let mut wanted: Vec<_> = self.direct.iter().filter_map(part).collect();
        let Some(folds) = &self.folds else { return narrow::narrow(dnf, &wanted) };
        let (draft, partials) = folds.partial(dnf, range.clone());
        wanted.extend(partials);
        narrow::narrow(&draft, &wanted)
    }

    /// The kernel that computes the other results from the partial ones of so many shares. Each of
    /// those is an input, which holds what the shares deliver, one after another along the axis.
    pub fn join(&self, dnf: &Dnf, shares: i64) -> Option<Share> {
        let draft = self.folds.as_ref()?.join(dnf, shares);
        let is_left = |result: &ArrayId| self.direct.iter().all(|(direct, _)| direct != result);
        let partials = (dnf.arrays.len() as u32..draft.arrays.len() as u32).map(ArrayId);
        let kept = results(dnf).filter(is_left).chain(partials);
        let kept: Vec<_> = kept.map(|array| (array, whole(&draft[array].shape))).collect();
        Some(narrow::narrow(&draft, &kept))
    }
}

/// `dnf` with its run-time integers fixed at these values.
pub fn specialize(dnf: &Dnf, integers: &[i64]) -> Dnf {
    let value = |var| Some(integers[dnf.integers.iter().position(|own| *own == var)?].into());
    let mut fixed = Dnf { integers: Vec::new(), ..dnf.clone() };
    fixed.map_indices(&mut |index| index.substitute(&value));
    fixed.stages.iter_mut().flat_map(Stage::exprs_mut).for_each(|expr| expr.simplify(&dnf.vars));
    crate::lower::renumber(&mut fixed);
    fixed
}

/// The bytes of a kernel's arguments and results.
pub fn visible_bytes(dnf: &Dnf) -> u128 {
    bytes(dnf, Role::is_visible)
}

fn bytes(dnf: &Dnf, counts: impl Fn(Role) -> bool) -> u128 {
    let counted = dnf.arrays.iter().filter(|array| counts(array.role));
    counted.map(|array| array.bytes() as u128).sum()
}

/// One cut for each dimension of a result that no earlier cut has taken along.
fn free_cuts(dnf: &Dnf, classes: &Classes) -> Vec<Cut> {
    let (mut cuts, mut taken) = (Vec::new(), Vec::new());
    let mut leaders: Vec<&Stage> = dnf.stages.iter().collect();
    leaders.retain(|stage| is_result(dnf[stage.out].role) && dnf[stage.out].elements() > 0);
    leaders.sort_by_key(|stage| std::cmp::Reverse(dnf[stage.out].elements()));
    for leader in leaders {
        for (dimension, (var, extent)) in leader.axes.iter().zip(&dnf[leader.out].shape).enumerate()
        {
            if *extent < 2 || taken.contains(&(leader.out, dimension)) {
                continue;
            }
            let class = classes.of_var(*var);
            let follow = |result: ArrayId| {
                let shape = &dnf[result].shape;
                let own = (result == leader.out).then_some(dimension);
                let alike = own.or_else(|| classes.dimension(dnf, result, class));
                taken.extend(alike.map(|dimension| (result, dimension)));
                (result, alike.or_else(|| shape.iter().position(|extent| *extent > 1)))
            };
            cuts.push(Cut {
                name: dnf.vars[*var].name.clone(),
                extent: *extent,
                granule: classes.divisor(dnf, class, *extent),
                is_contiguous: classes.is_contiguous(dnf, class),
                is_light: true,
                direct: results(dnf).map(follow).collect(),
                folds: None,
                carried: None,
            });
        }
    }
    cuts
}

/// A cut of folds with `is_light` filled in, unless its join would do much of the work itself.
fn weighed(dnf: &Dnf, cut: Cut) -> Option<Cut> {
    let join = cut.join(dnf, 2)?.dnf;
    let read = |dnf| bytes(dnf, |role| matches!(role, Role::Input | Role::InOut));
    let (own, all) = (join.flops(), dnf.flops());
    let is_light = own <= all / LIGHT_JOIN.0 && read(&join) <= read(dnf) / LIGHT_JOIN.1;
    (own <= all / HEAVIEST_JOIN).then_some(Cut { is_light, ..cut })
}

fn is_result(role: Role) -> bool {
    matches!(role, Role::InOut | Role::Output)
}

fn results(dnf: &Dnf) -> impl Iterator<Item = ArrayId> {
    (0..dnf.arrays.len() as u32).map(ArrayId).filter(|array| is_result(dnf[*array].role))
}

/// The region that is all of an array.
pub fn whole(shape: &[i64]) -> Region {
    shape.iter().map(|extent| 0..*extent).collect()
}
