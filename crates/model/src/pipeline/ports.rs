//! The cycles in which each port is taken.

use crate::core::{Class, PORTS};

/// The words of each port's calendar, with a bit for each cycle. They are used round and round.
const WORDS: usize = 64;
/// The most cycles that one instruction books. Only the ports' bound counts the rest.
const MOST_CYCLES: u32 = 64;

#[derive(Clone, Copy)]
struct Port {
    /// For each word: which 64 cycles it stands for at present, and those of them that are taken.
    words: [(u64, u64); WORDS],
    /// The fraction of a cycle that instructions have taken and not booked.
    owed: f64,
    /// When it would end the work that it has been given, if no instruction had to wait for another.
    load: f64,
}

pub(super) struct Ports(Vec<Port>);

impl Ports {
    pub fn new() -> Ports {
        Ports(vec![Port { words: [(0, 0); WORDS], owed: 0.5, load: 0.0 }; PORTS])
    }

    /// Books an instruction that is dispatched and `ready` at these times, and gives its start.
    pub fn book(&mut self, class: Class, dispatch: f64, ready: f64) -> f64 {
        if class.ports == 0 {
            return ready;
        }
        // A core chooses the port when it dispatches, and takes the one with the least work.
        let rests = std::iter::successors(Some(class.ports), |rest| {
            Some(rest & (rest - 1)).filter(|rest| *rest != 0)
        });
        let least = rests
            .map(|rest| rest.trailing_zeros() as usize)
            .min_by(|a, b| self.0[*a].load.total_cmp(&self.0[*b].load));
        let port = &mut self.0[least.unwrap_or(0)];
        port.load = port.load.max(dispatch) + class.cycles;
        port.owed += class.cycles;
        let (cycles, start) = (port.owed as u32, port.free(ready as u64));
        port.owed -= f64::from(cycles);
        (0..cycles.min(MOST_CYCLES)).fold(start, |from, _| port.take(from));
        ready.max(start as f64)
    }
}

impl Port {
    fn taken(&self, word: u64) -> u64 {
        let (stands_for, taken) = self.words[word as usize % WORDS];
        if stands_for == word { taken } else { 0 }
    }

    /// Its first free cycle from this one on.
    fn free(&self, mut cycle: u64) -> u64 {
        loop {
            let free = !self.taken(cycle / 64) >> (cycle % 64);
            if free != 0 {
                return cycle + u64::from(free.trailing_zeros());
            }
            cycle = (cycle | 63) + 1;
        }
    }

    fn take(&mut self, from: u64) -> u64 {
        let cycle = self.free(from);
        let word = cycle / 64;
        self.words[word as usize % WORDS] = (word, self.taken(word) | 1 << (cycle % 64));
        cycle
    }
}
