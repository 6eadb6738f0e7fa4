//! From the words that name a kernel and its sizes to a problem.

use std::path::Path;

use rhocast_core::derivation::Problem;
use rhocast_core::files::Format;
use rhocast_core::kernel::{builtins_hint, nearest_builtin, unknown};
use rhocast_core::options::Settings;
use rhocast_core::text::split_name;
use rhocast_core::{Derivation, Error, Kernel, Result};
use rhocast_decoder::Config;

use crate::args;
use crate::terminal::Terminal;

/// A word of this many letters, such as `ii`, is nobody's attempt at a kernel's name.
const OBVIOUS_EINSUM_LETTERS: usize = 2;
/// A value for a size that has none, while its ceiling is not yet known.
const ANY_SIZE: i64 = 1024;
const FILE_HINT: &str = "put --in or --out before each file";

/// A problem, with the warning that its kernel was perhaps meant as a name.
type Opened = (Problem, Option<String>);

impl args::Problem {
    pub fn open(&self) -> Result<Opened> {
        self.open_with(Settings::default())
    }

    /// The derivation for a command that runs nothing.
    pub fn derive(&self) -> Result<Derivation> {
        self.open()?.0.derive()
    }

    /// The size whose `ceiling` is wanted may lack a value.
    pub fn open_for_ceiling(&self, ceiling: Option<&str>) -> Result<Opened> {
        self.open().or_else(|error| match ceiling.filter(|name| !self.gives(name)) {
            Some(name) => self.clone().with_size(name, ANY_SIZE).open().map_err(|_| error),
            None => Err(error),
        })
    }

    /// The settings that are its `own` win over these arguments.
    pub fn open_with(&self, own: Settings) -> Result<Opened> {
        let (name, common) = self.settings()?;
        if Config::is_named(name) {
            return Err(Error::input(format!("{name} is no kernel"))
                .hint("a model's config goes with predict, explain and report"));
        }
        let settings = own.over(&common);
        let options = settings.options(&Terminal)?;
        let bind = |kernel| Problem::new(kernel, options.clone(), &self.inputs);
        if !is_bare_word(name) {
            return Ok((bind(Kernel::open(name, &options)?)?, None));
        }
        // The word is an einsum if its sizes and inputs bear that out, and else a wrong name.
        let meant_as_einsum = nearest_builtin(name).is_none()
            && settings.sizes.iter().all(|(size, _)| name.contains(size.as_str()))
            && (!settings.sizes.is_empty() || name.len() <= OBVIOUS_EINSUM_LETTERS);
        let read_as = format!("`{name}` is not a built-in kernel, so it was read as an einsum");
        match Kernel::einsum(name).and_then(bind) {
            Ok(problem) => Ok((problem, (!meant_as_einsum).then_some(read_as))),
            Err(error) if meant_as_einsum => Err(error.hint(read_as).hint(builtins_hint())),
            Err(_) => Err(unknown(name)),
        }
    }

    /// The KERNEL, and all else that these arguments say.
    pub fn settings(&self) -> Result<(&str, Settings)> {
        let (name, given) = self.read_words()?;
        let settings = Settings {
            sizes: given.sizes,
            reals: given.reals,
            function: self.function.last().cloned(),
            define: self.define.clone(),
            include: self.include.clone(),
            cold: self.cold,
            target: self.target.clone(),
            machine: self.machines.last().cloned(),
            set: self.changes.set.clone(),
            device: Some(self.device.name.clone()),
            ..self.form.settings()
        };
        Ok((name, settings))
    }

