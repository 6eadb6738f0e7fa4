//! The ONF as a listing for people.

use std::fmt::{self, Formatter};

use crate::form::{Buffer, BufferId, Level, Onf, Space, Stmt};
use crate::listing::{Page, Place};

impl fmt::Display for Onf {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut page = Page::new(f, self.compute, &self.vars, &self.buffers);
        page.heading(&self.name, &self.integers, &self.buffers, |space| match *space {
            Space::Argument { written } => Some(Place::Argument(written)),
            Space::Shared { offset } => Some(Place::Scratch("shared", offset)),
            Space::Private { offset } => Some(Place::Scratch("private", offset)),
            Space::Register { .. } => None,
        })?;
        Listing { onf: self, page }.phases()
    }
}

struct Listing<'a, 'f> {
    onf: &'a Onf,
    page: Page<'a, 'f>,
}

impl Listing<'_, '_> {
    fn phases(&mut self) -> fmt::Result {
        for (number, phase) in self.onf.phases.iter().enumerate() {
            let worker = self.page.bind(phase.worker);
            match phase.workers {
                1 => self.page.line(1, &format!("phase {number}, on one worker:"))?,
                n => self.page.line(1, &format!("phase {number}, on each {worker} < {n}:"))?,
            }
            self.block(2, &phase.body)?;
            self.page.visible.pop();
        }
        Ok(())
    }

    fn block(&mut self, depth: usize, body: &[Stmt]) -> fmt::Result {
        let outer = self.page.visible.len();
        body.iter()
            .try_for_each(|stmt| self.stmt(depth, stmt).map(|()| self.page.visible.truncate(outer)))
    }

    fn stmt(&mut self, depth: usize, stmt: &Stmt) -> fmt::Result {
        match stmt {
            Stmt::For { .. } => self.nest(depth, stmt),
            Stmt::If { all, then, otherwise } => {
                self.page.line(depth, &format!("if {}:", self.page.condition(all)))?;
                self.block(depth + 1, then)?;
                if !otherwise.is_empty() {
                    self.page.line(depth, "else:")?;
                }
                self.block(depth + 1, otherwise)
            }
            Stmt::Alloc { buffer, body } => {
                let declaration = self.registers(*buffer);
                self.page.line(depth, &format!("registers {declaration}"))?;
                self.block(depth, body)
            }
            Stmt::Store { to, value, nontemporal } => {
                let note = if *nontemporal { "  # past the caches" } else { "" };
                self.page.line(
                    depth,
                    &format!("{} = {}{note}", self.page.access(to), self.page.expr(value, 0)),
                )
            }
            Stmt::Exit(all) => {
                self.page.line(depth, &format!("break unless {}", self.page.condition(all)))
            }
            Stmt::Fork(phase) => {
                let worker = self.page.bind(phase.worker);
                self.page.line(depth, &format!("on each {worker} < {}:", phase.workers))?;
                self.block(depth + 1, &phase.body)
            }
            Stmt::Prefetch(access) => {
                self.page.line(depth, &format!("prefetch {}", self.page.access(access)))
            }
            Stmt::Part { title, body } => {
                self.page.line(depth, &format!("# {title}"))?;
                self.block(depth, body)
            }
        }
    }

    /// Loops that hold nothing but each other share a line, if all or none of them are serial.
    fn nest(&mut self, depth: usize, outermost: &Stmt) -> fmt::Result {
        let serial = matches!(outermost, Stmt::For { level, .. } if level.is_serial());
        let (mut heads, mut inside) = (Vec::new(), std::slice::from_ref(outermost));
        while let [Stmt::For { var, start, stop, level, body }] = inside
            && level.is_serial() == serial
        {
            let range = self.page.range(start, stop);
            let level = match *level {
                Level::Serial | Level::Steps => String::new(),
                Level::Unrolled => " unrolled".into(),
                Level::Lanes(width) if stop.as_constant() == Some(width) => " lanes".into(),
                Level::Lanes(width) => format!(" of {width} lanes"),
            };
            heads.push(format!("{} {range}{level}", self.page.bind(*var)));
            inside = body;
        }
        self.page.line(depth, &format!("for {}:", heads.join(", ")))?;
        self.block(depth + 1, inside)
    }

    /// Names a buffer of registers, and gives its declaration.
    fn registers(&mut self, id: BufferId) -> String {
        match &self.onf[id] {
            Buffer { name, dtype, len, space: Space::Register { lanes: lanes @ 2.. } } => {
                format!("{}: {} × {dtype}[{lanes}]", self.page.name(id, name), len / lanes)
            }
            buffer => self.page.declare(id, buffer, false),
        }
    }
}
