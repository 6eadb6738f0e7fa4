//! Damaged files give an answer or an error. `RHOCAST_FUZZ_SECONDS` goes on with new seeds.

use std::time::{Duration, Instant};

use fastrand::Rng;
use rhocast_reach::{Options, Unit};

use crate::cpus::has_gcc_for_x86;
use crate::{host_with, listings, profiles, sample, shell, try_read};

const SEEDS: u64 = 600;

/// Files whose code is decoded here. The others name chips that no test machine has, so that their
/// containers are read and no disassembler is started.
fn originals() -> Vec<Vec<u8>> {
    let mut files = Vec::from(["lz4.fatbin", "zstd.fatbin"].map(sample));
    let others = ["plain.bundle", "zstd.bundle", "pvc.zebin", "pvc.patchtokens"].map(sample);
    files.extend(others.map(|other| [sample("zstd.fatbin"), other].concat()));
    if has_gcc_for_x86() {
        let build =
            |then| shell(&[("k.c", &sample("loops.c"))], &format!("gcc -O2 -c k.c; {then}"));
        files.extend(["cat k.o", "ar rc k.a k.o; cat k.a", "objdump -dr k.o"].map(build));
        files.push(host_with(&sample("lz4.fatbin"), ".nv_fatbin"));
    }
    files.push(listings::EXCERPTS.map(|(text, _)| text).join("\n").into());
    let metrics = [
        ["sm__inst_executed_pipe_tensor.sum", "inst", "1,024"],
        ["Duration", "ms", "1.5"],
        ["FMA", "%", "3"],
    ];
    files.extend(profiles::layouts(&[("_Z1kPf", &metrics)]).into_iter().map(String::into_bytes));
    let counters = [("SQ_INSTS_MFMA", 64.0), ("SQ_INSTS_VALU", 99.0)];
    files.extend(crate::rocprof::layouts(&counters).map(String::into_bytes));
    files
}

fn damaged(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let words: [&[u8]; 12] = [
        b"\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\0\0\0\0",
        b"\xff\xff\xff\x7f",
        "é".as_bytes(),
        b")x(",
        b"\n",
        b"\"",
        b":",
        b",",
        b"e308",
        b"  ",
        b"\t",
    ];
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..6) {
        // Headers lie near the ends.
        let near = rng.usize(..bytes.len().min(400));
        let at = [near, bytes.len() - 1 - near, rng.usize(..bytes.len())][rng.usize(..3)];
        let word = words[rng.usize(..words.len())];
        match rng.u8(..10) {
            0 => bytes.truncate(at + 1),
            1 => drop(bytes.splice(at..at, word.iter().copied())),
            2..6 => bytes[at..].iter_mut().zip(word).for_each(|(byte, new)| *byte = *new),
            _ => bytes[at] = rng.u8(..),
        }
    }
    bytes
}

#[test]
fn no_damage_makes_a_panic_or_a_degree_out_of_range() {
    let seconds = std::env::var("RHOCAST_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (files, end) = (originals(), Instant::now() + Duration::from_secs(seconds));
    let options = Options { isa: Some("sm_80".into()), ..Options::default() };
    let (mut answers, mut errors) = (0, 0);
    for seed in (0..).take_while(|seed| *seed < SEEDS || Instant::now() < end) {
        let bytes = damaged(&mut Rng::with_seed(seed), &files[seed as usize % files.len()]);
        let outcome = std::panic::catch_unwind(|| rhocast_reach::read(&bytes, &options));
        let Ok(report) = outcome.unwrap_or_else(|_| panic!("seed {seed}")) else {
            errors += 1;
            continue;
        };
        answers += 1;
        let units = report.functions.iter().map(|function| &function.units).chain([&report.units]);
        for finding in units.flat_map(|units| Unit::ALL.map(|unit| &units[unit])) {
            assert!(
                finding.degree.is_none_or(|degree| (0.0..=1.0).contains(&degree)),
                "seed {seed}"
            );
            assert_eq!(finding.reached.is_some(), finding.evidence.is_some(), "seed {seed}");
        }
    }
    println!("{answers} answers and {errors} errors");
    assert!(answers > SEEDS / 10 && errors > SEEDS / 10);
}

#[test]
fn a_binary_that_is_cut_short_is_refused() {
    let names = ["lz4.fatbin", "plain.bundle", "zstd.bundle", "pvc.zebin", "pvc.patchtokens"];
    for (name, file) in names.map(|name| (name, sample(name))) {
        for length in [30, 100, file.len() / 2, file.len() - 9] {
            let message = try_read(&file[..length]).unwrap_err().to_string();
            assert!(message.contains("damaged or cut short"), "{name} at {length}: {message}");
        }
    }
}

#[test]
fn sizes_and_depths_past_the_limits_are_refused_at_once() {
    let mut huge = sample("zstd.bundle");
    huge.splice(
        4..16,
        [&b"\x03\0\x01\0"[..], &1000u64.to_le_bytes(), &(1u64 << 50).to_le_bytes()].concat(),
    );
    assert!(try_read(huge).unwrap_err().to_string().contains("over 4 GiB"));

    let wrap = |inner: Vec<u8>, _| {
        let header = format!("!<arch>\n{:48}{:<10}`\n", "inner/", inner.len());
        [header.into_bytes(), inner].concat()
    };
    let deep = (0..20).fold(sample("lz4.fatbin"), wrap);
    assert!(try_read(deep).unwrap_err().to_string().contains("nested more than"));
}
