//! A grid as a listing for people.

use std::fmt::{self, Formatter};

use super::{Grid, Launch, Statement, Stmt};
use crate::listing::Page;

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.list(f, |page, depth, launch| {
            let Launch { blocks, threads, .. } = launch;
            let [block, thread] = [launch.block, launch.thread].map(|var| page.bind(var));
            page.line(depth, &format!("launch on each {block} < {blocks}, {thread} < {threads}:"))?;
            self.list_shared(page, depth + 1, launch)?;
            Listing { grid: self, page }.block(depth + 1, &launch.body)
        })
    }
}

struct Listing<'l, 'a, 'f> {
    grid: &'a Grid,
    page: &'l mut Page<'a, 'f>,
}

impl Listing<'_, '_, '_> {
    fn block(&mut self, depth: usize, body: &[Stmt]) -> fmt::Result {
        self.scoped(|this| body.iter().try_for_each(|stmt| this.stmt(depth, stmt)))
    }

    fn stmt(&mut self, depth: usize, stmt: &Stmt) -> fmt::Result {
        let text = match stmt {
            Stmt::For { .. } => return self.scoped(|this| this.nest(depth, stmt)),
            Stmt::If { all, then, otherwise } => {
                self.page.line(depth, &format!("if {}:", self.page.condition(all)))?;
                self.block(depth + 1, then)?;
                if !otherwise.is_empty() {
                    self.page.line(depth, "else:")?;
                }
                return self.block(depth + 1, otherwise);
            }
            Stmt::IfNan { value, body } => {
                self.page.line(depth, &format!("if {} is NaN:", self.page.access(value)))?;
                return self.block(depth + 1, body);
            }
            Stmt::Part { title, body } => {
                self.page.line(depth, &format!("# {title}"))?;
                return self.block(depth, body);
            }
            Stmt::Let { var, value } => {
                let value = self.page.index(value);
                format!("let {} = {value}", self.page.bind(*var))
            }
            Stmt::Alloc(id) => {
                format!("registers {}", self.page.declare(*id, &self.grid[*id], false))
            }
            _ => self.action(stmt),
        };
        self.page.line(depth, &text)
    }

    /// A statement that has no body and gives no name.
    fn action(&self, stmt: &Stmt) -> String {
        let at: Vec<String> = stmt.accesses().iter().map(|a| self.page.access(a)).collect();
        match stmt {
            Stmt::Store { value, .. } => format!("{} = {}", at[0], self.page.expr(value, 0)),
            Stmt::Move { count, .. } => format!("{} = {count} from {}", at[0], at[1]),
            Stmt::AsyncCopy { count, all, .. } if all.is_empty() => {
                format!("fetch {} = {count} from {}", at[0], at[1])
            }
            Stmt::AsyncCopy { count, all, .. } => {
                let condition = self.page.condition(all);
                format!("fetch {} = where({condition}, {count} from {}, 0)", at[0], at[1])
            }
            Stmt::Commit => "close the batch of fetches".into(),
            Stmt::Wait(pending) => format!("await all batches but {pending}"),
            Stmt::Shuffle { mask, .. } => format!("{} = {} of lane ^ {mask}", at[0], at[1]),
            Stmt::MatrixLoad { count, transposed, .. } => {
                let how = if *transposed { " transposed" } else { "" };
                format!("{} = {count}{how} matrices with a row at {}", at[0], at[1])
            }
            Stmt::Mma { .. } => format!("{} += mma({}, {})", at[0], at[1], at[2]),
            _ => "barrier".into(),
        }
    }

    /// Loops that hold nothing but each other share a line, if all or none of them are unrolled.
    fn nest(&mut self, depth: usize, outermost: &Stmt) -> fmt::Result {
        let written_out = matches!(outermost, Stmt::For { unrolled: true, .. });
        let (mut heads, mut inside) = (Vec::new(), std::slice::from_ref(outermost));
        while let [Stmt::For { var, start, stop, unrolled, body }] = inside
            && *unrolled == written_out
        {
            let range = self.page.range(start, stop);
            heads.push(format!("{} {range}", self.page.bind(*var)));
            inside = body;
        }
        let how = if written_out { " unrolled" } else { "" };
        self.page.line(depth, &format!("for {}{how}:", heads.join(", ")))?;
        self.block(depth + 1, inside)
    }

    fn scoped(&mut self, print: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        let outer = self.page.visible.len();
        print(self).map(|()| self.page.visible.truncate(outer))
    }
}
