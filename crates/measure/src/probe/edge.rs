//! Where a cache ends: how the fraction of the reads that miss it grows with their working set.

/// Two levels whose times differ by less than this factor show no edge between them.
pub(super) const CONTRAST: f64 = 1.2;
/// Steps of the search for the intrusion, each of which halves its range.
const HALVINGS: usize = 30;

/// One working set that is read again and again.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub bytes: f64,
    /// From one read of a line to the next.
    pub seconds: f64,
    /// The fraction of the reads that miss.
    pub missed: f64,
}

/// The bytes between two reads of a line up to which it hits, and from which it misses.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub holds: f64,
    pub overflows: f64,
    /// Bytes in a second that others put in between.
    pub intrusion: f64,
}

impl Edge {
    /// That of a cache which nobody else fills.
    pub(super) fn of(curve: &[Point]) -> Option<Edge> {
        Edge::with(curve, 0.0)
    }

    fn with(curve: &[Point], intrusion: f64) -> Option<Edge> {
        let between = |point: &Point| (point.bytes + intrusion * point.seconds, point.missed);
        let (holds, overflows) = ramp(&curve.iter().map(between).collect::<Vec<_>>())?;
        Some(Edge { holds, overflows, intrusion })
    }

    /// That at which a small working set misses as often as it did after a pause.
    pub(super) fn intruded(curve: &[Point], paused: Point) -> Option<Edge> {
        // No more can be told than that the pause took the place of the largest working set.
        let (mut low, mut high) = (0.0, curve.last()?.bytes / paused.seconds);
        for _ in 0..HALVINGS {
            let edge = Edge::with(curve, (low + high) / 2.0)?;
            let missed = edge.beyond(paused) / (1.0 / edge.holds - 1.0 / edge.overflows);
            *(if missed < paused.missed { &mut low } else { &mut high }) = edge.intrusion;
        }
        // A pause that changed next to nothing says only that the intrusion is smaller than that.
        Edge::with(curve, low * (paused.missed / (CONTRAST - 1.0)).clamp(0.0, 1.0))
    }

    /// How far past `holds` a point is, over the inverse of the size.
    fn beyond(self, point: Point) -> f64 {
        1.0 / self.holds - 1.0 / (point.bytes + self.intrusion * point.seconds)
    }
}

/// The ends of the straight line, over the inverse of the size, through the points where a
/// quarter and three quarters of the reads miss. A cache that guards against scans keeps a fixed
/// amount of any working set, and so has its far end at infinity.
fn ramp(curve: &[(f64, f64)]) -> Option<(f64, f64)> {
    let crossing = |fraction: f64| {
        let below = curve.iter().rposition(|(_, missed)| *missed < fraction)?;
        let ((x0, y0), (x1, y1)) = (curve[below], *curve.get(below + 1)?);
        Some((1.0 / x0 + (1.0 / x1 - 1.0 / x0) * (fraction - y0) / (y1 - y0)).recip())
    };
    let (low, high) = (crossing(0.25)?, crossing(0.75)?);
    let quarter = (1.0 / low - 1.0 / high) / 2.0;
    Some(((1.0 / low + quarter).recip(), (1.0 / high - quarter).max(f64::EPSILON).recip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_is_found_despite_an_early_outlier() {
        let curve = [(1., 0.), (2., 0.4), (4., 0.), (8., 2. / 3.), (16., 1.), (32., 1.)];
        let (holds, overflows) = ramp(&curve).unwrap();
        assert!((holds - 4.0).abs() < 1e-9 && (overflows - 16.0).abs() < 1e-9);
        assert_eq!(ramp(&curve[..4]), None);
    }

    #[test]
    fn a_pause_tells_what_others_bring_from_the_size_of_the_cache() {
        let point = |bytes: f64, seconds: f64, intrusion: f64| {
            let fraction =
                (1.0 / 20.0 - 1.0 / (bytes + intrusion * seconds)) / (1.0 / 20.0 - 1.0 / 80.0);
            Point { bytes, seconds, missed: fraction.clamp(0.0, 1.0) }
        };
        for intrusion in [0.0, 12.0] {
            // Each crossing lies between two points on the ramp, so it can be found exactly.
            let curve =
                [4., 8., 18., 24., 32., 48., 64., 96.].map(|n| point(n, n / 60.0, intrusion));
            let edge = Edge::intruded(&curve, point(8.0, 2.0, intrusion)).unwrap();
            let found = [edge.holds, edge.overflows, edge.intrusion];
            assert!(
                found.iter().zip([20.0, 80.0, intrusion]).all(|(a, b)| (a - b).abs() < 0.01),
                "{found:?}"
            );
        }
    }
}
