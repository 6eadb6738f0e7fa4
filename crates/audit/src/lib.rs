//! The verdict on each directive in sources, builds and job scripts. Nothing here knows a kernel,
//! runs what it reads, or prints.
//!
//! Readers of builds (`shell`, `make`, `database`, `log`) reduce them to commands, which `flags` and
//! `launch` judge. What those learn (`facts`) then informs the readers of sources (`source`). Every
//! verdict comes from a row of the table in `rules/`, and is written to the `ledger`.

mod branches;
mod command;
mod database;
mod facts;
mod files;
mod flags;
mod language;
mod launch;
mod ledger;
mod log;
mod make;
mod report;
mod rules;
mod sarif;
mod setting;
mod shell;
mod source;
mod text;
mod triton;
mod uses;
mod waiver;

use std::path::{Path, PathBuf};
use std::{fs, io};

use foldhash::HashSet;

use files::Unreadable;
pub use flags::Compiler;
pub use language::Language;
use ledger::Ledger;
pub use report::{Finding, Report, Skipped, Verdict};
pub use rules::{Changes, Rule, Whose, rules};
pub use setting::MacroSetting;
use text::{Place, Text};

/// The name of standard input in findings.
const STANDARD_INPUT: &str = "<stdin>";

/// Bad input: a path that does not exist, or nothing that can be audited.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn choose<T: Copy>(what: &str, names: &[(&str, T)], name: &str) -> Result<T, Error> {
        let found = names.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let known: Vec<&str> = names.iter().map(|(name, _)| *name).collect();
            Error(format!("`{name}` is not a {what}; there are {}", known.join(", ")))
        })
    }
}

/// How to audit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Whether defaults count that are otherwise only noted, such as the vectorizer of `-O2`.
    pub strict: bool,
    /// The compiler behind names that hide it, such as `cc`, `mpicc` and `ftn`.
    pub compiler: Option<Compiler>,
    /// The language of texts and of the files that are named, in place of a guess.
    pub language: Option<Language>,
    /// What `-D` and `-U` say, in order. They come after those of any command.
    pub macros: Vec<MacroSetting>,
}

/// Audits files and folders together. The path `-` is standard input.
pub fn audit(paths: &[impl AsRef<Path>], options: Options) -> Result<Report, Error> {
    let mut audit = Audit::new(options);
    for path in paths {
        audit.add(path.as_ref())?;
    }
    audit.run()
}

/// Audits a text. `name` is its name in findings, and may tell its language.
pub fn audit_text(name: &str, text: &str, options: Options) -> Result<Report, Error> {
    let mut audit = Audit::new(options);
    audit.add_text(Path::new(name), &rhocast_text::decode(text));
    audit.run()
}

struct Input {
    path: PathBuf,
    language: Language,
    /// Of what is no file.
    text: Option<String>,
    /// Whether the user named it, and did not just name its folder.
    named: bool,
}

#[derive(Default)]
struct Audit {
    ledger: Ledger,
    inputs: Vec<Input>,
    generators: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
    /// Whether any input was read.
    fruitful: bool,
}

impl Audit {
    fn new(options: Options) -> Audit {
        Audit { ledger: Ledger::new(options), ..Audit::default() }
    }

    fn add(&mut self, path: &Path) -> Result<(), Error> {
        let refuse = |name: &Path, why: Unreadable| Error(format!("{}: {why}", name.display()));
        if path == Path::new("-") {
            let name = Path::new(STANDARD_INPUT);
            let text = files::read_stream(io::stdin().lock()).map_err(|why| refuse(name, why))?;
            if text.trim().is_empty() {
                return Err(Error("standard input is empty".into()));
            }
            self.add_text(name, &text);
        } else if fs::metadata(path).map_err(|why| refuse(path, why.into()))?.is_dir() {
            for (file, failure) in files::under(path, &mut self.seen) {
                match failure {
                    Some(why) => self.ledger.skip(&file, why),
                    None if language::is_generated(&file) => {}
                    None => self.add_file(file, false),
                }
            }
        } else if files::is_new(path, &mut self.seen) {
            self.add_file(path.into(), true);
        }
        Ok(())
    }

    fn add_text(&mut self, name: &Path, text: &str) {
        let given = self.ledger.options.language.or_else(|| Language::of_path(name));
        let language = given.unwrap_or_else(|| Language::guess(text));
        self.inputs.push(Input {
            path: name.into(),
            language,
            text: Some(text.into()),
            named: true,
        });
    }

