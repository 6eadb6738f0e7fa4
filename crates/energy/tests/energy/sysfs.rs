//! RAPL and hwmon.

use std::cell::Cell;
use std::fs;

use rhocast_energy::{Meter, Reading, Warning};
use tempfile::TempDir;

use crate::{kinds, near};

const PACKAGE: &str = "powercap/intel-rapl:0";

struct Tree(TempDir);

impl Tree {
    /// Folders of `sys/class`, each with its `name`.
    fn new(folders: &[(&str, &str)]) -> Tree {
        let tree = Tree(tempfile::tempdir().unwrap());
        folders.iter().for_each(|(folder, name)| tree.write(&format!("{folder}/name"), name));
        tree
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.0.path().join("sys/class").join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// Joules or watts.
    fn set(&self, folder: &str, file: &str, value: f64) {
        self.write(&format!("{folder}/{file}"), &format!("{:.0}", value * 1e6));
    }

    /// Of four cores, so many have been busy since the start.
    fn busy(&self, cores: f64, seconds: f64) {
        let [busy, idle] = [cores, 4.0 - cores].map(|cores| (100.0 * cores * seconds).round());
        let stat = format!("cpu  {busy} 0 0 {idle} 0 0 0 0 0 0\ncpu0\ncpu1\ncpu2\ncpu3\nintr 5");
        self.write("../../proc/stat", &stat);
    }

    /// Polls each 100 ms for 3 s. NVML is named, so that no real one joins in.
    fn replay(&self, state: impl Fn(f64)) -> Reading {
        state(0.0);
        let mut meter = Meter::under(self.0.path(), Some(self.0.path().join("none").as_os_str()));
        for time in (0..=30).map(|poll| f64::from(poll) / 10.0) {
            state(time);
            meter.poll(|| time);
        }
        let mut reading = meter.reading();
        reading.doubts.retain(|doubt| !doubt.to_string().starts_with("NVML"));
        reading
    }

    /// Work on one core, in calls of 10 ms. Also gives the seconds that it took.
    fn sustain(&self, state: impl Fn(f64)) -> (Reading, f64) {
        state(0.0);
        let calls = Cell::new(0);
        let now = || f64::from(calls.get()) / 100.0;
        let work = || {
            calls.set(calls.get() + 1);
            state(now());
        };
        (Meter::processor_under(self.0.path()).sustain((0.5, 10.0), 1, now, work), now())
    }
}

#[test]
fn only_packages_are_added_and_their_counters_are_unwrapped() {
    let zones = [
        (PACKAGE, "package-0", 80.0),
        ("powercap/intel-rapl:0:0", "core", 60.0),
        ("powercap/intel-rapl:0:1", "dram", 9.0),
        ("powercap/intel-rapl:1", "package-1", 30.0),
        ("powercap/intel-rapl:2", "psys", 150.0),
        ("powercap/intel-rapl-mmio:0", "package-0", 80.0),
    ];
    let tree = Tree::new(&zones.map(|(folder, name, _)| (folder, name)));
    zones.iter().for_each(|(zone, ..)| tree.set(zone, "max_energy_range_uj", 262_143.0));
    let reading = tree.replay(|t| {
        tree.busy(2.0, t);
        for (zone, _, watts) in zones {
            tree.set(zone, "energy_uj", (262_000.0 + watts * t) % 262_143.0);
        }
    });
    near(reading.energy_j(), 330.0);
    near(reading.active_power_w(), 110.0);
    near(reading.figures[2].power_w, 9.0);
    assert_eq!(kinds(&reading), ["wrapped", "not_added"]);
    assert_eq!(reading.doubts[1].domains, ["package-0/core", "package-0/dram", "psys"]);
}

#[test]
fn dies_that_show_one_counter_count_once() {
    let zones = [0, 1, 2, 3].map(|zone| format!("powercap/intel-rapl:{zone}"));
    let names = ["package-0-die-0", "package-0-die-1", "package-1-die-0", "package-1-die-1"];
    let tree = Tree::new(&zones.iter().map(String::as_str).zip(names).collect::<Vec<_>>());
    // What the second die's count is ahead by, and gains in a second, and the sum of all four.
    for (ahead_j, watts, total_w) in
        [(0.0, 68.0, 136.0), (0.068, 68.0, 136.0), (0.0, 67.0, 270.0), (900.0, 68.0, 272.0)]
    {
        let reading = tree.replay(|t| {
            tree.busy(2.0, t);
            for dies in zones.chunks(2) {
                tree.set(&dies[0], "energy_uj", 5.0 + 68.0 * t);
                tree.set(&dies[1], "energy_uj", 5.0 + ahead_j + watts * t);
            }
        });
        near(reading.power_w(), total_w);
        assert!(reading.is_sound(), "{reading:?}");
    }
}

#[test]
fn a_counter_that_is_dead_or_impossible_gives_no_figure_and_never_the_limit() {
    let tree = Tree::new(&[(PACKAGE, "package-0")]);
    tree.set(PACKAGE, "constraint_0_power_limit_uw", 65.0);
    tree.set(PACKAGE, "constraint_1_power_limit_uw", 120.0);
    for (watts, power_w, wanted) in [
        (0.0, None, "dead_counter"),
        (500.0, None, "above_limit"),
        (100.0, Some(100.0), "load_unknown"),
    ] {
        let reading = tree.replay(|t| tree.set(PACKAGE, "energy_uj", 7.0 + watts * t));
        assert_eq!((reading.power_w().map(f64::round), kinds(&reading)), (power_w, vec![wanted]));
        assert_eq!(reading.limit_w(), Some(65.0));
    }
}

#[test]
fn gpus_are_counted_once() {
    let names = ["amdgpu", "i915", "i915_gt0", "xe", "xe", "nvme"];
    let folders = [0, 1, 2, 3, 4, 5].map(|n| format!("hwmon/hwmon{n}"));
    let tree = Tree::new(&folders.iter().map(String::as_str).zip(names).collect::<Vec<_>>());
    tree.set(&folders[0], "power1_input", 142.8);
    tree.set(&folders[0], "power1_cap", 290.0);
    tree.write("hwmon/hwmon0/device/gpu_busy_percent", "100");
    tree.set(&folders[5], "power1_input", 5.0);
    let reading = tree.replay(|t| {
        // This one wraps at a range that no file tells.
        tree.set(&folders[1], "energy1_input", (4000.0 + 300.0 * t) % 4294.967);
        tree.set(&folders[2], "energy1_input", 140.0 * t);
        tree.set(&folders[3], "energy1_input", 100.0 * t);
        tree.set(&folders[3], "energy2_input", 70.0 * t);
        tree.set(&folders[4], "energy2_input", 20.0 * t);
    });
    near(reading.power_w(), 142.8 + 300.0 + 100.0 + 20.0);
    near(reading.active_power_w(), 142.8);
    assert_eq!(reading.method(), Some("mixed"));
    assert_eq!(kinds(&reading), ["counter_reset", "load_unknown", "not_added", "not_added"]);
}

#[test]
fn an_apu_is_not_added_to_its_package_and_the_processor_s_meter_has_no_gpu() {
    let (apu, card) = ("hwmon/hwmon0", "hwmon/hwmon1");
    let tree = Tree::new(&[(PACKAGE, "package-0"), (apu, "amdgpu"), (card, "amdgpu")]);
    tree.write("hwmon/hwmon0/in1_input", "900");
    tree.set(apu, "power1_average", 25.0);
    tree.set(card, "power1_average", 100.0);
    let state = |t| tree.set(PACKAGE, "energy_uj", 25.0 * t);
    near(tree.replay(state).power_w(), 125.0);
    near(tree.sustain(state).0.power_w(), 25.0);
}

#[test]
fn a_window_grows_with_the_period_of_its_counter() {
    let tree = Tree::new(&[(PACKAGE, "package-0")]);
    for (period_s, took_s) in [(0.01, 0.5..0.6), (0.1, 2.0..5.0)] {
        let updated = |t: f64| (t / period_s + 1e-6).floor() * period_s;
        let (reading, seconds) =
            tree.sustain(|t| tree.set(PACKAGE, "energy_uj", 40.0 * updated(t)));
        assert!(took_s.contains(&seconds) && reading.is_sound(), "{seconds} {reading:?}");
        assert!((reading.power_w().unwrap() / 40.0 - 1.0).abs() < 0.05);
    }
}

#[test]
fn the_load_of_others_is_noticed() {
    let tree = Tree::new(&[(PACKAGE, "package-0")]);
    for (cores, wanted) in [(1.0, vec![]), (3.0, vec!["other_load"])] {
        let (reading, _) = tree.sustain(|t| {
            tree.busy(cores, t);
            tree.set(PACKAGE, "energy_uj", 40.0 * t);
        });
        assert_eq!(kinds(&reading), wanted);
    }
}

#[test]
fn what_is_lacking_is_named() {
    let tree = Tree::new(&[(PACKAGE, "package-0"), ("powercap/intel-rapl:1", "package-1")]);
    let lack = || Meter::processor_under(tree.0.path()).lack().map(Warning::kind);
    assert_eq!(lack(), Some("no_sensor"));
    tree.set(PACKAGE, "energy_uj", 1.0);
    tree.write("powercap/intel-rapl:1/energy_uj", "garbled");
    assert_eq!(lack(), Some("unreadable"));
}
