//! Makefiles: their variables, conditionals, includes and rules. `recipes.rs` then follows the rules.

mod expand;
mod functions;
mod recipes;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::{Path, PathBuf};

use expand::{Definition, Expander, Table, find_outside, is_built_in, scoped};
use recipes::Rule;

use crate::branches::{Branches, DEEPEST, Outcomes, Trial, World};
use crate::launch::Environment;
use crate::ledger::Ledger;
use crate::text::{Text, among, is_known, without_unknown_folder};

/// Words that may stand before an assignment.
const MODIFIERS: &str = "export override private";

struct Makefile<'a> {
    ledger: &'a mut Ledger,
    branches: Branches,
    folder: PathBuf,
    table: Table,
    rules: Vec<Rule>,
    /// Whether a line that starts with a tab belongs to the last rule.
    in_recipe: bool,
    /// The targets and patterns that have variables of their own, with those assignments.
    scopes: BTreeMap<String, Vec<Text>>,
    /// The names that can matter to a command as a part of its environment.
    watched: BTreeSet<String>,
    exported: BTreeSet<String>,
    export_all: bool,
    /// For each open conditional, the worlds around it and those that no arm has taken yet.
    conditionals: Vec<(Vec<World>, Vec<World>)>,
    depth: usize,
}

pub fn read(ledger: &mut Ledger, text: &Text, folder: PathBuf) {
    let (table, rules, scopes, watched, exported, conditionals) = Default::default();
    let (branches, in_recipe, export_all, depth) = (Branches::new(text.len()), false, false, 0);
    let mut makefile = Makefile {
        ledger,
        branches,
        folder,
        table,
        rules,
        in_recipe,
        scopes,
        watched,
        exported,
        export_all,
        conditionals,
        depth,
    };
    for (name, value) in text.lines().flat_map(switches) {
        makefile.table.overrides.entry(name.into()).or_default().insert(value.into());
    }
    makefile.read(text);
    makefile.follow_rules();
    if makefile.branches.exhausted() {
        ledger.gave_up(text.place().file);
    }
}

/// The switches, such as `STAGE=2`, that a line gives to another run of its own Makefile.
fn switches(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let words = line.split_once("$(MAKE) ").map_or("", |(_, words)| words).split_ascii_whitespace();
    let elsewhere = line.contains("cd ") || words.clone().any(|word| among("-C -f", word));
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let settings = words.filter_map(|word| word.split_once('='));
    settings.filter(move |(name, value)| {
        !elsewhere && !Environment::watches(name) && is_plain(name) && is_plain(value)
    })
}

/// The lines of a text, where one that ends in a backslash goes on.
fn lines(text: &Text) -> impl Iterator<Item = Text> {
    let mut parts = text.split('\n');
    std::iter::from_fn(move || {
        let mut line = text.part(parts.next()?);
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            let Some(next) = parts.next() else { break };
            line.push_str("\n");
            line.push(&text.part(next));
        }
        Some(line)
    })
}

/// A line outside a recipe, with its parts joined, and its comment.
fn without_comment(line: &Text) -> (Text, Option<Text>) {
    let escaped = |at: usize| line[..at].ends_with('\\');
    let mut from = 0;
    let start = std::iter::from_fn(|| {
        from += find_outside(&line[from..], b"#")? + 1;
        Some(from - 1)
    });
    let start = start.into_iter().find(|at| !escaped(*at));
    let parts =
        line[..start.unwrap_or(line.len())].split("\\\n").map(|part| line.part(part.trim()));
    (Text::join(parts), start.map(|start| line.slice(start..line.len())))
}

fn first_word(line: &Text) -> (&str, Text) {
    let (word, rest) = line.split_at(line.find([' ', '\t', '(']).unwrap_or(line.len()));
    (word, line.part(rest.trim()))
}

/// The name, the operator and the value of an assignment.
fn assignment(line: &Text) -> Option<(Text, &str, Text)> {
    let mark = find_outside(line, b":=")?;
    let end = line.len() - line[mark..].trim_start_matches(':').strip_prefix('=')?.len();
    let name = line[..mark].strip_suffix(['+', '?', '!']).unwrap_or(&line[..mark]);
    Some((line.part(name.trim()), &line[name.len()..end], line.part(line[end..].trim_start())))
}

