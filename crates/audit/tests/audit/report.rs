//! What a finding says, beyond its rule and its line.

use rhocast_audit::{Options, Report, audit_text};
use serde_json::Value;

fn audit(name: &str, text: &str) -> Report {
    audit_text(name, text, Options::default()).unwrap()
}

/// The one run of its SARIF log.
fn run(report: &Report) -> Value {
    serde_json::from_str::<Value>(&report.sarif()).unwrap()["runs"][0].take()
}

#[test]
fn sarif_doubles_the_braces_of_its_messages() {
    let run = run(&audit("a.sh", "gcc ${EXTRA} -c a.c\n# rhocast: allow({0})\n"));
    let text = |value: &Value| value["message"]["text"].as_str().unwrap().to_owned();
    assert!(text(&run["results"][0]).starts_with("`${{EXTRA}}` is unresolved"), "{run:#}");
    assert!(text(&run["invocations"][0]["toolExecutionNotifications"][0]).contains("`{{0}}`"));
}

#[test]
fn what_holds_only_for_clang_says_so() {
    let report = audit("Makefile", "a.o: a.c\n\t$(CC) -ffp-contract=off -ffast-math -c a.c\n");
    let guard = |rule| report.findings.iter().find(|one| one.rule == rule).unwrap().guard.clone();
    assert_eq!(guard("ignored").unwrap(), "the compiler is Clang");
    assert_eq!(guard("fast-math"), None);
}

#[test]
fn fortran_gets_a_fix_that_fortran_has() {
    let flags = "-ftree-vectorize -mprefer-vector-width=512 -fprefetch-loop-arrays -flto \
                 -ffp-contract=fast";
    let source = "!$omp simd\n!dir$ ivdep\n!GCC$ unroll 4\ncall omp_set_dynamic(.true.)\n";
    let of_c = ["__", "intrinsics", "template", "header", " fma()", "(0)", "#pragma"];
    for (name, text, count) in [
        ("a.f90", source.into(), 4),
        ("a.sh", format!("gcc {flags} -c a.F90"), 5),
        ("make.inc", format!("FC = gfortran\nFFLAGS = {flags}"), 5),
    ] {
        let findings = audit(name, &text).findings;
        assert_eq!(findings.len(), count, "{findings:#?}");
        for finding in findings {
            let said = format!("{} {}", finding.directive, finding.fix.unwrap());
            assert!(!of_c.iter().any(|word| said.contains(word)), "{said}");
        }
    }
    assert_eq!(audit("a.f90", source).findings[2].directive, "!GCC$ unroll 4");
    assert!(audit("a.c", "#pragma omp simd").findings[0].fix.unwrap().contains("vector_size"));
}
