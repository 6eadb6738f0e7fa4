//! The programs of `exp` and its kin, as templates of helpers.

use std::fmt::Write;

use rhocast_algebra::DType;
use rhocast_algebra::math::{Function, Step};

use super::helpers::literal;

/// A function's program as a template: for one value, or with each step for `count` values in turn.
/// Only a function of one argument takes a `count`.
pub(super) fn program(
    name: &str,
    function: Function,
    count: Option<usize>,
    compute: DType,
) -> String {
    let (steps, each) = (function.program(compute), || 0..count.unwrap_or(1));
    let parameters: Vec<String> = each().map(|n| format!("@vec@ *x{n}")).collect();
    let mut text = match count {
        None if function.arity() == 2 => format!("RC_INLINE @vec@ @{name}@(@vec@ x, @vec@ y) {{\n"),
        None => format!("RC_INLINE @vec@ @{name}@(@vec@ x) {{\n"),
        Some(_) => format!("RC_INLINE void @{name}@({}) {{\n", parameters.join(", ")),
    };
    let shared = |at: usize| count.is_none() || matches!(steps[at], Step::Const(_) | Step::Bits(_));
    let value =
        |at: usize, n: usize| if shared(at) { format!("t{at}") } else { format!("t{at}_{n}") };
    let target = |n: usize| if count.is_some() { format!("*x{n} =") } else { "return".into() };
    let mut results: Vec<String> = each().map(|n| value(steps.len() - 1, n)).collect();
    for (at, step) in steps.iter().enumerate() {
        if let Step::ReturnUnlessLess(a, b, usual) = *step {
            for (n, result) in results.iter_mut().enumerate() {
                let (a, b) = (value(a, n), value(b, n));
                let _ = writeln!(text, "  const @mask@ rare{n} = (@mask@)({a} < {b});");
                *result = format!("@pick@(rare{n}, {result}, {})", value(usual, n));
            }
            let masks: Vec<String> = each().map(|n| format!("rare{n}")).collect();
            let _ = writeln!(text, "  if (__builtin_expect(!@any@({}), 1)) {{", masks.join(" | "));
            text.extend(each().map(|n| format!("    {} {};\n", target(n), value(usual, n))));
            text += if count.is_some() { "    return;\n  }\n" } else { "  }\n" };
            continue;
        }
        let define = |n: usize| {
            let argument = if count.is_some() { format!("*x{n}") } else { "x".into() };
            format!(
                "{} = {}",
                value(at, n),
                operation(step, argument, &|at| value(*at, n), compute)
            )
        };
        let definitions: Vec<String> =
            each().take(if shared(at) { 1 } else { usize::MAX }).map(define).collect();
        let _ = writeln!(text, "  const @vec@ {};", definitions.join(",\n    "));
    }
    for (n, result) in results.iter().enumerate() {
        let _ = writeln!(text, "  {} {result};", target(n));
    }
    text + "}"
}

fn operation(
    step: &Step,
    argument: String,
    t: &dyn Fn(&usize) -> String,
    compute: DType,
) -> String {
    let infix = |a, sign: &str, b| format!("{} {sign} {}", t(a), t(b));
    let bits =
        |a, sign: &str, b| format!("@of_bits@(@to_bits@({}) {sign} @to_bits@({}))", t(a), t(b));
    let pick =
        |condition: String, c, d| format!("@pick@((@mask@)({condition}), {}, {})", t(c), t(d));
    match step {
        Step::Argument => argument,
        Step::SecondArgument => "y".into(),
        Step::Const(value) => format!("@splat@({})", literal(*value, compute)),
        Step::Bits(bits) => format!("@of_bits@((@bits@){{0}} + ($U){bits:#x})"),
        Step::Add(a, b) => infix(a, "+", b),
        Step::Sub(a, b) => infix(a, "-", b),
        Step::Mul(a, b) => infix(a, "*", b),
        Step::Div(a, b) => infix(a, "/", b),
        Step::Fma(a, b, c) => format!("@fma@({}, {}, {})", t(a), t(b), t(c)),
        Step::Floor(a) => format!("@round_down@({})", t(a)),
        Step::Least(a, b) => format!("@least@({}, {})", t(a), t(b)),
        Step::Greatest(a, b) => format!("@greatest@({}, {})", t(a), t(b)),
        Step::IfLess(a, b, c, d) => pick(infix(a, "<", b), c, d),
        Step::IfEqual(a, b, c, d) => pick(infix(a, "==", b), c, d),
        Step::And(a, b) => bits(a, "&", b),
        Step::Or(a, b) => bits(a, "|", b),
        Step::Xor(a, b) => bits(a, "^", b),
        Step::IntAdd(a, b) => bits(a, "+", b),
        Step::ShiftLeft(a, count) => format!("@of_bits@(@to_bits@({}) << {count})", t(a)),
        Step::ShiftRight(a, count) => format!("@of_bits@(@to_bits@({}) >> {count})", t(a)),
        Step::ReturnUnlessLess(_, _, c) => t(c),
    }
}
