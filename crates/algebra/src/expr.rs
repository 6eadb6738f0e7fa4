//! Scalar expressions, shared by both normal forms.

use crate::dtype::DType;
use crate::index::{Index, Var, Vars};
use crate::math::Function;

/// A value. `R` says what a read is. Every operation rounds once.
///
/// A value is of the kernel's compute type, unless its node names another: `I32`, `I64` or `F64`.
/// Only [`Unary::Convert`] changes a type, but `Const(0.0)` is the zero of every type.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr<R> {
    /// A number, rounded to the compute type where it is used.
    Const(f64),
    /// An integer, rounded to the compute type.
    Index(Index),
    /// An integer of this type.
    Int(DType, Index),
    /// An element of an array, widened to the type that it is [held as](DType::held_as).
    Read(R),
    /// The accumulator of the stage's fold. Only the DNF has it.
    Acc,
    /// An operation on one value.
    Unary(Unary, Box<Expr<R>>),
    /// An operation on two values.
    Binary(Binary, Box<[Expr<R>; 2]>),
    /// `a·b + c`.
    Fma(Box<[Expr<R>; 3]>),
    /// `[a, b, x, y]` is `x` if `a` compares so to `b`, and else `y`. All four may be evaluated.
    /// They have one size in bytes.
    Select(Compare, Box<[Expr<R>; 4]>),
    /// `[x, y]` is `x` if no index is negative, and else `y`. Only the chosen one is evaluated, so
    /// the reads of the other may be out of range.
    Guard(Vec<Index>, Box<[Expr<R>; 2]>),
}

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Flips the sign.
    Neg,
    /// Clears the sign.
    Abs,
    /// The square root.
    Sqrt,
    /// A function that [`crate::math`] defines.
    Math(Function),
    /// From one type to another. An integer wraps into a narrower one. A real becomes an integer by
    /// truncation, saturates, and gives 0 if it is NaN.
    Convert(DType, DType),
}

/// An operation on two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a / b`.
    Div,
    /// NaN if either is; else `a` if `a > b`; else `b`.
    Max,
    /// NaN if either is; else `a` if `a < b`; else `b`.
    Min,
    /// `a + b` in `F64`, whatever the compute type.
    WideAdd,
    /// An operation on integers of this type, which wraps.
    Int(DType, IntOp),
    /// A function of two arguments that [`crate::math`] defines.
    Math(Function),
}

/// An operation on two integers, with NumPy's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOp {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a * b`.
    Mul,
    /// `a // b`, which rounds down, and is 0 if `b` is.
    Div,
    /// `a % b`, which has the sign of `b`, and is 0 if `b` is.
    Mod,
    /// The greater.
    Max,
    /// The lesser.
    Min,
    /// `a & b`.
    And,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// `a << b`, which is 0 if `b` is negative or too large.
    Shl,
    /// `a >> b`, which is then the sign.
    Shr,
    /// A signed half of the byte `a`: the low one if `b` is 0, and the high one if it is 1.
    Nibble,
}

impl IntOp {
    /// The result in 64 bits.
    pub fn apply(self, a: i64, b: i64) -> i64 {
        let count = u32::try_from(b).ok().filter(|count| *count < i64::BITS);
        let rounds_up = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        match self {
            IntOp::Add => a.wrapping_add(b),
            IntOp::Sub => a.wrapping_sub(b),
            IntOp::Mul => a.wrapping_mul(b),
            IntOp::Div | IntOp::Mod if b == 0 => 0,
            IntOp::Div => a.wrapping_div(b) - i64::from(rounds_up()),
            IntOp::Mod => a.wrapping_rem(b) + if rounds_up() { b } else { 0 },
            IntOp::Max => a.max(b),
            IntOp::Min => a.min(b),
            IntOp::And => a & b,
            IntOp::Or => a | b,
            IntOp::Xor => a ^ b,
            IntOp::Shl => count.map_or(0, |count| a << count),
            IntOp::Shr => a >> count.unwrap_or(i64::BITS - 1),
            IntOp::Nibble => DType::I4.wrap(a >> (4 * (b & 1))),
        }
    }

    /// Its sign or its name in kernels.
    pub fn spelling(self) -> &'static str {
        ["+", "-", "*", "//", "%", "max", "min", "&", "|", "^", "<<", ">>", "nibble"][self as usize]
    }
}

/// A comparison, which for reals is IEEE's. `>`, `>=` and `!=` are these with operands or branches exchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// `a < b`.
    Less,
    /// `a <= b`.
    LessEqual,
    /// `a == b`.
    Equal,
    /// `a < b`, for integers of this type.
    Below(DType),
    /// `a == b`, for integers of this type.
    Same(DType),
}

impl Compare {
    /// The type of what it compares.
    pub fn operand_type(self, compute: DType) -> DType {
        match self {
            Compare::Below(dtype) | Compare::Same(dtype) => dtype,
            _ => compute,
        }
    }

