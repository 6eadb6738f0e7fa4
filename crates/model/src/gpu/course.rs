//! The host's loops: how often each launch is started, and how often the host waits.

use rhocast_onf::grid::{Grid, Step};

/// A call with each of its loops at the middle step.
pub struct Course {
    /// The value of each run-time integer and each counter.
    pub values: Vec<i64>,
    /// The starts of each launch.
    pub times: Vec<f64>,
    pub waits: f64,
}

impl Course {
    pub fn of(grid: &Grid, integers: &[i64]) -> Course {
        let values = crate::values(&grid.vars, &grid.integers, integers);
        let mut course = Course { values, times: vec![0.0; grid.launches.len()], waits: 0.0 };
        course.take(&grid.steps, 1.0);
        course
    }

    fn take(&mut self, steps: &[Step], times: f64) {
        for step in steps {
            match step {
                Step::Launch(number) => self.times[*number] += times,
                Step::Exit => self.waits += times,
                Step::Repeat { counter, trips, body } => {
                    let trips = trips.eval(&self.values).max(0);
                    self.values[counter.0 as usize] = trips / 2;
                    self.take(body, times * trips as f64);
                }
            }
        }
    }
}
