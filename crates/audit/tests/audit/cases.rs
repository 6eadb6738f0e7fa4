//! Runs the text cases in `tests/cases`, whose verdicts are model-labelled.
//!
//! ```text
//! %% A remark.
//! @@ build.sh
//! gcc -O2 -march=haswell -c k.c
//! ==> conditional isa:1 +vectorizing-level
//! ```
//!
//! `@@ NAME` starts a file, and a case without one has the first name of the case before it. `==>`
//! ends a case with its verdict and the rule of each finding that is not admissible. `+RULE` is one
//! of the admissible, `-RULE` is not found at all, `~RULE` is waived, and `:N` adds a line.
//! `--strict`, `--compiler=NAME`, `-DNAME` and `-UNAME` are options.

use std::collections::BTreeSet;
use std::fs;

use rhocast_audit::{Finding, MacroSetting, Options, Report, Verdict, rules};

use crate::audit_files;

#[derive(Clone, Default)]
pub struct Case {
    pub place: String,
    pub files: Vec<(String, String)>,
    expected: Vec<String>,
}

pub fn cases() -> Vec<Case> {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let paths: BTreeSet<_> = folder.map(|entry| entry.unwrap().path()).collect();
    let mut cases: Vec<Case> = Vec::new();
    for path in paths {
        let mut files: Vec<(String, String)> = Vec::new();
        for (line, number) in fs::read_to_string(&path).unwrap().lines().zip(1..) {
            if let Some(name) = line.strip_prefix("@@ ") {
                files.push((name.into(), String::new()));
            } else if let Some(expected) = line.strip_prefix("==> ") {
                cases.push(Case {
                    place: format!("{}:{number}", path.file_name().unwrap().display()),
                    files: std::mem::take(&mut files),
                    expected: expected.split(' ').map(String::from).collect(),
                });
            } else if !(line.starts_with("%%") || (line.is_empty() && files.is_empty())) {
                if files.is_empty() {
                    files.push((cases.last().unwrap().files[0].0.clone(), String::new()));
                }
                files.last_mut().unwrap().1 += &format!("{line}\n");
            }
        }
        assert!(files.is_empty(), "the last case of {} has no verdict", path.display());
    }
    cases
}

impl Case {
    /// With each file as `save` writes it.
    fn run(&self, save: fn(&str) -> Vec<u8>) -> Report {
        let mut options = Options::default();
        options.strict = self.expected.iter().any(|word| word == "--strict");
        let compiler = self.expected.iter().find_map(|word| word.strip_prefix("--compiler="));
        options.compiler = compiler.map(|name| name.parse().unwrap());
        for word in &self.expected {
            options
                .macros
                .extend(word.strip_prefix("-D").and_then(|it| MacroSetting::define(it).ok()));
            options
                .macros
                .extend(word.strip_prefix("-U").and_then(|it| MacroSetting::undefine(it).ok()));
        }
        let files: Vec<_> = self.files.iter().map(|(name, text)| (&**name, save(text))).collect();
        audit_files(&files, options)
    }

    fn holds(&self, report: &Report) -> bool {
        let is = |finding: &Finding, word: &str| {
            word == finding.rule || word == format!("{}:{}", finding.rule, finding.line)
        };
        let (good, bad): (Vec<_>, Vec<_>) =
            report.findings.iter().partition(|finding| finding.verdict == Verdict::Admissible);
        let words = &self.expected[1..];
        let found = |word: &String| match word.split_at(1) {
            ("+", rule) => good.iter().any(|finding| is(finding, rule)),
            ("-", rule) => !report.findings.iter().any(|finding| is(finding, rule)),
            ("~", rule) => report.waived.iter().any(|finding| is(finding, rule)),
            _ => bad.iter().any(|finding| is(finding, word)),
        };
        report.verdict.to_string() == self.expected[0]
            && words.iter().all(found)
            && bad.iter().all(|finding| words.iter().any(|word| is(finding, word)))
    }
}

#[track_caller]
fn check(save: fn(&str) -> Vec<u8>) {
    let wrong = |case: &Case| {
        let report = case.run(save);
        let found = report.findings.iter().map(|finding| {
            let Finding { rule, line, verdict, directive, .. } = finding;
            format!("\n    {rule}:{line} {verdict} `{directive}`")
        });
        let (place, expected) = (&case.place, case.expected.join(" "));
        (!case.holds(&report)).then(|| format!("{place}: {expected}{}", String::from_iter(found)))
    };
    let wrong: Vec<String> = cases().iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{} cases are wrong:\n{}", wrong.len(), wrong.join("\n"));
}

#[test]
fn each_case_has_its_findings() {
    check(|text| text.into());
}

#[test]
fn files_from_windows_read_the_same() {
    check(|text| format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end()).into());
    check(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect());
}

#[test]
fn each_rule_has_a_case() {
    let words: Vec<String> = cases().into_iter().flat_map(|case| case.expected).collect();
    let named = words.iter().filter_map(|word| word.trim_start_matches('+').split(':').next());
    let named: BTreeSet<&str> = named.collect();
    let ids = rules().iter().map(|rule| &*rule.id);
    assert_eq!(ids.filter(|id| !named.contains(id)).collect::<Vec<_>>(), [""; 0]);
}
