//! Reads the instructions of one block: what they take of the core, and the memory that they touch.

use std::collections::BTreeMap;

use rhocast_algebra::index::gcd;
use rhocast_algebra::{Index, Var};
use rhocast_codegen::{self as codegen, Address, Bank, Base, Instruction, Operand, Register, Unit};
use rhocast_onf::{BufferId, Onf, Space};

use super::{Access, Counts, Name, Op, Place};
use crate::Bound;
use crate::core::{Class, Core};
use crate::traffic::Touch;

/// Stores that a loop moves by at most so many of their lengths are taken to fill their lines.
const ADJOINING_STORES: i64 = 8;
/// The bytes from one origin of a [`Place`] to the next, and from one stack slot to the next.
const ORIGINS: (i64, i64) = (1 << 44, 256);

/// What a block consists of.
#[derive(Default)]
pub(crate) struct Read {
    pub ops: Vec<Op>,
    pub counts: Counts,
    pub touches: Vec<Touch>,
}

impl Read {
    /// The cycles of its busiest resource: the front end, or a set of ports with all that can go to no others.
    pub fn busiest(&self, core: &Core) -> (f64, Bound) {
        let mut sets = BTreeMap::<u32, f64>::new();
        let accesses = self.ops.iter().flat_map(|op| &op.access).map(|access| access.class);
        for class in self.ops.iter().map(|op| op.class).chain(accesses).filter(|it| it.ports != 0) {
            *sets.entry(class.ports).or_default() += class.cycles;
        }
        let of_set = |set: u32| {
            let inside = sets.iter().filter(|(own, _)| *own & !set == 0);
            (
                inside.map(|(_, cycles)| cycles).sum::<f64>() / f64::from(set.count_ones()),
                core.bound(set),
            )
        };
        let fetched = |run: &[Op]| {
            run.len() as f64 * core.issue
                + if run[run.len() - 1].jumps { core.jump(run.len()) } else { 0.0 }
        };
        let front = self.ops.split_inclusive(|op| op.jumps).map(fetched).sum();
        let unions = sets
            .keys()
            .flat_map(|a| sets.keys().map(move |b| a | b))
            .filter(|set| !sets.contains_key(set));
        let all = unions.chain(sets.keys().copied()).map(of_set);
        all.fold((front, Bound::Issue), |most, own| if own.0 >= most.0 { own } else { most })
    }
}

pub(crate) struct Reader<'a> {
    onf: &'a Onf,
    core: &'a Core,
    /// The counter of the nearest serial loop around it.
    nearest: Option<Var>,
    pub read: Read,
    /// The position of each touch.
    touches: BTreeMap<(BufferId, Index), usize>,
    /// Where the last store to each buffer ended.
    ends: BTreeMap<BufferId, Index>,
}

fn names<const N: usize>(mut registers: impl Iterator<Item = Register>) -> [Name; N] {
    std::array::from_fn(|_| registers.next().map_or(0, |it| 1 + 32 * it.bank as u8 + it.number))
}

impl<'a> Reader<'a> {
    pub fn new(onf: &'a Onf, core: &'a Core, nearest: Option<Var>) -> Self {
        let (read, touches, ends) = Default::default();
        Reader { onf, core, nearest, read, touches, ends }
    }

    /// Adds an instruction, whose operand in memory may stand for elements of a buffer.
    pub fn line(&mut self, instruction: &Instruction<Register>, touch: Option<&codegen::Touch>) {
        let (unit, width) = (instruction.unit(), self.width_of(instruction));
        let memory = instruction.memory().filter(|(_, bytes)| *bytes > 0);
        let class = self.core.class(unit, width);
        if class.is_vector() {
            self.read.counts.compute(unit, width, self.core);
        }
        let access = memory.map(|memory| Box::new(self.access(instruction, touch, memory)));
        let sources = match memory {
            Some(_) => names(instruction.sources()),
            None => names(instruction.reads()),
        };
        let [result] = names(instruction.result.into_iter().map(|(register, _)| register));
        for _ in 1..instruction.length() {
            self.read.ops.push(Op { unit, class, sources, result, access: None, jumps: false });
        }
        self.read.ops.push(Op { unit, class, sources, result, access, jumps: false });
    }

    /// Adds a taken branch. A conditional one goes through the core as one with its comparison.
    pub fn jump(&mut self) {
        match self.read.ops.last_mut() {
            Some(test) if test.unit == Unit::Test && !test.jumps => test.jumps = true,
            _ => {
                let (unit, class) = (Unit::Rename, Class::default());
                self.read.ops.push(Op {
                    unit,
                    class,
                    sources: [0; _],
                    result: 0,
                    access: None,
                    jumps: true,
                });
            }
        }
    }

    /// The fraction of the widest vector that so many bytes of the compute type are, or 0 for one element.
    fn width(&self, bytes: i64) -> f64 {
        let is_scalar = bytes <= self.onf.compute.bytes();
        if is_scalar { 0.0 } else { (bytes as f64 / self.core.vector_bytes as f64).min(1.0) }
    }

