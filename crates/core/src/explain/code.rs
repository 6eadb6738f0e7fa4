//! What `explain` says of the machine code: its spills, its inner loops, and the busiest of those.

use rhocast_codegen::{InnerLoop, Program, Spills};
use serde::Serialize;

use crate::{Derivation, text};

/// The most lines of a loop that are printed for people.
const MOST_LINES: usize = 160;

#[derive(Serialize)]
pub struct MachineCode {
    isa: &'static str,
    bytes: usize,
    spills: SpillCount,
    loops: Vec<Loop>,
}

#[derive(Serialize)]
struct SpillCount {
    stores: usize,
    reloads: usize,
    of_accumulators: usize,
}

#[derive(Serialize)]
struct Loop {
    part: Option<String>,
    counter: String,
    instructions: usize,
    spills: SpillCount,
    assembly: Vec<String>,
    #[serde(skip)]
    iterations: f64,
}

impl From<Spills> for SpillCount {
    fn from(Spills { stores, reloads, of_accumulators }: Spills) -> SpillCount {
        SpillCount { stores, reloads, of_accumulators }
    }
}

impl Loop {
    fn of(program: &Program, inner: &InnerLoop) -> Loop {
        let InnerLoop { part, counter, iterations, bytes, instructions, spills } = inner.clone();
        let assembly = program.lines(bytes);
        Loop { part, counter, instructions, spills: spills.into(), assembly, iterations }
    }

    fn name(&self) -> String {
        let part = self.part.as_ref().map_or(String::new(), |title| format!(" in {title}"));
        format!("over {}{part}", self.counter)
    }
}

impl MachineCode {
    /// `None` unless the machine runs code of our own.
    pub fn of(derivation: &Derivation) -> Option<MachineCode> {
        let program = derivation.form().cpu()?.program(derivation)?;
        Some(MachineCode {
            isa: program.isa().name(),
            bytes: program.bytes().len(),
            spills: program.spills().into(),
            loops: program.inner_loops().iter().map(|inner| Loop::of(&program, inner)).collect(),
        })
    }

    pub fn text(&self) -> String {
        let MachineCode { isa, bytes, spills, loops } = self;
        let [stores, reloads] = [(spills.stores, "spill"), (spills.reloads, "reload")]
            .map(|(count, noun)| text::count(count, noun));
        let size = text::bytes(*bytes as f64);
        let mut page =
            text::wrap("  ", &format!("{size} of {isa}, with {stores} and {reloads} in all"));
        let work = |inner: &&Loop| inner.iterations * inner.instructions as f64;
        let Some(busiest) = loops.iter().max_by(|a, b| work(a).total_cmp(&work(b))) else {
            return page;
        };
        let row = |inner: &Loop| {
            let [all, stores, reloads] =
                [inner.instructions, inner.spills.stores, inner.spills.reloads]
                    .map(|n| n.to_string());
            let note = if inner.spills.of_accumulators > 0 { "; spills accumulators" } else { "" };
            [all, stores, reloads, inner.name() + note]
        };
        let mut rows = vec![["instructions", "spills", "reloads", "inner loop"].map(String::from)];
        rows.extend(loops.iter().map(row));
        let mut lines = busiest.assembly.clone();
        if lines.len() > MOST_LINES {
            let rest = lines.split_off(MOST_LINES).len();
            lines.push(format!(
                "  … and {}; the target asm has them all",
                text::count(rest, "more line")
            ));
        }
        page += &format!("\n{}\n", text::table("  ", &rows));
        page += &text::wrap("  ", &format!("The busiest is the loop {}:", busiest.name()));
        page + "\n" + &text::code("  ", &lines.join("\n"))
    }
}
