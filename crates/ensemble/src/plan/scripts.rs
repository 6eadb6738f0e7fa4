//! The commands that run a plan's shares, and the launchers' scripts that are written with its file.

use std::collections::BTreeMap;

use rhocast_core::Result;
use rhocast_core::files::{Content, Destination};

use super::{Plan, stem};
use crate::Ensemble;
use crate::format::plan as file;
use crate::launch::{self, Place, Task, quote};

/// The scripts that start some shares.
#[doc(hidden)]
#[derive(serde::Serialize)]
pub struct Scripts {
    pub shares: Vec<usize>,
    pub mpirun: String,
    pub sbatch: String,
}

/// Where a plan will be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bound {
    /// Where it is written, so that its scripts may name that folder.
    Here,
    Elsewhere,
}

impl Plan {
    /// The command that runs a share.
    pub(super) fn command(&self, share: &file::Share, ensemble: &Ensemble) -> Result<String> {
        let member = self.member(share.device);
        let api = ensemble.api(member).filter(|_| member.device.is_none());
        let device = api.map_or(String::new(), |api| format!(" --device {api}"));
        Ok(format!(
            "rhocast work {} --share {}{device}",
            quote(&self.path()?.to_string_lossy()),
            share.number
        ))
    }
}

/// Writes a plan's file, and beside it the scripts for the shares that are `wanted`. Nothing is written
/// unless all can be.
pub(super) fn write_with_scripts(
    plan: &file::Plan,
    destination: &Destination,
    bound: Bound,
    wanted: impl Fn(&file::Share) -> bool,
) -> Result<Vec<Scripts>> {
    let (path, mut files, mut scripts) = (destination.path(), Vec::new(), Vec::new());
    let (stem, absolute) = (stem(path), std::path::absolute(path).unwrap_or(path.into()));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let absolute = (bound == Bound::Here).then(|| absolute.to_string_lossy());
    let place = Place { name: &name, stem: &stem, path: absolute.as_deref() };
    // A device, such as /dev/null, has nothing beside it.
    let tasks = tasks(plan, |share| destination.file().is_some() && wanted(share))?;
    for launch::Job { label, shares, files: texts } in launch::jobs(place, &tasks) {
        let file = |ending: &str| path.with_file_name(launch::file_name(&stem, &label, ending));
        for (ending, text) in texts {
            files.push((Destination::check(&file(&ending), Content::Script)?, text));
        }
        let [mpirun, sbatch] =
            ["mpirun.sh", "sbatch"].map(|end| file(end).to_string_lossy().into());
        scripts.push(Scripts { shares, mpirun, sbatch });
    }
    destination.write(&plan.to_json())?;
    files.iter().try_for_each(|(file, text)| file.write(text)).map(|()| scripts)
}

fn tasks(plan: &file::Plan, wanted: impl Fn(&file::Share) -> bool) -> Result<Vec<Task<'_>>> {
    let (ensemble, devices) = (Ensemble::of(plan)?, plan.devices());
    let cores: BTreeMap<_, _> = ensemble
        .machines
        .iter()
        .map(|(name, machine)| (name, machine.0.shape().cores as usize))
        .collect();
    let task = |share: &file::Share| {
        let (member, index) = (&plan.members[devices[share.device].0], devices[share.device].1);
        let api = ensemble.api(member);
        let cores =
            if api.is_some() { 1 } else { member.threads.unwrap_or(cores[&member.machine]) };
        Task { share: share.number, device: share.device, member: (member, index), cores, api }
    };
    let mut tasks: Vec<Task> = plan.shares.iter().filter(|share| wanted(share)).map(task).collect();
    tasks.sort_by_key(|task| task.share);
    Ok(tasks)
}
