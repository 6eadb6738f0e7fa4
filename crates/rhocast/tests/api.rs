//! The public interface.

use std::sync::Once;

use half::f16;
use num_complex::Complex;
use rhocast::{
    Array, DType, Energy, ErrorKind, F8, Kernel, Machine, Options, Realization, Role, Target,
};

/// Options that need no probe, and that keep compiled code out of the user's home.
fn options() -> Options {
    static HOME: Once = Once::new();
    #[allow(unsafe_code, reason = "the home can be chosen only through the environment")]
    // SAFETY: every test starts here and waits, so no other thread reads the environment meanwhile.
    HOME.call_once(|| unsafe { std::env::set_var("RHOCAST_HOME", env!("CARGO_TARGET_TMPDIR")) });
    Options::new().machine(machine())
}

fn machine() -> Machine {
    Machine::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/machine.toml")).unwrap()
}

#[test]
fn an_einsum_takes_sizes_and_types_from_its_inputs() {
    let options = options().input("A", DType::F64, &[2, 3]).input("B", DType::F64, &[3]);
    let compiled = Kernel::new("ij,j->i").unwrap().compile(&options).unwrap();
    let mut y = [0f64; 2];
    compiled.call(&[&[1., 2., 3., 4., 5., 6.], &[1., 0., -1.]], &mut [&mut y], &[]).unwrap();
    assert_eq!(y, [-2., -2.]);
    assert_eq!(compiled.derivation().sizes().collect::<Vec<_>>(), [("i", 2), ("j", 3)]);
}

#[test]
fn arrays_may_be_of_any_type_and_a_subscript_in_them_is_checked() {
    let source = "kernel k(z: c64[3], at: i64[2], w: f8[2]) -> y: c64[2], is_first: bool[2] {
      y[i] = z[at[i]] * w[i]
      is_first[i] = at[i] == 0
    }";
    let compiled = Kernel::new(source).unwrap().compile(&options()).unwrap();
    let z = [1f32, 2., 3.].map(|real| Complex::new(real, -1.));
    let (w, mut y, mut is_first) = ([F8(0x38), F8(0x40)], [z[0]; 2], [false; 2]);
    let mut call = |at: [i64; 2]| {
        let inputs = [Array::new(&z), Array::new(&at), Array::new(&w)];
        let results = [Array::new_mut(&mut y), Array::new_mut(&mut is_first)];
        compiled.call_arrays(inputs.into_iter().chain(results), &[])
    };
    let error = call([0, i64::MAX]).unwrap_err();
    assert_eq!((error.kind(), error.exit_status()), (ErrorKind::Index, 2));
    assert!(error.to_string().contains(&i64::MAX.to_string()), "{error}");
    call([2, 0]).unwrap();
    assert_eq!((y, is_first), ([z[2], z[0] * 2.], [false, true]));
}

#[test]
fn one_compiled_kernel_serves_many_threads_and_every_run_time_integer() {
    let options = options();
    let source = "kernel k(y: inout f32[2], x: f32[9], at: 0..=7) {\n y[i] += x[at+i]\n}";
    let compiled = Kernel::new(source).unwrap().compile(&options).unwrap();
    let x: [f32; 9] = std::array::from_fn(|i| i as f32);
    std::thread::scope(|scope| {
        for at in 0..=7 {
            let compiled = &compiled;
            scope.spawn(move || {
                let mut y = [10., 20.];
                compiled.call(&[&x], &mut [&mut y], &[at]).unwrap();
                assert_eq!(y, [10. + at as f32, 21. + at as f32]);
            });
        }
    });
    let error = compiled.call(&[&x], &mut [&mut [0.; 2]], &[8]).unwrap_err();
    assert_eq!(error.to_string(), "at=8 is outside 0..=7");
}

