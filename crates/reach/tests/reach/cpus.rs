//! x86-64, AArch64 and RISC-V, each as a binary and as listings.

use rhocast_reach::{Kind, Options, Report};

use crate::{functions, has, kinds, reached, read, read_for, sample, shell, try_read};

const LOOPS: [&str; 7] = [
    "copy:",
    "magnitude:",
    "packed: vector",
    "packed_fused: vector fma",
    "packed_integers: vector",
    "scalar:",
    "scalar_fused: fma",
];
pub const X86: &str = "clang-19 --target=x86_64-linux-gnu";
pub const AARCH64: &str = "clang-19 --target=aarch64-linux-gnu";
const RISCV: &str = "clang-19 --target=riscv64-linux-gnu";

pub fn compile(compiler: &str, source: &[u8], then: &str) -> Vec<u8> {
    let script = format!("{compiler} -O2 -ffreestanding -ffp-contract=fast k.c {then}");
    shell(&[("k.c", source)], &script)
}

pub fn object(compiler: &str, source: &[u8]) -> Vec<u8> {
    compile(compiler, source, "-c; cat k.o")
}

/// The functions of an object, which its listings and its assembly must give too.
#[track_caller]
fn agreed(compiler: &str, source: &[u8], disassemblers: &[&str]) -> Vec<String> {
    let binary = object(compiler, source);
    let report = read(&binary);
    let listings =
        disassemblers.iter().map(|tool| shell(&[("k.o", &binary)], &format!("{tool} k.o")));
    for listing in listings.chain([compile(compiler, source, "-g -S -o -")]) {
        let (other, text) = (read(&listing), String::from_utf8_lossy(&listing));
        assert_eq!(functions(&other), functions(&report), "{text}");
        assert_eq!(kinds(&other.counts), kinds(&report.counts), "{text}");
        let bits = |report: &Report| report.counts.as_ref().unwrap().vector_bits;
        assert_eq!(bits(&other), bits(&report), "{text}");
    }
    functions(&report)
}

pub fn has_gcc_for_x86() -> bool {
    if !cfg!(target_arch = "x86_64") {
        rhocast_testkit::skip("an x86-64 host");
        return false;
    }
    has(&["gcc", "g++", "objdump"])
}

#[test]
fn gcc_reaches_what_its_flags_allow() {
    if !has_gcc_for_x86() {
        return;
    }
    let (loops, tools) =
        (sample("loops.c"), ["objdump -d", "objdump -dr -Mintel --no-show-raw-insn"]);
    assert_eq!(agreed("gcc -mfma", &loops, &tools), LOOPS);
    assert_eq!(agreed("gcc -mavx512vl -mfma -ffunction-sections", &loops, &tools), LOOPS);
    assert_eq!(reached(&read(object("gcc", &loops)).units), "vector");
    assert_eq!(
        agreed("gcc", b"long double f(long double a) { return a * a + a; }", &tools),
        ["f:"]
    );

    let sum =
        b"void add(float *restrict a, float *b) { for (int i = 0; i < 64; i++) a[i] += b[i]; }";
    assert_eq!(reached(&read(object("gcc -mavx2 -fno-tree-vectorize", sum)).units), "");
    assert_eq!(reached(&read(object("gcc -mavx2 -ftree-vectorize", sum)).units), "vector");
}

#[test]
fn amx_is_a_matrix_unit_and_vnni_is_not() {
    let source = br#"
        void amx(void) { __asm__("tdpbf16ps %tmm2, %tmm1, %tmm0 \n tdpbssd %tmm2, %tmm1, %tmm0"); }
        void only_tiles(void) { __asm__("tilezero %tmm0 \n tilerelease"); }
        void vnni(void) { __asm__("vpdpbusd %zmm2, %zmm1, %zmm0 \n {vex} vpdpwssd %ymm2, %ymm1, %ymm0"); }"#;
    if has(&["clang-19", "llvm-objdump-19"]) {
        let found = agreed(X86, source, &["llvm-objdump-19 -d"]);
        assert_eq!(found, ["amx: matrix", "only_tiles:", "vnni: vector fma"]);
        let counts = read(object(X86, source)).counts.unwrap();
        assert!(counts.opcodes(Kind::Matrix).eq([("tdpbf16ps", 1), ("tdpbssd", 1)]));
        assert!(counts.opcodes(Kind::Dot).eq([("vpdpbusd", 1), ("vpdpwssd", 1)]));
    }
}

#[test]
fn aarch64_with_neon_sve_and_sme() {
    if !has(&["clang-19", "llvm-objdump-19"]) {
        return;
    }
    let tools = ["llvm-objdump-19 -d"];
    let mut wanted = LOOPS;
    assert_eq!(agreed(AARCH64, &sample("loops.c"), &tools), wanted);
    wanted[3] = "packed_fused: vector";
    let unfused = compile(AARCH64, &sample("loops.c"), "-ffp-contract=off -c; cat k.o");
    assert_eq!(functions(&read(unfused)), wanted);

    let source = br#"
        void dot(void) { __asm__("sdot v0.4s, v1.16b, v2.16b"); }
        void lane(void) { __asm__("fmla s0, s1, v2.s[1] \n fadd d0, d0, d1"); }
        void mmla(void) { __asm__("bfmmla v0.4s, v1.8h, v2.8h"); }
        void sme(void) { __asm__("fmopa za0.s, p0/m, p1/m, z0.s, z1.s"); }
        void sve(void) { __asm__("fmad z0.s, p0/m, z1.s, z2.s"); }"#;
    let found = agreed(&format!("{AARCH64} -march=armv9-a+sme+bf16"), source, &tools);
    let wanted = ["dot: vector fma", "lane: fma", "mmla: matrix", "sme: matrix", "sve: vector fma"];
    assert_eq!(found, wanted);

    let apple = compile("clang-19 --target=arm64-apple-macos", &sample("loops.c"), "-S -o -");
    assert_eq!(functions(&read(apple)), LOOPS.map(|line| format!("_{line}")));
}