    /// Its operator between spaces, which kernels, C and Python spell alike.
    pub fn infix(self) -> &'static str {
        match self {
            Compare::Less | Compare::Below(_) => " < ",
            Compare::LessEqual => " <= ",
            Compare::Equal | Compare::Same(_) => " == ",
        }
    }
}

/// A read whose position is made of indices.
pub trait Located: Clone {
    /// The subscripts, or the one offset.
    fn indices(&self) -> &[Index];
    /// The same, to be rewritten.
    fn indices_mut(&mut self) -> &mut [Index];
}

impl<R> Expr<R> {
    /// `a op b`.
    pub fn binary(op: Binary, a: Self, b: Self) -> Self {
        Expr::Binary(op, Box::new([a, b]))
    }

    /// `a op b`, for integers of a type.
    pub fn int(dtype: DType, op: IntOp, a: Self, b: Self) -> Self {
        Expr::binary(Binary::Int(dtype, op), a, b)
    }

    /// This value of the type `from`, in the type `to`.
    pub fn convert(self, from: DType, to: DType) -> Self {
        if from == to { self } else { Expr::Unary(Unary::Convert(from, to), Box::new(self)) }
    }

    /// `x` if `a` compares so to `b`, and else `y`.
    pub fn select(compare: Compare, a: Self, b: Self, x: Self, y: Self) -> Self {
        Expr::Select(compare, Box::new([a, b, x, y]))
    }

    /// The type of the value, given that of each read. Numbers and the accumulator do not say theirs.
    pub fn dtype(&self, compute: DType, of_read: &impl Fn(&R) -> DType) -> Option<DType> {
        let either = |arms: &[Self]| arms.iter().find_map(|arm| arm.dtype(compute, of_read));
        match self {
            Expr::Const(_) | Expr::Acc => None,
            Expr::Read(read) => Some(of_read(read).held_as(compute)),
            Expr::Int(dtype, _)
            | Expr::Unary(Unary::Convert(_, dtype), _)
            | Expr::Binary(Binary::Int(dtype, _), _) => Some(*dtype),
            Expr::Binary(Binary::WideAdd, _) => Some(DType::F64),
            Expr::Select(_, x) => either(&x[2..]),
            Expr::Guard(_, x) => either(&x[..]),
            _ => Some(compute),
        }
    }

    /// Whether this node, or one of its operands, is of another type than the compute type.
    pub fn is_typed(&self) -> bool {
        matches!(
            self,
            Expr::Int(..)
                | Expr::Unary(Unary::Convert(..), _)
                | Expr::Binary(Binary::Int(..) | Binary::WideAdd, _)
                | Expr::Select(Compare::Below(_) | Compare::Same(_), _)
        )
    }

    /// exp(a − b).
    pub fn exp_less(a: Self, b: Self) -> Self {
        Expr::Unary(Unary::Math(Function::Exp), Box::new(Expr::binary(Binary::Sub, a, b)))
    }

    /// `then` where no index of `all` is negative, and `otherwise` elsewhere.
    pub fn guard(all: Vec<Index>, then: Self, otherwise: Self) -> Self {
        if all.is_empty() { then } else { Expr::Guard(all, Box::new([then, otherwise])) }
    }

    /// The direct operands.
    pub fn operands(&self) -> &[Self] {
        match self {
            Expr::Const(_) | Expr::Index(_) | Expr::Int(..) | Expr::Read(_) | Expr::Acc => &[],
            Expr::Unary(_, a) => std::slice::from_ref(a),
            Expr::Binary(_, operands) | Expr::Guard(_, operands) => &operands[..],
            Expr::Fma(operands) => &operands[..],
            Expr::Select(_, operands) => &operands[..],
        }
    }

    /// The direct operands, to be rewritten.
    pub fn operands_mut(&mut self) -> &mut [Self] {
        match self {
            Expr::Const(_) | Expr::Index(_) | Expr::Int(..) | Expr::Read(_) | Expr::Acc => &mut [],
            Expr::Unary(_, a) => std::slice::from_mut(a),
            Expr::Binary(_, operands) | Expr::Guard(_, operands) => &mut operands[..],
            Expr::Fma(operands) => &mut operands[..],
            Expr::Select(_, operands) => &mut operands[..],
        }
    }

    /// Calls `f` on every node, parents first.
    pub fn visit<'a>(&'a self, f: &mut impl FnMut(&'a Self)) {
        f(self);
        self.operands().iter().for_each(|operand| operand.visit(f));
    }

    /// The same, with indices that the guards around each node keep from being negative.
    pub fn visit_guarded<'a>(&'a self, f: &mut impl FnMut(&'a Self, &[Index])) {
        self.visit_under(&[], f)
    }

