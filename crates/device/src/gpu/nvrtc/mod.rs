//! NVRTC, NVIDIA's compiler as a library. It needs no driver and no GPU.

mod find;

use std::ffi::{CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr;

use super::foreign::{self, Failure, functions};
use crate::compiler::first_lines;
use crate::{Cache, Error};

/// `nvrtcProgram`: a pointer that only NVRTC follows.
type Program = usize;
type Texts = *const *const c_char;

functions! { Functions:
    fn nvrtcVersion(major: *mut c_int, minor: *mut c_int);
    fn nvrtcGetNumSupportedArchs(count: *mut c_int);
    fn nvrtcGetSupportedArchs(capabilities: *mut c_int);
    fn nvrtcCreateProgram(
        program: *mut Program, source: *const c_char, name: *const c_char,
        count: c_int, headers: Texts, names: Texts
    );
    fn nvrtcDestroyProgram(program: *mut Program);
    fn nvrtcCompileProgram(program: Program, count: c_int, options: Texts);
    fn nvrtcGetProgramLogSize(program: Program, bytes: *mut usize);
    fn nvrtcGetProgramLog(program: Program, log: *mut c_char);
    fn nvrtcGetCUBINSize(program: Program, bytes: *mut usize);
    fn nvrtcGetCUBIN(program: Program, cubin: *mut c_char);
    fn nvrtcGetPTXSize(program: Program, bytes: *mut usize);
    fn nvrtcGetPTX(program: Program, ptx: *mut c_char);
}

type Size = unsafe fn(&Functions, Program, *mut usize) -> Result<(), Failure>;
type Fetch = unsafe fn(&Functions, Program, *mut c_char) -> Result<(), Failure>;

/// Nothing is fused or rounded otherwise than the source says, and the log tells what each entry takes.
const OPTIONS: [&str; 5] =
    ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "--ptxas-options=-v"];

/// One version of the compiler, loaded.
#[derive(Debug)]
pub struct Nvrtc {
    call: Functions,
    path: PathBuf,
    version: (u32, u32),
    /// The compute capabilities that it compiles for.
    capabilities: Vec<u32>,
}

/// What NVRTC made of one source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compilation {
    /// The machine code. It is empty for a virtual architecture, such as `compute_90`.
    pub cubin: Vec<u8>,
    /// The PTX.
    pub ptx: String,
    /// All that the compiler and the assembler printed.
    pub log: String,
}

impl Nvrtc {
    fn open(path: &Path) -> Result<Nvrtc, String> {
        let call = Functions::of(foreign::open(path.as_os_str())?);
        let (mut major, mut minor, mut count) = (0, 0, 0);
        let mut capabilities = Vec::new();
        // SAFETY: the first two fill single integers, and the last as many as the second said.
        let asked = unsafe {
            call.nvrtcVersion(&mut major, &mut minor)
                .and_then(|()| call.nvrtcGetNumSupportedArchs(&mut count))
                .and_then(|()| {
                    capabilities.resize(count.max(0) as usize, 0);
                    call.nvrtcGetSupportedArchs(capabilities.as_mut_ptr())
                })
        };
        asked.map_err(|failure| format!("{}: {} fails", path.display(), failure.function))?;
        Ok(Nvrtc {
            call,
            path: path.into(),
            version: (major.unsigned_abs(), minor.unsigned_abs()),
            capabilities: capabilities.into_iter().map(c_int::unsigned_abs).collect(),
        })
    }

    /// The library's file, or just its name if the system's loader found it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its major and minor version.
    pub fn version(&self) -> (u32, u32) {
        self.version
    }

    /// Compiles CUDA C++ for an architecture such as `sm_90`.
    pub fn compile(&self, source: &str, architecture: &str) -> Result<Compilation, Error> {
        self.compile_with(source, architecture, &["--no-cache"][..usize::from(self.has_cache())])
    }

