//! What a machine file becomes when a new probe is written to it.

use std::path::Path;

use rhocast_machine::{Earlier, Field, Key, Machine, RealizedKey, Source, Value};

use crate::Error;
use crate::consistency::{doubts, measured, withdraw};

/// A rate at this fraction of the device's earlier one shows another job, which takes half or more.
const SHARED: f64 = 0.6;
/// The rates that are held to that.
const MAIN_RATES: [Key; 4] = [Key::Clock, Key::PeakF32, Key::CorePeakF32, Key::Bandwidth];

/// A probe, joined with the file that it goes to.
#[derive(Clone, Debug)]
pub struct Renewal {
    /// What the file is to describe.
    pub machine: Machine,
    /// Its new text.
    pub text: String,
    /// Whether it has the rates of the new probe, and not those that it had.
    pub is_renewed: bool,
    /// The fields that a person had written in it, which go before the probe's.
    pub kept: Vec<Key>,
    /// What the user should know, as sentences.
    pub warnings: Vec<String>,
}

impl Renewal {
    /// Probes for the file at `path`, and writes nothing. The rates of an earlier probe in it give
    /// way to those of a more disturbed one only by `force`.
    pub fn of(
        path: &Path,
        force: bool,
        probe: impl FnOnce() -> Result<Machine, Error>,
    ) -> Result<Renewal, Error> {
        let load = || Earlier::load(path).map_err(Error::Unmended);
        // A fault shows before the probe takes its time, and an edit meanwhile still counts.
        load()?;
        let (mut machine, earlier) = (probe()?, load()?);
        let old = earlier.as_ref().and_then(Earlier::machine).filter(|_| !force);
        let better = old.and_then(|old| Some((worse(&machine, &old)?, old)));
        let (is_renewed, mut warnings) = (better.is_none(), Vec::new());
        if let Some((why, mut old)) = better {
            warnings.push(format!(
                "this probe was disturbed, so the earlier rates stay: {why}. Probe again when \
                 nothing else runs, or give --force to take the new ones"
            ));
            if is_bracketed(&machine) {
                for key in Key::all(0).filter(|key| is_bracket(*key)) {
                    old.put(key, machine.get(key).cloned())?;
                }
            }
            machine = old;
        } else if let Some(why) = listed(doubts(&machine)) {
            warnings.push(format!(
                "this probe was disturbed, so some of its rates are left out: {why}. Probe again \
                 when nothing else runs"
            ));
            withdraw(&mut machine)?;
        }
        let Some(earlier) = earlier else {
            let text = machine.to_toml();
            return Ok(Renewal { machine, text, is_renewed, kept: Vec::new(), warnings });
        };
        let found = machine.clone();
        let kept = earlier.hand_on(&mut machine, |key, field| outlasts(key, field, &found));
        let mut kept = kept.map_err(Error::Unmended)?;
        kept.retain(|key| machine.get(*key).is_some_and(Field::is_stated));
        machine.name = earlier.name().map_or(machine.name, String::from);
        warnings.extend_from_slice(&earlier.warnings);
        Ok(Renewal { text: earlier.rewritten(&machine), machine, is_renewed, kept, warnings })
    }
}

/// Why a new probe is worse than an old one of the same device, if it is.
fn worse(new: &Machine, old: &Machine) -> Option<String> {
    let value = |machine: &Machine, key| machine.get(key).map(|field| field.value.clone());
    let is_same = |key| value(old, key) == value(new, key);
    let is_probe = MAIN_RATES.into_iter().any(|key| measured(old, key).is_some());
    let is_renamed = old.get(Key::Model).is_some_and(Field::was_set);
    if !is_probe || old.is_gpu() != new.is_gpu() || !(is_same(Key::Model) || is_renamed) {
        return None;
    }
    let (now, before) = (doubts(new), doubts(old).len());
    if now.len() != before {
        return if now.len() > before { listed(now) } else { None };
    }
    let fallen = |key: Key| {
        let (now, before) = measured(new, key).zip(measured(old, key))?;
        let [is, was] = [now, before].map(|rate| key.format(&Value::Real(rate)));
        (now < SHARED * before).then(|| (key, format!("{} is {is}, and was {was}", key.path())))
    };
    listed(MAIN_RATES.into_iter().filter(|_| is_same(Key::Cores)).filter_map(fallen).collect())
}

