//! A program as text for the GNU assembler. It is decoded from the bytes, so it shows what runs.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, Formatter, GasFormatter, Instruction, Mnemonic, OpKind,
    SymbolResolver, SymbolResult,
};

use super::assemble::{Layout, Mark};

/// The name of each offset that an instruction refers to.
#[derive(Clone)]
struct Names(BTreeMap<usize, String>);

impl SymbolResolver for Names {
    fn symbol(
        &mut self,
        of: &Instruction,
        _: u32,
        _: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        let name =
            self.0.get(&(address as usize)).filter(|_| target(of) == Some(address as usize))?;
        Some(SymbolResult::with_str(address, name))
    }
}

fn target(instruction: &Instruction) -> Option<usize> {
    match instruction.op0_kind() {
        OpKind::NearBranch64 => Some(instruction.near_branch_target() as usize),
        _ => instruction
            .is_ip_rel_memory_operand()
            .then(|| instruction.ip_rel_memory_address() as usize),
    }
}

fn decode(layout: &Layout, bytes: Range<usize>) -> impl Iterator<Item = Instruction> {
    let start = bytes.start as u64;
    Decoder::with_ip(64, &layout.bytes[bytes], start, DecoderOptions::NONE).into_iter()
}

/// The instructions in a range, with their labels. Some offsets are `named` already.
pub fn lines(layout: &Layout, bytes: Range<usize>, named: &BTreeMap<usize, &str>) -> Vec<String> {
    let targets = decode(layout, bytes.clone()).filter_map(|instruction| target(&instruction));
    let name = |at: usize| named.get(&at).map_or_else(|| format!(".L{at:x}"), |it| it.to_string());
    let offsets = targets.chain(named.range(bytes.clone()).map(|(at, _)| *at));
    let names: BTreeMap<usize, String> = offsets.map(|at| (at, name(at))).collect();
    let mut formatter = GasFormatter::with_options(Some(Box::new(Names(names.clone()))), None);
    let options = formatter.options_mut();
    options.set_rip_relative_addresses(true);
    options.set_space_after_operand_separator(true);
    options.set_uppercase_hex(false);
    options.set_show_branch_size(false);

    let first = layout.marks.partition_point(|(at, _)| *at < bytes.start);
    let (mut marks, mut lines) = (layout.marks[first..].iter().peekable(), Vec::new());
    for instruction in decode(layout, bytes) {
        let here = instruction.ip() as usize;
        lines.extend(names.get(&here).map(|name| format!("{name}:")));
        while let Some((_, mark)) = marks.next_if(|(at, _)| *at <= here) {
            lines.extend(match mark {
                Mark::Align(bytes) if instruction.mnemonic() == Mnemonic::Nop => {
                    Some(format!("  .balign {bytes}"))
                }
                Mark::Title(title) => Some(format!("  {}", comment(title))),
                _ => None,
            });
        }
        if instruction.mnemonic() != Mnemonic::Nop {
            let mut line = String::from("  ");
            formatter.format(&instruction, &mut line);
            lines.push(line);
        }
    }
    lines
}

/// One line of comment, whatever the text holds.
fn comment(text: &str) -> String {
    format!("# {}", text.replace(char::is_control, " "))
}

/// A whole file. `functions` has the name and the bytes of the entry, and then of the others.
pub fn file(layout: &Layout, heading: &[String], functions: &[(&str, Range<usize>)]) -> String {
    let mut text: String = heading.iter().map(|line| comment(line) + "\n").collect();
    let named: BTreeMap<usize, &str> =
        functions.iter().map(|(name, bytes)| (bytes.start, *name)).collect();
    for (at, (name, bytes)) in functions.iter().enumerate() {
        text += "\n  .text\n  .balign 64\n";
        if at == 0 {
            let _ = writeln!(text, "  .globl {name}");
        }
        let _ = writeln!(text, "  .type {name}, @function");
        lines(layout, bytes.clone(), &named).iter().for_each(|line| text.extend([line, "\n"]));
        let _ = writeln!(text, "  .size {name}, . - {name}");
    }
    text += "\n  .section .rodata\n";
    for (at, mark) in &layout.marks {
        let Mark::Constant(size) = *mark else { continue };
        let words = layout.bytes[*at..][..size].chunks(4).map(|word| {
            format!("{:#x}", word.iter().rfold(0u32, |number, byte| number << 8 | u32::from(*byte)))
        });
        let _ = writeln!(
            text,
            "  .balign {size}\n.L{at:x}:\n  .long {}",
            words.collect::<Vec<_>>().join(", ")
        );
    }
    text + "\n  .section .note.GNU-stack, \"\", @progbits\n"
}
