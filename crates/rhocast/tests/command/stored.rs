//! Files that releases have written, which every later one must open. They are never edited: a new
//! version of a format gets a new folder in `tests/stored`.

use std::process::Command;

use crate::sandbox::{Sandbox, npy32};

fn first_version() -> Sandbox {
    let (sandbox, folder) =
        (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/v1/."));
    assert!(
        Command::new("cp").args(["-R", folder]).arg(sandbox.path("")).status().unwrap().success()
    );
    sandbox
}

#[test]
fn a_stored_plan_is_finished_with_its_stored_share() {
    let sandbox = first_version();
    let share = sandbox.read("plan.shares/0.share");
    sandbox.text("work plan.json --share 0");
    sandbox.text("work plan.json --share 1");
    sandbox.text("merge plan.json --out y.npy");
    // X is 0, 1, 2 and so on, in rows of 8.
    let sums: Vec<f32> = (0..64).map(|row| (128 * row + 56) as f32).collect();
    assert_eq!(sandbox.read("y.npy"), npy32("(64,)", &sums));
    assert_eq!(sandbox.read("plan.shares/0.share"), share);
}

/// These plans are from before sums had runs and levels of chunks.
#[test]
fn stored_plans_of_long_sums_merge_whether_they_were_finished_or_not() {
    let sandbox = first_version();
    let merged = |name: &str| {
        (0..2).for_each(|share| {
            drop(sandbox.text(&format!("work sums/{name}.json --share {share}")))
        });
        let answer = sandbox.json(&format!("merge sums/{name}.json --out merged.npy"));
        (sandbox.floats("merged.npy"), answer["verified"]["ok"].as_bool())
    };
    for (name, problem) in [
        ("half_by_chunks", "dot N=3000000"),
        ("half_by_rows", "matmul M=32 N=16 K=1000"),
        ("half_relaxed", "decode H=1 T=5000 D=16"),
        ("finished", "ki,kj->ij k=300000 i=12 j=12"),
    ] {
        sandbox.text(&format!("run {problem} --out single.npy"));
        let ((found, verified), single) = (merged(name), sandbox.floats("single.npy"));
        let greatest = single.iter().fold(0f64, |most, x| most.max(x.abs()));
        assert_eq!((found.len(), verified), (single.len(), None), "{name}");
        assert!(found.iter().zip(&single).all(|(a, b)| (a - b).abs() < 1e-5 * greatest), "{name}");
    }
    // Each share has one chunk of 2e7 ones, whose chain would stop at 2²⁴.
    assert_eq!(merged("unstarted"), (vec![4e7; 4], Some(true)));
}

#[test]
fn a_stored_kernel_machine_and_ensemble_open() {
    let sandbox = first_version();
    let predicted = sandbox.json("predict scale.moa M=64 N=8 --machine probed.toml");
    assert_eq!(predicted["arrays"][1]["shape"][0], 64);
    assert!(sandbox.text("machine probed.toml cache.L2.size").contains("1280 KiB"));
    let plan = sandbox.json("split scale.moa M=100000 N=8 --on ensemble.toml");
    assert_eq!([0, 1].map(|at| &plan["shares"][at]["machine"]), ["north", "south"]);
}

#[test]
fn stored_answers_become_reports() {
    let sandbox = first_version();
    for (file, word) in [
        ("plan", "south"),
        ("validate", "median"),
        ("compare", "fast-math"),
        ("commands", "+109.0%"),
        ("split", "1.55 ms and 1.81 J"),
        ("replan", "1.55 ms and 1.71 J"),
        ("merge", "809 ns"),
    ] {
        sandbox.text(&format!("report {file}.json -o page.html"));
        assert!(String::from_utf8(sandbox.read("page.html")).unwrap().contains(word), "{file}");
    }
}
