//! The page of a language model on some machines.

use maud::{Markup, html};
use rhocast_core::prediction::sweep::{self, MOST_ROWS};
use rhocast_core::{Error, Result, text};
use rhocast_decoder::page::{self as words, FIGURES};
use rhocast_decoder::{Generation, Job, Predicted, Size};

use crate::charts::{size_axis, time_axis};
use crate::page::{facts, folded, modelled, or_unknown, plain, table};
use crate::plot::Evidence::Modelled;
use crate::plot::{Axis, Chart, Shape};
use crate::{Page, Report, Sweep};

/// By default, a sweep doubles each size from the first of these to the second, or to its ceiling.
const USUAL: [(i64, i64); 3] = [(1, 1024), (128, 1 << 20), (16, 1 << 14)];
/// Allocations are granted in a device's hours, and work is counted in millions of generated tokens.
const HOUR_S: f64 = 3600.0;
const MILLION: f64 = 1e6;

/// A model on one machine: at its own sizes, and at each value of the swept one that fits.
struct Survey {
    own: Generation,
    steps: Vec<Generation>,
}

impl Survey {
    fn of(job: &Job, size: Size, given: Option<&[i64]>) -> Result<Survey> {
        let (first, last) = USUAL[size as usize];
        let most = job.ceiling(size)?.unwrap_or(size.most());
        let doubled =
            std::iter::successors(Some(first), |n| Some(2 * n)).take_while(|n| *n <= last);
        let usual = || doubled.chain((most <= last).then_some(most)).filter(|n| *n > 0).collect();
        let mut values: Vec<i64> = given.map_or_else(usual, Vec::from);
        values.push(job.size(size));
        values.sort_unstable();
        values.dedup();
        let fitting = values.into_iter().filter(|value| *value <= most);
        let steps = fitting.map(|value| job.with(size, value)?.cost()).collect::<Result<_>>()?;
        Ok(Survey { own: job.predict()?, steps })
    }

    fn name(&self) -> &str {
        self.own.job.machine.name()
    }
}

pub fn page(jobs: &[Job], sweep: &Sweep) -> Result<Report> {
    let size = sweep.name.as_deref().map_or(Ok(Size::Batch), str::parse)?;
    if sweep.values.as_ref().is_some_and(|values| values.len() > MOST_ROWS) {
        return Err(sweep::too_long());
    }
    let survey = |job| Survey::of(job, size, sweep.values.as_deref());
    let surveys: Vec<Survey> = jobs.iter().map(survey).collect::<Result<_>>()?;
    let first = &surveys.first().ok_or_else(|| Error::input("a report needs a machine"))?.own;
    let about = [["job".into(), first.job.sizes_text(&[])]].into_iter();
    let about = about.chain(words::notes(surveys.iter().map(|survey| &survey.own)));
    let mut page = Page::default();
    let body = html! {
        (answers(&surveys))
        (facts(about))
        h2 { "Over a range of " (size.name()) }
        p.note { "Each point is a job that fits, with " (first.job.sizes_text(&[size])) "." }
        div.plots { @for (name, chart) in charts(&surveys, size) { (page.figure(name, &chart)) } }
        @for survey in &surveys {
            (folded(format!("The figures for {}", survey.name()), steps(survey, size)))
        }
        h2 { "Where the time goes" }
        div.plots {
            @for (colour, survey) in surveys.iter().enumerate() {
                (page.figure(&format!("parts-{}", survey.name()), &parts(survey, colour)))
            }
        }
    };
    Ok(page.finish(&first.title(), headline(&surveys), body))
}

fn headline(surveys: &[Survey]) -> String {
    let fitting = surveys.iter().filter(|survey| survey.own.predicted.fits != Some(false));
    match fitting.min_by(|a, b| a.own.predicted.time_s.total_cmp(&b.own.predicted.time_s)) {
        None => {
            let needed = text::bytes(surveys[0].own.predicted.memory_bytes as f64);
            let names = text::list(surveys.iter().map(Survey::name));
            format!("It needs {needed}, and does not fit in the memory of {names}.")
        }
        Some(best) => {
            let among =
                (surveys.len() > 1).then(|| format!(", the fastest of {} machines", surveys.len()));
            let among = among.unwrap_or_default();
            format!("Predicted for {}{among}: {}.", best.name(), best.own.headline())
        }
    }
}

