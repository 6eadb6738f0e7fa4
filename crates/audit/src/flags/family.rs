//! Which family a compiler is most likely of, when its name does not tell.
//!
//! If neither a flag nor a condition gives the family away, the flags are judged as GCC's, and a
//! finding that differs for Clang is marked `if the compiler is Clang`.

use super::compiler::Compiler::{self, Clang, Gcc, Intel, Nvhpc};
use super::{Driver, Flag, Judgement, Unit};
use crate::text::among;

/// The starts of flags, as they are written, that give a family away. Intel's newer compilers take
/// Clang's too, so Intel's come first.
const OWN_FLAGS: [(Compiler, &str); 3] = [
    (
        Intel,
        "-fp-model -fp-speculation -fimf- -qopenmp -fiopenmp -qopt- -qno-opt -qmkl -ipo -no-prec- \
         -no-fma -no-vec -ax",
    ),
    (Nvhpc, "-Mnofma -Mfma -Mvect -Mipa -Minfo -Munroll -Mfprelaxed -gpu= -tp -ta= -acc -fastsse"),
    (Clang, "-Xclang -Xarch_ -mllvm -ffp-model= --offload-arch -fno-vectorize -fno-slp-vectorize"),
];

/// What builds call the families, beside the names of their compilers.
const VENDORS: [(Compiler, &str); 4] = [
    (Gcc, "gnu"),
    (Clang, "llvm aocc"),
    (Intel, "intel intel-llvm intel-classic oneapi"),
    (Nvhpc, "nvhpc pgi"),
];

/// Parts of the names of variables that choose a compiler.
const CHOOSERS: [&str; 5] = ["COMP", "TOOLCHAIN", "CC", "CXX", "FC"];

fn by_flags(flags: &[Flag]) -> Option<Compiler> {
    let tells = |(family, starts): &(Compiler, &str)| {
        flags.iter().any(|flag| {
            (*family == Intel && flag.value("-x").is_some())
                || starts.split(' ').any(|start| flag.written.starts_with(start))
        })
    };
    OWN_FLAGS.into_iter().find(tells).map(|(family, _)| family)
}

/// By a condition such as `$(COMPILER) is "GNU"`.
fn by_guard(guard: &str) -> Option<Compiler> {
    guard.split(" and ").find_map(|condition| {
        let (variable, value) = condition.split_once(" is \"")?;
        CHOOSERS.iter().find(|part| variable.to_ascii_uppercase().contains(*part))?;
        let value = value.trim_end_matches('"').to_ascii_lowercase();
        match Driver::named(&value).map(|driver| driver.families) {
            Some([family @ (Gcc | Clang | Intel | Nvhpc)]) => Some(*family),
            _ => VENDORS.iter().find(|(_, names)| among(names, &value)).map(|(family, _)| *family),
        }
    })
}

impl Judgement {
    /// Judges a command as each family that its compiler may be of. A flag belongs to the first
    /// that has a finding on it, and the family that the command gives away goes first.
    pub(super) fn driver(&mut self, flags: &[Flag], unit: &Unit) {
        let (mut families, unit) = match unit.driver.families {
            [family] => return self.family(*family, flags, unit),
            [] => (vec![Gcc, Clang, Intel, Nvhpc], Unit { has_defaults: false, ..*unit }),
            some => (some.to_vec(), Unit { ..*unit }),
        };
        let evident = by_flags(flags).or_else(|| by_guard(unit.guard?));
        let evident = evident.filter(|family| families.contains(family));
        families.sort_by_key(|family| Some(*family) != evident);
        // Even those that it overrides, and so has no finding on.
        let is_its_own = |directive: &str| {
            let knows = |flag: &Flag| evident.and_then(|family| flag.judge(family.toolchain()));
            flags.iter().filter_map(knows).any(|hit| hit.directive == directive)
        };
        for family in families {
            let mut alone = Judgement::new();
            alone.family(family, flags, &unit);
            let hits = alone.hits.into_iter().filter_map(|new| {
                let mut earlier = self.hits.iter().filter(|old| old.directive == new.directive);
                match evident {
                    Some(evident) if evident == family => Some(new),
                    // Clang spells its flags as GCC does, and resolves some of them otherwise.
                    None if family == Clang => earlier
                        .all(|old| (&old.rule.id, old.verdict()) != (&new.rule.id, new.verdict()))
                        .then(|| new.only_if("the compiler is Clang")),
                    _ => (earlier.next().is_none() && !is_its_own(&new.directive)).then_some(new),
                }
            });
            self.hits.append(&mut hits.collect());
            self.unfused &= alone.unfused && !unit.driver.families.is_empty();
            self.fuses_freely |= alone.fuses_freely && !unit.driver.families.is_empty();
        }
    }
}