#[test]
fn arrays_of_mixed_types_are_checked_before_a_call() {
    let options = options();
    let kernel = Kernel::new("kernel k(x: f16[2]) -> y: f32[2] {\n y[i] = 2 * x[i]\n}").unwrap();
    let compiled = kernel.compile(&options).unwrap();
    let (x, mut y) = ([1.5, -3.].map(f16::from_f32), [0f32; 2]);
    compiled.call_arrays([Array::new(&x), Array::new_mut(&mut y)], &[]).unwrap();
    assert_eq!(y, [3., -6.]);

    let kind = |arrays: Vec<Array>| compiled.call_arrays(arrays, &[]).unwrap_err().kind();
    assert_eq!(kind(vec![Array::new(&[0f32]), Array::new_mut(&mut y)]), ErrorKind::ElementType);
    assert_eq!(kind(vec![Array::new(&x[..1]), Array::new_mut(&mut y)]), ErrorKind::Input);
    assert_eq!(kind(vec![Array::new(&x), Array::new(&y)]), ErrorKind::Input);
    assert_eq!(kind(vec![Array::new(&x)]), ErrorKind::Input);
    assert!(compiled.call(&[&x, &x], &mut [], &[]).unwrap_err().to_string().contains("1 input"));
}

#[test]
fn a_derivation_is_predicted_explained_and_emitted() {
    let options = options().size("M", 8).size("N", 16).size("K", 32).dtype(DType::F64);
    let derivation = Kernel::new("matmul").unwrap().derive(&options).unwrap();
    let result = &derivation.arrays()[2];
    assert_eq!(
        (result.role, result.dtype, &result.shape[..]),
        (Role::Output, DType::F64, &[8, 16][..])
    );
    assert_eq!(derivation.predict().flops, 2 * 8 * 16 * 32);
    assert!(derivation.explain().contains("ONF") && !derivation.explain().contains('\x1b'));
    assert!(derivation.emit(Target::C, true).unwrap().contains("int main("));
    assert!(!derivation.emit(Target::C, false).unwrap().contains("int main("));
}

#[test]
fn errors_know_their_exit_status() {
    let (options, matmul) = (options(), Kernel::new("matmul").unwrap());
    assert_eq!(Kernel::new("nothing").unwrap_err().exit_status(), 2);
    assert_eq!(matmul.derive(&options.clone().threads(0)).unwrap_err().exit_status(), 2);
    let error = matmul.derive(&options.input("A", DType::F64, &[2, 2])).unwrap_err();
    assert_eq!((error.kind(), error.exit_status()), (ErrorKind::ElementType, 2));

    let mut machine = machine();
    machine.set("cache.L1.size", "64KiB").unwrap();
    assert_eq!(machine.number("cache.L1.size"), Ok(Some(65536.0)));
    assert_eq!(machine.number("power"), Ok(None));
    assert_eq!(machine.set("cores", "-1").unwrap_err().exit_status(), 2);
}

#[test]
fn what_a_target_cannot_express_is_an_error() {
    let options = options().realization(rhocast::Realization::SingleRow);
    let error =
        Kernel::new("matmul").unwrap().derive(&options).unwrap().emit(Target::Triton, false);
    assert!(error.unwrap_err().to_string().contains("single-row"));
}

#[test]
fn a_run_is_verified_and_timed_on_copies_of_its_inputs_or_on_generated_ones() {
    let source = "kernel k(y: inout f32[3], x: f32[3], n: 0..=2) {\n y[i] += x[n]\n}";
    let derive = |options: Options| Kernel::new(source).unwrap().derive(&options).unwrap();
    let (derivation, y, x) = (derive(options().size("n", 1)), [1f32, 2., 3.], [4f32, 5., 6.]);
    let run = derivation.run(&[Array::new(&y), Array::new(&x)], 0).unwrap();
    assert_eq!((run.verified.ok, run.verified.checked, run.generated.len()), (Some(true), 3, 0));
    let error = derivation.predict().time_s / run.measured.time_s.unwrap() - 1.0;
    assert_eq!(run.prediction_error, Some(error));
    assert_eq!(serde_json::to_value(&run).unwrap()["integers"]["n"], 1);
    assert_eq!(derivation.run(&[], 7).unwrap().generated, ["y", "x"]);

    let fault = |inputs: &[Array]| derivation.run(inputs, 0).unwrap_err().to_string();
    assert!(fault(&[Array::new(&y)]).contains("2 inputs or none"));
    assert!(fault(&[Array::new(&y), Array::new(&[0f64; 3])]).contains("holds f64"));
    assert!(derive(options()).run(&[], 0).unwrap_err().to_string().contains("`n` has no value"));
}

