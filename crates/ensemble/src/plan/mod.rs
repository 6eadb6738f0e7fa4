//! A plan: what it says, and the files that lie beside it.

mod adapt;
mod energy;
mod finished;
mod handover;
mod join;
mod merge;
mod scripts;
mod slices;
mod work;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rhocast_algebra::share::Cut;
use rhocast_core::error::describe;
use rhocast_core::files::arguments::{self, InputFile};
use rhocast_core::files::{self, Content, Destination};
use rhocast_core::{Error, Kernel, Numerics, Options, Result};

use crate::format::members::Member;
use crate::format::plan as file;
use crate::job::Job;
use crate::partition::{Part, Partition};
use finished::check_room;
pub use merge::Merged;
pub use scripts::Scripts;
use scripts::{Bound, write_with_scripts};
pub use work::Worked;

/// A plan of a million shares is smaller than this.
const FILE_BYTES: u64 = 1 << 30;

/// Who takes which share of a kernel, as [`Ensemble::split`](crate::Ensemble::split) finds it.
///
/// Once it is saved, the results of its shares are kept in a folder beside its file.
#[derive(Debug)]
pub struct Plan {
    #[doc(hidden)]
    pub file: file::Plan,
    pub(crate) path: Option<PathBuf>,
    /// Inputs that are at hand. They go before those that the file names.
    pub(crate) files: Vec<InputFile>,
    #[doc(hidden)]
    pub rivals: Rivals,
    pub(crate) warnings: Vec<String>,
}

/// What a new plan is compared with, where that fits.
#[derive(Debug, Default)]
pub struct Rivals {
    pub equal: Option<Partition>,
    /// The whole problem on the fastest device that holds it.
    pub single: Option<Part>,
}

/// A stretch of the axis on one device, with its predicted cost.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Share {
    /// What [`Plan::work`] chooses it by.
    #[serde(rename = "share")]
    pub number: usize,
    /// The position of its device in the ensemble.
    pub device: usize,
    /// The name of that device's machine.
    pub machine: String,
    /// Its first step along the axis.
    pub start: i64,
    /// Its steps.
    pub count: i64,
    /// The time of one warm call.
    pub time_s: f64,
    /// The energy of that call.
    pub energy_j: Option<f64>,
    /// The memory of its arrays and scratch.
    pub memory_bytes: u64,
    /// The memory that the device has for it.
    pub room_bytes: Option<u64>,
    /// Whether its cost was read off a curve through those of other shares, as it is among many
    /// devices whose shares all differ.
    pub interpolated: bool,
}

