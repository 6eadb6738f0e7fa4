//! Inputs that no file gives.

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::index::{Atom, Guess, Index, Load};
use rhocast_algebra::math::Function;
use rhocast_algebra::{Dnf, Expr};
use rhocast_device::Buffer;

use crate::DType;
use crate::value::Value;

/// The greatest of the integers that nothing subscripts with.
const SMALL: i64 = 9;
/// The same in a kernel that has subscripts or bounds from data, which it may compute from them.
const SMALL_BESIDE_LOADS: i64 = 1;

/// The values of one argument. Each depends only on the seed and its offset.
#[derive(Clone, Debug)]
pub struct Generator {
    dtype: DType,
    stream: u64,
    /// Whether reals have both signs.
    signed: bool,
    /// The order of its matrices, if they are to be symmetric and positive definite.
    definite: Option<usize>,
    /// The least and the greatest integer.
    range: (i64, i64),
    /// A load of the argument, if its guess gives the integers.
    bounds: Option<Load>,
}

impl Generator {
    /// For the argument at `position`, with values that the kernel's checks pass and that its
    /// prediction assumes.
    pub fn of(dnf: &Dnf, position: usize, seed: u64) -> Generator {
        let dtype = DType::of(dnf.arrays[position].declared);
        let mut generator = Generator::plain(dtype, seed, position, !wants_positive(dnf));
        // A program that divides by its data may be a solver, which most matrices would send to NaN.
        if let [.., rows, columns] = dnf.arrays[position].shape[..]
            && (rows == columns
                && dtype.inner().is_float()
                && !generator.signed
                && !dnf.loops.is_empty())
        {
            generator.definite = Some(rows as usize);
        }
        let loads = dnf.loads();
        let own = || loads.iter().filter(|load| load.array as usize == position);
        if own().next().is_some() {
            let ranges = own().map(|load| (load.min, load.max)).chain(unclamped(dnf, position));
            generator.range = ranges.fold(dtype.inner().limits(), |known, (least, most)| {
                Some((known.0.max(least), known.1.min(most)))
                    .filter(|(least, most)| least <= most)
                    .unwrap_or(known)
            });
            generator.bounds =
                own().find(|load| load.guess != Guess::Scattered).map(|it| (*it).clone());
        } else if matches!(dtype, DType::I32 | DType::I64) && !loads.is_empty() {
            generator.range = (0, SMALL_BESIDE_LOADS);
        }
        generator
    }

    /// Reals lie in (−1, 1) or (0, 1), with a random full mantissa: short ones would hide the order of a sum.
    pub fn plain(dtype: DType, seed: u64, position: usize, signed: bool) -> Generator {
        let range = match dtype {
            DType::Bool => (0, 1),
            // Both halves take every value.
            DType::I4 => (0, 255),
            DType::I8 if signed => (-SMALL, SMALL),
            _ => (0, SMALL),
        };
        let stream = mix(mix(seed).wrapping_add(position as u64));
        Generator { dtype, stream, signed, definite: None, range, bounds: None }
    }

    /// Fills a run of the argument's elements, which starts at the offset `first`.
    pub fn fill(&self, first: usize, array: &mut [u8]) {
        let first = first * self.dtype.bytes() / self.dtype.part().bytes();
        let real = |at: usize| self.real(first + at);
        let (least, most) = self.range;
        let integer = |at: usize| match &self.bounds {
            Some(load) => load.guessed((first + at) as i64).clamp(least, most),
            None => {
                let count = u128::from(most.abs_diff(least)) + 1;
                least
                    .wrapping_add(((u128::from(self.bits(first + at)) * count) >> u64::BITS) as i64)
            }
        };
        match self.dtype {
            DType::F16 => fill_with(array, |at| half::f16::from_f32(real(at) as f32).to_ne_bytes()),
            DType::Bf16 => {
                fill_with(array, |at| half::bf16::from_f32(real(at) as f32).to_ne_bytes())
            }
            DType::F32 | DType::C64 => fill_with(array, |at| (real(at) as f32).to_ne_bytes()),
            DType::F64 | DType::C128 => fill_with(array, |at| real(at).to_ne_bytes()),
            DType::F8 => fill_with(array, |at| {
                let mut bits = [0];
                Value::Real(real(at)).store(DType::F8, &mut bits);
                bits
            }),
            DType::I4 | DType::I8 | DType::U8 | DType::Bool => {
                fill_with(array, |at| [integer(at) as u8])
            }
            DType::I32 => fill_with(array, |at| (integer(at) as i32).to_ne_bytes()),
            DType::I64 => fill_with(array, |at| integer(at).to_ne_bytes()),
        }
    }

    fn bits(&self, offset: usize) -> u64 {
        mix(self.stream.wrapping_add((offset as u64).wrapping_mul(GOLDEN_GAMMA)))
    }

    fn real(&self, offset: usize) -> f64 {
        // All 64 bits take part, so that small values have full mantissas too.
        let drawn = |offset| (self.bits(offset) | 1) as i64 as f64 * 0.5f64.powi(63);
        match self.definite {
            None if self.signed => drawn(offset),
            None => drawn(offset).abs(),
            Some(order) => {
                let (row, column) = (offset / order % order, offset % order);
                let upper =
                    offset - offset % (order * order) + row.min(column) * order + row.max(column);
                // By the semicircle law, no eigenvalue lies much below −√(order / 3).
                let shift = if row == column { (order as f64 / 3.0).sqrt() + 1.0 } else { 0.0 };
                drawn(upper).abs() + shift
            }
        }
    }