    fn visit_under<'a>(&'a self, known: &[Index], f: &mut impl FnMut(&'a Self, &[Index])) {
        f(self, known);
        let Expr::Guard(all, branches) = self else {
            return self.operands().iter().for_each(|operand| operand.visit_under(known, f));
        };
        let fails = all.iter().filter(|_| all.len() == 1).map(|only| -only.clone() - 1);
        branches[0].visit_under(&[known, all].concat(), f);
        branches[1].visit_under(&Vec::from_iter(known.iter().cloned().chain(fails)), f);
    }

    /// Indices that are not negative wherever it uses its accumulator.
    pub fn guards_of_acc(&self) -> Vec<Index> {
        let mut all: Option<Vec<Index>> = None;
        self.visit_guarded(&mut |node, known| {
            if matches!(node, Expr::Acc) {
                all = Some(
                    all.as_ref().map_or(known.to_vec(), |all| crate::region::common(all, known)),
                );
            }
        });
        all.unwrap_or_default()
    }

    /// Lets `f` change every node, operands first. What `f` puts in is not visited.
    pub fn rewrite(&mut self, f: &mut impl FnMut(&mut Self)) {
        self.operands_mut().iter_mut().for_each(|operand| operand.rewrite(f));
        f(self);
    }

    /// Lets `f` change every read.
    pub fn edit_reads(&mut self, f: &mut impl FnMut(&mut R)) {
        self.rewrite(&mut |node| {
            if let Expr::Read(read) = node {
                f(read);
            }
        });
    }

    /// Whether `test` holds for some node.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.operands().iter().any(|operand| operand.any(test))
    }

    /// The number of nodes.
    pub fn size(&self) -> usize {
        1 + self.operands().iter().map(Expr::size).sum::<usize>()
    }

    /// Every read, from left to right.
    pub fn reads(&self) -> Vec<&R> {
        let mut reads = Vec::new();
        self.visit(&mut |node| {
            if let Expr::Read(read) = node {
                reads.push(read);
            }
        });
        reads
    }

    /// The same expression with each read replaced.
    pub fn map_reads<S>(&self, f: &mut impl FnMut(&R) -> Expr<S>) -> Expr<S> {
        match self {
            Expr::Const(value) => Expr::Const(*value),
            Expr::Index(index) => Expr::Index(index.clone()),
            Expr::Int(dtype, index) => Expr::Int(*dtype, index.clone()),
            Expr::Read(read) => f(read),
            Expr::Acc => Expr::Acc,
            Expr::Unary(op, a) => Expr::Unary(*op, Box::new(a.map_reads(f))),
            Expr::Binary(op, x) => {
                Expr::Binary(*op, Box::new(x.each_ref().map(|a| a.map_reads(f))))
            }
            Expr::Fma(x) => Expr::Fma(Box::new(x.each_ref().map(|a| a.map_reads(f)))),
            Expr::Select(op, x) => {
                Expr::Select(*op, Box::new(x.each_ref().map(|a| a.map_reads(f))))
            }
            Expr::Guard(all, x) => {
                Expr::Guard(all.clone(), Box::new(x.each_ref().map(|a| a.map_reads(f))))
            }
        }
    }
}

impl<R: Located> Expr<R> {
    /// The indices of this node, not those of its operands.
    pub fn own_indices(&self) -> &[Index] {
        match self {
            Expr::Index(index) | Expr::Int(_, index) => std::slice::from_ref(index),
            Expr::Read(read) => read.indices(),
            Expr::Guard(all, _) => all,
            _ => &[],
        }
    }

    /// Whether the value depends on `var`.
    pub fn uses(&self, var: Var) -> bool {
        self.any(&|node| node.own_indices().iter().any(|index| index.uses(var)))
    }

    /// Replaces every index: in reads, in guards and used as a value.
    pub fn map_indices(&mut self, f: &mut impl FnMut(&Index) -> Index) {
        self.rewrite(&mut |node| {
            let indices = match node {
                Expr::Index(index) | Expr::Int(_, index) => std::slice::from_mut(index),
                Expr::Read(read) => read.indices_mut(),
                Expr::Guard(all, _) => all,
                _ => &mut [],
            };
            indices.iter_mut().for_each(|index| *index = f(index));
        });
    }

    /// The expression with variables replaced as by [`Index::substitute`], and then simplified.
    pub fn substitute(&self, f: &impl Fn(Var) -> Option<Index>, vars: &Vars) -> Self {
        let mut result = self.clone();
        result.map_indices(&mut |index| index.substitute(f));
        result.simplify(vars);
        result
    }

    /// Simplifies every index, and removes the guards that the ranges decide.
    pub fn simplify(&mut self, vars: &Vars) {
        self.map_indices(&mut |index| index.simplify(vars));
        self.rewrite(&mut |node| {
            let Expr::Guard(all, branches) = node else { return };
            all.retain(|index| index.range(vars).0 < 0);
            let never = all.iter().any(|index| index.range(vars).1 < 0);
            if never || all.is_empty() {
                *node = std::mem::replace(&mut branches[usize::from(never)], Expr::Acc);
            }
        });
    }
}