    /// Tells the KERNEL from each NAME=VALUE, in whatever order they come.
    fn read_words(&self) -> Result<(&str, Settings)> {
        let (mut kernel, mut given) = (None, Settings::default());
        let has_loops = self.words().any(|word| Kernel::is_loop_nest(word));
        for word in self.words() {
            let is_kernel = word.contains('{') || Path::new(word).is_file();
            match size(word).filter(|_| !is_kernel) {
                Some(Ok(size)) => given.sizes.push(size),
                Some(Err(error)) => {
                    given.reals.push(real(word).filter(|_| has_loops).ok_or(error)?)
                }
                None if kernel.is_none() => kernel = Some(word.as_str()),
                None => return Err(stray(word)),
            }
        }
        let missing =
            || Error::input("no KERNEL was given").hint("for example: rhocast run matmul");
        Ok((kernel.ok_or_else(missing)?, given))
    }

    /// The last machine that was named.
    pub fn machine(&self) -> &str {
        self.machines.last().map_or(rhocast_measure::LOCAL, String::as_str)
    }

    /// The kernel and the sizes, in any order.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.first).chain(&self.rest)
    }

    /// The first option that was given and that only a kernel can have.
    pub fn kernel_option(&self) -> Option<&'static str> {
        let given = [
            ("--in", !self.inputs.is_empty()),
            ("--dtype", self.form.dtype.is_some()),
            ("--threads", self.form.threads.is_some()),
            ("--realization", self.form.realization.is_some()),
            ("--order", self.form.order.is_some()),
            ("--numerics", self.form.numerics.is_some()),
            ("--cold", self.cold),
            ("--keep-order", self.form.keep_order),
            ("-D", !self.define.is_empty()),
            ("-I", !self.include.is_empty()),
            ("--pin", !self.form.pin.is_empty()),
        ];
        given.into_iter().find_map(|(option, is_given)| is_given.then_some(option))
    }

    /// Whether one of them gives this size.
    pub fn gives(&self, name: &str) -> bool {
        self.words().any(|word| split_name(word).is_some_and(|(given, _)| given == name))
    }

    /// The same with a size in place of any value that it had.
    pub fn with_size(mut self, name: &str, value: i64) -> Self {
        let word = format!("{name}={value}");
        let mut words = std::iter::once(&mut self.first).chain(&mut self.rest);
        match words.find(|word| split_name(word).is_some_and(|(given, _)| given == name)) {
            Some(old) => *old = word,
            None => self.rest.push(word),
        }
        self
    }

    /// The same on one machine.
    pub fn on(&self, machine: &str) -> Self {
        Self { machines: vec![machine.into()], ..self.clone() }
    }
}

/// Whether `name` is only letters, and is neither a built-in kernel's nor a file's.
fn is_bare_word(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphabetic())
        && !name.is_empty()
        && !Path::new(name).is_file()
        && Kernel::builtins().all(|builtin| builtin != name)
}

/// What a word says, if it is `NAME=VALUE`.
pub fn size(word: &str) -> Option<Result<(String, i64)>> {
    let (name, value) = split_name(word)?;
    Some(count(value).map(|value| (name.into(), value)).map_err(|error| error.at(word)))
}

/// The value that `NAME=VALUE` gives a real parameter of a function.
fn real(word: &str) -> Option<(String, f64)> {
    let (name, value) = split_name(word)?;
    Some((name.into(), value.parse().ok()?))
}

/// A size, or a run-time integer, which may be negative.
fn count(value: &str) -> Result<i64> {
    if Format::of(value.as_ref()).is_some() {
        return Err(Error::input("a file is not a size").hint(FILE_HINT));
    }
    if value.contains("..") {
        return Err(Error::input("only `predict` and `report` take a range of sizes"));
    }
    rhocast_machine::parse_integer(value).map_err(Error::input)
}

fn stray(word: &str) -> Error {
    let hint = if Format::of(word.as_ref()).is_some() {
        FILE_HINT
    } else if word.split('=').next().and_then(rhocast_machine::Key::at).is_some() {
        "put --set before each field of the machine"
    } else {
        "sizes are written like N=512, with no spaces"
    };
    Error::input(format!("`{word}` is not NAME=VALUE, and there is a kernel already")).hint(hint)
}
