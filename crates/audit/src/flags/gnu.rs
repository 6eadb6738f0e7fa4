//! What is in effect after the flags of GCC or Clang. They spell their flags alike, and resolve them
//! differently: GCC applies the level first, wherever it stands, and Clang reads from left to right.

use super::flag::{Flag, has, last_of_each};
use super::{Compiler, Effect, Unit};
use crate::ledger::Hit;

/// The parts of fast-math, each with the flag that turns it on and the one that turns it off.
const PARTS: [(&str, &str); 6] = [
    ("-funsafe-math-optimizations", "-fno-unsafe-math-optimizations"),
    ("-fassociative-math", "-fno-associative-math"),
    ("-freciprocal-math", "-fno-reciprocal-math"),
    ("-fno-signed-zeros", "-fsigned-zeros"),
    ("-fno-trapping-math", "-ftrapping-math"),
    ("-ffinite-math-only", "-fno-finite-math-only"),
];
const UNSAFE: usize = 0;
const ASSOCIATIVE: usize = 1;
const NO_SIGNED_ZEROS: usize = 3;
const NO_TRAPPING: usize = 4;
const FINITE: usize = 5;

/// The first GCC in which `-ffp-contract=on` fuses.
const GCC_CONTRACTS_ON: u32 = 14;

/// Flags that people take for a ban on contraction.
const LOOKALIKES: [&str; 5] =
    ["-mno-fma", "-fno-fast-math", "-frounding-math", "-std=c1", "-std=c9"];

/// The state of floating-point arithmetic.
#[derive(Default)]
struct Math<'a> {
    /// The flag that turned on each of [`PARTS`].
    parts: [Option<&'a Flag>; 6],
    /// The flag that decides contraction.
    contraction: Option<&'a Flag>,
    /// A ban on contraction, and the flag that lifted it.
    undone: Option<(&'a Flag, &'a Flag)>,
}

fn is_fast(flag: &Flag) -> bool {
    matches!(&*flag.name, "-ffast-math" | "-Ofast" | "-ffp-model=fast" | "-ffp-model=aggressive")
}

fn bans_contraction(flag: &Flag) -> bool {
    matches!(&*flag.name, "-ffp-contract=off" | "-ffp-model=strict")
}

impl<'a> Math<'a> {
    /// Returns whether the flag is about arithmetic.
    fn apply(&mut self, flag: &'a Flag, clang: bool) -> bool {
        let name = &*flag.name;
        let model = clang && name.starts_with("-ffp-model=");
        let part = PARTS.iter().position(|(on, off)| name == *on || name == *off);
        let culprit = part.filter(|part| name == PARTS[*part].0).map(|_| flag);
        match part {
            Some(UNSAFE) => self.parts[..FINITE].fill(culprit),
            Some(part) => self.parts[part] = culprit,
            None if is_fast(flag) => self.parts.fill(Some(flag)),
            None if model || name == "-fno-fast-math" => self.parts.fill(None),
            None if name.starts_with("-ffp-contract=") => {}
            None => return false,
        }
        let unsafe_math = name == PARTS[UNSAFE].0;
        if name.starts_with("-ffp-contract=") || model || (clang && (is_fast(flag) || unsafe_math))
        {
            let ban = self.contraction.replace(flag).filter(|old| bans_contraction(old));
            self.undone = ban.map(|ban| (ban, flag)).or(self.undone);
        }
        true
    }

    /// The flags that change results.
    fn culprits(&self, clang: bool) -> impl Iterator<Item = &'a Flag> {
        let on = |part: usize| self.parts[part].is_some();
        let regroups = on(NO_SIGNED_ZEROS) && (clang || on(NO_TRAPPING));
        let counts = move |part| part != NO_TRAPPING && (part != ASSOCIATIVE || regroups);
        self.parts
            .into_iter()
            .enumerate()
            .filter_map(move |(part, flag)| flag.filter(|_| counts(part)))
    }
}

pub fn resolve<'a>(flags: &'a [Flag], unit: &Unit, compiler: Compiler) -> Effect<'a> {
    let clang = compiler == Compiler::Clang;
    let level = flags.iter().rfind(|flag| flag.name.starts_with("-O"));
    let is_level = |flag: &Flag| level.is_some_and(|level| std::ptr::eq(level, flag));
    let first = level.filter(|_| !clang);
    let rest = flags.iter().filter(|f| !f.name.starts_with("-O") || (clang && is_level(f)));
    let (mut math, mut others) = (Math::default(), Vec::new());
    for flag in first.into_iter().chain(rest) {
        if !math.apply(flag, clang) {
            others.push(flag);
        }
    }
    let mut effect = Effect::of(last_of_each(others.into_iter()));
    effect.flags.extend(math.culprits(clang));
    contraction(&math, unit, clang, &mut effect);
    leftovers(&math, flags, level, (unit, clang), &mut effect);
    vectorizer(flags, level, clang, &mut effect);
    if !effect.unfused {
        let lookalike =
            flags.iter().find(|f| LOOKALIKES.iter().any(|name| f.name.starts_with(name)));
        effect.doubt = lookalike.map(|flag| format!("`{}` is no ban on contraction.", flag.name));
    }
    effect
}

