//! What can go wrong between generated code and a finished call.

use std::io;
use std::path::PathBuf;

/// A failure to compile, load, allocate or launch.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A subscript or a bound in the data is out of range.
    #[error("check {check} of the kernel failed at position {position}, with the value {value}")]
    OutOfRange {
        /// Which of the kernel's checks, from 0.
        check: usize,
        /// Where.
        position: i64,
        /// The subscript or the bound.
        value: i64,
    },
    /// `CC` is not set, and no compiler is on the `PATH`.
    #[error("no C compiler was found (looked for cc, gcc and clang on the PATH). {INSTALL}")]
    NoCompiler,
    /// The compiler that was asked for cannot be started.
    #[error("the C compiler `{command}` cannot be run: {cause}. {INSTALL}")]
    BadCompiler {
        /// As the user wrote it.
        command: String,
        /// Why not.
        cause: String,
    },
    /// A shared object cannot be loaded, or lacks the entry point.
    #[error("cannot load compiled code from {}: {cause}", path.display())]
    Load {
        /// The shared object.
        path: PathBuf,
        /// The loader's message.
        cause: String,
    },
    /// The system does not let a process run code that it has written.
    #[error("this system does not let rhocast run the machine code that it makes: {0}")]
    NotExecutable(io::Error),
    /// A file or folder cannot be used.
    #[error("{}: {cause}", path.display())]
    Io {
        /// Which one.
        path: PathBuf,
        /// The system's message.
        cause: io::Error,
    },
    /// The system refused memory.
    #[error("cannot allocate {bytes} bytes of memory")]
    OutOfMemory {
        /// What was asked for.
        bytes: usize,
    },
    /// A device, or its driver, is not there.
    #[error("the device {device} is not available: {cause}")]
    NoDevice {
        /// As the user would name it.
        device: String,
        /// Why not, and what to do.
        cause: String,
    },
    /// There is no NVRTC that serves.
    #[error("no NVRTC 12 or 13 for this GPU was found{passed_over}. {INSTALL_NVRTC}")]
    NoNvrtc {
        /// Each that was found, with why it does not serve.
        passed_over: String,
    },
    /// A compiler, of the host or of a device, ran and failed.
    #[error("{compiler} failed ({status}):\n{diagnostics}")]
    Compile {
        /// Which one, without rhocast's flags.
        compiler: String,
        /// How it ended.
        status: String,
        /// The start of what it printed.
        diagnostics: String,
    },
    /// A device, or its driver, failed at something.
    #[error("{device} failed: {cause}")]
    Device {
        /// Which one.
        device: String,
        /// In the driver's words.
        cause: String,
    },
    /// A device reported no failure, and there is no sign that it did the work.
    #[error("{device} did not run the kernel: {sign}. No time of it is accepted")]
    NotRun {
        /// Which one.
        device: String,
        /// What shows it.
        sign: &'static str,
    },
    /// A device has too little memory.
    #[error("{device} is out of memory: {state}")]
    DeviceMemory {
        /// Which one.
        device: String,
        /// What was asked for, if that is known, and what it has.
        state: String,
    },
    /// Code needs more than a device gives any launch.
    #[error("the code needs {needed} {what}, and {device} allows {most}")]
    PastLimit {
        /// Which one.
        device: String,
        /// What is counted.
        what: &'static str,
        /// How many the code needs.
        needed: usize,
        /// The limit.
        most: usize,
    },
    /// The arguments of a launch do not match the kernel's signature.
    #[error("{0}")]
    Argument(String),
}

const INSTALL: &str = "Install gcc or clang (Debian or Ubuntu: `apt install gcc`; Fedora: \
    `dnf install gcc`; macOS: `xcode-select --install`), or set CC to a compiler's path";
const INSTALL_NVRTC: &str = "Install one whose major version is no later than the driver's: the \
    CUDA toolkit, conda-forge's `cuda-nvrtc`, or `pip install nvidia-cuda-nvrtc-cu12`. Or set \
    RHOCAST_NVRTC to the library or its folder";

impl Error {
    /// Whether the environment lacks something, as opposed to the caller asking for too much or
    /// passing the wrong arrays.
    pub fn is_environment(&self) -> bool {
        use Error::{Argument, DeviceMemory, OutOfMemory, PastLimit};
        !matches!(self, OutOfMemory { .. } | DeviceMemory { .. } | PastLimit { .. } | Argument(_))
    }

    /// The failure that generated code has recorded: the check from 1, or 0 if none has failed, then
    /// the position and the value.
    pub(crate) fn recorded([check, position, value]: [i64; 3]) -> Result<(), Error> {
        match check {
            0 => Ok(()),
            _ => Err(Error::OutOfRange { check: check as usize - 1, position, value }),
        }
    }

    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Error {
        |cause| Error::Io { path: path.into(), cause }
    }
}
