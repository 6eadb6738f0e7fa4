//! Compiled code, and calls of it.

use std::time::Duration;

use super::{Code, Object};
use crate::text::count;
use crate::{Array, Derivation, Device, Element, Error, Kernel, Options, Result, Role};

/// A kernel that is loaded on its device. Any number of threads may call it at once; on a GPU their
/// calls take turns.
#[derive(Debug)]
pub struct Compiled {
    derivation: Derivation,
    #[doc(hidden)]
    pub code: Box<dyn Code>,
}

impl Kernel {
    /// [`Kernel::derive`], and then [`Derivation::compile`].
    pub fn compile(&self, options: &Options) -> Result<Compiled> {
        self.derive(options)?.compile()
    }
}

impl Derivation {
    /// Compiles the loops for the device of the options. On x86-64 that is rhocast's own machine code,
    /// unless the target is [`crate::Target::C`]. What another compiler makes is kept in a cache.
    pub fn compile(&self) -> Result<Compiled> {
        let Options { device, target, .. } = *self.options();
        if device != Device::Cpu || !rhocast_device::CAN_FLUSH {
            self.options().require_warm(&format!("runs on this {device}"))?;
        }
        match target.filter(|target| !target.runs_on(device)) {
            Some(target) => Err(target.only_emitted()),
            None => Ok(Compiled { code: device.backend().load(self)?, derivation: self.clone() }),
        }
    }
}

impl Compiled {
    /// Where it runs.
    pub fn device(&self) -> Device {
        self.derivation.options().device
    }

    /// What was compiled. It tells the arrays' shapes, and predicts.
    pub fn derivation(&self) -> &Derivation {
        &self.derivation
    }

    /// How long it took to compile, or `None` if the code came from the cache.
    pub fn compile_time(&self) -> Option<Duration> {
        self.code.compile_time()
    }

    /// Why the code could not be kept in the cache, or why its bits may differ from other devices'.
    pub fn warning(&self) -> Option<&str> {
        self.code.warning()
    }

    /// Whether its inputs may lie at any address.
    #[doc(hidden)]
    pub fn takes_unaligned(&self) -> bool {
        self.derivation.options().unaligned && matches!(self.code.object(), Some(Object::Own(_)))
    }

    /// Runs the kernel on dense, row-major arrays of one element type.
    ///
    /// `inputs` are the arguments that are only read. `results` are the `inout` arguments and then
    /// the results. `integers` are the run-time integers. Each list is in the kernel's order.
    /// For a GPU or an emulator, the arrays are copied to it and back.
    pub fn call<T: Element>(
        &self,
        inputs: &[&[T]],
        results: &mut [&mut [T]],
        integers: &[i64],
    ) -> Result<()> {
        let wanted = self.derivation.arrays();
        let read = wanted.iter().filter(|array| array.role == Role::Input).count();
        check_count("input", read, inputs.len())?;
        check_count("result", wanted.len() - read, results.len())?;
        let (mut inputs, mut results) = (inputs.iter(), results.iter_mut());
        let arrays = wanted.iter().filter_map(|array| match array.role {
            Role::Input => inputs.next().map(|elements| Array::new(elements)),
            _ => results.next().map(|elements| Array::new_mut(elements)),
        });
        self.call_arrays(arrays, integers)
    }

    /// Runs the kernel on arrays of any element types, in the order of [`Derivation::arrays`].
    /// A GPU uses those in its own memory in place. The call has ended when this returns.
    pub fn call_arrays<'a>(
        &self,
        arrays: impl IntoIterator<Item = Array<'a>>,
        integers: &[i64],
    ) -> Result<()> {
        let wanted = self.derivation.arrays();
        let mut checked = arrays.into_iter().enumerate().map(|(at, array)| {
            wanted.get(at).map_or(Ok(()), |wanted| array.check(wanted)).map(|()| array.memory)
        });
        self.code.launch(&mut checked, wanted, integers)
    }
}

fn check_count(noun: &str, wanted: usize, given: usize) -> Result<()> {
    if wanted == given {
        return Ok(());
    }
    Err(Error::input(format!("the kernel takes {}, but was given {given}", count(wanted, noun))))
}
