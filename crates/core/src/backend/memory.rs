//! The memory of a run: each array's elements before the first call, and after it.

use rhocast_device::qemu::Session;
use rhocast_device::{Arg, Buffer, host};

use super::resident::Resident;
use crate::files::arguments::Loaded;
use crate::{ArrayInfo, DType, Error, ErrorKind, Result, Role, text};

/// NaN in every type of reals, so that an element that is never stored is not a plausible 0.
pub const POISON: u8 = 0xff;

/// All the arguments of a kernel.
pub struct Memory {
    pub(crate) slots: Slots,
    pub(crate) integers: Vec<i64>,
    /// A GPU's copies of the arrays, from the first call on.
    pub(crate) resident: Option<Resident>,
    /// An emulator's process for each kernel that has been called, so that later calls are warm.
    pub(super) sessions: Vec<Session>,
    /// The seconds of the first call.
    pub(crate) first_s: f64,
}

pub struct Slots(pub Vec<Slot>);

/// One array. An `inout` has both parts, since verifying needs its old elements.
pub struct Slot {
    pub dtype: DType,
    pub given: Option<Loaded>,
    pub written: Option<Buffer>,
}

impl Memory {
    /// `load` gives the elements of each argument, by its position.
    pub fn new(
        arrays: &[ArrayInfo],
        integers: Vec<i64>,
        mut load: impl FnMut(usize, &ArrayInfo) -> Result<Loaded>,
    ) -> Result<Memory> {
        let slot = |(at, array): (usize, &ArrayInfo)| {
            let given = (array.role != Role::Output).then(|| load(at, array)).transpose()?;
            let written = (array.role != Role::Input).then(|| blank(array.bytes(), given.as_ref()));
            Ok(Slot { dtype: array.dtype, written: written.transpose()?, given })
        };
        let slots = Slots(arrays.iter().enumerate().map(slot).collect::<Result<_>>()?);
        Ok(Memory { slots, integers, resident: None, sessions: Vec::new(), first_s: 0.0 })
    }
}

/// An array to be written, as it is before the first call.
fn blank(bytes: usize, given: Option<&Loaded>) -> Result<Buffer> {
    let mut buffer = Buffer::zeroed(bytes).map_err(Error::from_device)?;
    match given {
        Some(given) => buffer.copy_from_slice(given.bytes()),
        None => buffer.fill(POISON),
    }
    Ok(buffer)
}

impl Slots {
    /// Gives each `inout` its old elements again.
    pub fn restore(&mut self) {
        for Slot { given, written, .. } in &mut self.0 {
            given
                .iter()
                .zip(written)
                .for_each(|(given, written)| written.copy_from_slice(given.bytes()));
        }
    }

    pub fn arguments(&mut self) -> Vec<Arg<'_>> {
        let lent = self.0.iter_mut().map(|Slot { given, written, .. }| match written {
            Some(written) => Arg::write(written),
            None => Arg::read(given.as_ref().map_or(&[][..], Loaded::bytes)),
        });
        lent.collect()
    }
}

impl Slot {
    /// If it is written, another array for that, as this one was before the first call.
    pub fn blank(&self) -> Result<Option<Buffer>> {
        self.written.as_ref().map(|written| blank(written.len(), self.given.as_ref())).transpose()
    }

    pub fn content(&self) -> &[u8] {
        self.written.as_deref().or(self.given.as_ref().map(Loaded::bytes)).unwrap_or_default()
    }
}

pub fn check_host_memory(needed: u128) -> Result<()> {
    let Some(memory) = host::memory() else { return Ok(()) };
    match memory.available {
        _ if needed > memory.capacity.into() => {
            Err(does_not_fit(needed, "this process may have", memory.capacity))
        }
        Some(free) if needed > free.into() => {
            Err(does_not_fit(needed, "what is free now is", free))
        }
        _ => Ok(()),
    }
}

pub fn does_not_fit(needed: u128, holder: &str, has: u64) -> Error {
    let (needed, has) = (text::bytes(needed as f64), text::bytes(has as f64));
    let message = format!("this run does not fit in memory: it needs {needed}, and {holder} {has}");
    Error::new(ErrorKind::Memory, message)
        .hint("use smaller sizes or a narrower --dtype; `rhocast predict` takes any size")
}