impl Makefile<'_> {
    fn expander<'a, 'b>(
        table: &'a Table,
        folder: &'a Path,
        trial: &'a mut Trial<'b>,
    ) -> Expander<'a, 'b> {
        let (locals, open, evaluated) = Default::default();
        Expander { table, trial, folder, scopes: &[], locals, open, evaluated }
    }

    fn explore<T>(&self, mut evaluate: impl FnMut(&mut Expander) -> T) -> Outcomes<T> {
        self.branches
            .explore(|trial| evaluate(&mut Self::expander(&self.table, &self.folder, trial)))
    }

    /// For names and lists of files, of which one world is enough.
    fn expand_plainly(&self, text: &Text) -> Text {
        let expand =
            |trial: &mut Trial| Self::expander(&self.table, &self.folder, trial).expand(text);
        self.branches.plainly(expand).unwrap_or_default()
    }

    fn read(&mut self, text: &Text) {
        /// The steps that any text takes.
        const STEPS: usize = 500;
        if self.depth >= DEEPEST || !self.branches.spend(STEPS + text.len()) {
            return self.ledger.unresolved(
                &text.replaced("this part"),
                "It is included too deeply or too often.",
            );
        }
        self.depth += 1;
        let (outer, around) = (mem::take(&mut self.conditionals), self.branches.active.clone());
        let mut lines = lines(text);
        while let Some(line) = lines.next() {
            if self.in_recipe && line.starts_with('\t') {
                self.add_to_recipe(line.slice(1..line.len()));
                continue;
            }
            let (line, comment) = without_comment(&line);
            comment.iter().for_each(|comment| self.ledger.comment(comment, comment.place()));
            if !line.is_empty() && !self.conditional(&line) {
                self.statement(line, &mut lines);
            }
        }
        (self.conditionals, self.branches.active, self.in_recipe) = (outer, around, false);
        self.depth -= 1;
    }

    fn add_to_recipe(&mut self, line: Text) {
        if let Some(rule) = self.rules.last_mut().filter(|_| !self.branches.active.is_empty()) {
            rule.recipe.push((self.branches.active.clone(), line));
        }
    }

    /// Returns whether the line is a part of one.
    fn conditional(&mut self, line: &Text) -> bool {
        let (word, rest) = first_word(line);
        let test = match (word, self.conditionals.last_mut()) {
            ("ifeq" | "ifneq" | "ifdef" | "ifndef", _) => {
                self.conditionals.push((self.branches.active.clone(), Vec::new()));
                line.clone()
            }
            ("else", Some((_, others))) => {
                self.branches.active = mem::take(others);
                rest
            }
            ("endif", Some((around, _))) => {
                self.branches.active = mem::take(around);
                self.conditionals.pop();
                return true;
            }
            _ => return false,
        };
        let (table, folder) = (&self.table, &self.folder);
        let others =
            self.branches.split(|trial| holds(&mut Self::expander(table, folder, trial), &test));
        if let Some((_, rest)) = self.conditionals.last_mut() {
            *rest = others;
        }
        true
    }

    fn statement(&mut self, mut line: Text, lines: &mut impl Iterator<Item = Text>) {
        let mut exported = false;
        while let (word, rest) = first_word(&line)
            && among(MODIFIERS, word)
            && !rest.starts_with(['=', ':', '+', '?'])
        {
            exported |= word == "export";
            line = rest;
        }
        let (word, rest) = first_word(&line);
        if word == "define" {
            return self.define(&rest, lines);
        }
        if self.branches.active.is_empty() {
            return;
        }
        self.in_recipe = false;
        if let Some((name, operator, value)) = assignment(&line) {
            let name = self.expand_plainly(&name);
            self.exported.extend(exported.then(|| name.to_string()));
            self.assign(&name, operator, value);
        } else if exported {
            self.export_all |= line.is_empty();
            self.exported.extend(self.expand_plainly(&line).words().map(|name| name.to_string()));
        } else if among("include -include sinclude", word) {
            self.include(&rest, word == "include");
        } else if word == "unexport" {
            rest.words().for_each(|name| _ = self.exported.remove(&*name));
        } else if word == "undefine" {
            self.assign(&rest, "=", Text::default());
        } else if let Some(colon) = find_outside(&line, b":").filter(|_| word != "vpath") {
            self.rule(&line.slice(0..colon), &line.part(line[colon..].trim_start_matches(':')));
        } else if line.starts_with('$') {
            self.evaluate(&line);
        } else if word != "vpath" {
            self.ledger.unresolved(&line, "It cannot be read as a line of a Makefile.");
        }
    }

    fn define(&mut self, head: &Text, lines: &mut impl Iterator<Item = Text>) {
        let (mut body, mut depth) = (Text::default(), 1);
        for line in lines {
            let word = line.split_whitespace().next();
            depth += i32::from(word == Some("define")) - i32::from(word == Some("endef"));
            if depth == 0 {
                break;
            }
            body.push_str(if body.is_empty() { "" } else { "\n" });
            body.push(&line);
        }
        let (name, operator, _) = assignment(head).unwrap_or((head.clone(), "=", Text::default()));
        self.assign(&name, operator, body);
    }

    fn assign(&mut self, name: &str, operator: &str, text: Text) {
        let plain = name.rsplit(' ').next().unwrap_or(name);
        let unknown = Text::unknown(&format!("$({plain})"), text.place());
        self.watched.extend(Environment::watches(plain).then(|| plain.into()));
        let is_simple = self.table.variables.all(name).next().is_some_and(|first| first.simple);
        let (appended, simple) =
            (operator == "+=", operator.ends_with(":=") || (operator == "+=" && is_simple));
        let outcomes = self.explore(|expander| {
            let text = match operator {
                "?=" if is_built_in(plain) || !expander.definitions(plain).is_empty() => {
                    return None;
                }
                "!=" => unknown.clone(),
                _ if simple => expander.expand(&text),
                _ => text.clone(),
            };
            Some(Definition { text, simple, appended })
        });
        let variables = &mut self.table.variables;
        if !outcomes.complete {
            let rest = Definition { text: unknown, simple: true, appended };
            self.branches
                .active
                .iter()
                .for_each(|world| variables.add(name, world.clone(), rest.clone()));
        }
        for (world, definition) in outcomes.cases {
            match definition {
                Some(definition) if appended => variables.add(name, world, definition),
                Some(definition) => variables.set(name, world, definition),
                None => {}
            }
        }
    }

    fn include(&mut self, files: &Text, required: bool) {
        let around = self.branches.active.clone();
        for (world, files) in self.explore(|expander| expander.expand(files)).cases {
            self.branches.active = vec![world];
            for file in files.words() {
                let path = self.folder.join(without_unknown_folder(&file));
                if lists_dependencies(&file, &path) {
                    continue;
                }
                match self.ledger.open(&path) {
                    Ok((number, content)) => self.read(&Text::of_file(&content, number)),
                    Err(_) if !required && is_known(&file) => {}
                    Err(_) => self.ledger.unresolved(
                        &file,
                        "This included file is not among the files, and may set anything.",
                    ),
                }
            }
        }
        self.branches.active = around;
    }

    /// A line that is only references, for the sake of its `eval`.
    fn evaluate(&mut self, line: &Text) {
        let around = self.branches.active.clone();
        let texts = self.explore(|expander| {
            expander.expand(line);
            mem::take(&mut expander.evaluated)
        });
        for (world, texts) in texts.cases {
            self.branches.active = vec![world];
            texts.iter().for_each(|text| self.read(text));
        }
        self.branches.active = around;
    }

    fn rule(&mut self, targets: &Text, rest: &Text) {
        let targets: Vec<Text> = self.expand_plainly(targets).words().collect();
        let end = find_outside(rest, b";");
        let head = rest.slice(0..end.unwrap_or(rest.len()));
        if let Some((name, operator, value)) = assignment(&head) {
            let plain = name.split_whitespace().last().unwrap_or("");
            self.exported.extend(name.starts_with("export ").then(|| plain.into()));
            for target in targets {
                self.assign(&scoped(&target, plain), operator, value.clone());
                self.scopes.entry(target.to_string()).or_default().push(head.clone());
            }
            return;
        }
        self.rules.push(Rule::new(targets, &self.expand_plainly(&head)));
        self.in_recipe = true;
        if let Some(end) = end {
            self.add_to_recipe(rest.slice(end + 1..rest.len()));
        }
    }
}

