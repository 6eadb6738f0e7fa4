//! The logs of turbostat and of `perf stat`.

use rhocast_energy::read_log;

use crate::logs::read;
use crate::{kinds, near};

/// Three intervals of 2 s. Each of two packages draws so many watts, and its memory a tenth of that.
const WATTS: [f64; 3] = [30.0, 50.0, 130.0];

fn each(interval: impl Fn(usize, f64) -> String) -> String {
    WATTS.into_iter().enumerate().map(|(at, watts)| interval(2 * at + 2, watts)).collect()
}

/// One interval of turbostat's, with the columns that are `shown`. `scale` makes joules of watts.
fn turbostat(shown: &[usize], end_s: usize, watts: f64, scale: f64) -> String {
    let (all, one, time) = (2.0 * watts * scale, watts * scale, 1_800_000_000 + end_s);
    let unit = if scale == 1.0 { "Watt" } else { "_J" };
    let rows = [
        format!("Time_Of_Day_Seconds Package CPU Busy% CorWatt Pkg{unit} RAM{unit}"),
        format!("{time}.000900 - - 25.00 1.50 {all:.2} {:.2}", all / 10.0),
        format!("{time}.000100 0 0 99.00 0.75 {one:.2} {:.2}", one / 10.0),
        format!("{time}.000300 0 2 0.50"),
        format!("{time}.000500 1 1 0.25 0.75 {one:.2} {:.2}", one / 10.0),
        format!("{time}.000900 1 3 0.25"),
    ];
    let line = |row: String| {
        let cells: Vec<&str> = row.split(' ').collect();
        Vec::from_iter(shown.iter().filter_map(|at| cells.get(*at).copied())).join("\t") + "\n"
    };
    rows.map(line).concat()
}

const ALL: [usize; 7] = [0, 1, 2, 3, 4, 5, 6];
const STATS: &str = "\n Performance counter stats for 'system wide':\n\n";

/// 840 J in 6 s, and 84 J in memory.
pub fn formats() -> Vec<String> {
    let intervals = each(|end_s, watts| turbostat(&ALL, end_s, watts, 1.0));
    let is_summary = |(at, line): &(usize, &str)| *at == 0 || line.contains("25.00");
    let hidden = each(|end_s, watts| turbostat(&[0, 3, 5, 6], end_s, watts, 1.0));
    let whole = format!(
        "{STATS}  840.00 Joules power/energy-pkg/  # 0.1 K/sec\n  84.00 Joules power/energy-ram/\n  \
         9,123,456  instructions\n\n  6.000000000 seconds time elapsed\n\n  5.9 seconds user\n"
    );
    let sockets = |end_s, watts: f64| {
        let line = |socket, event, joules: f64| {
            format!("  {end_s}.000000000 S{socket}  1  {joules:.2} Joules power/energy-{event}/\n")
        };
        line(0, "pkg", 2.0 * watts) + &line(0, "ram", 0.4 * watts) + &line(1, "pkg", 2.0 * watts)
    };
    let both = |line: &dyn Fn(usize, &str, f64) -> String| {
        each(|end_s, watts| line(end_s, "pkg", 4.0 * watts) + &line(end_s, "ram", 0.4 * watts))
    };
    let separated = both(&|end_s, event, joules| {
        format!(
            "  {end_s}.000000000,{joules:.2},Joules,power/energy-{event}/,4000000000,100.00,,\n"
        )
    });
    vec![
        format!("turbostat version 2026.01.01\nRAPL: 234 sec. Joule Counter Range\n{intervals}"),
        intervals.replace('\t', "   "),
        intervals.lines().map(|line| format!("\"{}\"\n", line.replace('\t', "\"\t\""))).collect(),
        intervals.replace('\t', ";").replace('.', ","),
        each(|end_s, watts| turbostat(&ALL, end_s, watts, 2.0)),
        hidden.lines().enumerate().filter(is_summary).map(|(_, l)| format!("{l}\n")).collect(),
        hidden,
        format!("done\n6.000000 sec\n{}", turbostat(&[2, 3, 5, 6], 0, 70.0, 1.0)),
        format!("6.000000 sec\n{}", turbostat(&[5, 6], 0, 70.0, 6.0)),
        whole.replace(',', " ").replace('.', ","),
        whole.replace("  84.00", "  840.00 Joules power/energy-pkg/\n  84.00"),
        whole.replace("6.000000000", "6.000 +- 0.012").replace('.', ",").replace("9,123,", ""),
        whole.replace("6.000000000", "6.0000 +- 0.0012"),
        whole.replace("840", "420").replace("84.", "42.").replace("6.0", "3.0").repeat(2),
        format!("# time socket cpus counts unit events\n{}{whole}", each(sockets)),
        whole,
        separated.replace(".00,Joules", ",00,Joules"),
        separated + "  summary,840.00,Joules,power/energy-pkg/,12000000000,100.00,,\n",
        "840.00;Joules;power/energy-pkg/;12000000000;100.00\n84.00;Joules;power/energy-ram/;1;100.00\n\
         6000000000;ns;duration_time;6000000000;100.00\n"
            .into(),
        both(&|end_s, event, joules| {
            let count = format!(r#""counter-value" : "{joules:.6}", "unit" : "Joules""#);
            format!(r#"{{"interval" : {end_s}.0, {count}, "event" : "power/energy-{event}/"}}"#) + "\n"
        }),
    ]
}

#[test]
fn packages_give_the_same_figures_in_every_format() {
    for log in formats() {
        let reading = read(&log);
        let memory = reading.figures.iter().find(|figure| figure.name.ends_with("/dram"));
        let figures = [reading.energy_j(), reading.power_w(), memory.and_then(|m| m.energy_j)];
        assert_eq!(figures.map(|x| x.map(f64::round)), [840.0, 140.0, 84.0].map(Some), "{log}");
        let is_harmless = |kind: &&str| ["not_added", "load_unknown"].contains(kind);
        assert!(kinds(&reading).iter().all(is_harmless), "{log}{reading:?}");
    }
}

#[test]
fn one_busy_core_is_load_and_a_pause_has_no_energy() {
    let late = |end_s| if end_s > 4 { end_s + 500 } else { end_s };
    let reading = read(
        &each(|end_s, watts| turbostat(&ALL, late(end_s), watts, 1.0)).replace("25.00", "13.00"),
    );
    near(reading.energy_j(), 840.0);
    near(reading.active_power_w(), 140.0);
    assert_eq!(kinds(&reading), ["gap", "not_added"]);
}

#[test]
fn with_no_time_there_is_only_the_power_or_only_the_energy() {
    let figures = |log: &str| {
        let reading = read(log);
        assert_eq!(kinds(&reading)[0], "no_time");
        (reading.power_w(), reading.energy_j())
    };
    for shown in [&[2, 5][..], &[5]] {
        let log = |scale| each(|end_s, watts| turbostat(shown, end_s, watts, scale));
        assert_eq!(
            [figures(&log(1.0)), figures(&log(2.0))],
            [(Some(140.0), None), (None, Some(840.0))]
        );
    }
    // The event's own time is summed over the sockets, whose number is not given.
    assert_eq!(
        figures("840.00,Joules,power/energy-pkg/,12000000000,100.00,,"),
        (None, Some(840.0))
    );
}

#[test]
fn counters_that_were_not_read_are_named() {
    for (log, words) in [
        (
            format!("{STATS} <not supported> Joules power/energy-pkg/\n"),
            "line 4: the energy is `<not",
        ),
        ("CPU\tPkgWatt\n0\t12.5\n".into(), "no row for the whole system"),
    ] {
        let error = read_log(log).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