fn listed(doubts: Vec<(Key, String)>) -> Option<String> {
    doubts.into_iter().map(|(_, words)| words).reduce(|all, words| format!("{all}; {words}"))
}

/// Whether a field of the earlier file stays, beside the machine that a probe has `found`.
fn outlasts(key: Key, field: &Field, found: &Machine) -> bool {
    match found.get(key) {
        _ if field.is_stated() => true,
        // Someone has corrected a probe's assumption, and left its note.
        Some(new) => {
            field.source == Source::Declared && new.source == Source::Declared && new != field
        }
        None if is_bracket(key) => !is_bracketed(found),
        // These took timings or a sensor, which this probe did not have.
        None => field.source == Source::Fitted || key.path().starts_with("energy."),
    }
}

fn is_bracket(key: Key) -> bool {
    use RealizedKey as R;
    matches!(key, Key::Reservation | Key::LargestPass | Key::SmallestFailure)
        || matches!(key, Key::Realized(_, R::Reservation | R::LargestPass | R::SmallestFailure))
}

fn is_bracketed(machine: &Machine) -> bool {
    machine.get(Key::LargestPass).is_some()
}

#[cfg(test)]
mod tests {
    use rhocast_machine::{Assumption, CacheKey};

    use super::*;
    use crate::consistency::tests::probed;

    const PIN: &str = "matmul f32 derived: pack=4x3";

