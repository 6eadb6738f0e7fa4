//! A strided box of bytes in one buffer.

use smallvec::SmallVec;

use rhocast_algebra::index::gcd;

/// Runs of contiguous bytes at `base + Σ stride · i`, for each `i` below its count.
///
/// Counts are real, so that a box can stand for a ragged one of the same size.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Region {
    pub base: f64,
    pub run: f64,
    /// Strides and counts, shortest stride first. No stride falls inside the span before it.
    dims: SmallVec<[(i64, f64); 3]>,
}

impl Region {
    pub fn new(base: f64, run: f64) -> Region {
        Region { base, run, dims: SmallVec::new() }
    }

    /// Makes it the union of `count` copies, each `stride` bytes above the last.
    pub fn repeat(&mut self, stride: i64, count: f64) {
        if stride <= 0 || count <= 1.0 {
            return;
        }
        let mut dims = std::mem::take(&mut self.dims);
        dims.insert(dims.partition_point(|dim| dim.0 < stride), (stride, count));
        for (stride, count) in dims {
            let reach = stride as f64 * (count - 1.0);
            match self.dims.last_mut() {
                None if stride as f64 <= self.run => self.run += reach,
                Some((step, n)) if stride as f64 <= *step as f64 * *n => *n += reach / *step as f64,
                _ => self.dims.push((stride, count)),
            }
        }
    }

    /// The number of runs.
    pub fn rows(&self) -> f64 {
        self.dims.iter().map(|dim| dim.1).product()
    }

    /// The box of at most so many of its runs.
    pub fn first_rows(&self, mut most: f64) -> Region {
        let mut first = self.clone();
        for (_, count) in &mut first.dims {
            *count = count.min(most);
            most /= *count;
        }
        first
    }

    /// The box with its gaps filled, where they are at most this fraction of a run and so many lines.
    pub fn closed(&self, (fraction, lines): (f64, f64), line: i64) -> Region {
        let mut closed = Region::new(self.base, self.run);
        for (stride, count) in &self.dims {
            if closed.dims.is_empty()
                && *stride as f64 - closed.run <= (closed.run * fraction).min(lines * line as f64)
            {
                closed.run = closed.run.max(*stride as f64);
            }
            closed.repeat(*stride, *count);
        }
        closed
    }

    /// Whether all its runs start at the same place in their lines.
    pub fn is_aligned(&self, line: i64) -> bool {
        self.dims.iter().all(|(stride, _)| stride % line == 0)
    }

    /// The bytes in it.
    pub fn bytes(&self) -> f64 {
        self.run * self.rows()
    }

    /// Bytes from the first to just past the last.
    fn span(&self) -> f64 {
        self.run + self.dims.iter().map(|(stride, n)| *stride as f64 * (n - 1.0)).sum::<f64>()
    }

    /// The lines that it touches, on average over all shifts by multiples of `align`.
    pub fn lines(&self, line: i64, align: i64) -> f64 {
        let covering = |bytes: f64, align: i64| {
            let align = align as f64;
            let last = self.base.rem_euclid(align) + bytes - 1.0;
            (last / align).floor() * align / line as f64 + 1.0
        };
        let align = gcd(align, line);
        let finest = self.dims.iter().fold(align, |align, dim| gcd(dim.0, align));
        // Runs that lie close together share lines, so no dimension has more than its span.
        let (mut lines, mut span) = (covering(self.run, finest), self.run);
        for (stride, count) in &self.dims {
            span += *stride as f64 * (count - 1.0);
            lines = (lines * count).min(covering(span, finest));
        }
        lines.min(covering(span, align))
    }

    /// The greatest divisor of a `way` that its runs are a multiple of apart.
    pub fn period(&self, way: i64) -> i64 {
        self.dims.iter().fold(way, |period, dim| gcd(dim.0, period))
    }

    /// The sets that it falls into, in a cache with `way` bytes in each way.
    pub fn sets(&self, (line, align): (i64, i64), way: i64) -> f64 {
        let all = (way / line) as f64;
        // Runs that start anywhere in their lines reach one more of them now and then.
        let run = (self.run / line as f64).ceil().max(self.lines(line, align) / self.rows());
        let (mut sets, mut period) = (run, way);
        for (stride, count) in &self.dims {
            // The runs start on multiples of the period.
            period = gcd(*stride, period);
            let mut least = (sets * count).min((way / period) as f64 * run);
            // Every so many `rows`, a run comes back to within `step` of an earlier one. Euclid's
            // algorithm finds each such return that is closer than all before it.
            let (mut before, (mut rows, mut step)) = ((0, way), (1, stride % way));
            while (rows as f64) < *count {
                least = least
                    .min(rows as f64 * sets + (count - rows as f64) * step as f64 / line as f64);
                let Some(times) = before.1.checked_div(step) else { break };
                (before, (rows, step)) = ((rows, step), (before.0 + times * rows, before.1 % step));
            }
            sets = least;
        }
        sets.min(all)
    }

