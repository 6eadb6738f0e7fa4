use super::{Function, Step};
use crate::dtype::DType;
use crate::eval::identical;

const TYPES: [DType; 2] = [DType::F32, DType::F64];

/// Arguments of every magnitude, and many where the functions bend, overflow and underflow.
fn arguments(dtype: DType) -> impl Iterator<Item = f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let last_finite = dtype.greatest().ln();
    (0..100_000).map(move |k| {
        let unit = rng.f64() * 2.0 - 1.0;
        dtype.round(match k % 5 {
            0 if dtype == DType::F32 => f32::from_bits(rng.u32(..)).into(),
            0 => f64::from_bits(rng.u64(..)),
            1 => unit * last_finite * 1.2,
            2 => unit * 8.0,
            3 => unit.powi(3),
            _ => 1.0 + unit.powi(7),
        })
    })
}

/// Requires the stated error, and libm's very bits where that gives a zero, an infinity or NaN.
fn check(function: Function, dtype: DType, a: f64, b: f64) {
    let [a, b] = [a, b].map(|x| dtype.round(x));
    let (found, truth) = (function.apply2(dtype, a, b), function.reference2(a, b));
    // In f64 libm is no better than the program, and its own error counts too.
    let libm_errs = dtype == DType::F64 && function.ulps() > 0.0;
    let allowed = function.ulps() + if libm_errs { 1.0 } else { 0.0 };
    let ulps = (found - truth).abs() / dtype.ulp(truth);
    let near = ulps <= allowed && truth != 0.0 && found.signum() == truth.signum();
    let is_right = identical(found, dtype.round(truth)) || near;
    assert!(is_right, "{function:?}({a:e}, {b:e}) in {dtype} is {found:e}, {ulps} ulp off");
}

/// The functions whose domain is all floats.
fn total_functions() -> impl Iterator<Item = (Function, DType)> {
    let total = Function::ALL.into_iter().filter(|function| *function != Function::FromF8);
    total.flat_map(|function| TYPES.map(|dtype| (function, dtype)))
}

#[test]
fn each_function_is_within_its_stated_error_of_libm() {
    for (function, dtype) in total_functions() {
        let mut seconds: Vec<f64> = arguments(dtype).collect();
        fastrand::Rng::with_seed(2).shuffle(&mut seconds);
        arguments(dtype).zip(seconds).for_each(|(a, b)| check(function, dtype, a, b));
    }
}

#[test]
fn every_pair_of_special_values_is_treated_as_in_c() {
    for (function, dtype) in total_functions() {
        let whole = 1.0 / dtype.epsilon();
        let small = [0.0, dtype.ulp(0.0), dtype.least_normal(), 0.5, 1.0 - dtype.ulp(0.5), 1.0];
        let large = [2.0, 2.5, 3.0, whole - 0.5, whole + 1.0, 2.0 * whole, dtype.greatest()];
        let sizes = small.into_iter().chain(large).chain([f64::INFINITY, f64::NAN]);
        let values: Vec<f64> = sizes.flat_map(|x| [x, -x]).collect();
        for a in &values {
            values.iter().for_each(|b| check(function, dtype, *a, *b));
        }
    }
}

#[test]
fn sin_and_cos_are_right_for_large_angles_and_near_their_zeros() {
    // In each type, the float that is nearest to a multiple of π/2.
    let hardest = [libm::ldexp(16367173.0, 72), libm::ldexp(6381956970095103.0, 797)];
    // In f32, one of the products that reduce this angle is the float before 2.
    let almost_half_turn = libm::ldexp(f64::from(0x183_1284), 28);
    let named = [almost_half_turn, 1e22, 1e300, f32::MAX.into()];
    let mut rng = fastrand::Rng::with_seed(3);
    let counts = (1..5000).chain((0..20_000).map(|k| rng.u64(1..2 << (k % 60))));
    let multiples = counts.map(|n| n as f64 * std::f64::consts::FRAC_PI_2);
    let powers = (0..1024).map(|n| libm::ldexp(1.0, n));
    for x in multiples.chain(powers).chain(hardest).chain(named) {
        for (function, dtype) in
            [Function::Sin, Function::Cos].map(|f| TYPES.map(|t| (f, t))).concat()
        {
            for ulps in [-1.0, -0.5, 0.0, 1.0] {
                check(function, dtype, x + ulps * dtype.ulp(x), 0.0);
            }
        }
    }
}

#[test]
fn angles_on_the_axes_and_diagonals_are_correctly_rounded() {
    for dtype in TYPES {
        assert_eq!(Function::Cos.apply(dtype, 0.0), 1.0);
        let sides = [0.0, -0.0, 3.0, -3.0, f64::INFINITY, f64::NEG_INFINITY];
        for (y, x) in sides.into_iter().flat_map(|y| sides.map(|x| (y, x))) {
            let found = Function::Atan2.apply2(dtype, y, x);
            assert!(identical(found, dtype.round(libm::atan2(y, x))), "{dtype} {y} {x}: {found}");
        }
    }
}

#[test]
fn pow_is_right_from_underflow_to_overflow() {
    for dtype in TYPES {
        let mut rng = fastrand::Rng::with_seed(4);
        for x in arguments(dtype) {
            let y = (rng.f64() * 2.4 - 1.2) * dtype.greatest().ln() / x.abs().ln();
            check(Function::Pow, dtype, x, if x < 0.0 { y.round() } else { y });
        }
    }
}

