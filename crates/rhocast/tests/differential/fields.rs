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
    // The largest of a few draws has sides that are long enough for a matrix unit.
    let draws = (0..6).map(|_| sized(&text, rng, 4 * points));
    draws.max_by_key(|source| source.dnf().map_or(0, |dnf| most_terms(&dnf))).unwrap()
}
