//! What a command tells the preprocessor: its macros, its compiler's, and where headers are.

use super::compiler::Compiler::{self, Clang, Gcc, Intel, Nvcc, Nvhpc};
use super::{Arguments, Driver, Flag, Unit};
use crate::command::Site;
use crate::facts::Preamble;
use crate::text::{base_name, hide, is_known};
use crate::{MacroSetting, files};

/// Macros by which sources tell compilers apart, each with the families that may define it. Every
/// family may pose as GCC.
const IDENTITIES: [(&str, &[Compiler]); 6] = [
    ("__clang__", &[Clang, Intel, Nvcc]),
    ("__INTEL_COMPILER __INTEL_LLVM_COMPILER __INTEL_CLANG_COMPILER __ICC", &[Intel, Nvcc]),
    ("__NVCOMPILER __PGI", &[Nvhpc, Nvcc]),
    ("__CUDACC__ __CUDA_ARCH__", &[Clang, Intel, Nvhpc, Nvcc]),
    ("__HIP__ __HIPCC__ __HIP_DEVICE_COMPILE__ _MSC_VER", &[Clang, Intel, Nvcc]),
    ("_CRAYC __NEC__ __IBMC__ __IBMCPP__ __SUNPRO_C __SUNPRO_CC", &[]),
];

/// The macro that a family always defines, in C and in Fortran alike.
const OWN_MACROS: [(Compiler, &str); 2] = [(Gcc, "__GNUC__"), (Nvcc, "__NVCC__")];

pub(super) fn preamble(
    arguments: &Arguments,
    flags: &[Flag],
    Unit { program, driver, .. }: &Unit,
    site: &Site,
    openmp: bool,
) -> Preamble {
    let resolved = site.recorded && arguments.unresolved.is_empty();
    let mut macros =
        if resolved { predefined(program, *driver, flags, openmp) } else { Vec::new() };
    let adds_its_own =
        matches!(driver.families, [] | [Nvcc]) || base_name(program).starts_with("hip");
    let mut complete = resolved && !arguments.hides_macros && !adds_its_own;
    for flag in flags {
        match flag.name.split_at_checked("-D".len()) {
            Some(("-D", text)) => macros.extend(note(MacroSetting::define(text), &mut complete)),
            Some(("-U", name)) => macros.extend(note(MacroSetting::undefine(name), &mut complete)),
            // As in `-Xarch_device -DX`.
            _ => complete &= !flag.name.contains("=-D"),
        }
    }
    let folders = arguments.folders.iter().filter(|folder| is_known(folder));
    let folders = folders.map(|folder| files::tidy(&site.folder.join(folder))).collect();
    Preamble { macros, folders, complete }
}

/// A setting that cannot be read may be of any macro.
fn note<E>(setting: Result<MacroSetting, E>, complete: &mut bool) -> Option<MacroSetting> {
    *complete &= setting.is_ok();
    setting.ok()
}

/// Those that the compiler surely defines, with a value that is not known, or surely does not.
fn predefined(program: &str, driver: Driver, flags: &[Flag], openmp: bool) -> Vec<MacroSetting> {
    if driver.families.is_empty() {
        return Vec::new();
    }
    let foreign = IDENTITIES
        .iter()
        .filter(|(_, families)| families.iter().all(|family| !driver.families.contains(family)));
    let mut undefined: Vec<&str> = foreign.flat_map(|(names, _)| names.split(' ')).collect();
    let own = OWN_MACROS.iter().filter(|(family, _)| driver.families == [*family]);
    let mut defined: Vec<&str> = own.map(|(_, name)| *name).collect();
    // Cray's and IBM's newer compilers are Clang under another name.
    if !matches!(driver.families, [Clang | Nvcc]) || base_name(program).starts_with("clang") {
        undefined.extend(["__cray__", "__ibmxl__"]);
    }
    let crosses = program.contains("mingw") || flags.iter().any(|it| it.value("-target").is_some());
    if cfg!(unix) && !crosses && !program.contains(".exe") {
        undefined.extend(["_WIN32", "_WIN64"]);
    }
    let may_enable = |flag: &Flag| flag.name.contains("openmp") || flag.option() == "-mp";
    if !flags.iter().any(may_enable) {
        undefined.push("_OPENMP");
    } else if openmp && driver.families != [Nvcc] {
        defined.push("_OPENMP");
    }
    let defined =
        defined.iter().map(|name| MacroSetting::define(&format!("{name}={}", hide(name))));
    defined.chain(undefined.into_iter().map(MacroSetting::undefine)).flatten().collect()
}
