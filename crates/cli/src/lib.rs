//! The `rhocast` command. Each command returns an `Answer`, and only this file and `terminal` print.

mod answer;
mod args;
mod audit;
mod compare;
mod doctor;
mod emit;
mod energy;
mod ensemble;
mod fit;
mod machines;
mod model;
mod predict;
mod probe;
mod problem;
mod reach;
mod report;
mod run;
mod summary;
mod terminal;
mod validate;

use std::ffi::OsString;
use std::io::{self, Write};

use anstyle::AnsiColor;
use clap::{CommandFactory, FromArgMatches};
use rhocast_core::error::describe;
use rhocast_core::{Error, ErrorKind, Result};
use rhocast_decoder::Config;
use serde::Serialize;

use answer::Answer;
use args::{Cli, Command};
use terminal::tell;

#[derive(Serialize)]
struct Failure {
    error: String,
    exit_status: u8,
}

#[derive(Serialize)]
struct Completions {
    shell: String,
    script: String,
}

/// Runs the `rhocast` command in this process, and returns its exit status.
///
/// `arguments` are those after the program's name. It prints to standard output and standard error.
pub fn command(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    // The einsum of one scalar starts with an arrow, and would be taken for an option.
    let mut options = true;
    let shield = |word: OsString| match word.to_str() {
        Some(einsum) if options && einsum.starts_with("->") => format!(" {einsum}").into(),
        Some("--") => {
            options = false;
            word
        }
        _ => word,
    };
    let words = arguments.into_iter().map(Into::into).map(shield);
    let words = std::iter::once("rhocast".into()).chain(words);
    let matches = args::overview::command().try_get_matches_from(words);
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let _sweeper = rhocast_device::Sweeper::install();
    let answer = execute(&cli).unwrap_or_else(|error| {
        let json = Failure { error: error.to_string(), exit_status: error.exit_status() };
        Answer { failure: Some(error), ..Answer::new(String::new(), json) }
    });
    let as_json = cli.json && !answer.json.is_null();
    let printed = match as_json {
        // JSON has no colours to strip, and a plan's may have megabytes.
        true => print(io::stdout().lock(), &format!("{:#}\n", answer.json)),
        false => print(anstream::stdout().lock(), &answer.text),
    };
    for warning in &answer.warnings {
        tell("warning", AnsiColor::Yellow, warning);
    }
    let Some(error) = answer.failure.or(printed.err()) else { return answer.status };
    tell("error", AnsiColor::Red, &error.to_string());
    error.exit_status()
}

fn execute(cli: &Cli) -> Result<Answer> {
    match &cli.command {
        Command::Run(args) => run::run(args),
        Command::Predict(args) if args.serving.is_for_model(&args.problem, Config::is_named)? => {
            model::predict(args)
        }
        Command::Explain(args) if args.serving.is_for_model(&args.problem, Config::is_named)? => {
            model::explain(args)
        }
        Command::Predict(args) => predict::predict(args),
        Command::Explain(args) => predict::explain(&args.problem),
        Command::Emit(args) => emit::emit(args),
        Command::Reach(args) => reach::reach(args),
        Command::Audit(args) => audit::audit(args, cli.json),
        Command::Compare(args) => compare::compare(args),
        Command::Validate(args) => validate::validate(args),
        Command::Energy(args) => energy::energy(args, cli.json),
        Command::Split(args) => ensemble::split(args),
        Command::Work(args) => ensemble::work(args),
        Command::Merge(args) => ensemble::merge(args),
        Command::Pack(args) => ensemble::pack(args),
        Command::Replan(args) => ensemble::replan(args),
        Command::Probe(args) if !args.from.is_empty() => fit::probe(args),
        Command::Probe(args) => probe::probe(args),
        Command::Machine(args) => machines::show(args),
        Command::Report(args) => report::report(args),
        Command::Doctor(args) => doctor::doctor(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "rhocast", &mut script);
            let script = String::from_utf8_lossy(&script).into_owned();
            Ok(Answer::new(script.clone(), Completions { shell: shell.to_string(), script }))
        }
    }
}

/// Writes to standard output. A reader that has seen enough, as `head` does, is no failure.
fn print(mut out: impl Write, text: &str) -> Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Environment, describe(&error)).at("standard output"))
        }
        _ => Ok(()),
    }
}
