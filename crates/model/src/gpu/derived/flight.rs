//! How many instructions a thread runs between starting its loads and using them.

use rhocast_onf::BufferId;

/// No wait for memory is longer than so many instructions of one warp.
const LONGEST_WAIT: f64 = 800.0;

/// The loads that are on their way. Moments are counts of instructions, over all iterations.
#[derive(Default)]
pub(super) struct Flight {
    /// The registers that are being loaded, and the start of the last such load.
    registers: Vec<BufferId>,
    load: Option<Start>,
    /// The start of the last async copy to shared memory.
    async_copy: Option<Start>,
}

#[derive(Clone, Copy)]
struct Start {
    moment: f64,
    trips: f64,
}

impl Start {
    fn until(self, now: f64) -> f64 {
        (now - self.moment).min(self.trips * LONGEST_WAIT)
    }
}

impl Flight {
    /// Whether an async copy has started in the loop with this trip count.
    pub fn is_copying(&self, trips: f64) -> bool {
        self.async_copy.is_some_and(|start| start.trips == trips)
    }

    /// A copy starts, and stands for the loads that go with it.
    pub fn async_copy(&mut self, moment: f64, trips: f64) {
        (self.async_copy, self.load) = (Some(Start { moment, trips }), None);
    }

    pub fn load(&mut self, into: BufferId, moment: f64, trips: f64) {
        self.registers.push(into);
        self.load = (!self.is_copying(trips)).then_some(Start { moment, trips });
    }

    /// Ends the async copies, and returns the instructions that overlapped them.
    pub fn finish_copies(&mut self, now: f64) -> f64 {
        self.async_copy.take().map_or(0.0, |start| start.until(now))
    }

    /// The same of the loads, if one of them goes into this buffer.
    pub fn reading(&mut self, buffer: BufferId, now: f64) -> f64 {
        if !self.registers.contains(&buffer) {
            return 0.0;
        }
        self.registers.clear();
        self.load.take().or_else(|| self.async_copy.take()).map_or(0.0, |start| start.until(now))
    }
}
