//! The README's figures are those of the pages that it cites.

const README: &str = include_str!("../../../../README.md");
const SPEED: &str = include_str!("../../../../benchmarks/results/speed.md");
const PROGRAMS: &str = include_str!("../../../../benchmarks/results/programs.md");
const LOOPS: &str = include_str!("../../../../benchmarks/results/loops.md");
const MODEL: &str = include_str!("../../../../benchmarks/results/validate.md");
const GPU_MODEL: &str = include_str!("../../../../benchmarks/results/gpu_model.md");

/// The cells of each row of the first table whose head starts so, in the text after `from`.
fn table<'a>(page: &'a str, from: &str, head: &str) -> Vec<Vec<&'a str>> {
    let lines = page.split_once(from).unwrap().1.lines().skip_while(|line| !line.starts_with(head));
    let rows = lines.take_while(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect()).collect()
}

/// The number that a cell starts with.
fn number(cell: &str) -> f64 {
    cell.split([' ', '%', '×']).next().unwrap().parse().unwrap()
}

fn sorted(rows: &[Vec<&str>], column: usize) -> Vec<f64> {
    let mut numbers: Vec<f64> = rows.iter().map(|row| number(row[column])).collect();
    numbers.sort_by(f64::total_cmp);
    numbers
}

#[test]
fn the_speed_ups_follow_from_every_case() {
    let families = [
        "products",
        "contractions",
        "large-contractions",
        "attention",
        "streaming",
        "convolution",
        "examples",
    ];
    let claims = table(README, "## How fast", "| Work");
    assert_eq!(claims.len(), families.len());
    for (family, claim) in families.into_iter().zip(claims) {
        let all = sorted(&table(SPEED, "## Every case", &format!("| {family} |")), 5);
        let count = all.len();
        let mean = (all.iter().map(|gain| gain.ln()).sum::<f64>() / count as f64).exp();
        let median = (all[(count - 1) / 2] + all[count / 2]) / 2.0;
        for (cell, truth) in claim[1..].iter().zip([mean, median, all[0]]) {
            assert!((number(cell) - truth).abs() < 0.0051, "{family}: {cell} is {truth}");
        }
        assert_eq!(claim[4], format!("{} of {count}", all.partition_point(|gain| *gain < 1.0)));
    }
}

#[test]
fn the_speed_up_of_programs_follows_from_every_one() {
    let (mut rows, prose) =
        (table(PROGRAMS, "## Every program", "| program"), README.replace('\n', " "));
    let mean = number(rows.pop().unwrap()[5].split(',').next().unwrap());
    let all = sorted(&rows, 5);
    let found = (all.iter().map(|gain| gain.ln()).sum::<f64>() / all.len() as f64).exp();
    assert!((found - mean).abs() < 0.01, "{found}");
    let losses = all.partition_point(|gain| *gain < 1.0);
    for claim in [
        format!("at {mean:.2}× the fastest"),
        format!("is {:.2}×, and {losses} of {} lose", all[0], all.len()),
    ] {
        assert!(prose.contains(&claim), "{claim}");
    }
}

#[test]
fn the_speed_up_of_loop_nests_follows_from_every_one() {
    let (rows, prose) = (table(LOOPS, "## Every nest", "| nest"), README.replace('\n', " "));
    let all = sorted(&rows[..rows.len() - 1], 6);
    let mean = (all.iter().map(|gain| gain.ln()).sum::<f64>() / all.len() as f64).exp();
    assert_eq!(all.len(), 30);
    for claim in [format!("at {mean:.2}× the speed"), format!("The worst case is {:.2}×.", all[0])]
    {
        assert!(prose.contains(&claim), "{claim}");
    }
}

#[test]
fn the_errors_on_a_cpu_span_all_the_seeds() {
    let (seeds, prose) = (table(MODEL, "## Accuracy", "| Seed"), README.replace('\n', " "));
    for (words, column) in
        [("median error of", 1), ("more than", 2), ("roofline has a median error of", 6)]
    {
        let all = sorted(&seeds, column);
        let claim = format!("{words} {:.0} to {:.0}%", all[0], all[all.len() - 1]);
        assert!(prose.contains(&claim), "{claim}");
    }
}

#[test]
fn the_errors_on_gpus_are_given_with_and_without_a_fit_and_for_each_kind_of_power() {
    let claims = table(README, "## How fast", "| Prediction");
    let powers = table(GPU_MODEL, "**Power**", "| Card");
    for (at, trial) in
        ["**Held-out rows.**", "**A machine that is left out**"].into_iter().enumerate()
    {
        let mut machines = table(GPU_MODEL, trial, "| |");
        machines.retain(|row| row[0] != "**median**");
        let times = sorted(&machines, 5);
        let power = |kernel| {
            let cards = powers.iter().filter(|row| row[1] == kernel);
            cards.map(|row| row[3 + at]).collect::<Vec<_>>().join(" and ")
        };
        let [median, worst] =
            [times.len() / 2, times.len() - 1].map(|at| format!("{:.1}%", times[at]));
        let claimed: Vec<&str> = claims.iter().map(|row| row[1 + at]).collect();
        assert_eq!(claimed, [median, worst, power("products"), power("causal")]);
        assert!(claims[0][0].ends_with(&format!("of {}", times.len())));
    }
}
