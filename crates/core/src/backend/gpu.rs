//! A device of CUDA or of OpenCL.

use std::time::Duration;

use rhocast_device::gpu::{self, Api, Entry, Gpu, Program};
use rhocast_device::{Cache, Signature};
use rhocast_energy::Meter;
use rhocast_measure::{Protocol, Timing};
use rhocast_onf::grid::{Grid, Statement, Step, Stmt};
use smallvec::SmallVec;

use super::resident::{Resident, UNPROVED};
use super::{
    About, Backend, Code, Draw, Lent, Memory, Notes, check_host_memory, cpu, does_not_fit,
    must_restore,
};
use crate::{ArrayInfo, Derivation, Error, ErrorKind, Launch, Options, Result, Role};

/// The compute capability from which there is `cp.async`.
const AMPERE: u32 = 80;
/// A GPU warms up for longer than a CPU, since its clocks rise from idle.
const WARM_UP_S: f64 = 0.25;
/// The seconds of one window while the power is measured.
const POWER_SLICE_S: f64 = 0.1;

pub struct Card {
    pub api: Api,
    pub index: usize,
}

#[derive(Debug)]
struct GpuCode {
    derivation: Derivation,
    program: Program,
    launch: gpu::Launch,
    /// Why its bits may not be those of other devices.
    inexactness: Option<String>,
}

impl Card {
    fn open(&self) -> Result<&'static Gpu> {
        Gpu::open(self.api, self.index).map_err(Error::from_device)
    }
}

impl Backend for Card {
    fn about(&self, _: usize) -> Result<About> {
        let gpu = self.open()?;
        let gpu::About { name, driver, is_cpu, pci_address, has_f64, .. } = gpu.about();
        Ok(About {
            name: format!("{}:{}", self.api, self.index),
            kind: if *is_cpu { "cpu" } else { "gpu" },
            model: Some(name.clone()),
            driver: Some(driver.clone()),
            notes: Notes {
                ran_on: gpu.to_string(),
                setup: Some(format!("{gpu}, with {driver}")),
                suspect: Some(format!("the driver of {gpu}")),
                artifact: None,
                caveat: is_cpu.then(|| format!("this ran on {gpu}: its time is no GPU's")),
                sensor: if *is_cpu { Some(cpu::SENSOR.into()) } else { pci_address.clone() },
                lacks_f64: !has_f64,
            },
        })
    }

    fn try_compiling(&self, _: &Options) -> Result<String> {
        let source = match self.api {
            Api::Cuda => "extern \"C\" __global__ void\nnothing(char *x) {}\n",
            Api::OpenCl => "kernel void nothing(global char *x) {}\n",
        };
        let gpu = self.open()?;
        gpu.load(&Cache::in_home(), source).map(|_| gpu.to_string()).map_err(Error::from_device)
    }

    fn check_memory(&self, derivation: &Derivation, host_bytes: u128) -> Result<()> {
        let gpu = self.open()?;
        let (needed, free) = (derivation.form().memory_bytes() as u128, gpu.free_bytes());
        if needed > free.into() {
            return Err(does_not_fit(needed, &format!("what is free on {gpu} is"), free));
        }
        check_host_memory(host_bytes + if gpu.about().shares_host_memory { needed } else { 0 })
    }

    fn load(&self, derivation: &Derivation) -> Result<Box<dyn Code>> {
        let gpu = self.open()?;
        let grid = derivation.form().grid().ok_or_else(|| derivation.form().refusal(derivation))?;
        let is_f32 = derivation.dnf().compute == rhocast_algebra::DType::F32;
        let inexactness = gpu.about().inexact_f32.filter(|_| is_f32).map(|lack| {
            format!(
                "in f32, {gpu} {lack}, so results may differ from other devices' in their last bits"
            )
        });
        let launch = match derivation.options().launch {
            Launch::Stream => gpu::Launch::Stream,
            Launch::Graph => gpu::Launch::Graph,
            Launch::Eager => gpu::Launch::Eager,
        };
        let program = program(derivation, grid, gpu)?;
        Ok(Box::new(GpuCode { derivation: derivation.clone(), program, launch, inexactness }))
    }

    fn meter(&self) -> std::result::Result<Meter, String> {
        meter(self.open().map_err(|why| why.to_string())?)
    }

    /// OpenCL's drivers compile the code themselves.
    fn cubin(
        &self,
        _: &Derivation,
        source: &dyn Fn() -> Result<String>,
    ) -> Result<Option<Vec<u8>>> {
        if self.api != Api::Cuda {
            return Ok(None);
        }
        let module =
            self.open()?.load(&Cache::in_home(), &source()?).map_err(Error::from_device)?;
        Ok(module.image().map(Vec::from))
    }
}

impl GpuCode {
    fn failure(&self, error: rhocast_device::Error) -> Error {
        Error::from_call(error, self.derivation.dnf())
    }
}

impl Code for GpuCode {
    fn launch(&self, arrays: Lent, wanted: &[ArrayInfo], integers: &[i64]) -> Result<()> {
        let mut arrays: SmallVec<[_; 8]> = arrays.collect::<Result<_>>()?;
        let is_read = |at: usize| wanted[at].role != Role::Output;
        self.program.launch_placed(&mut arrays, is_read, integers).map_err(|it| self.failure(it))
    }

    fn compile_time(&self) -> Option<Duration> {
        self.program.compile_time()
    }

