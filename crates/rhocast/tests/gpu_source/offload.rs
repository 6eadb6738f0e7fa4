//! The emitted OpenMP and OpenACC: run on the host, and compiled to PTX by gcc's offload compiler.

use std::fs;
use std::process::Command;

use rhocast::{Kernel, Machine, Options, Target};
use rhocast_algebra::DType::{Bf16, F16, F32, F64};
use rhocast_emit::grid::Dialect::{OpenAcc, OpenMp};
use rhocast_emit::grid::module;
use rhocast_testkit::skip;

use crate::case::{self, Case, check_all};
use crate::host::{Host, quiet_output};

const TARGETS: [Target; 2] = [Target::OpenMp, Target::OpenAcc];

fn check(cases: &[Case]) {
    if Host::Gcc.is_here() {
        check_all(cases, |case| {
            let call = case.call();
            let found = Host::Gcc.run(&case.source(), &call)?;
            call.compare("the host", &found)
        });
    }
}

fn emitted(kernel: &str, options: Options, target: Target, main: bool) -> String {
    Kernel::new(kernel)
        .unwrap()
        .derive(&options.target(target))
        .unwrap()
        .emit(target, main)
        .unwrap()
}

fn has(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    if !found {
        skip(program);
    }
    found
}

#[test]
fn openmp_gives_the_bits_of_the_dnf() {
    check(&case::builtins(&[(F32, false), (F16, true)], OpenMp));
    check(&case::generated(1_700_000, 12, OpenMp, None));
    check(&[case::steered(OpenMp), case::programs(5_600_000, 6, OpenMp)].concat());
}

#[test]
fn openacc_gives_the_bits_of_the_dnf() {
    check(&case::builtins(&[(F64, true), (Bf16, false)], OpenAcc));
    check(&case::generated(1_800_000, 12, OpenAcc, None));
    check(&[case::steered(OpenAcc), case::programs(5_700_000, 3, OpenAcc)].concat());
}

#[test]
fn conversions_round_once_to_even() {
    for (case, call) in case::conversions(OpenMp).into_iter().filter(|_| Host::Gcc.is_here()) {
        let found = Host::Gcc.run(&case.source(), &call).unwrap();
        assert_eq!(call.compare("the host", &found), Ok(()), "{}", case.name);
    }
}

#[test]
fn a_region_on_the_host_does_nothing_unless_that_is_allowed() {
    let caller = "
        int main(void) {
          static _Alignas(16) float x[8] = {1, 2, 3}, y[8];
          const int whole = rhocast_twice(x, y), bare = rhocast_twice_device(x, y, 0);
          return whole != bare ? 9 : y[2] == 6 ? whole : y[2] == 0 ? -whole : 8;
        }";
    let kernel = "kernel twice(x: f32[8]) -> y: f32[8] { y[i] = 2 * x[i] }";
    for target in TARGETS.into_iter().filter(|_| Host::Gcc.is_here()) {
        let program = Host::Gcc.build(&(emitted(kernel, Options::new(), target, false) + caller));
        let program = program.unwrap();
        assert_eq!(program.command().status().unwrap().code(), Some(0), "{target}");
        let refused = program.command().env_remove("RHOCAST_ALLOW_HOST").status().unwrap();
        assert_eq!(refused.code(), Some(3), "{target}");
    }
}

