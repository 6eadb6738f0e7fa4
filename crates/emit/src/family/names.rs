//! C identifiers for the kernel's names.

use std::collections::{HashMap, HashSet};

/// Keywords, and what compilers define without being asked.
const RESERVED: &str = "alignas alignof asm auto bool break case char const constexpr continue default do double \
    else enum extern false float for goto i386 if inline int linux long main mips nullptr pixel powerpc register \
    restrict return short signed sizeof sparc static static_assert struct sun switch thread_local true typedef \
    typeof typeof_unqual union unix unsigned vector void volatile while";

/// The same for C++, CUDA, HIP and OpenCL C, with the macros in small letters of their headers.
const RESERVED_ON_DEVICES: &str = "and and_eq assert bitand bitor blockDim blockIdx catch char16_t char32_t char8_t \
    barrier class co_await co_return co_yield compl complex concept const_cast constant consteval constinit decltype delete \
    dynamic_cast errno event_t explicit export friend generic global gridDim half imaginary kernel local \
    math_errhandling mutable namespace new noexcept not not_eq operator or or_eq pipe private protected public quad \
    read_only read_write reinterpret_cast requires sampler_t sched_priority static_cast stderr stdin stdout template \
    this threadIdx throw try typeid typename using vec_step virtual warpSize wchar_t write_only xor xor_eq \
    L_ctermid L_cuserid L_tmpnam P_tmpdir";

/// How the other macros and built-in types of those headers start.
const PREFIXES_ON_DEVICES: [&str; 12] = [
    "cuda",
    "hip",
    "omp_",
    "acc_device",
    "acc_async",
    "acc_on_",
    "cl_",
    "cles_",
    "pocl_",
    "image1d",
    "image2d",
    "image3d",
];

/// Python's keywords, what a module of Triton names, and what its launcher takes or names beside a
/// kernel's parameters.
const RESERVED_IN_PYTHON: &str = "False None True and as assert async await class def del elif except finally from \
    global import in is lambda nonlocal not or pass raise try with yield \
    range tl torch triton \
    backend debug enable_fp_fusion grid instrumentation_mode maxnreg num_ctas num_stages num_warps options params \
    self specialization specialize_impl stream warmup device device_type interpreter_semantic \
    arch backend_name clc extern_libs ir_override kpack waves_per_eu warp_size";

#[derive(Clone, Copy, Default)]
enum Language {
    #[default]
    C,
    /// C++ and OpenCL C too, after their headers.
    Device,
    Python,
}

/// The identifiers in scope.
#[derive(Default)]
pub struct Names {
    language: Language,
    taken: HashSet<String>,
    /// For each stem, a suffix below which all are taken. Suffix 0 is the bare stem.
    next: HashMap<String, usize>,
    /// The declarations in order: each name, its stem, and what `next` had for that before.
    stack: Vec<(String, String, usize)>,
}

impl Names {
    /// For code that is compiled as C++ or OpenCL C, or after their headers.
    pub fn wary() -> Names {
        Names { language: Language::Device, ..Names::default() }
    }

    /// For a module of Triton.
    pub fn python() -> Names {
        Names { language: Language::Python, ..Names::default() }
    }

    /// An identifier like `wanted` that hides nothing in scope.
    pub fn declare(&mut self, wanted: &str) -> String {
        let stem = match (self.language, identifier(wanted)) {
            (Language::Device, _) => wary_identifier(wanted),
            (Language::Python, name) if RESERVED_IN_PYTHON.split(' ').any(|word| word == name) => {
                format!("x_{name}")
            }
            (_, name) => name,
        };
        let with = |suffix| if suffix == 0 { stem.clone() } else { format!("{stem}_{suffix}") };
        let first = self.next.get(&stem).copied().unwrap_or(0);
        let mut suffix = first;
        while !self.taken.insert(with(suffix)) {
            suffix += 1;
        }
        let name = with(suffix);
        self.next.insert(stem.clone(), suffix + 1);
        self.stack.push((name.clone(), stem, first));
        name
    }

    /// A mark to give to [`Names::leave`] at the end of a block.
    pub fn enter(&self) -> usize {
        self.stack.len()
    }

    pub fn leave(&mut self, mark: usize) {
        for (name, stem, first) in self.stack.drain(mark..).rev() {
            self.taken.remove(&name);
            self.next.insert(stem, first);
        }
    }
}

/// `name` in ASCII, and clear of C's words and of the generated code's own.
pub fn identifier(name: &str) -> String {
    let plain: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let ours = plain.to_ascii_lowercase().starts_with("rc_")
        || plain == "rc"
        || plain.starts_with("rhocast");
    let usable = plain.starts_with(|c: char| c.is_ascii_alphabetic()) && !ours;
    if usable && !RESERVED.split(' ').any(|word| word == plain) {
        plain
    } else {
        format!("x_{plain}")
    }
}

/// The same, and also clear of what a device's compiler and its headers may define.
pub fn wary_identifier(name: &str) -> String {
    let name = identifier(name);
    // `NAN` and `M_PIf` may be macros. `X`, `W10`, `Bias` and `A_tile` are not.
    let like_a_macro = matches!(
        name.as_bytes(),
        [b'A'..=b'Z', b'A'..=b'Z' | b'_', third, ..] if !third.is_ascii_lowercase()
    );
    let taken = like_a_macro
        || PREFIXES_ON_DEVICES.iter().any(|prefix| name.starts_with(prefix))
        || RESERVED_ON_DEVICES.split(' ').any(|word| word == name);
    if taken { format!("x_{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_clear_of_c_and_of_each_other() {
        let mut names = Names::default();
        let wanted =
            ["i", "i", "i_1", "int", "linux", "rc_fma8", "RC_HAS", "__x", "α", "β", "x_int"];
        let got = wanted.map(|name| names.declare(name));
        let expected = [
            "i",
            "i_1",
            "i_1_1",
            "x_int",
            "x_linux",
            "x_rc_fma8",
            "x_RC_HAS",
            "x___x",
            "x__",
            "x___1",
            "x_int_1",
        ];
        assert_eq!(got, expected);
        names.leave(1);
        assert_eq!(names.declare("i"), "i_1");
    }

    /// A search from the first suffix would take minutes.
    #[test]
    fn a_name_that_every_stage_wants_is_found_at_once() {
        let mut names = Names::default();
        for _ in 0..50_000 {
            names.declare("acc");
        }
        assert_eq!(names.declare("acc"), "acc_50000");
    }
}