    fn add_file(&mut self, path: PathBuf, named: bool) {
        let given = self.ledger.options.language.filter(|_| named);
        if given.is_none() && language::is_generator(&path) {
            return self.generators.push(path);
        }
        let script = || Language::of_script(&files::head(&path).ok()?);
        let language = match given.or_else(|| Language::of_path(&path)) {
            // Many a script is called `make.x` or `make_all`.
            Some(Language::Make) if given.is_none() => script().or(Some(Language::Make)),
            known => known.or_else(script),
        };
        match language {
            Some(language) => self.inputs.push(Input { path, language, text: None, named }),
            None if named => match files::read(&path) {
                Ok(text) => self.add_text(&path, &text),
                Err(why) => self.ledger.skip(&path, why),
            },
            // A fragment for `#include` may be of any language.
            None if path.extension().is_some_and(|extension| extension == "inc") => {
                let language = files::read(&path).map(|text| Language::guess(&text)).ok();
                let input = |language| Input { path, language, text: None, named };
                self.inputs.extend(language.filter(|language| language.is_source()).map(input));
            }
            None => {}
        }
    }

    fn run(mut self) -> Result<Report, Error> {
        let mut inputs = std::mem::take(&mut self.inputs);
        // Headers come last, when it is known which of their arms the sources read.
        inputs.sort_by_cached_key(|Input { path, language, .. }| {
            let is_header = language.is_source() && language::is_header(path);
            (is_header, *language, !language::is_main_makefile(path))
        });
        let sources = inputs.iter().filter(|input| input.language.is_source());
        let sources: Vec<PathBuf> = sources.map(|input| input.path.clone()).collect();
        self.ledger.facts.builds = sources.iter().map(|p| (files::absolute(p), vec![])).collect();
        self.ledger.facts.may_be_parallel = !self.generators.is_empty();
        let mut headers = source::Headers::among(sources);
        for input in &inputs {
            self.read(input, &mut headers);
        }
        triton::finish(&mut self.ledger);
        self.mention_generators();
        let report = self.ledger.report();
        match &report.skipped[..] {
            _ if self.fruitful => Ok(report),
            [] => Err(Error("there is no source, build file or job script to audit".into())),
            skipped => {
                let causes = skipped.iter().map(|one| format!("{}: {}", one.file, one.why));
                Err(Error(causes.collect::<Vec<_>>().join("\n")))
            }
        }
    }

    fn read(&mut self, input: &Input, headers: &mut source::Headers) {
        let (ledger, path) = (&mut self.ledger, &*input.path);
        let (file, content) = match &input.text {
            Some(text) => ledger.register(files::name(path), text),
            // A part of a Makefile has been read where it was included.
            None if input.language == Language::Make && !input.named && ledger.has_opened(path) => {
                return;
            }
            None => match ledger.open(path) {
                Ok(opened) => opened,
                Err(why @ (Unreadable::Binary | Unreadable::Special)) => {
                    return ledger.skip(path, why);
                }
                Err(why) => {
                    let (file, _) = ledger.register(files::name(path), "");
                    return self.leave_unread(input, file, why.to_string());
                }
            },
        };
        let folder = files::folder_of(path);
        match input.language {
            Language::Database => {
                if let Err(why) = database::read(ledger, file, &content, &folder) {
                    return self.leave_unread(input, file, why);
                }
            }
            Language::Log => log::read(ledger, &Text::of_file(&content, file), folder, input.named),
            Language::Make => make::read(ledger, &Text::of_file(&content, file), folder),
            Language::Shell => shell::read(ledger, &Text::of_file(&content, file), folder),
            Language::Python => {
                triton::read(ledger, file, &content);
                self.generators.extend(language::builds_extension(&content).then(|| path.into()));
            }
            language => source::read(ledger, headers, path, (file, &content), language),
        }
        self.fruitful = true;
    }

    /// What a file may hold is unresolved, unless it is a log that merely lay in a folder.
    fn leave_unread(&mut self, input: &Input, file: u32, why: String) {
        if input.named || input.language != Language::Log {
            let what = Text::new("this file", Place { file, line: 1 });
            self.ledger.unresolved(&what, format!("It was not read: {why}."));
        }
        self.ledger.skip(&input.path, why);
    }

    /// The flags of CMake and its kin are unresolved, unless the record of a build shows them.
    fn mention_generators(&mut self) {
        let outermost = self.generators.iter().min_by_key(|path| path.components().count());
        if let Some(path) = outermost.filter(|_| !self.ledger.facts.has_record) {
            let opened = self.ledger.open(path);
            let (file, _) = opened.unwrap_or_else(|_| self.ledger.register(files::name(path), ""));
            self.ledger.unresolved(
                &Text::new("the flags of this build", Place { file, line: 1 }),
                "They show only in what is generated from this file. CMake records them with \
                 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON.",
            );
            self.fruitful = true;
        }
    }
}
