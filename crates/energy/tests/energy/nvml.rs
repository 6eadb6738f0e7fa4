//! NVML, and the traps of a GPU's sensors.

use std::fs;
use std::process::Command;

use rhocast_energy::{Meter, Method, Reading, Warning};
use tempfile::TempDir;

use crate::{kinds, near};

/// Joules, watts and per cent of use. A negative one is not supported.
type State = (f64, f64, u32);

struct Driver(TempDir);

impl Driver {
    fn build(flags: &[&str]) -> Option<Driver> {
        let folder = tempfile::tempdir().unwrap();
        let built = Command::new("cc")
            .args(["-shared", "-fPIC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/energy/nvml.c")])
            .arg(format!("-DFOLDER={:?}", folder.path()))
            .args(flags)
            .arg("-o")
            .arg(folder.path().join("nvml.so"))
            .status();
        let Ok(status) = built else {
            rhocast_testkit::skip("cc");
            return None;
        };
        assert!(status.success());
        Some(Driver(folder))
    }

    /// Each has a limit of 400 W.
    fn set(&self, gpus: &[State]) {
        for (index, (joules, watts, percent)) in gpus.iter().enumerate() {
            let line = format!("{:.0} {:.0} {percent} 400000", joules * 1e3, watts * 1e3);
            fs::write(self.0.path().join(index.to_string()), line).unwrap();
        }
    }

    fn meter(&self) -> Meter {
        Meter::under(self.0.path(), Some(self.0.path().join("nvml.so").as_os_str()))
    }

    /// Polls each 20 ms. `state` gets the time of the sensor's last update, of ten in a second.
    fn replay<const N: usize>(&self, seconds: f64, state: impl Fn(f64) -> [State; N]) -> Reading {
        self.set(&state(0.0));
        let mut meter = self.meter();
        for poll in 0..=(seconds * 50.0).round() as u32 {
            if poll % 5 == 0 {
                self.set(&state(f64::from(poll / 5) / 10.0));
            }
            meter.poll(|| f64::from(poll) / 50.0);
        }
        meter.reading()
    }
}

#[test]
fn the_traps_of_a_counter_are_caught() {
    let Some(driver) = Driver::build(&[]) else { return };
    let sound = driver.replay(3.0, |t| [(5e6 + 143.3 * t, 142.0, 100)]);
    near(sound.energy_j(), 429.9);
    near(sound.active_power_w(), 143.3);
    assert_eq!((sound.method(), kinds(&sound)), (Some("counter"), vec![]));

    // One update, with all that had built up before, falls into a window of 0.1 s.
    let short = driver.replay(0.1, |t| [(1114.0 * t, 143.3, 100)]);
    near(short.power_w(), 143.3);
    assert_eq!(
        (short.method(), kinds(&short)),
        (Some("polled"), vec!["above_limit", "window_too_short"])
    );
    let refused = &short.doubts[0].warning;
    assert!(matches!(refused, Warning::AboveLimit { method: Method::Counter, .. }));
    assert!(refused.to_string().contains("1114 W"), "{refused}");

    let plausible = driver.replay(1.0, |t| [(200.0 * t, 143.3, 100)]);
    near(plausible.power_w(), 143.3);
    assert_eq!(kinds(&plausible), ["window_too_short"]);

    for (dies_at, kind) in [(0.0, "dead_counter"), (3.0, "counter_too_low")] {
        let dead = driver.replay(9.0, |t| [(142.8 * t.min(dies_at), 142.8, 100)]);
        near(dead.energy_j(), 9.0 * 142.8);
        assert_eq!((dead.method(), kinds(&dead)), (Some("polled"), vec![kind]));
    }

    let apart = driver.replay(3.0, |t| [(180.0 * t, 140.0, 100)]);
    assert_eq!((kinds(&apart), apart.is_sound()), (vec!["methods_disagree"], false));

    let impossible = driver.replay(3.0, |t| [(900.0 * t, 600.0, 100)]);
    assert_eq!((impossible.power_w(), impossible.energy_j()), (None, None));
    assert_eq!(kinds(&impossible), ["above_limit"; 2]);
}

#[test]
fn only_the_ends_of_a_window_disturb_the_counter() {
    let Some(driver) = Driver::build(&[]) else { return };
    near(driver.replay(3.0, |t| [(300.0 * t, 295.0, 100)]).energy_j(), 900.0);
    assert_eq!(fs::read_to_string(driver.0.path().join("disturbed")).unwrap(), "ee");
}

#[test]
fn a_power_that_is_the_mean_of_the_last_second_neither_lowers_nor_doubts_a_figure() {
    let Some(driver) = Driver::build(&[]) else { return };
    let joules = |t: f64| 50.0 * t + 300.0 * (t - 1.0).max(0.0);
    let state = |t| [(100.0 + joules(t), joules(t) - joules(t - 1.0), u32::from(t > 1.0) * 100)];
    let reading = driver.replay(4.0, state);
    near(reading.energy_j(), 1100.0);
    near(reading.active_power_w(), 350.0);
    assert_eq!(kinds(&reading), ["partly_idle"]);
}

#[test]
fn load_is_told_from_idling_and_from_a_fallback_to_the_host() {
    let Some(driver) = Driver::build(&[]) else { return };
    let host = driver.replay(3.0, |t| [(55.0 * t, 55.0, 0)]);
    assert_eq!((host.active_power_w(), kinds(&host)), (None, vec!["device_idle"]));

    let late = |t: f64| match t > 3.0 {
        true => (150.0 + 250.0 * (t - 3.0), 250.0, 98),
        false => (50.0 * t, 50.0, 2),
    };
    let both = driver.replay(6.0, |t| [late(t), (60.0 * t, 60.0, 0)]);
    near(both.power_w(), 150.0 + 60.0);
    assert!((both.active_power_w().unwrap() / 250.0 - 1.0).abs() < 0.05);
    assert_eq!(kinds(&both), ["partly_idle", "device_idle"]);
    assert_eq!(both.doubts[1].domains, ["nvidia 1"]);
}

#[test]
fn an_old_driver_is_polled_and_a_failing_one_is_named() {
    let Some(driver) = Driver::build(&["-DOLD"]) else { return };
    let old = driver.replay(3.0, |_| [(-1.0, 131.69, 100)]);
    near(old.energy_j(), 3.0 * 131.69);
    assert_eq!((old.method(), kinds(&old)), (Some("polled"), vec![]));

    // The limit is known, and is not passed off as the power.
    let mute = driver.replay(0.1, |_| [(-1.0, -1.0, 100)]);
    assert_eq!((mute.power_w(), kinds(&mute)), (None, vec!["unreadable"]));
    for (status, kind) in [("4", "no_permission"), ("9", "unreadable")] {
        fs::write(driver.0.path().join("init"), status).unwrap();
        assert_eq!(driver.meter().lack().map(Warning::kind), Some(kind));
    }
}
