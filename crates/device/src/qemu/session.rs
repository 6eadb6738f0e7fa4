//! One process of QEMU, and the host's side of what guest.c reads and writes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use super::{CPU_VARIABLE, Kernel};
use crate::compiler::first_lines;
use crate::{Arg, Error, TransientFolder};

/// The status with which guest.c says that it got no memory.
const NO_MEMORY: i32 = 12;
const COMPLAINTS: &str = "complaints";

/// A kernel that waits for calls. QEMU keeps what it has translated, so later calls are warm.
#[derive(Debug)]
pub struct Session {
    kernel: Kernel,
    child: Child,
    folder: TransientFolder,
    vector_bytes: u64,
}

impl Kernel {
    /// Starts the program, unless it is built for longer vectors than the emulator's CPU has.
    pub fn start(&self) -> Result<Session, Error> {
        let folder = TransientFolder::new().map_err(Error::io(std::env::temp_dir()))?;
        let child = self.spawn(&folder).map_err(|cause| self.emulator.failed(cause))?;
        let mut session = Session { kernel: self.clone(), child, folder, vector_bytes: 0 };
        session.vector_bytes = session.word().map_err(|_| session.failure())?;
        let (has, needs) = (8 * session.vector_bytes, 8 * self.image.target.vector_bytes);
        if has < needs {
            return Err(self.emulator.failed(format!(
                "its vectors have {has} bits, and the code is built for {needs}, so its results \
                 would be wrong\nhint: derive for the device's own machine, or give {CPU_VARIABLE} \
                 a CPU with vlen={needs}"
            )));
        }
        session.send(&[0; 8]).map_err(|_| session.failure())?;
        Ok(session)
    }

    fn spawn(&self, folder: &TransientFolder) -> io::Result<Child> {
        let program = folder.path().join("kernel");
        fs::write(&program, self.image.bytes())?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
        let mut command = Command::new(&self.emulator.program);
        // A crash leaves its core in the working folder.
        command.args(["-cpu", &self.emulator.cpu]).arg(program).current_dir(folder.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(File::create(folder.path().join(COMPLAINTS))?).spawn()
    }
}

impl Session {
    /// Whether it was started from this kernel.
    pub fn runs(&self, kernel: &Kernel) -> bool {
        Arc::ptr_eq(&self.kernel.image, &kernel.image)
    }

    /// The length of a vector register, as the program found it.
    pub fn vector_bytes(&self) -> u64 {
        self.vector_bytes
    }

    /// Checks the arguments, and makes so many calls, in each of which the workers take turns on
    /// one core. Returns their seconds, without the copies of the arrays.
    pub fn repeat(
        &mut self,
        arrays: &mut [Arg],
        integers: &[i64],
        calls: u64,
    ) -> Result<f64, Error> {
        self.kernel.image.signature.check_unaligned(arrays, integers)?;
        let [nanoseconds, record @ ..] =
            self.exchange(arrays, integers, calls).map_err(|_| self.failure())?;
        Error::recorded(record).map(|()| nanoseconds as f64 * 1e-9)
    }

    /// The nanoseconds of the calls, and the record of a check that has failed.
    fn exchange(
        &mut self,
        arrays: &mut [Arg],
        integers: &[i64],
        calls: u64,
    ) -> io::Result<[i64; 4]> {
        self.send(bytemuck::cast_slice(&[&[calls as i64], integers].concat()))?;
        arrays.iter().try_for_each(|array| self.send(array.contents()))?;
        let mut answer = [0; 4];
        self.receive(bytemuck::cast_slice_mut(&mut answer))?;
        for (at, array) in arrays.iter_mut().enumerate() {
            if self.kernel.image.signature.arrays[at].written {
                self.receive(array.contents_mut())?;
            }
        }
        Ok(answer)
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(bytes)
    }

    fn receive(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.child.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.read_exact(bytes)
    }

    fn word(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.receive(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    /// Why a pipe has closed.
    fn failure(&mut self) -> Error {
        let Kernel { emulator, image } = &self.kernel;
        let status = match self.child.wait() {
            Ok(status) => status,
            Err(cause) => return emulator.failed(cause),
        };
        if status.code() == Some(NO_MEMORY) {
            let arrays: usize = image.signature.arrays.iter().map(|array| array.bytes).sum();
            return Error::OutOfMemory { bytes: arrays + image.signature.scratch_bytes };
        }
        let said = fs::read_to_string(self.folder.path().join(COMPLAINTS)).unwrap_or_default();
        let hint = format!("hint: {CPU_VARIABLE} chooses the CPU");
        emulator.failed(match first_lines(said.trim()) {
            _ if status.signal() == Some(libc::SIGILL) => {
                format!("this CPU lacks the instructions of {}\n{hint}", emulator.family.isa())
            }
            said if said.is_empty() => format!("it ended with {status}"),
            said if status.signal().is_some() => said,
            said => format!("{said}\n{hint}"),
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
