//! Code with and without each unit, as real compilers, disassemblers and profilers write it.

mod cpus;
mod damage;
mod fit;
mod gpus;
mod listings;
mod nvidia;
mod profiles;
mod rocprof;

use std::fs;
use std::path::Path;
use std::process::Command;

use rhocast_reach::{Counts, Error, Kind, Options, Report, Unit, Units};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reach/samples");

fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(SAMPLES).join(name)).unwrap()
}

fn try_read(bytes: impl AsRef<[u8]>) -> Result<Report, Error> {
    rhocast_reach::read(bytes.as_ref(), &Options::default())
}

#[track_caller]
fn read(bytes: impl AsRef<[u8]>) -> Report {
    try_read(bytes).unwrap()
}

#[track_caller]
fn read_for(isa: &str, bytes: &[u8]) -> Report {
    rhocast_reach::read(bytes, &Options { isa: Some(isa.into()), ..Options::default() }).unwrap()
}

/// Such as `vector fma`, with a `?` after a unit that is unknown.
fn reached(units: &Units) -> String {
    let word = |unit: Unit| match units[unit].reached {
        Some(reached) => reached.then(|| unit.name().to_owned()),
        None => Some(format!("{}?", unit.name())),
    };
    Unit::ALL.into_iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

/// Each function as `name: units`, in the order of the alphabet.
fn functions(report: &Report) -> Vec<String> {
    let lines = report.functions.iter().map(|f| format!("{}: {}", f.name, reached(&f.units)));
    let mut lines: Vec<String> = lines.map(|line| line.trim_end().into()).collect();
    lines.sort();
    lines
}

fn kinds(counts: &Option<Counts>) -> [u64; 7] {
    Kind::ALL.map(|kind| counts.as_ref().unwrap().of(kind))
}

/// Whether all of these programs are there. If not, the test is skipped.
#[track_caller]
fn has(programs: &[&str]) -> bool {
    let missing = programs.iter().find(|program| rhocast_device::locate(program).is_none());
    missing.inspect(|program| rhocast_testkit::skip(program)).is_none()
}

/// What a shell script prints, in a folder that holds these files.
#[track_caller]
fn shell(files: &[(&str, &[u8])], script: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let ran = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(ran.status.success(), "{script}\n{}", String::from_utf8_lossy(&ran.stderr));
    ran.stdout
}

/// A program for the host whose data holds `payload` in this section.
fn host_with(payload: &[u8], section: &str) -> Vec<u8> {
    let source = format!(
        "__asm__(\".section {section},\\\"a\\\"\\n.byte 1, 2, 3\\n.incbin \\\"payload\\\"\\n.text\");\n\
         int main(void) {{ return 0; }}"
    );
    shell(&[("payload", payload), ("k.c", source.as_bytes())], "gcc k.c -o k; cat k")
}
