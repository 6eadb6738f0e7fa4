//! `exp`, `log`, `tanh` and `erf`, each defined once as a branch-free program. The evaluators run
//! these programs, the emitters print them and the model counts their steps.

mod coefficients;
mod programs;
mod run;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use crate::dtype::DType;

/// A function that is defined by a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Function {
    /// eˣ.
    Exp,
    /// The natural logarithm.
    Log,
    /// The hyperbolic tangent.
    Tanh,
    /// The error function.
    Erf,
}

/// One step of a program. An operand is the position of an earlier step, and the last step is the
/// result. Every value is one word of the compute type, read as a float or as unsigned bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The function's argument.
    Argument,
    /// A finite number that the compute type holds exactly.
    Const(f64),
    /// A word with these bits.
    Bits(u64),
    /// `a + b`.
    Add(usize, usize),
    /// `a - b`.
    Sub(usize, usize),
    /// `a * b`.
    Mul(usize, usize),
    /// `a / b`.
    Div(usize, usize),
    /// `a * b + c`, rounded once.
    Fma(usize, usize, usize),
    /// `a < b ? a : b`, so `b` if either is NaN.
    Least(usize, usize),
    /// `a > b ? a : b`, so `b` if either is NaN.
    Greatest(usize, usize),
    /// `a < b ? c : d`.
    IfLess(usize, usize, usize, usize),
    /// `a == b ? c : d`.
    IfEqual(usize, usize, usize, usize),
    /// Bitwise and.
    And(usize, usize),
    /// Bitwise or.
    Or(usize, usize),
    /// The wrapping sum of the bits.
    IntAdd(usize, usize),
    /// The bits of `a`, shifted left by a count.
    ShiftLeft(usize, u32),
    /// The bits of `a`, shifted right by a count, with zeros coming in.
    ShiftRight(usize, u32),
}

impl Step {
    /// The positions of the steps that it reads.
    pub fn operands(self) -> Vec<usize> {
        use Step::*;
        match self {
            Argument | Const(_) | Bits(_) => vec![],
            ShiftLeft(a, _) | ShiftRight(a, _) => vec![a],
            Add(a, b) | Sub(a, b) | Mul(a, b) | Div(a, b) | Least(a, b) | Greatest(a, b) => {
                vec![a, b]
            }
            And(a, b) | Or(a, b) | IntAdd(a, b) => vec![a, b],
            Fma(a, b, c) => vec![a, b, c],
            IfLess(a, b, c, d) | IfEqual(a, b, c, d) => vec![a, b, c, d],
        }
    }
}

impl Function {
    /// Every function.
    pub const ALL: [Function; 4] = [Function::Exp, Function::Log, Function::Tanh, Function::Erf];

    /// The definition in `compute`, which is `F32` or `F64`. The first step is the argument.
    pub fn program(self, compute: DType) -> &'static [Step] {
        static PROGRAMS: LazyLock<[[Vec<Step>; 2]; 4]> = LazyLock::new(|| {
            Function::ALL.map(|f| [DType::F32, DType::F64].map(|dtype| programs::build(f, dtype)))
        });
        &PROGRAMS[self as usize][usize::from(compute == DType::F64)]
    }

    /// What the program gives for `x`, which is a value of `compute`.
    pub fn apply(self, compute: DType, x: f64) -> f64 {
        match compute {
            DType::F64 => run::double(self.program(compute), x),
            _ => run::single(self.program(compute), x as f32).into(),
        }
    }

    /// The function from an f64 library that shares nothing with the programs.
    pub fn reference(self, x: f64) -> f64 {
        match self {
            Function::Exp => libm::exp(x),
            Function::Log => libm::log(x),
            Function::Tanh => libm::tanh(x),
            Function::Erf => libm::erf(x),
        }
    }

    /// A bound on the program's error in either type, in units in the last place of the true value.
    pub fn ulps(self) -> f64 {
        match self {
            Function::Exp | Function::Log => 2.0,
            Function::Tanh | Function::Erf => 3.0,
        }
    }

    /// The spelling in kernels.
    pub fn name(self) -> &'static str {
        match self {
            Function::Exp => "exp",
            Function::Log => "log",
            Function::Tanh => "tanh",
            Function::Erf => "erf",
        }
    }
}
