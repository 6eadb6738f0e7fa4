//! A kernel at given sizes, and its shares as derivations with prices.

use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;

use rhocast_algebra::share::{self, Cut, Share};
use rhocast_algebra::{Dnf, Instance, order, relax};
use rhocast_core::{
    Derivation, Error, IntegerInfo, Kernel, Numerics, Options, Realization, Result,
};

use crate::devices::Kind;
use crate::format::plan as file;
use crate::format::plan::sha256;
use crate::partition::{Cost, Part, Span, Work};

/// As much as a main thread has, since derivation recurses through the kernel.
const STACK_BYTES: usize = 8 << 20;

/// A kernel at given sizes and run-time integers, before any law of relaxed numerics.
#[derive(Clone, Debug)]
pub struct Job {
    pub kernel: Kernel,
    pub options: Options,
    pub instance: Instance,
    /// The run-time integers, whose values the DNF now has in their place.
    pub integers: Vec<IntegerInfo>,
    pub numerics: Numerics,
    /// Whether the DNF has the chunks of a first plan, which only say where its shares meet.
    is_unbounded: bool,
}

/// A stretch of one of a job's axes, in granules, for some kinds of device.
pub struct Pricing<'a> {
    pub job: &'a Job,
    pub cut: &'a Cut,
    pub kinds: &'a [Kind],
    pub range: Range<i64>,
    pub granule: i64,
}

impl Job {
    pub fn new(kernel: &Kernel, options: &Options) -> Result<Job> {
        Job::ordered(kernel, options, false)
    }

    /// The job as the plans of rhocast 0.1.0 cut it.
    pub fn of_first_plan(kernel: &Kernel, options: &Options) -> Result<Job> {
        Job::ordered(kernel, options, true)
    }

    fn ordered(kernel: &Kernel, options: &Options, is_unbounded: bool) -> Result<Job> {
        options.require_warm("plans")?;
        let bind = if is_unbounded {
            rhocast_algebra::Kernel::bind_as_written
        } else {
            rhocast_algebra::Kernel::bind
        };
        let mut instance = kernel.bind_by(bind, &options.clone().numerics(Numerics::Exact))?;
        if is_unbounded {
            order::of_first_plans(&mut instance.dnf);
        }
        let (integers, numerics) =
            (IntegerInfo::all(&instance), options.numerics_of(&instance.dnf));
        let values: Vec<i64> = integers.iter().map(IntegerInfo::assumed).collect();
        (instance.dnf, instance.integers) = (share::specialize(&instance.dnf, &values), Vec::new());
        let (kernel, options) = (kernel.clone(), options.clone());
        Ok(Job { kernel, options, instance, integers, numerics, is_unbounded })
    }

    pub fn dnf(&self) -> &Dnf {
        &self.instance.dnf
    }

    /// The share of `range`. One of the whole axis is the kernel itself, and needs no join.
    pub fn share(&self, cut: &Cut, range: Range<i64>) -> Share {
        self.bounded(match range == (0..cut.extent) {
            true => Cut::whole(self.dnf()).share(self.dnf(), 0..1),
            false => cut.share(self.dnf(), range),
        })
    }

    /// The join of so many shares, if they need one.
    pub fn join(&self, cut: &Cut, shares: i64) -> Option<Share> {
        cut.join(self.dnf(), shares).map(|join| self.bounded(join))
    }

    fn bounded(&self, mut share: Share) -> Share {
        if self.is_unbounded {
            order::bound(&mut share.dnf);
        }
        share
    }

    /// The numerics of a plan that has a share of `range`.
    pub fn numerics_of(&self, cut: &Cut, range: &Range<i64>) -> Numerics {
        if cut.keeps_bits() || *range == (0..cut.extent) {
            self.numerics
        } else {
            Numerics::Relaxed
        }
    }

    /// The loops of a share, or of a join, for a kind of device.
    pub fn derive(&self, mut dnf: Dnf, numerics: Numerics, kind: &Kind) -> Result<Derivation> {
        let relaxes =
            numerics == Numerics::Relaxed && kind.options.realization != Realization::Library;
        let rescalings = if relaxes { relax::relax(&mut dnf) } else { Vec::new() };
        let (sizes, contractions) = (self.instance.sizes.clone(), Vec::new());
        let instance = Instance { dnf, sizes, integers: Vec::new(), contractions, rescalings };
        let options = kind.options.clone().numerics(numerics);
        Derivation::new(&self.kernel, instance, kind.machine.clone(), &options)
    }

