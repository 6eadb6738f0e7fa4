//! Another CPU than the host's, under QEMU.

use std::time::Duration;

use rhocast_device::Cache;
use rhocast_device::qemu::{Emulator, Family, Image, Kernel, Target};
use rhocast_energy::Meter;
use rhocast_measure::{Protocol, Timing, Warning};

use super::{
    About, Backend, Code, Draw, Lent, Memory, Notes, check_host_memory, cpu, must_restore,
};
use crate::derivation::form::Cpu;
use crate::{ArrayInfo, Derivation, Error, Options, Result};

/// Goes beside each rate of an emulator.
pub const ARTIFACT: &str = "an artifact of the emulator";
/// The host's sensors would show the emulator's draw.
const UNMETERED: &str = "the processor is emulated";

pub struct Qemu(pub Family);

#[derive(Debug)]
struct Emulated {
    kernel: Kernel,
    derivation: Derivation,
}

impl Qemu {
    fn find(&self) -> Result<Emulator> {
        Emulator::find(self.0).map_err(Error::from_device)
    }
}

/// The loops as a program for `target`. It needs a compiler, and no emulator.
pub fn image(derivation: &Derivation, cpu: &Cpu, target: Target) -> Result<Image> {
    if let Some(lever) = derivation.options().levers.first() {
        let name = lever.name();
        return Err(Error::input(format!(
            "the lever {name} is for the cpu: an emulator's time says nothing about it"
        )));
    }
    let (source, signature) = (cpu.source(derivation), cpu::signature(derivation, cpu));
    target.build(&Cache::in_home(), &source, signature).map_err(Error::from_device)
}

impl Backend for Qemu {
    fn about(&self, _: usize) -> Result<About> {
        let (emulator, name) = (self.find()?, self.0.emulator());
        let notes = Notes {
            ran_on: name.clone(),
            setup: Some(emulator.to_string()),
            suspect: Some(format!("`{emulator}` or its C compiler")),
            artifact: Some(format!("this ran under {name}: each time is {ARTIFACT}")),
            sensor: Some(cpu::SENSOR.into()),
            ..Notes::default()
        };
        Ok(About {
            name,
            kind: "emulator",
            model: Some(emulator.cpu().into()),
            driver: None,
            notes,
        })
    }

    fn try_compiling(&self, _: &Options) -> Result<String> {
        let asked = self.find()?.vector_bytes(&Cache::in_home());
        asked.map(|_| self.0.emulator()).map_err(Error::from_device)
    }

    /// The emulator has its own copy of each array.
    fn check_memory(&self, derivation: &Derivation, host_bytes: u128) -> Result<()> {
        check_host_memory(host_bytes + derivation.form().memory_bytes() as u128)
    }

    fn load(&self, derivation: &Derivation) -> Result<Box<dyn Code>> {
        let found = derivation.form().cpu().zip(Cpu::target(derivation));
        let (cpu, target) = found.ok_or_else(|| derivation.form().refusal(derivation))?;
        let kernel = self.find()?.load(image(derivation, cpu, target)?);
        Ok(Box::new(Emulated { kernel, derivation: derivation.clone() }))
    }

    fn meter(&self) -> std::result::Result<Meter, String> {
        Err(UNMETERED.into())
    }
}

impl Code for Emulated {
    fn launch(&self, arrays: Lent, _: &[ArrayInfo], integers: &[i64]) -> Result<()> {
        let called = self.kernel.launch(&mut cpu::on_host(arrays)?, integers);
        called.map_err(|error| Error::from_call(error, self.derivation.dnf()))
    }

    fn compile_time(&self) -> Option<Duration> {
        self.kernel.image().compile_time()
    }

    fn repeat(&self, memory: &mut Memory, calls: u64) -> Result<f64> {
        let Memory { slots, integers, sessions, .. } = memory;
        let at = sessions
            .iter()
            .position(|session| session.runs(&self.kernel))
            .unwrap_or(sessions.len());
        if at == sessions.len() {
            sessions.push(self.kernel.start().map_err(Error::from_device)?);
        }
        let restores = must_restore(&self.derivation);
        let (batches, calls) = if restores { (calls, 1) } else { (1, calls) };
        let batch = |_| {
            if restores {
                slots.restore();
            }
            let called = sessions[at].repeat(&mut slots.arguments(), integers, calls);
            called.map_err(|error| Error::from_call(error, self.derivation.dnf()))
        };
        (0..batches).map(batch).sum()
    }

    /// An emulator has no caches to warm, so a long first call is as good as any other.
    fn time(&self, memory: &mut Memory, protocol: Protocol) -> Result<(Timing, Draw)> {
        let (time_s, warnings) = (memory.first_s, vec![Warning::TimedOnce]);
        let timing = match time_s > protocol.patience_s {
            true => Timing { time_s, samples_s: vec![time_s], calls: 1, warnings },
            false => {
                protocol.time_windows(|calls| Ok(self.repeat(memory, calls)? / calls as f64))?
            }
        };
        Ok((timing, Err(UNMETERED.into())))
    }
}
