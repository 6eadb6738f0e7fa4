//! Inputs that no file gives.

use rhocast_algebra::expr::{Binary, Unary};
use rhocast_algebra::math::Function;
use rhocast_algebra::{Dnf, Expr};

use crate::DType;

/// Fills the kernel's argument number `argument` with values that `seed` decides.
///
/// Magnitudes lie in (0, 1), with a random full mantissa: short ones would hide the order of a sum.
pub fn fill(array: &mut [u8], dtype: DType, seed: u64, argument: usize, signed: bool) {
    fill_from(0, array, dtype, seed, argument, signed);
}

/// The same for a run of that argument's elements, which starts at the offset `first`.
pub fn fill_from(
    first: usize,
    array: &mut [u8],
    dtype: DType,
    seed: u64,
    argument: usize,
    signed: bool,
) {
    let stream = mix(mix(seed).wrapping_add(argument as u64));
    let value = |at: usize| {
        let bits = mix(stream.wrapping_add(((first + at) as u64).wrapping_mul(GOLDEN_GAMMA)));
        // All 64 bits take part, so that small values have full mantissas too.
        let value = (bits | 1) as i64 as f64 * 0.5f64.powi(63);
        if signed { value } else { value.abs() }
    };
    match dtype {
        DType::F16 => fill_with(array, |at| half::f16::from_f32(value(at) as f32).to_ne_bytes()),
        DType::Bf16 => fill_with(array, |at| half::bf16::from_f32(value(at) as f32).to_ne_bytes()),
        DType::F32 => fill_with(array, |at| (value(at) as f32).to_ne_bytes()),
        DType::F64 => fill_with(array, |at| value(at).to_ne_bytes()),
    }
}

/// Whether the kernel takes a root, a power or a logarithm of its data, or divides by it. Signed inputs
/// would then give NaN or cancel to nothing, and the check would prove little.
pub fn wants_positive(dnf: &Dnf) -> bool {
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

/// So many bytes of which only the first are generated, and the rest repeats them. That is quicker.
pub(crate) fn repeating(
    bytes: usize,
    dtype: DType,
    at: usize,
    signed: bool,
) -> Result<rhocast_device::Buffer, rhocast_device::Error> {
    const PATTERN_BYTES: usize = 8 * 8191;
    let mut buffer = rhocast_device::Buffer::zeroed(bytes)?;
    let (pattern, rest) = buffer.split_at_mut(PATTERN_BYTES.min(bytes));
    fill(pattern, dtype, 0, at, signed);
    rest.chunks_mut(PATTERN_BYTES).for_each(|to| to.copy_from_slice(&pattern[..to.len()]));
    Ok(buffer)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(seed: u64, argument: usize, signed: bool) -> Vec<f64> {
        let mut array = vec![0f64; 4000];
        fill(bytemuck::cast_slice_mut(&mut array), DType::F64, seed, argument, signed);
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
    fn the_seed_and_the_argument_decide_the_values() {
        assert_eq!(values(1, 2, true), values(1, 2, true));
        assert_ne!(values(1, 2, true), values(2, 1, true));
        assert_ne!(values(1, 2, true), values(1, 3, true));
        assert!(values(1, 2, false).iter().all(|value| *value > 0.0));
    }
}