#[test]
fn the_command_in_the_first_comment_makes_ptx_and_a_program_that_refuses_the_host() {
    if !has("x86_64-linux-gnu-accel-nvptx-none-gcc-12") {
        return;
    }
    let options = Options::new().dtype(rhocast::DType::F16).size("H", 2).size("N", 21).size("D", 8);
    for target in TARGETS {
        let (folder, source) =
            (tempfile::tempdir().unwrap(), emitted("causal", options.clone(), target, true));
        fs::write(folder.path().join("FILE.c"), &source).unwrap();
        let advice = source.lines().find_map(|line| line.strip_prefix(" *   gcc ")).unwrap();
        quiet_output(Command::new("gcc").args(advice.split(' ')).current_dir(&folder)).unwrap();

        let program = folder.path().join("a.out");
        let image = String::from_utf8_lossy(&fs::read(&program).unwrap()).into_owned();
        assert!(image.contains(".entry rhocast_causal_launch0_region$_omp_fn$"), "{target}");
        assert!(image.contains("fma.rn.f32") && image.contains("div.rn.f32"), "{target}");
        assert!(!image.contains("mul.f32"), "the driver may fuse a product of {target}");

        let ran = Command::new(&program).env_remove("RHOCAST_ALLOW_HOST").output().unwrap();
        let why = String::from_utf8(ran.stderr).unwrap();
        assert!(ran.status.code() == Some(3) && why.contains("ran on the host"), "{why}");
        let out = quiet_output(Command::new(&program).env("RHOCAST_ALLOW_HOST", "1")).unwrap();
        let out = String::from_utf8(out).unwrap();
        assert!(out.starts_with("verified; ") && out.contains("on THE HOST"), "{out}");
    }
}

#[test]
fn fortran_and_cpp_can_call_a_file() {
    let fortran = "program caller
          use iso_c_binding
          interface
            integer(c_int) function rhocast_head(x, total, n) bind(c)
              import
              real(c_float) :: x(*), total
              integer(c_long_long), value :: n
            end function
          end interface
          real(c_float) :: x(4) = [1, 2, 4, 8], total
          if (rhocast_head(x, total, 3_c_long_long) /= 0) stop 1
          if (total /= 7) stop 2
        end program";
    let cpp = "extern \"C\" int rhocast_head(const float *, float *, long long);
        int main() { float x[] = {1, 2, 4, 8}, total; return rhocast_head(x, &total, 3) || total != 7; }";
    let kernel = "kernel head(x: f32[4], n: 0..=4) -> total: f32[] { total = sum(i < n: x[i]) }";
    let callers = [
        (Target::OpenAcc, "-fopenacc", "gfortran", "caller.f90", fortran),
        (Target::OpenMp, "-fopenmp", "g++", "caller.cpp", cpp),
    ];
    for (target, switch, compiler, file, text) in callers.into_iter().filter(|it| has(it.2)) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("head.c"), emitted(kernel, Options::new(), target, false))
            .unwrap();
        fs::write(folder.path().join(file), text).unwrap();
        for (compiler, words) in [("gcc", ["-c", "head.c"]), (compiler, [file, "head.o"])] {
            let mut command = Command::new(compiler);
            quiet_output(
                command.args([switch, "-foffload=disable"]).args(words).current_dir(&folder),
            )
            .unwrap();
        }
        quiet_output(Command::new(folder.path().join("a.out")).env("RHOCAST_ALLOW_HOST", "1"))
            .unwrap();
    }
}

#[test]
fn a_barrier_is_refused() {
    let grid = case::builtin_case("matmul", F32, true, rhocast_emit::grid::Dialect::OpenCl).grid;
    assert_eq!(module(&grid, OpenAcc).unwrap_err().to_string(), "OpenACC cannot express a barrier");
}

#[test]
fn the_model_prices_a_target_by_the_units_that_it_reaches() {
    let predict = |target| {
        let options = Options::new().machine(Machine::open("h100").unwrap()).target(target);
        let options = options.dtype(rhocast::DType::F16).size("M", 4096).size("N", 4096);
        Kernel::new("matmul").unwrap().derive(&options).unwrap().predict()
    };
    let cuda = predict(Target::Cuda);
    assert!(cuda.reached.unwrap() > 0.1);
    for portable in TARGETS.map(predict) {
        assert_eq!(portable.reached, Some(0.0));
        assert!(portable.time_s > 4.0 * cuda.time_s);
    }
}
