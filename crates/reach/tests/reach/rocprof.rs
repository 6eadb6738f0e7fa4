//! The CSV of rocprof, with invented numbers.

use crate::{functions, reached, read};

const KERNEL: &str = "gemm(float*, int)";

/// A name and a value.
type Counter = (&'static str, f64);

/// With a row for each counter, as version 3 writes it, and with a column, as those before did.
pub fn layouts(counters: &[Counter]) -> [String; 2] {
    let row = |(name, value): &Counter| {
        format!("1,1,\"Agent 2\",\"{KERNEL}\",\"{name}\",{value:.6},1000,9000\n")
    };
    let long = "\"Correlation_Id\",\"Dispatch_Id\",\"Agent_Id\",\"Kernel_Name\",\"Counter_Name\",\
                \"Counter_Value\",\"Start_Timestamp\",\"End_Timestamp\"\n";
    let (names, values): (String, String) =
        counters.iter().map(|(name, value)| (format!(",{name}"), format!(",{value}"))).unzip();
    [
        counters.iter().map(row).fold(long.to_owned(), |table, row| table + &row),
        format!("Index,KernelName,pid{names},BeginNs,EndNs\n0,\"{KERNEL}\",7{values},1000,9000\n"),
    ]
}

#[test]
fn each_counter_decides_only_what_it_can() {
    let (all, mfma, fma) = ("SQ_INSTS_VALU", "SQ_INSTS_MFMA", "SQ_INSTS_VALU_FMA_F32");
    let cases: [(&[Counter], &str, Option<f64>); 10] = [
        (&[(mfma, 4096.0)], "vector? fma? matrix", None),
        (&[(mfma, 1.0), (all, 4000.0)], "vector fma? matrix", Some(0.00025)),
        (&[(mfma, 0.0), (mfma, 64.0), (all, 64.0)], "vector? fma? matrix", Some(1.0)),
        (&[("MfmaUtil", 0.5)], "vector? fma? matrix", Some(0.005)),
        (&[(mfma, 0.0), (fma, 12.0)], "vector fma", Some(0.0)),
        (&[(fma, 0.0), ("SQ_INSTS_VALU_ADD_F32", 9.0)], "vector matrix?", None),
        (&[("SQ_INSTS_VALU_MFMA_MOPS_BF16", 8.0)], "vector? fma? matrix", None),
        (&[("SQ_INSTS_VALU_MFMA_MOPS_F16", 0.0)], "vector? fma? matrix?", None),
        (&[("SQ_WAVES", 64.0)], "vector? fma? matrix?", None),
        (&[("SQ_INSTS_WMMA", 0.0), (all, 0.0)], "vector? fma? matrix?", None),
    ];
    for (counters, units, degree) in cases {
        for layout in layouts(counters) {
            let report = read(&layout);
            assert_eq!(functions(&report), [format!("{KERNEL}: {units}")], "{layout}");
            let rounded = report.units.matrix.degree.map(|degree| (degree * 1e6).round() / 1e6);
            assert_eq!(rounded, degree, "{layout}");
        }
    }
}

#[test]
fn launches_count_by_their_times_and_a_trace_names_the_counter_to_add() {
    let [table, _] = layouts(&[("MfmaUtil", 40.0)]);
    let report = read(format!(
        "{table}2,2,\"Agent 2\",\"{KERNEL}\",\"MfmaUtil\",0.0e+00,\"9,000\",11000.0\n"
    ));
    assert_eq!(report.functions.len(), 2);
    assert!((report.units.matrix.degree.unwrap() - 0.32).abs() < 1e-12);

    let trace = read("Kind,Kernel_Name,Start_Timestamp,End_Timestamp\nKERNEL_DISPATCH,k,1,9\n");
    assert_eq!(reached(&trace.units), "vector? fma? matrix?");
    assert!(trace.units.matrix.why.unwrap().contains("--pmc SQ_INSTS_MFMA"));
}

#[test]
fn a_damaged_name_or_count_is_pointed_out() {
    let [table, _] = layouts(&[("SQ_INSTS_MFMA", 64.0), ("SQ_INSTS_VALU", 99.0)]);
    assert_eq!(read(&table).warnings, [""; 0]);
    for (right, wrong, words) in
        [("gemm", "GEMM", "a launch with another name"), ("64.0", "#REF!", "for SQ_INSTS_MFMA")]
    {
        let warnings = read(table.replacen(right, wrong, 1)).warnings;
        assert!(warnings.concat().contains(words), "{warnings:?}");
    }
}
