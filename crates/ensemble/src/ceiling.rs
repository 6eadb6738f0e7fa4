//! The largest problem that an ensemble can hold.
//!
//! Sizes are searched by the bytes of the shares' arrays, which need no derivation. The scratch of
//! the fullest shares then corrects how much of each device its arrays may take.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rhocast_algebra::SizeSource;
use rhocast_core::derivation::ceiling::search;
use rhocast_core::{Error, ErrorKind, Kernel, Options, Result, text};

use crate::choose::{Candidate, candidates, choose, sizes_along};
use crate::devices::Kind;
use crate::job::{Job, Pricing};
use crate::partition::{Span, Work, fill};
use crate::request::Split;

/// The most times that scratch corrects the search.
const CORRECTIONS: usize = 8;
/// A size that the planner cannot place is lowered by this fraction, then by four times that, and so on.
const FIRST_RETREAT: f64 = 1e-6;

/// The kinds of device, and the kind of each device.
type Devices<'a> = (&'a [Kind], &'a [usize]);

pub fn largest(
    kernel: &Kernel,
    name: &str,
    options: &Options,
    split: &Split,
    (kinds, devices): Devices,
) -> Result<Option<i64>> {
    kernel.check_size(name)?;
    let capacities = kinds.iter().map(|kind| Some(kind.machine.0.usable_memory()? as f64));
    let Some(capacities) = capacities.collect::<Option<Vec<f64>>>() else { return Ok(None) };
    let split = &split.for_time();
    let job = |n: i64| Job::new(kernel, &options.clone().resized(name, n));
    // What each kind has for arrays, under each cut.
    let rooms = RefCell::new(BTreeMap::<(String, bool), Vec<f64>>::new());
    let key = |one: &Candidate| (one.cut.name.clone(), one.cut.is_fold());
    let place = |job: &Job| -> Result<Option<(Candidate, Vec<Span>)>> {
        Ok(candidates(job, split)?.into_iter().find_map(|one| {
            let spans = fill(
                &pricing(job, &one, kinds),
                devices,
                rooms.borrow().get(&key(&one)).unwrap_or(&capacities),
            );
            spans.map(|spans| (one, spans))
        }))
    };

    let mut n = 0;
    for _ in 0..CORRECTIONS {
        let last = std::mem::replace(&mut n, search(|n| Ok(place(&job(n)?)?.is_some()))?);
        let job = job(n).ok().filter(|_| n > 0);
        let Some((job, (one, spans))) =
            job.and_then(|job| place(&job).ok()?.map(|placed| (job, placed)))
        else {
            break;
        };
        let (pricing, mut rooms) = (pricing(&job, &one, kinds), rooms.borrow_mut());
        let is_known = rooms.contains_key(&key(&one));
        if n == last && is_known {
            break;
        }
        for (kind, room) in
            rooms.entry(key(&one)).or_insert_with(|| capacities.clone()).iter_mut().enumerate()
        {
            let own =
                spans.iter().zip(devices).filter(|(span, own)| **own == kind && !span.is_empty());
            let Some((span, _)) = own.max_by_key(|(span, _)| span.end - span.start) else {
                continue;
            };
            let derivation = pricing.derive(kind, span)?;
            let usable = derivation.usable_memory().map_or(*room, |bytes| bytes as f64);
            *room = usable * pricing.bytes(span.clone())
                / (derivation.form().memory_bytes() as f64).max(1.0);
        }
    }

    let (top, mut retreat) = (n, FIRST_RETREAT);
    while n > 0 {
        match job(n).and_then(|job| choose(&job, split, kinds, devices)) {
            Ok(Some(_)) => break,
            Ok(None) => {
                (n, retreat) = ((n - 1).min((top as f64 * (1.0 - retreat)) as i64), 4.0 * retreat)
            }
            // The kernel refuses this value, as it does one that must be a multiple.
            Err(_) => n = search(|below| job(below).map(|_| below < n))?,
        }
    }
    Ok(Some(n.max(0)))
}

fn pricing<'a>(job: &'a Job, one: &'a Candidate, kinds: &'a [Kind]) -> Pricing<'a> {
    Pricing { job, cut: &one.cut, kinds, range: 0..one.cut.extent, granule: one.granule }
}

/// The error for a job that fits nowhere, with the largest size that would.
pub fn misfit(job: &Job, split: &Split, kinds: &[Kind], devices: &[usize]) -> Error {
    let needed = text::bytes(rhocast_algebra::share::visible_bytes(job.dnf()) as f64);
    let room =
        devices.iter().map(|kind| kinds[*kind].machine.0.usable_memory().map(|bytes| bytes as f64));
    let room = room
        .sum::<Option<f64>>()
        .map(|bytes| format!(", and all devices together have {}", text::bytes(bytes)));
    let message = format!(
        "this problem does not fit in the ensemble's memory: its arrays take {needed}{}",
        room.unwrap_or_default()
    );

    // The inputs' shapes would hold the sizes fast, so their values stand in for them.
    let mut options = job.options.clone();
    let inputs = std::mem::take(&mut options.bindings.inputs);
    if job.kernel.0.is_einsum() {
        options.bindings.dtype = options.bindings.dtype.or(inputs.first().map(|input| input.dtype));
    }
    let mut sizes: Vec<_> = job.instance.sizes.iter().collect();
    for size in sizes.iter().filter(|size| matches!(size.source, SizeSource::Input(_))) {
        options = options.resized(&size.name, size.value);
    }
    let cuts = candidates(job, split).unwrap_or_default();
    let along: Vec<String> = cuts.iter().flat_map(|one| sizes_along(job, &one.cut)).collect();
    sizes.sort_by_key(|size| {
        std::cmp::Reverse((
            size.source != SizeSource::Default,
            size.value,
            along.contains(&size.name),
        ))
    });
    let largest = sizes.iter().find_map(|size| {
        let ceiling =
            largest(&job.kernel, &size.name, &options, split, (kinds, devices)).ok()??;
        (1..size.value)
            .contains(&ceiling)
            .then(|| format!("the largest that fits is {}={ceiling}", size.name))
    });
    let largest = largest.unwrap_or("no one size can be lowered enough to make it fit".into());
    Error::new(ErrorKind::Memory, message).hint(largest)
}