#[test]
fn riscv_with_and_without_v() {
    if !has(&["clang-19", "llvm-objdump-19"]) {
        return;
    }
    let (loops, tools) =
        (sample("loops.c"), ["llvm-objdump-19 -d", "llvm-objdump-19 -d -Mnumeric"]);
    assert_eq!(agreed(&format!("{RISCV} -march=rv64gcv"), &loops, &tools), LOOPS);
    assert_eq!(reached(&read(object(&format!("{RISCV} -march=rv64gc"), &loops)).units), "fma");

    // Only the function says that it uses V, and its loop has a label of its own.
    let source =
        br#"__attribute__((target("arch=+v"))) void axpy(float *restrict y, float *x, long n) {
        for (long i = 0; i < n; i++) y[i] += 3 * x[i];
    }"#;
    let report = read(object(&format!("{RISCV} -march=rv64gc"), source));
    assert_eq!(functions(&report), ["axpy: vector fma"]);
    assert_eq!(report.architectures, ["riscv64"]);
}

#[test]
fn programs_libraries_and_archives_read_like_their_objects() {
    if !has_gcc_for_x86() {
        return;
    }
    let loops = sample("loops.c");
    let main = "echo 'int main(void) { return 0; }' > m.c; gcc m.c k.o -o out";
    let forms = [
        "-shared -fPIC -s -o out".to_owned(),
        format!("-c; {main}"),
        "-c; echo text > note; ar rc out note k.o".into(),
    ];
    for form in forms {
        let found = functions(&read(compile("gcc -mfma", &loops, &format!("{form}; cat out"))));
        assert!(LOOPS.iter().all(|line| found.contains(&line.to_string())), "{form}: {found:?}");
    }
    let mut stripped = compile("gcc -mfma", &loops, &format!("-c; {main} -s; cat out"));
    assert_eq!(functions(&read(&stripped)), ["(no symbol): vector fma"]);
    // With no table of sections either.
    stripped[40..48].fill(0);
    stripped[60..64].fill(0);
    assert_eq!(functions(&read(&stripped)), ["(no symbol): vector fma"]);

    let report = read(object("gcc -mfma -flto", &loops));
    assert_eq!(reached(&report.units), "vector? fma? matrix?");
    assert!(report.warnings[0].contains("link-time"));
}

#[test]
fn data_that_looks_like_code_is_not_counted() {
    // The bytes are those of `vfmadd231ps`.
    let source = br#"const char bytes[] = {0xc4, 0xe2, 0x75, 0xb8, 0xc2};
        __asm__(".text \n .type table, @object \n table: .byte 0xc4, 0xe2, 0x75, 0xb8, 0xc2 \n .size table, 5");
        const char *vfmadd231ps(void) { return "vfmadd231ps tdpbf16ps CCOB __CLANG_OFFLOAD_BUNDLE__"; }"#;
    if has_gcc_for_x86() {
        let report = read(object("gcc", source));
        assert_eq!(functions(&report), ["vfmadd231ps:"]);
        assert!(report.warnings[0].contains("no arithmetic"));
    }
}

#[test]
fn functions_are_chosen_by_their_demangled_names() {
    if !has_gcc_for_x86() {
        return;
    }
    let source = b"namespace blas { float dot(float a, float b) { return a * b + a; }
                                    float dot2(float *a) { return a[0] + a[1]; } }";
    let binary = object("g++ -mfma -x c++", source);
    let choose = |pattern: &str| {
        let options = Options { functions: vec![pattern.into()], ..Options::default() };
        rhocast_reach::read(&binary, &options)
    };
    let both = ["blas::dot(float, float): fma", "blas::dot2(float*):"];
    assert_eq!(functions(&choose("blas::dot").unwrap()), both);
    assert_eq!(functions(&choose(r"dot\(").unwrap()), both[..1]);
    assert_eq!(functions(&choose("dot2(float*)").unwrap()), both[1..]);
    assert_eq!(reached(&choose("_ZN4blas4dot2").unwrap().units), "");
    assert!(choose("gemm").unwrap_err().to_string().contains("matches `gemm`; it has 2"));
    assert_eq!(
        [read_for("avx2", &binary).runs, read_for("neon", &binary).runs],
        [Some(true), Some(false)]
    );
}

#[test]
fn code_that_cannot_be_read_is_unknown() {
    if !has(&["clang-19", "llvm-objdump-19"]) {
        return;
    }
    let (power, loops) = ("clang-19 --target=powerpc64le-linux-gnu", sample("loops.c"));
    let newer = br#"void f(void) { __asm__(".inst 0x00201000"); }"#;
    let files = [
        object(power, &loops),
        compile(power, &loops, "-c; llvm-objdump-19 -d k.o"),
        object(AARCH64, newer),
        object(&format!("{X86} -flto"), &loops),
    ];
    for file in files {
        assert_eq!(reached(&read(file).units), "vector? fma? matrix?");
    }
    assert!(try_read(object(X86, b"int data = 1;")).unwrap_err().to_string().contains("no instr"));
}
