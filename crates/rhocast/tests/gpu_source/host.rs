//! Builds emitted files into programs of their own, so that a crash fails only its case.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rhocast_algebra::DType;
use rhocast_device::gpu::{Api, Gpu};
use rhocast_emit::grid::Dialect;
use rhocast_testkit::shim::{self, Shim};
use rhocast_testkit::skip;
use tempfile::TempDir;

use crate::call::{Call, Stored};

/// What a result holds before the call. No kernel computes it by chance.
const STALE: f64 = -12288.0;
const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

static SHIM: LazyLock<Option<Shim>> =
    LazyLock::new(|| Shim::new(Path::new(env!("CARGO_TARGET_TMPDIR"))));

/// What stands in for a GPU.
#[derive(Clone, Copy)]
pub enum Host {
    /// The shim, as a device like `sm_N`.
    Shim(u32),
    Pocl,
    Oclgrind,
    /// gcc's OpenMP and OpenACC, with no device.
    Gcc,
}

/// A program that is built.
pub struct Program {
    folder: TempDir,
    host: Host,
}

impl Host {
    /// Whether it is installed. If not, the test is skipped.
    pub fn is_here(self) -> bool {
        let (here, name) = match self {
            Host::Shim(_) => (SHIM.is_some(), shim::NEEDS),
            Host::Pocl => (Gpu::open(Api::OpenCl, 0).is_ok(), "OpenCL"),
            Host::Oclgrind => (Path::new(OCLGRIND).exists(), "Oclgrind"),
            Host::Gcc => (Command::new("gcc").arg("--version").output().is_ok(), "gcc"),
        };
        if !here {
            skip(name);
        }
        here
    }

    pub fn of(dialect: Dialect) -> Host {
        match dialect {
            Dialect::Cuda | Dialect::Hip => Host::Shim(80),
            Dialect::OpenCl => Host::Pocl,
            Dialect::OpenMp | Dialect::OpenAcc => Host::Gcc,
        }
    }

    /// A file of C is built by the command in its first comment, with no warning allowed.
    pub fn build(self, source: &str) -> Result<Program, String> {
        let program = Program { folder: tempfile::tempdir().unwrap(), host: self };
        if let (Host::Shim(architecture), Some(shim)) = (self, &*SHIM) {
            return shim.build(source, architecture, &program.path("a.out"), &[]).map(|()| program);
        }
        let (compiler, file) =
            if let Host::Gcc = self { ("gcc", "FILE.c") } else { ("cc", "FILE.cl") };
        fs::write(program.path(file), source).unwrap();
        let opening = format!(" *   {compiler} ");
        let advice = source.lines().find_map(|line| line.strip_prefix(&opening)).unwrap();
        let mut command = Command::new(compiler);
        command.args(
            advice.replace("=nvptx-none", "=disable").split(' ').filter(|flag| *flag != "-c"),
        );
        command.arg("-lm");
        command.args(["-O0", "-Wall", "-Wextra", "-Werror"]).current_dir(program.path(""));
        quiet_output(&mut command).map(|_| program)
    }

    /// The caller's arrays, after `call` has gone through the kernel in `source`.
    pub fn run(self, source: &str, call: &Call) -> Result<Vec<Vec<f64>>, String> {
        let program = self.build(&(source.to_string() + include_str!("driver.c")))?;
        let bytes: Vec<u8> = stored(call).iter().flat_map(Stored::bytes).copied().collect();
        fs::write(program.path("input"), bytes).unwrap();
        let mut command = program.command();
        command.args(call.integers.iter().map(i64::to_string));
        let printed = quiet_output(command.stdin(File::open(program.path("input")).unwrap()));
        unstored(call, printed)
    }
}

impl Program {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.path("a.out"));
        command.env("RHOCAST_ALLOW_HOST", "1").env("POCL_CACHE_DIR", self.path("cache"));
        if let Host::Oclgrind = self.host {
            fs::write(self.path("oclgrind.icd"), OCLGRIND).unwrap();
            command.env("OCL_ICD_VENDORS", self.path("")).env("OCLGRIND_DATA_RACES", "1");
            command.env("OCLGRIND_MAX_ERRORS", "2").env("OCLGRIND_NUM_THREADS", "1");
        }
        command
    }
}

/// The caller's arrays before the call.
pub fn stored(call: &Call) -> Vec<Stored> {
    let arrays = call.arrays().iter().enumerate().map(|(at, array)| {
        let stale = if array.dtype.is_integer() { DType::to_slot(0x55) } else { STALE };
        let stale = vec![stale; array.elements() as usize];
        Stored::new(array.dtype, call.inputs.get(at).unwrap_or(&stale))
    });
    arrays.collect()
}

/// The caller's arrays, from all their bytes. If a check should fail, the complaint must name that one.
pub fn unstored(call: &Call, printed: Result<Vec<u8>, String>) -> Result<Vec<Vec<f64>>, String> {
    let Some(failure) = call.failure else { return call.unpack("the device", &printed?) };
    let what = &call.dnf.checks[failure.check].what;
    match printed {
        Err(why) if why.contains(what) => Ok(Vec::new()),
        other => Err(format!("{what} should be out of range, and not give {:?}", other.map(drop))),
    }
}

/// What a command prints, if it succeeds and complains of nothing.
pub fn quiet_output(command: &mut Command) -> Result<Vec<u8>, String> {
    let ran = command.output().map_err(|error| error.to_string())?;
    if ran.status.success() && ran.stderr.is_empty() {
        return Ok(ran.stdout);
    }
    Err(format!("{}: {}", ran.status, String::from_utf8_lossy(&ran.stderr)))
}
