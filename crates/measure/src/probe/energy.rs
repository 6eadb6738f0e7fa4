//! The terms of the power model, where the processor has a sensor.
//!
//! Each is what one loop on all cores draws beyond the loop before it: sleeping, then integer
//! additions, then FMAs, or reading from each level in turn.

use std::time::{Duration, Instant};

use rhocast_codegen::{Format, Unit};
use rhocast_energy::{Meter, Reading, Warning};
use rhocast_machine::{Field, Key, Source};

use super::bench::{Bench, Cores};
use super::loops::{self, GRANULE, Op, Pass};
use super::rates::Layout;

/// Seconds of one window: 250 updates of RAPL. There are nine at most.
const WINDOW_S: f64 = 0.25;
/// Seconds of work between two polls, and before the first.
const SLICE_S: f64 = 0.03;
/// Rounds of an in-core loop, and bytes of a pass, between two looks at the clock.
const ROUNDS: u64 = 20_000;
const BYTES: usize = 4 << 20;

/// The watts of a loop, and the operations or bytes in a second of all its cores.
#[derive(Clone, Copy)]
struct Point {
    watts: f64,
    rate: f64,
}

/// What was seen. A loop that this processor lacks, or that gave no sound figure, has no point.
struct Points {
    idle_w: f64,
    busy: Option<Point>,
    operations: [(Key, Option<Point>); 2],
    /// From L1 outwards.
    levels: Vec<(Key, Option<Point>)>,
}

/// Nothing, and in no time, if there is no sensor to read.
pub(super) fn fields(bench: &mut Bench, layout: &Layout) -> Vec<(Key, Field)> {
    let (mut meter, start) = (Meter::processor(), Instant::now());
    if meter.lack().is_some() {
        return Vec::new();
    }
    let mut disturbed = false;
    let mut watch = |cores, work: &mut dyn FnMut()| -> Option<Reading> {
        work();
        let now = || start.elapsed().as_secs_f64();
        let mut reading = meter.sustain((WINDOW_S, WINDOW_S), cores, now, work);
        let doubts = reading.doubts.len();
        reading.doubts.retain(|doubt| !matches!(doubt.warning, Warning::OtherLoad { .. }));
        disturbed |= reading.doubts.len() < doubts;
        Some(reading).filter(Reading::is_sound)
    };
    let idle = watch(0, &mut || std::thread::sleep(Duration::from_secs_f64(SLICE_S)));
    let Some((idle_w, limit_w)) = idle.and_then(|idle| Some((idle.power_w()?, idle.limit_w())))
    else {
        return Vec::new();
    };
    // `step` gets a core's memory and the number of steps before it, and says how much it did.
    let mut point = |step: &(dyn Fn(&mut [u8], usize) -> Option<usize> + Sync)| {
        let slice = |share: &mut [u8]| {
            let began = Instant::now();
            let steps = (0..).take_while(|_| began.elapsed().as_secs_f64() < SLICE_S);
            steps.map(|at| step(share, at)).sum()
        };
        let mut each = Vec::new();
        let reading = watch(layout.cores, &mut || each.extend(bench.on(Cores::All, slice)))?;
        let rate = each.iter().map(|s| layout.cores as f64 / s).sum::<f64>() / each.len() as f64;
        Some(Point { watts: reading.power_w()?, rate }).filter(|_| rate.is_finite())
    };
    let mut of = |op| point(&|_, _| loops::run(op, ROUNDS).map(|count| count as usize));
    let busy = of(Op::Cycle);
    let operations = [
        (Key::ScalarEnergy, of(Op::Free(Unit::Fma, Format::ScalarF32))),
        (Key::VectorEnergy, of(Op::FMA_F32)),
    ];
    let mut levels = Vec::new();
    for (level, key) in Key::CACHE_ENERGIES.into_iter().enumerate().take(layout.caches.len()) {
        let wanted = layout.working_set(level, Cores::All);
        let read = |share: &mut [u8], _| {
            let bytes = wanted.min(share.len());
            loops::pass(Pass::Read, &mut share[..bytes], BYTES.div_ceil(bytes))
        };
        levels.push((key, point(&read)));
    }
    let stream = |share: &mut [u8], at: usize| {
        let bytes = BYTES.min(share.len()).max(GRANULE);
        let first = at % (share.len() / bytes) * bytes;
        loops::pass(Pass::Read, &mut share[first..][..bytes], 1)
    };
    levels.push((Key::MemoryEnergy, point(&stream)));

    let mut fields = Points { idle_w, busy, operations, levels }.fit(layout.cores);
    if disturbed {
        let note = "other work ran meanwhile; probe again when none does";
        fields.iter_mut().for_each(|(_, field)| field.note = Some(note.into()));
    }
    fields.extend(limit_w.map(|watts| Key::PowerLimit.entry(watts, Source::Queried)));
    fields
}

impl Points {
    fn fit(&self, cores: usize) -> Vec<(Key, Field)> {
        let mut fields = vec![Key::IdlePower.entry(self.idle_w, Source::Measured)];
        let Some(busy) = self.busy else { return fields };
        let mut fitted =
            |key: Key, number: f64| fields.push(key.entry(number.max(0.0), Source::Fitted));
        fitted(Key::CorePower, (busy.watts - self.idle_w) / cores as f64);
        let each = |point: Point| (point.watts - busy.watts) / point.rate;
        for (key, point) in self.operations {
            point.into_iter().for_each(|point| fitted(key, each(point)));
        }
        // A byte from one level also passes through all those further in.
        let mut inner = 0.0;
        for (key, point) in self.levels.iter().map_while(|(key, point)| Some((*key, (*point)?))) {
            fitted(key, each(point) - inner);
            inner = each(point).max(inner);
        }
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_terms_of_a_known_processor_are_found_again() {
        let at =
            |rate: f64, joules: f64| Some(Point { watts: 20.0 + 4.0 * 3.0 + rate * joules, rate });
        let points = Points {
            idle_w: 20.0,
            busy: at(1e10, 0.0),
            operations: [(Key::ScalarEnergy, None), (Key::VectorEnergy, at(2e10, 5e-10))],
            levels: vec![
                (Key::L1Energy, at(8e11, 1e-11)),
                (Key::L2Energy, at(4e11, 0.9e-11)),
                (Key::MemoryEnergy, at(4e10, 1e-11 + 2e-10)),
            ],
        };
        let shown =
            |(key, field): &(Key, Field)| format!("{}={}", key.path(), key.format(&field.value));
        let terms = points.fit(4).iter().map(shown).collect::<Vec<_>>().join(" ");
        let wanted = "idle=20 W core=3 W vector_op=500 pJ L1=10 pJ L2=0 J memory=200 pJ";
        assert_eq!(terms.replace("energy.", ""), wanted);
    }
}
