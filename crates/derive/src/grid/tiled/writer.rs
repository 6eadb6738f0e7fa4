//! The launch that is being written, and the statements that every schedule is made of.

use rhocast_algebra::dnf::{FoldAxis, FoldOp};
use rhocast_algebra::index::{Side, by_pairs};
use rhocast_algebra::{DType, Expr, Index, Var};
use rhocast_onf::grid;
use rhocast_onf::tiled::{Access, Launch, Stmt, lanes};

use super::TileScale;
use crate::graph::Graph;
use crate::grid::build::{Builder, read};
use crate::grid::place::StorageMap;
use crate::target::ceil_div;

/// The usual warps of a block: one for each scheduler of a core, and a group for Hopper's `wgmma`.
pub const WARPS: i64 = 4;
/// The most blocks of a launch, which keeps its threads below 2³². Beyond that, each takes several steps.
const MOST_BLOCKS: i64 = 1 << 21;

pub struct Writer<'a> {
    pub b: Builder<'a>,
    pub graph: &'a Graph,
    pub storage: StorageMap,
    scale: TileScale,
    block: Option<Var>,
    warps: Option<i64>,
    registers: Option<i64>,
    pub approximate: bool,
}

/// Where the statements of a tile stand.
#[derive(Clone, Default)]
pub struct Scope {
    /// The lanes, outermost first.
    pub lanes: Vec<Var>,
    /// The lanes of the tiles around it that it lacks.
    pub absent: Vec<Var>,
    /// The counters of the stage that lie along a lane together, each with its value there.
    pub place: Vec<(Var, Index)>,
    /// The counters that a tile has several values of, whether they are lanes or lie along one.
    pub locals: Vec<Var>,
    /// An element exists only where none of these is negative. Each falls with one local at most.
    pub exists: Vec<Index>,
    /// Whether reads are known to be in range only where some further condition holds.
    pub is_loose: bool,
}

/// The values that an axis of a fold takes in a tile: `origin + step`.
pub struct Span {
    pub origin: Index,
    /// The steps that some element has, and the first ones, that all have.
    pub steps: Index,
    pub sure: Index,
    /// Whether elements differ in the steps that they have.
    pub is_ragged: bool,
}

impl Scope {
    pub fn of(lanes: Vec<Var>, exists: &[Index]) -> Scope {
        Scope { locals: lanes.clone(), lanes, exists: exists.to_vec(), ..Scope::default() }
    }

    pub fn with_lanes(&self, lanes: &[Var]) -> Scope {
        let absent =
            self.lanes.iter().chain(&self.absent).copied().filter(|lane| !lanes.contains(lane));
        Scope { lanes: lanes.to_vec(), absent: absent.collect(), ..self.clone() }
    }
}

impl<'a> Writer<'a> {
    pub fn new(b: Builder<'a>, graph: &'a Graph, storage: StorageMap, scale: TileScale) -> Self {
        Writer {
            b,
            graph,
            storage,
            scale,
            block: None,
            warps: None,
            registers: None,
            approximate: false,
        }
    }

    /// Makes a launch of what the schedules have written since the last one.
    pub fn launch(&mut self, title: String, body: Vec<Stmt>) -> Launch {
        let block = self.block.take().unwrap_or_else(|| self.b.counter("block", 1));
        let (blocks, warps) = (self.b.extent(block), self.warps.take().unwrap_or(1));
        let registers = self.registers.take();
        let cap = registers
            .map_or(String::new(), |most| format!(" at most {most} registers a thread and"));
        let decision = format!("{blocks} blocks of {warps} warps, with{cap} no pipelining");
        let because =
            "each warp has a part of the tile, and a pipeline's depth is an excluded lever";
        self.b.reasons.add(&title, "occupancy", decision, because);
        Launch {
            title,
            block,
            blocks,
            warps,
            registers,
            approximate: std::mem::take(&mut self.approximate),
            body,
        }
    }

