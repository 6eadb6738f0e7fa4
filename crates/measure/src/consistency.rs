//! What must hold among the measured rates of any machine, and what is done where it does not.
//!
//! Other load only ever slows a test. So of two rates that contradict each other, the one that is
//! too low is wrong.

use rhocast_machine::{CacheKey as C, Field, Key, Machine, Source};

use crate::Error;

/// The fraction of its bound to which a true rate may fall: against the same loop on fewer cores,
const NOISE: f64 = 0.85;
/// against the same loop on other data,
const OTHER_DATA: f64 = 0.5;
/// and against another loop.
const OTHER_LOOP: f64 = 0.25;
/// How often a probe times again what fails.
const REPEATS: usize = 3;

/// The note on the one rate of all cores that a machine cannot do without.
const BUSY: &str = "the least that other rates imply, since its own timing was disturbed; \
                    probe again on an idle machine";

/// The passes of one core that are timed in each cache, each with its field for memory.
const PASSES: [(C, Key); 4] = [
    (C::CoreBandwidth, Key::CoreBandwidth),
    (C::StreamsBandwidth, Key::StreamsBandwidth),
    (C::StridedBandwidth, Key::StridedBandwidth),
    (C::CoreUpdate, Key::CoreUpdate),
];

/// Work of a CPU, each before work that includes it or is harder.
const EASIER: [(Key, Key); 17] = [
    (Key::VectorOps, Key::Adds),
    (Key::Adds, Key::DividesF32),
    (Key::DividesF32, Key::DividesF64),
    (Key::RootsF32, Key::RootsF64),
    (Key::Shuffles, Key::Permutes),
    (Key::ScalarOps, Key::ScalarFmas),
    (Key::ScalarAdds, Key::Adds),
    (Key::ScalarDividesF32, Key::DividesF32),
    (Key::ScalarDividesF64, Key::DividesF64),
    (Key::ScalarLoads, Key::Loads),
    (Key::Loads, Key::SplitLoads),
    (Key::Loads, Key::MaskedLoads),
    (Key::Stores, Key::SplitStores),
    (Key::Stores, Key::MaskedStores),
    (Key::CoreBandwidth, Key::CoreUpdate),
    (Key::CoreBandwidth, Key::StridedBandwidth),
    (Key::Bandwidth, Key::Update),
];

/// `rate` ≥ `times` · `witness`, to within the fraction `slack`.
#[derive(Clone, Copy)]
struct Relation {
    rate: Key,
    times: f64,
    witness: Key,
    slack: f64,
}

fn at_least(rate: Key, times: f64, witness: Key, slack: f64) -> Relation {
    Relation { rate, times, witness, slack }
}

fn relations(machine: &Machine) -> Vec<Relation> {
    let mut all = vec![
        at_least(Key::Bandwidth, 0.5, Key::Copy, OTHER_DATA),
        at_least(Key::Copy, 1.0, Key::Bandwidth, OTHER_LOOP),
    ];
    if machine.is_gpu() {
        all.extend([
            at_least(Key::PeakF32, 1.0, Key::PeakF64, OTHER_LOOP),
            at_least(Key::PeakF16, 1.0, Key::PeakF32, OTHER_LOOP),
            at_least(Key::PeakF16, 1.0, Key::PeakBf16, OTHER_LOOP),
            at_least(Key::PeakBf16, 1.0, Key::PeakF16, OTHER_LOOP),
            at_least(Key::Cache(0, C::Bandwidth), 1.0, Key::Cache(1, C::Bandwidth), OTHER_LOOP),
            at_least(Key::Cache(1, C::Bandwidth), 1.0, Key::Bandwidth, OTHER_DATA),
        ]);
        return all;
    }
    all.extend(EASIER.map(|(easy, hard)| at_least(easy, 1.0, hard, OTHER_DATA)));
    for [single, double] in [[Key::PeakF32, Key::PeakF64], [Key::CorePeakF32, Key::CorePeakF64]] {
        all.extend([
            at_least(single, 2.0, double, OTHER_DATA),
            at_least(double, 0.5, single, OTHER_DATA),
        ]);
    }
    for [a, b] in
        [[Key::CoreBandwidth, Key::StreamsBandwidth], [Key::CoreUpdate, Key::CoreBandwidth]]
    {
        all.extend([at_least(a, 1.0, b, OTHER_LOOP), at_least(b, 1.0, a, OTHER_LOOP)]);
    }
    // A level is no slower than the one behind it.
    for level in 0..machine.levels() {
        for (pass, memory) in PASSES.into_iter().chain([(C::Bandwidth, Key::Bandwidth)]) {
            let behind =
                if level + 1 < machine.levels() { Key::Cache(level + 1, pass) } else { memory };
            all.push(at_least(Key::Cache(level, pass), 1.0, behind, OTHER_DATA));
        }
    }
    all.extend(of_all_and_one(machine));
    all
}

