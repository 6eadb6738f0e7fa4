//! The instruction sets that a file asks of its compiler, so that its speed does not hang on a flag.

/// What a file is derived for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// All that it needs is in the compiler's baseline, as SSE2 and NEON are.
    Baseline,
    /// AVX with no FMA.
    Avx,
    /// AVX2, with FMA.
    Avx2,
    /// The four parts of AVX-512 that every server with it has.
    Avx512,
    /// RISC-V's V, which only a flag turns on.
    Rvv,
}

/// The extensions of x86-64, as compilers name them. Each [`Isa`] has those up to its last one.
const X86: [&str; 8] =
    ["avx", "avx2", "fma", "f16c", "avx512f", "avx512vl", "avx512bw", "avx512dq"];

impl Isa {
    /// That of a machine. One that names none is taken for an x86-64 with such vectors.
    pub fn of(name: Option<&str>, vector_bytes: i64) -> Isa {
        match (name, vector_bytes) {
            (Some("avx512"), _) | (None, 64) => Isa::Avx512,
            (Some("avx2"), _) | (None, 32) => Isa::Avx2,
            (Some("avx"), _) => Isa::Avx,
            (Some("rvv"), _) => Isa::Rvv,
            _ => Isa::Baseline,
        }
    }

    /// The lines that open a file, whose `helpers` ask for extensions by [`macros`].
    pub(super) fn request(self, helpers: &str) -> String {
        let (name, count) = match self {
            Isa::Baseline => return String::new(),
            Isa::Rvv => return include_str!("rvv.h").into(),
            Isa::Avx => ("AVX", 1),
            Isa::Avx2 => ("AVX2 with FMA", 4),
            Isa::Avx512 => ("AVX-512", 8),
        };
        let sets = &X86[..count];
        let join = |sets: &[&str], each: fn(&str) -> String, between: &str| {
            sets.iter().map(|set| each(set)).collect::<Vec<_>>().join(between)
        };
        let is_needed = |set: &&str| *set != "f16c" || helpers.contains(&own_macro(set));
        let needed: Vec<&str> = sets.iter().copied().filter(is_needed).collect();
        // Older compilers cannot ask for F16C, and every processor with AVX2 has it.
        let asked: Vec<&str> = sets.iter().copied().filter(|set| *set != "f16c").collect();
        include_str!("x86.h.in")
            .replace("$NAME", name)
            .replace("$SETS", &sets.join(","))
            .replace("$FLAGGED", &join(&needed, is_flagged, " && "))
            .replace("$DEFINE", &join(sets, |set| format!("#define {}", own_macro(set)), "\n"))
            .replace(
                "$PRESENT",
                &join(&asked, |set| format!("__builtin_cpu_supports({set:?})"), " && "),
            )
    }
}

/// Defines the macro of each extension that the flags turn on, and that `helpers` ask for. The
/// compiler's own do not follow a function's attribute.
pub(super) fn macros(helpers: &str) -> String {
    let asked = X86.iter().filter(|set| helpers.contains(&format!("({})", own_macro(set))));
    let define =
        |set: &&str| format!("#if {}\n#define {}\n#endif\n", is_flagged(set), own_macro(set));
    asked.map(define).collect()
}

fn own_macro(set: &str) -> String {
    format!("RC_{}", set.to_uppercase())
}

fn is_flagged(set: &str) -> String {
    format!("defined(__{}__)", set.to_uppercase())
}
