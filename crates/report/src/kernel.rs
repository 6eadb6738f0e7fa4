//! The page of a kernel on some machines.

use maud::{Markup, html};
use rhocast_core::{PowerSource, UnitReach, explain, text};
use rhocast_machine::{Key, Source};

use crate::page::{facts, folded, modelled, or_unknown, plain, table, value};
use crate::plot::Evidence;
use crate::survey::{Step, Survey};
use crate::{Page, Report, charts};

/// `size` is the one that is swept.
pub fn page(surveys: &[Survey], size: Option<&str>) -> Report {
    let mut page = Page::default();
    page.warnings = surveys.iter().flat_map(|survey| survey.warnings.clone()).collect();
    page.warnings.dedup();
    let first = &surveys[0].own().derivation;
    let rooflines =
        surveys.iter().filter_map(|on| Some((on.machine().name(), charts::roofline(on)?)));
    let rooflines: Vec<_> = rooflines.collect();
    let body = html! {
        (answers(surveys, size))
        (facts(about(surveys)))
        h2 { "Roofline" }
        @if rooflines.is_empty() { p { "The kernel does no arithmetic, so it has no place on one." } }
        div.plots {
            @for (name, chart) in &rooflines { (page.figure(&format!("roofline-{name}"), chart)) }
        }
        @if let Some(size) = size {
            h2 { "Over a range of " (size) }
            div.plots {
                (page.figure("time", &charts::times(surveys, size)))
                (page.figure("speed", &charts::speeds(surveys, size)))
            }
            (cliffs(surveys, size))
            @for survey in surveys {
                (folded(format!("The figures for {}", survey.machine().name()), steps(survey, size)))
            }
        }
        h2 { "Where the time goes" }
        div.plots {
            @for (at, survey) in surveys.iter().enumerate() {
                (page.figure(&format!("parts-{}", survey.machine().name()), &charts::parts(survey, at)))
            }
        }
        (advice(surveys))
        h2 { "Units present and reached" }
        (table(&["machine", "unit", "present", "reached", "why"], surveys.iter().flat_map(units)))
        h2 { "Derivation" }
        h3 { "DNF: what is computed, on any machine" }
        pre { (first.dnf().to_string()) }
        @for survey in surveys { (derivation(survey)) }
        h2 { "The shape of " (if surveys.len() > 1 { "each machine" } else { "the machine" }) }
        @for survey in surveys { (shape(survey)) }
    };
    page.finish(&first.title(), headline(surveys), body)
}

fn headline(surveys: &[Survey]) -> String {
    let fitting = surveys.iter().filter(|survey| survey.own().prediction.fits != Some(false));
    let time_s = |survey: &&Survey| survey.own().prediction.time_s;
    let Some(best) = fitting.min_by(|a, b| time_s(a).total_cmp(&time_s(b))) else {
        let needed = text::bytes(surveys[0].own().prediction.memory_bytes as f64);
        let names = text::list(surveys.iter().map(|survey| survey.machine().name()));
        return format!("It needs {needed}, and does not fit in the memory of {names}.");
    };
    let (Step { prediction, timed, .. }, name) = (best.own(), best.machine().name());
    let lead = match surveys.len() {
        1 => format!("On {name}"),
        count => format!("On {name}, the fastest of {count} machines,"),
    };
    let energy = prediction.energy_j.map(|joules| format!(" and {}", text::joules(joules)));
    let took = timed
        .map(|run| format!(" It took {}, {}.", text::seconds(run.time_s), best.evidence().name()));
    format!(
        "{lead} a call is predicted to take {}{}, bound by {}.{}",
        text::seconds(prediction.time_s),
        energy.unwrap_or_default(),
        prediction.bound,
        took.unwrap_or_default()
    )
}

/// What costs far more than necessary on any of the machines.
fn advice(surveys: &[Survey]) -> Markup {
    let advised = surveys.iter().filter(|survey| !survey.own().prediction.advice.is_empty());
    html! {
        @for survey in advised {
            h3 { "Advice for " (survey.machine().name()) }
            @for it in &survey.own().prediction.advice {
                p { (it.message) }
                @if !it.spelling.is_empty() { pre { (it.spelling.join("\n")) } }
            }
        }
    }
}

