//! The threads of another library's OpenMP runtime, in place of our own.
//!
//! After each parallel region those spin for milliseconds, on the cores that ours would need. So
//! kernels that run between that library's operators borrow them.

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::mem;
use std::path::Path;

use libloading::Library;

use super::Work;
use crate::float_mode::DefaultMode;

type Region = unsafe extern "C" fn(*mut c_void);

/// GCC's entry points, which the runtimes of LLVM and Intel have too.
#[derive(Clone, Copy, Debug)]
pub struct OpenMp {
    parallel: unsafe extern "C" fn(Region, *mut c_void, c_uint, c_uint),
    thread: unsafe extern "C" fn() -> c_int,
    threads: unsafe extern "C" fn() -> c_int,
    most_threads: unsafe extern "C" fn() -> c_int,
    in_parallel: unsafe extern "C" fn() -> c_int,
    /// From OpenMP 4.5 on.
    places: Option<Places>,
}

#[derive(Clone, Copy, Debug)]
struct Places {
    count: unsafe extern "C" fn() -> c_int,
    size: unsafe extern "C" fn(c_int) -> c_int,
    processors: unsafe extern "C" fn(c_int, *mut c_int),
}

thread_local! {
    static BORROWED: Cell<Option<OpenMp>> = const { Cell::new(None) };
}

impl OpenMp {
    /// The runtime that a library is linked with, if there is one. This process has loaded that library.
    pub fn of_library(path: &Path) -> Option<OpenMp> {
        // SAFETY: a library that is loaded runs no code when it is opened again.
        OpenMp::within(unsafe { Library::new(path) }.ok()?)
    }

    /// The runtime that the program itself is linked with, if there is one.
    pub fn of_program() -> Option<OpenMp> {
        OpenMp::within(libloading::os::unix::Library::this().into())
    }

    fn within(library: Library) -> Option<OpenMp> {
        let library = mem::ManuallyDrop::new(library);
        // SAFETY: the library is never closed. The symbols have these types in every runtime.
        unsafe {
            let places = || {
                Some(Places {
                    count: *library.get(b"omp_get_num_places\0").ok()?,
                    size: *library.get(b"omp_get_place_num_procs\0").ok()?,
                    processors: *library.get(b"omp_get_place_proc_ids\0").ok()?,
                })
            };
            Some(OpenMp {
                parallel: *library.get(b"GOMP_parallel\0").ok()?,
                thread: *library.get(b"omp_get_thread_num\0").ok()?,
                threads: *library.get(b"omp_get_num_threads\0").ok()?,
                most_threads: *library.get(b"omp_get_max_threads\0").ok()?,
                in_parallel: *library.get(b"omp_in_parallel\0").ok()?,
                places: places(),
            })
        }
    }

    /// Whether this thread is in a parallel region that has others.
    pub fn is_in_region(self) -> bool {
        // SAFETY: it only reads the thread's own state.
        unsafe { (self.in_parallel)() != 0 }
    }

    /// The threads of a region that this thread would start.
    pub fn most_threads(self) -> usize {
        // SAFETY: it only reads the thread's own state.
        unsafe { (self.most_threads)() }.max(1) as usize
    }

    /// The processors of all its places. It has some only where it binds its threads.
    pub fn processors(self) -> Vec<usize> {
        let Some(Places { count, size, processors }) = self.places else { return Vec::new() };
        let of_place = |place| {
            // SAFETY: the runtime has this place, and writes as many numbers as it says that it has.
            unsafe {
                let mut numbers = vec![0; size(place).max(0) as usize];
                processors(place, numbers.as_mut_ptr());
                numbers
            }
        };
        // SAFETY: it takes no arguments.
        (0..unsafe { count() }).flat_map(of_place).map(|number| number as usize).collect()
    }

    /// Has the kernels that `work` launches on this thread use the runtime's threads.
    pub fn lend<T>(self, work: impl FnOnce() -> T) -> T {
        let before = BORROWED.replace(Some(self));
        let outcome = work();
        BORROWED.set(before);
        outcome
    }

    pub(super) fn borrowed() -> Option<OpenMp> {
        BORROWED.get()
    }

    /// The region has the runtime's usual number of threads, since another number would end some.
    pub(super) fn run(self, workers: usize, work: &Work<'_>) {
        type Shared<'a> = (OpenMp, usize, &'a Work<'a>);
        unsafe extern "C" fn region(shared: *mut c_void) {
            // SAFETY: `run` passes its own tuple, and waits for the region's end.
            let (runtime, workers, work) = unsafe { *shared.cast::<Shared>() };
            // SAFETY: these only read the thread's own state.
            let (first, step) = unsafe { ((runtime.thread)(), (runtime.threads)()) };
            let _mode = DefaultMode::enter();
            (first as usize..workers).step_by(step as usize).for_each(work);
        }
        let mut shared: Shared = (self, workers, work);
        // SAFETY: `region` takes what is passed with it.
        unsafe { (self.parallel)(region, (&raw mut shared).cast(), 0, 0) };
    }
}
