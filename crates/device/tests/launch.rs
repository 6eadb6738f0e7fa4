//! Launches: the checks, the barrier, the pool and the floating-point mode.
#![allow(unsafe_code, reason = "raw arguments and fork are under test")]

mod common;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};
use std::{panic, thread};

use common::{array, child, is_child, kernel};
use rhocast_device::{Arg, IntegerParameter, Kernel, Signature, parallel};

#[test]
fn arguments_that_do_not_match_are_refused() {
    let signature = Signature {
        arrays: vec![array("x", 2, false), array("y", 2, false), array("z", 2, true)],
        integers: vec![IntegerParameter { name: "at".into(), range: 0..=1 }],
        phases: vec![1],
        ..Signature::default()
    };
    let body = "int *x = arrays[0], *y = arrays[1], *z = arrays[2]; z[*integers] = *x + *y;";
    let kernel = kernel(body, signature);
    let mut memory = [1, 2, 3, 4, 5, 6, 7];
    let base = memory.as_mut_ptr().cast::<u8>();
    let launch = |spans: &[(usize, usize, bool)], integers: &[i64]| {
        // SAFETY: every span below lies inside `memory`.
        let arg = |&(at, bytes, writable)| unsafe { Arg::from_raw(base.add(at), bytes, writable) };
        let mut arrays: Vec<_> = spans.iter().map(arg).collect();
        kernel.launch(&mut arrays, integers).map_err(|error| error.to_string()).err()
    };
    let (x, z) = ((0, 8, false), (8, 8, true));
    for (spans, integers, message) in [
        (&[x, z][..], &[0][..], "the kernel takes 3 arrays, but was given 2"),
        (&[x, x, z], &[], "the kernel takes 1 run-time integers, but was given 0"),
        (&[x, (0, 4, false), z], &[0], "y has 4 bytes, where the kernel takes 8"),
        (&[x, x, (8, 8, false)], &[0], "z is read-only, but the kernel writes it"),
        (&[x, x, (9, 8, true)], &[0], "z is not aligned to 4 bytes"),
        (&[x, (12, 8, false), z], &[0], "z is written, and overlaps y"),
        (&[x, x, z], &[2], "at=2 is outside 0..=1"),
    ] {
        assert_eq!(launch(spans, integers).as_deref(), Some(message));
    }
    assert_eq!(launch(&[x, x, z], &[1]), None);
    assert_eq!(memory, [1, 2, 3, 2, 5, 6, 7]);
}

const WORKERS: usize = 5;

/// Each worker of the second phase adds up what all of the first wrote to scratch.
fn two_phases() -> Kernel {
    let body = "int *x = arrays[0], *shared = (int *)scratch;
        if (phase == 0) { shared[worker * 1024] = x[worker] + (uintptr_t)scratch % 4096; return; }
        x[worker] = worker;
        for (int w = 0; w < 5; w++) x[worker] += shared[w * 1024];";
    let signature = Signature {
        arrays: vec![array("x", WORKERS, true)],
        phases: vec![WORKERS, WORKERS],
        scratch_bytes: WORKERS * 4096,
        ..Signature::default()
    };
    kernel(body, signature)
}

fn adds_up(kernel: &Kernel, value: i32) -> bool {
    let mut x = [value; WORKERS];
    kernel.launch(&mut [Arg::write(&mut x)], &[]).is_ok()
        && x == [0, 1, 2, 3, 4].map(|worker| worker + 5 * value)
}

#[test]
fn phases_have_a_barrier_and_callers_their_own_scratch() {
    let kernel = &two_phases();
    thread::scope(|scope| {
        for caller in 0..4 {
            scope.spawn(move || assert!((0..5000).all(|n| adds_up(kernel, n * 4 + caller))));
        }
    });
}

#[test]
fn each_worker_runs_once_even_when_nested_or_after_a_panic() {
    assert!(panic::catch_unwind(|| parallel(4, &|worker| assert_ne!(worker, 1))).is_err());
    for workers in 0..20 {
        let counts: Vec<_> = (0..workers).map(|_| AtomicUsize::new(0)).collect();
        parallel(workers, &|worker| parallel(3, &|_| _ = counts[worker].fetch_add(1, Relaxed)));
        assert!(counts.iter().all(|count| count.load(Relaxed) == 3));
    }
}

/// It hangs unless the pool is free and its thread wakes, so it needs a process to itself.
fn threads_that_meet() -> usize {
    let cores = thread::available_parallelism().unwrap().get().min(2);
    let (barrier, seen) = (Barrier::new(cores), Mutex::new(HashSet::new()));
    parallel(cores, &|_| {
        barrier.wait();
        seen.lock().unwrap().insert(thread::current().id());
    });
    2 - cores + seen.into_inner().unwrap().len()
}

#[test]
#[ignore = "the child process of another test"]
fn sleep_and_fork_in_a_child() {
    if !is_child() {
        return;
    }
    let kernel = two_phases();
    for _ in 0..3 {
        assert_eq!(threads_that_meet(), 2);
        thread::sleep(std::time::Duration::from_millis(5));
    }
    // SAFETY: the new process runs only the pool and a kernel, and leaves without unwinding.
    let status = unsafe {
        let process = libc::fork();
        if process == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!(adds_up(&kernel, 3) && threads_that_meet() == 2)));
        }
        let mut status = -1;
        libc::waitpid(process, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
    assert!(adds_up(&kernel, 4));
    println!("survived");
}

#[test]
fn the_pool_wakes_from_sleep_and_survives_a_fork() {
    let ran = child("sleep_and_fork_in_a_child").output().unwrap();
    assert!(ran.status.success() && String::from_utf8_lossy(&ran.stdout).contains("survived"));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn subnormals_survive_a_caller_that_flushes_them() {
    let set_mode = |word: u32| {
        // SAFETY: this thread's only arithmetic meanwhile is what the test is about.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const word) };
    };
    let arrays = vec![array("x", 4, true)];
    let signature = Signature { arrays, phases: vec![4], ..Signature::default() };
    let kernel = kernel("((float *)arrays[0])[worker] *= 0.5f;", signature);
    let mut x = [f32::MIN_POSITIVE; 4];

    set_mode(0x1f80 | 0x8040);
    kernel.launch(&mut [Arg::write(&mut x)], &[]).unwrap();
    let after = std::hint::black_box(std::hint::black_box(f32::MIN_POSITIVE) * 0.5);
    set_mode(0x1f80);

    assert_eq!(x.map(f32::to_bits), [f32::MIN_POSITIVE.to_bits() / 2; 4]);
    assert_eq!(after.to_bits(), 0, "the caller's mode is restored");
}
