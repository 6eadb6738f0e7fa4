//! A share on the device that runs it, which may differ from the planned one.

use rhocast_algebra::Dnf;
use rhocast_core::run::Call;
use rhocast_core::{Compiled, Device, ErrorKind, Machine, Result, text};
use rhocast_device::gpu::Gpu;
use rhocast_device::host;
use rhocast_machine::{CacheKey, Key};
use rhocast_measure::Store;

use crate::devices::Kind;
use crate::job::Job;

/// Rates that differ by more than this factor are another machine's, and not a probe's noise.
const OTHER_RATE: f64 = 1.5;
/// The same for a GPU's memory, of which each driver reserves a different amount.
const OTHER_CAPACITY: f64 = 1.15;

/// The code of a share's `dnf` on `device`, and how that differs from the plan. `api` is that of the
/// planned device, if it is a GPU.
pub fn compile(
    job: &Job,
    dnf: &Dnf,
    planned: Kind,
    api: Option<&str>,
    device: Device,
) -> Result<(Compiled, Vec<String>)> {
    let gpu = device.gpu()?;
    let (kind, warnings) = adapt(planned, device, gpu, api)?;
    let compile = |kind: &Kind| {
        let derivation = job.derive(dnf.clone(), job.numerics, kind)?;
        device.backend().check_memory(&derivation, Call::bytes(derivation.dnf(), &[]))?;
        derivation.compile()
    };
    let compiled = match compile(&kind) {
        // The planned GPU's shape is too much for this one.
        Err(error) if gpu.is_some() && error.kind() == ErrorKind::Input => {
            compile(&Kind { machine: Machine::of(device)?, ..kind })
        }
        compiled => compiled,
    };
    Ok((compiled?, warnings))
}

/// The kind to derive for on `device`, and how that differs from the planned one. The planned
/// machine stays where the device is like it, so that the code that runs is the code that was priced.
fn adapt(
    planned: Kind,
    device: Device,
    gpu: Option<&Gpu>,
    api: Option<&str>,
) -> Result<(Kind, Vec<String>)> {
    let (mut kind, mut warnings) = (planned, Vec::new());
    kind.options.device = device;
    // A processor keeps its target, which says whether its code goes through a C compiler.
    let dropped = kind.options.target.take_if(|target| gpu.is_some() || !target.runs_on(device));
    if let Some(target) = dropped.filter(|target| !target.runs_on(device)) {
        let name = target.name();
        warnings.push(format!("this share was priced as {name}, and runs as rhocast's own code"));
    }
    if device.family().is_some() {
        return Ok((Kind { machine: Machine::of(device)?, ..kind }, warnings));
    }
    let machine = &kind.machine.0;
    let (here, difference) = match (gpu, api) {
        (Some(gpu), Some(_)) => (gpu.to_string(), gpu_difference(machine, gpu)),
        (Some(gpu), None) => (gpu.to_string(), Some("the plan has a processor".into())),
        (None, Some(api)) => (
            "this processor".into(),
            Some(format!("the plan has a GPU, which --device {api} would use")),
        ),
        (None, None) => ("this processor".into(), cpu_difference(machine)),
    };
    if let Some(difference) = difference {
        warnings.push(format!(
            "this share was planned for the machine {}, and runs on another, {here}: {difference}",
            kind.label
        ));
        // A probe beside other workers would keep their noise, so it is made only if need be.
        let kept = device.store()?.kept().ok().flatten().map(Machine);
        kind.machine = match kept {
            Some(kept) => kept,
            None if gpu.is_some() == api.is_some() => kind.machine,
            None => Machine::of(device)?,
        };
    }
    let (wanted, cores) = (
        kind.options.threads.unwrap_or(kind.machine.0.shape().cores as usize),
        host::usable_cores(),
    );
    if gpu.is_none() && wanted > cores {
        warnings.push(format!(
            "this share was planned for {wanted} threads, and has {}",
            text::count(cores, "core")
        ));
        kind.options.threads = Some(cores);
    }
    Ok((kind, warnings))
}

fn gpu_difference(planned: &rhocast_machine::Machine, gpu: &Gpu) -> Option<String> {
    let (about, cores) = (gpu.about(), planned.shape().cores as u64);
    let capacity = planned.number(Key::Capacity).filter(|_| !about.shares_host_memory);
    let has = about.capacity as f64;
    match capacity.filter(|capacity| f64::max(capacity / has, has / capacity) > OTHER_CAPACITY) {
        _ if cores != about.cores => Some(format!("it has {} cores, and not {cores}", about.cores)),
        Some(capacity) => {
            Some(format!("it has {}, and not {}", text::bytes(has), text::bytes(capacity)))
        }
        None => None,
    }
}

/// The first field in which this processor is known to differ. It is not probed for that.
fn cpu_difference(planned: &rhocast_machine::Machine) -> Option<String> {
    let differs = |key: Key, here: String| {
        let there = key.format(&planned.get(key)?.value);
        (here != there).then(|| format!("its {} is {here}, and not {there}", key.path()))
    };
    // A launcher may bind this process to fewer cores than the plan's machine has.
    let Some(kept) = Store::in_home().kept_on(planned.shape().cores).ok().flatten() else {
        return differs(Key::Model, host::processor().name)
            .or_else(|| differs(Key::Isa, host::isa().name.into()));
    };
    let is_far = |key: &Key| {
        let ratio =
            planned.number(*key).zip(kept.number(*key)).map(|(a, b)| f64::max(a / b, b / a));
        ratio.is_some_and(|ratio| ratio > OTHER_RATE)
    };
    let caches = (0..planned.levels().min(2)).map(|level| Key::Cache(level, CacheKey::Size));
    let shape = [Key::Model, Key::Isa, Key::VectorWidth, Key::Registers].into_iter().chain(caches);
    let rates = [Key::Clock, Key::PeakF32, Key::Bandwidth].into_iter().filter(is_far);
    shape.chain(rates).find_map(|key| differs(key, key.format(&kept.get(key)?.value)))
}
