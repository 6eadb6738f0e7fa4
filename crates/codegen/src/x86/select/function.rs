//! The programs of `exp` and its kin, step by step.

use iced_x86::Mnemonic::*;
use rhocast_algebra::expr::Compare;
use rhocast_algebra::math::{Function, Step};

use super::arithmetic::{ADD, DIVIDE, GREATEST, LEAST, MULTIPLY, SUBTRACT};
use super::{Select, on};
use crate::instruction::Operand;
use crate::ssa::{Type, Value};

/// The rounding control for −∞, with no exception for an inexact result.
const ROUND_DOWN: i64 = 9;
/// The predicate of `a < b`.
const LESS: i64 = 1;

impl Select {
    /// A function of each argument.
    pub fn function(&mut self, function: Function, arguments: &[Value], lanes: i64) -> Vec<Value> {
        let pairs: Vec<[Value; 2]> = arguments.iter().map(|argument| [*argument; 2]).collect();
        self.calls(function, &pairs, lanes)
    }

    /// A function of each pair. Their usual steps alternate, so that their latencies overlap.
    pub(super) fn calls(
        &mut self,
        function: Function,
        pairs: &[[Value; 2]],
        lanes: i64,
    ) -> Vec<Value> {
        let usual = function.usual_steps(self.compute);
        let mut done: Vec<Vec<Value>> = vec![Vec::new(); pairs.len()];
        for step in usual {
            for (values, arguments) in done.iter_mut().zip(pairs) {
                let value = self.step(*step, *arguments, values, lanes);
                values.push(value);
            }
        }
        let rare = &function.program(self.compute)[usual.len()..];
        let finish = |(mut values, arguments): (Vec<Value>, &[Value; 2])| {
            let result = values[usual.len() - 1];
            let Some(&Step::ReturnUnlessLess(a, b, _)) = usual.last() else { return result };
            let needy = self.predicate(LESS, values[a], values[b], lanes);
            let bits = self.lane_bits(needy, lanes);
            let go_on = |select: &mut Select| {
                for step in rare {
                    values.push(select.step(*step, *arguments, &values, lanes));
                }
                [select.pick(needy, values[values.len() - 1], result, lanes)]
            };
            self.unless_equal((bits, Operand::Immediate(0)), go_on, |_| [result])[0]
        };
        done.into_iter().zip(pairs).map(finish).collect()
    }

    /// An integer with a bit for each of a mask's first `lanes`.
    fn lane_bits(&mut self, mask: Value, lanes: i64) -> Value {
        let opcode = if self.target.masks { Kmovq } else { self.either([Vmovmskps, Vmovmskpd]) };
        let bits =
            self.add(on(opcode, self.build.function[mask].ty.bytes, &[mask], None), Type::INTEGER);
        let is_full = self.bytes(lanes) == self.floats(lanes).bytes;
        if is_full { bits } else { self.low_bits(bits, 1 << lanes) }
    }

    fn step(&mut self, step: Step, arguments: [Value; 2], x: &[Value], lanes: i64) -> Value {
        let bytes = self.bytes(lanes);
        match step {
            Step::Argument => arguments[0],
            Step::SecondArgument => arguments[1],
            Step::Const(number) => self.float(number, lanes),
            Step::Bits(bits) => self.splat(bits, lanes),
            Step::Add(a, b) => self.apply(ADD, &[x[a], x[b]], lanes),
            Step::Sub(a, b) => self.apply(SUBTRACT, &[x[a], x[b]], lanes),
            Step::Mul(a, b) => self.apply(MULTIPLY, &[x[a], x[b]], lanes),
            Step::Div(a, b) => self.apply(DIVIDE, &[x[a], x[b]], lanes),
            Step::Fma(a, b, c) => self.fma([x[a], x[b], x[c]], lanes),
            Step::Floor(a) => {
                let forms = if self.target.masks {
                    [Vrndscaleps, Vrndscalepd]
                } else {
                    [Vroundps, Vroundpd]
                };
                self.packed(self.either(forms), bytes, &[x[a]], Some(ROUND_DOWN))
            }
            Step::Least(a, b) => self.apply(LEAST, &[x[a], x[b]], lanes),
            Step::Greatest(a, b) => self.apply(GREATEST, &[x[a], x[b]], lanes),
            Step::IfLess(a, b, c, d) => {
                self.choose(Compare::Less, [a, b, c, d].map(|at| x[at]), lanes)
            }
            Step::IfEqual(a, b, c, d) => {
                self.choose(Compare::Equal, [a, b, c, d].map(|at| x[at]), lanes)
            }
            Step::And(a, b) => self.bitwise([Vandps, Vandpd], &[x[a], x[b]], lanes),
            Step::Or(a, b) => self.bitwise([Vorps, Vorpd], &[x[a], x[b]], lanes),
            Step::Xor(a, b) => self.bitwise([Vxorps, Vxorpd], &[x[a], x[b]], lanes),
            Step::IntAdd(a, b) => self.bitwise([Vpaddd, Vpaddq], &[x[a], x[b]], lanes),
            Step::ShiftLeft(a, by) => {
                self.packed(self.either([Vpslld, Vpsllq]), bytes, &[x[a]], Some(by.into()))
            }
            Step::ShiftRight(a, by) => {
                self.packed(self.either([Vpsrld, Vpsrlq]), bytes, &[x[a]], Some(by.into()))
            }
            Step::ReturnUnlessLess(_, _, c) => x[c],
        }
    }
}
