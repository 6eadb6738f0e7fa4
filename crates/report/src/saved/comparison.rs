//! The page of `compare --json`: the paired rounds.

use maud::html;
use rhocast_compare::{Compared, Entry, Point, Sides, Sweep};
use rhocast_core::{Round, text};
use rhocast_measure::median;

use crate::charts::time_axis;
use crate::page::{facts, plain, table, value};
use crate::plot::Evidence::{Measured, Modelled};
use crate::plot::{Axis, Chart, Shape};
use crate::{Page, Report};

pub fn page(saved: &Compared) -> Report {
    let mut page = Page::default();
    page.warnings.clone_from(&saved.warnings);
    let rounds = saved.comparison.as_ref().map_or(&[][..], |raced| &raced.rounds);
    let round = |(number, round): (usize, &Round)| {
        let time = |samples: &[f64]| match samples {
            [] => plain(""),
            _ => value(Measured, text::seconds(median(samples))),
        };
        let (first, epsilon) = (if round.a_first { "A" } else { "B" }, text::signed(round.epsilon));
        let times = [time(&round.a_samples_s), time(&round.b_samples_s)];
        [plain(number), plain(first)]
            .into_iter()
            .chain(times)
            .chain([value(Measured, epsilon)])
            .collect()
    };
    let point = |Point { value: pin, status, reason, epsilon, .. }: &Point| {
        let epsilon = epsilon.map_or(plain(""), |epsilon| value(Measured, text::signed(epsilon)));
        vec![plain(pin), epsilon, plain(reason.as_ref().unwrap_or(status))]
    };
    let environment = serde_json::to_value(&saved.environment).unwrap_or_default();
    let told = environment
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| {
            [name.replace('_', " "), value.as_str().map_or_else(|| value.to_string(), String::from)]
        });
    let body = html! {
        (facts(sides(saved)))
        @if !rounds.is_empty() {
            div.plots {
                (page.figure("rounds", &samples(rounds)))
                (page.figure("epsilon", &epsilons(rounds)))
            }
            h2 { "The rounds" }
            (table(&["round", "first", "A", "B", "ε"], (1..).zip(rounds).map(round)))
        }
        @if let Some(Sweep { sweep, .. }) = &saved.swept {
            h2 { "Each point against the derived one" }
            (table(&["point", "ε", "outcome"], sweep.points.iter().map(point)))
        }
        @if saved.environment.is_some() { h2 { "Where it ran" } (facts(told)) }
    };
    let kernel = match &saved.sides {
        Some(Sides { a: Entry::Kernel { kernel, .. }, .. }) => Some(kernel),
        _ => saved.swept.as_ref().map(|swept| &swept.kernel),
    };
    let title = kernel.map_or("A against B".into(), |kernel| format!("{kernel}: A against B"));
    page.finish(&title, headline(saved), body)
}

fn headline(saved: &Compared) -> String {
    let Some(raced) = &saved.comparison else {
        return "No other point was faster than the derived one, or none could be timed.".into();
    };
    let verdict = match (raced.difference_shown, raced.epsilon) {
        (false, _) => "No difference is shown",
        (true, 0.0..) => "B is slower",
        (true, _) => "B is faster",
    };
    let ([epsilon, low, high], count) = (
        [raced.epsilon, raced.epsilon_low, raced.epsilon_high].map(text::signed),
        raced.rounds.len(),
    );
    format!("{verdict}: ε = {epsilon}, from {low} to {high} over {}.", text::count(count, "round"))
}

fn sides(saved: &Compared) -> Vec<[String; 2]> {
    let words = |side: &Entry| match side {
        Entry::Kernel { options, .. } if options.is_empty() => "the defaults".into(),
        Entry::Kernel { options: words, .. } | Entry::Command { command: words, .. } => {
            words.clone()
        }
    };
    let (a, b) = match &saved.swept {
        Some(swept) => (Some("the derived point".into()), swept.sweep.fastest_other.clone()),
        None => saved.sides.as_ref().map(|sides| (words(&sides.a), words(&sides.b))).unzip(),
    };
    let changed = saved.comparison.as_ref().and_then(|raced| raced.bits_changed);
    let results = changed.map(|changed| if changed { "differ" } else { "the same" }.into());
    let rows =
        [("A", a), ("B", b), ("results", results), ("ε", Some("B's time over A's, less 1".into()))];
    rows.into_iter().filter_map(|(name, words)| Some([name.into(), words?])).collect()
}

fn round_axis() -> Axis {
    let whole = |round: f64| if round.fract() == 0.0 { round.to_string() } else { String::new() };
    Axis { label: "round".into(), base: None, words: whole }
}

/// Every sample, with the side that went first on the left.
fn samples(rounds: &[Round]) -> Chart {
    let mut marks = Vec::new();
    for (number, round) in (1..).zip(rounds) {
        let sides =
            [("A", &round.a_samples_s, round.a_first), ("B", &round.b_samples_s, !round.a_first)];
        for (colour, (side, samples, is_first)) in sides.into_iter().enumerate() {
            let x = f64::from(number) + if is_first { -0.12 } else { 0.12 };
            marks.extend(samples.iter().map(|time_s| {
                let hover = format!("{side} in round {number}: {}", text::seconds(*time_s));
                Shape::SmallDot((x, *time_s)).mark(Measured, Some(colour), hover).named(side)
            }));
        }
    }
    let y = Some(time_axis("time of a call", Some(10.0)));
    Chart { title: "The samples of each round".into(), x: round_axis(), y, marks }
}

fn epsilons(rounds: &[Round]) -> Chart {
    let level = Shape::Line(vec![(1.0, 0.0), (rounds.len() as f64, 0.0)]);
    let mut marks = vec![level.mark(Modelled, None, "no difference".into()).named("no difference")];
    marks.extend((1..).zip(rounds).map(|(number, round)| {
        let hover = format!("round {number}: ε = {}", text::signed(round.epsilon));
        Shape::Dot((f64::from(number), round.epsilon)).mark(Measured, Some(1), hover)
    }));
    let y = Some(Axis { label: "ε".into(), base: None, words: text::signed });
    Chart { title: "B against A in each round".into(), x: round_axis(), y, marks }
}
