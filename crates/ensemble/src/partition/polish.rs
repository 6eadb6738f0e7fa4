//! Every partition whose bounds lie near those of the best one, by the model's own prices.

use std::collections::HashSet;

use super::{Cost, Goal, Layout, Partition, Planner, Span, Work};

/// The most shares that are priced in one pass.
const PRICES: usize = 96;
/// No bound moves further than so many granules.
const WIDEST: u64 = 64;
/// A share is not priced if its curve has it this many times over the time limit.
const HOPELESS: f64 = 2.0;
/// The most times that the search moves on from a better partition, and the gain that is worth it.
const PASSES: usize = 8;
const SETTLED: f64 = 5e-3;
/// One more device is not worth it if it saves less than this fraction of the energy.
const SLIVER: f64 = 1e-3;

/// The shares that a device may take, each with its cost.
type Choices = Vec<(Span, Cost)>;

impl<W: Work> Planner<'_, W> {
    /// Without `is_thorough`, it does nothing unless it can try every partition.
    pub(super) fn polish(&mut self, is_thorough: bool) -> Result<(), W::Error> {
        let (granules, listed) = (self.profile.granules, Vec::from_iter(0..self.kinds.len()));
        if granules <= WIDEST {
            let ends: Vec<u64> = listed.iter().map(|_| 0).chain([granules]).collect();
            if let Some(all) = self.near(&listed, &ends, granules, f64::INFINITY) {
                return self.try_all(&listed, all);
            }
        }
        for _ in 0..if is_thorough { PASSES } else { 0 } {
            let Some((best, order)) = self.best.clone().filter(|(best, _)| !is_settled(best))
            else {
                break;
            };
            let mut bounds = vec![0];
            for device in &order {
                let own = best.0.iter().find(|part| part.device == *device);
                bounds.push(own.map_or(bounds[bounds.len() - 1], |part| part.span.end));
            }
            let radii =
                std::iter::successors(Some(WIDEST), |radius| (*radius > 1).then(|| radius / 2));
            let mut windows =
                radii.map(|radius| self.near(&order, &bounds, radius, self.limit_s()));
            let Some(window) = windows.find_map(|window| window) else { break };
            self.try_all(&order, window)?;
            let score = |partition| self.goal.score(partition).unwrap_or(f64::INFINITY);
            if self.best().is_some_and(|now| score(now) > (1.0 - SETTLED) * score(&best)) {
                break;
            }
        }
        Ok(())
    }

    /// No share of a better partition takes longer than this.
    fn limit_s(&self) -> f64 {
        match self.goal {
            Goal::Time => self.best().map_or(f64::INFINITY, Partition::time_s),
            Goal::Energy { deadline_s } => deadline_s,
        }
    }

    /// Offers the best partition that can be made of the shares in `window`.
    fn try_all(&mut self, order: &[usize], window: Layout) -> Result<(), W::Error> {
        let limit_s = self.limit_s();
        let mut choices: Vec<Choices> = vec![Vec::new(); order.len()];
        let shares = window.iter().map(|(at, span)| (order[*at], span.clone()));
        self.learn(
            &shares
                .filter(|(device, span)| self.known(*device, span).is_none())
                .collect::<Layout>(),
        )?;
        for (at, span) in window {
            let cost = self.known(order[at], &span).expect("it has just been priced");
            choices[at].extend((cost.fits() && cost.time_s <= limit_s).then_some((span, cost)));
        }
        let granules = self.profile.granules;
        let spans = match self.goal {
            Goal::Energy { .. } => {
                let toll_j = SLIVER * self.best().and_then(Partition::energy_j).unwrap_or(0.0);
                cheapest(&choices, granules, |sum, cost| {
                    sum + toll_j + cost.energy_j.unwrap_or(f64::INFINITY)
                })
            }
            // Among the fastest, that with the fewest devices, and then the most even one.
            Goal::Time => cheapest(&choices, granules, |last, cost| last.max(cost.time_s))
                .and_then(|(time_s, _)| {
                    choices
                        .iter_mut()
                        .for_each(|own| own.retain(|(_, cost)| cost.time_s <= time_s));
                    let devices = order.len() as f64;
                    cheapest(&choices, granules, |sum, cost| {
                        sum + devices + (cost.time_s / time_s).powi(2)
                    })
                }),
        };
        let Some((_, spans)) = spans else { return Ok(()) };
        let layout: Layout = order.iter().copied().zip(spans).collect();
        self.price_and_offer(&layout).map(drop)
    }

    /// The shares, each with its position in `order`, whose bounds are within `radius` of `bounds`,
    /// unless too many of them have no price yet.
    fn near(&self, order: &[usize], bounds: &[u64], radius: u64, limit_s: f64) -> Option<Layout> {
        let around = |at: usize| match at {
            _ if at == 0 || at == order.len() => bounds[at]..=bounds[at],
            _ => {
                bounds[at].saturating_sub(radius)..=(bounds[at] + radius).min(self.profile.granules)
            }
        };
        let (mut shares, mut unpriced) = (Vec::new(), HashSet::new());
        for (at, device) in order.iter().enumerate() {
            let spans = around(at).flat_map(|start| around(at + 1).map(move |stop| start..stop));
            for span in spans.filter(|span| !span.is_empty()) {
                if self.known(*device, &span).is_none() {
                    if self.guess(*device, &span).time_s > HOPELESS * limit_s {
                        continue;
                    }
                    unpriced.insert((self.kinds[*device], self.stand_in(&span)));
                    (unpriced.len() <= PRICES).then_some(())?;
                }
                shares.push((at, span));
            }
        }
        Some(shares)
    }
}

/// Whether the shares end together, and are so long that a few granules would change nothing.
fn is_settled(partition: &Partition) -> bool {
    let earliest_s = (1.0 - SETTLED) * partition.time_s();
    let is_long = |span: &Span| (span.end - span.start) as f64 * SETTLED >= 1.0;
    partition.0.len() > 1
        && partition.0.iter().all(|part| part.cost.time_s >= earliest_s && is_long(&part.span))
}

/// The least total of any way to cover the axis with one choice or none of each device, in turn.
fn cheapest(
    choices: &[Choices],
    granules: u64,
    add: impl Fn(f64, &Cost) -> f64,
) -> Option<(f64, Vec<Span>)> {
    // For each point of the axis that the devices so far can reach, the best way there.
    let mut ways = std::collections::BTreeMap::from([(0, (0.0, Vec::<Span>::new()))]);
    for own in choices {
        let before = ways.clone();
        ways.iter_mut().for_each(|(at, (_, spans))| spans.push(*at..*at));
        for (span, cost) in own {
            let Some((total, spans)) = before.get(&span.start) else { continue };
            let total = add(*total, cost);
            if ways.get(&span.end).is_none_or(|(known, _)| total < *known) {
                ways.insert(span.end, (total, [&spans[..], std::slice::from_ref(span)].concat()));
            }
        }
    }
    ways.remove(&granules)
}
