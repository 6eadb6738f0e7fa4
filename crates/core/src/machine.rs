//! The machines that kernels are derived for.

use rhocast_machine::{Field, Key, Selection, Unit};
use rhocast_measure::{LOCAL, Store};

use crate::files::{self, Content};
use crate::{Device, Error, Frontend, Result, text};

/// A machine's shape, from which code is derived, and its rates, from which time is predicted.
#[derive(Clone, Debug)]
pub struct Machine(#[doc(hidden)] pub rhocast_machine::Machine);

impl Machine {
    /// This machine. The first use probes it, which takes seconds; the findings are kept.
    pub fn local() -> Result<Machine> {
        Machine::open(LOCAL)
    }

    /// The machine of a device. The first use probes it, which takes seconds; the findings are kept.
    pub fn of(device: Device) -> Result<Machine> {
        Machine::open_for(LOCAL, device, &())
    }

    /// The machine of this name, such as the built-in `h100`, or the one in the machine file at this path.
    pub fn open(name: &str) -> Result<Machine> {
        Machine::open_for(name, Device::default(), &())
    }

    /// The same, where `local` is this device. Any other machine is known without its device.
    pub(crate) fn open_for(name: &str, device: Device, frontend: &dyn Frontend) -> Result<Machine> {
        let device = if name.eq_ignore_ascii_case(LOCAL) { device } else { Device::default() };
        let (store, (subject, wait)) = (device.store()?, device.probe_words(false));
        let mut progress =
            frontend.progress(format!("Measuring {subject}, which is done once"), wait);
        match store.open(name, &mut progress).map_err(Error::from_measure) {
            Ok(machine) => reads_machine(&store, name).map(|()| Machine(machine)),
            Err(error) if Key::at(name).is_none() => Err(error),
            Err(error) => Err(error.hint(format!("try `rhocast machine local {name}`"))),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The number at a path such as `cache.L1.size`, in bytes, seconds and so on, if it is known.
    pub fn number(&self, path: &str) -> Result<Option<f64>> {
        match self.0.psi(path).map_err(Error::input)? {
            Selection::Field(key, _) if key.unit().is_some() => Ok(self.0.number(key)),
            _ => Err(Error::input(format!("`{path}` is not a number"))),
        }
    }

    /// Changes one field of this copy, as in `set("cache.L1.size", "48KiB")`.
    pub fn set(&mut self, path: &str, value: &str) -> Result<()> {
        self.0.set(&format!("{path}={value}")).map_err(Error::input)
    }

    /// What a prediction rests on, if that is an emulator.
    #[doc(hidden)]
    pub fn emulated_basis(&self) -> Option<String> {
        let basis = "an emulator: its peaks and times are artifacts of it, and say nothing about \
                     real hardware; traffic is modelled, for caches that are only declared";
        self.0.is_emulated().then(|| basis.into())
    }
}

/// Tells that the file of the machine `name`, if it has one, is an input.
fn reads_machine(store: &Store, name: &str) -> Result<()> {
    let path = match store.names().into_iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(known) if known == LOCAL => store.local_path(),
        Some(known) => store.local_path().with_file_name(format!("{known}.toml")),
        None => name.into(),
    };
    files::reads(&path, Content::Machine)
}

/// The path, the value, its source, and what it means.
pub fn field_row(key: Key, field: Option<&Field>) -> [String; 4] {
    let note = field.and_then(|field| field.note.as_ref());
    let value = |field: &Field| match (key.unit(), field.value.number()) {
        (Some(Unit::Bytes), Some(bytes)) if key == Key::Capacity => text::bytes(bytes),
        _ => key.format(&field.value),
    };
    [
        key.path(),
        field.map_or("unknown".into(), value),
        field.map_or(String::new(), |field| field.source.to_string()),
        note.map_or(key.about().into(), |note| format!("{}; {note}", key.about())),
    ]
}
