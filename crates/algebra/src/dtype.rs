//! Element types.

use std::fmt;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DType {
    /// IEEE binary16. Storage only.
    F16,
    /// The upper half of a binary32. Storage only.
    Bf16,
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
    /// A signed half of a byte, the low half first. Storage only.
    I4,
    /// A signed byte.
    I8,
    /// An unsigned byte.
    U8,
    /// A byte that is 0 or 1.
    Bool,
    /// A signed integer of 32 bits.
    I32,
    /// A signed integer of 64 bits.
    I64,
    /// E4M3 with no infinities, as PyTorch's `float8_e4m3fn`. Storage only.
    F8,
    /// Two `F32`s: the real part, and then the imaginary one.
    C64,
    /// Two `F64`s.
    C128,
}

impl DType {
    /// The real types that `--dtype` can name, narrowest first.
    pub const ALL: [DType; 4] = [DType::F16, DType::Bf16, DType::F32, DType::F64];

    /// Every type that a kernel can declare.
    pub const DECLARABLE: [DType; 13] = {
        use DType::*;
        [F64, F32, F16, Bf16, F8, I64, I32, I8, U8, I4, Bool, C64, C128]
    };

    /// Whether it is one of [`DType::ALL`].
    pub fn is_float(self) -> bool {
        self <= DType::F64
    }

    /// Whether its values are whole numbers. Those of `Bool` are.
    pub fn is_integer(self) -> bool {
        (DType::I4..=DType::I64).contains(&self)
    }

    /// Whether it is `C64` or `C128`.
    pub fn is_complex(self) -> bool {
        self >= DType::C64
    }

    /// The type in which expressions hold its elements, in a kernel whose reals are of `compute`.
    pub fn held_as(self, compute: DType) -> DType {
        match self {
            DType::I64 | DType::F64 => self,
            _ if self.is_integer() => DType::I32,
            _ => compute,
        }
    }

    /// The least and the greatest value of an integer type.
    pub fn limits(self) -> (i64, i64) {
        match self {
            DType::Bool => (0, 1),
            DType::I4 => (-8, 7),
            DType::I8 => (-128, 127),
            DType::U8 => (0, 255),
            DType::I32 => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        }
    }

    /// The value of an integer type that has the same low bits as `number`.
    pub fn wrap(self, number: i64) -> i64 {
        let (least, most) = self.limits();
        (number.wrapping_sub(least) & most.wrapping_sub(least)).wrapping_add(least)
    }

    /// The evaluators keep a value of any type in an `f64`, its *slot*. That of an integer has its bits.
    pub fn to_slot(number: i64) -> f64 {
        f64::from_bits(number as u64)
    }

    /// The integer in a slot.
    pub fn of_slot(slot: f64) -> i64 {
        slot.to_bits() as i64
    }

    /// The size of one element, or of the byte that holds it.
    pub fn bytes(self) -> i64 {
        match self {
            DType::F16 | DType::Bf16 => 2,
            DType::I4 | DType::I8 | DType::U8 | DType::Bool | DType::F8 => 1,
            DType::F32 | DType::I32 => 4,
            DType::F64 | DType::I64 | DType::C64 => 8,
            DType::C128 => 16,
        }
    }

    /// The bits of a float's significand, the leading one included.
    pub fn precision(self) -> u32 {
        match self {
            DType::F16 => 11,
            DType::Bf16 => 8,
            DType::F32 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        }
    }

    /// The exponent of the greatest finite value, which is also the bias.
    pub fn max_exponent(self) -> i32 {
        match self {
            DType::F16 => 15,
            DType::Bf16 | DType::F32 => 127,
            _ => 1023,
        }
    }

    /// The distance from 1 to the next value.
    pub fn epsilon(self) -> f64 {
        power_of_two(1 - self.precision() as i32)
    }

    /// The least positive value that has full precision.
    pub fn least_normal(self) -> f64 {
        power_of_two(1 - self.max_exponent())
    }

    /// The greatest finite value.
    pub fn greatest(self) -> f64 {
        (2.0 - self.epsilon()) * power_of_two(self.max_exponent())
    }

    /// The unit in the last place: the spacing of this type's values around a finite `x`.
    pub fn ulp(self, x: f64) -> f64 {
        let binade = f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
        binade.max(self.least_normal()) * self.epsilon()
    }

    /// The value of this type that is nearest to `x`, with ties to even, in one rounding.
    /// For an integer type, `x` is a slot, and wraps.
    pub fn round(self, x: f64) -> f64 {
        match self {
            DType::F64 => x,
            DType::F32 => f64::from(x as f32),
            _ if self.is_integer() => DType::to_slot(self.wrap(DType::of_slot(x))),
            _ if !x.is_finite() => x,
            _ => {
                let nearest = (x / self.ulp(x)).round_ties_even() * self.ulp(x);
                if nearest.abs() > self.greatest() { f64::INFINITY.copysign(x) } else { nearest }
            }
        }
    }

    /// The spelling in kernels and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            DType::F16 => "f16",
            DType::Bf16 => "bf16",
            DType::F32 => "f32",
            DType::F64 => "f64",
            DType::I4 => "i4",
            DType::I8 => "i8",
            DType::U8 => "u8",
            DType::Bool => "bool",
            DType::I32 => "i32",
            DType::I64 => "i64",
            DType::F8 => "f8",
            DType::C64 => "c64",
            DType::C128 => "c128",
        }
    }
}

/// 2ⁿ, where that is a normal f64.
fn power_of_two(n: i32) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
