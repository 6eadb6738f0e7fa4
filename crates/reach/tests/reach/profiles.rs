//! The layouts of Nsight Compute, with invented numbers.

use crate::{functions, reached, read, try_read};

const TENSOR: &str = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active";
const FMA: &str = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active";
const COUNT: &str = "sm__inst_executed_pipe_tensor.sum";
const HFMA: &str = "sm__sass_thread_inst_executed_op_hfma_pred_on.sum";
const FFMA: &str = "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum";
const TIME: &str = "gpu__time_duration.sum";

/// A name, a unit and a value.
type Metric = [&'static str; 3];
type Launch<'a> = (&'a str, &'a [Metric]);

const BANNER: &str = "==PROF== Connected to process 7 (/bin/app)\nerror: \"0.1, still fine\n";

fn text(launches: &[Launch]) -> String {
    let section = |(name, metrics): &Launch| {
        let rows = metrics
            .iter()
            .map(|[name, unit, value]| format!("    {name:70} {unit:>9} {value:>9}\n"));
        format!(
            "  {name} (40, 1, 1)x(128, 1, 1), Context 1, Stream 7, Device 0, CC 8.0\n    \
             Section: Command line profiler metrics\n    ---- ---- ----\n{}    ---- ---- ----\n\n",
            rows.collect::<String>()
        )
    };
    format!("{BANNER}[7] app@node\n{}", launches.iter().map(section).collect::<String>())
}

fn row<'a>(cells: impl IntoIterator<Item = &'a str>) -> String {
    cells.into_iter().map(|cell| format!("\"{cell}\"")).collect::<Vec<_>>().join(",") + "\n"
}

const COLUMNS: [&str; 4] = ["ID", "Kernel Name", "Block Size", "Grid Size"];

fn details(launches: &[Launch]) -> String {
    let more = ["Metric Name", "Metric Unit", "Metric Value", "Rule Description"];
    let mut table = BANNER.to_owned() + &row(COLUMNS.into_iter().chain(more));
    for (id, (name, metrics)) in launches.iter().enumerate() {
        for metric in *metrics {
            table += &row([&*id.to_string(), name, "(128, 1, 1)", "(40, 1, 1)"]
                .into_iter()
                .chain(*metric));
        }
    }
    table
}

/// Each launch is a run of its own, since one table has the same metrics and units in every row.
fn raw(launches: &[Launch]) -> String {
    let run = |(name, metrics): &Launch| {
        let starts = [COLUMNS, [""; 4], ["0", name, "(128, 1, 1)", "(40, 1, 1)"]];
        let line = |at: usize| row(starts[at].into_iter().chain(metrics.iter().map(|m| m[at])));
        BANNER.to_owned() + &line(0) + &line(1) + &line(2)
    };
    launches.iter().map(run).collect()
}

pub fn layouts(launches: &[Launch]) -> Vec<String> {
    let semicolons = details(launches).replace("\",\"", "\";\"").replace('\n', "\r\n");
    let old = text(launches).replace(" (40, 1, 1)x(128, 1, 1),", ", 2021-May-07 19:59:36,");
    let sized = ["Block Size   128", "Grid Size   40", "Section"].join("\n");
    vec![
        text(launches),
        old.replace("Section", &sized),
        details(launches),
        semicolons,
        raw(launches),
    ]
}

#[test]
fn each_metric_decides_only_what_it_can() {
    let cases: [(&[Metric], &str); 14] = [
        (&[[TENSOR, "%", "20.73"]], "vector? fma? matrix"),
        (&[[TENSOR, "%", "20,73"], [FMA, "%", "0"]], "matrix"),
        (&[[TENSOR, "%", "0.56"], [FMA, "%", "61.2"]], "vector fma"),
        (&[[TENSOR, "%", "0"]], "vector? fma?"),
        (&[[TENSOR, "%", "n/a"], [TIME, "usecond", "5"]], "vector? fma? matrix?"),
        (
            &[["sm__throughput.avg.pct_of_peak_sustained_elapsed", "%", "80"]],
            "vector? fma? matrix?",
        ),
        (
            &[["sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_active", "%", "0"]],
            "vector? fma? matrix?",
        ),
        (
            &[["sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active", "%", "9"]],
            "vector? fma? matrix",
        ),
        (&[[TENSOR, "%", "n/a"]], "vector? fma? matrix?"),
        // A copy of 160 warps, each of which loads four constants.
        (&[[COUNT, "inst", "640"], [HFMA, "inst", "20,480"], [FFMA, "inst", "0"]], "vector?"),
        (&[[COUNT, "inst", "640"]], "vector? fma? matrix?"),
        (&[[COUNT, "inst", "640"], [HFMA, "inst", "0"]], "vector? fma? matrix"),
        (&[[COUNT, "inst", "1,048,576"]], "vector? fma? matrix"),
        (&[[COUNT, "inst", "0"], [FFMA, "inst", "4,096"]], "vector fma"),
    ];
    for (metrics, units) in cases {
        for layout in layouts(&[("void k<(int)1, float>(float *, int)", metrics)]) {
            let wanted = format!("void k<(int)1, float>(float *, int): {units}");
            assert_eq!(functions(&read(&layout)), [wanted], "{layout}");
        }
    }
}

