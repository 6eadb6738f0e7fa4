//! The commands `split`, `work`, `merge`, `pack` and `replan`, and `machine` for an ensemble.

mod fields;
mod report;

use std::path::Path;

use rhocast_core::files::{Content, Destination};
use rhocast_core::options::Settings;
use rhocast_core::text::{self, BOLD};
use rhocast_core::{Error, Options, Result};
use rhocast_ensemble::launch::rank::{Rank, format_list, parse_list};
use rhocast_ensemble::{Ensemble, Plan, Scripts, Split, read_members};
use rhocast_machine::parse_seconds;
use serde::Serialize;

use crate::answer::Answer;
use crate::args::ensemble as args;
use crate::terminal::Terminal;
pub use fields::show;

#[derive(Serialize)]
struct Idle {
    share: (),
    rank: usize,
}

#[derive(Serialize)]
struct Packed<'a> {
    plan: String,
    shares: &'a [usize],
    bytes: usize,
    jobs: &'a [Scripts],
}

fn ensemble(on: &[String], options: &Options) -> Result<Ensemble> {
    let mut ensemble = Ensemble::new();
    on.iter().try_for_each(|devices| ensemble.add_with(devices, options)).map(|()| ensemble)
}

/// Whether `name` is the path of an ensemble file.
pub fn is_file(name: &str) -> bool {
    !matches!(read_members(Path::new(name)), Ok(None))
}

pub fn split(args: &args::Split) -> Result<Answer> {
    if let Some(machine) = args.problem.machines.first() {
        return Err(Error::input("split takes its machines from --on")
            .hint(format!("write --on {machine}")));
    }
    let (request, given) = (request(args)?, &args.problem);
    let check = |path| Destination::check(path, Content::Plan);
    let _claimed = args.output.as_deref().map(check).transpose()?;
    let (problem, warning) = given.open_for_ceiling(args.ceiling.as_deref())?;
    if args.output.is_some() {
        problem.check_complete("a plan")?;
    }
    let ensemble = ensemble(&args.on, &problem.options)?;

    // The files are opened anew by the split.
    let (kernel, mut options) = (&problem.kernel, problem.options.clone());
    options.bindings.inputs.clear();
    let ceiling = args
        .ceiling
        .as_deref()
        .map(|name| Ok((name, ensemble.ceiling(kernel, name, &options, &request)?)));
    let ceiling: Option<(&str, Option<i64>)> = ceiling.transpose()?;
    if let Some((name, Some(n @ 1..))) = ceiling.filter(|(name, _)| !given.gives(name)) {
        options = options.resized(name, n);
    }
    let mut plan = ensemble.split(kernel, &options, &request)?;
    let scripts = args.output.as_deref().map(|path| plan.save_with_scripts(path)).transpose()?;
    let saved = args.output.as_deref().zip(scripts.as_deref());
    Ok(report::split(&plan, request.objective, ceiling, saved).warn(warning.as_slice()))
}

fn request(args: &args::Split) -> Result<Split> {
    let objective = args.objective.as_deref().map(str::parse).transpose()?.unwrap_or_default();
    let mut split = Split::new().objective(objective).seed(args.seed);
    if let Some(axis) = &args.axis {
        split = split.axis(axis);
    }
    if let Some(steps) = &args.granule {
        let steps =
            rhocast_machine::parse_count(steps).map_err(|why| Error::input(why).at("--granule"));
        split = split.granule(steps?);
    }
    if let Some(time) = &args.deadline {
        split =
            split.deadline(parse_seconds(time).map_err(|why| Error::input(why).at("--deadline"))?);
    }
    Ok(args.problem.inputs.iter().fold(split, Split::input))
}

impl args::Saved {
    fn open(&self) -> Result<Plan> {
        let mut plan = Plan::open(&self.plan)?;
        plan.locate(&self.inputs).map(|()| plan)
    }
}

fn list(option: &str, text: &str) -> Result<Vec<usize>> {
    parse_list(text).map_err(|why| Error::input(why).at(option))
}

