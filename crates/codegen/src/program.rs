//! Machine code, and what people and tools want to know of it.

use std::collections::BTreeMap;
use std::ops::Range;

use rhocast_algebra::{Index, Var, Vars};
use rhocast_onf::Onf;

use crate::code::{Code, Node};
use crate::instruction::Cause;
use crate::share::Sharing;
use crate::x86::{self, Isa, Layout, Unit};

/// The name of a program's entry, which is
/// `void rhocast_phase(int32_t phase, int32_t worker, void *const *arrays, const int64_t *integers, char *scratch)`.
pub const ENTRY: &str = "rhocast_phase";

/// Constants and instructions that run at any address which is a multiple of 64.
#[derive(Debug)]
pub struct Program {
    isa: Isa,
    layout: Layout,
    symbols: Vec<Symbol>,
    loops: Vec<InnerLoop>,
    spills: Spills,
}

/// A function of a program.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// `rc_phase0` for a phase, and `rc_shared0` for a part that several stages share.
    pub name: String,
    /// Its place in [`Program::bytes`].
    pub bytes: Range<usize>,
    /// The parts of the ONF that call it, if it is shared.
    pub callers: Option<usize>,
}

/// Instructions that move values to and from the stack, for want of registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spills {
    /// Those that store a value there.
    pub stores: usize,
    /// Those that read one.
    pub reloads: usize,
    /// Those of both that move an accumulator of the loop that they are in.
    pub of_accumulators: usize,
}

/// A loop with no other inside.
#[derive(Clone, Debug)]
pub struct InnerLoop {
    /// The title of the part of the ONF that it is in.
    pub part: Option<String>,
    /// The name of its counter.
    pub counter: String,
    /// About the most iterations that it has in a call, with those of the loops around it in its function.
    pub iterations: f64,
    /// Its place in [`Program::bytes`].
    pub bytes: Range<usize>,
    /// How many there are in it.
    pub instructions: usize,
    /// Those in one iteration.
    pub spills: Spills,
}

impl Spills {
    /// Those of some nodes, but for the arms that seldom run.
    fn of(nodes: &[Node]) -> Spills {
        let one = |node: &Node| match node {
            Node::Line(line) => {
                let in_slot = line.instruction.slot().is_some();
                let stores = line.instruction.unit() == Unit::Store;
                Spills {
                    stores: (in_slot && stores).into(),
                    reloads: (in_slot && !stores).into(),
                    of_accumulators: line.spills_accumulator.into(),
                }
            }
            Node::Loop { body, .. } => Spills::of(body),
            Node::Branch { cause: Cause::Rare, arms, .. } => Spills::of(&arms[1]),
            Node::Branch { arms, .. } => arms.iter().map(|arm| Spills::of(arm)).sum(),
            Node::Title(_) => Spills::default(),
        };
        nodes.iter().map(one).sum()
    }
}

impl std::iter::Sum for Spills {
    fn sum<I: Iterator<Item = Spills>>(all: I) -> Spills {
        all.fold(Spills::default(), |a, b| Spills {
            stores: a.stores + b.stores,
            reloads: a.reloads + b.reloads,
            of_accumulators: a.of_accumulators + b.of_accumulators,
        })
    }
}

/// Those of some nodes with their branches, but for the arms that seldom run.
fn instructions(nodes: &[Node]) -> usize {
    let one = |node: &Node| match node {
        Node::Line(_) => 1,
        Node::Loop { body, .. } => 1 + instructions(body),
        Node::Branch { cause: Cause::Rare, arms, .. } => 1 + instructions(&arms[1]),
        Node::Branch { arms, .. } => 1 + instructions(&arms[0]) + instructions(&arms[1]),
        Node::Title(_) => 0,
    };
    nodes.iter().map(one).sum()
}

/// Lists the inner loops of one function.
struct Survey<'a> {
    vars: &'a Vars,
    part: Option<String>,
    bytes: std::slice::Iter<'a, Range<usize>>,
    found: &'a mut Vec<InnerLoop>,
}

