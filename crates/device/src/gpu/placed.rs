//! Calls on arrays that are not all where a kernel can use them.

use smallvec::SmallVec;

use super::{ALIGN, Gpu, Lent, Memory, Program};
use crate::signature::{Argument, Loan};
use crate::{Arg, Error};

/// An array on either side.
#[derive(Debug)]
pub enum Placed<'a> {
    /// In the host's memory.
    Host(Arg<'a>),
    /// In a device's.
    Device(Lent<'a>),
}

impl Placed<'_> {
    /// Copies another array of the same size. Between two devices, that goes through the host.
    pub fn copy_from(&mut self, from: &Placed<'_>) -> Result<(), Error> {
        let (target, source) = (self.loan(), from.loan());
        if target.bytes != source.bytes || !target.writable || target.overlaps(source) {
            let fault = "a copy takes two separate arrays of one size, and writes the first";
            return Err(Error::Argument(fault.into()));
        }
        match (self, from) {
            (Placed::Host(to), Placed::Host(from)) => {
                to.contents_mut().copy_from_slice(from.contents());
                Ok(())
            }
            (Placed::Host(to), Placed::Device(from)) => from.read(0, to.contents_mut()),
            (Placed::Device(to), Placed::Host(from)) => to.write(0, from.contents()),
            (Placed::Device(to), Placed::Device(from)) if std::ptr::eq(to.gpu, from.gpu) => {
                to.copy_from(from)
            }
            (Placed::Device(to), Placed::Device(from)) => {
                let mut between = crate::Buffer::zeroed(source.bytes)?;
                from.read(0, &mut between).and_then(|()| to.write(0, &between))
            }
        }
    }

    /// Memory that stands in for it during a call, unless it will do as it is.
    fn stand_in(&self, gpu: &'static Gpu, is_read: bool) -> Result<Option<Memory>, Error> {
        // An array on another device is for the launch to refuse.
        let is_usable = |array: &Lent<'_>| {
            !std::ptr::eq(array.gpu, gpu)
                || array.loan().address.unwrap_or(0).is_multiple_of(ALIGN as u64)
        };
        if matches!(self, Placed::Device(array) if is_usable(array)) {
            return Ok(None);
        }
        let mut memory = gpu.allocate(self.loan().bytes)?;
        if is_read {
            Placed::Device(memory.lend_mut()).copy_from(self)?;
        }
        Ok(Some(memory))
    }
}

impl Program {
    /// One call. An array that is on the host, or is not aligned, goes through a copy: to the device
    /// if `is_read` says so of its position, and back if it is written.
    pub fn launch_placed(
        &self,
        arrays: &mut [Placed<'_>],
        is_read: impl Fn(usize) -> bool,
        integers: &[i64],
    ) -> Result<(), Error> {
        self.signature().check_unaligned(arrays, integers)?;
        let copies =
            arrays.iter().enumerate().map(|(at, array)| array.stand_in(self.gpu(), is_read(at)));
        let mut copies: SmallVec<[Option<Memory>; 8]> = copies.collect::<Result<_, _>>()?;
        let lent = arrays.iter_mut().zip(&mut copies).filter_map(|pair| match pair {
            (_, Some(copy)) => Some(copy.lend_mut()),
            (Placed::Device(array), None) => Some(array.reborrow()),
            (Placed::Host(_), None) => None,
        });
        self.launch(&mut lent.collect::<SmallVec<[_; 8]>>(), integers)?;
        for ((parameter, array), copy) in self.signature().arrays.iter().zip(arrays).zip(&copies) {
            if let Some(copy) = copy.as_ref().filter(|_| parameter.written) {
                array.copy_from(&Placed::Device(copy.lend()))?;
            }
        }
        Ok(())
    }
}

/// The host and CUDA's devices share one space of addresses.
impl Argument for Placed<'_> {
    fn loan(&self) -> Loan {
        match self {
            Placed::Host(array) => array.loan(),
            Placed::Device(array) => array.loan(),
        }
    }
}