#[test]
fn launches_count_by_their_times_in_any_unit() {
    let gemm = [[TIME, "msecond", "1.50"], [TENSOR, "%", "40.00"]];
    let copy = [[TIME, "usecond", "500.00"], [TENSOR, "%", "0"]];
    for layout in layouts(&[("gemm", &gemm), ("copy", &copy)]) {
        let matrix = read(&layout).units.matrix;
        assert_eq!((matrix.reached, matrix.evidence.unwrap()), (Some(true), "profiler"));
        assert!((matrix.degree.unwrap() - 0.3).abs() < 1e-12, "{layout}");
    }
    let unmeasured = read(text(&[("copy", &copy), ("gemm", &gemm[..1])])).units.matrix;
    assert_eq!((unmeasured.reached, unmeasured.degree), (None, None));
    assert!(unmeasured.why.unwrap().contains(TENSOR));
}

#[test]
fn the_default_page_names_its_busiest_pipeline() {
    let page = text(&[("k", &[["Duration", "us", "38.50"]])]);
    for (pipeline, units) in [("Tensor (FP)", "vector? fma? matrix"), ("FMA", "vector fma matrix?")]
    {
        let advice =
            format!("    INF   {pipeline} is the highest-utilized pipeline (60.2%) based on\n");
        assert_eq!(reached(&read(page.clone() + &advice).units), units);
    }
}

#[test]
fn a_composite_pipeline_is_the_one_that_dominates_it() {
    let cases = [
        ("Shared", "It's dominated by its Tensor (FP) sub-pipeline.", "vector? fma? matrix"),
        (
            "Shared",
            "It has tensor operations. It's dominated by its FP64 sub-pipeline.",
            "vector fma matrix?",
        ),
        ("Shared FMA Heavy", "It's dominated by its FMA Heavy sub-pipeline.", "vector fma matrix?"),
        ("Shared", "", "vector? fma? matrix?"),
        ("TMEM (Tensor Memory)", "", "vector? fma? matrix?"),
        (
            "ALU",
            "By count, the highest utilized pipeline (40.0%) is FP64 (DMMA). It",
            "vector? fma? matrix",
        ),
    ];
    for (pipeline, more, units) in cases {
        let advice = format!("{pipeline} is the highest-utilized pipeline (40.0%) of all. {more}");
        let launch: [Launch; 1] = [("k", &[["Duration", "us", "38.50"]])];
        let page = |advice: &str| format!("{}    OPT   {advice}\n    INF   More.\n", text(&launch));
        let table = details(&launch) + &row(["0", "k", "", "", "", "", "", &advice]);
        for profile in [page(&advice), page(&advice.replace(' ', "  \n          ")), table] {
            let found = read(&profile).units;
            assert_eq!(reached(&found), units, "{profile}");
            assert_eq!(found.matrix.degree, found.matrix.reached.map(|_| 0.4));
        }
    }
}

#[test]
fn only_chips_that_load_constants_in_the_tensor_pipeline_have_a_noise_floor() {
    for (chip, busy, counted) in [
        ("8.0", false, None),
        ("9.0", false, None),
        ("8.9", true, Some(true)),
        ("10.0", true, Some(true)),
    ] {
        let matrix = |metric| {
            let profile = text(&[("k", &[metric])]).replace("CC 8.0", &format!("CC {chip}"));
            read(profile).units.matrix.reached
        };
        assert_eq!(matrix(["Tensor (All)", "%", "0.60"]), Some(busy), "{chip}");
        assert_eq!(matrix([COUNT, "inst", "640"]), counted, "{chip}");
        assert_eq!(matrix([TENSOR, "%", "0"]), Some(false), "{chip}");
    }
}

#[test]
fn numbers_are_read_in_the_locale_that_the_whole_profile_shows() {
    for [long, short, busy] in [["1,500", "500", "40.00"], ["1.500", "500", "40,00"]] {
        let gemm = [[TIME, "nsecond", long], [TENSOR, "%", busy]];
        for layout in
            layouts(&[("gemm", &gemm), ("copy", &[[TIME, "ns", short], [TENSOR, "%", "0"]])])
        {
            assert!((read(&layout).units.matrix.degree.unwrap() - 0.3).abs() < 1e-12, "{layout}");
        }
    }
}

#[test]
fn labels_stand_for_their_metrics() {
    let metrics = [["Tensor (FP)", "%", "33.1"], ["SM: Pipe Fma Cycles Active", "%", "4.2"]];
    for layout in [text, details] {
        assert_eq!(reached(&read(layout(&[("k", &metrics)])).units), "vector fma matrix");
    }
}

#[test]
fn a_summary_gives_its_mean() {
    let summary = format!(
        "  gemm (8, 1, 1)x(64, 1, 1), Device 0, CC 9.0, Invocations 3\n    {TENSOR}  %  10.00  70.00  25.00\n"
    );
    let report = read(summary);
    assert_eq!((report.units.matrix.degree, &*report.functions[0].name), (Some(0.25), "gemm"));
    assert_eq!(report.architectures, ["sm_90"]);
}

#[test]
fn a_profile_of_nothing_says_why() {
    let failed = "==ERROR== The application returned an error code (2).\n==WARNING== No kernels were profiled.\n";
    let denied = "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n";
    for (output, words) in
        [(failed, "No kernels were profiled"), (denied, "rights"), (BANNER, "ncu --import")]
    {
        let message = try_read(output).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
