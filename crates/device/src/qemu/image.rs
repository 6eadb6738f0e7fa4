//! A kernel as a static program for another CPU.

use std::time::{Duration, Instant};
use std::{env, fs};

use super::{Family, Target};
use crate::{Cache, Error, Signature, TransientFolder};

/// All that a kernel lacks to be a program.
const GUEST: &str = include_str!("guest.c");

/// A program that calls `rhocast_phase`, with the signature that each call is checked against.
#[derive(Debug)]
pub struct Image {
    pub(super) target: Target,
    pub(super) signature: Signature,
    bytes: Vec<u8>,
    compile_time: Option<Duration>,
}

impl Target {
    /// Compiles `source`, which defines `rhocast_phase`, unless the cache has it. It needs no QEMU.
    pub fn build(self, cache: &Cache, source: &str, signature: Signature) -> Result<Image, Error> {
        let mut link = vec!["-static", "-nostdlib"];
        // A linker would address data from a register that only the C library sets.
        link.extend((self.family == Family::RiscV64).then_some("-Wl,--no-relax"));
        let (compiler, start) = (self.compiler()?, Instant::now());
        let source = format!("{source}\n{}\n{GUEST}", tables(&signature));
        let compile = || {
            let folder = TransientFolder::new().map_err(Error::io(env::temp_dir()))?;
            let program = folder.path().join("kernel");
            compiler.compile(&source, &program, &link)?;
            fs::read(&program).map_err(Error::io(program))
        };
        let identity = format!("{} {link:?}", compiler.identity());
        let (bytes, was_cached) = cache.image(&identity, &source, compile)?;
        let compile_time = (!was_cached).then(|| start.elapsed());
        Ok(Image { target: self, signature, bytes, compile_time })
    }
}

impl Image {
    /// The ELF file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How long the compiler took, or `None` if the code came from the cache.
    pub fn compile_time(&self) -> Option<Duration> {
        self.compile_time
    }
}

/// What guest.c is told of the kernel. C has no empty arrays, so each list has a 0 at its end.
fn tables(Signature { arrays, integers, phases, scratch_bytes, jumps }: &Signature) -> String {
    let bytes: String = arrays.iter().map(|array| format!("{}, ", array.bytes)).collect();
    let written: String = arrays.iter().map(|a| format!("{}, ", u8::from(a.written))).collect();
    let workers: String = phases.iter().map(|workers| format!("{workers}, ")).collect();
    format!(
        "enum {{ guest_arrays = {}, guest_integers = {}, guest_jumps = {} }};\n\
         static const long guest_bytes[] = {{{bytes}0}}, guest_written[] = {{{written}0}};\n\
         static const long guest_workers[] = {{{workers}0}}, guest_scratch = {scratch_bytes};",
        arrays.len(),
        integers.len(),
        u8::from(*jumps)
    )
}
