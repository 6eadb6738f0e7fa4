//! This host's processor, with code from its C compiler.

use std::path::Path;
use std::time::{Duration, Instant};

use rhocast_device::gpu::{Nvrtc, Placed};
use rhocast_device::{Arg, Cache, Compiler, Kernel, Signature, host};
use rhocast_energy::Meter;
use rhocast_measure::{Gauge, Protocol, Store, Timing};
use smallvec::SmallVec;

use super::{About, Backend, Code, Draw, Lent, Memory, Notes, check_host_memory};
use crate::derivation::form::Cpu;
use crate::options::Lever;
use crate::{ArrayInfo, Derivation, Error, Result, text};

/// The least and the most seconds for which a kernel is repeated, to measure its power.
const WINDOW_S: (f64, f64) = (0.5, 10.0);
pub const SENSOR: &str = "processor";

pub struct Host;

#[derive(Debug)]
struct HostCode {
    kernel: Kernel,
    threads: usize,
}

impl Backend for Host {
    fn about(&self, threads: usize) -> Result<About> {
        let (compiler, cores) =
            (Compiler::find().map_err(Error::from_device)?, host::usable_cores());
        let shared = text::count(cores, "core");
        let notes = Notes {
            ran_on: format!("{} of {}", text::count(threads, "thread"), host::processor().name),
            suspect: format!("the C compiler `{}`", compiler.command()),
            caveat: (threads > cores)
                .then(|| format!("{threads} threads shared {shared}; try --threads {cores}")),
            sensor: Some(SENSOR.into()),
            ..Notes::default()
        };
        Ok(About { name: "cpu".into(), kind: "cpu", notes, ..About::default() })
    }

    fn try_compiling(&self) -> Result<String> {
        let load = |compiler| Cache::in_home().load(&compiler, "void rhocast_phase(void) {}\n");
        Compiler::find().and_then(load).map(|_| "cpu".into()).map_err(Error::from_device)
    }

    fn check_memory(&self, derivation: &Derivation, host_bytes: u128) -> Result<()> {
        check_host_memory(host_bytes + derivation.form().scratch_bytes() as u128)
    }

    fn load(&self, derivation: &Derivation) -> Result<Box<dyn Code>> {
        let cpu = derivation.form().cpu().ok_or_else(|| derivation.form().refusal(derivation))?;
        let compiler = Lever::compiler(&derivation.options().levers)?;
        let library = Cache::in_home().load(&compiler, &cpu.source(derivation));
        let kernel = library.and_then(|library| Kernel::new(library, signature(derivation, cpu)));
        Ok(Box::new(HostCode {
            kernel: kernel.map_err(Error::from_device)?,
            threads: derivation.threads(),
        }))
    }

    fn meter(&self) -> std::result::Result<Meter, String> {
        let meter = Meter::processor();
        meter.lack().map(ToString::to_string).map_or(Ok(meter), Err)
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
        self.kernel.launch(&mut on_host(arrays)?, integers).map_err(Error::from_device)
    }

    fn compile_time(&self) -> Option<Duration> {
        self.kernel.library().compile_time()
    }

    fn repeat(&self, memory: &mut Memory, calls: u64) -> Result<f64> {
        let (mut arguments, start) = (memory.slots.arguments(), Instant::now());
        let called =
            (0..calls).try_for_each(|_| self.kernel.launch(&mut arguments, &memory.integers));
        called.map(|()| start.elapsed().as_secs_f64()).map_err(Error::from_device)
    }

    fn time(&self, memory: &mut Memory, protocol: Protocol) -> Result<(Timing, Draw)> {
        let (mut arguments, mut outcome) = (memory.slots.arguments(), Ok(()));
        let mut call = || {
            if let Err(error) = self.kernel.launch(&mut arguments, &memory.integers) {
                outcome = Err(Error::from_device(error));
            }
        };
        let (gauge, start) = (Host.gauge().unwrap_or_default(), Instant::now());
        let timing = protocol.time(&start, &mut call, || gauge.is_free(self.threads));
        let now = || start.elapsed().as_secs_f64();
        let draw = Host.meter().map(|mut meter| meter.sustain(WINDOW_S, self.threads, now, call));
        outcome.map(|()| (timing, draw))
    }

    fn warning(&self) -> Option<&str> {
        self.kernel.library().warning()
    }

    fn object(&self) -> Option<&Path> {
        Some(self.kernel.library().path())
    }
}

pub fn signature(derivation: &Derivation, cpu: &Cpu) -> Signature {
    let phases =
        cpu.onf.phases.iter().map(|phase| cpu.launched(derivation, phase.workers)).collect();
    Signature { phases, ..super::signature(derivation, |array| array.dtype.bytes()) }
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
