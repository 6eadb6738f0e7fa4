//! The ONF over tiles as a listing for people.

use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use rhocast_algebra::{Index, Var};

use super::form::{Access, Space, Stmt, Tiled, lanes};
use crate::listing::{Page, Place};

impl fmt::Display for Tiled {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut page = Page::new(f, self.compute, &self.vars, &self.buffers);
        let place = |space: &Space| space.place().or(Some(Place::Unlisted));
        page.heading(&self.name, &self.integers, &self.buffers, place)?;
        Listing { tiled: self, page, lanes: BTreeSet::new() }.launches()
    }
}

struct Listing<'a, 'f> {
    tiled: &'a Tiled,
    page: Page<'a, 'f>,
    /// The lanes that are declared.
    lanes: BTreeSet<Var>,
}

impl Listing<'_, '_> {
    fn launches(&mut self) -> fmt::Result {
        for (number, launch) in self.tiled.launches.iter().enumerate() {
            let (block, blocks, warps) =
                (self.page.bind(launch.block), launch.blocks, launch.warps);
            let cap = launch
                .registers
                .map_or(String::new(), |most| format!(" of at most {most} registers a thread"));
            let head =
                format!("launch {number}, on each {block} < {blocks}, with {warps} warps{cap}:");
            self.page.line(1, &head)?;
            launch.body.iter().try_for_each(|stmt| self.stmt(2, stmt))?;
        }
        Ok(())
    }

    fn stmt(&mut self, depth: usize, stmt: &Stmt) -> fmt::Result {
        let own = match stmt {
            Stmt::Load { to, .. } | Stmt::Set { to, .. } => lanes(to),
            Stmt::Store { lanes, .. } => lanes.clone(),
            _ => Vec::new(),
        };
        for lane in own {
            if self.lanes.insert(lane) {
                let (name, extent) = (self.page.bind(lane), self.tiled.vars.extent(lane));
                self.page.line(depth, &format!("lane {name} < {extent}"))?;
            }
        }
        let at = |access: &Access| self.page.access(access);
        let only = |all: &[Index]| match all {
            [] => String::new(),
            _ => format!(" where {}", self.page.condition(all)),
        };
        let text = match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                let (range, how) =
                    (self.page.range(start, stop), if *unrolled { " unrolled" } else { "" });
                let head = format!("for {} {range}{how}:", self.page.bind(*var));
                self.page.line(depth, &head)?;
                return body.iter().try_for_each(|stmt| self.stmt(depth + 1, stmt));
            }
            Stmt::IfNan { tile, body } => {
                let head = format!("if any {} is NaN:", at(tile));
                self.page.line(depth, &head)?;
                return body.iter().try_for_each(|stmt| self.stmt(depth + 1, stmt));
            }
            Stmt::Let { var, value } => {
                let value = self.page.index(value);
                format!("let {} = {value}", self.page.bind(*var))
            }
            Stmt::Load { to, from, all } => format!("{} = {}{}", at(to), at(from), only(all)),
            Stmt::Set { to, value } => format!("{} = {}", at(to), self.page.expr(value, 0)),
            Stmt::Dot { sum, left, right } => {
                format!("{} += dot({}, {})", at(sum), at(left), at(right))
            }
            Stmt::Join { to, from, op, ordered } => {
                let how = if *ordered { " by halving" } else { "" };
                format!("{} = {}({}){how}", at(to), op.name(), at(from))
            }
            Stmt::Store { to, value, all, .. } => {
                format!("{} = {}{}", at(to), self.page.expr(value, 0), only(all))
            }
            Stmt::Barrier => "barrier".into(),
        };
        self.page.line(depth, &text)
    }
}
