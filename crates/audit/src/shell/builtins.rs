//! Simple commands: assignments, what the shell does itself, and the start of programs.

use super::Shell;
use super::expand::{Expander, LONGEST, Value};
use super::parse::DECLARATIONS;
use super::syntax::{Assignment, Kind, Simple, Word, bare};
use crate::command::Script;
use crate::launch::Environment;
use crate::ledger::{Hit, Use};
use crate::text::{Text, among, is_hidden, is_known, without_unknown_folder};

/// A command in one world.
struct Call {
    words: Vec<Text>,
    environment: Environment,
    input: Option<Text>,
}

/// The value of a variable, where it is not known.
fn unknown(name: &Text) -> Text {
    Text::unknown(&format!("${}", &**name), name.place())
}

impl Shell<'_> {
    pub(super) fn simple(&mut self, simple: &Simple) {
        let values = simple.assignments.iter().flat_map(|assignment| &assignment.values);
        values.chain(&simple.words).for_each(|word| self.side_effects(word));
        let name = simple.words.first().map(|word| bare(word).unwrap_or(""));
        if name.is_none_or(|name| among(DECLARATIONS, name)) {
            return self.declare(simple);
        }
        let calls = self.explore(|expander| self.call(simple, expander));
        let last = calls.cases.len();
        for ((world, mut call), number) in calls.cases.into_iter().zip(1..) {
            if !calls.complete && number == last {
                call.words.push(Text::unknown("(more branches than are tried)", simple.place));
            }
            let (place, around) = self
                .recipe
                .as_ref()
                .map_or((simple.place, &self.branches.active), |(place, around)| (*place, around));
            self.site.used = Use { command: Some(place), guard: world.guard(around) };
            self.in_worlds(vec![world], |shell| shell.start(call));
        }
    }

    /// Runs the commands in a word, and assigns the default of `${NAME:=default}`.
    fn side_effects(&mut self, word: &Word) {
        for part in word {
            match &part.kind {
                Kind::Output(statements) => {
                    let ran = self.job.ran;
                    self.in_subshell(|shell| shell.list(statements));
                    self.job.ran = ran;
                }
                Kind::Variable(variable) if variable.operator.ends_with('=') => {
                    let name = part.text.replaced(&variable.name);
                    let alone = std::slice::from_ref(part);
                    self.assign_with(&name, None, |expander| vec![expander.text(alone)]);
                }
                _ => {}
            }
        }
    }

    fn call(&self, simple: &Simple, expander: &mut Expander) -> Call {
        let words = expander.fields(&simple.words);
        let idle = words.first().is_none_or(|name| crate::command::is_utility(name));
        let mut environment =
            if idle { Environment::default() } else { self.environment(expander) };
        for Assignment { name, values, .. } in &simple.assignments {
            let mut setting = name.replaced(format!("{}=", &**name));
            values.iter().for_each(|value| setting.push(&expander.text(value)));
            environment.set(&setting);
        }
        let input = simple.input.as_ref().and_then(|document| document.get()).filter(|_| !idle);
        Call { words, environment, input: input.map(|word| expander.text(word)) }
    }

    pub(super) fn environment(&self, expander: &mut Expander) -> Environment {
        let mut environment = Environment::default();
        for name in &self.watched {
            let value = self.variables.get(name, expander.trial).filter(|value| value.exported);
            if let Some((Value { name, .. }, Some(item))) = value.map(|v| (v, v.items.first())) {
                let mut setting = name.clone();
                setting.push(item);
                expander.trial.spend(setting.len());
                environment.set(&setting);
            }
        }
        environment
    }

    fn start(&mut self, call: Call) {
        let Some((name, arguments)) = call.words.split_first() else { return };
        if let Some((body, called)) = self.functions.get_mut(&**name) {
            let (body, all) = (body.clone(), name.replaced("@"));
            *called = true;
            let outer =
                self.branches.plainly(|trial| self.variables.get("@", trial).cloned()).flatten();
            self.store(&all, arguments.to_vec(), None);
            self.statement(&body);
            let unknown = || vec![Text::unknown("$@", name.place())];
            return self.store(&all, outer.map_or_else(unknown, |value| value.items), None);
        }
        match (&**name, arguments) {
            ("unset" | "unsetenv", names) => {
                names.iter().for_each(|name| self.store(name, vec![], Some(false)))
            }
            ("setenv", [name, value @ ..]) => self.store(name, vec![Text::join(value)], Some(true)),
            ("read", names) => {
                names.iter().for_each(|name| self.store(name, vec![unknown(name)], None))
            }
            ("shift", []) => self.assign_with(&name.replaced("@"), None, |expander| match expander
                .stored("@")
            {
                Some([first, rest @ ..]) if is_known(first) || !rest.is_empty() => rest.to_vec(),
                _ => vec![Text::unknown("$@", name.place())],
            }),
            ("set", options) => self.set_options(options),
            ("cd" | "pushd", [folder]) if is_known(folder) => {
                self.site.folder = crate::files::tidy(&self.site.folder.join(&**folder));
            }
            ("cd" | "pushd", _) => {}
            ("exit", _) => self.exited = self.depth == 1,
            ("source" | ".", [file, ..]) => self.source(file),
            ("eval", words) => self.evaluate(&Text::join(words)),
            _ => match self.job.run(self.ledger, &call.words, call.environment, &self.site) {
                Some(Script::Text(script, environment)) => self.child(&script, &environment),
                Some(Script::Input(environment)) => {
                    call.input.iter().for_each(|script| self.child(script, &environment));
                }
                None => {}
            },
        }
    }

    fn set_options(&mut self, options: &[Text]) {
        for (at, option) in options.iter().enumerate() {
            let named = options.get(at + 1).is_some_and(|name| &**name == "allexport");
            if &**option == "--" {
                return self.store(&option.replaced("@"), options[at + 1..].to_vec(), None);
            } else if option.starts_with(['-', '+']) && (option.contains('a') || named) {
                self.export_all = option.starts_with('-');
            }
        }
    }

    fn evaluate(&mut self, script: &Text) {
        if script.trim_start().starts_with(is_hidden) {
            self.ledger
                .add(Hit::unresolved(script, "These commands are not known."), &self.site.used);
        }
        self.run_job(script);
    }

    /// Runs a script in a new shell, which has only the `environment`.
    fn child(&mut self, script: &Text, environment: &Environment) {
        self.in_subshell(|shell| {
            shell.export(environment);
            shell.evaluate(script);
        });
    }

    pub fn export(&mut self, environment: &Environment) {
        environment.settings().for_each(|setting| self.store_setting(setting, Some(true)));
    }

    fn source(&mut self, file: &Text) {
        // An absolute path is another machine's.
        let path = without_unknown_folder(file);
        let opened =
            (!path.starts_with('/')).then(|| self.ledger.open(&self.site.folder.join(path)));
        match opened {
            Some(Ok((number, content))) => self.run(&Text::of_file(&content, number)),
            _ => {
                let hit = Hit::unresolved(
                    file,
                    "This script is not among the files, and may set anything.",
                );
                self.ledger.add(hit, &self.site.used);
            }
        }
    }

    /// Assignments by themselves, or after `export` and its kin.
    fn declare(&mut self, simple: &Simple) {
        let words = self.explore(|expander| expander.fields(&simple.words)).cases;
        let words = words.into_iter().next().map(|(_, words)| words).unwrap_or_default();
        let option =
            |letter| words.iter().any(|word| word.starts_with('-') && word.contains(letter));
        let exported = match words.first().map(|name| &**name) {
            Some("export") => Some(!option('n')),
            _ => option('x').then_some(true),
        };
        for Assignment { name, append, values, array } in &simple.assignments {
            self.assign_with(name, exported, |expander| {
                let unknown = [unknown(name)];
                let mut items = if *append {
                    expander.stored(name).unwrap_or(&unknown).to_vec()
                } else {
                    Vec::new()
                };
                let new =
                    if *array { expander.fields(values) } else { vec![expander.text(&values[0])] };
                expander.trial.spend(items.iter().map(|item| 1 + item.len()).sum());
                match items.first_mut().filter(|_| !array) {
                    Some(first) => first.push(&new[0]),
                    None => items.extend(new),
                }
                let short = items.iter().map(|item| 1 + item.len()).sum::<usize>() <= LONGEST;
                if short { items } else { unknown.to_vec() }
            });
        }
        for word in words.iter().skip(1).filter(|word| !word.starts_with('-')) {
            if word.starts_with(is_hidden) && exported == Some(true) {
                self.ledger.unresolved(word, "What this exports is not known.");
            } else if word.contains('=') {
                self.store_setting(word, exported);
            } else if let Some(exported) = exported {
                self.mark(word, exported);
            }
        }
    }

    /// `export NAME`.
    fn mark(&mut self, name: &Text, exported: bool) {
        let olds = self.explore(|expander| self.variables.get(name, expander.trial).cloned());
        for (world, old) in olds.cases {
            let old = old.unwrap_or_else(|| Value::new(name, vec![unknown(name)], exported));
            self.variables.set(name, world, Value { exported, ..old });
        }
        self.watch(name);
    }

    fn watch(&mut self, name: &str) {
        self.job.changed |= Environment::watches(name);
        if Environment::watches(name) && !self.watched.contains(name) {
            self.watched.insert(name.into());
        }
    }

    fn store_setting(&mut self, setting: &Text, exported: Option<bool>) {
        if let Some((name, value)) = setting.split_once('=') {
            self.store(&setting.part(name), vec![setting.part(value)], exported);
        }
    }

    pub(super) fn store(&mut self, name: &Text, items: Vec<Text>, exported: Option<bool>) {
        self.assign_with(name, exported, |_| items.clone());
    }

    /// Sets a variable in each world. Unless told, it stays exported or not.
    fn assign_with(
        &mut self,
        name: &Text,
        exported: Option<bool>,
        mut items: impl FnMut(&mut Expander) -> Vec<Text>,
    ) {
        let exported = exported.or(self.export_all.then_some(true));
        // Only the watched are ever asked for, and asking for the old value may split the world.
        let exported = exported.or((!Environment::watches(name)).then_some(false));
        let values = self.explore(|expander| {
            let old = || self.variables.get(name, expander.trial).is_some_and(|old| old.exported);
            let exported = exported.unwrap_or_else(old);
            Value::new(name, items(expander), exported)
        });
        let otherwise = || Value::new(name, vec![unknown(name)], true);
        self.variables.set_all(name, values, &self.branches.active, otherwise);
        self.watch(name);
    }

    /// Remarks on directives that no program can see.
    pub(super) fn note_unexported(&mut self) {
        for name in self.watched.iter().filter(|name| Environment::is_directive(name)) {
            for value in self.variables.all(name).filter(|value| !value.exported) {
                let Some(item) = value.items.first() else { continue };
                let setting = value.name.replaced(format!("{}{}", &*value.name, &**item));
                self.ledger.add(
                    Hit::of("no-effect", &setting).detail("It is not exported."),
                    &Use::default(),
                );
            }
        }
    }
}
