//! Where all the readers write: the files, their findings and their waivers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::facts::Facts;
use crate::files::{self, Unreadable};
use crate::rules::{self, Rule};
use crate::text::{Place, Text, shown};
use crate::uses::{self, MacroUse};
use crate::waiver::{Coverage, Waiver};
use crate::{Finding, Options, Report, Skipped, Verdict};

/// Characters of a directive that a finding shows.
const DIRECTIVE_LENGTH: usize = 120;

/// A rule that applies to a directive.
#[derive(Clone, Debug)]
pub struct Hit {
    pub rule: &'static Rule,
    pub place: Place,
    pub directive: String,
    met: bool,
    fortran: bool,
    detail: Option<String>,
    /// A condition of its own, beside those of its use.
    condition: Option<&'static str>,
    expansion: Option<Expansion>,
}

/// The use of a macro in whose definition a directive is.
#[derive(Clone, Debug)]
struct Expansion {
    name: Rc<str>,
    place: Place,
    /// The condition around the definition.
    guard: Option<Rc<str>>,
}

impl Hit {
    pub fn new(rule: &'static Rule, directive: &str, place: Place) -> Hit {
        let mut directive = shown(directive);
        if let Some((end, _)) = directive.char_indices().nth(DIRECTIVE_LENGTH) {
            directive.replace_range(end.., "…");
        }
        Hit {
            rule,
            place,
            directive,
            met: false,
            fortran: false,
            detail: None,
            condition: None,
            expansion: None,
        }
    }

    pub fn of(id: &str, directive: &Text) -> Hit {
        Hit::new(rules::named(id), directive, directive.place())
    }

    pub fn unresolved(what: &Text, cause: impl AsRef<str>) -> Hit {
        Hit::of("unresolved", what).detail(cause)
    }

    /// Says whether the rule's condition is met, if it has one.
    pub fn met(self, met: bool) -> Hit {
        Hit { met: met && self.rule.met.is_some(), ..self }
    }

    pub fn detail(self, sentence: impl AsRef<str>) -> Hit {
        Hit { detail: Some(shown(sentence.as_ref())), ..self }
    }

    /// Says whether it is about code in Fortran.
    pub fn in_fortran(self, fortran: bool) -> Hit {
        Hit { fortran, ..self }
    }

    /// The same directive, under another rule.
    pub fn under(self, id: &str) -> Hit {
        Hit { rule: rules::named(id), ..self }
    }

    /// Moves it to the definition of the macro that it came from.
    pub fn in_macro(self, name: &Rc<str>, definition: Place, guard: Option<Rc<str>>) -> Hit {
        let expansion = Some(Expansion { name: name.clone(), place: self.place, guard });
        Hit { place: definition, expansion, ..self }
    }

    pub fn only_if(self, condition: &'static str) -> Hit {
        Hit { condition: Some(condition), ..self }
    }

    /// Adds a sentence on why the directive is not admissible, if it is not.
    pub fn unless_met(self, sentence: Option<String>) -> Hit {
        match sentence {
            Some(sentence) if self.verdict() != Verdict::Admissible => self.detail(sentence),
            _ => self,
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.met { Verdict::Admissible } else { self.rule.verdict }
    }

    /// The same for one directive in one place.
    fn fingerprint(&self) -> u128 {
        let directive = foldhash::quality::FixedState::default().hash_one(&self.directive);
        let Place { file, line } = self.place;
        u128::from(file) << 96 | u128::from(line) << 64 | u128::from(directive)
    }

    /// The use of its macro, or else its command.
    fn user(&self, used: &Use) -> Option<Place> {
        self.expansion.as_ref().map(|expansion| expansion.place).or(used.command)
    }

    fn weight(&self) -> (Verdict, Option<Verdict>) {
        (self.verdict(), self.rule.strict)
    }
}

/// Where and when directives take effect.
#[derive(Clone, Debug, Default)]
pub struct Use {
    pub command: Option<Place>,
    pub guard: Option<String>,
}

struct File {
    name: String,
    content: Rc<str>,
}

#[derive(Default)]
pub struct Ledger {
    pub options: Options,
    pub facts: Facts,
    /// The headers that were opened only for a macro. Their other waivers are not idle.
    pub consulted: HashSet<u32>,
    files: Vec<File>,
    /// By absolute path.
    numbers: HashMap<PathBuf, u32>,
    /// The worst on each directive in each command, in the order in which they came.
    hits: Vec<(Hit, Use)>,
    /// Where each is in `hits`, by its fingerprint and its user.
    known: HashMap<(u128, Option<Place>), usize>,
    waivers: BTreeMap<Place, Waiver>,
    skipped: Vec<Skipped>,
}

impl Ledger {
    pub fn new(options: Options) -> Ledger {
        Ledger { options, ..Ledger::default() }
    }

    /// Gives a text the number by which places name it.
    pub fn register(&mut self, name: String, content: &str) -> (u32, Rc<str>) {
        // A command that was pasted from a page may have spaces that do not break.
        let content: Rc<str> = content.replace('\u{a0}', " ").into();
        self.files.push(File { name: shown(&name), content: content.clone() });
        (self.files.len() as u32 - 1, content)
    }

    /// Reads a file, once.
    pub fn open(&mut self, path: &Path) -> Result<(u32, Rc<str>), Unreadable> {
        let absolute = files::absolute(path);
        if let Some(number) = self.numbers.get(&absolute) {
            return Ok((*number, self.files[*number as usize].content.clone()));
        }
        let opened = self.register(files::name(path), &files::read(path)?);
        self.numbers.insert(absolute, opened.0);
        Ok(opened)
    }