impl Survey<'_> {
    /// The greatest value of an index at some points of its variables' ranges. Its own range would be far
    /// too wide for a remainder.
    fn most(&self, index: &Index) -> i64 {
        const POINTS: i64 = 7;
        let at = |point: i64| {
            let value = |var: Var| {
                self.vars[var].min
                    + ((self.vars.extent(var) - 1) as i128 * i128::from(point) / i128::from(POINTS))
                        as i64
            };
            index.fix(&|var| Some(value(var))).eval(&[])
        };
        (0..=POINTS).map(at).max().unwrap_or(0)
    }

    fn nodes(&mut self, nodes: &[Node], times: f64) {
        for node in nodes {
            match node {
                Node::Loop { counted: Some(counted), body } => {
                    let most = self.most(&(counted.stop.clone() - &counted.start)).max(0);
                    let iterations = times * most.min(self.vars.extent(counted.var)) as f64;
                    if counted.innermost {
                        let (part, counter) =
                            (self.part.clone(), self.vars[counted.var].name.clone());
                        let bytes = self.bytes.next().cloned().unwrap_or_default();
                        let (instructions, spills) = (instructions(body) + 1, Spills::of(body));
                        self.found.push(InnerLoop {
                            part,
                            counter,
                            iterations,
                            bytes,
                            instructions,
                            spills,
                        });
                    }
                    self.nodes(body, iterations);
                }
                Node::Branch { arms, cause: Cause::Statement(all), .. }
                    if all.iter().any(|it| it.is_data() && self.most(it) < 0) =>
                {
                    self.nodes(&arms[0], 0.0);
                    self.nodes(&arms[1], times);
                }
                Node::Branch { arms, .. } => arms.iter().for_each(|arm| self.nodes(arm, times)),
                Node::Title(title) => self.part.clone_from(title),
                _ => {}
            }
        }
    }
}

impl Program {
    /// `functions` are those of the phases, and then the shared ones.
    pub(crate) fn new(onf: &Onf, sharing: &Sharing, functions: Vec<Code>, isa: Isa) -> Program {
        let layout = x86::assemble(&functions, onf.phases.len(), isa);
        let phases = (0..onf.phases.len()).map(|at| (format!("rc_phase{at}"), None));
        let mut callers = vec![0; sharing.functions.len()];
        sharing.calls.values().for_each(|call| callers[call.function] += 1);
        let shared = callers
            .into_iter()
            .enumerate()
            .map(|(at, count)| (format!("rc_shared{at}"), Some(count)));
        let starts = [&[layout.entry][..], &layout.functions, &[layout.bytes.len()]].concat();
        let names = [(ENTRY.to_string(), None)].into_iter().chain(phases).chain(shared);
        let symbols = names.zip(starts.windows(2)).map(|((name, callers), ends)| Symbol {
            name,
            bytes: ends[0]..ends[1],
            callers,
        });

        let mut loops = Vec::new();
        let owners = std::iter::repeat_n(onf, onf.phases.len()).chain(&sharing.functions);
        for ((code, owner), bytes) in functions.iter().zip(owners).zip(&layout.loops) {
            Survey { vars: &owner.vars, part: None, bytes: bytes.iter(), found: &mut loops }
                .nodes(&code.body, 1.0);
        }
        let spills = functions.iter().map(|code| Spills::of(&code.body)).sum();
        Program { isa, symbols: symbols.collect(), loops, spills, layout }
    }

    /// The instruction set that it needs.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// Its constants, and then its functions.
    pub fn bytes(&self) -> &[u8] {
        &self.layout.bytes
    }

    /// The offset of [`ENTRY`] in those bytes.
    pub fn entry(&self) -> usize {
        self.layout.entry
    }

    /// The most bytes of stack that a call takes. Only very long expressions need more than a few thousand.
    pub fn stack_bytes(&self) -> usize {
        /// Those of the entry, with the red zone below the stack pointer.
        const ENTRY_BYTES: usize = 320;
        let deepest = |shared: bool| {
            let frames = self.layout.frames.iter().zip(&self.symbols[1..]);
            frames
                .filter(|(_, symbol)| symbol.callers.is_some() == shared)
                .map(|(bytes, _)| *bytes)
                .max()
        };
        ENTRY_BYTES + deepest(false).unwrap_or(0) + deepest(true).unwrap_or(0)
    }

    /// Its functions in order. The first is [`ENTRY`].
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// Its inner loops, in order.
    pub fn inner_loops(&self) -> &[InnerLoop] {
        &self.loops
    }

    /// The spills of all its code.
    pub fn spills(&self) -> Spills {
        self.spills
    }

    /// The assembly of some of its bytes, with a line for each label and instruction.
    pub fn lines(&self, bytes: Range<usize>) -> Vec<String> {
        x86::lines(&self.layout, bytes, &BTreeMap::new())
    }

    /// A file for the GNU assembler, under some lines of comment.
    pub fn assembly(&self, heading: &[String]) -> String {
        let functions: Vec<_> =
            self.symbols.iter().map(|it| (it.name.as_str(), it.bytes.clone())).collect();
        x86::file(&self.layout, heading, &functions)
    }
}
