//! Finding and running the C compiler.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::qemu::Family;
use crate::{Error, flags, host};

/// Lines of a failed compile's output that an error keeps. The first ones name the cause.
const DIAGNOSTIC_LINES: usize = 30;

/// A C compiler, with rhocast's pinned flags for this host.
#[derive(Clone, Debug)]
pub struct Compiler {
    command: String,
    program: PathBuf,
    arguments: Vec<String>,
    /// The flags that name the instruction sets, if they are not this host's.
    sets: Option<Vec<String>>,
    extra: Vec<String>,
    /// Pinned flags that are left out.
    dropped: Vec<String>,
}

impl Compiler {
    /// `CC` if it is set, and else the first of `cc`, `gcc`, `clang`, `clang-NN` and `gcc-NN` on the
    /// `PATH`. On RISC-V clang comes first, since gcc before 14 makes scalar code of vectors there.
    pub fn find() -> Result<Compiler, Error> {
        let chosen = env::var_os("CC").unwrap_or_default();
        match chosen.to_string_lossy().trim() {
            "" if Family::RiscV64.is_host() => {
                Compiler::first_of(&["clang"]).or_else(|_| Compiler::first_of(&["cc", "gcc"]))
            }
            "" => Compiler::first_of(&["cc", "gcc", "clang"]),
            command => Compiler::named(command),
        }
    }

    /// The compiler of a command such as `clang` or `ccache gcc -m64`, split as a shell would.
    pub fn named(command: &str) -> Result<Compiler, Error> {
        let bad = |cause: &str| Error::BadCompiler { command: command.into(), cause: cause.into() };
        // A path with spaces in it needs no quotes.
        let words = match locate(command) {
            Some(_) => vec![command.to_owned()],
            None => shlex::split(command).ok_or_else(|| bad("a quote is left open"))?,
        };
        let (name, arguments) = words.split_first().ok_or_else(|| bad("it is empty"))?;
        let program = locate(name).ok_or_else(|| bad("there is no such program"))?;
        let arguments = arguments.to_vec();
        Ok(Compiler {
            command: command.into(),
            program,
            arguments,
            sets: None,
            extra: Vec::new(),
            dropped: Vec::new(),
        })
    }

    /// The first of `names` on the `PATH`, or else the newest numbered version of the last that has one.
    pub fn first_of(names: &[&str]) -> Result<Compiler, Error> {
        let plain = names.iter().find_map(|name| Compiler::named(name).ok());
        let numbered = || names.iter().rev().find_map(|name| newest_version(name));
        plain.or_else(|| Compiler::named(&numbered()?).ok()).ok_or(Error::NoCompiler)
    }

