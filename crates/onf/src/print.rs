//! The ONF as a listing for people.

use std::fmt::{self, Formatter};

use crate::form::{Buffer, BufferId, Level, Onf, Space, Stmt};
use crate::listing::Page;

impl fmt::Display for Onf {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let names = self.buffers.iter().map(|buffer| &buffer.name);
        Listing { onf: self, page: Page::new(f, self.compute, &self.vars, names) }.kernel()
    }
}

struct Listing<'a, 'f> {
    onf: &'a Onf,
    page: Page<'a, 'f>,
}

impl Listing<'_, '_> {
    fn kernel(&mut self) -> fmt::Result {
        let onf = self.onf;
        let (mut arguments, mut scratch) = (Vec::new(), Vec::new());
        for (id, buffer) in (0..).map(BufferId).zip(&onf.buffers) {
            match buffer.space {
                Space::Argument { written } => {
                    arguments.push(self.declare(id, if written { "out " } else { "" }).1);
                }
                Space::Shared { offset } => {
                    scratch.push(format!("shared {} at byte {offset}", self.declare(id, "").1));
                }
                Space::Private { offset } => {
                    scratch.push(format!("private {} at byte {offset}", self.declare(id, "").1));
                }
                Space::Register { .. } => {}
            }
        }
        arguments.extend(onf.integers.iter().map(|var| self.page.integer(*var)));
        self.page.line(0, &format!("{}({})", onf.name, arguments.join(", ")))?;
        scratch.iter().try_for_each(|line| self.page.line(1, line))?;
        for (number, phase) in onf.phases.iter().enumerate() {
            let worker = self.page.bind(phase.worker);
            match phase.workers {
                1 => self.page.line(1, &format!("phase {number}, on one worker:"))?,
                n => self.page.line(1, &format!("phase {number}, on each {worker} < {n}:"))?,
            }
            self.block(2, &phase.body)?;
            self.page.release(&worker);
        }
        Ok(())
    }

    fn block(&mut self, depth: usize, body: &[Stmt]) -> fmt::Result {
        body.iter().try_for_each(|stmt| self.stmt(depth, stmt))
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
                let (name, declaration) = self.declare(*buffer, "");
                self.page.line(depth, &format!("registers {declaration}"))?;
                self.block(depth, body)?;
                self.page.release(&name);
                Ok(())
            }
            Stmt::Store { to, value, nontemporal } => {
                let note = if *nontemporal { "  # past the caches" } else { "" };
                self.page.line(
                    depth,
                    &format!("{} = {}{note}", self.page.access(to), self.page.expr(value, 0)),
                )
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
        let serial = matches!(outermost, Stmt::For { level: Level::Serial, .. });
        let (mut heads, mut names) = (Vec::new(), Vec::new());
        let mut inside = std::slice::from_ref(outermost);
        while let [Stmt::For { var, start, stop, level, body }] = inside
            && (*level == Level::Serial) == serial
        {
            let range = self.page.range(start, stop);
            let level = match *level {
                Level::Serial => String::new(),
                Level::Unrolled => " unrolled".into(),
                Level::Lanes(width) if stop.as_constant() == Some(width) => " lanes".into(),
                Level::Lanes(width) => format!(" of {width} lanes"),
            };
            let name = self.page.bind(*var);
            heads.push(format!("{name} {range}{level}"));
            names.push(name);
            inside = body;
        }
        self.page.line(depth, &format!("for {}:", heads.join(", ")))?;
        self.block(depth + 1, inside)?;
        for name in names {
            self.page.release(&name);
        }
        Ok(())
    }

    /// Names a buffer. Gives that name, and the declaration.
    fn declare(&mut self, id: BufferId, qualifier: &str) -> (String, String) {
        let Buffer { name, dtype, len, space } = &self.onf[id];
        let name = self.page.name(id, name);
        let declaration = match space {
            Space::Register { lanes: lanes @ 2.. } => {
                format!("{name}: {} × {dtype}[{lanes}]", len / lanes)
            }
            _ => format!("{name}: {qualifier}{dtype}[{len}]"),
        };
        (name, declaration)
    }
}
