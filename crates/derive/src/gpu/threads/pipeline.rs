//! A software pipeline. All threads copy the panels of a later step to shared memory while they compute with
//! those of this one, so that one barrier for each step is enough.

use rhocast_algebra::index::by_pairs;
use rhocast_algebra::{Expr, Index, Var};
use rhocast_onf::grid::{Access, Statement, Stmt};
use rhocast_onf::tiled::{self, Layout, Panel, lanes};

use super::Lowering;
use crate::gpu::build::is_zero;
use crate::gpu::tables::{Control, SECTOR_BYTES, WORD_BYTES, power_below, read};
use crate::gpu::terms::{HELD_ELEMENTS, LINE_HALVES, VECTOR_HALVES};
use crate::target::ceil_div;

/// A loop with this many steps for each that is on its way copies its last one again, in place of a
/// test in every step. The step is then one basic block, whose FMAs a compiler schedules among its loads.
/// A matrix unit gains nothing by that.
const STEADY_STEPS: i64 = 16;

/// The statements that copy some panels: those before a step's arithmetic, and those after it.
#[derive(Default)]
struct Copy {
    registers: Vec<Stmt>,
    before: Vec<Stmt>,
    after: Vec<Stmt>,
}

impl Copy {
    fn is_async(&self) -> bool {
        Stmt::any(&self.before, &|stmt| matches!(stmt, Stmt::AsyncCopy { .. }))
    }

    fn at_once(self) -> Vec<Stmt> {
        [self.registers, self.before, self.after].concat()
    }
}

