//! Measuring a GPU's rates and the terms of its power. No setting of the card is changed.

use std::time::Duration;

use rhocast_device::gpu::{ALIGN, Api, Gpu, Launch, Memory};
use rhocast_energy::{Reading, Warning};
use rhocast_machine::{CacheKey, Field, Key, Machine, Source};

use super::bench::{Bench, Test};
use super::kernels::{self, FMA_FLOPS, VECTORS};
use super::{power, shape};
use crate::{Effort, Error, LOCAL, Progress, Protocol, consistency};

/// The seconds of one launch of a loop: long beside a launch's cost, and far inside a display's watchdog.
const LAUNCH_S: f64 = 4e-3;
/// The blocks of a loop for each core: whole waves, whatever number of them a core holds up to 4, 6 or 8.
const BLOCKS_PER_CORE: u64 = 24;
/// A GPU's memory is measured on this many bytes, of which no cache holds 5%.
const MEMORY_BYTES: u64 = 4 << 30;
/// That of a CPU is far slower, and so is measured on this many.
const CPU_MEMORY_BYTES: u64 = 128 << 20;
/// Others may use the card, so a probe takes only the free memory divided by this,
const FREE_DIVISOR: u64 = 4;
/// or by this under OpenCL, which does not tell what they hold.
const UNSEEN_DIVISOR: u64 = 16;
/// The chase numbers its words in 29 bits.
const CHASE_BYTES: u64 = 2 << 30;
/// The last cache's size over the bytes read. A cache in two halves may hold each line twice.
const CACHE_DIVISOR: u64 = 4;
/// The seconds of work between two looks at the clock while power is measured.
const SLICE_S: f64 = 0.1;

/// A test, with the field that it measures.
#[derive(Clone, Copy)]
struct Rate {
    key: Key,
    test: Test,
    /// The FLOPs or bytes of one round of the whole launch. With none, the field is a round's time.
    work: Option<u64>,
    /// Whether its loop is to be given rounds.
    loops: bool,
    note: Option<&'static str>,
}

struct Prober<'a> {
    gpu: &'static Gpu,
    bench: Bench,
    data: Memory,
    progress: &'a mut dyn FnMut(Progress),
}

/// Measures a device. That takes seconds, and 15 more where its power can be read.
pub fn probe(
    gpu: &'static Gpu,
    effort: Effort,
    progress: &mut dyn FnMut(Progress),
) -> Result<Machine, Error> {
    progress(Progress { fraction: 0.0, activity: "compiling" });
    let (about, mut bench) = (gpu.about(), Bench::new(gpu)?);
    let wanted = if about.is_cpu { CPU_MEMORY_BYTES } else { MEMORY_BYTES };
    let divisor = if gpu.api() == Api::Cuda { FREE_DIVISOR } else { UNSEEN_DIVISOR };
    let bytes = wanted.min(gpu.free_bytes() / divisor).min(about.largest_array);
    let data = bench.data(1 << (bytes / bench.tile_bytes()).max(2).ilog2())?;
    let mut prober = Prober { gpu, bench, data, progress };
    let mut rates = prober.rates();
    let mut fields = shape::fields(about);
    fields.extend(prober.measure(&mut rates, effort)?);
    let mut machine = consistency::settle(Machine::new(LOCAL, fields)?, |machine, doubted| {
        let mut again: Vec<Rate> =
            rates.iter().filter(|rate| doubted.contains(&rate.key)).copied().collect();
        for (key, field) in prober.measure(&mut again, effort)? {
            if field.value.number() > machine.number(key) {
                machine.put(key, Some(field))?;
            }
        }
        Ok(())
    })?;
    if !about.is_cpu {
        for (key, field) in prober.power(&rates)? {
            machine.put(key, Some(field))?;
        }
    }
    (prober.progress)(Progress { fraction: 1.0, activity: "done" });
    Ok(machine)
}

