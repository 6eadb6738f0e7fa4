//! Shares that go elsewhere: packed for another site, or planned anew when their device is lost.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rhocast_algebra::share::Cut;
use rhocast_core::files::{Content, Destination, Named};
use rhocast_core::{Error, ErrorKind, Options, Result};

use super::finished::check_room;
use super::scripts::{Bound, Scripts, write_with_scripts};
use super::slices::{arguments, extents};
use super::{Plan, destination};
use crate::Ensemble;
use crate::devices::Kind;
use crate::format::plan as file;
use crate::job::{Job, Pricing};
use crate::partition::{Planner, Work};

/// A lost stretch that the other devices cannot hold at once is halved at most so many times.
const HALVINGS: u32 = 6;

/// The devices that are left, with their kinds.
struct Survivors {
    numbers: Vec<usize>,
    kinds: Vec<Kind>,
    kind_of: Vec<usize>,
}

impl Plan {
    /// Copies a saved plan into `folder`, with scripts for these shares and only the slices of input
    /// that they read. It gives the path of the copy, which names no folder of this site.
    pub fn pack(&self, shares: &[usize], folder: impl AsRef<Path>) -> Result<PathBuf> {
        Ok(self.pack_counted(shares, folder.as_ref())?.0)
    }

    /// The same, with the scripts and the bytes of the slices.
    #[doc(hidden)]
    pub fn pack_counted(
        &self,
        shares: &[usize],
        folder: &Path,
    ) -> Result<(PathBuf, Vec<Scripts>, usize)> {
        let (planned, wanted) = (self.chosen(shares)?, HashSet::<_>::from_iter(shares));
        let ((job, cut), path) =
            (self.job()?, folder.join(self.path()?.file_name().unwrap_or_default()));
        let copy = destination(&path, Content::Plan)?;
        if Destination::check(self.path()?, Content::Plan).is_ok_and(|own| own.is_same(&copy)) {
            return Err(Error::input(format!(
                "the plan is in {} already; pack it into another folder",
                folder.display()
            )));
        }
        check_room(&self.file, &copy)?;
        let (mut written, mut bytes) = (HashSet::new(), 0);
        for planned in planned {
            let share = job.share(&cut, planned.start..planned.start + planned.count);
            for (name, region, dtype) in arguments(&share) {
                let Some(hash) = planned.slices.get(name).filter(|hash| written.insert(*hash))
                else {
                    continue;
                };
                let (place, format) = self.packed(&path, name, hash);
                let slice = self.slice(&job, name, region, Some(hash))?;
                let file = destination(&place, Content::Arrays(format))?;
                let stage = |data: &[u8]| {
                    let array = Named { name, dtype, shape: &extents(region), data };
                    format.stage(&[array], &file)
                };
                slice.read(stage)??.commit()?;
                bytes += slice.bytes().len();
            }
        }
        let scripts =
            write_with_scripts(&self.file.without_paths(), &copy, Bound::Elsewhere, |share| {
                wanted.contains(&share.number)
            })?;
        Ok((path, scripts, bytes))
    }

    /// Gives up the devices of the shares `lost`, and plans what they have not finished over the
    /// other devices and those of `spare`. All other shares stay as they are, done or not.
    ///
    /// It rewrites the plan's file and its scripts, and gives the numbers of the new shares.
    pub fn replan(&mut self, lost: &[usize], spare: &Ensemble) -> Result<Vec<usize>> {
        Ok(self.replan_with_scripts(lost, spare, None)?.0)
    }

    /// The same, with the threads of the spare devices.
    #[doc(hidden)]
    pub fn replan_with_scripts(
        &mut self,
        lost: &[usize],
        spare: &Ensemble,
        threads: Option<usize>,
    ) -> Result<(Vec<usize>, Vec<Scripts>)> {
        let ((job, cut), path) = (self.job()?, self.path()?.to_owned());
        let (destination, mut plan) =
            (Destination::check(&path, Content::Plan)?, self.file.clone());
        plan.lost.extend(self.chosen(lost)?.iter().map(|share| share.device));
        plan.lost.sort_unstable();
        plan.lost.dedup();
        let is_lost = |device: usize| plan.lost.binary_search(&device).is_ok();
        let mut ensemble = Ensemble::of(&plan)?;
        ensemble.extend(spare, threads);
        let (kinds, kind_of) = ensemble.kinds(&job.options, |device| !is_lost(device))?;
        let numbers = (0..ensemble.devices()).filter(|device| !is_lost(*device)).collect();
        let survivors = Survivors { numbers, kinds, kind_of };

        let (mut shares, mut done, mut open) = (Vec::new(), Vec::new(), Vec::<Range<i64>>::new());
        for share in &self.file.shares {
            let (is_done, range) =
                (self.result(share)?.is_ok(), share.start..share.start + share.count);
            done.extend(is_done.then_some(share.number));
            match open.last_mut() {
                _ if is_done || !is_lost(share.device) => shares.push(share.clone()),
                Some(last) if last.end == range.start => last.end = range.end,
                _ => open.push(range),
            }
        }
        let first = self.numbers().last().map_or(0, |last| last + 1);
        let (granule, mut new) =
            (plan.problem.axis.as_ref().map_or(1, |axis| axis.granule), Vec::new());
        for range in open {
            survivors.take(&job, &cut, (range, granule), HALVINGS, &mut new)?;
        }
        new.iter_mut().zip(first..).for_each(|(share, number)| share.number = number);
        if let Some(share) = new.first() {
            plan.problem.numerics =
                job.numerics_of(&cut, &(share.start..share.start + share.count)).name().into();
        }
        let numbers = new.iter().map(|share| share.number).collect();
        shares.extend(new);
        shares.sort_by_key(|share| share.start);
        plan.shares = shares;
        ensemble.record(&Options::new(), &mut plan);

        let before = std::mem::replace(&mut self.file, plan);
        done.sort_unstable();
        let is_left = |share: &file::Share| done.binary_search(&share.number).is_err();
        let written = self
            .record_slices(first)
            .and_then(|()| write_with_scripts(&self.file, &destination, Bound::Here, is_left));
        let scripts = written.inspect_err(|_| self.file = before)?;
        self.rivals = Default::default();
        Ok((numbers, scripts))
    }
}

impl Survivors {
    /// Adds shares that cover `range`.
    fn take(
        &self,
        job: &Job,
        cut: &Cut,
        (range, granule): (Range<i64>, i64),
        halvings: u32,
        shares: &mut Vec<file::Share>,
    ) -> Result<()> {
        if self.numbers.is_empty() {
            return Err(
                Error::new(ErrorKind::Check, "no device is left").hint("add some with --on")
            );
        }
        let pricing = Pricing { job, cut, kinds: &self.kinds, range: range.clone(), granule };
        let mut planner = Planner::new(&pricing, &self.kind_of)?;
        planner.finish()?;
        if let Some(best) = planner.best() {
            shares.extend(
                best.0.iter().map(|part| pricing.planned(0, self.numbers[part.device], part)),
            );
            return Ok(());
        }
        if halvings == 0 || pricing.granules() == 1 {
            let message = "the lost shares do not fit in the memory of the devices that are left";
            return Err(Error::new(ErrorKind::Memory, message).hint("add some with --on"));
        }
        let middle = pricing.steps(&(0..pricing.granules() / 2)).end;
        let halves = [range.start..middle, middle..range.end];
        halves
            .into_iter()
            .try_for_each(|half| self.take(job, cut, (half, granule), halvings - 1, shares))
    }
}
