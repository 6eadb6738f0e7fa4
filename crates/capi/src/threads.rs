//! Whose threads do the work: the pool's, OpenMP's, or only the caller.

use std::cell::Cell;
use std::{panic, thread};

use rhocast_core::{Error, ErrorKind, Result};
use rhocast_device::host::Allotment;
use rhocast_device::{OpenMp, in_default_mode};

use crate::boundary::catch;

/// What a program's first thread usually has, and so what derivation is known to fit in.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Whether this is the thread that loaded the library. On any other, a region of OpenMP would start a
    /// second set of threads. In the child of a `fork`, it would wait for threads that are gone.
    static OWNS_OPENMP: Cell<bool> = const { Cell::new(false) };
}

/// Run by the loader, since the program may use OpenMP and fork before it calls the library.
#[used]
#[allow(unsafe_code, reason = "the loader calls it, with arguments that it may ignore")]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn in_child() {
        OWNS_OPENMP.set(false);
    }
    extern "C" fn at_load() {
        rhocast_device::forgo_signal_handlers();
        OWNS_OPENMP.set(true);
        // SAFETY: the handler only stores to a variable of its thread.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    at_load
};

/// What the process has to compute with.
pub struct Threads {
    openmp: Option<OpenMp>,
    allotment: Allotment,
}

impl Threads {
    pub fn here() -> Threads {
        let openmp = OpenMp::of_program();
        Threads {
            openmp,
            allotment: Allotment::here(openmp.map(OpenMp::processors).unwrap_or_default()),
        }
    }

    /// Whether the caller is one of several threads of a parallel region, which have the other cores.
    pub fn is_in_region(&self) -> bool {
        self.openmp.is_some_and(OpenMp::is_in_region)
    }

    /// The threads that a call outside a region may have.
    pub fn available(&self) -> usize {
        self.allotment.cores.min(self.openmp.map_or(usize::MAX, OpenMp::most_threads))
    }

    /// Has the kernels that `work` launches use OpenMP's threads, if the program has them: after each of its
    /// regions they spin on the cores that the pool would need. A region wakes all of them, so the pool
    /// serves where that would take other ranks' cores.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let Allotment { cores, is_shared, .. } = self.allotment;
        let suits = |openmp: &OpenMp| {
            openmp.is_in_region()
                || (OWNS_OPENMP.get() && !(is_shared && openmp.most_threads() > cores))
        };
        match self.openmp.filter(suits) {
            Some(openmp) => openmp.lend(work),
            None => work(),
        }
    }

    /// Does `work` on a thread of its own, for probing and deriving. The caller's stack may be small, and
    /// its affinity one core of the process's many.
    pub fn aside<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let builder = thread::Builder::new().name("rhocast".into()).stack_size(STACK_BYTES);
        thread::scope(|scope| {
            let started = builder.spawn_scoped(scope, || {
                catch(|| {
                    self.allotment.enter();
                    in_default_mode(work)
                })
            });
            let refused = |why| Error::new(ErrorKind::Environment, why).at("cannot start a thread");
            started.map_err(refused)?.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    }
}
