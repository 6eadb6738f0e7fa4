//! Who takes which stretch of an axis.
//!
//! The cost of a share comes from a model that is slow, and neither linear nor quite monotonic. So
//! shares are solved for on curves through the costs known so far (`curve`, `sweep`), the model
//! prices the solution, and the curves gain those points. With few devices, every partition near the
//! best one is then tried (`polish`), which on a short axis is every partition.

mod curve;
mod polish;
mod profile;
mod sweep;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use curve::Curve;
use profile::Profile;
use sweep::Sweep;

/// Up to so many devices, each share is priced by the model itself, wherever it lies.
pub(crate) const FEW_DEVICES: usize = 32;
/// Beyond that, uneven work has curves of its own for each of so many stretches of the devices.
const STRETCHES: usize = 4;
/// The most rounds of solving and pricing, and the most prices after which another one starts.
const ROUNDS: usize = 12;
const PRICES: usize = 160;
/// The same with many devices, where the rounds themselves take time.
const ROUNDS_OF_MANY: usize = 3;
/// With many devices, a plan is kept once the model confirms its time within this fraction.
const CONFIRMED: f64 = 2e-3;
/// A plan that turned out late or too large is tried again with this fraction to spare, then with
/// four times that, and so on.
const FIRST_MARGIN: f64 = 1e-5;

/// A stretch of the axis, in granules.
pub type Span = Range<u64>;

/// What is to be shared out.
pub trait Work {
    /// Why a share has no price.
    type Error;

    /// The length of the axis. It is at least 1.
    fn granules(&self) -> u64;
    /// The bytes of a share's arrays. This is quick.
    fn bytes(&self, span: Span) -> f64;
    /// A measure of its work, which is positive. This is quick too.
    fn weight(&self, span: Span) -> f64;
    /// Its cost on a kind of device. This is slow.
    fn cost(&self, kind: usize, span: Span) -> Result<Cost, Self::Error>;

    /// The costs of several, which may be found side by side.
    fn costs(&self, shares: &[(usize, Span)]) -> Result<Vec<Cost>, Self::Error> {
        shares.iter().map(|(kind, span)| self.cost(*kind, span.clone())).collect()
    }
}

/// What a share takes of one device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// Its time.
    pub time_s: f64,
    /// Its energy, if that is known.
    pub energy_j: Option<f64>,
    /// Its arrays and scratch.
    pub memory_bytes: f64,
    /// What the device has for them. It is infinite if that is not known.
    pub room_bytes: f64,
}

/// What to make least.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The time at which the last share ends.
    Time,
    /// The energy of all shares, of which none may take longer than this. Unknown energy is infinite.
    Energy {
        /// It may be infinite.
        deadline_s: f64,
    },
}

/// One device's share.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The device's position in the ensemble.
    pub device: usize,
    /// It is not empty.
    pub span: Span,
    /// What it takes.
    pub cost: Cost,
    /// Whether the cost lies between those of other shares, and the model has not seen this one.
    pub is_interpolated: bool,
}

/// Shares in the order of the axis. A device has one or none.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition(pub Vec<Part>);

/// Devices in the order of the axis, each with a stretch that may be empty.
type Layout = Vec<(usize, Span)>;

/// The search for one partition.
pub struct Planner<'a, W> {
    work: &'a W,
    /// The kind of each device. Kinds count from 0.
    kinds: &'a [usize],
    /// The position of each device's curve.
    groups: Vec<usize>,
    curves: Vec<Curve>,
    profile: Profile,
    prices: HashMap<(usize, Span), Cost>,
    goal: Goal,
    best: Option<(Partition, Vec<usize>)>,
}

impl Cost {
    /// Whether the device has the memory.
    pub fn fits(&self) -> bool {
        self.memory_bytes <= self.room_bytes
    }
}

impl Partition {
    /// When the last share ends.
    pub fn time_s(&self) -> f64 {
        self.0.iter().map(|part| part.cost.time_s).fold(0.0, f64::max)
    }

    /// The energy of all shares, if that of each is known.
    pub fn energy_j(&self) -> Option<f64> {
        self.0.iter().map(|part| part.cost.energy_j).sum()
    }

    /// Whether each share fits its device.
    pub fn fits(&self) -> bool {
        self.0.iter().all(|part| part.cost.fits())
    }
}

impl Goal {
    /// What is to be least, unless the partition is too large or late.
    pub fn score(self, partition: &Partition) -> Option<f64> {
        let score = match self {
            Goal::Time => Some(partition.time_s()),
            Goal::Energy { deadline_s } => (partition.time_s() <= deadline_s)
                .then(|| partition.energy_j().unwrap_or(f64::INFINITY)),
        };
        score.filter(|_| partition.fits())
    }
}

