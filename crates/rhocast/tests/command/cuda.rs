//! `--device cuda` against a driver library that the tests build, whose hardware is the host shim.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rhocast::{Array, DType, Device, DeviceArray, Kernel, Machine, Options};
use rhocast_device::gpu::{Api, Entry, Gpu, Nvrtc, Placed, Program};
use rhocast_device::{Arg, ArrayParameter, Cache, Signature};
use rhocast_testkit::shim::{self, driver};
use rhocast_testkit::skip;

use crate::sandbox::{Sandbox, npy32};

/// A shape that the fake device holds, so that no test but one has to probe.
const ON: &str = "--device cuda --machine a100 --set cores=2 --set gpu.block_shared=96KiB";
const TRIAD: &str = "run triad N=100";
const NEGATE: &str = "kernel negate(x: inout f32[N]) {\n  x[i] = -x[i]\n}\n";

/// The variables that put the fake in the place of NVIDIA's libraries.
static FAKE: LazyLock<Option<Vec<(&str, String)>>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fake-cuda");
    std::fs::create_dir_all(&folder).unwrap();
    let this = std::env::current_exe().unwrap();
    let compile = format!("'{}' --ignored --exact cuda::compile --quiet", this.display());
    driver::build(&folder, &compile)
});

fn fake() -> Option<&'static [(&'static str, String)]> {
    if FAKE.is_none() {
        skip(shim::NEEDS);
    }
    FAKE.as_deref()
}

