//! nvcc, whose flags go to three tools that know nothing of each other's: its own front end, the
//! host's compiler, and ptxas.

use super::flag::{Flag, has, last_of_each};
use super::{Effect, arguments};
use crate::ledger::Hit;
use crate::text::among;

/// Each option's long name and its short one, and whether it takes a value.
const OPTIONS: [(&str, &str, bool); 24] = [
    ("gpu-architecture", "arch", true),
    ("gpu-code", "code", true),
    ("generate-code", "gencode", true),
    ("fmad", "fmad", true),
    ("ftz", "ftz", true),
    ("prec-div", "prec-div", true),
    ("prec-sqrt", "prec-sqrt", true),
    ("maxrregcount", "maxrregcount", true),
    ("compiler-options", "Xcompiler", true),
    ("ptxas-options", "Xptxas", true),
    ("compiler-bindir", "ccbin", true),
    ("options-file", "optf", true),
    ("def-load-cache", "dlcm", true),
    ("def-store-cache", "dscm", true),
    ("force-load-cache", "flcm", true),
    ("force-store-cache", "fscm", true),
    ("maxntid", "maxntid", true),
    ("minnctapersm", "minnctapersm", true),
    ("register-usage-level", "regUsageLevel", true),
    ("allow-expensive-optimizations", "allow-expensive-optimizations", true),
    ("use_fast_math", "use_fast_math", false),
    ("use-fast-math", "use_fast_math", false),
    ("extra-device-vectorization", "extra-device-vectorization", false),
    ("dlink-time-opt", "dlto", false),
];

fn option(word: &str) -> Option<(&'static str, bool)> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    let found = OPTIONS.iter().find(|(long, short, _)| name == *long || name == *short);
    found.map(|(_, short, takes_value)| (*short, *takes_value))
}

pub fn takes_value(word: &str) -> bool {
    option(word).is_some_and(|(_, takes_value)| takes_value)
}

/// Gives an option its short name, with one dash.
pub fn respell(name: &mut String) {
    let end = name.find('=').unwrap_or(name.len());
    if let Some((short, _)) = option(&name[..end]) {
        name.replace_range(..end, &format!("-{short}"));
    }
}

/// The flags that are passed on by an option such as `-Xcompiler`, in lists with commas or spaces.
fn passed(flag: &Flag, option: &str) -> Vec<Flag> {
    let Some(list) = flag.value(option) else { return Vec::new() };
    let written = &flag.written;
    let list = written.part(&written[written.len() - list.len()..]);
    let items = list.split([',', ' ', '\t', '"', '\'']).filter(|item| !item.is_empty());
    let mut items = items.map(|item| list.part(item));
    let mut flags = Vec::new();
    while let Some(item) = items.next() {
        let joined = takes_value(&item) || among("-fp-model -tp -mllvm", &item);
        let mut flag = match joined.then(|| items.next()).flatten() {
            Some(value) => Flag::pair(&item, &value),
            None => Flag::new(item),
        };
        arguments::respell(&mut flag.name);
        respell(&mut flag.name);
        flags.push(flag);
    }
    flags
}

/// What the host's compiler gets. That includes `-O`, and the flags that nvcc does not know, which
/// CMake has it forward.
pub fn for_host(flags: &[Flag]) -> Vec<Flag> {
    let own = |flag: &Flag| option(flag.option()).is_some();
    let of = |flag: &Flag| if own(flag) { passed(flag, "-Xcompiler") } else { vec![flag.clone()] };
    flags.iter().flat_map(of).collect()
}

pub fn for_ptxas(flags: &[Flag]) -> Vec<Flag> {
    flags.iter().flat_map(|flag| passed(flag, "-Xptxas")).collect()
}

pub fn device<'a>(flags: &'a [Flag], ptxas: &'a [Flag]) -> Effect<'a> {
    let mut effect = Effect::of(last_of_each(flags.iter()));
    effect.unfused = has(&effect.flags, "-fmad=false");
    let capped = flags.iter().chain(ptxas).any(|flag| flag.value("-maxrregcount").is_some());
    for flag in last_of_each(ptxas.iter()) {
        let ignored = match flag.option() {
            "-maxntid" | "-minnctapersm" if capped => "ptxas ignores it under -maxrregcount.",
            _ if flag.name == "-fmad=false" && !effect.unfused => {
                "It reaches only ptxas, and the front end has fused by then."
            }
            _ => {
                effect.flags.push(flag);
                continue;
            }
        };
        effect.hits.push(Hit::of("ignored", &flag.written).detail(ignored));
    }
    effect
}