impl Lowering<'_> {
    pub(super) fn pipeline(
        &mut self,
        (var, start, stop): (Var, &Index, &Index),
        (panels, stages): (&[Panel], i64),
        body: &[tiled::Stmt],
    ) -> Vec<Stmt> {
        let (step, lag) = (Index::from(var).simplify(&self.vars), stages - 1);
        // A newer variable comes later in a sum, and a compiler hoists the thread's part before it.
        let (info, mut names) = (self.vars[var].clone(), Vec::new());
        let now = self.vars.add("now", info.min, info.max);
        names.extend((stages > 1).then(|| Self::define(now, step.clone())));
        let stage = Index::from(now).modulo(stages).simplify(&self.vars);
        for panel in panels {
            let slot = stage.clone() * (self.buffer(&panel.at).len / stages);
            self.tile.slots.insert(panel.at.buffer, slot);
        }
        // What needs no panel runs before the copies hold any registers.
        let reads_none = |stmt: &&tiled::Stmt| {
            let reads = |it: &tiled::Stmt| it.accesses().iter().any(|from| !self.is_register(from));
            matches!(stmt, tiled::Stmt::If { .. })
                && !tiled::Stmt::any(std::slice::from_ref(stmt), &reads)
        };
        let (prologue, rest) = body.split_at(body.iter().take_while(reads_none).count());
        let (prologue, mut compute) = ([names, self.body(prologue)].concat(), self.body(rest));
        if !Stmt::any(&compute, &Stmt::is_collective) {
            compute = self.when(std::slice::from_ref(&self.tile.is_busy), compute);
        }

        let steps = (stop.clone() - start).range(&self.vars);
        let (early, each, last) = if lag == 0 {
            let copy = self.copy_all(panels, (var, &step), (&0.into(), stages));
            let wait = if copy.is_async() { vec![Stmt::Commit, Stmt::Wait(0)] } else { Vec::new() };
            let again = Vec::from_iter((steps.1 > 1).then_some(Stmt::Barrier));
            let each = [prologue, copy.at_once(), wait, vec![Stmt::Barrier], compute, again];
            (Vec::new(), each.concat(), None)
        } else {
            let copy = |it: &mut Self, step: &Index, is_steady: bool| {
                let next = it.vars.add("next", info.min, info.max);
                let copy = it.copy_all(panels, (var, &next.into()), (&step.modulo(stages), stages));
                let (value, more) = match is_steady {
                    true => (step.clone().lesser(stop.clone() - 1), Vec::new()),
                    false => (step.clone(), vec![stop.clone() - step - 1]),
                };
                let commit = Vec::from_iter(copy.is_async().then_some(Stmt::Commit));
                let before =
                    it.when(&more, [vec![Self::define(next, value)], copy.before].concat());
                Copy {
                    registers: copy.registers,
                    before: [before, commit].concat(),
                    after: it.when(&more, copy.after),
                }
            };
            let early = self.serial("early", (start.clone(), start.clone() + lag), |it, step| {
                copy(it, &step, false).at_once()
            });
            let is_steady = steps.0 >= STEADY_STEPS * lag && !self.has_matrix_layout();
            let is_async = Stmt::any(&early, &|stmt| matches!(stmt, Stmt::AsyncCopy { .. }));
            let Copy { registers, before, after } = copy(self, &(step + lag), is_steady);
            let wait = Vec::from_iter(is_async.then_some(Stmt::Wait(lag - 1)));
            let each =
                [prologue, registers, wait, vec![Stmt::Barrier], before, compute, after].concat();
            (early, each, (is_steady && is_async).then_some(Stmt::Wait(0)))
        };
        let all = match self.extent(var) {
            1 => self.when(&[stop.clone() - start - 1], each),
            _ => vec![Self::repeat(var, (start.clone(), stop.clone()), false, each)],
        };
        let sums = std::mem::take(&mut self.tile.partial)
            .into_iter()
            .flat_map(|(sum, op)| self.across_row(&sum, op));
        early.into_iter().chain(all).chain(last).chain(sums).collect()
    }

    fn has_matrix_layout(&self) -> bool {
        matches!(self.tile.layout, Some(Layout::Matrix(_)))
    }

    /// An element of a panel, whose stage starts at `slot`. Row r of a matrix unit's has the vectors of each whole
    /// line rotated by r. That spreads a matrix over all banks as padding does, and an async copy still fills lines.
    pub(super) fn in_panel(
        &self,
        panel: &Access,
        is_matrix: bool,
        slot: &Index,
        [row, mut column]: [Index; 2],
    ) -> Access {
        let pitch = lanes(panel).first().and_then(|var| panel.offset.stride(*var)).unwrap_or(1);
        if is_matrix && pitch % LINE_HALVES == 0 {
            let vector =
                (column.div_floor(VECTOR_HALVES) + &row).modulo(LINE_HALVES / VECTOR_HALVES);
            column = column.div_floor(LINE_HALVES) * LINE_HALVES
                + vector * VECTOR_HALVES
                + column.modulo(VECTOR_HALVES);
        }
        Access { offset: (row * pitch + column + slot).simplify(&self.vars), ..*panel }
    }

    /// Copies the panels of a step into one of so many stages.
    fn copy_all(
        &mut self,
        panels: &[Panel],
        (var, step): (Var, &Index),
        (stage, stages): (&Index, i64),
    ) -> Copy {
        let mut all = Copy::default();
        for Panel { at, axes: [row, column], value } in panels {
            let (mut value, slot) =
                (self.put(value, var, step), stage.clone() * (self.buffer(at).len / stages));
            let mut to = match self.has_matrix_layout() {
                true => self.in_panel(at, true, &slot, [(*row).into(), (*column).into()]),
                false => Access { offset: at.offset.clone() + slot, ..*at },
            };
            let mut order = vec![*row, *column];
            let lead = self.largest_read(&value, &order).cloned();
            if !self.has_matrix_layout()
                && lead.is_some_and(|from| self.stride_of(&from.offset, *row) == 1)
            {
                // A warp reads a sector of each of many columns, which it then stores without conflicts.
                let run = SECTOR_BYTES / self.compute.bytes()
                    * (self.shape.lanes / 2 / self.extent(*column)).max(1);
                let (rows, run) = (self.extent(*row), run.min(self.extent(*row)));
                let (high, low) = (self.counter("run", rows / run), self.counter("term", run));
                let term = Index::from(high) * run + low;
                (value, to) = (self.put(&value, *row, &term), self.moved(&to, *row, term));
                order = vec![high, *column, low];
            } else if self.extent(*column) == 1 {
                order.reverse();
            }
            let last = order[order.len() - 1];
            let widest = self.widest_for(last, &[&value], &[]).min(self.vector_of(&to));
            // A matrix is read in vectors whatever its source is, so it is stored in words at least.
            let width = widest.max(WORD_BYTES / self.buffer(at).dtype.bytes());
            let Copy { registers, before, after } = self.copy(&to, &value, &order, width);
            all.registers.extend(registers);
            all.before.extend(before);
            all.after.extend(after);
        }
        all
    }

    /// Copies the elements along `order` in vectors of `width`, which the threads take cyclically.
    fn copy(&mut self, to: &Access, value: &Expr<Access>, order: &[Var], width: i64) -> Copy {
        let (thread, threads) = (self.thread.clone(), self.threads);
        let (lane, trips) =
            (self.counter("lane", width), ceil_div(self.count(order) / width, threads));
        let at = |it: &Self, trip: Index| {
            let (values, exists) = it.item_values(order, &(trip * threads + &thread), lane);
            let offset = to.offset.substitute(&by_pairs(&values)).simplify(&it.vars);
            (Access { offset, ..*to }, value.substitute(&by_pairs(&values), &it.vars), [exists])
        };
        let trip = self.counter("turn", trips);
        let (place, element, exists) = at(self, trip.into());
        if let Some(copy) = self.async_copy(&place, &element, lane) {
            return Copy {
                before: self.unrolled(&[trip], self.when(&exists, vec![copy])),
                ..Copy::default()
            };
        }
        let most = HELD_ELEMENTS.min(self.most_evaluations(value));
        let held = if trips * width <= most { trips } else { power_below(most / width) };
        let (trip, dtype) = (self.counter("turn", held), self.type_of(&read(to)));
        let copy = |it: &mut Self, pass: Index| {
            let ((place, element, exists), name) =
                (at(it, pass * held + trip), format!("{}_next", it.buffer(to).name));
            let registers = it.registers(name, dtype, &[trip, lane]);
            let [before, after] =
                [it.fill(&registers, &element, lane), it.transfer(&place, &registers, lane)]
                    .map(|body| it.unrolled(&[trip], it.when(&exists, body)));
            Copy { registers: vec![Stmt::Alloc(registers.buffer)], before, after }
        };
        if held == trips {
            return copy(self, 0.into());
        }
        let before = self.serial("pass", (0.into(), ceil_div(trips, held).into()), |it, pass| {
            copy(it, pass).at_once()
        });
        Copy { before, ..Copy::default() }
    }

    /// An async copy, if the machine has them and `value` is a plain vector load.
    fn async_copy(&self, to: &Access, value: &Expr<Access>, lane: Var) -> Option<Stmt> {
        let (all, value) = match value {
            Expr::Guard(all, x) if is_zero(&x[1]) => (&all[..], &x[0]),
            _ => (&[][..], value),
        };
        let (Expr::Read(from), (all, each)) = (value, self.by_lane(all, lane)) else { return None };
        let (count, dtype) = (self.extent(lane), self.buffer(to).dtype);
        let fits = self.shape.features.async_copy
            && each.is_empty()
            && self.is_global(from)
            && self.buffer(from).dtype == dtype
            && count * dtype.bytes() >= WORD_BYTES
            && [to, from].iter().all(|access| self.at_once(access, lane) == count);
        let [to, from] = [to, from].map(|access| self.moved(access, lane, 0));
        fits.then_some(Stmt::AsyncCopy { to, from, count, all })
    }
}
