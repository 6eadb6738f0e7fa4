//! Whether a machine of the right family has the instructions that each function needs.

use crate::isa::Isa;
use crate::survey::Counted;
use crate::{Kind, Options, Unit, architecture};

/// Symbols through which code asks what its processor has, other than by `cpuid`.
const ASKERS: [(Isa, &str); 6] = [
    (Isa::X86, "__cpu_model"),
    (Isa::X86, "__cpu_features"),
    (Isa::X86, "__x86_get_cpu_feature"),
    // The parts of glibc, such as libm, look in the loader's record.
    (Isa::X86, "_rtld_global_ro"),
    (Isa::Aarch64, "__aarch64_cpu_features"),
    (Isa::Aarch64, "getauxval"),
];

/// A set of vector instructions that not every processor of its family has. Each of x86's takes in
/// those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extension {
    Avx,
    Avx2,
    Avx512,
    Sve,
}

impl Extension {
    fn name(self) -> &'static str {
        ["AVX", "AVX2", "AVX-512", "SVE"][self as usize]
    }

    /// Whether a machine has it, by its `isa`. One that this release does not know may have any.
    fn is_in(self, isa: &str, options: &Options) -> bool {
        match isa {
            _ if isa.starts_with("sse") => false,
            "avx" => self <= Extension::Avx,
            "avx2" => self <= Extension::Avx2,
            // SME brings SVE's registers with it.
            "neon" => !options.lacks.contains(&Unit::Matrix),
            _ => true,
        }
    }
}

/// What became of the functions that the machine cannot run.
pub enum Unfit {
    /// The file can choose others at run time, so they were left out. This is the warning.
    LeftOut(String),
    /// Nothing keeps them from being called. This says what the first one needs.
    Fatal(String),
}

/// Whether the code in a file may ask its processor what it has. A GPU's kernels are chosen by the host.
pub fn can_choose(file: &[u8], functions: &[Counted], isa: &str) -> bool {
    let Some(family) = Isa::named(isa).filter(|family| family.is_cpu()) else { return true };
    let is_named = |name: &str| memchr::memmem::find(file, name.as_bytes()).is_some();
    functions.iter().any(|function| function.counts.has_cpuid)
        || ASKERS.iter().any(|(own, name)| *own == family && is_named(name))
}

/// Takes out the functions that cannot run, if the file `can_choose` and has others that compute.
pub fn sift(functions: &mut Vec<Counted>, can_choose: bool, options: &Options) -> Option<Unfit> {
    let isa = options.isa.as_deref()?.to_ascii_lowercase();
    let lack = |function: &Counted| lack(function, &isa, options);
    let unfit: Vec<&Counted> =
        functions.iter().filter(|function| lack(function).is_some()).collect();
    let is_main = |function: &&Counted| function.symbol == "main";
    let first = unfit.iter().copied().max_by_key(|f| (is_main(f), f.counts.arithmetic()))?;
    let (name, need) = (crate::names::demangle(&first.symbol), lack(first)?);
    let needs = format!("`{name}` needs {need}, which that machine lacks");
    let count = unfit.len();
    // A file may ask its processor only to refuse it, and have nothing else to do the work.
    let is_stand_in = |own: &Counted| own.counts.arithmetic() > 0 && lack(own).is_none();
    if !can_choose || is_main(&first) || !functions.iter().any(is_stand_in) {
        return Some(Unfit::Fatal(needs));
    }
    functions.retain(|function| lack(function).is_none());
    Some(Unfit::LeftOut(format!(
        "{needs}. The file can choose its code at run time, so the functions that cannot run were \
         left out ({count})"
    )))
}

/// The first thing that a function needs and the machine lacks.
fn lack(function: &Counted, isa: &str, options: &Options) -> Option<String> {
    let counts = &function.counts;
    if let Some(extension) = counts.extension.filter(|needed| !needed.is_in(isa, options)) {
        return Some(extension.name().into());
    }
    // A dot product counts for the FMA unit, but is no FMA.
    let uses = |unit: &&Unit| match unit {
        Unit::Fma => counts.reaching(Unit::Fma) > counts.of(Kind::Dot),
        unit => counts.reaching(**unit) > 0,
    };
    let unit = options.lacks.iter().find(uses).map(|unit| format!("the {} unit", unit.name()));
    let is_foreign = |(opcode, _): &(&str, u64)| !architecture::has_product(isa, opcode);
    unit.or_else(|| counts.opcodes(Kind::Matrix).find(is_foreign).map(|(opcode, _)| opcode.into()))
}
