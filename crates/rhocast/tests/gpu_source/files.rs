//! The files of `emit`, as a user meets them.

use std::process::{Command, Output};

use rhocast::{DType, Kernel, Machine, Options, Target};
use rhocast_device::Cache;
use rhocast_device::gpu::{Api, Gpu, Nvrtc};
use rhocast_emit::grid::{Dialect, module};

use crate::case;
use crate::host::{Host, quiet_output};

const TARGETS: [(Target, Dialect); 5] = [
    (Target::Cuda, Dialect::Cuda),
    (Target::Hip, Dialect::Hip),
    (Target::OpenCl, Dialect::OpenCl),
    (Target::OpenMp, Dialect::OpenMp),
    (Target::OpenAcc, Dialect::OpenAcc),
];

fn emitted(kernel: &str, options: Options, target: Target, main: bool) -> String {
    let machine = Machine::open(if target == Target::Hip { "mi100" } else { "h100" }).unwrap();
    let derivation = Kernel::new(kernel).unwrap().derive(&options.machine(machine)).unwrap();
    derivation.emit(target, main).unwrap()
}

fn command(line: &str) -> (Option<i32>, String, String) {
    let (mut command, home) = (Command::new(env!("CARGO_BIN_EXE_rhocast")), tempfile::tempdir());
    let home = home.unwrap();
    let outcome = said(command.args(line.split(' ')).env("RHOCAST_HOME", home.path()));
    assert_eq!(home.path().read_dir().unwrap().count(), 0, "{line} probes");
    outcome
}

pub fn said(command: &mut Command) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[test]
fn a_file_opens_with_its_kernel_its_machine_and_its_compile_command() {
    for (line, words) in [
        ("cuda --machine h100", ["for h100", "nvcc -O2 -arch=sm_90 --fmad=false -c FILE.cu"]),
        ("cuda", ["for a100", "-arch=sm_80 "]),
        ("hip", ["for mi100", "hipcc -O2 --offload-arch=gfx908 "]),
        ("hip --machine h100", ["for h100", "--offload-arch=native "]),
        ("cuda --machine mi100", ["for mi100", "-arch=native "]),
        (
            "openmp --machine mi100",
            ["for mi100", "-fopenmp -foffload=amdgcn-amdhsa -foffload-options=-march=gfx908 "],
        ),
        ("openacc", ["for a100", "gcc -O2 -fopenacc -foffload=nvptx-none -ffp-contract=off "]),
        ("OpenCL --main", ["for a100", "-x c FILE.cl -ldl"]),
    ] {
        let (status, source, warning) = command(&format!("emit gemv M=50 N=999 --target {line}"));
        assert_eq!(status, Some(0), "{warning}");
        let opening = source.split("*/").next().unwrap();
        assert!(opening.starts_with("/*\n * gemv M=50 N=999 in "), "{opening}");
        assert!(words.iter().all(|word| opening.contains(word)), "{opening}");
        assert_eq!(warning.contains("names no GPU"), !line.contains("--machine"), "{warning}");
    }
    let (status, _, why) = command("emit dot --target c --machine h100");
    assert!(status == Some(2) && why.contains("h100 is a GPU"), "{why}");
}

#[test]
fn a_dialect_refuses_what_it_cannot_express() {
    let grid = case::builtin_case("dot", rhocast_algebra::DType::F32, true, Dialect::Cuda).grid;
    let refusal = module(&grid, Dialect::OpenCl).unwrap_err().to_string();
    assert!(refusal.starts_with("OpenCL cannot express a shuffle"), "{refusal}");
}

#[test]
fn a_main_program_verifies_and_times_itself() {
    let attention = Options::default().dtype(DType::F16).size("H", 1).size("N", 37).size("D", 16);
    let gemv = Options::default().dtype(DType::F64).size("M", 3).size("N", 700);
    for (target, dialect) in TARGETS.into_iter().filter(|(_, it)| Host::of(*it).is_here()) {
        for (kernel, options) in [("causal", &attention), ("gemv", &gemv)] {
            let source = emitted(kernel, options.clone(), target, true);
            let (status, out, why) = said(&mut Host::of(dialect).build(&source).unwrap().command());
            let verified = out.starts_with("verified") && out.contains(" s a call on ");
            assert!(status == Some(0) && verified, "{kernel} in {dialect}: {out}{why}");
            assert!(kernel != "gemv" || out.starts_with("verified;"), "{out}");
        }
    }
}

#[test]
fn a_main_program_exits_1_on_a_wrong_result_and_3_with_no_device() {
    for (target, dialect) in TARGETS.into_iter().filter(|(_, it)| Host::of(*it).is_here()) {
        let source = emitted("triad", Options::default().size("N", 999), target, true);
        let wrong = source.replace("rc_mul(float a, float b)", "rc_mul(float a, int b)");
        let program = Host::of(dialect).build(&wrong).unwrap();
        let (status, out, _) = said(&mut program.command());
        assert!(status == Some(1) && out.starts_with("wrong: element 0 of "), "{dialect}: {out}");

        let mut hidden = program.command();
        hidden.env("SHIM_DEVICES", "0").env("OCL_ICD_VENDORS", "/dev/null");
        hidden.env_remove("RHOCAST_ALLOW_HOST");
        let (status, _, why) = said(&mut hidden);
        assert!(status == Some(3) && why.starts_with("there is no device"), "{dialect}: {why}");

        if target == Target::OpenCl && Gpu::open(Api::OpenCl, 0).unwrap().about().is_cpu {
            let (status, _, why) = said(program.command().env_remove("RHOCAST_ALLOW_HOST"));
            assert!(status == Some(3) && why.contains("only the host's CPU"), "{why}");
        }
    }
}

#[test]
fn names_that_a_compiler_knows_are_still_only_names() {
    let kernel = "kernel class(half: f32[40], NULL: f32[40], threadIdx: f32[40], M_PI: f32[40], \
        global: 0..=40) -> float4: f32[], new: f32[40] {
        float4 = sum(barrier < global: half[barrier] * NULL[barrier])
        new[uint] = threadIdx[uint] + M_PI[uint]
    }";
    let caller = "
        int main(void) {
          float x[40], sum, y[40];
          for (int i = 0; i < 40; i++) x[i] = i;
          if (rhocast_class(x, x, x, x, &sum, y, 4) || sum != 14 || y[39] != 78) return 1;
          return rhocast_class(x, x, x, x, &sum, y, 41) != -2;
        }";
    for (target, dialect) in TARGETS.into_iter().filter(|(_, it)| Host::of(*it).is_here()) {
        let [plain, whole] =
            [false, true].map(|main| emitted(kernel, Options::default(), target, main));
        for source in [plain + caller, whole.clone()] {
            quiet_output(&mut Host::of(dialect).build(&source).unwrap().command()).unwrap();
        }
        // A compiler of device code takes the whole file too.
        match (dialect, Nvrtc::find()) {
            (Dialect::Cuda, Ok(nvrtc)) => drop(nvrtc.compile(&whole, "sm_90").unwrap()),
            (Dialect::Cuda, Err(_)) => rhocast_testkit::skip("NVRTC"),
            (Dialect::OpenCl, _) => {
                let home = tempfile::tempdir().unwrap();
                Gpu::open(Api::OpenCl, 0)
                    .unwrap()
                    .load(&Cache::under(home.path()), &whole)
                    .unwrap();
            }
            _ => {}
        }
    }
}
