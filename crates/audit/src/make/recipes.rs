//! The commands that a Makefile's rules would run, which go to the reader of shell scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use foldhash::{HashMap, HashSet};

use super::expand::Expander;
use super::functions::stem;
use super::{Makefile, lines};
use crate::Language;
use crate::branches::World;
use crate::command::Site;
use crate::flags::{self, FLAG_VARIABLES};
use crate::launch::Environment;
use crate::ledger::Use;
use crate::shell::Shell;
use crate::text::{Text, base_name, is_hidden, is_known};

pub struct Rule {
    targets: Vec<Text>,
    prerequisites: Vec<Text>,
    /// Each line, with the worlds in which it is a part of the rule.
    pub recipe: Vec<(Vec<World>, Text)>,
}

impl Rule {
    pub fn new(mut targets: Vec<Text>, prerequisites: &Text) -> Rule {
        // A static pattern rule has a second colon, and after a bar come those that only order.
        let needed = prerequisites.rsplit(':').next().and_then(|all| all.split('|').next());
        let mut prerequisites: Vec<Text> =
            prerequisites.part(needed.unwrap_or(prerequisites)).words().collect();
        // `.c.o:` is `%.o: %.c`.
        if let ([target], []) = (&targets[..], &prerequisites[..])
            && let Some((from, to)) = target.strip_prefix('.').and_then(|rest| rest.split_once('.'))
        {
            prerequisites.push(target.replaced(format!("%.{from}")));
            targets = vec![target.replaced(format!("%.{to}"))];
        }
        Rule { targets, prerequisites, recipe: Vec::new() }
    }

    /// The automatic variables. They name files even where they are not known.
    fn automatic(&self, target: &Text) -> Vec<(String, Text)> {
        let file = |word: &Text| match word.starts_with(is_hidden) {
            true => word.replaced(format!("./{}", &**word)),
            false => word.clone(),
        };
        let all: Vec<Text> = self.prerequisites.iter().map(file).collect();
        let (first, all) = (all.first().cloned().unwrap_or_default(), Text::join(&all));
        let stem = target.replaced("%");
        let values = [
            ("@", file(target)),
            ("<", first),
            ("^", all.clone()),
            ("+", all.clone()),
            ("?", all),
            ("*", stem),
        ];
        let forms = |(name, value): (&str, Text)| {
            [
                (format!("{name}D"), value.replaced(".")),
                (format!("{name}F"), value.clone()),
                (name.into(), value),
            ]
        };
        values.into_iter().flat_map(forms).collect()
    }
}

/// Whether a name and a name or a pattern can mean the same file.
fn meet(one: &str, other: &str) -> bool {
    stem(one, other).or(stem(other, one)).is_some()
}

