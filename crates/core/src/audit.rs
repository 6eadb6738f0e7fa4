//! The verdict on each directive in sources, build files and job scripts.

use std::path::Path;

pub use rhocast_audit::{Changes, Finding, Report as AuditReport, Skipped, Verdict, Whose};
use rhocast_audit::{MacroSetting, Options};

use crate::{Error, Result};

/// How to audit. Nothing that is read is ever run.
///
/// ```
/// use rhocast::{Audit, Verdict};
///
/// let report = Audit::new().text("build.sh", "gcc -march=haswell -c k.c")?;
/// assert_eq!(report.verdict, Verdict::Conditional);
/// assert_eq!(report.findings[0].directive, "-march=haswell");
/// # Ok::<(), rhocast::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Audit(Options);

impl Audit {
    /// With the defaults of `rhocast audit`.
    pub fn new() -> Audit {
        Audit::default()
    }

    /// Whether defaults count that are otherwise only noted, such as the vectorizer of `-O2`.
    pub fn strict(mut self, strict: bool) -> Audit {
        self.0.strict = strict;
        self
    }

    /// The compiler behind `cc`, `mpicc` and their kin: `gcc`, `clang`, `intel`, `nvcc` or `nvhpc`.
    pub fn compiler(mut self, name: &str) -> Result<Audit> {
        self.0.compiler = Some(name.parse().map_err(Error::input)?);
        Ok(self)
    }

    /// The language of a text or of the files that are named, in place of a guess: `c`, `fortran`,
    /// `fixed-fortran`, `python`, `shell`, `make`, `database` or `log`.
    pub fn language(mut self, name: &str) -> Result<Audit> {
        self.0.language = Some(name.parse().map_err(Error::input)?);
        Ok(self)
    }

    /// Defines a macro for all sources, as `-D` does: `NAME` or `NAME=VALUE`.
    pub fn define(mut self, definition: &str) -> Result<Audit> {
        self.0.macros.push(MacroSetting::define(definition).map_err(Error::input)?);
        Ok(self)
    }

    /// Says that a macro is not defined, as `-U` does. The last call on a name wins.
    pub fn undefine(mut self, name: &str) -> Result<Audit> {
        self.0.macros.push(MacroSetting::undefine(name).map_err(Error::input)?);
        Ok(self)
    }

    /// Audits files and folders together. The path `-` is standard input.
    pub fn paths(&self, paths: &[impl AsRef<Path>]) -> Result<AuditReport> {
        rhocast_audit::audit(paths, self.0.clone()).map_err(Error::input)
    }

    /// Audits a text. `name` is its name in findings, and may tell its language.
    pub fn text(&self, name: &str, text: &str) -> Result<AuditReport> {
        rhocast_audit::audit_text(name, text, self.0.clone()).map_err(Error::input)
    }
}
