//! Integer solutions of linear inequalities, by Fourier–Motzkin elimination.

use std::collections::BTreeMap;

/// `row[0] + Σ row[c]·x[c] ≥ 0`.
#[derive(Clone, Debug)]
pub(super) struct Row(pub Vec<i128>);

/// How many more coefficients may be handled.
pub(super) struct Budget(pub usize);

pub(super) enum Solution {
    None,
    /// A value for each column, with 1 for the constant.
    Point(Vec<i128>),
    /// There are rational solutions, but rounding them failed. Every integer point satisfies one
    /// of these two rows.
    Split([Row; 2]),
}

impl Budget {
    pub fn spend(&mut self, cost: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(cost);
        (self.0 > 0).then_some(())
    }
}

impl Row {
    pub fn unit(column: usize) -> Row {
        Row((0..=column).map(|c| (c == column).into()).collect())
    }

    /// `a·self + b·other`.
    pub fn mix(&self, a: i128, other: &Row, b: i128) -> Option<Row> {
        let scaled = |row: &Row, c: usize, k: i128| row.0.get(c).unwrap_or(&0).checked_mul(k);
        let entry = |c| scaled(self, c, a)?.checked_add(scaled(other, c, b)?)?.checked_neg();
        let columns = 0..self.0.len().max(other.0.len());
        // Negating twice keeps out `i128::MIN`, which has no magnitude.
        columns.map(|c| entry(c).map(|k| -k)).collect::<Option<_>>().map(Row)
    }

    pub fn at(&self, point: &[i128]) -> Option<i128> {
        self.0.iter().zip(point).try_fold(0i128, |sum, (k, x)| sum.checked_add(k.checked_mul(*x)?))
    }
}

/// Solves `rows` in integers of 64 bits.
pub(super) fn eliminate(rows: &[Row], width: usize, budget: &mut Budget) -> Option<Solution> {
    let mut rows = rows.to_vec();
    let mut trail = Vec::new();
    loop {
        budget.spend(rows.len() * width)?;
        let Some(tight) = tighten(rows) else { return Some(Solution::None) };
        let Some(column) = cheapest(&tight, width) else { return substitute_back(&trail, width) };
        let bounds: Vec<Row>;
        (bounds, rows) = tight.into_iter().partition(|row| row.0[column] != 0);
        for lower in bounds.iter().filter(|row| row.0[column] > 0) {
            for upper in bounds.iter().filter(|row| row.0[column] < 0) {
                budget.spend(width)?;
                rows.push(lower.mix(-upper.0[column], upper, lower.0[column])?);
            }
        }
        trail.push((column, bounds));
    }
}

/// Divides each row by the common factor of its coefficients, rounding the constant down, and keeps
/// the strongest of parallel rows. `None` if a row is false by itself.
fn tighten(rows: Vec<Row>) -> Option<Vec<Row>> {
    let mut strongest: BTreeMap<Vec<i128>, i128> = BTreeMap::new();
    for Row(mut row) in rows {
        let constant = std::mem::take(&mut row[0]);
        match row.iter().fold(0, |factor, k| gcd(factor, k.abs())) {
            0 if constant < 0 => return None,
            0 => {}
            factor => {
                row.iter_mut().for_each(|k| *k /= factor);
                let least = strongest.entry(row).or_insert(i128::MAX);
                *least = constant.div_euclid(factor).min(*least);
            }
        }
    }
    let restore = |(mut row, constant): (Vec<i128>, i128)| {
        row[0] = constant;
        Row(row)
    };
    Some(strongest.into_iter().map(restore).collect())
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The unknown to eliminate next. With only unit coefficients on one side, no integer information
/// is lost, so those come first; then those that make the fewest rows.
fn cheapest(rows: &[Row], width: usize) -> Option<usize> {
    let cost = |column: usize| {
        let side = |sign: i128| rows.iter().map(move |row| row.0[column] * sign).filter(|k| *k > 0);
        let inexact = side(1).any(|k| k > 1) && side(-1).any(|k| k > 1);
        (inexact, side(1).count() * side(-1).count())
    };
    (1..width).filter(|c| rows.iter().any(|row| row.0[*c] != 0)).min_by_key(|c| cost(*c))
}

/// Gives each unknown its least value, from the last eliminated to the first.
fn substitute_back(trail: &[(usize, Vec<Row>)], width: usize) -> Option<Solution> {
    let mut point = Row::unit(0).0;
    point.resize(width, 0);
    // The unknowns that had a choice, each with the middle of its interval.
    let mut choices: Vec<(usize, i128)> = Vec::new();
    for (column, bounds) in trail.iter().rev() {
        let (mut least, mut most) = (i128::from(i64::MIN), i128::from(i64::MAX));
        for row in bounds {
            match (row.0[*column], row.at(&point)?) {
                (k, rest) if k > 0 => least = least.max(rest.div_euclid(k).checked_neg()?),
                (k, rest) => most = most.min(rest.div_euclid(-k)),
            }
        }
        if least > most {
            let involved = |(c, _): &&(usize, i128)| bounds.iter().any(|row| row.0[*c] != 0);
            let Some((other, middle)) = choices.iter().find(involved).or(choices.last()) else {
                return Some(Solution::None);
            };
            let mut below = Row(vec![0; width]);
            (below.0[0], below.0[*other]) = (*middle, -1);
            let above = below.mix(-1, &Row::unit(0), -1)?;
            return Some(Solution::Split([below, above]));
        }
        point[*column] = least;
        choices.extend((least < most).then_some((*column, least + (most - least) / 2)));
    }
    Some(Solution::Point(point))
}
