//! `compare`: two forms of a kernel, two commands, or a sweep.

use std::path::Path;

use clap::Parser;
use rhocast_compare::{self as compare, Compared, Entry, PLATEAU, Point, Side, Sides, Sweep};
use rhocast_core::options::{Lever, Settings};
use rhocast_core::text::{self, BOLD, signed};
use rhocast_core::{Comparison, DType, Device, Error, Launch, Realization, Result, Verification};

use crate::answer::Answer;
use crate::{args, problem};

const OPTIONS_HINT: &str = "a side takes NAME=VALUE, --dtype, --threads, --realization, --order, \
    --numerics, --machine, --set, --device, --target, --launch, --pin and --lever";

// The options that one side has beside the common ones.
#[derive(Debug, Parser)]
#[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
struct Own {
    words: Vec<String>,
    #[command(flatten)]
    form: args::Form,
    #[arg(long)]
    machine: Option<String>,
    #[arg(long)]
    device: Option<String>,
    #[arg(long)]
    target: Option<String>,
    #[arg(long)]
    set: Vec<String>,
    #[arg(long)]
    lever: Vec<String>,
}

pub fn compare(args: &args::Compare) -> Result<Answer> {
    let (common, protocol) = (&args.problem, compare::protocol(args.rounds)?);
    let file = common.words().map(Path::new).find(|path| path.is_file());
    let (text, found) =
        match (common.first.as_str(), &args.sweep, args.a.as_deref(), args.b.as_deref()) {
            ("", Some(_), ..) => return Err(Error::input("a sweep needs a KERNEL")),
            ("", None, Some(a), Some(b)) => {
                let found = compare::commands([a, b], protocol, args.self_timed)?;
                (page(&found, &[]), found)
            }
            ("", ..) => {
                return Err(Error::input("with no KERNEL, both --a and --b must give a command")
                    .hint("for example: rhocast compare --a='./old' --b='./new'"));
            }
            _ if args.self_timed => {
                return Err(Error::input("--self-timed is for two commands, with no KERNEL"));
            }
            (_, Some(field), ..) => {
                let (found, side) =
                    compare::sweep(common.open()?.0, file, field, args.seed, protocol)?;
                (sweep_page(&found, &side), found)
            }
            (_, None, None, None) => {
                return Err(Error::input("nothing says what to compare: give --a, --b or --sweep")
                    .hint("for example: rhocast compare matmul --b='--realization single-row'"));
            }
            (_, None, a, b) => {
                // Both sides are read before either is compiled.
                let texts = [a, b].map(Option::unwrap_or_default);
                let [a, b] = [(texts[0], "--a"), (texts[1], "--b")].map(|(text, name)| {
                    let place = |error: Error| if text.is_empty() { error } else { error.at(name) };
                    settings(text).and_then(|own| common.open_with(own)).map_err(place)
                });
                let ((a, _), (b, _)) = (a?, b?);
                let sides = Side::pair([a, b], texts)?;
                let sides = sides.each_ref();
                let found = compare::kernels(sides, file, args.seed, protocol)?;
                (page(&found, &sides), found)
            }
        };
    Ok(Answer { failure: found.failure.clone(), ..Answer::new(text, &found).warn(&found.warnings) })
}

/// What `--a` or `--b` says.
fn settings(text: &str) -> Result<Settings> {
    let words = shlex::split(text).ok_or_else(|| Error::input("a quote is left open"))?;
    let Own { words, form, machine, device, target, set, lever } = Own::try_parse_from(words)
        .map_err(|usage| {
            let cause = usage.to_string().lines().next().unwrap_or_default().replace("error: ", "");
            Error::input(cause).hint(OPTIONS_HINT)
        })?;
    let mut own = Settings { machine, device, target, set, lever, ..form.settings() };
    for word in words {
        match problem::size(&word) {
            Some(size) => own.sizes.push(size?),
            // The name of a value says which option it is for.
            None if word.parse::<Realization>().is_ok() => own.realization = Some(word),
            None if word.parse::<DType>().is_ok() => own.dtype = Some(word),
            None if word.parse::<Device>().is_ok() => own.device = Some(word),
            None if word.parse::<Launch>().is_ok() => own.launch = Some(word),
            None if word.parse::<Lever>().is_ok() => own.lever.push(word),
            None => {
                return Err(Error::input(format!("`{word}` is not an option")).hint(OPTIONS_HINT));
            }
        }
    }
    Ok(own)
}