impl Makefile<'_> {
    pub(super) fn follow_rules(&mut self) {
        let (rules, scopes) = (mem::take(&mut self.rules), mem::take(&mut self.scopes));
        let one_shell =
            rules.iter().flat_map(|rule| &rule.targets).any(|target| &**target == ".ONESHELL");
        self.exported = match self.export_all {
            true => self.watched.clone(),
            false => &self.exported & &self.watched,
        };
        let inherited = self.inherited_scopes(&rules, &scopes);
        let patterns: Vec<&str> = scopes.keys().map(|s| &**s).filter(|s| s.contains('%')).collect();
        let mut built = false;
        for rule in rules.iter().filter(|rule| !rule.recipe.is_empty()) {
            let mut seen = HashSet::default();
            for target in &rule.targets {
                let is_pattern = target.contains('%');
                if !self.branches.spend(patterns.len() + usize::from(is_pattern) * inherited.len())
                {
                    break;
                }
                // A target's own variables always hold. Those of another hold when it needs this one.
                let named = scopes.get_key_value(&**target).map(|(scope, _)| &**scope);
                let matching = patterns.iter().copied().filter(|one| stem(one, target).is_some());
                let own: BTreeSet<&str> = matching.chain(named).collect();
                let outer: BTreeSet<&str> = if is_pattern {
                    let met = inherited.iter().filter(|(name, _)| meet(target, name));
                    met.flat_map(|(_, scopes)| scopes).copied().collect()
                } else {
                    inherited.get(&**target).into_iter().flatten().copied().collect()
                };
                for outer in [None].into_iter().chain(outer.difference(&own).map(Some)) {
                    let chain: Vec<&str> = own.iter().chain(outer).copied().collect();
                    let assignments: Vec<_> = chain.iter().map(|scope| &scopes[*scope]).collect();
                    if self.branches.spend(1 + chain.len()) && seen.insert(assignments) {
                        built |= self.follow(rule, target, &chain, one_shell);
                    }
                }
            }
        }
        if !built || uses_implicit_rules(&rules) {
            self.judge_variables(built);
        }
    }

    /// For each name, the targets with variables of their own that need it, however indirectly.
    fn inherited_scopes<'r>(
        &self,
        rules: &'r [Rule],
        scopes: &'r BTreeMap<String, Vec<Text>>,
    ) -> HashMap<&'r str, Vec<&'r str>> {
        let mut needs: HashMap<&str, Vec<&[Text]>> = HashMap::default();
        for rule in rules.iter().filter(|_| !scopes.is_empty()) {
            rule.targets
                .iter()
                .for_each(|target| needs.entry(target).or_default().push(&rule.prerequisites));
        }
        let mut inherited: HashMap<_, Vec<_>> = HashMap::default();
        for scope in scopes.keys() {
            let (mut needed, mut waiting) = (HashSet::from_iter([&**scope]), vec![&**scope]);
            while let Some(target) = waiting.pop() {
                inherited.entry(target).or_default().push(&**scope);
                let direct = needs.get(target).into_iter().flatten().flat_map(|list| list.iter());
                let direct = direct.map(|name| &**name).take_while(|_| self.branches.spend(1));
                waiting.extend(direct.filter(|name| needed.insert(name)));
            }
        }
        inherited
    }

    /// Returns whether the recipe compiles anything.
    fn follow(&mut self, rule: &Rule, target: &Text, scopes: &[&str], one_shell: bool) -> bool {
        let joined = one_shell.then(|| {
            let mut all = Text::default();
            for (_, line) in &rule.recipe {
                all.push(line);
                all.push_str("\n");
            }
            [(rule.recipe[0].0.clone(), all)]
        });
        let (mut built, automatic) = (false, rule.automatic(target));
        for (worlds, line) in joined.as_ref().map_or(&rule.recipe[..], |joined| joined) {
            let outcomes = self.branches.within(worlds.clone()).explore(|trial| {
                let plain = Self::expander(&self.table, &self.folder, trial);
                let mut expander = Expander { scopes, locals: automatic.clone(), ..plain };
                let exported = settings(&mut expander, &self.exported);
                (commands(&expander.expand(line)), exported)
            });
            for (world, (commands, exported)) in outcomes.cases {
                let site = Site { folder: self.folder.clone(), ..Site::default() };
                let mut shell = Shell::new(self.ledger, self.branches.within(vec![world]), site);
                shell.recipe = Some((line.place(), worlds.clone()));
                shell.export(&exported);
                shell.run(&commands);
                built |= shell.job.compiled;
            }
            if !outcomes.complete && built {
                self.ledger.unresolved(
                    &line.trimmed(),
                    "It depends on more conditions than are tried together.",
                );
            }
        }
        built
    }

    /// Judges the variables that make's own rules read, and in a file that has `built` nothing
    /// those that are meant for another Makefile.
    fn judge_variables(&mut self, built: bool) {
        let mut cases = self.explore(|expander| settings(expander, &self.watched)).cases;
        cases.extend(if built { Vec::new() } else { self.loose_flags() });
        for (world, settings) in cases {
            let used = Use { command: None, guard: world.guard(&self.branches.active) };
            let site = Site { folder: self.folder.clone(), recorded: false, used };
            flags::judge_variables(self.ledger, &settings, &site);
        }
    }

    /// The variables that hold flags and are no part of another such, each under a standard name.
    fn loose_flags(&self) -> Vec<(World, Environment)> {
        let holds_flags = |name: &&str| {
            let starts = self.table.variables.all(name).any(|one| one.text.starts_with('-'));
            starts || name.contains("FLAGS") || name.contains("OPT")
        };
        let names: Vec<&str> =
            self.table.variables.names().into_iter().filter(holds_flags).collect();
        let others = self.watched.iter().filter(|name| !name.ends_with("FLAGS")).cloned().collect();
        // Expanding each marks those that it uses.
        self.table.used.take();
        let values =
            names.iter().map(|name| self.explore(|it| as_standard(name, &others, it)).cases);
        let values: Vec<_> = values.collect();
        let used = self.table.used.take();
        let standard = |name: &str| FLAG_VARIABLES.iter().any(|(standard, ..)| *standard == name);
        let loose =
            names.iter().zip(values).filter(|(name, _)| !standard(name) && !used.contains(**name));
        let cases = loose.flat_map(|(_, cases)| cases);
        cases.filter_map(|(world, settings)| Some((world, settings?))).collect()
    }
}

