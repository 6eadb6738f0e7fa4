//! The process's pool of threads, for fork and join.
//!
//! With T threads, the caller being thread 0, worker w goes to thread w mod T. So a worker finds
//! what it touched last time in its own core's caches. Workers never wait for each other, which lets
//! the caller take back any share that has not been started, and run all of them when the pool is
//! in use.

mod openmp;
mod signal;

use std::any::Any;
use std::cell::UnsafeCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, TryLockError};
use std::{mem, ptr, thread};

use crate::float_mode::DefaultMode;
pub use openmp::OpenMp;
use signal::Signal;

/// Calls `work` once for each number in `0..workers`, on as many threads as help, and returns when
/// all calls have. The calls may run in any order, or one after another.
pub fn parallel(workers: usize, work: &(dyn Fn(usize) + Sync)) {
    if workers > 1 {
        if let Some(runtime) = OpenMp::borrowed() {
            return runtime.run(workers, work);
        }
        let pool = Pool::get();
        match pool.helpers.try_lock() {
            Ok(mut helpers) => return pool.run(&mut helpers, workers, work),
            Err(TryLockError::Poisoned(held)) => {
                return pool.run(&mut held.into_inner(), workers, work);
            }
            Err(TryLockError::WouldBlock) => {}
        }
    }
    (0..workers).for_each(work);
}

struct Pool {
    /// The cores that this process may use. More threads would only take turns.
    cores: usize,
    /// Threads 1 and up, started on demand. The caller that holds the lock has them all.
    helpers: Mutex<Vec<&'static Helper>>,
}

static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

/// A child of `fork` has none of the threads, and perhaps a lock that is held for good. It starts over.
extern "C" fn forget_pool() {
    POOL.store(ptr::null_mut(), Relaxed);
}

impl Pool {
    fn get() -> &'static Pool {
        // Not a `Once`, which a fork at the wrong moment would leave locked in the child.
        static WATCHING_FORKS: AtomicBool = AtomicBool::new(false);
        let mut pool = POOL.load(Acquire);
        if pool.is_null() {
            if !WATCHING_FORKS.load(Acquire) {
                // SAFETY: the handler only stores to an atomic. Registering it twice is harmless.
                unsafe { libc::pthread_atfork(None, None, Some(forget_pool)) };
                WATCHING_FORKS.swap(true, AcqRel);
            }
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let new = Box::into_raw(Box::new(Pool { cores, helpers: Mutex::default() }));
            pool = POOL.compare_exchange(pool, new, AcqRel, Acquire).err().unwrap_or(new);
        }
        // SAFETY: it came from a `Box`, and no pool is ever freed.
        unsafe { &*pool }
    }

    fn run(&self, helpers: &mut Vec<&'static Helper>, workers: usize, work: &Work<'_>) {
        let wanted = workers.min(self.cores) - 1;
        while helpers.len() < wanted
            && let Some(helper) = Helper::start(helpers.len() + 1)
        {
            helpers.push(helper);
        }
        let helpers = &helpers[..wanted.min(helpers.len())];
        // SAFETY: only the lifetime changes. Shares catch panics, so this function always goes on
        // to wait for every helper, and none of them uses `work` after that.
        let work = unsafe { mem::transmute::<&Work<'_>, &'static Work<'static>>(work) };
        let share = |first| Share { work, first, step: helpers.len() + 1, workers };

        for (helper, thread) in helpers.iter().zip(1..) {
            helper.post(share(thread));
        }
        let mut panicked = share(0).run();
        for (helper, thread) in helpers.iter().zip(1..) {
            if helper.state.exchange(POSTED, IDLE) {
                panicked = panicked.or(share(thread).run());
            }
        }
        for helper in helpers {
            panicked = panicked.or(helper.join());
        }
        if let Some(payload) = panicked {
            panic::resume_unwind(payload);
        }
    }
}

type Work<'a> = dyn Fn(usize) + Sync + 'a;
type Panic = Box<dyn Any + Send>;

/// The workers of one thread.
#[derive(Clone, Copy)]
struct Share {
    work: &'static Work<'static>,
    first: usize,
    step: usize,
    workers: usize,
}

impl Share {
    fn run(self) -> Option<Panic> {
        let all = || (self.first..self.workers).step_by(self.step).for_each(self.work);
        panic::catch_unwind(AssertUnwindSafe(all)).err()
    }
}

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const RUNNING: u8 = 2;

/// One thread's mailbox. A share and the state that announces it travel in one cache line, and the
/// alignment keeps other mailboxes out of the pair of lines that a prefetcher fetches together.
#[derive(Default)]
#[repr(C, align(128))]
struct Helper {
    share: UnsafeCell<Option<Share>>,
    state: Signal,
    panicked: UnsafeCell<Option<Panic>>,
}

// SAFETY: the cells belong to the pool's holder while the state is `IDLE`, and to the helper while
// it is `RUNNING`. Every change of state releases or acquires them.
unsafe impl Sync for Helper {}

impl Helper {
    /// `None` if the system refuses another thread. The others then do its work.
    fn start(number: usize) -> Option<&'static Helper> {
        let (sender, receiver) = std::sync::mpsc::channel::<&'static Helper>();
        let named = thread::Builder::new().name(format!("rhocast-{number}"));
        named.spawn(move || receiver.recv().map(Helper::serve)).ok()?;
        let helper = &*Box::leak(Box::default());
        sender.send(helper).ok().map(|()| helper)
    }

    fn serve(&self) {
        let _mode = DefaultMode::enter();
        loop {
            self.state.wait_for_post(POSTED);
            if self.state.exchange(POSTED, RUNNING) {
                // SAFETY: the state is `RUNNING`.
                let share = unsafe { *self.share.get() };
                if let Some(payload) = share.and_then(Share::run) {
                    // SAFETY: the state is `RUNNING`.
                    unsafe { *self.panicked.get() = Some(payload) };
                }
                self.state.set(IDLE);
            }
        }
    }

    fn post(&self, share: Share) {
        // SAFETY: the caller holds the pool, whose last holder left every helper `IDLE`.
        unsafe { *self.share.get() = Some(share) };
        self.state.post(POSTED);
    }

    fn join(&self) -> Option<Panic> {
        self.state.wait_for(IDLE);
        // SAFETY: the caller holds the pool, and the state is `IDLE`.
        let panicked = unsafe { &mut *self.panicked.get() };
        // Only a panic dirties this cache line.
        if panicked.is_some() { panicked.take() } else { None }
    }
}
