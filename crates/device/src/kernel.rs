//! Launching a compiled function.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::float_mode::DefaultMode;
use crate::library::Entry;
use crate::{Arg, Buffer, Error, Executable, Library, Signature, parallel};

/// Scratch past this many bytes is given back when a kernel that needs it is dropped.
pub(crate) const KEPT_SCRATCH_BYTES: usize = 16 << 20;

/// Any thread is taken to have this much stack left. Code that needs more gets that much again, for a
/// signal's handler, and a new stack if need be.
const SPARE_STACK_BYTES: usize = 32 << 10;

thread_local! {
    /// All kernels that a thread launches share one scratch, so it is warm, and needs no lock.
    static SCRATCH: Cell<Option<Buffer>> = const { Cell::new(None) };
}

/// A compiled function with its signature. Any number of threads may launch it at once.
///
/// The code is trusted, as any program that one runs is. It must touch only what the signature
/// declares, and no worker may touch what another worker of the same phase writes.
#[derive(Debug)]
pub struct Kernel {
    holder: Holder,
    entry: Entry,
    stack_bytes: usize,
    signature: Signature,
}

/// What keeps a kernel's code in memory.
#[derive(Debug)]
enum Holder {
    Library(Arc<Library>),
    Pages { _unmapped_on_drop: Executable },
}

impl Kernel {
    /// The function `rhocast_phase` of a library.
    pub fn new(library: impl Into<Arc<Library>>, signature: Signature) -> Result<Kernel, Error> {
        let library = library.into();
        Ok(Kernel {
            entry: library.entry("rhocast_phase")?,
            holder: Holder::Library(library),
            stack_bytes: 0,
            signature,
        })
    }

    /// The function of some machine code, which takes so many bytes of stack.
    pub fn of_pages(pages: Executable, stack_bytes: usize, signature: Signature) -> Kernel {
        Kernel {
            entry: pages.entry(),
            holder: Holder::Pages { _unmapped_on_drop: pages },
            stack_bytes,
            signature,
        }
    }

    /// The library, if the code is one's.
    pub fn library(&self) -> Option<&Library> {
        match &self.holder {
            Holder::Library(library) => Some(library),
            Holder::Pages { .. } => None,
        }
    }

    /// Checks the arguments, and runs every worker of every phase, with a barrier after each phase.
    pub fn launch(&self, arrays: &mut [Arg<'_>], integers: &[i64]) -> Result<(), Error> {
        self.signature.check(arrays, integers)?;
        let addresses: SmallVec<[*mut c_void; 8]> =
            arrays.iter().map(|array| array.address.cast()).collect();
        let mut scratch = take_scratch(self.signature.scratch_bytes)?;
        let call = Call {
            entry: self.entry,
            stack_bytes: self.stack_bytes,
            arrays: addresses.as_ptr(),
            integers: integers.as_ptr(),
            scratch: scratch.as_mut().map_or(ptr::null_mut(), |bytes| bytes.as_mut_ptr().cast()),
        };
        let _mode = DefaultMode::enter();
        let run = |phase: usize| match self.signature.phases[phase] {
            1 => call.run(phase as i32, 0),
            workers => parallel(workers, &|worker| call.run(phase as i32, worker as i32)),
        };
        let phases = self.signature.phases.len();
        let outcome =
            match self.signature.jumps && self.signature.scratch_bytes >= size_of::<Status>() {
                true => call.follow(phases, run),
                false => {
                    (0..phases).for_each(run);
                    Ok(())
                }
            };
        if scratch.is_some() {
            let _ = SCRATCH.try_with(|kept| kept.set(scratch));
        }
        outcome
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        if self.signature.scratch_bytes > KEPT_SCRATCH_BYTES {
            let _ = SCRATCH.try_with(Cell::take);
        }
    }
}

fn take_scratch(bytes: usize) -> Result<Option<Buffer>, Error> {
    if bytes == 0 {
        return Ok(None);
    }
    let kept = SCRATCH.try_with(Cell::take).ok().flatten().filter(|kept| kept.len() >= bytes);
    kept.map_or_else(|| Buffer::on_huge_pages(bytes), Ok).map(Some)
}

/// The checked arguments of one launch.
struct Call {
    entry: Entry,
    stack_bytes: usize,
    arrays: *const *mut c_void,
    integers: *const i64,
    scratch: *mut c_char,
}

// SAFETY: the workers of a phase write to different places, and only read the rest.
unsafe impl Sync for Call {}

/// The words that [`Signature::jumps`] describes.
type Status = [i64; 4];

impl Call {
    /// Runs the phases in the order that they ask for, until the last has run or a check fails.
    fn follow(&self, phases: usize, run: impl Fn(usize)) -> Result<(), Error> {
        let (status, mut phase) = (self.scratch.cast::<Status>(), 0);
        while phase < phases {
            // SAFETY: the scratch is aligned and holds these words, and no worker runs between phases.
            unsafe { status.write([phase as i64 + 1, 0, 0, 0]) };
            run(phase);
            // SAFETY: as above.
            let [next, record @ ..] = unsafe { status.read() };
            Error::recorded(record)?;
            phase = next as usize;
        }
        Ok(())
    }

    fn run(&self, phase: i32, worker: i32) {
        // SAFETY: `launch` checked the arguments against the signature, to which the code keeps, and
        // holds them and the code until every worker has returned.
        let run =
            || unsafe { (self.entry)(phase, worker, self.arrays, self.integers, self.scratch) };
        let needed = self.stack_bytes + SPARE_STACK_BYTES;
        if self.stack_bytes > SPARE_STACK_BYTES {
            stacker::maybe_grow(needed, needed, run)
        } else {
            run()
        }
    }
}
