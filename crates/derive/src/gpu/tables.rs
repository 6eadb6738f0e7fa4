//! The variables and the buffers of a GPU's ONF while it is built, and the control flow of both its levels.

use std::ops::DerefMut;

use rhocast_algebra::index::{gamma, indices, product};
use rhocast_algebra::{DType, Expr, Index, Var, Vars};
use rhocast_onf::grid::{Access, Buffer, BufferId, Space, VECTOR_BYTES};

/// The bytes of a register.
pub const WORD_BYTES: i64 = 4;
/// The bytes that the device's memory moves at once, at the least.
pub const SECTOR_BYTES: i64 = 32;

pub struct Tables {
    pub compute: DType,
    pub vars: Vars,
    pub buffers: Vec<Buffer>,
}

impl Tables {
    pub fn buffer(&self, access: &Access) -> &Buffer {
        &self.buffers[access.buffer.0 as usize]
    }

    pub fn add_buffer(
        &mut self,
        name: impl Into<String>,
        dtype: DType,
        len: i64,
        space: Space,
    ) -> BufferId {
        self.buffers.push(Buffer { name: name.into(), dtype, len, space });
        BufferId(self.buffers.len() as u32 - 1)
    }

    /// A tile or some registers, with an element for each value of these variables, and the one that they select.
    pub fn registers(&mut self, name: impl Into<String>, dtype: DType, along: &[Var]) -> Access {
        let buffer = self.add_buffer(name, dtype, self.count(along), Space::Register);
        Access {
            buffer,
            offset: gamma(&indices(along), &self.vars.extents(along)).simplify(&self.vars),
        }
    }

    /// The type of a value.
    pub fn type_of(&self, expr: &Expr<Access>) -> DType {
        expr.dtype(self.compute, &|from| self.buffer(from).dtype).unwrap_or(self.compute)
    }

    pub fn is_register(&self, access: &Access) -> bool {
        self.buffer(access).space == Space::Register
    }

    pub fn is_global(&self, access: &Access) -> bool {
        matches!(self.buffer(access).space, Space::Argument { .. } | Space::Global { .. })
    }

    /// The elements of the widest access to a buffer.
    pub fn vector_of(&self, access: &Access) -> i64 {
        VECTOR_BYTES / self.buffer(access).dtype.bytes()
    }

    /// The registers that one value takes.
    pub fn words(&self) -> i64 {
        self.compute.bytes() / WORD_BYTES
    }

    /// A new variable with the values `0..count`.
    pub fn counter(&mut self, name: impl Into<String>, count: i64) -> Var {
        self.vars.add(name, 0, count - 1)
    }

    pub fn extent(&self, var: Var) -> i64 {
        self.vars.extent(var)
    }

    pub fn count(&self, vars: &[Var]) -> i64 {
        product(vars.iter().map(|var| self.extent(*var)))
    }

    pub fn name(&self, var: Var) -> String {
        self.vars[var].name.clone()
    }

    /// `access` with a variable replaced.
    pub fn moved(&self, access: &Access, var: Var, value: impl Into<Index>) -> Access {
        Access { offset: access.offset.with(var, &value.into()).simplify(&self.vars), ..*access }
    }

    /// `expr` with a variable replaced.
    pub fn put(&self, expr: &Expr<Access>, var: Var, value: impl Into<Index>) -> Expr<Access> {
        let value = value.into();
        expr.substitute(&|v| (v == var).then(|| value.clone()), &self.vars)
    }

    /// The conditions that the ranges leave open, or `None` if one of them never holds.
    pub fn undecided(&self, all: &[Index]) -> Option<Vec<Index>> {
        let mut open = Vec::new();
        for condition in all.iter().map(|condition| condition.simplify(&self.vars)) {
            match condition.range(&self.vars) {
                (_, ..0) => return None,
                (..0, _) if !open.contains(&condition) => open.push(condition),
                _ => {}
            }
        }
        Some(open)
    }
}

/// What writes the statements of one level.
pub trait Control: DerefMut<Target = Tables> + Sized {
    type Stmt;

    fn repeat(var: Var, range: (Index, Index), unrolled: bool, body: Vec<Self::Stmt>)
    -> Self::Stmt;

    fn branch(all: Vec<Index>, then: Vec<Self::Stmt>, otherwise: Vec<Self::Stmt>) -> Self::Stmt;

    fn define(var: Var, value: Index) -> Self::Stmt;

