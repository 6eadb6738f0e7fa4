//! `energy`, and the power in `run` and `predict`, on a sysfs tree that the tests build.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::sandbox::{MACHINE, Ran, Sandbox};

/// The folder of a RAPL package, which has no counter yet.
fn package(sandbox: &Sandbox) -> PathBuf {
    let zone = sandbox.path("sys/class/powercap/intel-rapl:0");
    fs::create_dir_all(&zone).unwrap();
    fs::write(zone.join("name"), "package-0\n").unwrap();
    zone
}

/// A counter of 40 W that is worked out when it is read, as the system's is. Two pipes take turns, so
/// that a reader never gets two answers.
pub fn live_counter(sandbox: &Sandbox) {
    let (zone, start) = (package(sandbox), Instant::now());
    assert!(Command::new("mkfifo").args(["0", "1"]).current_dir(&zone).status().unwrap().success());
    symlink("0", zone.join("energy_uj")).unwrap();
    thread::spawn(move || {
        [["0", "1"], ["1", "0"]].iter().cycle().try_for_each(|[pipe, next]| {
            let mut reader = fs::File::options().write(true).open(zone.join(pipe))?;
            symlink(next, zone.join("next"))?;
            fs::rename(zone.join("next"), zone.join("energy_uj"))?;
            writeln!(reader, "{}", 40 * start.elapsed().as_micros())
        })
    });
}

fn shell(sandbox: &Sandbox, script: &str) -> (Ran, Value) {
    let ran: Ran = sandbox.command("energy --json -- sh -c").arg(script).output().unwrap().into();
    let json = serde_json::from_str(&ran.stdout).unwrap();
    (ran, json)
}

#[test]
fn a_command_keeps_its_status_and_its_words_with_no_sensor_too() {
    let sandbox = Sandbox::unprobed();
    let (ran, json) = shell(&sandbox, "echo spoken; exit 7");
    assert!(ran.status == Some(7) && ran.stderr.contains("spoken"), "{ran:?}");
    for unknown in ["power_w", "active_power_w", "energy_j", "method"] {
        assert_eq!(json.get(unknown), Some(&Value::Null));
    }
    assert_eq!(shell(&sandbox, "kill -9 $$").0.status, Some(137));
    assert!(sandbox.text("energy -- echo ->x --json").starts_with("->x --json\n"));
    sandbox.fails("energy -- ./absent", 2, &["cannot run `./absent`"]);
    sandbox.fails("energy", 2, &["COMMAND"]);
}

#[test]
fn a_command_s_energy_is_what_the_counter_gained() {
    let sandbox = Sandbox::unprobed();
    let start = Instant::now();
    live_counter(&sandbox);
    let (_, json) = shell(&sandbox, "sleep 0.3");
    let possible = 40.0 * 0.3..40.0 * start.elapsed().as_secs_f64();
    assert!(possible.contains(&json["energy_j"].as_f64().unwrap()), "{json}");
    assert_eq!(json["method"], "counter");
}

/// Makes a card's sensor fail with `ERROR` while the file `asleep` exists, as amdgpu's does.
const SUSPENDER: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>
int open64(const char *path, int flags, int mode) {
  if (strstr(path, "power1_") && !access("asleep", F_OK)) return errno = ERROR, -1;
  return ((int (*)(const char *, int, int))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}"#;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_card_that_is_suspended_at_the_start_is_measured_once_it_wakes() {
    for error in ["EPERM", "EBUSY"] {
        let sandbox = Sandbox::unprobed();
        let card = "sys/class/hwmon/hwmon0";
        fs::create_dir_all(sandbox.path(card)).unwrap();
        for (file, text) in
            [("name", "amdgpu"), ("power1_input", "200000000"), ("../../../../s.c", SUSPENDER)]
        {
            sandbox.write(&format!("{card}/{file}"), text);
        }
        let flags = ["-shared", "-fPIC", "s.c", "-o", "s.so", &format!("-DERROR={error}")];
        assert!(
            Command::new("cc")
                .args(flags)
                .current_dir(sandbox.path(""))
                .status()
                .unwrap()
                .success()
        );
        let library = sandbox.path("s.so").display().to_string();
        let sandbox = sandbox.with("LD_PRELOAD", library);
        sandbox.write("asleep", "");
        let (_, asleep) = shell(&sandbox, "true");
        let is_named = |json: &Value| json["warning_kinds"].to_string().contains("suspended");
        assert!(asleep["power_w"].is_null() && is_named(&asleep), "{asleep}");
        let (_, woken) = shell(&sandbox, "rm asleep; sleep 0.2");
        assert!((1.0..200.0).contains(&woken["power_w"].as_f64().unwrap()), "{woken}");
        assert!(is_named(&woken), "{woken}");
    }
}