/// A column for each machine.
fn answers(surveys: &[Survey], size: Option<&str>) -> Markup {
    let row = |name: &str, cell: &dyn Fn(&Survey, &Step) -> Option<Markup>| -> Vec<Markup> {
        let cells = surveys.iter().map(|survey| or_unknown(cell(survey, survey.own())));
        std::iter::once(plain(name)).chain(cells).collect()
    };
    // Power in watts, times a time for the energy.
    let drawn = |step: &Step, words: &dyn Fn(f64, f64) -> String| {
        let run = step.timed.and_then(|run| Some(words(run.power_w?, run.time_s)));
        let predicted = step.prediction.power_w.map(|watts| words(watts, step.prediction.time_s));
        let source = step.prediction.power_source.filter(|of| *of != PowerSource::Modelled);
        run.map(|run| value(Evidence::Measured, run)).or(predicted.map(|predicted| {
            html! { (modelled(predicted)) @if let Some(source) = source { ", " (explain::power_words(source)) } }
        }))
    };
    let mut rows = vec![
        row("time", &|_, step| Some(modelled(text::seconds(step.prediction.time_s)))),
        row("90% interval", &|_, step| Some(interval(step))),
        row("power", &|_, step| drawn(step, &|watts, _| text::watts(watts))),
        row("energy", &|_, step| drawn(step, &|watts, time_s| text::joules(watts * time_s))),
        row("memory", &|_, step| Some(memory(step))),
    ];
    if surveys.iter().any(|survey| survey.own().timed.is_some()) {
        rows.insert(2, row("time of a run", &|survey, step| Some(run(survey, step))));
    }
    rows.extend(size.map(|size| {
        row("ceiling", &|on, _| {
            on.ceiling.map(|most| modelled(format!("{size}={}", text::grouped(most))))
        })
    }));
    rows.push(row("bound by", &|_, step| Some(plain(&step.prediction.bound))));
    let names = surveys.iter().map(|survey| survey.machine().name());
    table(&std::iter::once("").chain(names).collect::<Vec<_>>(), rows)
}

fn interval(Step { prediction, .. }: &Step) -> Markup {
    let [low, high] = [prediction.time_low_s, prediction.time_high_s].map(text::seconds);
    html! { (modelled(low)) " to " (modelled(high)) }
}

fn memory(Step { prediction, derivation, .. }: &Step) -> Markup {
    html! {
        (modelled(text::bytes(prediction.memory_bytes as f64)))
        @if let Some(usable) = derivation.usable_memory() {
            (if prediction.fits == Some(false) { ", more than its " } else { " of " })
            (text::bytes(usable as f64))
        }
    }
}

fn run(survey: &Survey, step: &Step) -> Markup {
    let Some(timed) = step.timed else { return html! { span.unknown { "not run" } } };
    let error = text::signed(step.prediction.time_s / timed.time_s - 1.0);
    html! { (value(survey.evidence(), text::seconds(timed.time_s))) "; the model is off by " (error) }
}

/// What was asked, and what each prediction rests on.
fn about(surveys: &[Survey]) -> Vec<[String; 2]> {
    let Step { derivation, prediction, .. } = surveys[0].own();
    let mut rows = explain::problem_rows(derivation);
    rows.pop();
    rows.push(["work".into(), text::prefixed(prediction.flops as f64, "FLOP")]);
    rows.push(["numerics".into(), derivation.numerics().name().into()]);
    rows.extend(explain::assumed_row(prediction));
    for survey in surveys {
        let Step { derivation, prediction, .. } = survey.own();
        let model = survey.machine().0.get(Key::Model).map(|field| Key::Model.format(&field.value));
        let basis = explain::gpu::rows(prediction).into_iter().map(|row| row.join(": "));
        let words = model.into_iter().chain([format!("derived for {}", derivation.setting())]);
        rows.push([
            survey.machine().name().into(),
            words.chain(basis).collect::<Vec<_>>().join("; "),
        ]);
    }
    rows
}