/// A column for each machine.
fn answers(surveys: &[Survey]) -> Markup {
    let row = |name: &str, cell: &dyn Fn(&Generation) -> Option<String>| -> Vec<Markup> {
        let cells = surveys.iter().map(|survey| or_unknown(cell(&survey.own).map(modelled)));
        std::iter::once(plain(name)).chain(cells).collect()
    };
    let interval = |it: &Predicted| [it.time_low_s, it.time_high_s].map(text::seconds).join(" to ");
    let rows = [
        row("first token", &|it| Some(text::seconds(it.predicted.first_token_s))),
        row("later token", &|it| it.predicted.token_s.map(text::seconds)),
        row("tokens/s", &|it| Some(words::rate(it.predicted.tokens_per_s))),
        row("energy of a token", &|it| it.predicted.token_j.map(text::joules)),
        row("hours for a million tokens", &|it| {
            Some(text::digits(MILLION / it.predicted.tokens_per_s / HOUR_S))
        }),
        row("kWh for a million tokens", &|it| {
            Some(text::digits(MILLION * it.predicted.token_j? / (1e3 * HOUR_S)))
        }),
        row("whole batch", &|it| Some(text::seconds(it.predicted.time_s))),
        row("90% interval", &|it| Some(interval(&it.predicted))),
        row("power", &|it| it.predicted.power_w.map(text::watts)),
        row("memory", &|it| Some(it.memory_text())),
        row("longest prompt", &|it| Some(words::ceiling(Size::Prompt, it.ceilings?.prompt))),
        row("largest batch", &|it| Some(words::ceiling(Size::Batch, it.ceilings?.batch))),
        row("bound by", &|it| Some(it.verdict())),
    ];
    table(&Vec::from_iter(std::iter::once("").chain(surveys.iter().map(Survey::name))), rows)
}

fn steps(survey: &Survey, size: Size) -> Markup {
    let row = |step: &Generation| {
        let value = plain(text::grouped(step.job.size(size)));
        [vec![value], step.figures().map(modelled).into(), vec![plain(step.verdict())]].concat()
    };
    table(&[&[size.name()][..], &FIGURES, &["bound by"]].concat(), survey.steps.iter().map(row))
}

/// Those that have a point.
fn charts(surveys: &[Survey], size: Size) -> impl Iterator<Item = (&'static str, Chart)> {
    let throughput =
        || Axis { label: "tokens a second".into(), base: Some(10.0), words: words::rate };
    let energy = Axis { label: "energy of a token".into(), base: Some(10.0), words: text::joules };
    let time = |label| time_axis(label, Some(10.0));
    let chart = |title: &str, x, y, point: &dyn Fn(&Generation) -> Option<(f64, f64)>| {
        let mut marks = Vec::new();
        for (colour, survey) in surveys.iter().enumerate() {
            let points = || survey.steps.iter().filter_map(|step| Some((step, point(step)?)));
            let (name, line) = (survey.name(), Vec::from_iter(points().map(|(_, at)| at)));
            let line = (!line.is_empty()).then_some(Shape::Line(line));
            marks.extend(line.map(|it| it.mark(Modelled, Some(colour), name.into()).named(name)));
            marks.extend(points().map(|(step, at)| {
                let hover =
                    format!("{name}, {}={}: {}", size.name(), step.job.size(size), step.headline());
                Shape::SmallDot(at).mark(Modelled, Some(colour), hover)
            }));
        }
        Chart { title: title.into(), x, y: Some(y), marks }
    };
    let all = [
        (
            "latency",
            chart(
                "Throughput against latency",
                time("time of a later token"),
                throughput(),
                &|it| Some((it.predicted.token_s?, it.predicted.tokens_per_s)),
            ),
        ),
        (
            "energy",
            chart("Throughput against energy", energy, throughput(), &|it| {
                Some((it.predicted.token_j?, it.predicted.tokens_per_s))
            }),
        ),
        (
            "first-token",
            chart("Time to the first token", size_axis(size.name()), time("time"), &|it| {
                Some((it.job.size(size) as f64, it.predicted.first_token_s))
            }),
        ),
    ];
    all.into_iter().filter(|(_, chart)| !chart.marks.is_empty())
}

fn parts(survey: &Survey, colour: usize) -> Chart {
    let phases = [("prompts", &survey.own.prompts), ("later tokens", &survey.own.steps)];
    let parts =
        phases.into_iter().flat_map(|(name, phase)| phase.times().map(move |part| (name, part)));
    let bar = |(row, (phase, (kind, length))): (usize, (&str, (&str, f64)))| {
        let label = format!("{}: {phase}, {kind}", text::seconds(length));
        Shape::Bar { row, length, thin: false, label: label.clone() }.mark(
            Modelled,
            Some(colour),
            label,
        )
    };
    Chart {
        title: format!("Where the time goes on {}", survey.name()),
        x: time_axis("modelled time", None),
        y: None,
        marks: parts.enumerate().map(bar).collect(),
    }
}
