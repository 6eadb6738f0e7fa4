//! x86 code, decoded here, from symbol to symbol.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use iced_x86::{Code, Decoder, DecoderOptions, Mnemonic, Register};
use object::{Object, ObjectSymbol, SectionIndex, SymbolKind};

use crate::binary::elf::{self, Region};
use crate::fit::Extension;
use crate::isa::{Instruction, Isa, x86};
use crate::survey::{Counted, UNNAMED};
use crate::{Counts, Error, Kind, Unit};

/// The name and the kind of each mnemonic, by its number.
static MNEMONICS: LazyLock<Vec<(String, Option<Kind>)>> = LazyLock::new(|| {
    let entry = |mnemonic| {
        let name = format!("{mnemonic:?}").to_lowercase();
        let kind = Isa::X86.kind(Instruction { mnemonic: &name, operands: "" });
        (name, kind)
    };
    Mnemonic::values().map(entry).collect()
});

/// The extension of each encoding, by its number.
static EXTENSIONS: LazyLock<Vec<Option<Extension>>> =
    LazyLock::new(|| Code::values().map(x86::extension_of).collect());

struct Symbol<'a> {
    name: &'a str,
    address: u64,
    /// Zero if assembly code did not give it.
    size: u64,
    is_data: bool,
    is_local: bool,
}

pub fn functions(architecture: &str, bytes: &[u8]) -> Result<Vec<Counted>, Error> {
    let file = elf::parse(bytes)?;
    let bits = if architecture == Isa::X86.name() { 64 } else { 32 };
    let mut symbols = symbols(&file);
    let (mut functions, mut unnamed) = (Vec::new(), BTreeMap::<_, Counts>::new());
    let counted = |symbol: &str, counts| Counted {
        symbol: symbol.into(),
        architecture: architecture.into(),
        counts,
    };
    for region in elf::regions(&file)?.iter().filter(|region| region.is_code) {
        let own = region.section.and_then(|section| symbols.remove(&section)).unwrap_or_default();
        for (name, code) in pieces(region, own) {
            let mut decoder = Decoder::new(bits, code, DecoderOptions::NONE);
            if let Some(name) = name {
                functions.push(counted(name, count(&mut decoder, false)));
            }
            // With no symbols, a return is taken for a function's end. What needs the same stays together.
            while decoder.can_decode() {
                let own = count(&mut decoder, true);
                let needs = (own.extension, [Unit::Fma, Unit::Matrix].map(|u| own.reaching(u) > 0));
                unnamed.entry(needs).or_default().merge(&own);
            }
        }
    }
    // Between functions there is padding, and in a stripped file there are functions too.
    let is_code = |own: &Counts| own.arithmetic() > 0 || own.has_cpuid;
    if unnamed.values().any(is_code) || functions.is_empty() {
        functions.extend(unnamed.into_values().map(|own| counted(UNNAMED, own)));
    }
    Ok(functions)
}

fn symbols<'a>(file: &object::File<'a>) -> HashMap<SectionIndex, Vec<Symbol<'a>>> {
    let mut sections: HashMap<_, Vec<_>> = HashMap::new();
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let (Some(section), Ok(name)) = (symbol.section_index(), symbol.name()) else { continue };
        let (kind, is_local) = (symbol.kind(), symbol.is_local());
        // A local name with no type is a label inside a function.
        if matches!(kind, SymbolKind::Text | SymbolKind::Data) || !is_local {
            let (address, size, is_data) =
                (symbol.address(), symbol.size(), kind == SymbolKind::Data);
            sections.entry(section).or_default().push(Symbol {
                name,
                address,
                size,
                is_data,
                is_local,
            });
        }
    }
    sections
}

/// The region's code, cut into functions and the gaps between them. Of aliases, a public one names it.
fn pieces<'a>(
    region: &Region<'a>,
    mut symbols: Vec<Symbol<'a>>,
) -> Vec<(Option<&'a str>, &'a [u8])> {
    symbols.sort_by_key(|symbol| {
        (symbol.address, symbol.size == 0, symbol.is_local, symbol.name.len())
    });
    let offset =
        |address: u64| address.saturating_sub(region.address).min(region.bytes.len() as u64);
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (at, symbol) in symbols.iter().enumerate() {
        let start = offset(symbol.address) as usize;
        if start < done {
            continue;
        }
        let next = symbols[at..].partition_point(|other| other.address == symbol.address);
        let end = match symbol.size {
            0 => symbols.get(at + next).map_or(u64::MAX, |next| next.address),
            size => symbol.address.saturating_add(size),
        };
        pieces.push((None, &region.bytes[done..start]));
        done = offset(end) as usize;
        if !symbol.is_data && start < done {
            pieces.push((Some(symbol.name), &region.bytes[start..done]));
        }
    }
    pieces.push((None, &region.bytes[done..]));
    pieces
}

/// Counts to the end of the code, or else `to_return`.
fn count(decoder: &mut Decoder, to_return: bool) -> Counts {
    let (mut counts, mnemonics, extensions) = (Counts::default(), &*MNEMONICS, &*EXTENSIONS);
    let mut instruction = iced_x86::Instruction::default();
    while decoder.can_decode() && !(to_return && instruction.mnemonic() == Mnemonic::Ret) {
        decoder.decode_out(&mut instruction);
        if instruction.is_invalid() {
            counts.add_undecoded();
            continue;
        }
        let (name, kind) = &mnemonics[instruction.mnemonic() as usize];
        let registers = (0..instruction.op_count()).map(|at| instruction.op_register(at));
        let widest = || {
            registers
                .filter(|own| own.is_vector_register() || own.is_mm())
                .map(Register::size)
                .max()
        };
        let bytes = kind.filter(|kind| kind.reaches(Unit::Vector)).and_then(|_| widest());
        counts.add(name, *kind);
        counts.uses(extensions[instruction.code() as usize], bytes.map(|bytes| 8 * bytes as u16));
    }
    counts
}
