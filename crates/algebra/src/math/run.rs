//! Runs a program on one value.

use super::Step;

/// No program has more steps.
const MAX_STEPS: usize = 128;

macro_rules! runner {
    ($name:ident, $float:ty, $word:ty) => {
        /// The result of `program` for the argument `x`.
        pub fn $name(program: &[Step], x: $float) -> $float {
            let mut words: [$word; MAX_STEPS] = [0; MAX_STEPS];
            for (at, step) in program.iter().enumerate() {
                let float = |operand: usize| <$float>::from_bits(words[operand]);
                let choose = |first: bool, a: usize, b: usize| words[if first { a } else { b }];
                words[at] = match *step {
                    Step::Argument => x.to_bits(),
                    Step::Const(value) => (value as $float).to_bits(),
                    Step::Bits(bits) => bits as $word,
                    Step::Add(a, b) => (float(a) + float(b)).to_bits(),
                    Step::Sub(a, b) => (float(a) - float(b)).to_bits(),
                    Step::Mul(a, b) => (float(a) * float(b)).to_bits(),
                    Step::Div(a, b) => (float(a) / float(b)).to_bits(),
                    Step::Fma(a, b, c) => float(a).mul_add(float(b), float(c)).to_bits(),
                    Step::Least(a, b) => choose(float(a) < float(b), a, b),
                    Step::Greatest(a, b) => choose(float(a) > float(b), a, b),
                    Step::IfLess(a, b, c, d) => choose(float(a) < float(b), c, d),
                    Step::IfEqual(a, b, c, d) => choose(float(a) == float(b), c, d),
                    Step::And(a, b) => words[a] & words[b],
                    Step::Or(a, b) => words[a] | words[b],
                    Step::IntAdd(a, b) => words[a].wrapping_add(words[b]),
                    Step::ShiftLeft(a, count) => words[a] << count,
                    Step::ShiftRight(a, count) => words[a] >> count,
                };
            }
            <$float>::from_bits(words[program.len() - 1])
        }
    };
}

runner!(single, f32, u32);
runner!(double, f64, u64);