/// All cores do no less than one, and no more than each by itself would.
fn of_all_and_one(machine: &Machine) -> Vec<Relation> {
    let (mut all, shape) = (Vec::new(), machine.shape());
    // A number that a person gave need not be that of the probe.
    let cores = probed_cores(machine);
    for key in Key::all(machine.levels()) {
        let ones = key.of_one_core();
        all.extend(ones.iter().map(|one| at_least(key, 1.0, *one, NOISE)));
        let Some((one, cores)) = ones.first().zip(cores) else { continue };
        let is_own = match key {
            Key::Cache(level, _) => level < 2 && shape.caches[level].shared_by == 1,
            _ => matches!(key, Key::PeakF32 | Key::PeakF64),
        };
        all.extend(is_own.then(|| at_least(key, cores, *one, OTHER_LOOP)));
        // A core's share of a common cache may be so small that its own caches hold it.
        let is_alike = is_own || !matches!(key, Key::Cache(..));
        all.extend(is_alike.then(|| at_least(*one, cores.recip(), key, OTHER_DATA)));
    }
    all
}

fn probed_cores(machine: &Machine) -> Option<f64> {
    machine.get_from(Key::Cores, Source::Queried)?.value.number()
}

pub(crate) fn measured(machine: &Machine, key: Key) -> Option<f64> {
    machine.get_from(key, Source::Measured)?.value.number()
}

/// Each relation that fails, with the least rate that it implies.
fn broken(machine: &Machine) -> Vec<(Relation, f64)> {
    let fails = |relation: Relation| {
        let least = relation.times * measured(machine, relation.witness)?;
        (measured(machine, relation.rate)? < relation.slack * least).then_some((relation, least))
    };
    relations(machine).into_iter().filter_map(fails).collect()
}

/// The rates of a probe that cannot be true or were never timed, each with a few words on why.
pub fn doubts(machine: &Machine) -> Vec<(Key, String)> {
    let shown = |key: Key| {
        let value = machine.get(key).map(|field| key.format(&field.value));
        format!("{} is {}", key.path(), value.unwrap_or_default())
    };
    let contradicted = broken(machine).into_iter().map(|(Relation { rate, witness, .. }, _)| {
        (rate, format!("{}, though {}", shown(rate), shown(witness)))
    });
    let is_untimed = |key: &Key| match machine.get(*key) {
        Some(field) => field.note.as_deref() == Some(BUSY),
        None => key.of_one_core().into_iter().any(|one| measured(machine, one).is_some()),
    };
    let untimed = Key::all(machine.levels()).filter(is_untimed);
    let untimed = untimed.map(|key| (key, format!("{} was never timed on free cores", key.path())));
    let mut doubts: Vec<_> = contradicted.chain(untimed).collect();
    doubts.sort_by_key(|(key, _)| *key);
    doubts.dedup_by_key(|(key, _)| *key);
    doubts
}

/// Has `repeat` time the doubted rates again, until none is left or [`REPEATS`] is reached.
pub(crate) fn settle(
    mut machine: Machine,
    mut repeat: impl FnMut(&mut Machine, &[Key]) -> Result<(), Error>,
) -> Result<Machine, Error> {
    for _ in 0..REPEATS {
        let doubted: Vec<Key> = doubts(&machine).into_iter().map(|(key, _)| key).collect();
        if doubted.is_empty() {
            break;
        }
        repeat(&mut machine, &doubted)?;
    }
    Ok(machine)
}

/// Makes each rate that cannot be true unknown. `memory.bandwidth` must be known, and is raised.
pub(crate) fn withdraw(machine: &mut Machine) -> Result<(), Error> {
    loop {
        let mut broken = broken(machine);
        if broken.is_empty() {
            return Ok(());
        }
        broken.sort_by(|a, b| a.1.total_cmp(&b.1));
        for (Relation { rate, .. }, least) in broken {
            machine.put(rate, (rate == Key::Bandwidth).then(|| least_bandwidth(least)))?;
        }
    }
}

