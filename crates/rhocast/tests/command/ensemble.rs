//! Plans that are run: `work`, `merge`, `pack` and `replan`.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rhocast_device::gpu::{Api, Gpu};
use rhocast_testkit::skip;
use serde_json::Value;

use crate::sandbox::{Sandbox, npy, npy32};
use crate::split::sandbox;

pub const TWO: &str = "--on local --on slow.toml --threads 1";

fn work_all(sandbox: &Sandbox, path: &str, plan: &Value) {
    let workers = plan["shares"].as_array().unwrap().iter().map(|share| {
        sandbox
            .command(&format!("work {path} --share {}", share["share"]))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
    });
    for worker in workers.collect::<Vec<_>>() {
        let ended = worker.unwrap().wait_with_output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    }
}

/// The plan, and the files of its merged results and of a single run.
fn both_ways(sandbox: &Sandbox, problem: &str, axis: &str) -> (Value, Vec<u8>, Vec<u8>) {
    let plan = sandbox.json(&format!("split {problem} {TWO} --axis {axis} -o plan.json"));
    assert_eq!(plan["shares"].as_array().unwrap().len(), 2, "{problem}");
    work_all(sandbox, "plan.json", &plan);
    sandbox.text("merge plan.json --out merged.safetensors");
    sandbox.text(&format!("run {problem} --out single.safetensors"));
    let [merged, single] = ["merged.safetensors", "single.safetensors"].map(|name| {
        let file = sandbox.read(name);
        fs::remove_file(sandbox.path(name)).unwrap();
        file
    });
    fs::remove_dir_all(sandbox.path("plan.shares")).unwrap();
    (plan, merged, single)
}

fn values(file: &[u8]) -> Vec<f32> {
    let arrays = safetensors::SafeTensors::deserialize(file).unwrap();
    arrays.tensors()[0]
        .1
        .data()
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f32::from_le_bytes(*bytes))
        .collect()
}

fn ramp(count: usize) -> Vec<f32> {
    (0..count).map(|at| (at as f32 * 0.37).sin()).collect()
}

#[test]
fn merged_results_have_the_bits_of_a_single_run() {
    let sandbox = sandbox();
    sandbox.write(
        "x.npy",
        npy(
            1,
            ">f8",
            true,
            "(70, 90)",
            &ramp(6300).into_iter().flat_map(|x| f64::from(x).to_be_bytes()).collect::<Vec<_>>(),
        ),
    );
    sandbox.write(
        "both.moa",
        "kernel both(x: f32[N], Y: inout f32[N], n: 0..=N) -> total: f32[] {\n\
         Y[i] += x[i]\n total = sum(i < n: Y[i])\n}",
    );
    for (problem, axis) in [
        ("stencil --in x.npy --cast", "j"),
        ("causal H=2 N=19 D=16 --seed 3", "i"),
        ("dot N=100001", "i"),
        ("both.moa N=70000 n=60000", "i"),
    ] {
        let (plan, merged, single) = both_ways(&sandbox, problem, axis);
        assert!(plan["numerics"] == "exact" && merged == single, "{problem}");
    }
}

#[test]
fn folds_that_round_differently_are_relaxed_and_close() {
    let sandbox = sandbox();
    // The second has a join that is too large to be evaluated, and is compiled.
    for (problem, axis) in
        [("decode H=4 G=2 T=9001 D=16", "T"), ("matmul M=1460 N=1460 K=200", "k")]
    {
        let (plan, merged, single) = both_ways(&sandbox, problem, axis);
        let (merged, single) = (values(&merged), values(&single));
        assert!(plan["numerics"] == "relaxed" && merged.len() == single.len());
        assert!(merged.iter().zip(single).all(|(a, b)| (a - b).abs() < 1e-4), "{problem}");
    }
}

