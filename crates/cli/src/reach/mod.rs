//! `reach`: which units a file's code reaches, or a kernel's.

mod report;

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use rhocast_core::reach::has_unit;
use rhocast_core::text::{self, split_name};
use rhocast_core::{Device, Error, ErrorKind, Kernel, Machine, Reach, Result, UnitReach};
use rhocast_reach::Unit;

use crate::answer::Answer;
use crate::args;
pub use report::run_rows;

#[derive(serde::Serialize)]
struct Reached<'a> {
    subject: &'a str,
    #[serde(flatten)]
    reach: &'a Reach,
    caveat: Option<&'static str>,
}

pub fn reach(args: &args::Reach) -> Result<Answer> {
    let is_own = args.problem.first != "-" && !Reach::is_file(&args.problem.first);
    let (subject, reach, machine) = if is_own { of_kernel(args)? } else { of_file(args)? };
    let text = report::page(&subject, &reach, is_own, args.all);
    let json = Reached { subject: &subject, reach: &reach, caveat: report::caveat(&reach, is_own) };
    let failure = unmet(&reach, &args.require, machine.as_ref());
    Ok(Answer { failure, ..Answer::new(text, json).warn(&reach.warnings) })
}

fn of_kernel(args: &args::Reach) -> Result<(String, Reach, Option<Machine>)> {
    if !args.problem.function.is_empty() && !Kernel::is_loop_nest(&args.problem.first) {
        return Err(Error::input(
            "--function chooses among a file's functions, and this is a kernel",
        ));
    }
    let problem = &args.problem;
    let derivation = problem.derive()?;
    let mut reach = derivation.reach()?;
    if Path::new(&problem.first).is_file() && Kernel::builtins().any(|name| name == problem.first) {
        let name = &problem.first;
        reach.warnings.push(format!("this is the built-in kernel; for the file, write ./{name}"));
    }
    let subject = format!("{}, derived for {}", derivation.title(), derivation.setting());
    Ok((subject, reach, Some(derivation.machine().clone())))
}

fn of_file(args: &args::Reach) -> Result<(String, Reach, Option<Machine>)> {
    let args::Problem { first: file, changes, device, .. } = &args.problem;
    check_no_kernel_options(&args.problem)?;
    let options = args::place(changes, device)?;
    let is_plain = options.is_local() && options.device == Device::default();
    let is_wanted = !is_plain || !args.problem.machines.is_empty();
    let machine = is_wanted.then(|| options.open_machine(args.problem.machine())).transpose()?;
    let (source, reach) = match file.as_str() {
        "-" => {
            let read =
                |bytes: Vec<u8>| Reach::of_bytes(&bytes, &args.problem.function, machine.as_ref());
            ("standard input", piped().and_then(read).map_err(|error| error.at("standard input"))?)
        }
        _ => (file.as_str(), Reach::of_file(file, &args.problem.function, machine.as_ref())?),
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
    io::stdin().read_to_end(&mut bytes).map_err(Error::io)?;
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
