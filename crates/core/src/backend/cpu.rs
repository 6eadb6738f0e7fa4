//! This host's processor, with machine code of our own or from its C compiler.

use std::time::{Duration, Instant};

use rhocast_codegen::{self as codegen, Isa, Program};
use rhocast_device::gpu::{Nvrtc, Placed};
use rhocast_device::{
    Arg, ArrayParameter, Cache, Compiler, Executable, Kernel, Library, Signature, flush, host,
};
use rhocast_energy::Meter;
use rhocast_measure::{Gauge, Protocol, Store, Timing};
use smallvec::SmallVec;

use super::memory::Slot;
use super::{
    About, Backend, Code, Draw, Lent, Memory, Notes, Object, check_host_memory, must_restore,
};
use crate::derivation::form::Cpu;
use crate::options::{Lever, TARGET_VARIABLE, target_in_environment};
use crate::{ArrayInfo, Derivation, Error, ErrorKind, Options, Result, Target, text};

/// The least and the most seconds for which a kernel is repeated, to measure its power.
const WINDOW_S: (f64, f64) = (0.5, 10.0);
pub const SENSOR: &str = "processor";

/// The instruction `ret`.
pub const NOTHING: [u8; 1] = [0xc3];

pub struct Host;

#[derive(Debug)]
struct HostCode {
    kernel: Kernel,
    derivation: Derivation,
    /// The code if it is our own, and how long it took to make.
    own: Option<(Program, Duration)>,
}

/// The best instruction set for which this host gets our own code, unless it gets C.
fn own_isa(options: &Options) -> Result<Option<Isa>> {
    target_in_environment()?;
    match Isa::of_host().filter(|_| !options.asks_for_c()) {
        None if options.target == Some(Target::Asm) && options.levers.is_empty() => Err(
            Error::new(ErrorKind::Environment, "target `asm` needs an x86-64 processor with AVX2"),
        ),
        isa => Ok(isa),
    }
}

fn executable(program: &[u8], entry: usize, options: &Options) -> Result<Executable> {
    Executable::new(program, entry).map_err(|error| match error {
        rhocast_device::Error::NotExecutable(_) => Error::from_device(error).hint(format!(
            "{} runs it through a C compiler, and so does {TARGET_VARIABLE}=c in the environment",
            options.frontend().option("target", "c")
        )),
        _ => Error::from_device(error),
    })
}

impl HostCode {
    fn own(derivation: &Derivation, cpu: &Cpu, best: Isa) -> Result<HostCode> {
        let (start, shape) = (Instant::now(), derivation.machine().0.shape());
        let program =
            codegen::compile(&cpu.onf, Isa::with(shape.vector_bytes, shape.registers).min(best));
        let pages = executable(program.bytes(), program.entry(), derivation.options())?;
        let names = program
            .symbols()
            .iter()
            .map(|it| (it.bytes.clone(), format!("{} {}", derivation.title(), it.name)));
        pages.name_for_profilers(names).map_err(Error::from_device)?;
        let mut signature = signature(derivation, cpu);
        let loose = |array: &&mut ArrayParameter| derivation.options().unaligned && !array.written;
        signature.arrays.iter_mut().filter(loose).for_each(|array| array.align = 1);
        let kernel = Kernel::of_pages(pages, program.stack_bytes(), signature);
        Ok(HostCode {
            kernel,
            derivation: derivation.clone(),
            own: Some((program, start.elapsed())),
        })
    }

    /// The seconds of so many calls.
    fn back_to_back(&self, memory: &mut Memory, calls: u64) -> Result<f64> {
        let (mut arguments, start) = (memory.slots.arguments(), Instant::now());
        let called =
            (0..calls).try_for_each(|_| self.kernel.launch(&mut arguments, &memory.integers));
        called.map(|()| start.elapsed().as_secs_f64()).map_err(|error| self.failure(error))
    }

    /// What has to be done before each call that is timed, if anything.
    fn preparation(&self) -> Option<&'static str> {
        match self.derivation.options().cold {
            true => Some("the flushes between cold calls"),
            false => must_restore(&self.derivation)
                .then_some("the resets of `inout` arrays between calls"),
        }
    }

    #[cold]
    fn failure(&self, error: rhocast_device::Error) -> Error {
        Error::from_call(error, self.derivation.dnf())
    }

    fn through_c(derivation: &Derivation, cpu: &Cpu) -> Result<HostCode> {
        let compiler = Lever::compiler(&derivation.options().levers)?;
        let library = Cache::in_home().load(&compiler, &cpu.source(derivation));
        let kernel = library.and_then(|library| Kernel::new(library, signature(derivation, cpu)));
        Ok(HostCode {
            kernel: kernel.map_err(Error::from_device)?,
            derivation: derivation.clone(),
            own: None,
        })
    }
}

impl Backend for Host {
    fn about(&self, threads: usize) -> Result<About> {
        let cores = host::usable_cores();
        let shared = text::count(cores, "core");
        let notes = Notes {
            ran_on: format!("{} of {}", text::count(threads, "thread"), host::processor().name),
            caveat: (threads > cores)
                .then(|| format!("{threads} threads shared {shared}; try --threads {cores}")),
            sensor: Some(SENSOR.into()),
            ..Notes::default()
        };
        Ok(About { name: "cpu".into(), kind: "cpu", notes, ..About::default() })
    }