    fn width_of(&self, instruction: &Instruction<Register>) -> f64 {
        let of_vector = |operand: &Operand<Register>| match operand {
            Operand::Value(Register { bank: Bank::Vector, .. }, bytes) => Some(*bytes),
            _ => None,
        };
        let operand = instruction.operands.iter().rev().find_map(of_vector).unwrap_or(0);
        // The result of an operation on one element is a whole register too.
        let result = instruction
            .result
            .filter(|(register, bytes)| register.bank == Bank::Vector && *bytes > 16);
        self.width(result.map_or(operand, |(_, bytes)| bytes.max(operand)).into())
    }

    fn access(
        &mut self,
        instruction: &Instruction<Register>,
        touch: Option<&codegen::Touch>,
        (address, bytes): (Address<Register>, u16),
    ) -> Access {
        let (unit, core) = (instruction.unit(), self.core);
        let cached = touch.filter(|_| !instruction.is_nontemporal() && unit != Unit::Prefetch);
        let width =
            self.width(touch.map_or(bytes.into(), |it| it.count * self.onf.compute.bytes()));
        let (split, masked) =
            (cached.map_or(0.0, |it| self.split(it)), instruction.is_masked_access());
        let class = match unit {
            Unit::Store => {
                core.store(width, split, masked, cached.is_none_or(|it| self.adjoins(it)))
            }
            _ => core.load(width, split, masked),
        };
        let nontemporal_bytes = if instruction.is_nontemporal() { bytes.into() } else { 0 };
        let Counts { loaded, stored, .. } = &mut self.read.counts;
        if unit == Unit::Store { stored } else { loaded }.add(1.0, width);
        self.read.counts.nontemporal_bytes += nontemporal_bytes as f64;
        Access {
            class,
            address: names(address.parts()),
            place: self.place(cached, (address, bytes)),
            buffer: touch.map(|touch| touch.buffer),
            touch: cached.map(|touch| self.touch(touch, unit == Unit::Store)),
            split,
            is_wide: width == 1.0,
            nontemporal_bytes,
        }
    }

    fn place(
        &self,
        touch: Option<&codegen::Touch>,
        (address, bytes): (Address<Register>, u16),
    ) -> Option<Place> {
        if let Some(codegen::Touch { buffer, offset, count }) = touch {
            let (origin, own) =
                (ORIGINS.0 * (1 + i64::from(buffer.0 % (1 << 18))), &self.onf[*buffer]);
            let element = own.dtype.bytes();
            let place =
                || Place { origin, element, offset: offset.clone(), bytes: count * element };
            return (!matches!(own.space, Space::Argument { written: false, .. })).then(place);
        }
        let origin = match address.base {
            Base::Frame => 0,
            Base::Slot(slot) => -ORIGINS.1 * (1 + i64::from(slot)),
            _ => return None,
        };
        let offset = i64::from(address.displacement).into();
        Some(Place { origin, element: 1, offset, bytes: bytes.into() })
    }

    /// Whether a store goes on where the last one ended. Their parts of a line leave as one.
    fn adjoins(&mut self, codegen::Touch { buffer, offset, count }: &codegen::Touch) -> bool {
        let step = self.nearest.and_then(|var| offset.stride(var));
        match self.ends.insert(*buffer, offset.clone() + *count) {
            Some(end) => end == *offset,
            None => step.is_some_and(|step| (0..=ADJOINING_STORES * count).contains(&step)),
        }
    }

    /// The fraction of its executions in which it spans two lines. Arrays are taken to start on a line.
    fn split(&self, codegen::Touch { buffer, offset, count }: &codegen::Touch) -> f64 {
        let (element, line) = (self.onf[*buffer].dtype.bytes(), self.core.line);
        if *count == 1 {
            return 0.0;
        }
        let align = offset.terms().iter().fold(line, |g, (_, k)| gcd(k.saturating_mul(element), g));
        let phase = offset.constant().saturating_mul(element).rem_euclid(align);
        // A unit that takes a vector in pieces does not mind the end of a line between two of them.
        let splits = |at: &i64| at + count * element > line && (line - at) % self.core.piece != 0;
        let places = (phase..line).step_by(align as usize);
        (places.filter(splits).count() as i64 * align) as f64 / line as f64
    }

    /// Adds some elements to their touch, and gives its position.
    pub fn touch(&mut self, one: &codegen::Touch, written: bool) -> usize {
        let (start, all) = (one.offset.constant(), &mut self.read.touches);
        let new = |(buffer, offset): &(BufferId, Index)| {
            all.push(Touch {
                buffer: *buffer,
                offset: offset.clone(),
                pieces: Vec::new(),
                written,
            });
            all.len() - 1
        };
        let at =
            *self.touches.entry((one.buffer, one.offset.clone() - start)).or_insert_with_key(new);
        all[at].pieces.push((start, one.count));
        all[at].written |= written;
        at
    }
}
