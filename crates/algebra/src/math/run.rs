//! Runs a program on one value of each argument.

use super::Step;
use crate::dtype::DType;

/// The most steps of a short program, and of any. A call clears a word for each.
const SHORT: usize = 128;
const LONG: usize = 320;

/// The result of `program` for arguments that are values of `compute`.
pub fn run(program: &[Step], compute: DType, x: f64, y: f64) -> f64 {
    match (compute, program.len() <= SHORT) {
        (DType::F64, true) => double::<SHORT>(program, x, y),
        (DType::F64, false) => double::<LONG>(program, x, y),
        (_, true) => single::<SHORT>(program, x as f32, y as f32).into(),
        (_, false) => single::<LONG>(program, x as f32, y as f32).into(),
    }
}

macro_rules! runner {
    ($name:ident, $float:ty, $word:ty) => {
        fn $name<const STEPS: usize>(program: &[Step], x: $float, y: $float) -> $float {
            let mut words: [$word; STEPS] = [0; STEPS];
            for (at, step) in program.iter().enumerate() {
                let float = |operand: usize| <$float>::from_bits(words[operand]);
                let choose = |first: bool, a: usize, b: usize| words[if first { a } else { b }];
                words[at] = match *step {
                    Step::Argument => x.to_bits(),
                    Step::SecondArgument => y.to_bits(),
                    Step::Const(value) => (value as $float).to_bits(),
                    Step::Bits(bits) => bits as $word,
                    Step::Add(a, b) => (float(a) + float(b)).to_bits(),
                    Step::Sub(a, b) => (float(a) - float(b)).to_bits(),
                    Step::Mul(a, b) => (float(a) * float(b)).to_bits(),
                    Step::Div(a, b) => (float(a) / float(b)).to_bits(),
                    Step::Fma(a, b, c) => float(a).mul_add(float(b), float(c)).to_bits(),
                    Step::Floor(a) => float(a).floor().to_bits(),
                    Step::Least(a, b) => choose(float(a) < float(b), a, b),
                    Step::Greatest(a, b) => choose(float(a) > float(b), a, b),
                    Step::IfLess(a, b, c, d) => choose(float(a) < float(b), c, d),
                    Step::IfEqual(a, b, c, d) => choose(float(a) == float(b), c, d),
                    Step::And(a, b) => words[a] & words[b],
                    Step::Or(a, b) => words[a] | words[b],
                    Step::Xor(a, b) => words[a] ^ words[b],
                    Step::IntAdd(a, b) => words[a].wrapping_add(words[b]),
                    Step::ShiftLeft(a, count) => words[a] << count,
                    Step::ShiftRight(a, count) => words[a] >> count,
                    Step::ReturnUnlessLess(a, b, c) if float(a) < float(b) => words[c],
                    Step::ReturnUnlessLess(_, _, c) => return float(c),
                };
            }
            <$float>::from_bits(words[program.len() - 1])
        }
    };
}

runner!(single, f32, u32);
runner!(double, f64, u64);