    /// So many bytes of which only the first are generated, and the rest repeats them. That is quicker.
    pub(crate) fn repeating(&self, bytes: usize) -> Result<Buffer, rhocast_device::Error> {
        /// A prime number of f64s, so that rows whose length is a power of two differ.
        const PATTERN_BYTES: usize = 8 * 8191;
        let mut buffer = Buffer::zeroed(bytes)?;
        // Subscripts that repeated would stay in the caches, and bounds and matrices would lose their form.
        let repeats = self.dtype.inner().is_float() && self.definite.is_none();
        let (pattern, rest) =
            buffer.split_at_mut(if repeats { PATTERN_BYTES.min(bytes) } else { bytes });
        self.fill(0, pattern);
        rest.chunks_mut(PATTERN_BYTES).for_each(|to| to.copy_from_slice(&pattern[..to.len()]));
        Ok(buffer)
    }
}

/// A subscript such as `start[t] + j` is clamped into its array. For each such clamp, the values of the
/// argument at `position` with which it never acts, and so no check fails.
fn unclamped(dnf: &Dnf, position: usize) -> Vec<(i64, i64)> {
    fn clamp(atom: &Atom) -> Option<(&Index, i64)> {
        let (Atom::Min(a, b) | Atom::Max(a, b)) = atom else { return None };
        let (held, limit) =
            b.as_constant().map(|limit| (a, limit)).or(a.as_constant().map(|limit| (b, limit)))?;
        match held.terms() {
            [(inner, 1)] if held.constant() == 0 => {
                Some((clamp(inner).map_or(held, |it| it.0), limit))
            }
            _ => Some((held, limit)),
        }
    }
    let range = |atom: &Atom| {
        let (held, limit) = clamp(atom)?;
        let is_own =
            |atom: &Atom| matches!(atom, Atom::Load(load) if load.array as usize == position);
        let (load, _) = held.terms().iter().find(|(atom, factor)| *factor == 1 && is_own(atom))?;
        let (least, most) = (held.clone() - load.clone()).range(&dnf.vars);
        Some(if matches!(atom, Atom::Min(..)) {
            (i64::MIN, limit - most)
        } else {
            (limit - least, i64::MAX)
        })
    };
    let mut ranges = Vec::new();
    for index in dnf.stages.iter().flat_map(|stage| stage.indices()) {
        index.visit(&mut |atom| ranges.extend(range(atom)));
    }
    ranges
}

/// Whether the kernel takes a root, a power or a logarithm of its data, or divides by it. Signed inputs
/// would then give NaN or cancel to nothing, and the check would prove little.
fn wants_positive(dnf: &Dnf) -> bool {
    let is_data = |x: &Expr<_>| x.any(&|node| matches!(node, Expr::Read(_) | Expr::Acc));
    let is_partial = |node: &Expr<_>| match node {
        Expr::Unary(Unary::Sqrt | Unary::Math(Function::Log), operand) => is_data(operand),
        Expr::Binary(Binary::Math(Function::Pow), operands) => is_data(&operands[0]),
        Expr::Binary(Binary::Div, operands) => is_data(&operands[1]),
        _ => false,
    };
    dnf.stages.iter().flat_map(|stage| stage.exprs()).any(|expr| expr.any(&is_partial))
}

fn fill_with<const N: usize>(array: &mut [u8], element: impl Fn(usize) -> [u8; N]) {
    array.as_chunks_mut().0.iter_mut().enumerate().for_each(|(at, bytes)| *bytes = element(at));
}

/// SplitMix64's step and output function (Steele, Lea and Flood, 2014). It is written out so that
/// a seed means the same values in every version.
const GOLDEN_GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(GOLDEN_GAMMA);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(seed: u64, argument: usize, signed: bool) -> Vec<f64> {
        let mut array = vec![0f64; 4000];
        Generator::plain(DType::F64, seed, argument, signed)
            .fill(0, bytemuck::cast_slice_mut(&mut array));
        array
    }

    #[test]
    fn values_are_centred_and_use_the_last_bit() {
        let values = values(0, 0, true);
        assert!(values.iter().all(|value| *value != 0.0 && value.abs() <= 1.0));
        assert!(values.iter().sum::<f64>().abs() < 150.0);
        let odd = values.iter().filter(|value| value.to_bits() & 1 == 1).count();
        assert!((1700..2300).contains(&odd), "{odd}");
    }

    #[test]
    fn a_run_of_elements_is_that_part_of_the_whole() {
        for dtype in rhocast_algebra::DType::DECLARABLE.map(DType::of) {
            let (generator, width) = (Generator::plain(dtype, 3, 1, true), dtype.bytes());
            let (mut whole, mut run) = (vec![0; 40 * width], vec![0; 33 * width]);
            generator.fill(0, &mut whole);
            generator.fill(7, &mut run);
            assert_eq!(whole[7 * width..], run, "{dtype}");
            assert!(whole.chunks(width).all(|it| Value::of(dtype, it).parts().0.is_finite()));
            assert!(whole.chunks(width).any(|it| it != &whole[..width]), "{dtype}");
        }
    }

    #[test]
    fn the_seed_and_the_argument_decide_the_values() {
        assert_eq!(values(1, 2, true), values(1, 2, true));
        assert_ne!(values(1, 2, true), values(2, 1, true));
        assert_ne!(values(1, 2, true), values(1, 3, true));
        assert!(values(1, 2, false).iter().all(|value| *value > 0.0));
    }
}
