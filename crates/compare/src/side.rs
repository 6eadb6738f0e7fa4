//! Two forms of a kernel.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rhocast_core::backend::Object;
use rhocast_core::derivation::Problem;
use rhocast_core::options::Lever;
use rhocast_core::run::{Call, pair};
use rhocast_core::{Compiled, Device, Result, Target, Verification};
use rhocast_device::Compiler;
use rhocast_measure::paired::Protocol;

use crate::answer::{Compared, Entry};
use crate::hashes::Hashed;

/// A form of a kernel that is ready to run.
pub struct Side {
    /// Its own options, as they were given.
    text: String,
    pub(crate) problem: Problem,
    pub compiled: Compiled,
    setup_s: f64,
}

impl Side {
    /// Both sides, with their own options as they were given. Where one has a lever, the other goes
    /// through the C compiler too, unless it names a target, so that they differ in the lever alone.
    pub fn pair(mut problems: [Problem; 2], texts: [&str; 2]) -> Result<[Side; 2]> {
        if problems.iter().any(|problem| !problem.options.levers.is_empty()) {
            let on_host = problems.iter_mut().filter(|it| it.options.device == Device::default());
            on_host.for_each(|it| it.options.target = it.options.target.or(Some(Target::C)));
        }
        let [a, b] = problems;
        let a = Side::new(a, texts[0], None)?;
        let b = Side::new(b, texts[1], Some(&a))?;
        Ok([a, b])
    }

    /// Derives and compiles it, beside an `other` side.
    pub(crate) fn new(problem: Problem, text: &str, other: Option<&Side>) -> Result<Side> {
        problem.options.require_warm("comparisons")?;
        let derivation = problem.derive_to_run(other.map_or(0, |other| other.problem.bytes()))?;
        let (start, compiled) = (Instant::now(), derivation.compile()?);
        let setup_s = derivation.derive_s() + start.elapsed().as_secs_f64();
        Ok(Side { text: text.into(), problem, compiled, setup_s })
    }

    /// The shared object that a C compiler made for it, if one did.
    pub(crate) fn shared_object(&self) -> Option<&Path> {
        match self.compiled.code.object()? {
            Object::Shared(path) => Some(path),
            Object::Own(_) => None,
        }
    }

    /// The kernel's `file` if it has one, any generated C, and for a CPU, the compiled code.
    pub(crate) fn files(&self, name: &'static str, file: Option<&Path>) -> Vec<Hashed> {
        let generated = self.shared_object().map(|at| at.with_extension("c"));
        let sources = file.map(PathBuf::from).into_iter().chain(generated);
        let sources = sources.map(|path| Hashed::new(name, "source", path));
        sources.chain(self.compiled.code.object().map(|it| Hashed::binary(name, it))).collect()
    }

    /// Levers that had nothing to act on, and what its device warns of.
    fn warnings(&self) -> Result<Vec<String>> {
        let derivation = self.compiled.derivation();
        let source = || Some(derivation.form().cpu()?.source(derivation));
        let idle = |lever: &Lever| match lever {
            _ if lever.is_schedule() && derivation.threads() == 1 => Some("it runs on one thread"),
            Lever::OmpSimd if !source()?.contains("#pragma omp simd") => Some(
                "every innermost loop carries vectors from step to step; try --realization scalar",
            ),
            _ => None,
        };
        let idle = derivation.options().levers.iter().filter_map(|lever| {
            Some(format!("the lever {} has nothing to act on: {}", lever.name(), idle(lever)?))
        });
        let emulated = self.compiled.device().backend().about(1)?.notes.artifact;
        Ok(idle.chain(self.compiled.warning().map(String::from)).chain(emulated).collect())
    }

    fn entry(&self, time_s: f64, verified: &Verification) -> Entry {
        let (derivation, options) = (self.compiled.derivation(), &self.problem.options);
        let compiler = self.shared_object().and(Lever::compiler(&options.levers).ok());
        Entry::Kernel {
            options: self.text.clone(),
            kernel: derivation.title(),
            machine: derivation.machine().name().into(),
            device: options.device.to_string(),
            realization: options.realization.name().into(),
            threads: derivation.threads(),
            levers: options.levers.iter().map(|lever| lever.name().into()).collect(),
            flags: compiler.map(|it| it.flags().iter().map(ToString::to_string).collect()),
            time_s,
            setup_s: self.setup_s,
            verified: verified.clone().into(),
        }
    }
}

/// Verifies both sides and races them. `file` is the kernel's, if it has one.
pub fn kernels(
    sides: [&Side; 2],
    file: Option<&Path>,
    seed: u64,
    protocol: Protocol,
) -> Result<Compared> {
    let files = [sides[0].files("a", file), sides[1].files("b", file)].concat();
    let [a, b] = sides.map(|side| Call::of_files(&side.compiled, &side.problem.inputs, seed));
    let mut calls = [a?, b?];
    let verified = [calls[0].run()?, calls[1].run()?];
    let raced = pair::race(calls, protocol)?;
    let entries = [0, 1].map(|at| sides[at].entry(raced.times_s()[at], &verified[at]));
    let mut answer = Compared::of_sides(raced, protocol, entries, Some(seed), None);
    for ((side, verified), name) in sides.iter().zip(&verified).zip(["--a", "--b"]) {
        answer.warnings.extend(side.warnings()?);
        answer.warnings.extend(verified.warnings.iter().map(|doubt| format!("{name}: {doubt}")));
        if let Err(wrong) = verified.require("") {
            answer.failure = Some(wrong.at(name).hint("its time is that of a wrong answer"));
        }
    }
    let has_c = sides.iter().any(|side| side.shared_object().is_some());
    Ok(answer.finish(files, Compiler::find().ok().filter(|_| has_c)))
}