impl<'a, W: Work> Planner<'a, W> {
    /// Prices an even share on each kind of device. There is at least one device.
    pub fn new(work: &'a W, kinds: &'a [usize]) -> Result<Planner<'a, W>, W::Error> {
        let profile = Profile::new(work);
        let (devices, granules) = (kinds.len(), profile.granules);
        let mut known = HashMap::new();
        let group = |(device, kind): (usize, &usize)| {
            let stretch = match profile.is_uniform {
                true => 0,
                false if devices <= FEW_DEVICES => device,
                false => device * STRETCHES / devices,
            };
            let next = known.len();
            *known.entry((*kind, stretch)).or_insert(next)
        };
        let groups: Vec<usize> = kinds.iter().enumerate().map(group).collect();
        let (curves, prices) = (vec![Curve::default(); known.len()], HashMap::new());
        let mut planner =
            Planner { work, kinds, groups, curves, profile, prices, goal: Goal::Time, best: None };
        let (count, mut seen) = (granules.div_ceil(devices as u64), HashSet::new());
        let even = |device: usize| {
            let start = match planner.profile.is_uniform || devices <= FEW_DEVICES {
                true => (granules - count) / 2,
                false => planner.profile.quantile(device as f64 / devices as f64),
            };
            (device, start.min(granules - count)..granules.min(start + count))
        };
        let firsts = (0..devices).rev().filter(|device| seen.insert(planner.groups[*device]));
        planner.learn(&firsts.map(even).collect::<Layout>()).map(|()| planner)
    }

    /// The best partition so far that fits and is on time.
    pub fn best(&self) -> Option<&Partition> {
        self.best.as_ref().map(|(partition, _)| partition)
    }

    /// Turns to another goal. The best partition so far stays, if it meets that.
    pub fn aim(&mut self, goal: Goal) {
        self.goal = goal;
        self.best.take_if(|(partition, _)| goal.score(partition).is_none());
    }

    /// A first partition, good enough to compare one axis with another.
    pub fn sketch(&mut self) -> Result<(), W::Error> {
        self.improve(if self.kinds.len() <= FEW_DEVICES { 2 } else { 1 })
    }

    /// The best partition on the curves, or on a short axis, of all.
    pub fn refine(&mut self) -> Result<(), W::Error> {
        self.settle(false)
    }

    /// The best partition that can be found.
    pub fn finish(&mut self) -> Result<(), W::Error> {
        self.settle(true)
    }

    fn settle(&mut self, is_thorough: bool) -> Result<(), W::Error> {
        if self.kinds.len() > FEW_DEVICES {
            return self.improve(ROUNDS_OF_MANY);
        }
        self.improve(ROUNDS)?;
        self.polish(is_thorough)
    }

    /// So many rounds, and more while nothing fits.
    fn improve(&mut self, rounds: usize) -> Result<(), W::Error> {
        let (mut margin, before) = (0.0, self.prices.len());
        for round in 0..ROUNDS {
            let is_enough = round >= rounds || self.prices.len() > before + PRICES;
            if is_enough && self.best.is_some() {
                break;
            }
            let solve = |margin| Sweep::new(self, margin).solve(self.goal);
            let (layout, known) = (solve(margin).or_else(|_| solve(0.0)), self.points());
            let (Ok(spans) | Err(spans)) = &layout;
            let guesses = spans.iter().filter(|(_, span)| !span.is_empty());
            let guess_s =
                guesses.map(|(device, span)| self.guess(*device, span).time_s).fold(0.0, f64::max);
            let partition = self.price(spans)?;
            let is_sound = self.goal.score(&partition).is_some();
            let is_confirmed = self.kinds.len() > FEW_DEVICES
                && (partition.time_s() / guess_s - 1.0).abs() < CONFIRMED;
            if layout.is_ok() {
                self.offer(partition, spans);
            }
            if layout.is_ok() && !is_sound {
                margin = f64::max(FIRST_MARGIN, 4.0 * margin);
            } else if self.points() == known || (is_confirmed && layout.is_ok()) {
                break;
            }
        }
        Ok(())
    }

    fn points(&self) -> usize {
        self.curves.iter().map(Curve::len).sum()
    }

    /// Keeps `partition` if it is the best so far. Among equals, fewer devices are better.
    fn offer(&mut self, partition: Partition, layout: &Layout) {
        let rank = |partition: &Partition| Some((self.goal.score(partition)?, partition.0.len()));
        let best = self.best().and_then(rank);
        if rank(&partition).is_some_and(|rank| best.is_none_or(|best| rank <= best)) {
            self.best = Some((partition, layout.iter().map(|(device, _)| *device).collect()));
        }
    }

    /// The partition in which all devices have the same count, as near as can be.
    pub fn equal(&mut self) -> Result<Partition, W::Error> {
        let (granules, devices) = (u128::from(self.work.granules()), self.kinds.len());
        let bound = |at: usize| (granules * at as u128).div_ceil(devices as u128) as u64;
        let layout =
            (0..devices).map(|device| (device, bound(device)..bound(device + 1))).collect();
        self.price_and_offer(&layout)
    }

    /// All of the work on the fastest device that it fits, if there is one.
    pub fn single(&mut self) -> Result<Option<Part>, W::Error> {
        let (mut fastest, mut seen) = (None::<Part>, Vec::new());
        let (granules, kinds) = (self.work.granules(), self.kinds);
        for (device, kind) in kinds.iter().enumerate() {
            let room_bytes = self.curves[self.groups[device]].room_bytes;
            if seen.contains(kind) || self.profile.bytes(&(0..granules)) > room_bytes {
                continue;
            }
            seen.push(*kind);
            let bound = |at: usize| if at <= device { 0 } else { granules };
            let layout = (0..kinds.len()).map(|at| (at, bound(at)..bound(at + 1))).collect();
            let part = self.price_and_offer(&layout)?.0.remove(0);
            let is_faster = fastest.as_ref().is_none_or(|best| part.cost.time_s < best.cost.time_s);
            if part.cost.fits() && is_faster {
                fastest = Some(part);
            }
        }
        Ok(fastest)
    }

    fn price_and_offer(&mut self, layout: &Layout) -> Result<Partition, W::Error> {
        let partition = self.price(layout)?;
        self.offer(partition.clone(), layout);
        Ok(partition)
    }

    /// The share that is priced in place of `span`. Where the work is even, inner shares of one
    /// length cost the same.
    fn stand_in(&self, span: &Span) -> Span {
        let is_inner = span.start > 0 && span.end < self.profile.granules;
        if self.profile.is_uniform && is_inner {
            1..1 + span.end - span.start
        } else {
            span.clone()
        }
    }

    fn known(&self, device: usize, span: &Span) -> Option<Cost> {
        self.prices.get(&(self.kinds[device], self.stand_in(span))).copied()
    }

    fn guess(&self, device: usize, span: &Span) -> Cost {
        self.curves[self.groups[device]].cost(self.profile.weight(span), self.profile.bytes(span))
    }

    /// Prices some devices' shares, and adds the prices to their curves.
    fn learn(&mut self, shares: &[(usize, Span)]) -> Result<(), W::Error> {
        let keys = shares.iter().map(|(device, span)| (self.kinds[*device], self.stand_in(span)));
        let (keys, mut seen) = (keys.collect::<Vec<_>>(), HashSet::new());
        let new = keys.iter().filter(|key| !self.prices.contains_key(key) && seen.insert(*key));
        let new: Vec<_> = new.cloned().collect();
        let costs = self.work.costs(&new)?;
        self.prices.extend(new.into_iter().zip(costs));
        for ((device, _), key) in shares.iter().zip(&keys) {
            let (weight, bytes) = (self.profile.weight(&key.1), self.profile.bytes(&key.1));
            self.curves[self.groups[*device]].add(weight, bytes, self.prices[key]);
        }
        Ok(())
    }

    /// Prices all shares, or where they are many and all differ, the shortest one of each curve. That
    /// has the heaviest granules and the fewest, and so is the slowest for its weight.
    fn price(&mut self, layout: &Layout) -> Result<Partition, W::Error> {
        let used: Layout = layout.iter().filter(|(_, span)| !span.is_empty()).cloned().collect();
        let mut by_group = vec![Vec::new(); self.curves.len()];
        used.iter().for_each(|share| by_group[self.groups[share.0]].push(share));
        for shares in &mut by_group {
            shares.dedup_by_key(|(_, span)| self.stand_in(span));
            if !self.profile.is_uniform {
                // The axis's last share has only what was left over.
                shares.sort_by_key(|(_, span)| {
                    (span.end == self.profile.granules, span.end - span.start)
                });
                shares.truncate(1);
            }
        }
        self.learn(&by_group.into_iter().flatten().cloned().collect::<Layout>())?;
        let part = |(device, span): (usize, Span)| {
            let known = self.known(device, &span);
            let cost = known.unwrap_or_else(|| self.guess(device, &span));
            Part { device, span, cost, is_interpolated: known.is_none() }
        };
        Ok(Partition(used.into_iter().map(part).collect()))
    }
}

/// Fills the devices in turn, each with as much as has arrays of at most the bytes that `rooms` has
/// for its kind. If that covers the axis, it gives each device's stretch. It prices nothing.
pub fn fill(work: &impl Work, kinds: &[usize], rooms: &[f64]) -> Option<Vec<Span>> {
    let profile = Profile::of_bytes(work);
    let (mut start, mut counts) = (0, vec![1; rooms.len()]);
    let mut take = |kind: &usize| {
        let fits = |count| profile.bytes(&(start..start + count)) <= rooms[*kind];
        counts[*kind] = sweep::greatest(counts[*kind], profile.granules - start, fits);
        start += counts[*kind];
        start - counts[*kind]..start
    };
    let spans = kinds.iter().map(&mut take).collect();
    (start == profile.granules).then_some(spans)
}
