//! Files that change under a command, and signals that end one.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rhocast_testkit::skip;

use crate::sandbox::{Sandbox, npy32};

/// Takes the place of the compiled kernel, and does `FAULT` to an input first.
const SABOTEUR: &str = r#"
#undef rhocast_phase
#include <stdint.h>
#include <unistd.h>
void kernel(int32_t, int32_t, void *const *, const int64_t *, char *);
__attribute__((visibility("default")))
void rhocast_phase(int32_t phase, int32_t worker, void *const *arrays, const int64_t *n, char *s) {
  if (FAULT) _exit(99);
  kernel(phase, worker, arrays, n, s);
}"#;

/// A file system with no unnamed files, such as NFS, and a signal when a file has been written.
const INTERRUPTER: &str = r#"
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
int without_unnamed(const char *path, int flags, int mode) __asm__("open64");
int without_unnamed(const char *path, int flags, int mode) {
  if ((flags & O_TMPFILE) != O_TMPFILE) return openat(AT_FDCWD, path, flags, mode);
  errno = EOPNOTSUPP;
  return -1;
}
int fdatasync(int file) { return raise(atoi(getenv("SIGNAL"))); }"#;

#[test]
fn an_input_that_is_truncated_in_use_is_named_and_nothing_is_written() {
    const COUNT: usize = 100_000;
    let ones = npy32(&format!("({COUNT},)"), &[1.; COUNT]);
    // The loss of less than a page raises no signal, and nor does a file that has grown again.
    let faults = [
        "truncate(\"x.npy\", 128)".to_owned(),
        format!("truncate(\"x.npy\", {})", ones.len() - 4),
        format!("truncate(\"x.npy\", 128) || truncate(\"x.npy\", {})", ones.len()),
    ];
    for fault in faults {
        let sandbox = Sandbox::new().through("cc -Drhocast_phase=kernel saboteur.c");
        sandbox.write("saboteur.c", SABOTEUR.replace("FAULT", &fault));
        sandbox.write("x.npy", &ones);
        sandbox.text("split i-> --in x.npy --on local -o plan.json");
        for line in [
            "run i-> --in x.npy --out y.npy",
            "compare i-> --in x.npy --b=--threads=1",
            "work plan.json",
        ] {
            sandbox.write("x.npy", &ones);
            sandbox.fails(line, 2, &["x.npy: the file was", "while it was in use"]);
        }
        assert!(!sandbox.path("y.npy").exists() && !sandbox.path("plan.shares/0.share").exists());
    }
}

#[test]
fn a_signal_leaves_the_old_file_and_no_hidden_one() {
    if !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return skip("glibc's LD_PRELOAD");
    }
    let sandbox = Sandbox::new();
    sandbox.write("shim.c", INTERRUPTER);
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "shim.c", "-o", "shim.so"]).current_dir(sandbox.path(""));
    assert!(cc.status().unwrap().success());
    sandbox.write("k.c", "old");
    let (before, own) = (sandbox.listing(), sandbox.command(""));
    let emit = |start: &str, signal: i32| {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("{start} LD_PRELOAD=./shim.so exec \"$0\" emit dot -o k.c"));
        shell.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell.arg(own.get_program()).env("SIGNAL", signal.to_string());
        shell.current_dir(sandbox.path("")).status().unwrap()
    };
    let (hangup, terminate) = (1, 15);
    for signal in [hangup, terminate] {
        assert_eq!(emit("", signal).signal(), Some(signal));
        assert_eq!((sandbox.listing(), sandbox.read("k.c")), (before.clone(), b"old".into()));
    }
    // As under nohup.
    assert!(emit("trap '' HUP;", hangup).success());
    std::fs::remove_file(sandbox.path("k.h")).unwrap();
    assert!(sandbox.listing() == before && sandbox.read("k.c") != b"old");
}
