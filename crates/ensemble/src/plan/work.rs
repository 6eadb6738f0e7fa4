//! One share, run and written.

use std::borrow::Cow;
use std::path::PathBuf;

use rhocast_algebra::share::{self as algebra, whole};
use rhocast_core::backend::UNPROVED;
use rhocast_core::files::Content;
use rhocast_core::run::Call;
use rhocast_core::{Device, Result};
use rhocast_measure::Protocol;

use super::finished::Lack;
use super::slices::{arguments, for_each_run};
use super::{Plan, Share, adapt, destination, energy};
use crate::Ensemble;
use crate::devices::Settings;
use crate::format::result::{Metered, Record};

/// A share whose first call is shorter than this is called again, to be timed warm. On a GPU, the
/// first call says little, since it has the copies in it.
const REPEATED_S: f64 = 0.25;
const REPEATED_WITH_COPIES_S: f64 = 5.0;
/// A worker is there for its result, and spends about a tenth of a second on timing.
const BRIEF: Protocol = Protocol { warm_up_s: 0.02, window_s: 0.01, windows: 9, patience_s: 2.0 };
const EMULATED: &str = "it ran under an emulator, whose time says nothing of any machine";
pub(super) const AT_FAULT: &str = "the fault is rhocast's, or the compiler's; no file was written";

/// A share that has been run, with what was measured. What is not known is `None`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Worked {
    /// What was planned.
    pub share: Share,
    /// The file of its result.
    pub file: PathBuf,
    /// Whether that was there already, so that nothing was written now.
    pub was_done: bool,
    /// What it ran on, in words.
    pub ran_on: String,
    /// The time of one call.
    pub time_s: Option<f64>,
    /// Whether that is the median of warm calls. A long share is called once.
    pub is_warm: bool,
    /// The energy of one call, with that of any worker that ran beside it on the same sensor.
    pub energy_j: Option<f64>,
    /// `Some(true)` if its result was found right, by a check that could have failed.
    pub verified: Option<bool>,
    /// How the machine differed from the planned one, and reasons to doubt the time.
    pub warnings: Vec<String>,
    pub(super) metered: Option<Metered>,
}

