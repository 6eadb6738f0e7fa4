//! Launching compiled code on a device, and timing it there.

use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::backend::{Code, Fault, Sequence};
use super::course::{Course, Step};
use super::{Api, Gpu, Lent, lock};
use crate::kernel::KEPT_SCRATCH_BYTES;
use crate::{Cache, Error, Signature};

/// The most blocks of one launch, which is CUDA's limit.
const MOST_BLOCKS: usize = i32::MAX as usize;

/// How the calls that are timed reach the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Launch {
    /// Back to back, with none waiting for the one before.
    #[default]
    Stream,
    /// As replays of a CUDA graph.
    Graph,
    /// Each by itself, on an idle device, between two events of its own.
    Eager,
}

/// One launch of one function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The function. It takes a pointer for each array, one to the scratch, and each run-time integer
    /// in 64 bits.
    pub name: String,
    /// How many blocks there are, in one dimension.
    pub blocks: usize,
    /// How many threads each has.
    pub threads: usize,
    /// The shared memory of a block. CUDA takes it from here, and OpenCL's source declares it.
    pub shared_bytes: usize,
}

/// Compiled code, loaded on a device.
pub struct Module {
    gpu: &'static Gpu,
    code: Box<dyn Code>,
    compile_time: Option<Duration>,
}

impl Gpu {
    /// Compiles CUDA or OpenCL C for this device. CUDA's machine code is kept in `cache`; OpenCL's
    /// drivers have caches of their own.
    pub fn load(&'static self, cache: &Cache, source: &str) -> Result<Module, Error> {
        let start = Instant::now();
        let code = self.backend.load(cache, source).map_err(|fault| self.failed(fault))?;
        let compile_time = (!code.was_cached()).then(|| start.elapsed());
        Ok(Module { gpu: self, code, compile_time })
    }
}

impl Module {
    /// The cubin or the PTX that CUDA loaded. An OpenCL driver compiles source itself.
    pub fn image(&self) -> Option<&[u8]> {
        self.code.image()
    }
}

/// Entries and the steps that launch them, with the signature that each call is checked against.
///
/// The code is trusted, as for a [`Kernel`](crate::Kernel). Calls on one device take turns.
pub struct Program {
    gpu: &'static Gpu,
    /// `None` where there is nothing to launch.
    sequence: Option<Mutex<Box<dyn Sequence>>>,
    steps: Vec<Step>,
    signature: Signature,
    compile_time: Option<Duration>,
}

impl Program {
    /// Some entries of a module, which may then be dropped. They are launched in order. The signature's
    /// `phases` are not read.
    pub fn new(module: &Module, entries: Vec<Entry>, signature: Signature) -> Result<Self, Error> {
        let Module { gpu, ref code, compile_time } = *module;
        entries.iter().try_for_each(|entry| gpu.admits(entry))?;
        let bound = (!entries.is_empty()).then(|| code.bind(&entries)).transpose();
        let sequence = bound.map_err(|fault| gpu.failed(fault))?.map(Mutex::new);
        let steps = (0..entries.len()).map(Step::Launch).collect();
        Ok(Program { gpu, sequence, steps, signature, compile_time })
    }

    /// The same entries, launched by these steps. If one of those is an exit, the signature `jumps`.
    pub fn with_steps(mut self, steps: Vec<Step>) -> Program {
        self.steps = steps;
        self
    }

    /// The device that it runs on.
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// What it takes.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// How long the compiler took, or `None` if the code came from the cache.
    pub fn compile_time(&self) -> Option<Duration> {
        self.compile_time
    }

    /// Checks the arguments, launches each entry, and waits for the last.
    pub fn launch(&self, arrays: &mut [Lent<'_>], integers: &[i64]) -> Result<(), Error> {
        // SAFETY: `call` has checked the words against the signature, to which the code keeps.
        self.call(arrays, integers, |sequence, course| unsafe { sequence.launch(course) })
    }

    /// The seconds that so many calls take, between events on the device.
    pub fn time(
        &self,
        arrays: &mut [Lent<'_>],
        integers: &[i64],
        calls: u64,
        launch: Launch,
    ) -> Result<f64, Error> {
        if launch == Launch::Graph && self.gpu.api != Api::Cuda {
            return Err(Error::Argument(format!("{} has no graphs: only CUDA does", self.gpu)));
        } else if launch == Launch::Graph && Step::any_wait(&self.steps) {
            return Err(Error::Argument(
                "a graph cannot hold a loop whose end the host must wait for".into(),
            ));
        }
        self.call(arrays, integers, |sequence, course| match calls {
            0 => Ok(0.0),
            // SAFETY: as for `launch`.
            _ => unsafe { sequence.time(course, calls, launch) },
        })
    }

    fn call<T: Default>(
        &self,
        arrays: &[Lent<'_>],
        integers: &[i64],
        run: impl FnOnce(&mut dyn Sequence, &Course<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let gpu = self.gpu;
        for (parameter, array) in self.signature.arrays.iter().zip(arrays) {
            if !std::ptr::eq(array.gpu, gpu) {
                let (name, other) = (&parameter.name, array.gpu);
                return Err(Error::Argument(format!("{name} is on {other}, not on {gpu}")));
            }
        }
        self.signature.check(arrays, integers)?;
        let Some(sequence) = &self.sequence else { return Ok(T::default()) };
        let mut kept = lock(&gpu.scratch);
        // Scratch that is too small goes back before more is asked for.
        let enough = kept.take().filter(|kept| kept.bytes() >= self.signature.scratch_bytes);
        let scratch = enough.map_or_else(|| gpu.allocate(self.signature.scratch_bytes), Ok)?;
        let scratch = kept.insert(scratch).lend();
        let words: SmallVec<[u64; 12]> = (arrays.iter().map(|array| array.handle))
            .chain([scratch.handle])
            .chain(integers.iter().map(|integer| integer.cast_unsigned()))
            .collect();
        let status = || {
            let mut status = [0i64; 4];
            if self.signature.jumps {
                scratch.read(0, bytemuck::bytes_of_mut(&mut status))?;
            }
            Ok::<_, Error>(status)
        };
        // A read that fails ends the loop, and is made again below.
        let goes_on = &|| matches!(status(), Ok([(1..), 0, ..]));
        let course = Course { steps: &self.steps, words: &words, goes_on };
        let answer = run(&mut **lock(sequence), &course).map_err(|fault| gpu.failed(fault))?;
        let [_, record @ ..] = status()?;
        Error::recorded(record).map(|()| answer)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if self.signature.scratch_bytes > KEPT_SCRATCH_BYTES {
            lock(&self.gpu.scratch).take();
        }
    }
}

impl Gpu {
    /// Refuses a launch that is past the device's limits.
    pub fn admits(&self, entry: &Entry) -> Result<(), Error> {
        let limits = [
            (entry.threads, self.about.block_threads as usize, "threads in a block"),
            (
                entry.shared_bytes,
                self.about.block_shared as usize,
                "bytes of shared memory in a block",
            ),
            (entry.blocks, MOST_BLOCKS, "blocks"),
        ];
        match limits.into_iter().find(|(needed, most, _)| needed > most) {
            Some((needed, most, what)) => {
                Err(Error::PastLimit { device: self.to_string(), what, needed, most })
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program on {}", self.gpu)
    }
}
