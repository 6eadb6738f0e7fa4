//! The page of `validate --json`: predicted against measured.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rhocast_core::validate::{Row, ValidationSummary};
use rhocast_core::{Errors, text};

use crate::charts::time_axis;
use crate::page::{folded, modelled, or_unknown, plain, table, value};
use crate::plot::Evidence::{Measured, Modelled};
use crate::plot::{Axis, Chart, Mark, Shape};
use crate::{Page, Report};

/// The cases that are listed.
const WORST: usize = 10;

pub fn page(saved: &ValidationSummary) -> Report {
    let (timed, cases) = (saved.worst(), text::count(saved.all.cases, "case"));
    let [median, p90] = [saved.all.median, saved.all.p90].map(text::percent);
    let headline = format!(
        "Over {cases}, predictions are off by {median} at the median, and by {p90} at the 90th percentile."
    );
    let row = |case: &&Row| {
        let [predicted, measured] = [case.predicted_s, case.measured_s].map(text::seconds);
        let (name, error) = (plain(&case.arguments), plain(text::signed(case.error())));
        vec![name, modelled(predicted), value(Measured, measured), error, plain(&case.bound)]
    };
    let header = ["case", "predicted", "measured", "error", "bound by"];
    let mut page = Page::default();
    page.warnings.clone_from(&saved.warnings);
    let body = html! {
        div.plots {
            (page.figure("predicted", &predicted(saved, &timed)))
            (page.figure("errors", &errors(saved, &timed)))
        }
        h2 { "By family" }
        (groups("family", sorted(&saved.families).chain([(&"all".into(), &saved.all)])))
        @if saved.machines.len() > 1 {
            h2 { "By machine" }
            (groups("machine", sorted(&saved.machines)))
        }
        h2 { "The worst cases" }
        (table(&header, timed.iter().take(WORST).map(row)))
        @if timed.len() > WORST { (folded("The other cases", table(&header, timed[WORST..].iter().map(row)))) }
    };
    page.finish("Predicted against measured", headline, body)
}

fn sorted<'a>(
    groups: impl IntoIterator<Item = (&'a String, &'a Errors)>,
) -> impl Iterator<Item = (&'a String, &'a Errors)> {
    BTreeMap::from_iter(groups).into_iter()
}

fn groups<'a>(kind: &str, groups: impl Iterator<Item = (&'a String, &'a Errors)>) -> Markup {
    let row = |(name, of): (&String, &Errors)| {
        let figures = [of.median, of.p90, of.inside, of.roofline_median]
            .map(Some)
            .into_iter()
            .chain([of.noise]);
        let parts =
            figures.map(|figure| or_unknown(figure.map(|figure| plain(text::percent(figure)))));
        [plain(name), plain(of.cases)].into_iter().chain(parts).collect()
    };
    let header = [
        kind,
        "cases",
        "median error",
        "90th percentile",
        "inside the interval",
        "a plain roofline's error",
        "noise",
    ];
    table(&header, groups.map(row))
}

/// A dot for each case over its measured time, and a line through the heights of no error.
fn marks(saved: &ValidationSummary, timed: &[&Row], height: fn(f64, f64) -> f64) -> Vec<Mark> {
    let times = || timed.iter().map(|one| one.measured_s);
    let ends = [times().reduce(f64::min), times().reduce(f64::max)].into_iter().flatten();
    let ideal = Shape::Line(ends.map(|time_s| (time_s, height(time_s, time_s))).collect());
    let dot = |case: &&Row| {
        let [predicted, measured] = [case.predicted_s, case.measured_s].map(text::seconds);
        let (name, error) = (&case.arguments, text::signed(case.error()));
        let hover = format!("{name}: {predicted} predicted, {measured} measured, {error}");
        let colour = sorted(&saved.families).position(|(family, _)| *family == case.family);
        let at = (case.measured_s, height(case.predicted_s, case.measured_s));
        Shape::SmallDot(at).mark(Measured, colour, hover).named(&case.family)
    };
    let ideal = ideal.mark(Modelled, None, "no error".into()).named("no error");
    std::iter::once(ideal).chain(timed.iter().map(dot)).collect()
}

fn predicted(saved: &ValidationSummary, timed: &[&Row]) -> Chart {
    Chart {
        title: "Predicted against measured time".into(),
        x: time_axis("measured", Some(10.0)),
        y: Some(time_axis("predicted", Some(10.0))),
        marks: marks(saved, timed, |predicted_s, _| predicted_s),
    }
}

fn errors(saved: &ValidationSummary, timed: &[&Row]) -> Chart {
    Chart {
        title: "The error of each prediction".into(),
        x: time_axis("measured", Some(10.0)),
        y: Some(Axis {
            label: "predicted / measured − 1".into(), base: None, words: text::signed
        }),
        marks: marks(saved, timed, |predicted_s, measured_s| predicted_s / measured_s - 1.0),
    }
}
