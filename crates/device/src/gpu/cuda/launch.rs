//! Launching CUDA's functions, and timing them between events.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Cuda;
use super::driver::{self as cu, Functions, Object, STREAM};
use crate::gpu::backend::{Code, Fault, Sequence, too_many_threads};
use crate::gpu::course::Course;
use crate::gpu::foreign::Failure;
use crate::gpu::{Entry, Launch};

/// The shared memory that a block may have without asking for more.
const PLAIN_SHARED_BYTES: usize = 48 << 10;
/// The most calls in one graph: enough to hide the launch of the graph itself.
const GRAPH_CALLS: u64 = 128;
/// Events count in milliseconds.
const MILLI: f64 = 1e-3;

pub(super) struct Module {
    pub device: &'static Cuda,
    pub module: Object,
    pub was_cached: bool,
    /// Drivers load each function when it is first used, so its code is kept for as long as they may.
    pub image: Vec<u8>,
}

impl Drop for Module {
    fn drop(&mut self) {
        let Module { device, module, .. } = *self;
        // SAFETY: every launch of its functions has ended, and nothing holds one any more.
        let _ = device.within(|call| device.driver.check(unsafe { call.cuModuleUnload(module) }));
    }
}

impl Module {
    /// The context is current.
    fn function(&self, entry: &Entry) -> Result<Object, Fault> {
        let (driver, call) = (self.device.driver, &self.device.driver.call);
        let name = CString::new(entry.name.as_str()).unwrap_or_default();
        // SAFETY: the module is loaded, the name ends in a zero, and it fills a `CUfunction`.
        let function = driver
            .get_one(|to| unsafe { call.cuModuleGetFunction(to, self.module, name.as_ptr()) })?;
        let threads = cu::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        // SAFETY: it fills an `int`.
        let most =
            driver.get_one(|to| unsafe { call.cuFuncGetAttribute(to, threads, function) })?;
        if entry.threads > most as usize {
            return Err(too_many_threads(entry, most as usize));
        }
        if entry.shared_bytes > PLAIN_SHARED_BYTES {
            let shared = cu::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is live. This is its own setting, and none of the card's.
            let set =
                unsafe { call.cuFuncSetAttribute(function, shared, entry.shared_bytes as c_int) };
            driver.check(set)?;
        }
        Ok(function)
    }
}

impl Code for Arc<Module> {
    fn was_cached(&self) -> bool {
        self.was_cached
    }

    fn image(&self) -> Option<&[u8]> {
        Some(&self.image)
    }

    fn bind(&self, entries: &[Entry]) -> Result<Box<dyn Sequence>, Fault> {
        let bind = |entry: &Entry| Ok((self.function(entry)?, entry.clone()));
        let functions = self.device.within(|_| entries.iter().map(bind).collect())?;
        Ok(Box::new(Launches { module: self.clone(), functions }))
    }
}

struct Launches {
    module: Arc<Module>,
    functions: Vec<(Object, Entry)>,
}

type Destroy = unsafe fn(&Functions, Object) -> Result<(), Failure>;

/// An event, a stream or a graph, which is made and dropped while the context is current.
struct Owned<'a> {
    object: Object,
    call: &'a Functions,
    destroy: Destroy,
}

impl<'a> Owned<'a> {
    /// # Safety
    /// `destroy` is the function for the kind of object that `create` makes.
    unsafe fn new(
        call: &'a Functions,
        destroy: Destroy,
        create: impl FnOnce(*mut Object) -> Result<(), Failure>,
    ) -> Result<Owned<'a>, Failure> {
        let mut object = 0;
        create(&raw mut object).map(|()| Owned { object, call, destroy })
    }
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: it is of that kind. The driver lets work that uses it end first.
        let _ = unsafe { (self.destroy)(self.call, self.object) };
    }
}

/// The context is current in all of these, and their callers vouch for `course` as for
/// [`Sequence::launch`], and wait for the stream.
impl Launches {
    unsafe fn queue(
        &self,
        call: &Functions,
        course: &Course<'_>,
        calls: u64,
        stream: Object,
    ) -> Result<(), Failure> {
        course.take(calls, &mut |number, words| {
            let (function, entry) = &self.functions[number];
            let pointers = words.iter().map(|word| ptr::from_ref(word).cast_mut().cast());
            let mut pointers: SmallVec<[*mut c_void; 12]> = pointers.collect();
            let (arguments, extra) = (pointers.as_mut_ptr(), ptr::null_mut());

            let [blocks, threads, shared] =
                [entry.blocks, entry.threads, entry.shared_bytes].map(|count| count as c_uint);
            // SAFETY: the driver only reads the arguments, and has done so when this returns.
            unsafe {
                call.cuLaunchKernel(
                    *function, blocks, 1, 1, threads, 1, 1, shared, stream, arguments, extra,
                )
            }
        })
    }

