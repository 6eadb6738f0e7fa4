//! Lays a program out: its constants, the entry, and then each function with its branches.
//!
//! The entry saves the registers that its caller keeps, and aligns the stack for the widest vector.
//! Every function may then change any register, and keeps that alignment for those that it calls.

use std::ops::Range;

use iced_x86::Mnemonic::*;
use iced_x86::Register as X;
use iced_x86::{Code as Form, Mnemonic};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::encode::{Argument, Encoder, Memory};
use super::{Isa, Unit, WIDEST_BYTES};
use crate::code::{Code, Node, Register};
use crate::instruction::{Address, Bank, Base, Cause, Condition, Counted, Instruction, Operand};

/// The registers that System V's calling convention has a function keep.
const KEPT: [X; 6] = [X::RBX, X::RBP, X::R12, X::R13, X::R14, X::R15];
/// A frame grows by at most this much before it is touched, so that it cannot step over a guard page.
const PAGE_BYTES: i64 = 4096;
/// Cores fetch instructions in aligned blocks of so many bytes.
pub(super) const FETCH_BYTES: usize = 64;

/// What a listing shows besides instructions.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// A constant of so many bytes.
    Constant(usize),
    /// Padding to a multiple of so many bytes.
    Align(usize),
    Title(String),
}

/// A program's bytes, and where its pieces start.
#[derive(Debug, Default)]
pub struct Layout {
    pub bytes: Vec<u8>,
    pub entry: usize,
    pub functions: Vec<usize>,
    /// For each function, the bytes of each innermost loop of the ONF, in order.
    pub loops: Vec<Vec<Range<usize>>>,
    pub marks: Vec<(usize, Mark)>,
    /// The bytes of stack that each function takes.
    pub frames: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Label(usize);

struct Assembler<'a> {
    out: Encoder,
    layout: Layout,
    /// The offset of each label. Those of the functions come first.
    labels: Vec<usize>,
    /// The end of each jump whose last four bytes are still to be filled in.
    jumps: Vec<(usize, Label)>,
    /// The function at hand, the offset of each of its constants, and its arms that seldom run.
    code: &'a Code,
    constants: Vec<usize>,
    rare: Vec<(Label, &'a [Node], Label)>,
    /// The number of phases, whose functions come before the shared ones.
    phases: usize,
}

/// The first `phases` functions are those of the phases.
pub fn assemble(functions: &[Code], phases: usize, isa: Isa) -> Layout {
    let (mut layout, none) = (Layout::default(), Code::default());
    let constants = pool(functions, &mut layout);
    let mut it = Assembler {
        out: Encoder::new(std::mem::take(&mut layout.bytes), isa == Isa::Avx512),
        layout,
        labels: vec![0; functions.len()],
        jumps: Vec::new(),
        code: &none,
        constants: Vec::new(),
        rare: Vec::new(),
        phases,
    };
    it.entry();
    for (number, (code, constants)) in functions.iter().zip(constants).enumerate() {
        (it.code, it.constants) = (code, constants);
        it.function(Label(number));
    }
    for (end, label) in it.jumps {
        let distance = it.labels[label.0] as i32 - end as i32;
        it.out.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }
    Layout { bytes: it.out.bytes, ..it.layout }
}

/// Lays out each constant that is read, once. Gives the offsets of each function's.
fn pool(functions: &[Code], layout: &mut Layout) -> Vec<Vec<usize>> {
    let mut known: FxHashMap<&[u8], usize> = FxHashMap::default();
    let mut all = Vec::new();
    for code in functions {
        let mut offsets = vec![0; code.constants.len()];
        Node::visit(&code.body, &mut |node| {
            if let Node::Line(line) = node
                && let Some((Address { base: Base::Constant(at), .. }, _)) =
                    line.instruction.memory()
            {
                let bytes = &code.constants[at as usize];
                offsets[at as usize] = *known.entry(bytes).or_insert_with(|| {
                    let start = layout.bytes.len().next_multiple_of(bytes.len());
                    layout.bytes.resize(start, 0);
                    layout.bytes.extend(bytes);
                    layout.marks.push((start, Mark::Constant(bytes.len())));
                    start
                });
            }
        });
        all.push(offsets);
    }
    layout.bytes.resize(layout.bytes.len().next_multiple_of(WIDEST_BYTES.into()), 0);
    all
}

pub(super) fn register(register: Register, bytes: u16) -> X {
    let first = match (register.bank, bytes) {
        (Bank::General, 4) => X::EAX,
        (Bank::General, _) => X::RAX,
        (Bank::Vector, 64) => X::ZMM0,
        (Bank::Vector, 32) => X::YMM0,
        (Bank::Vector, _) => X::XMM0,
        (Bank::Mask, _) => X::K0,
    };
    first + u32::from(register.number)
}

fn on_stack(displacement: i64) -> Argument {
    Argument::Memory(Memory { base: X::RSP, index: None, displacement, bytes: 8, broadcast: false })
}

impl<'a> Assembler<'a> {
    fn here(&self) -> usize {
        self.out.bytes.len()
    }

    fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.here();
    }

    fn put(&mut self, mnemonic: Mnemonic, arguments: &[Argument]) {
        self.out.encode(mnemonic, arguments, None);
    }

    fn jump(&mut self, form: Form, to: Label) {
        assert!(self.out.branch(form, self.here()));
        self.jumps.push((self.here(), to));
    }

    fn jump_if(&mut self, condition: Condition, to: Label) {
        let forms = [Form::Jl_rel32_64, Form::Jge_rel32_64, Form::Je_rel32_64, Form::Jne_rel32_64];
        self.jump(forms[condition as usize], to);
    }

    fn align(&mut self, bytes: usize) {
        self.layout.marks.push((self.here(), Mark::Align(bytes)));
        self.out.align(bytes);
    }

    fn entry(&mut self) {
        use Argument::{Number, Register as R};
        self.layout.entry = self.here();
        KEPT.iter().for_each(|kept| self.put(Push, &[R(*kept)]));
        self.put(Mov, &[R(X::RAX), R(X::RSP)]);
        self.put(Sub, &[R(X::RSP), Number(8)]);
        self.put(And, &[R(X::RSP), Number(-i64::from(WIDEST_BYTES))]);
        self.put(Mov, &[on_stack(0), R(X::RAX)]);
        self.put(Movsxd, &[R(X::RSI), R(X::ESI)]);
        self.put(Movsxd, &[R(X::RDI), R(X::EDI)]);
        let done = self.label();
        self.dispatch(0..self.phases, done);
        self.bind(done);
        self.put(Mov, &[R(X::RSP), on_stack(0)]);
        KEPT.iter().rev().for_each(|kept| self.put(Pop, &[R(*kept)]));
        self.put(Vzeroupper, &[]);
        self.out.append(&iced_x86::Instruction::with(Form::Retnq));
    }

    /// Calls the function of the phase in rdi, which is one of these, by bisection.
    fn dispatch(&mut self, phases: Range<usize>, done: Label) {
        if phases.len() > 1 {
            let (middle, later) = (phases.start + phases.len() / 2, self.label());
            self.put(Cmp, &[Argument::Register(X::RDI), Argument::Number(middle as i64)]);
            self.jump_if(Condition::NotLess, later);
            self.dispatch(phases.start..middle, done);
            self.jump(Form::Jmp_rel32_64, done);
            self.bind(later);
            self.dispatch(middle..phases.end, done);
        } else if !phases.is_empty() {
            self.jump(Form::Call_rel32_64, Label(phases.start));
        }
    }

    fn function(&mut self, label: Label) {
        use Argument::{Number, Register as R};
        self.align(WIDEST_BYTES.into());
        self.bind(label);
        self.layout.functions.push(self.here());
        self.layout.loops.push(Vec::new());
        // With the return address, the frame is a whole number of the widest vectors.
        let frame = (self.code.frame as usize + 8).next_multiple_of(WIDEST_BYTES.into()) as i64 - 8;
        self.layout.frames.push(frame as usize + 8);
        for _ in 0..frame / PAGE_BYTES {
            self.put(Sub, &[R(X::RSP), Number(PAGE_BYTES)]);
            self.put(Mov, &[on_stack(0), R(X::RAX)]);
        }
        self.put(Sub, &[R(X::RSP), Number(frame % PAGE_BYTES)]);
        self.nodes(&self.code.body);
        self.put(Add, &[R(X::RSP), Number(frame)]);
        self.out.append(&iced_x86::Instruction::with(Form::Retnq));
        while let Some((start, arm, back)) = self.rare.pop() {
            self.bind(start);
            self.nodes(arm);
            self.jump(Form::Jmp_rel32_64, back);
        }
    }

    fn nodes(&mut self, nodes: &'a [Node]) {
        for node in nodes {
            match node {
                Node::Line(line) => self.instruction(&line.instruction),
                Node::Loop { counted: Some(Counted { innermost: true, .. }), body } => {
                    self.inner_loop(body)
                }
                Node::Loop { body, .. } => drop(self.repeat(body)),
                Node::Branch { cause, condition, arms } => self.choice(cause, *condition, arms),
                Node::Title(title) => {
                    let here = self.here();
                    self.layout.marks.extend(title.clone().map(|title| (here, Mark::Title(title))));
                }
            }
        }
    }

    /// A loop, and its bytes.
    fn repeat(&mut self, body: &'a [Node]) -> Range<usize> {
        let head = self.here();
        self.nodes(body);
        self.out.repeat_from(head);
        head..self.here()
    }