fn sandbox() -> Option<Sandbox> {
    let with = |sandbox: Sandbox, (name, value): &(&'static str, String)| sandbox.with(name, value);
    Some(fake()?.iter().fold(Sandbox::new(), with))
}

#[test]
#[ignore = "the compiler of the fake NVRTC"]
fn compile() {
    driver::compile();
}

#[test]
fn each_launch_is_verified_and_timed_and_the_code_is_kept() {
    let Some(sandbox) = sandbox() else { return };
    for (launch, cached) in [("stream", false), ("graph", true), ("eager", true)] {
        let json = sandbox.json(&format!("run softmax M=3 N=50 {ON} --launch {launch}"));
        assert_eq!(json["verified"]["ok"], true);
        assert_eq!(
            (&json["device"]["name"], &json["device"]["kind"]),
            (&"cuda:0".into(), &"gpu".into())
        );
        assert_eq!(
            (&json["measured"]["launch"], &json["setup"]["cached"]),
            (&launch.into(), &cached.into())
        );
        for time in ["time_s", "upload_s", "download_s"] {
            assert!(json["measured"][time].as_f64().unwrap() > 0.0, "{time}");
        }
        assert!(json["measured"]["power_w"].is_null());
    }
}

#[test]
fn power_is_that_of_the_device_that_ran() {
    let Some(sandbox) = sandbox() else { return };
    let library = FAKE.as_ref().unwrap()[0].1.clone();
    let sandbox = sandbox.with("RHOCAST_NVML", library).with("FAKE_CUDA", "devices=3");
    let measured = &sandbox.json(&format!("{TRIAD} {ON} --device cuda:2"))["measured"];
    let [watts, joules, seconds] =
        ["power_w", "energy_j", "time_s"].map(|name| measured[name].as_f64().unwrap());
    // A poll that finds this process paused sees the device idle, at 50 W.
    assert!(watts > 200.0 && watts < 252.001 && joules == watts * seconds, "{measured}");
    assert!(
        measured["power_note"].as_str().unwrap().ends_with("nvidia 0000:ad:00.0"),
        "{measured}"
    );
}

#[test]
fn what_the_environment_lacks_exits_3_and_nothing_runs_on_the_host() {
    let Some(mut sandbox) = sandbox() else { return };
    for (settings, words) in [
        ("devices=0", &["cuda:0 is not available", "CUDA_ERROR_NO_DEVICE: there is none"][..]),
        ("version=11080", &["CUDA 11.8", "12.0 is needed"]),
        ("nvrtc=13", &["no NVRTC", "too new for a driver of CUDA 12"]),
        ("capability=50", &["no NVRTC", "no longer compiles for sm_50"]),
        ("fail=1", &["cuda:0 (Fake GPU) failed", "cuLaunchKernel", "OUT_OF_RESOURCES"]),
        ("crash=1", &["cuStreamSynchronize", "ILLEGAL_ADDRESS"]),
        ("crash=5", &["ILLEGAL_ADDRESS"]),
        ("skip=1", &["did not run the kernel", "no result has changed"]),
        ("skip=2", &["did not run the kernel", "spoilt before the timed calls"]),
        ("stopped=1", &["did not run the kernel", "no time passed"]),
    ] {
        sandbox = sandbox.with("FAKE_CUDA", settings);
        sandbox.fails(&format!("{TRIAD} {ON} --set gpu.features=shuffle"), 3, words);
    }
    let sandbox = sandbox.with("FAKE_CUDA", "devices=2 skip_graphs=1");
    let graph = format!("{TRIAD} {ON} --set gpu.features=shuffle --launch graph");
    sandbox.fails(&graph, 3, &["did not run the kernel"]);
    sandbox.fails(&format!("{TRIAD} --device cuda:2"), 3, &["only cuda:0 to cuda:1"]);
    let sandbox = sandbox.with("RHOCAST_NVRTC", "/nowhere");
    sandbox.fails(&format!("{TRIAD} {ON}"), 3, &["no NVRTC", "/nowhere", "pip install"]);
    let sandbox = sandbox.with("RHOCAST_CUDA_DRIVER", "/nowhere");
    for line in [TRIAD, "probe", "predict dot", "machine", "validate", "compare dot --b=scalar"] {
        sandbox.fails(&format!("{line} --device cuda"), 3, &["driver cannot be loaded"]);
    }
    sandbox.text("predict dot --device cuda --machine h100");
}

#[test]
fn an_update_in_place_has_its_proof_too() {
    let Some(sandbox) = sandbox() else { return };
    sandbox.write("negate.moa", NEGATE);
    sandbox.write("x.npy", npy32("(3,)", &[1., 0., -2.]));
    let json = sandbox.json(&format!("run negate.moa {ON} --in x.npy --out y.npy"));
    assert!(json["measured"]["time_s"].is_f64());
    assert_eq!(sandbox.read("y.npy"), npy32("(3,)", &[-1., -0., 2.]));

    sandbox.write("same.moa", NEGATE.replace("-x[i]", "max(x[i], -5)"));
    let json = sandbox.json(&format!("run same.moa {ON} --in x.npy"));
    assert_eq!(
        (&json["verified"]["ok"], json["measured"]["time_s"].is_null()),
        (&true.into(), true)
    );
    assert!(json["warnings"].to_string().contains("nothing would prove"));
    sandbox.with("FAKE_CUDA", "skip=2").fails(
        &format!("run negate.moa {ON} --in x.npy"),
        3,
        &["did not run"],
    );
}

#[test]
fn a_sweep_races_the_threads_of_a_block() {
    let Some(sandbox) = sandbox() else { return };
    let json = sandbox.json(&format!("compare triad N=4096 {ON} --sweep threads=16,64,100,256"));
    let points = json["sweep"]["points"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(points.iter().map(|it| it["status"].as_str().unwrap())),
        ["skipped", "timed", "skipped", "derived"]
    );
    assert!(points[2]["reason"].as_str().unwrap().contains("power of two"), "{json}");
}

#[test]
fn the_host_takes_the_steps_of_a_program_and_reports_its_checks() {
    let Some(sandbox) = sandbox() else { return };
    let steps = "kernel k(x: inout f32[33001]) { for t < 9 while max(i: abs(x[i])) > 0.3 { x[i] = 0.5 * x[i] + 0.01 * t } }";
    sandbox.write("steps.moa", steps);
    assert_eq!(sandbox.json(&format!("run steps.moa {ON}"))["verified"]["ok"], true);
    sandbox.fails(&format!("run steps.moa {ON} --launch graph"), 2, &["graph cannot hold"]);
    sandbox
        .write("far.moa", "kernel k(x: f32[4]) -> y: f32[4] { y[i] = x[int(abs(x[i])) + 2 * i] }");
    let [cpu, gpu] = ["", ON].map(|on| sandbox.run(&format!("run far.moa {on}")));
    assert!(gpu.stderr.contains("at i = 2, outside 0..4") && gpu.status == cpu.status, "{gpu:?}");
}

#[test]
fn what_does_not_fit_the_device_is_refused() {
    let Some(sandbox) = sandbox() else { return };
    let sandbox = sandbox.with("FAKE_CUDA", "mebibytes=64 kept=60");
    sandbox.fails(
        &format!("run triad N=1Mi {ON}"),
        1,
        &["needs 16.0 MiB", "free on cuda:0", "4.00 MiB"],
    );
    sandbox.fails("run dot --machine h100", 2, &["h100 is a GPU", "--device cuda"]);
    sandbox.write("cpu.toml", crate::sandbox::MACHINE);
    sandbox.fails("run dot N=9 --device cuda --machine cpu.toml", 2, &["is a CPU", "cuda:0"]);

    sandbox.fails(&format!("compare dot N=9 {ON} --b=fast-math"), 2, &["lever fast-math"]);
    sandbox.fails("run dot --device cuda:x", 2, &["not a device"]);
    sandbox.fails("predict dot --launch soon", 2, &["soon", "graph"]);
    let sandbox = sandbox.with("FAKE_CUDA", "threads=16");
    sandbox.fails(
        &format!("run triad N=1e5 {ON}"),
        2,
        &["shape of a100", "threads in a block", "allows 16"],
    );
}

#[test]
fn the_real_compiler_feeds_the_driver() {
    let Ok(nvrtc) = Nvrtc::find() else { return skip("NVRTC") };
    let Some(sandbox) = sandbox() else { return };
    // The fake takes machine code and cannot run it.
    let sandbox = sandbox
        .with("RHOCAST_NVRTC", nvrtc.path().to_str().unwrap())
        .with("FAKE_CUDA", "version=13000");
    sandbox.fails(&format!("{TRIAD} {ON}"), 3, &["did not run the kernel"]);
    let cache = Cache::under(&sandbox.path("home"));
    let entry = std::fs::read_dir(cache.folder()).unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read(entry.join("kernel.image")).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn a_probe_finds_the_shape_and_the_reservation_and_is_kept() {
    let Some(sandbox) = sandbox() else { return };
    let sandbox = sandbox.with("FAKE_CUDA", "capability=61 mebibytes=8 kept=1");
    assert!(
        sandbox.json("probe --device cuda --reservation")["file"]
            .as_str()
            .unwrap()
            .ends_with("cuda-fake-gpu-2c-1g.toml")
    );
    // With no launch going through, it can only be the kept machine that answers.
    let sandbox = sandbox.with("FAKE_CUDA", "capability=61 mebibytes=8 skip=1");
    let field = |path: &str| sandbox.json(&format!("machine local {path} --device cuda"));
    for (path, value) in
        [("cores", 2), ("gpu.block_shared", 99 << 10), ("memory.capacity", 8 << 20)]
    {
        assert_eq!(
            (&field(path)["value"], &field(path)["source"]),
            (&value.into(), &"queried".into())
        );
    }
    for path in ["peak.f32", "peak.f64", "memory.copy", "cache.L2.bandwidth", "launch.graph"] {
        assert_eq!(field(path)["source"], "measured", "{path}");
    }
    for precision in ["f64", "f32", "f16", "bf16"] {
        assert_eq!(field(&format!("realization.derived.{precision}.reservation"))["value"], 0.25);
    }
    assert!(field("peak.f16")["value"].is_null() && field("energy.idle")["value"].is_null());
    assert_eq!(field("gpu.features")["value"], serde_json::json!(["shuffle"]));
    sandbox.fails("probe --device cuda", 3, &["did not run the kernel"]);
}

#[test]
fn only_a_probe_that_is_asked_to_takes_the_memory_of_a_shared_card() {
    let Some(sandbox) = sandbox() else { return };
    let sandbox = sandbox.with("FAKE_CUDA", "capability=61 mebibytes=8 share=3");
    let probe = |line: &str| {
        let ran = sandbox.run(&format!("{line} --device cuda --json"));
        assert_eq!(ran.status, Some(0), "{ran:?}");
        let json: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
        (
            ran.stderr.contains("more than its share"),
            json["memory"]["largest_pass"]["value"].as_i64(),
        )
    };
    assert_eq!(probe("machine local"), (false, None));
    assert_eq!(probe("probe --reservation"), (true, Some(6 << 20)));

    let file = sandbox.path("home/machines/cuda-fake-gpu-2c-1g.toml");
    let text = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, text.replace("\nlimit = \"unknown\"", "\nlimit = \"250 W\"")).unwrap();
    assert_eq!(probe("probe"), (false, Some(6 << 20)));
    assert_eq!(sandbox.json("machine local energy.limit --device cuda")["value"], 250.0);
}

#[test]
fn the_rust_interface_works_on_the_device() {
    let Some(fake) = fake() else { return };
    let home = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "cuda::in_a_child"]).envs(fake.iter().cloned());
    let ran =
        child.env("RHOCAST_HOME", home.path()).env("FAKE_CUDA", "devices=2").output().unwrap();
    let printed = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && printed.contains("2 passed"), "{printed}");
}

