//! The names of architectures, and which code runs on which machine.

use crate::isa::Isa;

/// How the names of PTX's architectures start.
pub const PTX: &str = "compute_";
pub const SPIRV: &str = "spirv";
/// A compiler's own form, which the linker turns into machine code.
pub const LTO: &str = "lto";

/// Whether code for an architecture runs on a machine whose `isa` is this. It is unknown for a
/// machine of no known family.
pub fn runs_on(code: &str, isa: &str) -> Option<bool> {
    let isa = &isa.to_ascii_lowercase();
    let family = Isa::named(isa)?;
    Some(match code {
        LTO => true,
        SPIRV => family == Isa::Intel,
        _ if Isa::named(code) != Some(family) => false,
        // A listing may not say more than its family.
        _ if code == family.name() || family.is_cpu() => true,
        _ if family == Isa::Sass => nvidia(code, isa)?,
        _ if family == Isa::Amd => amd(code, isa.split(':').next()?),
        _ => code == isa,
    })
}

/// A cubin runs on later chips of its major version, and PTX on all later ones. The suffix `a`
/// binds code to one chip, and `f` to one major version.
fn nvidia(code: &str, isa: &str) -> Option<bool> {
    let (built, chip) = (capability(code)?, capability(isa)?);
    Some(match code.chars().last() {
        Some('a') => built == chip,
        Some('0'..='9') if code.starts_with(PTX) => built <= chip,
        _ => built / 10 == chip / 10 && built <= chip,
    })
}

/// Code runs only on the chip that it names, unless it names a generic processor.
fn amd(code: &str, chip: &str) -> bool {
    let among = |starts: &[&str]| starts.iter().any(|start| chip.starts_with(start));
    match code {
        "gfx9-generic" => among(&["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
        "gfx9-4-generic" => among(&["gfx94", "gfx95"]),
        "gfx12-generic" => among(&["gfx120"]),
        _ => match code.strip_suffix("-generic") {
            Some(start) => among(&[&start.replace('-', "")]),
            None => code == chip,
        },
    }
}

/// Whether a GPU has a matrix instruction. A listing may name no chip, and its products tell then.
pub fn has_product(isa: &str, opcode: &str) -> bool {
    let chip = capability(isa).unwrap_or_default();
    match opcode {
        _ if opcode.starts_with("UTC") => (100..120).contains(&chip),
        _ if opcode.ends_with("GMMA") => chip == 90,
        "DMMA" => chip >= 80,
        _ if opcode.contains("mfma") => isa.starts_with("gfx9"),
        _ if opcode.contains("wmma") => isa.starts_with("gfx11") || isa.starts_with("gfx12"),
        _ => true,
    }
}

/// The 90 of `sm_90a`.
pub fn capability(name: &str) -> Option<u32> {
    name.split_once('_')?.1.trim_end_matches(['a', 'f']).parse().ok()
}

/// Orders names within a family from old to new, and the general before the special.
pub fn rank(name: &str) -> (String, usize, String) {
    let family = name.split(|c: char| c.is_ascii_digit()).next().unwrap_or(name);
    (family.into(), capability(name).map_or(name.len(), |number| number as usize), name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_runs_where_its_vendor_says() {
        let runs = "sm_80:sm_80 sm_80:sm_89 sm_90a:sm_90 sm_100f:sm_103 compute_70:sm_90 \
                    sass:sm_75 gfx90a:gfx90a gfx11-generic:gfx1102 gfx10-3-generic:gfx1030 \
                    pvc:pvc spirv:pvc x86-64:avx2 aarch64:neon";
        let fails = "sm_80:sm_90 sm_86:sm_80 sm_90a:sm_100 sm_100a:sm_103 compute_90:sm_80 \
                     compute_90a:sm_100 compute_100f:sm_120 gfx908:gfx90a gfx9-generic:gfx908 \
                     gfx908:sm_90 xe-hpg:pvc x86-64:sm_90 sm_90:avx2 aarch64:avx512";
        for (pairs, wanted) in [(runs, true), (fails, false)] {
            for (code, isa) in pairs.split_whitespace().flat_map(|pair| pair.split_once(':')) {
                assert_eq!(runs_on(code, isa), Some(wanted), "{code} on {isa}");
            }
        }
        assert_eq!(runs_on("sm_90", "generic"), None);
    }
}
