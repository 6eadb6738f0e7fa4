//! `rhocast_kernel`: a kernel with its options and its machine.

use rhocast_core::memo::Key;
use rhocast_core::{DType, Derivation, Device, Options, Parameter, Result, Role};

use crate::plans::Plans;
use crate::threads::Threads;
use crate::words::{self, Program};

pub struct Kernel {
    pub source: rhocast_core::Kernel,
    /// Its arguments, and then its other results.
    pub arrays: Vec<Parameter>,
    /// Its run-time integers, each with the value that the options give.
    pub integers: Vec<(String, Option<i64>)>,
    /// With the machine opened.
    options: Options,
    /// The machine's cores, unless it is a GPU, and whether it is this one.
    cores: Option<(usize, bool)>,
    pub threads: Threads,
    pub plans: Plans,
}

impl Kernel {
    /// It is compiled now if the options give every size and type.
    pub fn new(text: &str, options: &str) -> Result<Kernel> {
        let threads = Threads::here();
        let settings = words::settings(options)?;
        let options = settings.options(&Program)?;
        let given = |name: &str| settings.sizes.iter().find(|it| it.0 == name).map(|it| it.1);
        let (source, machine, is_complete) = threads.aside(|| {
            let source = rhocast_core::Kernel::open(text, &options)?;
            let is_typed = source.inputs().iter().all(|array| array.dtype.is_some());
            let is_complete = source.sizes().all(|size| given(size).is_some())
                && (is_typed || settings.dtype.is_some());
            // What is wrong is told before a probe takes its seconds.
            let mut names = settings.sizes.iter().map(|(name, _)| name);
            names.try_for_each(|name| match source.integers().any(|known| known == name) {
                true => Ok(()),
                false => source.check_size(name),
            })?;
            is_complete.then(|| source.bind(&options)).transpose()?;
            Ok((source, options.chosen_machine()?, is_complete))
        })?;
        let results = source.results().into_iter().filter(|array| array.role == Role::Output);
        let kernel = Kernel {
            arrays: source.inputs().into_iter().chain(results).collect(),
            integers: source.integers().map(|name| (name.into(), given(name))).collect(),
            cores: (!machine.0.is_gpu())
                .then(|| (machine.0.shape().cores as usize, options.is_local())),
            options: options.machine(machine),
            source,
            threads,
            plans: Plans::new(),
        };
        // A GPU's machine with no device is only for predicting.
        if is_complete && (kernel.cores.is_some() || kernel.device() != Device::Cpu) {
            kernel.compile_for_dense_arrays()?;
        }
        Ok(kernel)
    }

    fn compile_for_dense_arrays(&self) -> Result<()> {
        let offered = self.offered();
        let compiled = self.derived(&self.options(offered), Derivation::compile)?;
        let arrays = compiled.derivation().arrays().iter();
        let key = key(offered, arrays.map(|it| (it.dtype, it.shape.iter().copied())));
        self.plans.with(&key, || Ok(compiled), |_| Ok(()))
    }

    pub fn device(&self) -> Device {
        self.options.device
    }

    /// The type that the options give to every array of reals.
    pub fn dtype(&self) -> Option<DType> {
        self.options.bindings.dtype.map(DType::of)
    }

    /// The threads that a call from here and now is derived for, unless it is all the machine's.
    pub fn offered(&self) -> Option<usize> {
        let Some((cores, is_local)) = self.cores else { return self.options.threads };
        match self.threads.is_in_region() {
            true => Some(1),
            false => self.options.threads.or(is_local.then(|| cores.min(self.threads.available()))),
        }
    }

    pub fn options(&self, offered: Option<usize>) -> Options {
        offered.into_iter().fold(self.options.clone(), Options::threads)
    }

    /// What `answer` makes of its derivation under these options.
    pub fn derived<T: Send>(
        &self,
        options: &Options,
        answer: impl FnOnce(&Derivation) -> Result<T> + Send,
    ) -> Result<T> {
        self.threads.aside(|| answer(&self.source.derive(options)?))
    }
}

/// The key of a call on dense arrays of these types and shapes.
pub fn key<Shape: ExactSizeIterator<Item = usize>>(
    offered: Option<usize>,
    arrays: impl Iterator<Item = (DType, Shape)>,
) -> Key {
    let mut key = Key::default();
    key.push(offered.into_iter());
    for (dtype, shape) in arrays {
        key.push([dtype as usize].into_iter());
        key.push(shape);
    }
    key
}
