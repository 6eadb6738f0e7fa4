//! `--device qemu-aarch64` and `qemu-riscv64`, end to end.

use std::process::Command;

use rhocast_device::qemu::{Emulator, Family, Target};
use rhocast_device::{Cache, Signature, locate};
use rhocast_testkit::skip;
use serde_json::json;

use crate::sandbox::{MACHINE, Ran, Sandbox};
use crate::types::{GATHER, JACOBI, vector};

const PRODUCT: &str = "matmul M=13 N=37 K=19";
/// The invented machine has vectors of 256 bits.
const RVV: &str = "--machine m.toml --set isa=rvv";

/// One that has the invented machine as `m.toml` too.
fn sandbox(family: Family) -> Option<Sandbox> {
    let found = Emulator::find(family).and_then(|_| Target::any(family).compiler());
    found.inspect_err(|_| skip(&format!("{}, or clang", family.emulator()))).ok()?;
    let sandbox = Sandbox::new().with("QEMU_CPU", "");
    sandbox.write("m.toml", MACHINE);
    Some(sandbox)
}

fn cpu(vlen: u32) -> String {
    format!("rv64,v=true,vlen={vlen},vext_spec=v1.0")
}

#[test]
fn a_program_runs_and_its_checks_fail_as_on_the_host() {
    let Some(sandbox) = sandbox(Family::Aarch64) else { return };
    sandbox.write("jacobi.moa", JACOBI);
    let ran = sandbox.json("run jacobi.moa N=200 STEPS=3 --threads 2 --device qemu-aarch64");
    assert_eq!(ran["verified"]["ok"], true);
    sandbox.write("embed.moa", GATHER);
    sandbox.write("ids.npy", vector("<i4", &[1, -7]));
    let line = "run embed.moa V=2 D=3 --in ids=ids.npy --device qemu-aarch64";
    sandbox.fails(line, 2, &["ids", "is -7 at t = 1"]);
}

#[test]
fn both_cpus_give_the_hosts_bits_with_vector_fmas() {
    let line = "run causal B=1 H=2 G=1 N=21 T=29 D=19";
    let Some(sandbox) = sandbox(Family::Aarch64).and(sandbox(Family::RiscV64)) else { return };
    sandbox.text(&format!("{line} --out host.npy"));
    for family in Family::ALL {
        let ran = sandbox.json(&format!("{line} --out guest.npy --device {}", family.emulator()));
        assert_eq!(sandbox.read("guest.npy"), sandbox.read("host.npy"), "{family:?}");
        assert_eq!(
            [&ran["verified"]["ok"], &ran["measured"]["emulated"], &ran["predicted"]["emulated"]],
            [true; 3]
        );
        assert!(ran["measured"]["power_w"].is_null() && ran["device"]["kind"] == "emulator");
        assert!(ran["warnings"].to_string().contains("artifact of the emulator"));
        for unit in ["vector", "fma"] {
            assert!(ran["units"][unit]["degree"].as_f64() > Some(0.5), "{}", ran["units"]);
        }
    }
}

#[test]
fn reach_finds_fmla_and_vfmacc_with_no_emulator() {
    for (family, bytes, opcode) in [(Family::Aarch64, 16, "fmla"), (Family::RiscV64, 32, "vfmacc")]
    {
        let Some(sandbox) = sandbox(family) else { return };
        let (isa, sandbox) = (family.isa(), sandbox.with("QEMU_CPU", "none"));
        let line =
            format!("reach {PRODUCT} --machine m.toml --set isa={isa} --set vector.width={bytes}");
        let found = sandbox.json(&line);
        assert_eq!(found["architectures"], json!([family.name()]));
        assert!(found["units"]["fma"]["why"].as_str().unwrap().contains(opcode), "{found}");
        assert_eq!(found["units"]["vector"]["degree"], 1.0);
        let scalar = sandbox.json(&format!("{line} --realization scalar"));
        assert_eq!(scalar["units"]["vector"]["reached"], false);
    }
}

#[test]
fn a_probe_of_an_emulator_keeps_the_caches_that_the_user_gave_it() {
    let Some(sandbox) = sandbox(Family::RiscV64) else { return };
    sandbox.write("m.toml", "version = 1\ncache.L1.size = \"64 KiB\"\n");
    for _ in 0..2 {
        let json = sandbox.json("probe --device qemu-riscv64 -o m.toml");
        assert_eq!(json["cache"]["L1"]["size"], json!({"value": 65536, "source": "declared"}));
        assert_eq!(json["kept"], json!(["cache.L1.size"]));
    }
}