    /// A graph of so many calls, ready on the device. The default stream cannot record one.
    unsafe fn graph<'a>(
        &self,
        call: &'a Functions,
        course: &Course<'_>,
        calls: u64,
    ) -> Result<Owned<'a>, Failure> {
        // SAFETY: each object has its own way to be destroyed, and lives while it is used. A capture
        // that has begun is always ended, and runs nothing.
        unsafe {
            let stream = Owned::new(call, Functions::cuStreamDestroy_v2, |to| {
                call.cuStreamCreate(to, cu::CU_STREAM_NON_BLOCKING)
            })?;
            call.cuStreamBeginCapture_v2(stream.object, cu::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
            let recorded = self.queue(call, course, calls, stream.object);
            let graph = Owned::new(call, Functions::cuGraphDestroy, |to| {
                call.cuStreamEndCapture(stream.object, to)
            });
            let graph = recorded.and(graph)?;
            let executable = Owned::new(call, Functions::cuGraphExecDestroy, |to| {
                call.cuGraphInstantiateWithFlags(to, graph.object, 0)
            })?;
            call.cuGraphUpload(executable.object, STREAM)?;
            Ok(executable)
        }
    }

    unsafe fn seconds(
        &self,
        call: &Functions,
        course: &Course<'_>,
        calls: u64,
        launch: Launch,
    ) -> Result<f64, Failure> {
        // SAFETY: the events and graphs live while they are used, and the caller vouches for the rest.
        unsafe {
            let event = || {
                let create = |to| call.cuEventCreate(to, cu::CU_EVENT_DEFAULT);
                Owned::new(call, Functions::cuEventDestroy_v2, create)
            };
            let (start, end) = (event()?, event()?);
            let between_events = |queue: &dyn Fn() -> Result<(), Failure>| {
                let mut milliseconds = 0.0;
                call.cuEventRecord(start.object, STREAM)?;
                queue()?;
                call.cuEventRecord(end.object, STREAM)?;
                call.cuEventSynchronize(end.object)?;
                call.cuEventElapsedTime(&mut milliseconds, start.object, end.object)?;
                Ok(f64::from(milliseconds) * MILLI)
            };
            let plainly = |calls| between_events(&|| self.queue(call, course, calls, STREAM));
            match launch {
                Launch::Stream => plainly(calls),
                Launch::Eager => (0..calls).map(|_| plainly(1)).sum(),
                Launch::Graph => {
                    let parts = [(GRAPH_CALLS, calls / GRAPH_CALLS), (calls % GRAPH_CALLS, 1)];
                    let parts = parts.into_iter().filter(|(size, replays)| size * replays > 0);
                    let graphs =
                        parts.map(|(size, replays)| Ok((self.graph(call, course, size)?, replays)));
                    let graphs: Vec<(Owned<'_>, u64)> = graphs.collect::<Result<_, _>>()?;
                    between_events(&|| {
                        graphs.iter().try_for_each(|(graph, replays)| {
                            (0..*replays).try_for_each(|_| call.cuGraphLaunch(graph.object, STREAM))
                        })
                    })
                }
            }
        }
    }
}

impl Sequence for Launches {
    unsafe fn launch(&mut self, course: &Course<'_>) -> Result<(), Fault> {
        // SAFETY: the caller vouches for the words, and `finish` waits.
        self.module.device.finish(|call| unsafe { self.queue(call, course, 1, STREAM) })
    }

    unsafe fn time(
        &mut self,
        course: &Course<'_>,
        calls: u64,
        launch: Launch,
    ) -> Result<f64, Fault> {
        let mut seconds = 0.0;
        self.module.device.finish(|call| {
            // SAFETY: the caller vouches for the words, and `finish` waits.
            unsafe { self.seconds(call, course, calls, launch) }.map(|taken| seconds = taken)
        })?;
        Ok(seconds)
    }
}