impl Plan {
    /// Reads a plan's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Plan> {
        let path = path.as_ref();
        files::reads(path, Content::Plan)?;
        let file = Plan::read(path)?;
        Ok(Plan {
            file,
            path: Some(path.into()),
            files: Vec::new(),
            rivals: Rivals::default(),
            warnings: Vec::new(),
        })
    }

    fn read(path: &Path) -> Result<file::Plan> {
        rhocast_text::read_start(path, FILE_BYTES)
            .map_err(|error| describe(&error))
            .and_then(|bytes| file::Plan::read(&rhocast_text::decode(bytes)))
            .map_err(|why| Error::input(why).at(path.display()))
    }

    /// Writes a new plan to `path`, with the hashes of its inputs, and launcher scripts beside it.
    ///
    /// Files must give all of its inputs, or none. It is refused where another plan has finished shares.
    pub fn save(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with_scripts(path.as_ref()).map(drop)
    }

    #[doc(hidden)]
    pub fn save_with_scripts(&mut self, path: &Path) -> Result<Vec<Scripts>> {
        if self.path.is_some() {
            return Err(Error::input("this plan is saved already; copy its file to move it"));
        }
        arguments::check_complete(&arguments::missing(&self.kernel()?.0, &self.files), "a plan")?;
        let destination = Destination::check(path, Content::Plan)?;
        self.record_inputs(path)?;
        self.record_slices(0)?;
        self.file.identify();
        check_room(&self.file, &destination)?;
        let scripts = write_with_scripts(&self.file, &destination, Bound::Here, |_| true)?;
        self.path = Some(path.into());
        Ok(scripts)
    }

    /// Says where inputs are now, each as `[NAME=]FILE`. They must have the hashes that the plan holds.
    pub fn locate(&mut self, inputs: &[impl AsRef<Path>]) -> Result<()> {
        let arguments: Vec<PathBuf> = inputs.iter().map(|path| path.as_ref().into()).collect();
        let files = arguments::inputs(&self.kernel()?.0, &arguments)?;
        for given in &files {
            let input = self.file.problem.inputs.iter().find(|input| input.name == given.name);
            if input.is_none_or(|input| input.file.is_none()) && self.path.is_some() {
                let message = format!("the plan takes no input `{}` from a file", given.name);
                return Err(Error::input(message).hint("inputs are chosen when the plan is made"));
            }
        }
        self.files.splice(0..0, files);
        Ok(())
    }

    /// The name of the axis that is cut, unless the kernel has none.
    pub fn axis(&self) -> Option<&str> {
        self.file.problem.axis.as_ref().map(|axis| &*axis.name)
    }

    /// Under [`Numerics::Exact`], the merged results have the bits of a single run.
    pub fn numerics(&self) -> Numerics {
        self.file.problem.numerics.parse().unwrap_or(Numerics::Relaxed)
    }

    /// The shares, in the order of the axis.
    pub fn shares(&self) -> Vec<Share> {
        let devices = self.file.devices();
        let share =
            |own: &file::Share| self.describe(own, &self.file.members[devices[own.device].0]);
        self.file.shares.iter().map(share).collect()
    }

    /// When the last device is predicted to finish.
    pub fn time_s(&self) -> f64 {
        finish(self.file.shares.iter().map(|share| (share.device, share.time_s)))
    }

    /// The predicted energy of all shares, if each one's is known.
    pub fn energy_j(&self) -> Option<f64> {
        self.file.shares.iter().map(|share| share.energy_j).sum()
    }

    /// The time if all devices took equal shares, unless those do not fit. A plan's file does not keep it.
    pub fn equal_time_s(&self) -> Option<f64> {
        self.rivals.equal.as_ref().map(Partition::time_s)
    }

    /// The fastest machine that holds the whole problem, and its time. A plan's file does not keep it.
    pub fn single(&self) -> Option<(&str, f64)> {
        self.rivals.single.as_ref().map(|part| (self.member(part.device).label(), part.cost.time_s))
    }

    /// What [`Ensemble::split`](crate::Ensemble::split) had to assume, or to give up.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn describe(&self, share: &file::Share, member: &Member) -> Share {
        Share {
            number: share.number,
            device: share.device,
            machine: member.label().into(),
            start: share.start,
            count: share.count,
            time_s: share.time_s,
            energy_j: share.energy_j,
            memory_bytes: share.memory_bytes,
            room_bytes: share.room_bytes,
            interpolated: share.interpolated,
        }
    }

    fn member(&self, device: usize) -> &Member {
        let mut end = 0;
        let holds = |member: &&Member| {
            end += member.count;
            device < end
        };
        self.file.members.iter().find(holds).expect("each share has a device")
    }

    /// The shares that have these numbers.
    fn chosen(&self, numbers: &[usize]) -> Result<Vec<&file::Share>> {
        let known = self.file.numbered();
        let find = |number: &usize| {
            known.get(number).copied().ok_or_else(|| {
                let shares = crate::launch::rank::format_list(&self.numbers());
                Error::input(format!("the plan has no share {number}"))
                    .hint(format!("its shares are {shares}"))
            })
        };
        numbers.iter().map(find).collect()
    }

    /// The numbers of the shares, in rising order.
    #[doc(hidden)]
    pub fn numbers(&self) -> Vec<usize> {
        let mut numbers: Vec<usize> = self.file.shares.iter().map(|share| share.number).collect();
        numbers.sort_unstable();
        numbers
    }

    fn kernel(&self) -> Result<Kernel> {
        let problem = &self.file.problem;
        if problem.is_einsum {
            Kernel::einsum(&problem.kernel)
        } else {
            Kernel::from_source(&problem.kernel)
        }
    }

    /// The kernel and its cut, as they were when the plan was made.
    fn job(&self) -> Result<(Job, Cut)> {
        self.job_by(Job::new).or_else(|error| self.job_by(Job::of_first_plan).map_err(|_| error))
    }

    fn job_by(&self, new: fn(&Kernel, &Options) -> Result<Job>) -> Result<(Job, Cut)> {
        let problem = &self.file.problem;
        let bind = || {
            let mut options =
                Options::new().numerics(problem.numerics.parse()?).launch(problem.launch.parse()?);
            options.bindings.dtype = problem
                .dtype
                .as_deref()
                .map(str::parse)
                .transpose()?
                .map(rhocast_core::DType::inner);
            // An einsum's sizes follow from its operands, and some have no name.
            options
                .bindings
                .values
                .extend(problem.values.iter().filter(|_| !problem.is_einsum).cloned());
            for input in &problem.inputs {
                options = options.input(&input.name, input.dtype.parse()?, &input.shape);
            }
            new(&self.kernel()?, &options)
        };
        let job = bind().map_err(|error| error.at("the kernel of the plan"))?;
        let cut = match &problem.axis {
            Some(axis) => Cut::all(job.dnf())
                .into_iter()
                .nth(axis.cut)
                .filter(|cut| cut.extent == axis.extent),
            None => Some(Cut::whole(job.dnf())),
        };
        let arguments = job.kernel.inputs().into_iter().map(|input| input.name);
        let has_arguments = arguments.eq(problem.inputs.iter().map(|input| input.name.clone()));
        let cut =
            cut.filter(|cut| has_arguments && job.form(cut) == problem.form).ok_or_else(|| {
                Error::input(
                    "the plan was edited, or is from a rhocast with another order of folds",
                )
                .hint("use one version at every site, or split again")
            })?;
        Ok((job, cut))
    }

    fn path(&self) -> Result<&Path> {
        self.path.as_deref().ok_or_else(|| Error::input("the plan has no file yet: save it first"))
    }
}

/// The latest finish of any device, which runs its shares one after another.
fn finish(shares: impl Iterator<Item = (usize, f64)>) -> f64 {
    let mut busy = BTreeMap::<usize, f64>::new();
    shares.for_each(|(device, time_s)| *busy.entry(device).or_default() += time_s);
    busy.into_values().fold(0.0, f64::max)
}

/// What the names of the files beside a plan start with.
fn stem(plan: &Path) -> String {
    let name = plan.file_name().unwrap_or_default().to_string_lossy();
    name.strip_suffix(".json").unwrap_or(&name).into()
}

/// The folder with this ending beside a plan.
fn beside(plan: &Path, ending: &str) -> PathBuf {
    plan.with_file_name(format!("{}.{ending}", stem(plan)))
}

/// Makes sure of the folder that `file` is to be in.
fn destination(file: &Path, content: Content) -> Result<Destination> {
    let folder = file.parent().unwrap_or(Path::new(""));
    let failed =
        |error| Error::io(error).at(format!("cannot make the folder {}", folder.display()));
    fs::create_dir_all(folder).map_err(failed)?;
    Destination::check(file, content)
}