#[test]
fn energy_is_read_from_a_log_or_around_some_work() {
    let (_, log) = (options(), tempfile::NamedTempFile::new().unwrap());
    let rows = (0..=10).map(|second| format!("2026/01/01 00:00:{second:02}.000, 200 W\n"));
    std::fs::write(&log, "timestamp, power.draw [W]\n".to_owned() + &rows.collect::<String>())
        .unwrap();
    let energy = Energy::of_log(&log).unwrap();
    assert_eq!((energy.power_w, energy.energy_j), (Some(200.0), Some(2000.0)));
    assert!(Energy::of_log("nowhere.csv").unwrap_err().to_string().starts_with("nowhere.csv: "));
    assert_eq!(Energy::during(|| 7).0, 7);
}

#[test]
fn a_ceiling_is_the_last_multiple_that_fits() {
    let copy = |shape: &str| {
        let source =
            format!("kernel k(x: f32[N]) -> y: f32[{shape}] {{ y = reshape([{shape}], x) }}");
        let options = Options::new().machine(Machine::open("a100").unwrap());
        Kernel::from_source(&format!("size N = 128000\n{source}")).unwrap().ceiling("N", &options)
    };
    let all = copy("N").unwrap().unwrap();
    for multiple in [3, 100, 128, 1000] {
        let found = copy(&format!("N/{multiple}, {multiple}")).unwrap();
        assert_eq!(found, Some(all - all % multiple), "{multiple}");
    }
}

#[test]
fn elements_more_than_two_gigabytes_apart_are_reached() {
    // Pages that are never touched take no memory.
    const ROW: usize = 300_000_003;
    let text = format!(
        "kernel far(x: f32[3,{ROW}]) -> y: f32[40] {{ y[j] = sum(i: x[i,{ROW}-40+j]) + x[2,j] }}"
    );
    let mut x = vec![0f32; 3 * ROW];
    for j in 0..40 {
        (0..3).for_each(|i| x[(i + 1) * ROW - 40 + j] = (j << (6 * i)) as f32);
        x[2 * ROW + j] = 0.5;
    }
    for realization in [Realization::Derived, Realization::Scalar(Vec::new())] {
        let compiled =
            Kernel::new(&text).unwrap().compile(&options().realization(realization)).unwrap();
        let mut y = [0f32; 40];
        compiled.call(&[&x], &mut [&mut y], &[]).unwrap();
        assert_eq!(y, std::array::from_fn(|j| (j * 4161) as f32 + 0.5));
    }
}

/// Runs `y[i] = value` on ones, in a thread with a small stack, and gives the first element.
fn with_little_stack(value: &str) -> f32 {
    let kernel =
        Kernel::new(&format!("kernel long(x: f32[64]) -> y: f32[64] {{ y[i] = {value} }}"))
            .unwrap();
    let thread = |bytes| std::thread::Builder::new().stack_size(bytes);
    let options = options();
    let compiled =
        thread(1 << 20).spawn(move || kernel.compile(&options).unwrap()).unwrap().join().unwrap();
    let call = move || {
        let mut y = [0f32; 64];
        compiled.call(&[&[1f32; 64]], &mut [&mut y], &[]).map(|()| y[0]).unwrap()
    };
    thread(64 << 10).spawn(call).unwrap().join().unwrap()
}

/// A sum whose brackets nest only as deep as the logarithm of its length.
fn balanced(terms: &[String]) -> String {
    let (first, second) = terms.split_at(terms.len() / 2);
    if first.is_empty() {
        second[0].clone()
    } else {
        format!("({} + {})", balanced(first), balanced(second))
    }
}

#[test]
fn very_long_expressions_overflow_no_stack() {
    let functions: Vec<String> = (0..4000).map(|at| format!("exp(x[i] * {at} - {at})")).collect();
    assert_eq!(with_little_stack(&balanced(&functions)), 4000.0);
    // Each product is needed again after all the others, so all wait on the stack.
    let products = balanced(&(0..4000).map(|at| format!("x[i] * {at}")).collect::<Vec<_>>());
    let again = balanced(&(0..4000).map(|at| format!("(x[i] * {at} - {at})")).collect::<Vec<_>>());
    assert_eq!(with_little_stack(&format!("{products} + {again}")), 3999.0 * 2000.0);
}
