//! The devices of an ensemble, and the kinds that they fall into.

use std::collections::BTreeMap;
use std::path::Path;

use rhocast_core::files::{self, Content};
use rhocast_core::{Device, Error, Machine, Options, Realization, Result};
use rhocast_measure::LOCAL;

use crate::format::members::{self, MOST_DEVICES, Member};
use crate::format::plan;

/// An ensemble file of a line for each of a million devices is smaller than this.
const FILE_BYTES: u64 = 1 << 27;

/// Devices that may share one kernel's work, and never communicate.
///
/// ```no_run
/// use rhocast::{Ensemble, Kernel, Options, Split};
///
/// let mut ensemble = Ensemble::new();
/// ensemble.add("local:2")?;
/// let options = Options::new().size("M", 4096).threads(1);
/// let mut plan = ensemble.split(&Kernel::new("matmul")?, &options, &Split::new())?;
/// println!("done after {:.3} s", plan.time_s());
///
/// plan.save("plan.json")?;
/// for share in plan.shares() {
///     plan.work(share.number, None)?; // as a rule, each in a process of its own
/// }
/// plan.merge(&["c.npy"])?;
/// # Ok::<(), rhocast::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Ensemble {
    /// The `machine` of each is a key of `machines`, which has its `set` applied.
    #[doc(hidden)]
    pub members: Vec<Member>,
    #[doc(hidden)]
    pub machines: BTreeMap<String, Machine>,
}

/// Devices that cost the same.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub label: String,
    pub machine: Machine,
    pub options: Options,
}

impl Ensemble {
    /// One with no devices.
    pub fn new() -> Ensemble {
        Ensemble::default()
    }

    /// Adds `MACHINE`, `MACHINE:COUNT`, or the devices of an ensemble file.
    pub fn add(&mut self, devices: &str) -> Result<()> {
        self.add_with(devices, &Options::new())
    }

    /// Adds so many devices of a machine that is at hand.
    pub fn add_machine(&mut self, machine: Machine, count: usize) -> Result<()> {
        let member = Member::parse(&format!("{}:{count}", machine.name())).map_err(Error::input)?;
        self.push(member, machine);
        Ok(())
    }

    /// The number of devices.
    pub fn devices(&self) -> usize {
        self.members.iter().map(|member| member.count).sum()
    }

    /// [`Ensemble::add`], with the changes to machines that `options` have. `local` is their device,
    /// unless a file says which.
    #[doc(hidden)]
    pub fn add_with(&mut self, devices: &str, options: &Options) -> Result<()> {
        let file = Path::new(devices);
        let members = match read_members(file)? {
            Some(members) => members,
            None if file.is_file() => {
                vec![Member { machine: devices.into(), count: 1, ..Member::default() }]
            }
            None => vec![Member::parse(devices).map_err(|why| Error::input(why).at(devices))?],
        };
        let folder = file.parent().filter(|_| file.is_file());
        let mut opened: BTreeMap<_, Machine> = BTreeMap::new();
        for mut member in members {
            let is_local = member.machine.eq_ignore_ascii_case(LOCAL);
            if is_local && options.device != Device::default() {
                member.device.get_or_insert_with(|| options.device.to_string());
            }
            let key = (member.machine.clone(), member.device.clone(), member.set.clone());
            let open = || {
                member.options(&Options::new())?.check()?;
                let beside = folder.map(|folder| folder.join(&member.machine));
                let path = beside.filter(|path| path.is_file() && path != file);
                let name = path.map_or(member.machine.clone(), |path| path.display().to_string());
                let device = member.device().transpose()?.filter(|_| is_local);
                let mut machine =
                    options.clone().device(device.unwrap_or_default()).open_machine(&name)?;
                member
                    .set
                    .iter()
                    .try_for_each(|setting| machine.0.set(setting))
                    .map_err(Error::input)?;
                Ok(machine)
            };
            let placed = |error: Error| {
                if member.machine == devices || folder.is_none() {
                    error
                } else {
                    error.at(devices)
                }
            };
            let machine = opened.get(&key).cloned().map_or_else(open, Ok).map_err(placed)?;
            opened.insert(key, machine.clone());
            self.push(Member { set: Vec::new(), ..member }, machine);
        }
        Ok(())
    }

    /// Adds the devices of `other`. Those that do not say have so many threads.
    pub(crate) fn extend(&mut self, other: &Ensemble, threads: Option<usize>) {
        for member in &other.members {
            let own = Member { threads: member.threads.or(threads), ..member.clone() };
            self.push(own, other.machines[&member.machine].clone());
        }
    }

