//! The arrays of a run on a GPU: their copies to and fro, and the proof that the kernel ran there.

use std::time::Instant;

use rhocast_device::Error;
use rhocast_device::gpu::{Launch, Memory, Program};
use rhocast_measure::gpu::{Stopwatch, Witness};

use super::memory::{POISON, Slot};

/// Why some calls on a GPU have no time.
pub const UNPROVED: &str =
    "a call changes no element, so nothing would prove that the device ran it, and it is not timed";

/// The arrays on the device, after the first call.
pub struct Resident {
    arrays: Vec<Memory>,
    /// An element that the first call changed, if any. It shows that a timed call really ran.
    witness: Option<Witness>,
    pub transfers: Transfers,
    /// The seconds of that call without its copies.
    pub call_s: f64,
}

/// The seconds that the copies took, by the host's clock.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Transfers {
    /// To the device.
    pub upload_s: f64,
    /// Back.
    pub download_s: f64,
}

impl Resident {
    /// Copies the inputs to the device, calls once, and copies the results back.
    pub(super) fn after_call(
        program: &Program,
        slots: &mut [Slot],
        integers: &[i64],
    ) -> Result<Self, Error> {
        let start = Instant::now();
        let allocate = |slot: &Slot| program.gpu().allocate(slot.content().len());
        let mut arrays: Vec<Memory> = slots.iter().map(allocate).collect::<Result<_, _>>()?;
        let mut upload_s = 0.0;
        for (slot, array) in slots.iter().zip(&mut arrays) {
            match &slot.given {
                Some(given) => upload_s += timed(|| array.write(0, given.bytes()))?,
                None => array.fill(POISON)?,
            }
        }
        program
            .launch(&mut arrays.iter_mut().map(Memory::lend_mut).collect::<Vec<_>>(), integers)?;
        let mut download_s = 0.0;
        for (slot, array) in slots.iter_mut().zip(&arrays) {
            if let Some(written) = &mut slot.written {
                download_s += timed(|| array.read(0, written))?;
            }
        }
        let call_s = start.elapsed().as_secs_f64() - upload_s - download_s;
        let witnesses = slots.iter().enumerate().filter_map(|(at, slot)| witness(at, slot));
        let witness = witnesses.min_by_key(|witness| witness.is_read);
        Ok(Resident { arrays, witness, transfers: Transfers { upload_s, download_s }, call_s })
    }

    /// Gives each `inout` array the elements that it had before the first call.
    pub fn restore(&mut self, slots: &[Slot]) -> Result<(), Error> {
        let updated = slots.iter().zip(&mut self.arrays).filter(|(slot, _)| slot.written.is_some());
        updated
            .filter_map(|(slot, array)| Some(array.write(0, slot.given.as_ref()?.bytes())))
            .collect()
    }

    /// Whether the first call left every result as it was.
    pub fn is_untouched(&self) -> bool {
        self.witness.is_none()
    }

    /// For a program with these arguments. `None` if nothing would show that a call has run.
    pub fn stopwatch<'a>(
        &'a mut self,
        program: &'a Program,
        integers: &'a [i64],
        launch: Launch,
    ) -> Option<Stopwatch<'a>> {
        let (witness, arrays) =
            (self.witness.as_ref()?, self.arrays.iter_mut().map(Memory::lend_mut));
        Some(Stopwatch { program, arrays: arrays.collect(), integers, launch, witness })
    }
}

fn timed(copy: impl FnOnce() -> Result<(), Error>) -> Result<f64, Error> {
    let start = Instant::now();
    copy().map(|()| start.elapsed().as_secs_f64())
}

/// The last element of an array that the first call has changed.
fn witness(array: usize, slot: &Slot) -> Option<Witness> {
    let (size, given) = (slot.dtype.bytes(), slot.given.as_ref().map(|given| given.bytes()));
    slot.written.as_ref()?.chunks(size).enumerate().rev().find_map(|(at, after)| {
        let offset = at * size;
        let mark = match given.map(|given| &given[offset..][..size]) {
            Some(before) if before != after => before.to_vec(),
            None if after.iter().any(|byte| *byte != POISON) => after.iter().map(|b| !b).collect(),
            _ => return None,
        };
        Some(Witness { array, offset, mark, is_read: given.is_some() })
    })
}

#[cfg(test)]
mod tests {
    use rhocast_device::Buffer;

    use super::*;
    use crate::DType;

    #[test]
    fn the_witness_of_a_result_is_its_last_stored_element_in_any_type() {
        for dtype in rhocast_algebra::DType::DECLARABLE.map(DType::of) {
            let size = dtype.bytes();
            let mut written = Buffer::zeroed(3 * size).unwrap();
            written[2 * size..].fill(POISON);
            let found = witness(0, &Slot { dtype, given: None, written: Some(written) }).unwrap();
            assert_eq!((found.offset, found.mark), (size, vec![0xff; size]), "{dtype}");
        }
    }
}