    /// The first schedule of a launch decides how many warps it has.
    pub fn warps(&mut self, wanted: i64) -> i64 {
        let most = crate::grid::build::power_below(self.b.shape.block_threads / self.b.shape.lanes);
        *self.warps.get_or_insert(wanted.clamp(1, most))
    }

    /// With no pipelining, only another block hides a block's loads. So a thread gets no more registers than
    /// let two share a core, if the block's `sums` accumulators then take at most three quarters of them.
    pub fn share_core(&mut self, sums: i64) {
        let (shape, threads) = (self.b.shape, self.threads_for(WARPS));
        let most = shape.core_registers / (2 * threads);
        if self.block.is_none()
            && shape.features.async_copy
            && most < shape.registers
            && 4 * sums <= 3 * most * threads
        {
            self.registers = Some(most);
        }
    }

    /// The threads that a block has, or would have with so many warps.
    pub fn threads_for(&self, warps: i64) -> i64 {
        self.warps.unwrap_or(warps) * self.b.shape.lanes
    }

    /// The blocks that share the work at hand, if there is enough: those that fill the device, or one.
    pub fn blocks_on_offer(&self) -> i64 {
        if self.block.is_some() { 1 } else { self.b.shape.cores }
    }

    /// The number of the block that runs the work at hand, and how many there are.
    pub fn block(&self) -> (Index, i64) {
        self.block.map_or((0.into(), 1), |var| {
            (Index::from(var).simplify(&self.b.vars), self.b.extent(var))
        })
    }

    /// The elements of a tile for which the rules give `area`.
    pub fn scaled(&self, area: i64) -> i64 {
        match self.scale {
            TileScale::Half => (area / 2).max(1),
            TileScale::Derived => area,
            TileScale::Double => area * 2,
        }
    }

    /// Runs `body` for each of so many steps. The outermost steps of a launch go to at most `most`
    /// blocks cyclically, and any others are a loop.
    pub fn each_step(
        &mut self,
        steps: i64,
        most: i64,
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        if self.block.is_some() {
            return self.serial("step", (0.into(), steps.into()), body);
        }
        let trips = ceil_div(steps, most.min(MOST_BLOCKS));
        self.block = Some(self.b.counter("block", ceil_div(steps, trips)));
        let (block, blocks) = self.block();
        let own = (-block.clone() + steps).div_ceil(blocks);
        self.serial("turn", (0.into(), own), |w, trip| body(w, trip * blocks + block))
    }

    /// A loop over `start..stop`. There is none if the ranges show it to be empty, or to have one step.
    pub fn serial(
        &mut self,
        name: impl Into<String>,
        range: (Index, Index),
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        self.repeat(name.into(), range, false, body)
    }

    /// `body`, written out so many times.
    pub fn unrolled(
        &mut self,
        count: i64,
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        self.repeat("ahead".into(), (0.into(), count.into()), true, body)
    }

    fn repeat(
        &mut self,
        name: String,
        (start, stop): (Index, Index),
        unrolled: bool,
        body: impl FnOnce(&mut Self, Index) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let vars = &mut self.b.vars;
        let [start, stop] = [start, stop].map(|end| end.simplify(vars));
        match (stop.clone() - &start).range(vars) {
            (_, ..=0) => Vec::new(),
            (1, 1) => body(self, start),
            _ => {
                let var = vars.add(name, start.range(vars).0, stop.range(vars).1 - 1);
                vec![Stmt::For { var, start, stop, unrolled, body: body(self, var.into()) }]
            }
        }
    }

    /// What a rule of the grid gives, after the names that it needs.
    pub fn named<T>(
        &mut self,
        rule: impl FnOnce(&mut Builder, &mut Vec<grid::Stmt>) -> T,
    ) -> (Vec<Stmt>, T) {
        let mut lets = Vec::new();
        let result = rule(&mut self.b, &mut lets);
        let same = |stmt| match stmt {
            grid::Stmt::Let { var, value } => Stmt::Let { var, value },
            _ => unreachable!("pieces are only named"),
        };
        (lets.into_iter().map(same).collect(), result)
    }

