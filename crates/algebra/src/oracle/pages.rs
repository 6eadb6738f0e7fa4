//! The pieces in which arrays are evaluated. A *page* is some neighbours along one dimension, which
//! share the cost of walking their stage's expressions.

use crate::dnf::{Dnf, Read, Role, Stage};
use crate::index::Var;
use crate::order::{length, pieces, terms};

/// The fewest elements of a page that repay the walk, and the most.
const LANES: (i64, i64) = (16, 256);
/// The terms of a page, as far as [`LANES`] allows: about half a millisecond.
const PAGE_TERMS: i64 = 1 << 18;
/// An element with more terms than this is a page of its own.
const LONE_TERMS: i64 = 1 << 22;

/// How an array is cut into pages.
#[derive(Clone, Copy, Default)]
pub struct Paging {
    /// The dimension along which a page lies. An array with none has one page.
    pub dimension: usize,
    /// The elements of each page but the last.
    pub lanes: i64,
    /// Whether the fold takes each term for the whole page at once. If not, it takes the terms of
    /// each element together.
    pub is_abreast: bool,
}

impl Paging {
    /// That of each array which a stage defines.
    pub fn all(dnf: &Dnf) -> Vec<Paging> {
        let mut all = vec![Paging::default(); dnf.arrays.len()];
        for stage in &dnf.stages {
            all[stage.out.0 as usize] = Paging::of(dnf, stage, &all);
        }
        all
    }

    /// The number of pages along each dimension.
    pub fn grid(self, shape: &[i64]) -> Vec<i64> {
        let mut grid = shape.to_vec();
        grid.get_mut(self.dimension).into_iter().for_each(|n| *n = pieces(*n, self.lanes));
        grid
    }

    fn of(dnf: &Dnf, stage: &Stage, known: &[Paging]) -> Paging {
        let shape = &dnf[stage.out].shape;
        let longest = || (0..shape.len()).max_by_key(|at| shape[*at]);
        let Some(dimension) = shape.iter().rposition(|n| *n >= LANES.0).or_else(longest) else {
            return Paging { lanes: 1, ..Paging::default() };
        };
        let lane = stage.axes[dimension];
        let uses = |read: &Read, var: Var| read.subscripts.iter().any(|at| at.uses(var));
        let runs_along = |read: &Read, var: Var| {
            let own = match dnf[read.array].role {
                Role::Temporary => Some(known[read.array.0 as usize].dimension),
                _ => dnf[read.array].shape.iter().rposition(|n| *n > 1),
            };
            read.subscripts.iter().enumerate().all(|(d, at)| Some(d) == own || !at.uses(var))
        };
        // Neighbours that each need other pages, as the norms of rows do, would make all rows dear.
        let needs_many_pages = |read: &Read| {
            let mut long = stage.axes.iter().zip(shape).filter(|(_, n)| **n > 1);
            dnf[read.array].role == Role::Temporary
                && !runs_along(read, lane)
                && long.all(|(axis, _)| uses(read, *axis))
        };
        let axes = || stage.fold.iter().flat_map(|fold| &fold.axes);
        let terms = stage.fold.as_ref().map_or(1, |fold| terms(fold, &dnf.vars));
        let stepped = stage.fold.as_ref().map_or(Vec::new(), |fold| fold.step.reads());
        let is_lone = terms > LONE_TERMS
            || stepped.iter().chain(&stage.value.reads()).any(|r| needs_many_pages(r));
        let lanes = if is_lone { 1 } else { (PAGE_TERMS / terms.max(1)).clamp(LANES.0, LANES.1) };
        let lanes = lanes.min(shape[dimension]).max(1);

        let is_abreast = axes().last().is_some_and(|inner| {
            let steps = length(inner, &dnf.vars);
            let is_even = axes().all(|axis| !axis.depends_on(lane));
            let is_dense = lanes >= LANES.0 && stepped.iter().all(|read| runs_along(read, lane));
            is_even && (is_dense || (steps < LANES.0 && steps < lanes))
        });
        Paging { dimension, lanes, is_abreast }
    }
}
