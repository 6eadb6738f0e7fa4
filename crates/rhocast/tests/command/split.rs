//! What `split` plans. Nothing here is run.

use serde_json::Value;

use crate::sandbox::{MACHINE, Sandbox};

/// One with `slow.toml`, which has a third of the clock and of the bandwidth of `local`.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("slow.toml", MACHINE.replace("3 GHz", "1 GHz").replace("20 GB/s", "7 GB/s"));
    sandbox
}

fn column(plan: &Value, key: &str) -> Vec<f64> {
    plan["shares"].as_array().unwrap().iter().map(|share| share[key].as_f64().unwrap()).collect()
}

fn spread(plan: &Value) -> f64 {
    1.0 - column(plan, "time_s").into_iter().fold(f64::MAX, f64::min)
        / plan["time_s"].as_f64().unwrap()
}

#[test]
fn a_small_plan_is_the_best_of_all_that_predict_prices() {
    let sandbox = sandbox();
    let times = |machine: &str| -> Vec<f64> {
        let time = |rows| {
            sandbox
                .json(&format!("predict matmul M={rows} N=64 K=64 --threads 1 --machine {machine}"))
        };
        [0.0]
            .into_iter()
            .chain((1..=14).map(|rows| time(rows)["predicted"]["time_s"].as_f64().unwrap()))
            .collect()
    };
    let (fast, slow) = (times("local"), times("slow.toml"));
    let best = (0..=14).map(|rows| fast[rows].max(slow[14 - rows])).fold(f64::MAX, f64::min);
    let plan =
        sandbox.json("split matmul M=14 N=64 K=64 --threads 1 --on local --on slow.toml --axis M");
    assert_eq!((&plan["axis"], &plan["time_s"]), (&"i".into(), &best.into()), "{plan:#}");
    assert_eq!(plan["equal_time_s"], fast[7].max(slow[7]));
    assert_eq!(plan["single"]["time_s"], fast[14]);
    assert_eq!(plan["shares"][1]["machine"], "slow.toml");
}

#[test]
fn the_five_devices_of_the_paper_finish_decode_together() {
    let sandbox = sandbox();
    let line = "split decode H=1 T=5e7 --on a100 --on mi100 --on h100 --on v100 --on max1550";
    let plan = sandbox.json(line);
    assert_eq!((&plan["axis"], &plan["numerics"]), (&"t".into(), &"relaxed".into()));
    assert!(plan["warnings"][0].as_str().unwrap().contains("planned as relaxed"));
    assert_eq!((column(&plan, "count").len(), column(&plan, "count").iter().sum()), (5, 5e7));
    assert!(
        spread(&plan) < 0.03 && plan["equal_time_s"].as_f64() > plan["time_s"].as_f64(),
        "{plan:#}"
    );
    assert!(sandbox.text(line).lines().all(|line| line.chars().count() <= 100));
    sandbox.fails(&format!("{line} --numerics exact --axis t"), 2, &["rounds differently"]);
    assert_ne!(sandbox.json(&format!("{line} --numerics exact"))["axis"], "t");
}

#[test]
fn the_realizations_of_the_paper_bring_its_ceilings_and_its_power() {
    let sandbox = sandbox();
    let devices = "version = 1\ndevice = [{ machine = 'v100', target = 'openacc' },\
                   { machine = 'max1550', target = 'openmp' }]";
    sandbox.write("paper.toml", devices);
    let plan = sandbox.json("split decode H=1 --dtype f64 --on paper.toml --ceiling T");
    // The paper's largest passes, of which our scratch takes under a hundredth.
    for (tokens, passed) in column(&plan, "count").into_iter().zip([16.3e6, 33.4e6]) {
        assert!((tokens / passed - 1.0).abs() < 1e-2, "{plan:#}");
    }
    assert!((column(&plan, "energy_j")[0] / column(&plan, "time_s")[0] - 131.69).abs() < 1e-6);
}

#[test]
fn a_triangle_is_weighed_by_its_work_and_a_useless_device_is_left_out() {
    let sandbox = sandbox();
    let plan = sandbox.json("split causal H=1 N=8Ki --threads 1 --on local:2");
    let rows = column(&plan, "count");
    assert!(plan["axis"] == "i" && (0.67..0.74).contains(&(rows[0] / 8192.0)), "{plan:#}");
    // The shares need not end together, since rows of some lengths conflict in the caches.
    let alone = sandbox.json("predict causal H=1 N=8Ki --threads 1")["predicted"]["time_s"].clone();
    assert!(plan["time_s"].as_f64().unwrap() < 1.015 * alone.as_f64().unwrap() / 2.0, "{plan:#}");

    let plan = sandbox.json("split triad N=1000 --on h100 --on local");
    assert_eq!(
        (&plan["shares"][0]["machine"], &plan["shares"][0]["count"]),
        (&"local".into(), &1000.into())
    );
    assert_eq!(plan["left_out"][0]["machine"], "h100");
}

