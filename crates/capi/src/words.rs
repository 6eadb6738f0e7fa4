//! Options as one line of text, in the command line's spelling.

use rhocast_core::options::Settings;
use rhocast_core::{Error, Frontend, Result, text};
use rhocast_machine::{parse_count, parse_integer};

/// What an option does to the settings.
enum Setter {
    Flag(fn(&mut Settings)),
    Text(fn(&mut Settings, String)),
    Count(fn(&mut Settings, i64)),
}

const OPTIONS: &[(&str, Setter)] = &[
    ("dtype", Setter::Text(|all, it| all.dtype = Some(it))),
    ("threads", Setter::Count(|all, it| all.threads = Some(it))),
    ("function", Setter::Text(|all, it| all.function = Some(it))),
    ("keep-order", Setter::Flag(|all| all.keep_order = true)),
    ("numerics", Setter::Text(|all, it| all.numerics = Some(it))),
    ("realization", Setter::Text(|all, it| all.realization = Some(it))),
    ("order", Setter::Text(|all, it| all.order = Some(it))),
    ("pin", Setter::Text(|all, it| all.pin.push(it))),
    ("cold", Setter::Flag(|all| all.cold = true)),
    ("machine", Setter::Text(|all, it| all.machine = Some(it))),
    ("set", Setter::Text(|all, it| all.set.push(it))),
    ("device", Setter::Text(|all, it| all.device = Some(it))),
    ("target", Setter::Text(|all, it| all.target = Some(it))),
    ("launch", Setter::Text(|all, it| all.launch = Some(it))),
];

/// The program that calls the library.
#[derive(Debug)]
pub struct Program;

impl Frontend for Program {
    fn option(&self, name: &str, value: &str) -> String {
        format!("--{name} {value}")
    }
}

/// Reads words such as `N=512 --dtype f64 --threads=4`, which may be quoted as for a shell.
pub fn settings(line: &str) -> Result<Settings> {
    let words =
        shlex::split(line).ok_or_else(|| Error::input("a quote in the options never ends"))?;
    let (mut settings, mut words) = (Settings::default(), words.into_iter());
    while let Some(word) = words.next() {
        let here = |why: String| Error::input(why).at(&word);
        if let Some((name, value)) = text::split_name(&word) {
            settings.sizes.push((name.into(), parse_integer(value).map_err(here)?));
            continue;
        }
        let (name, joined) = word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b)));
        let found = OPTIONS.iter().find(|(known, _)| name.strip_prefix("--") == Some(known));
        let mut value = || {
            let value = joined.map(String::from).or_else(|| words.next());
            value.ok_or_else(|| Error::input(format!("{name} needs a value")))
        };
        match found.map(|(_, setter)| setter) {
            Some(Setter::Flag(set)) if joined.is_none() => set(&mut settings),
            Some(Setter::Flag(_)) => return Err(Error::input(format!("{name} takes no value"))),
            Some(Setter::Text(set)) => set(&mut settings, value()?),
            Some(Setter::Count(set)) => set(&mut settings, parse_count(&value()?).map_err(here)?),
            None => {
                let known = text::list(OPTIONS.iter().map(|(name, _)| format!("--{name}")));
                return Err(Error::input(format!("`{word}` is neither NAME=VALUE nor an option"))
                    .hint(format!("the options are {known}")));
            }
        }
    }
    Ok(settings)
}
