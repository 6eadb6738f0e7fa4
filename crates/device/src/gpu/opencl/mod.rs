//! OpenCL, through the system's loader of vendors' drivers.

mod about;
mod launch;

use std::ptr;

use opencl3::command_queue::{self as queue, CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device};
use opencl3::error_codes::{self as code, ClError};
use opencl3::event::Event;
use opencl3::memory::{self, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_event, cl_int, cl_mem};

use super::About;
use super::backend::{Backend, Code, Fault, Handle};
use crate::compiler::first_lines;
use crate::{Cache, Error};

const INSTALL: &str = "Install your GPU vendor's OpenCL driver, or PoCL to run on the CPU (Debian \
    or Ubuntu: `apt install pocl-opencl-icd`)";

struct OpenCl {
    device: Device,
    context: Context,
    /// It runs its commands in order, and times each.
    queue: CommandQueue,
}

pub(super) fn open(index: usize) -> Result<(About, Box<dyn Backend>), Fault> {
    let devices = devices()?;
    let Some(&device) = devices.get(index) else {
        let name = |(at, device): (usize, &Device)| {
            format!("opencl:{at} ({})", device.name().unwrap_or_default())
        };
        let names: Vec<String> = devices.iter().enumerate().map(name).collect();
        return Err(Fault::Other(match names.len() {
            0 => format!("no OpenCL driver has a device. {INSTALL}"),
            _ => format!("there is only {}", names.join(", ")),
        }));
    };
    let context = Context::from_device(&device)?;
    let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
    Ok((about::about(&device)?, Box::new(OpenCl { device, context, queue })))
}

/// Those of all platforms, with CPUs last.
fn devices() -> Result<Vec<Device>, Fault> {
    let platforms = match opencl3::platform::get_platforms() {
        Err(ClError(code::DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Err(Fault::Other(format!("libOpenCL.so.1 cannot be loaded. {INSTALL}")));
        }
        Err(ClError(code::CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        found => found?,
    };
    // A driver whose hardware is gone must not hide the others.
    let ids = platforms.iter().flat_map(|platform| platform.get_devices(CL_DEVICE_TYPE_ALL));
    let mut devices: Vec<Device> = ids.flatten().map(Device::new).collect();
    devices.sort_by_key(about::is_cpu);
    Ok(devices)
}

impl From<ClError> for Fault {
    fn from(error: ClError) -> Fault {
        match error.0 {
            code::CL_MEM_OBJECT_ALLOCATION_FAILURE => Fault::OutOfMemory,
            number => Fault::Other(format!("OpenCL reports {error} ({number})")),
        }
    }
}

fn buffer(handle: Handle) -> cl_mem {
    ptr::with_exposed_provenance_mut(handle as usize)
}

/// Waits for a command that was queued.
fn ended(queued: Result<cl_event, cl_int>) -> Result<(), Fault> {
    Ok(Event::new(queued.map_err(ClError)?).wait()?)
}

impl Backend for OpenCl {
    fn allocate(&self, bytes: usize) -> Result<Handle, Fault> {
        let lacking = |number| match number {
            code::CL_OUT_OF_RESOURCES
            | code::CL_OUT_OF_HOST_MEMORY
            | code::CL_INVALID_BUFFER_SIZE => Fault::OutOfMemory,
            _ => ClError(number).into(),
        };
        let (context, none) = (self.context.get(), ptr::null_mut());
        // SAFETY: the context is live, and no memory of the host is named.
        let created = unsafe { memory::create_buffer(context, CL_MEM_READ_WRITE, bytes, none) };
        let handle = created.map_err(lacking)?.expose_provenance() as Handle;
        // A driver takes the memory at its first use, and that is when it finds none.
        // SAFETY: the buffer is new, has a last byte, and is not used after it is freed.
        unsafe { self.write(handle, bytes - 1, &[0]).inspect_err(|_| self.free(handle)) }
            .map_or(Err(Fault::OutOfMemory), |()| Ok(handle))
    }

    fn free_bytes(&self) -> Option<u64> {
        None
    }

    unsafe fn free(&self, memory: Handle) {
        // SAFETY: the caller gives up its reference.
        let _ = unsafe { memory::release_mem_object(buffer(memory)) };
    }

    unsafe fn write(&self, to: Handle, offset: usize, from: &[u8]) -> Result<(), Fault> {
        let (id, to, bytes, from) =
            (self.queue.get(), buffer(to), from.len(), from.as_ptr().cast());
        // SAFETY: the caller vouches for the range, and the call blocks until `from` is read.
        ended(unsafe {
            queue::enqueue_write_buffer(id, to, CL_BLOCKING, offset, bytes, from, 0, ptr::null())
        })
    }

    unsafe fn read(&self, from: Handle, offset: usize, to: &mut [u8]) -> Result<(), Fault> {
        let (id, from, bytes, to) =
            (self.queue.get(), buffer(from), to.len(), to.as_mut_ptr().cast());
        // SAFETY: the caller vouches for the range, and the call blocks until `to` is written.
        ended(unsafe {
            queue::enqueue_read_buffer(id, from, CL_BLOCKING, offset, bytes, to, 0, ptr::null())
        })
    }

    unsafe fn fill(&self, to: Handle, bytes: usize, byte: u8) -> Result<(), Fault> {
        let (id, pattern) = (self.queue.get(), (&raw const byte).cast());
        // SAFETY: the caller vouches for the range, and the pattern is copied.
        ended(unsafe {
            queue::enqueue_fill_buffer(id, buffer(to), pattern, 1, 0, bytes, 0, ptr::null())
        })
    }

    unsafe fn copy(&self, to: Handle, from: Handle, bytes: usize) -> Result<(), Fault> {
        let (id, to, from) = (self.queue.get(), buffer(to), buffer(from));
        // SAFETY: the caller vouches for both ranges.
        ended(unsafe { queue::enqueue_copy_buffer(id, from, to, 0, 0, bytes, 0, ptr::null()) })
    }

    fn load(&'static self, _: &Cache, source: &str) -> Result<Box<dyn Code>, Fault> {
        let mut program = Program::create_from_source(&self.context, source)?;
        // Without this, f32 division may be 2.5 ulp off and the root 3.
        let exact = about::rounds_correctly(&self.device);
        let options = if exact { "-w -cl-fp32-correctly-rounded-divide-sqrt" } else { "-w" };
        if let Err(status) = program.build(&[self.device.id()], options) {
            let log = program.get_build_log(self.device.id()).unwrap_or_default();
            return Err(Fault::Host(Error::Compile {
                compiler: "The OpenCL compiler".into(),
                status: status.to_string(),
                diagnostics: first_lines(&log),
            }));
        }
        Ok(Box::new(launch::Built { device: self, program }))
    }
}