#[test]
fn a_counter_that_is_for_root_says_how_to_get_at_it() {
    let sandbox = Sandbox::unprobed();
    let counter = package(&sandbox).join("energy_uj");
    fs::write(&counter, "1").unwrap();
    fs::set_permissions(&counter, fs::Permissions::from_mode(0o200)).unwrap();
    let mut command = sandbox.command("energy -- true");
    if counter.metadata().unwrap().uid() == 0 {
        fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        command.uid(65534);
    }
    let Ok(output) = command.output() else { return rhocast_testkit::skip("a user besides root") };
    let ran = Ran::from(output);
    assert!(ran.stdout.contains("unknown") && ran.stderr.contains("chmod a+r"), "{ran:?}");
}

#[test]
fn a_log_reads_as_windows_saves_it() {
    let sandbox = Sandbox::unprobed();
    let log = "\u{feff}timestamp, power.draw [W]\r\n2026/01/31 10:00:00.000, 100.00 W\r\n\
               2026/01/31 10:00:02.000, 200.00 W\r\n";
    sandbox.write("smi.csv", log.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let json = sandbox.json("energy --log smi.csv");
    assert_eq!([&json["power_w"], &json["energy_j"]], [150.0, 300.0]);
    assert_eq!(json["warning_kinds"], json!(["few_samples", "load_unknown"]));
    assert!(sandbox.text("energy --log smi.csv").starts_with("150 W on average, 300 J in 2.00 s"));
    sandbox.write("smi.csv", "timestamp, index\n10:00:00, 0\n");
    sandbox.fails("energy --log smi.csv", 2, &["smi.csv", "power.draw"]);
}

#[test]
fn a_measured_power_serves_its_own_realization_and_no_other() {
    let sandbox = Sandbox::new();
    assert!(sandbox.text("run dot N=64").contains("no power sensor"));
    let terms = "[energy]\nidle = 9\nvector_op = 0\nscalar_op = 0\nL1 = 0\nL2 = 0\nmemory = 0\n";
    fs::write(sandbox.local_machine(), format!("{MACHINE}{terms}")).unwrap();
    live_counter(&sandbox);
    let predicted = |words: &str| {
        let json = &sandbox.json(&format!("predict dot {words}"))["predicted"];
        (json["power_w"].as_f64().unwrap(), json["power_source"].as_str().unwrap().to_owned())
    };
    let measured = &sandbox.json("run dot N=64")["measured"];
    let [watts, joules, seconds] =
        ["power_w", "energy_j", "time_s"].map(|k| measured[k].as_f64().unwrap());
    assert!((20.0..80.0).contains(&watts) && (joules / watts / seconds - 1.0).abs() < 1e-9);

    let (kept, source) = predicted("N=64");
    assert!((kept / watts - 1.0).abs() < 1e-3 && source == "measured", "{kept} {source}");
    for other in ["N=65", "N=64 --dtype f64", "N=64 --realization scalar", "N=64 --set clock=1GHz"]
    {
        assert_eq!(predicted(other), (9.0, "modelled".into()), "{other}");
    }
    assert_eq!(predicted("N=65 --set power=5W"), (5.0, "declared".into()));
    assert_eq!(sandbox.json("machine local power")["measured_power"][0]["kernel"], "dot N=64");
    assert!(fs::read_to_string(sandbox.local_machine()).unwrap().starts_with(MACHINE));
}
