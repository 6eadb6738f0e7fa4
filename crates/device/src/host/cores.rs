//! The cores that this process may use.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::cgroup;
use super::system::System;

thread_local! {
    /// The cores of the [`Allotment`](super::Allotment) that this thread has entered.
    pub(super) static ALLOTTED: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// The physical cores in this thread's affinity mask, or fewer under a quota. Hardware threads of
/// one core count once, since they share its FMA units and its caches.
pub fn usable_cores() -> usize {
    let cores = match affinity() {
        Some(processors) => usable(&System::real(), &processors),
        None => std::thread::available_parallelism().map_or(1, usize::from),
    };
    cores.min(ALLOTTED.get())
}

pub(super) fn usable(system: &System, processors: &[usize]) -> usize {
    physical(system, processors).min(cgroup::cores(system).unwrap_or(usize::MAX)).max(1)
}

/// The number of cores that these processors are threads of.
pub(super) fn physical(system: &System, processors: &[usize]) -> usize {
    let mut seen = BTreeSet::new();
    let is_new_core = |processor: &&usize| {
        let new = seen.insert(**processor);
        if new {
            let siblings =
                format!("sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list");
            seen.extend(system.list(siblings).unwrap_or_default());
        }
        new
    };
    processors.iter().filter(is_new_core).count()
}

/// Bits in a word of a mask, and its words: enough for the 8192 processors that Linux can be built
/// for. `cpu_set_t` holds only 1024.
const BITS: usize = libc::c_ulong::BITS as usize;
const WORDS: usize = 8192 / BITS;

/// The processors on which this thread may run.
pub(super) fn affinity() -> Option<Vec<usize>> {
    let mask = mask()?;
    Some((0..WORDS * BITS).filter(|n| mask[n / BITS] >> (n % BITS) & 1 == 1).collect())
}

/// Lets this thread run on these processors, as far as the system allows.
pub(super) fn set_affinity(processors: &[usize]) {
    let mut mask = [0; WORDS];
    for n in processors.iter().filter(|n| **n < WORDS * BITS) {
        mask[n / BITS] |= 1 << (n % BITS);
    }
    set_mask(&mask);
}

/// Calls `wait` with this thread barred from a processor, if it has another.
pub(crate) fn away_from<T>(processor: u32, wait: impl FnOnce() -> T) -> T {
    let at = processor as usize;
    let Some(all) = mask().filter(|_| at < WORDS * BITS) else { return wait() };
    let mut others = all;
    others[at / BITS] &= !(1 << (at % BITS));
    set_mask(&others);
    let result = wait();
    // A mask that someone else has set meanwhile stays.
    if mask() == Some(others) {
        set_mask(&all);
    }
    result
}

#[cfg(target_os = "linux")]
fn mask() -> Option<[libc::c_ulong; WORDS]> {
    let mut mask = [0; WORDS];
    // SAFETY: the call writes at most the given number of bytes, which `mask` has.
    let status =
        unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    (status == 0).then_some(mask)
}

/// The system refuses an empty mask, and nothing changes then.
#[cfg(target_os = "linux")]
fn set_mask(mask: &[libc::c_ulong; WORDS]) {
    // SAFETY: the call reads the given number of bytes, which `mask` has.
    unsafe { libc::sched_setaffinity(0, size_of_val(mask), mask.as_ptr().cast()) };
}

/// The processor that this thread is on, or `u32::MAX`.
#[cfg(target_os = "linux")]
pub(crate) fn current_processor() -> u32 {
    // SAFETY: it has no arguments.
    unsafe { libc::sched_getcpu() as u32 }
}

#[cfg(not(target_os = "linux"))]
fn mask() -> Option<[libc::c_ulong; WORDS]> {
    None
}

#[cfg(not(target_os = "linux"))]
fn set_mask(_: &[libc::c_ulong; WORDS]) {}

#[cfg(not(target_os = "linux"))]
pub(crate) fn current_processor() -> u32 {
    u32::MAX
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::system::fake;

    #[test]
    fn a_thread_leaves_a_processor_only_for_a_while_and_only_for_another() {
        let (before, here) = (affinity(), current_processor());
        let meanwhile = away_from(here, current_processor);
        assert_eq!(meanwhile != here, before.as_ref().is_some_and(|all| all.len() > 1));
        assert_eq!(affinity(), before);
    }

    #[test]
    fn threads_of_one_core_count_once_and_a_quota_binds() {
        let siblings = (0..8).map(|n| {
            let path = format!("sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list");
            (path, format!("{},{}", n % 4, n % 4 + 4))
        });
        let quota = [
            ("proc/self/cgroup", "0::/"),
            ("proc/self/mountinfo", "30 24 0:26 / /cg rw - cgroup2 cgroup2 rw"),
            ("cg/cpu.max", "300000 100000"),
        ];
        let (system, _root) = fake(siblings.chain(quota.map(|(a, b)| (a.into(), b.into()))));
        assert_eq!(usable(&system, &[1, 5]), 1);
        assert_eq!(usable(&system, &[0, 4, 5]), 2);
        assert_eq!(usable(&system, &[0, 1, 2, 3, 4, 5, 6, 7]), 3);
        assert_eq!(physical(&system, &[0, 1, 2, 3, 4, 5, 6, 7, 20]), 5);
    }
}
