//! What both front ends build a function with: typed values, counted loops, jumps and mathematics.

mod jumps;
mod library;
mod repeat;
mod value;

use std::mem;

use crate::error::{Refusal, Result};
use crate::form::{Assign, Axis, Expr, Id, Kind, Loop, Nest, Row, Stmt, Type};
pub use value::{Value, common};

/// Calls inside one another. Each is written out in place.
pub const DEEPEST_CALL: usize = 16;
/// The elements of an array that a list of values fills. Each takes a statement.
pub const MOST_LISTED: i64 = 4096;

/// Blocks inside one another, through calls too.
const DEEPEST: usize = 200;
/// Statements, with calls written out. Most of them vanish, as those that set a counter do.
const MOST_STATEMENTS: usize = 50_000;
/// Operations and operands of one value, with what it repeats written out.
const MOST_NODES: usize = 20_000;

#[derive(Default)]
pub struct Builder {
    pub nest: Nest,
    /// Where the statement at hand is.
    pub row: Row,
    block: Vec<Stmt>,
    /// The blocks around it.
    pub depth: usize,
    statements: usize,
}

/// A front end.
pub trait Reader: Sized {
    fn out(&mut self) -> &mut Builder;

    /// The statements that `read` adds, in place of adding them, and its answer.
    fn apart<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<Stmt>, T)> {
        let out = self.out();
        if out.depth == DEEPEST {
            return Err(out.refuse(format!("blocks are nested deeper than the limit of {DEEPEST}")));
        }
        out.depth += 1;
        let (outer, row) = (mem::take(&mut out.block), out.row);
        let answer = read(self)?;
        let out = self.out();
        (out.depth, out.row) = (out.depth - 1, row);
        Ok((mem::replace(&mut out.block, outer), answer))
    }

    fn block(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Stmt>> {
        Ok(self.apart(read)?.0)
    }

    /// Adds the statements of `read`, which is given a flag with which it can leave them.
    fn leavable(&mut self, read: impl FnOnce(&mut Self, Id) -> Result<()>) -> Result<()> {
        let flag = self.out().local("done", Type::Bool);
        let statements = self.block(|this| read(this, flag))?;
        let out = self.out();
        out.set(flag, Expr::Int(0))?;
        out.extend(jumps::without(flag, statements));
        Ok(())
    }

    /// Adds a choice. A branch that a constant rules out is not read.
    fn choose(
        &mut self,
        test: Expr,
        then: impl FnOnce(&mut Self) -> Result<()>,
        otherwise: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        match test.as_int() {
            Some(0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let (then, otherwise) = (self.block(then)?, self.block(otherwise)?);
                let row = self.out().row;
                self.out().push(Stmt::If(test, then, otherwise, row))
            }
        }
    }
}

impl Builder {
    pub fn refuse(&self, reason: impl Into<String>) -> Refusal {
        Refusal::new(self.row, reason)
    }

    pub fn variable(&mut self, name: &str, ty: Type, kind: Kind) -> Id {
        self.nest.add(name, ty, kind, self.row)
    }

    pub fn local(&mut self, name: &str, ty: Type) -> Id {
        self.variable(name, ty, Kind::Local)
    }

    pub fn counter(&mut self, name: &str) -> Id {
        self.variable(name, Type::I64, Kind::Counter)
    }

    /// Gives an array its extents, as they are now.
    pub fn declare(&mut self, id: Id, extents: Vec<Option<Expr>>) -> Result<()> {
        self.nest.variables[id.0].extents = vec![None; extents.len()];
        self.push(Stmt::Declare(id, extents, self.row))
    }

    pub fn push(&mut self, statement: Stmt) -> Result<()> {
        self.statements += 1;
        if self.statements > MOST_STATEMENTS {
            return Err(self.refuse(format!(
                "with its calls written out, the function has more steps than the limit of {MOST_STATEMENTS}"
            )));
        }
        self.block.push(statement);
        Ok(())
    }

    pub fn extend(&mut self, statements: Vec<Stmt>) {
        self.block.extend(statements);
    }

    pub fn leave(&mut self, flag: Id) -> Result<()> {
        self.push(Stmt::Leave(flag, self.row))
    }

    /// Loops over some ranges, of which the first is the outermost.
    pub fn each(&mut self, axes: Vec<Axis>, body: Vec<Stmt>) {
        let row = self.row;
        let wrap = |body: Vec<Stmt>, axis| {
            vec![Stmt::Loop(Loop { axis, test: None, body: body.into(), row })]
        };
        self.extend(axes.into_iter().rfold(body, wrap));
    }

    /// Refuses the function unless two extents turn out to be equal.
    pub fn same(&mut self, a: Expr, b: Expr) -> Result<()> {
        self.push(Stmt::Same(a, b, self.row))
    }

    /// Assigns a scalar a value of its type.
    pub fn set(&mut self, id: Id, value: Expr) -> Result<()> {
        self.push(Stmt::Assign(Assign::new(id, Vec::new(), value, self.row)))
    }

    /// Assigns an element a value, converted to its type.
    pub fn assign(&mut self, id: Id, subscripts: Vec<Expr>, value: Value) -> Result<()> {
        let value = self.convert(value, self.nest[id].ty)?.expr;
        self.push(Stmt::Assign(Assign::new(id, subscripts, value, self.row)))
    }

    /// A value as it is now, whatever is assigned later.
    pub fn capture(&mut self, name: &str, value: Value) -> Result<Value> {
        if value.is_constant() {
            return Ok(value);
        }
        let id = self.local(name, value.ty);
        self.set(id, value.expr)?;
        Ok(Value::new(Expr::scalar(id), value.ty))
    }

    /// The same for a subscript or a bound.
    pub fn index(&mut self, name: &str, index: Expr) -> Result<Expr> {
        Ok(self.capture(name, Value::new(index.unwrapped(), Type::I64))?.expr)
    }

    /// Refuses a value that repeats so many of its parts that it is too large to work with.
    fn bounded(&self, value: Value) -> Result<Value> {
        match value.expr.nodes() > MOST_NODES {
            true => Err(self.refuse("this expression is too large").hint("name some of its parts")),
            false => Ok(value),
        }
    }

    /// The function, with `first` before its other statements.
    pub fn finish(mut self, first: Vec<Stmt>) -> Nest {
        self.nest.body.statements = first.into_iter().chain(self.block).collect();
        self.nest
    }
}
