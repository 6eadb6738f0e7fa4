//! The order of an einsum's pairwise contractions, from its sizes alone.

use super::labels::Labels;

/// Up to this many operands the order with the fewest multiplications is found, in 3ⁿ steps: 59,049.
const OPTIMAL_OPERANDS: usize = 10;

/// The product of one or two arrays, summed over all labels but `kept`. Arrays are numbered with
/// the einsum's operands first, and then the result of each step.
pub(super) struct Step {
    pub operands: Vec<usize>,
    pub kept: Labels,
}

/// The steps, of which the last gives the result.
pub(super) fn plan(operands: &[Labels], result: Labels, extents: &[i64]) -> Vec<Step> {
    let mut plan = Plan { extents, result, arrays: operands.to_vec(), steps: Vec::new() };
    let mut pending: Vec<usize> = (0..operands.len()).collect();
    if operands.len() == 1 {
        plan.step(pending, result);
        return plan.steps;
    }
    // A label that only one operand has is summed there, before any product repeats that work.
    let all = operands.iter().fold(Labels::NONE, |all, labels| all | *labels);
    for (at, &own) in operands.iter().enumerate() {
        let kept = own & plan.needed(&pending, &[at]);
        let repeated = operands.len() > 2 || (all & !own).points(extents) > 1.0;
        if repeated && (own & !kept).points(extents) > 1.0 {
            pending[at] = plan.step(vec![at], kept);
        }
    }
    while pending.len() > OPTIMAL_OPERANDS {
        plan.greedy_step(&mut pending);
    }
    plan.optimal(&pending);
    plan.steps
}

struct Plan<'a> {
    extents: &'a [i64],
    result: Labels,
    /// The labels of each array.
    arrays: Vec<Labels>,
    steps: Vec<Step>,
}

impl Plan<'_> {
    fn step(&mut self, operands: Vec<usize>, kept: Labels) -> usize {
        self.steps.push(Step { operands, kept });
        self.arrays.push(kept);
        self.arrays.len() - 1
    }

    /// The labels of the result, and of the pending arrays other than those at `except`.
    fn needed(&self, pending: &[usize], except: &[usize]) -> Labels {
        let others = pending.iter().enumerate().filter(|(at, _)| !except.contains(at));
        others.fold(self.result, |needed, (_, array)| needed | self.arrays[*array])
    }

    /// Contracts the pair with the fewest multiplications and new elements, less the elements that it
    /// frees. Pairs that share a label come first.
    fn greedy_step(&mut self, pending: &mut Vec<usize>) {
        // The labels that at least one, two and three of the pending arrays have.
        let [_, twice, thrice] = pending
            .iter()
            .map(|array| self.arrays[*array])
            .fold([Labels::NONE; 3], |[once, twice, thrice], x| {
                [once | x, twice | once & x, thrice | twice & x]
            });
        let size = |labels: Labels| labels.points(self.extents);
        let candidate = |(i, j): (usize, usize)| {
            let (a, b) = (self.arrays[pending[i]], self.arrays[pending[j]]);
            let kept = (a | b) & (self.result | thrice | twice & (a ^ b));
            (a & b == Labels::NONE, size(a | b) + size(kept) - size(a) - size(b), i, j, kept)
        };
        let pairs = (0..pending.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let best = pairs.map(candidate).min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        if let Some((_, _, i, j, kept)) = best {
            pending[i] = self.step(vec![pending[i], pending[j]], kept);
            pending.remove(j);
        }
    }

    /// Dynamic programming over the subsets of `pending`, each of which is a bit mask.
    fn optimal(&mut self, pending: &[usize]) {
        let whole = (1usize << pending.len()) - 1;
        let mut inside = vec![Labels::NONE; whole + 1];
        for subset in 1..=whole {
            let first = self.arrays[pending[subset.trailing_zeros() as usize]];
            inside[subset] = inside[subset & (subset - 1)] | first;
        }
        let kept = |subset: usize| match subset.is_power_of_two() {
            true => inside[subset],
            false => inside[subset] & (self.result | inside[whole ^ subset]),
        };
        let kept: Vec<Labels> = (0..=whole).map(kept).collect();
        // For each subset, the least cost of contracting it, and the left part that gives that.
        let mut best = vec![(0.0, 0); whole + 1];
        for subset in (1..=whole).filter(|subset| !subset.is_power_of_two()) {
            let parts =
                std::iter::successors(Some(subset), |part| Some(part.checked_sub(1)? & subset));
            let first = subset & subset.wrapping_neg();
            let lefts = parts.skip(1).take_while(|left| *left > 0).filter(|left| left & first != 0);
            let cost = |left: usize| {
                let right = subset ^ left;
                best[left].0 + best[right].0 + (kept[left] | kept[right]).points(self.extents)
            };
            let least = lefts.map(|left| (cost(left), left)).min_by(|a, b| a.0.total_cmp(&b.0));
            best[subset] = least.unwrap_or_default();
        }
        self.follow(whole, pending, &best, &kept);
    }

    fn follow(
        &mut self,
        subset: usize,
        pending: &[usize],
        best: &[(f64, usize)],
        kept: &[Labels],
    ) -> usize {
        if subset.is_power_of_two() {
            return pending[subset.trailing_zeros() as usize];
        }
        let left = best[subset].1;
        let operands = [left, subset ^ left].map(|part| self.follow(part, pending, best, kept));
        self.step(operands.to_vec(), kept[subset])
    }
}
