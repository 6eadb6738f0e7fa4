//! Which axis is cut, in what granules, and the best partition of it.

use rhocast_algebra::share::{self, Cut};
use rhocast_core::{Error, Numerics, Result, text};

use crate::devices::Kind;
use crate::job::{Job, Pricing, side_by_side};
use crate::partition::{FEW_DEVICES, Goal, Part, Partition, Planner};
use crate::request::Split;

/// A device's share has about this many granules or more, which bounds the imbalance.
const GRANULES_PER_DEVICE: i64 = 256;
/// No tile or block is longer than this, so longer granules would gain nothing.
const LONGEST_GRANULE: i64 = 1024;
/// Steps of a contiguous axis that fill a cache line, and the fewest lines for a device at which
/// shares keep to whole ones.
const LINE_STEPS: i64 = 16;
const FEWEST_LINES: i64 = 16;
/// How much better than the outermost axis another must be: an inner one, whose slices lie
/// scattered; a fold's, which needs a join; and one that gives up exact numerics.
const HANDICAP_INNER: f64 = 1.02;
const HANDICAP_FOLD: f64 = 1.05;
const HANDICAP_INEXACT: f64 = 1.10;
/// A second axis is refined too if its sketch is within this factor of the best.
const CONTENDER: f64 = 1.10;

/// A cut that may be used.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its position among the kernel's cuts. The whole kernel has none.
    pub position: Option<usize>,
    pub cut: Cut,
    /// The least granule that it may have.
    pub granule: i64,
}

/// The best partition, and what it is compared with.
pub struct Chosen {
    /// With the granule that was used.
    pub candidate: Candidate,
    pub partition: Partition,
    pub equal: Partition,
    pub single: Option<Part>,
}

/// The cuts that the axis and the numerics allow. There is at least one.
pub fn candidates(job: &Job, split: &Split) -> Result<Vec<Candidate>> {
    let candidate = |(position, cut): (usize, Cut)| Candidate {
        position: Some(position),
        granule: split.granule.unwrap_or(cut.granule),
        cut,
    };
    let all: Vec<Candidate> = Cut::all(job.dnf()).into_iter().enumerate().map(candidate).collect();
    let is_allowed =
        |one: &Candidate| one.cut.keeps_bits() || job.options.numerics != Some(Numerics::Exact);
    let Some(axis) = split.axis.as_deref().map(str::trim) else {
        let mut usable: Vec<_> =
            all.iter().filter(|one| one.cut.is_light && is_allowed(one)).cloned().collect();
        // What should not be cut has one granule.
        let whole = Candidate { position: None, cut: Cut::whole(job.dnf()), granule: 1 };
        let first =
            all.first().map_or(whole, |one| Candidate { granule: one.cut.extent, ..one.clone() });
        usable.extend(usable.is_empty().then_some(first));
        return Ok(usable);
    };
    let mut named: Vec<_> = all.iter().filter(|one| one.cut.name == axis).cloned().collect();
    if named.is_empty() {
        named = all
            .iter()
            .filter(|one| sizes_along(job, &one.cut).iter().any(|size| size == axis))
            .cloned()
            .collect();
    }
    if named.is_empty() {
        return Err(no_such_axis(job, axis, &all));
    }
    named.retain(is_allowed);
    if named.is_empty() {
        let message = format!(
            "a split along `{axis}` rounds differently from a single run, and so is not exact"
        );
        return Err(Error::input(message).hint("leave the numerics out, or split another axis"));
    }
    Ok(named)
}

/// The sizes in the dimensions that a cut runs along.
pub fn sizes_along(job: &Job, cut: &Cut) -> Vec<String> {
    let signature = job.kernel.0.signature();
    let declared = || signature.results.iter().chain(&signature.inputs);
    let mut sizes = Vec::new();
    // Behind a halo or under a triangle, only one end may show it.
    for range in [0..1, cut.extent - 1..cut.extent] {
        let share = cut.share(job.dnf(), range);
        for array in &share.dnf.arrays {
            let whole = job.dnf().arrays.iter().find(|whole| whole.name == array.name);
            let parameter = declared().find(|parameter| parameter.name == array.name);
            let Some((whole, parameter)) = whole.zip(parameter) else { continue };
            let dimensions = parameter.dimensions.iter().zip(array.shape.iter().zip(&whole.shape));
            for (written, _) in dimensions.filter(|(_, (own, all))| *own * 2 <= **all) {
                let words = written.split(|c: char| !c.is_alphanumeric() && c != '_');
                sizes.extend(
                    words
                        .filter(|word| job.kernel.sizes().any(|size| size == *word))
                        .map(String::from),
                );
            }
        }
    }
    sizes
}

/// Why a program has no cut, if it has none.
pub fn obstacle(job: &Job) -> Option<String> {
    share::obstacle(job.dnf()).map(|why| format!("{} cannot be split: {why}", job.kernel.name()))
}

