//! `reach`: which units a file's code reaches, or a kernel's.

mod report;

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use rhocast_reach::Unit;

use super::{Answer, args, machines, problem};
use crate::error::describe;
use crate::reach::has_unit;
use crate::text::{self, split_name};
use crate::{Device, Error, ErrorKind, Kernel, Machine, Reach, Result, UnitReach};
pub use report::{run_rows, units_json};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    problem: args::Problem,
    /// Read only the functions whose names hold this text or regular expression
    #[arg(long, visible_aliases = ["filter", "kernel"], value_name = "PATTERN")]
    function: Vec<String>,
    /// Exit with 1 unless these are reached: vector, fma or matrix
    #[arg(long, value_name = "UNIT", value_delimiter = ',', value_parser = unit)]
    require: Vec<Unit>,
    /// List every function, with its whole name
    #[arg(long)]
    all: bool,
}

fn unit(name: &str) -> std::result::Result<Unit, &'static str> {
    let is_it = |unit: &Unit| name.trim().eq_ignore_ascii_case(unit.name());
    Unit::ALL.into_iter().find(is_it).ok_or("the units are vector, fma and matrix")
}

pub fn reach(args: &Args) -> Result<Answer> {
    let is_own = args.problem.first != "-" && !Reach::is_file(&args.problem.first);
    let (subject, reach, machine) = if is_own { of_kernel(args)? } else { of_file(args)? };
    let text = report::page(&subject, &reach, is_own, args.all);
    let json = report::json(&subject, &reach, is_own);
    let failure = unmet(&reach, &args.require, machine.as_ref());
    Ok(Answer { text, json, failure, warnings: reach.warnings })
}

fn of_kernel(args: &Args) -> Result<(String, Reach, Option<Machine>)> {
    if !args.function.is_empty() {
        return Err(Error::input(
            "--function chooses among a file's functions, and this is a kernel",
        ));
    }
    let problem = &args.problem;
    let derivation = problem::derive(problem)?;
    let mut reach = derivation.reach()?;
    if Path::new(&problem.first).is_file() && Kernel::builtins().any(|name| name == problem.first) {
        let name = &problem.first;
        reach.warnings.push(format!("this is the built-in kernel; for the file, write ./{name}"));
    }
    let subject = format!("{}, derived for {}", derivation.title(), derivation.setting());
    Ok((subject, reach, Some(derivation.0.machine.clone())))
}

fn of_file(args: &Args) -> Result<(String, Reach, Option<Machine>)> {
    let args::Problem { first: file, changes, device, .. } = &args.problem;
    check_no_kernel_options(&args.problem)?;
    let device = device.parse()?;
    let is_wanted =
        !args.problem.machines.is_empty() || !changes.set.is_empty() || device != Device::Cpu;
    let name = args.problem.machine();
    let machine = is_wanted.then(|| machines::open(name, changes, device)).transpose()?;
    let (source, reach) = match file.as_str() {
        "-" => {
            let read = |bytes: Vec<u8>| Reach::of_bytes(&bytes, &args.function, machine.as_ref());
            ("standard input", piped().and_then(read).map_err(|error| error.at("standard input"))?)
        }
        _ => (file.as_str(), Reach::of_file(file, &args.function, machine.as_ref())?),
    };
    let count = text::grouped(reach.functions.len() as i64);
    let nouns =
        if reach.counts.is_some() { ["function", "functions"] } else { ["launch", "launches"] };
    let loader = machine.as_ref().filter(|_| reach.runs_on_machine == Some(true));
    let loader = loader.map(|machine| format!(" that {} would load", machine.name()));
    let noun = nouns[usize::from(reach.functions.len() != 1)];
    Ok((format!("{source}: {count} {noun}{}", loader.unwrap_or_default()), reach, machine))
}

fn piped() -> Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        return Err(Error::input("nothing is piped in"));
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| Error::input(describe(&error)))?;
    Ok(bytes)
}

fn check_no_kernel_options(problem: &args::Problem) -> Result<()> {
    let file = &problem.first;
    if let Some(word) = problem.rest.first() {
        let error = Error::input(format!("`{word}` follows the file {file}, which is read alone"));
        let hint = "sizes are for a kernel, and --function chooses among functions";
        return Err(if split_name(word).is_some() || !Path::new(word).exists() {
            error.hint(hint)
        } else {
            error
        });
    }
    match problem.kernel_option() {
        Some(option) => Err(Error::input(format!("{option} is for a kernel, and {file} is none"))),
        None => Ok(()),
    }
}

fn unmet(reach: &Reach, required: &[Unit], machine: Option<&Machine>) -> Option<Error> {
    let fault = |(unit, found): (Unit, &UnitReach)| {
        let state = match found.reached {
            _ if reach.lack.is_some() => "the code cannot run on that machine",
            _ if reach.runs_on_machine == Some(false) => "none of the code runs on that machine",
            // A kernel may have been compiled for this host, and not for its machine.
            Some(true) if machine.and_then(|own| has_unit(own, unit)) == Some(false) => {
                "that machine has none"
            }
            Some(true) => return None,
            Some(false) => "it is not reached",
            None => "whether it is reached is unknown",
        };
        required
            .contains(&unit)
            .then(|| format!("the {} unit is required, and {state}", unit.name()))
    };
    let faults: Vec<String> = reach.units.each().into_iter().filter_map(fault).collect();
    (!faults.is_empty()).then(|| Error::new(ErrorKind::Check, faults.join("; ")))
}