    /// How a member's devices are reached, if they are GPUs.
    pub(crate) fn api(&self, member: &Member) -> Option<&'static str> {
        let machine = &self.machines[&member.machine].0;
        machine.is_gpu().then_some(if machine.is_nvidia() { "cuda" } else { "opencl" })
    }

    fn push(&mut self, mut member: Member, machine: Machine) {
        let name = member.machine.clone();
        for twin in 2.. {
            if self.machines.get(&member.machine).is_none_or(|known| known.0 == machine.0) {
                break;
            }
            member.name.get_or_insert_with(|| name.clone());
            member.machine = format!("{name}#{twin}");
        }
        self.machines.entry(member.machine.clone()).or_insert(machine);
        self.members.push(member);
    }

    /// Puts the members, with what `options` says for all, and their machines into a plan.
    pub(crate) fn record(&self, options: &Options, plan: &mut plan::Plan) {
        let common = Some(options.realization.name())
            .filter(|_| options.realization != Realization::Derived);
        let member = |own: &Member| Member {
            threads: own.threads.or(options.threads),
            realization: own.realization.clone().or(common.map(String::from)),
            target: own.target.clone().or(options.target.map(|target| target.name().into())),
            ..own.clone()
        };
        plan.members = self.members.iter().map(member).collect();
        plan.machines = self
            .machines
            .iter()
            .map(|(name, machine)| (name.clone(), machine.0.to_toml()))
            .collect();
    }

    /// The ensemble that a plan was made for.
    pub(crate) fn of(plan: &plan::Plan) -> Result<Ensemble> {
        let read = |(name, text): (&String, &String)| {
            let machine = rhocast_machine::Machine::from_toml(text, name).map_err(Error::input);
            Ok((name.clone(), Machine(machine.map_err(|error| error.at("a machine of the plan"))?)))
        };
        let machines = plan.machines.iter().map(read).collect::<Result<_>>()?;
        Ok(Ensemble { members: plan.members.clone(), machines })
    }

    /// The kind of a member's devices, under `options`.
    pub(crate) fn kind(&self, member: &Member, options: &Options) -> Result<Kind> {
        let (machine, mut options) =
            (self.machines[&member.machine].clone(), member.options(options)?);
        options.check()?;
        // A processor has no use for a GPU's language.
        let is_gpu = self.api(member).is_some();
        options.target = options.target.filter(|target| is_gpu || target.usual_gpu().is_none());
        Ok(Kind { label: member.label().into(), machine, options })
    }

    /// The distinct kinds, and the kind of each device that `is_in`.
    pub(crate) fn kinds(
        &self,
        options: &Options,
        is_in: impl Fn(usize) -> bool,
    ) -> Result<(Vec<Kind>, Vec<usize>)> {
        if !(1..=MOST_DEVICES).contains(&self.devices()) {
            let devices = self.devices();
            return Err(Error::input(format!(
                "an ensemble has from 1 to {MOST_DEVICES} devices, and this one has {devices}"
            )));
        }
        let (mut kinds, mut of_device, mut known, mut first) =
            (Vec::new(), Vec::new(), BTreeMap::new(), 0);
        for member in &self.members {
            let count = (first..first + member.count).filter(|device| is_in(*device)).count();
            first += member.count;
            let key = (
                &member.machine,
                member.threads,
                &member.realization,
                &member.target,
                &member.device,
            );
            if count > 0 && !known.contains_key(&key) {
                known.insert(key, kinds.len());
                kinds.push(self.kind(member, options)?);
            }
            of_device.extend(std::iter::repeat_n(known.get(&key).copied().unwrap_or(0), count));
        }
        Ok((kinds, of_device))
    }
}

/// What a member of an ensemble says of its devices, in this crate's types.
pub(crate) trait Settings {
    fn device(&self) -> Option<Result<Device>>;
    fn options(&self, common: &Options) -> Result<Options>;
}

impl Settings for Member {
    fn device(&self) -> Option<Result<Device>> {
        self.device.as_deref().map(str::parse)
    }

    fn options(&self, common: &Options) -> Result<Options> {
        let mut options = common.clone().device(self.device().transpose()?.unwrap_or_default());
        options.threads = self.threads.or(common.threads);
        options.target = self.target.as_deref().map(str::parse).transpose()?.or(common.target);
        let realization = self.realization.as_deref().map(str::parse).transpose()?;
        Ok(realization.into_iter().fold(options, Options::realization))
    }
}

/// The members of the file at `path`, if that is an ensemble file.
pub fn read_members(path: &Path) -> Result<Option<Vec<Member>>> {
    let bytes = path.is_file().then(|| rhocast_text::read_start(path, FILE_BYTES));
    let text = rhocast_text::decode(bytes.and_then(|read| read.ok()).unwrap_or_default());
    if !members::is_ensemble(&text) {
        return Ok(None);
    }
    files::reads(path, Content::Ensemble)?;
    members::read(&text, &path.display().to_string()).map(Some).map_err(Error::input)
}
