//! The inline functions that device code is written in. Only those that it uses are printed.

use std::collections::BTreeSet;

use rhocast_algebra::DType;
use rhocast_algebra::math::{Function, Step};

use super::Dialect;
use crate::family::{self, storage_type, template};

/// The definitions. The file's opening comment explains its notation.
const TEMPLATES: &str = include_str!("helpers.h.in");

/// The unit of an access to memory, and of a fragment.
pub(super) const WORD_BYTES: i64 = 4;

pub(super) struct Helpers {
    pub dialect: Dialect,
    compute: DType,
    defined: BTreeSet<String>,
    text: String,
}

impl Helpers {
    pub fn new(dialect: Dialect, compute: DType) -> Helpers {
        Helpers { dialect, compute, defined: BTreeSet::new(), text: String::new() }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// The name of a helper that has no number, which is now defined.
    pub fn name(&mut self, helper: &str) -> String {
        self.numbered(helper, 0)
    }

    /// The same, for one that has.
    pub fn numbered(&mut self, helper: &str, number: i64) -> String {
        self.first_of(&[helper], number)
    }

    /// The first of some helpers that the dialect has. It must have the last one.
    pub fn first_of(&mut self, helpers: &[&str], number: i64) -> String {
        let name = helpers.iter().find_map(|helper| self.find(helper, number));
        name.unwrap_or_else(|| unreachable!("{} has none of {helpers:?}", self.dialect))
    }

    fn find(&mut self, helper: &str, number: i64) -> Option<String> {
        let digits = if number == 0 { String::new() } else { number.to_string() };
        let apart =
            if number > 0 && helper.ends_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
        let name = format!("rc_{}{apart}{digits}", helper.replace('/', "_"));
        if self.defined.contains(&name) {
            return Some(name);
        }
        let (stem, variant) = helper.split_once('/').unwrap_or((helper, ""));
        let dialect = self.dialect.to_string().to_lowercase();
        let family = if self.dialect.is_offload() { "offload" } else { &dialect };
        let own = format!("/{variant}");
        let holds =
            |tag: &str| [&dialect, family, self.compute.name(), &digits, &own].contains(&tag);
        let text = match Function::ALL.into_iter().find(|function| function.name() == stem) {
            Some(function) => program(function, self.compute),
            None => template::find(TEMPLATES, stem, holds)?,
        };
        let text = text.replace(&format!("@{stem}@"), &name).replace(&format!("@{stem}#@"), &name);
        Some(self.define(name, &text, number, variant))
    }

    /// The function that takes the words of an access apart into `count` elements of `dtype`.
    pub fn unpack(&mut self, dtype: DType, count: i64) -> String {
        let (name, words) = (format!("rc_unpack_{dtype}x{count}"), words(dtype, count));
        let held = self.held(dtype);
        let results: Vec<String> = (0..count).map(|at| format!("{held} *x{at}")).collect();
        let mut text = format!("$F void {name}(@words#@ w, {}) {{\n", results.join(", "));
        for at in 0..count {
            let word = |at| format!("w{}", self.member(at, words));
            let element = match dtype {
                DType::F64 => format!("@join@({}, {})", word(2 * at), word(2 * at + 1)),
                DType::F32 => format!("@as_float@({})", word(at)),
                DType::I64 => format!("($W){} << 32 | {}", word(2 * at + 1), word(2 * at)),
                DType::I32 => word(at),
                DType::I8 | DType::U8 => {
                    format!("({})({} >> {})", storage_type(dtype), word(at / 4), at % 4 * 8)
                }
                _ if at % 2 == 0 => format!("@of_{dtype}@({})", word(at / 2)),
                _ => format!("@of_{dtype}@({} >> 16)", word(at / 2)),
            };
            text += &format!("  *x{at} = {element};\n");
        }
        self.define(name, &(text + "}"), words, "")
    }

    /// The function that rounds `count` values to `dtype`, and makes the words of an access of them.
    pub fn pack(&mut self, dtype: DType, count: i64) -> String {
        let (name, words) = (format!("rc_pack_{dtype}x{count}"), words(dtype, count));
        let values: Vec<String> =
            (0..count).map(|at| format!("{} x{at}", self.held(dtype))).collect();
        let mut text = format!("$F @words#@ {name}({}) {{\n  @words#@ w;\n", values.join(", "));
        for at in 0..words {
            let word = match dtype {
                DType::F64 if at % 2 == 0 => format!("(unsigned)@double_bits@(x{})", at / 2),
                DType::F64 => format!("(unsigned)(@double_bits@(x{}) >> 32)", at / 2),
                DType::F32 => format!("@float_bits@(x{at})"),
                DType::I64 => format!("(unsigned)(x{} >> {})", at / 2, at % 2 * 32),
                DType::I32 => format!("x{at}"),
                DType::I8 | DType::U8 => [0, 1, 2, 3]
                    .map(|byte| format!("(x{} & 255u) << {}", 4 * at + byte, 8 * byte))
                    .join(" | "),
                _ => self.pair(dtype, &format!("x{}", 2 * at), &format!("x{}", 2 * at + 1)),
            };
            text += &format!("  w{} = {word};\n", self.member(at, words));
        }
        self.define(name, &(text + "  return w;\n}"), words, "")
    }

    /// The word that holds two values, rounded to a `dtype` of 16 bits.
    pub fn pair(&mut self, dtype: DType, low: &str, high: &str) -> String {
        let [low, high] = [low, high].map(|value| self.single(value));
        format!("{}({low}, {high})", self.name(&format!("pair/{dtype}")))
    }

    /// A `float` that rounds to 16 bits as `value` does.
    pub fn single(&mut self, value: &str) -> String {
        match self.compute {
            DType::F64 => format!("{}({value})", self.name("to_odd")),
            _ => value.into(),
        }
    }

    /// `value`, rounded to the compute type.
    pub fn literal(&mut self, value: f64) -> String {
        let text = literal(value, self.compute);
        self.expand(&text, 0, "")
    }

    /// The type in which elements of `dtype` are stored.
    pub fn stored(&self, dtype: DType) -> &'static str {
        if dtype == DType::I64 { self.dialect.long() } else { storage_type(dtype) }
    }

