//! Vectorization: the axis that vectors lie along.

use std::collections::BTreeSet;

use rhocast_algebra::Var;
use rhocast_algebra::index::Atom;
use rhocast_onf::Access;

use super::{Note, Planner, Sizes, Tile, distinct_reads, is_vector_access};
use crate::target::{ceil_div, has_function, operations};

/// Elements up to this far apart are picked from whole vectors, or interleaved into them.
const MOST_WAYS: i64 = 4;
/// A tile with no fold has this many vector operations or more, to repay its loop.
const TILE_OPERATIONS: i64 = 16;
/// Vectors whose functions are computed together, to hide each other's latency.
pub(super) const FUNCTIONS_IN_STEP: i64 = 4;

impl Planner<'_> {
    /// The tile, along the axis that takes the fewest cycles by a count of vector operations and of
    /// the elements that do not lie along it. With `any_layout`, the results go where that suits.
    pub fn tile(&self, any_layout: bool, notes: &mut Vec<Note>) -> Tile {
        if let (Some(lane), Some(fold)) = (self.job.stranded_axis(), &self.job.fold) {
            let width = self.target.lanes.min(fold.order.strands);
            let because = format!(
                "the DNF gives the fold {} strands; {}",
                fold.order.strands,
                self.vector_fact()
            );
            notes.push(("lanes", format!("{width} along {}", self.name(lane)), because));
            return self.register_pack(fold, lane, width, notes).0;
        }
        let cost = |lane: Var| {
            let departs = !any_layout && self.job.out.offset.stride(lane) != Some(1);
            (self.tile_along(lane, &mut Vec::new()).1 + self.misfit(lane, any_layout))
                * (1.0 + self.target.costs.change * f64::from(departs))
        };
        let long = self.job.axes.iter().rev().filter(|axis| self.extents[axis] > 1);
        let mut costs: Vec<(Var, f64)> = long.map(|lane| (*lane, cost(*lane))).collect();
        costs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let Some(&(lane, least)) = costs.first() else {
            return Tile { lane: None, width: 1, counts: Sizes::new(), transpose: None };
        };
        let others: Vec<String> = costs[1..]
            .iter()
            .take(3)
            .map(|(axis, cost)| format!("{:.2}× along {}", cost / least, self.name(*axis)))
            .collect();
        let because = match others.is_empty() {
            true => format!("it is the only free axis; {}", self.vector_fact()),
            false => {
                format!("{}; the count of cycles is {}", self.vector_fact(), others.join(", "))
            }
        };
        notes.push(("lanes", format!("{} along {}", self.width(lane), self.name(lane)), because));
        notes.extend(self.gather_note(lane));
        if self.width(lane) < self.target.lanes {
            let because = format!(
                "{} has only {} values, and any other axis would cost more",
                self.name(lane),
                self.extents[&lane]
            );
            notes.push((
                "narrow",
                format!("only {} lanes are in use", self.extents[&lane]),
                because,
            ));
        }
        self.tile_along(lane, notes).0
    }

    /// Names the operands whose elements are loaded one at a time.
    fn gather_note(&self, lane: Var) -> Option<Note> {
        let is_apart = |read: &&Access| {
            !matches!(read.offset.stride(lane), Some(-1..=MOST_WAYS))
                && self.transposable_axis(read, lane).is_none()
        };
        let names: BTreeSet<&str> = self
            .job
            .reads()
            .into_iter()
            .filter(is_apart)
            .map(|read| &*self.buffer(read).name)
            .collect();
        let decision = format!(
            "the elements of {} are loaded one at a time",
            Vec::from_iter(names.clone()).join(", ")
        );
        (!names.is_empty()).then(|| {
            ("gather", decision, format!("they are not contiguous along {}", self.name(lane)))
        })
    }

    fn vector_fact(&self) -> String {
        format!("vector.width is {}", self.target.shape.vector_bytes)
    }

    /// A whole vector, or a narrower one for a short axis.
    pub fn width(&self, lane: Var) -> i64 {
        vector_width(self.extents[&lane], self.target.lanes)
    }

    /// The tile with its lanes along a free axis, and the cycles of its arithmetic.
    pub fn tile_along(&self, lane: Var, notes: &mut Vec<Note>) -> (Tile, f64) {
        let width = self.width(lane);
        if let Some(fold) = &self.job.fold {
            return self.register_pack(fold, lane, width, notes);
        }
        let vectors = ceil_div(self.extents[&lane], width);
        let each = operations(&self.job.value) + distinct_reads(&self.job.value).len() as i64 + 1;
        let transpose = self.transpose_axis_for(lane);
        let line = ceil_div(self.target.line, width);
        let count = match transpose {
            Some(_) => line,
            // A function is a long chain, so several are computed in step.
            None if has_function(&self.job.value) => ceil_div(
                vectors,
                ceil_div(vectors, (self.target.shape.registers / 4).clamp(1, FUNCTIONS_IN_STEP)),
            ),
            None => 1 << (TILE_OPERATIONS / each).clamp(1, 2 * line).max(line.min(2)).ilog2(),
        };
        let mut counts = Sizes::from([(lane, count.min(vectors) * width)]);
        if let Some(axis) = self.interleaved_axis(lane).filter(|_| transpose.is_none()) {
            counts = Sizes::from([(lane, width), (axis, self.extents[&axis])]);
            let because = format!(
                "the results are contiguous along it, and it has only {} values",
                self.extents[&axis]
            );
            notes.push((
                "interleave",
                format!("{} is interleaved in registers", self.name(axis)),
                because,
            ));
        }
        // Short rows make up that number together.
        let outer =
            self.job.axes.iter().rev().find(|axis| **axis != lane && self.extents[axis] > 1);
        let rows = (self.target.shape.registers / 4).min(FUNCTIONS_IN_STEP) / vectors.max(1);
        if let Some(axis) = outer.filter(|_| {
            has_function(&self.job.value)
                && rows > 1
                && counts.len() == 1
                && transpose.is_none()
                && self.target.is_segment
        }) {
            counts.insert(*axis, rows.min(self.extents[axis]));
        }
        if let Some(transpose) = transpose {
            counts.insert(transpose, width);
            let decision = format!("{width} × {width} elements at a time, in registers");
            let because = format!(
                "an operand is contiguous along {} and the result along {}",
                self.name(transpose),
                self.name(lane)
            );
            notes.push(("transpose", decision, because));
        }
        let rows = self.volume(&self.job.axes) as f64 / self.extents[&lane] as f64;
        let cycles = rows * (vectors as f64 * each as f64 / self.target.shape.fma_ports as f64);
        (Tile { lane: Some(lane), width, counts, transpose }, cycles)
    }

    /// The short axis that fills the places between the results along `lane`.
    pub(super) fn interleaved_axis(&self, lane: Var) -> Option<Var> {
        let out = &self.job.out.offset;
        let ways = out.stride(lane).filter(|ways| (2..=MOST_WAYS).contains(ways))?;
        self.job
            .axes
            .iter()
            .copied()
            .find(|axis| out.stride(*axis) == Some(1) && self.extents[axis] == ways)
    }

    /// The contiguous axis of the largest operand that is not contiguous along `lane`.
    pub fn transpose_axis_for(&self, lane: Var) -> Option<Var> {
        let across =
            self.job.value.reads().into_iter().filter(|read| !is_vector_access(&read.offset, lane));
        let transposed = across
            .filter_map(|read| Some((self.touched(read), self.transposable_axis(read, lane)?)));
        transposed.max().map(|(_, axis)| axis)
    }

    /// An axis along which `access` is contiguous, and that is long enough to transpose with `lane`.
    pub(super) fn transposable_axis(&self, access: &Access, lane: Var) -> Option<Var> {
        access.offset.stride(lane).filter(|stride| !(-1..=MOST_WAYS).contains(stride))?;
        let width = self.width(lane);
        let fills = |axis: &Var| {
            matches!(access.offset.stride(*axis), Some(1 | -1))
                && 2 * self.run(access, *axis) >= width.max(4)
        };
        self.job
            .all_axes()
            .into_iter()
            .filter(fills)
            .max_by_key(|axis| self.extents[axis])
            .filter(|_| width > 1)
    }

    /// The elements that lie in a row along `axis`, and along the fold's axes that continue it.
    fn run(&self, access: &Access, axis: Var) -> i64 {
        let folded = self.job.fold_axes();
        let mut run = self.extents[&axis];
        for outer in folded.iter().rev().skip(1).take_while(|_| folded.last() == Some(&axis)) {
            if access.offset.stride(*outer) != Some(run) {
                break;
            }
            run = run.saturating_mul(self.extents[outer]);
        }
        run
    }

    /// The cycles that go into elements which do not lie along `lane`.
    fn misfit(&self, lane: Var, any_layout: bool) -> f64 {
        let width = self.width(lane);
        let interleaving = |ways: i64| self.target.costs.interleave * ways as f64 / width as f64;
        let rate = |access: &Access| match access.offset.stride(lane) {
            Some(-1..=1) => 0.0,
            Some(ways @ 2..=MOST_WAYS) => interleaving(ways),
            Some(_) if self.transposable_axis(access, lane).is_some() => {
                self.target.costs.transpose
            }
            Some(_) => self.target.costs.gather,
            None => self.target.costs.dividing,
        };
        let results = self.volume(&self.job.axes) as f64;
        let mut cycles: f64 =
            distinct_reads(&self.job.value).iter().map(|read| rate(read) * results).sum();
        if let Some(fold) = &self.job.fold {
            let packed = |read: &&Access| rate(read) * self.volume(&self.stream(read)) as f64;
            cycles += distinct_reads(&fold.step).iter().map(packed).sum::<f64>();
            // Where a bound divides the lanes' axis or loads by it, each lane of a mask is worked out by itself.
            let mut divides = false;
            for bound in self.job.bounds() {
                bound.visit(&mut |atom| {
                    divides |= matches!(atom, Atom::Div(..) | Atom::Mod(..) | Atom::Load(_))
                        && atom.uses(lane)
                });
            }
            cycles += f64::from(divides)
                * self.target.costs.dividing
                * self.volume(&self.job.all_axes()) as f64
                / width as f64;
        }
        if !any_layout && self.job.out.offset.stride(lane) != Some(1) {
            let is_buffered =
                self.job.fold.is_some() && self.transposable_axis(&self.job.out, lane).is_some();
            cycles += results
                * match self.interleaved_axis(lane) {
                    Some(axis) => interleaving(self.extents[&axis]),
                    None if is_buffered => self.target.costs.transpose,
                    None => self.target.costs.gather,
                };
        } else if !any_layout && self.extents[&lane] % width > 0 {
            cycles += self.target.costs.tail * results / self.extents[&lane] as f64;
        }
        cycles
    }
}

/// The lanes of the narrowest vector that holds `extent` elements, up to a whole one.
pub(crate) fn vector_width(extent: i64, lanes: i64) -> i64 {
    (extent.clamp(1, lanes) as u64).next_power_of_two() as i64
}
