//! From the instructions of each function to a report.

use std::collections::BTreeSet;

use crate::fit::{self, Unfit};
use crate::names::{Filter, demangle};
use crate::{Counts, Error, Function, Options, Report, architecture};

/// The name of code that no symbol covers.
pub const UNNAMED: &str = "(no symbol)";

/// One function, as a decoder or a listing gave it.
#[derive(Clone, Debug)]
pub struct Counted {
    pub symbol: String,
    pub architecture: String,
    pub counts: Counts,
}

/// All that was read of a file.
#[derive(Debug, Default)]
pub struct Survey {
    pub functions: Vec<Counted>,
    /// The architectures of all the code in the file.
    pub held: BTreeSet<String>,
    /// Those of code that would run, and is not machine code that can be read here.
    pub unread: BTreeSet<String>,
    pub runs: Option<bool>,
}

impl Survey {
    pub fn report(self, file: &[u8], filter: &Filter, options: &Options) -> Result<Report, Error> {
        let mut counted = self.functions;
        let isa = options.isa.as_deref().filter(|_| self.runs == Some(true));
        let can_choose = isa.map(|isa| fit::can_choose(file, &counted, isa));
        let all = counted.len();
        if all == 0 && self.unread.is_empty() {
            return Err(Error::Input("it holds no instructions".into()));
        }
        counted.retain(|one| filter.takes(&one.symbol));
        if counted.is_empty() && self.unread.is_empty() {
            return Err(filter.found_none(all));
        }
        let unfit = can_choose.and_then(|can_choose| fit::sift(&mut counted, can_choose, options));
        counted.dedup_by(|next, first| {
            let is_same = [&next.symbol, &first.symbol] == [UNNAMED; 2]
                && next.architecture == first.architecture;
            is_same.then(|| first.counts.merge(&next.counts)).is_some()
        });
        let functions: Vec<Function> = counted.into_iter().map(function).collect();
        let mut counts = Counts::default();
        functions.iter().flat_map(|function| &function.counts).for_each(|own| counts.merge(own));

        let mut warnings: Vec<String> = self.unread.iter().map(|name| unread(name)).collect();
        let mut lack = None;
        match unfit {
            Some(Unfit::LeftOut(warning)) => warnings.push(warning),
            Some(Unfit::Fatal(need)) => lack = Some(need),
            None => {}
        }
        if counts.is_doubtful() {
            warnings.push(format!(
                "{} of {} instructions could not be decoded, so a unit that was not seen is \
                 unknown: they are data, or newer than the disassembler",
                counts.undecoded, counts.instructions
            ));
        }
        if counts.arithmetic() == 0 && self.unread.is_empty() {
            let doubt = "no arithmetic was found, so nothing shows that this is the code that does \
                         the work; that may be in a library which it calls";
            warnings.push(doubt.into());
        }
        let units = if self.unread.is_empty() { counts.units() } else { counts.units().doubted() };
        let mut architectures: Vec<String> = self.held.into_iter().collect();
        architectures.sort_by_cached_key(|name| architecture::rank(name));
        Ok(Report {
            units,
            counts: Some(counts),
            functions,
            architectures,
            runs: self.runs.map(|runs| runs && lack.is_none()),
            lack,
            warnings,
        })
    }
}

fn function(Counted { symbol, architecture, counts }: Counted) -> Function {
    Function {
        name: demangle(&symbol),
        architecture: Some(architecture),
        units: counts.units(),
        counts: Some(counts),
    }
}

fn unread(name: &str) -> String {
    let cause = match name {
        architecture::SPIRV => "SPIR-V becomes machine code only in the driver",
        architecture::LTO => {
            "code for link-time optimization becomes machine code when it is linked"
        }
        _ if name.starts_with(architecture::PTX) => {
            "PTX becomes machine code only in the driver or in ptxas, which may turn an `mma` into \
             plain FMAs"
        }
        _ => "rhocast cannot read this instruction set",
    };
    format!("what the code for {name} reaches is unknown: {cause}")
}
