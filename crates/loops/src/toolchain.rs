//! The user's compiler, with the user's flags.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use rhocast_device::{Compiler, TransientFolder};

use crate::error::Error;
use crate::source::File;
use crate::{Language, Reading};

/// Lines of a compiler's complaint that a message keeps. The first ones name the cause.
const DIAGNOSTIC_LINES: usize = 10;
/// How far above a source a missing header is looked for, to name it in a hint.
const LEVELS_UP: usize = 5;

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub language: Language,
    /// The folders of headers and of modules' sources, with the source's own first.
    pub includes: Vec<PathBuf>,
    defines: Vec<String>,
}

/// The words of an environment variable, as a shell splits them.
fn words(variable: &str) -> Result<Vec<String>, Error> {
    let text = env::var(variable).unwrap_or_default();
    shlex::split(&text).ok_or_else(|| Error::Input(format!("a quote is left open in {variable}")))
}

pub fn scratch_folder() -> Result<TransientFolder, Error> {
    TransientFolder::new()
        .map_err(|cause| Error::Environment(format!("there is no temporary folder: {cause}")))
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    fs::write(path, contents)
        .map_err(|cause| Error::Environment(format!("{}: {cause}", path.display())))
}

/// What a compiler prints, or its complaint.
pub fn run(command: &mut Command) -> Result<Result<String, String>, Error> {
    let program = command.get_program().to_string_lossy().into_owned();
    let ran = command.env("LC_ALL", "C").stdin(Stdio::null()).output();
    let ran = ran.map_err(|cause| Error::Environment(format!("cannot run {program}: {cause}")))?;
    let complaint = String::from_utf8_lossy(&ran.stderr);
    Ok(match ran.status.success() {
        true => Ok(String::from_utf8_lossy(&ran.stdout).into_owned()),
        false if complaint.trim().is_empty() => Err(format!("{program} ended with {}", ran.status)),
        false => Err(complaint.lines().take(DIAGNOSTIC_LINES).collect::<Vec<_>>().join("\n")),
    })
}

impl Toolchain {
    pub fn new(language: Language, file: &File, reading: &Reading) -> Toolchain {
        let includes =
            [file.folder().to_owned()].into_iter().chain(reading.includes.clone()).collect();
        Toolchain { language, includes, defines: reading.defines.clone() }
    }

    pub fn has_macros(&self) -> bool {
        !self.defines.is_empty()
            || self.flags().is_ok_and(|all| all.iter().any(|flag| flag.starts_with("-D")))
    }

    pub fn compiler(&self) -> Result<Compiler, Error> {
        let found = match self.language {
            Language::C => Compiler::find(),
            Language::Fortran => match env::var("FC").unwrap_or_default().trim() {
                "" => {
                    let missing =
                        "no Fortran compiler was found; install gfortran, or name one in FC";
                    return Compiler::first_of(&["gfortran"])
                        .map_err(|_| Error::Environment(missing.into()));
                }
                command => Compiler::named(command),
            },
        };
        found.map_err(|error| Error::Environment(error.to_string()))
    }

    /// Those of `CFLAGS` or `FFLAGS`.
    pub fn own_flags(&self) -> Result<Vec<String>, Error> {
        words(if self.language == Language::C { "CFLAGS" } else { "FFLAGS" })
    }

    fn flags(&self) -> Result<Vec<String>, Error> {
        Ok([words("CPPFLAGS")?, self.own_flags()?].concat())
    }

    /// The compiler with all that decides what a source means. An `assert` is no part of a kernel.
    pub fn command(&self) -> Result<Command, Error> {
        let mut command = self.compiler()?.invocation();
        command.args(
            self.includes
                .iter()
                .map(|folder| [OsString::from("-I"), folder.into()].join("".as_ref())),
        );
        command
            .args(self.flags()?)
            .arg("-DNDEBUG")
            .args(self.defines.iter().map(|it| format!("-D{it}")));
        Ok(command)
    }

    /// A file with its macros expanded, and the name by which the preprocessor's marks call it.
    pub fn preprocess(&self, file: &File) -> Result<(String, PathBuf), Error> {
        let folder = scratch_folder()?;
        let copy = folder.path().join("source").with_extension(self.language.extension(&file.path));
        write(&copy, &file.text)?;
        let needs = |error| match error {
            Error::Environment(cause) => Error::Environment(format!(
                "{} needs a preprocessor, and {cause}",
                file.path.display()
            )),
            other => other,
        };
        let mut command = self.command().map_err(needs)?;
        // The parser knows the C of 2011, so the system's headers must keep to that.
        command
            .args([if self.language == Language::C { "-std=gnu11" } else { "-cpp" }, "-E"])
            .arg(&copy);
        run(&mut command)?.map(|text| (text, copy.clone())).map_err(|complaint| {
            let complaint =
                complaint.replace(&*copy.to_string_lossy(), &file.path.to_string_lossy());
            Error::Input(complaint.clone() + &missing_header(&complaint, file).unwrap_or_default())
        })
    }
}

/// A hint for gcc's and clang's complaint that there is no such header.
fn missing_header(complaint: &str, file: &File) -> Option<String> {
    let (_, rest) = complaint.split_once("rror: ")?;
    let name = rest
        .split_once(": No such file")
        .or(rest.split_once(" file not found"))?
        .0
        .trim_matches('\'');
    let above = (0..LEVELS_UP).map(|levels| file.folder().join("../".repeat(levels)));
    let mut near = above.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let found = near
        .find(|folder| folder.join(name).is_file())
        .and_then(|folder| folder.canonicalize().ok());
    Some(match found {
        Some(folder) => format!("\nhint: there is one in {0}; give -I {0}", folder.display()),
        None => "\nhint: give the header's folder with -I".into(),
    })
}
