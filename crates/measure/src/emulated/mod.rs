//! The machine of an emulator. Only its vectors are its own: it has no caches and no pipelines, so
//! the rest of its shape is declared, and its rates are those of QEMU on this host.

use rhocast_device::qemu::{Emulator, Target};
use rhocast_device::{Cache, IntegerParameter, Signature, host};
use rhocast_machine::{Assumption, CacheKey, Field, Key, Machine, Source, Value};

use crate::{Effort, Error, LOCAL, Progress, Protocol};

/// The operations in one call of a loop.
const OPERATIONS: u64 = 4096;
/// The bytes that are read or copied. The emulator, and not the host's memory, limits the rate.
const MEMORY_BYTES: usize = 2 << 20;
/// The seconds of one window in a quick probe, and in a thorough one.
const WINDOW_S: (f64, f64) = (0.004, 0.2);

/// The vector registers of NEON and of V.
const REGISTERS: u64 = 32;

/// The field that each case of loops.c gives. The clock comes first, since others are in its cycles.
const LOOPS: [Key; 14] = [
    Key::Clock,
    Key::PeakF32,
    Key::PeakF64,
    Key::Adds,
    Key::DividesF32,
    Key::DividesF64,
    Key::Loads,
    Key::Stores,
    Key::ScalarFmas,
    Key::ScalarAdds,
    Key::ScalarLoads,
    Key::ScalarStores,
    Key::Copy,
    Key::Bandwidth,
];

/// The shape of a common core, from which the code is derived and the traffic is modelled.
const DECLARED: [(Key, u64); 9] = [
    (Key::FmaLatency, 4),
    (Key::FmaPorts, 2),
    (Key::Page, 4 << 10),
    (Key::Cache(0, CacheKey::Size), 32 << 10),
    (Key::Cache(0, CacheKey::Ways), 8),
    (Key::Cache(0, CacheKey::Line), 64),
    (Key::Cache(1, CacheKey::Size), 1 << 20),
    (Key::Cache(1, CacheKey::Ways), 16),
    (Key::Cache(1, CacheKey::Line), 64),
];

/// Threads take turns, and no instruction hides another.
const SERIAL: [(Key, u64); 2] = [(Key::Cores, 1), (Key::Reorder, 1)];

/// Finds the length of an emulator's vectors, and times it.
pub fn probe(
    emulator: &Emulator,
    effort: Effort,
    progress: &mut dyn FnMut(Progress),
) -> Result<Machine, Error> {
    progress(Progress { fraction: 0.0, activity: "compiling" });
    let vector_bytes = emulator.vector_bytes(&Cache::in_home())?;
    let rates = rates(vector_bytes, &call_times(emulator, vector_bytes, effort, progress)?);
    progress(Progress { fraction: 1.0, activity: "done" });
    let fields = record(emulator, vector_bytes).into_iter().chain(shape(vector_bytes));
    Ok(Machine::new(LOCAL, fields.chain(rates))?)
}

/// The seconds of one call of each loop.
fn call_times(
    emulator: &Emulator,
    vector_bytes: u64,
    effort: Effort,
    progress: &mut dyn FnMut(Progress),
) -> Result<Vec<f64>, rhocast_device::Error> {
    let source = format!(
        "#define BYTES {vector_bytes}\n#define OPERATIONS {OPERATIONS}\n\
         #define MEMORY {MEMORY_BYTES}\n{}",
        include_str!("loops.c")
    );
    let signature = Signature {
        arrays: Vec::new(),
        integers: vec![IntegerParameter { name: "loop".into(), range: 0..=LOOPS.len() as i64 - 1 }],
        phases: vec![1],
        scratch_bytes: MEMORY_BYTES,
        jumps: false,
    };
    let target = Target::with_vectors(emulator.family(), vector_bytes);
    let mut session =
        emulator.load(target.build(&Cache::in_home(), &source, signature)?).start()?;
    let window_s = if effort == Effort::Quick { WINDOW_S.0 } else { WINDOW_S.1 };
    let protocol = Protocol { warm_up_s: window_s, window_s, windows: 5, ..Protocol::default() };
    let time = |at: usize| {
        progress(Progress { fraction: at as f64 / LOOPS.len() as f64, activity: "timing" });
        let window = |calls| session.repeat(&mut [], &[at as i64], calls).map(|s| s / calls as f64);
        protocol.time_windows(window).map(|timing| timing.time_s)
    };
    (0..LOOPS.len()).map(time).collect()
}

fn rates(vector_bytes: u64, times_s: &[f64]) -> Vec<(Key, Field)> {
    let flops = |element_bytes: u64| (2 * OPERATIONS * vector_bytes / element_bytes) as f64;
    let rate = |(key, time_s): (Key, &f64)| {
        let amount = match key {
            Key::Clock => OPERATIONS as f64,
            Key::PeakF32 => flops(4),
            Key::PeakF64 => flops(8),
            Key::Copy => 2.0 * MEMORY_BYTES as f64,
            Key::Bandwidth => MEMORY_BYTES as f64,
            _ => times_s[0],
        };
        let field = Field::new(key.nearest(amount / time_s), Source::Emulated);
        (key, field.noting("an artifact of the emulator"))
    };
    let mut rates: Vec<_> = LOOPS.into_iter().zip(times_s).map(rate).collect();
    // A cache that is only declared is no faster than memory.
    let reading = rates.iter().find(|(key, _)| *key == Key::Bandwidth).cloned();
    rates.extend(reading.map(|(_, field)| (Key::Cache(1, CacheKey::Bandwidth), field)));
    rates
}

fn shape(vector_bytes: u64) -> Vec<(Key, Field)> {
    let assumed = |(key, n): (Key, u64), why| (key, Field::assumed(key.nearest(n as f64), why));
    let capacity = host::memory().map(|memory| (Key::Capacity, memory.capacity));
    let queried = [(Key::VectorWidth, vector_bytes), (Key::Registers, REGISTERS)].into_iter();
    let queried = queried.chain(capacity).map(|(key, n)| key.entry(n as f64, Source::Queried));
    let serial = SERIAL.map(|field| assumed(field, Assumption::Serial));
    let usual = DECLARED.map(|field| assumed(field, Assumption::CommonCore));
    queried.chain(usual).chain(serial).collect()
}

/// What the rates belong to.
fn record(emulator: &Emulator, vector_bytes: u64) -> Vec<(Key, Field)> {
    let (family, list) = (emulator.family(), |names: [&str; 2]| names.map(String::from).into());
    let host = format!("{}, {}", host::processor().name, host::isa().name);
    let mut values = vec![
        (Key::Model, Value::Text(format!("{}, emulated by QEMU", family.name()))),
        (Key::Isa, Value::Text(family.isa().into())),
        (Key::Units, Value::List(list(["vector", "fma"]))),
        (Key::EmulatorCpu, Value::Text(emulator.cpu().into())),
        (Key::EmulatorHost, Value::Text(host)),
        (Key::EmulatorVlen, Value::Whole(8 * vector_bytes as i64)),
        (Key::EmulatorLmul, Value::Whole(1)),
        (Key::EmulatorDtype, Value::List(list(["f32", "f64"]))),
    ];
    values.extend(emulator.version().map(|version| (Key::EmulatorVersion, Value::Text(version))));
    values.into_iter().map(|(key, value)| (key, Field::new(value, Source::Queried))).collect()
}