    /// It is laid out again at the start of a block, if it then lies in fewer blocks.
    fn inner_loop(&mut self, body: &'a [Node]) {
        let before = (self.jumps.len(), self.rare.len(), self.layout.marks.len());
        let mut bytes = self.repeat(body);
        if (bytes.start % FETCH_BYTES + bytes.len()).div_ceil(FETCH_BYTES)
            > bytes.len().div_ceil(FETCH_BYTES)
        {
            self.out.bytes.truncate(bytes.start);
            self.jumps.truncate(before.0);
            self.rare.truncate(before.1);
            self.layout.marks.truncate(before.2);
            self.align(FETCH_BYTES);
            bytes = self.repeat(body);
        }
        self.layout.loops.last_mut().into_iter().for_each(|loops| loops.push(bytes.clone()));
    }

    fn choice(&mut self, cause: &Cause, condition: Condition, [first, second]: &'a [Vec<Node>; 2]) {
        let [other, end] = [(); 2].map(|()| self.label());
        if *cause == Cause::Rare {
            self.jump_if(condition, other);
            self.rare.push((other, first, end));
            self.nodes(second);
        } else if first.is_empty() {
            self.jump_if(condition, end);
            self.nodes(second);
        } else {
            self.jump_if(condition.negated(), other);
            self.nodes(first);
            if !second.is_empty() {
                self.jump(Form::Jmp_rel32_64, end);
            }
            self.bind(other);
            self.nodes(second);
        }
        self.bind(end);
    }

    fn argument(&self, operand: Operand<Register>) -> Argument {
        let (address, bytes, broadcast) = match operand {
            Operand::Value(it, bytes) => return Argument::Register(register(it, bytes)),
            Operand::Immediate(number) => return Argument::Number(number),
            Operand::Memory(address, bytes) => (address, bytes, false),
            Operand::Broadcast(address, bytes) => (address, bytes, true),
        };
        let (base, start) = match address.base {
            Base::Value(pointer) => (register(pointer, 8), 0),
            Base::Frame => (X::RSP, 0),
            Base::Slot(slot) => (X::RSP, self.code.slots[slot as usize].into()),
            Base::Constant(at) => (X::RIP, self.constants[at as usize] as i64),
        };
        let index = address.index.map(|(index, scale)| (register(index, 8), scale));
        let displacement = start + i64::from(address.displacement);
        Argument::Memory(Memory { base, index, displacement, bytes, broadcast })
    }

    fn instruction(&mut self, instruction: &Instruction<Register>) {
        use Argument::{Number, Register as R};
        let result = instruction.result.map(|(it, bytes)| R(register(it, bytes)));
        let operands = instruction.operands.iter().skip(instruction.tied.into());
        let arguments: SmallVec<[Argument; 5]> =
            result.into_iter().chain(operands.map(|it| self.argument(*it))).collect();
        match (instruction.opcode, &arguments[..]) {
            (Vxorps, &[zero]) => self.put(Vxorps, &[zero; 3]),
            (Cmovg | Cmovl | Cmova, _) => {
                [Cmp, instruction.opcode].iter().for_each(|it| self.put(*it, &arguments))
            }
            (Lea, &[R(to), Argument::Memory(Memory { base, index: None, displacement, .. })])
                if to == base =>
            {
                self.put(Add, &[R(to), Number(displacement)]);
            }
            // One factor must be in rdx, which waits in the red zone below the stack pointer.
            (Mulx, &[R(to), factor]) => {
                self.put(Mov, &[on_stack(-8), R(X::RDX)]);
                self.put(Mov, &[on_stack(-16), factor]);
                self.put(Mov, &[R(X::RDX), R(to)]);
                self.put(Mulx, &[R(to), R(to), on_stack(-16)]);
                if to != X::RDX {
                    self.put(Mov, &[R(X::RDX), on_stack(-8)]);
                }
            }
            // The dividend must be in rax and rdx, which wait there too.
            (Idiv, &[R(to), divisor]) => {
                let saved = [(-8, R(X::RAX)), (-16, R(X::RDX))];
                saved
                    .iter()
                    .chain(&[(-24, divisor)])
                    .for_each(|(at, from)| self.put(Mov, &[on_stack(*at), *from]));
                self.put(Mov, &[R(X::RAX), R(to)]);
                self.put(Cqo, &[]);
                self.put(Idiv, &[on_stack(-24)]);
                self.put(Mov, &[on_stack(-24), R(X::RAX)]);
                saved
                    .iter()
                    .chain(&[(-24, R(to))])
                    .for_each(|(at, into)| self.put(Mov, &[*into, on_stack(*at)]));
            }
            (Call, &[Number(shared), arrays, integers]) => {
                self.put(Lea, &[R(X::RDX), arrays]);
                self.put(Lea, &[R(X::RCX), integers]);
                self.jump(Form::Call_rel32_64, Label(self.phases + shared as usize));
            }
            (opcode, _) => {
                let merges = instruction.tied
                    || instruction.unit() == Unit::Store
                    || matches!(opcode, Vblendmps | Vblendmpd);
                let masking = instruction.mask.map(|mask| (register(mask, 0), !merges));
                self.out.encode(opcode, &arguments, masking);
            }
        }
    }
}