    fn first_call(&self, memory: &mut Memory) -> Result<f64> {
        let called = Resident::after_call(&self.program, &mut memory.slots.0, &memory.integers);
        Ok(memory.resident.insert(called.map_err(|it| self.failure(it))?).call_s)
    }

    /// Between the device's events.
    fn repeat(&self, memory: &mut Memory, calls: u64) -> Result<f64> {
        let resident = memory.resident.as_mut().ok_or_else(|| Error::input(UNPROVED))?;
        let restores = must_restore(&self.derivation);
        let (batches, calls) = if restores { (calls, 1) } else { (1, calls) };
        let batch = |_| {
            if restores {
                resident.restore(&memory.slots.0).map_err(Error::from_device)?;
            }
            let stopwatch = resident.stopwatch(&self.program, &memory.integers, self.launch);
            let mut stopwatch = stopwatch.ok_or_else(|| Error::input(UNPROVED))?;
            if restores { stopwatch.witnessed(calls) } else { stopwatch.window(calls) }
                .map_err(|it| self.failure(it))
        };
        (0..batches).map(batch).sum()
    }

    fn time(&self, memory: &mut Memory, protocol: Protocol) -> Result<(Timing, Draw)> {
        let protocol = Protocol { warm_up_s: WARM_UP_S, ..protocol };
        let timing =
            protocol.time_windows(|calls| Ok(self.repeat(memory, calls)? / calls as f64))?;
        let calls = (POWER_SLICE_S / timing.time_s).ceil() as u64;
        let work = || self.repeat(memory, calls).map(drop);
        match meter(self.program.gpu()) {
            Ok(mut meter) => Ok((timing, Ok(rhocast_measure::gpu::watch(&mut meter, work)?))),
            Err(lack) => Ok((timing, Err(lack))),
        }
    }

    fn warning(&self) -> Option<&str> {
        self.inexactness.as_deref()
    }

    fn is_inexact(&self) -> bool {
        self.inexactness.is_some()
    }
}

fn meter(gpu: &Gpu) -> std::result::Result<Meter, String> {
    rhocast_measure::gpu::meter(gpu).map_err(|lack| lack.to_string())
}

fn program(derivation: &Derivation, grid: &Grid, gpu: &'static Gpu) -> Result<Program> {
    check_options(derivation, grid, gpu)?;
    let entries = grid.launches.iter().enumerate().map(|(at, launch)| Entry {
        name: format!("rhocast_{at}"),
        blocks: launch.blocks as usize,
        threads: launch.threads as usize,
        shared_bytes: grid.shared_bytes(launch) as usize,
    });
    let entries: Vec<Entry> = entries.collect();
    let too_much = |cause: Error| {
        let machine = derivation.machine().name();
        cause
            .at(format!("the shape of {machine} is too much for this device"))
            .hint("with no machine named and no field set, code is derived for the device itself")
    };
    let admitted = entries.iter().try_for_each(|entry| gpu.admits(entry));
    admitted
        .map_err(Error::from_device)
        .and_then(|()| check_instructions(grid, gpu))
        .map_err(too_much)?;
    let dialect = derivation.options().device.dialect().expect("a GPU has a language");
    let source = rhocast_emit::grid::module(grid, dialect).map_err(Error::input)?;
    let signature =
        Signature { jumps: grid.status.is_some(), ..super::signature(derivation, |_| gpu::ALIGN) };
    let module = gpu.load(&Cache::in_home(), &source);
    let program = module.and_then(|module| Program::new(&module, entries, signature));
    Ok(program.map_err(Error::from_device)?.with_steps(steps(grid, &grid.steps)))
}

/// The host's steps, as a device takes them.
pub fn steps(grid: &Grid, all: &[Step]) -> Vec<gpu::Step> {
    let one = |step: &Step| match step {
        Step::Launch(number) => gpu::Step::Launch(*number),
        Step::Exit => gpu::Step::Exit,
        Step::Repeat { counter, body, .. } => {
            gpu::Step::Repeat(grid.vars.extent(*counter) as u64, steps(grid, body))
        }
    };
    all.iter().map(one).collect()
}

fn check_options(derivation: &Derivation, grid: &Grid, gpu: &Gpu) -> Result<()> {
    let options = derivation.options();
    if let Some(lever) = options.levers.first() {
        let name = lever.name();
        return Err(Error::input(format!(
            "the lever {name} acts on a CPU's code, and not on {gpu}"
        )));
    }
    if options.launch == Launch::Graph && gpu.api() != Api::Cuda {
        return Err(Error::input(format!("{gpu} has no graphs: only CUDA launches from one")));
    }
    if grid.needs_f64() && !gpu.about().has_f64 {
        let message = format!("{gpu} has no f64 arithmetic, which this kernel computes in");
        return Err(Error::new(ErrorKind::Environment, message));
    }
    Ok(())
}

fn check_instructions(grid: &Grid, gpu: &Gpu) -> Result<()> {
    let Some(capability) = gpu.about().capability else {
        return Ok(());
    };
    let mut needed = None;
    for launch in &grid.launches {
        Stmt::visit(&launch.body, &mut |stmt| match stmt {
            Stmt::AsyncCopy { .. } => needed = needed.max(Some((AMPERE, "cp.async"))),
            Stmt::Mma { unit, .. } => needed = needed.max(Some((unit.since, unit.name))),
            _ => {}
        });
    }
    needed.filter(|(since, _)| *since > capability).map_or(Ok(()), |(since, instruction)| {
        Err(Error::input(format!(
            "the code needs {instruction} of sm_{since}, and {gpu} is sm_{capability}"
        )))
    })
}
