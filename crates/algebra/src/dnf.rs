//! The Denotational Normal Form: what a kernel computes, to the bit, at given sizes.

use std::collections::HashMap;

use crate::dtype::DType;
use crate::expr::{Binary, Expr, IntOp, Located};
use crate::index::{Index, Var, Vars, indices, product};
pub use crate::order::{Chunks, Kind, Order, Run};
pub use crate::program::{Check, Loop, LoopId, Update};

/// A kernel as a sequence of stages, each of which defines one array or updates a slice of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Dnf {
    /// The kernel's name.
    pub name: String,
    /// The type of all real arithmetic: `F32` or `F64`.
    pub compute: DType,
    /// Every axis, run-time integer and loop counter. No two stages share an axis.
    pub vars: Vars,
    /// The run-time integers, in the order of the arguments.
    pub integers: Vec<Var>,
    /// The arguments as declared, then the results as declared, then the kernel's own arrays.
    pub arrays: Vec<Array>,
    /// The stages, in the order in which they run. An array that is not an input is defined by one, or
    /// written by any number of updates. Every temporary is read by some stage.
    pub stages: Vec<Stage>,
    /// The sequential loops. The stages of each are neighbours.
    pub loops: Vec<Loop>,
    /// The subscripts and bounds that are checked at run time, by stages that write [`Dnf::status`].
    pub checks: Vec<Check>,
    /// The variable in which the first check that fails leaves its record: see [`Check`].
    pub status: Option<ArrayId>,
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
    /// The type in the kernel's text. Elements of `Bool` and `F8` are bytes here, a complex array has
    /// a last dimension of 2, and an `I4` array that is written has bytes for its pairs.
    pub declared: DType,
    /// ρ.
    pub shape: Vec<i64>,
}

/// Who provides an array and who sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An argument that is only read.
    Input,
    /// An argument that is also a result. If one stage defines it, only that stage and its temporaries
    /// read old values, and only of the element being defined.
    InOut,
    /// A result.
    Output,
    /// A name for values. It implies no storage.
    Temporary,
    /// Storage of the kernel's own, which updates write. It is dense and row-major.
    Variable,
}

impl Role {
    /// Whether the caller sees such an array.
    pub fn is_visible(self) -> bool {
        !matches!(self, Role::Temporary | Role::Variable)
    }
}

/// `out[axes] = value`, where `value` may use the result of one fold as [`Expr::Acc`].
///
/// A stage is total: every read that its guards let through is in range, for every element of `out`.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// The array that it defines.
    pub out: ArrayId,
    /// The free axes, one for each dimension of `out`, each from 0 to that dimension's extent.
    /// An update has its own.
    pub axes: Vec<Var>,
    /// The fold, if there is one. `value` then uses it.
    pub fold: Option<Fold>,
    /// The element.
    pub value: Expr<Read>,
    /// Where it writes, if it does not define `out`.
    pub update: Option<Update>,
    /// The innermost loop that repeats it.
    pub within: Option<LoopId>,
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
    /// `Add`, `Mul`, `Max` or `Min` of integers of this type.
    Int(DType, IntOp),
}

/// The names of a DNF's arrays, for a pass that adds more. With each goes a number of `_` up to which
/// the longer names are known to be taken too.
pub(crate) struct Names(HashMap<String, usize>);

impl Names {
    pub fn of(dnf: &Dnf) -> Names {
        Names(dnf.arrays.iter().map(|array| (array.name.clone(), 0)).collect())
    }

    /// Adds an array of the compute type, with as many `_` after its name as make that unique.
    pub fn declare(&mut self, dnf: &mut Dnf, stem: String, role: Role, shape: Vec<i64>) -> ArrayId {
        let mut name = stem.clone() + &"_".repeat(self.0.get(&stem).copied().unwrap_or(0));
        while self.0.contains_key(&name) {
            name.push('_');
        }
        let added = name.len() - stem.len();
        self.0.extend([(name.clone(), 0), (stem, added)]);
        dnf.arrays.push(Array::new(name, role, dnf.compute, shape));
        ArrayId(dnf.arrays.len() as u32 - 1)
    }
}

impl Stage {
    /// A stage outside all loops that defines an array.
    pub fn new(out: ArrayId, axes: Vec<Var>, fold: Option<Fold>, value: Expr<Read>) -> Stage {
        Stage { out, axes, fold, value, update: None, within: None }
    }

    /// Its free axes, and then those of its fold.
    pub fn all_axes(&self) -> impl Iterator<Item = Var> {
        let folded = self.fold.iter().flat_map(|fold| &fold.axes).map(|axis| axis.var);
        self.axes.iter().copied().chain(folded)
    }

    /// The element that it writes.
    pub fn target(&self) -> Read {
        let subscripts =
            self.update.as_ref().map_or_else(|| indices(&self.axes), |it| it.subscripts.clone());
        Read { array: self.out, subscripts }
    }

    /// Every index: of its update, of its fold's bounds and of its expressions.
    pub fn indices(&self) -> Vec<&Index> {
        let written = self.update.iter().flat_map(|it| it.subscripts.iter().chain(&it.lengths));
        let bounds =
            self.fold.iter().flat_map(|fold| &fold.axes).flat_map(|it| [&it.start, &it.stop]);
        let mut all: Vec<&Index> = written.chain(bounds).collect();
        self.exprs().for_each(|expr| expr.visit(&mut |node| all.extend(node.own_indices())));
        all
    }