fn contraction<'a>(math: &Math<'a>, unit: &Unit, clang: bool, effect: &mut Effect<'a>) {
    let Some(flag) = math.contraction else { return };
    effect.unfused = bans_contraction(flag) && (clang || flag.name.starts_with("-ffp-contract"));
    effect.fuses_freely = clang && (is_fast(flag) || flag.name == "-ffp-contract=fast");
    let new_gcc = unit.driver.version.is_some_and(|version| version >= GCC_CONTRACTS_ON);
    if !clang && new_gcc && flag.name == "-ffp-contract=on" {
        effect.hits.push(Hit::of("contract", &flag.written));
    } else if flag.name.starts_with("-ffp-") {
        effect.flags.push(flag);
    }
    if let Some((ban, by)) = math.undone.filter(|_| !effect.unfused)
        && !by.name.starts_with("-ffp-contract=")
    {
        let detail = format!("Clang turns contraction back on at the later `{}`.", by.name);
        effect.hits.push(Hit::of("ignored", &ban.written).detail(detail));
    }
}

/// What remains of flags of fast-math that are not in effect as a whole.
fn leftovers(
    math: &Math,
    flags: &[Flag],
    level: Option<&Flag>,
    (unit, clang): (&Unit, bool),
    effect: &mut Effect,
) {
    let counts = |flag: &Flag| math.culprits(clang).any(|culprit| std::ptr::eq(culprit, flag));
    if let Some(flag) = math.parts[ASSOCIATIVE].filter(|flag| !counts(flag)) {
        let detail = "It needs -fno-signed-zeros, and in GCC -fno-trapping-math too.";
        effect.hits.push(Hit::of("no-effect", &flag.written).detail(detail));
    }
    let last = last_of_each(flags.iter());
    let ofast = level.filter(|flag| flag.name == "-Ofast" && !counts(flag));
    if let Some(flag) = ofast {
        let races = !clang && !has(&last, "-fno-allow-store-data-races");
        let rule = if races { "store-races" } else { "vectorizing-level" };
        effect.hits.push(Hit::of(rule, &flag.written));
    }
    let unsafe_math = last.iter().copied().find(|flag| !clang && flag.name == PARTS[UNSAFE].0);
    if let Some(flag) = ofast.or(unsafe_math).filter(|flag| unit.links && !counts(flag)) {
        effect.hits.push(Hit::of("fast-math-startup", &flag.written));
    }
}

/// Drops the flags of the vectorizers that others override, and says whether the level turns one on.
fn vectorizer(flags: &[Flag], level: Option<&Flag>, clang: bool, effect: &mut Effect) {
    let last = |names: &[&str]| {
        let is = |flag: &Flag| {
            let name = flag.name.strip_prefix("-fno-").or(flag.name.strip_prefix("-f"));
            let resets = clang && level.is_some_and(|level| std::ptr::eq(level, flag));
            resets || name.is_some_and(|name| names.contains(&name))
        };
        flags.iter().rfind(|flag| is(flag))
    };
    let deciders = match clang {
        true => [&["vectorize", "tree-vectorize"], &["slp-vectorize", "tree-slp-vectorize"]]
            .map(|names| last(names)),
        false => ["tree-loop-vectorize", "tree-slp-vectorize"]
            .map(|name| last(&[name]).or_else(|| last(&["tree-vectorize"]))),
    };
    let decides = |flag: &Flag| deciders.iter().flatten().any(|one| std::ptr::eq(*one, flag));
    effect.flags.retain(|flag| !flag.name.ends_with("vectorize") || decides(flag));
    let off = |flag: &Option<&Flag>| flag.is_some_and(|flag| flag.name.starts_with("-fno-"));
    let by_size = !clang && level.is_some_and(|flag| matches!(&*flag.name, "-Os" | "-Oz"));
    effect.vectorizer_off = by_size || deciders.iter().all(off);
}

/// The flags of a command of GCC for the device, if it has any of its own:
/// `-foffload-options=[TARGETS=]FLAGS`, or the older `-foffload=`.
pub fn offloaded(flags: &[Flag]) -> Option<Vec<Flag>> {
    let lists = flags.iter().filter(|flag| flag.name.starts_with("-foffload"));
    let lists = lists.filter_map(|flag| Some((flag, &flag.name[flag.name.find("=-")? + 1..])));
    let own = lists.flat_map(|(flag, list)| {
        list.split_ascii_whitespace().map(|word| Flag::new(flag.written.replaced(word)))
    });
    let own: Vec<Flag> = own.collect();
    let shared = flags.iter().filter(|flag| !flag.name.starts_with("-m")).cloned();
    (!own.is_empty()).then(|| shared.chain(own).collect())
}

/// The flags of a command of Clang for the host, and those for the device.
pub fn sides(flags: &[Flag]) -> [Vec<Flag>; 2] {
    let (mut sides, mut late) = ([Vec::new(), Vec::new()], Vec::new());
    for flag in flags {
        let inner = |name: &str| {
            let mut name = name.to_owned();
            super::arguments::respell(&mut name);
            Flag { name, written: flag.written.clone() }
        };
        // The option may have a value of its own: `-Xopenmp-target=TRIPLE -march=ARCH`.
        let value = || flag.written.split_once(' ').map_or("", |(_, value)| value);
        match flag.option() {
            "-Xclang" => late.push(inner(value())),
            "-Xarch_host" => sides[0].push(inner(value())),
            "-Xarch_device" | "-Xopenmp-target" => {
                sides[1].push(inner(&value().replace("-march=", "--offload-arch=")));
            }
            "--offload-arch" | "--cuda-gpu-arch" | "--amdgpu-target" => sides[1].push(flag.clone()),
            "-march" | "-mcpu" => sides[0].push(flag.clone()),
            _ if flag.name.starts_with("-m") && !flag.name.contains("wavefront") => {
                sides[0].push(flag.clone());
            }
            _ => sides.iter_mut().for_each(|side| side.push(flag.clone())),
        }
    }
    // What goes straight to the compiler comes after all that the driver passes to it.
    sides.iter_mut().for_each(|side| side.extend(late.iter().cloned()));
    sides
}