    pub fn has_opened(&self, path: &Path) -> bool {
        self.numbers.contains_key(&files::absolute(path))
    }

    pub fn skip(&mut self, path: &Path, why: impl ToString) {
        self.skipped.push(Skipped { file: shown(&files::name(path)), why: why.to_string() });
    }

    /// `FILE:LINE`.
    pub fn locate(&self, place: Place) -> String {
        format!("{}:{}", self.files[place.file as usize].name, place.line)
    }

    pub fn add(&mut self, hit: Hit, used: &Use) {
        let at = *self.known.entry((hit.fingerprint(), hit.user(used))).or_insert(self.hits.len());
        match self.hits.get_mut(at) {
            Some(old) if old.0.weight() < hit.weight() => *old = (hit, used.clone()),
            Some(_) => {}
            None => self.hits.push((hit, used.clone())),
        }
    }

    pub fn add_all(&mut self, hits: impl IntoIterator<Item = Hit>, used: &Use) {
        hits.into_iter().for_each(|hit| self.add(hit, used));
    }

    pub fn unresolved(&mut self, what: &Text, cause: impl AsRef<str>) {
        self.add(Hit::unresolved(what, cause), &Use::default());
    }

    /// Says that a file ran out of fuel.
    pub fn gave_up(&mut self, file: u32) {
        let what = Text::new("a part of this file", Place { file, line: 1 });
        self.unresolved(&what, "Its expansions are too large or too many to follow.");
    }

    /// Each reader passes on its comments, since only it knows them from strings.
    pub fn comment(&mut self, text: &str, place: Place) {
        self.waivers.extend(Waiver::read(text, place).map(|waiver| (waiver.place, waiver)));
    }

    pub fn report(mut self) -> Report {
        let mut hits = std::mem::take(&mut self.hits);
        hits.sort_by_key(|(hit, _)| (&self.files[hit.place.file as usize].name, hit.place.line));
        let content = |file: u32| &*self.files[file as usize].content;
        let mut coverage = Coverage::new(self.waivers.values(), content);
        // Of the commands that use a directive, the worst stands for all. A waived one is not bad.
        let weight = |one: &Finding| {
            (one.waiver.is_none() && one.verdict != Verdict::Admissible, one.verdict)
        };
        let (mut findings, mut seen) = (Vec::<Finding>::new(), HashMap::default());
        let mut in_macros = Vec::new();
        for (hit, used) in hits {
            let (key, places) = (hit.fingerprint(), [Some(hit.place), hit.user(&used)]);
            let expansion = hit.expansion.clone();
            let mut finding = self.finding(hit, used);
            if finding.verdict != Verdict::Admissible {
                finding.waiver =
                    places.into_iter().flatten().find_map(|at| coverage.waive(at, finding.rule));
            }
            if let Some(Expansion { place, guard, .. }) = expansion {
                let place = (self.files[place.file as usize].name.clone(), place.line);
                in_macros.push(MacroUse { finding, place, guard: guard.as_deref().map(shown) });
                continue;
            }
            let at = *seen.entry(key).or_insert(findings.len());
            match findings.get_mut(at) {
                Some(old) if weight(old) < weight(&finding) => *old = finding,
                Some(_) => {}
                None => findings.push(finding),
            }
        }
        findings.extend(uses::gather(in_macros));
        findings.sort_by(|one, other| (&one.file, one.line).cmp(&(&other.file, other.line)));
        let waived = findings.extract_if(.., |finding| finding.waiver.is_some()).collect();
        findings.sort_by_key(|one| {
            (one.changes.is_none(), one.changes.map(|changes| (changes, Reverse(one.verdict))))
        });
        Report {
            verdict: findings.iter().map(|f| f.verdict).max().unwrap_or(Verdict::Admissible),
            findings,
            waived,
            files: self.files.len(),
            lines: self.files.iter().map(|file| file.content.lines().count()).sum(),
            warnings: coverage
                .doubts()
                .filter(|(at, _)| !self.consulted.contains(&at.file))
                .map(|(at, doubt)| format!("{}: {doubt}", self.locate(at)))
                .collect(),
            skipped: self.skipped.clone(),
        }
    }

    fn finding(&self, hit: Hit, used: Use) -> Finding {
        let rule = hit.rule;
        let verdict = rule.strict.filter(|_| self.options.strict).unwrap_or(hit.verdict());
        let admissible = verdict == Verdict::Admissible;
        let fix = rule.fortran_fix.as_deref().filter(|_| hit.fortran).or(rule.fix.as_deref());
        Finding {
            file: self.files[hit.place.file as usize].name.clone(),
            line: hit.place.line,
            directive: hit.directive,
            verdict,
            changes: rule.changes.filter(|_| !admissible),
            why: rule.met.as_ref().filter(|_| hit.met).unwrap_or(&rule.why),
            fix: fix.filter(|_| !admissible),
            rule: &rule.id,
            fails: if admissible { &[] } else { &rule.fails },
            whose: rule.whose,
            unresolved: matches!(&*rule.id, "unresolved" | "unknown-compiler"),
            note: rule.note && admissible,
            detail: hit.detail,
            guard: [used.guard, hit.condition.map(String::from)]
                .into_iter()
                .flatten()
                .reduce(|all, next| format!("{all} and {next}")),
            command: used.command.filter(|at| *at != hit.place).map(|at| self.locate(at)),
            r#macro: hit.expansion.map(|expansion| expansion.name.to_string()),
            uses: Vec::new(),
            waiver: None,
        }
    }
}