    /// `value`, through a name that `body` gives it unless it is as short as one.
    fn named(
        &mut self,
        body: &mut Vec<Self::Stmt>,
        name: impl Into<String>,
        value: Index,
    ) -> Index {
        let value = value.simplify(&self.vars);
        if value.as_constant().is_some() || value.as_var().is_some() {
            return value;
        }
        let (least, most) = value.range(&self.vars);
        let var = self.vars.add(name, least, most);
        body.push(Self::define(var, value));
        var.into()
    }

    /// `body` written out for each value of these counters.
    fn unrolled(&self, counters: &[Var], body: Vec<Self::Stmt>) -> Vec<Self::Stmt> {
        let several = counters.iter().rev().filter(|var| self.extent(**var) > 1);
        several.fold(body, |body, var| {
            vec![Self::repeat(*var, (0.into(), self.extent(*var).into()), true, body)]
        })
    }

    /// A loop over `start..stop`. There is none if the ranges show it to have one step at most.
    fn serial(
        &mut self,
        name: impl Into<String>,
        (start, stop): (Index, Index),
        body: impl FnOnce(&mut Self, Index) -> Vec<Self::Stmt>,
    ) -> Vec<Self::Stmt> {
        let (start, stop) = (start.simplify(&self.vars), stop.simplify(&self.vars));
        let (least, most) = (start.range(&self.vars).0, stop.range(&self.vars).1 - 1);
        match (stop.clone() - &start).range(&self.vars) {
            (_, ..=0) => Vec::new(),
            (1, 1) => body(self, start),
            _ if least >= most => {
                let only = body(self, least.into());
                self.when(&[stop - start - 1], only)
            }
            _ => {
                let var = self.vars.add(name, least, most);
                vec![Self::repeat(var, (start, stop), false, body(self, var.into()))]
            }
        }
    }

    /// `then` where none of `all` is negative.
    fn when(&self, all: &[Index], then: Vec<Self::Stmt>) -> Vec<Self::Stmt> {
        self.choose(all, then, Vec::new())
    }

    /// `then` where none of `all` is negative, and `otherwise` elsewhere.
    fn choose(
        &self,
        all: &[Index],
        then: Vec<Self::Stmt>,
        otherwise: Vec<Self::Stmt>,
    ) -> Vec<Self::Stmt> {
        match self.undecided(all) {
            None => otherwise,
            Some(all) if all.is_empty() || (then.is_empty() && otherwise.is_empty()) => then,
            Some(all) if then.is_empty() && all.len() == 1 => {
                self.when(&[-all[0].clone() - 1], otherwise)
            }
            Some(all) => vec![Self::branch(all, then, otherwise)],
        }
    }
}

/// Makes a type with the field `tables` the writer of the statements in a module of the ONF.
macro_rules! writes {
    ($writer:ty, $level:ident) => {
        impl std::ops::Deref for $writer {
            type Target = $crate::gpu::tables::Tables;

            fn deref(&self) -> &Self::Target {
                &self.tables
            }
        }

        impl std::ops::DerefMut for $writer {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.tables
            }
        }

        impl $crate::gpu::tables::Control for $writer {
            type Stmt = rhocast_onf::$level::Stmt;

            fn repeat(
                var: Var,
                (start, stop): (Index, Index),
                unrolled: bool,
                body: Vec<Stmt>,
            ) -> Stmt {
                Stmt::For { var, start, stop, unrolled, body }
            }

            fn branch(all: Vec<Index>, then: Vec<Stmt>, otherwise: Vec<Stmt>) -> Stmt {
                Stmt::If { all, then, otherwise }
            }

            fn define(var: Var, value: Index) -> Stmt {
                Stmt::Let { var, value }
            }
        }
    };
}
pub(super) use writes;

/// Appends the variables that `ahead` has gained since `vars` was a copy of it. A new copy for each
/// segment of a program would take quadratic time.
pub fn catch_up(vars: &mut Vars, ahead: &Vars) {
    for info in (vars.len()..ahead.len()).map(|at| &ahead[Var(at as u32)]) {
        vars.add(&info.name, info.min, info.max);
    }
}

/// The least power of two that is not below `n`.
pub fn power_above(n: i64) -> i64 {
    (n.clamp(1, 1 << 62) as u64).next_power_of_two() as i64
}

/// The greatest power of two that is not above `n`, and at least 1.
pub fn power_below(n: i64) -> i64 {
    1 << n.max(1).ilog2()
}

pub fn read(from: &Access) -> Expr<Access> {
    Expr::Read(from.clone())
}