pub fn work(args: &args::Work) -> Result<Answer> {
    let (plan, mut warnings) = (args.saved.open()?, Vec::new());
    let listed = args.share.as_deref().map(|text| list("--share", text)).transpose()?;
    let rank = || Rank::find(|name| std::env::var(name).ok()).map_err(Error::input);
    let number = match (listed.as_deref(), &plan.numbers()[..]) {
        (Some([only]), _) => *only,
        (listed, all) => match (rank()?, listed.unwrap_or(all)) {
            (None, [only]) => *only,
            (None, shares) => {
                let shares = format_list(shares);
                return Err(Error::input(format!(
                    "no launcher says which of the shares {shares} to run"
                ))
                .hint("give one with --share N, or start this under mpirun, srun or a job array"));
            }
            (Some(Rank { rank, ranks, variable, .. }), shares) => {
                let total = text::count(shares.len(), "share");
                if let Some(ranks) = ranks.filter(|ranks| *ranks < shares.len() && rank == 0) {
                    let (started, left) =
                        (text::count(ranks, "rank"), format_list(&shares[ranks..]));
                    warnings.push(format!(
                        "only {started} started for {total}, so these are left: {left}"
                    ));
                }
                // A failure would have the launcher end the other ranks.
                let Some(number) = shares.get(rank) else {
                    let text = format!(
                        "Nothing to do: {variable} gives rank {rank}, and there are {total}\n"
                    );
                    return Ok(Answer::new(text, Idle { share: (), rank }));
                };
                *number
            }
        },
    };
    let device = |name: &String| match name.to_ascii_lowercase().strip_suffix(":rank") {
        Some(api) => format!("{api}:{}", own_gpu(rank()?, &mut warnings)).parse(),
        None => name.parse(),
    };
    let device = args.device.as_ref().map(device).transpose()?;
    Ok(report::worked(&plan, plan.work(number, device)?, warnings))
}

fn own_gpu(rank: Option<Rank>, warnings: &mut Vec<String>) -> usize {
    let Some(Rank { rank, gpu, variable, .. }) = rank else { return 0 };
    gpu.unwrap_or_else(|| {
        warnings.push(format!(
            "{variable} gives rank {rank}, and no variable gives its number on this host, so it took \
             GPU 0, as the ranks beside it do: have the launcher show each rank one GPU"
        ));
        0
    })
}

pub fn merge(args: &args::Merge) -> Result<Answer> {
    let plan = args.saved.open()?;
    Ok(report::merged(&plan, &plan.merge(&args.outputs)?, &args.outputs))
}

/// The shares that a word means: by their numbers, or all those of a machine or of a site.
fn shares_of(plan: &Plan, option: &str, word: &str) -> Result<Vec<usize>> {
    let devices = plan.file.devices();
    let is_named = |device: usize| {
        let member = &plan.file.members[devices[device].0];
        member.label() == word || member.site.as_deref() == Some(word)
    };
    let named = plan.file.shares.iter().filter(|share| is_named(share.device));
    match named.map(|share| share.number).collect::<Vec<_>>() {
        named if named.is_empty() => list(option, word)
            .map_err(|error| error.hint("nor is it a machine or a site that has a share")),
        named => Ok(named),
    }
}

pub fn pack(args: &args::Pack) -> Result<Answer> {
    let plan = args.saved.open()?;
    let shares =
        args.share.as_ref().map_or(Ok(plan.numbers()), |word| shares_of(&plan, "--share", word))?;
    let (path, scripts, bytes) = plan.pack_counted(&shares, &args.output)?;
    let (count, size) = (text::count(shares.len(), "share"), text::bytes(bytes as f64));
    let mut rows = vec![["plan".to_owned(), path.display().to_string()]];
    rows.extend(report::script_rows(&scripts));
    rows.push([
        "then".into(),
        "bring the folder that ends in .shares back beside the plan, and merge".into(),
    ]);
    let text = format!(
        "{BOLD}Packed {count}, with {size} of input{BOLD:#}\n\n{}",
        text::table("  ", &rows)
    );
    let plan = path.to_string_lossy().into();
    Ok(Answer::new(text, Packed { plan, shares: &shares, bytes, jobs: &scripts }))
}

pub fn replan(args: &args::Replan) -> Result<Answer> {
    let mut plan = args.saved.open()?;
    let lost = args
        .lost
        .iter()
        .map(|word| shares_of(&plan, "--lost", word))
        .collect::<Result<Vec<_>>>()?;
    let options = Settings { threads: args.threads, ..Settings::default() }.options(&Terminal)?;
    let spare = ensemble(&args.on, &options)?;
    let (new, scripts) = plan.replan_with_scripts(&lost.concat(), &spare, options.threads)?;
    Ok(report::replanned(&plan, &new, &args.saved.plan, &scripts))
}