    /// The type in which they are held.
    pub fn held(&self, dtype: DType) -> &'static str {
        self.stored(dtype.held_as(self.compute))
    }

    /// What selects one word of a vector of `words`.
    fn member(&self, at: i64, words: i64) -> &'static str {
        match self.dialect {
            _ if words == 1 => "",
            Dialect::OpenMp => ["[0]", "[1]", "[2]", "[3]"][at as usize],
            _ => [".x", ".y", ".z", ".w"][at as usize],
        }
    }

    fn define(&mut self, name: String, template: &str, number: i64, variant: &str) -> String {
        if self.defined.insert(name.clone()) {
            let text = template::repeat(template, number, |each, at| {
                each.replace("$c", self.member(at, number))
            });
            let text = self.expand(&text, number, variant);
            self.text += &text;
        }
        name
    }

    fn expand(&mut self, template: &str, number: i64, variant: &str) -> String {
        let (dialect, double) = (self.dialect, self.compute == DType::F64);
        let mut text = template.to_string();
        let named = DType::DECLARABLE.into_iter().find(|dtype| dtype.name() == variant);
        for (key, value) in [
            ("$F", if dialect == Dialect::OpenCl { "static inline" } else { "RC_DEVICE" }),
            ("$T", storage_type(self.compute)),
            ("$t", if double { "d" } else { "f" }),
            ("$f", if double { "" } else { "f" }),
            ("$I", if number == 64 { dialect.long() } else { "int" }),
            ("$G", dialect.address_space(false)),
            ("$L", dialect.address_space(true)),
            ("$N", &number.to_string()),
            ("$B", &(number * WORD_BYTES).to_string()),
            ("$V", &if number > 1 { format!(".v{number}") } else { String::new() }),
            ("$D", variant),
            ("$E", named.map_or("", |dtype| self.stored(dtype))),
            ("$W", &format!("unsigned {}", dialect.long())),
            ("$X", &if variant.is_empty() { String::new() } else { format!(".{variant}") }),
        ] {
            text = text.replace(key, value);
        }
        template::link(&text, |helper| match helper.strip_suffix('#') {
            Some(helper) => self.numbered(helper, number),
            None => self.name(helper),
        })
    }
}

/// The words that `count` elements of `dtype` take.
pub(super) fn words(dtype: DType, count: i64) -> i64 {
    count * dtype.bytes() / WORD_BYTES
}

/// A number as a template. With no header, an infinity or a NaN can only be spelled by its bits.
fn literal(value: f64, compute: DType) -> String {
    family::literal(value, compute, |size| match compute {
        DType::F64 => format!("@as_double@({:#x})", size.to_bits()),
        _ => format!("@as_float@({:#x})", (size as f32).to_bits()),
    })
}

/// A function's program as a template.
fn program(function: Function, compute: DType) -> String {
    let steps = function.program(compute);
    let second = if function.arity() == 2 { ", $T y" } else { "" };
    let mut text = format!("$F $T @{}@($T x{second}) {{\n", function.name());
    for (at, step) in steps.iter().enumerate() {
        let bits = |a, sign: &str, b| format!("@as_$T@(@$T_bits@(t{a}) {sign} @$T_bits@(t{b}))");
        let value = match *step {
            Step::Argument => "x".into(),
            Step::Const(value) => literal(value, compute),
            Step::Bits(bits) => format!("@as_$T@({bits:#x})"),
            Step::Add(a, b) => format!("t{a} + t{b}"),
            Step::Sub(a, b) => format!("t{a} - t{b}"),
            Step::Mul(a, b) => format!("@mul@(t{a}, t{b})"),
            Step::Div(a, b) => format!("@divide@(t{a}, t{b})"),
            Step::Fma(a, b, c) => format!("@fma@(t{a}, t{b}, t{c})"),
            Step::Least(a, b) => format!("t{a} < t{b} ? t{a} : t{b}"),
            Step::Greatest(a, b) => format!("t{a} > t{b} ? t{a} : t{b}"),
            Step::IfLess(a, b, c, d) => format!("t{a} < t{b} ? t{c} : t{d}"),
            Step::IfEqual(a, b, c, d) => format!("t{a} == t{b} ? t{c} : t{d}"),
            Step::And(a, b) => bits(a, "&", b),
            Step::Or(a, b) => bits(a, "|", b),
            Step::IntAdd(a, b) => bits(a, "+", b),
            Step::ShiftLeft(a, count) => format!("@as_$T@(@$T_bits@(t{a}) << {count})"),
            Step::ShiftRight(a, count) => format!("@as_$T@(@$T_bits@(t{a}) >> {count})"),
            Step::SecondArgument => "y".into(),
            Step::Floor(a) => format!("@round_down@(t{a})"),
            Step::Xor(a, b) => bits(a, "^", b),
            Step::ReturnUnlessLess(a, b, c) => {
                text += &format!("  if (!(t{a} < t{b})) return t{c};\n");
                format!("t{c}")
            }
        };
        text += &format!("  const $T t{at} = {value};\n");
    }
    text + &format!("  return t{};\n}}", steps.len() - 1)
}
