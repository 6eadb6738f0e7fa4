//! A device's cost as a function of a share's weight, through the prices that are known.

use super::Cost;

/// Weights that differ by less than this fraction are one point.
const SAME_WEIGHT: f64 = 1e-12;
/// A slope is taken between weights of at least this ratio, since closer ones would magnify the
/// steps of tiles and waves.
const APART: f64 = 1.5;

#[derive(Clone, Default)]
pub struct Curve {
    /// In rising order of weight.
    points: Vec<Point>,
    pub room_bytes: f64,
}

#[derive(Clone, Copy)]
struct Point {
    weight: f64,
    time_s: f64,
    /// The least time of this point and all heavier ones. It never falls, and it leads a device
    /// to the heaviest share that is on time.
    envelope_s: f64,
    power_w: Option<f64>,
    /// The memory that is not arrays.
    scratch_bytes: f64,
}

impl Curve {
    pub fn len(&self) -> usize {
        self.points.len()
    }

    /// Adds the price of a share whose arrays are thought to have so many bytes.
    pub fn add(&mut self, weight: f64, bytes: f64, cost: Cost) {
        let Cost { time_s, energy_j, memory_bytes, room_bytes } = cost;
        let (power_w, scratch_bytes) =
            (energy_j.map(|energy| energy / time_s), memory_bytes - bytes);
        self.room_bytes = room_bytes;
        self.points.retain(|point| (point.weight - weight).abs() > SAME_WEIGHT * weight);
        let at = self.points.partition_point(|point| point.weight < weight);
        self.points
            .insert(at, Point { weight, time_s, envelope_s: time_s, power_w, scratch_bytes });
        let mut least = f64::INFINITY;
        for point in self.points.iter_mut().rev() {
            least = least.min(point.time_s);
            point.envelope_s = least;
        }
    }

    pub fn cost(&self, weight: f64, bytes: f64) -> Cost {
        let next = self.points.partition_point(|point| point.weight < weight);
        let near = &self.points[next.min(self.points.len() - 1)];
        let (time_s, scratch_bytes) = match next.checked_sub(1).map(|at| &self.points[at]) {
            Some(from) if next < self.points.len() => {
                let fraction = (weight - from.weight) / (near.weight - from.weight);
                let mix = |a: f64, b: f64| a + (b - a) * fraction;
                (mix(from.envelope_s, near.envelope_s), mix(from.scratch_bytes, near.scratch_bytes))
            }
            lighter => {
                let fixed_s = if lighter.is_none() { self.fixed_s() } else { 0.0 };
                let scale = weight / near.weight;
                // Scratch is guessed low, so that a share which may fit is priced.
                let scratch = near.scratch_bytes.min(near.scratch_bytes * scale.min(1.0));
                (fixed_s + (near.envelope_s - fixed_s) * scale, scratch)
            }
        };
        Cost {
            time_s,
            energy_j: near.power_w.map(|watts| watts * time_s),
            memory_bytes: (bytes + scratch_bytes).round(),
            room_bytes: self.room_bytes,
        }
    }

    /// The time of no work, as the lightest points suggest.
    fn fixed_s(&self) -> f64 {
        let first = &self.points[0];
        self.points.iter().find(|point| point.weight >= APART * first.weight).map_or(0.0, |far| {
            let slope = (far.envelope_s - first.envelope_s) / (far.weight - first.weight);
            (first.envelope_s - slope * first.weight).max(0.0)
        })
    }
}