    /// A bound on `index` over the elements of a tile that exist.
    pub fn over_tile(&self, index: &Index, side: Side, scope: &Scope) -> Index {
        let bound = scope.locals.iter().fold(index.clone(), |index, local| {
            let limits = scope.exists.iter().filter(|limit| limit.stride(*local) == Some(-1));
            let last = limits.fold(self.b.vars[*local].max.into(), |last: Index, limit| {
                last.lesser(limit.clone() + *local)
            });
            index.bound(side, *local, &0.into(), &last)
        });
        bound.simplify(&self.b.vars)
    }

    /// With `shared`, all elements step through the axis together. Else each has its own start.
    pub fn span(
        &self,
        FoldAxis { start, stop, .. }: &FoldAxis,
        shared: bool,
        scope: &Scope,
    ) -> Span {
        let varies = |index: &Index| scope.locals.iter().any(|local| index.uses(*local));
        let origin = if shared { self.over_tile(start, Side::Low, scope) } else { start.clone() };
        let (length, is_late) =
            ((stop.clone() - &origin).simplify(&self.b.vars), shared && varies(start));
        let sure =
            if is_late { 0.into() } else { self.over_tile(&length, Side::Low, scope).greater(0) };
        let steps = self.over_tile(&length, Side::High, scope);
        Span {
            origin,
            steps,
            sure: sure.simplify(&self.b.vars),
            is_ragged: is_late || varies(&length),
        }
    }

    /// A new tile with `value` in all its elements.
    pub fn filled(
        &mut self,
        body: &mut Vec<Stmt>,
        name: impl Into<String>,
        lanes: &[Var],
        value: f64,
    ) -> Access {
        let to = self.b.registers(name, lanes);
        body.push(Stmt::Set { to: to.clone(), value: Expr::Const(value) });
        to
    }

    /// Gives a tile a value, which may read memory.
    pub fn set(&mut self, body: &mut Vec<Stmt>, to: &Access, value: &Expr<Access>, scope: &Scope) {
        let value = self.loaded(body, value, scope);
        body.push(Stmt::Set { to: to.clone(), value });
    }

    /// A tile of `dtype` that has all the lanes of the scope, and this value.
    pub fn tile(
        &mut self,
        body: &mut Vec<Stmt>,
        (name, dtype): (&str, DType),
        value: &Expr<Access>,
        scope: &Scope,
    ) -> Access {
        let value = self.loaded(body, value, scope);
        let (guards, bare) = match &value {
            Expr::Guard(all, x) if x[1] == Expr::Const(0.0) => (&all[..], &x[0]),
            bare => (&[][..], bare),
        };
        // A load gives zeros where its conditions fail.
        if let (Expr::Read(tile), Some(Stmt::Load { to, all, .. })) = (bare, body.last())
            && tile == to
            && (lanes(to), self.b.buffer(to.buffer).dtype) == (scope.lanes.clone(), dtype)
            && guards.iter().all(|guard| all.contains(guard))
        {
            return to.clone();
        }
        let to = self.b.registers_of(name, dtype, &scope.lanes);
        body.push(Stmt::Set { to: to.clone(), value });
        to
    }

    /// A new tile, with the last lane of `from` folded.
    pub fn joined(
        &mut self,
        body: &mut Vec<Stmt>,
        name: &str,
        from: &Access,
        op: FoldOp,
        ordered: bool,
    ) -> Access {
        let mut others = lanes(from);
        others.pop();
        let to = self.b.registers(name, &others);
        body.push(Stmt::Join { to: to.clone(), from: from.clone(), op, ordered });
        to
    }