/// The `others`, such as the compilers, and a variable as a compiler's flags, if it holds any directive.
fn as_standard(
    name: &str,
    others: &BTreeSet<String>,
    expander: &mut Expander,
) -> Option<Environment> {
    let definitions = expander.definitions(name);
    let value = Text::join(definitions.iter().map(|one| expander.expand(&one.text)));
    flags::any_is_directive(&value.words().collect::<Vec<_>>()).then_some(())?;
    let mut setting = value.replaced(match name {
        _ if name.starts_with("NVCC") || name.starts_with("CU") => "NVCCFLAGS=",
        _ if name.starts_with('F') && !name.starts_with("FLAGS") => "FFLAGS=",
        _ => "CFLAGS=",
    });
    setting.push(&value);
    let mut settings = settings(expander, others);
    settings.set(&setting);
    Some(settings)
}

/// Those of these variables that are defined, with their values.
fn settings(expander: &mut Expander, names: &BTreeSet<String>) -> Environment {
    let mut settings = Environment::default();
    for name in names {
        let Some(place) = expander.definitions(name).last().map(|last| last.text.place()) else {
            continue;
        };
        let mut setting = Text::new(format!("{name}="), place);
        setting.push(&expander.variable(&Text::new(name, place)).unwrap_or_default().trimmed());
        settings.set(&setting);
    }
    settings
}

/// A line of a recipe, or the several that it expands to, without the marks that are make's.
fn commands(recipe: &Text) -> Text {
    let mut commands = Text::default();
    for line in lines(recipe) {
        commands.push(&line.part(line.trim_start_matches(['@', '-', '+', ' ', '\t'])));
        commands.push_str("\n");
    }
    commands
}

/// Whether some object file or program is needed that no rule with a recipe makes.
fn uses_implicit_rules(rules: &[Rule]) -> bool {
    let extension = |name: &'_ str| name.rsplit_once('.').map_or("", |(_, end)| end).to_owned();
    let (mut made, mut patterns, mut named) = <(HashSet<_>, HashSet<_>, HashSet<_>)>::default();
    for rule in rules {
        for target in &rule.targets {
            named.insert(&**target);
            made.extend((!rule.recipe.is_empty()).then_some(&**target));
            if !rule.recipe.is_empty() && target.contains('%') {
                let source = rule.prerequisites.first().map_or("", |source| source);
                patterns.insert((extension(target), extension(source)));
            }
        }
    }
    let by_pattern = |name: &str| patterns.iter().any(|(to, _)| *to == extension(name));
    // `all: solve` or `solve: solve.o`, with no more said of the last.
    let is_orphan = |name: &Text| match &*extension(name) {
        "o" => !made.contains(&**name) && !by_pattern(name),
        "" => {
            !named.contains(&**name)
                && !by_pattern(name)
                && is_known(name)
                && !name.contains(['%', '/', '-'])
        }
        _ => false,
    };
    // `solve.o: solve.f`, where the only pattern is for C.
    let lacks_pattern = |rule: &Rule| {
        let source = rule.prerequisites.first().filter(|name| !extension(name).starts_with('h'));
        let source = source.filter(|name| Language::of_name(name).is_some_and(Language::is_source));
        let compiled = |(target, source): (&Text, &Text)| {
            made.contains(&**target) || patterns.contains(&(extension(target), extension(source)))
        };
        rule.targets
            .first()
            .zip(source)
            .is_some_and(|pair| base_stem(pair.0) == base_stem(pair.1) && !compiled(pair))
    };
    rules.iter().any(|rule| lacks_pattern(rule) || rule.prerequisites.iter().any(is_orphan))
}

fn base_stem(path: &str) -> &str {
    base_name(path).split('.').next().unwrap_or(path)
}
