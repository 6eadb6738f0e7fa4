//! Outside disassemblers: finding them, and reading what they print.

use std::borrow::Cow;
use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rhocast_device::{TransientFolder, locate};

use crate::Error;
use crate::binary::iga_platform;
use crate::isa::Isa;
use crate::listing::Reader;
use crate::names::printable;
use crate::survey::Counted;

/// Debian numbers each release of LLVM. The first that can be asked for every feature is 15.
const LLVM_VERSIONS: std::ops::RangeInclusive<u32> = 15..=40;
/// What a RISC-V object may use without saying so, as when only one of its functions does.
const RISCV_FEATURES: &str = "--mattr=+m,+a,+f,+d,+c,+v,+zfh";

/// A way to disassemble some files.
struct Tool<'a> {
    /// Names on the `PATH`, or paths, with their arguments. Each is tried until one succeeds.
    commands: Vec<(String, &'a [&'a str])>,
    /// What to call it, and how to get it.
    name: &'static str,
    source: &'static str,
}

/// Programs under the folders that some variables name, and then under the usual ones.
fn installed(variables: &[&str], usual: &str, program: &str) -> Vec<String> {
    let roots = variables.iter().filter_map(|name| env::var(name).ok()).chain([usual.into()]);
    roots.map(|root| format!("{root}/{program}")).collect()
}

pub fn objdump(architecture: &str, files: &[Cow<[u8]>]) -> Result<Vec<Counted>, Error> {
    let isa = Isa::named(architecture);
    let plain = ["-d", "--no-show-raw-insn"];
    let features = (isa == Some(Isa::RiscV)).then_some(RISCV_FEATURES);
    let arguments: Vec<&str> = plain.into_iter().chain(features).collect();
    let numbered = LLVM_VERSIONS.rev().map(|version| format!("llvm-objdump-{version}"));
    let of_rocm = installed(&["ROCM_PATH"], "/opt/rocm", "llvm/bin/llvm-objdump");
    let llvm = of_rocm.into_iter().chain(numbered).chain(["llvm-objdump".into()]);
    let mut commands: Vec<_> = llvm.map(|program| (program, &arguments[..])).collect();
    if isa != Some(Isa::Amd) {
        commands.push((format!("{architecture}-linux-gnu-objdump"), &plain));
    }
    if architecture == env::consts::ARCH {
        commands.push(("objdump".into(), &plain));
    }
    let source = "it comes with LLVM: `apt install llvm`, or conda-forge's llvm-tools";
    Tool { commands, name: "llvm-objdump", source }.read(architecture, None, files)
}

pub fn nvdisasm(architecture: &str, cubin: &[u8]) -> Result<Vec<Counted>, Error> {
    let roots = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"];
    let others = installed(&roots, "/usr/local/cuda", "bin/nvdisasm");
    let programs = ["nvdisasm".into()].into_iter().chain(others);
    let commands = programs.map(|program| (program, &["-c"][..])).collect();
    let source = "it comes with the CUDA toolkit, and as conda-forge's cuda-nvdisasm; chips before \
                  sm_70 need that of CUDA 12. With --machine, only one chip's code is read";
    Tool { commands, name: "nvdisasm", source }.read(architecture, None, &[cubin.into()])
}

pub fn iga(architecture: &str, kernel: &str, heap: &[u8]) -> Result<Vec<Counted>, Error> {
    let platform = format!("-p={}", iga_platform(architecture).unwrap_or(architecture));
    let arguments = ["-d", &platform];
    let commands = vec![("iga64".into(), &arguments[..])];
    let source = "it comes with Intel's graphics compiler: `apt install libigc-tools`";
    Tool { commands, name: "iga64", source }.read(architecture, Some(kernel), &[heap.into()])
}

impl Tool<'_> {
    fn read(
        &self,
        architecture: &str,
        symbol: Option<&str>,
        files: &[Cow<[u8]>],
    ) -> Result<Vec<Counted>, Error> {
        let Tool { name, source, .. } = self;
        let no_room =
            |cause| Error::Environment(format!("cannot write a file for {name}: {cause}"));
        let folder = TransientFolder::new().map_err(no_room)?;
        let paths: Vec<PathBuf> =
            (0..files.len()).map(|at| folder.path().join(format!("code{at}"))).collect();
        for (path, bytes) in paths.iter().zip(files) {
            fs::write(path, bytes).map_err(no_room)?;
        }
        let mut failure = None;
        for (program, arguments) in &self.commands {
            let Some(program) = locate(program) else { continue };
            let mut reader = Reader::of(architecture, symbol);
            let mut command = Command::new(&program);
            match run(command.args(*arguments).args(&paths), folder.path(), &mut reader) {
                Ok(()) => return Ok(reader.finish()),
                Err(cause) => failure = failure.or(Some((program, cause))),
            }
        }
        Err(Error::Environment(match failure {
            Some((program, cause)) => format!(
                "{} cannot read its code for {architecture}: {cause}\n\
                 hint: the code is damaged, or needs another version of {name}; {source}",
                program.display()
            ),
            None => format!(
                "its code for {architecture} needs {name}, which is not on the PATH\nhint: {source}"
            ),
        }))
    }
}

/// Hands each line to the reader as it comes, since a library's listing can run to gigabytes.
fn run(command: &mut Command, folder: &Path, reader: &mut Reader) -> io::Result<()> {
    let complaints = folder.join("complaints");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&complaints)?);
    let mut child = command.env("LC_ALL", "C").spawn()?;
    let lines = child.stdout.take().map(|out| BufReader::new(out).split(b'\n'));
    let read = lines
        .into_iter()
        .flatten()
        .try_for_each(|line| line.map(|line| reader.line(&String::from_utf8_lossy(&line))));
    let status = child.wait()?;
    if status.success() {
        return read;
    }
    let said = String::from_utf8_lossy(&fs::read(complaints)?).into_owned();
    let first = said.lines().find(|line| !line.trim().is_empty());
    Err(io::Error::other(first.map_or(status.to_string(), printable)))
}
