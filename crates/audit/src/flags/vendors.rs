//! What is in effect after the flags of Intel's compilers, and of NVIDIA's HPC compilers.

use super::flag::{Flag, has, last_of_each};
use super::{Effect, Unit};
use crate::ledger::Hit;
use crate::text::{among, is_known};

/// How the names start that Intel's `-x` takes, in upper case.
const INTEL_STARTS: [&str; 9] =
    ["HOST", "SSE", "SSSE", "AVX", "CORE", "COMMON-", "MIC-", "ATOM_", "KN"];

/// A part of each of the code names of processors, which it takes too.
const INTEL_PARTS: [&str; 6] = ["LAKE", "WELL", "BRIDGE", "RAPIDS", "MONT", "FOREST"];

/// The names that it took up to version 10.
const INTEL_LETTERS: &str = "K W N B P O T S";

/// Whether the rest of a flag after `-x` names an instruction set of Intel's.
pub fn is_intel_processor(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let named = INTEL_STARTS.iter().any(|start| upper.starts_with(start))
        || INTEL_PARTS.iter().any(|part| upper.contains(part));
    (named || among(INTEL_LETTERS, name)) && !name.contains('=')
}

pub fn intel<'a>(flags: &'a [Flag], unit: &Unit) -> Effect<'a> {
    let level = flags.iter().rfind(|flag| flag.name.starts_with("-O"));
    let (mut model, mut contraction, mut others) = (None::<&Flag>, None::<&Flag>, Vec::new());
    for flag in flags {
        let strict = model.is_some_and(is_strict);
        match flag.value("-ffp-model").unwrap_or(&flag.name) {
            // These are added to a model. The first three imply `precise` where there is none.
            "source" | "double" | "extended" if strict => {}
            "except" | "no-except" => {}
            "-Ofast" if level.is_some_and(|level| !std::ptr::eq(level, flag)) => {}
            "-Ofast" | "-ffast-math" | "-fno-fast-math" => model = Some(flag),
            "-fma" | "-no-fma" => contraction = Some(flag),
            name if name.starts_with("-ffp-contract=") => contraction = Some(flag),
            _ if flag.name.starts_with("-ffp-model=") => {
                model = Some(flag);
                // A strict model changes only the default of `-fma`.
                contraction = contraction.filter(|old| old.name == "-fma" || !is_strict(flag));
            }
            _ => others.push(flag),
        }
    }
    let mut effect = Effect::of(last_of_each(others.into_iter()));
    let is_level = |flag: &Flag| level.is_some_and(|level| std::ptr::eq(level, flag));
    effect.flags.retain(|flag| !flag.name.starts_with("-O") || is_level(flag));
    effect.flags.extend(model.into_iter().chain(contraction));
    effect.unfused = match contraction {
        Some(flag) => matches!(&*flag.name, "-no-fma" | "-ffp-contract=off"),
        None => model.is_some_and(is_strict),
    };
    effect.vectorizer_off = has(&effect.flags, "-no-vec") || has(&effect.flags, "-fno-vectorize");
    match model {
        Some(flag) if flag.name == "-fno-fast-math" => {
            effect.hits.push(Hit::of("model-precise", &flag.written).met(effect.unfused));
        }
        None if unit.has_defaults && !has(&effect.flags, "-fast") => {
            effect.hits.push(Hit::of("model-default", &unit.program.without("-fp-model")));
        }
        _ => {}
    }
    effect
}

fn is_strict(flag: &Flag) -> bool {
    matches!(flag.value("-ffp-model"), Some("strict" | "consistent"))
}

/// A flag for each item of an option's list, as in `-fp-model=precise,source` and `-gpu=cc80,nofma`.
pub fn unlisted(flags: &[Flag]) -> Vec<Flag> {
    let items = |flag: &Flag| {
        let (option, list) = flag.name.split_once('=')?;
        let (option, list) = match option {
            "-ta" => ("-gpu", list.split_once([':', ',']).map_or("", |(_, list)| list)),
            "-Mcuda" => ("-gpu", list),
            "-gpu" | "-ffp-model" if list.contains(',') || !is_known(list) => (option, list),
            _ => return None,
        };
        let item = |item| Flag::new(flag.written.replaced(format!("{option}={item}")));
        Some(list.split(',').map(item).collect())
    };
    flags.iter().flat_map(|flag| items(flag).unwrap_or_else(|| vec![flag.clone()])).collect()
}

/// For the host, and for the device.
pub fn nvhpc(flags: &[Flag]) -> [Effect<'_>; 2] {
    let last = last_of_each(flags.iter());
    let (device, host): (Vec<_>, Vec<_>) = last.iter().partition(|f| f.name.starts_with("-gpu="));
    let (mut host, mut device) = (Effect::of(host), Effect::of(device));
    host.unfused = has(&last, "-Mnofma");
    host.vectorizer_off = has(&last, "-Mnovect");
    device.unfused = has(&last, "-gpu=nofma") || (host.unfused && !has(&last, "-gpu=fma"));
    [host, device]
}
