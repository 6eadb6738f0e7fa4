//! Machine files, ψ and `--set`, on a file that a probe wrote in version 1 of the format.

use rhocast_machine::{Cache, Key, MAX_CACHES, Machine, PortKind, Source};
use rhocast_testkit::fuzz::fuzz;
use serde_json::json;

const STORED: &str = include_str!("zen3-v1.toml");

const BY_HAND: &str = r#"version = 1
cores = 4
clock = "3 GHz"
vector = { width = 16, registers = 32 }
fma = { latency = 4, ports = 4 }
memory = { page = "16KiB", bandwidth = "60 GB/s" }
[cache.L1]
size = "128 KiB"  # größe
ways = 8
line = 0x40
"#;

fn stored() -> Machine {
    Machine::from_toml(STORED, "zen3.toml").unwrap()
}

fn with(settings: &[&str]) -> Machine {
    let mut machine = stored();
    settings.iter().for_each(|setting| machine.set(setting).unwrap());
    machine
}

#[test]
fn a_stored_file_still_opens_and_is_written_back_unchanged() {
    let mut machine = stored();
    let shape = machine.shape();
    assert_eq!(
        (shape.cores, shape.vector_bytes, shape.fma_latency, shape.fma_ports),
        (2, 32, 4, 2)
    );
    assert_eq!(shape.caches[2], Cache { size: 32 << 20, ways: 16, line: 64, shared_by: 2 });
    machine.name = "a \"name\"\\\n".into();
    assert_eq!(Machine::from_toml(&machine.to_toml(), "again").unwrap(), machine);
}

#[test]
fn a_file_reads_the_same_however_an_editor_saved_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("laptop.toml");
    let utf16 = format!("\u{feff}{BY_HAND}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = BY_HAND.chars().map(|c| c as u8).collect();
    let texts = [
        format!("\u{feff}{}", BY_HAND.replace('\n', "\r\n")),
        BY_HAND.replace('\n', "\r"),
        BY_HAND.replace(" = ", "\t=\t").trim_end().to_owned(),
        BY_HAND.replace("L1", "l1").replace("cores", "Cores"),
    ];
    let clean = Machine::from_toml(BY_HAND, "laptop.toml").unwrap();
    assert_eq!(
        (clean.name.as_str(), clean.get(Key::Cores).unwrap().source),
        ("laptop", Source::Declared)
    );
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(Machine::load(&path).unwrap(), clean);
    }
}