/// `memory.bandwidth`, where only a lower bound of it was measured.
pub(crate) fn least_bandwidth(rate: f64) -> Field {
    Field::new(Key::Bandwidth.nearest(rate), Source::Measured).noting(BUSY)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const XEON: &str = include_str!("../../rhocast/tests/stored/v1/probed.toml");
    const ZEN: &str = include_str!("../../machine/tests/zen3-v1.toml");

    /// A real probe of two cores, with some rates multiplied.
    pub(crate) fn probed(changes: &[(Key, f64)]) -> Machine {
        let mut machine = Machine::from_toml(XEON, "probed").unwrap();
        for (key, times) in changes {
            let value = key.nearest(times * machine.number(*key).unwrap());
            machine.put(*key, Some(Field::new(value, Source::Measured))).unwrap();
        }
        machine
    }

    fn doubted(machine: &Machine) -> Vec<Key> {
        doubts(machine).into_iter().map(|(key, _)| key).collect()
    }

    #[test]
    fn real_probes_are_sound_on_any_number_of_their_cores() {
        for text in [XEON, ZEN] {
            let mut machine = Machine::from_toml(text, "probed").unwrap();
            assert_eq!(doubts(&machine), []);
            machine.allow_cores(1).unwrap();
            assert_eq!(doubts(&machine), []);
        }
    }

    #[test]
    fn a_rate_that_was_slowed_is_the_only_one_doubted_and_is_not_kept() {
        let caches = (0..3).flat_map(|level| {
            [C::Bandwidth, C::CoreBandwidth, C::StreamsBandwidth, C::CoreUpdate]
                .map(|key| Key::Cache(level, key))
        });
        let peaks = [Key::PeakF32, Key::PeakF64, Key::CorePeakF32, Key::CorePeakF64];
        let all = [Key::Update, Key::Nontemporal, Key::Copy, Key::Loads, Key::Stores];
        let one =
            [Key::CoreBandwidth, Key::StreamsBandwidth, Key::CoreUpdate, Key::CoreNontemporal];
        for key in caches.chain(peaks).chain(all).chain(one) {
            let mut machine = probed(&[(key, 0.1)]);
            assert_eq!(doubted(&machine), [key]);
            withdraw(&mut machine).unwrap();
            let mut rest = probed(&[]);
            rest.put(key, None).unwrap();
            assert_eq!(machine, rest, "{key:?}");
        }
    }

    #[test]
    fn all_cores_read_memory_no_slower_than_one() {
        let mut machine = probed(&[(Key::Bandwidth, 0.1), (Key::Update, 0.1)]);
        let words = &doubts(&machine)[0].1;
        assert!(words.starts_with("memory.bandwidth is 2.67 GB/s, though memory."), "{words}");
        withdraw(&mut machine).unwrap();
        assert_eq!(machine.get(Key::Bandwidth), Some(&least_bandwidth(13.68e9)));
        assert_eq!(doubted(&machine), [Key::Bandwidth, Key::Update]);
    }

    #[test]
    fn a_gpus_cache_is_no_slower_than_its_memory() {
        let mut machine = Machine::builtin("h100").unwrap().clone();
        let second = Key::Cache(1, C::Bandwidth);
        for (key, rate) in [(Key::Bandwidth, 3e12), (second, 1e12)] {
            machine.put(key, Some(Field::new(key.nearest(rate), Source::Measured))).unwrap();
        }
        assert_eq!(doubted(&machine), [second]);
    }

    #[test]
    fn only_what_fails_is_repeated_and_only_until_it_holds() {
        let busy = || probed(&[(Key::PeakF64, 0.2), (Key::Bandwidth, 0.1)]);
        let (mut later, mut asked) =
            (vec![probed(&[]), probed(&[(Key::Bandwidth, 0.1)])], Vec::new());
        let settled = settle(busy(), |machine, doubted| {
            asked.push(doubted.to_vec());
            *machine = later.pop().unwrap();
            Ok(())
        });
        assert_eq!(settled.unwrap(), probed(&[]));
        assert_eq!(asked, [vec![Key::PeakF64, Key::Bandwidth], vec![Key::Bandwidth]]);

        let mut turns = 0;
        let unsettled = settle(busy(), |_, _| {
            turns += 1;
            Ok(())
        });
        assert_eq!((unsettled.unwrap(), turns), (busy(), REPEATS));
    }
}
