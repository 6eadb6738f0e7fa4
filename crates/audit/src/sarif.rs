//! A report in SARIF 2.1.0, which code-scanning services and editors read.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde_json::{Value, json};

use crate::{Finding, Report, Verdict, rules};

/// The uses of a macro that a result links to. JSON has them all.
const MOST_RELATED: usize = 100;

impl Report {
    /// The findings that are not admissible, as a SARIF 2.1.0 log. Waived ones are suppressed.
    pub fn sarif(&self) -> String {
        let all = self.findings.iter().chain(&self.waived);
        let findings: Vec<_> = all.filter(|f| f.verdict != Verdict::Admissible).collect();
        let ids: BTreeSet<&str> = findings.iter().map(|finding| finding.rule).collect();
        let skipped = self.skipped.iter().map(|one| format!("skipped {}: {}", one.file, one.why));
        let notes = skipped.chain(self.warnings.iter().cloned());
        let notes: Value = notes.map(|text| json!({"message": message(&text)})).collect();
        let tool = json!({"driver": {
            "name": "rhocast audit",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": ids.into_iter().map(rule).collect::<Value>(),
        }});
        let invocations =
            json!([{"executionSuccessful": true, "toolExecutionNotifications": notes}]);
        // One to a line, so that no tree of them all is built.
        let results: Vec<String> = findings.iter().map(|one| result(one).to_string()).collect();
        format!(
            "{{\"$schema\":\"https://json.schemastore.org/sarif-2.1.0.json\",\"version\":\"2.1.0\",\
             \"runs\":[{{\n\"tool\":{tool},\n\"invocations\":{invocations},\n\"results\":[\n{}\n]}}]}}\n",
            results.join(",\n")
        )
    }
}

/// A single brace would open a placeholder, so §3.11.5 has each written twice.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn rule(id: &str) -> Value {
    let rule = rules::named(id);
    let mut help = rule.fix.as_ref().unwrap_or(&rule.why).clone();
    help.extend(rule.fortran_fix.iter().map(|fix| format!(" In Fortran: {fix}")));
    json!({
        "id": id,
        "shortDescription": message(&rule.why),
        "help": message(&help),
        "properties": {"whose": rule.whose, "fails": rule.fails, "changes": rule.changes},
    })
}

fn result(finding: &Finding) -> Value {
    let verdict =
        if finding.unresolved { "unresolved".into() } else { finding.verdict.to_string() };
    let mut text = format!("`{}` is {verdict}", finding.directive);
    if let Some(guard) = &finding.guard {
        text += &format!(", if {guard}");
    }
    let uses = finding.macro_uses().map(|uses| format!("It is in the macro {uses}."));
    let sentences = [uses.as_deref(), finding.detail.as_deref(), Some(finding.why), finding.fix];
    text = format!("{text}. {}", sentences.into_iter().flatten().collect::<Vec<_>>().join(" "));
    let mut result = json!({
        "ruleId": finding.rule,
        "level": if finding.verdict == Verdict::Excluded { "error" } else { "warning" },
        "message": message(&text),
        "locations": [location(&finding.file, finding.line)],
    });
    if finding.r#macro.is_some() {
        let related = finding.uses.iter().take(MOST_RELATED).filter_map(|place| {
            let (file, line) = place.rsplit_once(':')?;
            Some(location(file, line.parse().ok()?))
        });
        result["relatedLocations"] = related.collect();
    }
    if let Some(reason) = &finding.waiver {
        result["suppressions"] = json!([{"kind": "inSource", "justification": reason}]);
    }
    result
}

fn location(file: &str, line: u32) -> Value {
    json!({"physicalLocation": {
        "artifactLocation": {"uri": uri(file)},
        "region": {"startLine": line},
    }})
}

fn uri(path: &str) -> String {
    let mut uri = String::from(if path.starts_with('/') { "file://" } else { "" });
    for byte in path.bytes() {
        match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            true => uri.push(byte.into()),
            false => _ = write!(uri, "%{byte:02X}"),
        }
    }
    uri
}
