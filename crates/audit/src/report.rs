//! What an audit found. These types are also its JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Changes, Whose};

/// The verdict on a directive, or the worst of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It selects a quantity of the hardware, and what is written is what happens.
    Admissible,
    /// It would be admissible on a condition that is not met, or it could not be resolved.
    Conditional,
    /// It leaves a choice to a compiler or a runtime.
    Excluded,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Verdict::Admissible => "admissible",
            Verdict::Conditional => "conditional",
            Verdict::Excluded => "excluded",
        })
    }
}

/// The verdict on one directive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The file in which it is written.
    pub file: String,
    /// Its line, from 1. For a flag in a variable, that is the line of the assignment.
    pub line: u32,
    /// The directive, or what is missing.
    pub directive: String,
    /// The verdict.
    pub verdict: Verdict,
    /// What it can change beside the time, unless it is admissible.
    pub changes: Option<Changes>,
    /// The reason for it.
    pub why: &'static str,
    /// The admissible replacement, unless it is admissible.
    pub fix: Option<&'static str>,
    /// The id of the rule.
    pub rule: &'static str,
    /// The tests that it fails: 1, a quantity of the hardware; 2, determinism.
    pub fails: &'static [u8],
    /// Whose verdict it is.
    pub whose: Whose,
    /// Whether something could not be resolved. The verdict is then conditional.
    pub unresolved: bool,
    /// Whether this is only a remark, which does not count.
    pub note: bool,
    /// What is particular to this case.
    pub detail: Option<String>,
    /// The conditions, which could not be decided, under which it counts.
    pub guard: Option<String>,
    /// `FILE:LINE` of the command that uses it, if that is on another line.
    pub command: Option<String>,
    /// The macro that holds the directive. `file` and `line` are then those of its definition.
    pub r#macro: Option<String>,
    /// `FILE:LINE` of each use of that macro.
    pub uses: Vec<String>,
    /// The reason that a comment gives for waiving it, which may be empty.
    pub waiver: Option<String>,
}

/// A file or folder that was not read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path.
    pub file: String,
    /// The cause.
    pub why: String,
}

/// The result of an audit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The worst verdict among the findings.
    pub verdict: Verdict,
    /// Those that change results, then those that change rounding, each with the excluded first,
    /// and then the others. Within that, in the order of files and lines.
    pub findings: Vec<Finding>,
    /// The findings that comments waive. They do not count.
    pub waived: Vec<Finding>,
    /// The number of files that were read.
    pub files: usize,
    /// The number of their lines.
    pub lines: usize,
    /// What was not read, and why.
    pub skipped: Vec<Skipped>,
    /// Sentences on waivers that waive nothing.
    pub warnings: Vec<String>,
}

impl Finding {
    /// Its macro and the number of its uses, in words.
    pub fn macro_uses(&self) -> Option<String> {
        let uses = rhocast_text::count(self.uses.len(), "use");
        Some(format!("{}, with {uses}", self.r#macro.as_ref()?))
    }
}

impl Report {
    /// As `rhocast audit --json` prints it.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only strings and numbers") + "\n"
    }
}
