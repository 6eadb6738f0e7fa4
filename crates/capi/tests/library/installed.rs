//! The library in a prefix, and programs that are built against it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use rhocast_measure::Store;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
pub const MACHINE: &str = include_str!("../../../rhocast/tests/machine.toml");
const PREFIX: &str = "kernel prefix(x: f64[40], n: 0..=40) -> y: f64[] {\n y = sum(i < n: x[i])\n}";

/// The folder that all tests share. It has the library in `prefix`, which is not where that was
/// installed, and a `home` whose machine is an invented one with two cores.
pub fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("library");
        let _ = fs::remove_dir_all(&folder);
        let built = std::env::current_exe().unwrap().with_file_name("librhocast_capi.so");
        let mut install = Command::new(format!("{ROOT}/scripts/install-library"));
        output(install.arg("--from").arg(built).arg(folder.join("first prefix")));
        fs::rename(folder.join("first prefix"), folder.join("prefix")).unwrap();
        let machine = Store::under(&folder.join("home")).local_path();
        fs::create_dir_all(machine.parent().unwrap()).unwrap();
        fs::write(machine, MACHINE).unwrap();
        fs::write(folder.join("prefix.moa"), PREFIX).unwrap();
        folder
    })
}

/// Whether all these programs are there. Otherwise the test is skipped.
#[track_caller]
pub fn has(tools: &[&str]) -> bool {
    let missing = tools.iter().find(|tool| Command::new(tool).arg("--version").output().is_err());
    missing.inspect(|tool| rhocast_testkit::skip(tool)).is_none()
}

/// A command in the shared folder, on which no setting of the user's for threads or ranks has an effect.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let settings = ["OMP_", "GOMP_", "OMPI_", "SLURM_", "RHOCAST_TARGET", "LD_LIBRARY_PATH"];
        if settings.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command.current_dir(folder()).env("RHOCAST_HOME", folder().join("home"));
    command.env("PKG_CONFIG_PATH", folder().join("prefix/lib/pkgconfig"));
    command
}

/// What a command prints that succeeds, and has nothing to complain of.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let ran = command.output().unwrap();
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        ran.status.success() && stderr.is_empty(),
        "{command:?}: {}\n{stdout}{stderr}",
        ran.status
    );
    stdout.into()
}

/// Builds a file of this test's folder with pkg-config. `compiler` is a line for the shell.
pub fn build(compiler: &str, source: &str, name: &str) -> PathBuf {
    let line = format!(
        "{compiler} -Wall -Wextra -Werror \"$0\" -o {name} $(pkg-config --cflags --libs rhocast) \
         -Wl,-rpath,\"$(pkg-config --variable=libdir rhocast)\" -lm -ldl -pthread"
    );
    let source = format!("{}/tests/library/{source}", env!("CARGO_MANIFEST_DIR"));
    output(command("sh").args(["-c", &line, &source]));
    folder().join(name)
}
