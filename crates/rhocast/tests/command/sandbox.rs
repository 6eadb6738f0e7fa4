//! A folder to run the command in, with a home of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const MACHINE: &str = include_str!("../machine.toml");

pub struct Sandbox {
    folder: TempDir,
    environment: Vec<(&'static str, String)>,
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// One whose home is empty.
    pub fn unprobed() -> Sandbox {
        Sandbox { folder: tempfile::tempdir().unwrap(), environment: Vec::new() }
    }

    /// One whose `local` machine is the invented one.
    pub fn new() -> Sandbox {
        let sandbox = Sandbox::unprobed();
        fs::create_dir_all(sandbox.local_machine().parent().unwrap()).unwrap();
        fs::write(sandbox.local_machine(), MACHINE).unwrap();
        sandbox
    }

    pub fn with(mut self, variable: &'static str, value: impl Into<String>) -> Sandbox {
        self.environment.push((variable, value.into()));
        self
    }

    /// One whose kernels go through this C compiler, with which a test can get at their code.
    pub fn through(self, compiler: impl Into<String>) -> Sandbox {
        self.with("CC", compiler).with("RHOCAST_TARGET", "c")
    }

    pub fn local_machine(&self) -> PathBuf {
        rhocast_measure::Store::under(&self.path("home")).local_path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The elements of a `.npy` file of `f32` that the command has written.
    pub fn floats(&self, name: &str) -> Vec<f64> {
        let file = self.read(name);
        let data = &file[10 + usize::from(u16::from_le_bytes([file[8], file[9]]))..];
        data.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes).into()).collect()
    }

    /// The names in the folder, but for the home.
    pub fn listing(&self) -> Vec<String> {
        let files = fs::read_dir(self.folder.path()).unwrap().map(|file| file.unwrap().file_name());
        let mut names: Vec<String> = files.map(|name| name.into_string().unwrap()).collect();
        names.retain(|name| name != "home");
        names.sort();
        names
    }

    /// The command with the arguments in `line`, which spaces separate.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rhocast"));
        command.args(line.split_whitespace()).current_dir(self.folder.path());
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").env_remove("RHOCAST_TARGET");
        // The only sensors are those that a test builds.
        command.env("RHOCAST_SENSOR_ROOT", self.path("")).env("RHOCAST_NVML", self.path("nvml.so"));
        command.env("RHOCAST_HOME", self.path("home")).envs(self.environment.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        self.command(line).output().unwrap().into()
    }

    /// What a command that succeeds prints.
    #[track_caller]
    pub fn text(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.status, Some(0), "{line}\n{}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    /// Asserts that the command exits with `status`, says all of `words`, and gives no answer.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, words: &[&str]) {
        let ran = self.run(line);
        assert_eq!((ran.status, &*ran.stdout), (Some(status), ""), "{line}\n{}", ran.stderr);
        for word in words {
            assert!(ran.stderr.contains(word), "{line}: no {word:?} in\n{}", ran.stderr);
        }
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

/// A `.npy` file, written without the code under test.
pub fn npy(version: u8, descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let fortran = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}");
    let length_bytes = if version == 1 { 2 } else { 4 };
    let length = (8 + length_bytes + header.len() + 1).next_multiple_of(64) - 8 - length_bytes;
    let header = format!("{header:0$}\n", length - 1);
    let length = &length.to_le_bytes()[..length_bytes];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), data].concat()
}

/// The file that `numpy.save` writes for an array of `f32`.
pub fn npy32(shape: &str, values: &[f32]) -> Vec<u8> {
    npy(1, "<f4", false, shape, bytemuck::cast_slice(values))
}
