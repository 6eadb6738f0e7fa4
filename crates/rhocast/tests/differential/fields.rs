//! Kernels as people write them, at generated sizes: those of `fields.moa` and of `examples/`.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use rhocast_algebra::{Dnf, Kernel};
use rhocast_testkit::{EXAMPLES, examples};

use crate::writer::Source;

/// Any of the kernels, at sizes that it accepts and at which no stage has more than `points` terms.
pub fn generate(rng: &mut Rng, points: i64) -> Source {
    let mut texts: Vec<String> =
        include_str!("fields.moa").split("\n\n").skip(1).map(String::from).collect();
    texts.extend(examples().iter().map(|name| example(name)));
    let text = rng.choice(texts).unwrap();
    sized(&text, rng, points)
}

pub fn example(name: &str) -> String {
    fs::read_to_string(Path::new(EXAMPLES).join(name).with_extension("moa")).unwrap()
}

/// A kernel at sizes that it accepts, and at which no stage has more than `points` terms.
pub fn sized(text: &str, rng: &mut Rng, points: i64) -> Source {
    let lines = text.lines().filter(|line| !line.starts_with("size "));
    let text: String = lines.flat_map(|line| [line, "\n"]).collect();

    let kernel = Kernel::parse("field", &text).unwrap_or_else(|error| panic!("{error}"));
    for _ in 0..10_000 {
        let draw = |(name, _): &(String, _)| {
            let most = rng.choice([3, 8, 20, 50, 150]).unwrap();
            (name.clone(), rng.i64(1..=most))
        };
        let source = Source {
            text: text.clone(),
            sizes: kernel.signature().sizes.iter().map(draw).collect(),
        };
        if source.dnf().is_ok_and(|dnf| most_terms(&dnf) <= points) {
            return source;
        }
    }
    panic!("no small sizes suit\n{text}")
}

fn most_terms(dnf: &Dnf) -> i64 {
    let terms = dnf.stages.iter().map(|stage| {
        let folded = stage.fold.iter().flat_map(|fold| &fold.axes).map(|axis| &axis.var);
        let counters = dnf.nest(stage).into_iter().map(|id| &dnf[id].axis.var);
        stage
            .axes
            .iter()
            .chain(counters)
            .chain(folded)
            .map(|var| dnf.vars.extent(*var))
            .fold(1, i64::saturating_mul)
    });
    terms.chain(dnf.arrays.iter().map(|array| array.elements())).max().unwrap_or(0)
}

/// One of the fused kernels that are benchmarked on GPUs: variants of attention, and products that meet.
#[allow(dead_code, reason = "not every test that includes this file uses it")]
pub fn fused(rng: &mut Rng, points: i64) -> Source {
    let files = fs::read_dir(Path::new(EXAMPLES).join("../benchmarks/gpu")).unwrap();
    let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    paths.sort();
    let text = fs::read_to_string(rng.choice(paths).unwrap()).unwrap();
    let sizes = Kernel::parse("fused", &text).unwrap().signature().sizes.clone();
    let text =
        String::from_iter(text.split_inclusive('\n').filter(|line| !line.starts_with("size ")));
    // Batches and heads are few, so that the other sides are long enough for a matrix unit.
    let mut draw = |(name, usual): &(String, Option<i64>)| {
        (name.clone(), rng.i64(if *usual > Some(64) { 7..=44 } else { 1..=4 }))
    };
    let mut all = (0..300)
        .map(|_| Source { text: text.clone(), sizes: sizes.iter().map(&mut draw).collect() });
    let found = all.find(|source| source.dnf().is_ok_and(|dnf| most_terms(&dnf) <= 4 * points));
    found.unwrap_or_else(|| sized(&text, rng, 4 * points))
}
