//! Where machines are kept, and what becomes of them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{MACHINE, Ran, Sandbox};

const PROBED: &str = include_str!("../stored/v1/probed.toml");
const PIN: &str = "matmul f32 derived: pack=3x2";

fn pinned(text: &str) -> String {
    text.replacen("cores =", &format!("directives = [\"{PIN}\"]  # Monday's sweep\ncores ="), 1)
}

#[test]
fn a_probe_keeps_the_users_fields_and_pins_despite_a_typo() {
    let written = pinned(MACHINE).replace("capacity =", "capacty =");
    let probe = |line: &str, machine: &str| {
        let sandbox = Sandbox::new();
        let path = if machine == "local" { sandbox.local_machine() } else { sandbox.path(machine) };
        fs::write(&path, &written).unwrap();
        let ran = sandbox.run(line);
        assert!(
            ran.status == Some(0) && ran.stderr.contains("did you mean `memory.capacity`"),
            "{ran:?}"
        );
        let json = sandbox.json(&format!("machine {machine}"));
        assert_eq!(json["directives"]["value"], json!([PIN]));
        assert_eq!(json["memory"]["bandwidth"], json!({"value": 20e9, "source": "declared"}));
        assert_eq!(json["memory"]["latency"]["source"], "measured");
        let text = fs::read_to_string(path).unwrap();
        assert!(
            text.contains("# Monday's sweep") && text.contains("capacty = \"8 GiB\""),
            "{text}"
        );
    };
    std::thread::scope(|scope| {
        scope.spawn(|| probe("probe", "local"));
        scope.spawn(|| probe("probe -o node.toml", "node.toml"));
    });
}

#[test]
fn a_probe_leaves_alone_a_file_that_it_cannot_keep_whole() {
    let sandbox = Sandbox::new();
    let broken = pinned(MACHINE).replace("\"]", "\"");
    fs::write(sandbox.local_machine(), &broken).unwrap();
    sandbox.fails("probe", 2, &[".toml:", "invalid TOML", "left as it is"]);
    assert_eq!(fs::read_to_string(sandbox.local_machine()).unwrap(), broken);
    for text in [&*broken, "Buy more memory.\n"] {
        sandbox.write("node.toml", text);
        sandbox.fails("probe -o node.toml --force", 2, &["node.toml:", "left as it is"]);
        assert_eq!(sandbox.read("node.toml"), text.as_bytes());
    }
}

/// What a command answers for a user who has not set `RHOCAST_HOME`.
#[cfg(target_os = "linux")]
fn by_default(sandbox: &Sandbox, line: &str) -> Value {
    let mut command = sandbox.command(&format!("{line} --json"));
    command.env_remove("RHOCAST_HOME").env_remove("XDG_DATA_HOME").env_remove("XDG_CACHE_HOME");
    let ran = Ran::from(command.env("HOME", sandbox.path("")).output().unwrap());
    // A busy host may disturb a timing, which has nothing to do with the folders.
    let said: Vec<&str> = ran.stderr.lines().filter(|said| !said.contains("; run again")).collect();
    assert_eq!((ran.status, said), (Some(0), Vec::new()), "{line}");
    serde_json::from_str(&ran.stdout).unwrap()
}

/// A user with machines where release 0.1.0 kept them.
#[cfg(target_os = "linux")]
fn upgraded() -> Sandbox {
    let sandbox = Sandbox::unprobed();
    let old = sandbox.path(".cache/rhocast/machines");
    fs::create_dir_all(&old).unwrap();
    fs::write(old.join(sandbox.local_machine().file_name().unwrap()), pinned(MACHINE)).unwrap();
    fs::write(old.join("xeon.toml"), PROBED).unwrap();
    sandbox
}

#[cfg(target_os = "linux")]
#[test]
fn the_machines_of_the_first_release_move_out_of_the_cache_and_outlive_it() {
    let sandbox = upgraded();
    assert_eq!(by_default(&sandbox, "run dot N=9 --target c")["verified"]["ok"], true);
    let cache = by_default(&sandbox, "doctor")["cache"].as_str().unwrap().to_owned();
    assert!(cache.contains("/.cache/rhocast/kernels-") && fs::read_dir(cache).unwrap().count() > 0);
    assert_eq!(sandbox.read(".cache/rhocast/machines/xeon.toml"), PROBED.as_bytes());

    fs::remove_dir_all(sandbox.path(".cache")).unwrap();
    assert_eq!(by_default(&sandbox, "machine local directives")["value"], json!([PIN]));
    assert_eq!(by_default(&sandbox, "machine xeon peak.f32")["value"], 355.2e9);
    assert_eq!(sandbox.read(".local/share/rhocast/machines/xeon.toml"), PROBED.as_bytes());
}

#[cfg(target_os = "linux")]
#[test]
fn they_stay_in_use_where_no_data_folder_can_be_made() {
    let sandbox = upgraded();
    sandbox.write(".local", "not a folder");
    assert_eq!(by_default(&sandbox, "machine local directives")["value"], json!([PIN]));
}

#[test]
fn with_an_affinity_of_one_core_the_rates_shown_are_that_cores() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.local_machine(), PROBED).unwrap();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let first = allowed.and_then(|list| list.trim().split([',', '-']).next());
    let Some((core, taskset)) = first.zip(rhocast_device::locate("taskset")) else {
        return rhocast_testkit::skip("taskset");
    };
    let confined = |line: &str| -> Value {
        let (ours, mut command) = (sandbox.command(line), Command::new(&taskset));
        command.args(["-c", core]).arg(ours.get_program()).args(ours.get_args()).arg("--json");
        command.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
    };
    let machine = confined("machine local");
    for (path, rate) in [
        ("/peak/f32", 183e9),
        ("/peak/f64", 91.49e9),
        ("/cache/L2/bandwidth", 136.8e9),
        ("/memory/bandwidth", 13.68e9),
        ("/memory/update", 11.21e9),
    ] {
        assert_eq!(machine.pointer(path).unwrap()["value"], rate, "{path}");
    }
    assert!(confined("machine")["machines"][0]["about"].as_str().unwrap().contains("183 GFLOP/s"));
    let peak = confined("explain matmul")["roofline"]["peak"].as_f64().unwrap();
    assert!((peak / 183e9 - 1.0).abs() < 1e-9, "{peak}");
    assert_eq!(fs::read_to_string(sandbox.local_machine()).unwrap(), PROBED);
}

#[test]
fn an_instruction_set_that_does_not_exist_is_refused() {
    let words = ["--set isa=banana", "avx2", "neon", "sm_90"];
    Sandbox::new().fails("predict dot --set isa=banana", 2, &words);
}
