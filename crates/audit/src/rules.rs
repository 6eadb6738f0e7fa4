//! The table of rules, which is read from the files in `rules/`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Verdict;

const FILES: [&str; 7] = [
    include_str!("../rules/general.toml"),
    include_str!("../rules/cpu.toml"),
    include_str!("../rules/gpu.toml"),
    include_str!("../rules/source.toml"),
    include_str!("../rules/parallel.toml"),
    include_str!("../rules/launch.toml"),
    include_str!("../rules/triton.toml"),
];

/// One row of the table.
///
/// In its patterns, `*` is any text and `#` is a digit. A row without patterns is named by the
/// reader that knows the directive's grammar.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rule {
    /// Its name in findings and waivers.
    pub id: String,
    /// The toolchains that it is about. A flag matches only for these.
    #[serde(default, rename(deserialize = "for"))]
    pub toolchains: Vec<String>,
    /// The verdict, unless a condition is met.
    pub verdict: Verdict,
    /// What a directive that is not admissible can change, beside the time.
    pub changes: Option<Changes>,
    /// Whether it only remarks on something, and judges no directive.
    #[serde(default)]
    pub note: bool,
    /// The verdict of a note in a strict audit.
    pub strict: Option<Verdict>,
    /// The tests that the directive fails: 1, a quantity of the hardware; 2, determinism.
    #[serde(default)]
    pub fails: Vec<u8>,
    /// Whose verdict it is.
    pub whose: Whose,
    /// The reason for the verdict.
    pub why: String,
    /// What is said in place of `why` when the condition is met, and the directive is admissible.
    pub met: Option<String>,
    /// The admissible replacement.
    pub fix: Option<String>,
    /// The replacement in Fortran, where `fix` names what only C has.
    pub fortran_fix: Option<String>,
    /// What the facts were checked against, if they were.
    pub checked: Option<String>,
    /// Whether a flag does nothing at `-O0`.
    #[serde(default, skip_serializing)]
    pub(crate) optimizer: bool,
    #[serde(default)]
    flags: Vec<String>,
    #[serde(default)]
    pragmas: Vec<String>,
    #[serde(default)]
    attributes: Vec<String>,
    /// Identifiers in a source.
    #[serde(default)]
    names: Vec<String>,
    #[serde(default)]
    environment: Vec<String>,
}

/// What a directive can change in the output of a program, from the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Changes {
    /// Sums are regrouped, or values are approximated.
    Results,
    /// A product and a sum may be fused, which saves one rounding.
    Rounding,
}

/// Whose verdict a rule gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Whose {
    /// The paper's.
    Paper,
    /// The paper's on the class, in which we put the directive.
    PaperClass,
    /// This project's.
    Ours,
}

impl Whose {
    /// As the table and the JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Whose::Paper => "paper",
            Whose::PaperClass => "paper-class",
            Whose::Ours => "ours",
        }
    }
}

/// Every rule, in the order in which they are tried.
pub fn rules() -> &'static [Rule] {
    static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        #[derive(Deserialize)]
        struct File {
            rule: Vec<Rule>,
        }
        let read = |text| toml::from_str::<File>(text).expect("the tests read the table").rule;
        FILES.into_iter().flat_map(read).collect()
    });
    &RULES
}

/// The rule that a reader names.
pub(crate) fn named(id: &str) -> &'static Rule {
    static BY_ID: LazyLock<HashMap<&str, &Rule>> =
        LazyLock::new(|| rules().iter().map(|rule| (&*rule.id, rule)).collect());
    BY_ID[id]
}

/// The patterns of one column, each with its row.
pub(crate) struct Patterns(Vec<Pattern>);

struct Pattern {
    text: &'static str,
    /// Up to four of its first bytes that are literal, and a mask of those. They rule most texts out.
    head: (u32, u32),
    rule: &'static Rule,
}

fn head(bytes: impl Iterator<Item = u8>) -> u32 {
    bytes.zip([0, 8, 16, 24]).map(|(byte, shift)| u32::from(byte) << shift).sum()
}

impl Patterns {
    fn of(column: impl Fn(&'static Rule) -> &'static [String]) -> Patterns {
        let pattern = |text: &'static str, rule| {
            let literal = text.bytes().take_while(|byte| !b"*#".contains(byte));
            Pattern { text, head: (head(literal.clone()), head(literal.map(|_| u8::MAX))), rule }
        };
        let row = |rule| column(rule).iter().map(move |text| pattern(text, rule));
        Patterns(rules().iter().flat_map(row).collect())
    }

    pub fn find(&self, text: &str) -> Option<&'static Rule> {
        let start = head(text.bytes());
        let mut likely = self.0.iter().filter(|one| start & one.head.1 == one.head.0);
        likely.find(|one| matches(one.text, text)).map(|one| one.rule)
    }

    /// Whether some pattern starts like this.
    pub fn start_with(&self, start: &str) -> bool {
        self.0.iter().any(|one| one.text.starts_with(start))
    }
}

pub(crate) static PRAGMAS: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(|r| &r.pragmas));
pub(crate) static ATTRIBUTES: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::of(|r| &r.attributes));
pub(crate) static ENVIRONMENT: LazyLock<Patterns> =
    LazyLock::new(|| Patterns::of(|r| &r.environment));

/// The flags of a toolchain.
pub(crate) fn flags(toolchain: &str) -> &'static Patterns {
    static FLAGS: LazyLock<HashMap<&str, Patterns>> = LazyLock::new(|| {
        let of = |name: &String| {
            Patterns::of(|rule| if rule.toolchains.contains(name) { &rule.flags } else { &[] })
        };
        let names: BTreeSet<_> = rules().iter().flat_map(|rule| &rule.toolchains).collect();
        names.into_iter().map(|name| (&**name, of(name))).collect()
    });
    &FLAGS[toolchain]
}

/// The rule for an identifier.
pub(crate) fn for_name(name: &str) -> Option<&'static Rule> {
    static NAMES: LazyLock<Patterns> = LazyLock::new(|| Patterns::of(|rule| &rule.names));
    NAMES.find(name)
}

fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut p, mut t, mut star) = (0, 0, None);
    while t < text.len() {
        match (pattern.get(p), star) {
            (Some(b'*'), _) => (p, star) = (p + 1, Some((p + 1, t))),
            (Some(b'#'), _) if text[t].is_ascii_digit() => (p, t) = (p + 1, t + 1),
            (Some(&byte), _) if byte == text[t] && byte != b'#' => (p, t) = (p + 1, t + 1),
            (_, Some((after, from))) => (p, t, star) = (after, from + 1, Some((after, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|byte| *byte == b'*')
}
