//! One element of any type, and its conversion to another.

use std::fmt;

use bytemuck::pod_read_unaligned as read;
use rhocast_algebra::math::f8;

use crate::DType;

/// Halfway from the greatest f8, 448, to the next value that it would have. Every other type holds more.
const F8_LIMIT: f64 = 464.0;

/// An element. An integer keeps all its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Real(f64),
    Complex(f64, f64),
}

impl Value {
    /// The element with these bytes, in this host's order. A pair of `I4`s is read as its byte.
    pub fn of(dtype: DType, element: &[u8]) -> Value {
        match dtype {
            DType::F16 => Value::Real(read::<half::f16>(element).into()),
            DType::Bf16 => Value::Real(read::<half::bf16>(element).into()),
            DType::F32 => Value::Real(read::<f32>(element).into()),
            DType::F64 => Value::Real(read(element)),
            DType::F8 => Value::Real(f8::value(element[0])),
            DType::I8 => Value::Integer(read::<i8>(element).into()),
            DType::I4 | DType::U8 | DType::Bool => Value::Integer(element[0].into()),
            DType::I32 => Value::Integer(read::<i32>(element).into()),
            DType::I64 => Value::Integer(read(element)),
            DType::C64 | DType::C128 => {
                let (real, imaginary) = element.split_at(element.len() / 2);
                let part = |bytes| Value::of(dtype.part(), bytes).parts().0;
                Value::Complex(part(real), part(imaginary))
            }
        }
    }

    /// Its real and its imaginary part.
    pub fn parts(self) -> (f64, f64) {
        match self {
            Value::Integer(number) => (number as f64, 0.0),
            Value::Real(real) => (real, 0.0),
            Value::Complex(real, imaginary) => (real, imaginary),
        }
    }

    /// The integer that it equals, if there is one.
    pub fn whole(self) -> Option<i64> {
        match (self, self.parts()) {
            (Value::Integer(number), _) => Some(number),
            (_, (real, 0.0)) if real.fract() == 0.0 => (real as i128).try_into().ok(),
            _ => None,
        }
    }

    /// Stores it as `dtype`, in this host's order. The answer is whether nothing but rounding has changed
    /// it: an integer type must hold it exactly, and what is finite must stay so.
    pub fn store(self, dtype: DType, element: &mut [u8]) -> bool {
        let (real, imaginary) = self.parts();
        let mut put = |bytes: &[u8]| element.copy_from_slice(bytes);
        match (dtype, self) {
            (DType::F16, _) => put(&half::f16::from_f64(real).to_ne_bytes()),
            (DType::Bf16, _) => put(&half::bf16::from_f64(real).to_ne_bytes()),
            (DType::F32, Value::Integer(number)) => put(&(number as f32).to_ne_bytes()),
            (DType::F32, _) => put(&(real as f32).to_ne_bytes()),
            (DType::F64, _) => put(&real.to_ne_bytes()),
            (DType::F8, _) => put(&[f8::nearest_code(real)]),
            (DType::C64 | DType::C128, _) => {
                let (first, second) = element.split_at_mut(element.len() / 2);
                return Value::Real(real).store(dtype.part(), first)
                    & Value::Real(imaginary).store(dtype.part(), second);
            }
            _ => {
                let (least, most) = dtype.inner().limits();
                let number = self.whole().filter(|number| (least..=most).contains(number));
                match (dtype, number.unwrap_or(0)) {
                    (DType::I64, number) => put(&number.to_ne_bytes()),
                    (DType::I32, number) => put(&(number as i32).to_ne_bytes()),
                    (_, number) => put(&[number as u8]),
                }
                return number.is_some();
            }
        }
        // No type overflows within the range of f8, and that test is the cheap one.
        let is_kept = || {
            let stored = Value::of(dtype, element).parts().0;
            (stored.is_finite() && dtype != DType::F8) || stored == real || real.is_nan()
        };
        imaginary == 0.0 && (real.abs() <= F8_LIMIT || is_kept())
    }
}

/// The first element in which two arrays differ, and how many do. All NaNs are the same.
pub fn differences(dtype: DType, a: &[u8], b: &[u8]) -> Option<(usize, usize)> {
    if a == b {
        return None;
    }
    let (part, width) = (dtype.part(), dtype.part().bytes());
    let is_nan = |bytes: &[u8]| Value::of(part, bytes).parts().0.is_nan();
    let differ = |(a, b): (&[u8], &[u8])| {
        a.chunks(width).zip(b.chunks(width)).any(|(a, b)| a != b && !(is_nan(a) && is_nan(b)))
    };
    let pairs = a.chunks(dtype.bytes()).zip(b.chunks(dtype.bytes())).enumerate();
    let mut places = pairs.filter(|(_, pair)| differ(*pair)).map(|(at, _)| at);
    places.next().map(|first| (first, 1 + places.count()))
}

/// A real that an f32 holds exactly is shown with the digits of that type.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Value::Integer(number) => write!(f, "{number}"),
            Value::Real(real) if f64::from(real as f32) == real => write!(f, "{:?}", real as f32),
            Value::Real(real) => write!(f, "{real:?}"),
            Value::Complex(real, imaginary) => {
                let sign = if imaginary.is_sign_negative() { '-' } else { '+' };
                write!(f, "{}{sign}{}i", Value::Real(real), Value::Real(imaginary.abs()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(value: Value, dtype: DType) -> Option<Value> {
        let mut element = vec![0; dtype.bytes()];
        value.store(dtype, &mut element).then(|| Value::of(dtype, &element))
    }

    #[test]
    fn a_conversion_may_only_round() {
        use Value::{Complex, Integer, Real};
        for (value, dtype, expected) in [
            (Integer(i64::MAX), DType::I64, Some(Integer(i64::MAX))),
            (Integer(1 << 31), DType::I32, None),
            (Integer(-1), DType::U8, None),
            (Integer(2), DType::Bool, None),
            (Real(-3.0), DType::I8, Some(Integer(-3))),
            (Real(0.5), DType::I32, None),
            (Real(2f64.powi(63)), DType::I64, None),
            (Real(f64::NAN), DType::I64, None),
            (Real(465.0), DType::F8, None),
            (Real(f64::INFINITY), DType::F8, None),
            (Real(f64::INFINITY), DType::F16, Some(Real(f64::INFINITY))),
            (Integer(3), DType::C64, Some(Complex(3.0, 0.0))),
            (Complex(1.0, 1e39), DType::C64, None),
            (Complex(1.0, 2.0), DType::F64, None),
        ] {
            assert_eq!(converted(value, dtype), expected, "{value} as {dtype}");
        }
    }
}
