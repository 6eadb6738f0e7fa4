//! What the printers share.

mod header;
mod interface;
mod names;
pub mod template;

use rhocast_algebra::{DType, Index, Vars};

pub use header::{HEADER_MARK, header};
pub use interface::Interface;
pub use names::{Names, identifier, wary_identifier};

/// By how many of the coarsest type's epsilons a main program lets relaxed results differ. Two
/// roundings of nearly equal sums differ by one, and operands are rounded on their way to the matrix unit.
const RELAXED_EPSILONS: f64 = 4.0;
/// The least such fraction. The approximate `exp` of x errs by about x epsilons of f32.
const LEAST_TOLERANCE: f64 = 128.0 * f32::EPSILON as f64;

/// The C type in which elements of `dtype` are stored.
pub fn storage_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 | DType::Bf16 => "unsigned short",
        DType::F32 | DType::C64 => "float",
        DType::F64 | DType::C128 => "double",
        DType::I8 => "signed char",
        DType::I4 | DType::U8 | DType::Bool | DType::F8 => "unsigned char",
        DType::I32 => "int",
        DType::I64 => "long long",
    }
}

/// `value`, rounded to `compute`, in digits that give exactly that back. `special` spells a
/// positive infinity or NaN.
pub fn literal(value: f64, compute: DType, special: impl FnOnce(f64) -> String) -> String {
    let value = compute.round(value);
    let size = match compute {
        _ if !value.is_finite() => special(value.abs()),
        DType::F64 => format!("{:?}", value.abs()),
        _ => format!("{:?}f", (value as f32).abs()),
    };
    if value.is_sign_negative() { format!("(-{size})") } else { size }
}

/// `index >= 0` as `left >= right`, with no minus sign on either side.
pub fn sides(index: &Index) -> [Index; 2] {
    let negative = index.terms().iter().filter(|(_, k)| *k < 0);
    let right = negative.fold(Index::from(-index.constant().min(0)), |sum, (atom, k)| {
        sum + Index::from(atom.clone()) * -k
    });
    [index.clone() + &right, right]
}

/// `index >= 0` as people would write it.
pub fn comparison(index: &Index) -> (Index, &'static str, Index) {
    match sides(index) {
        [left, right] if right.terms().is_empty() => (left, ">=", right),
        [left, right] if right.constant() > 0 => (right - 1, "<", left),
        [left, right] if left.terms().is_empty() => (right, "<", left + 1),
        [left, right] => (right, "<=", left),
    }
}

/// The greatest magnitude in a range.
pub fn magnitude((low, high): (i64, i64)) -> i64 {
    low.saturating_abs().max(high.saturating_abs())
}

/// No partial sum of `index` is greater than this, in whichever order the terms are added.
pub fn partial_sums(index: &Index, vars: &Vars) -> i64 {
    index.terms().iter().fold(index.constant().saturating_abs(), |sum, (atom, k)| {
        let most = magnitude(Index::from(atom.clone()).range(vars));
        sum.saturating_add(most.max(1).saturating_mul(k.saturating_abs()))
    })
}

/// The fraction of an array's greatest element by which relaxed code over these types may differ
/// from plain loops.
pub fn tolerance(dtypes: impl Iterator<Item = DType>) -> f64 {
    dtypes
        .filter(|dtype| dtype.is_float())
        .fold(LEAST_TOLERANCE, |most, dtype| most.max(RELAXED_EPSILONS * dtype.epsilon()))
}

/// `text` as a comment of several lines.
pub fn comment(text: &str) -> String {
    let lines: Vec<String> =
        comment_text(text).lines().map(|line| format!(" * {line}").trim_end().into()).collect();
    format!("/*\n{}\n */\n", lines.join("\n"))
}

/// `text` made safe to stand inside a C comment.
pub fn comment_text(text: &str) -> String {
    let plain: String =
        text.chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect();
    plain.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").replace('\\', "\u{2216}")
}
