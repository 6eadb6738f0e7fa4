//! The programs of `exp` and its kin, as templates of helpers.

use std::fmt::Write;

use rhocast_algebra::DType;
use rhocast_algebra::math::{Function, Step};

use super::helpers::literal;

/// The template of `helper`, if it is a function's. `sin` takes one vector, `sin_x4_` applies `sin` to
/// four in place, and both call `sin_rare_` for a vector that needs more than the usual steps.
pub(super) fn template(helper: &str, compute: DType) -> Option<String> {
    let named = |name: &str| Function::ALL.into_iter().find(|function| function.name() == name);
    if let Some(stem) = helper.strip_suffix("_rare_") {
        return Some(rare(helper, named(stem)?, compute));
    }
    let (stem, count) = helper
        .trim_end_matches('_')
        .split_once("_x")
        .map_or((helper, None), |(stem, n)| (stem, n.parse().ok()));
    Some(usual(helper, named(stem)?, count, compute))
}

/// The usual steps: for one value, or each for `count` values in turn if there is one argument.
fn usual(name: &str, function: Function, count: Option<usize>, compute: DType) -> String {
    let (steps, each) = (function.usual_steps(compute), || 0..count.unwrap_or(1));
    let parameters: Vec<String> = each().map(|n| format!("@vec@ *x{n}")).collect();
    let mut text = match count {
        None if function.arity() == 2 => format!("RC_INLINE @vec@ @{name}@(@vec@ x, @vec@ y) {{\n"),
        None => format!("RC_INLINE @vec@ @{name}@(@vec@ x) {{\n"),
        Some(_) => format!("RC_INLINE void @{name}@({}) {{\n", parameters.join(", ")),
    };
    let shared = |at: usize| count.is_none() || matches!(steps[at], Step::Const(_) | Step::Bits(_));
    let value =
        |at: usize, n: usize| if shared(at) { format!("t{at}") } else { format!("t{at}_{n}") };
    for (at, step) in steps.iter().enumerate() {
        let define = |n: usize| {
            let argument = if count.is_some() { format!("*x{n}") } else { "x".into() };
            let operation = match *step {
                Step::ReturnUnlessLess(a, b, c) => {
                    let [a, b, c, x] = [a, b, c, 0].map(|at| value(at, n));
                    let test = format!("__builtin_expect(@any@((@mask@)({a} < {b})), 0)");
                    format!("{test} ? @{}_rare_@({x}) : {c}", function.name())
                }
                _ => operation(step, argument, &|at| value(*at, n), compute),
            };
            format!("{} = {operation}", value(at, n))
        };
        let definitions: Vec<String> =
            each().take(if shared(at) { 1 } else { usize::MAX }).map(define).collect();
        let _ = writeln!(text, "  const @vec@ {};", definitions.join(",\n    "));
    }
    for n in each() {
        let target = if count.is_some() { format!("*x{n} =") } else { "return".into() };
        let _ = writeln!(text, "  {target} {};", value(steps.len() - 1, n));
    }
    text + "}"
}

/// All the steps of a function of one argument. Inlined at each call, they take long to compile.
fn rare(name: &str, function: Function, compute: DType) -> String {
    let (steps, value) = (function.program(compute), |at: &usize| format!("t{at}"));
    let mut text =
        format!("RC_TARGET static __attribute__((noinline, unused)) @vec@ @{name}@(@vec@ x) {{\n");
    let mut result = value(&(steps.len() - 1));
    for (at, step) in steps.iter().enumerate() {
        let operation = operation(step, "x".into(), &value, compute);
        let _ = writeln!(text, "  const @vec@ t{at} = {operation};");
        if let Step::ReturnUnlessLess(a, b, _) = step {
            result = format!("@pick@((@mask@)(t{a} < t{b}), {result}, t{at})");
        }
    }
    text + &format!("  return {result};\n}}")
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