    /// What two versions of rhocast must agree in, for their shares to go together.
    pub fn form(&self, cut: &Cut) -> String {
        let traits = (&cut.name, cut.extent, cut.is_fold(), cut.keeps_bits());
        sha256(format!("{}{traits:?}", self.dnf()).as_bytes())[..16].into()
    }
}

impl Pricing<'_> {
    /// The steps of the axis that a span stands for.
    pub fn steps(&self, span: &Span) -> Range<i64> {
        let step = |at: u64| {
            (at as i64)
                .saturating_mul(self.granule)
                .saturating_add(self.range.start)
                .min(self.range.end)
        };
        step(span.start)..step(span.end)
    }

    pub fn derive(&self, kind: usize, span: &Span) -> Result<Derivation> {
        let (range, kind) = (self.steps(span), &self.kinds[kind]);
        let numerics = self.job.numerics_of(self.cut, &range);
        let derivation = self.job.derive(self.job.share(self.cut, range).dnf, numerics, kind);
        derivation.map_err(|error| error.at(format!("on {}", kind.label)))
    }

    /// A part of a partition as a plan holds it.
    pub fn planned(&self, number: usize, device: usize, part: &Part) -> file::Share {
        let (steps, cost) = (self.steps(&part.span), part.cost);
        file::Share {
            number,
            device,
            start: steps.start,
            count: steps.end - steps.start,
            time_s: cost.time_s,
            energy_j: cost.energy_j,
            memory_bytes: cost.memory_bytes as u64,
            room_bytes: cost.room_bytes.is_finite().then_some(cost.room_bytes as u64),
            interpolated: part.is_interpolated,
            slices: Default::default(),
        }
    }

    fn dnf(&self, span: &Span) -> Dnf {
        self.cut.share(self.job.dnf(), self.steps(span)).dnf
    }
}

impl Work for Pricing<'_> {
    type Error = Error;

    fn granules(&self) -> u64 {
        ((self.range.end - self.range.start) as u64).div_ceil(self.granule as u64)
    }

    fn bytes(&self, span: Span) -> f64 {
        share::visible_bytes(&self.dnf(&span)) as f64
    }

    /// Operations and bytes, since a share may lack either.
    fn weight(&self, span: Span) -> f64 {
        let dnf = self.dnf(&span);
        1.0 + dnf.flops() as f64 + share::visible_bytes(&dnf) as f64
    }

    fn costs(&self, shares: &[(usize, Span)]) -> Result<Vec<Cost>> {
        side_by_side(shares, |(kind, span)| self.cost(*kind, span.clone()))
    }

    fn cost(&self, kind: usize, span: Span) -> Result<Cost> {
        let derivation = self.derive(kind, &span)?;
        let (model, power) = (&derivation.cost().model, derivation.power());
        Ok(Cost {
            time_s: model.time_s,
            energy_j: power.map(|(watts, _)| watts * model.time_s),
            memory_bytes: model.memory_bytes as f64,
            room_bytes: derivation.usable_memory().map_or(f64::INFINITY, |bytes| bytes as f64),
        })
    }
}

/// `f` of each item, on all the cores, as far as threads can be had.
pub fn side_by_side<'a, T: Sync, U: Send>(
    items: &'a [T],
    f: impl Fn(&'a T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let all = &|own: &'a [T]| own.iter().map(&f).collect::<Result<Vec<U>>>();
    let each = items.len().div_ceil(rhocast_device::host::usable_cores());
    if each == items.len() {
        return all(items);
    }
    thread::scope(|scope| {
        let start = |own| {
            (
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, move || all(own)),
                own,
            )
        };
        let mut found = Vec::new();
        for (thread, own) in items.chunks(each).map(start).collect::<Vec<_>>() {
            let joined =
                thread.map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            found.extend(joined.unwrap_or_else(|_| all(own))?);
        }
        Ok(found)
    })
}