    /// Stores the elements that exist.
    pub fn store(
        &mut self,
        body: &mut Vec<Stmt>,
        to: &Access,
        value: &Expr<Access>,
        scope: &Scope,
    ) {
        let placed =
            |index: &Index| index.substitute(&by_pairs(&scope.place)).simplify(&self.b.vars);
        let to = Access { offset: placed(&to.offset), ..*to };
        if let Some(all) = self.b.undecided(&scope.exists.iter().map(placed).collect::<Vec<_>>()) {
            let value = self.loaded(body, value, scope);
            body.push(Stmt::Store { to, value, lanes: scope.lanes.clone(), all });
        }
    }

    /// Loads all that `value` reads of memory, and gives it over those tiles.
    fn loaded(
        &mut self,
        body: &mut Vec<Stmt>,
        value: &Expr<Access>,
        scope: &Scope,
    ) -> Expr<Access> {
        let mut value = value.substitute(&by_pairs(&scope.place), &self.b.vars);
        let first = body.len();
        let mut pending = vec![(&mut value, Vec::new(), scope.is_loose)];
        while let Some((expr, holds, is_loose)) = pending.pop() {
            match expr {
                Expr::Read(from) if !self.b.is_register(from) => {
                    let from = from.clone();
                    *expr = match self.mask(&from, &holds, is_loose, scope) {
                        Some(all) => read(&self.load(body, first, from, all, scope)),
                        None => Expr::Const(0.0),
                    };
                }
                Expr::Guard(all, branches) => {
                    let [then, otherwise] = &mut **branches;
                    pending.push(match &all[..] {
                        [only] => {
                            (otherwise, [&holds[..], &[-only.clone() - 1]].concat(), is_loose)
                        }
                        _ => (otherwise, holds.clone(), true),
                    });
                    pending.push((then, [&holds[..], all].concat(), is_loose));
                }
                _ => pending.extend(
                    expr.operands_mut().iter_mut().rev().map(|x| (x, holds.clone(), is_loose)),
                ),
            }
        }
        value
    }

    /// The conditions that keep a load in range, on its own lanes alone, unless it is never needed.
    /// Where one that it needs is on other lanes, it is held inside its buffer, and may get any element.
    fn mask(
        &self,
        from: &Access,
        holds: &[Index],
        is_loose: bool,
        scope: &Scope,
    ) -> Option<Vec<Index>> {
        let others: Vec<Var> = scope
            .lanes
            .iter()
            .chain(&scope.absent)
            .copied()
            .filter(|lane| !from.offset.uses(*lane))
            .collect();
        let anywhere = |limit: &Index| {
            let limit = limit.substitute(&by_pairs(&scope.place));
            others.iter().fold(limit, |limit, lane| limit.with(*lane, &0.into()))
        };
        let (foreign, mut all): (Vec<Index>, Vec<Index>) = holds
            .iter()
            .cloned()
            .partition(|condition| others.iter().any(|lane| condition.uses(*lane)));
        all.extend(scope.exists.iter().map(anywhere));
        if is_loose || !foreign.is_empty() {
            let last = self.b.buffer(from.buffer).len - 1;
            all.extend([from.offset.clone(), -from.offset.clone() + last]);
        }
        self.b.undecided(&all)
    }

    /// The tile of a load, which is new unless the same one stands in `body` from `first` on.
    fn load(
        &mut self,
        body: &mut Vec<Stmt>,
        first: usize,
        from: Access,
        all: Vec<Index>,
        scope: &Scope,
    ) -> Access {
        let known = body[first..].iter().find_map(|stmt| match stmt {
            Stmt::Load { to, from: same, all: mask } if (same, mask) == (&from, &all) => {
                Some(to.clone())
            }
            _ => None,
        });
        known.unwrap_or_else(|| {
            let own: Vec<Var> =
                scope.lanes.iter().copied().filter(|lane| from.offset.uses(*lane)).collect();
            let buffer = self.b.buffer(from.buffer);
            let to = self.b.registers_of(format!("{}_in", buffer.name), buffer.dtype, &own);
            body.push(Stmt::Load { to: to.clone(), from, all });
            to
        })
    }
}