    /// The same with every row between its groups of rows, if `other` has rows of that stride and
    /// no such groups, and the fraction of those rows that are its own.
    fn ungrouped(&self, other: &Region) -> Option<(Region, f64)> {
        let ([.., (stride, rows), (apart, groups)], [.., (same, _)]) =
            (&self.dims[..], &other.dims[..])
        else {
            return None;
        };
        (stride == same).then(|| {
            let (mut all, count) =
                (self.clone(), rows + (groups - 1.0) * *apart as f64 / *stride as f64);
            all.dims.truncate(self.dims.len() - 2);
            all.dims.push((*stride, count));
            (all, rows * groups / count)
        })
    }

    /// The fraction of it that `other` touches too, were they as alike as their outlines allow.
    pub fn shared_with(&self, other: &Region, line: i64) -> f64 {
        if let Some((all, _)) = self.ungrouped(other) {
            return all.shared_with(other, line);
        } else if let Some((all, own)) = other.ungrouped(self) {
            return own * self.shared_with(&all, line);
        }
        let line = line as f64;
        // Neighbours share a line where they meet, and small regions are nothing but that line.
        let ends = |base: f64, bytes: f64| ((base / line).floor(), ((base + bytes) / line).ceil());
        let common =
            |a: (f64, f64), b: (f64, f64)| (a.1.min(b.1) - a.0.max(b.0)).max(0.0) / (a.1 - a.0);
        let (mut own_span, mut other_span) = (self.span(), other.span());
        let (mut own_base, mut other_base) = (self.base, other.base);
        let (mut own, mut others, mut fraction) = (&self.dims[..], &other.dims[..], 1.0);
        // Where both repeat with one stride, compare the counts, and then one row of each.
        while let (Some(((stride, n), own_row)), Some(((same, m), other_row))) =
            (own.split_last(), others.split_last())
            && stride == same
        {
            let stride = *stride as f64;
            (own_span, other_span) =
                (own_span - stride * (n - 1.0), other_span - stride * (m - 1.0));
            let rows =
                ((other_base + other_span / 2.0 - own_base - own_span / 2.0) / stride).round();
            fraction *= common((0.0, *n), (rows, rows + m));
            other_base -= rows * stride;
            (own, others) = (own_row, other_row);
        }
        let filled = |run: f64, dims: &[(i64, f64)], span: f64| {
            (run.max(line) * dims.iter().map(|dim| dim.1).product::<f64>() / span).min(1.0)
        };
        let density = filled(other.run, others, other_span) / filled(self.run, own, own_span);
        own_base = own_base.floor();
        fraction * common(ends(own_base, own_span), ends(other_base, other_span)) * density.min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matrix(base: f64, run: f64, stride: i64, rows: f64) -> Region {
        let mut region = Region::new(base, run);
        region.repeat(stride, rows);
        region
    }

    #[test]
    fn copies_that_touch_or_overlap_merge() {
        let mut window = matrix(0.0, 12.0, 400, 3.0);
        window.repeat(400, 8.0);
        assert_eq!(window, matrix(0.0, 12.0, 400, 10.0));
        window.repeat(4, 98.0);
        assert_eq!(window, Region::new(0.0, 4000.0));
    }

    #[test]
    fn lines_follow_alignment_and_gaps() {
        assert_eq!(matrix(0.0, 64.0, 1024, 10.0).lines(64, 64), 10.0);
        assert_eq!(matrix(0.0, 64.0, 1056, 10.0).lines(64, 64), 15.0);
        assert_eq!(matrix(0.0, 4.0, 8, 80.0).lines(64, 64), 10.0);
    }

    #[test]
    fn a_power_of_two_stride_uses_few_sets() {
        let column = |stride| matrix(0.0, 8.0, stride, 128.0).sets((64, 64), 4096);
        assert_eq!([column(1024), column(4096), column(960)], [4.0, 1.0, 64.0]);
        // Its 128 elements cover the bytes up to 516 of a way, which are in nine sets.
        assert!((column(4100) - 9.0).abs() < 0.1);
    }

    #[test]
    fn a_strip_that_skips_some_rows_shares_nothing_with_the_strip_beside_it() {
        let mut skipping = matrix(0.0, 128.0, 1024, 30.0);
        skipping.repeat(40 * 1024, 10.0);
        let [same, beside] = [0.0, 128.0].map(|base| matrix(base, 128.0, 1024, 390.0));
        assert_eq!(
            [skipping.shared_with(&beside, 64), beside.shared_with(&skipping, 64)],
            [0.0; 2]
        );
        assert_eq!(
            [skipping.shared_with(&same, 64), same.shared_with(&skipping, 64)],
            [1.0, 300.0 / 390.0]
        );
    }

    #[test]
    fn strips_side_by_side_share_nothing() {
        let strip = matrix(0.0, 128.0, 1024, 8.0);
        assert_eq!(strip.shared_with(&matrix(128.0, 64.0, 1024, 8.0), 64), 0.0);
        assert_eq!(strip.shared_with(&matrix(2048.0, 128.0, 1024, 8.0), 64), 0.75);
        assert_eq!(strip.shared_with(&Region::new(0.0, 8192.0), 64), 1.0);
        assert!((Region::new(0.0, 8192.0).shared_with(&strip, 64) - 0.125).abs() < 1e-9);
    }
}