impl Prober<'_> {
    fn rates(&self) -> Vec<Rate> {
        let (about, tile) = (self.gpu.about(), self.bench.tile_bytes());
        let tiles = self.data.bytes() as u64 / tile;
        let blocks = about.cores * if about.is_cpu { 2 } else { BLOCKS_PER_CORE };
        let rate = |key, test, work| Rate { key, test, work, loops: false, note: None };
        let looping = |key, entry, each: u64| {
            let (test, work) =
                (Test { blocks, ..Test::over(entry, 1) }, each * self.bench.threads());
            Rate { loops: true, ..rate(key, test, Some(work * blocks)) }
        };
        let launching = |key, launch| rate(key, Test { launch, ..Test::over("empty", 1) }, None);
        let chase = Test { blocks: 1, ..Test::over("chase", tiles.min(CHASE_BYTES / tile)) };
        let mut rates = vec![
            looping(Key::PeakF32, "fma_f32", FMA_FLOPS),
            looping(Key::Cache(0, CacheKey::Bandwidth), "read_shared", VECTORS * ALIGN as u64),
            rate(Key::Bandwidth, Test::over("read_memory", tiles), Some(tiles * tile)),
            rate(Key::Copy, Test::over("copy", tiles / 2), Some(tiles * tile)),
            Rate { loops: true, ..rate(Key::Latency, chase, None) },
            launching(Key::LaunchStream, Launch::Stream),
            Rate { note: Some("of rhocast's own"), ..launching(Key::LaunchEager, Launch::Eager) },
        ];
        rates.extend(about.has_f64.then(|| looping(Key::PeakF64, "fma_f64", FMA_FLOPS)));
        rates.extend(kernels::matrices(about).into_iter().map(|matrix| Rate {
            note: Some("with mma.sync"),
            ..looping(matrix.key, matrix.name, matrix.flops())
        }));
        rates.extend(shape::last_cache(about).map(|bytes| {
            // An odd number keeps a core from meeting the same few tiles again and again.
            let held = ((bytes / CACHE_DIVISOR / tile) | 1).min(tiles);
            let test = Test { blocks: tiles, ..Test::over("read_memory", held) };
            rate(Key::Cache(1, CacheKey::Bandwidth), test, Some(tiles * tile))
        }));
        let graphs = self.gpu.api() == Api::Cuda;
        rates.extend(graphs.then(|| launching(Key::LaunchGraph, Launch::Graph)));
        rates
    }

    /// Times each test, and leaves it with the rounds that it was given.
    fn measure(&mut self, rates: &mut [Rate], effort: Effort) -> Result<Vec<(Key, Field)>, Error> {
        let (warm_up_s, window_s, windows) = match effort {
            Effort::Quick if self.gpu.about().is_cpu => (0.0, 0.005, 3),
            Effort::Quick => (0.15, 0.02, 9),
            Effort::Thorough => (1.0, 0.1, 21),
        };
        let protocol = Protocol { warm_up_s, window_s, windows, ..Protocol::default() };
        let (mut fields, count) = (Vec::new(), rates.len() as f64);
        for Rate { key, test, work, loops, note } in rates {
            let fraction = 0.1 + 0.4 * fields.len() as f64 / count;
            (self.progress)(Progress { fraction, activity: "measuring rates" });
            if *loops {
                *test = self.bench.lengthened(&mut self.data, *test, LAUNCH_S)?;
            }
            let timing = self.bench.with(&mut self.data, *test, |stopwatch| {
                protocol.time_windows(|calls| Ok(stopwatch.window(calls)? / calls as f64))
            })?;
            let round_s = timing.time_s / test.rounds as f64;
            let value = key.nearest(work.map_or(round_s, |work| work as f64 / round_s));
            let note = note.map(String::from);
            fields.push((*key, Field { note, ..Field::new(value, Source::Measured) }));
        }
        Ok(fields)
    }

    /// Each term is one loop's power above that of awake cores. With no sensor, it returns at once.
    fn power(&mut self, rates: &[Rate]) -> Result<Vec<(Key, Field)>, Error> {
        let Ok(mut meter) = power::meter(self.gpu) else { return Ok(Vec::new()) };
        (self.progress)(Progress { fraction: 0.5, activity: "measuring power" });
        let rest = || {
            std::thread::sleep(Duration::from_secs_f64(SLICE_S));
            Ok::<(), Error>(())
        };
        let mut idle = power::watch(&mut meter, rest)?;
        // The utilization lags, and so may still tell of the loop before.
        idle.doubts.retain(|doubt| {
            !matches!(doubt.warning, Warning::DeviceIdle | Warning::PartlyIdle { .. })
        });
        let limit = idle.limit_w().map(|watts| Key::PowerLimit.entry(watts, Source::Queried));
        let mut fields = Vec::from_iter(limit);
        let Some(idle_w) = sound(idle) else { return Ok(fields) };
        fields.push(Key::IdlePower.entry(idle_w, Source::Measured));

        let cores = self.gpu.about().cores;
        let spin = Test { blocks: cores, ..Test::over("spin", 1) };
        let spin = self.bench.lengthened(&mut self.data, spin, LAUNCH_S)?;
        let mut fraction = 0.5;
        // The watts of a test, and its rounds in a second.
        let mut draw = |test: Test| {
            fraction += 0.1;
            (self.progress)(Progress { fraction, activity: "measuring power" });
            self.bench.with(&mut self.data, test, |stopwatch| {
                let calls = (SLICE_S / stopwatch.window(1)?).ceil() as u64;
                let mut slice_s = SLICE_S;
                let slice = || stopwatch.window(calls).map(|seconds| slice_s = seconds);
                let watts = sound(power::watch(&mut meter, slice)?);
                Ok(watts.map(|watts| (watts, (calls * test.rounds) as f64 / slice_s)))
            })
        };
        let Some((awake_w, _)) = draw(spin)? else { return Ok(fields) };
        let core_w = (awake_w - idle_w).max(0.0) / cores as f64;
        fields.push(Key::CorePower.entry(core_w, Source::Fitted));
        for (term, key) in [
            (Key::FmaEnergy, Key::PeakF32),
            (Key::MatrixEnergy, Key::PeakF16),
            (Key::MemoryEnergy, Key::Bandwidth),
        ] {
            let Some(Rate { test, work: Some(work), .. }) =
                rates.iter().find(|rate| rate.key == key)
            else {
                continue;
            };
            fields.extend(draw(*test)?.map(|(watts, rounds)| {
                term.entry((watts - awake_w).max(0.0) / (rounds * *work as f64), Source::Fitted)
            }));
        }
        Ok(fields)
    }
}

/// The mean power, if nothing speaks against it.
fn sound(reading: Reading) -> Option<f64> {
    reading.power_w().filter(|_| reading.is_sound())
}
