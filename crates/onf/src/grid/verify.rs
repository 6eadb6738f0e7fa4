//! The invariants of a grid that can be checked without running it.

use rhocast_algebra::{DType, Expr, Index, Var};

use super::matrix;
use super::{Access, Buffer, BufferId, Grid, Launch, Space, Statement, Stmt, VECTOR_BYTES};
use crate::fault::{Fault, FaultKind};
use crate::verify::require;

/// Checks scopes, and that each statement has operands of the types and in the spaces that it takes.
/// Ranges, alignment, races and uninitialised reads are left to [`super::interpret`].
pub fn verify(grid: &Grid) -> Result<(), Fault> {
    grid.verify_each(|launch, given| {
        let vars = given.iter().chain([&launch.thread]).map(|var| (*var, false)).collect();
        Scope { grid, launch, vars, registers: Vec::new() }.block(&launch.body)
    })
}

/// Where an operand lies, as far as a statement cares.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Operand {
    Device,
    Shared,
    Register,
    Fragment,
}

use Operand::{Device, Fragment, Register, Shared};

struct Scope<'a> {
    grid: &'a Grid,
    launch: &'a Launch,
    /// The variables that have a value, and whether each is the counter of an unrolled loop.
    vars: Vec<(Var, bool)>,
    registers: Vec<BufferId>,
}

impl Scope<'_> {
    fn block(&mut self, body: &[Stmt]) -> Result<(), Fault> {
        let visible = (self.vars.len(), self.registers.len());
        body.iter().try_for_each(|stmt| self.stmt(stmt))?;
        self.vars.truncate(visible.0);
        self.registers.truncate(visible.1);
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Fault> {
        match stmt {
            Stmt::For { var, start, stop, unrolled, body } => {
                self.indices([start, stop])?;
                let constant = start.as_constant().and(stop.as_constant()).is_some();
                require!(constant || !unrolled, "an unrolled loop has a variable bound");
                self.bind(*var, *unrolled)?;
                self.block(body)?;
                self.vars.pop();
                Ok(())
            }
            Stmt::If { all, then, otherwise } => {
                self.indices(all)?;
                self.block(then)?;
                self.block(otherwise)
            }
            Stmt::IfNan { value, body } => {
                require!(self.operand(value)? == Register, "what may be a NaN is no register");
                self.block(body)
            }
            Stmt::Part { title, body } => self.block(body).map_err(|fault| fault.inside(title)),
            Stmt::Let { var, value } => self.indices([value]).and_then(|()| self.bind(*var, false)),
            Stmt::Alloc(buffer) => {
                let Buffer { name, space, .. } = &self.grid[*buffer];
                let fresh = *space == Space::Register && !self.registers.contains(buffer);
                require!(fresh, "{name} is allocated, but is no register or has its scope");
                self.registers.push(*buffer);
                Ok(())
            }
            _ => self.action(stmt),
        }
    }

    fn action(&self, stmt: &Stmt) -> Result<(), Fault> {
        let accesses = stmt.accesses();
        let Some(to) = accesses.first().map(|access| &self.grid[access.buffer]) else {
            return Ok(());
        };
        require!(
            to.space != Space::Argument { written: false },
            "the input {} is written",
            to.name
        );
        let operands: Vec<Operand> =
            accesses.iter().map(|access| self.operand(access)).collect::<Result<_, _>>()?;
        let dtype = |at: usize| self.grid[accesses[at].buffer].dtype;
        let is_vector = |count: i64, dtype: DType| {
            count > 1 && count.count_ones() == 1 && count * dtype.bytes() <= VECTOR_BYTES
        };
        let in_warps = self.launch.threads % matrix::LANES == 0;
        let fits = match (stmt, &operands[..]) {
            (Stmt::Store { value, .. }, _) => {
                self.expr(value).map(|()| !operands.contains(&Fragment))?
            }
            (Stmt::Move { count, .. }, [Register, Device | Shared]) => is_vector(*count, dtype(1)),
            (Stmt::Move { count, .. }, [Device | Shared | Fragment, Register]) => {
                is_vector(*count, dtype(0))
            }
            (Stmt::AsyncCopy { count, all, .. }, [Shared, Device]) => {
                self.indices(all)?;
                dtype(0) == dtype(1) && [4, 8, 16].contains(&(count * dtype(0).bytes()))
            }
            (Stmt::Shuffle { mask, .. }, [Register, Register]) => {
                (1..self.launch.threads).contains(mask)
            }
            (Stmt::MatrixLoad { count, .. }, [Fragment, Shared]) => {
                in_warps && dtype(0) == dtype(1) && [1, 2, 4].contains(count)
            }
            (Stmt::Mma { .. }, [Register, Fragment, Fragment]) => {
                in_warps && dtype(0) == DType::F32 && dtype(1) == dtype(2)
            }
            _ => false,
        };
        require!(fits, "what writes {} cannot take operands in {operands:?}", to.name);
        Ok(())
    }

    fn expr(&self, expr: &Expr<Access>) -> Result<(), Fault> {
        require!(!matches!(expr, Expr::Acc), "an accumulator of the DNF is left");
        self.indices(expr.own_indices())?;
        expr.operands().iter().try_for_each(|operand| self.expr(operand))
    }

    fn operand(&self, access: &Access) -> Result<Operand, Fault> {
        let Buffer { name, dtype, space, .. } = &self.grid[access.buffer];
        self.indices([&access.offset])?;
        match space {
            Space::Argument { .. } | Space::Global { .. } => Ok(Device),
            Space::Shared { .. } => Ok(Shared),
            Space::Register => {
                require!(
                    self.registers.contains(&access.buffer),
                    "{name} is used outside its scope"
                );
                let known =
                    access.offset.vars().iter().all(|var| self.vars.contains(&(*var, true)));
                require!(known, "one of the registers {name} is chosen at run time");
                Ok(if dtype.bytes() > 2 { Register } else { Fragment })
            }
        }
    }

    fn bind(&mut self, var: Var, unrolled: bool) -> Result<(), Fault> {
        require!(!self.is_bound(var), "{} is named inside itself", self.grid.vars[var].name);
        self.vars.push((var, unrolled));
        Ok(())
    }

    fn indices<'i>(&self, indices: impl IntoIterator<Item = &'i Index>) -> Result<(), Fault> {
        let stray = indices.into_iter().flat_map(Index::vars).find(|var| !self.is_bound(*var));
        let name = stray.map_or("", |var| &self.grid.vars[var].name);
        require!(stray.is_none(), "{name} is used outside its scope");
        Ok(())
    }

    fn is_bound(&self, var: Var) -> bool {
        self.vars.iter().any(|(bound, _)| *bound == var)
    }
}