#[test]
fn memory_bounds_a_share_and_the_ceiling_is_the_edge() {
    let sandbox = sandbox();
    let devices = "version = 1\n[[device]]\nmachine = 'local'\nset.memory.capacity = '100 MB'\n\
                   [[device]]\nmachine = 'slow.toml'\ncount = 2\nset.memory.capacity = '300 MB'\n";
    sandbox.write("three.toml", devices);
    // Each device holds x, and a row of A and of the result take 4004 bytes.
    let found = sandbox.json("split gemv N=1000 --on three.toml --ceiling M --axis i");
    let (ceiling, bound) = (found["ceiling"].as_i64().unwrap(), (700_000_000 - 3 * 4000) / 4004);
    assert!((bound - 100..=bound).contains(&ceiling), "{ceiling} of {bound}");
    assert_eq!(found["sizes"]["M"], ceiling);
    let plan = sandbox.json("split gemv M=150000 N=1000 --on three.toml");
    assert!((0.99e8..=1e8).contains(&column(&plan, "memory_bytes")[0]), "{plan:#}");
    assert!(plan["equal_time_s"].is_null() && plan["single"].is_null());
    let largest = format!("the largest that fits is M={ceiling}");
    sandbox.fails(
        "split gemv M=1e6 N=1000 --on three.toml --axis i",
        1,
        &["does not fit", &largest],
    );

    let table = sandbox.text("machine three.toml");
    let row = |name| {
        table
            .lines()
            .find(|line| line.starts_with(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (row("count"), row("clock")),
        (vec!["count", "1", "2"], vec!["clock", "3", "GHz", "1", "GHz"])
    );
    assert_eq!(
        sandbox.json("machine three.toml memory.capacity")["devices"][1]["fields"]["value"],
        300_000_000
    );
}

#[test]
fn the_cheapest_plan_uses_the_hungry_device_only_to_be_on_time() {
    let sandbox = sandbox();
    let devices = "version = 1\ndevice = [{ machine = 'local', set.power = 300 },\
                   { machine = 'slow.toml', set.power = 20 }]";
    sandbox.write("two.toml", devices);
    let line = "split gemv M=1Mi N=256 --on two.toml --threads 1 --axis i --granule 4096";
    let (fastest, cheapest) =
        (sandbox.json(line), sandbox.json(&format!("{line} --objective energy")));
    assert_eq!(
        (column(&cheapest, "count"), &cheapest["shares"][0]["machine"]),
        (vec![cheapest["extent"].as_f64().unwrap()], &"slow.toml".into())
    );
    let deadline_s = 2.0 * fastest["time_s"].as_f64().unwrap();
    let timely =
        sandbox.json(&format!("{line} --objective energy --deadline {}ms", 1e3 * deadline_s));
    assert!(
        (0.97 * deadline_s..=deadline_s).contains(&timely["time_s"].as_f64().unwrap()),
        "{timely:#}"
    );
    assert!(
        [&cheapest, &timely, &fastest]
            .map(|plan| plan["energy_j"].as_f64().unwrap())
            .is_sorted_by(|a, b| a < b)
    );
    sandbox.fails(
        &format!("{line} --objective energy --deadline 1us"),
        1,
        &["no plan meets the deadline"],
    );
    sandbox.fails(
        "split matmul --on local --objective energy",
        2,
        &["power of local is not known"],
    );
}

#[test]
fn ten_thousand_devices_get_a_share_each() {
    let plan = sandbox().json("split decode H=1 T=1e10 --on h100:5000 --on a100:5000");
    assert_eq!((column(&plan, "count").len(), column(&plan, "count").iter().sum()), (10_000, 1e10));
    assert!(spread(&plan) < 0.03, "{}", spread(&plan));
}

#[test]
fn bad_requests_name_their_cause() {
    let sandbox = sandbox();
    sandbox.write("bad.toml", "version = 1\n[[device]]\nmachine = 'h100'\ncount = -1\n");
    sandbox.write("plan.json", "{\"format\": \"rhocast plan\", \"version\": 9}");
    for (line, words) in [
        ("split matmul --on h100:0", "the count `0`"),
        ("split matmul --on h101", "h101"),
        ("split matmul --on bad.toml", "bad.toml:4"),
        ("split matmul --on h100 --axis q", "i (512)"),
        ("split matmul --on h100 --deadline soon", "--deadline"),
        ("split matmul --on h100 --granule 0", "at least 1"),
        ("split matmul --on h100 --ceiling Q", "no size `Q`"),
        ("split matmul --on h100 -o nowhere/plan.json", "its folder does not exist"),
        ("work plan.json --share 0", "version 9"),
        ("merge slow.toml", "it is not a plan"),
    ] {
        sandbox.fails(line, 2, &[words]);
    }
}
