//! Launching OpenCL's kernels, and reading their events.

use std::ptr;

use opencl3::event::Event;
use opencl3::kernel::Kernel;
use opencl3::program::Program;

use super::OpenCl;
use crate::gpu::backend::{Code, Fault, Sequence, too_many_threads};
use crate::gpu::course::Course;
use crate::gpu::{Entry, Launch};

/// Events count in nanoseconds.
const NANO: f64 = 1e-9;

pub(super) struct Built {
    pub device: &'static OpenCl,
    pub program: Program,
}

/// Each kernel keeps its program alive.
struct Kernels {
    device: &'static OpenCl,
    kernels: Vec<(Kernel, Entry)>,
}

impl Code for Built {
    fn was_cached(&self) -> bool {
        false
    }

    fn bind(&self, entries: &[Entry]) -> Result<Box<dyn Sequence>, Fault> {
        let bind = |entry: &Entry| {
            let kernel = Kernel::create(&self.program, &entry.name)?;
            // NVIDIA's driver answers 256 for any kernel that does not name its size.
            let named = kernel.get_compile_work_group_size(self.device.device.id())?;
            let most = kernel.get_work_group_size(self.device.device.id())?;
            if entry.threads > most && named.first() != Some(&entry.threads) {
                return Err(too_many_threads(entry, most));
            }
            Ok((kernel, entry.clone()))
        };
        let kernels = entries.iter().map(bind).collect::<Result<_, _>>()?;
        Ok(Box::new(Kernels { device: self.device, kernels }))
    }
}

impl Kernels {
    /// Runs so many calls, and returns the events of the first launch and of any later last one.
    ///
    /// # Safety
    /// As for [`Sequence::launch`].
    unsafe fn run(&self, course: &Course<'_>, calls: u64) -> Result<Vec<Event>, Fault> {
        for (kernel, _) in &self.kernels {
            for (word, position) in course.words.iter().zip(0..) {
                // SAFETY: the caller vouches that this is a buffer or a `long`, as the kernel takes.
                unsafe { kernel.set_arg(position, word) }?;
            }
        }
        let (queue, mut events) = (&self.device.queue, Vec::new());
        let queued = course.take(calls, &mut |number, words| {
            let (kernel, Entry { blocks, threads, .. }) = &self.kernels[number];
            for (counter, position) in words.iter().zip(0..).skip(course.words.len()) {
                // SAFETY: a counter is a `long`.
                unsafe { kernel.set_arg(position, counter) }?;
            }
            let all = blocks * threads;
            // SAFETY: the arguments are set, and both sizes have one dimension.
            let event = unsafe {
                queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &all, threads, &[])
            }?;
            events.truncate(1);
            events.push(event);
            Ok(())
        });
        // What was queued before a failure must still end before its arrays go.
        queue.finish().and(queued)?;
        // A command that failed on the device shows only in its event.
        events.iter().try_for_each(Event::wait)?;
        Ok(events)
    }
}

impl Sequence for Kernels {
    unsafe fn launch(&mut self, course: &Course<'_>) -> Result<(), Fault> {
        // SAFETY: the caller vouches for the words.
        unsafe { self.run(course, 1) }.map(drop)
    }

    unsafe fn time(
        &mut self,
        course: &Course<'_>,
        calls: u64,
        launch: Launch,
    ) -> Result<f64, Fault> {
        let span = |calls| {
            // SAFETY: the caller vouches for the words.
            let events = unsafe { self.run(course, calls) }?;
            let start = match launch {
                Launch::Eager => events[0].profiling_command_queued()?,
                _ => events[0].profiling_command_start()?,
            };
            let end = events[events.len() - 1].profiling_command_end()?;
            Ok(end.saturating_sub(start) as f64 * NANO)
        };
        if launch == Launch::Eager { (0..calls).map(|_| span(1)).sum() } else { span(calls) }
    }
}
