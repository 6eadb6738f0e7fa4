//! Listings: the instructions of each function, counted from text.

mod line;

use std::collections::{BTreeMap, BTreeSet};

use crate::isa::{Instruction, Isa};
use crate::survey::{Counted, Survey, UNNAMED};
use crate::{Counts, Error, Unit, architecture};
use line::Line;

/// A text with no heading is a listing if at least this fraction of its statements name registers
/// of a known instruction set. In real ones most do, and in source code and prose hardly any.
const MARKED_FRACTION: f64 = 1.0 / 3.0;

/// Reads a listing line by line.
#[derive(Default)]
pub struct Reader {
    functions: Vec<Counted>,
    symbol: Option<String>,
    counts: Counts,
    /// How many instructions of this function gave away each family.
    votes: BTreeMap<Isa, usize>,
    /// What the last heading said.
    declared: Option<String>,
    /// The family of the last instruction that gave one away.
    latest: Option<Isa>,
    /// Whether the caller has said what the architecture is, so that nothing need be guessed.
    is_settled: bool,
    /// Whether functions have headings, so that labels do not start them.
    has_headings: bool,
    in_ptx: bool,
    is_assembly: bool,
    /// The architectures of PTX, and of other code that cannot be read.
    unread: BTreeSet<String>,
    statements: usize,
    marked: usize,
}

impl Reader {
    /// For a disassembler's output. Code that it gives no name is called `symbol`.
    pub fn of(architecture: &str, symbol: Option<&str>) -> Reader {
        Reader {
            declared: Some(architecture.into()),
            latest: Isa::named(architecture),
            is_settled: true,
            has_headings: symbol.is_some(),
            symbol: symbol.map(String::from),
            ..Reader::default()
        }
    }

    pub fn line(&mut self, text: &str) {
        match line::parse(text) {
            Line::Architecture(_) if self.is_settled => {}
            Line::Architecture(name) if self.in_ptx && text.contains(".target") => {
                self.unread.insert(line::virtual_name(&name));
            }
            Line::Architecture(name) => self.declare(name),
            Line::Ptx => self.in_ptx = true,
            Line::Function(name) => {
                (self.in_ptx, self.has_headings) = (false, true);
                self.start(name);
            }
            _ if self.in_ptx || self.is_unknown_isa() => {}
            Line::Label(name) if !self.has_headings => self.start(name),
            Line::Instruction(instruction) => self.count(instruction),
            Line::Undecoded => self.counts.add_undecoded(),
            Line::Assembly => self.is_assembly = true,
            Line::Foreign => self.statements += 1,
            Line::Label(_) | Line::Nothing => {}
        }
    }

    pub fn finish(&mut self) -> Vec<Counted> {
        self.close();
        std::mem::take(&mut self.functions)
    }

    fn declare(&mut self, name: String) {
        // cuobjdump repeats the architecture after a function's name, and may leave out its suffix.
        if self.counts.instructions > 0 {
            self.close();
        } else if self.symbol.is_some() && self.declared.as_ref().is_some_and(|d| d.contains(&name))
        {
            return;
        }
        self.latest = Isa::named(&name);
        if self.latest.is_none() {
            self.unread.insert(name.clone());
        }
        (self.declared, self.in_ptx) = (Some(name), false);
    }

    fn is_unknown_isa(&self) -> bool {
        self.declared.is_some() && self.latest.is_none()
    }

    fn start(&mut self, name: &str) {
        self.close();
        self.symbol = Some(name.into());
    }

    fn count(&mut self, instruction: Instruction) {
        self.statements += 1;
        if let Some(isa) = (!self.is_settled).then(|| Isa::of(instruction)).flatten() {
            *self.votes.entry(isa).or_default() += 1;
            (self.latest, self.marked) = (Some(isa), self.marked + 1);
        }
        match self.latest {
            Some(isa) => {
                let kind = isa.kind(instruction);
                let lanes = kind.filter(|kind| kind.reaches(Unit::Vector));
                self.counts.add(isa.opcode(instruction), kind);
                let bits = lanes.and_then(|_| isa.vector_bits(instruction));
                self.counts.uses(isa.extension(instruction), bits);
            }
            None => self.counts.add(instruction.mnemonic, None),
        }
        // RDNA 3 issues two at once, as `v_dual_… :: v_dual_…`.
        if let Some((_, second)) = instruction.operands.split_once(" :: ")
            && let Some(mnemonic) = second.split_whitespace().next()
        {
            let second = Instruction { mnemonic, operands: "" };
            self.counts.add(mnemonic, Isa::Amd.kind(second));
        }
    }

    fn close(&mut self) {
        let (symbol, counts) = (self.symbol.take(), std::mem::take(&mut self.counts));
        let voted = std::mem::take(&mut self.votes).into_iter().max_by_key(|(_, votes)| *votes);
        let voted = voted.map(|(isa, _)| isa);
        // The words of a heading, such as `Disassembly of section`, look like instructions too.
        if counts.instructions == 0 || (symbol.is_none() && voted.is_none()) {
            return;
        }
        let agrees = |name: &String| voted.is_none() || Isa::named(name) == voted;
        let guessed = voted.or(self.latest).map(|isa| isa.name().to_owned());
        if let Some(architecture) = self.declared.clone().filter(agrees).or(guessed) {
            let symbol = symbol.unwrap_or_else(|| UNNAMED.into());
            self.functions.push(Counted { symbol, architecture, counts });
        }
    }

    fn is_listing(&self) -> bool {
        let is_marked =
            self.is_assembly || self.marked as f64 >= MARKED_FRACTION * self.statements as f64;
        self.declared.is_some() || !self.unread.is_empty() || (self.marked > 0 && is_marked)
    }
}

/// Reads the user's text. `isa` is that of [`crate::Options`].
pub fn survey(text: &str, isa: Option<&str>) -> Result<Survey, Error> {
    let mut reader = Reader::default();
    text.lines().for_each(|line| reader.line(line));
    if text.trim().is_empty() {
        return Err(Error::Input("it is empty".into()));
    } else if !reader.is_listing() {
        let message = "it is text, but neither a listing of machine code nor a profile of Nsight \
                       Compute or rocprof\nhint: source code does not show what is reached; compile it first";
        return Err(Error::Input(message.into()));
    }
    let mut functions = reader.finish();
    let read = functions.iter().map(|function| function.architecture.clone());
    let held: BTreeSet<String> = read.chain(reader.unread.iter().cloned()).collect();
    let runs = |name: &String| architecture::runs_on(name, isa?);
    let any_runs = held.iter().map(runs).max().flatten();
    if any_runs == Some(true) {
        functions.retain(|function| runs(&function.architecture) == Some(true));
        reader.unread.retain(|name| runs(name) == Some(true));
    }
    // PTX that stands beside machine code is only its fallback.
    let has_sass = functions.iter().any(|f| Isa::named(&f.architecture) == Some(Isa::Sass));
    reader.unread.retain(|name| !(has_sass && name.starts_with(architecture::PTX)));
    Ok(Survey { functions, held, unread: reader.unread, runs: any_runs })
}