fn cliffs(surveys: &[Survey], size: &str) -> Markup {
    let of = |survey: &Survey| -> Vec<Vec<Markup>> {
        let row = |step: &Step| {
            let (name, at) = (survey.machine().name(), text::grouped(step.value));
            Some(vec![plain(name), plain(at), plain(step.cliff.as_ref()?)])
        };
        survey.steps.iter().filter_map(row).collect()
    };
    let rows: Vec<_> = surveys.iter().flat_map(of).collect();
    if rows.is_empty() {
        return html! { p.note { "The model finds no cliff in this range." } };
    }
    table(&["machine", size, "cliff, for each unit of work"], rows)
}

fn steps(survey: &Survey, size: &str) -> Markup {
    let row = |step: &Step| {
        let (time, bound) = (text::seconds(step.prediction.time_s), &step.prediction.bound);
        let at = plain(text::grouped(step.value));
        vec![at, modelled(time), interval(step), run(survey, step), memory(step), plain(bound)]
    };
    table(
        &[size, "time", "90% interval", "run", "memory", "bound by"],
        survey.steps.iter().map(row),
    )
}

fn units(survey: &Survey) -> Vec<Vec<Markup>> {
    let (machine, reach) = (survey.machine(), survey.own().derivation.reach());
    let yes_or_no = |known: Option<bool>| known.map(|yes| plain(if yes { "yes" } else { "no" }));
    let row = |(at, unit): (usize, rhocast_reach::Unit)| {
        let found: Result<&UnitReach, _> = reach.as_ref().map(|reach| reach.units.each()[at].1);
        let reached = found.ok().and_then(|found| match (found.reached, found.degree) {
            (Some(true), Some(degree)) => {
                Some(plain(format!("yes,\u{a0}{}", text::percent(degree))))
            }
            (reached, _) => yes_or_no(reached),
        });
        let why = match found {
            Ok(UnitReach { why, fix, evidence, .. }) => html! {
                @if let Some(why) = why { (why) ". " }
                @if let Some(fix) = fix { "What would reach it: " (fix) ". " }
                @if let Some(evidence) = evidence { span.note { "By " (evidence) "." } }
            },
            Err(why) => plain(why.headline()),
        };
        let present = or_unknown(yes_or_no(rhocast_core::reach::has_unit(machine, unit)));
        vec![plain(machine.name()), plain(unit.name()), present, or_unknown(reached), why]
    };
    rhocast_reach::Unit::ALL.into_iter().enumerate().map(row).collect()
}

fn derivation(survey: &Survey) -> Markup {
    let (derivation, name) = (&survey.own().derivation, survey.machine().name());
    let onf = derivation.form().to_string();
    html! {
        @if !onf.is_empty() {
            h3 { "For " (name) }
            @for group in derivation.reasons().chunk_by(|a, b| a.subject == b.subject) {
                (table(&["rule", &group[0].subject, "because"], group.iter().map(|reason| {
                    vec![plain(reason.rule), plain(&reason.decision), plain(&reason.because)]
                })))
            }
            (folded(format!("ONF: the loops for {name}"), html! { pre { (onf) } }))
        }
    }
}

fn shape(survey: &Survey) -> Markup {
    let machine = &survey.machine().0;
    let fields = machine.psi("").map(|all| all.fields()).unwrap_or_default();
    let row = |(key, field): &(Key, Option<&rhocast_machine::Field>)| {
        let [path, figure, source, about] = rhocast_core::machine::field_row(*key, *field);
        let figure = match field.map(|field| field.source) {
            None => or_unknown(None),
            Some(Source::Measured) => value(Evidence::Measured, figure),
            Some(Source::Emulated) => value(Evidence::Emulated, figure),
            Some(Source::Fitted) => modelled(figure),
            Some(_) => plain(figure),
        };
        vec![plain(path), figure, plain(source), plain(about)]
    };
    let known = fields.iter().filter(|(_, field)| field.is_some()).count();
    let summary =
        format!("{}: {}, each with its source", machine.name, text::count(known, "field"));
    folded(summary, table(&["field", "value", "source", "meaning"], fields.iter().map(row)))
}
