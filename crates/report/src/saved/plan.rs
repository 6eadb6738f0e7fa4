//! The page of a plan, or of what `split` or `merge` printed: a bar for each device.

use maud::html;
use rhocast_core::text;
use rhocast_ensemble::Share;
use rhocast_ensemble::answer::{MergeSummary, PlanSummary};

use crate::charts::time_axis;
use crate::page::{facts, modelled, or_unknown, plain, table, value};
use crate::plot::Evidence::{Measured, Modelled};
use crate::plot::{Axis, Chart, Mark, Shape};
use crate::{Page, Report};

/// With more shares than this, each machine has one bar: that of its slowest share.
const MOST_BARS: usize = 48;

/// A share, with its time if it has been measured.
type Timed<'a> = (&'a Share, Option<f64>);

pub fn of_plan(plan: &PlanSummary) -> Report {
    let sizes: Vec<String> = plan.sizes.iter().map(|(name, n)| format!("{name}={n}")).collect();
    let equal_s = plan.rivals.as_ref().and_then(|rivals| rivals.equal_time_s);
    let about = [
        ("sizes", Some(sizes.join(" ")).filter(|sizes| !sizes.is_empty())),
        ("numerics", Some(plan.numerics.clone())),
        ("equal split", equal_s.map(|time_s| text::seconds(time_s) + ", modelled")),
    ];
    let about = about.into_iter().filter_map(|(name, words)| Some([name.into(), words?]));
    let shares = Vec::from_iter(plan.shares.iter().map(|share| (share, None)));
    let warnings = plan.rivals.as_ref().map_or(&[][..], |rivals| &rivals.warnings);
    page(plan.axis.as_deref(), &shares, about.collect(), warnings)
}

pub fn of_merge(merge: &MergeSummary) -> Report {
    let shares = Vec::from_iter(merge.shares.iter().map(|run| (&run.share, run.measured.time_s)));
    let about = vec![["numerics".into(), merge.numerics.clone()]];
    page(merge.axis.as_deref(), &shares, about, &merge.warnings)
}

fn page(
    axis: Option<&str>,
    shares: &[Timed],
    about: Vec<[String; 2]>,
    warnings: &[String],
) -> Report {
    let mut page = Page::default();
    page.warnings = warnings.into();
    let extent: f64 = shares.iter().map(|(share, _)| share.count as f64).sum();
    let title = axis.map_or("A plan".into(), |axis| format!("A plan that splits {axis}"));
    let axis = axis.unwrap_or("steps");
    let row = |(share, measured_s): &Timed| {
        let run = measured_s.map(|time_s| value(Measured, text::seconds(time_s)));
        let room = share.room_bytes.map(|room| format!(" of {}", text::bytes(room as f64)));
        vec![
            plain(share.number),
            plain(&share.machine),
            plain(format!("{}..{}", share.start, share.start.saturating_add(share.count))),
            plain(text::percent(share.count as f64 / extent)),
            html! { (modelled(text::seconds(share.time_s))) @if let Some(run) = run { ", " (run) } },
            or_unknown(share.energy_j.map(|joules| modelled(text::joules(joules)))),
            html! { (modelled(text::bytes(share.memory_bytes as f64))) (room.unwrap_or_default()) },
        ]
    };
    let part = Axis { label: format!("part of {axis}"), base: None, words: text::percent };
    let parts = bars(shares, part, |(share, _)| (share.count as f64 / extent, None));
    let times = bars(shares, time_axis("time", None), |(share, run)| (share.time_s, *run));
    let body = html! {
        (facts(about))
        div.plots { (page.figure("times", &times)) (page.figure("parts", &parts)) }
        h2 { "The shares" }
        (table(&["share", "machine", axis, "part", "time", "energy", "memory"], shares.iter().map(row)))
    };
    page.finish(&title, headline(shares), body)
}

fn headline(shares: &[Timed]) -> String {
    let time = text::seconds(shares.iter().fold(0.0, |most, (share, _)| share.time_s.max(most)));
    let energy: Option<f64> = shares.iter().map(|(share, _)| share.energy_j).sum();
    let energy = energy.map(|joules| format!(" and {}", text::joules(joules))).unwrap_or_default();
    let runs: Option<Vec<f64>> = shares.iter().map(|(_, run)| *run).collect();
    let slowest = runs.and_then(|runs| runs.into_iter().reduce(f64::max));
    let took =
        slowest.map(|time_s| format!(" The slowest took {}, measured.", text::seconds(time_s)));
    let count = text::count(shares.len(), "share");
    format!("In {count}, it is predicted to take {time}{energy}.{}", took.unwrap_or_default())
}

/// `lengths` gives a share's modelled bar, and its measured one if it has any.
fn bars(shares: &[Timed], x: Axis, lengths: impl Fn(&Timed) -> (f64, Option<f64>)) -> Chart {
    let kinds: Vec<&[Timed]> = shares.chunk_by(|a, b| a.0.machine == b.0.machine).collect();
    let is_grouped = shares.len() > MOST_BARS;
    let groups = kinds.iter().enumerate().flat_map(|(colour, kind)| {
        kind.chunks(if is_grouped { kind.len() } else { 1 }).map(move |group| (colour, group))
    });
    let mut marks: Vec<Mark> = Vec::new();
    for (row, (colour, group)) in groups.take(MOST_BARS).enumerate() {
        let Some(timed @ (share, _)) =
            group.iter().max_by(|a, b| a.0.time_s.total_cmp(&b.0.time_s))
        else {
            continue;
        };
        let name = match group.len() {
            1 => format!("{}, share {}", share.machine, share.number),
            count => format!("{}, the slowest of {count}", share.machine),
        };
        let (length, run) = lengths(timed);
        let label = format!("{}: {name}", (x.words)(length));
        let bar = Shape::Bar { row, length, thin: false, label: label.clone() };
        marks.push(bar.mark(Modelled, Some(colour), label).named("modelled"));
        marks.extend(run.map(|length| {
            let hover = format!("{} measured: {name}", (x.words)(length));
            let bar = Shape::Bar { row, length, thin: true, label: String::new() };
            bar.mark(Measured, Some(colour), hover).named("measured")
        }));
    }
    let first = if kinds.len() > MOST_BARS {
        format!(", for the first {MOST_BARS} machines")
    } else {
        String::new()
    };
    Chart { title: format!("Each share's {}{first}", x.label), x, y: None, marks }
}
