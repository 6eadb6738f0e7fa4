//! Which reader a file needs.

use std::path::Path;
use std::str::FromStr;

use crate::Error;
use crate::text::among;

/// The languages that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Language {
    // Builds and scripts come first: they are read in this order, and tell about the sources.
    /// `compile_commands.json`.
    Database,
    /// A verbose build log, or the output of `make -n`.
    Log,
    /// A Makefile.
    Make,
    /// A shell script, or a job script for Slurm.
    Shell,
    /// C, C++, CUDA, HIP or OpenCL.
    C,
    /// Fortran in free form.
    Fortran,
    /// Fortran in fixed form.
    FixedFortran,
    /// Python, for its Triton kernels.
    Python,
}

const NAMES: [(&str, Language); 8] = [
    ("c", Language::C),
    ("fortran", Language::Fortran),
    ("fixed-fortran", Language::FixedFortran),
    ("python", Language::Python),
    ("shell", Language::Shell),
    ("make", Language::Make),
    ("database", Language::Database),
    ("log", Language::Log),
];

const HEADERS: &str = "h hh hpp hxx h++ cuh inl ipp tcc tpp";

/// By the extension, in lower case.
const EXTENSIONS: [(&str, Language); 7] = [
    ("c cc cp cpp cxx c++ cppm cu hip cl i ii", Language::C),
    (HEADERS, Language::C),
    ("f90 f95 f03 f08 f18 cuf", Language::Fortran),
    ("f for ftn f77 fpp", Language::FixedFortran),
    ("py", Language::Python),
    ("sh bash ksh zsh csh sbatch slurm slrm sl sub job pbs lsf", Language::Shell),
    ("mk mak make", Language::Make),
];

/// Scripts and logs that the autotools write. They try compilers, and build nothing.
const GENERATED: &str = "configure config.guess config.sub config.status config.log libtool \
    ltmain.sh depcomp compile install-sh missing Makefile.in";

/// Files whose flags appear only in the build that is generated from them.
const GENERATORS: &str = "CMakeLists.txt meson.build Makefile.am SConstruct build.ninja";

pub fn is_header(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    among(HEADERS, &extension) || extension == "inc"
}

pub fn is_generated(path: &Path) -> bool {
    among(GENERATED, &file_name(path))
}

pub fn is_generator(path: &Path) -> bool {
    among(GENERATORS, &file_name(path))
}

/// Whether a module of Python has `setuptools` or PyTorch compile with flags of its own.
pub fn builds_extension(module: &str) -> bool {
    ["extra_compile_args", "extra_cuda_cflags"].iter().any(|option| module.contains(option))
}

/// Whether a Makefile is one that `make` starts from, and not a part of another.
pub fn is_main_makefile(path: &Path) -> bool {
    among("makefile gnumakefile", &file_name(path).to_lowercase())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Language {
    /// By the name of a file alone.
    pub(crate) fn of_name(name: &str) -> Option<Language> {
        let name = name.to_ascii_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        let stem = || stem.split(['.', '_', '-']).next().unwrap_or(stem);
        let listed = EXTENSIONS.iter().find(|(list, _)| among(list, extension));
        match extension {
            _ if listed.is_some() => listed.map(|(_, language)| *language),
            "json" => name.contains("compile_commands").then_some(Language::Database),
            "log" => Some(Language::Log),
            "makefile" => Some(Language::Make),
            "md" | "txt" | "rst" | "out" | "html" | "bak" | "orig" => None,
            _ => among("makefile gnumakefile make", stem()).then_some(Language::Make),
        }
    }

    pub(crate) fn of_path(path: &Path) -> Option<Language> {
        Language::of_name(&file_name(path))
    }

    /// By the `#!` line of a script, or the header of a job.
    pub(crate) fn of_script(text: &str) -> Option<Language> {
        let Some(line) = text.lines().next().and_then(|line| line.strip_prefix("#!")) else {
            return text.lines().any(|line| line.starts_with("#SBATCH")).then_some(Language::Shell);
        };
        line.split(['/', ' ']).find_map(|word| match word {
            _ if among("sh bash dash ksh zsh csh tcsh", word) => Some(Language::Shell),
            _ if word.starts_with("python") => Some(Language::Python),
            _ => (word == "make").then_some(Language::Make),
        })
    }

    /// By the look of a text that has no telling name. What looks like nothing else is a log.
    pub(crate) fn guess(text: &str) -> Language {
        let opens = |line: &str, starts: &[&str]| {
            let head = |start: &str| line.get(..start.len()).unwrap_or("");
            starts.iter().any(|start| head(start).eq_ignore_ascii_case(start))
        };
        let has = |starts: &[&str]| text.lines().any(|line| opens(line, starts));
        let indented = |starts: &[&str]| text.lines().any(|line| opens(line.trim_start(), starts));
        let json = text.trim_start().strip_prefix('[').map(str::trim_start);
        match Language::of_script(text) {
            Some(language) => language,
            None if json.is_some_and(|rest| rest.starts_with(['{', ']'])) => Language::Database,
            // A compiler's diagnostics quote the source, so a log may have lines of any language.
            None if text.lines().any(crate::log::is_compile) => Language::Log,
            None if has(&["import ", "from triton"]) => Language::Python,
            None if has(&["c$omp", "*$omp", "c$acc", "*$acc"]) => Language::FixedFortran,
            None if indented(&["!$", "!dir$", "subroutine ", "end program"]) => Language::Fortran,
            None if indented(&["#pragma", "#include", "#define", "typedef "]) => Language::C,
            None if text.contains("\n\t$(") => Language::Make,
            None => Language::Log,
        }
    }

    pub(crate) fn is_source(self) -> bool {
        matches!(self, Language::C | Language::Fortran | Language::FixedFortran)
    }
}

impl FromStr for Language {
    type Err = Error;
    fn from_str(name: &str) -> Result<Language, Error> {
        Error::choose("language", &NAMES, name)
    }
}
