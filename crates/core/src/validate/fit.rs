//! A GPU's rates, fitted to tables of timings.

use std::path::Path;

use rhocast_machine::{Earlier, Field, Key, Source};
use rhocast_model::gpu::{self, Timing};

use super::measurements::{Defaults, Table};
use super::{Case, Validation};
use crate::files::{Content, Destination};
use crate::{Derivation, Error, Machine, Result, text};

impl Machine {
    /// Fits a copy of this GPU to CSV files of timings, and writes it to the machine file `output`.
    /// The validation is that of the same rows on the new machine.
    ///
    /// Of a table about several machines, the rows that name this one count. Fields that were
    /// [`set`](Machine::set) stay as they are, and so does what a person wrote in `output`.
    /// `credit` goes into the note of each fitted one.
    pub fn fit(
        &self,
        tables: &[impl AsRef<Path>],
        credit: Option<&str>,
        output: impl AsRef<Path>,
    ) -> Result<(Machine, Validation)> {
        self.fit_with(tables, &Defaults::default(), credit, output.as_ref())
    }

    #[doc(hidden)]
    pub fn fit_with(
        &self,
        tables: &[impl AsRef<Path>],
        defaults: &Defaults,
        credit: Option<&str>,
        output: &Path,
    ) -> Result<(Machine, Validation)> {
        if !self.0.is_gpu() {
            return Err(Error::input(format!(
                "only a GPU is fitted, and `{}` is none",
                self.name()
            ))
            .hint("name the most similar GPU with --machine; `rhocast machine` lists them"));
        }
        let table = self.own_rows(tables)?;
        let earlier = Earlier::load(output);
        let mut base = self.clone();
        if let Ok(Some(earlier)) = &earlier {
            self.inherit(earlier, &mut base.0)?;
        }
        let timing = |derivation: &Derivation, case: Case| Timing {
            call: derivation.form().launches(derivation).expect("the machine is a GPU"),
            launch: derivation.options().launch.modelled(),
            time_s: case.measured_s(),
            power_w: case.measured_w,
        };
        let timings = table.map(defaults, &mut |_| Ok(base.clone()), timing)?;
        // Only now are the kernels that the table names known as inputs.
        let destination = Destination::check(output, Content::Machine)?;
        let earlier = earlier.map_err(Error::input)?;
        let note = format!("to {}", text::count(timings.len(), "timing"));
        let note = credit.iter().fold(note, |note, credit| format!("{note} by {credit}"));
        base.0.name = self.fitted_name(output);
        let gpu::Fit { machine, at_bounds } = gpu::fit(&base.0, &timings, &note);
        destination.write(
            &earlier.as_ref().map_or_else(|| machine.to_toml(), |old| old.rewritten(&machine)),
        )?;

        let machine = Machine(machine);
        let cases = table.map(defaults, &mut |_| Ok(machine.clone()), |_, case| case)?;
        let warning = (!at_bounds.is_empty()).then(|| {
            let fields = text::list(at_bounds.into_iter().map(Key::path));
            format!("the fit left {fields} at the edge of what is plausible")
        });
        let warnings = earlier.into_iter().flat_map(|old| old.warnings).chain(warning).collect();
        Ok((machine, Validation { cases, reference: Vec::new(), warnings }))
    }

    /// Gives a copy what a person wrote in the file that it is to replace, but for what was set
    /// here. What that file has of another card's data sheet is left behind.
    fn inherit(&self, earlier: &Earlier, copy: &mut rhocast_machine::Machine) -> Result<()> {
        let is_same =
            earlier.machine().is_some_and(|old| old.get(Key::Model) == self.0.get(Key::Model));
        let keeps = |key, field: &Field| {
            let is_set = self.0.get(key).is_some_and(|own| own.source == Source::Declared);
            !is_set && (field.was_set() || (is_same && field.is_stated()))
        };
        earlier.hand_on(copy, keeps).map(drop).map_err(Error::input)
    }

    /// That of the file. A machine borrows nothing from the built-in one of its name, so one that
    /// has such a fit to fall back on takes another.
    fn fitted_name(&self, output: &Path) -> String {
        let stem = output.file_stem().unwrap_or_default().to_string_lossy();
        let is_taken = rhocast_machine::Machine::builtin(&stem).is_some();
        match is_taken && self.0.get(Key::LibraryError).is_some() {
            true => format!("{stem}-refitted"),
            false => stem.into(),
        }
    }

    /// The rows about this machine, of which there is at least one.
    fn own_rows(&self, paths: &[impl AsRef<Path>]) -> Result<Table> {
        let table = Table::read(paths)?;
        let named = table.machines();
        if named.is_empty() && table.is_empty() {
            return Err(Error::input("a fit needs a table of timings"));
        }
        let table = table.about(self);
        if table.is_empty() {
            return Err(Error::input(format!("no row is about `{}`", self.name()))
                .hint(format!("the rows are about {}", text::list(named))));
        }
        Ok(table)
    }
}