    fn try_compiling(&self, options: &Options) -> Result<String> {
        if own_isa(options)?.is_some() {
            return executable(&NOTHING, 0, options).map(|_| "cpu".into());
        }
        let load = |compiler| Cache::in_home().load(&compiler, "void rhocast_phase(void) {}\n");
        Compiler::find().and_then(load).map(|_| "cpu".into()).map_err(Error::from_device)
    }

    fn check_memory(&self, derivation: &Derivation, host_bytes: u128) -> Result<()> {
        check_host_memory(host_bytes + derivation.form().scratch_bytes() as u128)
    }

    fn load(&self, derivation: &Derivation) -> Result<Box<dyn Code>> {
        let cpu = derivation.form().cpu().ok_or_else(|| derivation.form().refusal(derivation))?;
        Ok(Box::new(match own_isa(derivation.options())? {
            Some(best) => HostCode::own(derivation, cpu, best)?,
            None => HostCode::through_c(derivation, cpu)?,
        }))
    }

    fn meter(&self) -> std::result::Result<Meter, String> {
        let meter = Meter::processor();
        meter.lack().map(ToString::to_string).map_or(Ok(meter), Err)
    }

    fn check(&self, options: &Options) -> Result<()> {
        match own_isa(options)? {
            Some(_) => Ok(()),
            None => Lever::compiler(&[]).map(drop),
        }
    }

    /// Before the first probe, the cores always seem free.
    fn gauge(&self) -> Option<Gauge> {
        Some(Store::in_home().kept().ok().flatten().as_ref().map(Gauge::of).unwrap_or_default())
    }

    /// NVRTC needs no GPU, so the host compiles for the machine's.
    fn cubin(
        &self,
        derivation: &Derivation,
        source: &dyn Fn() -> Result<String>,
    ) -> Result<Option<Vec<u8>>> {
        let isa = derivation.machine().0.isa().and_then(|isa| isa.strip_prefix("sm_"));
        let Some(Ok(number)) = isa.map(|isa| isa.trim_end_matches('a').parse()) else {
            return Ok(None);
        };
        let source = source()?;
        let image = Nvrtc::find().and_then(|nvrtc| nvrtc.image(&Cache::in_home(), &source, number));
        image.map(|(image, _)| Some(image)).map_err(Error::from_device)
    }
}

impl Code for HostCode {
    fn launch(&self, arrays: Lent, _: &[ArrayInfo], integers: &[i64]) -> Result<()> {
        self.kernel.launch(&mut on_host(arrays)?, integers).map_err(|error| self.failure(error))
    }

    fn compile_time(&self) -> Option<Duration> {
        self.own.as_ref().map(|(_, time)| *time).or_else(|| self.kernel.library()?.compile_time())
    }

    fn repeat(&self, memory: &mut Memory, calls: u64) -> Result<f64> {
        if self.preparation().is_none() {
            return self.back_to_back(memory, calls);
        }
        let (restores, threads) = (must_restore(&self.derivation), self.derivation.threads());
        let one = |_| {
            if restores {
                memory.slots.restore();
            }
            if self.derivation.options().cold {
                flush(&memory.slots.0.iter().map(Slot::content).collect::<Vec<_>>(), threads);
            }
            self.back_to_back(memory, 1)
        };
        (0..calls).map(one).sum()
    }

    fn time(&self, memory: &mut Memory, protocol: Protocol) -> Result<(Timing, Draw)> {
        let (gauge, start) = (Host.gauge().unwrap_or_default(), Instant::now());
        let threads = self.derivation.threads();
        if let Some(preparation) = self.preparation() {
            let timing = protocol.time_singly(
                &start,
                || self.repeat(memory, 1),
                || gauge.is_free(threads),
            )?;
            return Ok((timing, Err(format!("a sensor would count {preparation}"))));
        }
        let (mut arguments, mut outcome) = (memory.slots.arguments(), Ok(()));
        let mut call = || {
            if let Err(error) = self.kernel.launch(&mut arguments, &memory.integers) {
                outcome = Err(self.failure(error));
            }
        };
        let timing = protocol.time(&start, &mut call, || gauge.is_free(threads));
        let now = || start.elapsed().as_secs_f64();
        let draw = Host.meter().map(|mut meter| meter.sustain(WINDOW_S, threads, now, call));
        outcome.map(|()| (timing, draw))
    }

    fn warning(&self) -> Option<&str> {
        self.kernel.library().and_then(Library::warning)
    }

    fn object(&self) -> Option<Object<'_>> {
        let own = self.own.as_ref().map(|(program, _)| Object::Own(program));
        own.or_else(|| Some(Object::Shared(self.kernel.library()?.path())))
    }
}

pub fn signature(derivation: &Derivation, cpu: &Cpu) -> Signature {
    let flat = cpu.onf.flattened();
    Signature {
        phases: flat.phases.iter().map(|phase| cpu.launched(derivation, phase.workers)).collect(),
        jumps: cpu.onf.status.is_some(),
        ..super::signature(derivation, |array| array.dtype.part().bytes())
    }
}

pub fn on_host<'a>(placed: Lent<'_, 'a>) -> Result<SmallVec<[Arg<'a>; 8]>> {
    let mut arrays = SmallVec::new();
    for array in placed {
        let Placed::Host(array) = array? else {
            return Err(Error::input("an array is on a GPU, and the kernel is for the cpu"));
        };
        arrays.push(array);
    }
    Ok(arrays)
}
