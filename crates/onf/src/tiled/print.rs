//! The form over tiles as a listing for people.

use std::fmt::{self, Formatter};

use super::{Lane, Launch, Layout, Panel, Space, Stmt, Tiled};
use crate::listing::Page;

impl fmt::Display for Tiled {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.list(f, |page, depth, launch @ Launch { blocks, threads, .. }| {
            let block = page.bind(launch.block);
            page.line(
                depth,
                &format!("launch on each {block} < {blocks}, with {threads} threads:"),
            )?;
            self.list_shared(page, depth + 1, launch)?;
            self.body(page, depth + 1, &launch.body)
        })
    }
}

impl Tiled {
    fn body(&self, page: &mut Page, depth: usize, body: &[Stmt]) -> fmt::Result {
        for stmt in body {
            let outer = page.visible.len();
            self.stmt(page, depth, stmt)?;
            if !matches!(stmt, Stmt::Let { .. }) {
                page.visible.truncate(outer);
            }
        }
        Ok(())
    }

    fn stmt(&self, page: &mut Page, depth: usize, stmt: &Stmt) -> fmt::Result {
        let (head, body): (String, &[Stmt]) = match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                let (range, how) =
                    (page.range(start, stop), if *unrolled { " unrolled" } else { "" });
                (format!("for {} {range}{how}:", page.bind(*var)), body)
            }
            Stmt::If { all, then, otherwise } if !otherwise.is_empty() => {
                page.line(depth, &format!("if {}:", page.condition(all)))?;
                self.body(page, depth + 1, then)?;
                ("else:".into(), otherwise)
            }
            Stmt::If { all, then, .. } => (format!("if {}:", page.condition(all)), then),
            Stmt::IfNan { tile, body } => (format!("if {} is NaN:", page.access(tile)), body),
            Stmt::Part { title, body } => {
                page.line(depth, &format!("# {title}"))?;
                return self.body(page, depth, body);
            }
            Stmt::Let { var, value } => {
                let value = page.index(value);
                (format!("let {} = {value}", page.bind(*var)), &[])
            }
            Stmt::Barrier => ("barrier".into(), &[]),
            Stmt::Tile { lanes, layout, body } => {
                for tile in Stmt::tiles(body, |id| self[id].space == Space::Register) {
                    page.name(tile.buffer, &self[tile.buffer].name);
                }
                let lanes: Vec<String> =
                    lanes.iter().map(|it| self.lane(page, it, *layout)).collect();
                (
                    format!(
                        "tile {}:",
                        if lanes.is_empty() { "of one".into() } else { lanes.join(", ") }
                    ),
                    body,
                )
            }
            Stmt::Set { to, value } => {
                (format!("{} = {}", page.access(to), page.expr(value, 0)), &[])
            }
            Stmt::Join { to, from, op, .. } => (
                format!("join {} by {} into {}", page.access(from), op.name(), page.access(to)),
                &[],
            ),
            Stmt::Dot { sum, left, right, term } => {
                page.name_once(*term);
                let [sum, left, right] = [sum, left, right].map(|it| page.access(it));
                (format!("{sum} += dot({left}, {right})"), &[])
            }
            Stmt::Pipeline { var, start, stop, stages, panels, body } => {
                let range = page.range(start, stop);
                let how = if *stages > 1 { format!(", in {stages} stages") } else { String::new() };
                let head = format!("for {} {range}{how}:", page.bind(*var));
                page.line(depth, &head)?;
                for Panel { at, axes, value } in panels {
                    axes.iter().for_each(|axis| page.name_once(*axis));
                    let [rows, columns] = axes.map(|axis| self.vars.extent(axis));
                    let (at, value) = (page.access(at), page.expr(value, 0));
                    page.line(depth + 1, &format!("panel of {rows} × {columns}: {at} = {value}"))?;
                }
                return self.body(page, depth + 1, body);
            }
        };
        page.line(depth, &head)?;
        self.body(page, depth + 1, body)
    }

    /// Such as `row < 128 on 16 threads in 4s`.
    fn lane(&self, page: &mut Page, Lane { var, threads, width }: &Lane, layout: Layout) -> String {
        let who = if let Layout::Matrix(_) = layout { "warps" } else { "threads" };
        let shared = if *threads > 1 { format!(" on {threads} {who}") } else { String::new() };
        let wide = if *width > 1 { format!(" in {width}s") } else { String::new() };
        format!("{} < {}{shared}{wide}", page.bind(*var), self.vars.extent(*var))
    }
}
