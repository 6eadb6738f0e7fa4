//! `exp`, `sin`, `pow` and their kin, each defined once as a straight-line program. The evaluators run
//! these programs, the emitters print them and the model counts their steps.

mod circular;
mod coefficients;
mod exponential;
pub mod f8;
mod payne_hanek;
mod power;
mod program;
mod run;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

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
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// The greatest integer that is not above x.
    Floor,
    /// `atan2(y, x)`: the angle of the point (x, y), from −π to π.
    Atan2,
    /// `pow(x, y)`: xʸ.
    Pow,
    /// The nearest value of f32.
    Single,
    /// The value of an E4M3 code, which is a whole number from 0 to 255.
    FromF8,
    /// The code of the nearest E4M3 value, with ties to even. Whatever is beyond ±448 saturates, and
    /// every NaN gives 127.
    ToF8,
}

/// One step of a program. An operand is the position of an earlier step, and the last step is the
/// result. Every value is one word of the compute type, read as a float or as unsigned bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The function's first argument.
    Argument,
    /// Its second, if it has two.
    SecondArgument,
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
    /// The greatest integer that is not above `a`.
    Floor(usize),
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
    /// Bitwise exclusive or.
    Xor(usize, usize),
    /// The wrapping sum of the bits.
    IntAdd(usize, usize),
    /// The bits of `a`, shifted left by a count.
    ShiftLeft(usize, u32),
    /// The bits of `a`, shifted right by a count, with zeros coming in.
    ShiftRight(usize, u32),
    /// Ends the program with the result `c`, unless `a < b`, which is rare. Vector code runs the later
    /// steps if any lane needs them, and keeps `c` in the other lanes. A program has at most one.
    ReturnUnlessLess(usize, usize, usize),
}

impl Step {
    /// The positions of the steps that it reads.
    pub fn operands(self) -> Vec<usize> {
        use Step::*;
        match self {
            Argument | SecondArgument | Const(_) | Bits(_) => vec![],
            Floor(a) | ShiftLeft(a, _) | ShiftRight(a, _) => vec![a],
            Add(a, b) | Sub(a, b) | Mul(a, b) | Div(a, b) | Least(a, b) | Greatest(a, b) => {
                vec![a, b]
            }
            And(a, b) | Or(a, b) | Xor(a, b) | IntAdd(a, b) => vec![a, b],
            Fma(a, b, c) | ReturnUnlessLess(a, b, c) => vec![a, b, c],
            IfLess(a, b, c, d) | IfEqual(a, b, c, d) => vec![a, b, c, d],
        }
    }
}

impl Function {
    /// Every function.
    pub const ALL: [Function; 12] = {
        use Function::*;
        [Exp, Log, Tanh, Erf, Sin, Cos, Floor, Atan2, Pow, Single, FromF8, ToF8]
    };

    /// How many arguments it takes: 1 or 2.
    pub fn arity(self) -> usize {
        if matches!(self, Function::Atan2 | Function::Pow) { 2 } else { 1 }
    }

    /// The definition in `compute`, which is `F32` or `F64`. The first steps are the arguments.
    pub fn program(self, compute: DType) -> &'static [Step] {
        static PROGRAMS: [[OnceLock<Vec<Step>>; 2]; Function::ALL.len()] =
            [const { [const { OnceLock::new() }; 2] }; _];
        PROGRAMS[self as usize][usize::from(compute == DType::F64)]
            .get_or_init(|| program::build(self, compute))
    }

    /// The steps that every call runs: those up to and with [`Step::ReturnUnlessLess`], or else all.
    pub fn usual_steps(self, compute: DType) -> &'static [Step] {
        let mut parts = self
            .program(compute)
            .split_inclusive(|step| matches!(step, Step::ReturnUnlessLess(..)));
        parts.next().unwrap_or_default()
    }

    /// What a program of one argument gives for `x`, which is a value of `compute`.
    pub fn apply(self, compute: DType, x: f64) -> f64 {
        self.apply2(compute, x, f64::NAN)
    }

    /// What the program gives for two values of `compute`. A function of one argument ignores `b`.
    pub fn apply2(self, compute: DType, a: f64, b: f64) -> f64 {
        run::run(self.program(compute), compute, a, b)
    }

    /// A function of one argument, from f64 code that shares nothing with the programs.
    pub fn reference(self, x: f64) -> f64 {
        self.reference2(x, f64::NAN)
    }

    /// The same for two arguments. A function of one ignores `b`.
    pub fn reference2(self, a: f64, b: f64) -> f64 {
        match self {
            Function::Exp => libm::exp(a),
            Function::Log => libm::log(a),
            Function::Tanh => libm::tanh(a),
            Function::Erf => libm::erf(a),
            Function::Sin => libm::sin(a),
            Function::Cos => libm::cos(a),
            Function::Floor => libm::floor(a),
            Function::Atan2 => libm::atan2(a, b),
            // The crate `libm` is hundreds of ulps off for some exponents over 2³¹.
            Function::Pow => a.powf(b),
            Function::Single => (a as f32).into(),
            Function::FromF8 => f8::value(a as u8),
            Function::ToF8 => f8::nearest_code(a).into(),
        }
    }

    /// A bound on the program's error in either type, in units in the last place of the true value.
    pub fn ulps(self) -> f64 {
        match self {
            Function::Floor | Function::Single | Function::FromF8 | Function::ToF8 => 0.0,
            Function::Pow => 1.0,
            Function::Exp | Function::Log | Function::Sin | Function::Cos | Function::Atan2 => 2.0,
            Function::Tanh | Function::Erf => 3.0,
        }
    }

    /// The spelling in kernels, listings and generated code. Kernels cannot call the last two.
    pub fn name(self) -> &'static str {
        match self {
            Function::Exp => "exp",
            Function::Log => "log",
            Function::Tanh => "tanh",
            Function::Erf => "erf",
            Function::Sin => "sin",
            Function::Cos => "cos",
            Function::Floor => "floor",
            Function::Atan2 => "atan2",
            Function::Pow => "pow",
            Function::Single => "single",
            Function::FromF8 => "from_f8",
            Function::ToF8 => "to_f8",
        }
    }
}
