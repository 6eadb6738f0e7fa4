//! What a finding says, beyond its rule and its line.

use rhocast_audit::{Options, Report, audit_text};
use serde_json::Value;

use crate::{audit_files, write};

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

const PORT: &str = r#"#if defined(BY_INTEL)
#define APART _Pragma("ivdep")
#elif defined(BY_GNU)
#define APART _Pragma("GCC ivdep")
#else
#define APART
#endif
#define EACH(n) APART for (int i = 0; i < n; i++)
// rhocast: allow(omp-simd)
#pragma omp simd
"#;

#[test]
fn a_macro_is_reported_once_with_its_uses() {
    let source = "#include \"port.h\"\nAPART for (;;);\nEACH(4);\n";
    let files = [("a.c", source), ("b.c", source), ("port.h", PORT)];
    let report = audit_files(&files, Options::default());
    let [finding] = &report.findings[..] else { panic!("{report:#?}") };
    assert!(finding.file.ends_with("port.h") && finding.line == 2, "{finding:#?}");
    assert_eq!(finding.macro_uses().unwrap(), "APART, with 4 uses");
    let uses: Vec<_> = finding.uses.iter().map(|at| at.rsplit('/').next().unwrap()).collect();
    assert_eq!(uses, ["a.c:2", "a.c:3", "b.c:2", "b.c:3"]);
    assert_eq!(finding.guard.as_deref(), Some("defined(BY_INTEL), or defined(BY_GNU)"));
    assert_eq!(finding.detail.as_deref(), Some("It is also `#pragma GCC ivdep` in line 4."));
    assert_eq!(run(&report)["results"][0]["relatedLocations"].as_array().unwrap().len(), 4);
}

#[test]
fn a_header_outside_the_audit_is_read_only_for_its_macros() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &[("a.c", "#include \"port.h\"\nAPART\n"), ("port.h", PORT)]);
    let report = rhocast_audit::audit(&[folder.path().join("a.c")], Options::default()).unwrap();
    assert!(report.findings[0].file.ends_with("port.h"), "{report:#?}");
    assert_eq!((report.findings.len(), report.waived.len(), report.warnings.len()), (1, 0, 0));
}
