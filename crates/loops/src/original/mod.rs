//! The source itself, built by the user's compiler and run in a process of its own, so that no fault of
//! it can reach rhocast.

use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

use rhocast_device::{Compiler, TransientFolder};

use crate::form::{Id, Kind, Nest, Type};
use crate::toolchain::{run, scratch_folder, write};
use crate::{Error, Fit, Function, Language};

/// What the source is built with, unless `CFLAGS` or `FFLAGS` say otherwise.
const USUAL_FLAGS: [&str; 2] = ["-O3", "-march=native"];
/// The commands of `driver.c` other than a number of calls.
const LOAD: i64 = -1;
const SAVE: i64 = -2;

/// What calls a function from `driver.c`.
#[derive(Debug)]
pub(crate) struct Caller {
    /// Each file's extension and text, in the order of compiling. The last defines `rhocast_original`. Its
    /// arrays are the function's [`slots`], and its sizes are the [`integers`].
    pub units: Vec<(&'static str, String)>,
    /// The arrays whose extents follow those sizes.
    pub shaped: Vec<Id>,
    pub has_openmp: bool,
}

/// The arguments and the result, in the order of their ids.
pub(crate) fn slots(nest: &Nest) -> Vec<Id> {
    nest.ids().filter(|id| matches!(nest[*id].kind, Kind::Argument | Kind::Result)).collect()
}

pub(crate) fn integers(nest: &Nest) -> Vec<Id> {
    nest.ids().filter(|id| nest[*id].kind == Kind::Size).collect()
}

/// What a build is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// The source's own results: no product is fused with a sum, and OpenMP's directives are comments.
    Check,
    /// Its speed, with OpenMP if it has directives.
    Race,
}

/// A process that holds the function's arrays, and calls it on them.
#[derive(Debug)]
pub struct Original {
    child: Child,
    channel: UnixStream,
    /// Each array of the process: its position among the kernel's, or the bytes of a constant.
    slots: Vec<Result<usize, Vec<u8>>>,
    bytes: Vec<usize>,
    /// The compiler and the flags that decide its speed.
    pub command: String,
    _folder: TransientFolder,
}