    /// Replaces each of those.
    pub fn map_indices(&mut self, f: &mut impl FnMut(&Index) -> Index) {
        let written =
            self.update.iter_mut().flat_map(|it| it.subscripts.iter_mut().chain(&mut it.lengths));
        let bounds = self
            .fold
            .iter_mut()
            .flat_map(|fold| &mut fold.axes)
            .flat_map(|it| [&mut it.start, &mut it.stop]);
        written.chain(bounds).for_each(|index| *index = f(index));
        self.exprs_mut().for_each(|expr| expr.map_indices(f));
    }

    /// The arrays that it reads or loads from, with repeats.
    pub fn sources(&self) -> Vec<ArrayId> {
        let loaded =
            self.indices().into_iter().flat_map(Index::loads).map(|load| ArrayId(load.array));
        self.reads().iter().map(|read| read.array).chain(loaded).collect()
    }

    /// Gives each array that it touches another number.
    pub fn rename_arrays(&mut self, new: &impl Fn(ArrayId) -> ArrayId) {
        self.out = new(self.out);
        self.exprs_mut().for_each(|expr| expr.edit_reads(&mut |read| read.array = new(read.array)));
        self.map_indices(&mut |index| {
            index.edit_loads(&mut |load| load.array = new(ArrayId(load.array)).0)
        });
    }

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

impl<R: Clone> Fold<R> {
    /// What it folds.
    pub fn term(&self) -> Expr<R> {
        match &self.step {
            Expr::Fma(x) => Expr::binary(Binary::Mul, x[0].clone(), x[1].clone()),
            step => step.operands()[0].clone(),
        }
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
    /// Every operator on reals.
    pub const ALL: [FoldOp; 4] = [FoldOp::Sum, FoldOp::Product, FoldOp::Max, FoldOp::Min];

    /// The type of the accumulator.
    pub fn dtype(self, compute: DType) -> DType {
        if let FoldOp::Int(dtype, _) = self { dtype } else { compute }
    }

    /// [`FoldOp::identity`] as an expression.
    pub fn start<R>(self) -> Expr<R> {
        match self {
            FoldOp::Int(dtype, _) => Expr::Int(dtype, DType::of_slot(self.identity()).into()),
            _ => Expr::Const(self.identity()),
        }
    }

    /// The result over an empty range, in a slot.
    pub fn identity(self) -> f64 {
        match self {
            FoldOp::Sum => 0.0,
            FoldOp::Product => 1.0,
            FoldOp::Max => f64::NEG_INFINITY,
            FoldOp::Min => f64::INFINITY,
            FoldOp::Int(dtype, op) => DType::to_slot(match op {
                IntOp::Max => dtype.limits().0,
                IntOp::Min => dtype.limits().1,
                _ => (op == IntOp::Mul).into(),
            }),
        }
    }

    /// The operation on two values.
    pub fn binary(self) -> Binary {
        match self {
            FoldOp::Sum => Binary::Add,
            FoldOp::Product => Binary::Mul,
            FoldOp::Max => Binary::Max,
            FoldOp::Min => Binary::Min,
            FoldOp::Int(dtype, op) => Binary::Int(dtype, op),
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
            FoldOp::Product | FoldOp::Int(_, IntOp::Mul) => "prod",
            FoldOp::Max | FoldOp::Int(_, IntOp::Max) => "max",
            FoldOp::Min | FoldOp::Int(_, IntOp::Min) => "min",
            FoldOp::Sum | FoldOp::Int(..) => "sum",
        }
    }
}

impl Array {
    /// An array whose elements are as they are declared.
    pub fn new(name: String, role: Role, dtype: DType, shape: Vec<i64>) -> Array {
        Array { name, role, dtype, declared: dtype, shape }
    }

    /// The array that holds what a kernel's text declares.
    pub(crate) fn declared(
        name: String,
        role: Role,
        declared: DType,
        mut shape: Vec<i64>,
    ) -> Array {
        let dtype = match declared {
            DType::I4 if role == Role::Input => declared,
            DType::I4 | DType::Bool | DType::F8 => DType::U8,
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            _ => declared,
        };
        if (declared, dtype) == (DType::I4, DType::U8) {
            shape.last_mut().into_iter().for_each(|last| *last /= 2);
        }
        shape.extend(declared.is_complex().then_some(2));
        Array { name, role, dtype, declared, shape }
    }

    /// The type and the shape in which a caller passes it.
    pub fn external(&self) -> (DType, Vec<i64>) {
        let mut shape = self.shape.clone();
        shape.truncate(shape.len() - usize::from(self.declared.is_complex()));
        if self.dtype == DType::I4 {
            shape.last_mut().into_iter().for_each(|last| *last /= 2);
        }
        (if self.declared == DType::I4 { DType::U8 } else { self.declared }, shape)
    }

    /// Its size, which saturates.
    pub fn bytes(&self) -> i64 {
        self.elements().saturating_mul(self.dtype.bytes()) >> u32::from(self.dtype == DType::I4)
    }

    /// The number of elements. It saturates, since a temporary may be too large ever to be stored.
    pub fn elements(&self) -> i64 {
        product(self.shape.iter().copied())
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