fn no_such_axis(job: &Job, axis: &str, all: &[Candidate]) -> Error {
    let described =
        all.iter().map(|one| format!("{} ({})", one.cut.name, text::grouped(one.cut.extent)));
    let name = job.kernel.name();
    let error = Error::input(format!(
        "{name} has no axis `{axis}` that can be split without communication"
    ));
    if let Some(obstacle) = obstacle(job) {
        return error.hint(obstacle);
    }
    error.hint(format!(
        "at these sizes, those that can, with their lengths, are {}",
        text::list(described)
    ))
}

/// The granule for so many devices: the least one, doubled while each device still has many.
fn coarse(candidate: &Candidate, devices: usize) -> i64 {
    let (mut granule, each) = (candidate.granule, candidate.cut.extent / devices as i64);
    let is_short_of_a_line = |granule| candidate.cut.is_contiguous && granule <= LINE_STEPS;
    while granule <= LONGEST_GRANULE / 2
        && each / (2 * granule)
            >= if is_short_of_a_line(2 * granule) { FEWEST_LINES } else { GRANULES_PER_DEVICE }
    {
        granule *= 2;
    }
    granule
}

/// The best partition that fits, if there is one. It is the fastest if none meets the deadline.
pub fn choose(
    job: &Job,
    split: &Split,
    kinds: &[Kind],
    devices: &[usize],
) -> Result<Option<Chosen>> {
    let finest = candidates(job, split)?;
    let widen = |one: &Candidate| Candidate {
        granule: split.granule.map_or_else(|| coarse(one, devices.len()), |_| one.granule),
        ..one.clone()
    };
    let coarser: Vec<Candidate> = finest.iter().map(widen).collect();
    let chosen = among(job, &coarser, split.goal(), kinds, devices)?;
    // Memory that is nearly full may be filled only by finer granules.
    match chosen.is_none() && coarser.iter().zip(&finest).any(|(a, b)| a.granule != b.granule) {
        true => among(job, &finest, split.goal(), kinds, devices),
        false => Ok(chosen),
    }
}

fn among(
    job: &Job,
    candidates: &[Candidate],
    goal: Goal,
    kinds: &[Kind],
    devices: &[usize],
) -> Result<Option<Chosen>> {
    let pricings: Vec<Pricing> = (candidates.iter())
        .map(|one| Pricing {
            job,
            cut: &one.cut,
            kinds,
            range: 0..one.cut.extent,
            granule: one.granule,
        })
        .collect();
    let handicap = |at: usize| match &candidates[at].cut {
        cut if !cut.keeps_bits() && job.numerics == Numerics::Exact => HANDICAP_INEXACT,
        cut if cut.is_fold() => HANDICAP_FOLD,
        _ if at > 0 => HANDICAP_INNER,
        _ => 1.0,
    };
    let score = |goal: Goal, (at, planner): &(usize, Planner<Pricing>)| {
        planner
            .best()
            .and_then(|best| goal.score(best))
            .map_or(f64::INFINITY, |score| score * handicap(*at))
    };
    let sort = |goal, planners: &mut Vec<_>| {
        planners.sort_by(|a, b| score(goal, a).total_cmp(&score(goal, b)))
    };

    let sketches = side_by_side(&pricings, |pricing| {
        let mut planner = Planner::new(pricing, devices)?;
        planner.sketch().map(|()| planner)
    });
    let mut planners: Vec<_> = sketches?.into_iter().enumerate().collect();
    planners.retain(|(_, planner)| planner.best().is_some());
    sort(Goal::Time, &mut planners);
    let Some(lead) = planners.first().map(|first| score(Goal::Time, first)) else {
        return Ok(None);
    };
    let is_close = planners.get(1).is_some_and(|next| score(Goal::Time, next) <= CONTENDER * lead);
    // With many devices, a sketch is near enough to the plan to decide alone.
    if is_close && devices.len() <= FEW_DEVICES {
        planners[..2].iter_mut().try_for_each(|(_, planner)| planner.refine())?;
        sort(Goal::Time, &mut planners);
    }
    planners[0].1.finish()?;

    if let Goal::Energy { deadline_s } = goal {
        let is_on_time = |(_, planner): &(_, Planner<_>)| {
            planner.best().is_some_and(|best| best.time_s() <= deadline_s)
        };
        if planners.iter().any(is_on_time) {
            planners.retain(is_on_time);
            for (_, planner) in &mut planners {
                planner.aim(goal);
                planner.sketch()?;
            }
            sort(goal, &mut planners);
            planners[0].1.finish()?;
        }
    }
    let (at, mut planner) = planners.swap_remove(0);
    let (equal, single) = (planner.equal()?, planner.single()?);
    let chosen = |partition: &Partition| Chosen {
        candidate: candidates[at].clone(),
        partition: partition.clone(),
        equal,
        single,
    };
    Ok(planner.best().map(chosen))
}
