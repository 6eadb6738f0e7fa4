//! The energy of a plan whose workers read the same power sensor.

use std::fs;

use rhocast_ensemble::format::result::{Metered, Record};

use crate::energy::live_counter;
use crate::sandbox::{MACHINE, Sandbox};

/// The sensor, the start and the end of a worker's window, and the seconds and joules of its call.
type Worker = (&'static str, f64, f64, f64, f64);

fn with_finished_plan(on: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let cores = MACHINE.lines().find(|line| line.starts_with("cores")).unwrap();
    sandbox.write("node.toml", MACHINE.replace(cores, "cores = 2"));
    let devices = "version = 1\ndevice = [{ machine = 'node.toml', count = 2, hosts = ['a'] },\
                   { machine = 'node.toml', hosts = ['b'] }]";
    sandbox.write("hosts.toml", devices);
    sandbox.text(&format!("split triad N=30000 {on} -o plan.json"));
    (0..3).for_each(|share| drop(sandbox.text(&format!("work plan.json --share {share}"))));
    sandbox
}

fn record(sandbox: &Sandbox, share: usize) -> (Record, Vec<u8>) {
    let file = sandbox.read(&format!("plan.shares/{share}.share"));
    let (record, offset) = Record::verify(&file[..]).unwrap();
    let data = file[offset as usize..][..record.arrays[0].1 as usize].to_vec();
    (record, data)
}

/// The merged energy, had the workers measured this. One with no sensor does not say where it ran.
fn merged(sandbox: &Sandbox, is_warm: bool, workers: [Worker; 3]) -> f64 {
    const SOME_DAY_S: f64 = 1.8e9;
    for (share, (sensor, start_s, end_s, time_s, energy_j)) in workers.into_iter().enumerate() {
        let (start_s, end_s) = (SOME_DAY_S + start_s, SOME_DAY_S + end_s);
        let metered =
            (!sensor.is_empty()).then(|| Metered { sensor: sensor.into(), start_s, end_s });
        let (old, data) = record(sandbox, share);
        let new =
            Record { time_s: Some(time_s), energy_j: Some(energy_j), is_warm, metered, ..old };
        let (before, after) = new.frame(&[&data]);
        sandbox.write(&format!("plan.shares/{share}.share"), [before, data, after].concat());
    }
    let joules = sandbox.json("merge plan.json")["measured"]["energy_j"].as_f64().unwrap();
    (joules * 1e6).round() / 1e6
}

#[test]
fn the_time_that_workers_share_on_a_sensor_counts_once() {
    let sandbox = with_finished_plan("--on local:3 --threads 1");
    let long = |sensor, start_s, time_s, watts: f64| {
        (sensor, start_s, start_s + time_s, time_s, watts * time_s)
    };
    for (workers, joules) in [
        ([long("a", 0., 10., 40.); 3], 400.),
        ([long("a", 0., 10., 40.), long("b", 0., 10., 40.), long("a gpu", 0., 10., 40.)], 1200.),
        ([long("a", 0., 10., 40.), long("a", 10., 10., 40.), long("a", 25., 10., 40.)], 1200.),
        ([long("a", 0., 10., 40.), long("a", 5., 10., 40.), long("a", 8., 10., 40.)], 720.),
        ([long("a", 1., 2., 90.), long("a", 0., 10., 60.), long("a", 6., 2., 90.)], 600.),
    ] {
        assert_eq!(merged(&sandbox, false, workers), joules, "{workers:?}");
    }
    let short = |start_s, time_s| ("a", start_s, start_s + 1., time_s, 40. * time_s);
    assert_eq!(merged(&sandbox, true, [short(0., 0.01), short(0.3, 0.02), short(0.1, 0.01)]), 0.8);
    assert_eq!(merged(&sandbox, true, [short(0., 0.01), short(0.3, 0.02), short(2., 0.01)]), 1.2);
    assert!(sandbox.text("merge plan.json").contains("1.20 J measured"));
}

#[test]
fn shares_that_do_not_say_where_they_ran_are_counted_as_planned() {
    for (on, joules) in [
        ("--on node.toml:3 --threads 1", 800.),
        ("--on node.toml:3", 1200.),
        ("--on hosts.toml", 800.),
    ] {
        assert_eq!(merged(&with_finished_plan(on), false, [("", 0., 0., 10., 400.); 3]), joules);
    }
}

#[test]
fn a_worker_says_on_which_host_and_when_it_measured() {
    let sandbox = Sandbox::new();
    live_counter(&sandbox);
    sandbox.text("split triad N=30000 --on local:3 --threads 1 -o plan.json");
    fs::create_dir_all(sandbox.path("proc/sys/kernel/random")).unwrap();
    let [a, b, c] = [(0, "one"), (1, "one"), (2, "two")].map(|(share, host)| {
        sandbox.write("proc/sys/kernel/random/boot_id", host);
        sandbox.text(&format!("work plan.json --share {share}"));
        record(&sandbox, share).0
    });
    let sum: f64 = [&a, &b, &c].map(|record| record.energy_j.unwrap()).iter().sum();
    let total = sandbox.json("merge plan.json")["measured"]["energy_j"].as_f64().unwrap();
    assert!((total / sum - 1.).abs() < 1e-9, "{total} of {sum}");
    let [a, b, c] = [a, b, c].map(|record| record.metered.unwrap());
    assert!(a.sensor == b.sensor && b.sensor != c.sensor, "{a:?} {b:?} {c:?}");
    assert!([a.start_s, a.end_s, b.start_s, b.end_s].is_sorted_by(|x, y| x < y), "{a:?} {b:?}");
}