#[test]
fn a_gpu_and_a_processor_share_a_kernel() {
    let sandbox = sandbox();
    if Gpu::open(Api::OpenCl, 0).is_err() {
        return skip("an OpenCL device");
    }
    // Slow enough to get about half, at these sizes.
    let devices = "version = 1\n[[device]]\nmachine = 'local'\nset.clock = '100 MHz'\n\
                   set.memory.bandwidth = '1 GB/s'\n\
                   [[device]]\nmachine = 'mi100'\ndevice = 'opencl'\nset.launch.stream = '1 ms'";
    sandbox.write("mixed.toml", devices);
    let problem = "decode H=2 T=5000 D=32";
    let plan = sandbox.json(&format!("split {problem} --on mixed.toml --axis t -o plan.json"));
    work_all(&sandbox, "plan.json", &plan);
    let merged = sandbox.json("merge plan.json --out merged.safetensors");
    assert!(merged["shares"][1]["ran_on"].as_str().unwrap().contains("opencl"), "{merged:#}");
    sandbox.text(&format!("run {problem} --out single.safetensors"));
    let [merged, single] =
        ["merged.safetensors", "single.safetensors"].map(|file| values(&sandbox.read(file)));
    assert!(!single.is_empty() && merged.len() == single.len());
    assert!(merged.iter().zip(single).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn merge_refuses_a_share_that_is_missing_damaged_or_foreign() {
    let sandbox = sandbox();
    let plan = sandbox.json(&format!("split triad N=50000 {TWO} -o plan.json"));
    let refused = |why: &str| {
        sandbox.fails("merge plan.json --out y.npy", 1, &[why, "rhocast work plan.json --share 1"]);
        assert!(!sandbox.path("y.npy").exists());
    };
    sandbox.fails("work plan.json", 2, &["--share N"]);
    sandbox.fails("work plan.json --share 2", 2, &["no share 2", "0-1"]);
    let first = sandbox.json("work plan.json --share 0");
    assert_eq!(
        (&first["was_done"], &first["warnings"]),
        (&false.into(), &Value::Array(Vec::new()))
    );
    refused("share 1 is missing");

    sandbox.text(&format!("split triad N=50000 {TWO} --seed 1 -o other.json"));
    let other = sandbox.run("work other.json --share 1");
    assert!(
        other.stderr.contains("planned for the machine slow.toml")
            && other.stderr.contains("clock is 3 GHz"),
        "{other:?}"
    );
    let mut file = sandbox.read("other.shares/1.share");
    sandbox.write("plan.shares/1.share", &file);
    refused("share 1 is from another plan");
    file[2000] ^= 1;
    sandbox.write("plan.shares/1.share", &file);
    refused("share 1 is damaged");

    let done = sandbox.read("plan.shares/0.share");
    work_all(&sandbox, "plan.json", &plan);
    assert_eq!(sandbox.read("plan.shares/0.share"), done);
    let merged = sandbox.json("merge plan.json --out y.npy");
    assert_eq!(merged["shares"][0]["measured"]["time_s"], first["measured"]["time_s"]);
    assert_eq!(merged["shares"][1]["predicted"]["time_s"], plan["shares"][1]["time_s"]);
    assert!(
        merged["measured"]["energy_j"].is_null()
            && merged["warnings"].to_string().contains("share 1: ")
    );
}

#[test]
fn a_worker_that_is_killed_loses_nothing() {
    let sandbox = sandbox();
    let plan =
        sandbox.json(&format!("split matmul M=300 {TWO} --axis i --granule 30 -o plan.json"));
    sandbox.text("work plan.json --share 0");
    // It is killed once its kernel is loaded, when it has a tenth of a second to go.
    let is_killed = |_| {
        let _ = fs::remove_file(sandbox.path("plan.shares/1.share"));
        let mut worker = sandbox
            .command("work plan.json --share 1")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let maps = format!("/proc/{}/maps", worker.id());
        // Pages that can be run and are of no file.
        let is_loaded = |line: &str| line.contains(" r-xp ") && line.trim_end().ends_with(" 0");
        while worker.try_wait().unwrap().is_none()
            && !fs::read_to_string(&maps).unwrap().lines().any(is_loaded)
        {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        worker.kill().unwrap();
        worker.wait().unwrap().signal().is_some() && !sandbox.path("plan.shares/1.share").exists()
    };
    assert!((0..5).any(is_killed));
    sandbox.fails("merge plan.json --out c.npy", 1, &["1 of 2 shares", "share 1 is missing"]);
    work_all(&sandbox, "plan.json", &plan);
    sandbox.text("merge plan.json --out c.npy");
    sandbox.text("run matmul M=300 --out single.npy");
    assert!(sandbox.read("c.npy") == sandbox.read("single.npy"));
}

#[test]
fn a_plan_moves_with_only_the_slices_of_its_shares() {
    let (here, there) = (sandbox(), Sandbox::new());
    let (a, x) = (ramp(200 * 300), npy32("(300,)", &ramp(300)));
    here.write("a.npy", npy32("(200, 300)", &a));
    here.write("x.npy", &x);
    let plan = here.json(&format!("split gemv --in a.npy --in x.npy {TWO} --axis i -o plan.json"));
    here.text("run gemv --in a.npy --in x.npy --out single.npy");
    let packed = here.json("pack plan.json --share slow.toml -o parcel");
    assert_eq!(packed["bytes"], 4 * 300 * (plan["shares"][1]["count"].as_u64().unwrap() + 1));
    fs::rename(here.path("parcel"), there.path("in")).unwrap();

    // Share 0 does not read the last row, so it does not mind that one, and minds its own.
    let changed = |at: usize| npy32("(200, 300)", &[&a[..at], &[9.0], &a[at + 1..]].concat());
    here.write("a.npy", changed(0));
    here.fails("work plan.json --share 0", 1, &["a.npy does not hold the input A"]);
    fs::remove_file(here.path("a.npy")).unwrap();
    there.fails("work in/plan.json --share 0", 2, &["the input A is not here", "--in A=FILE"]);
    here.write("moved.npy", changed(a.len() - 1));
    here.text("work plan.json --share 0 --in A=moved.npy");

    fs::remove_file(here.path("x.npy")).unwrap();
    there.text("work in/plan.json --share 1");
    here.write("plan.shares/1.share", there.read("in/plan.shares/1.share"));
    here.text("merge plan.json --out y.npy");
    assert!(here.read("y.npy") == here.read("single.npy"));
}

#[test]
fn a_lost_share_is_planned_anew_and_what_is_done_stays() {
    let sandbox = sandbox();
    sandbox.write("x.npy", npy32("(400000,)", &ramp(400_000)));
    let problem = "dot --in x=x.npy --in y=x.npy";
    let before = sandbox
        .json(&format!("split {problem} --on local:2 --on slow.toml --threads 1 -o plan.json"));
    sandbox.text("work plan.json --share 0");
    let done = sandbox.read("plan.shares/0.share");
    let after = sandbox.json("replan plan.json --lost 1");
    let field = |plan: &Value, key: &str| -> Vec<u64> {
        plan["shares"]
            .as_array()
            .unwrap()
            .iter()
            .map(|share| share[key].as_u64().unwrap())
            .collect()
    };
    assert_eq!(
        (field(&after, "share"), field(&after, "device")),
        (vec![0, 3, 4, 2], vec![0, 0, 2, 2])
    );
    assert_eq!(field(&after, "count")[1..3].iter().sum::<u64>(), field(&before, "count")[1]);
    assert_eq!(after["jobs"][0]["shares"], serde_json::json!([2, 3, 4]));

    work_all(&sandbox, "plan.json", &after);
    assert_eq!(sandbox.read("plan.shares/0.share"), done);
    sandbox.text("merge plan.json --out s.npy");
    sandbox.text(&format!("run {problem} --out single.npy"));
    assert_eq!(sandbox.read("s.npy"), sandbox.read("single.npy"));
}

#[test]
fn an_edited_plan_is_refused_and_never_panics() {
    let sandbox = sandbox();
    sandbox.text(&format!("split gemv M=100 N=100 {TWO} -o plan.json"));
    let text = String::from_utf8(sandbox.read("plan.json")).unwrap();
    for (from, to) in [
        ("\"start\": 0", "\"start\": 1"),
        ("\"device\": 1", "\"device\": 7"),
        ("\"cut\": 0", "\"cut\": 5"),
        ("A[i,j] *", "A[i,j] +"),
        ("\"name\": \"x\"", "\"name\": \"A\""),
        ("\"threads\": 1", "\"threads\": 0"),
        ("\"shares\"", ""),
    ] {
        assert!(text.contains(from), "{from}");
        sandbox.write("edited.json", text.replacen(from, to, 1));
        sandbox.fails("work edited.json --share 0", 2, &[]);
    }
    sandbox.write("saved.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    sandbox.fails("merge saved.json", 1, &["2 of 2 shares"]);
}
