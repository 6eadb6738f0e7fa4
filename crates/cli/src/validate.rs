//! `validate`: how far predictions are from measurements.

use std::hash::{BuildHasher, RandomState};

use rhocast_core::files::{Content, Destination};
use rhocast_core::text::{self, BOLD, percent};
use rhocast_core::validate::measurements::Defaults;
use rhocast_core::validate::{ValidationSummary, table};
use rhocast_core::{Error, Frontend, Realization, Result, Suite, Terms, Validation};
use rhocast_measure::LOCAL;

use crate::answer::Answer;
use crate::args;
use crate::terminal::Terminal;

/// The cases with the greatest errors that are listed.
const WORST: usize = 5;
/// The kernels whose nests are timed. Each gives about five.
const TERMS_CASES: usize = 40;
/// A seed that is drawn is below this, and so easy to type.
const SEEDS: u64 = 1_000_000;

pub fn validate(args: &args::Validate) -> Result<Answer> {
    let options = args::place(&args.changes, &args.device)?;
    let check = |path| Destination::check(path, Content::Validation);
    let destination = args.output.as_deref().map(check).transpose()?;
    let name = args.machine.as_deref();
    let (validation, seed) = match &args.measurements {
        Some(path) => {
            let defaults = Defaults { cold: args.cold, ..args.rows.defaults()? };
            (Validation::from_table_with(path, &defaults, name, &options)?, None)
        }
        None if args.rows.are_given() => {
            return Err(Error::input("--realization and --launch go with --measurements"));
        }
        None => {
            let mut suite = Suite::new(args.seed.unwrap_or(RandomState::new().hash_one(0) % SEEDS));
            suite.cases = args.cases.unwrap_or(if args.terms { TERMS_CASES } else { suite.cases });
            suite.cold = args.cold;
            suite.rounds = args.rounds.unwrap_or(suite.rounds);
            suite.longest_s = args.longest.unwrap_or(suite.longest_s);
            suite.device = options.device;
            suite.kernels.clone_from(&args.kernels);
            let machine = options.open_machine(name.unwrap_or(LOCAL))?;
            let mut bar = Terminal.progress(format!("Validating with seed {}", suite.seed), "");
            let mut progress = |fraction, activity| {
                bar(rhocast_measure::Progress { fraction, activity });
                true
            };
            if args.terms {
                let terms = suite.terms(&machine, &mut progress)?;
                return Ok(Answer::new(terms_page(&terms), &terms));
            }
            (suite.run(&machine, &mut progress)?, Some(suite.seed))
        }
    };
    if let Some(destination) = destination {
        destination.write(&table::write(&validation.cases))?;
    }
    let summary = validation.summary(seed);
    Ok(Answer::new(page(&summary), &summary).warn(&summary.warnings))
}

impl args::Rows {
    pub fn are_given(&self) -> bool {
        self.realization.is_some() || self.launch.is_some()
    }

    pub fn defaults(&self) -> Result<Defaults> {
        Ok(Defaults {
            realization: self.realization.as_deref().map(str::parse).transpose()?,
            launch: self.launch.as_deref().map(str::parse).transpose()?.unwrap_or_default(),
            cold: false,
        })
    }
}

pub fn page(validation: &ValidationSummary) -> String {
    let ValidationSummary { all, seed, cold, families, machines, kernels, .. } = validation;
    let headline = format!(
        "{BOLD}{} error at the median, {} at the 90th percentile{BOLD:#}, over {}{}",
        percent(all.median),
        percent(all.p90),
        text::count(all.cases, if *cold { "cold case" } else { "case" }),
        seed.map(|seed| format!(" from seed {seed}")).unwrap_or_default(),
    );
    let header = ["", "cases", "median", "90th", "inside", "interval", "roofline", "90th", "noise"];
    let mut rows = vec![header.map(String::from)];
    let groups =
        [families, machines, kernels].into_iter().flatten().map(|(name, of)| (&**name, of));
    rows.extend([("all", all)].into_iter().chain(groups).map(|(name, errors)| {
        [
            name.into(),
            errors.cases.to_string(),
            percent(errors.median),
            percent(errors.p90),
            percent(errors.inside),
            format!("±{}", percent(errors.half_width)),
            percent(errors.roofline_median),
            percent(errors.roofline_p90),
            errors.noise.map_or("unknown".into(), percent),
        ]
    }));
    let mut listed = vec![["error", "predicted", "measured", "case"].map(String::from)];
    listed.extend(validation.worst().into_iter().take(WORST).map(|case| {
        let [predicted, measured] = [case.predicted_s, case.measured_s].map(text::seconds);
        [text::signed(case.error()), predicted, measured, case.arguments.clone()]
    }));
    let mut page = format!(
        "{headline}\n\n{}\n{BOLD}The greatest errors{BOLD:#}\n\n{}",
        text::table("  ", &rows),
        text::table("  ", &listed)
    );
    if let Some(error) = all.power_median {
        page += &format!("\nThe power is off by {} at the median.\n", percent(error));
    }
    if validation.rows.iter().any(|case| case.realization == Realization::Library.name()) {
        let caveat = "Timings of a vendor's library check that realization and the machine's fields. \
                      They say nothing about the time of rhocast's own GPU code.";
        page += &format!("\n{}", text::wrap("", caveat));
    }
    if !validation.reference.is_empty() {
        let rates = text::list(validation.reference.iter().copied().map(percent));
        let mut note = format!("The reference loop ran at {rates} of its probed rate.");
        if let Some(error) = all.median_at_clock.map(percent) {
            note += &format!(" At the clock that each case met, the median error is {error}.");
        }
        page += &format!("\n{}", text::wrap("", &note));
    }
    page
}

fn terms_page(Terms { seed, terms, nests, .. }: &Terms) -> String {
    let mut levels: Vec<&String> = nests.iter().map(|nest| &nest.level).collect();
    levels.sort();
    levels.dedup();
    let mut rows = vec![
        [vec!["bound by".into()], levels.iter().map(|level| format!("in {level}")).collect()]
            .concat(),
    ];
    for (term, errors) in terms {
        let cell = |level: &&String| {
            errors.get(*level).map(|it| format!("{} ({})", text::signed(it.signed_error), it.nests))
        };
        rows.push(
            [
                vec![term.clone()],
                levels.iter().map(|level| cell(level).unwrap_or_default()).collect(),
            ]
            .concat(),
        );
    }
    let mut worst: Vec<_> = nests.iter().collect();
    worst.sort_by(|a, b| b.error().abs().total_cmp(&a.error().abs()));
    let mut listed = vec![["error", "data in", "bound by", "part", "case"].map(String::from)];
    listed.extend(worst.into_iter().take(WORST).map(|it| {
        [
            text::signed(it.error()),
            it.level.clone(),
            it.term.clone(),
            it.part.clone(),
            it.arguments.clone(),
        ]
    }));
    format!(
        "{BOLD}The signed error of each term, over {} from seed {seed}{BOLD:#}\n\n{}\n{}\n{BOLD}The greatest errors{BOLD:#}\n\n{}",
        text::count(nests.len(), "nest"),
        text::table("  ", &rows),
        text::wrap(
            "",
            "Each figure is the median of (predicted − measured) / measured, with the number of nests."
        ),
        text::table("  ", &listed)
    )
}