#[test]
#[ignore = "it runs in the child process of another test"]
#[allow(unsafe_code, reason = "it lends a part of an array by its address")]
fn in_a_child_arrays_of_either_side_are_called_on() {
    let device = Device::Cuda(0);
    let options = Options::new().machine(Machine::open("t4").unwrap()).device(device).size("i", 3);
    let product = Kernel::new("i,i->i").unwrap().compile(&options).unwrap();
    let (host, mut result) = ([1f32, 2., 3.], [0f32; 3]);
    product.call(&[&host, &host], &mut [&mut result], &[]).unwrap();
    assert_eq!(result, [1., 4., 9.]);

    let long = DeviceArray::copy_of(device, &[9f32, 4., 5., 6.]).unwrap();
    let mut out = DeviceArray::new(device, DType::F32, 3).unwrap();
    // SAFETY: these are the last three elements of `long`, which are not aligned to 16 bytes.
    let part = || unsafe {
        Array::from_device_address(device, long.address().unwrap() + 4, 3, DType::F32, false)
            .unwrap()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            product.call_arrays([part(), Array::new(&host), out.lend_mut()], &[]).unwrap()
        });
    });
    Array::new_mut(&mut result).copy_from(&out.lend()).unwrap();
    assert_eq!(result, [4., 10., 18.]);

    let refusal = |arrays: [Array; 3]| product.call_arrays(arrays, &[]).unwrap_err().to_string();
    assert!(refusal([part(), part(), part()]).contains("read-only"));
    let far = DeviceArray::copy_of(Device::Cuda(1), &host).unwrap();
    assert!(refusal([part(), far.lend(), out.lend_mut()]).contains("B is on cuda:1"));
    let error = DeviceArray::new(device, DType::F64, 8 << 20).unwrap_err();
    assert_eq!(error.kind(), rhocast::ErrorKind::Memory);
    assert!(error.to_string().contains("out of memory: an array needs 67108864 bytes"), "{error}");
}

#[test]
#[ignore = "it runs in the child process of another test"]
fn in_a_child_large_shared_memory_is_asked_for() {
    let source = "extern \"C\" __global__ void\nlast(char *x, char *scratch) {
        extern __shared__ char rc_shared[];
        x[0] = rc_shared[65535] = 7;
    }";
    let module = Gpu::open(Api::Cuda, 0).unwrap().load(&Cache::in_home(), source).unwrap();
    let x = ArrayParameter { name: "x".into(), bytes: 1, align: 16, written: true };
    let entry = Entry { name: "last".into(), blocks: 1, threads: 1, shared_bytes: 64 << 10 };
    let program =
        Program::new(&module, vec![entry], Signature { arrays: vec![x], ..Signature::default() });
    let mut x = [0u8];
    program.unwrap().launch_placed(&mut [Placed::Host(Arg::write(&mut x))], |_| true, &[]).unwrap();
    assert_eq!(x, [7]);
}
