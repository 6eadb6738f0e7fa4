//! The invariants of an ONF that can be checked without running it.

use rhocast_algebra::expr::Unary;
use rhocast_algebra::{DType, Expr, Index, Var};

use crate::fault::{Fault, FaultKind};
use crate::form::{Access, Buffer, BufferId, Level, Onf, Phase, Space, Stmt};

/// Returns a [`FaultKind::Malformed`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(Fault::new(FaultKind::Malformed, format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Checks types, scopes, and the rules of unrolled loops, lanes and registers.
/// Ranges, races and uninitialised reads are left to [`crate::interpret`].
pub fn verify(onf: &Onf) -> Result<(), Fault> {
    require!(matches!(onf.compute, DType::F32 | DType::F64), "{} is no compute type", onf.compute);
    require!(
        onf.buffers.is_sorted_by_key(|buffer| !matches!(buffer.space, Space::Argument { .. })),
        "the caller's arrays do not come first"
    );
    onf.buffers.iter().try_for_each(|buffer| declaration(onf, buffer))?;
    for (number, phase) in onf.phases.iter().enumerate() {
        let mut scope = Scope { onf, counters: Vec::new(), registers: Vec::new() };
        scope.phase(phase).map_err(|fault| fault.inside(format!("phase {number}")))?;
    }
    Ok(())
}

fn declaration(onf: &Onf, buffer: &Buffer) -> Result<(), Fault> {
    let Buffer { name, dtype, len, space } = buffer;
    require!(*len >= 0, "{name} has {len} elements");
    match *space {
        Space::Argument { .. } => {
            require!(
                dtype.is_integer() || dtype.bytes() <= onf.compute.bytes(),
                "{name} is wider than the compute type"
            );
        }
        Space::Shared { offset } | Space::Private { offset } => {
            require!(offset >= 0 && offset % dtype.bytes() == 0, "{name} starts at byte {offset}");
        }
        Space::Register { lanes } => {
            require!(
                is_width(lanes) && len % lanes == 0,
                "{name} has {len} elements in {lanes} lanes"
            );
            require!(*dtype == dtype.held_as(onf.compute), "the registers {name} are {dtype}");
        }
    }

    Ok(())
}

fn is_width(lanes: i64) -> bool {
    lanes > 0 && lanes.count_ones() == 1
}

struct Scope<'a> {
    onf: &'a Onf,
    /// The variables that have a value, outermost first.
    counters: Vec<(Var, Level)>,
    registers: Vec<BufferId>,
}