fn range(raced: &Comparison) -> String {
    format!("{} to {}", signed(raced.epsilon_low), signed(raced.epsilon_high))
}

/// Two commands have no `kernels`.
fn page(found: &Compared, kernels: &[&Side]) -> String {
    let (Some(raced), Some(Sides { verdict, a, b, .. })) = (&found.comparison, &found.sides) else {
        return String::new();
    };
    let derivation = |at: usize| kernels[at].compiled.derivation();
    let mut rows =
        Vec::from_iter(kernels.first().map(|_| ["kernel".into(), derivation(0).title()]));
    for (at, (name, entry)) in [("A", a), ("B", b)].into_iter().enumerate() {
        let words = match entry {
            Entry::Command { command, time_s, .. } => {
                format!("{command}: {}", text::seconds(*time_s))
            }
            Entry::Kernel { options, time_s, verified, .. } => {
                let own = if options.is_empty() { String::new() } else { format!("{options}: ") };
                let (time, checked) = (text::seconds(*time_s), Verification::word(verified.ok));
                format!("{own}{time}, {checked}, on {}", derivation(at).setting())
            }
        };
        rows.push([name.into(), words]);
    }
    let results = match (kernels.is_empty(), raced.bits_changed) {
        (true, None) => ["times", "as the commands print them"],
        (true, Some(differs)) => ["output", if differs { "differs" } else { "the same" }],
        (false, None) => ["bits", "not comparable, as the arrays' types or shapes differ"],
        (false, Some(changed)) => ["bits", if changed { "changed" } else { "the same" }],
    };
    let each: Vec<String> = raced.rounds.iter().map(|round| signed(round.epsilon)).collect();
    rows.extend([results.map(String::from), ["rounds".into(), each.join(" ")]]);
    let (epsilon, rounds) = (signed(raced.epsilon), text::count(each.len(), "round"));
    let headline =
        format!("{BOLD}{verdict}{BOLD:#}: ε = {epsilon} ({}) over {rounds}", range(raced));
    format!("{headline}\n\n{}", text::table("  ", &rows))
}

fn sweep_page(found: &Compared, side: &Side) -> String {
    let Some(Sweep { kernel, sweep, .. }) = &found.swept else { return String::new() };
    let rematch = sweep.fastest_other.as_ref().zip(found.comparison.as_ref());
    let headline = match (rematch, sweep.directive.as_ref().and(sweep.derived_over_best)) {
        (Some((pin, _)), Some(gap)) => {
            format!("The derived point takes {} longer than the best, {pin}", text::percent(gap))
        }
        (Some(_), None) => "No value is shown to beat the derived point".into(),
        (None, _) => format!("No other value of {} could be timed", sweep.field),
    };
    let setting = side.compiled.derivation().setting();
    let mut rows = vec![["kernel".into(), format!("{kernel}, on {setting}")]];
    if let Some((pin, raced)) = rematch {
        let (epsilon, range) = (signed(raced.epsilon), range(raced));
        rows.push(["rematch".into(), format!("{pin}, the fastest below: ε = {epsilon} ({range})")]);
        let (within, values) = (100.0 * PLATEAU, text::list(&sweep.plateau));
        rows.push(["plateau".into(), format!("within {within:.0}% of the best: {values}")]);
    }
    rows.extend(sweep.directive.iter().map(|entry| {
        ["to keep it".into(), format!("add \"{entry}\" to the machine's directives")]
    }));
    let row = |Point { value, status, reason, epsilon, raced, .. }: &Point| {
        let remark = match (raced, reason) {
            (Some(raced), _) => format!("{}; {}", range(raced), text::seconds(raced.times_s()[1])),
            (_, Some(reason)) => format!("{status}: {reason}"),
            _ => "this is the derived point".into(),
        };
        [value.clone(), epsilon.map_or(String::new(), signed), remark]
    };
    let heading = ["value", "ε", "against the derived point"].map(String::from);
    let table: Vec<[String; 3]> =
        [heading].into_iter().chain(sweep.points.iter().map(row)).collect();
    let [rows, table] = [text::table("  ", &rows), text::table("  ", &table)];
    format!("{BOLD}{headline}{BOLD:#}\n\n{rows}\n{table}")
}
