//! The Denotational Normal Form: what a kernel computes, to the bit, at given sizes.

use crate::dtype::DType;
use crate::expr::{Binary, Expr, Located};
use crate::index::{Index, Var, Vars};
pub use crate::order::{Chunks, Kind, Order, Run};

/// A kernel as a sequence of stages, each of which defines one array.
#[derive(Clone, Debug, PartialEq)]
pub struct Dnf {
    /// The kernel's name.
    pub name: String,
    /// The type of all arithmetic and of every temporary: `F32` or `F64`.
    pub compute: DType,
    /// Every axis and run-time integer. No two stages share an axis.
    pub vars: Vars,
    /// The run-time integers, in the order of the arguments.
    pub integers: Vec<Var>,
    /// The arguments as declared, then the results as declared, then the temporaries.
    pub arrays: Vec<Array>,
    /// One stage for each array that is not an input. A stage reads only what is defined before it,
    /// and every temporary is read by some stage.
    pub stages: Vec<Stage>,
}

/// A position in [`Dnf::arrays`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArrayId(pub u32);

/// An array. Those that the caller sees are dense and row-major.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    /// Unique within the kernel.
    pub name: String,
    /// Who provides it and who sees it.
    pub role: Role,
    /// Values are rounded to this type when stored, and later stages read the rounded values.
    pub dtype: DType,
    /// ρ.
    pub shape: Vec<i64>,
}

/// Who provides an array and who sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An argument that is only read.
    Input,
    /// An argument that is also a result. Its own stage, and the temporaries that serve only that
    /// stage, read the old value of the element being defined. Later stages read new values.
    InOut,
    /// A result.
    Output,
    /// A name for values. It implies no storage.
    Temporary,
}

/// `out[axes] = value`, where `value` may use the result of one fold as [`Expr::Acc`].
///
/// A stage is total: every read that its guards let through is in range, for every element of `out`.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// The array that it defines.
    pub out: ArrayId,
    /// The free axes, one for each dimension of `out`, each from 0 to that dimension's extent.
    pub axes: Vec<Var>,
    /// The fold, if there is one. `value` then uses it.
    pub fold: Option<Fold>,
    /// The element.
    pub value: Expr<Read>,
}

/// ψ: one element of an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    /// The array.
    pub array: ArrayId,
    /// One subscript for each dimension.
    pub subscripts: Vec<Index>,
}

/// A reduction. `R` says what a read is.
#[derive(Clone, Debug, PartialEq)]
pub struct Fold<R = Read> {
    /// The operator, which gives the identity and joins strands and chunks.
    pub op: FoldOp,
    /// At least one axis, outermost first.
    pub axes: Vec<FoldAxis>,
    /// The next value of the accumulator: `Fma(a, b, Acc)` for a sum of products, and
    /// `Binary(op, term, Acc)` otherwise. The term does not use `Acc`.
    pub step: Expr<R>,
    /// The order of the steps.
    pub order: Order,
}

/// An axis of a fold, over `start..stop`, which may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct FoldAxis {
    /// The variable.
    pub var: Var,
    /// The first value. It may use free axes, outer axes of the fold and run-time integers.
    pub start: Index,
    /// One past the last value, in the same variables.
    pub stop: Index,
}

/// A reducing operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoldOp {
    /// `+`, from 0.
    Sum,
    /// `*`, from 1.
    Product,
    /// `max`, from −∞.
    Max,
    /// `min`, from +∞.
    Min,
}

impl Dnf {
    /// Adds an array of the compute type, with as many `_` after its name as make that unique.
    pub(crate) fn declare(&mut self, mut name: String, role: Role, shape: Vec<i64>) -> ArrayId {
        while self.arrays.iter().any(|array| array.name == name) {
            name.push('_');
        }
        self.arrays.push(Array { name, role, dtype: self.compute, shape });
        ArrayId(self.arrays.len() as u32 - 1)
    }
}

impl Stage {
    /// The step of the fold, if there is one, and the value.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr<Read>> {
        self.fold.iter().map(|fold| &fold.step).chain([&self.value])
    }

    /// The same, to be rewritten.
    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr<Read>> {
        self.fold.iter_mut().map(|fold| &mut fold.step).chain([&mut self.value])
    }

    /// Every read of those.
    pub fn reads(&self) -> Vec<&Read> {
        self.exprs().flat_map(Expr::reads).collect()
    }
}

impl FoldAxis {
    /// Two indices, neither of which is negative if `index` is in its range.
    pub fn within(&self, index: &Index) -> [Index; 2] {
        [index.clone() - &self.start, self.stop.clone() - 1 - index]
    }

    /// Whether one of its bounds uses `var`.
    pub fn depends_on(&self, var: Var) -> bool {
        self.start.uses(var) || self.stop.uses(var)
    }

    /// `axes` with a variable of their bounds replaced.
    pub fn all_with(axes: &[FoldAxis], var: Var, value: &Index) -> Vec<FoldAxis> {
        let with = |axis: &FoldAxis| FoldAxis {
            var: axis.var,
            start: axis.start.with(var, value),
            stop: axis.stop.with(var, value),
        };
        axes.iter().map(with).collect()
    }
}

impl FoldOp {
    /// Every operator.
    pub const ALL: [FoldOp; 4] = [FoldOp::Sum, FoldOp::Product, FoldOp::Max, FoldOp::Min];

    /// The result over an empty range.
    pub fn identity(self) -> f64 {
        match self {
            FoldOp::Sum => 0.0,
            FoldOp::Product => 1.0,
            FoldOp::Max => f64::NEG_INFINITY,
            FoldOp::Min => f64::INFINITY,
        }
    }

    /// The operation on two values.
    pub fn binary(self) -> Binary {
        match self {
            FoldOp::Sum => Binary::Add,
            FoldOp::Product => Binary::Mul,
            FoldOp::Max => Binary::Max,
            FoldOp::Min => Binary::Min,
        }
    }

    /// The [`Fold::step`] that takes `term`. A sum of products is a chain of FMAs.
    pub fn step<R>(self, term: Expr<R>) -> Expr<R> {
        match term {
            Expr::Binary(Binary::Mul, factors) if self == FoldOp::Sum => {
                let [a, b] = *factors;
                Expr::Fma(Box::new([a, b, Expr::Acc]))
            }
            term => Expr::binary(self.binary(), term, Expr::Acc),
        }
    }

    /// The spelling in kernels.
    pub fn name(self) -> &'static str {
        match self {
            FoldOp::Sum => "sum",
            FoldOp::Product => "prod",
            FoldOp::Max => "max",
            FoldOp::Min => "min",
        }
    }
}

impl Array {
    /// The number of elements. It saturates, since a temporary may be too large ever to be stored.
    pub fn elements(&self) -> i64 {
        self.shape.iter().fold(1, |count, extent| count.saturating_mul(*extent))
    }
}

impl std::ops::Index<ArrayId> for Dnf {
    type Output = Array;
    fn index(&self, id: ArrayId) -> &Array {
        &self.arrays[id.0 as usize]
    }
}

impl Located for Read {
    fn indices(&self) -> &[Index] {
        &self.subscripts
    }
    fn indices_mut(&mut self) -> &mut [Index] {
        &mut self.subscripts
    }
}
