//! `audit`: the verdict on each directive, as a compiler's diagnostics, JSON or SARIF.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::io::{self, IsTerminal};

use anstyle::AnsiColor;
use rhocast_audit::{Changes, Finding, Report, Rule, Verdict, Whose, rules};
use rhocast_core::text::{self, BOLD};
use rhocast_core::{Audit, Error, ErrorKind, Result};

use crate::answer::Answer;
use crate::args;

#[derive(serde::Serialize)]
struct Rules {
    rules: &'static [Rule],
}

pub fn audit(args: &args::Audit, json: bool) -> Result<Answer> {
    if args.rules {
        return Ok(Answer::new(rules().iter().map(rule).collect(), Rules { rules: rules() }));
    }
    if args.paths.is_empty() && io::stdin().is_terminal() {
        let error = Error::input("there is nothing to audit");
        return Err(error.hint("name files or folders, or pipe a log: make -Bn | rhocast audit"));
    }
    let mut audit = Audit::new().strict(args.strict);
    audit = args.compiler.iter().try_fold(audit, |audit, name| audit.compiler(name))?;
    audit = args.language.iter().try_fold(audit, |audit, name| audit.language(name))?;
    audit = args.macros.0.iter().try_fold(audit, |audit, (set, text)| set(audit, text))?;
    let report =
        if args.paths.is_empty() { audit.paths(&["-"]) } else { audit.paths(&args.paths) }?;
    // A report may have a great many findings, so only the form that is asked for is made.
    let text = match (json, args.sarif) {
        (true, _) => report.json(),
        (_, true) => report.sarif(),
        _ => page(&report, args.quiet),
    };
    let skipped = report.skipped.iter().map(|one| format!("skipped {}: {}", one.file, one.why));
    let failure = (report.verdict != Verdict::Admissible)
        .then(|| Error::new(ErrorKind::Check, format!("the verdict is {}", report.verdict)));
    let warnings = skipped.chain(report.warnings).collect();
    Ok(Answer { text, warnings, failure, ..Answer::default() })
}

fn page<'a>(report: &'a Report, quiet: bool) -> String {
    let (mut page, mut explained) = (String::new(), HashSet::new());
    // One unknown variable or compiler may be on hundreds of lines of a file. It is shown once.
    let key = |finding: &'a Finding| (&finding.file, &finding.directive);
    let mut repeats: HashMap<_, usize> = HashMap::new();
    for finding in report.findings.iter().filter(|finding| finding.unresolved) {
        *repeats.entry(key(finding)).or_default() += 1;
    }
    let mut section = None;
    for finding in report.findings.iter().filter(|f| !quiet || f.verdict != Verdict::Admissible) {
        let count = if finding.unresolved { repeats.remove(&key(finding)) } else { Some(1) };
        let Some(count) = count else { continue };
        if finding.changes != section {
            section = finding.changes;
            page += if page.is_empty() { "" } else { "\n" };
            let _ = writeln!(page, "{BOLD}{}{BOLD:#}", heading(section));
        }
        diagnostic(&mut page, finding, explained.insert((finding.rule, finding.verdict)));
        if count > 1 {
            let _ = writeln!(
                page,
                "    again  on {} of this file",
                text::count(count - 1, "later line")
            );
        }
    }
    page + if explained.is_empty() { "" } else { "\n" } + &summary(report)
}

fn heading(changes: Option<Changes>) -> &'static str {
    match changes {
        Some(Changes::Rounding) => "These can change the rounding:",
        Some(_) => "These can change results:",
        None => "The other findings:",
    }
}

/// The reason and the replacement are given only the `first` time that a rule gives its verdict.
fn diagnostic(page: &mut String, finding: &Finding, first: bool) {
    let Finding { file, line, directive, rule, .. } = finding;
    let (level, colour) = match finding.verdict {
        Verdict::Excluded => ("error", AnsiColor::Red),
        Verdict::Conditional => ("warning", AnsiColor::Yellow),
        Verdict::Admissible => ("note", AnsiColor::Green),
    };
    let style = BOLD.fg_color(Some(colour.into()));
    let _ =
        write!(page, "{BOLD}{file}:{line}:{BOLD:#} {style}{level}:{style:#} {}: ", class(finding));
    let _ = writeln!(page, "{directive} [{rule}]");
    let mut add = |label: &str, text: Option<&str>| {
        page.extend(text.map(|text| text::wrap(&format!("    {label:<7}"), text)));
    };
    add("macro", finding.macro_uses().as_deref());
    add("if", finding.guard.as_deref());
    add("here", finding.detail.as_deref());
    if finding.verdict != Verdict::Admissible {
        add("used", finding.command.clone().or_else(|| some_of(&finding.uses)).as_deref());
    }
    if first && (finding.note || finding.verdict != Verdict::Admissible) {
        add("why", Some(finding.why));
        add("fails", tests(finding.fails, finding.whose).as_deref());
        add("fix", finding.fix);
    }
}

fn some_of(places: &[String]) -> Option<String> {
    const MOST_SHOWN: usize = 3;
    let more = (places.len() > MOST_SHOWN).then(|| format!("{} more", places.len() - MOST_SHOWN));
    (!places.is_empty()).then(|| text::list(places.iter().take(MOST_SHOWN).cloned().chain(more)))
}

fn class(finding: &Finding) -> &'static str {
    match finding.verdict {
        _ if finding.unresolved => "unresolved",
        _ if finding.note => "remark",
        Verdict::Excluded => "excluded",
        Verdict::Conditional => "conditional",
        Verdict::Admissible => "admissible",
    }
}

fn tests(fails: &[u8], whose: Whose) -> Option<String> {
    let test = |number: &u8| match number {
        1 => "test 1 (a quantity of the hardware)",
        _ => "test 2 (determinism)",
    };
    (!fails.is_empty())
        .then(|| format!("{}, by {}", text::list(fails.iter().map(test)), owner(whose)))
}

fn owner(whose: Whose) -> &'static str {
    match whose {
        Whose::Paper => "the paper's verdict",
        Whose::PaperClass => "the paper's verdict on its class",
        _ => "our verdict",
    }
}

fn summary(report: &Report) -> String {
    let count = |name| (report.findings.iter().filter(|f| class(f) == name).count(), name);
    let counts = ["excluded", "conditional", "unresolved", "admissible"].map(count);
    let counts = counts.into_iter().chain([(report.waived.len(), "waived")]);
    let counts: Vec<String> =
        counts.filter(|(n, _)| *n > 0).map(|(n, name)| format!("{n} {name}")).collect();
    format!(
        "{BOLD}{}{BOLD:#}: {}, in {} with {}\n",
        report.verdict,
        if counts.is_empty() { "no directive".into() } else { text::list(counts) },
        text::count(report.files, "file"),
        text::count(report.lines, "line"),
    )
}

fn rule(rule: &Rule) -> String {
    let verdict = if rule.note { "remark".into() } else { rule.verdict.to_string() };
    let checked =
        rule.checked.as_ref().map_or("not checked".into(), |by| format!("checked against {by}"));
    let heading =
        format!("{BOLD}{}{BOLD:#}: {verdict}, by {}; {checked}", rule.id, owner(rule.whose));
    let fortran = rule.fortran_fix.as_ref().map(|fix| format!("In Fortran: {fix}"));
    let sentences = [Some(&rule.why), rule.fix.as_ref(), fortran.as_ref()].into_iter().flatten();
    text::wrap("", &heading) + &sentences.map(|text| text::wrap("    ", text)).collect::<String>()
}
