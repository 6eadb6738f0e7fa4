//! Finding a compiler, and what the pinned flags make it do.

mod common;

use common::{array, child, compilers, is_child, module, script};
use rhocast_device::{Arg, Cache, Compiler, Kernel, Signature};

#[test]
#[ignore = "the child process of another test"]
fn find_in_a_child() {
    if is_child() {
        match Compiler::find() {
            Ok(compiler) => println!("found <{}>", compiler.command()),
            Err(error) => println!("{error}"),
        }
    }
}

#[test]
fn the_search_follows_cc_and_then_the_path() {
    let folder = tempfile::tempdir().unwrap();
    let expect = |cc: &str, wanted: &str| {
        let ran = child("find_in_a_child").env("PATH", folder.path()).env("CC", cc).output();
        let printed = String::from_utf8(ran.unwrap().stdout).unwrap();
        assert!(printed.contains(wanted), "CC={cc}: {printed}");
    };
    expect("", "apt install gcc");
    for (installed, found) in
        [("clang-9", "clang-9"), ("clang-18", "clang-18"), ("gcc", "gcc"), ("clang", "gcc")]
    {
        script(&folder.path().join(installed), "");
        expect(" ", &format!("<{found}>"));
    }
    expect("clang -m64", "<clang -m64>");
    expect("icx", "`icx` cannot be run: there is no such program");
    expect("clang 'open", "a quote is left open");
}

#[test]
fn flags_in_cc_cannot_change_the_rounding() {
    let body = "float *x = arrays[0]; x[3] = x[0] * x[1] + x[2];
        x[4] = __builtin_fmaf(x[0], x[1], x[2]); x[5] = __builtin_sqrtf(x[5]);
        __builtin_memcpy(x + 6, x + 4, integers == 0 ? 0 : (int)x[5] + 1);";
    let home = tempfile::tempdir().unwrap();
    for plain in compilers() {
        let loose = format!("{} -O3 -ffast-math -ffp-contract=fast", plain.command());
        for compiler in [plain, Compiler::named(&loose).unwrap()] {
            let library = Cache::under(home.path()).load(&compiler, &module(body)).unwrap();
            let arrays = vec![array("x", 7, true)];
            let signature = Signature { arrays, phases: vec![1], ..Signature::default() };
            let kernel = Kernel::new(library, signature).unwrap();
            let (a, b) = (1. + f32::EPSILON, 1. - f32::EPSILON);
            let mut x = [a, b, -1., 9., 9., 9., 9.];
            kernel.launch(&mut [Arg::write(&mut x)], &[]).unwrap();
            let fused = -f32::EPSILON * f32::EPSILON;
            assert_eq!(x[3..], [0., fused, 3., fused], "{}", compiler.command());
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn vectors_are_as_written_and_only_where_written() {
    let scalar = "void loop(float *restrict y, float *restrict x) {
        for (int i = 0; i < 64; i++) y[i] += x[i];
        y[64] += x[64]; y[65] += x[65]; y[66] += x[66]; y[67] += x[67]; }";
    let vector = "typedef float v __attribute__((vector_size(32), aligned(4)));
        void add(v *y, v *x) { *y += *x; }";
    let folder = tempfile::tempdir().unwrap();
    for compiler in compilers() {
        let assembly = |source| {
            let output = folder.path().join("out.s");
            compiler.clone().with_flags(&["-S"]).executable(source, &output).unwrap();
            std::fs::read_to_string(output).unwrap()
        };
        let code = assembly(scalar);
        assert!(code.contains("addss") && !code.contains("addps"), "{code}");
        if is_x86_feature_detected!("avx2") {
            let code = assembly(vector);
            assert!(code.contains("ymm") && !code.contains("f128"), "{code}");
        } else {
            rhocast_testkit::skip("a CPU with AVX2");
        }
    }
}
