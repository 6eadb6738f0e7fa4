//! The invariants of the form over tiles that can be checked without running it.

use rhocast_algebra::{DType, Expr, Index, Var};

use super::{Access, BufferId, Lane, Launch, Layout, Panel, Space, Statement, Stmt, Tiled, lanes};
use crate::fault::{Fault, FaultKind};
use crate::verify::require;

/// Checks scopes, layouts, and that each statement has operands along the lanes that it takes.
/// Ranges, races and uninitialised reads are left to [`super::interpret`].
pub fn verify(tiled: &Tiled) -> Result<(), Fault> {
    tiled.verify_each(|launch, given| {
        let (tile, tiles, panels, masked) = Default::default();
        Scope { tiled, launch, vars: given.to_vec(), tile, tiles, panels, masked }
            .block(&launch.body)
    })
}

/// What a statement sees. Each list of statements has a copy.
#[derive(Clone)]
struct Scope<'a> {
    tiled: &'a Tiled,
    launch: &'a Launch,
    /// The variables that have one value for the whole block.
    vars: Vec<Var>,
    tile: Option<(&'a [Lane], Layout)>,
    tiles: Vec<&'a Access>,
    panels: Vec<BufferId>,
    /// The lanes along which some elements may be idle.
    masked: Option<Vec<Var>>,
}

