//! From a kernel and an ensemble to a plan.

use rhocast_core::files::arguments::{self, InputFile};
use rhocast_core::{ArrayInfo, Error, ErrorKind, IntegerInfo, Kernel, Options, Result, Role, text};

use crate::choose::{Chosen, choose, obstacle};
use crate::devices::Kind;
use crate::format::plan as file;
use crate::job::{Job, Pricing};
use crate::partition::Partition;
use crate::plan::Rivals;
use crate::request::{Objective, Split};
use crate::{Ensemble, Plan, ceiling};

impl Ensemble {
    /// Plans `kernel` over the devices. Nothing is compiled or run, and of the inputs only the
    /// headers are read. The machine and the device of `options` play no part. Each run-time integer
    /// needs a value. A plan of a C or Fortran function is that of its kernel's text, and takes and
    /// gives arrays in the shapes that the text declares.
    ///
    /// If the problem fits nowhere, the error is of [`ErrorKind::Memory`], and has the largest size that does.
    pub fn split(&self, kernel: &Kernel, options: &Options, split: &Split) -> Result<Plan> {
        let (kernel, files, options) = split.open(kernel, options)?;
        IntegerInfo::given(&kernel.bind(&options)?)?;
        let job = Job::new(&kernel, &options)?;
        let (kinds, devices) = self.kinds(&options, |_| true)?;
        if split.objective == Objective::Energy {
            kinds.iter().try_for_each(|kind| check_power(&job, kind))?;
        }
        let Some(chosen) = choose(&job, split, &kinds, &devices)? else {
            return Err(ceiling::misfit(&job, split, &kinds, &devices));
        };
        let time_s = chosen.partition.time_s();
        if let Some(deadline_s) = split.deadline_s.filter(|deadline_s| time_s > *deadline_s) {
            let [deadline, time] = [deadline_s, time_s].map(text::seconds);
            let message =
                format!("no plan meets the deadline of {deadline}: the fastest takes {time}");
            return Err(Error::new(ErrorKind::Check, message));
        }
        Ok(self.plan(&job, split.seed, files, chosen))
    }

    /// The largest value of the size `name` that the devices can hold together. It is 0 if they hold
    /// none, and `None` if some machine's capacity is not known.
    pub fn ceiling(
        &self,
        kernel: &Kernel,
        name: &str,
        options: &Options,
        split: &Split,
    ) -> Result<Option<i64>> {
        let (kernel, _, options) = split.open(kernel, options)?;
        let (kinds, devices) = self.kinds(&options, |_| true)?;
        ceiling::largest(&kernel, name, &options, split, (&kinds, &devices))
    }

    fn plan(&self, job: &Job, seed: u64, files: Vec<InputFile>, chosen: Chosen) -> Plan {
        let Chosen { candidate, partition, equal, single } = chosen;
        let (cut, granule) = (&candidate.cut, candidate.granule.min(candidate.cut.extent));
        let pricing = Pricing { job, cut, kinds: &[], range: 0..cut.extent, granule };
        let shares = partition.0.iter().enumerate();
        let shares: Vec<_> =
            shares.map(|(number, part)| pricing.planned(number, part.device, part)).collect();

        let input = |array: ArrayInfo| file::Input {
            name: array.name,
            dtype: array.dtype.to_string(),
            shape: array.shape,
            file: None,
        };
        let inputs =
            ArrayInfo::all(job.dnf()).into_iter().filter(|array| array.role != Role::Output);
        let sizes = job.instance.sizes.iter().map(|size| (size.name.clone(), size.value));
        let integers = job.integers.iter().map(|integer| (integer.name.clone(), integer.assumed()));
        let axis = |position| file::Axis {
            name: cut.name.clone(),
            cut: position,
            extent: cut.extent,
            granule,
        };
        let problem = file::Problem {
            kernel: job.kernel.0.text().into(),
            is_einsum: job.kernel.0.is_einsum(),
            values: sizes.chain(integers).collect(),
            dtype: job.options.bindings.dtype.map(|dtype| dtype.to_string()),
            numerics: job.numerics_of(cut, &pricing.steps(&partition.0[0].span)).name().into(),
            launch: job.options.launch.name().into(),
            seed,
            inputs: inputs.map(input).collect(),
            axis: candidate.position.map(axis),
            form: job.form(cut),
        };
        let mut plan = file::Plan {
            id: String::new(),
            problem,
            members: Vec::new(),
            machines: Default::default(),
            lost: Vec::new(),
            shares,
        };
        self.record(&job.options, &mut plan);

        let mut warnings = Vec::from_iter(obstacle(job));
        if plan.problem.numerics != job.numerics.name() {
            let axis = &cut.name;
            let cause = format!("a split along {axis} cannot keep the bits of a single run");
            warnings.push(format!("{cause}, so it is planned as relaxed"));
        }
        let missing = arguments::missing(&job.kernel.0, &files);
        if !missing.is_empty() {
            let names = text::list(missing);
            warnings.push(format!("no file gives {names}, so this plan cannot be saved"));
        }
        let rivals = Rivals { equal: Some(equal).filter(Partition::fits), single };
        Plan { file: plan, path: None, files, rivals, warnings }
    }
}

fn check_power(job: &Job, kind: &Kind) -> Result<()> {
    if job.derive(job.dnf().clone(), job.numerics, kind)?.power().is_some() {
        return Ok(());
    }
    let message =
        format!("the power of {} is not known, so energy cannot be made least", kind.label);
    let hint = "give --set power=150W, or in an ensemble file, set = { power = \"150 W\" }";
    Err(Error::input(message).hint(hint))
}