impl Scope<'_> {
    fn phase(&mut self, phase: &Phase) -> Result<(), Fault> {
        for var in self.onf.integers.iter().chain([&phase.worker]) {
            self.bind(*var, Level::Serial)?;
        }
        let (range, workers) = (&self.onf.vars[phase.worker], phase.workers);
        require!(workers >= 1, "there are {workers} workers");
        require!(
            range.min <= 0 && workers - 1 <= range.max,
            "{} cannot count {workers} workers",
            range.name
        );
        self.block(&phase.body)
    }

    fn block(&mut self, body: &[Stmt]) -> Result<(), Fault> {
        body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Fault> {
        match stmt {
            Stmt::For { var, start, stop, level, body } => {
                self.indices([start, stop])?;
                self.bind(*var, *level)?;
                let checked =
                    check_level(*level, start, stop, body).and_then(|()| self.block(body));
                self.counters.pop();
                checked.map_err(|fault| fault.inside(format!("for {}", self.onf.vars[*var].name)))
            }
            Stmt::If { all, then, otherwise } => {
                self.indices(all)?;
                self.block(then)?;
                self.block(otherwise)
            }
            Stmt::Alloc { buffer, body } => {
                let Buffer { name, space, .. } = self.buffer(*buffer)?;
                require!(
                    matches!(space, Space::Register { .. }),
                    "{name} is allocated, but is no register"
                );
                require!(!self.registers.contains(buffer), "{name} is allocated inside itself");
                self.registers.push(*buffer);
                self.block(body)?;
                self.registers.pop();
                Ok(())
            }
            Stmt::Store { to, value, nontemporal } => {
                self.access(to)?;
                self.target(to, *nontemporal)?;
                self.typed(value, self.onf[to.buffer].dtype.held_as(self.onf.compute))
            }
            Stmt::Exit(all) => {
                require!(
                    self.counters.last().is_some_and(|(_, level)| *level == Level::Steps),
                    "an exit has no loop"
                );
                self.indices(all)
            }
            Stmt::Fork(phase) => {
                require!(
                    self.onf.status.is_some() && self.registers.is_empty(),
                    "a fork cannot stand here"
                );
                self.bind(phase.worker, Level::Serial)?;
                self.block(&phase.body)?;
                self.counters.pop();
                Ok(())
            }
            Stmt::Prefetch(access) => {
                self.access(access)?;
                let Buffer { name, space, .. } = &self.onf[access.buffer];
                require!(
                    !matches!(space, Space::Register { .. }),
                    "the register {name} is prefetched"
                );
                Ok(())
            }
            Stmt::Part { title, body } => self.block(body).map_err(|fault| fault.inside(title)),
        }
    }

    /// An expression that must be of a type.
    fn typed(&self, expr: &Expr<Access>, wanted: DType) -> Result<(), Fault> {
        require!(!matches!(expr, Expr::Acc), "an accumulator of the DNF is left");
        match expr {
            Expr::Read(access) => self.access(access)?,
            _ => self.indices(expr.own_indices())?,
        }
        let compute = self.onf.compute;
        let own = match expr {
            Expr::Const(number) if number.to_bits() != 0 => Some(compute),
            Expr::Select(..) | Expr::Guard(..) => None,
            _ => expr.dtype(compute, &|read| self.onf[read.buffer].dtype),
        };
        require!(
            own.is_none_or(|own| own == wanted),
            "a value of {} stands for one of {wanted}",
            own.unwrap_or(wanted)
        );
        expr.operands().iter().enumerate().try_for_each(|(at, operand)| {
            self.typed(
                operand,
                match expr {
                    Expr::Unary(Unary::Convert(from, _), _) => *from,
                    Expr::Select(compare, _) if at < 2 => compare.operand_type(compute),
                    _ => wanted,
                },
            )
        })
    }

    fn access(&self, access: &Access) -> Result<(), Fault> {
        let Buffer { name, space, .. } = self.buffer(access.buffer)?;
        self.indices([&access.offset])?;
        if let Space::Register { .. } = space {
            require!(self.registers.contains(&access.buffer), "{name} is used outside its scope");
            for (var, _) in self.counters.iter().filter(|(_, level)| level.is_serial()) {
                let counter = &self.onf.vars[*var].name;
                require!(
                    !access.offset.uses(*var),
                    "{counter} chooses among the registers {name} at run time"
                );
            }
        }
        Ok(())
    }

    fn target(&self, to: &Access, nontemporal: bool) -> Result<(), Fault> {
        let Buffer { name, space, .. } = &self.onf[to.buffer];
        require!(*space != Space::Argument { written: false }, "the input {name} is stored to");
        let Space::Register { lanes } = *space else { return Ok(()) };
        require!(!nontemporal, "a store to the register {name} is non-temporal");
        let whole = match self.counters.last() {
            Some((lane, Level::Lanes(width))) => {
                *width == lanes
                    && (lanes == 1 || to.offset.stride(*lane) == Some(1))
                    && to.offset.with(*lane, &0.into()).modulo(lanes) == 0.into()
            }
            _ => lanes == 1,
        };
        require!(whole, "a register of {name} is not stored to whole, in lane order");
        Ok(())
    }

    fn buffer(&self, id: BufferId) -> Result<&Buffer, Fault> {
        require!((id.0 as usize) < self.onf.buffers.len(), "there is no buffer {}", id.0);
        Ok(&self.onf[id])
    }

    fn bind(&mut self, var: Var, level: Level) -> Result<(), Fault> {
        let name = self.name(var)?;
        require!(!self.is_bound(var), "{name} is counted inside itself");
        self.counters.push((var, level));
        Ok(())
    }

    fn indices<'i>(&self, indices: impl IntoIterator<Item = &'i Index>) -> Result<(), Fault> {
        for var in indices.into_iter().flat_map(Index::vars) {
            require!(self.is_bound(var), "{} is used outside its loop", self.name(var)?);
        }
        Ok(())
    }

    fn is_bound(&self, var: Var) -> bool {
        self.counters.iter().any(|(bound, _)| *bound == var)
    }

    fn name(&self, var: Var) -> Result<&str, Fault> {
        require!((var.0 as usize) < self.onf.vars.len(), "there is no variable {}", var.0);
        Ok(&self.onf.vars[var].name)
    }
}

fn check_level(level: Level, start: &Index, stop: &Index, body: &[Stmt]) -> Result<(), Fault> {
    let bounds = start.as_constant().zip(stop.as_constant());
    match level {
        Level::Serial | Level::Steps => {}
        Level::Unrolled => require!(bounds.is_some(), "an unrolled loop has a variable bound"),
        Level::Lanes(width) => {
            let fits =
                bounds.is_some_and(|(start, stop)| start == 0 && (0..=width).contains(&stop));
            require!(is_width(width) && fits, "the loop does not fit {width} lanes");
            require!(
                matches!(body, [Stmt::Store { .. }]),
                "the body of a lane loop is not one store"
            );
        }
    }
    Ok(())
}