impl Plan {
    /// Runs one share of a saved plan, checks it, and writes its result beside the plan. It does
    /// nothing if that result is there, and replaces only a file that is damaged.
    ///
    /// With no `device`, it runs on the one that the ensemble file names, or else on the processor.
    pub fn work(&self, number: usize, device: Option<Device>) -> Result<Worked> {
        let (planned, path) = (self.chosen(&[number])?[0], self.result_path(number)?);
        let member = self.member(planned.device);
        let described = self.describe(planned, member);
        let replaced = match self.result_or_room(planned)? {
            Ok((record, _)) => return Ok(Worked::of(described, path, record, true)),
            Err(Lack::Missing) => None,
            Err(lack) => Some(format!("{} {lack}, so it was replaced", path.display())),
        };
        let ((job, cut), ensemble) = (self.job()?, Ensemble::of(&self.file)?);
        let device = device.or(member.device().transpose()?).unwrap_or_default();
        device.backend().about(1)?;
        let (destination, kind) =
            (destination(&path, Content::Share)?, ensemble.kind(member, &job.options)?);
        let share = job.share(&cut, planned.start..planned.start + planned.count);
        let (compiled, mut warnings) =
            adapt::compile(&job, &share.dnf, kind, ensemble.api(member), device)?;
        let about = device.backend().about(compiled.derivation().threads())?.notes;
        warnings.extend(compiled.warning().map(String::from));
        let mut call = Call::new(&compiled, self.file.problem.seed, |_, array| {
            let own = arguments(&share).find(|(name, ..)| *name == array.name);
            own.map(|(name, region, _)| self.slice(&job, name, region, planned.slices.get(name)))
                .transpose()
        })?;
        let start_s = energy::now_s();
        let (once_s, watts) = first_call(&mut call)?;
        let verified = call.verify()?;
        verified.require(&format!(" in share {number}")).map_err(|wrong| wrong.hint(AT_FAULT))?;

        warnings.extend(verified.warnings);
        let (plan, start, count, ran_on) =
            (self.file.id.clone(), planned.start, planned.count, about.ran_on);
        let mut record = Record {
            plan,
            start,
            count,
            ran_on,
            verified: verified.ok,
            warnings,
            ..Record::default()
        };
        let is_short = once_s < call.transfers().map_or(REPEATED_S, |_| REPEATED_WITH_COPIES_S);
        let (names, arrays): (Vec<_>, Vec<_>) = delivered(&share, call.contents()).unzip();
        record.arrays =
            names.into_iter().zip(&arrays).map(|(name, data)| (name, data.len() as u64)).collect();
        let write = |record: &mut Record, arrays: &[Cow<[u8]>]| {
            record.metered = about.sensor.as_ref().and_then(|part| energy::metered(part, start_s));
            let arrays: Vec<&[u8]> = arrays.iter().map(AsRef::as_ref).collect();
            let (before, after) = record.frame(&arrays);
            let parts = [&[&before[..]], &arrays[..], &[&after[..]]].concat();
            self.keep_result(planned, &destination, &parts)
        };
        let rival = if !call.can_be_timed() || about.artifact.is_some() {
            record.warnings.push(if call.can_be_timed() { EMULATED } else { UNPROVED }.into());
            write(&mut record, &arrays)?
        } else if is_short {
            // More calls would update an `inout` again.
            let arrays: Vec<Cow<[u8]>> =
                arrays.into_iter().map(|data| data.into_owned().into()).collect();
            let (timing, draw) = call.time(BRIEF)?;
            (record.time_s, record.is_warm) = (Some(timing.time_s), true);
            record.energy_j =
                draw.ok().and_then(|read| read.whole_power_w()).map(|watts| watts * timing.time_s);
            write(&mut record, &arrays)?
        } else {
            (record.time_s, record.energy_j) = (Some(once_s), watts.map(|watts| watts * once_s));
            write(&mut record, &arrays)?
        };
        if let Some(record) = rival {
            return Ok(Worked::of(described, path, record, true));
        }
        record.warnings.extend(replaced);
        Ok(Worked::of(described, path, record, false))
    }
}

impl Worked {
    pub(super) fn of(share: Share, file: PathBuf, record: Record, was_done: bool) -> Worked {
        let Record { ran_on, time_s, is_warm, energy_j, verified, warnings, metered, .. } = record;
        Worked {
            share,
            file,
            was_done,
            ran_on,
            time_s,
            is_warm,
            energy_j,
            verified,
            warnings,
            metered,
        }
    }
}

/// The name and the elements of each array that a share delivers, from what all its arrays hold.
pub(super) fn delivered<'a>(
    share: &algebra::Share,
    contents: Vec<&'a [u8]>,
) -> impl Iterator<Item = (String, Cow<'a, [u8]>)> {
    share.dnf.arrays.iter().zip(&share.windows).zip(contents).filter_map(
        |((array, window), all)| {
            let (dtype, shape) = array.external();
            let (region, width) = (window.delivered.as_ref()?, dtype.bytes() as usize);
            if *region == whole(&shape) {
                return Some((array.name.clone(), all.into()));
            }
            let mut own = Vec::new();
            for_each_run(&shape, region, |run| {
                own.extend(&all[run.start * width..run.end * width])
            });
            Some((array.name.clone(), own.into()))
        },
    )
}

/// The seconds of the first call without its copies, and the watts meanwhile if they can be trusted.
fn first_call(call: &mut Call) -> Result<(f64, Option<f64>)> {
    let Ok(mut meter) = call.compiled.device().backend().meter() else {
        return Ok((call.first_call()?, None));
    };
    let (time_s, reading) = meter.during(|| call.first_call());
    Ok((time_s?, reading.whole_power_w().filter(|_| reading.is_sound())))
}