    /// From 12.9 on it keeps a cache of its own where there is a driver, and a hit has no log.
    fn has_cache(&self) -> bool {
        self.version >= (12, 9)
    }

    fn compile_with(
        &self,
        source: &str,
        target: &str,
        more: &[&str],
    ) -> Result<Compilation, Error> {
        let failed = |status: String, log: &str| Error::Compile {
            compiler: format!("NVRTC {}.{}", self.version.0, self.version.1),
            status,
            diagnostics: first_lines(log),
        };
        let c_text = |text: &str| CString::new(text).map_err(|zero| failed(zero.to_string(), ""));
        let target = format!("--gpu-architecture={target}");
        let options = OPTIONS.iter().chain(more).copied().chain([target.as_str()]).map(c_text);
        let (source, options) = (c_text(source)?, options.collect::<Result<Vec<_>, _>>()?);
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let (call, none, mut program, mut log) = (&self.call, ptr::null(), 0, String::new());
        // SAFETY: every text ends in a zero, and the program is used only until it is destroyed.
        let made = unsafe {
            let name = c"rhocast.cu".as_ptr();
            call.nvrtcCreateProgram(&mut program, source.as_ptr(), name, 0, none, none).and_then(
                |()| {
                    let compiled =
                        call.nvrtcCompileProgram(program, options.len() as c_int, options.as_ptr());
                    let get = |size, fetch| self.output(program, size, fetch);
                    let text = |bytes: Vec<u8>| foreign::text(bytemuck::cast_slice(&bytes));
                    let printed =
                        get(Functions::nvrtcGetProgramLogSize, Functions::nvrtcGetProgramLog);
                    log = text(printed.unwrap_or_default());
                    let made = compiled.and_then(|()| {
                        let cubin = get(Functions::nvrtcGetCUBINSize, Functions::nvrtcGetCUBIN)?;
                        Ok((cubin, text(get(Functions::nvrtcGetPTXSize, Functions::nvrtcGetPTX)?)))
                    });
                    let _ = call.nvrtcDestroyProgram(&mut program);
                    made
                },
            )
        };
        let (cubin, ptx) = made.map_err(|Failure { function, status }| match status {
            Some(status) => failed(format!("{function} returned {status}"), &log),
            None => failed(format!("it lacks {function}"), &log),
        })?;
        Ok(Compilation { cubin, ptx, log })
    }

    /// # Safety
    /// The program is live, and `size` gives the bytes that `fetch` writes.
    unsafe fn output(
        &self,
        program: Program,
        size: Size,
        fetch: Fetch,
    ) -> Result<Vec<u8>, Failure> {
        let mut count = 0;
        // SAFETY: it fills a `size_t`.
        unsafe { size(&self.call, program, &mut count) }?;
        let mut bytes = vec![0u8; count];
        if count > 0 {
            // SAFETY: there is room for all.
            unsafe { fetch(&self.call, program, bytes.as_mut_ptr().cast()) }?;
        }
        Ok(bytes)
    }

    /// The architecture to compile for: the device's own, or for a device that is newer than the
    /// compiler, the newest PTX, which the driver translates.
    fn architecture(&self, capability: u32) -> Option<String> {
        let below = self.capabilities.iter().copied().filter(|known| *known <= capability).max()?;
        Some(format!("{}_{below}", if below == capability { "sm" } else { "compute" }))
    }

    /// What a device's driver loads, and whether the cache had it.
    pub fn image(
        &self,
        cache: &Cache,
        source: &str,
        capability: u32,
    ) -> Result<(Vec<u8>, bool), Error> {
        let architecture = self.architecture(capability).unwrap_or(format!("sm_{capability}"));
        let identity = format!("NVRTC {:?} {architecture} {OPTIONS:?}", self.version);
        cache.image(&identity, source, || {
            let Compilation { cubin, ptx, .. } = self.compile_with(source, &architecture, &[])?;
            Ok(if cubin.is_empty() { (ptx + "\0").into_bytes() } else { cubin })
        })
    }
}