impl Function {
    /// Builds and starts the source, for the kernel that `fit` gives, with these arrays and sizes.
    pub fn start(
        &self,
        build: Build,
        fit: &Fit,
        arrays: &[(&str, &[usize])],
        sizes: &[(&str, i64)],
    ) -> Result<Original, Error> {
        let (nest, caller) =
            (&self.read.nest, self.read.caller.as_ref().map_err(|why| Error::Input(why.clone()))?);
        let (folder, command) = self.build(caller, build)?;
        let position = |id: &Id| arrays.iter().position(|(name, _)| *name == nest[*id].name);
        let slot = |id: &Id| {
            let value = fit
                .constants
                .iter()
                .find(|(name, _)| *name == nest[*id].name)
                .map_or(0.0, |it| it.1);
            position(id).ok_or_else(|| {
                if nest[*id].ty == Type::F32 {
                    (value as f32).to_ne_bytes().into()
                } else {
                    value.to_ne_bytes().into()
                }
            })
        };
        let shape = |id: &Id| position(id).map_or(&[][..], |at| arrays[at].1);
        // A result of 16 bits has 32, in the kernel and in C's caller.
        let width = |id: &Id| match nest[*id].ty {
            Type::I16 | Type::U16 => Type::I32.bytes(),
            ty => ty.bytes(),
        };
        let bytes = |id: &Id| shape(id).iter().product::<usize>() * width(id) as usize;
        let (bytes, slots): (Vec<usize>, _) =
            slots(nest).iter().map(|id| (bytes(id), slot(id))).unzip();
        let size =
            |id: Id| sizes.iter().find(|(name, _)| *name == nest[id].name).map_or(0, |it| it.1);
        // An array of one dimension may have been split into rows.
        let extents = |id: &Id| {
            if nest[*id].extents.len() == 1 {
                vec![shape(id).iter().product()]
            } else {
                shape(id).to_vec()
            }
        };
        let extents = caller.shaped.iter().flat_map(extents).map(|extent: usize| extent as i64);
        let numbers = [bytes.len()].into_iter().chain(bytes.clone()).map(|it| it as i64);
        let numbers = numbers.chain(integers(nest).into_iter().map(size)).chain(extents);

        let fault = |cause: io::Error| Error::Environment(format!("it cannot be started: {cause}"));
        let (channel, far_end) = UnixStream::pair().map_err(fault)?;
        // Arrays that are local to the function lie on the stack.
        let mut shell = Command::new("/bin/sh");
        shell.args([
            "-c",
            r#"ulimit -c 0; ulimit -s "$(ulimit -H -s)"; exec ./original "$@""#,
            "original",
        ]);
        shell.args(numbers.map(|number| number.to_string())).current_dir(folder.path());
        let child = shell
            .stdin(OwnedFd::from(far_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(fault)?;
        Ok(Original { child, channel, slots, bytes, command, _folder: folder })
    }

    /// A folder with the program `original`, and the words for how it was built.
    fn build(&self, caller: &Caller, build: Build) -> Result<(TransientFolder, String), Error> {
        let (folder, own) = (scratch_folder()?, self.toolchain.own_flags()?);
        let mut added: Vec<&str> = USUAL_FLAGS.into_iter().filter(|_| own.is_empty()).collect();
        match build {
            Build::Check => added.extend(["-ffp-contract=off", "-fno-fast-math", "-fno-openmp"]),
            Build::Race => added.extend(caller.has_openmp.then_some("-fopenmp")),
        }
        let at = |name: &str| folder.path().join(name);
        let compiled = |command: &mut Command| {
            let complaint =
                |it: String| Error::Input(it.replace(&format!("{}/", folder.path().display()), ""));
            run(command.env("TMPDIR", folder.path()))?.map_err(complaint)
        };
        if let Some(object) = self.driver.get() {
            write(&at("driver.o"), object)?;
        } else {
            write(&at("driver.c"), include_str!("driver.c"))?;
            let c = Compiler::find().map_err(|error| Error::Environment(error.to_string()))?;
            compiled(c.invocation().arg("-c").arg(at("driver.c")).arg("-o").arg(at("driver.o")))?;
            if let Ok(object) = fs::read(at("driver.o")) {
                self.driver.get_or_init(|| object);
            }
        }

        let mut command = self.toolchain.command()?;
        command.args(&added).args(["-w", "-ffunction-sections", "-fdata-sections"]);
        if self.language() == Language::Fortran {
            let is_gnu = self.toolchain.compiler()?.is_gnu();
            command
                .args(if is_gnu {
                    &["-ffree-line-length-none", "-J"][..]
                } else {
                    &["-module-dir"]
                })
                .arg(folder.path());
            command.args(self.source.is_preprocessed.then_some("-cpp"));
        }
        for (number, (extension, text)) in caller.units.iter().enumerate() {
            let path = at(&format!("source{number}.{extension}"));
            write(&path, text)?;
            command.arg(path);
        }
        // The file's other functions may call what is defined elsewhere, so they are left out.
        let unused =
            if cfg!(target_os = "macos") { "-Wl,-dead_strip" } else { "-Wl,--gc-sections" };
        compiled(command.arg(at("driver.o")).args([unused, "-lm", "-o"]).arg(at("original")))?;
        let words = [self.toolchain.compiler()?.command().to_owned()]
            .into_iter()
            .chain(own)
            .chain(added.into_iter().map(String::from));
        Ok((folder, words.collect::<Vec<_>>().join(" ")))
    }
}

impl Original {
    /// Gives it the elements of the kernel's arrays.
    pub fn load(&mut self, arrays: &[&[u8]]) -> Result<(), Error> {
        let mut data = self
            .slots
            .iter()
            .map(|slot| slot.as_ref().map_or_else(|constant| &constant[..], |at| arrays[*at]));
        let sent = self
            .channel
            .write_all(&LOAD.to_ne_bytes())
            .and_then(|()| data.try_for_each(|it| self.channel.write_all(it)));
        sent.map_err(|_| self.death())
    }

    /// The seconds of so many calls.
    pub fn call(&mut self, calls: u64) -> Result<f64, Error> {
        let mut seconds = [0; 8];
        let asked = self
            .channel
            .write_all(&calls.to_ne_bytes())
            .and_then(|()| self.channel.read_exact(&mut seconds));
        asked.map(|()| f64::from_ne_bytes(seconds)).map_err(|_| self.death())
    }

    /// Hands `take` each of the kernel's arrays as it is now, with its position.
    pub fn save(&mut self, mut take: impl FnMut(usize, Vec<u8>)) -> Result<(), Error> {
        let asked = self.channel.write_all(&SAVE.to_ne_bytes());
        let received = self.slots.iter().zip(&self.bytes).try_for_each(|(slot, bytes)| {
            let mut data = vec![0; *bytes];
            self.channel
                .read_exact(&mut data)
                .map(|()| slot.iter().for_each(|at| take(*at, std::mem::take(&mut data))))
        });
        asked.and(received).map_err(|_| self.death())
    }

    fn death(&mut self) -> Error {
        let status =
            self.child.wait().map_or_else(|cause| cause.to_string(), |status| status.to_string());
        Error::Input(format!("it ended with {status}"))
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