    fn renewed(text: &str, force: bool, new: Machine) -> Result<Renewal, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let renewal = Renewal::of(file.path(), force, || Ok(new))?;
        assert_eq!(Machine::from_toml(&renewal.text, "local").as_ref(), Ok(&renewal.machine));
        Ok(renewal)
    }

    /// The file of a probe, with a pin, and with the line of each of these names replaced.
    fn edited(lines: &[(&str, &str)]) -> String {
        let pins = format!("directives = [\n  \"{PIN}\",  # from Monday's sweep\n]");
        let mut text: Vec<String> = probed(&[]).to_toml().lines().map(String::from).collect();
        for (name, new) in lines.iter().chain(&[("directives", &*pins)]) {
            let line = text.iter_mut().rfind(|line| line.split(" =").next() == Some(name));
            *line.unwrap() = new.to_string();
        }
        text.join("\n") + "\n"
    }

    #[test]
    fn all_that_a_person_wrote_stays_and_the_rest_is_renewed() {
        let lines = [
            ("power", "# at the wall\npower = \"95 W\"  # my meter"),
            ("bandwidth", "bandwidth = { value = \"5 GB/s\", note = \"our share\" }"),
            ("f16", "f16 = { value = \"1 TFLOP/s\", source = \"published\" }"),
            ("reservation", "reservation = { value = 0.07, source = \"measured\" }"),
            ("limits", "limits = { value = [\"too wide\"], source = \"measured\" }"),
            ("idle", "idle = { value = \"9 W\", source = \"measured\" }"),
            ("name", "name = \"ours\""),
        ];
        let power = "\n[[measured_power]]  # dusty fan\nkernel = \"k\"\nrealization = \"derived\"\n\
                     dtype = \"f32\"\nthreads = 1\nloops = \"0\"\npower = \"40 W\"\n";
        let before = edited(&lines) + power;
        let renewal = renewed(&before, false, probed(&[(Key::Clock, 0.9)])).unwrap();
        assert_eq!(renewal.text, before.replace("2.826 GHz", "2.543 GHz"));
        assert_eq!(renewal.kept, [Key::Power, Key::Directives, Key::PeakF16, Key::Bandwidth]);
        assert!(renewal.is_renewed && renewal.warnings.is_empty());
    }

    #[test]
    fn a_probes_own_assumption_gives_way_and_a_corrected_one_stays() {
        let key = Key::Cache(2, CacheKey::Ways);
        let assuming = |ways| {
            let mut machine = probed(&[]);
            machine
                .put(key, Some(Field::assumed(Value::Whole(ways), Assumption::Unreported)))
                .unwrap();
            machine
        };
        let ways = |new| renewed(&assuming(4).to_toml(), false, new).unwrap().machine.whole(key);
        assert_eq!([ways(probed(&[])), ways(assuming(8))], [Some(12), Some(4)]);
    }

    #[test]
    fn a_line_with_a_typo_becomes_a_comment_and_costs_no_other() {
        for (name, typo) in [
            ("bandwidth", "bandwith = \"50 GB/s\""),
            ("bandwidth", "bandwidth = 50 GB/s"),
            ("bandwidth", "bandwidth = \"50 GB/s"),
            ("cores", "cores = 0"),
            ("cores", "cores = { value = 4, source = 'guess' }"),
        ] {
            let before = edited(&[(name, typo), ("power", "power = 95")]);
            let Renewal { machine, text, warnings, .. } =
                renewed(&before, false, probed(&[])).unwrap();
            assert_eq!(
                (machine.list(Key::Directives), machine.number(Key::Power)),
                (&[PIN.into()][..], Some(95.0))
            );
            assert!(text.contains(&format!("# not understood: {typo}\n")), "{text}");
            assert!(
                matches!(&warnings[..], [one] if one.contains("now a comment")),
                "{warnings:?}"
            );
        }
    }

    #[test]
    fn a_fault_that_would_cost_more_than_its_line_is_refused_before_the_probe() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (name, typo) in [
            ("limits", "limits = [\"a\" \"b\"]"),
            ("limits", "limits = [\"a\","),
            ("limits", "directivs = [\"dot f32 derived: rows=8\"]"),
            ("limits", "directivs = \"dot f32 derived: rows=8\""),
            ("limits", "cores = 4"),
            ("limits", "gpu = { lanes = 32, bansk = 32 }"),
            ("[memory]", "[memroy]"),
            ("[memory]", "[memory"),
            ("[memory]", "memory]"),
            ("version", "version = 2"),
            ("version", ""),
        ] {
            std::fs::write(&file, edited(&[(name, typo)])).unwrap();
            let refusal = Renewal::of(file.path(), true, || panic!("{typo} was passed over"));
            assert!(matches!(refusal, Err(Error::Unmended(_))), "{typo}");
        }
    }

    #[test]
    fn a_disturbed_probe_replaces_a_sound_one_only_by_force() {
        let sound = edited(&[]);
        let halved = [Key::Bandwidth, Key::Update, Key::Copy].map(|key| (key, 0.55));
        for (changes, forced) in [(&[(Key::Bandwidth, 0.1)][..], 21.01e9), (&halved, 14.69e9)] {
            let kept = renewed(&sound, false, probed(changes)).unwrap();
            assert_eq!((kept.is_renewed, &kept.text), (false, &sound));
            assert!(kept.warnings[0].contains("memory.bandwidth is "), "{:?}", kept.warnings);
            let taken = renewed(&sound, true, probed(changes)).unwrap().machine;
            assert!((taken.number(Key::Bandwidth).unwrap() / forced - 1.0).abs() < 1e-3);
            assert_eq!(taken.list(Key::Directives), [PIN]);
            assert!(renewed(&taken.to_toml(), false, probed(&[])).unwrap().is_renewed);
        }
    }

    #[test]
    fn a_first_probe_keeps_no_rate_that_cannot_be_true() {
        let first =
            renewed("", false, probed(&[(Key::Bandwidth, 0.1), (Key::PeakF32, 0.1)])).unwrap();
        let rates = [Key::Bandwidth, Key::PeakF32].map(|key| first.machine.number(key));
        assert_eq!(rates, [Some(21.01e9), None]);
        assert!(first.warnings[0].contains("peak.f32 is 35.52 GFLOP/s, though"), "{first:?}");
    }

    #[test]
    fn a_gpus_fields_are_not_handed_to_a_cpu() {
        let refusal = renewed(&Machine::builtin("t4").unwrap().to_toml(), true, probed(&[]));
        assert!(refusal.unwrap_err().to_string().contains("describes a GPU"));
    }
}