#[test]
fn a_damaged_file_is_refused_with_its_line() {
    let deep = format!("cores = {}", "[".repeat(100_000));
    for (from, to, message) in [
        ("version = 1", "version = 2", "m:1: version 2 is newer"),
        ("version = 1", "", "m: this is not a machine file"),
        ("cores = 4", "", "m: cores must be known"),
        ("cores = 4", "cores = 0", "m:2: cores must be from 1 to 4096, not 0"),
        ("cores = 4", "cores = -4", "m:2: cores: `-4` is negative"),
        ("cores = 4", "cores = true", "m:2: cores cannot be a boolean"),
        ("cores = 4", "cores = [4]", "m:2: a name in a list"),
        ("cores = 4", "cores = { valeu = 4 }", "m:2: cores has a value, a source and a note"),
        ("cores = 4", "cores = { value = 4, source = 'guess' }", "m:2: `guess` is not one of"),
        ("cores = 4", "cores = 4\nCORES = 5", "cores is given twice"),
        ("cores = 4", &deep, "m:2: invalid TOML"),
        ("\"3 GHz\"", "nan", "m:3: clock: `nan` is not a value such as 3.2GHz"),
        ("\"3 GHz\"", "1e999", "m:3: clock must be from"),
        ("width = 16", "width = 24", "m:4: vector.width must be a power of two"),
        (
            "ways",
            "wyas",
            "m:9: a machine has no field `cache.L1.wyas`; did you mean `cache.L1.ways`?",
        ),
        ("\"128 KiB\"", "32", "m:8: cache.L1.size is less than one line"),
        ("0x40", "64\n[cache.L3]\nsize = 4096", "m:12: cache.L3.size needs cache.L2.size"),
    ] {
        let error = Machine::from_toml(&BY_HAND.replace(from, to), "m").unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_file_cut_anywhere_is_a_machine_or_an_error() {
    let cuts = (0..STORED.len()).step_by(7).filter_map(|end| STORED.get(..end));
    let opened: Vec<_> = cuts.filter_map(|text| Machine::from_toml(text, "cut").ok()).collect();
    assert!(opened.iter().all(|machine| machine.shape() == stored().shape()));
}

#[test]
fn psi_selects_a_field_or_a_group() {
    let machine = stored();
    let select = |path| serde_json::to_value(machine.psi(path).unwrap()).unwrap();
    assert_eq!(select("cache.l1.line"), json!({"value": 64, "source": "queried"}));
    assert_eq!(select("power"), json!({"value": null, "source": null}));
    assert_eq!(select("cache")["L2"]["size"]["value"], 512 << 10);
    assert_eq!(select("")["memory"], select("memory"));
    assert_eq!(machine.psi("").unwrap().fields().len(), machine.fields().count());
    for (path, message) in
        [("bandwidth", "bandwidth`?"), ("cache.L4", "last cache is L3"), ("é", "no field")]
    {
        assert!(machine.psi(path).unwrap_err().to_string().contains(message), "{path}");
    }
}

#[test]
fn proportional_rates_follow_a_setting_unless_they_were_set() {
    let ratio =
        |machine: &Machine, key| machine.number(key).unwrap() / stored().number(key).unwrap();
    let faster = with(&["memory.core_update=1GB/s", "memory.bandwidth = 2TB/s"]);
    assert_eq!(faster.number(Key::Bandwidth), Some(2e12));
    assert_eq!(faster.number(Key::CoreUpdate), Some(1e9));
    assert!(
        (ratio(&faster, Key::CoreBandwidth) / ratio(&faster, Key::Bandwidth) - 1.0).abs() < 1e-3
    );
    assert_eq!(faster.get(Key::CoreBandwidth).unwrap().source, Source::Declared);

    let wider = with(&["cores=8"]);
    assert!((ratio(&wider, Key::PeakF32) - 4.0).abs() < 1e-2);
    assert_eq!([Key::CorePeakF32, Key::Bandwidth].map(|key| ratio(&wider, key)), [1.0, 1.0]);
}

#[test]
fn more_cores_share_the_one_last_cache() {
    let sharers =
        |settings| with(settings).shape().caches.iter().map(|c| c.shared_by).collect::<Vec<_>>();
    assert_eq!(sharers(&["cores=64"]), [1, 1, 64]);
    assert_eq!(sharers(&["cache.L3.shared_by=8", "cores=64"]), [1, 1, 8]);
    assert_eq!(sharers(&["cache.L3.size=unknown", "cores=64"]), [1, 1]);
}

#[test]
fn on_fewer_cores_the_rates_of_all_are_those_of_so_many() {
    let mut machine = with(&["cores=9", "peak.f32=369.45GFLOP/s", "peak.core_f32=82.1GFLOP/s"]);
    // Each of nine cores takes twice as long as one alone, so each of five takes half as long
    // again.
    machine.allow_cores(5).unwrap();
    assert_eq!(
        [Key::PeakF32, Key::Bandwidth].map(|key| machine.number(key)),
        [273.7e9, 31.92e9].map(Some)
    );
    machine.allow_cores(1).unwrap();
    for key in Key::all(3).filter(|key| !key.of_one_core().is_empty()) {
        assert_eq!(machine.number(key), machine.number(key.of_one_core()[0]), "{key:?}");
    }
}

#[test]
fn a_setting_takes_only_words_that_mean_something_and_a_stored_file_takes_any() {
    for (setting, known) in [
        ("isa=banana", "avx512"),
        ("isa=", "neon"),
        ("isa=sm_", "sm_90"),
        ("isa=sm_9x", "sm_90"),
        ("isa=gfxbad", "gfx90a"),
        ("units=vector,tensor", "matrix"),
        ("gpu.features=shuffle,cp.asinc", "cp.async"),
    ] {
        let error = stored().set(setting).unwrap_err().to_string();
        assert!(error.contains("cannot be") && error.contains(known), "{error}");
    }
    for name in Machine::builtin_names() {
        let mut machine = Machine::builtin(name).unwrap().clone();
        for key in [Key::Isa, Key::Units, Key::GpuFeatures] {
            let value = machine.get(key).unwrap().value.clone();
            machine.set(&format!("{}={}", key.path(), key.format(&value).to_uppercase())).unwrap();
            assert_eq!(machine.get(key).unwrap().value, value);
        }
    }
    assert!(Machine::from_toml(&STORED.replace("avx2", "zen3"), "m").is_ok());
}

#[test]
fn a_file_grows_and_changes_around_what_a_person_wrote() {
    let written = BY_HAND
        .replace("memory =", "# two channels\nMemory =")
        .replace("GB/s\" }", "GB/s\" }  # by STREAM\nthreads.fork = 1e-6  # a guess")
        .replace("cores = 4", "cores = 4\nlimits = [\n  \"a\",  # seen twice\n]");
    let mut machine = stored();
    let limits = Machine::from_toml(&written, "m").unwrap().get(Key::Limits).cloned();
    machine.put(Key::Limits, limits.map(|limits| limits.with_entries(["b".into()]))).unwrap();
    let text = machine.to_toml_from(&written);
    assert_eq!(Machine::from_toml(&text, "local").unwrap(), machine);
    for comment in ["two channels", "by STREAM", "a guess", "seen twice", "größe"] {
        assert_eq!(text.matches(&format!("# {comment}\n")).count(), 1, "{text}");
    }
    assert!(text.starts_with("version = 1\n"), "{text}");
}

#[test]
fn levels_of_cache_come_and_go() {
    assert_eq!(with(&["cache.L3.size=unknown"]).levels(), 2);
    let added = with(&["cache.L4.size=128MiB"]).shape().caches[3];
    assert_eq!(added, Cache { size: 128 << 20, ways: 16, line: 64, shared_by: 2 });
    assert_eq!(with(&["cache.L1.size=256"]).shape().caches[0].ways, 4);
    assert_eq!(
        with(&["memory.capacity=80GB", "memory.reservation=25%"]).usable_memory(),
        Some(60_000_000_000)
    );
}

#[test]
fn a_refused_setting_changes_nothing() {
    let mut machine = stored();
    for setting in
        ["cores", "=", "cache=1", "cores=unknown", "cache.L2.size=unknown", "cache.L1.size=32"]
    {
        assert!(machine.set(setting).is_err(), "{setting}");
    }
    for key in Key::all(MAX_CACHES).filter(|key| key.unit().is_some()) {
        for value in ["", "-1", "1e30", "inf", "nan", "x"] {
            assert!(machine.set(&format!("{}={value}", key.path())).is_err(), "{key:?}={value}");
        }
    }
    assert_eq!(machine, stored());
}

#[test]
fn measured_powers_are_kept_by_their_keys() {
    let key = |dtype: &str| rhocast_machine::PowerKey {
        kernel: "a \"b\"\n[[measured_power]]".into(),
        dtype: dtype.into(),
        ..Default::default()
    };
    let (mut machine, mut text) = (Machine::from_toml(BY_HAND, "m").unwrap(), BY_HAND.to_owned());
    for (dtype, watts) in [("f32", 1.0), ("f16", 195.3), ("f32", 143.3)] {
        machine.keep_power(key(dtype), watts);
        text = machine.to_toml_from(&text);
    }
    assert!(text.starts_with(BY_HAND) && machine.measured_powers().len() == 2, "{text}");
    assert_eq!(Machine::from_toml(&machine.to_toml(), "m").unwrap(), machine);
    let again = Machine::from_toml(&text, "m").unwrap();
    let found = ["f32", "f16", "f64"].map(|dtype| again.measured_power(&key(dtype)));
    assert_eq!(found, [Some(143.3), Some(195.3), None]);
    let error = Machine::from_toml(&text.replace("195.3 W", "0 W"), "m").unwrap_err().to_string();
    assert!(error.contains("m:18: power must be from"), "{error}");
}

#[test]
fn every_builtin_machine_is_a_gpu_whose_values_have_sources() {
    for name in Machine::builtin_names() {
        let machine = Machine::builtin(&name.to_uppercase()).unwrap();
        assert_eq!(Machine::from_toml(&machine.to_toml(), "again").as_ref(), Ok(machine));
        let known = || machine.fields().filter_map(|(_, field)| field);
        assert!(known().all(|f| matches!(f.source, Source::Published | Source::Fitted)), "{name}");
        assert!(known().filter(|f| f.source == Source::Fitted).count() <= 16, "{name}");
        // Its fit is marked with the fields that it has, so that an edit of a copy shows.
        let mut marked = machine.clone();
        marked.mark_fit();
        assert_eq!((&marked, machine.fit_error()), (machine, machine.number(Key::LibraryError)));
        // The peak follows from the shape, which checks the cores, the lanes and the clock.
        let (gpu, number) = (machine.gpu().unwrap(), |key| machine.number(key).unwrap());
        let peak = (2 * gpu.cores * gpu.lanes) as f64 * number(Key::FmaPorts) * number(Key::Clock);
        assert!((peak / number(Key::PeakF32) - 1.0).abs() < 0.01, "{name}");
    }
}

#[test]
fn a_machine_lists_the_fields_of_its_kind() {
    let lists = |machine: &Machine, key| machine.fields().any(|(listed, _)| listed == key);
    let (cpu, gpu) = (stored(), Machine::builtin("mi210").unwrap());
    assert!(lists(&cpu, Key::Mispredict) && !lists(gpu, Key::Mispredict));
    assert!(lists(gpu, Key::LaunchGraph) && !lists(&cpu, Key::LaunchGraph));
}

#[test]
fn a_reservation_belongs_to_its_realization_and_precision() {
    let mut a100 = Machine::builtin("a100").unwrap().clone();
    let pairs = [("triton", "f32"), ("triton", "f16"), ("derived", "f16")];
    let of = |machine: &Machine| pairs.map(|(name, dtype)| machine.reservation(name, dtype));
    assert_eq!(of(&a100), [Some(0.25), Some(0.5), None]);
    a100.set("memory.reservation=10%").unwrap();
    assert_eq!(of(&a100), [Some(0.1); 3]);
}

#[test]
fn a_mutant_of_a_file_or_a_setting_is_refused_or_can_be_saved_and_read() {
    let survives = |machine: Machine| {
        let again = Machine::from_toml(&machine.to_toml(), "again.toml").unwrap();
        assert_eq!((again.shape(), again.gpu()), (machine.shape(), machine.gpu()));
    };
    let units = "KiB TB/s GHz ns W e 0x";
    let files = [STORED.into(), BY_HAND.into(), Machine::builtin("h100").unwrap().to_toml()];
    fuzz(&files, units, 1000, |_, text| _ = Machine::from_toml(text, "m.toml").map(survives));
    let settings =
        ["cache.L1.size=32KiB", "memory.bandwidth=2.5 TB/s", "cores=8", "units=fma,vector"];
    let stored = stored();
    fuzz(&settings, units, 1000, |_, setting| {
        let mut machine = stored.clone();
        _ = machine.set(setting).map(|()| survives(machine));
    });
}

#[test]
fn a_retired_field_opens_in_a_file_and_is_refused_as_a_setting() {
    for path in ["core.loop_rounding", "core.chain_overlap", "cache.L2.Overlap"] {
        let file = BY_HAND.replace("[cache.L1]", &format!("{path} = 1\n[cache.L1]"));
        assert_eq!(Machine::from_toml(&file, "m"), Machine::from_toml(BY_HAND, "m"));
        let message = stored().set(&format!("{path}=1")).unwrap_err().to_string();
        assert!(message.contains("no longer") && message.contains(path), "{message}");
    }
    let misspelt = Machine::from_toml(&format!("core.loop_round = 1\n{BY_HAND}"), "m");
    assert!(misspelt.unwrap_err().to_string().contains("core.loop_round"));
}

#[test]
fn sets_of_ports_are_a_kind_and_digits() {
    let machine = with(&["core.ports=FMA:01, add:32"]);
    let sets = machine.port_sets();
    assert_eq!([sets.0[PortKind::Fma as usize], sets.0[PortKind::Add as usize]], [0b11, 0b1100]);
    assert_eq!(Machine::from_toml(&machine.to_toml(), "m").unwrap().port_sets(), sets);
    for wrong in ["fma", "fma:", "fma:0x", "sum:01"] {
        let message = stored().set(&format!("core.ports={wrong}")).unwrap_err().to_string();
        assert!(message.contains(&format!("`{wrong}`")) && message.contains("fma:01"), "{message}");
    }
}
