//! From the images in a binary to the instructions of each function.

mod sass;
mod tool;
mod x86;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::Error;
use crate::architecture::{rank, runs_on};
use crate::binary::{Code, Image, Set};
use crate::isa::Isa;
use crate::survey::{Counted, Survey};

/// So many objects of an archive go to one run of a disassembler, which takes longer to start than
/// to read one.
const BATCH: usize = 64;

/// Reads the code that a machine of this `isa` would load, or all of it if that is none.
pub fn survey(sets: Vec<Set>, isa: Option<&str>) -> Result<Survey, Error> {
    let mut survey = Survey::default();
    survey.held.extend(sets.iter().flatten().map(|image| image.architecture.clone()));
    survey.runs = isa.and_then(|isa| survey.held.iter().map(|code| runs_on(code, isa)).max()?);
    let isa = isa.filter(|_| survey.runs == Some(true));
    let (unread, mut images): (Vec<_>, Vec<_>) =
        sets.into_iter().flat_map(|set| loaded(set, isa)).partition(is_unread);
    survey.unread.extend(unread.into_iter().map(|image| image.architecture));

    images.sort_by_cached_key(|image| rank(&image.architecture));
    let alike = images.chunk_by(|a, b| a.architecture == b.architecture);
    let jobs: Vec<&[Image]> = alike.flat_map(|run| run.chunks(batch(&run[0]))).collect();
    for functions in decode_in_parallel(&jobs) {
        survey.functions.extend(functions?);
    }
    Ok(survey)
}

fn is_unread(image: &Image) -> bool {
    matches!(image.code, Code::Unread)
}

/// A driver takes the newest machine code that runs, and compiles an intermediate form only if
/// there is none. With no machine in mind, all the machine code is of interest, but for the same
/// kernels on chips that have no matrix unit and need a slow disassembler.
fn loaded<'a>(mut set: Set<'a>, isa: Option<&str>) -> Set<'a> {
    set.retain(|image| isa.is_none_or(|isa| runs_on(&image.architecture, isa) == Some(true)));
    if !set.iter().all(is_unread) {
        set.retain(|image| !is_unread(image));
    }
    if isa.is_some() {
        let newest = set.iter().map(|image| rank(&image.architecture)).max();
        set.retain(|image| Some(rank(&image.architecture)) == newest);
    } else if set.iter().any(|image| sass::is_known(&image.architecture)) {
        set.retain(|image| !sass::is_older(&image.architecture));
    }
    set
}

fn batch(image: &Image) -> usize {
    match Isa::named(&image.architecture) {
        Some(Isa::Aarch64 | Isa::RiscV | Isa::Amd) => BATCH,
        _ => 1,
    }
}

/// The images are of one architecture.
fn decode(images: &[Image]) -> Result<Vec<Counted>, Error> {
    let architecture = &images[0].architecture;
    let mut files = Vec::new();
    for image in images {
        match &image.code {
            Code::Elf(packed) => files.push(packed.unpack()?),
            Code::Heap { name, bytes } => return tool::iga(architecture, name, bytes),
            Code::Unread => {}
        }
    }
    match Isa::named(architecture) {
        Some(Isa::X86) => x86::functions(architecture, &files[0]),
        Some(Isa::Sass) if sass::is_known(architecture) => sass::kernels(architecture, &files[0]),
        Some(Isa::Sass) => tool::nvdisasm(architecture, &files[0]),
        _ => tool::objdump(architecture, &files),
    }
}

/// The results in the order of the jobs. Once a job has failed, no other is started.
fn decode_in_parallel(jobs: &[&[Image]]) -> impl Iterator<Item = Result<Vec<Counted>, Error>> {
    let results = vec![OnceLock::new(); jobs.len()];
    let next = AtomicUsize::new(0);
    let worker = || loop {
        let at = next.fetch_add(1, Ordering::Relaxed);
        let Some(job) = jobs.get(at) else { return };
        if results[at].get_or_init(|| decode(job)).is_err() {
            next.store(jobs.len(), Ordering::Relaxed);
        }
    };
    thread::scope(|scope| {
        for _ in 1..rhocast_device::host::usable_cores().min(jobs.len()) {
            scope.spawn(worker);
        }
        worker();
    });
    results.into_iter().filter_map(OnceLock::into_inner)
}
