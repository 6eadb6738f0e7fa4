//! Threads, forks, OpenMP and MPI, by `process.c`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use rhocast_device::host::usable_cores;
use rhocast_measure::Store;

use crate::installed::{MACHINE, build, command, has, output};

const TOOLS: [&str; 2] = ["gcc", "pkg-config"];
static PLAIN: LazyLock<PathBuf> = LazyLock::new(|| build("gcc", "process.c", "plain"));
static OPENMP: LazyLock<PathBuf> = LazyLock::new(|| build("gcc -fopenmp", "process.c", "openmp"));

#[track_caller]
fn check(programs: &[&LazyLock<PathBuf>], name: &str) {
    for program in programs.iter().filter(|_| has(&TOOLS)) {
        assert_eq!(output(command(&***program).arg(name).env("OMP_NUM_THREADS", "2")), "");
    }
}

/// What the check `threads` prints where a call has so many cores, and the invented machine two.
fn threads_on(cores: usize) -> String {
    let threads = cores.clamp(1, 2);
    format!("{threads} {}\n", threads - 1)
}

fn mpirun(ranks: &str, binding: &str) -> Command {
    let mut mpirun = command("mpirun");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "-n", ranks, "--bind-to", binding]);
    // Its own warnings, as about binding memory in a container, are no failure.
    mpirun.stdin(Stdio::null()).stderr(Stdio::inherit());
    mpirun
}

#[test]
fn a_repeated_call_allocates_nothing_and_starts_no_thread() {
    check(&[&PLAIN, &OPENMP], "repeats");
}

#[test]
fn signals_affinity_and_the_floating_point_mode_stay_the_programs() {
    check(&[&PLAIN], "manners");
}

#[test]
fn parent_and_child_go_on_after_a_fork() {
    check(&[&PLAIN, &OPENMP], "forks");
}

#[test]
fn threads_that_call_at_once_share_one_pool() {
    check(&[&PLAIN, &OPENMP], "callers");
}

#[test]
fn in_an_openmp_region_each_thread_works_alone() {
    check(&[&OPENMP], "region");
}

#[test]
fn outside_a_region_a_call_has_openmps_threads_even_where_they_are_bound() {
    if has(&TOOLS) {
        let threads = |count, bind| {
            let settings = [("OMP_NUM_THREADS", count), ("OMP_PROC_BIND", bind)];
            output(command(&*OPENMP).arg("threads").envs(settings))
        };
        assert_eq!(threads("1", "false"), threads_on(1));
        assert_eq!(threads("2", "false"), threads_on(usable_cores()));
        assert_eq!(threads("2", "true"), threads_on(usable_cores()));
    }
}

#[test]
fn ranks_keep_to_their_binding_or_share_the_cores() {
    if has(&TOOLS) && has(&["mpirun"]) {
        let threads = |ranks, binding| output(mpirun(ranks, binding).arg(&*PLAIN).arg("threads"));
        assert_eq!(threads("1", "none"), threads_on(usable_cores()));
        assert_eq!(threads("1", "core"), threads_on(1));
        assert_eq!(threads("2", "none"), threads_on(usable_cores() / 2).repeat(2));
    }
}

/// The test stands in for the rank that probes: it holds the lock, and then writes the machine.
#[test]
fn ranks_sleep_while_another_probes_and_then_take_its_machine() {
    if !has(&TOOLS) || !has(&["mpirun"]) {
        return;
    }
    let Ok(_) = fs::read("/proc/locks") else { return rhocast_testkit::skip("/proc/locks") };
    let home = tempfile::tempdir().unwrap();
    let machine = Store::under(home.path()).local_path();
    fs::create_dir(machine.parent().unwrap()).unwrap();
    let name = format!(".{}.lock", machine.file_stem().unwrap().display());
    let lock = File::create(machine.with_file_name(name)).unwrap();
    lock.lock().unwrap();

    let mut mpirun = mpirun("2", "none");
    mpirun.arg(&*PLAIN).arg("threads").env("RHOCAST_HOME", home.path()).stdout(Stdio::piped());
    let (mut ranks, inode) =
        (mpirun.spawn().unwrap(), format!(":{} ", lock.metadata().unwrap().ino()));
    let is_waiting = |line: &&str| line.contains("->") && line.contains(&inode);
    while fs::read_to_string("/proc/locks").unwrap().lines().filter(is_waiting).count() < 2 {
        assert_eq!(ranks.try_wait().unwrap(), None, "the ranks did not wait");
        thread::sleep(Duration::from_millis(10));
    }
    fs::write(&machine, MACHINE).unwrap();
    lock.unlock().unwrap();
    let said = String::from_utf8(ranks.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(said, threads_on(usable_cores() / 2).repeat(2));
    assert_eq!(fs::read_to_string(machine).unwrap(), MACHINE);
}
