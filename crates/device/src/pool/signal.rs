//! A value that one thread sets and another waits for, first by spinning and then asleep.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, thread};

use crate::host::{away_from, current_processor};

/// How long to wait awake. Waking a thread takes tens of microseconds, which is little beside a
/// wait of this length, and an idle program is silent again at once.
const SPIN: Duration = Duration::from_micros(500);
/// Polls between offers of the core to other threads: some microseconds' worth. Where cores are
/// oversubscribed, the thread that is waited for may need this very core.
const POLLS_PER_YIELD: u32 = 256;

#[derive(Default)]
#[repr(C)]
pub(super) struct Signal {
    value: AtomicU8,
    sleepers: AtomicU32,
    /// The processor from which work was last posted.
    poster: AtomicU32,
    lock: Mutex<()>,
    changed: Condvar,
}

impl Signal {
    pub(super) fn set(&self, value: u8) {
        // Both sides store and then load in one total order, so at least one sees the other.
        self.value.store(value, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.changed.notify_all();
        }
    }

    /// Sets the value for a thread that is to work beside this one.
    pub(super) fn post(&self, value: u8) {
        self.poster.store(current_processor(), Relaxed);
        self.set(value);
    }

    /// Changes the value if it is `from`, and wakes nobody.
    pub(super) fn exchange(&self, from: u8, to: u8) -> bool {
        self.value.load(Relaxed) == from
            && self.value.compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }

    pub(super) fn wait_for(&self, value: u8) {
        self.wait(value, || self.sleep_unless(value));
    }

    /// Waits for a `post`. Linux likes to wake a thread on its waker's processor, where the two then
    /// take turns for many milliseconds while others are idle. So the sleep is away from there.
    pub(super) fn wait_for_post(&self, value: u8) {
        self.wait(value, || away_from(self.poster.load(Relaxed), || self.sleep_unless(value)));
    }

    fn wait(&self, value: u8, sleep: impl Fn() -> bool) {
        let mut start = None;
        loop {
            for _ in 0..POLLS_PER_YIELD {
                if self.value.load(Acquire) == value {
                    return;
                }
                hint::spin_loop();
            }
            if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
                if sleep() {
                    return;
                }
                // The value came and went during the sleep, so it may well come again soon.
                start = None;
            }
            thread::yield_now();
        }
    }

    /// Sleeps until the next `set`, and says whether the value is then `value`.
    fn sleep_unless(&self, value: u8) -> bool {
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.sleepers.fetch_add(1, SeqCst);
        if self.value.load(SeqCst) != value {
            drop(self.changed.wait(guard));
        }
        self.sleepers.fetch_sub(1, SeqCst);
        self.value.load(Acquire) == value
    }
}
