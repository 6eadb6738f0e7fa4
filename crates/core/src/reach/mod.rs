//! Which execution units code reaches: a file's, or a derived kernel's.

mod own;
mod reasons;
mod subject;

use std::path::Path;

use rhocast_device::MappedFile;
use rhocast_machine::Key;
use rhocast_reach::{self as reach, Counts, Kind, Unit};
pub use rhocast_reach::{Finding as UnitReach, Function as FunctionReach, Units};
use serde::Serialize;

use crate::{Error, ErrorKind, Machine, Result, text};

/// The execution units that some code reaches: reached(d).
///
/// [`Reach::of_file`] reads anyone's code, and [`crate::Derivation::reach`] a kernel's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reach {
    /// Over all of `functions`.
    pub units: Units,
    /// Each function, kernel or profiled launch that was read.
    pub functions: Vec<FunctionReach>,
    /// All that there is code for, such as `x86-64` and `sm_90`. PTX is such as `compute_80`.
    pub architectures: Vec<String>,
    /// Whether a file's code runs on the machine that was given, if that is known.
    pub runs_on_machine: Option<bool>,
    /// What went unread, and other reasons for doubt.
    pub warnings: Vec<String>,
    /// Why it does not run there, if its architecture is the machine's.
    #[doc(hidden)]
    #[serde(skip)]
    pub lack: Option<String>,
    #[doc(hidden)]
    #[serde(rename = "instructions")]
    pub counts: Option<Counts>,
}

impl Reach {
    /// Reads a binary, a listing, or a profile of Nsight Compute or rocprof.
    ///
    /// If there are `functions`, only those are read whose names hold one of them, as text or as a
    /// regular expression. With a `machine`, only the code that it would load is.
    pub fn of_file(
        path: impl AsRef<Path>,
        functions: &[String],
        machine: Option<&Machine>,
    ) -> Result<Reach> {
        let path = path.as_ref();
        let is_file = || {
            let about = path.metadata().map_err(Error::io)?;
            if about.is_dir() {
                return Err(Error::input("it is a folder; name one file in it"));
            } else if std::os::unix::fs::FileTypeExt::is_char_device(&about.file_type()) {
                return Err(Error::input("it is a terminal or another device, and no file"));
            }
            Ok(())
        };
        is_file().map_err(|error| error.at(path.display()))?;
        let file = MappedFile::open(path).map_err(Error::input)?;
        let reach = Reach::of_bytes(&file, functions, machine);
        file.check().map_err(Error::input)?;
        reach.map_err(|error| error.at(path.display()))
    }

    #[doc(hidden)]
    pub fn of_bytes(
        bytes: &[u8],
        functions: &[String],
        machine: Option<&Machine>,
    ) -> Result<Reach> {
        let isa = machine.and_then(|machine| machine.0.isa()).map(String::from);
        let is_lacking = |unit: &Unit| machine.and_then(|own| has_unit(own, *unit)) == Some(false);
        let lacks = Unit::ALL.into_iter().filter(is_lacking).collect();
        let options = reach::Options { functions: functions.into(), isa, lacks };
        let mut reach = Reach::of(read(bytes, &options)?);
        if let Some(counts) = &reach.counts {
            for (unit, found) in Unit::ALL.into_iter().zip(reach.units.each_mut()) {
                found.why = found.reached.map(|_| proof(unit, counts));
            }
            reach.warnings.extend(machine.and_then(|machine| reach.mismatch(machine)));
        }
        Ok(reach)
    }

    fn of(report: reach::Report) -> Reach {
        Reach {
            units: report.units,
            functions: report.functions,
            architectures: report.architectures,
            runs_on_machine: report.runs,
            warnings: report.warnings,
            lack: report.lack,
            counts: report.counts,
        }
    }

    /// Why the code that was read does not suit the machine, if it does not.
    fn mismatch(&self, machine: &Machine) -> Option<String> {
        let (name, isa) = (machine.name(), machine.0.isa().unwrap_or("unknown"));
        let held = text::list(&self.architectures);
        if let Some(lack) = &self.lack {
            return Some(format!("this code cannot run on {name}, which is {isa}: {lack}"));
        }
        match self.runs_on_machine {
            None => Some(format!("the isa of {name} is {isa}, so its code cannot be picked out")),
            Some(false) if machine.0.is_gpu() => Some(format!(
                "no architecture matches {name}, which is {isa}: the file holds code for {held}. A \
                 launch there fails, or falls back to the host without a word"
            )),
            Some(false) => Some(format!(
                "no architecture matches {name}, which is {isa}: the file holds code for {held}"
            )),
            Some(true) => None,
        }
    }
}

fn read(bytes: &[u8], options: &reach::Options) -> Result<reach::Report> {
    reach::read(bytes, options).map_err(|error| match error {
        reach::Error::Input(_) => Error::input(error),
        reach::Error::Environment(_) => Error::new(ErrorKind::Environment, error),
    })
}

/// X_d: whether the unit exists, if the machine lists any.
pub fn has_unit(machine: &Machine, unit: Unit) -> Option<bool> {
    let units = machine.0.list(Key::Units);
    (!units.is_empty()).then(|| units.iter().any(|name| name == unit.name()))
}

/// The counts behind a finding. Ordinary FMAs show that code with no matrix instruction was read.
fn proof(unit: Unit, counts: &Counts) -> String {
    let number = |count: u64| text::grouped(count as i64);
    let (own, all) = (counts.reaching(unit), counts.arithmetic());
    let noun = if all == 1 { "arithmetic instruction" } else { "arithmetic instructions" };
    let share = format!("{} of {} {noun}", number(own), number(all));
    let (dots, fmas) = (counts.of(Kind::Dot), counts.reaching(Unit::Fma));
    match unit {
        Unit::Matrix if own > 0 => format!("{share}: {}", opcodes(counts, Kind::Matrix)),
        Unit::Matrix if fmas > 0 => format!("{share}; ordinary FMAs: {}", number(fmas)),
        Unit::Fma if dots > 0 => {
            format!("{share}, with dot products: {}", opcodes(counts, Kind::Dot))
        }
        Unit::Fma if counts.of(Kind::VectorFma) > 0 => {
            format!("{share}; in lanes: {}", opcodes(counts, Kind::VectorFma))
        }
        _ => share,
    }
}

/// Such as `96 HMMA and 4 IMMA`.
fn opcodes(counts: &Counts, kind: Kind) -> String {
    /// So many are named, the commonest first.
    const NAMED: usize = 4;
    let mut opcodes: Vec<_> = counts.opcodes(kind).collect();
    opcodes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let named =
        opcodes.iter().map(|(name, count)| format!("{} {name}", text::grouped(*count as i64)));
    text::list(named.take(NAMED).chain((opcodes.len() > NAMED).then(|| "others".into())))
}
