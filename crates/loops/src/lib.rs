//! The kernel that a loop nest in C or Fortran stands for.
//!
//! `c/` and `fortran/` read a function into one loop form (`form/`). `normalize/` makes its subscripts
//! affine, `parallel/` turns loops into free axes and folds, and `print/` writes the result in the kernel
//! language. What cannot be read is refused. `original/` builds and runs the source itself, and nothing
//! else here runs any of it.

mod c;
mod error;
mod form;
mod fortran;
mod normalize;
mod original;
mod parallel;
mod print;
mod read;
mod source;
mod toolchain;
mod translation;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use error::Error;
use error::Refusal;
use form::{Id, Nest, Row};
pub use original::{Build, Original};
use source::{File, Source};
use toolchain::Toolchain;
pub use translation::{Argument, Decision, Translation};

/// Parsers and passes recurse as deep as the source is nested, within the limits of `source` and `read`.
/// Only the pages that are used take memory.
const STACK_BYTES: usize = 512 << 20;

/// A language that loops are read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    /// C11, with GNU's extensions.
    C,
    /// Fortran, in free or in fixed form.
    Fortran,
}

/// What decides which text is read.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The function's name. Without it, the file must have just one that suggests itself.
    pub function: Option<String>,
    /// Macros, each as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Folders of headers, and of the sources of modules.
    pub includes: Vec<PathBuf>,
}

/// What decides which kernel a function becomes. Arrays and parameters go by their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// Whether reals are added and multiplied in the source's order.
    pub keeps_order: bool,
    /// Real parameters that become constants.
    pub constants: Vec<(String, f64)>,
    /// Defaults for sizes.
    pub sizes: Vec<(String, i64)>,
    /// Arrays of one dimension that are not split into rows.
    pub flat: BTreeSet<String>,
    /// Arrays whose undeclared extents are sizes of their own, so that they may be longer than is needed.
    pub longer: BTreeSet<String>,
    /// Whether an undeclared extent takes each term of a subscript at its greatest, where the terms pull
    /// different ways. It may then be longer than is needed. Otherwise the leading terms decide, and it may be
    /// too short, which binding finds.
    pub overestimates: bool,
}

/// A function that has been read.
#[derive(Debug)]
pub struct Function {
    source: Source,
    toolchain: Toolchain,
    read: Read,
    /// The object file of `original/driver.c`, which serves every build.
    driver: OnceLock<Vec<u8>>,
}

/// What a front end gives.
#[derive(Debug)]
struct Read {
    name: String,
    row: Row,
    nest: Nest,
    /// The arrays that the source lets overlap others.
    unrestricted: Vec<Id>,
    /// How it is called from outside, or why it cannot be.
    caller: Result<original::Caller, String>,
}

impl Language {
    /// The language that a file's extension names.
    pub fn of(path: &Path) -> Option<Language> {
        match path.extension()?.to_str()? {
            "c" | "C" => Some(Language::C),
            other => fortran::is_fixed_form(other).map(|_| Language::Fortran),
        }
    }

    /// An extension by which a compiler knows the language and the form of this file.
    fn extension(self, path: &Path) -> &'static str {
        match (self, path.extension().and_then(|it| fortran::is_fixed_form(it.to_str()?))) {
            (Language::C, _) => "c",
            (_, Some(true)) => "f",
            _ => "f90",
        }
    }
}

impl Function {
    /// Reads a function of a file. A file with macros goes through the compiler's preprocessor.
    pub fn read(path: &Path, language: Language, reading: &Reading) -> Result<Function, Error> {
        let file = File::read(path)?;
        let (toolchain, mut source) = (Toolchain::new(language, &file, reading), Source::default());
        source.lines = match language {
            Language::C => source.lines_of(file, &toolchain)?,
            Language::Fortran => fortran::lines(&mut source, file, &toolchain)?,
        };
        let read = stacker::grow(STACK_BYTES, || match language {
            Language::C => c::read(&mut source, reading.function.as_deref()),
            Language::Fortran => fortran::read(&source, reading.function.as_deref()),
        });
        match read {
            Ok(read) => Ok(Function { source, toolchain, read, driver: OnceLock::new() }),
            Err(refusal) => Err(Error::Input(source.describe(refusal))),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.read.name
    }

    /// Its language.
    pub fn language(&self) -> Language {
        self.toolchain.language
    }

    /// Its file, and then the user's headers and modules that were read with that.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.source.files.iter().map(|file| file.path.as_path())
    }

    /// The kernel that it stands for.
    pub fn translate(&self, fit: &Fit) -> Result<Translation, Error> {
        self.translation(fit, false)
    }

    /// The same with every loop as a `for`, in the source's order.
    pub fn as_written(&self, fit: &Fit) -> Result<Translation, Error> {
        self.translation(fit, true)
    }

    fn translation(&self, fit: &Fit, is_as_written: bool) -> Result<Translation, Error> {
        let made = stacker::grow(STACK_BYTES, || Translation::new(self, fit, is_as_written));
        made.map_err(|refusal| Error::Input(self.source.describe(refusal)))
    }
}

/// A function that a file defines.
struct Candidate {
    name: String,
    row: Row,
    /// Whether it has a loop or works on whole arrays, and no other function with that calls it.
    has_loops: bool,
    /// Whether it has a `#pragma scop`, by which polyhedral tools know a kernel.
    is_marked: bool,
}

/// The position of the function that is `wanted`, or else of the only one that suggests itself.
fn choose(
    all: &[Candidate],
    wanted: Option<&str>,
    same: fn(&str, &str) -> bool,
) -> error::Result<usize> {
    let having = |test: &dyn Fn(&Candidate) -> bool| {
        Vec::from_iter((0..all.len()).filter(|at| test(&all[*at])))
    };
    let names = |some: &[usize]| rhocast_text::list(some.iter().map(|at| &all[*at].name));
    let (every, row) = (having(&|_| true), all.first().map_or(0, |it| it.row));
    if every.is_empty() {
        return Err(Refusal::new(row, "the file defines no function")
            .hint("put the loops in one, with their arrays as parameters"));
    }
    if let Some(wanted) = wanted {
        let missing = || {
            Refusal::new(row, format!("there is no function `{wanted}`"))
                .hint(format!("the file has {}", names(&every)))
        };
        return having(&|it| same(&it.name, wanted)).first().copied().ok_or_else(missing);
    }
    let ranks = [having(&|it| it.is_marked), having(&|it| it.has_loops), every];
    match ranks.iter().find(|some| !some.is_empty()).map_or(&[][..], |some| some) {
        [only] => Ok(*only),
        several => Err(Refusal::new(
            all[several[0]].row,
            format!("the file has several functions: {}", names(several)),
        )
        .hint(format!("choose one, as with --function {}", all[several[0]].name))),
    }
}