    /// Adds flags after the pinned ones, such as those of a sanitizer.
    pub fn with_flags(mut self, flags: &[&str]) -> Compiler {
        self.extra.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// Leaves out some pinned flags, and so leaves a choice to the compiler.
    pub fn without_flags(mut self, flags: &[&str]) -> Compiler {
        self.dropped.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    /// Names another processor's instruction sets in place of this host's.
    pub(crate) fn for_sets(self, sets: Vec<String>) -> Compiler {
        Compiler { sets: Some(sets), ..self }
    }

    /// The first line of what it says to `--version`.
    pub fn version(&self) -> Option<String> {
        version_of(&mut self.invocation())
    }

    /// Whether it is one of GNU's.
    pub fn is_gnu(&self) -> bool {
        self.version().is_some_and(|version| version.contains("GNU") || version.contains("GCC"))
    }

    /// A run of it with none of rhocast's flags.
    pub fn invocation(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }

    /// The command as the user would type it, without rhocast's flags.
    pub fn command(&self) -> &str {
        &self.command
    }

    /// The flags that decide what code is generated.
    pub fn flags(&self) -> Vec<String> {
        let sets = self.sets.clone().unwrap_or_else(flags::instruction_sets);
        let pinned = flags::PINNED.iter().map(ToString::to_string).chain(sets);
        let pinned = pinned.filter(|flag| !self.dropped.contains(flag));
        pinned.chain(self.extra.iter().cloned()).collect()
    }

    /// Compiles C with a `main` into the program `output`, and leaves the text beside it as `.c`.
    pub fn executable(&self, source: &str, output: &Path) -> Result<(), Error> {
        self.compile(source, output, &["-pthread", "-lm"])
    }

    /// Compiles C into the shared object `output`, and leaves the text beside it as `.c`.
    pub(crate) fn shared_object(&self, source: &str, output: &Path) -> Result<(), Error> {
        self.compile(source, output, &self.shared_link_flags())
    }

    /// Everything but the source that decides what [`Compiler::shared_object`] writes. A compiler is
    /// known by its file's size and time, since asking for its version costs more than a cache hit.
    pub(crate) fn identity(&self) -> String {
        // In `ccache gcc`, the compiler is an argument.
        let wrapped = self.arguments.iter().filter_map(|word| locate(word));
        let stamps: Vec<_> = wrapped.chain([self.program.clone()]).map(stamp).collect();
        let target = (env::consts::ARCH, env::consts::OS);
        let flags = (&self.arguments, self.flags(), self.shared_link_flags());
        format!("{target:?} {:?} {stamps:?} {flags:?}", self.program)
    }

    /// Reading the C library takes most of the linker's time, and generated code needs only
    /// `memcpy` and `memset` from it, which the loading process already has.
    fn shared_link_flags(&self) -> Vec<&'static str> {
        let mut flags = vec!["-shared", "-fPIC"];
        let plain = self.extra.is_empty() && self.arguments.is_empty();
        if plain && flags::fma_is_an_instruction() && host::SYMBOLS_BIND_AT_LOAD {
            flags.extend(["-nostdlib", "-lgcc"]);
        } else {
            flags.push("-lm");
        }
        flags
    }

    pub(crate) fn compile(&self, source: &str, output: &Path, link: &[&str]) -> Result<(), Error> {
        let output = path::absolute(output).map_err(Error::io(output))?;
        let text = output.with_extension("c");
        fs::write(&text, source).map_err(Error::io(&text))?;
        let mut command = self.invocation();
        command.args(self.flags()).arg("-o").args([&output, &text]);
        command.args(link).stdin(Stdio::null());
        // What a killed compiler leaves behind is then swept away with the output's folder.
        command.envs(output.parent().map(|folder| ("TMPDIR", folder)));
        let ran = command.output().map_err(|cause| Error::BadCompiler {
            command: self.command.clone(),
            cause: cause.to_string(),
        })?;
        if ran.status.success() && output.is_file() {
            return Ok(());
        }
        Err(Error::Compile {
            compiler: format!("the C compiler `{}`", self.command),
            status: if ran.status.success() { "no output".into() } else { ran.status.to_string() },
            diagnostics: first_lines(&String::from_utf8_lossy(&ran.stderr)),
        })
    }
}

/// The first line of what a program says to `--version`.
pub(crate) fn version_of(command: &mut Command) -> Option<String> {
    let ran = command.arg("--version").stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&ran.stdout).lines().next().map(String::from)
}

/// As much of a compiler's output as an error keeps.
pub(crate) fn first_lines(printed: &str) -> String {
    printed.lines().take(DIAGNOSTIC_LINES).collect::<Vec<_>>().join("\n")
}

fn search_path() -> Vec<PathBuf> {
    env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default()
}

/// The program that a shell would run for `name`.
pub fn locate(name: &str) -> Option<PathBuf> {
    let runnable = |file: &PathBuf| {
        fs::metadata(file).is_ok_and(|about| about.is_file() && about.mode() & 0o111 != 0)
    };
    let found = if name.contains('/') {
        Some(PathBuf::from(name)).filter(runnable)
    } else {
        search_path().into_iter().map(|folder| folder.join(name)).find(runnable)
    };
    path::absolute(found?).ok()
}

/// The name on the `PATH` like `clang-18` with the highest number.
pub(crate) fn newest_version(name: &str) -> Option<String> {
    let version = |file: &OsStr| -> Option<u32> {
        file.to_str()?.strip_prefix(name)?.strip_prefix('-')?.parse().ok()
    };
    let files = search_path().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let newest = files.filter_map(|file| version(&file.file_name())).max()?;
    Some(format!("{name}-{newest}"))
}

fn stamp(program: PathBuf) -> Option<(PathBuf, u64, i64, i64)> {
    let real = fs::canonicalize(program).ok()?;
    let about = fs::metadata(&real).ok()?;
    Some((real, about.len(), about.mtime(), about.mtime_nsec()))
}