impl<'a> Scope<'a> {
    fn block(mut self, body: &'a [Stmt]) -> Result<(), Fault> {
        body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Result<(), Fault> {
        require!(
            !stmt.is_collective() || self.masked.is_none(),
            "a collective statement has idle elements"
        );
        let mut inner = self.clone();
        match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                self.uniform([start], &[])?;
                let is_constant = start.as_constant().and(stop.as_constant()).is_some();
                require!(is_constant || !unrolled, "an unrolled loop has a variable bound");
                for lane in inner.mask(std::slice::from_ref(stop))? {
                    let is_single = self.tiled.vars.extent(lane.var) == lane.threads;
                    require!(is_single, "a thread's elements have different bounds");
                }
                inner.bind(*var)?;
                inner.block(body)
            }
            Stmt::If { all, then, otherwise } => {
                require!(
                    inner.mask(all)?.is_empty() || otherwise.is_empty(),
                    "elements take different branches"
                );
                inner.clone().block(then).and_then(|()| inner.block(otherwise))
            }
            Stmt::IfNan { tile, body } => {
                require!(self.tiles.contains(&tile), "what may be a NaN is no tile");
                inner.masked.get_or_insert_default();
                inner.block(body)
            }
            Stmt::Part { title, body } => inner.block(body).map_err(|fault| fault.inside(title)),
            Stmt::Let { var, value } => self.uniform([value], &[]).and_then(|()| self.bind(*var)),
            Stmt::Barrier => Ok(()),
            Stmt::Tile { lanes, layout, body } => {
                self.layout(lanes, *layout)?;
                inner.tile = Some((lanes, *layout));
                inner.tiles = Stmt::tiles(body, |id| self.tiled[id].space == Space::Register);
                inner.block(body)
            }
            Stmt::Set { to, value } => self.set(stmt, to, value),
            Stmt::Join { to, from, .. } => {
                let (kept, all) = (lanes(to), lanes(from));
                let fits = [to, from].iter().all(|it| self.tiles.contains(it))
                    && all.split_last().unzip().1 == Some(&kept);
                require!(
                    fits,
                    "{} does not lack just the last lane of what it joins",
                    self.name(to)
                );
                Ok(())
            }
            Stmt::Dot { sum, left, right, term } => self.dot([sum, left, right], *term),
            Stmt::Pipeline { var, start, stop, stages, panels, body } => {
                self.uniform([start, stop], &[])?;
                inner.bind(*var)?;
                panels.iter().try_for_each(|panel| inner.panel(panel, *stages))?;
                inner.block(body)
            }
        }
    }

    fn layout(&self, lanes: &[Lane], layout: Layout) -> Result<(), Fault> {
        require!(self.tile.is_none(), "a tile stands inside another");
        let mut threads = if let Layout::Matrix(unit) = layout { unit.lanes } else { 1 };
        for (at, lane) in lanes.iter().enumerate() {
            let granule = match layout {
                Layout::Matrix(unit) => {
                    if at == 0 {
                        unit.rows
                    } else {
                        2 * unit.columns
                    }
                }
                _ => lane.width,
            };
            let (info, extent) = (&self.tiled.vars[lane.var], self.tiled.vars.extent(lane.var));
            let fits = info.min == 0 && extent % (lane.threads * granule) == 0;
            require!(fits, "{} threads cannot share the lane {}", lane.threads, info.name);
            threads *= lane.threads;
        }
        require!(threads <= self.launch.threads, "a tile needs {threads} threads");
        Ok(())
    }

    fn set(&self, stmt: &Stmt, to: &Access, value: &Expr<Access>) -> Result<(), Fault> {
        let (name, space) = (self.name(to), self.tiled[to.buffer].space);
        require!(self.tile.is_some(), "{name} is written outside all tiles");
        let is_fixed =
            space == Space::Argument { written: false } || self.panels.contains(&to.buffer);
        require!(!is_fixed, "{name} is only to be read");
        require!(!value.any(&|node| *node == Expr::Acc), "an accumulator of the DNF is left");
        for from in
            value.reads().into_iter().filter(|it| self.tiled[it.buffer].space == Space::Register)
        {
            require!(
                self.tiles.contains(&from),
                "{} is read along other lanes than its own",
                self.name(from)
            );
        }
        let own = if space == Space::Register { lanes(to) } else { self.lanes() };
        let is_whole = self.masked.iter().flatten().all(|lane| own.contains(lane));
        require!(is_whole, "{name} lacks a lane of the conditions around it");
        require!(own.iter().all(|var| self.lanes().contains(var)), "{name} is no whole tile");
        self.uniform(stmt.indices(), &own)
    }

    fn dot(&self, [sum, left, right]: [&Access; 3], term: Var) -> Result<(), Fault> {
        let (name, dtype) = (self.name(sum), |access: &Access| self.tiled[access.buffer].dtype);
        let (Some((_, Layout::Matrix(unit))), &[row, column]) = (self.tile, &lanes(sum)[..]) else {
            return Err(Fault::new(
                FaultKind::Malformed,
                format!("{name} is no sum of a matrix unit"),
            ));
        };
        let is_panel = |access: &Access, side: Var| {
            self.panels.contains(&access.buffer)
                && [[side, term], [term, side]].iter().any(|it| lanes(access) == it)
        };
        let is_tile = self.tiles.contains(&left) && lanes(left) == [row, term];
        let fits = self.tiles.contains(&sum)
            && dtype(sum) == DType::F32
            && is_panel(right, column)
            && (is_tile || (is_panel(left, row) && dtype(left) == dtype(right)))
            && self.tiled.vars.extent(term) % unit.depth == 0;
        require!(fits, "the factors of {name} do not fit it");
        Ok(())
    }

    fn panel(&mut self, Panel { at, axes, value }: &Panel, stages: i64) -> Result<(), Fault> {
        let (buffer, vars) = (&self.tiled[at.buffer], &self.tiled.vars);
        let fits = matches!(buffer.space, Space::Shared { .. })
            && at.offset.is_inside(buffer.len / stages, vars);
        require!(fits, "{} has no shared memory for {stages} stages", buffer.name);
        let is_memory = |from: &&Access| self.tiled[from.buffer].space != Space::Register;
        require!(value.reads().iter().all(is_memory), "{} is made from a tile", buffer.name);
        let mut indices = vec![&at.offset];
        value.visit(&mut |node| indices.extend(node.own_indices()));
        self.panels.push(at.buffer);
        self.uniform(indices, axes)
    }

    /// Notes that elements are idle where one of these is negative, and gives the lanes that they use.
    fn mask(&mut self, all: &[Index]) -> Result<Vec<Lane>, Fault> {
        self.uniform(all, &self.lanes())?;
        let lanes = self.tile.iter().flat_map(|(lanes, _)| lanes.iter().copied());
        let used: Vec<Lane> = lanes.filter(|lane| all.iter().any(|it| it.uses(lane.var))).collect();
        used.iter().for_each(|lane| self.masked.get_or_insert_default().push(lane.var));
        Ok(used)
    }

    /// Checks that some indices have one value for each value of these variables.
    fn uniform<'i>(
        &self,
        indices: impl IntoIterator<Item = &'i Index>,
        along: &[Var],
    ) -> Result<(), Fault> {
        for var in indices.into_iter().flat_map(Index::vars) {
            let name = &self.tiled.vars[var].name;
            require!(
                self.vars.contains(&var) || along.contains(&var),
                "{name} is used outside its scope"
            );
        }
        Ok(())
    }

    fn bind(&mut self, var: Var) -> Result<(), Fault> {
        require!(!self.vars.contains(&var), "{} is named inside itself", self.tiled.vars[var].name);
        self.vars.push(var);
        Ok(())
    }

    fn lanes(&self) -> Vec<Var> {
        self.tile.iter().flat_map(|(lanes, _)| lanes.iter().map(|lane| lane.var)).collect()
    }

    fn name(&self, access: &Access) -> &str {
        &self.tiled[access.buffer].name
    }
}
