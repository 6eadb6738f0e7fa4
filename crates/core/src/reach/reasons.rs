//! Why a derived kernel does not reach a unit, and what would.
//!
//! The rules of derivation are not repeated here. Each option that may stand in the way is changed,
//! and the kernel derived again, so advice is given only if it is known to work.

use rhocast_model::trips::Amounts;
use rhocast_reach::{Kind, Unit};

use super::has_unit;
use super::own::amount;
use crate::{DType, Derivation, Numerics, Options, Realization, text};

pub struct Reason {
    pub why: String,
    pub fix: Option<String>,
}

fn reason(why: impl Into<String>, fix: Option<&str>) -> Reason {
    Reason { why: why.into(), fix: fix.map(String::from) }
}

/// An option that may keep a unit out of reach.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    Realization,
    Pins,
    ElementType,
    Numerics,
}

/// `written` is the arithmetic in the source.
pub fn of(derivation: &Derivation, unit: Unit, written: Amounts) -> Reason {
    let machine = derivation.machine();
    let exists = has_unit(machine, unit)
        .unwrap_or(unit != Unit::Matrix || derivation.cost().launches.is_some());
    if asks_for(written, unit) {
        let why = "the source asks for it, and the compiler made other instructions of that";
        reason(why, Some("a processor that has the unit, and a compiler that knows it"))
    } else if !exists {
        reason(format!("{} lists no such unit", machine.name()), None)
    } else if written.sum() == 0.0 {
        reason("the kernel does no arithmetic", None)
    } else if asks_for(written, Unit::Matrix) {
        reason("the matrix unit does that work", None)
    } else {
        let obstacle =
            derivation.form().matrix_obstacle(derivation).filter(|_| unit == Unit::Matrix);
        let untargeted = obstacle.map(|(why, fix)| reason(why, Some(fix)));
        untargeted.or_else(|| by_options(derivation, unit)).unwrap_or_else(|| by_kernel(unit))
    }
}

fn asks_for(written: Amounts, unit: Unit) -> bool {
    Kind::ALL.into_iter().any(|kind| kind.reaches(unit) && amount(written, kind) > 0.0)
}

/// The fewest options that must change, if changing all of them reaches the unit.
fn by_options(derivation: &Derivation, unit: Unit) -> Option<Reason> {
    use Obstacle::*;
    let reaches = |removed: &[Obstacle]| {
        let options = derivation.options().clone().machine(derivation.machine().clone());
        let options = removed.iter().fold(options, |options, one| one.removed(options));
        derivation.kernel().derive(&options).is_ok_and(|other| asks_for(source_of(&other), unit))
    };
    let all = [Realization, Pins, ElementType, Numerics].into_iter();
    let mut needed: Vec<Obstacle> = all.filter(|one| one.stands(derivation, unit)).collect();
    if needed.is_empty() || !reaches(&needed) {
        return None;
    }
    for one in needed.clone() {
        let others: Vec<Obstacle> = needed.iter().copied().filter(|other| *other != one).collect();
        if !others.is_empty() && reaches(&others) {
            needed = others;
        }
    }
    let (whys, fixes): (Vec<_>, Vec<_>) = needed.iter().map(|one| one.words(derivation)).unzip();
    Some(Reason { why: whys.join("; "), fix: Some(text::list(fixes)) })
}

fn source_of(derivation: &Derivation) -> Amounts {
    let works = derivation.form().trips(&derivation.integer_values()).unwrap_or_default();
    works.iter().fold(Amounts::default(), |sum, work| sum + work.written)
}

/// No option helps.
fn by_kernel(unit: Unit) -> Reason {
    let (why, fix) = match unit {
        Unit::Vector => (
            "no axis can be vectorized: each is too short, or is a fold in serial order",
            "longer axes, or a fold without [serial]",
        ),
        Unit::Fma => (
            "the kernel has no sum of products, and nothing else is fused, so that its bits do not \
             depend on a compiler",
            "a product that is the term of a sum",
        ),
        Unit::Matrix => (
            "no stage is a product of two matrices that fills the unit's tiles",
            "a sum of products in which each operand is read by many rows or columns, in f16 or bf16",
        ),
    };
    reason(why, Some(fix))
}

impl Obstacle {
    fn stands(self, derivation: &Derivation, unit: Unit) -> bool {
        let is_wide = |array: &crate::ArrayInfo| array.dtype.bytes() > DType::F16.bytes();
        match self {
            Obstacle::Realization => derivation.options().realization != Realization::Derived,
            Obstacle::Pins => !derivation.options().pins.is_empty(),
            Obstacle::ElementType => {
                unit == Unit::Matrix && derivation.arrays().iter().any(is_wide)
            }
            Obstacle::Numerics => unit == Unit::Matrix && derivation.numerics() == Numerics::Exact,
        }
    }

    fn removed(self, options: Options) -> Options {
        match self {
            Obstacle::Realization => options.realization(Realization::Derived),
            Obstacle::Pins => options.unpinned(),
            Obstacle::ElementType => options.cast_to(DType::F16),
            Obstacle::Numerics => options.numerics(Numerics::Relaxed),
        }
    }

    /// How it stands in the way, and what removes it.
    fn words(self, derivation: &Derivation) -> (String, String) {
        let option = |name, value| derivation.options().frontend().option(name, value);
        match self {
            Obstacle::Realization => (
                format!("the {} realization does not use it", derivation.options().realization.name()),
                option("realization", "derived"),
            ),
            Obstacle::Pins => ("a pinned number leaves no room for it".into(), "no --pin".into()),
            Obstacle::ElementType => (
                "it is used only on f16 and bf16, since TF32 would round the inputs unasked".into(),
                option("dtype", "f16"),
            ),
            Obstacle::Numerics => (
                "exact numerics fix the order and the rounding of each sum, and the unit has its own".into(),
                option("numerics", "relaxed"),
            ),
        }
    }
}
