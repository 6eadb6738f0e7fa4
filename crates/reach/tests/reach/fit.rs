//! Code of a machine's family that has instructions which the machine lacks.

use rhocast_reach::{Options, Report, Unit};

use crate::cpus::{AARCH64, compile, has_gcc_for_x86, object};
use crate::{functions, has, reached};

fn read_on(isa: &str, lacks: &[Unit], bytes: impl AsRef<[u8]>) -> Report {
    let options = Options { isa: Some(isa.into()), lacks: lacks.into(), functions: Vec::new() };
    rhocast_reach::read(bytes.as_ref(), &options).unwrap()
}

#[test]
fn each_instruction_runs_from_its_own_extension_on() {
    if !has_gcc_for_x86() {
        return;
    }
    let sets = ["sse2", "avx", "avx2", "avx512"];
    for (instruction, least, bits) in [
        ("addps %xmm1, %xmm0", "sse2", Some(128)),
        ("vaddss %xmm2, %xmm1, %xmm0", "avx", None),
        ("vaddps (%rax), %ymm1, %ymm0", "avx", Some(256)),
        ("vcmpltps %ymm2, %ymm1, %ymm0", "avx", None),
        ("vpaddd %xmm2, %xmm1, %xmm0", "avx", Some(128)),
        ("vpaddd %ymm2, %ymm1, %ymm0", "avx2", Some(256)),
        ("vpbroadcastd %xmm1, %xmm0", "avx2", None),
        ("vaddps %zmm2, %zmm1, %zmm0", "avx512", Some(512)),
        ("vmovups %zmm0, (%rax)", "avx512", None),
        ("vaddps %ymm17, %ymm1, %ymm0", "avx512", Some(256)),
        ("vaddps %ymm2, %ymm1, %ymm0{%k1}", "avx512", Some(256)),
        ("vaddps (%rax){1to4}, %xmm1, %xmm0", "avx512", Some(128)),
        ("vpternlogd $1, %ymm2, %ymm1, %ymm0", "avx512", None),
        ("kmovw %eax, %k1", "avx512", None),
    ] {
        let source = format!("void f(void) {{ __asm__(\"{instruction}\"); }}");
        let forms = ["-c; cat k.o", "-S -o -", "-c; objdump -d k.o", "-c; objdump -d -Mintel k.o"];
        for form in forms {
            let file = compile("gcc", source.as_bytes(), form);
            let reports = sets.map(|isa| read_on(isa, &[], &file));
            let first = reports.iter().position(|report| report.runs == Some(true));
            let width = reports[3].counts.as_ref().unwrap().vector_bits;
            assert_eq!(
                (first.map(|at| sets[at]), width),
                (Some(least), bits),
                "{instruction} {form}"
            );
        }
    }
}

#[test]
fn only_a_file_that_asks_its_processor_can_do_without_its_widest_code() {
    if !has_gcc_for_x86() {
        return;
    }
    let both = r#"typedef float wide __attribute__((vector_size(64)));
        __attribute__((target("avx512f"), noinline)) void new(wide *a) { *a = *a * a[1] + a[2]; }
        __attribute__((noinline)) void old(wide *a) { *a = *a * a[1] + a[2]; }"#;
    let alone = read_on("avx2", &[], object("gcc", both.as_bytes()));
    assert_eq!(alone.runs, Some(false));
    assert_eq!(alone.lack.unwrap(), "`new` needs AVX-512, which that machine lacks");

    let choice =
        r#"wide a[3]; int main(void) { (__builtin_cpu_supports("avx512f") ? new : old)(a); }"#;
    let source = format!("{both}{choice}");
    for form in ["-c; cat k.o", "-S -o -", "-o k; cat k", "-s -o k; cat k"] {
        let file = compile("gcc", source.as_bytes(), form);
        for (isa, units, bits) in [("avx2", "vector", 128), ("avx512", "vector fma", 512)] {
            let report = read_on(isa, &[], &file);
            assert_eq!((report.runs, &*reached(&report.units)), (Some(true), units), "{form}");
            assert_eq!(report.counts.unwrap().vector_bits, Some(bits));
            assert_eq!(report.warnings.len(), usize::from(isa == "avx2"));
        }
    }
    let guarded = r#"typedef float wide __attribute__((vector_size(64)));
        __attribute__((target("avx512f"), noinline)) static void new(wide *a) { *a *= *a; }
        int f(wide *a) { return __builtin_cpu_supports("avx512f") ? new(a), 0 : -1; }"#;
    assert_eq!(read_on("avx2", &[], object("gcc", guarded.as_bytes())).runs, Some(false));
    // The C library asks, but nothing chooses another `main`.
    let main = b"float a[64]; int main(void) { for (int i = 0; i < 64; i++) a[i] *= a[i]; }";
    let program = compile("gcc -mavx512f -static", main, "-o k; cat k");
    assert_eq!(read_on("avx2", &[], program).runs, Some(false));
}

#[test]
fn a_unit_or_a_product_that_the_machine_lacks_does_not_run() {
    for (listing, isa, lacks, need) in [
        ("vfmadd231ps %ymm2, %ymm1, %ymm0", "avx", Unit::Fma, "the fma unit"),
        ("tdpbf16ps %tmm2, %tmm1, %tmm0", "avx512", Unit::Matrix, "the matrix unit"),
        ("HGMMA.64x8x16.F32 R24, gdesc[UR4], R24 ;", "sm_80", Unit::Vector, "HGMMA"),
        ("v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", "gfx1100", Unit::Vector, "v_mfma"),
    ] {
        let report = read_on(isa, &[lacks], listing);
        assert!(report.runs == Some(false) && report.lack.unwrap().contains(need), "{listing}");
    }
    assert_eq!(read_on("sm_90", &[], "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24 ;").runs, Some(true));
}

#[test]
fn sve_does_not_run_on_neon_and_has_no_fixed_width() {
    if !has(&["clang-19", "llvm-objdump-19"]) {
        return;
    }
    let sum = b"void add(float *restrict a, float *b, long n) { while (n--) *a++ += *b++; }";
    for (flags, on_neon, bits) in [("", true, Some(128)), ("-march=armv8-a+sve", false, None)] {
        let file = object(&format!("{AARCH64} {flags}"), sum);
        let [neon, sve] = ["neon", "sve"].map(|isa| read_on(isa, &[Unit::Matrix], &file));
        assert_eq!((neon.runs, sve.runs), (Some(on_neon), Some(true)));
        assert_eq!(functions(&sve), ["add: vector"]);
        assert_eq!(sve.counts.unwrap().vector_bits, bits);
    }
}