#[test]
fn pow_is_exact_where_the_type_holds_the_result() {
    for dtype in TYPES {
        let exact = |x: f64, y: f64, power: f64| {
            let found = Function::Pow.apply2(dtype, x, y);
            assert!(identical(found, power), "pow({x:e}, {y}) in {dtype} is {found:e}");
        };
        arguments(dtype).for_each(|x| exact(x, 1.0, x));
        for n in -1100..1100 {
            exact(2.0, n.into(), dtype.round(libm::ldexp(1.0, n)));
        }
        for x in (2..4000).map(f64::from) {
            exact(x * x, 0.5, x);
            let powers = std::iter::successors(Some(x), |power| Some(power * x));
            for (n, power) in (1..).zip(powers.take_while(|power| power * dtype.epsilon() < 2.0)) {
                exact(x, n.into(), power);
                exact(-x, n.into(), if n % 2 == 0 { power } else { -power });
            }
        }
    }
    assert_eq!(Function::Pow.apply2(DType::F64, 10.0, 22.0), 1e22);
}

#[test]
fn every_f8_code_has_its_value_and_ties_go_to_the_even_code() {
    for dtype in TYPES {
        let value = |code: u8| Function::FromF8.apply(dtype, code.into());
        let code = |x: f64| Function::ToF8.apply(dtype, x) as u8;
        (0..=255).for_each(|code| check(Function::FromF8, dtype, code.into(), 0.0));
        assert_eq!(
            [1, 8, 0x38, 0x7e, 0xc4].map(value),
            [1.0 / 512.0, 1.0 / 64.0, 1.0, 448.0, -3.0]
        );
        assert!(identical(value(0x80), -0.0) && value(0x7f).is_nan() && value(0xff).is_nan());
        for low in (0..126).chain(128..254) {
            let tie = (value(low) + value(low + 1)) / 2.0;
            let outwards = dtype.ulp(tie).copysign(tie);
            let around = [value(low), tie - outwards, tie, tie + outwards];
            assert_eq!(around.map(code), [low, low, low + low % 2, low + 1]);
            around.into_iter().for_each(|x| check(Function::ToF8, dtype, x, 0.0));
        }
        let beyond = [448.0, 465.0, f64::INFINITY, -1e9, f64::NAN, -f64::NAN];
        assert_eq!(beyond.map(code), [0x7e, 0x7e, 0x7e, 0xfe, 0x7f, 0x7f]);
    }
}

#[test]
fn special_values_are_exact() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let arguments = [0.0, -0.0, inf, -inf, nan, -nan, -1e9];
    let table = [
        (Function::Exp, [1.0, 1.0, inf, 0.0, nan, nan, 0.0]),
        (Function::Log, [-inf, -inf, inf, nan, nan, nan, nan]),
        (Function::Tanh, [0.0, -0.0, 1.0, -1.0, nan, nan, -1.0]),
        (Function::Erf, [0.0, -0.0, 1.0, -1.0, nan, nan, -1.0]),
    ];
    for dtype in TYPES {
        for (function, values) in table {
            for (x, value) in arguments.into_iter().zip(values) {
                let found = function.apply(dtype, x);
                assert!(identical(found, value), "{function:?}({x}) in {dtype} is {found}");
            }
            let with_payload = f64::from_bits(0x7ff8_1234_e000_0155);
            assert!(function.apply(dtype, with_payload).is_nan());
        }
        assert!(identical(Function::Log.apply(dtype, 1.0), 0.0));
        assert_eq!(Function::Tanh.apply(dtype, dtype.ulp(0.0)), dtype.ulp(0.0));
    }
}

#[test]
fn exp_overflows_and_underflows_where_the_true_value_does() {
    let exp = |x: f32| Function::Exp.apply(DType::F32, x.into()) as f32;
    assert!(exp(88.72283).is_finite() && exp(88.72283f32.next_up()).is_infinite());
    assert_eq!([exp(-103.9), exp(-104.0)], [f32::from_bits(1), 0.0]);
    let exp = |x: f64| Function::Exp.apply(DType::F64, x);
    assert!(exp(709.782712893384).is_finite() && exp(709.782712893384f64.next_up()).is_infinite());
    assert_eq!([exp(-745.1), exp(-745.2)], [f64::from_bits(1), 0.0]);
}

#[test]
fn tanh_and_erf_are_odd_and_never_pass_one() {
    for function in [Function::Tanh, Function::Erf] {
        for (dtype, x) in TYPES.into_iter().flat_map(|t| arguments(t).map(move |x| (t, x))) {
            let y = function.apply(dtype, x);
            assert!(x.is_nan() || (y.abs() <= 1.0 && identical(function.apply(dtype, -x), -y)));
        }
    }
}

#[test]
fn exp_takes_sixteen_operations_in_f32_and_sin_usually_21() {
    let free = |step: &&Step| matches!(step, Step::Argument | Step::Const(_) | Step::Bits(_));
    assert_eq!(Function::Exp.program(DType::F32).iter().filter(|step| !free(step)).count(), 16);
    assert_eq!(Function::Sin.usual_steps(DType::F32).iter().filter(|step| !free(step)).count(), 21);
}

#[test]
fn rounding_to_16_bits_agrees_with_the_half_crate_and_rounds_once() {
    for x in arguments(DType::F32).flat_map(|x| [x, x * 2f64.powi(-20)]).map(|x| x as f32) {
        assert!(identical(DType::F16.round(x.into()), half::f16::from_f32(x).to_f64()), "{x}");
        assert!(identical(DType::Bf16.round(x.into()), half::bf16::from_f32(x).to_f64()), "{x}");
    }
    // By way of f32 this would become a tie, and then 1.
    assert_eq!(DType::F16.round(1.0 + 2f64.powi(-11) + 2f64.powi(-40)), 1.0 + 2f64.powi(-10));
    assert_eq!([65519.9, 65520.0].map(|x| DType::F16.round(x)), [65504.0, f64::INFINITY]);
}