/// Whether an included file only lists dependencies, and so holds no flags. A build may have yet to write it.
fn lists_dependencies(name: &str, path: &Path) -> bool {
    let sets_anything = |text: String| {
        text.lines()
            .any(|line| line.contains('=') || line.contains("include ") || line.starts_with('\t'))
    };
    name.ends_with(".d")
        || (name.contains("dep") && !crate::files::read(path).is_ok_and(sets_anything))
}

/// Whether the test of a conditional holds. A plain `else` has none.
fn holds(expander: &mut Expander, test: &Text) -> bool {
    let (word, operands) = first_word(test);
    let holds = if word.ends_with("def") {
        let name = expander.expand(&operands).trimmed();
        match &expander.definitions(&name)[..] {
            [] => !expander.equal(&crate::text::hide(&format!("$({})", &*name)), ""),
            definitions => definitions.iter().any(|definition| !definition.text.is_empty()),
        }
    } else if let Some(sides) = sides(&operands) {
        let [left, right] = sides.map(|side| expander.expand(&operands.part(side)));
        expander.equal(left.trim(), right.trim())
    } else {
        return word.is_empty() || expander.trial.ask(test);
    };
    holds != word.starts_with("ifn")
}

/// Those of `(a,b)` or of `"a" "b"`.
fn sides(operands: &str) -> Option<[&str; 2]> {
    if let Some(inner) = operands.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        let comma = find_outside(inner, b",")?;
        return Some([&inner[..comma], &inner[comma + 1..]]);
    }
    let mut quoted = operands.split(['"', '\'']).skip(1).step_by(2);
    Some([quoted.next()?, quoted.next()?])
}