#[test]
fn a_probe_records_the_emulator_and_its_rates_are_marked_wherever_they_show() {
    let Some(sandbox) = sandbox(Family::RiscV64) else { return };
    let (sandbox, on) = (sandbox.with("QEMU_CPU", cpu(512)), "--device qemu-riscv64");
    let page = sandbox.text(&format!("probe {on}"));
    let field = |path: &str| sandbox.json(&format!("machine local {path} {on}"));
    assert_eq!(
        ["emulator.vlen", "emulator.lmul", "emulator.dtype", "emulator.cpu", "vector.width"]
            .map(|path| field(path)["value"].clone()),
        [json!(512), json!(1), json!(["f32", "f64"]), json!(cpu(512)), json!(64)]
    );
    let host = rhocast_device::host::processor().name;
    assert!(field("emulator.host")["value"].as_str().unwrap().contains(&host));
    assert_eq!(
        ["peak.f32", "peak.f64", "memory.bandwidth", "cache.L1.size"]
            .map(|path| field(path)["source"].clone()),
        ["emulated", "emulated", "emulated", "declared"]
    );
    assert_eq!(sandbox.json("machine local vector.width")["value"], 32, "the host's is apart");

    let said = |line: String| {
        let ran = sandbox.run(&line);
        assert_eq!(ran.status, Some(0), "{ran:?}");
        (ran.stdout + &ran.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(page.contains("artifact") && said("machine".into()).contains("artifact"));
    assert!(said(format!("machine local peak {on}")).contains("artifact of the emulator"));
    for command in ["run", "predict", "explain", "predict K=8..16", "predict K=8..16 --csv"] {
        let page = said(format!("{command} matmul M=8 N=32 {on}"));
        assert!(page.contains("artifact") && page.contains("traffic is modelled"), "{page}");
    }
    assert_eq!(sandbox.json(&format!("explain dot {on}"))["roofline"]["emulated"], true);
    assert!(!said("explain dot".into()).contains("emulat"));
}

#[test]
fn code_for_longer_vectors_is_refused_and_other_code_runs() {
    let Some(sandbox) = sandbox(Family::RiscV64) else { return };
    let line = format!("run {PRODUCT} --device qemu-riscv64");
    let sandbox = sandbox.with("QEMU_CPU", cpu(128));
    sandbox.fails(&format!("{line} {RVV} --out c.npy"), 3, &["128 bits", "built for 256"]);
    assert_eq!(sandbox.listing(), ["m.toml"]);
    // Another family's shape asks for no length, and takes registers in groups.
    assert_eq!(sandbox.json(&format!("{line} --machine m.toml"))["verified"]["ok"], true);
    let sandbox = sandbox.with("QEMU_CPU", cpu(1024));
    assert_eq!(sandbox.json(&format!("{line} {RVV}"))["verified"]["ok"], true);
}

#[test]
fn an_emitted_program_checks_the_length_of_the_vectors_before_it_runs() {
    let Some(sandbox) = sandbox(Family::RiscV64) else { return };
    let source = sandbox.text(&format!("emit {PRODUCT} {RVV} --main"));
    let advice = source.lines().find_map(|line| line.strip_prefix(" *   clang ")).unwrap();
    let clang = Target::any(Family::RiscV64).compiler().unwrap();
    let clang = clang.command().split(' ').collect::<Vec<_>>();
    if !std::path::Path::new("/usr/riscv64-linux-gnu/lib/libc.a").exists() {
        return skip("the C library of RISC-V");
    }
    sandbox.write("FILE.c", &source);
    assert_eq!(sandbox.json("audit FILE.c")["verdict"], "admissible");
    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(locate(program).unwrap());
        Ran::from(command.args(arguments).current_dir(sandbox.path("")).output().unwrap())
    };
    let flags: Vec<&str> = advice.split(' ').chain(["-static", "-Wall", "-Werror"]).collect();
    let built = run(clang[0], &[&clang[1..], &flags].concat());
    assert_eq!(built.status, Some(0), "{built:?}");
    let [short, right] = [128, 256].map(|vlen| run("qemu-riscv64", &["-cpu", &cpu(vlen), "a.out"]));
    assert!(short.status == Some(3) && short.stderr.contains("length of vectors"), "{short:?}");
    assert!(right.status == Some(0) && right.stdout.starts_with("verified"), "{right:?}");
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    let Some(sandbox) = sandbox(Family::RiscV64) else { return };
    let line = "run dot N=99 --device qemu-riscv64 --machine m.toml";
    sandbox.fails("probe --device qemu-riscv64 --reservation", 2, &["no memory of its own"]);
    sandbox.fails("run dot --device qemu-riscv64 --machine h100", 2, &["GPU", "qemu-riscv64"]);
    let sandbox = sandbox.with("QEMU_CPU", "rv64,v=false");
    sandbox.fails(line, 3, &["lacks the instructions of rvv", "QEMU_CPU"]);
    let sandbox = sandbox.with("QEMU_CPU", "abacus");
    sandbox.fails(line, 3, &["abacus", "QEMU_CPU"]);
    let sandbox = sandbox.with("RHOCAST_CROSS_CC", "no-such-cc");
    sandbox.fails(line, 3, &["no-such-cc"]);
    sandbox.with("PATH", "").fails(line, 3, &["qemu-riscv64 is not on the PATH", "qemu-user"]);
}

#[test]
fn a_crash_under_the_emulator_is_an_error() {
    let Some(sandbox) = sandbox(Family::Aarch64) else { return };
    let source = "void rhocast_phase(int a, int b, void *const *c, const long *d, char *e) {
        *(volatile int *)16 = 1;
    }";
    let signature = Signature { phases: vec![1], ..Signature::default() };
    let image =
        Target::any(Family::Aarch64).build(&Cache::under(&sandbox.path("")), source, signature);
    let kernel = Emulator::find(Family::Aarch64).unwrap().with_cpu("max").load(image.unwrap());
    let message = kernel.launch(&mut [], &[]).unwrap_err().to_string();
    assert!(message.contains("qemu-aarch64") && message.contains("signal"), "{message}");
}
