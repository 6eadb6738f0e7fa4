//! What is reached, for people.

use rhocast_core::text::{self, BOLD};
use rhocast_core::{FunctionReach, Reach, Result, UnitReach, Units};
use rhocast_reach::{Kind, Unit};

/// The functions that are shown without `--all`.
const SHOWN: usize = 12;
/// Longer names are cut, without `--all`, so that a row fits on a line.
const NAME_COLUMNS: usize = 48;

/// `is_own` tells a derived kernel from a file, and `all` is the option.
pub fn page(subject: &str, reach: &Reach, is_own: bool, all: bool) -> String {
    let mut rows = vec![["read".into(), subject.into()]];
    if !reach.architectures.is_empty() {
        rows.push(["code for".into(), text::list(&reach.architectures)]);
    }
    rows.extend(unit_rows(&reach.units));
    rows.extend(caveat(reach, is_own).map(|caveat| ["evidence".into(), caveat.into()]));
    let (headline, rows) = (headline(&reach.units), text::table("  ", &rows));
    format!("{headline}\n\n{rows}{}", functions(&reach.functions, all))
}

/// What the evidence shows, and what it does not.
pub fn caveat(reach: &Reach, is_own: bool) -> Option<&'static str> {
    Some(match reach.units.each().into_iter().find_map(|(_, found)| found.evidence)? {
        "profiler" => "profiler: the counters of the launches that were profiled",
        "construction" => "construction: the source was counted, and no compiled code was read",
        _ if is_own => "disassembly: the compiled code, weighted by trip counts; nothing was run",
        _ => {
            "disassembly: finding an instruction does not prove that it runs, and each counts once"
        }
    })
}

fn headline(units: &Units) -> String {
    let part = |(state, label): (Option<bool>, &str)| {
        let alike = units.each().into_iter().filter(|(_, found)| found.reached == state);
        let names: Vec<&str> = alike.map(|(unit, _)| unit.name()).collect();
        (!names.is_empty()).then(|| format!("{label}: {}.", text::list(names)))
    };
    let states = [(Some(true), "Reached"), (Some(false), "Not reached"), (None, "Unknown")];
    format!("{BOLD}{}{BOLD:#}", states.into_iter().filter_map(part).collect::<Vec<_>>().join(" "))
}

fn unit_rows(units: &Units) -> [[String; 2]; 3] {
    units.each().map(|(unit, found)| {
        let state = match (found.reached, found.degree) {
            (Some(true), Some(degree)) => format!("reached, {}", percent(degree)),
            (Some(true), None) => "reached".into(),
            (Some(false), _) => "not reached".into(),
            (None, _) => "unknown".into(),
        };
        [unit.name().into(), state + &width(found) + &account(found)]
    })
}

fn width(found: &UnitReach) -> String {
    found.width_bits.map(|bits| format!(", in vectors of {bits} bits")).unwrap_or_default()
}

/// Such as `: the cause. What would reach it: the cure`.
fn account(found: &UnitReach) -> String {
    let why = found.why.iter().map(|why| format!(": {why}"));
    why.chain(found.fix.iter().map(|fix| format!(". What would reach it: {fix}"))).collect()
}

/// A unit that is reached is never shown as 0.
fn percent(degree: f64) -> String {
    let shown = text::percent(degree);
    if shown == text::percent(0.0) { "<0.1%".into() } else { shown }
}

/// The rows of `run`: the units that are reached, and each that something would reach.
pub fn run_rows(units: &Result<Units>) -> Vec<[String; 2]> {
    let units = match units {
        Ok(units) => units.each(),
        Err(error) => {
            let cause = error.to_string().replace("\nhint:", ";");
            return vec![["reached".into(), format!("unknown: {cause}")]];
        }
    };
    let one = |(unit, found): (Unit, &UnitReach)| match found.reached {
        Some(true) => Some(format!("{} {}", unit.name(), percent(found.degree?))),
        Some(false) => None,
        None => Some(format!("{} unknown", unit.name())),
    };
    let by = units[0].1.evidence.map(|evidence| format!(", by {evidence}")).unwrap_or_default();
    let missed = units.into_iter().filter(|(_, found)| found.fix.is_some());
    let missed = missed
        .map(|(unit, found)| ["not reached".into(), unit.name().to_owned() + &account(found)]);
    let reached = text::list(units.into_iter().filter_map(one)) + &by + &width(units[0].1);
    [["reached".into(), reached]].into_iter().chain(missed).collect()
}

/// The functions with the most matrix instructions, and then with the most arithmetic, first.
fn functions(functions: &[FunctionReach], all: bool) -> String {
    if functions.is_empty() {
        return String::new();
    }
    let amounts = |function: &FunctionReach| {
        let counts = function.counts.as_ref();
        counts.map(|counts| (counts.of(Kind::Matrix), counts.arithmetic()))
    };
    let mut shown: Vec<&FunctionReach> = functions.iter().collect();
    shown.sort_by_key(|function| {
        std::cmp::Reverse((function.units.matrix.reached, amounts(function)))
    });
    shown.truncate(if all { usize::MAX } else { SHOWN });
    let header =
        ["vector", "bits", "fma", "matrix", "arithmetic", "code for", "name"].map(String::from);
    let mut rows = vec![Vec::from(header)];
    rows.extend(shown.iter().map(|function| Vec::from(function_row(function, all))));
    // A profile counts no instructions, and may not name its chip. A GPU has no width.
    for column in [5, 4, 1] {
        if rows[1..].iter().all(|row| row[column].is_empty()) {
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    let more = text::grouped((functions.len() - shown.len()) as i64);
    let rest = format!("  and {more} more; --all lists them, and --function chooses\n");
    format!(
        "\n{}{}",
        text::table("  ", &rows),
        if shown.len() < functions.len() { &rest } else { "" }
    )
}

fn function_row(function: &FunctionReach, is_whole: bool) -> [String; 7] {
    let [vector, fma, matrix] = function.units.each().map(|(_, found)| match found.reached {
        Some(true) => found.degree.map_or("yes".into(), percent),
        Some(false) => "no".into(),
        None => "?".into(),
    });
    let arithmetic =
        function.counts.as_ref().map(|counts| text::grouped(counts.arithmetic() as i64));
    let name = match function.name.char_indices().nth(NAME_COLUMNS).filter(|_| !is_whole) {
        Some((end, _)) => format!("{}…", &function.name[..end]),
        None => function.name.clone(),
    };
    let architecture = function.architecture.clone().unwrap_or_default();
    let bits = function.units.vector.width_bits.map(|bits| bits.to_string()).unwrap_or_default();
    [vector, bits, fma, matrix, arithmetic.unwrap_or_default(), architecture, name]
}
