//! The functions that kernels are written in. Only those that they use are printed.

use std::collections::BTreeSet;

use rhocast_algebra::DType;
use rhocast_algebra::math::{Function, Step};

use super::type_name;
use crate::family::template;

const TEMPLATES: &str = include_str!("helpers.py.in");

pub(super) struct Helpers {
    compute: DType,
    defined: BTreeSet<String>,
    text: String,
}

impl Helpers {
    pub fn new(compute: DType) -> Helpers {
        Helpers { compute, defined: BTreeSet::new(), text: String::new() }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// The name of a helper, which is now defined.
    pub fn name(&mut self, helper: &str) -> String {
        let name = format!("rc_{helper}");
        if self.defined.insert(name.clone()) {
            let text = match Function::ALL.into_iter().find(|function| function.name() == helper) {
                Some(function) => self.program(function),
                None => template::find(TEMPLATES, helper, |_| true).expect("it has a template"),
            };
            let text = template::link(&text, |other| self.name(other)).replace("$J", "@triton.jit");
            self.text += &format!("\n\n{text}\n");
        }
        name
    }

    /// A tile of `shape` that holds `value` in the compute type. Triton would choose the type of a
    /// bare number by its size.
    pub fn full(&self, shape: &str, value: f64) -> String {
        let (float, bits) = (type_name(self.compute), 8 * self.compute.bytes());
        let digits = match self.compute.round(value) {
            // Triton 3.6 makes +0 of any constant that equals 0.
            value if value == 0.0 && value.is_sign_negative() => {
                let sign = format!("tl.full({shape}, {:#x}, tl.uint{bits})", 1u64 << (bits - 1));
                return format!("{sign}.to(tl.{float}, bitcast=True)");
            }
            value if value.is_finite() => format!("{value:?}"),
            value => format!("float(\"{value}\")").to_lowercase(),
        };
        format!("tl.full({shape}, {digits}, tl.{float})")
    }

    pub fn number(&self, value: f64) -> String {
        self.full("[]", value)
    }

    /// A function's program as a template.
    fn program(&self, function: Function) -> String {
        let (steps, float) = (function.program(self.compute), type_name(self.compute));
        let word = format!("tl.uint{}", 8 * self.compute.bytes());
        let bits = |at: usize| format!("t{at}.to({word}, bitcast=True)");
        let of_bits = |text: String| format!("({text}).to(tl.{float}, bitcast=True)");
        let second = if function.arity() == 2 { ", y" } else { "" };
        let (mut text, mut result) = (
            format!("$J\ndef @{}@(x{second}):\n", function.name()),
            format!("t{}", steps.len() - 1),
        );
        for (at, step) in steps.iter().enumerate() {
            let value = match *step {
                Step::Argument => "x".into(),
                Step::Const(value) => self.number(value),
                Step::Bits(bits) => of_bits(format!("tl.full([], {bits:#x}, {word})")),
                Step::Add(a, b) => format!("t{a} + t{b}"),
                Step::Sub(a, b) => format!("t{a} - t{b}"),
                Step::Mul(a, b) => format!("t{a} * t{b}"),
                Step::Div(a, b) if self.compute == DType::F64 => format!("t{a} / t{b}"),
                Step::Div(a, b) => format!("tl.div_rn(t{a}, t{b})"),
                Step::Fma(a, b, c) => format!("@fma@(t{a}, t{b}, t{c})"),
                Step::Least(a, b) => format!("tl.where(t{a} < t{b}, t{a}, t{b})"),
                Step::Greatest(a, b) => format!("tl.where(t{a} > t{b}, t{a}, t{b})"),
                Step::IfLess(a, b, c, d) => format!("tl.where(t{a} < t{b}, t{c}, t{d})"),
                Step::IfEqual(a, b, c, d) => format!("tl.where(t{a} == t{b}, t{c}, t{d})"),
                Step::And(a, b) => of_bits(format!("{} & {}", bits(a), bits(b))),
                Step::Or(a, b) => of_bits(format!("{} | {}", bits(a), bits(b))),
                Step::IntAdd(a, b) => of_bits(format!("{} + {}", bits(a), bits(b))),
                Step::ShiftLeft(a, count) => of_bits(format!("{} << {count}", bits(a))),
                Step::ShiftRight(a, count) => of_bits(format!("{} >> {count}", bits(a))),
                Step::SecondArgument => "y".into(),
                Step::Floor(a) => format!("tl.floor(t{a})"),
                Step::Xor(a, b) => of_bits(format!("{} ^ {}", bits(a), bits(b))),
                Step::ReturnUnlessLess(a, b, c) => {
                    result = format!("tl.where(t{a} < t{b}, {result}, t{c})");
                    format!("t{c}")
                }
            };
            text += &format!("    t{at} = {value}\n");
        }
        text + &format!("    return {result}")
    }
}
